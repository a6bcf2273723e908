"""`permanova` beside vegan's adonis2 and scikit-bio, and alone on 50,000 rows.

    python benchmarks/permanova.py [skbio] [vegan] [large]

RSCRIPT names the R that has vegan. scikit-bio uses scikit-bio-binaries if LD_LIBRARY_PATH leads to
it, and numba if that is installed. With CPU=1 the times are CPU seconds.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import depstat as ds
from timing import THREADS, duration, peak_memory, print_header, print_row, print_setting

BY_CPU = bool(os.environ.get("CPU"))
FORMULA = "site + treatment + age"
FIXED = {"method": "permutation", "n_resamples": 999}
SETTINGS = {
    "999 permutations of F, the peer's test": FIXED | {"equal_var": True},
    "999 permutations, any spreads": FIXED,
    "default": {},
}
#: adonis2 takes minutes for 999, so two short runs give its fixed cost and that of each one.
FEW, MORE = 2 * THREADS, 22 * THREADS
ADONIS = """
suppressMessages(library(vegan)); a <- commandArgs(TRUE); d <- read.csv(a[1]); n <- nrow(d)
D <- as.dist(matrix(readBin(a[2], "double", n * n), n)); cat(format(packageVersion("vegan")), "")
for (count in as.integer(a[5:6])) {
  t <- system.time(adonis2(as.formula(a[3]), d, count, by = "terms", parallel = as.integer(a[4])))
  cat(t[3], sum(t[-3]), "")
}
"""


def study(n):
    """Counts of 100 species, of which the treatment moves ten a little."""
    r = np.random.default_rng(0)
    design = {"site": r.choice(list("abcd"), n), "treatment": r.choice(["no", "yes"], n)}
    logs = r.normal(size=(n, 100)) + np.linspace(2, -2, 100)
    logs[:, :10] += 0.1 * (design["treatment"] == "yes")[:, None]
    return r.poisson(3 * np.exp(logs)).astype(float), pd.DataFrame(
        design | {"age": r.normal(size=n)}
    )


def seconds(work, runs=4):
    clock, times = time.process_time if BY_CPU else time.perf_counter, []
    for _ in range(runs):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def compare(title, peer, theirs, ours):
    for name, options in SETTINGS.items():
        own = seconds(partial(ours, metric="precomputed", n_threads=THREADS, rng=0, **options))
        print_row(title, name, duration(own), peer, duration(theirs), f"{theirs / own:.1f}")


def beside_skbio(distances, design):
    import skbio
    from skbio.binaries import available
    from skbio.stats.distance import permanova

    engines = {"binaries" if available() else "cython": "cython"}
    engines |= {"numba": "numba"} if find_spec("numba") else {}
    for column in ("treatment", "site"):
        labels, times = design[column].to_numpy(), {}
        for dtype in ("float64", "float32"):
            matrix = skbio.DistanceMatrix(distances.astype(dtype))
            for name, engine in engines.items():
                work = partial(permanova, matrix, labels, permutations=999, seed=0, engine=engine)
                times[f"scikit-bio {skbio.__version__}, {name}, {dtype}"] = seconds(work, 2)
        best = min(times, key=times.get)
        title = f"one factor of {len(set(labels))} levels"
        compare(title, best, times[best], partial(ds.permanova, distances, labels))


def beside_vegan(distances, design, rscript):
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "design.csv"), Path(folder, "distances")
        design.to_csv(files[0], index=False)
        distances.tofile(files[1])
        settings = map(str, (f"D ~ {FORMULA}", THREADS, FEW, MORE))
        # Its workers are processes, so each gets one thread.
        alone = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        command = [rscript, "-e", ADONIS, *files, *settings]
        version, *times = subprocess.check_output(command, text=True, env=alone).split()
    few, more = map(float, times[BY_CPU::2])
    whole = few + (more - few) * (999 - FEW) / (MORE - FEW)
    ours = partial(ds.permanova, distances, design, formula=FORMULA)
    compare("three terms", f"vegan {version}, scaled from {MORE} permutations", whole, ours)


def large():
    print_header("three terms, from counts", "time", "memory beyond the data")
    for n in (10_000, 50_000):
        X, design = study(n)
        work = partial(ds.permanova, X, design, metric="braycurtis", n_threads=THREADS)
        taken = []
        memory = peak_memory(lambda work=work, taken=taken: taken.append(seconds(work, 1)))
        print_row(f"n = {n:,}", duration(taken[0]), f"{memory / 1e6:.0f} MB")


def main():
    parts = sys.argv[1:] or ["skbio", "vegan", "large"]
    print_setting()
    X, design = study(2000)
    distances = ds.BrayCurtis()(X)
    print_header(
        "n = 2,000, from distances", "depstat's setting", "depstat", "peer", "its time", "ratio"
    )
    if "skbio" in parts and find_spec("skbio"):
        beside_skbio(distances, design)
    if "vegan" in parts and (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        beside_vegan(distances, design, rscript)
    if "large" in parts:
        large()


if __name__ == "__main__":
    main()
