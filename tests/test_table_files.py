"""Tables as people save them, and outputs that are complete or absent."""

import csv
import gzip
import os

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from depstat._files import delimited
from depstat._files.atomic import atomic_file
from depstat._files.gene_sets import read_gene_sets
from depstat._files.output_formats import Format
from depstat._files.tables import read_table

CLEAN = "id,dose,size\n001,1.5,10\n002,-0.25,NA\n010,3,1200\n"
NUMBERS = [[1.5, 10], [-0.25, np.nan], [3, 1200]]


@pytest.fixture
def read(tmp_path):
    def saved(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return saved


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "  " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "spaces over tabs": CLEAN.replace(",", " ", 2).replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Doses of May\n\n" + CLEAN,
    "title next to the header": "Doses\n" + CLEAN,
    "padded title": "Doses,,\n,,\n" + CLEAN,
    "title over tabs": "Doses of May\n" + CLEAN.replace(",", "\t"),
    "comment": "# by me, in May, at home\n" + CLEAN,
    "header as a comment": "# " + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n002", "\n\n  \n,,\n002") + ",,\n\n",
    "spaces around cells": CLEAN.replace(",", " , ").replace("dose", '"dose"'),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("size,", "size"),
    "trailing separator in the header": CLEAN.replace("size", "size,"),
    "exponent": CLEAN.replace("1200", "+1.2E3"),
    **{f"missing as {m!r}": CLEAN.replace("NA", m) for m in ("", "#N/A", "nan", ".", "None")},
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_clean_table(read, content):
    table = read(content)
    assert table.names == ["id", "dose", "size"]
    assert table.text(0) == ["001", "002", "010"]
    assert_array_equal(table.numbers([1, 2]), NUMBERS)


FAULTS = {
    "stray word": (CLEAN.replace("-0.25", "low"), "line 3, column 'dose': cannot read 'low'"),
    "after blank lines": ("\n\n" + CLEAN.replace("1200", "#DIV/0!"), "line 6, column 'size'"),
    "infinity": (CLEAN.replace("1200", "inf"), "'inf' as a finite number"),
    "thousands": (CLEAN.replace("1200", '"1,200"'), "'1,200'.*--decimal"),
    "thousands or decimals": ("a;b;c\n1;1.234;2\n2;5.678;3\n", "'1.234'.*--decimal"),
    "two decimal marks": ("a;b;c\n1;1,5;2,5\n2;0.5;3\n", "line 3.*'0.5'"),
    "units": (CLEAN.replace("size\n", "size\n,mg,cm\n"), "line 2.*units"),
    "totals": (CLEAN + "Total,4.25,1210\n", "line 5: the row 'Total' sums up"),
    "means": (CLEAN + "Mean:,1.42,\n", "line 5: the row 'Mean:' sums up"),
    "short row": (CLEAN + "011,4\n", "line 5: the table has 3 columns.*'011', has 2"),
    "long row": (CLEAN + "011,4,5,6\n", "line 5.*has 4"),
    "open quote": (CLEAN.replace("NA", '"NA'), "line 3: a quote is left open"),
    "open quote at once": ('"' + CLEAN, "line 1: a quote is left open"),
    "no header": (CLEAN.partition("\n")[2], "line 1.*--header 0"),
    "no rows": ("id,dose,size\n", "no rows"),
    "nothing": ("\n", "holds no table"),
    "Latin-1": (CLEAN.replace("dose", "µg").encode("latin-1"), "not UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], "cut short"),
}


@pytest.mark.parametrize(("content", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content).numbers([1, 2])


def test_options_settle_what_the_file_does_not(read):
    doubtful = "a;b\n1,234;1.234\n5;-9\n"
    point = read(doubtful, decimal=".", missing=["-9"]).numbers([0, 1])
    assert_array_equal(point, [[1234, 1.234], [5, np.nan]])
    assert_array_equal(read(doubtful, decimal=",").numbers([0, 1]), [[1.234, 1234], [5, -9]])
    assert np.isnan(read(doubtful, decimal=".", missing=["1,234"]).numbers([0])[0, 0])
    assert read("400,410\n1,2\n", header=1).names == ["400", "410"]
    headless = read("400,410\n1,2\n", header=0)
    assert (headless.names, len(headless)) == (["V1", "V2"], 2)
    assert read("a;b,c\n1;2,3\n", separator=",").names == ["a;b", "c"]


@pytest.mark.parametrize("header", ['"a"\t"b"', "\ta\tb", "Title\n\na\tb"])
def test_row_names_without_a_heading(read, header):
    table = read(header + "\nr1\t1\t2\nr2\t3\t4\n")
    assert table.names == ["", "a", "b"]
    assert_array_equal(table.numbers([1, 2]), [[1, 2], [3, 4]])


def test_a_row_that_is_only_named_like_a_total_is_kept_with_a_note(read):
    table = read(CLEAN + "total,7,8\n")
    assert len(table) == 4
    assert "'total' is read as data" in table.notes[0]


def test_one_column_with_row_names_from_r(read):
    assert read('"group"\n"s1" "a"\n"s2" "b"\n').names == ["", "group"]


def test_cells_keep_their_place_across_batches(read, rng, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CELLS", 7)
    values = rng.normal(size=(300, 3))
    table = read("a;b;c\n" + "\n".join(";".join(map(repr, row)) for row in values.tolist()))
    assert_array_equal(table.numbers([0, 1, 2]), values)
    assert table.text(2) == list(map(repr, values[:, 2].tolist()))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("a b a b", True),
        ("0 low high low high", True),
        ("+ - + -", True),
        ("1 2 3 low", False),
        ("ND ND ND 0.5 0.7", False),
        ("0 0 0 x", False),
        ("5% 7% 9% 5%", False),
    ],
)
def test_labels_are_told_from_numbers_with_words_astray(read, cells, labels):
    table = read("v,w\n" + "".join(f"{cell},1\n" for cell in cells.split()))
    assert table.label_columns([0]) == [0] * labels


def test_labels_keep_what_only_numbers_call_missing(read):
    table = read("drug,n\nNone,1\n-,2\nNA,3\n,4\ne\u0301,5\n")
    assert table.labels(0).tolist() == ["None", "-", None, None, "é"]


def test_names_are_found_in_any_case_unless_that_is_ambiguous(read):
    table = read("Dose,cat,CAT,x,x\n1,2,3,4,5\n")
    assert [table.find(name) for name in ("dose", "cat", "CAT")] == [0, 1, 2]
    for name, message in ("Cat", "2 columns"), ("x", "2 columns"), ("y", "it has 'Dose'"):
        with pytest.raises(ValueError, match=message):
            table.find(name)


def test_transposing_keeps_text_and_places(read):
    table = read("gene,001,002\ng1,1,2\nkind,a,b\ng2,3,oops\n").transposed(0, [1, 2])
    assert table.names == ["", "g1", "kind", "g2"]
    assert (table.text(0), table.labels(2).tolist()) == (["001", "002"], ["a", "b"])
    assert_array_equal(table.numbers([1]), [[1], [2]])
    with pytest.raises(ValueError, match="line 4, column '002': cannot read 'oops'"):
        table.numbers([3])


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "id": ["001", "002", "003"],
        "x": pl.Series([0.1, None, 3], dtype=pl.Float32),
        "cluster": pl.Series(["0", "1", "0"], dtype=pl.Categorical),
        "flag": [True, None, False],
        "dirty": ["1", "2", "low"],
        "day": pl.Series([0, 2, None]).cast(pl.Date),
        "price": pl.Series(["1.50", "2.25", None]).cast(pl.Decimal(5, 2)),
    }
    pl.DataFrame(columns).write_parquet(path := tmp_path / "a [1].PARQUET")
    table = read_table(path)
    assert table.text(0) == columns["id"]
    assert_array_equal(table.numbers([1])[:, 0], np.float32([0.1, np.nan, 3]))
    assert table.label_columns([1, 2, 3, 4]) == [2, 3]
    assert_array_equal(table.numbers([5, 6]), [[0, 1.5], [2, 2.25], [np.nan, np.nan]])
    assert table.labels(3).tolist() == ["true", None, "false"]
    with pytest.raises(ValueError, match="row 3, column 'dirty'"):
        table.numbers([4])


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "save it as"), ("a.pq", "as Parquet")])
def test_other_formats_are_named(read, name, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, name)


def test_gene_sets(tmp_path):
    (path := tmp_path / "sets.gmt").write_text("A\t\tg1\tg2\t\r\n\r\nB\tabout\tg3\r\n")
    assert read_gene_sets(path) == {"A": ["g1", "g2"], "B": ["g3"]}
    for text, message in ("A,x,g1\n", "tabs"), ("A\tx\tg1\nA\tx\tg2\n", "line 2: a second set"):
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            read_gene_sets(path)


NAMES = ["=1+1", "+a", "-a", "@a", "a-b", 'tab\t"quote"\nline,', "001"]
VALUES = [0.1, np.nan, 1e-300, -2.0, 1 / 3, 5.0, 6.0]


def write(path, **options):
    with atomic_file(path, **options) as file:
        Format.of(path).write({"name": np.array(NAMES, object), "=value": np.array(VALUES)}, file)


@pytest.mark.parametrize(
    ("name", "separator"), [("a.tsv", "\t"), ("a.TSV.GZ", "\t"), ("a.csv", ",")]
)
def test_text_output_stays_text_and_loses_no_digit(tmp_path, name, separator):
    write(path := tmp_path / name)
    with (gzip.open if name.endswith("GZ") else open)(path, "rt", newline="") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert header == ["name", "'=value"]
    assert [row[0] for row in rows] == ["'" + name for name in NAMES[:4]] + NAMES[4:]
    assert_array_equal([np.nan if row[1] == "NA" else float(row[1]) for row in rows], VALUES)


def test_parquet_output_is_unchanged(tmp_path):
    write(path := tmp_path / "a.parquet")
    frame = pl.read_parquet(path)
    assert frame["name"].to_list() == NAMES
    assert_array_equal(frame["=value"].to_numpy(), VALUES)
    assert list(tmp_path.iterdir()) == [path]


def test_overwriting_is_refused_before_the_work(tmp_path):
    (path := tmp_path / "a.tsv").write_text("old")
    (link := tmp_path / "link.tsv").symlink_to(path)
    for target, options, message in [
        (path, {}, "--force"),
        (link, {"force": True, "inputs": [path]}, "also an input"),
        (tmp_path, {"force": True}, "not a plain file"),
        (tmp_path / "absent" / "a.tsv", {}, "absent/a.tsv"),
    ]:
        with pytest.raises((OSError, ValueError), match=message), atomic_file(target, **options):
            pytest.fail("the work started")
    path.chmod(0o600)
    with atomic_file(link, force=True) as file:
        file.write(b"new")
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == (
        "new",
        0o600,
        True,
    )


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), atomic_file(path := tmp_path / "a.tsv"):
        path.write_text("theirs")
    assert path.read_text() == "theirs"


@pytest.mark.parametrize("name", ["a.tsv", "a.tsv.gz", "a.parquet"])
def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch, name):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(path, force=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("size", [1, 3, 128])
def test_lines_are_counted_across_batches(tmp_path, monkeypatch, size):
    monkeypatch.setattr(delimited, "BATCH_CELLS", size)
    path = tmp_path / "tall.csv"
    text = "a,b\n" + 'x,1\n\n"two\nlines",2\n , \n,3\n' * 50
    path.write_text(text)
    assert [read_table(path).place(row, 0) for row in (0, 1, 2, 149)] == [
        f"line {line}, column 'a'" for line in (2, 4, 7, 301)
    ]
    for end, fault in [
        ('"y,4\nz,5\n', "a quote"),
        ('"' + "y\n" * 70_000, "a quote.*field"),
        ("y", "the"),
    ]:
        path.write_text(text + end)
        with pytest.raises(ValueError, match=f"line 302: {fault}"):
            read_table(path)
