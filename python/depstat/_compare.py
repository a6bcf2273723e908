"""Many groups of rows against a reference, or against each other."""

import difflib
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ._annotated import annotation, table_of
from ._convert import as_sample
from ._extras import require
from ._findings import Findings, p_value_fields
from ._geometry import as_labels
from ._native import core
from ._options import (
    Array,
    Data,
    Doubles,
    NanPolicy,
    check_choice,
    check_fits,
    check_flag,
    omits_nan,
)
from ._progress import Report, progress_bar
from ._rows import Paired, check_enough
from ._sample import Sample
from ._sparse_rows import bind_rows, compressed_rows, stand_in
from ._test_plan import Plan, Rng
from ._variables import KERNELS, METRICS, PRECOMPUTED, Choice, Family, bind, choose


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonResult(Findings):
    """Each group against the reference, in the order of their labels.

    Attributes
    ----------
    names, statistic, pvalue, qvalue, neg_log10_pvalue, method, is_upper_bound : ndarray
    n : ndarray
        The number of the group's own rows.
    reason : ndarray
        Why a group has NaN, or "".
    reference, n_reference
        The reference's label and its number of rows.
    stratified : bool
        Whether the p-values are within strata. `top` then ranks by them.
    """

    names: Array
    reason: Array
    reference: Any
    n_reference: int
    unbiased: bool
    stratified: bool

    _rows: ClassVar[str] = "groups"

    def _keys(self) -> dict[str, Array]:
        return {"name": self.names}

    def _notes(self) -> dict[str, Array]:
        return {"reason": self.reason}

    def _ranking(self) -> list[Doubles]:
        # The statistic holds the offsets between strata, and in the V form a bias of order 1 / n.
        if self.neg_log10_pvalue is not None and (self.stratified or not self.unbiased):
            return [self.neg_log10_pvalue, self.statistic]
        return [self.statistic]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupMatrix:
    """The statistic between every two groups, in the order of their labels.

    Attributes
    ----------
    statistic : ndarray
        Symmetric, with zeros on the diagonal. A group that is too small has NaN throughout.
    names, n, reason : ndarray
        Each group's label, its number of rows, and why it has NaN or else "".
    """

    statistic: Doubles
    names: Array
    n: Array
    reason: Array
    measure: str

    def __len__(self) -> int:
        return len(self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.statistic, dtype) if copy else np.asarray(self.statistic, dtype)

    def to_dict(self) -> dict[Any, Array]:
        """The names, and then each group's column under its label."""
        # A group may itself be called "name".
        heading = "name"
        while heading in self.names.tolist():
            heading += "_"
        return {heading: self.names} | dict(zip(self.names.tolist(), self.statistic, strict=True))

    def to_frame(self) -> Any:
        """A pandas DataFrame with the names as its index and columns."""
        pandas = require("pandas", "pandas")
        return pandas.DataFrame(self.statistic, pandas.Index(self.names, name="name"), self.names)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw a clustered heat map. Returns the axes."""
        from ._plots import heatmap

        return heatmap(self.statistic, names=self.names, distances=True, label=self.measure, ax=ax)

    def __repr__(self) -> str:
        names = np.array2string(self.names, threshold=12)
        values = np.array2string(self.statistic, precision=4, suppress_small=True, threshold=144)
        return f"GroupMatrix: {self.measure} between {len(self):,} groups\n{names}\n{values}"


def _group_names(labels: Sample, values: Array) -> Array:
    """The labels that the sample's distinct values stand for."""
    if labels.levels is not None:
        return np.fromiter(labels.levels[0], object)[values.astype(np.intp)]
    if labels.time_units:
        return values.astype(np.int64).astype(labels.time_units[0])
    if labels.categorical:
        return values.astype(bool)
    # A missing label has turned integer codes into floats.
    whole = values.dtype.kind == "f" and all((values % 1 == 0) & (np.abs(values) < 2**63))
    return values.astype(np.int64) if whole else values


def _find_reference(names: Array, reference: object) -> int:
    if np.ndim(reference) != 0:  # type: ignore[arg-type]
        raise TypeError(f"reference must be one label, not {reference!r}")
    for position, name in enumerate(names):
        if name == reference:
            return position
    shown = {str(name).lower(): name for name in names.tolist()}
    close = difflib.get_close_matches(str(reference).lower(), shown, n=5, cutoff=0.5)
    listed = ", ".join(repr(shown[key]) for key in close or list(shown)[:10])
    hint = f"the closest are {listed}" if close else f"they include {listed}"
    raise ValueError(f"the reference {reference!r} is not among the labels; {hint}")


class _Grouped:
    """The usable rows of a table, as a variable for the core, with their groups and strata."""

    def __init__(
        self,
        family: Family,
        option: Choice,
        matrix: Data,
        index: Any,
        labels: Data,
        strata: Data,
        omit: bool,
        threads: int,
    ) -> None:
        sparse = hasattr(matrix, "tocsr")
        if sparse and (matrix.ndim == 1 or matrix.shape[1] < 2):
            # One column goes to the sorted engines.
            matrix, sparse = matrix.toarray(), False
        if sparse:
            matrix = compressed_rows(matrix)
        table = stand_in(matrix, omit) if sparse else as_sample(matrix, "X")
        if index is not None:
            table.index = index
        if isinstance(labels, str) or isinstance(strata, str):
            raise TypeError("labels and strata can name a column only if X is an AnnData object")
        given = as_sample(labels, "labels")
        if given.width != 1:
            raise ValueError(f"labels must be one column, but has {given.width}")
        (choice,) = choose(family, option, [table])
        rows = Paired(
            [table, given],
            least=1,
            omit=omit,
            threads=threads,
            strata=strata,
            square=[choice is PRECOMPUTED and not sparse],
        )
        # A group keeps its place even if all of its rows were dropped.
        distinct = np.unique(given.values)
        distinct = distinct[distinct == distinct]
        self.names = _group_names(given, distinct)
        self.codes = np.searchsorted(distinct, rows.samples[1].values[:, 0])
        self.sizes = np.bincount(self.codes, minlength=len(distinct))
        self.strata = None
        if rows.strata is not None:
            self.strata = np.zeros(rows.n, np.intp)
            for column in as_labels(rows.strata).T:
                pairs = self.strata * rows.n + np.unique(column, return_inverse=True)[1]
                self.strata = np.unique(pairs, return_inverse=True)[1]
        if sparse:
            kept = matrix if rows.kept is None else matrix[rows.kept]
            self.native, self.factor = bind_rows(family, choice, kept, threads)
        else:
            variable = bind(family, choice, rows.samples[0], None, threads)
            self.native, self.factor = variable.native, variable.factor

    def reasons(self, least: int) -> Array:
        reasons = np.full(len(self.names), "", object)
        reasons[self.sizes < least] = "only one row"
        reasons[self.sizes == 0] = "no complete rows"
        return reasons

    def layout(self, chosen: Array) -> tuple[Array, Array]:
        """The rows of the chosen groups, one group after another, and where each group starts."""
        order = np.argsort(self.codes, kind="stable").astype(np.uint32)
        return order[np.repeat(chosen, self.sizes)], np.cumsum([0, *self.sizes[chosen]])


def _spread(values: Array, chosen: Array, filler: float) -> Array:
    result = np.full(len(chosen), filler, values.dtype)
    result[chosen] = values
    return result


def _against_reference(
    groups: _Grouped,
    reference: object,
    measure: str,
    unbiased: bool,
    seed: int | None,
    report: Report | None,
    threads: int,
) -> ComparisonResult:
    place = _find_reference(groups.names, reference)
    base = np.flatnonzero(groups.codes == place).astype(np.uint32)
    check_enough(f"the reference {reference!r}", len(base), 1 + unbiased)
    reasons = groups.reasons(1 + unbiased)
    if groups.strata is not None:
        shared = groups.codes[np.isin(groups.strata, groups.strata[base])]
        apart = np.bincount(shared, minlength=len(reasons)) == 0
        reasons[apart & (reasons == "")] = "no stratum in common with the reference"
    others = np.arange(len(reasons)) != place
    chosen = others & (reasons == "")
    statistic, (logs, routes, bounds) = core.compare_groups(
        groups.native, *groups.layout(chosen), base, unbiased, seed, groups.strata, report, threads
    )
    tested, tests = chosen[others], {}
    if seed is not None:
        outcomes = (
            _spread(logs, tested, np.nan),
            _spread(routes, tested, 0),
            _spread(bounds, tested, 0),
        )
        tests = p_value_fields(outcomes, tested)
    return ComparisonResult(
        statistic=_spread(statistic * groups.factor, tested, np.nan),
        n=groups.sizes[others],
        measure=measure,
        names=groups.names[others],
        reason=reasons[others],
        reference=groups.names[place],
        n_reference=len(base),
        unbiased=unbiased,
        stratified=groups.strata is not None,
        **tests,
    )


def _against_each_other(
    groups: _Grouped, measure: str, unbiased: bool, report: Report | None, threads: int
) -> GroupMatrix:
    count = len(groups.names)
    # The engine keeps three more such matrices, and a row of sums for every 192 rows.
    cells = count * (4 * count + len(groups.codes) // 192)
    check_fits(cells, f"pass reference= to compare each of the {count:,} groups with one")
    reasons = groups.reasons(1 + unbiased)
    chosen = reasons == ""
    statistic = np.full((count, count), np.nan)
    statistic[chosen, chosen] = 0
    if chosen.sum() > 1:
        values = core.group_matrix(groups.native, *groups.layout(chosen), unbiased, report, threads)
        values *= groups.factor
        statistic[np.ix_(chosen, chosen)] = values
    return GroupMatrix(
        statistic=statistic, names=groups.names, n=groups.sizes, reason=reasons, measure=measure
    )


def compare_groups(
    X: Data,
    labels: Data,
    *,
    reference: object = None,
    measure: Literal["energy", "mmd2"] = "energy",
    metric: Choice = None,
    kernel: Choice = None,
    unbiased: bool = True,
    pvalues: bool = True,
    strata: Data = None,
    layer: str | None = None,
    obsm: str | None = None,
    nan_policy: NanPolicy = "raise",
    rng: Rng = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> ComparisonResult | GroupMatrix:
    """Compare the distribution of each group of rows with a reference, or with every other group.

    Parameters
    ----------
    X : array_like, sparse matrix, DataFrame or AnnData
        One row for each observation. With ``metric="precomputed"``, their distances.
    labels : array_like or str
        Each row's group. With AnnData, it may name a column of ``obs``.
    reference : optional
        The label of the control group. Without it the result is a matrix, and has no p-values.
    measure : {"energy", "mmd2"}
        `energy_distance` under `metric`, or `mmd2` under `kernel`. A default bandwidth is set once,
        from all the rows.
    unbiased : bool
        Whether to give the U-statistic, which is comparable between groups of different sizes.
    pvalues : bool
        Whether to test each group, as `energy_test` or `mmd_test` does, and add q-values.
    strata : array_like or str, optional
        Batches. The tests then compare rows only within them; the statistic ignores them.
    layer, obsm : str, optional
        Which matrix of an AnnData object to use in place of its X.
    nan_policy : {"raise", "omit"}
        "omit" drops the rows that lack a value, a label or a stratum.
    rng, n_threads
        As in `dcov_test`.
    progress : bool, optional
        By default a bar appears for long work in a terminal or notebook.

    Returns
    -------
    ComparisonResult, or GroupMatrix without a reference

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 5))
    >>> X[200:] += 0.5
    >>> result = compare_groups(X, np.repeat(["control", "a", "b"], 100), reference="control")
    >>> result.names[result.qvalue < 0.01]
    array(['b'], dtype=object)
    """
    plan = Plan("auto", None, rng, n_threads)
    by_kernel = check_choice("measure", measure, ("energy", "mmd2")) == "mmd2"
    family, option, other = (KERNELS, kernel, metric) if by_kernel else (METRICS, metric, kernel)
    if other is not None:
        wrong = "metric" if by_kernel else "kernel"
        raise ValueError(f"measure={measure!r} takes {family.option}=, not {wrong}=")
    unbiased, pvalues = check_flag("unbiased", unbiased), check_flag("pvalues", pvalues)
    if strata is not None and (reference is None or not pvalues):
        raise ValueError("strata affects only p-values, which need reference= and pvalues=True")
    matrix, _, index = table_of(X, layer, obsm)
    labels, strata = annotation(X, labels), annotation(X, strata)
    omit, threads = omits_nan(nan_policy), plan.threads
    groups = _Grouped(family, option, matrix, index, labels, strata, omit, threads)
    if len(groups.names) < 2:
        raise ValueError(
            f"labels has only the group {groups.names.tolist()[0]!r}, and this needs two"
        )
    with progress_bar(progress, "compare_groups") as report:
        if reference is None:
            return _against_each_other(groups, measure, unbiased, report, threads)
        seed = plan.seed if pvalues else None
        return _against_reference(groups, reference, measure, unbiased, seed, report, threads)
