"""What identifies a row: the same in files and frames, in Python and in the command."""

import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal

import depstat as ds
from depstat._gwas.formats.source import Samples
from depstat._gwas.samples.joining import Request, join
from test_cli import Shell, assert_same
from test_gwas_files import plink2
from test_process import run_script

N = 40
NUMBERS = np.arange(1, N + 1)
GENOTYPED = Samples("c.fam", N, [str(k) for k in NUMBERS])


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    """Shuffled, with IDs that row numbers would match, and a trait that tells them."""
    monkeypatch.chdir(tmp_path)
    ids = rng.permutation(NUMBERS)
    return pd.DataFrame({"eid": ids, "y": ids + 0.5})


@pytest.fixture
def depstat(capsys):
    return Shell(capsys)


def saved(frame, name="p.csv", **options):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, **options)
    return name


def joined(data, names=(), samples=GENOTYPED, role="phenotype", **reading):
    return join(Request(data, role, names), samples, reading)


def assert_joined(result, on):
    (values,) = result.columns.values()
    assert_array_equal(values[result.rows], NUMBERS + 0.5)
    assert result.notes[-1].endswith(f"joined on {on}")


FORMS = {
    "pandas": lambda t: t,
    "index": lambda t: t.set_index(t.columns[0]),
    "filtered": lambda t: t.sort_values("y"),
    "counted": lambda t: t.reset_index(),
    "polars": pl.from_pandas,
    "polars counted": lambda t: pl.from_pandas(t).with_row_index(),
    "pyarrow": lambda t: pa.table(t.sort_values("y")),
    "pyarrow index": lambda t: pa.table(t.sort_values("y").set_index(t.columns[0])),
    "csv": lambda t: saved(t, index=False),
    "csv of pandas": saved,
    "csv of R": lambda t: saved(t.set_axis(NUMBERS), quoting=2),
    "read back": lambda t: pd.read_csv(saved(t)),
    "read by polars": lambda t: pl.read_csv(saved(t)),
    "parquet": lambda t: saved(t.sort_values("y"), "p.parquet"),
    "parquet index": lambda t: saved(t.set_index(t.columns[0]), "p.parquet"),
    "floats": lambda t: t.astype(float),
    "floats in polars": lambda t: pl.from_pandas(t.astype(float)),
    "floats in csv": lambda t: saved(t.astype(float), index=False),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_column_of_ids_beats_row_numbers(table, form):
    for name in "IID", "eid", "who":
        assert_joined(joined(form(table.rename(columns={"eid": name}))), name)
    assert_joined(joined(form(table.assign(site_id=NUMBERS % 3)), ["y"]), "eid")


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_two_candidates_are_named_and_an_option_picks_one(table, form):
    data = form(table.assign(site_id=NUMBERS))
    with pytest.raises(ValueError, match=r"(?=.*'eid')(?=.*'site_id').*id_column"):
        joined(data, ["y"])
    assert_joined(joined(data, id="eid"), "eid")
    assert list(joined(data, role="covariates", id="eid").columns) == ["y"]
    with pytest.raises(ValueError, match="no column 'id'"):
        joined(data, id="id")


@pytest.mark.parametrize("form", ["pandas", "polars", "pyarrow", "csv", "csv of R"])
def test_the_genotypes_ids_are_found_in_any_column(table, form):
    frame = table[["y"]].assign(subjid=table.eid, twin=table.eid)
    assert_joined(joined(FORMS[form](frame)), "subjid")


def test_row_numbers_are_no_ids(table):
    for data in table.y, table.y[1:], table.y.sort_values(), table[["y"]], saved(table[["y"]]):
        with pytest.raises(ValueError, match="row numbers"):
            joined(data)
    assert_joined(joined(table.y.set_axis(table.eid.to_numpy())), "the row names")
    assert np.sum(joined(table.y[1:], id="").rows >= 0) == N - 1
    assert joined(table.y.to_numpy()).notes == ["phenotype paired by position"]


def test_a_range_that_parquet_keeps_as_a_note(table):
    frame = pd.DataFrame({"y": NUMBERS + 0.5}, pd.RangeIndex(1, N + 1, name="IID"))
    assert_joined(joined(saved(frame, "p.parquet")), "IID")


def test_families_and_sources_tell_samples_apart(table):
    def parts(ids):
        return {"FID": ids // 4 + 1, "IID": ids // 2 % 2, "SID": ids % 2 + 1}

    families, ids, sids = (list(map(str, part)) for part in parts(NUMBERS).values())
    samples = Samples("c.psam", N, ids, families, sids=sids)
    frame = pd.DataFrame(parts(table.eid) | {"y": table.y})
    for data in frame, frame.set_index(["FID", "IID", "SID"]).y, saved(frame, index=False):
        assert_joined(joined(data, samples=samples), "FID and IID and SID")
    with pytest.raises(ValueError, match="need the column SID"):
        joined(frame.drop(columns="SID"), samples=samples)
    pairs = table.y.set_axis(pd.MultiIndex.from_arrays([[0] * N, table.eid.to_numpy()]))
    assert_joined(joined(pairs), "IID")
    assert_joined(joined(pairs.to_dict()), "IID")


def test_repeated_ids_are_not_paired_by_position(table):
    with pytest.raises(ValueError, match="duplicate ID"):
        joined(pl.from_pandas(table.assign(eid=NUMBERS % 5)), ["y"])


def test_an_id_is_no_trait(table):
    with pytest.raises(ValueError, match="'IID' identifies the rows"):
        joined(table.rename(columns={"eid": "IID"}), ["IID"])


def test_tables_beside_a_matrix_must_agree(table, rng):
    G, ages = rng.binomial(2, 0.5, (N, 3)), table.assign(y=rng.normal(size=N))
    expected = ds.gwas(G, table.y.to_numpy(), covariates=ages.y.to_numpy())
    assert_array_equal(ds.gwas(G, table, covariates=pl.from_pandas(ages)).beta, expected.beta)
    with pytest.raises(ValueError, match="different indexes or IDs"):
        ds.gwas(G, table, covariates=pl.from_pandas(ages[::-1]))


def test_the_row_numbers_of_genotypes_are_no_ids(table, rng):
    G = pd.DataFrame(rng.binomial(2, 0.5, (N, 3)))
    with pytest.raises(ValueError, match="index of genotypes seems to be row numbers"):
        ds.gwas(G, table)
    assert_array_equal(ds.gwas(G, table.y[::-1]).beta, ds.gwas(G, table.y.to_numpy()).beta)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{id} {id} {y}"),
        ("", "{id} {id}\t{y}"),
        ("", "0\t{id}\t{y}"),
        ("absent absent NA", "{id} {id} {y}"),
        ("# FID IID y", "{id},{id},{y}"),
        ("# FID,IID,y", "{id} {id} {y}"),
        ("FID IID\ty", "{id} {id}\t{y}"),
        ("FID\tIID\ty", "{id}\t{id}  {y}"),
        ("# FID IID y", "{id:.18e} {id:.18e} {y:.18e}"),
        ("# FID IID y", "{id}\t{id}\t{y}"),
        ("# IID,y", "{id:.1f},{y}"),
        ("ID_1 ID_2 missing y\n0 0 0 P", "{id} {id} 0.01 {y}"),
        ("ID y\n0 P", "{id} {y}"),
    ],
)
def test_plink_and_oxford_layouts(table, header, row):
    rows = [row.format(id=i, y=y) for i, y in zip(table.eid, table.y, strict=True)]
    (path := Path("p.sample" if header.startswith("ID") else "p.txt")).write_text(
        "\n".join([header, *rows]).strip()
    )
    assert_joined(joined(path), {"ID_": "ID_2", "ID ": "ID"}.get(header[:3], "IID"))


def test_a_sample_file_tells_traits_from_covariates(table):
    rows = "".join(f"{k} {k} 0 {k % 2} {k / 8} {k + 0.5}\n" for k in table.eid)
    Path("p.sample").write_text("ID_1 ID_2 missing sex age y\n0 0 0 D C P\n" + rows)
    assert_joined(joined("p.sample"), "ID_2")
    covariates = joined("p.sample", role="covariates").columns
    assert {name: values.dtype for name, values in covariates.items()} == {"sex": "O", "age": "d"}


@pytest.mark.parametrize("value", ["NA", "north"])
def test_a_first_row_without_genotypes_is_no_header(table, value):
    rows = "".join(f"f{k % 3} {k} {['north', 'south'][k % 2]}\n" for k in table.eid)
    Path("p.txt").write_text(f"f0 absent {value}\n" + rows)
    assert list(joined("p.txt", role="covariates").columns) == ["COVAR1"]


def test_columns_without_a_header_have_plinks_names(table):
    frame = table.assign(site=["a", "b"] * (N // 2))
    for ids in ["eid"], ["eid", "eid"]:
        path = saved(frame[[*ids, "y", "site"]], sep=" ", header=False, index=False)
        assert_joined(joined(path, ["PHENO1"]), "IID")
        assert_joined(joined(path, [f"V{len(ids) + 1}"]), "IID")
        assert list(joined(path, role="covariates").columns) == ["COVAR1", "COVAR2"]


def test_the_command_joins_a_scan_on_the_column_it_names(table, depstat, rng):
    to_bed("c.bed", G := rng.binomial(2, 0.5, (N, 3)).astype(np.int8), {"iid": GENOTYPED.ids})
    line = f"gwas c.bed --pheno {saved(table.assign(site_id=NUMBERS))} --pheno-name y"
    assert "choose one with --id" in depstat.error(line)
    expected = ds.gwas(G, NUMBERS + 0.5).beta
    assert_allclose(depstat.table(line + " --id eid")["BETA"], expected, rtol=1e-5)
    saved(table.assign(y=rng.normal(size=N)).set_axis(["who", "age"], axis=1), "age.csv")
    saved(pd.DataFrame({"IID": NUMBERS, "site": NUMBERS % 2, "SEX": "F"}), "s.csv")
    depstat(line + " --id eid --covar age.csv --strata s.csv --strata-name site --sex s.csv")
    for note in "p.csv joined on eid", "age.csv joined on who", "s.csv joined on IID":
        assert depstat.err.count(note) == 1


def test_metadata_is_joined_by_the_same_rule(table, depstat):
    saved(pd.DataFrame({"sample": NUMBERS, "x": NUMBERS + 0.25}), "x.csv")
    line = "screen x.csv -y y --metadata p.csv"
    saved(table.astype(float))
    assert depstat.table(line)["statistic"].tolist() == [pytest.approx(1)]
    assert "joined on sample of x.csv and eid of p.csv" in depstat.err
    saved(table.assign(site_id=NUMBERS))
    assert "'eid' and 'site_id'" in depstat.error(line)
    assert depstat.table(line + " --metadata-id eid")["statistic"][0] == pytest.approx(1)
    saved(table[["y"]])
    assert "row numbers" in depstat.error(line)
    saved(table[["y"]].assign(who=table.eid).set_axis(NUMBERS))
    assert "row numbers" in depstat.error(line)
    saved(table[["y"]].assign(who=[f"s{k}" for k in table.eid]))
    saved(pd.DataFrame({"x": NUMBERS + 0.25, "who": [f"s{k}" for k in NUMBERS]}), "x.csv")
    assert depstat.table(line)["statistic"].tolist() == [pytest.approx(1)]


def test_a_feature_without_a_name_is_kept(table, depstat):
    Path("r.csv").write_text("gene,a,b,c,d\ng1,1,2,4,8\n,2,4,8,16\n")
    found = depstat.table("screen r.csv --features-in-rows -y g1")
    assert found["name"].tolist() == ["unnamed 2"]


def test_a_stored_index_is_no_feature(table, depstat, rng):
    a, b = (pd.DataFrame({"x": rng.normal(size=n), "g": g}) for n, g in ((20, "a"), (60, "b")))
    frame = pd.concat([a, b])
    expected = ds.compare_groups(frame[["x"]], frame.g, reference="a", rng=0)
    for data in frame, frame.rename_axis("visit"), frame.reset_index():
        for name in "t.parquet", "t.csv":
            if data.index.name is None or name != "t.csv":
                line = f"compare {saved(data, name)} --labels g --reference a"
                assert_same(depstat.table(line), expected)
    thrice = saved(pd.concat([a] * 3).reset_index(), index=False)
    assert depstat.table(f"screen {thrice} -y x")["name"].tolist() == ["g"]
    arrow = pa.table(frame[["x"]])
    assert ds.compare_groups(arrow, frame.g, reference="a", rng=0).pvalue == expected.pvalue


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
def test_python_refuses_an_id_among_features(table, form):
    with pytest.raises(ValueError, match="'eid' identifies the rows of X"):
        ds.screen(form(table), table.y)
    assert len(ds.screen(form(table.assign(eid=NUMBERS % 2)), table.y)) == 2


def test_strata_may_be_named_like_ids(rng):
    x, y = rng.normal(size=(2, N))
    strata = pd.DataFrame({"pair_id": np.maximum(NUMBERS, 10), "sex": 1})
    expected = ds.dcov_test(x, y, strata=strata.pair_id, rng=0)
    assert ds.dcov_test(x, y, strata=strata, rng=0).pvalue == expected.pvalue


def test_files_are_read_after_fork(table, rng):
    to_bed("c.bed", rng.binomial(2, 0.5, (N, 3)).astype(np.int8), {"iid": GENOTYPED.ids})
    script = f"""
        import multiprocessing, os
        os.chdir({str(Path.cwd())!r})
        def scan(name):
            try:
                return ds.gwas("c.bed", {saved(table)!r}, pheno_name=name).beta.tolist()
            except ValueError as error:
                return str(error)
        here = [scan("y"), scan("z")]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(scan, ["y", "z"]).get(60) == here)
    """
    assert run_script(textwrap.dedent(script)).split() == ["True"]


@pytest.mark.filterwarnings("ignore:.*genomic inflation")
@pytest.mark.parametrize("name", ["example.bed", "example.pgen", "example_3chr.bed"])
def test_the_examples_of_regenie(data_folder, table, depstat, name):
    folder = data_folder / "regenie_example"
    path, pheno, covar = folder / name, folder / "phenotype.txt", folder / "covariates.txt"
    source = f"--{path.suffix[1]}file {path.with_suffix('')} --no-psam-pheno"
    plink2(f"{source} --pheno {pheno} --covar {covar} --glm hide-covar omit-ref --out o")
    expected = pd.read_csv("o.Y1.glm.linear", sep="\t")["BETA"]
    line = f"gwas {path} --pheno {pheno} --pheno-name Y1 --covar {covar}"
    assert_allclose(depstat.table(line)["BETA"], expected, rtol=2e-5)
    for read in lambda p: pd.read_csv(p, sep=" "), lambda p: pl.read_csv(p, separator=" ")[::-1]:
        result = ds.gwas(path, read(pheno), pheno_name="Y1", covariates=read(covar))
        assert_allclose(result.beta, expected, rtol=1e-5)
        assert "joined on IID" in result.summary


@pytest.mark.filterwarnings("ignore:.*genomic inflation")
def test_the_other_tables_of_regenie(data_folder):
    folder = data_folder / "regenie_example"
    bed, frame = folder / "example.bed", pd.read_csv(folder / "phenotype.txt", sep=" ")
    assert ds.gwas(bed, frame, pheno_name="Y1").beta[0] == pytest.approx(-0.151135, abs=1e-6)
    expected = ds.gwas(bed, folder / "example.fam").beta
    for name in "example_3chr.sample", "example.psam":
        assert_allclose(ds.gwas(bed, folder / name).beta, expected, atol=1e-5)
    path = folder / "phenotype_bin_wNA.txt"
    expected = ds.gwas(bed, path, pheno_name="Y1").beta
    for data in pd.read_csv(path, sep=" "), pl.read_csv(path, separator=" ", null_values="NA"):
        assert_array_equal(ds.gwas(bed, data)["Y1"].beta, expected)
