"""The functions of the confounders on which features are regressed.

They come in families: the confounders themselves, a cubic spline of each, their products in pairs,
and Gaussian bumps about some of the rows. The families grow with n, up to a third of it.
"""

from functools import cached_property

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .ranks import normal_scores

MOST_PRODUCTS = 200
#: Numbers that repeat may be codes, as of batches. So many of them in all get a knot each.
MOST_CODES = 240
ROWS_PER_CODE = 4


def _knots(ordered: Doubles, count: int) -> Doubles:
    """At evenly spaced normal scores, so that the tails get their share."""
    scores = normal_scores(len(ordered))
    reach = scores[-min(5, len(scores) // 2)]
    inner = ordered[np.searchsorted(scores, np.linspace(-reach, reach, count))]
    return np.unique([ordered[0], *inner, ordered[-1]])


def _squeezed(values: Array) -> Array:
    """3 arcsinh(values / 3), which brings far rows near. NumPy's arcsinh is not vectorised."""
    thirds = np.abs(values / 3)
    return np.asarray(np.copysign(3 * np.log(thirds + np.sqrt(thirds**2 + 1)), values))


class Basis:
    def __init__(
        self, numbers: Doubles, ordered: Doubles, indicators: list[Array], rows: int
    ) -> None:
        """`numbers` are centred and scaled. `rows` is how many are free to be spent."""
        self.linear = np.ascontiguousarray(np.vstack([numbers, *indicators]))
        owners = np.repeat(
            np.arange(len(numbers) + len(indicators)),
            np.array([1] * len(numbers) + [len(levels) for levels in indicators], np.intp),
        )
        room = rows // 3 - len(self.linear)

        distinct = 1 + np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1)
        curved = np.flatnonzero(distinct > 2)
        width = max(len(curved), 1)
        each = min(int(2.5 * rows ** (1 / 3)), max(8, 80 // width), 3 * room // (4 * width) - 3)
        fewest = curved[np.argsort(distinct[curved], kind="stable")]
        coded = fewest[np.cumsum(distinct[fewest]) <= min(MOST_CODES, rows // ROWS_PER_CODE)]
        smooth = np.setdiff1d(curved if each >= 0 else coded, coded)
        self._curved = np.append(coded, smooth)
        places = [*map(np.unique, ordered[coded]), *(_knots(ordered[k], each) for k in smooth)]
        # The ends count four times.
        self._knots = [np.pad(knots, 3, "edge") for knots in places]
        sizes = [len(knots) - 4 for knots in self._knots]
        room -= sum(sizes)

        pairs = np.argwhere(owners[:, None] < owners)
        self._pairs = pairs if len(pairs) <= min(room + rows // 8, MOST_PRODUCTS) else pairs[:0]
        room -= len(self._pairs)

        bumps = min(room, 40 + rows // 12, max(80, 240 // max(len(self.linear), 1)))
        self._centres = self._choose_centres(bumps if len(pairs) and bumps >= 4 else 0)

        # A spline's coefficients are taken to bend at random.
        column = np.repeat(np.arange(len(smooth)), sizes[len(coded) :])
        place = np.arange(len(column))
        bends = np.abs(place - place[:, None]) * (column == column[:, None])
        # The first family is never shrunk, so the splines of codes join it.
        first = np.eye(len(self.linear) + sum(sizes[: len(coded)]))
        #: For each family, the root of the covariance that its coefficients are expected to have.
        self.priors = [first, bends, *map(np.eye, self._other_sizes())]
        self.size = sum(map(len, self.priors))

    def _other_sizes(self) -> tuple[int, int]:
        return len(self._pairs), len(self._centres)

    def _choose_centres(self, count: int) -> Array:
        """Each bump's exponent, as weights of a row's coordinates, its squared length, and 1."""
        if not count:
            return np.empty((0, len(self.linear) + 2), np.float32)
        # Evenly along an arbitrary direction, so that the order of the rows changes nothing.
        order = np.argsort(np.cos(np.arange(1, len(self.linear) + 1)) @ self.linear)
        chosen = order[np.linspace(0, len(order) - 1, count + 2).astype(np.intp)[1:-1]]
        centres = np.unique(_squeezed(self.linear[:, chosen].T), axis=0)
        # With more rows, a misfit in the tails comes to matter.
        centres *= 1 + max(0, np.log10(len(order) / 1000)) / (2 * len(self.linear))
        squares = np.square(centres).sum(axis=1)
        gaps = squares + squares[:, None] - 2 * centres @ centres.T
        scale = 4 * np.sort(gaps)[:, min(3, len(gaps) - 1)].mean() + 1e-3
        weights = np.column_stack([2 * centres, -np.ones(len(centres)), -squares])
        return np.asarray(weights / scale, np.float32)

    @cached_property
    def places(self) -> Array:
        """Where the core has each function. It puts the bumps first, and the splines last."""
        products, bumps = self._other_sizes()
        ends = np.cumsum([bumps, len(self.linear), products])
        parts = np.split(np.arange(self.size), ends)
        return np.concatenate([parts[k] for k in (1, 3, 2, 0)])

    def at(self, rows: slice) -> "core.Basis":
        linear = self.linear[:, rows]
        near = _squeezed(linear[: len(linear) * bool(len(self._centres))].astype(np.float32))
        rest = np.einsum("ij,ij->j", near, near), np.ones(linear.shape[1], np.float32)
        terms = (
            [each.tolist() for each in self._knots],
            self._pairs.tolist(),
            self._centres.tolist(),
        )
        return core.Basis(linear, np.vstack([near, *rest]), self._curved.tolist(), *terms)
