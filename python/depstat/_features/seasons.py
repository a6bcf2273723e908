"""The seasons of the calendar, which need not be smooth or keep to a fixed number of steps."""

import numpy as np

from .._runtime.options import Array, Doubles
from .linear import Groups, whitening

#: NumPy's units of a season and of its cycle. The hour of the week and the day of the year follow
#: the cheaper fits that they refine.
CYCLES = ("h", "D"), ("D", "W"), ("h", "W"), ("D", "M"), ("M", "Y"), ("D", "Y")
#: Beside a mean for each season, so many waves follow what changes within the seasons.
HARMONICS = 3
#: A series repeats a cycle if its chi-square is so many deviations above the mean.
DEVIATIONS = 3


class Seasons:
    """Of one cycle, such as the months of the year. A spell is one season of one cycle."""

    def __init__(self, dates: Array, unit: str, cycle: str) -> None:
        self._dates, self._cycle = dates, f"M8[{cycle}]"
        spells = dates.astype(f"M8[{unit}]")
        self._starts = np.flatnonzero(np.append(True, spells[1:] != spells[:-1]))
        self._sizes, spells = np.diff(self._starts, append=len(dates)), spells[self._starts]
        cycles = spells.astype(self._cycle)
        # Counted from its month, a day of the year is the same in leap years.
        origins = spells.astype("M8[M]") if cycle == "Y" else cycles
        self._seasons = Groups(
            len(spells), np.array([d.astype(np.intp) for d in (spells - origins, origins - cycles)])
        )
        #: Whether the dates have several seasons in a cycle, and come back to them.
        self.recur = len(spells) >= max(2 * len(self._seasons), 1.5 * len(np.unique(cycles)))

    def _means(self, values: Array) -> Doubles:
        return np.asarray(np.add.reduceat(values, self._starts, -1, np.float64) / self._sizes)

    def _unexplained(self, spells: Doubles) -> Doubles:
        left = np.square(self._seasons.centred(spells)).mean(axis=-1)
        return np.asarray((left + 1e-12) / (spells.var(axis=-1) + 1e-12))

    def determine(self, values: Array) -> Array:
        """Which variables are functions of the season, by their features."""
        return np.asarray(self._unexplained(self._means(values[:, 0])) < 1e-6)

    def show_in(self, values: Array) -> Array:
        """Which variables repeat the cycle in their level or spread.

        It is an analysis of the variance of the spells' means, less the persistence of their noise.
        """
        spells = self._means(values[:, :2])
        noise = self._seasons.centred(spells)
        rho = (noise[..., 1:] * noise[..., :-1]).sum(axis=-1) / ((noise**2).sum(axis=-1) + 1e-30)
        steps = spells - rho[..., None] * np.dstack([spells[..., :1], spells[..., :-1]])
        left = self._unexplained(steps).min(axis=1)
        degrees = len(self._seasons) - 1
        chi_square = -(len(self._starts) - degrees / 2 - 2) * np.log(left)
        return np.asarray(chi_square > degrees + DEVIATIONS * np.sqrt(2 * degrees))

    def cleared(self, values: Array) -> tuple[Array, int]:
        """Less their fit on the seasons, and the number of its terms."""
        seasons = Groups(len(self._dates), self._seasons.codes.repeat(self._sizes)[None])
        cycles = self._dates.astype(self._cycle)
        lengths = (cycles + 1).astype(self._dates.dtype) - cycles
        angles = np.outer(np.arange(HARMONICS) + 1, 2 * np.pi * ((self._dates - cycles) / lengths))
        waves = seasons.centred(np.vstack([np.cos(angles), np.sin(angles)]))
        waves = whitening(waves @ waves.T, np.full(len(waves), len(cycles)), 1e-4) @ waves
        values = seasons.centred(values)
        return values - values @ waves.T @ waves, len(seasons) - 1 + len(waves)


def seasons_of(dates: Array) -> tuple[Seasons, ...]:
    """Those that dates in order repeat."""
    return tuple(each for units in CYCLES if (each := Seasons(dates, *units)).recur)
