"""The model of several traits as one variable."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles
from . import cells
from .adjustment import Adjustment, decorrelation
from .design import Design, deviations
from .distances import Eigenfunctions
from .model import Model
from .polygenic import Inherited
from .ranking import Ranking

#: A combination with less of its parts' variance is a duplicate: of the traits, or of products,
#: among which a binary trait's square is nearly the trait itself.
DUPLICATE, REDUNDANT = 1e-3, 0.05
#: The samples whose distances stand for all, and the eigenfunctions beyond one for each trait.
LANDMARKS, FURTHER = 160, 8
#: The tails see so many samples, and at least so many of each group.
CELLS, GROUP_CELLS = 4096, 64


def _whitened(rows: Doubles, least: float) -> Doubles:
    """Uncorrelated rows of variance 1, less the directions whose variance was below `least`."""
    if not len(rows):
        return rows
    values, vectors = core.eigensystem(core.row_products(rows, rows) / rows.shape[1])
    return core.row_sums(vectors[values > least] / np.sqrt(values[values > least, None]), rows)


def _products(scores: Doubles) -> Doubles:
    """The squares and products, less their fit on the scores."""
    rows = np.vstack([row * scores[k:] for k, row in enumerate(scores)])
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= deviations(rows).clip(1)[:, None]
    rows -= core.row_sums(core.row_products(rows, scores) / scores.shape[1], scores)
    return _whitened(rows, REDUNDANT)


def _eigenfunctions(scores: Doubles) -> Eigenfunctions:
    """Of the Euclidean distances, by Nyström's method."""
    count, squares = scores.shape[1], np.einsum("ij,ij->j", scores, scores)
    # Even steps in the distance from the centre, which the samples' order does not change.
    chosen = np.argsort(squares)[np.linspace(0, count - 1, min(count, LANDMARKS)).astype(np.intp)]
    kernel = core.row_sums(-2 * scores[:, chosen].T, scores)
    kernel += squares
    kernel += squares[chosen, None]
    np.sqrt(kernel.clip(0, out=kernel), out=kernel)
    total = kernel[:-1].mean() / 2
    kernel -= kernel.mean(axis=0)
    own = kernel[:, chosen]
    values, vectors = core.eigensystem((own.mean(axis=1, keepdims=True) - own) / 2)
    kernel -= kernel.mean(axis=1, keepdims=True)
    kept = values > 1e-6 * values[0]
    rows = core.row_sums(vectors[kept] / (2 * np.sqrt(values[kept, None])), kernel)
    values, vectors = core.eigensystem(core.row_products(rows, rows) / count)
    size = min(len(scores) + FURTHER, np.count_nonzero(values > 1e-6 * values[0]))
    rest = max(0, total - values[:size].sum())
    return Eigenfunctions(core.row_sums(vectors[:size], rows), rest, np.sum(values[size:] ** 2))


def _cells(groups: Array, rows: Doubles, lengths: Doubles, steps: Doubles) -> cells.Cells:
    """No grid fits so many features, so one sample stands for a run of those of like length.

    The farthest stand for themselves, and the runs grow towards the centre.
    """
    order, sizes = np.lexsort((-lengths, groups)), np.bincount(groups)
    size = sizes.repeat(sizes)
    ranks = np.arange(len(order)) - (np.cumsum(sizes) - sizes).repeat(sizes)
    room = np.maximum(CELLS * size / len(order), GROUP_CELLS)
    runs = np.empty(len(order), np.intp)
    runs[order] = np.minimum(ranks, room * np.sqrt(ranks / size))
    of_sample = cells.combined(groups, runs)
    counts = np.bincount(of_sample)
    middles = order[np.cumsum(counts) - (counts + 1) // 2]
    return cells.Cells(
        of_sample, groups[middles], counts.astype(np.float64), rows[:, middles], steps
    )


def _steps(rows: Doubles, traits: Doubles) -> Iterator[Doubles]:
    """For each trait with many ties, the features' change from its commonest value to the next."""
    for trait in map(Ranking, traits):
        if trait.has_steps:
            usual, other = (trait.values == trait.values[k] for k in trait.commonest_step())
            yield core.row_products(rows, (other / other.sum() - usual / usual.sum())[None])[:, 0]


def of_several(
    design: Design,
    traits: Doubles,
    locations: Sequence[Doubles],
    has_features: bool,
    means: Inherited | None,
) -> Model | None:
    """From the traits' values, and the location features of their own models."""
    if not locations:
        return None
    scores = np.vstack(locations).astype(np.float64)
    scores = _whitened(scores / deviations(scores)[:, None].clip(1e-300), DUPLICATE)
    plain = scores
    if means:
        scores = _whitened(means.residuals(scores)[0], DUPLICATE)
    # As for one trait, the residuals' distances would tear ties apart.
    is_tied = means and any(Ranking(trait).has_steps for trait in traits)
    distances = Eigenfunctions(scores[:1])
    if has_features:
        distances = _eigenfunctions(plain if is_tied else scores)
        if means and is_tied:
            distances.rows[:] = means.residuals(distances.rows)[0]
    adjustment = Adjustment(design, scores[0], is_tied=True)
    parts = scores, _products(scores) if has_features else scores[:0], distances.rows
    rows, weights = adjustment.features(np.vstack(parts), len(scores))
    location, spread, distance = np.split(rows, np.cumsum([len(part) for part in parts[:2]]))
    if not adjustment.is_idle:
        location, spread = _whitened(location, DUPLICATE), _whitened(spread, REDUNDANT)
        distance = core.row_sums(decorrelation(distance), distance)
        rows = np.vstack([location, spread, distance])
    lengths = sum(np.einsum("ij,ij->j", own, own) / max(len(own), 1) for own in (location, spread))
    groups = cells.groups_of(design, [] if weights is None else [2 * np.log(weights)])
    steps = list(_steps(rows, traits))
    # The core looks at the values only to tell whether the called samples all have one.
    codes = (np.unique(trait, return_inverse=True)[1] for trait in traits)
    values = Ranking(cells.combined(*codes).astype(np.float64))
    ends = len(location), len(location) + len(spread)
    return Model(
        sorted=values.sorted,
        order=values.order,
        features=rows,
        cells=_cells(groups, rows, np.asarray(lengths), np.sum(steps or [np.empty(0)], axis=0)),
        location=range(ends[0]),
        spread=range(*ends),
        distance=range(ends[1], len(rows)),
        weights=weights,
        rest=distances.rest,
        rest_squares=distances.rest_squares,
        is_uneven=bool(groups.any()),
    )
