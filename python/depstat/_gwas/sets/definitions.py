"""Sets of variants as they are given: REGENIE's set list, a BED file of regions, or a mapping."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._inputs.convert import is_path
from ..._runtime.options import Data, option_name

_FORMS = (
    "a set list has a name, a chromosome, a position and IDs with commas between, and a BED file "
    "a chromosome, a start, an end and optionally a name; positions are plain whole numbers"
)
_CHROMOSOME = re.compile(r"(?i)(chr)?(\d{1,2}|X|Y|XY|MT?)")


@dataclass
class Definition:
    """A set has either IDs or regions."""

    #: Joined by commas, or else an exome's would take a gigabyte.
    ids: str = ""
    #: A chromosome, a first and a last position for each.
    regions: list[tuple[str, int, int]] = field(default_factory=list)
    #: The chromosome and position that the file gives it.
    place: tuple[str, int] = ("", 0)


def _lines(path: Path) -> Iterator[str]:
    from ..._files.delimited import open_text, read_bytes

    with open_text(path, read_bytes(path)) as text:
        yield from map(str.strip, text)


def _whole(cell: str) -> int | None:
    """R and spreadsheets write 1e+05 and 100.0."""
    is_number = re.fullmatch(r"\d{1,10}(\.\d+)?([eE]\+?0?[0-8])?", cell, re.ASCII)
    return int(float(cell)) if is_number and float(cell).is_integer() else None


def _cells(line: str) -> list[str]:
    """Tabs, or else the commas or semicolons of a spreadsheet, let a name hold spaces."""
    # Spaces come before commas, which also part a set's IDs, and those may be numbers.
    marks = ("\t", ";", r"\s+", ",") if line.count("\t") < 2 else ("\t",)
    rows = [[cell.strip(' "') for cell in re.split(mark, line.rstrip(",;"))] for mark in marks]
    placed = [row for row in rows if row[2:] and _whole(row[2]) is not None]
    if not placed:
        return max(rows, key=lambda row: min(len(row), 4))
    return max(placed, key=lambda row: _fits_second(row[1]))


def _fits_second(cell: str) -> bool:
    """The second column holds a chromosome, or a region's start."""
    return bool(_CHROMOSOME.fullmatch(cell)) or _whole(cell) is not None


def _unreadable(path: Path, number: int, cells: list[str]) -> ValueError:
    return ValueError(f"{path}, line {number}: cannot read {str(cells[:4])[:70]}; {_FORMS}")


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Without comments, a browser's lines, and up to three of titles above the first set."""
    titles = 3
    for number, line in enumerate(_lines(path), 1):
        if not line.strip(' \t,;"') or re.match(r'"?(#|(track|browser)\s)', line):
            continue
        cells = _cells(line)
        second, third = (_whole(cell) is not None for cell in [*cells, "", ""][1:3])
        if third and (second or (cells[3:] and cells[1])):
            titles = 0
            yield number, cells
        elif titles and not (second or (cells[3:] and (third or _fits_second(cells[1])))):
            titles -= 1
        else:
            raise _unreadable(path, number, cells)


def _holds_regions(path: Path, rows: list[list[str]]) -> bool:
    """Both forms can be a word, two numbers and a word, so the names' shape decides."""
    names = [row[0] for row in rows]
    if path.name.lower().endswith((".bed", ".bed.gz")) or all(len(row) == 3 for row in rows):
        return True
    if all(_CHROMOSOME.fullmatch(row[1]) for row in rows) and len(set(names)) == len(names):
        return all(_CHROMOSOME.fullmatch(name) and not name.isdecimal() for name in names)
    starts = [_whole(row[1]) or 0 for row in rows]
    return 2 * sum(map(bool, map(_CHROMOSOME.fullmatch, names))) > len(names) or max(starts) > 1000


def _from_file(path: Path) -> dict[str, Definition]:
    if path.suffix.lower() == ".bed" and path.with_suffix(".bim").exists():
        raise ValueError(f"{path} holds genotypes, and not regions; {_FORMS}")
    sets: dict[str, Definition] = {}
    holds_regions = _holds_regions(path, [cells[:4] for _, cells in _rows(path)])
    for number, (first, second, third, *rest) in _rows(path):
        where = f"{path}, line {number}"
        if holds_regions:
            if (before := _whole(second)) is None:
                raise _unreadable(path, number, [first, second, third])
            start, end = before + 1, int(float(third))
            if end < before:
                raise ValueError(f"{where}: the region ends before it starts")
            name = rest[0] if rest and rest[0] != "." else f"{first}:{start}-{end}"
            own = sets.setdefault(name, Definition(place=(first, start)))
            own.regions.append((first, start, end))
        elif first in sets:
            raise ValueError(f"{where}: a second set is named {first!r}")
        elif not rest:
            raise ValueError(f"{where}: the set {first!r} has no variants; {_FORMS}")
        else:
            ids = re.sub(r'[\s",]+', ",", ",".join(rest)).strip(",")
            sets[first] = Definition(ids, place=(second, int(float(third))))
    return sets


def _from_mapping(given: Mapping[object, Data]) -> dict[str, Definition]:
    sets = {}
    for name, ids in given.items():
        if isinstance(ids, str) or not isinstance(ids, Iterable):
            raise TypeError(f"the set {name!r} must be a list of variants' IDs, not {ids!r}")
        sets[str(name)] = Definition(",".join(map(str, ids)))
    return sets


def read_sets(given: Data) -> dict[str, Definition]:
    if is_path(given):
        sets = _from_file(Path(given))
    elif hasattr(given, "items"):
        sets = _from_mapping(given)
    else:
        raise TypeError(
            f"sets must be a file or a mapping from names to IDs, not {type(given).__name__}"
        )
    if not sets:
        raise ValueError(f"{option_name('sets')} holds no set; {_FORMS}")
    return sets
