// The U form of HSIC under linear kernels, in O(n p q) time and without a copy of the data.
//
// It is a control variate for sums over blocks, and so needs neither the range nor the care for
// outliers that `Features` has.
#pragma once

#include "depstat/statistics/covariance.hpp"
#include "depstat/support/columns.hpp"
#include "depstat/support/linear_algebra.hpp"

namespace depstat {

struct LinearCovariance {
  double value = 0;
  Eigen::MatrixXd
      squares;  ///< Of each row's distance from the mean: a column for x, and one for y.
};

/// A double must hold each value of the data.
inline LinearCovariance linear_covariance(const DataView& x, const DataView& y,
                                          Execution& execution) {
  const Index size = x.rows();
  const Index piece = std::max<Index>(128, 4 * chunk_rows / (x.cols() + y.cols()));
  const auto sum_pieces = [&](FunctionRef<Eigen::MatrixXd(Index, Index)> term) {
    const auto some = [&](Index begin, Index end) {
      Eigen::MatrixXd sum = term(begin, std::min(piece, end - begin));
      for (Index top = begin + piece; top < end; top += piece) {
        execution.checkpoint();
        sum += term(top, std::min(piece, end - top));
      }
      return sum;
    };
    // Few tasks, since each keeps a matrix of p by q.
    return execution.sum_chunks(size, some, std::max(piece, ceil_div(size, 16)));
  };
  const auto read = [&](const DataView& data, Index top, Index count) -> Eigen::MatrixXd {
    return Eigen::MatrixXd::Map(to_doubles(data.middle_rows(top, count), execution).data(), count,
                                data.cols());
  };
  const auto mean_of = [&](const DataView& data) -> Eigen::MatrixXd {
    return sum_pieces([&](Index top, Index count) {
      return cross_product(read(data, top, count),
                           Eigen::MatrixXd::Constant(count, 1, 1 / static_cast<double>(size)));
    });
  };
  const std::array means{mean_of(x), mean_of(y)};
  LinearCovariance result{.squares = Eigen::MatrixXd::Zero(size, 2)};
  const auto centred = [&](Index side, Index top, Index count) {
    Eigen::MatrixXd table = read(side == 0 ? x : y, top, count);
    double* squares = &result.squares(top, side);
    for (Index k = 0; k < table.cols(); ++k) {
      const double mean = means[side](k);
      for (Index i = 0; i < count; ++i) {
        const double deviation = table(i, k) -= mean;
        squares[i] += deviation * deviation;
      }
    }
    return table;
  };
  const Eigen::MatrixXd products = sum_pieces([&](Index top, Index count) {
    return cross_product(centred(0, top, count), centred(1, top, count));
  });
  // About the mean, a row's sum without the diagonal is minus its own square.
  const double diagonal = result.squares.col(0).dot(result.squares.col(1));
  result.value = centred_product({.entries = products.squaredNorm() - diagonal, .rows = diagonal},
                                 result.squares.col(0).sum(), result.squares.col(1).sum(), size,
                                 Form::unbiased);
  return result;
}

}  // namespace depstat
