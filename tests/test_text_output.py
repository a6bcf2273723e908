"""The text of a table: its digits, its quotes, and what a spreadsheet would run."""

import csv
import io
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from depstat._files import output_formats
from depstat._files.output_formats import Coded, Format


def cells(values, name="x", **options):
    return Format(**options).encode({name: values}, is_first=False).decode().splitlines()


@pytest.fixture
def numbers(rng):
    tens = 10.0 ** np.arange(-307, 309)
    kinds = [
        rng.integers(2**64, size=20_000, dtype=np.uint64).view(float),
        rng.normal(size=20_000) * 10.0 ** rng.integers(-8, 9, 20_000),
        # A tenth of these lie on a tie, or as near as a double can.
        rng.integers(10**7, size=20_000) / 10.0 ** rng.integers(12, size=20_000),
        *(tens, np.nextafter(tens, 0), tens * 0.9999995, tens * 0.9999996),
    ]
    drawn = np.concatenate(kinds)
    return np.r_[drawn[abs(drawn) > sys.float_info.min], 0, np.inf, -np.inf, sys.float_info.max]


def test_six_digits_are_those_of_printf(numbers):
    assert cells(numbers, rounds=True) == [f"{x:.6g}" for x in numbers]


def test_other_tables_lose_no_digit(numbers):
    assert_array_equal(list(map(float, cells(numbers))), numbers)


def test_the_least_p_value_is_not_rounded_into_underflow():
    least, missing = cells(np.array([sys.float_info.min, np.nan]), rounds=True)
    assert (float(least), missing) == (sys.float_info.min, "NA")


def test_a_logarithm_keeps_the_digits_of_its_p_value(rng):
    logs = 10 ** rng.uniform(-9, 8, 10_000)
    assert_allclose(np.array(cells(logs, "NEG_LOG10_P", rounds=True), float), logs, 0, 5.1e-7)
    few = np.array([0, 1.234567e-9, 2, 9.9999999, 1234.0000126, np.nan])
    expected = ["0", "1.23457e-09", "2", "10", "1234.000013", "NA"]
    assert cells(few, "NEG_LOG10_P", rounds=True) == expected


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_integers_are_whole(dtype):
    ends = np.iinfo(dtype)
    near = [10**k + step for k in range(19) for step in (-1, 0, 1) if 10**k < ends.max]
    values = [ends.min, *near, ends.max]
    assert cells(np.array(values, dtype), rounds=True) == list(map(str, values))


def test_only_formulas_are_guarded():
    safe = ["-", "+", "-1", "+2.5", "-1e-05", "-.5", "-5%", "+/-", "-/-", "--", "=", "a=b", "<DEL>"]
    run = ["=1", "-1+2", "-1-2", "-A1", "+e1", "-1e1+A1", "@SUM(A1)", "-(1)", "\t=1", "-2|a!b"]
    guarded = safe + ["'" + text for text in run]
    assert cells(safe + run, separator=",") == guarded
    assert cells(Coded(np.arange(len(guarded)), safe + run), separator=",") == guarded
    assert Format().encode({"-1": [1], "-a": [2]}, is_first=True) == b"-1\t'-a\n1\t2\n"


@pytest.mark.parametrize("separator", ["\t", ","])
def test_text_reads_back_across_slices(separator, monkeypatch):
    monkeypatch.setattr(output_formats, "SLICE_CELLS", 6)
    texts = ['"' * 99, "a,b", "a\tb", "a\rb", "a\nb", "é" * 500, "x" * 32, "y" * 33]
    columns = {"a,b": texts, "none": np.array([None, ""] * 4), "flag": np.arange(8) > 0}
    written = b"".join(Format(separator).pieces(columns)).decode()
    header, *rows = csv.reader(io.StringIO(written, newline=""), delimiter=separator)
    assert header == list(columns)
    assert rows == [[text, "NA", str(k > 0).lower()] for k, text in enumerate(texts)]


@pytest.mark.parametrize("kind", [Format(), Format(is_parquet=True)])
def test_codes_are_written_as_their_names(kind):
    coded = Coded(np.array([2, 0, 0, 1], np.uint8), ("", "bound", "z" * 70))
    assert (len(coded), coded[3]) == (4, "bound")
    a, b = (kind.encode({"x": x}, is_first=True) for x in (coded, coded[:]))
    assert pl.read_ipc(a).equals(pl.read_ipc(b)) if kind.is_parquet else a == b


@pytest.mark.parametrize(
    "columns",
    [{"x": Coded(np.array([1]), "a")}, {"x": Coded(np.array([-1]), "a")}, {"x": [1], "y": [1, 2]}],
)
def test_nothing_is_read_out_of_bounds(columns):
    with pytest.raises(ValueError, match=r"no name|differ in length"):
        Format().encode(columns, is_first=False)
