import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from pytest import approx
from scipy.stats import false_discovery_control

import depstat as ds
from examples import MEASURES, awkward_table


def by_pairs(function, X, Y, **options):
    return np.array([[function(x, y, **options) for y in Y.T] for x in X.T])


@pytest.mark.parametrize("n", [7, 23, 200, 900])
@pytest.mark.parametrize("measure", MEASURES)
def test_each_entry_is_the_single_statistic(rng, measure, n):
    if measure == "mutual_information" and n < 23:
        n = 40
    X = np.column_stack([awkward_table(rng, n), np.full(n, 0.1)])
    Y = awkward_table(rng, n)[:, :4]
    algorithms = ["auto", "pairs", "sorted"] if measure.startswith("dcor") else ["auto"]
    square, across = by_pairs(MEASURES[measure], X, X), by_pairs(MEASURES[measure], X, Y)
    for algorithm in algorithms:
        for layout in (np.asarray, sp.csr_array):
            options = {"measure": measure, "algorithm": algorithm}
            matrix = ds.pairwise(layout(X), **options)
            assert matrix == approx(square, abs=1e-8)
            assert (matrix == matrix.T).all()
            assert ds.pairwise(layout(X), layout(Y), **options) == approx(across, abs=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": ds.Euclidean(0.5)},
        {"metric": "genotype"},
        {"metric": "discrete"},
        {"measure": "cka", "kernel": "laplace"},
        {"measure": "cka", "kernel": "linear"},
    ],
    ids=str,
)
def test_other_geometries(rng, options):
    X = rng.integers(3, size=(700, 5))
    single = {key: value for key, value in options.items() if key != "measure"}
    expected = by_pairs(MEASURES[options.get("measure", "dcor")], X, X, **single)
    assert ds.pairwise(X, **options) == approx(expected, abs=1e-9)


@pytest.mark.parametrize("width", [385, 3100])
def test_tiles_join_up_and_threads_change_no_bit(rng, width):
    X = rng.normal(size=(12, width))
    matrix = ds.pairwise(X)
    assert (matrix == ds.pairwise(X, n_threads=1)).all()
    for k in (0, width // 2, width - 1):
        assert matrix[k] == approx(ds.screen(X, X[:, k]).statistic, abs=1e-12)
    assert np.allclose(ds.pairwise(X[:, :400], X), matrix[:400], rtol=0, atol=1e-12)


def test_stripes_join_up(rng):
    X = rng.normal(size=(5, 2100))
    assert np.allclose(ds.pairwise(X, algorithm="sorted"), ds.pairwise(X), rtol=0, atol=1e-12)


@pytest.mark.parametrize("algorithm", ["pairs", "sorted"])
def test_pairwise_complete_and_signed(rng, algorithm):
    X = awkward_table(rng, 60)
    X[:, ::3][rng.random((60, 4)) < 0.2] = np.nan
    signs = np.where(pd.DataFrame(X).corr() < 0, -1, 1)
    expected = signs * by_pairs(ds.dcor, X, X, nan_policy="omit")
    found = ds.pairwise(X, signed=True, adjusted=False, nan_policy="omit", algorithm=algorithm)
    assert found == approx(expected, abs=1e-8)
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row \d+, column \d"):
        ds.pairwise(X, algorithm=algorithm)
    X[:30, 0] = X[30:, 1] = np.nan
    assert np.isnan(ds.pairwise(X, nan_policy="omit", algorithm=algorithm)[0, 1])


def test_names_are_kept(rng):
    columns = {
        "a": rng.normal(size=30),
        "b": rng.normal(size=30),
        "site": rng.choice(list("xyz"), 30),
    }
    frame = pd.DataFrame(columns)
    matrix = ds.pairwise(frame, frame[["site"]])
    assert (list(matrix.index), list(matrix.columns)) == (["a", "b", "site"], ["site"])
    assert matrix.loc["b", "site"] == approx(ds.dcor(columns["b"], columns["site"]))
    polar = ds.pairwise(pl.DataFrame(columns))
    assert polar["site"].to_list() == approx(matrix["site"].tolist())
    with pytest.raises(ValueError, match="different indexes"):
        ds.pairwise(frame, frame[::-1])
    with pytest.raises(ValueError, match="signed=True needs numbers"):
        ds.pairwise(frame, signed=True)


def test_a_matrix_that_cannot_fit_points_to_network():
    with pytest.raises(MemoryError, match="network"):
        ds.pairwise(np.broadcast_to(1.0, (5, 10**7)))


def edge_set(edges):
    return set(zip(edges.source.tolist(), edges.target.tolist(), strict=True))


@pytest.mark.parametrize("algorithm", ["pairs", "sorted"])
def test_top_k_and_threshold_agree_with_the_matrix(rng, algorithm):
    X = rng.normal(size=(20, 450))
    X[:, 9] = 1
    signed = ds.pairwise(X, signed=True)
    matrix = np.abs(signed) - 2 * np.eye(450)
    nearest = ds.network(X, top_k=3, signed=True, algorithm=algorithm)
    expected = {
        tuple(sorted((i, int(j)))) for i in range(450) if i != 9 for j in np.argsort(-matrix[i])[:3]
    }
    assert edge_set(nearest) == expected
    assert nearest.statistic == approx(signed[nearest.source, nearest.target])
    assert (np.diff(np.abs(nearest.statistic)) <= 1e-12).all()
    assert (nearest.skipped, nearest.n_pairs) == ({9: "constant"}, 449 * 448 // 2)
    strong = ds.network(X, threshold=0.65, algorithm=algorithm)
    assert edge_set(strong) == set(map(tuple, np.argwhere(np.triu(matrix) >= 0.65).tolist()))
    assert list(strong.top(2).to_frame()) == ["source", "target", "statistic", "n"]
    assert len(ds.network(X, threshold=2).to_frame()) == 0


def test_tied_edges_do_not_depend_on_threads(rng):
    X = rng.integers(2, size=(6, 900))
    assert edge_set(ds.network(X, top_k=2)) == edge_set(ds.network(X, top_k=2, n_threads=1))


def test_a_network_with_missing_values_reports_its_rows(rng):
    X = rng.normal(size=(100, 8))
    X[:, 1] += 0.7 * X[:, 0]
    X[10:, 2], X[:, 3], X[:10, 1] = np.nan, np.nan, np.nan
    edges = ds.network(X, top_k=1, adjusted=False, nan_policy="omit")
    assert (edges.source[0], edges.target[0], edges.n[0]) == (0, 1, 90)
    assert edges.statistic[0] == approx(ds.dcor(X[:, 0], X[:, 1], nan_policy="omit"))
    assert edges.skipped == {3: "no values"}


def test_a_small_network_corrects_each_pairs_own_test(rng):
    X = rng.normal(size=(400, 12))
    X[:, 1::2] += np.linspace(0.1, 0.3, 6) * X[:, ::2]
    pairs = np.transpose(np.triu_indices(12, 1))
    q = false_discovery_control([ds.dcov_test(X[:, i], X[:, j]).pvalue for i, j in pairs])
    edges = ds.network(X, fdr=0.05, rng=0)
    assert edge_set(edges) == set(map(tuple, pairs[q <= 0.05].tolist())) != set()
    assert np.sort(edges.qvalue) == approx(np.sort(q[q <= 0.05]))


DRAWS = {
    "n = 23": lambda rng, base: base[:23],
    "sparse counts": lambda rng, base: sp.csr_array(rng.poisson(np.exp(2 * base - 3))),
}


@pytest.mark.parametrize("case", DRAWS)
def test_the_false_discovery_rate_holds(rng, case):
    module = np.arange(600) // 20
    base = 0.85 * rng.normal(size=(150, 30))[:, module] + 0.5 * rng.normal(size=(150, 600))
    edges = ds.network(DRAWS[case](rng, base), fdr=0.1, rng=0)
    assert np.mean(edges.method == "pooled") > 0.8
    assert len(edges) > 1000
    assert (module[edges.source] != module[edges.target]).mean() < 0.15


@pytest.mark.parametrize("case", DRAWS)
def test_one_edge_is_found_among_null_pairs(rng, case):
    X = DRAWS[case](rng, rng.normal(size=(150, 200)))
    X = X.toarray() if sp.issparse(X) else X
    X[:, 1] = X[:, 0]
    edges = ds.network(X, fdr=0.01, rng=0)
    assert edge_set(edges) == {(0, 1)}
    assert edges.method[0] != "pooled"


def test_network_errors(rng):
    X = rng.normal(size=(10, 4))
    with pytest.raises(TypeError, match="exactly one of"):
        ds.network(X, top_k=1, fdr=0.1)
    with pytest.raises(ValueError, match="fdr must lie"):
        ds.network(X, fdr=5)
    with pytest.raises(MemoryError, match="lower top_k"):
        ds.network(np.broadcast_to(1.0, (5, 10**7)), top_k=10**6)


def test_rare_columns_do_not_bury_the_edges_of_others(rng):
    X = rng.normal(size=(300, 200))
    X[:, 1:40:2] += 0.6 * X[:, 0:40:2]
    edges = ds.network(np.column_stack([X, rng.poisson(0.01, (300, 800))]), fdr=0.05, rng=0)
    assert edge_set(edges) >= {(k, k + 1) for k in range(0, 40, 2)}
    assert len(edges) <= 25


@pytest.mark.parametrize("first_list", [2**21, 1])
def test_a_strict_rate_keeps_every_clear_edge(rng, monkeypatch, first_list):
    monkeypatch.setattr("depstat._screening.edge_tests.FIRST_LIST", first_list)
    X = rng.normal(size=(200, 300))
    X[:, :110] += 2 * rng.normal(size=(200, 1))
    assert 0 <= len(ds.network(X, fdr=0.001, rng=0)) - 110 * 109 // 2 < 20


def test_pairs_with_few_rows_in_common_are_not_scored(rng):
    X = np.where(rng.random((60, 40)) < 0.8, np.nan, rng.normal(size=(60, 40)))
    options = {"threshold": 0.9, "adjusted": False, "nan_policy": "omit"}
    assert len(ds.network(X, **options)) == 0
    assert len(ds.network(X, min_rows=2, **options)) > 100
    assert len(ds.network(np.ones((20, 3)), fdr=0.1)) == 0
