"""PLINK's text files, whose lines are fields with any white space between them."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import dropwhile, filterfalse, takewhile
from pathlib import Path
from typing import Any, TextIO

from ..._runtime.extras import require
from ..._runtime.native import core

#: As the core splits a line.
_FIELD = re.compile(r"[^\0- ]+")
#: A page has so many characters, and the rest of its last line.
PAGE = 2**18


def require_zstd() -> Any:
    package = "compression" if sys.version_info >= (3, 14) else "backports"
    return require(f"{package}.zstd", "genotypes")


@contextmanager
def _open(path: Path) -> Iterator[TextIO]:
    opener: Any = open
    faults: tuple[type[Exception], ...] = ()
    if path.suffix == ".zst":
        zstd = require_zstd()
        opener, faults = zstd.open, (EOFError, zstd.ZstdError)
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="backslashreplace") as text:
            yield text
    except faults as error:
        raise ValueError(f"{path} is cut short or damaged: {error}") from None


def _is_above_rows(line: str) -> bool:
    return line.isspace() or line.startswith("#")


def _page(text: TextIO) -> list[str]:
    return (text.read(PAGE) + text.readline()).split("\n")


class Fields:
    """A line has as many fields as the first, or at least as many as a header names."""

    def __init__(self, path: Path, header_starts: tuple[str, ...]) -> None:
        self.path = path
        with _open(path) as text:
            #: The lines above the rows.
            self.comments = list(takewhile(_is_above_rows, text))
        headers = [line[1:].split() for line in self.comments if line.startswith(header_starts)]
        self.names = list(takewhile("FORMAT".__ne__, headers[-1])) if headers else []
        with self.lines() as lines:
            self.width = len(self.names or _FIELD.findall(next(lines, "")))

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        with _open(self.path) as text:
            yield filterfalse(str.isspace, dropwhile(_is_above_rows, text))

    def pages(self) -> Iterator[tuple[int, list[str]]]:
        """All the rows, some at a time, with their place in the file."""
        with _open(self.path) as text:
            for _ in self.comments:
                text.readline()
            while True:
                place = text.tell()
                if (lines := _page(text)) == [""]:
                    return
                if rows := list(filter(str.strip, lines)):
                    yield place, rows

    def pages_at(self, places: Iterable[int]) -> Iterator[list[str]]:
        with _open(self.path) as text:
            for place in places:
                # A step back would decompress the file again from its top.
                if text.tell() != place:
                    text.seek(place)
                yield list(filter(str.strip, _page(text)))

    def columns(self, lines: list[str], places: Mapping[str, int]) -> dict[str, Any]:
        """Those at `places`, by the same keys. POS is an array of integers, the others lists."""
        kinds = ["-"] * max(self.width, max(places.values()) + 1)
        for name, place in places.items():
            kinds[place] = "i" if name == "POS" else "s"
        if not (columns := core.split_fields(lines, "".join(kinds), bool(self.names))):
            raise ValueError(self._fault(len(kinds), places.get("POS")))
        return {name: columns[place] for name, place in places.items()}

    def _fault(self, width: int, position: int | None) -> str:
        with _open(self.path) as text:
            for number, row in enumerate(text, 1):
                if number <= len(self.comments) or row.isspace():
                    continue
                fields = _FIELD.findall(row)
                line = f"{self.path}, line {number}: {' '.join(fields)[:60]!r} has"
                if len(fields) < width or (len(fields) > width and not self.names):
                    like = f" as line {len(self.comments) + 1} has" * (width == self.width)
                    return f"{line} {len(fields)} fields, not {width}{'' if self.names else like}"
                if position and not re.fullmatch("[+-]?[0-9]{1,18}", fields[position]):
                    return f"{line} a position that is no whole number"
        return f"{self.path} changed while it was being read"
