"""The depstat command, against the Python functions."""

import io
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import depstat as ds
from depstat._cli import main
from depstat._cli.signals import stopping_on_signals

GENES = ["g0", "g1", "g2", "g3", "g4"]
COMMAND = [sys.executable, "-m", "depstat"]


@pytest.fixture
def frame(rng, tmp_path, monkeypatch):
    """A table that is also saved as data.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(rng.normal(size=(36, 5)), columns=GENES)
    frame["g1"] += 2 * frame["g0"]
    frame["y"] = frame["g2"] ** 2
    frame["group"] = ["ctrl", "a", "b"] * 12
    frame.loc[frame["group"] == "b", "g3"] += 3
    frame.index = pd.Index([f"{k:03}" for k in range(36)], name="code")
    frame.to_csv("data.csv")
    return frame


class Shell:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line, status=0):
        assert main(line.split()) == status, self.capsys.readouterr().err
        self.out, self.err = self.capsys.readouterr()

    def table(self, line):
        self(line + " -o -")
        text = io.StringIO(self.out)
        return pd.read_csv(text, sep="\t", dtype={"name": str}, float_precision="round_trip")

    def error(self, line):
        self(line + " --quiet", 1)
        assert self.err.startswith("depstat: error: ")
        assert self.err.count("\n") == 1
        return self.err


@pytest.fixture
def depstat(capsys):
    return Shell(capsys)


def assert_same(table, result):
    for key, values in result.top(len(result)).to_dict().items():
        if values.dtype.kind == "f":
            assert_allclose(table[key].astype(float), values, rtol=1e-12)
        else:
            assert_array_equal(table[key].fillna(""), values)


def test_each_test_is_that_of_the_library(frame, depstat):
    x, y, z, group = frame[["g0", "g1"]], frame["y"], frame["g4"], frame["group"]
    parts = [part for _, part in x.groupby(group)]
    options = {"method": "permutation", "n_resamples": 99, "rng": 0}
    for line, expected in {
        "-y y": ds.dcov_test(x, y, **options),
        "-y group --metric manhattan": ds.dcov_test(x, group, metric="manhattan", **options),
        "-y y --strata group": ds.dcov_test(x, y, strata=group, **options),
        "-y y --given g4 --measure partial_dcov": ds.partial_dcov_test(x, y, z, **options),
        "-y y --measure hsic --bandwidth 2": ds.hsic_test(x, y, kernel=ds.Gaussian(2), **options),
        "-y y --measure mutual_information --k 2 --given group": ds.mutual_information_test(
            x, y, group, k=2, **options
        ),
        "g4 --measure joint_hsic": ds.joint_hsic_test(x["g0"], x["g1"], z, **options),
        "--labels group": ds.energy_test(*parts, **options),
        "--labels GROUP --measure mmd2": ds.mmd_test(*parts, **options),
    }.items():
        row = depstat.table(f"test data.csv -x g0 g1 {line} --method permutation --resamples 99")
        assert row["statistic"][0] == pytest.approx(expected.statistic, rel=1e-12), line
        assert (row["pvalue"][0], row["n"][0]) == (expected.pvalue, 36), line


def test_strata_follow_their_rows_into_groups(frame, depstat):
    # Each batch holds one group, so no permutation within batches changes anything.
    frame.assign(batch=frame["group"].map({"a": 2, "b": 3, "ctrl": 1})).to_csv("data.csv")
    assert "nothing to shuffle" in depstat.error(
        "test data.csv -x g3 --labels group --strata batch"
    )


def test_a_screen_within_strata(frame, depstat):
    expected = ds.screen(frame[GENES], frame["y"], strata=frame["group"]).top(len(GENES))
    found = depstat.table("screen data.csv -y y --strata group")
    assert list(found["name"]) == list(expected.names)
    assert list(found["statistic"]) == pytest.approx(expected.statistic)


def test_the_seed_is_fixed_and_threads_change_nothing(frame, depstat):
    line = "test data.csv -x g0 -y g4 --method permutation --resamples 9999"
    first, again, other = (
        depstat.table(line + end)["pvalue"][0] for end in ("", " --threads 1", " --seed 1")
    )
    assert first == again != other


def test_screen(frame, depstat):
    table = depstat.table("screen data.csv -y y --pvalues")
    assert_same(table, ds.screen(frame.drop(columns="y"), frame["y"], pvalues=True, rng=0))
    assert table["name"][0] == "g2"
    assert "Left out as IDs: 'code'" in depstat.err
    assert "Read as labels: 'group'" in depstat.err


def test_screen_goes_on_past_gaps_and_useless_columns(frame, depstat):
    frame = frame.assign(
        flat=1.0, blank=np.nan, who=[f"p{k}" for k in range(36)], SampleID=range(36)
    )
    frame.iloc[:4, 0] = frame.iloc[-1, 5] = np.nan
    frame.to_csv("data.csv")
    table = depstat.table("screen data.csv -y y --exclude group").set_index("name")
    assert set(table.index) == {*GENES, "flat", "blank"}
    assert (table["n"]["g0"], table["n"]["g1"]) == (31, 35)
    assert table["statistic"]["g0"] == pytest.approx(
        ds.dcor(frame["g0"], frame["y"], nan_policy="omit")
    )
    assert set(table["reason"].dropna().index) == {"flat", "blank"}
    assert "'code', 'who', 'SampleID'" in depstat.err


def test_a_stray_word_is_an_error_until_an_option_settles_it(frame, depstat):
    frame.astype({"g1": object}).replace({frame["g1"].iloc[2]: "failed"}).to_csv("data.csv")
    line = "screen data.csv -y y"
    assert "line 4, column 'g1': cannot read 'failed'" in depstat.error(line)
    assert depstat.table(line + " --na failed").set_index("name")["n"]["g1"] == 35
    assert "g1" not in set(depstat.table(line + " --exclude g1")["name"])


def test_numbers_can_be_declared_labels(frame, depstat):
    frame.assign(group=np.arange(36) % 3).to_csv("data.csv")
    table = depstat.table("screen data.csv -x g3 -y group --categorical group")
    assert table["statistic"][0] == pytest.approx(ds.dcor(frame["g3"], frame["group"]))


def test_gene_sets(frame, depstat, tmp_path):
    (tmp_path / "sets.gmt").write_text("one\t\tg0\tG1\tg9\ntwo\t\tg2\nnone\t\tg8\n")
    table = depstat.table("screen data.csv -y y --groups sets.gmt")
    assert_same(
        table, ds.screen(frame[GENES], frame["y"], groups={"one": [0, 1], "two": [2], "none": []})
    )
    assert "Found 3 of the sets' 5 members" in depstat.err


def test_network(frame, depstat):
    frame.assign(flat=0).to_csv("data.csv")
    for line, options in {
        "": {"top_k": 10},
        "--top-k 1 --signed": {"top_k": 1, "signed": True},
        "--fdr 0.01": {"fdr": 0.01, "rng": 0},
        "--threshold 1.0": {"threshold": 1.0},
    }.items():
        table = depstat.table(f"network data.csv --exclude group {line}")
        assert_same(table, ds.network(frame[[*GENES, "y"]].assign(flat=0.0), **options))
        assert "'flat'" in depstat.err


def test_compare(frame, depstat):
    frame.assign(blank=np.nan, site=["u", "v"] * 18).to_csv("data.csv")
    X, labels = frame[GENES], frame["group"]
    line = "compare data.csv --labels group --exclude y"
    table = depstat.table(line + " --reference CTRL --strata site")
    assert_same(
        table, ds.compare_groups(X, labels, reference="ctrl", strata=["u", "v"] * 18, rng=0)
    )
    assert table["name"][0] == "b"
    matrix = depstat.table(line + " --measure mmd2").set_index("name")
    pd.testing.assert_frame_equal(matrix, ds.compare_groups(X, labels, measure="mmd2").to_frame())
    assert "labels among numbers: 'site'" in depstat.err


def test_every_layout_gives_the_same_result(frame, depstat):
    expected = ds.screen(frame[GENES], frame["y"])
    frame[["y"]].iloc[::-1].to_csv("samples.tsv", sep="\t")
    frame[GENES].to_csv("genes.csv.gz", sep=";", decimal=",")
    frame[GENES].T.assign(about="a gene").to_csv("rows.tsv", sep="\t", index_label=False)
    frame[[*GENES, "y"]].T.to_csv("all_rows.csv", index_label="gene")
    frame[[*GENES, "y"]].to_parquet("data.parquet")
    counts = sparse.csr_matrix(frame[GENES].to_numpy())
    data = anndata.AnnData(np.zeros((36, 5)), frame[["y"]], pd.DataFrame(index=GENES))
    data.layers["counts"] = counts
    data.write_h5ad("data.h5ad")
    for source in (
        "genes.csv.gz --metadata samples.tsv",
        "rows.tsv --features-in-rows --metadata samples.tsv",
        "all_rows.csv --features-in-rows",
        "data.parquet",
        "data.h5ad --layer counts",
        "data.h5ad --layer counts --metadata samples.tsv",
    ):
        assert_same(depstat.table(f"screen {source} -y y"), expected)


def test_h5ad_gives_labels_genes_and_embeddings(frame, depstat):
    obs = pd.DataFrame({"cluster": pd.Categorical(["0", "1", "2"] * 12)}, frame.index)
    X = frame[GENES].to_numpy()
    anndata.AnnData(X, obs, pd.DataFrame(index=GENES), obsm={"pca": X[:, 3:]}).write_h5ad("a.h5ad")
    assert_same(depstat.table("screen a.h5ad -y cluster"), ds.screen(frame[GENES], obs["cluster"]))
    assert_same(depstat.table("screen a.h5ad -y g0"), ds.screen(frame[GENES[1:]], frame["g0"]))
    table = depstat.table("compare a.h5ad --obsm pca --labels cluster --reference 0")
    assert_same(table, ds.compare_groups(X[:, 3:], obs["cluster"], reference="0", rng=0))
    assert "has no 'umap'; it has 'pca'" in depstat.error("network a.h5ad --obsm umap")


def test_a_sparse_matrix_too_large_to_test_is_refused(frame, depstat):
    obs = pd.DataFrame({"y": np.arange(15_000.0)}, [f"c{k}" for k in range(15_000)])
    anndata.AnnData(sparse.identity(15_000, format="csr"), obs).write_h5ad("a.h5ad")
    assert "15,000 by 15,000 is past the limit" in depstat.error("test a.h5ad -y y")


def test_metadata_is_joined_by_id_as_text(frame, depstat):
    frame[GENES].to_csv("genes.csv")
    line = "test genes.csv --metadata samples.csv -x g2 -y y"
    frame[["y"]].iloc[:2:-1].rename({"035": "35"}).to_csv("samples.csv")
    row = depstat.table(line)
    assert row["statistic"][0] == pytest.approx(ds.dcov2(frame["g2"][3:35], frame["y"][3:35]))
    assert "4 samples found only in genes.csv" in depstat.err
    assert "1 sample found only in samples.csv: '35'" in depstat.err
    frame[["y"]].rename({"001": "000"}).to_csv("samples.csv")
    assert "line 3, column 'code': the ID '000' repeats" in depstat.error(line)
    frame[["y"]].rename(int).to_csv("samples.csv")
    assert "no ID is in both" in depstat.error(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("screen absent.csv -y y", "absent.csv: No such file"),
        ("screen data.csv -y why", "has no column 'why'; it has 'code', 'g0'"),
        ("screen data.csv -y y --exclude g9", "has no column 'g9'"),
        ("screen data.csv -y y --layer counts", "--layer applies only to h5ad"),
        ("screen data.csv -y y --kernel laplace", "--kernel does not apply to --measure dcor"),
        ("screen data.csv -y y -o data.csv --force", "also an input"),
        ("screen data.csv -y y -o a.xlsx", "name it .tsv"),
        ("screen data.csv -y y --plot", "--plot needs a file name"),
        ("compare data.csv --labels group --reference control", "it has 'a', 'b', 'ctrl'"),
        ("network data.csv --signed", "--signed needs numbers"),
        ("compare data.csv --labels code", "it is an ID"),
        ("test data.csv -x g0", "needs --y"),
        ("test data.csv -y y --labels group", "--y does not apply"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(frame, depstat, line, message):
    assert message in depstat.error(line)
    assert os.listdir() == ["data.csv"]


def test_a_missing_library_names_its_extra(frame, depstat, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "'plot' extra" in depstat.error("screen data.csv -y y --plot a.png")


def test_labels_that_look_like_slips_are_pointed_out(frame, depstat):
    frame.assign(group=["Ctrl", *frame["group"][1:]]).to_csv("data.csv")
    depstat("screen data.csv -y group --quiet")
    assert "both 'Ctrl' and 'ctrl'" in depstat.err


def test_names_stay_text_and_may_repeat(frame, depstat):
    frame.rename(columns={"g2": "=\x1b[31m\nred", "g1": "g0"}).to_csv("data.csv")
    depstat("screen data.csv -y y --top 1 -o out.tsv")
    assert depstat.out.splitlines()[2].startswith(r"=\x1b[31m\nred ")
    assert depstat.out.endswith("... and 5 more\n")
    names = list(pd.read_csv("out.tsv", sep="\t")["name"])
    assert (names[0], names.count("g0")) == ("'=\x1b[31m\nred", 2)


@pytest.mark.parametrize(
    "line",
    [
        "test data.csv -x g0 -y y",
        "screen data.csv -y y --pvalues --plot-kind qq",
        "network data.csv --top-k 2",
        "compare data.csv --labels group",
    ],
)
def test_outputs_and_plots_are_not_replaced_without_force(frame, depstat, tmp_path, line):
    (picture := tmp_path / "out.png").write_text("old")
    line += " -o out.tsv.gz --plot"
    assert "out.png exists; pass --force" in depstat.error(line)
    depstat(line + " --force --quiet")
    assert depstat.out == depstat.err == ""
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert sorted(os.listdir()) == ["data.csv", "out.png", "out.tsv.gz"]
    assert len(pd.read_csv("out.tsv.gz", sep="\t")) > 0


@pytest.mark.parametrize(
    ("ending", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_swallowed_signal_comes_again_but_spares_the_clean_up(ending, error):
    steps = []

    def run():
        with suppress(error):
            signal.raise_signal(ending)
        try:
            time.sleep(60)
        finally:
            time.sleep(0.25)
            steps.append("cleaned up")

    with pytest.raises(error), stopping_on_signals():
        run()
    assert steps == ["cleaned up"]
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_output(frame, ending):
    line = "test data.csv -y y --exclude group --method permutation --resamples 10000000 -o out.tsv"
    with subprocess.Popen(COMMAND + line.split(), stderr=subprocess.PIPE, text=True) as process:
        assert "Left out as IDs" in process.stderr.readline()
        process.send_signal(ending)
        assert "Traceback" not in process.stderr.read()
    left = set(os.listdir()) - {"data.csv"}
    if ending == signal.SIGKILL:
        assert [name.endswith(".partial") for name in left] == [True]
    else:
        assert (process.returncode, left) == (128 + ending, set())


def test_a_closed_pipe_is_not_an_error_to_report(frame):
    reader, writer = os.pipe()
    os.close(reader)
    line = "screen data.csv -y y -o - --quiet"
    run = subprocess.run(COMMAND + line.split(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


def test_real_files(data_folder, depstat, monkeypatch):
    monkeypatch.chdir(data_folder)
    golub = pd.read_csv("golub/golub.csv.gz")
    expected = ds.screen(golub.drop(columns="aml"), golub["aml"])
    table = depstat.table("screen golub/golub.csv.gz -y aml")
    assert_allclose(table.set_index("name")["statistic"][expected.names], expected.statistic)
    row = depstat.table("test spellman_cdc15/Spellman.csv.gz -x time -y YAL001C")
    assert row["n"][0] == 23


@pytest.fixture
def counts(frame, rng):
    """Genes in rows, and their samples in samples.csv."""
    counts = pd.DataFrame(rng.poisson(20, (30, 12))).add_prefix("S")
    counts.index = pd.Index([f"G{k}" for k in range(30)], name="symbol")
    pd.DataFrame({"sample": counts.columns, "dx": ["a", "b"] * 6}).to_csv(
        "samples.csv", index=False
    )
    counts.to_csv("clean.csv")
    return counts


def test_annotations_are_not_taken_for_samples(counts, depstat):
    expected = depstat.table("network clean.csv --features-in-rows")
    assert "warning" not in depstat.err
    large = 7000 + 100 * np.arange(30)
    line = "network rows.csv --features-in-rows"
    for ids in large, large // 200:
        counts.assign(gene_id=ids).to_csv("rows.csv")
        assert depstat.table(line).equals(expected)
        assert "Left out as IDs: 'gene_id'" in depstat.err
    counts.assign(Start=large, Length=25).to_csv("rows.csv")
    assert "'Start', 'Length'" in depstat.error(line)
    assert depstat.table(line + " --exclude Start Length").equals(expected)
    counts.assign(mass=large).to_csv("rows.csv")
    depstat(line + " --quiet")
    assert "warning: the values of 'mass'" in depstat.err


def test_only_joined_samples_can_stop_the_run(counts, depstat):
    line = "--features-in-rows --metadata samples.csv -y dx"
    counts.insert(0, "Chr", ["X", "1", "2"] * 10)
    counts.to_csv("rows.csv")
    assert depstat.table(f"screen rows.csv {line}").equals(
        depstat.table(f"screen clean.csv {line}")
    )
    counts.assign(S3=[1, 2, "oops"] * 10).to_csv("rows.csv")
    depstat(f"screen rows.csv {line}", 1)
    assert "line 4, column 'S3': cannot read 'oops'" in depstat.err


def test_equal_numbers_are_one_label(frame, depstat):
    frame[GENES].assign(dose=["0.0", "1", "1.0"] * 12).to_csv("doses.csv")
    line = "compare doses.csv --labels dose --reference 0 --no-pvalues"
    table = depstat.table(line)
    assert (table["name"].tolist(), table["n"].tolist()) == (["1"], [24])
    assert "both '1' and '1.0', which count as one" in depstat.err
    assert sorted(depstat.table(line + " --categorical dose")["name"]) == ["1", "1.0"]
    assert "count as different" in depstat.err
    frame[GENES].assign(dose=[0, 1, np.nan] * 12).to_parquet("doses.parquet")
    assert depstat.table(line.replace("csv", "parquet"))["name"].tolist() == ["1"]


def test_declared_labels_may_mix_numbers_and_words(frame, depstat):
    labels = pd.Categorical(["1", "2", "X"] * 12)
    frame[["y"]].assign(chrom=labels).to_csv("mixed.csv")
    for y in "y", "chrom":
        table = depstat.table(f"screen mixed.csv -y {y} --categorical chrom")
        assert_allclose(table["statistic"], ds.dcor(labels, frame["y"]))


@pytest.mark.parametrize("source", ["gaps.csv", "gaps.h5ad"])
@pytest.mark.parametrize("line", ["compare {} --labels group", "test {} -y y"])
def test_the_columns_that_cost_rows_are_named(frame, depstat, line, source):
    frame.iloc[9:, 3] = np.nan
    frame.to_csv("gaps.csv")
    X, obs = sparse.csr_matrix(frame[GENES].to_numpy()), frame[["y", "group"]]
    anndata.AnnData(X, obs, pd.DataFrame(index=GENES)).write_h5ad("gaps.h5ad")
    depstat(line.format(source) + " --quiet")
    assert "left out 27 of 36 rows for missing values in 'g3' (27);" in depstat.err


def test_library_errors_name_options(frame, depstat):
    assert "--fdr must" in depstat.error("network data.csv --fdr 2")
    line = "test data.csv -x g0 -y y --resamples 100000000"
    assert "--resamples is limited" in depstat.error(line)
    assert "--threshold must" in depstat.error("network data.csv --threshold nan")
    line = "network data.csv -x g0 g1 --signed --measure dcor2_unbiased"
    assert "--signed needs a measure" in depstat.error(line)
    frame[:3].to_csv("few.csv")
    assert "--method spectral needs" in depstat.error("test few.csv -x g0 -y y --method spectral")
    with pytest.raises(ValueError, match=r"^fdr must"):
        ds.network(frame[GENES], fdr=2)


def test_intervals_and_scales(frame, depstat):
    row = depstat.table("test data.csv -x g0 -y g1 --confidence-level 0.9 --no-low-rank").iloc[0]
    ends = ds.confidence_interval(ds.dcov2, frame.g0, frame.g1, confidence_level=0.9)
    assert (row.low, row.high, row.is_estimate) == (*map(pytest.approx, ends), False)
    row = depstat.table("test data.csv -x g2 -y y --measure hsic --multiscale").iloc[0]
    result = ds.hsic_test(frame.g2, frame.y, multiscale=True, rng=0)
    assert_allclose([row.bandwidth_x, row.bandwidth_y], result.bandwidth)
    assert row.pvalue == pytest.approx(result.pvalue)
    line = "data.csv -x g3 --labels group --confidence-level 0.9"
    table = depstat.table(f"compare {line} --reference ctrl")
    assert table.name[table.low > 1].tolist() == ["b"]
    assert "needs two groups" in depstat.error(f"test {line}")
    assert "cannot be combined with --serial" in depstat.error(f"test {line} --serial")
    assert "between 0 and 1" in depstat.error(f"test {line}e2")
    assert "--multiscale does not apply" in depstat.error("test data.csv -x g0 -y y --multiscale")
    assert "--atol needs" in depstat.error("test data.csv -x g0 -y y --atol 0.1")
