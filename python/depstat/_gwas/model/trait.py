"""A trait's features, each with a mean of 0 and a variance that follows the samples' weights."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles
from . import cells, distances
from .design import FEW_VALUES, Basis, Design, deviate, quantiles

#: Deviates above which a block of terms enters a fit. The features can afford to be wary. The trait
#: itself leaves least squares, and a logistic model gains terms, only on clear evidence.
LIKELY, UNEQUAL, CLEAR = 2.3, 2.8, 3.3
#: With this many samples for each, terms cost no power and always enter the features' fit.
AMPLE = 200
#: A trait in which one value takes more is not shifted or scaled, which would tear its ties apart.
TIED = 0.2
#: Eigenfunctions of the distances. The test needs few. With many, one variant in a hundred needs
#: a pass over the samples to keep DCOR within 5% of the exact value.
FEW, MANY = 6, 22


@dataclass
class Model:
    """The core reads these fields. Rows have an entry for each sample of the design."""

    #: The trait in ascending order, and the samples in that order.
    sorted: Doubles
    order: Array
    features: Doubles
    cells: cells.Cells
    #: The features that each test uses.
    location: range
    distance: range
    spread: range = range(0)
    #: The features' variances, if they differ between samples.
    weights: Doubles | None = None
    #: What ordinary least squares fits, in multiples of `unit`, and its variances likewise.
    response: Doubles | None = None
    variances: Doubles | None = None
    unit: float = 1
    #: The bounds within which spread is measured.
    low: float = 0
    high: float = 0
    rest: float = 0
    rest_squares: float = 0
    has_exact_dcor: bool = False
    needs_exact_dcor: bool = False
    #: Whether the location's feature is normal, and whether the response is.
    is_normal: bool = False
    is_gaussian: bool = False
    #: Whether the features' correlations may differ between groups.
    is_uneven: bool = False
    has_cases: bool = False

    @property
    def errors(self) -> Doubles:
        """How far each feature may be rounded. That costs no validity, but power and DCOR's digits."""
        deviations = _deviations(self.features)
        if self.response is None:
            return 1e-6 * deviations
        return np.append(0.025 * deviations[:2], 0.008 * deviations[2:3].repeat(len(self.distance)))


def _deviations(rows: Doubles) -> Doubles:
    """Of centred rows."""
    return np.asarray(np.sqrt(np.einsum("...j,...j", rows, rows) / rows.shape[-1]))


def _fences(ordered: Doubles, spans: float) -> tuple[float, float]:
    """So many times the span of all but the extreme 0.2% beyond those."""
    extreme = round((len(ordered) - 1) * min(0.1, 0.002 + 2 / len(ordered)))
    low, high = ordered[extreme], ordered[-1 - extreme]
    return (
        (low - spans * (high - low), high + spans * (high - low))
        if low < high
        else (-np.inf, np.inf)
    )


def _normal_scores(ordered: Doubles, order: Array) -> Doubles:
    """Of the mid-ranks."""
    ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(order))
    sizes = np.diff(ends, prepend=0)
    scores = np.empty(len(order))
    scores[order] = core.normal_scores(2 * ends - sizes - len(order), len(order)).repeat(sizes)
    return scores


def _evidence(residuals: Doubles) -> Doubles:
    """Squares on which a test of unequal variances is not ruled by a few outliers."""
    squares = residuals**2
    return np.minimum(squares, 16 * squares.mean(axis=1, keepdims=True), out=squares)


class _Adjustment:
    """Fits of the mean and the variance on a design."""

    def __init__(self, design: Design, trait: Doubles) -> None:
        self._design = design
        self.basis: Basis | None = design.basis(trait)

    def residuals(self, rows: Doubles, *, is_linear: bool = False) -> Doubles:
        rows = self._design.centred(rows)
        if not (basis := self.basis):
            return rows
        coordinates = basis.coordinates(rows)
        enters = np.arange(len(basis.blocks)) == 0
        if not is_linear:
            enters |= AMPLE * np.cumsum(list(map(len, basis.blocks))) <= rows.shape[1]
            enters = enters | (basis.deviates(rows, coordinates) > LIKELY)
        return rows - basis.part(coordinates * enters[..., basis.owners])

    def terms(self, rows: Doubles, least: float) -> Doubles | None:
        return self.basis.terms(self._design.centred(np.atleast_2d(rows)), least) if self.basis else None

    def differs(self, residuals: Doubles) -> bool:
        """Whether their variance follows the strata or the covariates."""
        design, squares = self._design, _evidence(residuals[None])
        if len(design.sizes) > 1:
            within = np.sum(design.centred(squares) ** 2)
            between = np.sum((squares - squares.mean()) ** 2) - within
            degrees = len(design.sizes) - 1, len(residuals) - len(design.sizes)
            if deviate(max(between, 0) * degrees[1] / max(within, 1e-30), degrees[0]) > UNEQUAL:
                return True
        return self.terms(squares, UNEQUAL) is not None

    def variances(self, sizes: Doubles, *, is_tied: bool, is_scale: bool = False) -> Doubles | None:
        """From the sizes of residuals. They have a mean of 1; None if all look the same."""
        design = self._design
        terms = self.terms(_evidence(sizes[None]), UNEQUAL)
        if terms is None and is_tied and self.basis:
            # Few events hide even a large effect.
            terms = design.covariates
        if (terms is None and len(design.sizes) == 1) or not sizes.any():
            return None
        # Where only a scale differs, the sizes are far less noisy than their squares.
        power = 1 if is_scale else 2
        shape = design.regression(sizes**power, terms, is_logistic=False) ** (2 / power)
        squares = design.sums(sizes**2) * design.sizes / np.maximum(design.sizes - 1, 1)
        variances = shape * design.spread(squares / design.sums(shape))
        variances = variances.clip(1e-4 * variances.mean())
        return np.asarray(variances / variances.mean())

    def features(
        self, rows: Doubles, location: range, *, is_tied: bool
    ) -> tuple[Doubles, Doubles | None]:
        """Residuals whose variances all follow those of the location's, and those variances."""
        rows = self.residuals(rows)
        if not self.basis and len(self._design.sizes) == 1:
            return rows, None
        sizes = np.sqrt(np.einsum("ij,ij->j", rows[: len(location)], rows[: len(location)]))
        weights = self.variances(sizes, is_tied=is_tied)
        # One pass tells which few need a fit of their own.
        differs = np.full(len(rows), weights is not None)
        if self.basis and weights is None:
            centred = self._design.centred(_evidence(rows))
            differs = np.any(
                self.basis.deviates(centred, self.basis.coordinates(centred)) > CLEAR, axis=1
            )
        differs[0] &= len(location) > 1
        for k in np.flatnonzero(differs):
            own = self.variances(np.abs(rows[k]), is_tied=is_tied)
            rows[k] *= np.sqrt((1 if weights is None else weights) / (1 if own is None else own))
        return (
            self.residuals(rows, is_linear=True) if weights is None and differs.any() else rows
        ), weights


def _uncorrelated(rows: Doubles) -> Doubles:
    """The rotation that makes them so, with the largest variance first."""
    return core.eigensystem(core.row_products(rows, rows))[1]


def of_cases(design: Design, cases: Doubles) -> Model:
    """The score of logistic regression."""
    adjustment = _Adjustment(design, cases)
    risks = design.regression(
        cases, design.covariates if adjustment.basis else None, is_logistic=True
    )
    if (terms := adjustment.terms(cases - risks, CLEAR)) is not None:
        risks = design.regression(cases, terms, is_logistic=True)
    variances, order = risks * (1 - risks), np.argsort(cases.astype(bool), kind="stable")
    return Model(
        sorted=cases[order],
        order=order,
        features=(cases - risks)[None],
        cells=cells.expected(design.strata, cases, risks),
        location=range(1),
        distance=range(1),
        weights=variances / variances.mean() if np.ptp(variances) else None,
        has_exact_dcor=not adjustment.basis,
        needs_exact_dcor=len(design.sizes) > 1,
        has_cases=True,
    )


def of_labels(design: Design, values: Doubles) -> Model:
    codes = cells.combined(np.zeros(len(values), np.intp), values)
    plain = distances.of_labels(codes).rows
    every = range(len(plain))
    rows, weights = (adjustment := _Adjustment(design, plain[0])).features(
        plain, every, is_tied=True
    )
    fitted = plain - adjustment.residuals(plain)
    groups = cells.groups_of(design.strata, 2 * fitted[:3] / _deviations(plain[:3])[:, None])
    rotation = _uncorrelated(rows)
    rows = core.row_sums(rotation, rows)
    first, second = (
        np.argmax(codes == code) for code in np.argsort(-np.bincount(codes), kind="stable")[:2]
    )
    order = np.argsort(codes, kind="stable")
    return Model(
        sorted=values[order],
        order=order,
        features=rows,
        cells=cells.observed(
            groups, [codes], rows, rotation @ (plain[:, first] - plain[:, second])
        ),
        location=every,
        distance=every,
        weights=weights,
        is_uneven=bool(groups.any()),
    )


def of_numbers(design: Design, values: Doubles, *, has_features: bool) -> Model | None:
    """None if the strata and covariates leave nothing."""
    count, has_strata = len(values), len(design.sizes) > 1
    order = np.argsort(values)
    ordered = values[order]
    unit = np.abs(ordered[[0, -1]].clip(*_fences(ordered / 8, 2)).astype(float)).max()
    values, ordered = values / unit, ordered / unit
    starts = np.append(0, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    runs = np.diff(starts, append=count)
    has_few = len(starts) <= FEW_VALUES
    is_tied = runs.max() > (1 if has_few else TIED * count)

    # Least squares would spread an outlier over all the residuals, and cost them their digits.
    clipped = values.clip(*_fences(ordered, 2))
    adjustment = _Adjustment(design, clipped)
    (residuals,) = adjustment.residuals(clipped[None], is_linear=True)
    if _deviations(residuals) <= 1e-9 * clipped.std():
        return None
    cleared = adjustment.residuals(clipped[None])[0] if adjustment.basis else residuals
    if (
        adjustment.basis
        and adjustment.terms(residuals.clip(*quantiles(residuals, [0.005, 0.995])), CLEAR)
        is not None
    ):
        residuals = cleared
    scale = float(_deviations(residuals))
    response = (residuals + (values - clipped)) / scale
    variances = None
    if is_tied or adjustment.differs(cleared):
        variances = adjustment.variances(np.abs(cleared), is_tied=is_tied, is_scale=not is_tied)

    # The exact DCOR is of `values`, and the features are of `adjusted`.
    if has_strata and not has_few and not adjustment.basis:
        values = design.aligned(values)
        ordered = values[order := np.argsort(values)]
    adjusted, by_rank = values, order
    if is_tied:
        adjusted = clipped if adjustment.basis else values
    elif adjustment.basis or has_strata:
        adjusted = cleared if adjustment.basis else values
        # In a small stratum, that would leave little but signs.
        if variances is not None and design.sizes.min() >= 20:
            adjusted = adjusted / np.sqrt(variances)
        by_rank = np.argsort(adjusted)
    ranked = adjusted[by_rank]
    scores = _normal_scores(ranked, by_rank)
    low, high = _fences(ranked, 2)
    wide = adjusted.clip(*_fences(ranked, 10))

    plain, weights = np.empty((0, count)), None
    eigenfunctions = distances.Eigenfunctions(plain)
    if has_features:
        eigenfunctions = distances.of_numbers(wide, by_rank, FEW if adjustment.basis or has_strata else MANY)
        spread = _spread(adjusted.clip(low, high), ranked[count // 2], is_tied=is_tied)
        plain = np.vstack([scores, spread, eigenfunctions.rows])
    rows, rotation, shrinkage = plain, np.eye(len(plain)), 1.0
    if has_features:
        rows, weights = adjustment.features(plain, range(1), is_tied=is_tied)
        if adjustment.basis or has_strata:
            rotation[2:, 2:] = _uncorrelated(rows[2:])
            rows[2:] = core.row_sums(rotation[2:, 2:], rows[2:])
            shrinkage = float(
                np.sum(_deviations(rows[2:]) ** 2) / np.sum(_deviations(plain[2:]) ** 2)
            )

    predictions = [] if variances is None else [2 * np.log(variances)]
    if is_tied and adjustment.basis:
        predictions.append(2 * (scores - adjustment.residuals(scores[None])[0]) / scores.std())
    groups = cells.groups_of(design.strata, predictions)
    steps = np.empty(0)
    if runs.max() > max(1, 0.05 * count):
        mode = runs.argmax()
        gaps = np.abs(np.sort(clipped)[starts] - np.sort(clipped)[starts[mode]])
        nearest = np.where(gaps > 0, gaps, np.inf).argmin()
        first, second = np.argsort(clipped, kind="stable")[starts[[mode, nearest]]]
        steps = np.append(
            rotation @ (plain[:, second] - plain[:, first]),
            (clipped[second] - clipped[first]) / scale,
        )
    bins = np.floor(4 * scores), np.trunc(8 * np.arcsinh(response / 2)) * (np.abs(response) > 2)
    if adjustment.basis:
        ordered, order = ranked, by_rank
    elif has_strata:
        low, high = _fences(ordered, 2)
    return Model(
        sorted=ordered,
        order=order,
        features=rows,
        cells=cells.observed(groups, bins, [*rows, response], steps),
        location=range(len(rows))[:1],
        spread=range(len(rows))[1:2],
        distance=range(len(rows))[2:],
        weights=weights,
        response=response,
        variances=variances,
        unit=unit * scale,
        low=low,
        high=high,
        rest=shrinkage * eigenfunctions.rest,
        rest_squares=shrinkage**2 * eigenfunctions.rest_squares,
        has_exact_dcor=not adjustment.basis,
        needs_exact_dcor=has_strata or bool(np.any(wide != adjusted)),
        is_gaussian=variances is None and not len(steps) and _looks_normal(response),
        is_normal=not is_tied and weights is None,
        is_uneven=is_tied and bool(groups.any()),
    )


def _looks_normal(standard: Doubles) -> bool:
    """By skewness, kurtosis and the farthest value. About one normal sample in a hundred fails."""
    count, squares = len(standard), standard.clip(-1e3, 1e3) ** 2
    return bool(
        squares.max() < (np.sqrt(2 * np.log(count)) + 1) ** 2
        and abs(np.mean(squares * standard)) < 3 * np.sqrt(6 / count)
        and np.mean(squares**2) - 3 < 4 * np.sqrt(24 / count)
    )


def _spread(values: Doubles, median: float, *, is_tied: bool) -> Doubles:
    """Distances from the centre, which a small shift leaves as they are (Brown and Forsythe)."""
    if not is_tied:
        return np.asarray(np.abs(values - median))
    # The median may be the least value, so take what the values themselves do not explain.
    centred = values - values.mean()
    sizes = np.abs(centred)
    return np.asarray(sizes - centred * (np.sum(sizes * centred) / np.sum(centred**2)))
