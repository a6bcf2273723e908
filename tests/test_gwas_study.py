"""Selection, conditioning, loci and GWAS-SSF."""

import hashlib
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

import depstat as ds
from depstat._cli import main
from depstat._cli.scan_outputs import ScanOutput
from depstat._gwas import loci, summary
from depstat._gwas.scanner import COMPONENTS
from test_gwas_files import plink2, read, refusal

N, M = 600, 120
IDS, NAMES = np.array([f"s{k}" for k in range(N)]), np.array([f"rs{k}" for k in range(M)])
FAMILIES = np.array([f"f{k // 2}" for k in range(N)])
SCAN = "gwas c.bed --pheno t.tsv --pheno-name y"

# Most of this small genome is linked to a cause.
pytestmark = pytest.mark.filterwarnings("ignore:the genomic inflation")


def linked(rng, n, m, change):
    """Each haplotype's allele is its last one, or with this chance a new one."""
    alleles = rng.random((m, 2, n)) < 0.4
    for k, stays in enumerate(rng.random((m - 1, 2, n)) > change):
        alleles[k + 1][stays] = alleles[k][stays]
    return alleles.sum(axis=1).T.astype(float)


def write(name, G, samples=slice(None), **properties):
    variants = {"sid": NAMES, "chromosome": ["1"] * 80 + ["2"] * 40}
    variants |= {"bp_position": 1000 * np.arange(1, M + 1), "allele_1": ["A"] * M}
    people = {"iid": IDS[samples], "fid": FAMILIES[samples], "sex": np.full(N, 2)[samples]}
    to_bed(name, G[samples].copy(), variants | people | {"allele_2": ["C"] * M} | properties)


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("depstat._gwas.formats.source.MAX_BLOCK_VARIANTS", 32)
    rng = np.random.default_rng(0)
    G = linked(rng, N, M, 0.1)
    y = G[:, [10, 50, 100]] @ [1.2, 1, 0.9] + rng.normal(size=N)
    write("c.bed", G)
    columns = {"IID": IDS, "y": y, "case": y > 3, "site": rng.choice(list("abc"), N)}
    pd.DataFrame(columns).to_csv("t.tsv", sep="\t", index=False)
    return G, y


def scan(genotypes="c.bed", **options):
    return ds.gwas(genotypes, "t.tsv", **{"pheno_name": "y"} | options)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), rtol=1e-5)


@pytest.mark.parametrize(
    "options", [{"rank_normal": True, "covar_name": "site"}, {"pheno_name": "case"}]
)
def test_chosen_samples_equal_a_file_of_them(cohort, options):
    write("some.bed", cohort[0], slice(50, 400))
    result = scan(keep=IDS[:400], remove=[*IDS[:50], IDS[-1], "other"], **options)
    assert_same(result, scan("some.bed", **options))
    assert result.summary.startswith("Samples: 350 of 600 used; not kept: 200; removed: 50\n")
    assert "no genotypes" not in result.summary


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("", "{1}"),
        ("", "{0} {1} 0 0 2 -9"),
        ("", "{1}\t{1}"),
        ("#FID\tIID\n", "{0}\t{1}"),
        ("FID\tIID\nf0\ts0\n", "\t{1}"),
        ("FID\tIID\n", "\t{0}\t{1}"),
        ("f0\ts0\n", "\t{0}\t{1}"),
        ("\tFID\tIID\n", "7\t{0}\t{1}"),
        ("site\tIID\tage\n", "\t{1}\t50"),
        ("", "\t{0} {1}\t"),
        ("Those who left\n\niid;fid\n", '"{1}";"{0}"\r'),
        ("\ufeffeid,age\n", "{1},50"),
    ],
)
def test_layouts_of_a_list_of_samples(head, row):
    rows = map(row.format, FAMILIES[:99], IDS[:99])
    Path("list").write_text(head + "\n".join(rows), "utf-8")
    assert_array_equal(scan(remove="list").beta, scan(keep=IDS[99:]).beta)


@pytest.mark.parametrize(("form", "name"), [("vcf", "p.vcf"), ("bgen-1.2 ref-first", "p.bgen")])
def test_ids_that_plink2_pasted_are_joined(cohort, form, name):
    plink2(f"--bfile c --export {form} --out p")
    Path("p.sample").unlink(missing_ok=True)
    table = pd.DataFrame({"FID": FAMILIES, "IID": IDS, "y": cohort[1]})[::-1]
    table.to_csv("t.tsv", sep="\t", index=False)
    Path("list").write_text("f0 s0\nf3 s7\n")
    result = scan(name, remove="list")
    assert "t.tsv joined on FID_IID" in result.summary
    assert_allclose(result.beta, scan(remove="list").beta, rtol=1e-5, atol=1e-6)


def test_families_tell_equal_ids_apart(cohort):
    write("c.bed", cohort[0], iid=["0", "1"] * 300, fid=np.arange(N) // 2)
    assert ds.gwas("c.bed", cohort[1], remove=[(1, 1)]).n[0] == N - 1
    assert ds.gwas("c.bed", cohort[1], remove=pd.DataFrame({"IID": [0], "FID": [7]})).n[0] == N - 1
    with pytest.raises(ValueError, match="both need the column FID"):
        ds.gwas("c.bed", cohort[1], remove=["1"])


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("--chr 2", range(80, 120)),
        ("--chr 1-2,X --exclude list list", [0, *range(3, 119)]),
        ("--region 1:2,000-3,000 2:119000-", [1, 2, 118, 119]),
        ("--region 1 --extract list", [1, 2]),
    ],
)
def test_chosen_variants_keep_their_rows(options, rows, capsys):
    Path("list").write_text('rs1 rs2\n\n"rs119"\nother\n')
    assert main(f"{SCAN} -o all.tsv".split()) == main(f"{SCAN} {options} -o o.tsv".split()) == 0
    lines = Path("all.tsv").read_text().splitlines()
    assert Path("o.tsv").read_text().splitlines()[1:] == [lines[k + 1] for k in rows]
    assert f": {M - len(rows)} of 120 variants" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--keep list", "--keep list names no genotyped sample: it has ['rs1']"),
        ("--remove list", "--remove list names no genotyped sample"),
        ("--remove short", "--remove short has no IID in the row 's1'"),
        ("--remove empty", "it has no IDs"),
        ("--exclude empty", "it has nothing"),
        ("--remove c.fam", "--remove leaves no sample"),
        ("--extract c.fam", "--extract names no variant"),
        ("--exclude c.fam", "--exclude names no variant"),
        ("--chr 3", "--region names no variant: it has ['3'], but the genotypes start with 'rs0'"),
        ("--chr 2 --extract list", "no variant is left by --extract and --region"),
        ("--region 1:9-5", "lower position first"),
        ("--condition rs", "no variant of c.bed has 'rs'"),
        ("--clump-r2 2", "--clump-r2 must be above 0"),
        ("--ssf refused.csv", "name it .tsv"),
        ("--ssf refused.tsv", "both name"),
    ],
)
def test_refusals(options, cause, capsys):
    Path("list").write_text("rs1\n")
    Path("empty").touch()
    Path("short").write_text("FID IID\nf0 s0\ns1\n")
    assert cause in refusal(capsys, f"{SCAN} {options}")


def test_the_files_of_a_glob_go_by_chromosome(cohort):
    for code in ("1", "10", "2", "X"):
        write(
            f"chr{code}.bed", cohort[0], chromosome=[code] * M, sid=np.char.add(NAMES, f"_{code}")
        )
    files = sorted(map(str, Path().glob("chr*.bed")))
    assert main(["gwas", *files, "--pheno", "t.tsv", "--pheno-name", "y", "-o", "o.tsv"]) == 0
    assert read("o.tsv")["CHROM"].unique().tolist() == ["1", "2", "10", "X"]
    result = scan(files, region=["2:1-20000", 10], condition="rs100_1")
    assert [name for name in result.loci().names if "rs10_" in name] == ["rs10_2", "rs10_10"]
    axes = result.plot_variant("rs10_10")
    assert axes.get_title().startswith("rs10_10: P = ")
    plt.close(axes.figure)


def test_conditioning_equals_plink2(cohort):
    cohort[0][:30, 10] = np.nan
    write("c.bed", cohort[0])
    Path("list").write_text("rs10\nrs100\n")
    pd.DataFrame({"#FID": FAMILIES, "IID": IDS, "y": cohort[1]}).to_csv("y", sep="\t", index=False)
    model = "--condition-list list --glm allow-no-covars hide-covar omit-ref"
    plink2(f"--bfile c --pheno y {model} --out p")
    theirs = read("p.y.glm.linear")[40:60]
    result = scan(condition=Path("list"), region="1:41000-60000")
    assert_allclose(result.beta, theirs["BETA"], rtol=1e-4, atol=1e-5)
    assert_array_equal(result.n, theirs["OBS_CT"])
    assert_same(result, scan(condition=["1:11000", "rs100"], extract=NAMES[40:60]))
    assert scan(condition="rs10").reason[10] == "collinear with covariates"


@pytest.mark.parametrize("code", ["X", "Y"])
def test_a_condition_has_only_the_calls_that_its_row_has(cohort, code):
    G, males = cohort[0], np.arange(N) % 2 == 0
    layout = {"chromosome": ["1"] * 119 + [code], "sex": 2 - males}
    write("c.bed", G, **layout)
    G[np.where(males, G[:, -1] == 1, code == "Y"), -1] = np.nan
    write("clean.bed", G, **layout)
    assert_same(result := scan(condition="rs119"), scan("clean.bed", condition="rs119"))
    assert result.n[0] == scan().n[-1]


def test_a_male_with_even_chances_keeps_his_dosage(rng):
    G, y = rng.integers(0, 21, (N, 1)) / 10, rng.normal(size=N)
    result = ds.gwas(G, y, chromosomes=["X"], sex=np.ones(N))
    assert result.n[0] == N
    assert_allclose(result.beta, np.polyfit(G[:, 0], y, 1)[0], atol=1e-4)


def test_an_ambiguous_condition_is_refused(cohort):
    write("c.bed", cohort[0], sid=["rs0", *NAMES[:-1]], allele_1=["T"] + ["A"] * 119)
    with pytest.raises(ValueError, match="'rs0' names 2 variants"):
        scan(condition="rs0")
    for name, k in ("rs0:T", 0), ("rs0:A", 1), ("1:2000:A", 1):
        assert scan(condition=name).reason[k] == "collinear with covariates"


@pytest.mark.parametrize("effect", ["none", "dominant", "recessive", "variance", "binary"])
def test_the_neighbours_of_a_condition_are_null(effect):
    rng, shape, found = np.random.default_rng(1), (2, 2000, 400), []
    for _ in range(3):
        causal = rng.random((2, 2000, 1)) < 0.4
        G = np.where(rng.random(shape) < 0.05, rng.random(shape) < 0.4, causal).sum(axis=0)
        g = G[:, 0] = causal.sum(axis=0)[:, 0]
        noise = rng.normal(size=2000)
        y = {"dominant": noise + (g > 0), "recessive": noise + (g == 2), "none": noise}
        y |= {"variance": noise * 1.5**g, "binary": noise + (g > 0) > 1}
        found.append(ds.gwas(G, y[effect], condition="0").to_frame()[list(COMPONENTS)])
    for name, pvalues in pd.concat(found).dropna(axis=1, how="all").items():
        assert 0.8 < np.mean(chi2.isf(pvalues.dropna(), 1)) < 1.2, name


def test_the_neighbours_of_a_dosage_are_null():
    rng, shape, found = np.random.default_rng(2), (2, 2000, 400), []
    for _ in range(3):
        causal = rng.random((2, 2000, 1)) < 0.4
        G = np.where(rng.random(shape) < 0.05, rng.random(shape) < 0.4, causal).sum(axis=0) * 1.0
        g = causal.sum(axis=0)[:, 0]
        G[:, 0] = np.clip(g + rng.normal(0, 0.01, 2000), 0, 2)
        y = rng.normal(size=2000) + 0.5 * (g > 0)
        found.append(ds.gwas(G, y, condition="0").to_frame()[list(COMPONENTS)])
    for name, pvalues in pd.concat(found).items():
        assert 0.8 < np.mean(chi2.isf(pvalues.dropna(), 1)) < 1.2, name


def clumped(G, result, r2, kb):
    """By the definition."""
    free = [k for k in np.argsort(-result.neg_log10_pvalue) if result.pvalue[k] <= 5e-8]
    is_near = np.abs(result.position - result.position[:, None]) <= 1000 * kb
    is_near &= result.chromosome == result.chromosome[:, None]
    is_linked, sizes = is_near & (np.corrcoef(G.T) ** 2 >= r2), {}
    while free:
        lead = free[0]
        sizes[NAMES[lead]] = is_linked[lead, free].sum()
        free = [k for k in free if not is_linked[lead, k]]
    return sizes


@pytest.mark.parametrize("cells", [1, 2**25])
@pytest.mark.parametrize(("r2", "kb"), [(0.1, 1000), (0.6, 1000), (0.1, 2), (0.5, 0)])
def test_loci_follow_the_definition(cohort, r2, kb, cells, monkeypatch):
    monkeypatch.setattr(loci, "HELD_CELLS", cells)
    monkeypatch.setattr(loci, "UNPACKED_CELLS", 3 * N)
    result = scan()
    found = pickle.loads(pickle.dumps(result)).loci(r2=r2, kb=kb)
    expected = clumped(cohort[0], result, r2, kb)
    assert list(zip(found.names, found.n_hits, strict=True)) == list(expected.items())


def test_loci_of_several_traits_and_of_none(cohort):
    both = ds.gwas("c.bed", "t.tsv", pheno_name=["y", "case"], region="1:5000-")
    for name, result in both.items():
        assert result.summary == scan(pheno_name=name, region="1:5000-").summary
        assert f"led by {', '.join(result.loci().names)}" in result.summary
    assert len(both["y"].loci(0)) == 0
    write("c.bed", cohort[0][::-1])
    with pytest.raises(ValueError, match="have changed since the scan"):
        both["y"].loci()


@pytest.mark.parametrize("limit", [(loci, "MAX_PAIRS", 1), (summary, "MAX_HITS", 2)])
def test_a_summary_that_stops_early_says_so(limit, monkeypatch):
    monkeypatch.setattr(*limit)
    assert scan().summary.endswith("Independent loci: at least 1, led by rs10")


def test_ssf(cohort):
    G, y = cohort
    G[:, :32] = 0
    codes = ["1"] * 116 + ["chrX", "X", "XY", "MT"]
    write("c.bed", G, chromosome=codes, sid=[*NAMES[:-1], "other"])
    assert main(f"{SCAN} --ssf o.tsv".split()) == 0
    (result := scan()).to_ssf("p.tsv")
    assert Path("o.tsv").read_bytes() == Path("p.tsv").read_bytes()
    table = pd.read_csv("o.tsv", sep="\t", keep_default_na=False)
    assert " ".join(table) == (
        "chromosome base_pair_location effect_allele other_allele beta standard_error "
        "effect_allele_frequency p_value rsid n"
    )
    assert_allclose(table["p_value"], result.additive_pvalue[32:], rtol=1e-5)
    assert table["chromosome"].tolist()[-5:] == [1, 23, 23, 23, 25]
    assert table["rsid"].tolist()[-2:] == ["rs118", "#NA"]
    metadata = Path("o.tsv-meta.yaml").read_text()
    assert metadata == Path("p.tsv-meta.yaml").read_text().replace("p.tsv", "o.tsv")
    for part in hashlib.md5(Path("o.tsv").read_bytes()).hexdigest(), "size: 600", "sorted: true":
        assert part in metadata
    with pytest.raises(FileExistsError, match="force=True"):
        result.to_ssf("p.tsv")
    with pytest.raises(ValueError, match="is a category"):
        scan(pheno_name="site").to_ssf("q.tsv")
    with pytest.raises(ValueError, match="a matrix has none"):
        ds.gwas(G, y).to_ssf("q.tsv")


def test_ssf_of_unsorted_variants_and_a_tiny_p_value(cohort, rng):
    G, y = cohort
    write("c.bed", G, chromosome=["10"] * 64 + ["9"] * 56)
    y = G[:, 0] + rng.normal(0, 0.01, N)
    pd.DataFrame({"IID": IDS, "y": y}).to_csv("t.tsv", sep="\t", index=False)
    assert main(f"{SCAN} --ssf o.tsv.gz --test additive".split()) == 0
    assert read("o.tsv.gz")["p_value"][0] == 0
    assert "is_sorted: false" in Path("o.tsv.gz-meta.yaml").read_text()


def interrupted(line, monkeypatch):
    add = ScanOutput.add

    def stopping(self, block):
        if self.stop >= 64:
            raise KeyboardInterrupt
        add(self, block)

    with monkeypatch.context() as patch:
        patch.setattr(ScanOutput, "add", stopping)
        assert main(line.split()) == 130


def test_a_resumed_scan_has_the_same_loci_and_ssf(monkeypatch, capsys):
    assert main(f"{SCAN} -o a.tsv --ssf a.ssf.tsv".split()) == 0
    whole = capsys.readouterr().out
    interrupted(line := f"{SCAN} -o b.tsv --ssf b.ssf.tsv", monkeypatch)
    (partial,) = Path().glob(".b.ssf*.partial")
    partial.write_bytes(partial.read_bytes()[:-1])
    assert main(line.split()) == 0
    out, err = capsys.readouterr()
    assert (out, "Resuming after 32" in err, "HITS" in out) == (whole, True, True)
    for ending in ("tsv", "ssf.tsv"):
        assert Path(f"a.{ending}").read_bytes() == Path(f"b.{ending}").read_bytes()


@pytest.mark.parametrize("files", ["1.bgen 2.pgen", "1.pgen 2.vcf.gz", "1.bcf 2.bgen"])
def test_a_scan_of_dosages_in_several_files_resumes(files, monkeypatch, capsys):
    forms = ["--make-pgen", "--export bgen-1.2 ref-first"]
    forms += [f"--export {form} vcf-dosage=DS id-paste=iid" for form in ("bcf", "vcf bgz")]
    for code, count in (1, 50), (2, 120):
        plink2(
            f"--dummy 100 {count} dosage-freq=0.8 scalar-pheno --seed {code} --make-pgen --out d"
        )
        for form in forms:
            plink2(f"--pfile d {form} --out {code}")
    line = f"gwas {files} --pheno d.psam --ssf {{0}}.ssf.tsv -o {{0}}.tsv"
    assert main(line.format("a").split()) == 0
    interrupted(line.format("b"), monkeypatch)
    assert main(line.format("b").split()) == 0
    assert "Resuming after 82" in capsys.readouterr().err
    for ending in ("tsv", "ssf.tsv"):
        assert Path(f"a.{ending}").read_bytes() == Path(f"b.{ending}").read_bytes()


@pytest.mark.parametrize(
    "option",
    [
        *["--remove people", "--keep people", "--extract list", "--exclude list", "--chr 1"],
        *["--condition rs1", "--hwe 1e-9", "--min-info 0.1", "--hard-calls", "--ssf s.tsv"],
    ],
)
def test_another_option_does_not_resume(option, monkeypatch, capsys):
    Path("people").write_text("\n".join(IDS[:300]))
    Path("list").write_text("rs1")
    interrupted(f"{SCAN} -o o.tsv", monkeypatch)
    assert main(f"{SCAN} -o o.tsv {option}".split()) == 1
    assert "differs from this one" in capsys.readouterr().err
