"""The statistics of an effect when the residuals of its null model are permuted.

With the effect's basis Q, A = Q Q' and the residuals' inner products g, the sum of squares is
Σ A_ij g_ij. Permuting the rows of Q is the same as permuting the residuals (Freedman and Lane).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from .._features.linear import Groups
from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .residuals import PairResiduals, Residuals, reciprocal

#: Statistics are of the order of 1. Float32 decides those farther than NEAR from the observed.
NEAR, TIE = 1e-3, 1e-9

#: Those of which a permutation needs quadratic forms, in g and in its squares.
Vectors: TypeAlias = tuple[Doubles, Doubles]


def permutations(strata: Groups, count: int, rng: "np.random.Generator") -> Array:
    """Within the strata, as rows."""
    orders = core.shuffled_runs(strata.sizes, count, int(rng.integers(2**63)))
    if len(strata) == 1:
        return orders
    return np.asarray(strata.order[orders].take(np.argsort(strata.order), axis=1))


def least_p(effect: Doubles, strata: Groups) -> float:
    """The share of permutations that leave an effect as it is, and so reach any statistic."""
    levels = Groups(len(effect), np.vstack([strata.codes, effect.T.round(9)]))
    within, every = (sum(map(math.lgamma, own.sizes + 1)) for own in (levels, strata))
    if every - within > math.log(1e4):
        return math.exp(within - every)
    # Levels of one size may also change places. These draws meet every way in which a few can.
    count = round(math.exp(every - within))
    orders = permutations(strata, min(20 * count, 5000), np.random.default_rng(0))
    is_kept = np.square(effect.T @ effect[orders]).sum(axis=(1, 2)) > effect.shape[1] - TIE
    return max(len(np.unique(levels.codes[orders[is_kept]], axis=0)), 1) / count


def _moved(vectors: Doubles, orders: Array, dtype: type, scales: Doubles | None) -> Array:
    stack: Array = vectors.astype(dtype).take(orders, axis=1).reshape(-1, orders.shape[1])
    if scales is not None:
        stack *= scales.astype(dtype)
    return stack


def _forms(
    residuals: Residuals, vectors: Vectors, orders: Array, dtype: type, scales: Doubles | None
) -> list[Array]:
    """A row for each vector, and a column for each permutation."""
    each = zip(vectors, (scales, None if scales is None else scales**2), strict=True)
    stacks = (_moved(own, orders, dtype, factors) for own, factors in each)
    return [forms.reshape(-1, len(orders)) for forms in residuals.forms(*stacks)]


class LoneFactor:
    """There A_ij is 1 / size within a level, less 1 / n, so the levels' number costs nothing."""

    def __init__(self, residuals: PairResiduals, levels: Groups, spreads: Doubles) -> None:
        n, shares, squares = len(spreads), 1 / levels.sizes, spreads[levels.firsts] ** 2
        self._residuals, self._codes = residuals, levels.codes.astype(np.int16)
        self._weights = np.array([squares * shares, squares**2 * shares * (shares - 2 / n)])
        self._rest = spreads[None] / np.sqrt(n), spreads[None] ** 2 / n
        #: Then no permutation changes the forms of the rest.
        self._is_even = not np.ptp(spreads)
        self._latest: list[Array] = []

    @classmethod
    def of(cls, residuals: Residuals, effect: Doubles, spreads: Doubles) -> "LoneFactor | None":
        layout, df = residuals.layout, effect.shape[1]
        is_alone = residuals.basis.shape[1] == 1 and not layout.shares.any()
        if not (is_alone and isinstance(residuals, PairResiduals)):
            return None
        levels = Groups(layout.n, (effect @ np.cos(np.arange(df))).round(9)[None])
        has_level_spreads = np.allclose(spreads[levels.firsts][levels.codes], spreads, 1e-9, 0)
        return (
            cls(residuals, levels, spreads) if len(levels) == df + 1 and has_level_spreads else None
        )

    def forms(self, orders: Array, scales: Doubles | None) -> list[Array]:
        """The sums of `_forms` over the vectors. Without `scales`, only of the linear ones."""
        labels = np.ascontiguousarray(self._codes.take(orders).T)
        if scales is None:
            return [self._residuals.within(labels, self._weights[:1], None)]
        within = self._residuals.within(labels, self._weights, scales)
        if not (self._is_even and self._latest):
            moves = orders[:1] if self._is_even else orders
            self._latest = _forms(self._residuals, self._rest, moves, np.float32, scales)
        return [within[:1] - self._latest[0], within[1:] + self._latest[1]]


class Statistic(ABC):
    observed: float

    def __init__(self, residuals: Residuals, vectors: Vectors, factor: LoneFactor | None) -> None:
        self.residuals, self._vectors, self._factor = residuals, vectors, factor

    @abstractmethod
    def under(self, orders: Array, dtype: type = np.float64) -> Doubles: ...

    def _forms(self, orders: Array, dtype: type, scales: Doubles | None) -> list[Array]:
        if self._factor is not None and dtype is np.float32:
            return self._factor.forms(orders, scales)
        return _forms(self.residuals, self._vectors, orders, dtype, scales)

    def reaches(self, count: int, rng: "np.random.Generator") -> Iterator[Array]:
        """Whether each of so many random permutations does, in batches that grow."""
        layout, size = self.residuals.layout, 256
        width = 1 if self._factor else sum(map(len, self._vectors))
        most = max(1, max(2**21 // layout.n, 512) // width)
        while count:
            orders = permutations(layout.strata, min(size, most, count), rng)
            unit = 1 + abs(self.observed)
            gaps = (self.under(orders, np.float32) - self.observed) / unit
            if (doubtful := ~(np.abs(gaps) > NEAR)).any():
                gaps[doubtful] = (self.under(orders[doubtful]) - self.observed) / unit
            yield gaps >= -TIE
            count, size = count - len(orders), 4 * size


class PseudoF(Statistic):
    """The effect's sum of squares over the full model's residual one, which F rises with."""

    def __init__(self, residuals: Residuals, effect: Doubles, free: Doubles) -> None:
        """`free` is a basis for the rest of the null model, less the strata."""
        linear, self._df = np.vstack([effect.T, free.T]), effect.shape[1]
        factor = LoneFactor.of(residuals, effect, np.ones(len(effect)))
        super().__init__(residuals, (linear, linear[:0]), factor)
        self.observed = float(self.under(np.arange(len(effect))[None])[0])

    def under(self, orders: Array, dtype: type = np.float64) -> Doubles:
        forms, total = self._forms(orders, dtype, None)[0], self.residuals.diagonal.sum()
        left = (total - forms.sum(axis=0)).clip(1e-12 * total) / self.residuals.freedom.sum()
        return np.asarray(forms[: self._df].sum(axis=0) / self._df / left)


def square_factors(effect: Doubles) -> Doubles:
    """Rows w with Σ w_i w_j = A_ij²: exactly for a factor alone or up to 3 columns, else nearly."""
    n, df = effect.shape
    probes = np.random.default_rng(0).normal(size=(min(df * (df + 1) // 2, 2 * df + 2), n))
    for _ in range(2):
        probes = np.linalg.qr(probes.T)[0].T
        images = [((effect @ ((effect.T * p) @ effect)) * effect).sum(axis=1) for p in probes]
        inner, probes = probes @ np.transpose(images), np.array(images)
    values, vectors = np.linalg.eigh(inner)
    kept = values > 1e-9 * values[-1]
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ probes)


class Studentised(Statistic):
    """The sum of squares less Σ A_ii σ_i², over the root of 2 Σ A_ij² g_ij² for i ≠ j.

    Those are its mean and variance when each row has a spread of its own. Residuals are first
    scaled to undo their leverage, but for that of the strata, which permutations keep. A residual
    that moves to another row takes on that row's entry of `spreads` in place of its own.
    """

    def __init__(self, residuals: Residuals, effect: Doubles, spreads: Doubles | None) -> None:
        # Keeps rounding from passing for a result where all the products vanish.
        self._least = (1e-4 * np.abs(residuals.diagonal).mean()) ** 2
        if spreads is not None:
            assert isinstance(residuals, PairResiduals)
            # Or the fit would follow the noisy rows, and hide their variance.
            residuals = residuals.weighted(spreads**-2)
        residuals = residuals.hollowed()
        strata, inverse = residuals.layout.strata, reciprocal(residuals.freedom)
        spreads = np.ones(len(effect)) if spreads is None else spreads
        self._scales = np.sqrt((1 - 1 / strata.sizes)[strata.codes] * inverse) / spreads
        self._variances = residuals.diagonal * inverse / spreads**2
        linear, squared = effect.T * spreads, square_factors(effect) * spreads**2
        super().__init__(residuals, (linear, squared), LoneFactor.of(residuals, effect, spreads))
        self._leverages = np.square(linear).sum(axis=0)
        forms = residuals.forms(effect.T, squared * self._scales**2)
        self.observed = float(self._ratio(*forms, self._leverages))

    def _ratio(self, linear: Array, squared: Array, leverages: Doubles) -> Doubles:
        excess = linear.sum(axis=0) - leverages @ self._variances
        return np.asarray(excess / np.sqrt(2 * squared.sum(axis=0).clip(0) + self._least))

    def under(self, orders: Array, dtype: type = np.float64) -> Doubles:
        linear, squared = self._forms(orders, dtype, self._scales)
        return self._ratio(linear, squared, self._leverages.take(orders))


def monte_carlo(batches: Iterator[Array], enough: float = math.inf) -> tuple[float, int]:
    """The p-value, and how many resamples reached the observed statistic.

    It stops at `enough` of those, as Besag and Clifford do.
    """
    reached = drawn = 0
    for batch in batches:
        if reached + len(hits := np.flatnonzero(batch)) >= enough:
            return enough / (drawn + int(hits[int(enough) - reached - 1]) + 1), int(enough)
        reached, drawn = reached + len(hits), drawn + len(batch)
    return (reached + 1) / (drawn + 1), reached
