// One column under the Gaussian kernel: a sort, and then O(n) time for any bandwidth and any tails.
// Each entry of the kernel is right to about 1e-15. bell_grid.hpp has the method.
#pragma once

#include "depstat/engines/summaries/bell_grid.hpp"
#include "depstat/engines/summaries/labels.hpp"

namespace depstat {

struct Bell {
  RowCodes rows;             ///< They number the cells that hold a row.
  std::vector<Index> cells;  ///< By code. The median is the node of cell 0.
  Buffer<double> offsets;
  Buffer<double> row_sums;
  Index anchor = -1;
  double subtracted = 0;  ///< What leaving out the diagonal cancelled from `own`.
  bool is_constant = false;
  OwnSums own;

  [[nodiscard]] bell_grid::Places places() const { return {&rows, cells, offsets.data(), anchor}; }

  [[nodiscard]] double diagonal(Index row) const {
    if (anchor < 0) return 1;
    const double far =
        (static_cast<double>(cells[rows.codes[row]]) + offsets[row]) * bell_grid::step;
    return -2 * std::expm1(-far * far / 2);
  }
};

namespace detail {

/// After a gap that the kernel cannot bridge, the grid starts afresh. So far clusters keep their
/// digits, and the cells' numbers stay small.
inline void place_rows(Bell& bell, Sorted sorted, double bandwidth, Execution& execution) {
  const Index size = sorted.values.size();
  const Index middle = size / 2;
  const double median = sorted.values[middle];
  bell.is_constant = sorted.values[0] == sorted.values[size - 1];
  const auto steps = [&](double to, double from) {
    const double gap = to - from;
    return (std::isfinite(gap) ? gap / bandwidth : (to / bandwidth) - (from / bandwidth)) *
           (1 / bell_grid::step);
  };
  bell.rows.codes = Buffer<Row>(size);
  touch_pages(bell.rows.codes.data(), size, execution);
  // Each side is walked outwards. Its values become offsets, and it notes where each cell begins.
  std::array<std::vector<std::pair<Index, Index>>, 2> entered;
  execution.for_each(2, size > 4 * chunk_rows, [&](Index side) {
    const Index way = side == 0 ? -1 : 1;
    double origin = median;
    double last = median;
    double node = 0;
    Index base = 0;
    execution.scan(side == 0 ? middle : size - middle, [&](Index k) {
      const Index p = side == 0 ? middle - 1 - k : middle + k;
      const double value = sorted.values[p];
      double at = steps(value, origin);
      if (std::abs(at - node) > 0.5) {
        if (std::abs(steps(value, last)) > bell_grid::reach) {
          base += static_cast<Index>(node) + (way * bell_grid::reach);
          origin = value;
          at = 0;
        }
        node = std::round(at);
        entered[side].emplace_back(base + static_cast<Index>(node), side == 0 ? p + 1 : p);
      }
      last = value;
      sorted.values[p] = at - node;
    });
  });
  std::vector<Index> starts{0};
  for (Index k = std::ssize(entered[0]) - 1; k >= 0; --k) {
    bell.cells.push_back(entered[0][k].first);
    starts.push_back(entered[0][k].second);
  }
  const Index central = std::ssize(bell.cells);
  bell.cells.push_back(0);
  for (const auto& [cell, start] : entered[1]) {
    bell.cells.push_back(cell);
    starts.push_back(start);
  }
  starts.push_back(size);
  bell.rows.distinct = std::ssize(bell.cells);
  if (2 * (starts[central + 1] - starts[central]) > size) bell.anchor = central;

  bell.offsets = Buffer<double>(size);
  touch_pages(bell.offsets.data(), size, execution);
  execution.for_chunks(size, [&](Index begin, Index end) {
    Index code = std::ranges::upper_bound(starts, begin) - starts.begin() - 1;
    for (Index p = begin; p < end; ++p) {
      if (p == starts[code + 1]) ++code;
      bell.rows.codes[sorted.order[p]] = static_cast<Row>(code);
      bell.offsets[sorted.order[p]] = sorted.values[p];
    }
  });
}

/// The weighted sum of all the rows' features, at the nodes of the codes from `begin` up to `end`.
class BellSums {
 public:
  BellSums(const bell_grid::Places& places, const Partition& groups, const Terms& terms,
           double copies, Index begin, Index end, Execution& execution)
      : first_(std::max<Index>(0, begin - bell_grid::reach)), starts_{0} {
    const Index last = std::min(groups.size(), end + bell_grid::reach);
    for (Index c = first_ + 1; c < last; ++c)
      starts_.push_back(starts_.back() +
                        std::min(places.cells[c] - places.cells[c - 1], bell_grid::reach));
    nodes_.assign(starts_.back() + bell_grid::reach, 0);
    for (Index c = first_; c < last; ++c) {
      bell_grid::Powers sums = bell_grid::sum_powers(places, groups[c], terms, execution);
      if (c == places.anchor) sums[0] = -copies;
      around(c) += bell_grid::features(sums);
    }
  }

  /// The product of a row's features with the sum, as a polynomial in its offset.
  bell_grid::Powers polynomial(Index code) {
    bell_grid::Powers result;
    for (Index k = 0; k < bell_grid::degree; ++k)
      result[k] = bell_grid::coefficients()[k].dot(around(code));
    return result;
  }

 private:
  Eigen::Map<bell_grid::Window> around(Index code) {
    return bell_grid::Window::Map(&nodes_[starts_[code - first_]]);
  }

  Index first_;
  std::vector<Index> starts_;
  std::vector<double> nodes_;
};

inline void sum_bell_rows(Bell& bell, const Partition& groups, const Terms& terms,
                          Execution& execution) {
  const bell_grid::Places places = bell.places();
  const Index size = groups.rows();
  double copies = 0;
  double at_anchor = 0;
  if (bell.anchor >= 0) {
    copies = execution.sum_chunks(size, [&](Index begin, Index end) {
      double mass = 0;
      for (Index i = begin; i < end; ++i) mass += places.has_copy(i) ? terms.weight(i) : 0;
      return mass;
    });
    at_anchor = BellSums(places, groups, terms, copies, bell.anchor, bell.anchor + 1, execution)
                    .polynomial(bell.anchor)[0];
  }
  // A stretch of cells at a time, so that few polynomials are held.
  constexpr Index stretch = 1024;
  bell.row_sums = Buffer<double>(size);
  touch_pages(bell.row_sums.data(), size, execution);
  const auto some_cells = [&](Index begin, Index end) {
    BellSums sums(places, groups, terms, copies, begin, end, execution);
    for (Index c = begin; c < end; ++c) {
      const std::span<const Row> rows = groups[c];
      bell_grid::Powers polynomial = sums.polynomial(c);
      polynomial[0] -= at_anchor;
      execution.for_chunks(std::ssize(rows), [&](Index first, Index last) {
        for (const Row row : rows.subspan(first, last - first)) {
          bell.row_sums[row] = polynomial.dot(places.powers(row, c, 1)) -
                               (terms.has_diagonal() ? 0 : bell.diagonal(row));
        }
      });
    }
  };
  execution.for_chunks(groups.size(), some_cells, stretch);
}

/// other(i) is the partner's diagonal entry and row sum. The sums' `entries` are of the diagonal
/// that the U form leaves out.
template <class Other>
CrossSums cross_bell_rows(const Bell& x, const Terms& terms, Execution& execution,
                          const Other& other) {
  const auto some_rows = [&](Index begin, Index end) {
    CrossSums sums;
    for (Index i = begin; i < end; ++i) {
      const CrossSums partner = other(i);
      if (!terms.has_diagonal()) sums.entries += x.diagonal(i) * partner.entries;
      sums.rows += terms.weight(i) * x.row_sums[i] * partner.rows;
    }
    return sums;
  };
  return execution.sum_chunks(x.offsets.size(), some_rows, bell_grid::run_rows);
}

inline CrossSums cross_bell_rows(const Bell& x, const Bell& y, const Terms& terms,
                                 Execution& execution) {
  return cross_bell_rows(x, terms, execution, [&](Index i) {
    return CrossSums{terms.has_diagonal() ? 0 : y.diagonal(i), y.row_sums[i]};
  });
}

inline CrossSums cross_places(const bell_grid::Places& x, const bell_grid::Places& y,
                              const CrossSums& by_row, const Terms& terms, Execution& execution) {
  const Partition groups(*x.rows, *y.rows, execution);
  return {
      .entries = bell_grid::Table(x, y, groups, terms, execution).squared_norm() - by_row.entries,
      .rows = by_row.rows};
}

}  // namespace detail

inline Bell make_bell(const DataView& column, double bandwidth, const Terms& terms,
                      Execution& execution) {
  Bell bell;
  detail::place_rows(bell, sort_column(column, execution), bandwidth, execution);
  const Partition groups(bell.rows, nullptr, execution);
  detail::sum_bell_rows(bell, groups, terms, execution);
  const CrossSums by_row = detail::cross_bell_rows(bell, bell, terms, execution);
  const double all =
      bell_grid::Table(bell.places(), bell.places(), groups, terms, execution).squared_norm();
  const auto ones = [](Index /*row*/) { return CrossSums{0, 1}; };
  bell.subtracted = by_row.entries;
  bell.own = {
      .squares = {.entries = all - by_row.entries, .rows = by_row.rows},
      .total = detail::cross_bell_rows(bell, {.weights = terms.weights}, execution, ones).rows};
  return bell;
}

inline CrossSums cross_sums(const Bell& x, const Bell& y, const Terms& terms,
                            Execution& execution) {
  return detail::cross_places(x.places(), y.places(),
                              detail::cross_bell_rows(x, y, terms, execution), terms, execution);
}

/// Labels are cells that lie out of each other's reach.
inline CrossSums cross_sums(const Labels& x, const Bell& y, const Terms& terms,
                            Execution& execution) {
  const auto cells =
      generate<Index>(x.rows.distinct, execution, [](Index l) { return l * bell_grid::reach; });
  const CrossSums by_row = detail::cross_bell_rows(y, terms, execution, [&](Index i) {
    return CrossSums{x.within(x.rows.codes[i]), x.row_sums[x.rows.codes[i]]};
  });
  return detail::cross_places(y.places(), {&x.rows, cells.span(), nullptr, x.anchor}, by_row, terms,
                              execution);
}

}  // namespace depstat
