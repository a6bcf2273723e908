"""Printing a table, for reprs and for the command."""

from collections.abc import Mapping, Sequence


def aligned_lines(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The headings and then each row, with every column as wide as its longest cell."""
    cells = [[heading, *texts] for heading, texts in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*cells, strict=True)]
