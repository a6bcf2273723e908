// Calls of the headers as a C++ user would make and build them, for the sweep to time. Each takes
// two row-major tables of one shape, the second after the first.
#include <depstat/depstat.hpp>

using namespace depstat;

namespace {

auto table(const double* both, Index rows, Index cols, Index which) {
  return RowMatrix::Map(both + (which * rows * cols), rows, cols);
}

double discrepancy(const double* both, Index rows, Index cols, const Geometry& geometry) {
  Execution execution;
  return energy_distance({table(both, 2 * rows, cols, 0), &geometry}, rows, {}, execution)
      .to_double();
}

}  // namespace

extern "C" {

double dcor2(const double* both, Index rows, Index cols) {
  const Euclidean metric;
  Execution execution;
  return dependence({table(both, rows, cols, 0), &metric}, {table(both, rows, cols, 1), &metric},
                    {}, execution)
      .correlation();
}

double energy(const double* both, Index rows, Index cols) {
  return discrepancy(both, rows, cols, Euclidean());
}

double mmd2(const double* both, Index rows, Index cols) {
  return discrepancy(both, rows, cols, MedianKernel<SquaredNorm, 2>());
}

double information(const double* both, Index rows, Index cols) {
  Execution execution;
  return mutual_information({table(both, rows, cols, 0)}, {table(both, rows, cols, 1)}, {}, 3,
                            execution);
}

double dcov_test(const double* both, Index rows, Index cols) {
  const Euclidean metric;
  Execution execution;
  return independence_test({table(both, rows, cols, 0), &metric},
                           {table(both, rows, cols, 1), &metric}, {}, execution)
      .p.log;
}
}
