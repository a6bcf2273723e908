"""Times tests with confounders, clusters and time, beside causal-learn's and hyppo's."""

import argparse
import time
import warnings

import numpy as np

import depstat as ds
import depstat.causal
from design_cases import autoregressive, cells, nonlinear_graph
from timing import best_time, duration, print_header, print_row, print_setting


def once(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def beside_peer(work, ours, peer, theirs, target):
    verdict = f"{target}x" + " (missed)" * (theirs / ours < target)
    print_row(work, duration(ours), peer, duration(theirs), f"{theirs / ours:,.1f}x", verdict)


def beside_plain(work, ours, plain, most):
    verdict = f"{most}x" + " (missed)" * (ours / plain > most)
    print_row(work, duration(ours), duration(plain), f"{ours / plain:.1f}x", verdict)


def peers(rng):
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.utils.KCI.KCI import KCI_CInd
    from causallearn.utils.RCIT.RCIT import RCIT
    from hyppo.time_series import DcorrX

    print_header("work", "depstat", "peer", "its time", "ratio", "target")
    for n, width, target in (2000, 1, 1), (2000, 5, 1), (100_000, 5, 3):
        z = rng.normal(size=(n, width))
        data = (*(z.sum(axis=1, keepdims=True) + rng.normal(size=(2, n, 1))), z)
        work = f"given, n = {n:,}, {width} in Z"
        ours = best_time(lambda data=data: ds.dcov_test(*data[:2], given=data[2]))
        theirs = best_time(lambda data=data: RCIT().compute_pvalue(*data))
        beside_peer(work, ours, "RCIT", theirs, target)
        if n == 2000:
            theirs = once(lambda data=data: KCI_CInd().compute_pvalue(*data))
            beside_peer(work, ours, "KCI", theirs, 100)
    x, y = (autoregressive(rng, 500, 0.5)[:, None] for _ in "xy")
    DcorrX().test(x[:30], y[:30], reps=2)  # A warm-up.
    ours = best_time(lambda: ds.dcov_test(x, y, serial=True))
    beside_peer("serial, n = 500", ours, "DcorrX", once(lambda: DcorrX().test(x, y)), 100)
    depstat.causal.register()
    data = nonlinear_graph(rng, 2500)[0]
    seconds = once(lambda: pc(data, 0.05, "depstat", show_progress=False))
    print_row("PC, 10 variables, n = 2,500", duration(seconds), "", "", "", "seconds")


def screens(rng):
    print_header("screen with p-values", "with given", "without", "ratio", "at most")
    for n, columns, width in (200, 5000, 3), (1000, 2000, 1), (1000, 2000, 3), (10_000, 400, 3):
        X, y, z = rng.normal(size=(n, columns)), rng.normal(size=n), rng.normal(size=(n, width))
        times = (
            best_time(lambda X=X, y=y, z=given: ds.screen(X, y, given=z, pvalues=True))
            for given in (z, None)
        )
        beside_plain(f"{n:,} × {columns:,}, {width} in Z", *times, 5)


def donors(rng, count):
    print_header(
        f"compare_groups, {count:,} cells of 40 donors",
        "with clusters",
        "without",
        "ratio",
        "at most",
    )
    for groups, width in (5, 20), (2, 1), (5, 1):
        X, donor = cells(rng, [count // 40] * 40, 0.1, width)

        def compare(clusters, X=X, labels=donor % groups, timer=once if width > 1 else best_time):
            return timer(lambda: ds.compare_groups(X, labels, reference=0, clusters=clusters, rng=0))

        beside_plain(f"{groups} groups, {width} in X", compare(donor), compare(None), 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=200_000)
    parser.add_argument("--no-peers", action="store_true")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore")
    print_setting()
    if not options.no_peers:
        peers(rng)
    screens(rng)
    donors(rng, options.cells)


if __name__ == "__main__":
    main()
