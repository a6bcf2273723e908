// Threads and cancellation. Work is cut into tasks whose bounds depend on the data alone, and
// their results are combined in task order, so the thread count never changes a bit.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "depstat/support/function_ref.hpp"
#include "depstat/support/progress.hpp"
#include "depstat/support/simd.hpp"

namespace depstat {

/// Rows in one task of a linear pass: long enough to hide the scheduling, and short enough that a
/// plain sum within it keeps 12 digits at worst.
inline constexpr Index chunk_rows = 8192;

/// Lowers `least` to `value`, among threads that do the same.
inline void lower_to(std::atomic<Index>& least, Index value) {
  for (Index known = least; value < known && !least.compare_exchange_weak(known, value);) {
  }
}

/// How one call runs. Not to be shared between concurrent calls.
class Execution {
 public:
  /// `threads` = 0 takes OpenMP's current setting. `poll` is called from the constructing thread
  /// about every 25 ms, and stops the computation by throwing.
  explicit Execution(int threads = 0, std::function<void()> poll = {})
      : requested_threads_(threads), poll_(std::move(poll)) {}

  [[nodiscard]] int threads() const {
#ifdef _OPENMP
    if (requested_threads_ == 0) return omp_get_max_threads();
    static const int most = std::max(16, 4 * omp_get_num_procs());
    return std::min(requested_threads_, most);
#else
    return std::min(requested_threads_, 0) + 1;
#endif
  }

  Progress& progress() { return progress_; }

  /// Throws if the call was interrupted or another thread failed.
  [[gnu::noinline]] void checkpoint() {
    if (failed_.load(std::memory_order_relaxed)) throw Abandoned();
    if (!poll_ || std::this_thread::get_id() != owner_) return;
    const auto now = Clock::now();
    if (next_poll_ > now) return;
    if (next_poll_ != Clock::time_point()) poll_();
    next_poll_ = now + std::chrono::milliseconds(25);
  }

  /// Runs tasks 0 to count - 1, started in that order. Each thread calls `make_worker` once, and
  /// the callable that it returns once a task. A loop inside a threaded loop runs serially.
  template <class MakeWorker>
  void run_workers(Index count, bool threaded, const MakeWorker& make_worker) {
    run(count, threaded, [&](NextTask next_task) {
      auto worker = make_worker();
      for (Index task = next_task(); task < count; task = next_task()) worker(task);
    });
  }

  [[gnu::noinline]] void for_each(Index count, bool threaded, FunctionRef<void(Index)> body) {
    run_workers(count, threaded, [&] { return body; });
  }

  /// Runs jobs of `rows` rows that can each use the threads. Short jobs take a thread each, since
  /// sharing one costs more in cache traffic than it gains (the 1-D rows of benchmarks/peers.py).
  void for_jobs(Index count, Index rows, FunctionRef<void(Index)> body) {
    for_each(count, count * rows >= 3000 && rows < 16 * chunk_rows, body);
  }

  /// Calls body(begin, end) on consecutive ranges of `step` that cover [0, size).
  [[gnu::noinline]] void for_chunks(Index size, FunctionRef<void(Index, Index)> body,
                                    Index step = chunk_rows) {
    if (0 < size && size <= step) return body(0, size);
    const Index count = ceil_div(size, step);
    for_each(count, count >= 4,
             [&](Index chunk) { body(chunk * step, std::min(size, (chunk + 1) * step)); });
  }

  /// The values of body(begin, end) on the same ranges.
  template <class Body>
  auto map_chunks(Index size, const Body& body, Index step = chunk_rows) {
    std::vector<decltype(body(size, size))> parts(ceil_div(size, step));
    for_chunks(size, [&](Index begin, Index end) { parts[begin / step] = body(begin, end); }, step);
    return parts;
  }

  /// Their sum, in order.
  template <class Body>
  auto sum_chunks(Index size, const Body& body, Index step = chunk_rows) {
    using Part = decltype(body(size, size));
    // GCC sums a small struct in memory, at a third of the speed, if a function returns it.
    return sum_of<Part>(
        size, [&](Index begin, Index end, Part& part) { part = body(begin, end); }, step);
  }

  /// As `for_chunks`, for a pass that carries state from one range to the next.
  template <class Body>
  void scan_chunks(Index size, const Body& body) {
    for (Index begin = 0; begin < size; begin += chunk_rows) {
      if (size > 2 * chunk_rows) checkpoint();
      body(begin, std::min(size, begin + chunk_rows));
    }
  }

  /// Calls body(i) for each i in [0, size), in order.
  template <class Body>
  void scan(Index size, const Body& body) {
    scan_chunks(size, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) body(i);
    });
  }

  /// Waits for another thread's task, staying interruptible.
  template <class Condition>
  void wait_until(const Condition& done) {
    for (int attempt = 0; !done(); attempt = std::min(attempt + 1, patience)) {
      checkpoint();
      if (attempt < patience) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  using NextTask = FunctionRef<Index()>;
  using Member = FunctionRef<void(NextTask)>;
  struct Abandoned : std::exception {};
  static constexpr int patience = 10'000;

  /// OpenMP ends the process if it cannot start a thread, so those that a team lacks are tried
  /// first, with one to spare. If the system denies one, the team grows by half of those that
  /// started, which leaves memory for the work, and never grows again.
  static int granted(int wanted) {
    // OpenMP keeps a team for each calling thread.
    static thread_local int team = 1, most = std::numeric_limits<int>::max();
    wanted = std::min(wanted, most);
    if (wanted <= team) return team = wanted;
    std::mutex gate;
    std::vector<std::thread> trials;
    std::unique_lock closed(gate);
    try {
      while (std::ssize(trials) <= wanted - team) {
        trials.emplace_back([&] { const std::scoped_lock passed(gate); });
      }
    } catch (const std::exception&) {
      wanted = most = team + static_cast<int>(trials.size()) / 2;
    }
    closed.unlock();
    for (std::thread& trial : trials) trial.join();
    return team = wanted;
  }

  template <class Part>
  [[gnu::noinline]] Part sum_of(Index size, FunctionRef<void(Index, Index, Part&)> set,
                                Index step) {
    Part sum{};
    if (size <= step) {
      set(0, size, sum);
      return sum;
    }
    std::vector<Part> later((size - 1) / step);
    for_chunks(
        size,
        [&](Index begin, Index end) {
          set(begin, end, begin == 0 ? sum : later[(begin / step) - 1]);
        },
        step);
    for (const Part& part : later) sum += part;
    return sum;
  }

  [[gnu::noinline]] void run(Index count, bool threaded, Member member) {
    if (threaded && count > 1 && !in_team_ && threads() > 1) return run_team(count, member);
    Index next = 0;
    member([&] {
      if (count > 2 && next < count) checkpoint();
      return next++;
    });
  }

  void run_team([[maybe_unused]] Index count, const Member& member) {
    std::atomic<Index> next = 0;
    std::atomic<int> working = 0;
    std::exception_ptr first_error;
    const auto next_task = [&] {
      checkpoint();
      return next.fetch_add(1);
    };
    in_team_ = true;
#ifdef _OPENMP
    const int size = granted(threads());
    // A team of constant size lets OpenMP keep its threads between loops.
#pragma omp parallel num_threads(size)
#endif
    {
      // glibc allocates a thread's state for exceptions on first use, and aborts if it cannot.
      [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
      try {
        ++working;
        if (next < count) member(next_task);
        --working;
        // Only the owner can poll, so it must not sit in OpenMP's barrier while others work.
        if (std::this_thread::get_id() == owner_) wait_until([&] { return working == 0; });
      } catch (...) {
        if (!failed_.exchange(true)) first_error = std::current_exception();
      }
    }
    in_team_ = false;
    if (failed_.exchange(false)) std::rethrow_exception(first_error);
  }

  int requested_threads_;
  std::function<void()> poll_;
  Progress progress_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_poll_;
  std::atomic<bool> failed_ = false;
  bool in_team_ = false;
};

}  // namespace depstat
