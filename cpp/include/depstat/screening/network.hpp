// The strongest pairs among the features of a table, without the matrix of all of them.
#pragma once

#include <atomic>
#include <mutex>
#include <tuple>
#include <vector>

#include "depstat/screening/all_pairs.hpp"

namespace depstat {

struct Edge {
  double score;
  Row source;
  Row target;  ///< The later feature, or that of the second table.

  bool operator==(const Edge&) const = default;
};

/// A total order, so that the threads' timing decides no tie.
inline bool is_stronger(const Edge& a, const Edge& b) {
  return std::tuple(b.score, a.source, a.target) < std::tuple(a.score, b.source, b.target);
}

/// The strongest of the edges that any threads offer.
class BestEdges {
 public:
  /// Cheap, and false for NaN and for most edges that would not be kept.
  [[nodiscard]] bool may_keep(double score) const {
    return score >= cutoff_.load(std::memory_order_relaxed);
  }

  void offer(std::span<const Edge> edges, Index most) {
    const std::scoped_lock held(mutex_);
    edges_.insert(edges_.end(), edges.begin(), edges.end());
    if (std::ssize(edges_) >= 2 * most) trim(most);
  }

  /// In no order.
  std::vector<Edge> take(Index most) {
    if (std::ssize(edges_) > most) trim(most);
    return std::move(edges_);
  }

 private:
  void trim(Index most) {
    std::ranges::nth_element(edges_, edges_.begin() + most - 1, is_stronger);
    edges_.resize(most);
    cutoff_ = edges_.back().score;
  }

  std::vector<Edge> edges_;
  std::atomic<double> cutoff_ = -std::numeric_limits<double>::infinity();
  std::mutex mutex_;
};

struct Network {
  std::vector<Edge> edges;  ///< The strongest first.
  Index tested = 0;         ///< The pairs that have a score.
};

namespace detail {

/// Calls visit(i, left, scores) for the pairs of different features, with NaN where untested.
template <class Visit>
Index for_candidates(const Table& table, const Table* second, const Measure& measure,
                     Execution& execution, const Visit& visit) {
  std::atomic<Index> tested = 0;
  const auto sink = [&](Index i, Index left, std::span<const double> scores) {
    const Index skipped = second == nullptr && left == i ? 1 : 0;
    scores = scores.subspan(skipped);
    tested += std::ranges::count_if(scores, [](double score) { return !std::isnan(score); });
    visit(static_cast<Row>(i), static_cast<Row>(left + skipped), scores);
  };
  AllPairs(table, second, measure, std::numeric_limits<double>::quiet_NaN(), execution).run(sink);
  return tested;
}

inline void sort_edges(std::vector<Edge>& edges, Execution& execution) {
  Index comparisons = 0;
  std::ranges::sort(edges, [&](const Edge& a, const Edge& b) {
    if (++comparisons % (Index{1} << 18) == 0) execution.checkpoint();
    return is_stronger(a, b);
  });
}

}  // namespace detail

/// Each feature's `k` strongest edges. One that two features share stands once.
inline Network nearest_features(const Table& table, const Measure& measure, Index k,
                                Execution& execution) {
  std::vector<BestEdges> best(table.features());
  Network result;
  result.tested = detail::for_candidates(
      table, nullptr, measure, execution, [&](Row i, Row j, std::span<const double> scores) {
        for (const double score : scores) {
          const Edge edge{.score = score, .source = i, .target = j++};
          for (const Row end : {edge.source, edge.target}) {
            if (best[end].may_keep(score)) best[end].offer({&edge, 1}, k);
          }
        }
      });
  for (BestEdges& each : best) std::ranges::copy(each.take(k), std::back_inserter(result.edges));
  detail::sort_edges(result.edges, execution);
  result.edges.erase(std::unique(result.edges.begin(), result.edges.end()), result.edges.end());
  return result;
}

/// The `most` strongest edges within a table, or from it to a `second` one. With a threshold, all
/// that reach it, and more than `most` are an error.
inline Network strongest_pairs(const Table& table, const Table* second, const Measure& measure,
                               Index most, std::optional<double> threshold, Execution& execution) {
  BestEdges best;
  std::atomic<Index> passed = 0;
  Network result;
  result.tested = detail::for_candidates(
      table, second, measure, execution, [&](Row i, Row j, std::span<const double> scores) {
        std::vector<Edge> edges;
        for (const double score : scores) {
          if (threshold ? score >= *threshold : best.may_keep(score))
            edges.push_back({score, i, j});
          ++j;
        }
        if (edges.empty()) return;
        passed += std::ssize(edges);
        if (threshold && passed > most)
          throw std::length_error(
              "more pairs pass the threshold than fit in memory; raise it, or use top_k");
        best.offer(edges, most);
      });
  result.edges = best.take(most);
  detail::sort_edges(result.edges, execution);
  return result;
}

}  // namespace depstat
