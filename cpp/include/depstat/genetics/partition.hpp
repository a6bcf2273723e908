// The samples that a trait uses, in parts, and a variant's genotypes in each part.
#pragma once

#include "depstat/genetics/variant.hpp"

namespace depstat::genetics {

/// The samples that are used. Arrays have an entry for each, at its position among them.
struct Samples {
  static constexpr Row unused = std::numeric_limits<Row>::max();
  std::vector<Row> numbers;
  std::vector<Row> positions;  ///< Of each genotyped sample.

  Samples(std::vector<Row> used, Index genotyped)
      : numbers(std::move(used)), positions(genotyped, unused) {
    for (Row p = 0; p < numbers.size(); ++p) positions[numbers[p]] = p;
  }

  [[nodiscard]] Index size() const { return std::ssize(numbers); }

  /// The positions of those of `some` that are used.
  void locate(std::span<const Row> some, std::vector<Row>& found) const {
    if (numbers.size() == positions.size()) return found.assign(some.begin(), some.end());
    found.resize(some.size());
    Index count = 0;
    for (const Row sample : some) count += (found[count] = positions[sample]) != unused ? 1 : 0;
    found.resize(count);
  }
};

class Partition {
 public:
  /// Without `weights` it counts. Few parts get a column each, and with many it visits the
  /// carriers.
  Partition(const Samples& samples, std::vector<Row> parts, Eigen::ArrayXd weights,
            Columns& columns)
      : parts_(std::move(parts)),
        weights_(std::move(weights)),
        totals_(std::ranges::max(parts_) + 1) {
    for (Row p = 0; p < parts_.size(); ++p) totals_[parts_[p]] += weight(p);
    for (Row part = 0; size() <= most_columns && part < size(); ++part) {
      Eigen::ArrayXd column(samples.size());
      for (Row p = 0; p < parts_.size(); ++p) column[p] = parts_[p] == part ? weight(p) : 0;
      columns_.push_back(columns.add(samples.numbers, column, 1e-7, 2));
    }
  }

  [[nodiscard]] Index size() const { return std::ssize(totals_); }
  [[nodiscard]] Row part(Row position) const { return totals_.size() == 1 ? 0 : parts_[position]; }
  [[nodiscard]] double weight(Row position) const {
    return weights_.size() == 0 ? 1 : weights_[position];
  }

  /// `missing` holds the positions without a call. Dosages give expected numbers.
  void sum(Variant& variant, const Samples& samples, std::span<const Row> missing,
           std::vector<ByGenotype>& sums) const {
    sums.assign(size(), {});
    const auto add = [&](Index part, const Pair& sides) {
      sums[part][1] += sides[1];
      sums[part][2] += (sides[0] - sides[1]) / 2;
    };
    for (Index k = 0; k < std::ssize(columns_); ++k) {
      Pair sides = variant.sums(columns_[k]);
      if (weights_.size() == 0) sides = (sides * dosage_unit).array().rint() / dosage_unit;
      add(k, sides);
    }
    if (columns_.empty()) {
      variant.for_carriers([&](Row sample, const Pair& sides) {
        if (const Row p = samples.positions[sample]; p != Samples::unused)
          add(parts_[p], weight(p) * sides);
      });
    }
    if (size() == 1 && weights_.size() == 0) {
      sums[0][0] = -static_cast<double>(missing.size());
    } else {
      for (const Row p : missing) sums[part(p)][0] -= weight(p);
    }
    for (Index k = 0; k < size(); ++k) sums[k][0] += totals_[k] - sums[k][1] - sums[k][2];
  }

 private:
  /// A visit to the carriers of a common variant takes as long as some 400 products.
  static constexpr Index most_columns = 64;

  std::vector<Row> parts_;
  Eigen::ArrayXd weights_;
  std::vector<double> totals_;
  std::vector<Index> columns_;
};

}  // namespace depstat::genetics
