"""The index that bgenix writes beside a BGEN file. It is an SQLite database."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .paged import Page

_PAGES = """
    SELECT file_start_position / ? AS page, chromosome, sum(max(number_of_alleles - 1, 1)),
        min(position), max(position), count(*), max(file_start_position + size_in_bytes)
    FROM Variant WHERE number_of_alleles < 65536 AND file_start_position > 0
    GROUP BY page, chromosome ORDER BY page
"""
#: The chromosome and the position lead the table's key.
_SITES = """
    SELECT file_start_position, chromosome, position, rsid, number_of_alleles FROM Variant
    WHERE chromosome = ? AND position BETWEEN ? AND ? AND file_start_position / ? = ?
"""


class Bgi:
    """A page has the variants that start within so many bytes of the BGEN file."""

    def __init__(self, path: Path, page_bytes: int) -> None:
        self.path, self._page_bytes = path, page_bytes

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import sqlite3

        try:
            # As immutable it needs no locks, which network file systems may lack.
            address = f"{self.path.absolute().as_uri()}?mode=ro&immutable=1"
            with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
                yield database
        # SQLite lets any column hold any type.
        except (sqlite3.Error, TypeError, ValueError) as error:
            raise ValueError(f"{self.path} is damaged, so delete or rebuild it: {error}") from None

    def pages(self, variant_count: int, size: int) -> list[Page] | None:
        """None unless it lists so many variants, up to the end of a file of this size."""
        with self._open() as database:
            groups = database.execute(_PAGES, [self._page_bytes]).fetchall()
            count, end = sum(group[5] for group in groups), max((g[6] for g in groups), default=0)
            pages: dict[int, Page] = {}
            for number, code, rows, first, last, *_ in groups:
                queries, before, codes = pages.get(number, Page([], 0, []))
                query = code, first, last, self._page_bytes, number
                pages[number] = Page([*queries, query], before + int(rows), [*codes, str(code)])
        return list(pages.values()) if (count, end) == (variant_count, size) else None

    def sites(self, pages: Sequence[Page]) -> Iterator[list[Any]]:
        """For each page in the order of the file: start, CHROM, POS, ID and number of alleles."""
        with self._open() as database:
            for page in pages:
                rows = sorted(row for own in page.place for row in database.execute(_SITES, own))
                is_typed = {tuple(map(type, row)) for row in rows} == {(int, str, int, str, int)}
                if not is_typed or sum(max(row[4] - 1, 1) for row in rows) != page.rows:
                    raise ValueError("its rows contradict one another")
                yield rows
