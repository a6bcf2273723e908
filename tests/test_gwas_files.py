"""The genome scan on files, and its command."""

import gzip
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed, to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

import depstat as ds
from depstat._cli import main
from depstat._gwas.formats import source as genotypes

N = 61
IDS = [f"{k:03}" for k in range(N)]
SEXES = np.arange(N) % 3
SCAN = "gwas c.bed --pheno t.tsv --pheno-name y"


def plink2(line):
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    arguments = [*line.split(), "--threads", "1", "--memory", "1000"]
    subprocess.run(["plink2", *arguments], check=True, capture_output=True)


def write_bed(G, **properties):
    to_bed("c.bed", G.copy(), {"iid": IDS, "sex": SEXES} | properties)


def write_vcf(*records, samples=IDS, fields="GT"):
    head = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>"]
    for name, kind in (("GT", "String"), ("DS", "Float")):
        lines.append(f'##FORMAT=<ID={name},Number=1,Type={kind},Description="">')
    lines.append("\t".join(head))
    for k, (alt, calls) in enumerate(records):
        lines.append("\t".join(["1", str(k + 1), f"v{k}", "A", alt, ".", ".", ".", fields, *calls]))
    Path("c.vcf").write_text("\n".join(lines) + "\n")


@pytest.fixture
def cohort(rng, tmp_path, monkeypatch):
    """Genotypes and a trait, also saved in the working folder, and read in several blocks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(genotypes, "MAX_BLOCK_VARIANTS", 64)
    G = rng.binomial(2, 0.3, (N, 150)).astype(float)
    y = rng.normal(size=N) + 3 * G[:, 100]
    G[:, :5][rng.random((N, 5)) < 0.1] = np.nan
    write_bed(G)
    table = pd.DataFrame({"IID": IDS, "y": y, "a/b": y > 2, "site": ["x", "y"] * 30 + ["NA"]})
    table.iloc[::-1].to_csv("t.tsv", sep="\t", index=False)
    return G, y


def read(path):
    return pd.read_csv(path, sep="\t", float_precision="round_trip")


def refusal(capsys, line=SCAN):
    assert main([*line.split(), "--out", "refused.tsv"]) == 1
    assert not list(Path().glob("*refused*"))
    return capsys.readouterr().err


def six_digits(column):
    return [float(f"{x:.6g}") if isinstance(x, float) else x for x in column]


def test_the_command_writes_the_scan_in_input_order(cohort, capsys):
    assert main(f"{SCAN} --out o.tsv --plot --top 2".split()) == 0
    table, expected = read("o.tsv"), ds.gwas(*cohort).to_dict()
    assert list(table) == list(expected)
    assert table["ID"].tolist() == open_bed("c.bed").sid.tolist()
    for key in [key for key in list(expected)[5:] if key != "REASON"]:
        if key == "NEG_LOG10_P":
            assert_allclose(table[key], expected[key], rtol=0, atol=5.1e-7)
        else:
            assert_array_equal(table[key], six_digits(expected[key]))
    out, err = capsys.readouterr()
    assert "sid101" in out.splitlines()[2]
    assert "61 of 61 used" in err
    assert "150 of 150 tested" in err
    inflation = np.median(chi2.isf(table["P"], 1)) / 0.454936
    assert float(err.split("factor: ")[1].split()[0]) == pytest.approx(inflation, rel=0.05)
    assert Path("o.png").read_bytes().startswith(b"\x89PNG")


def test_several_traits_get_a_file_each(cohort, capsys):
    assert main(f"{SCAN} a/b --strata-name site --out o.tsv.gz".split()) == 0
    assert "no stratum: 1" in capsys.readouterr().err
    G, y = cohort
    for name, trait in (("y", y), ("a_b", y > 2)):
        expected = ds.gwas(G[:60], trait[:60], strata=np.arange(60) % 2)
        assert_array_equal(read(f"o.{name}.tsv.gz")["DCOR"], six_digits(expected.statistic))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("FID IID y", "0 {id} {y}"),
        ("#FID\tIID\ty", "{id}\t{id}\t{y}"),
        ("#IID\ty", "{id}\t{y}"),
        ("y,sample_id", "{y},{id}"),
        ("", "fam  {id}  {y}"),
        ("", "{id}\t{y}"),
    ],
)
def test_phenotypes_are_joined_by_id_as_text(cohort, header, row):
    G, y = cohort
    values = ["-9", "NA", *y[2:-1], 5]
    lines = [row.format(id=i, y=v) for i, v in zip([*IDS[:-1], "60"], values, strict=True)]
    Path("p.txt").write_text("\n".join([header, *lines[::-1]]))
    result = ds.gwas("c.bed", "p.txt")
    assert_allclose(result.statistic, ds.gwas(G[2:-1], y[2:-1]).statistic, rtol=1e-12)
    assert "58 of 61 used; not in p.txt: 1; no value: 2" in result.summary


def test_families_tell_equal_ids_apart(cohort):
    G, y = cohort
    names = {"FID": [f"f{k // 2}" for k in range(N)], "IID": [str(k % 2) for k in range(N)]}
    write_bed(G, fid=names["FID"], iid=names["IID"])
    pd.DataFrame(names | {"y": y}).iloc[::-1].to_csv("p.csv", index=False)
    assert_array_equal(ds.gwas("c.bed", "p.csv").pvalue, ds.gwas(G, y).pvalue)


@pytest.mark.parametrize("codes", [("0", "1"), ("1", "2"), ("control", "Case")])
def test_cases_are_found_in_every_coding(cohort, codes):
    G, y = cohort
    status = pd.Series(np.where(y > 2, codes[1], codes[0]), pd.Index(IDS, name="IID"), name="s")
    status.to_csv("p.csv")
    result = ds.gwas("c.bed", "p.csv")
    assert f"{np.sum(y > 2)} cases" in result.summary
    assert_allclose(result.beta, ds.gwas(G, y > 2).beta, atol=1e-14)
    if codes == ("1", "2"):
        status.mask(np.arange(N) < 4, "0").to_csv("p.csv")
        assert ds.gwas("c.bed", "p.csv", coding="plink").n.max() == N - 4
        assert ds.gwas("c.bed", "p.csv", coding="literal").n.max() == N


def test_sex_chromosomes(cohort):
    G, y = cohort
    G = G[:, 10:15]
    write_bed(G, chromosome=["22", "X", "23", "chrY", "XY"])
    result = ds.gwas("c.bed", y)
    male, female = SEXES == 1, SEXES == 2
    for k, rows in ((1, male | female), (2, male | female), (3, male)):
        x = np.where(male & (G[:, k] == 1), np.nan, G[:, k])[rows]
        expected = ds.gwas(x[:, None], y[rows], strata=SEXES[rows])
        assert result.n[k] == expected.n[0]
        assert_allclose(result.statistic[k], expected.statistic[0], rtol=1e-12)
        ploidy = np.where(male[rows], 1, 2) * ~np.isnan(x)
        assert result.a1_frequency[k] == pytest.approx(np.nansum(x * ploidy / 2) / ploidy.sum())
    assert result.n[[0, 4]].tolist() == [N, N]
    assert ds.gwas("c.bed", y, autosomes=29).n[2] == N
    write_bed(G, chromosome=["22", "X", "23", "chrY", "XY"], sex=[0] * N)
    assert ds.gwas("c.bed", y).reason.tolist() == ["", *["sex unknown"] * 3, ""]
    sexes = np.array(["?", "M", "female"])[SEXES]
    assert_array_equal(ds.gwas("c.bed", y, sex=sexes).pvalue, result.pvalue)
    table = pd.DataFrame({"status": np.arange(N) % 2 + 1, "SEX": sexes}, IDS)
    assert_array_equal(ds.gwas("c.bed", y, sex=table).pvalue, result.pvalue)
    with pytest.raises(ValueError, match="sex has no column 'SEX'"):
        ds.gwas("c.bed", y, sex=table.to_numpy())


def without_last_line(data):
    return b"".join(data.splitlines(keepends=True)[:-1])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("c.bed", lambda data: data[:-5], "truncated"),
        ("c.bed", lambda data: b"chr" + data[3:], "no bed file"),
        ("c.bed", lambda data: data[:2] + b"\0" + data[3:], "sample-major"),
        ("c.bim", without_last_line, "do not belong together"),
        ("c.bim", lambda data: data.replace(b"sid140", b""), "5 fields, not 6"),
        ("c.fam", without_last_line, "do not belong together"),
        ("c.fam", lambda data: data.replace(b"002", b"001"), "c.fam has the duplicate ID '001'"),
        ("t.tsv", lambda data: data.replace(b"002\t", b"001\t"), "t.tsv has the duplicate ID"),
        ("t.tsv", lambda data: data.replace(b"\n0", b"\n"), "no shared IDs"),
        ("t.tsv", lambda data: data.replace(b"IID\ty", b"IID\tz"), "no column 'y'"),
    ],
)
def test_damaged_input_is_named(cohort, capsys, name, change, message):
    Path(name).write_bytes(change(Path(name).read_bytes()))
    assert message in refusal(capsys)


def test_a_fam_that_is_off_by_one_sample_is_noticed(cohort, capsys):
    G, _ = cohort
    to_bed("c.bed", G[:59], {"iid": IDS[:59]})
    fam = Path("c.fam").read_bytes()
    Path("c.fam").write_bytes(without_last_line(fam))
    assert "calls for more samples" in refusal(capsys)
    Path("c.fam").write_bytes(fam + b"0 059 0 0 0 0\n")
    with pytest.warns(UserWarning, match="listed more samples"):
        ds.gwas("c.bed", "t.tsv", pheno_name="y")


def test_nothing_is_overwritten_without_force(cohort, capsys):
    Path("o.tsv").write_text("mine")
    assert main(f"{SCAN} --out o.tsv".split()) == 1
    assert Path("o.tsv").read_text() == "mine"
    assert main(f"{SCAN} --out c.bim --force".split()) == 1
    assert main(f"{SCAN} --out o.tsv --force".split()) == 0
    assert len(read("o.tsv")) == 150


def test_a_full_disk_leaves_no_output(cohort):
    before = set(os.listdir())
    run = subprocess.run(
        [sys.executable, "-m", "depstat", *SCAN.split(), "--out", "o.tsv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (1, "depstat: error: o.tsv: File too large\n")
    assert set(os.listdir()) == before


CALLS = ["0/0", "0|1", "1/1", "./.", "./1", "1", "0", ".", "1/0", "0/."] * 6 + ["0/0"]
COUNTS = np.array([0, 1, 2, -9, -9, 2, 0, -9, 1, -9] * 6 + [0])


@pytest.mark.parametrize("form", ["vcf", "bcf", "pgen"])
def test_half_calls_are_missing_and_multi_allelic_sites_are_split(cohort, form):
    _, y = cohort
    write_vcf(("C,T", ["1/2"] * 30 + ["0/1"] * 31), ("C", CALLS))
    if form != "vcf":
        plink2("--vcf c.vcf --vcf-half-call m --make-pgen --export bcf --out c")
    result = ds.gwas(f"c.{form}", "t.tsv", pheno_name="y")
    assert (result.a1.tolist(), result.a2.tolist()) == (["C", "T", "C"], ["A"] * 3)
    assert result.position.tolist() == [1, 1, 2]
    counts = np.column_stack([[1] * 30 + [0] * 31, COUNTS])
    assert result.beta[1:].tolist() == ds.gwas(counts, y).beta.tolist()


@pytest.mark.parametrize("form", ["vcf", "pgen"])
def test_the_calls_beside_dosages(cohort, form):
    _, y = cohort
    write_vcf(("C", ["0/0:0.05", "0/1:1"] * 30 + ["1/1:2"]), fields="GT:DS")
    if form == "pgen":
        plink2("--vcf c.vcf dosage=DS --make-pgen --out c")
    result = ds.gwas(f"c.{form}", y, hard_calls=True, test="dcov")
    assert result.statistic[0] == pytest.approx(ds.dcor([0, 1] * 30 + [2], y))


def test_damaged_vcf_and_pgen_are_named(cohort, capsys):
    write_vcf(("C", CALLS), ("C", CALLS[:-7]))
    assert "the variant after 1:1" in refusal(capsys, SCAN.replace("bed", "vcf"))
    write_vcf(("C", CALLS), samples=["000"] * N)
    assert "twice" in refusal(capsys, SCAN.replace("bed", "vcf"))
    plink2("--bfile c --make-pgen --export vcf bgz id-paste=iid --out c")
    for form, message in (("vcf.gz", "truncated"), ("pgen", "damaged")):
        Path(f"c.{form}").write_bytes(Path(f"c.{form}").read_bytes()[:-28])
        assert message in refusal(capsys, SCAN.replace("bed", form))


def test_mice(data_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in ("bed", "bim", "fam"):
        packed = data_folder / "mouse_hs1940" / f"mouse_hs1940.{kind}.gz"
        Path(f"m.{kind}").write_bytes(gzip.decompress(packed.read_bytes()))
    with pytest.warns(UserWarning, match="genomic inflation"):
        result = ds.gwas("m.bed", "m.fam", mixed=False)
    assert np.sum(result.position == -9) == 1926
    y = pd.read_csv("m.fam", sep="\t", header=None)[5].to_numpy()
    G = open_bed("m.bed", iid_count=1940).read()[~np.isnan(y)]
    expected = np.where(np.ptp(G, axis=0), ds.screen(G, y[~np.isnan(y)]).statistic, np.nan)
    assert_allclose(result.statistic, expected, rtol=0.05)
    hits = result.pvalue < 1e-4
    assert_allclose(result.statistic[hits], expected[hits], rtol=1e-9)
    plink2("--bfile m --glm allow-no-covars --out m")
    theirs = read("m.PHENO1.glm.linear").dropna().set_index("ID")
    assert len(theirs) > 9000
    assert_allclose(result.to_frame().set_index("ID")["P_ADD"][theirs.index], theirs["P"], 1e-5)


def test_three_formats_give_the_same_p_values(data_folder, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    prefix = data_folder / "1000g_eur_lct" / "LCT"
    plink2(f"--vcf {prefix}.vcf.gz --make-pgen --out LCT")
    y = pd.Series(rng.lognormal(size=503), open_bed(f"{prefix}.bed").iid)
    with pytest.MonkeyPatch.context() as patch:
        # The variants of one locus are too alike for an inflation factor.
        patch.setattr("depstat._gwas.summary.HIGH_INFLATION", np.inf)
        for options in ({}, {"strata": f"{prefix}.pop.tsv"}):
            paths = f"{prefix}.bed", f"{prefix}.vcf.gz", "LCT.pgen"
            bed, vcf, pgen = (ds.gwas(path, y, **options) for path in paths)
            assert np.sum(bed.a1 != vcf.a1) == 112
            assert_allclose(bed.pvalue, vcf.pvalue, rtol=1e-9, equal_nan=False)
            assert_array_equal(pgen.pvalue, vcf.pvalue)
