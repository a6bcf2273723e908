#include <exception>

#include "checks.hpp"

int main() try {
  Checks checks;
  run_all(checks);
  run_fuzz(checks);
  std::cout << checks.passed << " passed, " << checks.failed << " failed\n";
  return checks.failed == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
