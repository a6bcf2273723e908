"""The matrix -d^exponent / 2, tile by tile. Once centred, it holds the rows' inner products."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._runtime.options import Array, Doubles
from .._runtime.threads import thread_map
from .layout import Layout

#: Gives the distances between two sets of rows, by their numbers.
Distances: TypeAlias = Callable[[Array, Array], Array]
Result = TypeVar("Result")

#: Up to so many rows the tiles are kept, in 36 MB at most.
STORED_ROWS = 2896
#: The width of a tile, in bands.
WIDTH = 4
#: Threads are not worth starting to make so few tiles, or for so few passes over kept ones.
FEW_TILES, FEW_PASSES = 8, 64


class Tile(NamedTuple):
    """On the diagonal, or above it and standing for its mirror image too."""

    rows: slice
    columns: slice
    values: Doubles

    @property
    def on_diagonal(self) -> bool:
        return self.rows == self.columns


class Gram:
    """`block(rows, columns)` gives entries, by the rows' numbers before the layout's order.

    `finish` may change each tile of them in place.
    """

    def __init__(
        self,
        block: Distances,
        layout: Layout,
        threads: int = 1,
        finish: Callable[[Doubles], None] = lambda values: None,
    ) -> None:
        self._block, self.layout, self._finish = block, layout, finish
        bands = layout.bands
        self._places = [[band, band] for band in bands]
        for k, band in enumerate(bands):
            for left in range(k + 1, len(bands), WIDTH):
                self._places.append([band, *bands[left : left + WIDTH]])
        self._threads = min(threads, len(self._places))
        self._stored: list[Tile] = []
        if layout.n <= STORED_ROWS:
            # One block gets large pages, and so spares most of the page faults.
            ends = np.cumsum(
                [(r.stop - r.start) * (c[-1].stop - c[0].start) for r, *c in self._places]
            )
            rooms = zip(self._places, np.split(np.empty(ends[-1]), ends[:-1]), strict=True)
            with thread_map(threads if len(ends) > FEW_TILES else 1) as each:
                self._stored = list(each(lambda pair: self._tile(*pair), rooms))

    def _tile(self, place: list[slice], room: Doubles | None = None) -> Tile:
        order, (rows, *bands) = self.layout.order, place
        columns = slice(bands[0].start, bands[-1].stop)
        shape = rows.stop - rows.start, columns.stop - columns.start
        values = np.empty(shape) if room is None else room.reshape(shape)
        np.concatenate([self._block(order[rows], order[band]) for band in bands], 1, values)
        self._finish(values)
        return Tile(rows, columns, values)

    def map(
        self, work: Callable[[Tile], Result], *, count: int | None = None, passes: int = 1
    ) -> Iterator[Result]:
        """For each tile or the first `count`, in order. The work takes so many `passes` over it."""

        def on(k: int) -> Result:
            return work(self._stored[k] if self._stored else self._tile(self._places[k]))

        is_brief = self._stored and passes < FEW_PASSES
        with thread_map(1 if is_brief else self._threads) as each:
            yield from each(on, range(count or len(self._places)))

    def centred(self, tile: Tile) -> Doubles:
        """Within the small strata, on both sides."""
        centred = self.layout.centred
        return centred(centred(tile.values, tile.rows).T, tile.columns).T

    @cached_property
    def diagonal(self) -> Doubles:
        """Once centred within the small strata."""
        parts = self.map(
            lambda tile: self.centred(tile).diagonal().copy(), count=len(self.layout.bands)
        )
        return np.concatenate(list(parts))

    def times(self, vectors: Doubles) -> Doubles:
        def parts(tile: Tile) -> list[tuple[slice, Doubles]]:
            sides = (tile.rows, tile.values, tile.columns), (tile.columns, tile.values.T, tile.rows)
            return [(to, own @ vectors[of]) for to, own, of in sides[: 2 - tile.on_diagonal]]

        product = np.zeros_like(vectors)
        for rows, part in chain.from_iterable(self.map(parts)):
            product[rows] += part
        return product


def gram_of(
    distances: Distances, exponent: float, layout: Layout, threads: int
) -> tuple[Gram, float]:
    """In a unit in which no power overflows, and what an entry of 1 stands for."""
    first = distances(np.zeros(1, np.intp), np.arange(layout.n))
    unit = float(np.ldexp(1.0, np.frexp(float(first.max()))[1]))

    def finish(values: Doubles) -> None:
        values *= 1 / unit
        if exponent != 1:
            # Rounding may leave a distance below 0.
            values = values if exponent == 2 else np.abs(values, out=values)
            values **= exponent
        values *= -0.5

    with np.errstate(over="ignore"):
        scale = float(np.float64(unit) ** exponent)
    if not 0 < scale < np.inf:
        raise OverflowError(f"distances near {unit:.0e} have sums of squares beyond float64")
    return Gram(distances, layout, threads, finish), scale
