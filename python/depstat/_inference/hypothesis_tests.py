"""Hypothesis tests of independence and of equal distributions."""

import math
from collections.abc import Sequence

from .._geometry.variables import (
    KERNELS,
    METRICS,
    Choice,
    Choices,
    Family,
    Variable,
    paired_variables,
    pooled_variable,
)
from .._inputs.convert import as_variable
from .._results.test_result import TestResult
from .._runtime.native import core
from .._runtime.options import Data, NanPolicy, check_count, in_command, omits_nan, option_name
from .._statistics.dependence import numbered
from .._statistics.information import paired_measurements, warn_of_copies
from .designed_tests import homogeneity, independence
from .designs.strata import split_strata
from .designs.study import Design
from .local_permutation import local_permutation_test
from .low_rank import contrast_of, low_rank_homogeneity, low_rank_independence
from .multiscale import multiscale_test
from .plan import Method, PermutationMethod, Plan, Rng, as_result


def _refuse_multiscale(plan: Plan) -> None:
    if plan.multiscale:
        raise ValueError(
            f"{option_name('multiscale')} cannot be combined with confounders, clusters or time "
            "order" + ("" if in_command.get() else "; serial=False makes it ignore a time index")
        )


def _independence(
    family: Family,
    data: dict[str, Data],
    geometry: Choices,
    design: Design,
    nan_policy: str,
    plan: Plan,
) -> TestResult:
    samples = {name: as_variable(values, name) for name, values in data.items()}
    if not design.is_plain(both := list(samples.values())):
        _refuse_multiscale(plan)
        return independence(family, both, geometry, design, omits_nan(nan_policy), plan)
    bound, rows = paired_variables(
        family,
        samples,
        geometry,
        least=2,
        nan_policy=nan_policy,
        threads=plan.threads,
        strata=design.strata,
    )
    factor = math.prod(variable.factor for variable in bound)
    if len(bound) != 2:
        natives, shifts = [v.native for v in bound], [v.shifts() for v in bound]
        return as_result(core.joint_test(natives, shifts, plan.native(rows)), rows.n, factor)

    def test(variables: list[Variable]) -> TestResult:
        x, y = variables
        may_reduce = plan.low_rank and rows.strata is None
        if may_reduce and (found := low_rank_independence(x, y, plan)):
            return found
        return as_result(
            core.independence_test(x.native, y.native, plan.native(rows)), rows.n, factor
        )

    if plan.multiscale:
        return multiscale_test(bound, None, test, rows.strata is not None, plan.threads)
    return test(bound)


def dcov_test(
    x: Data,
    y: Data,
    *,
    metric: Choices = None,
    method: Method | None = None,
    n_resamples: int | None = None,
    strata: Data = None,
    given: Data = None,
    clusters: Data = None,
    serial: bool | None = None,
    low_rank: bool = True,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
    n_threads: int | None = None,
) -> TestResult:
    """Test whether `x` and `y` are independent, by `dcov2`.

    Parameters
    ----------
    x, y, metric, nan_policy, n_threads
        As in `dcor`.
    method : {"auto", "permutation", "spectral"}, optional
        All three estimate the statistic's permutation p-value. The default, ``"auto"``, is valid on
        any exchangeable rows, however small the p-value. ``"spectral"`` is an approximation that
        fails when a few rows carry the statistic.
    n_resamples : int, optional
        For ``"permutation"``, their number: 999 by default. For ``"auto"``, it limits the work to
        that of so many permutations, in place of a few seconds' worth.
    strata : array_like, optional
        Labels such as sites, batches or matched pairs. The test is then of independence within
        them, and the statistic is about 0 if the variables share nothing but their strata.
    given : array_like or DataFrame, optional
        Up to 20 confounders: numbers, labels or both. The test is then of conditional independence,
        and assumes that they act smoothly on `x` or `y`.
    clusters : array_like, optional
        Labels such as donors, whose rows are not independent of each other.
    serial : bool, optional
        Whether the rows are a stationary series in time order. By default they are if they have a
        pandas time index in order, unless `method` or `clusters` is given.
    low_rank : bool
        Whether the default method may take its quicker route past 20,000 rows. False forces the
        exact route, as do `n_resamples`, `strata` and any other `method`.
    progress : bool, optional
        By default that route shows a bar for long work in a terminal or notebook.
    rng : int or numpy.random.Generator, optional
        The same seed gives the same p-value, on any number of threads. With `given`, `clusters` or
        `serial`, that holds up to rounding.

    Examples
    --------
    >>> dcov_test([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7])
    TestResult(statistic=6.90741, pvalue=0.136, method='exact', n=6)
    """
    plan = Plan(method, n_resamples, rng, n_threads, low_rank=low_rank, progress=progress)
    design = Design(strata, given, clusters, serial, method)
    return _independence(METRICS, {"x": x, "y": y}, metric, design, nan_policy, plan)


def hsic_test(
    x: Data,
    y: Data,
    *,
    kernel: Choices = None,
    method: Method | None = None,
    n_resamples: int | None = None,
    strata: Data = None,
    given: Data = None,
    clusters: Data = None,
    serial: bool | None = None,
    multiscale: bool = False,
    low_rank: bool = True,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
    n_threads: int | None = None,
) -> TestResult:
    """Test whether `x` and `y` are independent, by `hsic`. See `dcov_test`.

    `multiscale` tries six bandwidths, from a sixteenth of the kernel's to twice it. The p-value
    allows for the choice, and the result's `bandwidth` names it.
    """
    plan = Plan(
        method,
        n_resamples,
        rng,
        n_threads,
        low_rank=low_rank,
        multiscale=multiscale,
        progress=progress,
    )
    design = Design(strata, given, clusters, serial, method)
    return _independence(KERNELS, {"x": x, "y": y}, kernel, design, nan_policy, plan)


def joint_hsic_test(
    *variables: Data,
    kernel: Choices = None,
    method: PermutationMethod = "auto",
    n_resamples: int | None = None,
    strata: Data = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> TestResult:
    """Test whether the variables are mutually independent, by `joint_hsic`. See `dcov_test`."""
    plan = Plan(method, n_resamples, rng, n_threads, spectral=False)
    design = Design(strata, serial=False)
    return _independence(KERNELS, numbered("variable", variables), kernel, design, nan_policy, plan)


def partial_dcov_test(
    x: Data,
    y: Data,
    z: Data,
    *,
    metric: Choices = None,
    method: PermutationMethod = "auto",
    n_resamples: int | None = None,
    strata: Data = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> TestResult:
    """Test, approximately, whether `partial_dcov` is zero. See `dcov_test`.

    That is not conditional independence, which ``dcov_test(x, y, given=z)`` tests.
    """
    plan = Plan(method, n_resamples, rng, n_threads, spectral=False)
    (a, b, c), rows = paired_variables(
        METRICS,
        {"x": x, "y": y, "z": z},
        metric,
        least=4,
        nan_policy=nan_policy,
        threads=plan.threads,
        strata=strata,
    )
    outcome = core.partial_test(a.native, b.native, c.native, plan.native(rows))
    return as_result(outcome, rows.n, a.factor * b.factor)


def mutual_information_test(
    x: Data,
    y: Data,
    given: Data = None,
    *,
    k: int = 3,
    discrete: bool | Sequence[bool] = False,
    method: PermutationMethod = "auto",
    n_resamples: int | None = None,
    strata: Data = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> TestResult:
    """Test whether `x` and `y` are independent, by `mutual_information`. See `dcov_test`.

    With a categorical `given` the test is of independence within each of its levels. With numbers
    it shuffles among rows that are alike in them, which is approximate.
    """
    plan, k = Plan(method, n_resamples, rng, n_threads, spectral=False), check_count("k", k)
    (a, b, *rest), rows = paired_measurements(
        x, y, given, k, discrete, nan_policy, plan.threads, strata, is_test=True
    )
    # Boolean columns are numbers elsewhere, but their combinations are levels to shuffle within.
    if rest and not (rest[0][1] or rows.samples[2].categorical):
        result, merged = local_permutation_test([a, b, *rest], rows, k, plan)
        warn_of_copies(merged, rows.n)
        return result
    condition = (rest[0][0], True) if rest else None
    outcome, merged = core.information_test(a, b, condition, k, plan.native(rows))
    warn_of_copies(merged, rows.n)
    return as_result(outcome, rows.n - merged)


def _homogeneity(
    family: Family,
    data: Sequence[Data],
    geometry: Choice,
    design: Design,
    nan_policy: str,
    plan: Plan,
) -> TestResult:
    samples = [as_variable(values, name) for name, values in numbered("sample", data).items()]
    if not design.is_plain(samples):
        _refuse_multiscale(plan)
        return homogeneity(family, samples, geometry, design, omits_nan(nan_policy), plan)
    pooled, rows = pooled_variable(
        family,
        samples,
        geometry,
        least=1,
        nan_policy=nan_policy,
        threads=plan.threads,
        strata=split_strata(design.strata, samples),
    )

    def test(variables: list[Variable]) -> TestResult:
        (x,) = variables
        may_reduce = plan.low_rank and rows.strata is None
        if may_reduce and (found := low_rank_homogeneity(x, rows.sizes, plan)):
            return found
        return as_result(
            core.homogeneity_test(x.native, rows.sizes, plan.native(rows)), rows.n, x.factor
        )

    if plan.multiscale:
        labels = contrast_of(rows.sizes)[0]
        return multiscale_test([pooled], labels, test, rows.strata is not None, plan.threads)
    return test([pooled])


def energy_test(
    *samples: Data,
    metric: Choice = None,
    method: Method | None = None,
    n_resamples: int | None = None,
    strata: Data = None,
    given: Data = None,
    clusters: Data = None,
    serial: bool | None = None,
    low_rank: bool = True,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
    n_threads: int | None = None,
) -> TestResult:
    """Test whether two or more samples come from one distribution.

    For two the statistic is `energy_distance`. For more it is the sum over pairs of samples of
    n_i n_j / (n_i + n_j) times their energy distance. `strata`, `given` and `clusters` hold one
    array for each sample, or one for all their rows: joined by index if it and they have one, and
    otherwise in order. With `serial`, each sample is a series of its own. The other parameters are
    those of `dcov_test`.

    >>> energy_test([0, 1, 3, 6], [100, 101, 103, 106])
    TestResult(statistic=195, pvalue=0.0286, method='exact', n=8)
    """
    plan = Plan(method, n_resamples, rng, n_threads, low_rank=low_rank, progress=progress)
    design = Design(strata, given, clusters, serial, method)
    return _homogeneity(METRICS, samples, metric, design, nan_policy, plan)


def mmd_test(
    *samples: Data,
    kernel: Choice = None,
    method: Method | None = None,
    n_resamples: int | None = None,
    strata: Data = None,
    given: Data = None,
    clusters: Data = None,
    serial: bool | None = None,
    multiscale: bool = False,
    low_rank: bool = True,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    progress: bool | None = None,
    n_threads: int | None = None,
) -> TestResult:
    """Test whether two or more samples come from one distribution, by `mmd2`.

    See `energy_test`, and `hsic_test` for `multiscale`.
    """
    plan = Plan(
        method,
        n_resamples,
        rng,
        n_threads,
        low_rank=low_rank,
        multiscale=multiscale,
        progress=progress,
    )
    design = Design(strata, given, clusters, serial, method)
    return _homogeneity(KERNELS, samples, kernel, design, nan_policy, plan)
