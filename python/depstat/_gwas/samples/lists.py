"""Lists of IDs, from files as plink2 lays them out or from memory, and the samples they name."""

import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from textwrap import dedent

import numpy as np

from ..._inputs.convert import is_path
from ..._inputs.frames import column_of, frame_library, names_of, texts_of
from ..._inputs.identity import PARTS, as_ids, is_id_name
from ..._runtime.forks import with_polars
from ..._runtime.options import Array, Data, option_name
from ..formats.source import Samples
from .joining import joined_ids, pasted_ids, telling, unique_keys


def split_list(given: Data, name: str) -> tuple[list[Path], list[Data]]:
    """Its files and its IDs. A lone string names a file, and one in a list is an ID."""
    if is_path(given):
        return [Path(given)], []
    if not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a file or a list of IDs, not {given!r}")
    items = list(given)
    files = [Path(item) for item in items if isinstance(item, os.PathLike)]
    return files, [item for item in items if not isinstance(item, os.PathLike)]


def lines_of(path: Path) -> list[str]:
    """Those that are not blank. A tab that starts only some of them ends an empty cell."""
    from ..._files.delimited import open_text, read_bytes

    with open_text(path, read_bytes(path)) as text:
        return dedent("".join(f"{line}\n" for line in map(str.rstrip, text) if line)).splitlines()


def _rows(path: Path) -> list[list[str]]:
    from ..._files.delimited import read_grid

    if not (lines := lines_of(path)):
        return []
    separator = read_grid(path, "\n".join(lines).encode(), None, 0, prefer_spaces=True).separator
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [cells for row in rows if any(cells := [cell.strip() for cell in row])]


def _header(rows: list[list[str]]) -> tuple[dict[str, int], int]:
    """The columns that it names, if there is one, and the first row below it."""
    for start, row in enumerate(rows[:100], 1):
        names = [name.upper() for name in row]
        places = {part: k for part in PARTS for k, name in enumerate(names) if name in PARTS[part]}
        if "IID" in places:
            return places, start
        if start == 1 and is_id_name(row[0]) and row[0] != row[-1]:
            return {"IID": 0}, start
    return {}, 0


def _columns(owner: str, rows: list[list[str]]) -> Iterator[dict[str, list[str]]]:
    """The parts of the IDs, for each layout that the rows have."""
    layouts: dict[tuple[str, ...], list[list[str]]] = {}
    named, start = _header(rows)
    width = len(rows[start - 1]) if named else 0
    for listed in rows[start:]:
        # Empty cells at its start are indentation, unless the header has columns for them.
        indent = min(next((k for k, cell in enumerate(listed) if cell), 0), len(listed) - width)
        row = listed[max(indent, 0) :]
        places = named or ({"FID": 0, "IID": 1} if any(row[1:2]) else {"IID": 0})
        cells = {part: row[k] for part, k in places.items() if any(row[k : k + 1])}
        if "IID" in cells:
            layouts.setdefault(tuple(cells), []).append(list(cells.values()))
        elif cells:
            raise ValueError(f"{owner} has no IID in the row {' '.join(row)!r}")
    for parts, own in layouts.items():
        yield dict(zip(parts, map(list, zip(*own, strict=True)), strict=True))


def _tables(given: Data, name: str) -> Iterator[tuple[str, list[list[str]]]]:
    """The rows of each, and what a message calls it."""
    if frame_library(given, tables_only=True):
        names = names_of(given)
        cells = (texts_of(column_of(given, k, own), slice(None)) for k, own in enumerate(names))
        yield name, [list(map(str, names)), *map(list, zip(*cells, strict=True))]
        return
    files, ids = split_list(given, name)
    yield from ((f"{name} {path}", with_polars(_rows, path)) for path in files)
    if ids or not files:
        parts = (own if isinstance(own, tuple | list | np.ndarray) else [own] for own in ids)
        yield name, [list(map(str, own)) for own in parts]


def _among(samples: Samples, listed: dict[str, list[str]]) -> Array:
    listed = {"IID": pasted} if (pasted := pasted_ids(samples, listed)) else listed
    ours = telling({"IID": samples.ids, "FID": samples.families, "SID": samples.sids})
    # A family that has its member's ID tells nothing, unless another family has such a member.
    is_unique = len(set(as_ids(ours["IID"]))) == samples.count
    shared = [part for part in (telling(listed) if is_unique else listed) if part in ours]
    wanted = set(joined_ids(listed, shared))
    return np.array([key in wanted for key in unique_keys(samples.owner, ours, shared)])


def listed_samples(samples: Samples, given: Data, keyword: str) -> Array:
    """Whether each genotyped sample is in `keep` or `remove`."""
    name, found = option_name(keyword), np.zeros(samples.count, bool)
    if samples.ids is None:
        raise ValueError(f"the genotypes have no IDs for {name}; give them as a data frame's index")
    for owner, rows in _tables(given, name):
        own = [_among(samples, columns) for columns in _columns(owner, rows)]
        if not np.any(own):
            first = [" ".join(row[:2]) for row in rows[:3]]
            raise ValueError(
                f"{owner} names no genotyped sample: it has {first or 'no IDs'}, but "
                f"{samples.owner} has {samples.ids[:3]}. A row is IID, or FID and IID"
            )
        found |= np.any(own, axis=0)
    return found
