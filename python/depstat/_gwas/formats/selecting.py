"""Which variants a selection keeps."""

from typing import Any

import numpy as np

from ..._runtime.options import Array
from .source import Selection

_HUMAN = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
#: Beyond any position, and within what htslib takes.
_FAR = 2**62


def chromosome_key(code: str, is_human: bool) -> str:
    """The same for all spellings. UK Biobank writes 01, and Oxford's programs 0X."""
    name = code.upper().removeprefix("CHR")
    name = name[:-1].lstrip("0") + name[-1:]
    return "MT" if name == "M" else _HUMAN.get(name, name) if is_human else name


class Sieve:
    def __init__(self, selection: Selection, header: str) -> None:
        self._selection = selection
        self.has_regions = selection.regions is not None
        # plink2 writes that line only for other species.
        self._is_human = selection.autosomes in (None, 22) and "##chrSet=" not in header
        merged: dict[str, list[list[int]]] = {}
        for code, first, last in sorted(selection.regions or (), key=lambda region: region[1]):
            own = merged.setdefault(chromosome_key(code, self._is_human), [])
            if own and first <= own[-1][1]:
                own[-1][1] = max(own[-1][1], last)
            else:
                own.append([first, last])
        self._regions = {
            key: np.array([[min(end, _FAR) for end in ends] for ends in own])
            for key, own in merged.items()
        }

    def regions_on(self, code: str) -> Array:
        """A row with the first and the last position of each. They ascend and do not overlap."""
        if not self.has_regions:
            return np.array([[-_FAR, _FAR]])
        return self._regions.get(chromosome_key(code, self._is_human), np.empty((0, 2), np.int64))

    def _is_inside(self, code: str, positions: Array) -> Array:
        firsts, lasts = self.regions_on(code).T
        return np.asarray(firsts.searchsorted(positions, "right") > lasts.searchsorted(positions))

    def _keeps_id(self, name: str) -> bool:
        extract = self._selection.extract
        return (extract is None or name in extract) and name not in self._selection.exclude

    def keeps(self, code: str, position: int, name: str) -> bool:
        return self._keeps_id(name) and bool(self._is_inside(code, np.array(position)))

    def rows(self, variants: dict[str, Any]) -> Array:
        """Those that it keeps."""
        kept = np.ones(len(variants["POS"]), bool)
        if self.has_regions:
            codes = np.array(variants["CHROM"], object)
            for code in set(variants["CHROM"]):
                own = codes == code
                kept[own] = self._is_inside(code, variants["POS"][own])
        if self._selection.extract is not None or self._selection.exclude:
            kept &= np.fromiter(map(self._keeps_id, variants["ID"]), bool)
        return np.flatnonzero(kept)
