"""The order in which rows are visited, and how strata and clusters group them."""

from itertools import pairwise

import numpy as np

from .._features.linear import Groups
from .._runtime.options import Array, Doubles, option_name

#: The height of a tile. The core fills a square of this side on the calling thread.
BAND = 192
#: Rows and clusters are merged into so many units, whose Gram matrix is stored.
FEWEST_UNITS, MOST_UNITS = 256, 1000
MOST_COLUMNS = 1000
#: With no more for each row, a call of BLAS for each unit does not pay.
FEW_PRODUCTS = 32


def indicators(codes: Array, levels: Array) -> Doubles:
    return np.asarray(codes[:, None] == levels, np.float64)


class Layout:
    """Units are independent runs of rows, which hold whole clusters and whole small strata.

    A small stratum is cleared by centring its own rows, and a large one gets a column of the
    model, so neither takes more than O(n) memory. All arrays follow `order`.
    """

    def __init__(
        self, strata: Groups, clusters: Groups | None = None, *, mixed: bool = False
    ) -> None:
        """Unless they are `mixed`, rows stay in their order if they can, which is quicker."""
        n = self.n = len(strata.codes)
        is_small = strata.sizes <= max(4, n // 128)
        if clusters is not None:
            strays = clusters.codes != clusters.codes[strata.firsts][strata.codes]
            is_small[strata.codes[strays]] = False
        pieces = np.where(is_small[strata.codes], n + strata.codes, np.arange(n))
        atoms = Groups(n, pieces[None]) if clusters is None else clusters
        count = min(max(n // 16, FEWEST_UNITS), MOST_UNITS) if clusters is None else MOST_UNITS
        ranks = (
            np.random.default_rng(0).permutation(len(atoms))[atoms.codes] if mixed else atoms.codes
        )
        self.order = np.lexsort((pieces, ranks))
        self.units = Groups(n, ranks[None, self.order] * min(count, len(atoms)) // len(atoms))
        self.strata = Groups(n, strata.codes[None, self.order])
        self.is_clustered = clusters is not None
        self.units_are_clusters = clusters is not None and len(clusters) == len(self.units)

        self._is_first = np.diff(pieces[self.order], prepend=-1) != 0
        #: The weight of each row in the mean of its stratum, if that is small, and else 0.
        self.shares: Doubles = (is_small / strata.sizes)[self.strata.codes]
        if len(large := np.flatnonzero(~is_small)) > MOST_COLUMNS:
            raise ValueError(
                f"{len(large):,} strata cut across {option_name('clusters')}, and the limit is "
                f"{MOST_COLUMNS:,}"
            )
        self.large_strata = indicators(self.strata.codes, large) / np.sqrt(strata.sizes[large])
        starts = np.flatnonzero(self._is_first)
        tops = starts[starts.searchsorted(np.arange(0, n, BAND), "right") - 1]
        #: No small stratum lies in two.
        self.bands = [slice(*ends) for ends in pairwise([*np.unique(tops).tolist(), n])]

    def overlaps(self, a: Doubles, b: Doubles) -> Doubles:
        """The sum of the squares of a'b, within each unit."""
        if a.shape[1] * b.shape[1] <= FEW_PRODUCTS:
            sums = np.add.reduceat(a[:, :, None] * b[:, None], self.units.starts)
            return np.asarray(np.square(sums).sum(axis=(1, 2)))
        runs = (slice(*ends) for ends in pairwise([*self.units.starts.tolist(), self.n]))
        return np.array([np.vdot(product := a[run].T @ b[run], product) for run in runs])

    def centred(self, values: Doubles, rows: slice = slice(None)) -> Doubles:
        """Within the small strata. `values` has those rows, which are whole bands."""
        if not (shares := self.shares[rows]).any():
            return values
        is_first = self._is_first[rows]
        sums = np.add.reduceat(values, np.flatnonzero(is_first))
        return np.asarray(values - shares[:, None] * sums[is_first.cumsum() - 1])
