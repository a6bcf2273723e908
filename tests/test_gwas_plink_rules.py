"""PLINK's codes and file layouts, the scan's accounts, and traits that cannot be scanned."""

import re
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2, norm

import depstat as ds
from depstat._cli import main
from depstat._gwas.formats import open_genotypes
from depstat._gwas.samples.traits import SampleTables, read_traits
from test_gwas_files import (
    CALLS,
    IDS,
    SCAN,
    SEXES,
    N,
    cohort,  # noqa: F401
    plink2,
    read,
    refusal,
    write_bed,
    write_vcf,
)


@pytest.fixture
def data(request):
    return request.getfixturevalue("cohort")


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new, 1))


def write_table(name="p.tsv", **columns):
    pd.DataFrame({"IID": IDS} | columns).to_csv(name, sep="\t", index=False, na_rep="NA")


def traits_of(phenotype, **given):
    absent = "pheno_name", "strata", "strata_name", "covariates", "covar_name", "categorical", "sex"
    usual = dict.fromkeys(absent) | {"coding": "auto", "rank_normal": False, "reading": {}}
    tables = SampleTables(phenotype=phenotype, **usual | given)
    return read_traits(open_genotypes("c.bed", False).samples, tables)[0]


@pytest.mark.parametrize("form", ["pgen", "vcf", "vcf.gz"])
def test_a_chr_set_line_gives_the_autosomes(data, form):
    G, y = data
    write_bed(G[:, 10:15], chromosome=["23", "24", "26", "29", "30"])
    plink2("--bfile c --cow --make-pgen --output-chr 26 --export vcf id-paste=iid --out c")
    plink2("--pfile c --output-chr 26 --export vcf bgz id-paste=iid --out c")
    result = ds.gwas(f"c.{form}", y, sex=SEXES)
    assert_allclose(result.beta[:4], ds.gwas(G[:, 10:14], y).beta)
    assert result.n[4] < np.sum(SEXES > 0)
    with pytest.raises(ValueError, match="##chrSet line of the genotypes says 29"):
        ds.gwas(f"c.{form}", y, autosomes=22)


def test_a_bim_of_another_species_is_refused_in_every_chunk(data, capsys):
    G, y = data
    write_bed(G[:, 10:14], chromosome=["23", "24", "26", "chr29"])
    assert "--autosomes" in refusal(capsys, f"{SCAN} --chunk 1/4")
    assert_array_equal(ds.gwas("c.bed", y, autosomes=29).beta, ds.gwas(G[:, 10:14], y).beta)


@pytest.mark.parametrize(
    ("code", "options"),
    [
        *((code, "") for code in ("MT", "chrM", "0M", "26", "0X", "x", "0Y", "25", "PAR1", "07")),
        ("3", "--chr-set -12"),
    ],
)
def test_beta_is_that_of_plink2_on_every_chromosome(data, code, options):
    G, y = data
    G, sexes = G[:, :8], 1 + np.arange(N) % 2
    if code in ("0X", "x", "0Y"):
        G[(sexes == 1)[:, None] & (G == 1)] = 2
    write_bed(G, chromosome=[code] * 8, sex=sexes)
    write_table(y=y)
    plink2(f"--bfile c {options} --make-pgen --out c")
    plink2("--pfile c --pheno p.tsv --glm allow-no-covars hide-covar omit-ref --out theirs")
    theirs = read("theirs.y.glm.linear")
    ours = ds.gwas("c.pgen" if options else "c.bed", y)
    found = np.column_stack([ours.n, ours.beta, ours.standard_error])
    assert_allclose(found, theirs[["OBS_CT", "BETA", "SE"]], rtol=2e-5)


@pytest.mark.parametrize("values", [[0, 1], [0, 2], [0, 2, -9]])
def test_plink_coding_never_compares_controls_or_cases_with_the_missing(data, capsys, values):
    write_table(y=np.resize(values, N))
    with Path("p.tsv").open("a") as file:
        file.write("ungenotyped\t2\n")
    assert "does not vary" in refusal(capsys, "gwas c.bed --pheno p.tsv --coding plink")


@pytest.mark.parametrize("values", [[0, 1, 2], [0, 2], [0, 1, 2, -9]])
def test_a_count_is_not_taken_for_a_status(data, capsys, values):
    write_table(y=np.resize(values, N))
    assert "--coding" in refusal(capsys, "gwas c.bed --pheno p.tsv")
    assert ds.gwas("c.bed", "p.tsv", coding="literal").n.max() == N


@pytest.mark.parametrize("name", ["c.fam", "c.psam"])
def test_zero_is_missing_in_a_fam_or_psam(data, name):
    G, _ = data
    status = np.arange(N) // 2 % 3
    write_bed(G, pheno=status.astype(str))
    rows = (f"{i}\t0\t0\t{sex}\t{y}\n" for i, sex, y in zip(IDS, SEXES, status, strict=True))
    Path("c.psam").write_text("#IID\tPAT\tMAT\tSEX\ty\n" + "".join(rows))
    result = ds.gwas("c.bed", name)
    assert_allclose(result.beta, ds.gwas(G[status > 0], status[status > 0]).beta)
    assert f"{np.sum(status == 0)} values of 0 are read as missing" in result.summary


@pytest.mark.parametrize(("odd", "message"), [("North", "holds both"), ("nroth", "one sample")])
def test_a_misspelt_category_is_pointed_out(data, odd, message):
    G, y = data
    with pytest.warns(UserWarning, match=message):
        ds.gwas(G, y, covariates=["north", "south"] * 30 + [odd])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([("sid8\t", ""), ("sid9\t", "sid 9\t")], "line 8: .* 5 fields, not 6"),
        ([("\n", "\n\n"), ("sid8\t", "")], "line 9: .* 5 fields, not 6"),
        ([("sid140\t", "sid 140\t")], "line 140: .* 7 fields, not 6"),
        ([("sid1\t", "")], "line 2: .* 6 fields, not 5 as line 1 has"),
        ([("sid9\t0.0\t0", "sid9\t0.0\t1.5")], "line 9: .* no whole number"),
    ],
)
def test_a_bad_line_of_a_bim_is_named(data, capsys, changes, message):
    for old, new in changes:
        edit("c.bim", old, new)
    assert re.search(f"c.bim, {message}", refusal(capsys))


def test_a_bad_line_of_a_fam_is_named(data, capsys):
    edit("c.fam", "007", "00 7")
    assert re.search("c.fam, line 8: .* 7 fields, not 6", refusal(capsys))


def test_a_vcf_keeps_large_positions_and_skips_records_without_calls(data):
    _, y = data
    write_vcf(("C", ["."] * N), ("C", ["0/0/1"] * N), ("C", CALLS))
    edit("c.vcf", "\tGT\t", "\t.\t")
    edit("c.vcf", "1\t3\t", "1\t3000000000\t")
    result = ds.gwas("c.vcf", y)
    assert result.position.tolist() == [1, 2, 3_000_000_000]
    assert result.reason.tolist() == ["no GT field", "polyploid", ""]
    assert "1 of 3 tested; no GT field: 1; polyploid: 1" in result.summary


def without_centimorgans(source, target):
    rows = [line.split() for line in Path(source).read_text().splitlines()]
    text = "".join(" " + " \t".join(row[:2] + row[3:]) + "\r\n\r\n" for row in rows)
    Path(target).write_bytes(text.encode())


@pytest.mark.parametrize(
    ("options", "five_columns"),
    [
        ("--make-pgen", "d.pvar"),
        ("--make-bed", "d.bim"),
        ("--make-bpgen", None),
        ("--make-bpgen vzs", None),
        ("--make-pgen vzs", None),
        ("--make-bed vzs", None),
    ],
)
def test_the_layouts_that_plink2_reads(data, options, five_columns):
    G, y = data
    write_bed(G, chromosome=["1"] * 100 + ["10"] * 50, bp_position=range(1, 151))
    plink2(f"--bfile c {options} --out d")
    if five_columns:
        without_centimorgans("c.bim", five_columns)
    found, expected = (ds.gwas(prefix, y).to_dict() for prefix in "dc")
    for key, column in expected.items():
        assert_array_equal(found[key], column)


def test_a_compressed_bim_that_is_cut_short_is_named(data, capsys):
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    Path("c.bim.zst").write_bytes(zstd.compress(Path("c.bim").read_bytes())[:-9])
    Path("c.bim").unlink()
    assert "c.bim.zst is cut short" in refusal(capsys)


def test_a_psam_gives_its_sids(data):
    plink2("--bfile c --make-pgen --out c")
    Path("c.psam").write_text("#IID\tSID\n" + "".join(f"same\t{name}\n" for name in IDS))
    assert open_genotypes("c.pgen", False).samples.sids == IDS


def test_prefixes_and_filters_as_in_plink2(data, capsys):
    plink2("--bfile c --make-pgen --out c")
    assert "c.bed or c.pgen" in refusal(capsys, SCAN.replace("c.bed", "c"))
    filters = "--maf 0.3 --geno --mac 30"
    plink2(f"--bfile c {filters} --write-snplist --out theirs")
    for option in ("--bfile", "--pfile"):
        assert (
            main(f"{SCAN} {filters} -o o.tsv --force".replace("c.bed", f"{option} c").split()) == 0
        )
        tested = read("o.tsv").dropna(subset="P")["ID"].tolist()
        assert tested == Path("theirs.snplist").read_text().split()


def test_one_bad_trait_does_not_stop_the_others(data, capsys):
    G, y = data
    sex = 1 + np.arange(N) % 2
    women, age = np.where(sex == 2, y, np.nan), np.arange(N) ** 0.5
    bad = {"flat": 1, "empty": np.nan, "count": np.arange(N) % 3, "months": 12 * age}
    write_table(y=y, women=women, **bad, sex=sex, age=age)
    line = "gwas c.bed --pheno p.tsv --covar-name sex age -o o.tsv"
    assert main(line.split()) == 1
    said = capsys.readouterr().err
    assert said.count("sex is the same for all samples used") == 1
    assert all(repr(name) in said.splitlines()[-1] for name in bad)
    assert sorted(map(str, Path().glob("o.*"))) == ["o.women.tsv", "o.y.tsv"]
    for name, trait, covariates in (("y", y, np.c_[sex, age]), ("women", women, age)):
        expected = ds.gwas(G, trait, covariates=covariates).beta
        assert_allclose(read(f"o.{name}.tsv")["BETA"], expected, rtol=1e-5)
    with pytest.warns(UserWarning, match="could not scan 'flat': 'flat' does not vary"):
        assert list(ds.gwas("c.bed", "p.tsv", pheno_name=["flat", "y"])) == ["y"]
    with pytest.raises(ValueError, match=r"could not scan .*'flat'"):
        ds.gwas("c.bed", "p.tsv", pheno_name=["flat", "empty"])


@pytest.mark.parametrize("codes", [[1, 2], ["M", "F"]])
def test_a_covariate_gives_the_sexes_that_the_fam_lacks(data, codes):
    G, y = data
    sex = pd.DataFrame({"Sex": np.resize(codes, N)}, IDS)
    write_bed(G[:, :3], chromosome=["X", "X", "Y"], sex=[1, 2] + [0] * (N - 2))
    result = ds.gwas("c.bed", y, covariates=sex)
    assert result.reason.tolist() == [""] * 3
    assert_array_equal(result.beta, ds.gwas("c.bed", y, covariates=sex, sex=sex["Sex"]).beta)
    for doubtful, note in (([1, 0], "may mean either"), ([2, 1], "contradicts")):
        write_bed(G[:, :2], chromosome=["1", "1"], sex=[1] + [0] * (N - 1))
        assert (
            note in ds.gwas("c.bed", y, covariates=sex.assign(Sex=np.resize(doubtful, N))).summary
        )


def test_the_summary_accounts_for_every_call(data):
    G, y = data
    G, y[:3] = G[:, :4], np.nan
    write_bed(G, chromosome=["1", "X", "Y", "MT"])
    G, male, female = G[3:], SEXES[3:] == 1, SEXES[3:] == 2
    result = ds.gwas("c.bed", y)
    missing = np.isnan(np.r_[G[:, 0], G[male | female, 1], G[male, 2], G[:, 3]]).sum()
    assert (
        f"Calls: {result.n.sum()} of {G.size} used; female on Y: {female.sum()}; "
        f"male heterozygous: {np.sum(G[male, 1:3] == 1)}; missing: {missing}; "
        f"unknown sex: {2 * np.sum(~male & ~female)}\n"
    ) in result.summary


@pytest.mark.parametrize(("n", "effect"), [(400, 0), (400, 0.7), (2000, 1), (4000, 9)])
def test_the_inflation_factor_has_no_cap(rng, n, effect):
    x = np.arange(n) % 2
    G = np.where(rng.random((n, 20)) < 0.05, 2, x[:, None])
    result = ds.gwas(G, effect * x + rng.normal(size=n))
    # The inverse of the χ² tail, from its logarithm.
    grid = np.geomspace(1e-6, 1e5, 100_000)
    logs = -(np.log(2) + norm.logsf(grid**0.5)) / np.log(10)
    expected = np.median(np.interp(result.neg_log10_pvalue, logs, grid)) / chi2.median(1)
    assert result.inflation == pytest.approx(expected, rel=1e-3)


def test_there_may_be_many_strata(rng):
    G, y = rng.binomial(2, 0.4, (1200, 2)), rng.normal(size=1200)
    x, z = (v - v.reshape(300, 4).mean(axis=1).repeat(4) for v in (G[:, 0], y))
    assert ds.gwas(G, y, strata=np.arange(1200) // 4).beta[0] == pytest.approx(x @ z / (x @ x))


def test_two_values_become_zero_and_one(data):
    G, y = data
    for values in ([7.5, 5], ["b", "a"], ["Affected", "unaffected"]):
        (trait,) = traits_of(np.where(y > 2, *values))
        assert (trait.is_binary, trait.levels) == (True, None)
        assert_array_equal(trait.values, y > 2)
    assert_allclose(ds.gwas(G, 5 + 2.5 * (y > 2)).beta, ds.gwas(G, y > 2).beta)


def test_a_trait_may_be_a_category(data):
    codes = np.arange(N) % 3
    write_table(word=np.array(["a", "b", "c"])[codes], code=codes)
    for phenotype, options in [
        ("p.tsv", {"pheno_name": "word"}),
        ("p.tsv", {"pheno_name": "code", "categorical": "code"}),
        (pd.Series(codes, IDS, dtype="category"), {}),
    ]:
        (trait,) = traits_of(phenotype, **options)
        assert (len(trait.levels), trait.is_binary) == (3, False)
        assert_array_equal(trait.values, codes)


def test_a_trait_of_numbers_may_be_stored_as_text(data):
    G, _ = data
    table = pd.DataFrame({"IID": IDS, "y": np.arange(N) % 7 + 5})
    table.astype(str).to_parquet("p.parquet")
    for phenotype in table.astype(str), "p.parquet":
        assert_allclose(ds.gwas("c.bed", phenotype).beta, ds.gwas(G, table.y.to_numpy()).beta)


def test_categorical_names_covariates_and_then_traits(data):
    codes = np.arange(N) % 3
    write_table(code=codes, status=np.resize(["case", "control"], N), batch=np.arange(N) // 16)
    code, status = traits_of("p.tsv", covar_name="batch", categorical="CODE,batch")
    assert code.levels == ["0", "1", "2"]
    assert "adjusted for batch (categories)" in code.notes
    (declared,) = traits_of("p.tsv", pheno_name="status", categorical="status")
    assert_array_equal(declared.values, status.values)
    with pytest.raises(ValueError, match="no column 'cod': it is declared"):
        traits_of("p.tsv", categorical="cod")


@pytest.mark.parametrize("usual", [["1.5", "2", "4"], ["1", "2"], ["case", "control"]])
def test_a_stray_word_makes_no_category(data, usual):
    cells = ["oops", *np.resize(usual, N - 1).tolist()]
    write_table(y=cells)
    for phenotype in ("p.tsv", pd.Series(cells, IDS)):
        with pytest.raises(ValueError, match="'oops'"):
            ds.gwas("c.bed", phenotype)


def test_traits_with_the_same_samples_share_their_covariates(data, rng):
    table = pd.DataFrame(rng.normal(size=(N, 3)), IDS, ["a", "b", "c"])
    table.iloc[0, 1] = np.nan
    a, b, c = traits_of(table, covariates=rng.normal(size=N))
    assert a.covariates is c.covariates
    assert b.covariates[0, 0] == 0 != a.covariates[0, 0]


def test_the_whole_column_decides_the_coding(data, capsys):
    write_table(y=np.arange(N) % 2, count=np.arange(N) % 3)
    with Path("p.tsv").open("a") as file:
        file.write("ungenotyped\t2\t3\n")
    assert "--coding" in refusal(capsys, "gwas c.bed --pheno p.tsv --pheno-name y")
    for coding in ("auto", "plink"):
        assert ds.gwas("c.bed", "p.tsv", pheno_name="count", coding=coding).n.max() == N


def test_a_trait_that_cannot_be_read_does_not_stop_the_others(data):
    G, y = data
    write_table(word=["tbd", *y[1:]], y=y, infinite=[np.inf, *y[1:]])
    for table in ("p.tsv", pd.read_csv("p.tsv", sep="\t", dtype={"IID": str})):
        with pytest.warns(UserWarning, match="could not scan 'word', 'infinite': .*'tbd'"):
            results = ds.gwas("c.bed", table)
        assert list(results) == ["y"]
        assert_allclose(results["y"].beta, ds.gwas(G, y).beta)
    with pytest.raises(ValueError, match="'tbd' among numbers"):
        ds.gwas("c.bed", y, covariates=table[["IID", "word"]])


@pytest.mark.parametrize(
    ("names", "meant"),
    [
        ("age,sex", "age, sex"),
        ("PC1-PC10", "PC1, PC2, PC10"),
        ("age, pc2-21-0.0,sex", "age, PC2, PC10, 21-0.0, sex"),
        ("21-0.0 a,b", "21-0.0, a,b"),
    ],
)
def test_lists_and_ranges_of_names(data, rng, capsys, names, meant):
    columns = "age", "sex", "PC1", "PC2", "PC10", "21-0.0", "a,b"
    write_table(**{name: rng.normal(size=N) for name in columns})
    assert main(f"{SCAN} --covar p.tsv --covar-name {names}".split()) == 0
    assert f"adjusted for {meant}\n" in capsys.readouterr().err
    assert "backwards" in refusal(capsys, f"{SCAN} --covar p.tsv --covar-name PC2-PC1")
    assert "no column 'PC1-PC3'" in refusal(capsys, f"{SCAN} --covar p.tsv --covar-name PC1-PC3")
