"""Each row's distance from its fitted centroid: the response of the test of spread."""

import numpy as np

from .._runtime.options import Doubles
from .residuals import NO_FREEDOM, ColumnResiduals, PairResiduals, Residuals, reciprocal
from .shuffles import square_factors

#: A row beyond so many times the median distance is an outlier (the skewed cases of
#: benchmarks/permanova_calibration.py).
FAR = 1.5
#: It matters if it moves its own fit by this share of the median.
PULL = 0.05
MOST_REFITS = 6
#: Rows are few below this number, and quiet below this share of the mean square (the lopsided
#: cases there).
FEW, QUIET = 6, 0.9


def _squares(residuals: Residuals) -> Doubles:
    # A row draws the centroid towards itself, and the more so in a small group.
    squares = residuals.diagonal * reciprocal(residuals.freedom)
    return np.where(squares > 1e-13 * squares.max(), squares, 0)


def _without_outliers(residuals: PairResiduals) -> PairResiduals:
    """An outlier would carry its group's centroid away from all the other rows."""
    for _ in range(MOST_REFITS):
        squares = _squares(residuals)
        usual = max(np.median(squares[residuals.freedom > NO_FREEDOM]), 1e-10 * squares.max())
        pulls = (residuals.basis * residuals.dual).sum(axis=1) ** 2 * squares
        if not np.any((squares > FAR**2 * usual) & (pulls > PULL**2 * usual)):
            break
        residuals = residuals.weighted(FAR**2 * usual / squares.clip(FAR**2 * usual))
    return residuals


def distances_from_fit(residuals: PairResiduals) -> Doubles | None:
    """From the full model's residuals. None if it leaves too little, as groups of two rows do."""
    layout, freedom = residuals.layout, residuals.freedom
    is_free = freedom > NO_FREEDOM
    if not is_free.any() or freedom[is_free].mean() <= 0.5 + NO_FREEDOM:
        return None
    residuals = _without_outliers(residuals)
    squares = _squares(residuals)
    if layout.units_are_clusters:
        units = layout.units
        pull = np.square(units.sums(residuals.basis.T)).sum(axis=0) / units.sizes
        shared = residuals.unit_gram(1 / units.sizes[units.codes, None]).diagonal()
        squares = squares + (shared * pull * reciprocal(1 - pull))[units.codes]
    distances = np.sqrt(squares.clip(0))
    distances[~is_free] = distances[is_free].mean()
    # For the same reason the distances within a group of m are alike: their variance is
    # (m - 2) / (m - 1) of what that of the group's mean implies.
    within = ColumnResiduals(distances, residuals.basis, layout).values
    widening = np.sqrt(freedom.clip(2 / 3) / (2 * freedom.clip(2 / 3) - 1))
    return np.asarray(distances + (widening - 1) * within)


def rests_on_quiet_rows(effect: Doubles, residuals: Residuals) -> bool:
    """Whether a few rows carry an effect, and give its sum of squares a smaller mean than rows at
    random would, and no more variance. Then F is safe, and sees what their own spreads would hide.
    """
    loads, inverse = np.square(effect).sum(axis=1), reciprocal(residuals.freedom)
    if loads.sum() ** 2 >= FEW * (loads @ loads):
        return False
    squares = _squares(residuals)
    is_hidden = loads @ (inverse == 0) > NO_FREEDOM
    if is_hidden or loads @ squares >= QUIET * loads.sum() * squares.mean():
        return False
    weights = np.vstack([square_factors(effect), np.ones(len(effect))])
    sums = residuals.hollowed().forms(weights[:0], weights * inverse)[1]
    pairs = weights.sum(axis=1) ** 2 - np.square(weights).sum(axis=1)
    return bool(sums[:-1].sum() * pairs[-1] <= sums[-1] * pairs[:-1].sum())


def fitted_spreads(distances: Doubles, residuals: Residuals) -> Doubles:
    """What the model makes of those distances, beside their mean. A slope could fit one below 0."""
    fitted = distances - ColumnResiduals(distances, residuals.basis, residuals.layout).values
    return np.asarray((fitted / fitted.mean()).clip(0.1))
