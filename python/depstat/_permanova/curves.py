"""Columns that let the response bend along each number of a model, in the tests alone.

Distances are seldom linear in a number, and a term that is related to it would take the credit.
"""

import numpy as np

from .._features.linear import Groups
from .._runtime.options import Doubles
from .model import ALIASED, Term, beyond, unit_columns

#: A curve has about n to this power of knots, if so many rows remain for each column of the model
#: (the curved cases of benchmarks/permanova_calibration.py).
GROWTH, ROWS_PER_COLUMN = 0.3, 5
MOST_KNOTS = 100
#: The share of rows beyond each outer knot.
EDGE = 0.01
#: A number of which a curve leaves a smaller share is a function of the same variable, as z² is.
LEAST_LEFT = 0.25


def _is_number(term: Term) -> bool:
    return not term.is_interaction and len(np.unique(term.columns[:, 0])) > 2


def _curve(line: Doubles, knots: int) -> Doubles:
    """A basis for what a natural cubic spline adds to the line: a column for each inner knot."""
    places = np.unique(np.quantile(line, np.linspace(EDGE, 1 - EDGE, knots + 2)))
    cubes = (line - places).clip(0) ** 3
    bends = (cubes[:, :-1] - cubes[:, -1:]) / (places[-1] - places[:-1])
    return beyond(line, unit_columns(bends[:, :-1] - bends[:, -1:]))


def _takes_up(line: Doubles, curve: Doubles, block: Doubles, is_number: bool) -> bool:
    """Whether the curve would leave too little of another term to test."""
    whole = np.vdot(block, block) - np.square(line.T @ block).sum()
    left = whole - np.square(curve.T @ block).sum()
    return bool(whole > ALIASED and left < (LEAST_LEFT if is_number else ALIASED) * whole)


def curves_of(
    terms: list[Term], strata: Groups, clusters: Groups | None, marginal: bool
) -> dict[int, Doubles]:
    """For each slope that another term is measured after, unless the model bends it already."""
    if not terms[1:]:
        return {}
    numbers = [_is_number(term) for term in terms]
    earlier = range(len(terms) - (not marginal))
    if not (slopes := [k for k in earlier if numbers[k] and terms[k].columns.shape[1] == 1]):
        return {}
    blocks, curves = [unit_columns(term.columns) for term in terms], {}
    width = 1 + sum(block.shape[1] for block in blocks)
    for k in slopes:
        line, rows = blocks[k], len(strata.codes) - len(strata) + 1
        if clusters is not None and clusters.determine(line.T).all():
            rows = min(rows, len(clusters))
        room = min(rows // ROWS_PER_COLUMN - width, MOST_KNOTS) // len(slopes)
        curve = _curve(line, max(min(round(rows**GROWTH), room), 0))
        others = (pair for j, pair in enumerate(zip(blocks, numbers, strict=True)) if j != k)
        if curve.size and not any(_takes_up(line, curve, *other) for other in others):
            curves[k] = curve
    return curves
