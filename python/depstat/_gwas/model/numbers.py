"""A quantitative trait: what least squares fits, and the features for the other tests."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Doubles
from . import cells, distances
from .adjustment import CLEAR, UNEQUAL, Adjustment, decorrelation
from .design import FEW_VALUES, Design, deviations, quantiles
from .model import Model
from .polygenic import Inherited
from .ranking import Ranking

#: A trait in which one value takes more is not shifted or scaled, which would tear its ties apart.
TIED = 0.2
#: Values are clipped so many spans out for fits and spreads, and so many for distances.
NEAR, FAR = 2, 10
#: Eigenfunctions of the distances. The test needs few. With many, one variant in a hundred needs
#: a pass over the samples to keep DCOR within 5% of the exact value.
FEW, MANY = 6, 21


@dataclass(frozen=True)
class _Features:
    """The normal scores, the spread, and the eigenfunctions of the distances."""

    rows: Doubles
    #: Their change between two samples, apart from the adjustment.
    steps: Doubles
    weights: Doubles | None = None
    rest: float = 0
    rest_squares: float = 0


def _looks_normal(standard: Doubles) -> bool:
    """By skewness, kurtosis and the farthest value. One normal sample in a hundred fails."""
    count, squares = len(standard), standard.clip(-1e3, 1e3) ** 2
    return bool(
        count >= 20
        and squares.max() < (np.sqrt(2 * np.log(count)) + 1) ** 2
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


def _plain_features(
    trait: Ranking, scores: Doubles, count: int, *, is_tied: bool
) -> distances.Eigenfunctions:
    """The scores and the spread, and then `count` eigenfunctions."""
    own = distances.of_numbers(trait.clipped(FAR), trait.order, count, 2)
    spread = _spread(trait.clipped(NEAR), trait.sorted[len(scores) // 2], is_tied=is_tied)
    own.rows[0], own.rows[1] = scores - scores.mean(), spread - spread.mean()
    return own


def _among_relatives(
    scores: Doubles, means: Inherited, count: int, *, is_tied: bool, has_steps: bool
) -> distances.Eigenfunctions:
    """The same of the scores' residuals.

    Distances from a common centre would share the square of the inherited mean, which no
    relationship matrix describes.
    """
    (residuals,), _ = means.residuals(scores[None])
    own = _plain_features(Ranking(residuals), residuals, count, is_tied=is_tied)
    if has_steps:
        # Between equal values, the residuals' distances would be those of the predictions.
        rows, own = own.rows, distances.of_numbers(scores, np.argsort(scores), count, 2)
        own.rows[:2], own.rows[2:] = rows[:2], means.residuals(own.rows[2:])[0]
    return own


def _features(adjustment: Adjustment, own: distances.Eigenfunctions, pair: list[int]) -> _Features:
    plain = own.rows
    steps = plain[:, pair[1]] - plain[:, pair[0]]
    if adjustment.is_idle:
        return _Features(plain, steps, None, own.rest, own.rest_squares)
    rows, weights = adjustment.features(plain.astype(np.float64), 1)
    rotation = decorrelation(rows[2:])
    rows[2:], steps[2:] = core.row_sums(rotation, rows[2:]), rotation @ steps[2:]
    share = float(np.sum(deviations(rows[2:]) ** 2) / np.sum(deviations(plain[2:]) ** 2))
    return _Features(rows, steps, weights, share * own.rest, share**2 * own.rest_squares)


def _scaled(design: Design, residuals: Doubles, variances: Doubles | None) -> Doubles:
    """To one variance, unless a stratum is so small that little but signs would be left."""
    if variances is None or design.sizes.min() < 20:
        return residuals
    return residuals / np.sqrt(variances)


def _residuals(adjustment: Adjustment, values: Doubles) -> tuple[Doubles, Doubles]:
    """For least squares, which stays linear unless that clearly fails; and for the ranks."""
    linear = adjustment.design.cleared(values)
    if not adjustment.basis:
        return linear, linear
    (cleared,) = adjustment.residuals(values[None])
    is_bent = adjustment.terms(linear.clip(*quantiles(linear, [0.005, 0.995])), CLEAR) is not None
    return cleared if is_bent else linear, cleared


def _inherited_variances(
    design: Design, response: Doubles, variances: Doubles | None, expected: Doubles
) -> Doubles | None:
    """A skewed trait varies most in the families where it is expected to be high."""
    before = np.ones(len(response)) if variances is None else variances
    sizes = np.abs(response.clip(-FAR, FAR)) / np.sqrt(before)
    expected = design.centred(expected.clip(*quantiles(expected, [0.005, 0.995])))
    if not abs(np.corrcoef(sizes, expected)[0, 1]) * np.sqrt(len(sizes)) > UNEQUAL:
        return variances
    after = before * design.regression(sizes, expected[None], is_logistic=False) ** 2
    return np.asarray(after / after.mean())


def of_numbers(
    design: Design, values: Doubles, means: Inherited | None, *, has_features: bool
) -> Model | None:
    """None if the strata and covariates leave nothing."""
    trait = Ranking(values)
    # A power of two rounds nothing.
    unit = 2.0 ** int(np.log2(np.abs(trait.sorted[[0, -1]].clip(*trait.fences(NEAR))).max()))
    trait = Ranking(values / unit, trait.order)
    has_few, commonest = len(trait.starts) <= FEW_VALUES, trait.counts.max()
    is_tied = commonest > (1 if has_few else TIED * len(values))
    has_steps = trait.has_steps
    pair = trait.commonest_step().tolist() if has_steps else [0, 0]

    # A fit would spread an outlier over all the residuals, and cost them their digits.
    clipped = trait.clipped(NEAR)
    adjustment = Adjustment(design, clipped, is_tied=is_tied)
    residuals, cleared = _residuals(adjustment, clipped)
    if deviations(cleared) <= 1e-9 * clipped.std():
        return None
    scale = float(deviations(residuals))
    response = (residuals + (trait.values - clipped)) / scale
    variances = adjustment.variances(cleared, is_trait=True)

    # DCOR and spreads are those of `shown`, and the features those of `ranked`.
    shown = ranked = trait
    if adjustment.basis:
        shown = ranked = (
            Ranking(clipped, trait.order)
            if is_tied
            else Ranking(_scaled(design, cleared, variances))
        )
    elif design.has_strata and not has_few:
        shown = Ranking(design.aligned(trait.values))
        if not is_tied:
            ranked = Ranking(_scaled(design, shown.values, variances))
    scores = ranked.normal_scores()
    features = _Features(np.empty((0, len(values))), np.empty(0))
    if has_features:
        count = MANY if adjustment.is_idle else FEW
        if means:
            plain = _among_relatives(scores, means, count, is_tied=is_tied, has_steps=has_steps)
        else:
            plain = _plain_features(ranked, scores, count, is_tied=is_tied)
        features = _features(adjustment, plain, pair)

    predictions = []
    if is_tied and adjustment.basis:
        predictions.append(2 * (scores - adjustment.residuals(scores[None])[0]) / scores.std())
    if means:
        expected = means.from_relatives(scores)
        (scores, response), gains = means.residuals(np.array([scores, response]))
        unit /= gains[1]
        variances = _inherited_variances(design, response, variances, expected)
    if variances is not None:
        predictions.insert(0, 2 * np.log(variances))
    groups = cells.groups_of(design, predictions)
    # Even steps in the ranks, and in the tails also in the logarithm of the response.
    bins = np.floor(4 * scores), np.trunc(8 * np.arcsinh(response / 2)) * (np.abs(response) > 2)
    steps = np.append(features.steps, np.diff(clipped[pair]) / scale) if has_steps else np.empty(0)
    every, (low, high) = range(len(features.rows)), shown.fences(NEAR)
    return Model(
        sorted=shown.sorted,
        order=shown.order,
        features=features.rows,
        cells=cells.observed(groups, bins, [*features.rows, response], steps),
        location=every[:1],
        spread=every[1:2],
        distance=every[2:],
        weights=features.weights,
        response=response,
        variances=variances,
        unit=unit * scale,
        low=low,
        high=high,
        rest=features.rest,
        rest_squares=features.rest_squares,
        has_exact_dcor=not adjustment.basis,
        needs_exact_dcor=design.has_strata or bool(np.any(shown.clipped(FAR) != shown.values)),
        is_gaussian=variances is None and not has_steps and _looks_normal(response),
        is_bent=residuals is cleared,
        is_normal=not is_tied and features.weights is None,
        is_uneven=is_tied and bool(groups.any()),
    )
