"""How often the default tests reject a true null hypothesis, over the nominal level.

Simulating a level of 1e-5 directly would take millions of tests a cell. Instead each data set is
permuted up to millions of times, which gives that many null data sets for the price of their
statistics. The default test runs on one of them from each band of the statistic's ranks, and each
rejection counts for its band. Arguments select rows by name.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import depstat as ds
from depstat._inference.plan import seed_of
from depstat._runtime.native import core
from timing import print_header, print_row

LEVELS = np.array([0.05, 1e-2, 1e-3, 1e-4, 1e-5])
MOST = np.array([1.1, 1.5, 1.5, 1.5, 1.5])
LEAST = np.array([0.8, 0.5, 0.5, 0.5, 0.5])

CONTINUOUS: dict[str, Callable[..., Any]] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(size=shape),
}


def draw(kind: str, rng: np.random.Generator, n: int, d: int) -> Any:
    if kind in CONTINUOUS:
        return CONTINUOUS[kind](rng, (n, d))
    if kind == "zero-inflated":
        return rng.exponential(size=(n, d)) * (rng.random((n, d)) < 0.2)
    if kind == "sparse counts":
        return rng.poisson(0.1, (n, d)).astype(float)
    if kind == "two clusters":
        return (np.arange(n) % 2)[:, None] + rng.normal(0, 0.01, (n, d))
    if kind == "1% cases":
        return (np.arange(n) < n // 100).astype(float)
    if kind.startswith("allele"):
        return rng.binomial(2, float(kind.split()[1]), n)
    shares = np.array(kind.split()[1].split(":"), float)
    return np.searchsorted(np.cumsum(shares) / shares.sum(), (np.arange(n) + 0.5) / n)


class Cell(NamedTuple):
    """`y` is like "groups 1:9" for a test of equal distributions."""

    test: str
    x: str
    y: str
    n: int
    permutations: int
    dims: tuple[int, int] = (1, 1)
    data_sets: int = 2
    #: Of the bands of ranks, per factor of 10 in rank.
    density: int = 24
    #: For a test with `strata=`, their number.
    batches: int = 0

    @property
    def name(self) -> str:
        sides = [
            kind + (f", d = {d}" if d > 1 else "")
            for kind, d in zip((self.x, self.y), self.dims, strict=True)
        ]
        within = f", in {self.batches:,} strata" if self.batches else ""
        return f"{self.test}: {sides[0]} / {sides[1]}{within}"

    @property
    def is_continuous(self) -> bool:
        return self.x in CONTINUOUS and (self.y in CONTINUOUS or self.y.startswith("groups"))

    @property
    def strata(self) -> Any:
        return np.arange(self.n) % self.batches if self.batches else None

    def draw(self, rng: np.random.Generator) -> tuple[Any, Any]:
        """Strata differ in location and spread, where the variable is continuous."""
        sides = []
        for kind, d in zip((self.x, self.y), self.dims, strict=True):
            values = draw(kind, rng, self.n, d)
            if self.batches and kind in CONTINUOUS:
                values = (3 * self.strata + (1 + self.strata % 3) * values.T).T
            sides.append(values)
        return sides[0], sides[1]

    def shuffles(self, x: Any, y: Any, numbers: list[int], count: int, seed: int) -> list[Any]:
        """The permutations of y behind these entries of the null sample."""
        numbers_by = (
            core.euclidean(1) if self.test in ("dcov", "energy") else core.median_gaussian()
        )
        # Without strata only the ties matter.
        first = numbers_by if self.batches else core.manhattan()
        second = core.discrete() if self.y.startswith("groups") else first
        plan = "permutation", count, seed_of(seed), self.strata, 2
        return core.shuffles((x, first), (y, second), numbers, plan)

    def run(self, x: Any, y: Any, **options: Any) -> ds.TestResult:
        data, strata = [x, y], self.strata
        if self.y.startswith("groups"):
            data = [x[y == g] for g in np.unique(y)]
            strata = None if strata is None else strata[np.argsort(y, kind="stable")]
        options["strata"] = strata
        result: ds.TestResult = getattr(ds, f"{self.test}_test")(*data, **options)
        return result


class Rates(NamedTuple):
    """Rejection rates over the nominal levels; NaN where the permutations are too few."""

    ratios: Any
    errors: Any
    methods: set[str]

    def failures(self, *, two_sided: bool) -> int:
        liberal = self.ratios - 3 * self.errors > MOST[: len(self.ratios)]
        conservative = self.ratios + 3 * self.errors < LEAST[: len(self.ratios)]
        return int(np.sum(liberal | (conservative & two_sided)))


def rank_bands(count: int, density: int) -> Any:
    """Bounds among `count` ranks: geometric, and finest around the 5% level."""
    lowest = max(LEVELS[-1] / 3, 3 / count)
    shares = [
        np.geomspace(lowest, 0.03, max(2, int(density * np.log10(0.03 / lowest)) + 1)),
        np.geomspace(0.03, 0.08, density + 4),
        [0, 0.12, 0.25, 1],
    ]
    return np.unique(np.round(np.concatenate(shares) * count).astype(int))


def one_data_set(cell: Cell, rng: np.random.Generator) -> Rates:
    x, y = cell.draw(rng)
    seed, count = int(rng.integers(2**32)), cell.permutations
    while (
        drawn := cell.run(x, y, method="permutation", n_resamples=count, rng=seed)
    ).method == "exact":
        count = drawn.n_resamples - 2
    null = drawn.null_distribution
    assert null is not None
    bounds = rank_bands(count, cell.density)
    chosen = np.argsort(-null)[rng.integers(bounds[:-1], bounds[1:])]
    shuffles = cell.shuffles(x, y, chosen.tolist(), count, seed)
    results = [cell.run(x, y[partners], rng=rng) for partners in shuffles]
    np.testing.assert_allclose([r.statistic for r in results], null[chosen], rtol=1e-6, atol=1e-12)

    rejected = np.array([r.pvalue for r in results])[:, None] <= LEVELS
    weights = np.diff(bounds)[:, None] / count
    # The variance of the null sample, and of one draw a band by the changes between neighbours.
    changes = (rejected[1:] != rejected[:-1]) * weights[1:] * weights[:-1]
    errors = np.sqrt(LEVELS / count + changes.sum(axis=0) / 4) / LEVELS
    ratios = np.where(LEVELS * count >= 9.9, (rejected * weights).sum(axis=0) / LEVELS, np.nan)
    return Rates(ratios, errors, {r.method for r in results})


def by_ranks(cell: Cell, rng: np.random.Generator) -> Rates:
    ratios, errors, methods = zip(
        *(one_data_set(cell, rng) for _ in range(cell.data_sets)), strict=True
    )
    error = np.sqrt(np.sum(np.square(errors), axis=0)) / cell.data_sets
    return Rates(np.mean(ratios, axis=0), error, set().union(*methods))


def by_simulation(
    test: Callable[[np.random.Generator], ds.TestResult], runs: int, rng: np.random.Generator
) -> Rates:
    results = [test(rng) for _ in range(runs)]
    levels = LEVELS[LEVELS * runs >= 9.9]
    ratios = np.mean(np.array([r.pvalue for r in results])[:, None] <= levels, axis=0) / levels
    return Rates(ratios, 1 / np.sqrt(levels * runs), {r.method for r in results})


def confounded(rng: np.random.Generator, n: int, count: int = 2) -> tuple[Any, ...]:
    """Variables, and the groups within which they are independent but have their own scale."""
    z = rng.integers(3, size=n)
    return *(z + (1 + z) * rng.normal(size=(count, n))), z


def partial_null(rng: np.random.Generator) -> ds.TestResult:
    noise, y, z = rng.normal(size=(3, 30))
    return ds.partial_dcov_test(z + noise, y, z, rng=rng)


def strata_null(
    test: Callable[..., ds.TestResult], count: int, rng: np.random.Generator
) -> ds.TestResult:
    *variables, z = confounded(rng, 30, count)
    return test(*variables, strata=z, rng=rng)


#: Each draws 30 rows under the test's own null hypothesis.
SIMULATIONS: dict[str, Callable[[np.random.Generator], ds.TestResult]] = {
    "partial_dcov: x depends on z, y on neither": partial_null,
    "joint_hsic: three log-normals": lambda rng: ds.joint_hsic_test(
        *rng.lognormal(size=(3, 30)), rng=rng
    ),
    "mutual_information: Cauchy": lambda rng: ds.mutual_information_test(
        *rng.standard_cauchy((2, 30)), rng=rng
    ),
    "mutual_information: given a confounder": lambda rng: ds.mutual_information_test(
        *confounded(rng, 30), discrete=(False, False, True), rng=rng
    ),
    "dcov: within strata of a confounder": partial(strata_null, ds.dcov_test, 2),
    "partial_dcov: within strata of a confounder": partial(strata_null, ds.partial_dcov_test, 3),
    "joint_hsic: within strata of a confounder": partial(strata_null, ds.joint_hsic_test, 3),
    "mutual_information: within strata of a confounder": partial(
        strata_null, ds.mutual_information_test, 2
    ),
}


def all_cells() -> Iterator[Cell]:
    million = 10**6
    for kind in (*CONTINUOUS, "zero-inflated"):
        yield Cell("dcov", kind, kind, 10 if kind in CONTINUOUS else 30, 3 * million)
        yield Cell("dcov", kind, kind, 100, 2 * million)
        yield Cell("dcov", kind, kind, 1000, 3 * million, data_sets=1, density=16)
    yield Cell("dcov", "normal", "normal", 23, 3 * million)
    yield Cell("energy", "normal", "groups 11:27", 38, 3 * million)
    yield Cell("dcov", "normal", "normal", 10**4, 10**5, data_sets=1)
    yield Cell("dcov", "log-normal", "log-normal", 10**4, 10**5, data_sets=1)
    yield Cell("dcov", "Cauchy", "Cauchy", 10**4, 10**4, data_sets=1, density=6)
    for kind in ("normal", "log-normal", "zero-inflated"):
        yield Cell("dcov", kind, kind, 10**5, 10**4, data_sets=1)
    yield Cell("dcov", "Cauchy", "Cauchy", 10**5, 900, data_sets=1, density=6)
    for frequency, n in [(0.3, 500), (0.05, 2000), (0.005, 2000), (0.001, 10**4)]:
        for kind in ("normal", "log-normal", "Cauchy", "1% cases"):
            yield Cell("dcov", f"allele {frequency}", kind, n, 4 * million, data_sets=1)
    yield Cell("dcov", "allele 0.001", "1% cases", 10**5, million // 10, data_sets=1)
    yield Cell("dcov", "1% cases", "log-normal", 5000, million)
    for d in (5, 200):
        for kind in ("normal", "log-normal"):
            yield Cell("dcov", kind, kind, 30, 2 * million, (d, d), data_sets=1)
            yield Cell("dcov", kind, kind, 200, million, (d, d), data_sets=1)
    yield Cell("dcov", "normal", "normal", 500, million, (1, 50), data_sets=1)
    yield Cell("dcov", "normal", "normal", 4000, 10**4, (5, 5), data_sets=1)
    yield Cell("hsic", "normal", "normal", 500, million, (5, 5), data_sets=1)
    yield Cell("hsic", "Cauchy", "zero-inflated", 200, million, (2, 20), data_sets=1)
    yield Cell("energy", "normal", "groups 1:1", 500, million, (50, 1), data_sets=1)
    yield Cell("energy", "log-normal", "groups 1:19", 400, 2 * million)
    yield Cell("energy", "Cauchy", "groups 1:3:6", 100, million, (5, 1), data_sets=1)
    yield Cell("energy", "sparse counts", "groups 1:12", 1300, million, (50, 1), data_sets=1)
    yield Cell("energy", "two clusters", "groups 1:1", 60, million)
    yield Cell("mmd", "normal", "groups 1:9", 200, million, (200, 1), data_sets=1)
    yield Cell("mmd", "zero-inflated", "groups 1:3:6", 300, million, (5, 1), data_sets=1)
    within = partial(Cell, data_sets=1, density=16)
    for n, batches in [(40, 2), (240, 3), (240, 30), (400, 200)]:
        for kind in ("normal", "log-normal"):
            yield within("dcov", kind, kind, n, million, batches=batches)
    yield within("dcov", "Cauchy", "Cauchy", 200, million, batches=4)
    yield within("dcov", "normal", "normal", 1000, million, batches=5)
    yield within("dcov", "normal", "normal", 2000, 10**5, batches=1000)
    yield within("dcov", "log-normal", "log-normal", 10**4, 10**4, batches=10)
    yield within("dcov", "zero-inflated", "zero-inflated", 500, million, batches=4)
    yield within("dcov", "allele 0.05", "normal", 1000, million, batches=8)
    yield within("dcov", "allele 0.3", "1% cases", 2000, million, batches=4)
    yield within("dcov", "normal", "normal", 200, million, (5, 5), batches=4)
    yield within("dcov", "normal", "normal", 200, million, (50, 50), batches=50)
    yield within("hsic", "normal", "normal", 300, million, (2, 2), batches=3)
    yield within("energy", "normal", "groups 1:1", 402, million, batches=201)
    yield within("energy", "log-normal", "groups 1:9", 500, million, batches=5)
    yield within("energy", "sparse counts", "groups 1:12", 650, million, (50, 1), batches=2)
    yield within("mmd", "normal", "groups 1:3", 400, million, (10, 1), batches=4)


def main(filters: list[str]) -> int:
    print_header("test: x / y", "n", *(f"{level:g}" for level in LEVELS), "methods")
    failures = 0

    def report(
        name: str, n: int, measure: Callable[[np.random.Generator], Rates], two_sided: bool
    ) -> None:
        nonlocal failures
        if filters and not any(word in f"{name} {n}" for word in filters):
            return
        rates = measure(np.random.default_rng([n, *name.encode()]))
        failed = rates.failures(two_sided=two_sided)
        failures += failed
        cells = [
            f"{r:.2f} ± {e:.2f}" for r, e in zip(rates.ratios, rates.errors, strict=True) if r >= 0
        ]
        methods = ", ".join(sorted(rates.methods))
        print_row(
            name + " (FAILED)" * (failed > 0), f"{n:,}", *cells, *[""] * (5 - len(cells)), methods
        )

    for cell in all_cells():
        report(cell.name, cell.n, partial(by_ranks, cell), cell.is_continuous)
    for name, test in SIMULATIONS.items():
        report(name, 30, partial(by_simulation, test, 10_000), True)
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
