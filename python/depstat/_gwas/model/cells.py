"""Groups of samples whose traits may be permuted, cut into cells of nearly equal features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._runtime.options import Array, Doubles
from .design import Design, quantiles


@dataclass(frozen=True)
class Cells:
    of_sample: Array
    #: These have an entry for each cell.
    groups: Array
    sizes: Doubles
    #: A row for each feature.
    means: Doubles
    #: For a trait with ties, each feature's change from the commonest value to the nearest.
    steps: Doubles


def combined(codes: Array, *others: Array) -> Array:
    """Numbers the combinations of some integers that occur, in order."""
    for other in others:
        least = other.min()
        codes = codes * (int(other.max() - least) + 1) + (other - least).astype(np.intp)
        if codes.max() < 16 * len(codes):
            codes = np.cumsum(np.bincount(codes) > 0)[codes] - 1
        else:
            codes = np.unique(codes, return_inverse=True)[1]
    return codes


def groups_of(design: Design, predictions: Iterable[Doubles]) -> Array:
    """Each stratum's minorities, and the rest cut at each prediction's whole numbers.

    A prediction's last percent on either side makes no group of its own.
    """
    cuts = (np.rint(row.clip(*quantiles(row, [0.01, 0.99]))) for row in predictions)
    is_usual = design.minorities == 0
    return combined(design.strata, design.minorities, *(cut * is_usual for cut in cuts))


def observed(
    groups: Array, bins: Sequence[Array], rows: Iterable[Doubles], steps: Doubles
) -> Cells:
    cells = combined(groups, *bins)
    sizes = np.bincount(cells).astype(np.float64)
    owners = np.empty(len(sizes), np.intp)
    owners[cells] = groups
    return Cells(
        cells, owners, sizes, np.array([np.bincount(cells, row) for row in rows]) / sizes, steps
    )


def expected(strata: Array, cases: Doubles, risks: Doubles) -> Cells:
    """The controls and cases that groups of like risk expect. Their own counts are too noisy."""
    groups = combined(strata, np.rint(2 * np.log(risks / (1 - risks))))
    sizes = np.bincount(groups)
    means = np.bincount(groups, risks) / sizes
    return Cells(
        2 * groups + cases.astype(np.intp),
        np.arange(len(sizes)).repeat(2),
        np.column_stack([sizes * (1 - means), sizes * means]).ravel(),
        np.column_stack([-means, 1 - means]).reshape(1, -1),
        np.ones(1),
    )
