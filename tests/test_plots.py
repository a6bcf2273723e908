"""What the plots show. Every figure is also rendered, which is when bad text would fail."""

import itertools
import pickle
import sys
import tracemalloc
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import to_bed
from pytest import approx
from scipy import stats

import depstat as ds
from depstat._cli import main
from depstat._gwas.plots import Points, marks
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


def scan_rows(logs, chromosomes, positions, named=(), effects="additive"):
    ids = np.char.add("rs", np.arange(len(logs)).astype(str)).astype(object)
    for k, name in dict(named).items():
        ids[k] = name
    return {
        "CHROM": np.repeat(chromosomes, len(logs) // len(chromosomes)).astype(str).tolist(),
        "POS": positions,
        "ID": ids,
        "P": 10.0**-logs,
        "NEG_LOG10_P": logs,
        "EFFECT": np.resize(np.array(effects, object), len(logs)),
    }


def manhattan(rows, block=10**6):
    gathered = Points()
    for start in range(0, len(rows["P"]), block):
        gathered.add(marks({key: column[start : start + block] for key, column in rows.items()}))
    return gathered.plot("$a^$", 1.234, "manhattan")


def labels(ax):
    return {text.get_text(): text for text in ax.texts if text.get_text()}


@pytest.mark.parametrize("block", [1001, 10**6])
def test_a_manhattan_plot_draws_few_points_and_names_each_peak(rng, block):
    count = 150_000
    logs = rng.exponential(0.43, count)
    logs[[7, 8, 9, 49_999, 50_000, 120_001]] = 20, 30, 29.99, 9, 15, 12
    logs[:5] = np.nan
    named, effects = {8: "$a^$", 120_001: "."}, ["additive", "spread"]
    rows = scan_rows(logs, ["$x$", "2", "X"], np.arange(count) % 50_000 * 1000, named, effects)
    ax = manhattan(rows, block)
    assert len(points(ax)) < count / 4
    assert {30, 12} <= set(points(ax)[:, 1])
    assert list(labels(ax)) == ["$a^$", "rs50000", "X:20001000", "rs49999"]
    assert ticks(ax.xaxis) == ["$x$", "2", "X"]
    assert legend(ax) == ["additive (2)", "spread (4)"]
    assert ax.get_title("left") == "$a^$   (inflation 1.23)"


def test_labels_do_not_overlap_among_thousands_of_hits(rng):
    ax = manhattan(scan_rows(rng.exponential(6, 20_000), range(20), np.arange(20_000) * 1000))
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in labels(ax).values()]
    assert len(boxes) >= 10
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_one_chromosome_is_drawn_in_mb():
    logs = np.array([1, 2, 3, np.nan, np.nan, np.nan])
    ax = manhattan(scan_rows(logs, ["chr2", "chr3"], np.arange(6) * 2 * 10**9))
    assert ax.get_xlabel() == "position on chromosome 2 (Mb)"
    assert points(ax).tolist() == [[0, 1], [2000, 2], [4000, 3]]
    assert (ax.get_legend(), labels(ax)) == (None, {})


def test_the_plots_of_a_scan_take_few_bytes_for_each_variant(rng):
    block = marks(scan_rows(rng.exponential(0.43, 10_000), ["1"], np.arange(10_000)))
    gathered = Points()
    gathered.add(block)
    gathered.plot("y", 1)
    tracemalloc.start()
    for _ in range(300):
        gathered.add(block)
    gathered.plot("y", 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * 3_000_000


@pytest.fixture
def cohort(rng, tmp_path, monkeypatch):
    """The same calls as a matrix, c.bed and c.vcf. rs4 is recessive, and rs5 is on X."""
    monkeypatch.chdir(tmp_path)
    G = rng.binomial(2, 0.4, (201, 6)).astype(float)
    y = 100 + 3 * (G[:, 4] == 2) + rng.normal(size=201)
    G[::20, 4], y[::7] = np.nan, np.nan
    ids, names = [f"p{k}" for k in range(201)], [".", ".", "rs2", "rs3", "rs4", "rs5"]
    variants = {"chromosome": [*"11111X"], "bp_position": range(1, 7), "sid": names}
    alleles = {"allele_1": ["T"] * 6, "allele_2": ["C"] * 6}
    to_bed("c.bed", G, {"iid": ids, "sex": np.arange(201) % 3} | variants | alleles)
    lines = [["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids]]
    for k in range(5):
        calls = [{0: "0/0", 1: "0/1", 2: "1/1"}.get(call, "./.") for call in G[:, k]]
        lines.append(["1", str(k + 1), names[k], "C", "T", ".", ".", ".", "GT", *calls])
    header = "##fileformat=VCFv4.2\n##contig=<ID=1>\n"
    header += '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    Path("c.vcf").write_text(header + "".join("\t".join(line) + "\n" for line in lines))
    pd.DataFrame({"IID": ids, "y": y}).to_csv("y.csv", index=False)
    return pd.DataFrame(G, ids, [f"rs{k}" for k in range(6)]), y


@pytest.mark.parametrize("source", ["c.bed", "c.vcf", "c.pgen", "matrix"])
def test_the_trait_by_genotype(cohort, source, monkeypatch):
    G, y = cohort
    if source == "c.pgen":
        with pytest.importorskip("pgenlib").PgenWriter(b"c.pgen", 201, 6, False) as writer:
            writer.append_biallelic_batch(G.fillna(-9).to_numpy(np.int8).T.copy())
    result = ds.gwas(G if source == "matrix" else source, y, chunk=(2, 2)).top(2)
    monkeypatch.chdir("..")
    ax = result.plot_variant("rs4")
    groups = [y[(G.rs4 == k) & ~np.isnan(y)] for k in range(3)]
    names = "012" if source == "matrix" else ["C/C", "C/T", "T/T"]
    assert ticks(ax.xaxis) == [f"{a}\nn = {len(v)}" for a, v in zip(names, groups, strict=True)]
    assert points(ax)[:, 1] == approx(np.concatenate(list(map(np.sort, groups))))
    assert points(ax, "D")[:, 1] == approx(list(map(np.mean, groups)))
    assert ax.get_title() == f"rs4: P = {result.pvalue[0]:.2g}, dominance"


def test_on_x_only_the_tested_calls_are_drawn(cohort):
    G, y = cohort
    sex = np.arange(201) % 3
    used = ~np.isnan(y) & (sex != 0) & ~((sex == 1) & (G.rs5 == 1))
    assert np.sort(points(ds.gwas("c.bed", y).plot_variant("X:6"))[:, 1]) == approx(
        np.sort(y[used])
    )


def test_shares_by_genotype(rng):
    x = rng.binomial(1, 0.5, 400)
    cases, levels = rng.random(400) < 0.1 + 0.3 * x, rng.choice(AWKWARD[:3], 400)
    ax = ds.gwas(x[:, None], cases).plot_variant(0)
    assert [bar.get_height() for bar in ax.patches] == approx(
        [cases[x == 0].mean(), cases[x == 1].mean(), 0]
    )
    ax = ds.gwas(x[:, None], levels).plot_variant(0)
    for name, bars in zip(legend(ax)[::-1], ax.containers, strict=True):
        assert bars[1].get_height() == approx(np.mean(levels[x == 1] == name.strip()))
    ax = ds.gwas(x[:, None], (np.arange(400) % 14).astype(str).astype(object) + "a").plot_variant(0)
    assert legend(ax)[0].strip() == "5 others"


def test_a_pickled_result_holds_no_matrix(rng):
    G, y = rng.binomial(2, 0.4, (500, 200)), rng.normal(size=500)
    result = ds.gwas(G, y)
    stored = pickle.dumps(result)
    assert len(stored) < G.size
    with pytest.raises(ValueError, match="pass it as genotypes="):
        pickle.loads(stored).plot_variant("9")
    again = pickle.loads(stored).plot_variant("9", genotypes=G)
    assert points(again) == approx(points(result.plot_variant("9")))
    rng.shuffle(G)
    with pytest.raises(ValueError, match="the matrix have changed"):
        result.plot_variant("9")


def test_a_variant_that_cannot_be_found_again(cohort):
    result = pickle.loads(pickle.dumps(ds.gwas("c.bed", cohort[1])))
    for name, message in [("rs9", "no variant of this result"), (".", "names 2 variants")]:
        with pytest.raises(ValueError, match=message):
            result.plot_variant(name)
    assert result.plot_variant("1:2").get_title().startswith("1:2: P = ")
    Path("c.bed").write_bytes(Path("c.bed").read_bytes()[:-20] + bytes(20))
    Path("c.bim").write_text(Path("c.bim").read_text().replace("rs3", "rs33"))
    for name in ("rs3", "rs5"):
        with pytest.raises(ValueError, match=r"c\.bed have changed since the scan"):
            result.plot_variant(name)
    Path("c.fam").unlink()
    with pytest.raises(FileNotFoundError, match=r"c\.fam is missing"):
        result.plot_variant("rs4")


def test_the_command_draws_one_variant(cohort, capsys):
    command = "gwas c.bed --pheno y.csv --plot v.svg --plot-variant"
    assert main(f"{command} rs9".split()) == main(f"{command} rs4 -o o.tsv".split()) == 1
    err = capsys.readouterr().err
    assert "no variant of c.bed has 'rs9'" in err
    assert "takes no --output" in err
    assert main(f"{command} rs4".split()) == 0
    assert ds.gwas("c.bed", "y.csv").plot_variant("rs4").get_title() in Path("v.svg").read_text()
