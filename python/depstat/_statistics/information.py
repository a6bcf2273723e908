"""Mutual information, KL divergence and entropy, in nats."""

import warnings
from collections.abc import Sequence

import numpy as np

from .._geometry.base import as_labels
from .._inputs.alignment import Paired, Pooled, check_enough
from .._inputs.convert import as_sample
from .._inputs.sample import Sample
from .._runtime.native import core
from .._runtime.options import (
    Array,
    Data,
    NanPolicy,
    check_count,
    check_flag,
    omits_nan,
    one_each,
    option_name,
    thread_count,
)

MAX_NEIGHBOURS = 1000


def measurement(sample: Sample, discrete: object) -> tuple[Array, bool]:
    # Several boolean columns count as 0 and 1; as one label a row, most rows would differ.
    is_labels = sample.levels is not None or (sample.categorical and sample.width == 1)
    categorical = check_flag("discrete", discrete) or is_labels
    return (as_labels(sample) if categorical else sample.values), categorical


def check_neighbours(k: int, name: str, rows: int) -> None:
    if k > MAX_NEIGHBOURS:
        raise ValueError(f"k is limited to {MAX_NEIGHBOURS:,}, not {k:,}; 3 to 30 is usual")
    check_enough(f"{name}, for k={k} neighbours,", rows, k + 1)


def warn_of_copies(merged: int, rows: int) -> None:
    if merged:
        warnings.warn(
            "the rows look copied, as by a bootstrap or a join, so a rare row and its exact copies "
            f"count once, which leaves {rows - merged:,} of {rows:,}; if the values are levels, "
            "pass discrete=True",
            stacklevel=3,
        )


def _warn_of_probabilities(name: str, samples: Sequence[Sample], discrete: object) -> None:
    """SciPy's functions of these names take probabilities."""
    for sample in samples:
        values = sample.values
        codes = sample.categorical or (discrete is True and values.dtype.kind != "f")
        # The first value spares most samples a pass.
        if codes or min(values.shape) != 1 or not 0 <= values[0, 0] <= 1:
            return
        if not (values.min() >= 0 and values.max() <= 1 and abs(values.sum() - 1.0) < 1e-4):
            return
    warnings.warn(
        f"{name} takes samples, not probabilities, but these values are non-negative and sum to 1; "
        "for probabilities, use scipy.stats.entropy",
        stacklevel=3,
    )


def _match_precisions(samples: list[Sample]) -> None:
    """Make 0.1 in float64 the same atom as 0.1 in the other sample's float32."""
    narrow, wide = sorted(samples, key=lambda sample: sample.values.itemsize)
    types = narrow.values.dtype, wide.values.dtype
    if types[0] == types[1] or any(t.kind != "f" for t in types) or narrow.width != wide.width:
        return
    with np.errstate(over="ignore", under="ignore"):
        rounded = wide.values.astype(types[0])
    shared = np.isfinite(rounded)
    for column in range(wide.width):
        values, counts = np.unique(narrow.values[:, column], return_counts=True)
        shared[:, column] &= np.isin(rounded[:, column], values[counts > 1])
    wide.values = np.where(shared, rounded, wide.values)


def paired_measurements(
    x: Data,
    y: Data,
    given: Data,
    k: int,
    discrete: object,
    nan_policy: str,
    threads: int,
    strata: Data = None,
    *,
    is_test: bool = False,
) -> tuple[list[tuple[Array, bool]], Paired]:
    samples = [as_sample(x, "x"), as_sample(y, "y")]
    if given is not None:
        advice = f"the labels go in {option_name('strata')}" if is_test else ""
        samples.append(as_sample(given, "given", advice=advice))
        if isinstance(discrete, tuple | list) and len(discrete) == 2:
            discrete = (*discrete, False)
    flags = one_each("discrete", discrete, len(samples))
    rows = Paired(samples, least=2, omit=omits_nan(nan_policy), threads=threads, strata=strata)
    measured = [measurement(s, flag) for s, flag in zip(rows.samples, flags, strict=True)]
    if not all(categorical for _, categorical in measured):
        check_neighbours(k, "x", rows.n)
    return measured, rows


def mutual_information(
    x: Data,
    y: Data,
    given: Data = None,
    *,
    k: int = 3,
    discrete: bool | Sequence[bool] = False,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> float:
    """The mutual information of `x` and `y` in nats, never below 0.

    Categorical data gets the exact plug-in value. Otherwise it is the first KSG estimator, on the
    normal scores of each column's ranks, where a repeated value counts as a category. The result is
    deterministic, and does not depend on units, offsets or the order of the rows. Where rows look
    copied, as by a bootstrap or a join, a rare row and its copies count once, with a warning.

    Parameters
    ----------
    x, y : array_like, Series or DataFrame
        One row for each observation, and any number of columns.
    given : array_like, Series or DataFrame, optional
        A variable to condition on.
    k : int
        The number of neighbours. More lowers the variance and raises the bias.
    discrete : bool, or one for each of x, y and optionally `given`
        Declares numeric codes categorical. Strings, categoricals and a single boolean column
        always are; several boolean columns count as 0 and 1.
    nan_policy, n_threads
        As in `dcor`.

    Examples
    --------
    >>> round(mutual_information(["a", "a", "b", "b"], [0, 0, 1, 1], discrete=True), 6)
    0.693147
    """
    threads, k = thread_count(n_threads), check_count("k", k)
    (a, b, *rest), rows = paired_measurements(x, y, given, k, discrete, nan_policy, threads)
    value, merged = core.mutual_information(a, b, rest[0] if rest else None, k, threads)
    warn_of_copies(merged, rows.n)
    return value


def kl_divergence(
    a: Data,
    b: Data,
    *,
    k: int = 3,
    discrete: bool | Sequence[bool] = False,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> float:
    """The Kullback-Leibler divergence KL(a ‖ b) in nats, from samples of the two distributions.

    Categorical data gets the plug-in value, which is ``inf`` if `b` lacks a level of `a`.
    Otherwise it is a nearest-neighbour estimate, never below 0, and ``inf`` if `a` has an atom that
    `b` lacks and was large enough to show. The parameters are those of `mutual_information`.

    >>> round(kl_divergence(["u", "u"], ["u", "v"]), 6), kl_divergence(["u", "v"], ["u", "u"])
    (0.693147, inf)
    """
    threads, k = thread_count(n_threads), check_count("k", k)
    flags = {check_flag("discrete", flag) for flag in one_each("discrete", discrete, 2)}
    if len(flags) > 1:
        raise ValueError("discrete must be the same for a and b")
    samples = [as_sample(a, "a"), as_sample(b, "b")]
    _warn_of_probabilities("kl_divergence", samples, True in flags)
    _match_precisions(samples)
    rows = Pooled(samples, least=1, omit=omits_nan(nan_policy), threads=threads)
    pooled = measurement(rows.sample, flags.pop())
    if not pooled[1]:
        for name, size in zip("ab", rows.sizes, strict=True):
            check_neighbours(k, name, size)
    value, merged = core.kl_divergence(pooled, rows.sizes[0], k, threads)
    warn_of_copies(merged, rows.n)
    return value


def entropy(
    a: Data,
    *,
    k: int = 3,
    discrete: bool = False,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> float:
    """The entropy in nats of the distribution that `a` is a sample of.

    Categorical data gets the plug-in value. Otherwise it is the Kozachenko-Leonenko estimate,
    against counting measure on a column's atoms plus Lebesgue measure elsewhere: the differential
    entropy of continuous data, and the discrete entropy of counts or coarsely rounded values. The
    parameters are those of `mutual_information`.

    >>> round(entropy(["u", "v", "u", "v"]), 6)
    0.693147
    """
    threads, k = thread_count(n_threads), check_count("k", k)
    samples = [as_sample(a, "a")]
    _warn_of_probabilities("entropy", samples, discrete)
    rows = Paired(samples, least=1, omit=omits_nan(nan_policy), threads=threads)
    sample = measurement(rows.samples[0], discrete)
    if not sample[1]:
        check_neighbours(k, "a", rows.n)
    value, merged = core.entropy(sample, k, threads)
    warn_of_copies(merged, rows.n)
    return value
