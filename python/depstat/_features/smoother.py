"""Removing from features what the confounders say of them.

The basis is made orthonormal, family after family, so a fit only shrinks coordinates, and each
family gets its own ridge penalty for each feature. What a fit misses in both x and y looks like
dependence, while too close a fit only costs rows. So the penalties are kept low.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .._runtime.threads import thread_map
from .basis import Basis
from .level_curves import LevelCurves
from .linear import Groups, blocks, products, whitening
from .ranks import normal_scores

#: The likeliest penalty is divided by this.
UNDERSMOOTHING = 8
#: A family always gets about one degree of freedom for so many rows.
AMPLE = 50
#: Rows far out make that chance share larger than their number does.
LEAK = 4
#: The basis and the levels' curves are fitted in turn, so many times.
ROUNDS = 2
#: A link is a sum of rounded hinges, at so many times the normal scores.
MOST_KNOTS, REACH, ROUNDING = 12, 1.6, 0.15
#: A larger basis is computed anew in each pass.
STORED_CELLS = 2**25
#: Threads share the rows in parts of this size.
PART = 2**13


class Smoother:
    def __init__(
        self,
        numbers: Doubles,
        ordered: Doubles,
        indicators: list[Array],
        groups: Groups,
        threads: int = 1,
    ) -> None:
        """`ordered` holds the sorted `numbers`. Each of the `groups` gets a mean of its own."""
        self.groups, self.count = groups, len(groups.codes)
        self._basis = basis = Basis(numbers, ordered, indicators, self.count - len(groups))
        self._parts = blocks(self.count, PART)
        self._threads = min(threads or core.default_threads(), len(self._parts))
        self._stored: dict[int, core.Basis] = {}
        linear = groups.centred(basis.linear)
        squares = np.einsum("ij,ij->i", basis.linear, basis.linear)
        self.linear = whitening(linear @ linear.T, squares) @ linear if len(linear) else linear

        def moments(rows: slice, part: "core.Basis") -> tuple[Array, Doubles, Doubles]:
            present, codes = np.unique(groups.codes[rows], return_inverse=True)
            own = np.zeros((len(present), basis.size)), np.zeros((basis.size, basis.size))
            part.add_moments(codes, *own)
            return present, *own

        gram, sums = np.zeros((basis.size, basis.size)), np.zeros((len(groups), basis.size))
        for present, own_sums, own_gram in self._each(moments):
            sums[present] += own_sums
            gram += own_gram
        gram = (np.tril(gram) + np.tril(gram, -1).T)[np.ix_(basis.places, basis.places)]
        sums = sums[:, basis.places]
        self._orthonormalise(gram - sums.T / groups.sizes @ sums, gram.diagonal())
        # From here on, the functions are in the core's order.
        self._whitening: Doubles = self._whitening[:, np.argsort(basis.places)]

    def _each(self, work: Callable[[slice, "core.Basis"], Any]) -> Iterator[Any]:
        def on(rows: slice) -> Any:
            part = self._stored.get(rows.start) or self._basis.at(rows)
            if self._basis.size * self.count <= STORED_CELLS:
                self._stored[rows.start] = part
            return work(rows, part)

        with thread_map(self._threads) as each:
            yield from each(on, self._parts)

    def _orthonormalise(self, gram: Doubles, squares: Doubles) -> None:
        self._whitening = np.empty((0, len(gram)))
        #: Each family's coordinates, and their expected variances over some penalties.
        self._families: list[tuple[slice, Doubles | None]] = []
        end = 0
        for k, prior in enumerate(self._basis.priors):
            own, end = slice(end, end + len(prior)), end + len(prior)
            if not len(prior):
                continue
            along = gram[own] @ self._whitening.T
            left = gram[own, own] - along @ along.T
            # Weaker directions are lost in the rounding of float32.
            if not len(white := whitening(left, squares[own], 2e-5)):
                continue
            loadings = white @ left @ prior
            variances, rotation = core.eigensystem(loadings @ loadings.T)
            white = rotation @ white
            rows = -white @ along @ self._whitening
            rows[:, own] += white
            variances = variances.clip(1e-14 * variances[0])
            ample = self.count // AMPLE
            ratios = None
            if k and ample < len(variances):
                most = UNDERSMOOTHING * variances[ample]
                ratios = variances / np.geomspace(most, variances[-1] / 1e3, 24)[:, None]
            start = len(self._whitening)
            self._families.append((slice(start, start + len(rows)), ratios))
            self._whitening = np.vstack([self._whitening, rows])

    def coordinates(self, rows: Array) -> Doubles:
        """Of centred rows."""
        flat = rows.reshape(-1, self.count)

        def sums(own: slice, part: "core.Basis") -> Doubles:
            part.add_products(flat[:, own], found := np.zeros((self._basis.size, len(flat))))
            return found

        found: Doubles = np.transpose(sum(self._each(sums))) @ self._whitening.T
        return found.reshape(*rows.shape[:-1], len(self._whitening))

    def shares(self, rows: Array, coordinates: Doubles) -> Doubles:
        """How much of each coordinate enters the fit."""
        total, squares = np.einsum("...j,...j", rows, rows).astype(np.float64), coordinates**2
        noise = np.maximum(total - squares.sum(axis=-1), 1e-7 * total + 1e-300)
        squares *= (self.count - len(self.groups) - len(self._whitening)) / noise[..., None]
        shares = np.ones_like(squares)
        leak = np.zeros_like(squares[..., :1])
        for own, ratios in reversed(self._families):
            part = squares[..., own]
            if ratios is not None:
                deviances = part @ (1 / (1 + ratios.T)) + np.log1p(ratios).sum(axis=1)
                signal = ratios[deviances.argmin(-1)] + leak
                shares[..., own] = 1 - 1 / (1 + UNDERSMOOTHING * signal)
            # By chance, a later family's signal lies partly along the earlier ones' coordinates.
            size = part.shape[-1]
            excess = part.sum(axis=-1, keepdims=True) - size - np.sqrt(2 * size)
            leak += LEAK * excess.clip(0) / self.count
        return shares

    def less(self, rows: Array, coordinates: Doubles) -> Array:
        """It overwrites `rows`."""
        flat = rows.reshape(-1, self.count)
        slopes = self._whitening.T @ coordinates.reshape(len(flat), -1).T
        list(self._each(lambda own, part: part.subtract(slopes, flat[:, own])))
        return self.groups.centred(flat.reshape(rows.shape), overwrite=True)


def _scaled(rows: Array) -> Array:
    return np.asarray(rows / (rows.std(axis=1, keepdims=True) + 1e-300), np.float32)


class Fit:
    """Regressions for some variables, each with a spline of its own linear prediction as well.

    That link follows a count or a probability where there are too many confounders for the basis.
    """

    def __init__(self, smoother: Smoother, values: Array) -> None:
        """`values` has a row for each variable."""
        self._smoother, self._links, self._curves = smoother, None, None
        self._along: Doubles | None = None
        #: For each variable, the most degrees of freedom that one of its fits has taken.
        self.spent = np.zeros(len(values))
        groups, linear = smoother.groups, smoother.linear
        #: Within the groups.
        self.predictions = groups.centred(values) @ linear.T @ linear
        index = _scaled(self.predictions)
        indexes = [index] if len(linear) > 1 else []
        if len(groups) > 1 and len(linear):
            self._curves = LevelCurves(groups, linear, index)
            means = groups.means(values).take(groups.codes, axis=1)
            indexes.append(_scaled(self.predictions + means - values.mean(axis=1, keepdims=True)))
        if indexes and smoother.count >= 60:
            count = min(int(smoother.count**0.28), MOST_KNOTS)
            knots = REACH * normal_scores(max(4, count)).astype(np.float32)
            links = np.hstack([own[:, None] - knots[:, None] for own in indexes])
            links = np.sqrt(np.square(links, out=links) + np.float32(ROUNDING), out=links)
            links = groups.centred(links, overwrite=True)
            self._links = links, products(links, links)

    def residuals(self, rows: Array) -> Array:
        """Of shape (variables, features, n)."""
        for _ in range(ROUNDS if self._curves else 1):
            rows = self._round(rows)
        return rows

    def _round(self, rows: Array) -> Array:
        smoother = self._smoother
        rows = smoother.groups.centred(np.ascontiguousarray(rows, np.float32))
        if self._links is None or self._along is not None:
            coordinates = smoother.coordinates(rows)
        else:
            # The links share the first pass over the basis.
            both = smoother.coordinates(np.concatenate([rows, self._links[0]], axis=1))
            coordinates, self._along = np.split(both, [rows.shape[1]], axis=1)
        shares = smoother.shares(rows, coordinates)
        spent = len(smoother.groups) + (shares * (2 - shares)).sum(axis=-1).max(axis=-1)
        if self._links is not None and (along := self._along) is not None:
            links, gram = self._links
            shrunk = along[:, None] * shares[:, :, None]
            ridge = 1e-4 * np.eye(links.shape[1]) * (gram + 1)
            left = (gram + ridge)[:, None] - shrunk @ along.swapaxes(1, 2)[:, None]
            right = products(rows, links)[..., None] - shrunk @ coordinates[..., None]
            slopes = np.linalg.solve(left, right)[..., 0]
            rows -= slopes.astype(np.float32) @ links
            coordinates -= slopes @ along
            spent += links.shape[1]
        rows = smoother.less(rows, shares * coordinates)
        if self._curves:
            rows = self._curves.less(rows)
            spent += self._curves.spent * (1 - (spent - len(smoother.groups)) / smoother.count)
        self.spent = np.maximum(self.spent, spent)
        return rows

    def studentised(self, residuals: Array) -> Array:
        return self._curves.studentised(residuals) if self._curves else residuals
