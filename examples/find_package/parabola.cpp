// The distance correlation of points on a parabola, whose Pearson correlation is 0.
#include <cmath>
#include <depstat/geometry/euclidean.hpp>
#include <depstat/statistics/dependence.hpp>
#include <iostream>

int main() {
  const Eigen::VectorXd x = Eigen::VectorXd::LinSpaced(1000, -1, 1);
  const Eigen::VectorXd y = x.array().square();
  const depstat::Euclidean metric;
  depstat::Execution execution;
  const auto result = depstat::dependence({x, &metric}, {y, &metric}, {}, execution);
  std::cout << "dcor = " << std::sqrt(result.correlation()) << '\n';
}
