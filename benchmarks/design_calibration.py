"""The level and power of tests with confounders, clusters and time, beside their peers'.

Name sections to run only those. The peers are slow, so their p-values are kept in --cache.
"""

import argparse
import json
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import stats

import depstat as ds
from design_cases import (
    CONFOUNDED,
    DATED,
    EFFECTS,
    SERIES,
    autoregressive,
    cells,
    confounded,
    dated_pair,
    nonlinear_graph,
)
from timing import print_header, print_row

GRAPHS = 40
SINGLE_COLUMNS = [
    name for name in CONFOUNDED if name not in ("labels in x and Z", "3 and 2 columns")
]


def rate(pvalues, level=0.05):
    return float(np.mean(np.asarray(pvalues) <= level))


def percent(pvalues):
    return f"{rate(pvalues):.1%}"


class Studies:
    def __init__(self, scale, cache):
        self.scale, self.cache = scale, cache
        self.kept = json.loads(cache.read_text()) if cache.exists() else {}

    def runs(self, count, test):
        seeds = range(max(2, int(count * self.scale)))
        return np.array([test(seed) for seed in seeds])

    def draws(self, count, key, test):
        """`test` takes a generator, which differs with `key`."""
        return self.runs(count, lambda seed: test(np.random.default_rng([seed, *key.encode()])))

    def peer(self, key, count, test):
        if key not in self.kept:
            self.kept[key] = [float(test(seed)) for seed in range(count)]
            self.cache.parent.mkdir(parents=True, exist_ok=True)
            self.cache.write_text(json.dumps(self.kept))
        return self.kept[key]

    def level(self):
        sizes = {100: 400, 500: 400, 5000: 300}
        print_header("given: rejected at 5%", *(f"n = {n:,}" for n in sizes), "all, at 0.001")
        for name in CONFOUNDED:
            each = [
                self.runs(count, lambda seed, n=n, name=name: given(*confounded(name, n, seed)))
                for n, count in sizes.items()
            ]
            every = np.concatenate(each)
            print_row(name, *map(percent, each), f"{np.sum(every <= 1e-3)} of {len(every):,}")

    def tail(self):
        """Many null columns share one y and Z, which makes runs cheap."""
        sizes = {100: (50, 100), 1000: (30, 100), 100_000: (2, 20)}
        titles = (f"n = {n:,}: {level}" for n in sizes for level in ("5%", "0.1%"))
        print_header("screen(given=)", *titles)
        for name in SINGLE_COLUMNS:
            row = []
            for n, (count, width) in sizes.items():

                def screened(seed, name=name, n=n, width=width):
                    _, y, z = confounded(name, n, seed)
                    X = np.array([confounded(name, n, seed, redraw=k + 1)[0] for k in range(width)])
                    return ds.screen(X.T.astype(float), y, given=z, pvalues=True).pvalue

                pvalues = self.runs(count, screened)
                row += [percent(pvalues), f"{rate(pvalues, 1e-3):.2%}"]
            print_row(name, *row)

    def power(self, n=300):
        if not find_spec("causallearn"):
            return print("\nThe comparison with KCI needs causal-learn.")
        print_header(f"power, n = {n}: depstat / KCI", "KCI's level", *EFFECTS)
        means = []
        for name in CONFOUNDED:

            def theirs(effect, count, name=name):
                key = f"KCI {name} {effect} {n}"
                return rate(self.peer(key, count, lambda s: kci(*confounded(name, n, s, effect))))

            def ours(effect, name=name):
                return rate(self.runs(20, lambda s: given(*confounded(name, n, s, effect))))

            level, pairs = theirs(None, 120), [(ours(e), theirs(e, 20)) for e in EFFECTS]
            print_row(name, f"{level:.0%}", *(f"{a:.0%} / {b:.0%}" for a, b in pairs))
            means += [pairs] * (level <= 0.075)
        cells = (f"{a:.0%} / {b:.0%}" for a, b in np.mean(means, axis=0))
        print_row("mean where KCI holds its level", "", *cells)
        return print("\nOver all effects: {:.0%} / {:.0%}".format(*np.mean(means, axis=(0, 1))))

    def information(self, n=300):
        print_header(f"mutual_information_test, n = {n}", "rejected at 5%", "power, slope")
        for name in (name for name in SINGLE_COLUMNS if "site" not in name):

            def test(seed, effect=None, name=name):
                data = confounded(name, n, seed, effect, strength=8)
                return ds.mutual_information_test(*data, n_resamples=19, rng=seed).pvalue

            power = self.runs(100, lambda seed, test=test: test(seed, "slope"))
            print_row(name, percent(self.runs(1000, test)), f"{rate(power):.0%}")

    def graphs(self, n=400):
        if not find_spec("causallearn"):
            return print("\nThe comparison with KCI needs causal-learn.")
        import depstat.causal

        depstat.causal.register()
        ours = [wrong_edges("depstat", n, seed) for seed in range(GRAPHS)]
        theirs = self.peer(f"PC KCI {n}", GRAPHS, lambda seed: wrong_edges("kci", n, seed))
        print_header(
            f"PC on {GRAPHS} graphs of 10 variables", "rows", "wrong or missing edges, mean"
        )
        print_row("depstat", n, f"{np.mean(ours):.2f}")
        print_row("KCI", n, f"{np.mean(theirs):.2f}")
        gaps = np.subtract(ours, theirs)
        print_row("their difference", n, f"{gaps.mean():.2f} ± {stats.sem(gaps):.2f}")
        large = np.mean([wrong_edges("depstat", 2500, seed) for seed in range(GRAPHS)])
        return print_row("depstat", "2,500", f"{large:.2f}")

    def clusters(self):
        titles = "rejected at 5%", "power", "power of a t-test on the donors' means"
        print_header("clusters", *titles)
        for name, (a, b, donor_sd, width) in DONORS.items():

            def test(rng, shift, a=a, b=b, donor_sd=donor_sd, width=width):
                (x, own), (y, other) = (cells(rng, sizes, donor_sd, width) for sizes in (a, b))
                y[:, 0] += shift * rng.choice([-1, 1])
                means = (
                    np.bincount(d, v[:, 0]) / np.bincount(d) for v, d in [(x, own), (y, other)]
                )
                p = ds.energy_test(x, y, clusters=(own, other + len(a)), n_resamples=999, rng=rng)
                return p.pvalue, stats.ttest_ind(*means, equal_var=False).pvalue

            shift = 3 * np.sqrt(sum((donor_sd**2 + 1 / np.mean(s)) / len(s) for s in (a, b)))
            null = self.draws(400, name, lambda rng, test=test: test(rng, 0)[0])
            power = self.draws(100, name, lambda rng, test=test, shift=shift: test(rng, shift))
            print_row(name, percent(null), *(f"{rate(p):.0%}" for p in power.T))
        for name, study in CLUSTERED.items():
            null = self.draws(400, name, lambda rng, study=study: study(rng, 0))
            power = self.draws(100, name, lambda rng, study=study: study(rng, 1))
            print_row(name, percent(null), f"{rate(power):.0%}", "")

    def series(self):
        sizes = {50: 400, 200: 400, 2000: 200}
        titles = [f"n = {n:,}" for n in sizes]
        print_header(
            "serial: rejected at 5%", *titles, "at 0.001", "two samples of 40", "of 100 and 300"
        )
        for name, draw in SERIES.items():

            def test(rng, n, draw=draw):
                return ds.dcov_test(draw(rng, n), draw(rng, n), serial=True).pvalue

            def samples(rng, draw=draw):
                pairs = [(draw(rng, m), draw(rng, n)) for m, n in ((40, 40), (100, 300))]
                return [ds.energy_test(*pair, serial=True).pvalue for pair in pairs]

            each = [
                self.draws(count, name, lambda rng, n=n, test=test: test(rng, n))
                for n, count in sizes.items()
            ]
            every = np.concatenate(each)
            tail = f"{np.sum(every <= 1e-3)} of {len(every):,}"
            apart = self.draws(400, name, samples).T
            print_row(name, *map(percent, each), tail, *map(percent, apart))

    def dated(self):
        print_header("a time index", "rejected at 5%", "at 0.001", "power")
        for name in DATED:

            def test(rng, slope, name=name):
                return ds.dcov_test(*dated_pair(name, rng, slope)).pvalue

            null = self.draws(1000, name, partial(test, slope=0))
            power = rate(self.draws(100, name, partial(test, slope=0.4)))
            print_row(
                name, percent(null), f"{np.sum(null <= 1e-3)} of {len(null):,}", f"{power:.0%}"
            )

    def followers(self):
        sizes = 100, 200, 400, 2000
        print_header("y[t] = x[t - lag] + noise: power", *(f"n = {n:,}" for n in sizes))
        for phi, lag in (0.5, 1), (0.9, 2), (0.95, 5):

            def test(rng, n, phi=phi, lag=lag):
                x = autoregressive(rng, n + lag, phi)
                return ds.dcov_test(x[lag:], x[:n] + 0.05 * rng.normal(size=n), serial=True).pvalue

            name = f"φ = {phi}, lag {lag}"
            print_row(
                name, *(f"{rate(self.draws(100, name, partial(test, n=n))):.0%}" for n in sizes)
            )

    def samples(self):
        print_header("two samples: rows and φ", "rejected at 5%", "power: shift of 1 SD", "of 2")
        for sides in SAMPLES:

            def test(rng, shift, sides=sides):
                a, b = (autoregressive(rng, *side) for side in sides)
                return ds.energy_test(a + shift, b, serial=True).pvalue

            name = " against ".join("{}, φ = {}".format(*side) for side in sides)
            null = self.draws(400, name, lambda rng, test=test: test(rng, 0))
            powers = (self.draws(50, name, partial(test, shift=shift)) for shift in (1, 2))
            print_row(name, percent(null), *(f"{rate(power):.0%}" for power in powers))

    def confounded_series(self):
        print_header("serial and given", "rejected at 5%", "power")
        for n, phi, width in (100, 0.95, 1), (300, 0.9, 1), (300, 0.95, 3), (1000, 0.95, 1):

            def test(rng, slope, n=n, phi=phi, width=width):
                a, b, *z = (autoregressive(rng, n, phi) for _ in range(2 + width))
                x, y = sum(z) + a, sum(z) + b + slope * a
                return ds.dcov_test(x, y, given=np.transpose(z), serial=True).pvalue

            name = f"n = {n:,}, φ = {phi}, {width} in Z"
            null = self.draws(300, name, lambda rng, test=test: test(rng, 0))
            power = self.draws(50, name, lambda rng, test=test: test(rng, 0.6))
            print_row(name, percent(null), f"{rate(power):.0%}")

    def lags(self, n=100):
        if not find_spec("hyppo"):
            return print("\nThe comparison with DcorrX needs hyppo.")
        print_header(f"serial, n = {n}: depstat / DcorrX", "level", *LINKS)
        for phis in (0, 0), (0.5, 0.5), (0.9, 0), (0.9, 0.9):
            row = []
            for link in None, *LINKS:

                def data(seed, phis=phis, link=link):
                    rng = np.random.default_rng(seed)
                    x, y = (autoregressive(rng, n, phi) for phi in phis)
                    return x, y if link is None else LINKS[link](x, y)

                ours = [ds.dcov_test(*data(s), serial=True).pvalue for s in range(100)]
                key = f"DcorrX {phis} {link} {n}"
                theirs = self.peer(key, 100, lambda s, data=data: dcorrx(*data(s), s))
                row.append(f"{rate(ours):.0%} / {rate(theirs):.0%}")
            print_row("φ = {} and {}".format(*phis), *row)
        return None


def given(x, y, z):
    return ds.dcov_test(x, y, given=z).pvalue


def kci(*variables):
    from causallearn.utils.KCI.KCI import KCI_CInd

    x, y, z = map(np.asarray, variables)
    x = (x[:, None] == np.unique(x)) if x.dtype.kind == "U" else x
    return KCI_CInd().compute_pvalue(*(v.astype(float).reshape(len(v), -1) for v in (x, y, z)))[0]


def dcorrx(x, y, seed):
    from hyppo.time_series import DcorrX

    return DcorrX(max_lag=0).test(x[:, None], y[:, None], reps=39, random_state=seed)[1]


def wrong_edges(test, n, seed):
    from causallearn.search.ConstraintBased.PC import pc

    data, edges = nonlinear_graph(np.random.default_rng(seed), n)
    found = pc(data, 0.05, test, show_progress=False).G.graph != 0
    return np.sum(found != (edges | edges.T)) // 2


LINKS = {
    "slope": lambda x, y: y + 0.27 * x,
    "negative slope": lambda x, y: y - 0.27 * x,
    "square": lambda x, y: y + 0.3 * x**2,
    "spread": lambda x, y: y * np.exp(0.4 * x),
}

SAMPLES = [
    ((40, 0), (40, 0)),
    ((100, 0), (100, 0)),
    ((30, 0), (300, 0)),
    ((100, 0.5), (300, 0.5)),
    ((10, 0.95), (300, 0)),
    ((30, 0.95), (300, 0)),
]

#: The donors' sizes in each group, their deviation beside the cells' 1, and the columns.
DONORS = {
    "4 and 4 donors": ([100] * 4, [100] * 4, 0.1, 1),
    "4 and 4, of 10 to 400 cells": ([10, 40, 100, 400], [20, 30, 200, 300], 0.1, 1),
    "3 of 10 cells and 9 of 200": ([10] * 3, [200] * 9, 0.1, 1),
    "3 of 200 cells and 9 of 10": ([200] * 3, [10] * 9, 0.1, 1),
    "5 of 10 cells and 20 of 100, 10 columns": ([10] * 5, [100] * 20, 0.1, 10),
    "10 and 10, large donor effects": ([10, 80] * 5, [40] * 10, 1, 1),
    "300 and 400 of 3 cells": ([3] * 300, [3] * 400, 1, 1),
}


def _both_vary(donors, within):
    def study(rng, effect):
        sizes = rng.lognormal(2.5, 1, donors).astype(int) + 1
        (x, donor), (y, _) = cells(rng, sizes, 1), cells(rng, sizes, 1)
        y += effect * within * x
        return ds.dcov_test(x, y, clusters=donor, rng=rng).pvalue

    return study


def _paired(rng, effect):
    x, donor = cells(rng, [60] * 8, 1)
    treated = rng.random(len(x)) < 0.5
    x[:, 0] += treated * (0.3 * rng.normal(size=8)[donor] + 0.7 * effect)
    return ds.dcov_test(x, treated, clusters=donor, rng=rng).pvalue


def _with_age(donors):
    def study(rng, effect):
        x, donor = cells(rng, rng.integers(10, 60, donors), 0.3)
        age, depth = rng.normal(size=donors), rng.normal(size=len(x))
        case = (age + rng.normal(size=donors) > 0)[donor]
        depth += 0.3 * (case + rng.normal(size=donors)[donor])
        x[:, 0] += age[donor] + depth + effect * case * 4 / np.sqrt(donors)
        z = np.column_stack([age[donor], depth])
        return ds.dcov_test(x, case, given=z, clusters=donor, rng=rng).pvalue

    return study


def _with_sites(rng, effect):
    x, donor = cells(rng, rng.integers(5, 80, 18), 0.3)
    site, case = donor // 6, donor % 6 < np.array([2, 3, 4])[donor // 6]
    x[:, 0] += site + 0.6 * effect * case
    return ds.dcov_test(x, case, strata=site, clusters=donor, n_resamples=999, rng=rng).pvalue


def _with_cell_types(rng, effect):
    x, donor = cells(rng, rng.integers(20, 80, 12), 0.3)
    case = donor < 6
    kind = rng.random(len(x)) < 0.3 + 0.4 * case
    x[:, 0] += 2 * kind + 0.7 * effect * case
    return ds.dcov_test(x, case, strata=kind, clusters=donor, rng=rng).pvalue


CLUSTERED = {
    "both vary within 8 unequal donors": _both_vary(8, 0.4),
    "both vary within 30": _both_vary(30, 0.2),
    "8 donors, each with both labels and its own effect": _paired,
    "strata of donors": _with_sites,
    "strata of cells": _with_cell_types,
    "given a donor's age and a cell's depth, 20 donors": _with_age(20),
    "the same, 80 donors": _with_age(80),
}
SECTIONS = (
    "level",
    "tail",
    "power",
    "information",
    "graphs",
    "clusters",
    "series",
    "dated",
    "followers",
    "samples",
    "confounded_series",
    "lags",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of runs")
    parser.add_argument("--cache", type=Path, default=Path("build/design_peers.json"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    studies = Studies(options.scale, options.cache)
    for section in options.sections or SECTIONS:
        getattr(studies, section)()


if __name__ == "__main__":
    main()
