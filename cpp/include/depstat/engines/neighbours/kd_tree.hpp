// A k-d tree in the maximum norm. Neighbouring queries walk it together, one in each vector lane.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "depstat/support/columns.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

/// The coordinates of a set of points: one array, indexed by row, for each dimension.
using Coordinates = std::vector<const double*>;

class KdTree {
 public:
  /// Holds the given rows, of which there is at least one.
  KdTree(const Coordinates& coordinates, std::span<const Row> rows, Execution& execution)
      : dims_(std::ssize(coordinates)),
        rows_(copy_of(rows.data(), std::ssize(rows), execution)),
        points_(size() * dims_),
        boxes_(4 * leaves() * dims_) {
    arrange(coordinates, root(), execution);
  }

  [[nodiscard]] Index size() const { return rows_.size(); }

  /// For each point of `queries`, calls found(row, nearest), where nearest(j) for j < count is
  /// the distance to its (j + 1)-th nearest point here. `count` is at most `size`.
  template <class Found>
  void nearest(const KdTree& queries, Index count, Execution& execution, const Found& found) const {
    queries.for_each_pack(count, execution, [&](Index first, const Pack* query, Pack* best) {
      std::fill_n(best, count, simd::broadcast(std::numeric_limits<double>::infinity()));
      with_dims([&](auto dims) { search(root(), query, dims, best, count); });
      for (Index lane = 0; lane < std::min(simd::lanes, queries.size() - first); ++lane) {
        found(queries.rows_[first + lane], [&](Index j) { return best[j][lane]; });
      }
    });
  }

  /// Sets counts[row] to the number of points closer than radii[row], the point itself included.
  void count_within(const double* radii, Row* counts, Execution& execution) const {
    for_each_pack(0, execution, [&](Index first, const Pack* query, Pack* /*scratch*/) {
      const Index used = std::min(simd::lanes, size() - first);
      Pack radius{};
      for (Index lane = 0; lane < used; ++lane) radius[lane] = radii[rows_[first + lane]];
      Pack count{};
      with_dims([&](auto dims) { count = tally(root(), query, dims, radius); });
      for (Index lane = 0; lane < used; ++lane) {
        counts[rows_[first + lane]] = static_cast<Row>(count[lane]);
      }
    });
  }

 private:
  using Pack = simd::Pack;

  /// Set by the mutual information and KL rows of benchmarks/peers.py.
  static constexpr Index leaf_size = 16;

  /// A run of leaves. Nodes are numbered in preorder, so the tree needs no links.
  struct Node {
    Index id;
    Index first_leaf;
    Index leaves;

    [[nodiscard]] Node left() const { return {id + 1, first_leaf, (leaves + 1) / 2}; }
    [[nodiscard]] Node right() const {
      const Index half = (leaves + 1) / 2;
      return {id + (2 * half), first_leaf + half, leaves - half};
    }
  };

  [[nodiscard]] Index leaves() const { return ceil_div(size(), leaf_size); }
  [[nodiscard]] Node root() const { return {0, 0, leaves()}; }
  [[nodiscard]] static Index begin(Node node) { return node.first_leaf * leaf_size; }
  [[nodiscard]] Index end(Node node) const {
    return std::min(size(), (node.first_leaf + node.leaves) * leaf_size);
  }

  /// The lower corner of the node's bounding box; the upper one follows it.
  [[nodiscard]] const double* box(Node node) const { return &boxes_[2 * node.id * dims_]; }

  /// The commonest numbers of dimensions are worth their own unrolled code.
  template <class Body>
  void with_dims(const Body& body) const {
    if (dims_ == 2) return body(std::integral_constant<Index, 2>{});
    if (dims_ == 3) return body(std::integral_constant<Index, 3>{});
    return body(dims_);
  }

  struct Cut {
    Index dimension;
    int halvings;  ///< That bring it down to the side of a cubic leaf.
    double side;   ///< What they should leave of its extent.
  };

  [[nodiscard]] Cut plan_cut(const Coordinates& coordinates, Node node) const {
    const Row* rows = &rows_[begin(node)];
    const Index count = end(node) - begin(node);
    constexpr Index most_rows_by_range = 1024;
    Index widest = 0;
    double most = -std::numeric_limits<double>::infinity();
    double total = 0;
    for (Index k = 0; k < dims_; ++k) {
      const auto at = [&](Index p) { return coordinates[k][rows[p]]; };
      double extent = 0;
      if (count > most_rows_by_range) {
        // The range of a heavy tail says nothing about the bulk.
        extent = rough_median(
            count, [&](Index p) { return std::abs(at(p) - at((p + (count / 2)) % count)); });
      } else {
        Range range;
        for (Index p = 0; p < count; ++p) range += Range{at(p), at(p)};
        extent = range.high - range.low;
      }
      const double bits = std::log2(std::max(extent, std::numeric_limits<double>::min()));
      total += bits;
      if (bits > most) std::tie(most, widest) = std::pair(bits, k);
    }
    const double depth = std::log2(static_cast<double>(node.leaves));
    const double wanted = most - ((total - depth) / static_cast<double>(dims_));
    // A median overlooks the rows beside a large atom, which need cuts of their own.
    const double limit = count > 1024 && dims_ > 1 ? (depth / 2) + 2 : depth + 1;
    const auto halvings = static_cast<int>(std::clamp(wanted + 0.5, 1.0, limit));
    return {widest, halvings, std::exp2(most - halvings)};
  }

  /// One sort serves several levels of the tree, which is far cheaper than a selection for each.
  void arrange(const Coordinates& coordinates, Node node, Execution& execution) {
    if (node.leaves == 1) {
      fill_leaf(coordinates, node);
      return;
    }
    const Cut plan = plan_cut(coordinates, node);
    const auto rows = copy_of(&rows_[begin(node)], end(node) - begin(node), execution);
    const Buffer<double> values = gather(coordinates[plan.dimension], rows.span(), execution);
    Buffer<double> sorted(rows.size());
    detail::sort_into(values.data(), rows.data(), rows.size(), sorted.data(), &rows_[begin(node)],
                      execution);

    std::vector<Node> cut;
    std::vector<Node> slabs;
    const auto halve = [&](const auto& self, Node part, int remaining) -> void {
      // Further cuts through a tight cluster would part no query from any of it.
      const double extent = sorted[end(part) - 1 - begin(node)] - sorted[begin(part) - begin(node)];
      const bool tight = remaining < plan.halvings && 16 * extent < plan.side;
      if (remaining == 0 || part.leaves == 1 || tight) return slabs.push_back(part);
      self(self, part.left(), remaining - 1);
      self(self, part.right(), remaining - 1);
      cut.push_back(part);
    };
    halve(halve, node, plan.halvings);
    execution.for_each(std::ssize(slabs), rows.size() >= 2048, [&](Index slab) {
      if (rows.size() >= chunk_rows) execution.checkpoint();
      arrange(coordinates, slabs[slab], execution);
    });
    for (const Node parent : cut) {
      double* corners = &boxes_[2 * parent.id * dims_];
      for (Index k = 0; k < dims_; ++k) {
        corners[k] = std::min(box(parent.left())[k], box(parent.right())[k]);
        corners[dims_ + k] =
            std::max(box(parent.left())[dims_ + k], box(parent.right())[dims_ + k]);
      }
    }
  }

  void fill_leaf(const Coordinates& coordinates, Node leaf) {
    for (Index k = 0; k < dims_; ++k) {
      Range range;
      for (Index p = begin(leaf); p < end(leaf); ++p) {
        const double value = points_[(p * dims_) + k] = coordinates[k][rows_[p]];
        range += Range{value, value};
      }
      boxes_[(2 * leaf.id * dims_) + k] = range.low;
      boxes_[(((2 * leaf.id) + 1) * dims_) + k] = range.high;
    }
  }

  /// Calls body(first, coordinates, scratch) on each pack of consecutive points.
  template <class Body>
  void for_each_pack(Index scratch_packs, Execution& execution, const Body& body) const {
    // In many dimensions, or for many neighbours, a query is slow, so a task must be small.
    const Index step = dims_ > 6 || scratch_packs > 32 ? simd::lanes : 256;
    execution.run_workers(ceil_div(size(), step), size() * dims_ >= 1024, [&] {
      return [&, packs = Buffer<Pack>(dims_ + scratch_packs)](Index task) mutable {
        for (Index first = task * step; first < std::min(size(), (task + 1) * step);
             first += simd::lanes) {
          for (Index k = 0; k < dims_; ++k) {
            Pack pack{};
            simd::unroll<simd::lanes>([&](auto lane) {
              pack[Index{lane}] = points_[(std::min(first + lane, size() - 1) * dims_) + k];
            });
            packs[k] = pack;
          }
          body(first, packs.data(), packs.data() + dims_);
        }
      };
    });
  }

  template <class Dims>
  [[nodiscard]] Pack distance_to_point(Index p, const Pack* query, Dims dims) const {
    const double* point = &points_[p * dims];
    Pack distance = simd::abs(query[0] - point[0]);
    for (Index k = 1; k < dims; ++k) distance = simd::max(distance, simd::abs(query[k] - point[k]));
    return distance;
  }

  /// Negative inside the box.
  template <class Dims>
  [[nodiscard]] Pack distance_to_box(Node node, const Pack* query, Dims dims) const {
    const double* corners = box(node);
    const auto along = [&](Index k) {
      return simd::max(corners[k] - query[k], query[k] - corners[dims + k]);
    };
    Pack distance = along(0);
    for (Index k = 1; k < dims; ++k) distance = simd::max(distance, along(k));
    return distance;
  }

  template <class Dims>
  void search(Node node, const Pack* query, Dims dims, Pack* best, Index count) const {
    if (node.leaves == 1) {
      search_leaf(node, query, dims, best, count);
      return;
    }
    Node near = node.left();
    Node far = node.right();
    Pack to_near = distance_to_box(near, query, dims);
    Pack to_far = distance_to_box(far, query, dims);
    if (std::popcount(simd::less_bits(to_far, to_near)) > simd::lanes / 2) {
      std::swap(near, far);
      std::swap(to_near, to_far);
    }
    if (simd::less_bits(to_near, best[count - 1]) != 0) search(near, query, dims, best, count);
    if (simd::less_bits(to_far, best[count - 1]) != 0) search(far, query, dims, best, count);
  }

  template <class Dims>
  void search_leaf(Node leaf, const Pack* query, Dims dims, Pack* best, Index count) const {
    // Gathering the few points that improve on some lane first avoids a branch for each point.
    std::array<Pack, leaf_size> closer;
    Index found = 0;
    for (Index p = begin(leaf); p < end(leaf); ++p) {
      const Pack distance = distance_to_point(p, query, dims);
      closer[found] = distance;
      found += simd::less_bits(distance, best[count - 1]) != 0 ? 1 : 0;
    }
    for (Index j = 0; found > 0 && j < count; ++j) {
      Pack least = best[j];
      for (Index c = 0; c < found; ++c) {
        const Pack distance = closer[c];
        closer[c] = simd::max(least, distance);
        least = simd::min(least, distance);
      }
      best[j] = least;
    }
  }

  template <class Dims>
  [[nodiscard]] Pack tally(Node node, const Pack* query, Dims dims, Pack radius) const {
    const double* corners = box(node);
    Pack farthest{};
    for (Index k = 0; k < dims; ++k) {
      farthest =
          simd::max(farthest, simd::max(query[k] - corners[k], corners[dims + k] - query[k]));
    }
    const Pack points = simd::broadcast(static_cast<double>(end(node) - begin(node)));
    Pack count = farthest < radius ? points : Pack{};
    // A lane that holds the whole box needs nothing more from it.
    radius = farthest < radius ? simd::broadcast(-std::numeric_limits<double>::infinity()) : radius;
    if (simd::less_bits(distance_to_box(node, query, dims), radius) == 0) return count;
    if (node.leaves > 2) {
      return count + tally(node.left(), query, dims, radius) +
             tally(node.right(), query, dims, radius);
    }
    for (Index p = begin(node); p < end(node); ++p) {
      count = distance_to_point(p, query, dims) < radius ? count + 1.0 : count;
    }
    return count;
  }

  Index dims_;
  Buffer<Row> rows_;
  Buffer<double> points_;
  Buffer<double> boxes_;
};

}  // namespace depstat
