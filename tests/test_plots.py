"""What the plots show. Every figure is also rendered, which is when bad text would fail."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import depstat as ds
from depstat._plots.ranks import plot_qq

AWKWARD = ["$a^$", "_hidden", r"\$5 or $6", "50%"]


@pytest.fixture(autouse=True)
def rendered():
    plt.switch_backend("agg")
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).draw_without_rendering()
    finally:
        plt.close("all")


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def points(ax, marker="o"):
    return np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def cells(ax):
    """The heat map as drawn, with the names beside it."""
    values = ax.images[0].get_array().filled(np.nan)
    return pd.DataFrame(values, ticks(ax.yaxis), ticks(ax.xaxis))


def two_blocks(rng, width=12):
    """Columns that alternate between two hidden factors."""
    X = np.tile(rng.normal(size=(80, 2)), width // 2) + 0.3 * rng.normal(size=(80, width))
    return pd.DataFrame(X, columns=[f"{'ab'[k % 2]}{k}" for k in range(width)])


def blocks(names):
    return 1 + np.count_nonzero(np.diff([ord(name[0]) for name in names]))


def test_a_few_scores_are_all_named(rng):
    X = pd.DataFrame(rng.normal(size=(60, 4)), columns=AWKWARD).assign(empty=np.nan)
    result = ds.screen(X, X["50%"], pvalues=True, nan_policy="omit", rng=0)
    ax, best = result.plot(), result.top(4)
    assert ticks(ax.yaxis) == list(best.names)
    assert points(ax) == approx(np.column_stack([best.statistic, range(4)]))
    assert legend(ax) == ["q ≤ 0.05 (1)", "q > 0.05 (3)"]


def test_many_scores_are_thinned_and_the_best_named(rng):
    X = pd.DataFrame(rng.normal(size=(30, 20_000))).rename(columns=dict(enumerate(AWKWARD)))
    result = ds.screen(X, X[AWKWARD].iloc[:, :2])
    given = plt.subplots()[1]
    assert result.plot(ax=given) is given
    ranks, scores = points(given).T
    assert (ranks[0], ranks[-1], len(ranks) < 4000) == (1, 20_000, True)
    assert scores == approx(np.sort(result.statistic)[-ranks.astype(int)])
    assert legend(given) == [f"{k + 1}. {name}" for k, name in enumerate(result.top(8).names)]
    assert {name[3:] for name in legend(given)[:2]} == set(AWKWARD[:2])


def test_qq_leaves_untested_columns_out(rng):
    X = rng.normal(size=(60, 12))
    X[:, 0], X[:, 1] = 1, np.nan
    result = ds.screen(X, rng.normal(size=60), pvalues=True, nan_policy="omit", rng=0)
    expected, observed = points(result.plot("qq")).T
    assert 10**-expected == approx(np.arange(1, 11) / 11)
    assert 10**-observed == approx(np.sort(result.pvalue[2:]))


def test_qq_marks_bounds_among_equal_values():
    logs, bounds = [1, 4, np.nan, 9, 4, 4, 2], [0, 1, 1, 0, 0, 1, 1]
    ax = plot_qq(logs, is_upper_bound=bounds)
    assert list(points(ax, "^")[:, 1]) == [4, 4, 2]
    assert list(points(ax)[:, 1]) == [9, 4, 1]
    assert "p is an upper bound" in legend(ax)


def test_qq_thins_the_bulk_and_keeps_the_tail(rng):
    logs = -np.log10(rng.random(10**6))
    ax = plot_qq(logs)
    expected, observed = points(ax).T
    assert len(observed) < 4000
    assert list(observed[:2000]) == list(np.sort(logs)[::-1][:2000])
    assert observed[2000:] == approx(expected[2000:], abs=0.04)
    corners = ax.collections[0].get_paths()[0].vertices
    band = np.unique(corners[corners[:, 0] == expected[0], 1])
    assert band == approx(-np.log10(stats.beta(1, 10**6).ppf([0.975, 0.025])))


def test_plots_that_a_result_cannot_give(rng):
    X = two_blocks(rng)
    with pytest.raises(ValueError, match="needs p-values"):
        ds.screen(X, X.a0).plot("qq")
    with pytest.raises(ValueError, match="kind must be one of 'ranks', 'qq', not"):
        ds.screen(X, X.a0).plot("heatmap")
    for strongest in ds.screen(X, X.a0, pvalues=True, rng=0).top(5), ds.network(X, fdr=0.01, rng=0):
        with pytest.raises(ValueError, match="needs every test"):
            strongest.plot("qq")


@pytest.mark.parametrize("kind", ["ranks", "heatmap"])
def test_a_network_without_edges(rng, kind):
    ax = ds.network(rng.normal(size=(50, 4)), threshold=0.99).plot(kind)
    assert ax.texts[0].get_text() == "no edges to show"


def test_the_heat_map_of_a_network(rng):
    result = ds.network(two_blocks(rng), threshold=0.7)
    drawn = cells(result.plot("heatmap"))
    assert (blocks(drawn.index), drawn.count().sum()) == (2, 2 * len(result))
    for source, target, value in zip(result.source, result.target, result.statistic, strict=True):
        assert drawn.loc[source, target] == drawn.loc[target, source] == value
    best = result.top(1)
    assert ticks(result.plot("ranks").yaxis)[0] == f"{best.source[0]} ~ {best.target[0]}"


def test_a_large_network_shows_its_best_connected_nodes(rng):
    result = ds.network(two_blocks(rng, 200), top_k=3)
    degrees = pd.Series([*result.source, *result.target]).value_counts()
    drawn = cells(result.plot())
    assert len(drawn) in (59, 60)
    assert drawn.count().min() > 0
    assert degrees[drawn.index].mean() > 2 * degrees.drop(drawn.index).mean()


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("width", [None, 5, 6])
def test_heat_maps_keep_cells_with_their_names(rng, library, width):
    X = two_blocks(rng)
    tables = [X] if width is None else [X.iloc[:, :6], X.iloc[:, -width:]]
    matrix = ds.pairwise(*(library.DataFrame(table.to_dict("list")) for table in tables))
    drawn, expected = cells(ds.heatmap(matrix)), ds.pairwise(*tables)
    if library is pl and width:
        # A polars frame has no names for its rows, so they are numbered.
        drawn.index = expected.index[drawn.index.astype(int)]
    assert drawn.shape == expected.shape
    assert drawn.to_numpy() == approx(expected.loc[drawn.index, drawn.columns].to_numpy())
    assert (blocks(drawn.index), blocks(drawn.columns)) == (2, 2)


def test_polars_frames_with_and_without_a_column_of_names(rng):
    matrix = two_blocks(rng).corr()
    for frame in matrix, matrix.reset_index():
        drawn = cells(ds.heatmap(pl.DataFrame(frame.to_dict("list"))))
        assert drawn.to_numpy() == approx(matrix.loc[drawn.index, drawn.columns].to_numpy())


def test_colour_scales():
    matrix = np.array([[1, 0.2, -0.5], [0.2, 1, 0.1], [-0.5, 0.1, 1]])
    assert ds.heatmap(matrix).images[0].get_clim() == (-0.5, 0.5)
    assert ds.heatmap(np.abs(matrix)).images[0].get_clim() == (0.1, 0.5)
    # Unbiased distances dip below zero without being signed.
    gaps = 0.1 - matrix.clip(max=0.2)
    assert ds.heatmap(gaps, distances=True).images[0].get_clim() == approx((-0.1, 0.6))


def test_distances_with_gaps_and_awkward_names(rng):
    gaps = 1 - two_blocks(rng, 4).corr().to_numpy()
    gaps[0, 1] = gaps[1, 0] = np.nan
    before = gaps.copy()
    drawn = cells(ds.heatmap(gaps, names=AWKWARD, distances=True, label="$^$"))
    assert np.array_equal(drawn.loc[AWKWARD, AWKWARD], before, equal_nan=True)
    assert np.array_equal(gaps, before, equal_nan=True)
    assert blocks(["ab"[AWKWARD.index(name) % 2] for name in drawn.index]) == 2


@pytest.mark.parametrize(
    "matrix", [[[1]], [[1, 2, 3]], np.zeros((3, 3)), np.full((3, 4), np.nan), np.eye(70)]
)
def test_degenerate_matrices(matrix):
    assert ds.heatmap(matrix).images[0].get_array().shape == np.shape(matrix)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.broadcast_to(0.0, (10**5, 10**5)), {}, "limited to 5,000"),
        (np.zeros(3), {}, "rows and columns"),
        ([["a", "b"]], {}, "must hold numbers"),
        (np.eye(3), {"names": ["a"]}, "names has 1 entries"),
    ],
)
def test_bad_matrices(matrix, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ds.heatmap(matrix, **options)


@pytest.mark.parametrize("scale", [1, 1e-100])
def test_the_histogram_holds_every_permutation(rng, scale):
    result = ds.dcov_test(*scale * rng.normal(size=(2, 50)), method="permutation", rng=0)
    ax = result.plot()
    assert ax.patches[0].get_data().values.sum() == result.n_resamples
    assert ax.lines[0].get_xdata()[0] == result.statistic
    assert ax.get_xlim()[0] < result.statistic < ax.get_xlim()[1] < 10 * scale**2


def test_the_spectral_null_and_a_statistic_far_beyond_it(rng):
    x = rng.normal(size=2000)
    result = ds.dcov_test(x, x + rng.normal(size=2000), method="spectral")
    ax = result.plot()
    assert ax.collections[0].get_paths()[0].vertices.max(axis=0) == approx(result.null_curve.max(1))
    assert ax.get_xlim()[1] < result.statistic
    assert legend(ax)[-1].endswith("(off the scale)")


def test_a_test_without_a_null_says_how_to_get_one(rng):
    x = rng.normal(size=100)
    ax = ds.dcov_test(x > 0, x > 0.5).plot()
    assert 'method="permutation"' in ax.texts[0].get_text()
    assert "exact" in ax.get_title()
    assert ds.dcov_test(x > 0, x > 0.5, method="permutation", rng=0).plot().patches


def test_without_matplotlib_the_extra_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        with pytest.raises(ModuleNotFoundError, match=r"\[plot\]"):
            ds.heatmap(np.eye(3))
