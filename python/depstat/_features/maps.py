"""From a variable to its features, cleared of any confounders."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .linear import Groups, blocks, leading
from .ranks import ranked
from .smoother import Fit, Smoother

LANDMARKS = 256
MOST_FEATURES = 64
#: A column with this share of its rows at one value has no additive noise.
TIED = 0.1
#: Values so many interquartile ranges from the median may be outliers of the noise.
FENCE = 4
#: For the curves of a column's own ranks, beside the features of its noise.
OWN_WEIGHTS = np.array([[0.7], [1.2], [1.2]], np.float32)


class Features(NamedTuple):
    #: Of shape (variables, features, n), and centred.
    values: Array
    #: For each variable, the share of the rows' degrees of freedom that its fits have left.
    left: Doubles
    #: Features past so many need only be multiplied with the other variable's first.
    major: int = MOST_FEATURES
    #: For series, once a fit has hidden it: whether each variable repeats itself exactly.
    is_calendar: Array | None = None


def kernel_features(
    dissimilarities: Callable[[Array, Array], Array],
    rows: Array,
    seed: int,
    landmarks: int = LANDMARKS,
    most: int = MOST_FEATURES,
) -> Array:
    """Features whose inner products are about minus the centred dissimilarities, but for a scale.

    They are Nyström's, from random landmarks. O(n · landmarks) time, and memory for the result.
    """
    chosen = np.sort(np.random.default_rng(seed).choice(rows, min(landmarks, len(rows)), False))
    inner = dissimilarities(chosen, chosen)
    means = inner.mean(axis=1, keepdims=True)
    centred = means + means.T - means.mean() - inner
    scale = np.abs(centred).max() or 1.0
    values, vectors = core.eigensystem(centred / scale)
    kept = np.flatnonzero(values > max(1e-5 * values[0], 1e-12))[:most]
    weights = -vectors[kept] / np.sqrt(values[kept, None]) / scale
    features = np.zeros((max(len(kept), 1), len(rows)), np.float32)
    for part in blocks(len(rows)):
        block = weights @ (dissimilarities(chosen, rows[part]) - means)
        features[: len(kept), part] = block.clip(-1e6, 1e6)
    return features


def _quartiles(ordered: Array) -> Array:
    count = ordered.shape[1]
    return ordered[:, [count // 4, count // 2, count - 1 - count // 4]].T


def standardised(columns: Array, ordered: Array | None = None) -> Doubles:
    """Less their medians, and in deviations of a normal law with their quartiles."""
    ordered = np.sort(columns) if ordered is None else ordered
    unit = np.abs(ordered[:, [0, -1]]).max(axis=1, keepdims=True).clip(1e-300)
    low, middle, high = _quartiles(ordered)[..., None] / unit
    columns = columns / unit
    columns -= middle
    spread = (high - low) / 1.35
    if not spread.all():
        spread = np.where(spread > 0, spread, columns.std(axis=1, keepdims=True))
    columns /= spread.clip(1e-300)
    return np.asarray(columns.clip(-1e12, 1e12, out=columns))


def _sizes(rows: Array) -> Array:
    """Interquartile ranges."""
    low, _, high = _quartiles(np.sort(rows.astype(np.float32, copy=False)))
    return np.asarray(high - low)


def _noise(columns: Doubles, smoother: Smoother) -> tuple[Array, Fit]:
    """What the confounders leave of each column: 0 if they determine it."""
    fit = Fit(smoother, columns)
    rest = smoother.groups.centred(columns) - fit.predictions
    noise = fit.studentised(fit.residuals(rest[:, None])[:, 0])
    # Less than this is rounding.
    noise[_sizes(noise) <= np.maximum(1e-6, 1e-4 * _sizes(rest))] = 0
    return noise, fit


def noise_of(columns: Doubles, smoother: Smoother) -> tuple[Array, Fit]:
    """Of standardised columns."""
    noise, fit = _noise(columns, smoother)
    fenced = columns.clip(-1.35 * FENCE, 1.35 * FENCE)
    # Far values either follow far confounders, or would ruin a least-squares fit.
    if len(far := np.flatnonzero((fenced != columns).any(axis=1))):
        other = _noise(fenced[far], smoother)[0] + (columns - fenced)[far]
        is_closer = _sizes(other) < _sizes(noise[far])
        noise[far[is_closer]] = other[is_closer]
    return noise, fit


def is_tied(ordered: Doubles) -> Array:
    """Of sorted columns. Values that differ only by rounding are ties."""
    run = max(2, int(TIED * ordered.shape[1]))
    scaled = standardised(ordered, ordered).astype(np.float32)
    return np.asarray((scaled[:, run:] == scaled[:, :-run]).any(axis=1))


def _of_features(features: Array, smoother: Smoother) -> tuple[Array, Doubles]:
    fit = Fit(smoother, features[:, 0])
    residuals = fit.residuals(features)
    residuals[residuals.var(axis=2).sum(axis=1) <= 1e-7 * features.var(axis=2).sum(axis=1)] = 0
    return residuals, fit.spent


def cleared(features: Array, by: Smoother | Groups) -> Features:
    """Less their fit on the confounders, or their groups' means."""
    if isinstance(by, Groups):
        return Features(by.centred(features), np.full(len(features), 1 - len(by) / len(by.codes)))
    residuals, spent = _of_features(features, by)
    return Features(residuals, 1 - spent / by.count)


def column_features(columns: Doubles, by: Smoother | Groups) -> Features:
    """Each column as a variable.

    With confounders, the ranks are those of its noise, unless it has many ties. Curves of its own
    ranks follow, since an effect may well be a function of the column itself.
    """
    if isinstance(by, Groups):
        return cleared(ranked(columns)[0], by)
    own, ordered = ranked(columns)
    columns, tied = standardised(columns, ordered), is_tied(ordered)
    values, spent = np.zeros((len(columns), 7, by.count), np.float32), np.empty(len(columns))
    if tied.any():
        values[tied, :4], spent[tied] = _of_features(own[tied], by)
    if not tied.all():
        free = ~tied if tied.any() else slice(None)
        noise, fit = noise_of(columns[free], by)
        features = np.concatenate([ranked(noise)[0], own[free, 1:] * OWN_WEIGHTS], axis=1)
        features[~noise.any(axis=1)] = 0
        values[free] = fit.residuals(features)
        spent[free] = fit.spent
    return Features(values, 1 - spent / by.count, major=2)


@dataclass(frozen=True)
class Source:
    """A variable: columns of numbers to be ranked, or else features that are used as they are."""

    rows: Array
    is_ranked: bool

    def at(self, observations: Array) -> "Source":
        return replace(self, rows=self.rows[:, observations])

    def features(self, by: Smoother | Groups) -> Features:
        """Of one variable."""
        if not self.is_ranked:
            parts = [cleared(self.rows[:, None], by)]
        else:
            parts = [column_features(self.rows, by)]
            if len(self.rows) == 1:
                return parts[0]
            # Columns may matter only together.
            levels = parts[0].values[:, 0]
            first, second = np.triu_indices(min(len(levels), 8), 1)
            parts.append(cleared(0.6 * (levels[first] * levels[second])[:, None], by))
        values = np.vstack([part.values.reshape(-1, self.rows.shape[1]) for part in parts])
        left = min(part.left.min() for part in parts)
        return Features(leading(values, MOST_FEATURES)[None], np.array([left]))


def both_features(x: Source, y: Source, by: Smoother | Groups) -> tuple[Features, Features]:
    """Two single columns share each pass over the basis."""
    if not all(source.is_ranked and len(source.rows) == 1 for source in (x, y)):
        return x.features(by), y.features(by)
    values, left, major, _ = column_features(np.vstack([x.rows, y.rows]), by)
    return Features(values[:1], left[:1], major), Features(values[1:], left[1:], major)
