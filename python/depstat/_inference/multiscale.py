"""One p-value over a range of bandwidths."""

import math
from collections.abc import Callable
from dataclasses import replace

from .._geometry.kernels import Laplace, _Exponential
from .._geometry.variables import Variable
from .._results.test_result import TestResult
from .._runtime.native import core
from .._runtime.options import option_name
from .designs.shuffle import Native
from .low_rank import MINUTE, exact_cost
from .plan import best_of

#: Multiples of the kernel's own bandwidth, which comes first since ties go to it. They halve.
SCALES = (1, 2, 1 / 2, 1 / 4, 1 / 8, 1 / 16)


def _bandwidth(variable: Variable) -> float | None:
    kernel = variable.geometry
    return kernel.bandwidth if isinstance(kernel, _Exponential) else None


def _scaled(variable: Variable, scale: float) -> Variable:
    if (bandwidth := _bandwidth(variable)) is None:
        return variable
    assert isinstance(variable.geometry, _Exponential)
    kernel = replace(variable.geometry, bandwidth=scale * bandwidth)
    return variable._replace(native=(variable.native[0], kernel._native()), geometry=kernel)


def _correlation(x: Native, y: Native, threads: int) -> float:
    """Of the U forms. It is proportional to the statistic's standard score under permutations."""
    (xy, xx, yy), _ = core.covariances(x, y, "auto", threads)
    return xy / math.sqrt(xx) / math.sqrt(yy) if min(xx, yy) > 0 else -math.inf


def _scores(
    sides: list[tuple[Native, Native]], variables: list[Variable], threads: int
) -> list[float]:
    """For each of the `SCALES`. Where they need all the pairs, one pass serves them all."""
    if core.paired_rows(*sides[0], threads) < len(sides[0][0][0]):
        return [_correlation(*each, threads) for each in sides]
    squarings = [0, 0]
    for k, variable in enumerate(variables):
        if _bandwidth(variable) is not None:
            squarings[k] = 1 if isinstance(variable.geometry, Laplace) else 2
    falling = sorted(SCALES, reverse=True)
    widest = sides[SCALES.index(falling[0])]
    found = core.scale_correlations(*widest, squarings, len(SCALES), threads)
    return [found[falling.index(scale)] for scale in SCALES]


def multiscale_test(
    variables: list[Variable],
    labels: Native | None,
    test: Callable[[list[Variable]], TestResult],
    is_stratified: bool,
    threads: int,
) -> TestResult:
    """Bonferroni's bound holds for any choice among the scales, so a cheap one spares most tests.

    There are two variables, or one with the `labels` that contrast its samples.
    """
    variables = [
        v._replace(geometry=v.geometry._fitted(v.sample, None, threads)) if v.geometry else v
        for v in variables
    ]
    if all(_bandwidth(variable) is None for variable in variables):
        raise ValueError(f"{option_name('multiscale')} needs a kernel with a bandwidth")

    def sides(scaled: list[Variable]) -> tuple[Native, Native]:
        return scaled[0].native, labels or scaled[1].native

    candidates = [[_scaled(variable, scale) for variable in variables] for scale in SCALES]
    x, y = sides(candidates[0])
    if not is_stratified and len(x[0]) >= 4 and exact_cost(x, y, threads) <= MINUTE:
        scores = _scores([*map(sides, candidates)], variables, threads)
        candidates = [candidates[scores.index(max(scores))]]
    best, chosen = max(((test(c), c) for c in candidates), key=lambda r: r[0].neg_log10_pvalue)
    bandwidths = tuple(map(_bandwidth, chosen))
    return replace(best_of(best, len(SCALES)), bandwidth=bandwidths[0] if labels else bandwidths)
