"""Sets of variants as they are given: REGENIE's set list, a BED file of regions, or a mapping."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._inputs.convert import is_path
from ..._runtime.options import Data, option_name
from ..samples.lists import lines_of

_FORMS = (
    "a set list has a name, a chromosome, a position and IDs with commas between, and a BED file "
    "a chromosome, a start, an end and optionally a name"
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


def _cells(line: str) -> list[str]:
    """Tabs, or else the commas or semicolons of a spreadsheet, let a name hold spaces."""
    cells = (re.split(f"[{marks}]", line) for marks in ("\t", ";", ",", r"\s"))
    found = [[own for cell in row if (own := cell.strip(' "\r\n'))] for row in cells]
    return next((row for row in found if row[2:] and row[2].isdecimal()), found[-1])


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Without comments, a browser's lines, and up to three of titles above the first set."""
    titles = 3
    for number, line in enumerate(lines_of(path), 1):
        if not line.strip(' \t\r\n,;"') or re.match(r'"?(#|(track|browser)\s)', line):
            continue
        cells = _cells(line)
        if cells[2:] and cells[2].isdecimal() and (cells[3:] or cells[1].isdecimal()):
            titles = 0
            yield number, cells
        elif titles and not (cells[3:] and any(cell[0].isdecimal() for cell in cells[1:3])):
            titles -= 1
        else:
            raise ValueError(f"{path}, line {number}: cannot read {line.strip()[:60]!r}; {_FORMS}")


def _holds_regions(path: Path, rows: list[list[str]]) -> bool:
    """Both forms can be a word, two numbers and a word, so the names' shape decides."""
    if any(not row[1].isdecimal() for row in rows):
        return False
    if path.name.lower().endswith((".bed", ".bed.gz")) or all(len(row) == 3 for row in rows):
        return True
    names = [row[0] for row in rows]
    if all(_CHROMOSOME.fullmatch(row[1]) for row in rows) and len(set(names)) == len(names):
        return all(_CHROMOSOME.fullmatch(name) and not name.isdecimal() for name in names)
    return any(map(_CHROMOSOME.fullmatch, names)) or max(int(row[1]) for row in rows) > 1000


def _from_file(path: Path) -> dict[str, Definition]:
    if path.suffix.lower() == ".bed" and path.with_suffix(".bim").exists():
        raise ValueError(f"{path} holds genotypes, and not regions; {_FORMS}")
    sets: dict[str, Definition] = {}
    holds_regions = _holds_regions(path, [cells[:4] for _, cells in _rows(path)])
    for number, (first, second, third, *rest) in _rows(path):
        where = f"{path}, line {number}"
        if holds_regions:
            start, end = int(second) + 1, min(int(third), 2**62)
            if end < start - 1:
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
            sets[first] = Definition(ids, place=(second, int(third)))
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
