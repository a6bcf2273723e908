"""Integers that float64 would round act everywhere as in a dense array."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from pytest import approx

import depstat as ds
from depstat._cli import main

OFFSETS = [np.int64(2**62), np.int64(-(2**62)), np.uint64(2**63 + 2**62)]


def moved(values, offset):
    return values.astype(offset.dtype) + offset


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("measure", ["dcor", "cka", "mutual_information"])
def test_sparse_matrices(rng, offset, layout, measure):
    X, y = moved(rng.integers(40, size=(60, 4)), offset), rng.normal(size=60)
    X[:3, 1], X[:, 2], X[10:, 3] = 0, rng.integers(3, size=60), 0
    for discrete in False, True:
        options = {"measure": measure, "discrete": (discrete, False)}
        expected = ds.screen(X, y, **options).statistic
        assert ds.screen(layout(X), y, **options).statistic == approx(expected)
    assert ds.pairwise(layout(X), measure=measure) == approx(ds.pairwise(X, measure=measure))


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("metric", ["euclidean", "discrete"])
def test_sparse_rows(rng, offset, metric):
    X, labels = rng.integers(4, size=(60, 3)), np.arange(60) % 3
    found, expected = (
        ds.compare_groups(each, labels, reference=0, metric=metric, rng=0).statistic
        for each in (sp.csr_array(moved(X, offset)), X)
    )
    assert found == approx(expected)


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("rank_normal", [False, True])
@pytest.mark.parametrize("in_file", [False, True])
def test_traits_and_covariates(rng, tmp_path, offset, rank_normal, in_file):
    ids = pd.Index([f"s{k}" for k in range(200)], name="IID")
    G = pd.DataFrame(rng.binomial(2, 0.4, (200, 3)), ids)
    small = pd.DataFrame(rng.integers(3, 99, (200, 2)), ids, ["y", "age"])
    tables = [moved(small[[name]], offset) for name in small]
    if in_file:
        for k, table in enumerate(tables):
            table.to_csv(path := tmp_path / f"{k}.csv")
            tables[k] = path
    for own, plain in (None, None), (tables[1], small.age):
        found = ds.gwas(G, tables[0], covariates=own, rank_normal=rank_normal)
        expected = ds.gwas(G, small.y, covariates=plain, rank_normal=rank_normal)
        assert found.statistic == approx(expected.statistic)
        assert found.additive_pvalue == approx(expected.additive_pvalue)


def write_h5ad(frame, path):
    frame = frame.rename(index=str)
    X = frame[["a", "b"]]
    anndata.AnnData(
        sp.csr_matrix(X.to_numpy()), obs=frame[["y"]], var=pd.DataFrame(index=X.columns)
    ).write_h5ad(path)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "h5ad": write_h5ad,
}


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    "line",
    ["screen -x a b -y y", "test -x a b -y y", "network -x a b", "compare -x a b --labels y"],
)
def test_files(rng, tmp_path, offset, kind, line):
    small = pd.DataFrame(rng.integers(1, 6, (40, 3)), columns=["a", "b", "y"])
    if kind != "h5ad":
        small["a"] = small.a.astype("Int64").mask(small.index == 3)
    wide = small.astype("Int64" if offset.dtype.kind == "i" else "UInt64") + offset
    results = []
    for k, frame in enumerate([small, wide.astype(offset.dtype) if kind == "h5ad" else wide]):
        path, out = tmp_path / f"{k}.{kind}", tmp_path / f"{k}.tsv"
        WRITERS[kind](frame, path)
        command, *options = line.split()
        assert main([command, str(path), *options, "-o", str(out)]) == 0
        numbers = pd.read_csv(out, sep="\t").iloc[:, 1:].select_dtypes("number")
        # Groups stand in the order of their names as text.
        results.append(np.sort(numbers, axis=None))
    assert results[1] == approx(results[0], nan_ok=True)
