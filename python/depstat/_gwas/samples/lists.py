"""Lists of IDs, from files as plink2 lays them out or from memory, and the samples they name."""

import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..._inputs.convert import is_path
from ..._inputs.frames import column_of, frame_library, names_of, texts_of
from ..._inputs.identity import PARTS, as_ids, is_id_name
from ..._runtime.forks import with_polars
from ..._runtime.options import Array, Data, option_name
from ..formats.source import Samples
from .joining import joined_ids, telling, unique_keys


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
    """Those that are not blank."""
    from ..._files.delimited import open_text, read_bytes

    with open_text(path, read_bytes(path)) as text:
        return [line for line in map(str.strip, text) if line]


def _rows(path: Path) -> list[list[str]]:
    from ..._files.delimited import read_grid

    if not (lines := lines_of(path)):
        return []
    separator = read_grid(path, "\n".join(lines).encode(), None, 0, prefer_spaces=True).separator
    if separator == " ":
        lines = [line.replace("\t", " ") for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [cells for row in rows if any(cells := [cell.strip() for cell in row])]


def _columns(rows: list[list[str]]) -> Iterator[dict[str, list[str]]]:
    """The parts of the IDs, for each layout that the rows have."""
    for start, row in enumerate(rows[:100], 1):
        names = [name.upper() for name in row]
        places = {part: k for part in PARTS for k, name in enumerate(names) if name in PARTS[part]}
        if "IID" not in places and start == 1 and is_id_name(row[0]) and row[0] != row[-1]:
            places = {"IID": 0}
        if "IID" in places:
            below = [row for row in rows[start:] if len(row) > max(places.values())]
            yield {part: [row[k] for row in below] for part, k in places.items()}
            return
    yield {"IID": [row[0] for row in rows if not any(row[1:2])]}
    pairs = [row for row in rows if any(row[1:2])]
    yield {"FID": [row[0] for row in pairs], "IID": [row[1] for row in pairs]}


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
        own = [_among(samples, columns) for columns in _columns(rows) if columns["IID"]]
        if not np.any(own):
            first = [" ".join(row[:2]) for row in rows[:3]]
            raise ValueError(
                f"{owner} names no genotyped sample: it has {first or 'no IDs'}, but "
                f"{samples.owner} has {samples.ids[:3]}. A row is IID, or FID and IID"
            )
        found |= np.any(own, axis=0)
    return found
