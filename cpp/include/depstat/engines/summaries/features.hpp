// The linear kernel, and so the squared Euclidean distance, in O(n d²) time: the sum of
// (x_i·x_j)(y_i·y_j) over all pairs is the squared norm of X'Y.
#pragma once

#include "depstat/engines/summaries/labels.hpp"
#include "depstat/geometry/row_products.hpp"
#include "depstat/support/linear_algebra.hpp"

namespace depstat {

struct Features {
  Columns table;             ///< Centred.
  Eigen::VectorXd squares;   ///< x_i·x_i
  Eigen::VectorXd row_sums;  ///< Of the kernel.
  Index outermost = 0;
  double subtracted = 0;  ///< What leaving out the diagonal cancelled from `own`.
  OwnSums own;
};

namespace detail {

inline double weighted_dot(const Eigen::VectorXd& weight, const Eigen::VectorXd& a,
                           const Eigen::VectorXd& b, Execution& execution) {
  return execution.sum_chunks(a.size(), [&](Index begin, Index end) {
    return weight.cwiseProduct(a).cwiseProduct(b).segment(begin, end - begin).sum();
  });
}

}  // namespace detail

/// Subtracting the diagonal would cancel if it held an outlier. So without the diagonal, each
/// table's outermost row stays out of X'Y, and its pairs are added on their own.
inline CrossSums cross_sums(const Features& x, const Features& y, const Terms& terms,
                            Execution& execution) {
  const auto a = x.table.matrix();
  const auto b = y.table.matrix();
  Eigen::VectorXd weight = weight_vector(terms.weights, a.rows());
  CrossSums sums{.rows = detail::weighted_dot(weight, x.row_sums, y.row_sums, execution)};
  std::vector<Index> apart;
  if (!terms.has_diagonal()) {
    apart.push_back(x.outermost);
    if (y.outermost != x.outermost) {
      apart.push_back(y.outermost);
      sums.entries +=
          2 * a.row(apart[0]).dot(a.row(apart[1])) * b.row(apart[0]).dot(b.row(apart[1]));
    }
    for (const Index row : apart) weight[row] = 0;
    sums.entries -= detail::weighted_dot(weight, x.squares, y.squares, execution);
  }

  Operand first(DataView(a).transposed(), execution);
  const Operand second(DataView(b).transposed(), execution);
  const bool is_plain = terms.weights.empty() && apart.empty();
  if (!is_plain) first.weigh(weight.data());
  const bool symmetric = &x == &y;
  const PaddedMatrix products =
      row_products(symmetric && is_plain ? second : first, second, symmetric, execution);
  const auto some_rows = [&](Index begin, Index end) {
    double part = 0;
    for (Index k = begin; k < end; ++k) {
      const Index left = symmetric ? k : 0;
      const auto product = products.matrix().row(k).tail(b.cols() - left);
      const auto mirrored = [&](const auto& other) {
        return symmetric ? (2 * product.dot(other)) - (product[0] * other[0]) : product.dot(other);
      };
      part += mirrored(product);
      for (const Index row : apart)
        part += 2 * a(row, k) * mirrored(b.row(row).tail(b.cols() - left));
    }
    return part;
  };
  sums.entries += execution.sum_chunks(a.cols(), some_rows, 64);
  return sums;
}

inline Features make_features(const DataView& data, const Terms& terms, Execution& execution) {
  Features features{.table = Columns(data, execution), .squares = {}, .row_sums = {}, .own = {}};
  features.table.centre(execution);
  const auto table = features.table.matrix();
  features.squares =
      features.table.squared_distances(Eigen::RowVectorXd::Zero(data.cols()), execution);
  features.squares.maxCoeff(&features.outermost);

  const Eigen::VectorXd weight = weight_vector(terms.weights, data.rows());
  Eigen::VectorXd bulk_weight = weight;
  bulk_weight[features.outermost] = 0;
  const auto sum_rows = [&](Index begin, Index end) -> Eigen::VectorXd {
    return cross_product(table.middleRows(begin, end - begin),
                         bulk_weight.segment(begin, end - begin));
  };
  const Eigen::VectorXd bulk = execution.sum_chunks(data.rows(), sum_rows, 1024);
  const Eigen::VectorXd outermost = table.row(features.outermost);
  const Eigen::VectorXd total = bulk + (weight[features.outermost] * outermost);
  features.row_sums.resize(data.rows());
  const auto project_rows = [&](Index begin, Index end) {
    features.row_sums.segment(begin, end - begin) =
        product(table.middleRows(begin, end - begin), total);
  };
  execution.for_chunks(data.rows(), project_rows, 1024);
  if (!terms.has_diagonal()) {
    features.row_sums -= features.squares;
    features.row_sums[features.outermost] = outermost.dot(bulk);
    features.subtracted =
        detail::weighted_dot(bulk_weight, features.squares, features.squares, execution);
  }
  features.own = {.squares = cross_sums(features, features, terms, execution),
                  .total = weight.dot(features.row_sums),
                  .log2_unit = (2.0 * features.table.log2_unit()) + 1};
  return features;
}

inline CrossSums cross_sums(const Labels& x, const Features& y, const Terms& terms,
                            Execution& execution) {
  const Index size = y.table.rows();
  std::vector<CrossSums> parts(y.table.cols());
  execution.for_jobs(y.table.cols(), size, [&](Index k) {
    parts[k] = detail::cross_labels(x, size, terms, execution, [&](Index i) {
      const double value = terms.weight(i) * y.table(i, k);
      return detail::LabelledRow{x.rows.codes[i], value, value, terms.weight(i) * y.row_sums[i]};
    });
  });
  for (std::size_t k = 1; k < parts.size(); ++k) parts[0].entries += parts[k].entries;
  return parts[0];
}

}  // namespace depstat
