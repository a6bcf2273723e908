"""The default test on many rows. docs/methods.md has the reasoning.

Every choice here looks at the sizes or at one variable alone, and never at how rows are paired.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._features.landmarks import Covariances, FeatureMap, concentration, covariances_of
from .._features.linear import blocks
from .._features.maps import LANDMARKS, MOST_FEATURES
from .._features.sums import log_tails
from .._geometry.kernels import Gaussian, Laplace
from .._geometry.profiles import Cosine
from .._geometry.variables import Variable
from .._results.test_result import TestResult
from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .._runtime.progress import Report, progress_bar
from .._statistics.estimates import covariances_from
from .._statistics.functional import sample_labels
from .designs.shuffle import Native
from .plan import Plan, as_result, best_of

#: Up to here the exact test is about as quick. It is also the size of a subsample.
FEW_ROWS = 20_000
#: A minute on two cores, in nanoseconds of one.
MINUTE = 120e9
#: Where a few rows carry the statistic, the exact test needs permutations, and so much more time.
UNEVEN_COST = 10
#: A sum is about Gaussian once so many rows carry it.
LEAST_CARRIERS = 1000
#: The same for pairs, whose skewness does not cancel in a square.
LEAST_PAIRS = 10_000
#: Blocks of so many rows hold twice the pairs that an exact test could visit in the whole time.
BLOCK = 5000
#: The rows whose exact spectrum under a linear kernel fits in 200 MB, and the nanoseconds for each.
MOST_STORED = 200_000
STORED_COST = 3000


def _pair_cost(x: Native, y: Native) -> float:
    """In nanoseconds of one core, from benchmarks/million.py."""
    return float(0.2 + 0.025 * (x[0].shape[1] + y[0].shape[1]))


def _distinct_rows(variable: Variable, threads: int) -> int:
    unsorted = variable.native[0], core.euclidean(0.5)
    return core.paired_rows(unsorted, unsorted, threads)


def exact_cost(x: Native, y: Native, threads: int, variables: Sequence[Variable] = ()) -> float:
    """Of the exact test's passes over the pairs, or 0 if those are few.

    One column under a smooth kernel has a quick statistic, but its spectrum takes such passes
    over its distinct values. That of a linear kernel takes a kilobyte for each. Both count for the
    `variables`.
    """
    if len(x[0]) <= FEW_ROWS:
        return 0.0
    rows = core.paired_rows(x, y, threads)
    stored = 0
    for variable in () if rows else variables:
        base = variable.geometry._base if variable.geometry else None
        if isinstance(base, Gaussian | Laplace):
            rows = max(rows, _distinct_rows(variable, threads))
        elif base and (base._exponent == 2 or isinstance(base, Cosine)):
            stored += _distinct_rows(variable, threads)
    if rows > FEW_ROWS:
        return rows * rows / 2 * (2 + 4 * _pair_cost(x, y))
    return stored * STORED_COST if stored > MOST_STORED else 0.0


class _Margin:
    """One variable, and how far each of its rows lies from a central one."""

    def __init__(self, native: Native, generator: "np.random.Generator") -> None:
        self.values, self.geometry = native
        self._generator = generator
        self._pilot = self.values[generator.integers(len(self.values), size=4096)]
        some = self.values[generator.choice(len(self.values), 512, False)]
        # As under a polynomial kernel, where only the semimetric tells how far out a row lies.
        self._has_lengths = bool(np.ptp(core.evaluate((some, self.geometry), None, 1.0).diagonal()))
        self._entries = self.between(some, some)
        centre = int(np.median(self._entries, axis=1).argmin())
        self._origin = some[centre : centre + 1]
        own = self._entries[centre] - self._entries[centre, centre]
        self._unit = float(np.median(own[own > 0])) if own.max() > 0 else 1.0
        self.reach = np.empty(len(self.values), np.float32)
        for part in blocks(len(self.values)):
            gaps = self.between(self._origin, self.values[part])[0] - self._entries[centre, centre]
            self.reach[part] = (gaps / self._unit).clip(0, 1e30)
        self.concentration = concentration(self.reach)

    def between(self, first: Array, second: Array) -> Doubles:
        if not self._has_lengths:
            return core.evaluate((np.concatenate([first, second]), self.geometry), len(first), 1.0)
        tiles = []
        for part in blocks(len(second), max(len(first) // 2, 64)):
            both = np.concatenate([first, second[part]])
            square = core.semimetric((both, self.geometry), np.arange(len(both), dtype="u4"), 1)
            tiles.append(square[: len(first), len(first) :])
        return np.hstack(tiles)

    def outermost_first(self) -> Array:
        order = self._generator.permutation(len(self.reach))
        return order[np.argsort(-self.reach[order], kind="stable")]

    def features(self, capped: bool) -> FeatureMap:
        """Half the landmarks are drawn by their reach, so that a small, far cluster gets some."""
        reach = self.reach
        within = reach <= (
            np.partition(reach, -LEAST_CARRIERS)[-LEAST_CARRIERS] if capped else np.inf
        )
        odds = np.add(reach, reach.mean(dtype=float, where=within) or 1, dtype=float)
        odds *= within
        np.cumsum(odds, out=odds)
        chosen = odds.searchsorted(odds[-1] * self._generator.random(LANDMARKS), "right")
        most = max(MOST_FEATURES, 8 * self.values.shape[1])
        found = FeatureMap(self.between, np.unique(self.values[chosen], axis=0), self._origin, most)
        if capped:
            found.cap(self._pilot)
        return found

    def entry_kurtosis(self, variance: float) -> float:
        """Of the centred matrix. If the pilot missed its variance, as large as the reach allows."""
        entries = core.centre(self._entries, True, 1)
        squares = np.square(entries) / variance
        if squares.mean() >= 0.5:
            return float(np.square(squares).mean() / squares.mean() ** 2)
        spread = np.einsum("i,i", self.reach, self.reach, dtype=float) / len(self.reach)
        return float(spread * self._unit**2 * self.concentration / variance)


class _Pairs(NamedTuple):
    """From the pairs within `parts` random blocks of the rows."""

    #: The V form, and the U forms of x with y, of x and of y.
    statistic: float
    covariances: Doubles
    parts: int
    pairs: float
    #: What the two diagonals add to the U form in the exact test, and its variance.
    diagonal: tuple[float, float] = (0.0, 0.0)


def _at(x: Native, y: Native, rows: Array) -> tuple[Native, Native]:
    return (x[0][rows], x[1]), (y[0][rows], y[1])


def _pairs_of(
    x: Native, y: Native, parts: int, generator: "np.random.Generator", report: Report, threads: int
) -> _Pairs:
    means, batches = np.zeros((3, 3)), np.array_split(np.arange(parts), parts // 32 or 1)
    order = np.arange(size := len(x[0]), dtype=np.uint32)
    generator.shuffle(order)
    for batch in batches:
        rows = order[batch[0] * size // parts : (batch[-1] + 1) * size // parts]
        some, own = _at(x, y, rows) if parts > 1 else (x, y), np.arange(len(rows), dtype=np.uint32)
        found, _, diagonals = core.block_means(*some, own, len(batch), False, threads)
        means += found * len(batch) / parts
        report((batch[-1] + 1) / parts)
    statistic = max(float(covariances_from(means, size, False)[0]), 0.0)
    pairs = _Pairs(
        statistic, covariances_from(means, size, True), parts, size * (size / parts - 3) / 2
    )
    if parts > 1:
        return pairs
    # In many columns, the rows' lengths hold much of the evidence for a curved effect.
    a, b = diagonals - diagonals.mean(axis=1, keepdims=True)
    return pairs._replace(diagonal=(np.mean(a * b) / size, a.var() * b.var() / size**3))


def _all_pairs(x: Native, y: Native, threads: int) -> _Pairs:
    """For variables whose statistic takes linear time."""
    covariances, (a, b) = core.covariances(x, y, "auto", threads)
    statistic = core.dependence(x, y, False, False, False, None, "auto", threads)
    size, units = len(x[0]), np.exp2([a + b, 2 * a, 2 * b])
    return _Pairs(statistic, units * covariances, 1, size * (size - 3) / 2)


def _pairs_log_p(found: _Pairs, margins: list[_Margin], weights: Doubles) -> float | None:
    """The exact variance, and the features' shape. None if too few pairs carry the statistic."""
    xy, *own = found.covariances
    if not (all(1e-60 < variance < 1e60 for variance in own) and weights.any()):
        return None
    kurtosis = math.prod(m.entry_kurtosis(v) for m, v in zip(margins, own, strict=True))
    if not found.pairs >= LEAST_PAIRS * kurtosis:
        return None
    weights = weights / weights.max()
    deviate = (xy + found.diagonal[0]) / math.sqrt(
        own[0] * own[1] / found.pairs + found.diagonal[1]
    )
    excess = deviate * math.sqrt(2 * found.parts * np.square(weights).sum())
    return min(core.chi_square_log_tail(weights, np.full(len(weights), found.parts), excess), 0.0)


def _features_log_p(found: Covariances, size: int) -> float:
    excess = (size - 1) * found.cross - found.weights.sum()
    return float(log_tails(np.array([excess]), found.weights[None])[0])


def _result(
    statistic: float, log_p: float, carriers: float, size: int, is_estimate: bool
) -> TestResult:
    # As in Bernstein's inequality: far enough out, no sum has a Gaussian tail.
    log = log_p / (1 + math.sqrt(-2 * log_p / carriers) / 3)
    return TestResult(
        statistic=statistic,
        pvalue=max(math.exp(log), sys.float_info.min),
        neg_log10_pvalue=abs(log) / math.log(10),
        method="low-rank",
        n=size,
        standard_error=0.0,
        is_upper_bound=log - log_p > math.log(2),
        n_resamples=0,
        null_distribution=None,
        is_estimate=is_estimate,
    )


def _of_subsample(result: TestResult, statistic: float, is_estimate: bool) -> TestResult:
    return replace(
        result,
        statistic=statistic,
        method="subsample",
        null_distribution=None,
        is_estimate=is_estimate,
        _spectral=None,
    )


def _is_repetitive(x: Native, y: Native, cost: float) -> bool:
    """Whether repeated rows make the exact test quicker than the low-rank route."""
    return cost <= min(MINUTE, len(x[0]) ** 2 * _pair_cost(x, y))


def _test(
    x: Native, y: Native, factor: float, cost: float, plan: Plan, report: Report
) -> TestResult | None:
    size, generator = len(x[0]), np.random.default_rng(plan.seed)
    is_long, is_linear = cost > MINUTE, not core.paired_rows(x, y, plan.threads)
    if not is_linear and _is_repetitive(x, y, cost):
        return None
    margins = [_Margin(x, generator), _Margin(y, generator)]
    carriers = size / margins[0].concentration / margins[1].concentration
    is_even = carriers >= LEAST_CARRIERS
    is_long = is_long if is_even else UNEVEN_COST * cost > MINUTE
    if not (is_even or is_long):
        return None
    share = 0.4 if is_long else 0.1
    maps = [margin.features(capped=not is_even) for margin in margins]
    features = covariances_of(maps, [x[0], y[0]], lambda done: report(share * done), plan.threads)
    if is_linear:
        pairs = _all_pairs(x, y, plan.threads)
    else:
        parts = size // BLOCK if is_long else 1
        pairs = _pairs_of(
            x, y, parts, generator, lambda done: report(share + (1 - share) * done), plan.threads
        )
    statistic, is_estimate = pairs.statistic * factor, pairs.parts > 1
    log_p = _pairs_log_p(pairs, margins, features.weights) if is_even else None
    if log_p is not None and not is_estimate:
        return _result(statistic, log_p, carriers, size, is_estimate)
    if not is_long:
        return None
    if not math.isfinite(statistic):
        raise OverflowError("the statistic is beyond the range of float64; rescale the data")
    # The features see smooth effects in all the pairs, and the blocks any effect in some.
    found = [] if log_p is None else [(log_p, carriers)]
    if (carriers := size / math.prod(features.concentrations)) >= LEAST_CARRIERS:
        found.append((_features_log_p(features, size), carriers))
    if found:
        log_p, carriers = min(found)
        return _result(statistic, min(log_p + math.log(len(found)), 0), carriers, size, is_estimate)
    rarer = margins[int(np.argmax(features.concentrations))]
    outer, rest = np.split(rarer.outermost_first(), [FEW_ROWS // 2])
    rows = np.r_[outer, generator.choice(rest, FEW_ROWS // 2, False)]
    outcome = core.independence_test(*_at(x, y, rows), plan.unstratified())
    return _of_subsample(as_result(outcome, size), statistic, is_estimate)


def _with_progress(
    x: Native, y: Native, factor: float, cost: float, plan: Plan
) -> TestResult | None:
    # Whatever overflows fails a check.
    with progress_bar(plan.progress, "test") as report, np.errstate(all="ignore"):
        return _test(x, y, factor, cost, plan, report or (lambda _: None))


def low_rank_independence(x: Variable, y: Variable, plan: Plan) -> TestResult | None:
    """None where the exact route is to be taken."""
    cost = exact_cost(x.native, y.native, plan.threads, [x, y]) if x.geometry and y.geometry else 0
    return _with_progress(x.native, y.native, x.factor * y.factor, cost, plan) if cost else None


def contrast_of(sizes: list[int]) -> tuple[Native, float]:
    """A variable whose covariance with the pooled rows, times the factor, is their statistic."""
    labels, size = sample_labels(sizes), sum(sizes)
    if len(sizes) == 2:
        return labels, (size * size / math.prod(sizes)) ** 2 / 2
    if len(set(sizes)) == 1:
        return labels, size * len(sizes) ** 2 / 2
    return (labels[0], core.group_contrast(sizes)), size * size


def quick_statistic(
    x: Variable, other: Variable | list[int], plan: Plan
) -> tuple[float, bool] | None:
    """The statistic as the low-rank route has it, and whether that is an estimate.

    `other` is a second variable, or the sizes of the samples in `x`. None if pairs are few.
    """
    y, factor = (other.native, other.factor) if isinstance(other, Variable) else contrast_of(other)
    if not (plan.low_rank and all(v.geometry for v in (x, other) if isinstance(v, Variable))):
        return None
    if _is_repetitive(x.native, y, cost := exact_cost(x.native, y, plan.threads)):
        return None
    parts = len(y[0]) // BLOCK if cost > MINUTE else 1
    with progress_bar(plan.progress, "statistic") as report, np.errstate(all="ignore"):
        generator = np.random.default_rng(plan.seed)
        found = _pairs_of(x.native, y, parts, generator, report or (lambda _: None), plan.threads)
    statistic = found.statistic * x.factor * factor
    return (statistic, parts > 1) if math.isfinite(statistic) else None


def _on_parts(x: Variable, sizes: list[int], kept: list[int], plan: Plan) -> TestResult:
    """The exact test on so many rows of each sample."""
    generator, starts = np.random.default_rng(plan.seed), np.cumsum([0, *sizes])
    parts = (starts[g] + generator.choice(sizes[g], k, False) for g, k in enumerate(kept))
    some = x.native[0][np.concatenate(list(parts))], x.native[1]
    result = as_result(core.homogeneity_test(some, kept, plan.unstratified()), sum(sizes), x.factor)
    return _of_subsample(result, result.statistic, True)


def low_rank_homogeneity(x: Variable, sizes: list[int], plan: Plan) -> TestResult | None:
    """None where the exact route is to be taken."""
    if sum(sizes) <= FEW_ROWS or not x.geometry:
        return None
    if not (cost := exact_cost(x.native, sample_labels(sizes), plan.threads, [x])):
        return None
    large = sum(n > FEW_ROWS // 10 for n in sizes)
    kept = [min(n, FEW_ROWS // max(large, 1)) for n in sizes]
    has_small = 0 < large < len(sizes) and sum(kept) <= 2 * FEW_ROWS and UNEVEN_COST * cost > MINUTE
    if has_small and large == 1:
        # Ten rows for each of a small sample hold nine tenths of the information.
        return _on_parts(x, sizes, kept, plan)
    labels, factor = contrast_of(sizes)
    found = _with_progress(x.native, labels, x.factor * factor, cost, plan)
    if not (has_small and found and found.is_estimate):
        return found
    # Capped features compare the large samples, and all but lose the small ones.
    small = _of_subsample(_on_parts(x, sizes, kept, plan), found.statistic, True)
    return best_of(max(found, small, key=lambda result: result.neg_log10_pvalue), 2)
