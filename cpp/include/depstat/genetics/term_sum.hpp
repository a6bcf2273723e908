// The tail of a sum of independent terms that are not negative, by convolution on a grid.
//
// The square of a rare variant's score has so long a tail that one term often makes the sum. A
// saddlepoint fails there, and a Fourier transform would lose the small probabilities.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "depstat/support/simd.hpp"

namespace depstat::genetics {

/// `scale` times a variable that takes these values with these chances.
struct Term {
  double scale = 1;
  std::span<const double> values;
  std::span<const double> chances;
};

class TermSum {
 public:
  /// The grid has so many steps. A term's chances below `least` are dropped.
  TermSum(double step, Index steps, double least)
      : step_(step), least_(std::max(least, tiny)), sum_(steps + 1) {
    sum_[0] = 1;
  }

  void add(const Term& term) {
    // The last point stands for all beyond it.
    const Index last = std::ssize(sum_) - 1;
    own_.assign(last + 2, 0);
    for (std::size_t k = 0; k < term.values.size(); ++k) {
      const double at = std::min(term.values[k] * term.scale / step_, static_cast<double>(last));
      const auto below = static_cast<Index>(at);
      const double share = at - static_cast<double>(below);
      own_[below] += (1 - share) * term.chances[k];
      own_[below + 1] += share * term.chances[k];
    }
    next_.assign((2 * last) + 1, 0);
    for (Index k = 0; k <= last; ++k) {
      if (const double chance = own_[k]; chance > least_) {
        for (Index i = 0; i <= reach_; ++i) next_[k + i] += chance * sum_[i];
      }
    }
    next_[last] = std::accumulate(next_.begin() + last, next_.end(), 0.0);
    for (Index i = 0; i <= last; ++i) {
      sum_[i] = next_[i] > tiny ? next_[i] : 0;
      if (sum_[i] > 0) reach_ = i;
    }
  }

  /// log P(sum >= x), on the least curve above the tail that is concave in √x. A score with a few
  /// cases has steps, and one that lies just past a step of the model must not pass for the next.
  [[nodiscard]] double log_tail(double x) const {
    struct Point {
      double root = 0;
      double log = 0;
    };
    const Index last = std::ssize(sum_) - 1;
    // An atom at x is split between the points beside it.
    const double root = std::sqrt(std::max(0.0, (x / step_) - 1));
    const auto first = std::min(reach_, static_cast<Index>(root * root / 2.25));
    std::vector<Point> hull;
    double tail = 0;
    for (Index i = last; i >= first; --i) {
      if (i > reach_ && i < last) continue;
      tail += sum_[i];
      Point point{.root = std::sqrt(static_cast<double>(i)), .log = std::log(tail)};
      // Where the chances end, the logarithm goes on as that of a count would.
      if (i > reach_)
        point.log = std::log(sum_[reach_]) * point.root /
                    std::sqrt(std::max(1.0, static_cast<double>(reach_)));
      const auto is_below = [&](const Point& far, const Point& near) {
        return (near.log - far.log) * (far.root - point.root) <=
               (point.log - far.log) * (far.root - near.root);
      };
      while (hull.size() > 1 && is_below(hull.end()[-2], hull.back())) hull.pop_back();
      hull.push_back(point);
    }
    const auto left = std::find_if(hull.begin() + 1, hull.end() - 1,
                                   [&](const Point& point) { return point.root <= root; });
    const double share = (root - left->root) / (left[-1].root - left->root);
    return std::min(0.0, std::lerp(left->log, left[-1].log, share));
  }

 private:
  /// Its square is a normal number, so the products stay quick.
  static constexpr double tiny = 1e-150;

  double step_;
  double least_;
  std::vector<double> sum_;
  /// The last point that has any chance.
  Index reach_ = 0;
  std::vector<double> own_;
  std::vector<double> next_;
};

}  // namespace depstat::genetics
