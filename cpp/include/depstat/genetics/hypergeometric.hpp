// How marked samples fall into two groups, and the exact test of a two-valued trait.
#pragma once

#include <limits>
#include <vector>

#include "depstat/genetics/calls.hpp"
#include "depstat/inference/log_sum.hpp"
#include "depstat/support/simd.hpp"

namespace depstat::genetics {

/// The number of the `marked` samples, out of `left` + `right`, that lie on the left.
struct Hypergeometric {
  double left = 0;
  double right = 0;
  double marked = 0;

  [[nodiscard]] double least() const { return std::max(0.0, marked - right); }
  [[nodiscard]] double most() const { return std::min(left, marked); }
  [[nodiscard]] double mode() const {
    return std::floor((marked + 1) * (left + 1) / (left + right + 2));
  }

  /// P(k + 1) / P(k) and P(k - 1) / P(k), which are 0 at the ends.
  [[nodiscard]] double up(double k) const {
    return (left - k) * (marked - k) / ((k + 1) * (right - marked + k + 1));
  }
  [[nodiscard]] double down(double k) const {
    return k * (right - marked + k) / ((left - k + 1) * (marked - k + 1));
  }

  /// Near the mode, once P(k) is multiplied by odds^k.
  [[nodiscard]] double mode(double odds) const {
    const double b = (odds * (left + marked + 2)) + right - marked;
    const double c = odds * (left + 1) * (marked + 1);
    const double root = std::sqrt(std::max(0.0, (b * b) - (4 * (odds - 1) * c)));
    return std::clamp(std::floor(b > 0 ? 2 * c / (b + root) : (b - root) / (2 * (odds - 1))),
                      least(), most());
  }
};

/// Hypergeometric chances and tails, in logs, for up to `size` samples.
class Chances {
 public:
  explicit Chances(Index size) : log_factorial_(log_factorials(size)) {}

  [[nodiscard]] double log_chance(const Hypergeometric& law, double k) const {
    return log_choose(law.left, k) + log_choose(law.right, law.marked - k) -
           log_choose(law.left + law.right, law.marked);
  }

  /// log P(count >= k).
  [[nodiscard]] double log_at_least(const Hypergeometric& law, double k) const {
    if (k <= law.least()) return 0;
    if (k > law.most()) return -std::numeric_limits<double>::infinity();
    if (k < law.mode()) return std::log1p(-std::exp(log_at_most(law, k - 1)));
    double sum = 1;
    double term = 1;
    for (Index step = 0; term > 1e-7 * sum; ++step)
      sum += term *= law.up(k + static_cast<double>(step));
    return log_chance(law, k) + std::log(sum);
  }

  [[nodiscard]] double log_at_most(const Hypergeometric& law, double k) const {
    return log_at_least({.left = law.right, .right = law.left, .marked = law.marked},
                        law.marked - k);
  }

  /// The log of the chance that |D|² reaches `squares`, where D is the walk over `group` samples.
  /// Given the group's homozygotes, that leaves two tails of its heterozygotes.
  [[nodiscard]] double log_table_tail(const Calls& calls, double group, double squares) const {
    const double total = calls.total();
    const Hypergeometric homozygotes{.left = group, .right = total - group, .marked = calls.of[2]};
    const double carriers = (calls.of[1] + calls.of[2]) * group / total;
    LogSum sum;
    const auto add = [&](double k) {
      const double log_share = log_chance(homozygotes, k);
      const double rest = (squares * (1 - 1e-9)) - std::pow(k - (calls.of[2] * group / total), 2);
      const Hypergeometric others{
          .left = group - k, .right = total - group - (calls.of[2] - k), .marked = calls.of[1]};
      if (rest <= 1e-18) {
        sum.add(log_share);
      } else {
        sum.add(log_share + log_at_least(others, std::ceil(carriers - k + std::sqrt(rest))));
        sum.add(log_share + log_at_most(others, std::floor(carriers - k - std::sqrt(rest))));
      }
      return log_share > sum.log() - 16;
    };
    double k = homozygotes.mode();
    while (k <= homozygotes.most() && add(k)) k += 1;
    k = homozygotes.mode() - 1;
    while (k >= homozygotes.least() && add(k)) k -= 1;
    return std::min(0.0, sum.log());
  }

 private:
  [[nodiscard]] double log_choose(double n, double k) const {
    const auto at = [&](double i) { return log_factorial_[static_cast<Index>(i)]; };
    return at(n) - at(k) - at(n - k);
  }

  std::vector<double> log_factorial_;
};

}  // namespace depstat::genetics
