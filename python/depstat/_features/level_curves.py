"""A curve for each level of a label that has too many for the basis."""

import numpy as np

from .._runtime.options import Array, Doubles
from .linear import Groups

#: A level gets the first, second, third and fourth power from so many rows.
ROWS_FOR_POWER = (3, 8, 20, 50)
#: And a slope on each confounder, if it has so many rows for each.
ROWS_PER_SLOPE = 4
MOST_SLOPES = 20


class LevelCurves:
    """Polynomials in each variable's own linear prediction, and slopes on the confounders.

    A link function bends differently at each level's mean, and bends both variables alike.
    """

    def __init__(self, groups: Groups, linear: Doubles, index: Array) -> None:
        """`index` has a standardised row for each variable."""
        self._groups = groups
        #: Orthonormal within each level, with a row for each variable or one for all.
        self._terms: list[Array] = []
        if 1 < len(linear) <= MOST_SLOPES:
            for row in linear:
                self._add(row[None].astype(np.float32), ROWS_PER_SLOPE * (len(linear) + 1))
        for power, rows in enumerate(ROWS_FOR_POWER, 1):
            self._add(index if power == 1 else np.tanh(index / 2) ** power, rows)
        self._leverage = sum((term**2 for term in self._terms), np.zeros_like(index))
        #: Each variable's degrees of freedom.
        self.spent: Doubles = self._leverage.sum(axis=1, dtype=np.float64)

    def _add(self, term: Array, least: int) -> None:
        groups = self._groups
        if (has_room := groups.sizes >= least).any():
            rest = self.less(groups.centred(term)[:, None])[:, 0]
            squares = groups.sums(rest**2)
            # Less than this is rounding.
            is_new = has_room & (squares > 1e-6 * groups.sums(term**2))
            scales = is_new / np.sqrt(np.where(is_new, squares, 1))
            self._terms.append(rest * scales.astype(np.float32).take(groups.codes, axis=-1))

    def less(self, rows: Array) -> Array:
        """Of shape (variables, features, n). It overwrites them."""
        for term in self._terms:
            slopes = self._groups.sums(rows * term[:, None]).astype(rows.dtype)
            rows -= slopes.take(self._groups.codes, axis=-1) * term[:, None]
        return rows

    def studentised(self, residuals: Array) -> Array:
        """A curve passes near its level's outer rows, which would look like a shared spread."""
        free = (1 - 1 / self._groups.sizes).clip(0.5).astype(np.float32).take(self._groups.codes)
        return np.asarray(residuals / np.sqrt((1 - self._leverage / free).clip(1e-3)))
