"""A variable with its order."""

from functools import cached_property

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles

#: Where one value takes a larger share, the steps between values count in the tails.
STEPPED = 0.05


class Ranking:
    def __init__(self, values: Doubles, order: Array | None = None) -> None:
        self.values = values
        self.order = np.argsort(values) if order is None else order
        self.sorted: Doubles = values[self.order]

    @cached_property
    def starts(self) -> Array:
        """Where each distinct value starts in the order."""
        return np.append(0, np.flatnonzero(self.sorted[1:] != self.sorted[:-1]) + 1)

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts, append=len(self.values))

    @property
    def has_steps(self) -> bool:
        return bool(self.counts.max() > max(1, STEPPED * len(self.values)))

    def fences(self, spans: float) -> tuple[float, float]:
        """They lie so many times the span of all but the extreme 0.2% beyond those."""
        count = len(self.values)
        extreme = round((count - 1) * min(0.1, 0.002 + 2 / count))
        low, high = float(self.sorted[extreme]), float(self.sorted[-1 - extreme])
        reach = spans * (high - low) or np.inf
        return low - reach, high + reach

    def clipped(self, spans: float) -> Doubles:
        return self.values.clip(*self.fences(spans))

    def normal_scores(self) -> Doubles:
        """Of the mid-ranks."""
        count = len(self.values)
        scores = np.empty(count)
        scores[self.order] = core.normal_scores(
            2 * self.starts + self.counts - count, count
        ).repeat(self.counts)
        return scores

    def commonest_step(self) -> Array:
        """A sample with the commonest value, and one with the nearest other."""
        mode = self.counts.argmax()
        gaps = np.abs(self.sorted[self.starts] - self.sorted[self.starts[mode]])
        gaps[mode] = np.inf
        return np.asarray(self.order[self.starts[[mode, gaps.argmin()]]])
