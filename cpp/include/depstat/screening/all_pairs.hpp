// The score of every feature of one table against every feature of another, in blocks.
#pragma once

#include <functional>

#include "depstat/screening/centred_products.hpp"
#include "depstat/screening/measure.hpp"
#include "depstat/screening/table.hpp"

namespace depstat {

/// Takes the scores of feature i against those from `left` on, from several threads at once.
using ScoreSink = std::function<void(Index i, Index left, std::span<const double> scores)>;

class AllPairs {
 public:
  /// If `second` is null, each feature of `first` meets itself and the later ones. A pair with a
  /// constant scores `if_constant`, and one with too few rows NaN.
  AllPairs(const Table& first, const Table* second, const Measure& measure, double if_constant,
           Execution& execution)
      : first_(first, measure.algorithm),
        second_(second == nullptr ? first : *second, measure.algorithm),
        mirrored_(second == nullptr),
        measure_(measure),
        if_constant_(if_constant),
        execution_(&execution) {
    if (first.rows() != second_.table().rows())
      throw std::invalid_argument("the numbers of rows differ");
  }

  void run(const ScoreSink& sink) {
    const Index p = first_.table().features();
    execution_->progress().stage(mirrored_ ? p * (p + 1) / 2 : p * second_.table().features());
    const ScoreSink counted = [&](Index i, Index left, std::span<const double> scores) {
      sink(i, left, scores);
      execution_->progress().step(std::ssize(scores));
    };
    return prefers_products() ? by_products(counted) : by_stripes(counted);
  }

 private:
  struct Held {
    FeatureList features;
    /// Whether each is complete, not constant, and left unadjusted.
    std::vector<std::uint8_t> whole;
    CentredTriangles triangles;
  };

  /// The costs are nanoseconds for each pair, from the pairwise rows of benchmarks/peers.py.
  /// Products gain 3.7x at 200 rows.
  [[nodiscard]] bool prefers_products() const {
    if (measure_.is_information() || measure_.algorithm == Algorithm::sorted) return false;
    const auto structure = [](const Table& table) {
      return table.for_numbers->structure(
          {static_cast<const double*>(nullptr), table.rows(), 1, 1, 0});
    };
    if (measure_.algorithm == Algorithm::pairs ||
        !can_cross(structure(first_.table()), structure(second_.table())))
      return true;
    const auto n = static_cast<double>(first_.table().rows());
    const auto narrowest =
        static_cast<double>(std::min(first_.table().features(), second_.table().features()));
    const double product = n * n / 2 * ((0.14 / simd::lanes) + (0.6 / narrowest));
    const double sorted = 200 + (n * (5 + (15 / narrowest)));
    return product < sorted;
  }

  double score(Feature& x, Feature& y, bool on_diagonal) {
    Measure measure = measure_;
    // A feature does not owe its likeness to itself to chance.
    if (mirrored_ && on_diagonal) measure.adjusted = false;
    const Assessment found = assess(x, y, measure, nullptr, *execution_);
    return found.score == 0 && found.status != Status::tested ? if_constant_ : found.score;
  }

  /// A stripe of the second table is held, sorted, while the first passes by.
  void by_stripes(const ScoreSink& sink) {
    const Index count = second_.table().features();
    const Index width =
        std::clamp<Index>(TableReader::held_values / second_.table().rows(), 8, 2048);
    for (Index left = 0; left < count; left += width) {
      const Index right = std::min(count, left + width);
      const FeatureList stripe = second_.read_all(left, right, *execution_);
      const auto cross = [&](Index top, FeatureList& some) {
        RowMatrix scores(some.size(), stripe.size());
        const auto first_of = [&](Index r) {
          return mirrored_ ? std::max<Index>(top + r - left, 0) : 0;
        };
        for (Index c = first_of(0); c < scores.cols(); ++c) {
          execution_->checkpoint();
          for (Index r = 0; r < scores.rows() && first_of(r) <= c; ++r)
            scores(r, c) = score(*some[r], *stripe[c], top + r == left + c);
        }
        for (Index r = 0; r < scores.rows(); ++r)
          sink(top + r, left + first_of(r),
               std::span(scores.row(r).data(), scores.cols()).subspan(first_of(r)));
      };
      first_.for_blocks(0, mirrored_ ? right : first_.table().features(), false, true, *execution_,
                        cross);
    }
  }

  Held hold(TableReader& reader) {
    const Index count = reader.table().features();
    Held held{.features = reader.read_all(0, count, *execution_),
              .whole = std::vector<std::uint8_t>(count),
              .triangles = {count, reader.table().rows(), measure_.form, *execution_}};
    const auto prepare = [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) {
        Feature& feature = *held.features[k];
        if (feature.present() || measure_.status(feature, feature, *execution_) != Status::tested ||
            measure_.adjusts_levels(feature, *execution_))
          continue;
        held.whole[k] = 1;
        held.triangles.set(k, feature.margin(*execution_).pairs(measure_.form, *execution_),
                           *execution_);
      }
    };
    execution_->for_chunks(count, prepare, simd::lanes);
    return held;
  }

  void by_products(const ScoreSink& sink) {
    const Held x = hold(first_);
    const std::optional<Held> other = mirrored_ ? std::nullopt : std::optional(hold(second_));
    const Held& y = other ? *other : x;
    const auto side_of = [](const Held& held) {
      // A chunk's panels for one side of a tile stay in the second-level cache.
      const Index count = std::ssize(held.features);
      return round_up(ceil_div(count, ceil_div(count, 384)), CentredTriangles::unit);
    };
    const Index height = side_of(x);
    const Index width = side_of(y);
    const Index across = ceil_div(std::ssize(y.features), width);
    const Index tiles = across * ceil_div(std::ssize(x.features), height);
    // A few tiles leave threads idle, so those share out their chunks instead, if they have many.
    const Index size = first_.table().rows();
    const Index parts = tiles >= 64 || (tiles >= 9 && size < 64) ? 1 : size < 64 ? 2 : 8;
    execution_->for_each(tiles, parts == 1, [&](Index tile) {
      const Index top = tile / across * height;
      const Index left = tile % across * width;
      if (mirrored_ && left < top) return;
      const Index rows = std::min(height, std::ssize(x.features) - top);
      const Index cols = std::min(width, std::ssize(y.features) - left);
      const auto multiply = [&](Index part, Index /*end*/) {
        RowMatrix sums = RowMatrix::Zero(round_up(rows, CentredTriangles::unit),
                                         round_up(cols, CentredTriangles::unit));
        x.triangles.multiply(top, y.triangles, left, part, parts, sums, *execution_);
        return sums;
      };
      RowMatrix scores = execution_->sum_chunks(parts, multiply, 1);
      const auto report = [&](Index begin, Index end) {
        for (Index r = begin; r < end; ++r) {
          const Index skipped = mirrored_ && top == left ? r : 0;
          for (Index c = skipped; c < cols; ++c)
            scores(r, c) = finish(scores(r, c), x, top + r, y, left + c);
          sink(top + r, left + skipped, std::span(&scores(r, skipped), cols - skipped));
        }
      };
      execution_->for_chunks(rows, report, 8);
    });
  }

  double finish(double sum, const Held& x, Index i, const Held& y, Index j) {
    if (x.whole[i] == 0 || y.whole[j] == 0) return score(*x.features[i], *y.features[j], i == j);
    const double scale = x.triangles.scale(i) * y.triangles.scale(j);
    // The built-in geometries are all of negative type, so only rounding goes below 0.
    const double ratio =
        &x == &y && i == j && scale > 0
            ? 1
            : std::clamp(sum * scale, measure_.form == Form::biased ? 0.0 : -1.0, 1.0);
    return measure_.present(ratio, *x.features[i], *y.features[j], *execution_);
  }

  TableReader first_;
  TableReader second_;
  bool mirrored_;
  Measure measure_;
  double if_constant_;
  Execution* execution_;
};

/// Fills a matrix with a row for each feature of `first`, and a column for each of `second`, or
/// of `first` again if that is null.
inline void pairwise(const Table& first, const Table* second, const Measure& measure,
                     Eigen::Ref<RowMatrix> out, Execution& execution) {
  AllPairs(first, second, measure, 0, execution)
      .run([&](Index i, Index left, std::span<const double> scores) {
        std::ranges::copy(scores, &out(i, left));
      });
  if (second != nullptr) return;
  const auto mirror = [&](Index begin, Index end) {
    for (Index j = 0; j < end; ++j) {
      for (Index i = std::max(begin, j + 1); i < end; ++i) out(i, j) = out(j, i);
    }
  };
  execution.for_chunks(out.rows(), mirror, 16);
}

}  // namespace depstat
