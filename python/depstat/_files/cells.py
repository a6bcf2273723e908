"""What the text of a cell means: a number, a missing value or a word."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._inputs.sample import as_floats
from .._inputs.text_columns import NO_NUMBER
from .._runtime.extras import require
from .._runtime.options import Array

pl = require("polars", "cli")

ISO_TIME = (
    r"^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$"
)


def _marked(cells: Any, mark: str) -> tuple[int, int]:
    """How many cells are numbers with this decimal mark, and how many may as well be thousands."""
    cells = cells.filter(cells.str.contains(mark, literal=True))
    decimals = cells.str.contains(rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$").sum()
    return decimals, cells.str.contains(rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$").sum()


def decimal_mark(cells: Any, separator: str) -> str | None:
    """None if the file does not tell, so that neither 1,234 nor 1.234 can be read."""
    commas, doubtful_commas = _marked(cells, ",")
    if commas == doubtful_commas and separator != ";":
        return "."
    points, doubtful_points = _marked(cells, ".")
    if commas - doubtful_commas > points - doubtful_points:
        return ","
    return "." if points > doubtful_points or not points else None


def _without_thousands(cells: Any, mark: str) -> Any:
    groups = "[.' \u00a0\u202f]" if mark == "," else "[,' \u00a0\u202f]"
    grouped = cells.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{mark}]\d*)?$")
    return cells.str.replace_all(groups, "").zip_with(grouped, cells)


def _with_all_digits(values: Array, texts: Any) -> Array:
    """In a wider type, if float64 has rounded whole numbers."""
    large = np.flatnonzero((values >= 2**53) | (values <= -(2**53)))
    if not len(large):
        return values
    whole = texts.gather(large).str.extract(r"^([+-]?\d{16,20})(?:\.0*)?$")
    exact = as_floats(np.array(list(map(int, whole.drop_nulls())), np.longdouble))
    values = values.astype(exact.dtype, copy=False)
    values[large[whole.is_not_null().to_numpy()]] = exact
    return values


def read_times(cells: Any) -> Array:
    """ISO dates as days, or as microseconds if any has a time, with NaN elsewhere."""
    day, minute, second, zone = cells.str.extract_groups(ISO_TIME).struct.unnest().get_columns()
    if minute.null_count() == len(cells):
        times = day.str.to_date("%F", strict=False)
    else:
        offset = zone.replace("UTC", "Z").fill_null("Z")
        whole = day + minute.fill_null("00:00") + second.fill_null(":00") + offset
        times = whole.str.to_datetime("%F%T%.f%#z", time_unit="us", strict=False)
    ticks: Array = times.to_physical().cast(pl.Float64).to_numpy()
    return ticks


def read_numbers(
    cells: Any, missing: Collection[str] = (), mark: str | None = ".", is_grouped: bool = False
) -> tuple[Array, Array]:
    """The numbers in a polars Series of text, with NaN elsewhere, and which cells are words."""
    texts = _without_thousands(cells, mark) if mark and is_grouped else cells
    texts = texts if mark == "." else texts.str.replace(".", "?", literal=True)
    texts = texts.str.replace(",", ".", literal=True) if mark == "," else texts
    numbers = texts.cast(pl.Float64, strict=False)
    is_word = np.zeros(len(cells), bool)
    if numbers.null_count():
        unread = numbers.is_null()
        words = ~cells.filter(unread).fill_null("").str.to_lowercase().is_in(NO_NUMBER)
        is_word[unread.to_numpy()] = words.to_numpy()
    values = _with_all_digits(numbers.to_numpy(writable=True), texts)
    if missing:
        declared = cells.is_in(list(missing)).fill_null(False).to_numpy()
        values[declared], is_word[declared] = np.nan, False
    return values, is_word
