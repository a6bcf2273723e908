"""Times every public function beside its best peer, at three sizes, on inputs of many kinds.

Arguments select rows by name. A cell is the peer's time over ours. Where that misses the goal and a
matrix product bounds both, our share of dgemm's rate follows.
"""

import sys
import time

from sweep_interfaces import INTERFACES
from sweep_rows import LIBRARY, Work
from timing import best_time, dgemm_rate, duration, print_header, print_row, print_setting

GOAL, GOAL_SHARE = 2, 0.75


def seconds(work: Work) -> float:
    """A slow call is timed once; the smaller sizes before it were its warm-up."""
    start = time.perf_counter()
    work()
    first = time.perf_counter() - start
    return min(first, best_time(work, 0.1)) if first < 0.6 else first


def cell(ratio: float, share: float) -> str:
    if ratio >= GOAL:
        return f"{ratio:.1f}" if ratio < 10 else f"{ratio:,.0f}"
    text = f"{ratio:.2f}" + (f" ({share:.0%})" if share else "")
    return text if share >= GOAL_SHARE else f"**{text}**"


def main(filters: list[str]) -> None:
    print_setting()
    dgemm = dgemm_rate()
    print(f"dgemm: {dgemm / 1e9:.0f} GFLOP/s")
    print_header("work", "n", "small", "usual", "ten times", "our times")
    for group in (*LIBRARY, *INTERFACES):
        for name, sizes, prepare, *product in group():
            if filters and not any(word in name for word in filters):
                continue
            for work in prepare(sizes[0]):
                work()
            cases = [prepare(n) for n in sizes]
            theirs = [min(map(seconds, peers)) for _, *peers in cases]
            time.sleep(0.3)  # The peer's idle threads spin for a while.
            ours = [seconds(work) for work, *_ in cases]
            cells = [
                cell(peer / own, product[0](n) / own / dgemm if product else 0)
                for n, peer, own in zip(sizes, theirs, ours, strict=True)
            ]
            listed = ", ".join(f"{n:,}" for n in sizes)
            print_row(name, listed, *cells, ", ".join(map(duration, ours)))


if __name__ == "__main__":
    main(sys.argv[1:])
