"""Times compare_groups on a perturbation screen, beside pertpy's DistanceTest.

pertpy would take hours, so it runs on a few groups and its time is scaled to all of them. It needs
its own environment, with pertpy 1.0.3, filelock and statsmodels<0.15: pass that Python as --peer.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np

GROUPS, COMPONENTS, PERMUTATIONS, TARGET = 200, 50, 1000, 50


def screen(cells: int, control: int) -> tuple[np.ndarray, np.ndarray]:
    """Components of falling variance. Label 0 is the control, and one group in four differs."""
    rng = np.random.default_rng(0)
    labels = np.concatenate([np.zeros(control, int), 1 + np.arange(cells - control) % GROUPS])
    effects = rng.normal(size=(GROUPS + 1, COMPONENTS)) * rng.uniform(0, 0.4, (GROUPS + 1, 1))
    effects[np.arange(GROUPS + 1) % 4 != 1] = 0
    noise = rng.standard_t(8, (cells, COMPONENTS))
    X = (noise + effects[labels]) / np.sqrt(np.arange(1, COMPONENTS + 1))
    return X.astype(np.float32), labels


def time_peer(cells: int, control: int, groups: int, permutations: int) -> None:
    """Prints the seconds for one group with all its permutations, and the distances."""
    import anndata
    import pandas as pd
    import pertpy

    X, labels = screen(cells, control)
    rows = labels <= groups
    obs = pd.DataFrame({"guide": pd.Categorical(labels[rows].astype(str))})
    data = anndata.AnnData(obs=obs.rename(index=str), obsm={"X_pca": X[rows]})

    def run(count: int) -> tuple[float, list[float]]:
        test = pertpy.tl.DistanceTest("edistance", n_perms=count, obsm_key="X_pca")
        start = time.perf_counter()
        table = test(data, "guide", "0", show_progressbar=False)
        return time.perf_counter() - start, [table.distance[str(g + 1)] for g in range(groups)]

    run(1)  # A warm-up.
    (fixed, _), (seconds, distances) = run(1), run(permutations)
    scaled = fixed + (seconds - fixed) * (PERMUTATIONS - 1) / (permutations - 1)
    print(json.dumps([scaled / groups, list(map(float, distances))]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has pertpy")
    parser.add_argument("--cells", type=int, default=50_000)
    parser.add_argument("--controls", type=int, nargs="+", default=[250, 5000])
    parser.add_argument("--peer-groups", type=int, default=3)
    parser.add_argument("--peer-permutations", type=int, default=PERMUTATIONS)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.as_peer:
        time_peer(given.cells, given.controls[0], given.peer_groups, given.peer_permutations)
        return

    import depstat as ds
    from timing import best_time, duration, print_header, print_row, print_setting

    print_setting()
    print(
        f"{given.cells:,} cells, {COMPONENTS} components, {GROUPS} groups. pertpy ran "
        f"{given.peer_permutations:,} permutations on {given.peer_groups} groups, and its time is "
        f"scaled to {PERMUTATIONS:,} on all."
    )
    print_header(
        "control cells", "depstat", "pertpy, scaled", "ratio", "target", "distances differ by"
    )
    for control in given.controls:
        command = [given.peer, __file__, *sys.argv[1:], "--as-peer", "--controls", str(control)]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        per_group, distances = json.loads(output.splitlines()[-1])
        X, labels = screen(given.cells, control)
        # pertpy 1.0.3 gives the V form.
        statistic = ds.compare_groups(X, labels, reference=0, unbiased=False).statistic
        ours = best_time(
            lambda X=X, labels=labels: ds.compare_groups(X, labels, reference=0, rng=0)
        )
        ratio = per_group * GROUPS / ours
        print_row(
            f"{control:,}",
            duration(ours),
            duration(per_group * GROUPS),
            f"{ratio:,.0f}x",
            f"{TARGET}x" + " (missed)" * (ratio < TARGET),
            f"{np.abs(statistic[: len(distances)] - distances).max():.0e}",
        )


if __name__ == "__main__":
    main()
