"""The matrix -d^exponent / 2, tile by tile. Once centred, it holds the rows' inner products."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import numpy as np

from .._runtime.options import Array, Doubles
from .._runtime.threads import thread_map
from .layout import Layout

#: Gives the distances between two sets of rows, by their numbers.
Distances: TypeAlias = Callable[[Array, Array], Array]

#: Up to so many rows the tiles are kept, in 36 MB at most.
STORED_ROWS = 2896
#: The width of a tile, in bands.
WIDTH = 4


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
        self._block, self.layout, self.threads, self._finish = block, layout, threads, finish
        bands = layout.bands
        self._places = [[band, band] for band in bands]
        for k, band in enumerate(bands):
            for left in range(k + 1, len(bands), WIDTH):
                self._places.append([band, *bands[left : left + WIDTH]])
        self._stored = None
        if layout.n <= STORED_ROWS:
            # One block gets large pages, and so spares most of the page faults.
            ends = np.cumsum(
                [(r.stop - r.start) * (c[-1].stop - c[0].start) for r, *c in self._places]
            )
            self._stored = list(self._made(self._places, np.split(np.empty(ends[-1]), ends[:-1])))

    def _tile(self, place: list[slice], room: Doubles | None) -> Tile:
        order, (rows, *bands) = self.layout.order, place
        columns = slice(bands[0].start, bands[-1].stop)
        shape = rows.stop - rows.start, columns.stop - columns.start
        values = np.empty(shape) if room is None else room.reshape(shape)
        np.concatenate([self._block(order[rows], order[band]) for band in bands], 1, values)
        self._finish(values)
        return Tile(rows, columns, values)

    def _made(self, places: list[list[slice]], rooms: Iterable[Doubles] = ()) -> Iterator[Tile]:
        with thread_map(self.threads if len(places) > 8 else 1) as each:
            yield from each(lambda pair: self._tile(*pair), list(zip_longest(places, rooms)))

    def tiles(self) -> Iterable[Tile]:
        return self._stored or self._made(self._places)

    def centred(self, tile: Tile) -> Doubles:
        """Within the small strata, on both sides."""
        centred = self.layout.centred
        return centred(centred(tile.values, tile.rows).T, tile.columns).T

    @cached_property
    def diagonal(self) -> Doubles:
        """Once centred within the small strata."""
        count = len(self.layout.bands)
        tiles = self._stored[:count] if self._stored else self._made(self._places[:count])
        return np.concatenate([self.centred(tile).diagonal().copy() for tile in tiles])

    def times(self, vectors: Doubles) -> Doubles:
        product = np.zeros_like(vectors)
        for tile in self.tiles():
            product[tile.rows] += tile.values @ vectors[tile.columns]
            if not tile.on_diagonal:
                product[tile.columns] += tile.values.T @ vectors[tile.rows]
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
