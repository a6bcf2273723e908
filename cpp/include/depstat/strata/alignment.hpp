// Brings the strata to a like place and spread, by moves that no shuffle within them changes.
//
// Rows of strata that lie far apart would say nothing about each other, and matched pairs have no
// other evidence. So the means are drawn together until they lie no farther apart than chance would
// put them. Equal means would go too far: they hide every effect that a mirror image of a pair
// shares, such as y = x². And one wide stratum would drown the others, so spreads are limited.
#pragma once

#include <cmath>
#include <memory>

#include "depstat/geometry/selection.hpp"
#include "depstat/statistics/outliers.hpp"
#include "depstat/strata/stratification.hpp"

namespace depstat {

struct Alignment {
  /// Spreads within this factor of the typical one stay, and keep the statistic in the data's
  /// units.
  static constexpr double spread_ratio = 2;
  /// Of normal strata this large, one in 500 passes that factor by chance.
  static constexpr Index least_rows = 16;

  Eigen::ArrayXd scales;  ///< By stratum, for the deviations from its mean.
  double share = 0;       ///< Of its offset, that each stratum loses: 1 - 1/√F.

  /// From the sum of squares between the strata, and each one's own.
  Alignment(double between, const Eigen::ArrayXd& within, const Stratification& strata)
      : scales(Eigen::ArrayXd::Ones(strata.count())) {
    std::vector<std::pair<double, Index>> spreads;
    Index rows = 0;
    for (Index s = 0; s < strata.count(); ++s) {
      if (strata.size(s) < least_rows || within[s] == 0) continue;
      spreads.emplace_back(std::sqrt(within[s] / static_cast<double>(strata.size(s) - 1)), s);
      rows += strata.size(s);
    }
    // The typical spread is that of the median row's stratum.
    std::ranges::sort(spreads);
    double typical = 0;
    for (Index passed = 0; const auto& [spread, s] : spreads) {
      if (2 * passed < rows) typical = spread;
      passed += strata.size(s);
    }
    for (const auto& [spread, s] : spreads)
      scales[s] = std::clamp(spread, typical / spread_ratio, typical * spread_ratio) / spread;
    const double by_chance = (within * scales * scales).sum() *
                             static_cast<double>(strata.count() - 1) /
                             static_cast<double>(strata.size() - strata.count());
    if (between > by_chance && strata.count() > 1) share = 1 - std::sqrt(by_chance / between);
  }
};

/// The columns one after another. The data has a row for each position. Outliers, which would
/// carry the means, are pulled in first.
inline Buffer<double> aligned_coordinates(const DataView& data, const Stratification& strata,
                                          Execution& execution) {
  Buffer<double> values = to_doubles(data, execution);
  const Range range = finite_range(values.span(), execution);
  auto table = Eigen::MatrixXd::Map(values.data(), data.rows(), data.cols());
  // One column of two values is a label, however it is typed.
  const auto is_inside = [&](double value) { return value > range.low && value < range.high; };
  if (table.cols() == 1 && std::ranges::none_of(values.span(), is_inside)) return values;
  pull_in_outliers(table, strata.bounds(), execution);
  const double factor = std::ldexp(1.0, -binary_scale(table.cwiseAbs().maxCoeff()));
  Eigen::MatrixXd means(strata.count(), table.cols());
  Eigen::MatrixXd offsets(strata.count(), table.cols());
  Eigen::ArrayXd within = Eigen::ArrayXd::Zero(strata.count());
  double between = 0;
  for (Index k = 0; k < table.cols(); ++k) {
    execution.checkpoint();
    Eigen::ArrayXd column = Eigen::ArrayXd::Map(&table(0, k), table.rows()) * factor;
    const double origin = column[0];
    const double mean = (column - origin).mean();
    execution.scan(strata.count(), [&](Index s) {
      auto own = strata.part(column, s);
      // Taking the first row out leaves a constant at exactly 0.
      const double first = own(0, 0);
      own -= first;
      const double rest = own.mean();
      means(s, k) = (first + rest) / factor;
      offsets(s, k) = (first - origin) + rest - mean;
      within[s] += (own - rest).square().sum();
      between += static_cast<double>(strata.size(s)) * offsets(s, k) * offsets(s, k);
    });
  }
  const Alignment alignment(between, within, strata);
  for (Index k = 0; k < table.cols(); ++k) {
    execution.scan(strata.count(), [&](Index s) {
      const double scale = alignment.scales[s];
      const double shift = offsets(s, k) * (alignment.share / factor);
      for (double& value : std::span(&table(strata.begin(s), k), strata.size(s)))
        value =
            scale == 1 ? value - shift : (means(s, k) - shift) + (scale * (value - means(s, k)));
    });
  }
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
    // Less a stratum's own mean square, an entry is the squared distance to its mean.
    Eigen::ArrayXd within(strata.count());
    const auto block = [&](Index s, Index t) {
      return Eigen::ArrayXd::Map(&lost_(strata.begin(s), t), strata.size(s));
    };
    double between = 0;
    execution.scan(strata.count(), [&](Index t) {
      const auto rows = static_cast<double>(strata.size(t));
      within[t] = block(t, t).sum() / 2;
      between += (lost_.col(t).sum() * rows / (2 * n)) - within[t];
      lost_.col(t).array() -= within[t] / rows;
    });
    Alignment alignment(between, within, strata);
    scales_ = std::move(alignment.scales);
    const double c = 1 - alignment.share;
    // With u a row's deviation and Δ the step between two means, the vector between two rows goes
    // from u - v + Δ to a u - b v + c Δ.
    execution.for_each(strata.count(), false, [&](Index s) {
      const Eigen::ArrayXd u_u = block(s, s);
      const double a = scales_[s];
      for (Index t = 0; t < strata.count(); ++t) {
        auto entries = block(s, t);
        const double ab = a * scales_[t];
        const double step = t == s ? 0 : entries.mean() - u_u.mean();
        for (Index i = 0; i < entries.size(); ++i) {
          entries[i] = ((ab - (a * a)) * u_u[i]) + ((ab - (a * c)) * (entries[i] - u_u[i] - step)) +
                       ((ab - (c * c)) * step / 2);
        }
      }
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
          scales_(&owner.scales_),
          base_(std::move(base)),
          rows_(std::move(rows)),
          codes_(gather(owner.strata_->codes().codes.data(), rows_.span(), execution)) {}

    void fill(const Block& block, double* out) const override {
      base_->fill(block, out);
      const auto [top, left, rows, cols, upper] = block.within(size());
      const double factor = std::exp2(base_->log2_unit() - log2_unit());
      for (Index i = top; i < top + rows; ++i, out += tile_size) {
        for (Index j = left; j < left + cols; ++j) {
          const double distance =
              factor * std::sqrt((*scales_)[codes_[i]] * (*scales_)[codes_[j]]) * out[j - left];
          const double lost = (*lost_)(rows_[i], codes_[j]) + (*lost_)(rows_[j], codes_[i]);
          out[j - left] =
              lost == 0 ? distance : std::sqrt(std::max(0.0, (distance * distance) - lost));
        }
      }
    }

   private:
    const Eigen::MatrixXd* lost_;
    const Eigen::ArrayXd* scales_;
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
            const auto partners = static_cast<double>(strata_->size(t));
            const double* row = &tile[r * tile_size];
            for (Index c = 0; c < cols; ++c) lost_(left + c, t) += row[c] * row[c] / partners;
          }
        }
      };
    });
  }

  const Stratification* strata_;
  Eigen::ArrayXd scales_;
  /// The squared distance from row i to a row of stratum t, times both their scales, loses entry
  /// (i, t), and the other way.
  Eigen::MatrixXd lost_;
  double log2_unit_ = 0;
};

}  // namespace depstat
