"""Times depstat beside its peers, and compares their results. Arguments select rows by name."""

import sys
import time

import numpy as np
from joblib.externals.loky import get_reusable_executor

from cases import all_cases, own_ratios
from timing import (
    best_time,
    duration,
    in_fresh_processes,
    peak_memory,
    print_header,
    print_row,
    print_setting,
)


def first_call_memory(name: str, peer: str | None) -> float:
    contest = next(case for case in all_cases() if case.name == name).prepare()
    size = peak_memory(contest.peers[peer] if peer else contest.ours)
    # This process cannot end while a peer's joblib workers wait for more work.
    get_reusable_executor().shutdown(kill_workers=True)
    return size


def main(filters: list[str]) -> int:
    print_setting()
    print_header(
        "work",
        "depstat",
        "fastest peer",
        "ratio",
        "target",
        "peak MB: ours, peer",
        "results differ by",
    )
    disagreements = 0
    for case in all_cases():
        if filters and not any(word in case.name for word in filters):
            continue
        contest = case.prepare()
        times = {name: best_time(work) / contest.share for name, work in contest.peers.items()}
        peer = min(times, key=times.__getitem__)
        time.sleep(0.5)  # The peer's idle threads spin for a while.
        ours = best_time(contest.ours)
        difference = "other statistic"
        if contest.tolerance is not None:
            error = np.max(np.abs(contest.ours() / contest.peers[peer]() - 1))
            disagreements += not error <= contest.tolerance
            difference = f"{error:.0e}"
        memory = in_fresh_processes(first_call_memory, [(case.name, None), (case.name, peer)])
        ratio = times[peer] / ours
        print_row(
            case.name,
            duration(ours),
            f"{peer} {duration(times[peer])}",
            f"{ratio:.3g}x" if ratio < 1000 else f"{ratio:,.0f}x",
            f"{case.target}x" + ("" if ratio >= case.target else " (missed)"),
            ", ".join(f"{size / 1e6:.0f}" for size in memory),
            difference,
        )
    print_header("work", "time", "ratio", "at most")
    for name, most, work, base in own_ratios():
        if not filters or any(word in name for word in filters):
            seconds = best_time(work)
            ratio = seconds / best_time(base)
            print_row(
                name, duration(seconds), f"{ratio:.2f}x", f"{most}x" + " (missed)" * (ratio > most)
            )
    return disagreements


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
