"""What a file or frame says about a column holds, and the command gives what Python gives."""

import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import depstat as ds
from depstat._files.delimited import Grid
from depstat._files.tables import read_table
from depstat.sklearn import SureIndependenceScreening
from test_cli import Shell, assert_same

N = 36


@pytest.fixture
def depstat(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


@pytest.fixture
def frame(rng):
    def drawn(*values):
        return rng.permutation(np.array(values * (N // len(values)), object))

    return pd.DataFrame(
        {
            "region": pd.Categorical(drawn("NA", "EU", "null", None)),
            "cluster": pd.Categorical(drawn(1, 2, 30)),
            "stage": pd.Categorical(drawn(1, 2, 30), ordered=True),
            "grade": pd.Categorical(drawn("low", "high", "mid"), ["low", "mid", "high"], True),
            "leiden": drawn("0", "1", "10"),
            "flag": drawn(True, False).astype(bool),
            "x": rng.normal(size=N),
            "y": rng.normal(size=N),
        },
        index=[f"c{k}" for k in range(N)],
    )


def test_categories_survive_every_typed_file(frame, depstat):
    X = frame.drop(columns="y")
    expected = ds.screen(X, frame.y, nan_policy="omit")
    frame.to_parquet("pandas.parquet")
    arrow = pa.table(frame.reset_index(drop=True)).replace_schema_metadata()
    pq.write_table(arrow, "arrow.parquet")
    anndata.AnnData(frame[["x"]].to_numpy(), frame, obsm={"more": X}).write_h5ad("a.h5ad")
    for source in "pandas.parquet", "arrow.parquet", "a.h5ad --obsm more":
        assert_same(depstat.table(f"screen {source} -y y"), expected)
        for name in X.columns[:5]:
            value = depstat.table(f"test {source} -x y -y {name}")["statistic"][0]
            assert value == pytest.approx(ds.dcov2(frame.y, X[name], nan_policy="omit")), name
    frame[["y"]][::-1].add_prefix("m").to_csv("m.csv")
    assert_same(depstat.table("screen a.h5ad --obsm more --metadata m.csv -y my"), expected)


def test_pyarrow_keeps_names_nulls_and_types(frame):
    frame["count"] = pd.array([None, *range(2**62, 2**62 + N - 1)], "Int64")
    frame["when"] = pd.date_range("2020-01-01", periods=N, tz="CET").where(frame.flag)
    expected = ds.screen(frame, frame.y, nan_policy="omit")
    table = pa.table(frame)
    chunked = pa.concat_tables([table[:7], table[7:]])
    for data in table, chunked, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype):
        found = ds.screen(data, table["y"], nan_policy="omit")
        assert_array_equal(found.names, expected.names)
        assert_array_equal(found.n, expected.n)
        assert_allclose(found.statistic, expected.statistic, rtol=1e-12)
    with pytest.raises(ValueError, match="missing value"):
        ds.dcor(pa.array([1, None, 2, 1]).dictionary_encode(), [1, 2, 3, 4])


def test_a_list_of_masked_rows_keeps_its_masks(rng):
    X, y = np.ma.masked_greater(rng.normal(size=(N, 2)), 1), rng.normal(size=N)
    assert ds.dcor(list(X), y, nan_policy="omit") == ds.dcor(X, y, nan_policy="omit")
    column = X[:, 0]
    assert ds.dcor(list(column), y, nan_policy="omit") == ds.dcor(column, y, nan_policy="omit")


@pytest.mark.parametrize("separator", [",", ";"])
def test_iso_dates_are_times(rng, depstat, separator):
    moments = pl.Series(rng.integers(1e15, 2e15, N)).cast(pl.Datetime("us")).scatter(3, None)
    times = {"day": moments.dt.date(), "at": moments, "zoned": moments.dt.convert_time_zone("CET")}
    frame = pl.DataFrame(times | {"y": rng.normal(size=N)})
    frame.write_csv("t.csv", separator=separator)
    frame.write_parquet("t.parquet")
    for name in times:
        ours, theirs = (depstat.table(f"test t.{s} -x {name} -y y") for s in ("csv", "parquet"))
        assert ours.equals(theirs)
    assert_same(
        depstat.table("screen t.csv -y y"), ds.screen(frame[:, :3], frame["y"], nan_policy="omit")
    )
    Path("t.csv").write_text("day,y\n2020-01-01,1\n2020-02-30,2\n2020-03-01,3\n")
    assert "line 3, column 'day'" in depstat.error("screen t.csv -y y")


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("notes", [('"', '"'), ('"about', '5"')])
@pytest.mark.parametrize("place", [1, 2])
def test_lone_quotes_swallow_no_rows(tmp_path, separator, notes, place):
    rows = [["id", "a", "b"], *([f"s{k}", "1", "2"] for k in range(300))]
    rows[250][place], rows[260][place] = notes
    (path := tmp_path / "t.txt").write_text("\n".join(map(separator.join, rows)))
    with pytest.raises(ValueError, match=r"line 251: a quote.*line 261"):
        read_table(path)


@pytest.mark.parametrize("description", ["na", "7157"])
def test_the_description_of_a_gct_file_is_no_sample(rng, depstat, description):
    counts = pd.DataFrame(rng.poisson(9, (4, 12)), pd.Index(list("abcd"), name="Name"))
    counts.add_prefix("s").to_csv("clean.tsv", sep="\t")
    counts.insert(0, "Description", description)
    Path("t.gct").write_text("#1.2\n4\t12\n" + counts.to_csv(sep="\t"))
    line = "network {} --features-in-rows"
    assert depstat.table(line.format("t.gct")).equals(depstat.table(line.format("clean.tsv")))


def test_a_network_names_a_constant_beside_labels(frame, depstat):
    frame[["x", "y", "grade"]].assign(flat=1).to_csv("t.csv")
    depstat("network t.csv")
    assert "Not scored (constant): 'flat'" in depstat.err


def test_wide_labels_take_about_the_time_of_numbers(rng, depstat):
    calls, y = rng.integers(3, size=(20, 5000)), rng.normal(size=20)
    seconds = []
    for cells in calls, np.array(["AA", "AG", "GG"])[calls]:
        rows = [["y", *(f"v{k}" for k in range(5000))], *np.column_stack([y, cells]).tolist()]
        Path("t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        start = time.process_time()
        table = depstat.table("screen t.csv -y y").set_index("name")
        seconds.append(time.process_time() - start)
    assert table["statistic"]["v7"] == pytest.approx(ds.dcor(cells[:, 7], y))
    assert seconds[1] < 5 * seconds[0] + 0.5


def test_features_with_gaps_can_be_selected(rng):
    X = rng.normal(size=(100, 6))
    y = X[:, 2] + X[:, 4]
    X[rng.random(X.shape) < 0.1], X[:, 0] = np.nan, np.nan
    selector = SureIndependenceScreening("regression", k=2, nan_policy="omit")
    assert_array_equal(selector.fit_transform(X, y), X[:, [2, 4]])


def outcome(path):
    try:
        table = read_table(path)
    except ValueError as error:
        return str(error)
    texts = [table.text(k) for k in range(len(table.names))]
    return table.names, texts, table.values.tobytes("C"), table.is_word.tolist()


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_polars_and_the_csv_module_agree(rng, tmp_path, monkeypatch, separator):
    pieces = [separator, "\n", "\r\n", "\r", '"', " ", "\t", "NA", "", "x", "\n\n", '""', "\xa0"]
    path, rows = tmp_path / "t.txt", 'id x n g\n01 1.5 3 "a"\n02 NA NA b\n03 -0.25 4 NA\n04 2 5 c\n'
    for _ in range(100):
        text = rows.replace(" ", separator)
        for at in rng.integers(9, len(text), rng.integers(3)):
            text = text[:at] + rng.choice(pieces) + text[at + rng.integers(4) :]
        path.write_text(text, newline="")
        quick = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(Grid, "columns", lambda _: None)
            assert quick == outcome(path), text
