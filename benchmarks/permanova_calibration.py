"""The level and power of `permanova`, beside vegan's adonis2 in the R that RSCRIPT names.

    python benchmarks/permanova_calibration.py [level] [power] [tails] [--runs N] [--only WORD]

Each case tests the term g, given the others. It takes about five minutes.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

import depstat as ds

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
ADONIS = """
suppressMessages(library(vegan)); set.seed(1)
a <- commandArgs(TRUE); designs <- read.csv(a[1]); file <- file(a[2], "rb")
for (d in split(designs, designs$run)) {
  n <- nrow(d)
  D <- structure(readBin(file, "double", n * (n - 1) / 2), Size = n, class = "dist")
  t <- adonis2(as.formula(paste("D ~", a[3])), d, 199, by = "margin", strata = d$block)
  cat(t[nrow(t) - 2, "Pr(>F)"], "")
}
"""


def labels(sizes):
    return np.repeat([f"g{k}" for k in range(len(sizes))], sizes)


def groups(r, sizes, spreads=1.0, shift=0.0, width=10, law="standard_normal"):
    spread = np.repeat(np.broadcast_to(spreads, len(sizes)), sizes)[:, None]
    X = getattr(r, law)(size=(sum(sizes), width))
    X = (X - (law == "exponential")) * spread
    X[: sizes[0]] += shift
    return pdist(X), {"g": labels(sizes)}


def shapes(r, sizes):
    """The same total variance, along one axis in the first group and along 20 in the second."""
    X = r.normal(size=(sum(sizes), 20))
    X[: sizes[0]] = r.normal(size=(sizes[0], 1))
    return pdist(X), {"g": labels(sizes)}


def communities(r, sizes, shift=0.0):
    logs = r.normal(size=(sum(sizes), 60)) + np.linspace(2, -2, 60)
    logs[: sizes[0], :20:2] += shift
    return pdist(r.poisson(3 * np.exp(logs)), "braycurtis"), {"g": labels(sizes)}


def rare_counts(r):
    return pdist(np.append(1, r.poisson(0.2, 29))[r.permutation(30), None]), {"g": labels((10, 20))}


def confounded(r, n, shift=0.0, width=10, uneven=False):
    """z moves the response, and g follows z."""
    z, site = r.normal(size=n), r.integers(3, size=n)
    g = z + site + r.normal(size=n) > 1
    noise = r.normal(size=(n, width)) * (np.exp(z / 2)[:, None] if uneven else 1)
    X = noise + np.outer(z + site, r.normal(size=width)) + shift * g[:, None]
    return pdist(X), {"z": z, "site": np.array(list("abc"))[site], "g": np.where(g, "u", "v")}


def gradient(r, n, shift=0.0):
    """Counts are log-linear in z, so their distances bend along it, and g follows z."""
    z = r.normal(size=n)
    g = z + r.normal(size=n) / 2 > 0
    logs = np.linspace(-2, 3, 40) + r.normal(size=(n, 40))
    logs += np.column_stack([z, shift * g]) @ r.normal(size=(2, 40))
    return pdist(r.poisson(np.exp(logs)), "braycurtis"), {"z": z, "g": np.where(g, "u", "v")}


def slope(r, n, shift=0.0, uneven=False):
    g = r.lognormal(0, 0.5, n)
    X = r.normal(size=(n, 10)) * (g[:, None] if uneven else 1) + shift * g[:, None]
    return pdist(X), {"g": g}


def lopsided(r, shift=0.0, growth=0.0):
    """Two rows of 20 carry most of the slope."""
    g = np.append(np.linspace(3, 6, 18), [9, 12])[:, None]
    return pdist(r.normal(size=(20, 6)) * g**growth + shift * g), {"g": g[:, 0]}


def blocks(r, count, size, shift=0.0):
    block = np.repeat(np.arange(count), size)
    g = np.arange(len(block)) % size < r.integers(1, size, count)[block]
    X = r.normal(size=(len(g), 10)) + 2 * r.normal(size=(count, 10))[block] + shift * g[:, None]
    return pdist(X), {"g": np.where(g, "u", "v"), "block": block}


def donors(r, counts, shift=0.0, term="between"):
    """Donors have 2 to 9 rows, and means and responses to time of their own."""
    donor = np.repeat(np.arange(sum(counts)), r.integers(2, 10, sum(counts)))
    arm, time = labels(counts)[donor], (np.arange(len(donor)) % 2).astype(float)
    means, slopes = r.normal(size=(2, sum(counts), 10))[:, donor]
    X = r.normal(size=(len(donor), 10)) + means + slopes * (time[:, None] - 0.5)
    design = {
        "between": {"time": time, "g": arm},
        "within": {"arm": arm, "g": time},
        "interaction": {"arm": arm, "time": time, "g": time * (arm == "g0")},
    }[term]
    tested = design["g"] == "g0" if term == "between" else design["g"]
    return pdist(X + shift * tested[:, None]), design | {"donor": donor}


LEVEL = {
    "three groups of 5": partial(groups, sizes=(5, 5, 5)),
    "Bray-Curtis, 8 and 32": partial(communities, sizes=(8, 32)),
    "log-normal, 10 and 20": partial(groups, sizes=(10, 20), width=3, law="lognormal"),
    "Cauchy, 10 and 20": partial(groups, sizes=(10, 20), width=3, law="standard_cauchy"),
    "counts of a rare species, 10 and 20": rare_counts,
    "confounded, n = 20": partial(confounded, n=20),
    "confounded, n = 60": partial(confounded, n=60),
    "confounded, n = 30, 200 columns": partial(confounded, n=30, width=200),
    "confounded, n = 30, 1 column": partial(confounded, n=30, width=1),
    "confounder changes the spread, n = 60": partial(confounded, n=60, uneven=True),
    "spreads 3 and 1, sizes 10 and 40": partial(groups, sizes=(10, 40), spreads=(3, 1)),
    "spreads 1 and 3, sizes 10 and 40": partial(groups, sizes=(10, 40), spreads=(1, 3)),
    "spreads 3 and 1, sizes 5 and 20": partial(groups, sizes=(5, 20), spreads=(3, 1)),
    "spreads 3 and 1, sizes 5 and 20, 1 column": partial(
        groups, sizes=(5, 20), spreads=(3, 1), width=1
    ),
    "spreads 3 and 1, 1 column": partial(groups, sizes=(10, 40), spreads=(3, 1), width=1),
    "spreads 3 and 1, 200 columns": partial(groups, sizes=(10, 40), spreads=(3, 1), width=200),
    "spreads 3 and 1, skewed": partial(groups, sizes=(10, 40), spreads=(3, 1), law="exponential"),
    "spreads 4, 1, 1, 1, sizes 15": partial(groups, sizes=(15,) * 4, spreads=(4, 1, 1, 1)),
    "spreads 3 and 1, sizes 100 and 300": partial(groups, sizes=(100, 300), spreads=(3, 1)),
    "equal spreads of other shapes, 10 and 40": partial(shapes, sizes=(10, 40)),
    "spread grows with a number, n = 40": partial(slope, n=40, uneven=True),
    "a lopsided number, n = 20": lopsided,
    "spread grows with a lopsided number": partial(lopsided, growth=0.5),
    "confounded, n = 200": partial(confounded, n=200, uneven=True),
    "a curved confounder, n = 60": partial(gradient, n=60),
    "a curved confounder, n = 200": partial(gradient, n=200),
    "strata, 12 of 4": partial(blocks, count=12, size=4),
    "clusters, 5 and 5": partial(donors, counts=(5, 5)),
    "clusters, 4 and 12": partial(donors, counts=(4, 12)),
    "clusters, 8, term within": partial(donors, counts=(4, 4), term="within"),
    "clusters, 5 and 5, interaction": partial(donors, counts=(5, 5), term="interaction"),
    "clusters, 5 and 15, interaction": partial(donors, counts=(5, 15), term="interaction"),
}
POWER = {
    "three groups of 5": partial(groups, sizes=(5, 5, 5), shift=0.8),
    "20 and 20": partial(groups, sizes=(20, 20), shift=0.35),
    "10 and 40": partial(groups, sizes=(10, 40), shift=0.4),
    "4 and 40": partial(groups, sizes=(4, 40), shift=0.6),
    "Bray-Curtis, 8 and 32, up": partial(communities, sizes=(8, 32), shift=0.7),
    "Bray-Curtis, 8 and 32, down": partial(communities, sizes=(8, 32), shift=-0.9),
    "log-normal, 10 and 30, up": partial(groups, sizes=(10, 30), shift=0.7, law="lognormal"),
    "log-normal, 10 and 30, down": partial(groups, sizes=(10, 30), shift=-0.7, law="lognormal"),
    "confounded, n = 20": partial(confounded, n=20, shift=0.8),
    "confounded, n = 60": partial(confounded, n=60, shift=0.4),
    "a skewed number, n = 40": partial(slope, n=40, shift=0.3),
    "a lopsided number, n = 20": partial(lopsided, shift=0.17),
    "spreads 1 and 3, sizes 10 and 40": partial(groups, sizes=(10, 40), spreads=(1, 3), shift=0.7),
    "strata, 12 of 4": partial(blocks, count=12, size=4, shift=0.35),
    "60 and 60": partial(groups, sizes=(60, 60), shift=0.2),
    "clusters, 5 and 5": partial(donors, counts=(5, 5), shift=0.9),
}
#: adonis2 takes most of the time, so it runs on the cases of power and on these.
BESIDE_PEER = {"spreads 3 and 1, sizes 10 and 40", "clusters, 5 and 5", "confounded, n = 60"}
TAILS = {
    "20 and 20": partial(groups, sizes=(20, 20), width=3),
    "spreads 3 and 1, sizes 20 and 60": partial(groups, sizes=(20, 60), spreads=(3, 1), width=3),
    "confounded, n = 60": partial(confounded, n=60),
    "skewed, 50 and 100": partial(groups, sizes=(50, 100), width=3, law="exponential"),
}


def ours(distances, design, **options):
    roles = {"strata": "block", "clusters": "donor"}
    roles = {role: name for role, name in roles.items() if name in design}
    options = {
        "n_resamples": 199,
        "n_threads": 1,
        "rng": len(distances) + int(1e6 * distances[0]),
    } | options
    result = ds.permanova(distances, design, by="margin", **roles, **options)
    return result.pvalue[-3], result.spread_pvalue[-3]


def adonis(draws):
    with tempfile.TemporaryDirectory() as folder:
        designs, distances = Path(folder, "designs.csv"), Path(folder, "distances")
        frames = [pd.DataFrame(design).assign(run=k) for k, (_, design) in enumerate(draws)]
        pd.concat(frames).to_csv(designs, index=False)
        np.concatenate([d for d, _ in draws]).tofile(distances)
        formula = " + ".join(name for name in draws[0][1] if name not in ("block", "donor"))
        run = subprocess.run(
            [RSCRIPT, "-e", ADONIS, designs, distances, formula], capture_output=True
        )
    return np.array(run.stdout.split(), float) if run.returncode == 0 else None


def rejected(pvalues):
    return "not run" if pvalues is None else f"{np.mean(np.asarray(pvalues) <= 0.05):.1%}"


def rates(title, cases, runs, with_peer):
    print(f"\n{title}, at 5%, in {runs:,} runs\n")
    print("| case | pvalue | with equal_var | adonis2 | spread_pvalue |\n|---|---|---|---|---|")
    for name, case in cases.items():
        r = np.random.default_rng(list(name.encode()))
        draws = [case(r) for _ in range(runs)]
        location, spread = np.transpose([ours(*draw) for draw in draws])
        plain = [ours(*draw, equal_var=True)[0] for draw in draws]
        peer = adonis(draws) if with_peer(name) else None
        print(
            f"| {name} | {' | '.join(map(rejected, (location, plain, peer, spread)))} |", flush=True
        )


def tails(cases, runs):
    levels = 1e-2, 1e-3, 1e-4
    print(f"\nSpectral p-values below each level, in {runs:,} null runs\n")
    print(
        "| case | "
        + " | ".join(f"{a:g} ({a * runs:g} due)" for a in levels)
        + " |\n|---|---|---|---|"
    )
    for name, case in cases.items():
        r = np.random.default_rng(list(name.encode()))
        found = np.array([ours(*case(r), method="spectral")[0] for _ in range(runs)])
        print(f"| {name} | {' | '.join(str(np.sum(found <= a)) for a in levels)} |", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["level", "power", "tails"])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--only", default="")
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    has_peer = not args.no_peer and shutil.which(RSCRIPT) is not None
    warnings.simplefilter("ignore")

    def chosen(cases):
        return {name: case for name, case in cases.items() if args.only in name}

    if "level" in args.parts:
        rates(
            "No difference of location",
            chosen(LEVEL),
            args.runs,
            lambda name: has_peer and name in BESIDE_PEER,
        )
    if "power" in args.parts:
        rates("A difference of location", chosen(POWER), args.runs, lambda name: has_peer)
    if "tails" in args.parts:
        tails(chosen(TAILS), 20 * args.runs)


if __name__ == "__main__":
    main()
