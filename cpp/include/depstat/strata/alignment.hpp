// Draws the strata's means together, until they lie no farther apart than chance would put them.
//
// That changes no distance within a stratum. But rows of strata that lie far apart would say
// nothing about each other, and matched pairs have no other evidence. Equal means would go too far:
// they hide every effect that a mirror image of a pair shares, such as y = x².
#pragma once

#include <cmath>
#include <memory>

#include "depstat/geometry/selection.hpp"
#include "depstat/statistics/outliers.hpp"
#include "depstat/strata/stratification.hpp"

namespace depstat {

/// The share of its offset that each stratum loses: 1 - 1/√F, for the F ratio of these sums of
/// squares.
inline double share_removed(double between, double within, const Stratification& strata) {
  const double by_chance = within * static_cast<double>(strata.count() - 1) /
                           static_cast<double>(strata.size() - strata.count());
  return between > by_chance && strata.count() > 1 ? 1 - std::sqrt(by_chance / between) : 0;
}

/// The columns one after another. The data has a row for each position. Outliers, which would
/// carry the means, are pulled in first.
inline Buffer<double> aligned_coordinates(const DataView& data, const Stratification& strata,
                                          Execution& execution) {
  Buffer<double> values = to_doubles(data, execution);
  const Range range = finite_range(values.span(), execution);
  auto table = Eigen::MatrixXd::Map(values.data(), data.rows(), data.cols());
  // One column of two values is a label, however it is typed.
  if (table.cols() == 1 && !(table.array() > range.low && table.array() < range.high).any())
    return values;
  pull_in_outliers(table, strata.bounds(), execution);
  const double factor = std::ldexp(1.0, -binary_scale(table.cwiseAbs().maxCoeff()));
  Eigen::MatrixXd offsets(strata.count(), table.cols());
  double between = 0;
  double within = 0;
  for (Index k = 0; k < table.cols(); ++k) {
    execution.checkpoint();
    const Eigen::ArrayXd column = (table.col(k).array() * factor) - (table(0, k) * factor);
    const double mean = column.mean();
    execution.scan(strata.count(), [&](Index s) {
      const double own = strata.part(column, s).mean();
      offsets(s, k) = own - mean;
      within += (strata.part(column, s) - own).square().sum();
      between += static_cast<double>(strata.size(s)) * (own - mean) * (own - mean);
    });
  }
  const double share = share_removed(between, within, strata);
  execution.scan(share > 0 ? strata.count() : 0, [&](Index s) {
    strata.part(table, s).rowwise() -= offsets.row(s) * (share / factor);
  });
  return values;
}

/// The same from distances alone, whose squares hold all that means need. On Euclidean distances
/// the two agree. Its data is a column of positions.
class AlignedDistances final : public RowLookup {
 public:
  /// It keeps a number for each row and stratum: at most 512 MiB.
  static bool fits(const Stratification& strata) {
    return strata.size() * strata.count() <= Index{1} << 26;
  }

  /// Borrows its arguments. The variable has a row for each position.
  AlignedDistances(const Variable& variable, const Stratification& strata, Execution& execution)
      : RowLookup(variable, execution), strata_(&strata), lost_(strata.size(), strata.count()) {
    const auto source = variable.pairs(Form::literal, execution);
    log2_unit_ = source->log2_unit();
    find_mean_squares(*source, execution);
    const auto n = static_cast<double>(strata.size());
    double total = 0;
    double within = 0;
    execution.scan(strata.count(), [&](Index t) {
      total += lost_.col(t).sum() * static_cast<double>(strata.size(t)) / (2 * n);
      within += strata.part(lost_, t).col(t).sum() / 2;
    });
    const double share = share_removed(total - within, within, strata);
    execution.scan(strata.count(), [&](Index s) {
      auto own = strata.part(lost_, s);
      const Eigen::RowVectorXd means = own.colwise().mean();
      own = (share * own).rowwise() - (share * share / 2 * means);
      own.colwise() -= Eigen::VectorXd(own.col(s));
    });
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    return std::make_unique<Pairs>(*this, RowLookup::pairs(data, Form::literal, execution),
                                   rows_in(data, execution), execution);
  }

 private:
  class Pairs final : public PairSource {
   public:
    Pairs(const AlignedDistances& owner, std::unique_ptr<PairSource> base, Buffer<Row> rows,
          Execution& execution)
        : PairSource(rows.size(), owner.log2_unit_, base->filling()),
          lost_(&owner.lost_),
          base_(std::move(base)),
          rows_(std::move(rows)),
          codes_(gather(owner.strata_->codes().codes.data(), rows_.span(), execution)) {}

    void fill(const Block& block, double* out) const override {
      base_->fill(block, out);
      const auto [top, left, rows, cols, upper] = block.within(size());
      const double factor = std::exp2(base_->log2_unit() - log2_unit());
      for (Index i = top; i < top + rows; ++i, out += tile_size) {
        for (Index j = left; j < left + cols; ++j) {
          const double distance = factor * out[j - left];
          const double lost = (*lost_)(rows_[i], codes_[j]) + (*lost_)(rows_[j], codes_[i]);
          out[j - left] =
              lost == 0 ? distance : std::sqrt(std::max(0.0, (distance * distance) - lost));
        }
      }
    }

   private:
    const Eigen::MatrixXd* lost_;
    std::unique_ptr<PairSource> base_;
    Buffer<Row> rows_;
    Buffer<Row> codes_;
  };

  /// Sets entry (i, t) to the mean squared distance from row i to the rows of stratum t.
  void find_mean_squares(const PairSource& source, Execution& execution) {
    const Index size = source.size();
    lost_.setZero();
    execution.run_workers(ceil_div(size, tile_size), !source.is_foreign(), [&] {
      return [&, tile = Buffer<double>(tile_size * tile_size)](Index band) mutable {
        const Index left = band * tile_size;
        const Index cols = std::min(tile_size, size - left);
        for (Index top = 0; top < size; top += tile_size) {
          execution.checkpoint();
          const Index rows = std::min(tile_size, size - top);
          source.fill({top, left, round_up(rows, block_unit), round_up(cols, block_unit)},
                      tile.data());
          for (Index r = 0; r < rows; ++r) {
            const Row t = strata_->codes().codes[top + r];
            lost_.col(t).segment(left, cols) +=
                Eigen::VectorXd::Map(&tile[r * tile_size], cols).cwiseAbs2() /
                static_cast<double>(strata_->size(t));
          }
        }
      };
    });
  }

  const Stratification* strata_;
  /// The squared distance from row i to a row of stratum t loses entry (i, t), and the other way.
  Eigen::MatrixXd lost_;
  double log2_unit_ = 0;
};

}  // namespace depstat
