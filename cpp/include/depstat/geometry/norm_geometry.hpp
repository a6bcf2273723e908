// What the geometries that are a function of a norm share: the choice of how to hold the rows.
#pragma once

#include "depstat/geometry/norm_matrix.hpp"
#include "depstat/geometry/sparse_pairs.hpp"

namespace depstat {

/// Derived::pairs_of(table, form, execution) takes Columns and a SparseTable, and under the
/// squared norm a NormMatrix too.
template <class Derived, class Norm>
class NormGeometryOf : public NormGeometry {
 public:
  [[nodiscard]] bool reads_coordinates() const final { return true; }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form form,
                                                  Execution& execution) const final {
    Columns table(data, execution);
    return derived().pairs_of(table, form, execution);
  }

  [[nodiscard]] std::unique_ptr<PairSource> every_pair(const DataView& data, Form form,
                                                       Execution& execution) const final {
    if constexpr (std::same_as<Norm, SquaredNorm>) {
      if (auto norms = NormMatrix::of(data, form, execution))
        return derived().pairs_of(*norms, form, execution);
    }
    return pairs(data, form, execution);
  }

  [[nodiscard]] std::unique_ptr<PairSource> sparse_pairs(SparseTable table, Form form,
                                                         Execution& execution) const final {
    return derived().pairs_of(table, form, execution);
  }

 private:
  friend Derived;
  NormGeometryOf() = default;

  [[nodiscard]] const Derived& derived() const { return static_cast<const Derived&>(*this); }
};

}  // namespace depstat
