"""Times depstat beside R's energy, Rfast and dccpp on the same data, and compares their results.

RSCRIPT names the R to use. Packages that it lacks are left out.
"""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import depstat as ds
from timing import best_time, duration, print_header, print_row, print_setting

#: Prints the shortest time and the value of each expression.
TIMER = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); d <- as.integer(a[3])
both <- matrix(readBin(a[1], "double", 2 * n * d), ncol = d, byrow = TRUE)
x <- both[1:n, ]; y <- both[n + 1:n, ]
for (call in a[-(1:3)]) {
  times <- c()
  while (length(times) < 3 || sum(times) < 1) {
    start <- Sys.time(); value <- eval(str2lang(call))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(min(times), format(value, digits = 15), "\\n")
}
"""
INSTALLED = "cat(rownames(installed.packages()))"
DCOR = ["Rfast::dcor(x, y)[['dcor']]", "energy::dcor(x, y)"]
#: Rfast visits all the pairs of single columns too.
DCOR_1D = ["dccpp::dcor(x, y)", "energy::dcor2d(x, y)^0.5"]
ENERGY = ["Rfast::edist(x, y) * 2 / n", "energy::edist(both, c(n, n))[1] * 2 / n"]
DCOV_TEST = ["energy::dcov.test(x, y, R = 999)$statistic / n"]
ENERGY_TEST = ["energy::eqdist.etest(both, c(n, n), R = 999)$statistic * 2 / n"]


def permuted(test):
    return lambda x, y: test(x, y, method="permutation", n_resamples=999, rng=0).statistic


CASES = [
    ("dcor, 1-D, n = 10⁴", 10**4, 1, ds.dcor, DCOR_1D),
    ("dcor, 1-D, n = 10⁶", 10**6, 1, ds.dcor, DCOR_1D),
    ("dcor, n = 5,000, d = 5 + 5", 5000, 5, ds.dcor, DCOR),
    ("dcor, n = 5,000, d = 100 + 100", 5000, 100, ds.dcor, DCOR),
    ("energy, 5,000 + 5,000, d = 5", 5000, 5, ds.energy_distance, ENERGY),
    (
        "dcov_test, n = 1,000, d = 5 + 5, 999 permutations",
        1000,
        5,
        permuted(ds.dcov_test),
        DCOV_TEST,
    ),
    (
        "energy_test, 1,000 + 1,000, d = 5, 999 permutations",
        1000,
        5,
        permuted(ds.energy_test),
        ENERGY_TEST,
    ),
]


def package(call):
    return call.partition("::")[0]


def in_r(rscript, x, y, calls):
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate([x, y]).tofile(file := Path(folder, "data"))
        command = [rscript, "-e", TIMER, file, *map(str, x.shape), *calls]
        lines = subprocess.check_output(command, text=True).splitlines()
    return [(*map(float, line.split()), package(c)) for line, c in zip(lines, calls, strict=True)]


def main():
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return
    installed = subprocess.check_output([rscript, "-e", INSTALLED], text=True).split()
    print_setting()
    print_header("work", "depstat", "fastest in R", "ratio", "results differ by")
    for title, n, width, ours, known in CASES:
        if not (calls := [call for call in known if package(call) in installed]):
            continue
        x, noise = np.random.default_rng(0).normal(size=(2, n, width))
        y = noise + 0.5 * x**2
        theirs, value, name = min(in_r(rscript, x, y, calls))
        seconds = best_time(partial(ours, x, y))
        cells = f"{name} {duration(theirs)}", f"{theirs / seconds:.3g}x"
        print_row(title, duration(seconds), *cells, f"{abs(ours(x, y) / value - 1):.0e}")


if __name__ == "__main__":
    main()
