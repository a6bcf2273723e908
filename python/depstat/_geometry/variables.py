"""Reads a `metric=` or `kernel=` argument, and joins each sample with its geometry."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._inputs.alignment import Paired, Pooled
from .._inputs.convert import as_variable
from .._inputs.sample import Sample
from .._runtime.native import core
from .._runtime.options import Array, Data, Doubles, omits_nan, one_each
from .base import Geometry, Kernel, Metric
from .gower import ByRanges, Gower, GowerKernel
from .kernels import Delta, Gaussian, Laplace, Linear, Polynomial
from .metrics import Discrete, Euclidean, Genotype, Manhattan
from .mismatch import Mismatch, MismatchKernel
from .precomputed import warn_if_precomputed
from .profiles import BrayCurtis, Cosine, Jaccard

#: A name, a metric or kernel object, "precomputed", or a function of two blocks of rows.
Choice: TypeAlias = str | Callable[[Any, Any], Any] | None
Choices: TypeAlias = Choice | Sequence[Choice]

PRECOMPUTED = "precomputed"


class Family(NamedTuple):
    """Metrics or kernels."""

    option: str
    base: type
    for_numbers: Geometry
    for_labels: Geometry
    for_several_labels: Callable[..., Geometry]
    for_mixed: Geometry
    by_name: Mapping[str, Geometry]

    def for_columns(self, labels: int, others: int) -> Geometry:
        """The default for so many columns of unordered labels, and so many of numbers or ranks."""
        if not labels:
            return self.for_numbers
        return self.for_labels if labels + others == 1 else self.for_several_labels(ranked=others)

    def default(self, sample: Sample) -> Geometry:
        if sample.is_table:
            all_labels = sample.categorical and not sample.orders
            return self.for_columns(sample.width * all_labels, 0)
        if sample.is_mixed:
            return self.for_mixed
        # One boolean column lies apart as 0 and 1 do, and labels have the faster kernel.
        if not sample.categorical or (sample.levels is None and sample.width > 1):
            return self.for_numbers
        return self.for_columns(sample.width - len(sample.orders), len(sample.orders))


def _named(*kinds: type) -> dict[str, Geometry]:
    return {kind.__name__.lower(): kind() for kind in kinds}


METRICS = Family(
    "metric",
    Metric,
    Euclidean(),
    Discrete(),
    Mismatch,
    Gower(0.5),
    _named(Euclidean, Manhattan, Discrete, Genotype, Cosine, BrayCurtis, Jaccard, Gower),
)
KERNELS = Family(
    "kernel",
    Kernel,
    Gaussian(),
    Delta(),
    MismatchKernel,
    GowerKernel(),
    _named(Gaussian, Laplace, Linear, Delta, Polynomial),
)


class Variable(NamedTuple):
    """What the core needs, and the factor that its covariances lack."""

    native: tuple[Array, core.Geometry]
    sample: Sample
    geometry: Geometry | None = None
    #: Whether the sample set its bandwidth.
    is_fitted: bool = False

    @property
    def factor(self) -> float:
        return 1.0 if self.geometry is None else self.geometry._factor

    def shifts(self) -> tuple[Doubles | None, Doubles | None]:
        if self.geometry is None:
            return None, None
        return self.geometry._shifts(self.sample), self.geometry._fine_shifts(self.sample)


def _parse(family: Family, choice: object) -> Choice:
    if isinstance(choice, str):
        if (name := choice.lower()) not in (known := [*family.by_name, PRECOMPUTED]):
            raise ValueError(
                f"{family.option} must be one of {', '.join(map(repr, known))}, not {choice!r}; "
                "any function f(A, B) that returns the matrix between two blocks of rows works too"
            )
        return family.by_name.get(name, PRECOMPUTED)
    if isinstance(choice, type) and issubclass(choice, Geometry):
        raise TypeError(f"{family.option} needs an object: write {choice.__name__}()")
    if isinstance(choice, Geometry) and not isinstance(choice, family.base):
        raise TypeError(f"{choice!r} is not a {family.option}; use its .to_{family.option}()")
    if choice is not None and not callable(choice):
        raise TypeError(f"{family.option} must be a name, an object or a function, not {choice!r}")
    return choice


def reads_ranks(geometry: Geometry) -> bool:
    """Whether a choice that was made for other columns too suits ordered categories."""
    return not geometry._compares_labels and not isinstance(geometry._base, Genotype)


def _suits_labels(choice: Choice, sample: Sample, samples: Sequence[Sample]) -> bool:
    """Whether a choice that was made for all the samples is meant for this one, with its labels."""
    only_labels = all(each.levels is not None or each.is_mixed for each in samples)
    if not isinstance(choice, Geometry):
        return only_labels
    takes_labels = choice._compares_labels or choice._base._takes_labels
    # If no sample could use it, an error says more than a default would.
    is_refused = only_labels and sample.is_mixed
    return takes_labels or is_refused or (sample.takes_numbers and reads_ranks(choice))


def choose(
    family: Family, option: Choices, samples: Sequence[Sample], *, grouped: bool = False
) -> list[Choice]:
    """One geometry for each sample. With `grouped`, a table's variables are groups of columns.

    A choice made for all of them passes over those with labels. One for profiles also passes over
    single columns, if there is a wider variable of numbers.
    """
    chosen = [_parse(family, choice) for choice in one_each(family.option, option, len(samples))]
    shared = not isinstance(option, tuple | list)
    is_profile = [s.width > 1 and s.takes_numbers and (grouped or not s.is_table) for s in samples]
    for k, (choice, sample) in enumerate(zip(chosen, samples, strict=True)):
        if choice is None:
            if not (sample.holds_labels or sample.is_table):
                warn_if_precomputed(sample.values, sample.name, family.option)
            chosen[k] = family.default(sample)
        elif shared:
            has_labels = sample.levels is not None or sample.is_mixed
            by_profile = isinstance(choice, Geometry) and choice._base._compares_profiles
            if (has_labels and not _suits_labels(choice, sample, samples)) or (
                by_profile and any(is_profile) and not is_profile[k]
            ):
                chosen[k] = family.default(sample)
    return chosen


def bind(
    family: Family,
    choice: Choice,
    sample: Sample,
    weights: Doubles | None,
    threads: int,
    *,
    fit: bool = True,
) -> Variable:
    """Without `fit`, the core sets a default bandwidth itself, as it must within strata.

    Ranges, and a bandwidth that rests on them, are always set here.
    """
    if isinstance(choice, Geometry):
        values = choice._values(sample)
        if not fit and not isinstance(choice._base, ByRanges):
            return Variable((values, choice._native_for_each()), sample, choice)
        fitted = choice._fitted(sample, weights, threads)
        return Variable(
            (values, fitted._native()), sample, fitted, fitted is not choice and fitted != choice
        )
    is_kernel = family is KERNELS
    if callable(choice):
        name = f"the {family.option} function for {sample.name}"
        blocks = _block_function(choice, sample.decoded(), name)
        return Variable((sample.values, core.computed(blocks, is_kernel, name)), sample)
    return Variable((sample.values, core.precomputed(is_kernel, sample.name)), sample)


def _block_function(
    function: Callable[[Any, Any], Any], rows: Array, name: str
) -> Callable[[Array, Array], Doubles]:
    def block(first: Array, second: Array) -> Doubles:
        height, width = len(first), len(second)
        values = np.asarray(function(rows[first], rows[second]))
        if values.shape != (height, width) or values.dtype.kind not in "fiub":
            raise ValueError(
                f"{name} must take two blocks of rows and return a matrix of real numbers; for "
                f"{height} and {width} rows it returned shape {values.shape} of {values.dtype}"
            )
        if not np.isfinite(values).all():
            i, j = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(f"{name} returned {values[i, j]} for rows {first[i]} and {second[j]}")
        return np.ascontiguousarray(values, np.float64)

    return block


def paired_variables(
    family: Family,
    data: Mapping[str, Data],
    option: Choices,
    *,
    least: int,
    nan_policy: str,
    threads: int,
    weights: Data = None,
    strata: Data = None,
) -> tuple[list[Variable], Paired]:
    samples = [as_variable(values, name) for name, values in data.items()]
    chosen = choose(family, option, samples)
    rows = Paired(
        samples,
        least=least,
        omit=omits_nan(nan_policy),
        threads=threads,
        weights=weights,
        strata=strata,
        square=[choice is PRECOMPUTED for choice in chosen],
    )
    pairs = zip(chosen, rows.samples, strict=True)
    fit = rows.strata is None
    return [bind(family, *pair, rows.weights, threads, fit=fit) for pair in pairs], rows


def pooled_variable(
    family: Family,
    samples: list[Sample],
    option: Choice,
    *,
    least: int,
    nan_policy: str,
    threads: int,
    weights: Sequence[Data] | None = None,
    strata: Sequence[Sample] | None = None,
) -> tuple[Variable, Pooled]:
    rows = Pooled(
        samples,
        least=least,
        omit=omits_nan(nan_policy),
        threads=threads,
        weights=weights,
        strata=strata,
        square=_parse(family, option) is PRECOMPUTED,
    )
    (choice,) = choose(family, option, [rows.sample])
    return bind(family, choice, rows.sample, rows.repeats, threads, fit=rows.strata is None), rows
