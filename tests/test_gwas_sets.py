"""Tests of sets of variants."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import depstat as ds
from depstat._cli import main
from depstat._gwas.sets import tester
from depstat._gwas.sets.definitions import Definition, read_sets
from depstat._gwas.sets.terms import terms_of
from depstat._runtime.native import core
from relatives import normal, sibships
from set_calibration import among_few_cases, specialists, variants

N = 600
SETS = {"A": ["v0", "v1", "v2", "v3"], "B": ["v3", "v4", "v5"], "C": ["v8", "v9", "v10", "v11"]}
LIST = "A 1 100 v0,v1,v2,v3\nB 1 400 v3,v4,v5\nC X 900 v8,v9,v10,v11\n"
REGIONS = "chr1\t99\t400\tA\nchr1\t399\t500\tB\nchr1\t500\t600\tB\nchr23\t899\t1200\tC\n"


def one_set(counts, y, **options):
    return ds.gwas(counts, y, sets={"gene": range(counts.shape[1])}, **options)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("sets") / "cohort.bed"
    counts, sexes = rng.binomial(2, 0.02, (N, 12)).astype(float), 1 + np.arange(N) % 2
    counts[::2, 8:] = rng.choice([0, 1, 2], (N // 2, 4), p=[0.96, 0.01, 0.03])
    y = counts[:, :3].sum(axis=1) + rng.normal(size=N)
    counts[rng.random(counts.shape) < 0.02] = np.nan
    ids = [f"s{i}" for i in range(N)]
    properties = {
        "iid": ids,
        "sex": sexes,
        "sid": [f"v{j}" for j in range(12)],
        "chromosome": ["1"] * 8 + ["X"] * 4,
        "bp_position": 100 * np.arange(1, 13),
    }
    to_bed(path, counts, properties=properties)
    return path, counts, pd.DataFrame({"y": y, "ill": 1 * (y > 1)}, pd.Index(ids, name="IID"))


def test_the_tests_are_those_of_the_textbook(rng):
    counts = rng.binomial(2, rng.uniform(0.005, 0.1, 8), (3000, 8))
    y = 0.2 * counts[:, 0] + 0.2 * counts[:, 1] + rng.normal(size=3000)
    scores = stats.norm.ppf((stats.rankdata(y) - 0.5) / 3000)
    found, burden = one_set(counts, y), counts @ (1 - counts.mean(axis=0) / 2) ** 24
    assert_allclose(found.skat_pvalue, specialists(counts.T, scores - scores.mean())[1], rtol=0.1)
    assert_allclose(found.burden_pvalue, specialists(counts.T, y)[0], rtol=1e-3)
    line = stats.linregress(burden, y)
    assert_allclose([*found.beta, *found.standard_error], [line.slope, line.stderr], rtol=0.01)
    assert (found.n_variants[0], found.minor_allele_count[0]) == (8, counts.sum())
    # The other allele, and the order of the variants, change nothing.
    assert_allclose(one_set(2 - counts[:, ::-1], y).pvalue, found.pvalue, rtol=1e-3)


def test_dcov_is_that_of_the_weighted_genotypes(rng):
    counts = rng.binomial(1, 0.2, (1000, 4))
    y = rng.normal(size=1000) * (1 + 0.4 * counts[:, 0])
    weighted = counts * (1 - counts.mean(axis=0) / 2) ** 48
    expected = ds.dcov_test(weighted, y, metric=("manhattan", "euclidean")).pvalue
    assert 0.5 < one_set(counts, y).dcov_pvalue[0] / expected < 3


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_burden_is_adjusted_as_a_variant_is(rng, is_binary):
    site, age = rng.integers(3, size=4000), rng.normal(size=4000)
    x = rng.binomial(2, 0.01 + 0.01 * site + 0.01 * (age > 0))[:, None]
    y = 0.6 * x[:, 0] + 0.3 * site + 0.5 * age + rng.normal(size=4000)
    y, given = y > 1.5 if is_binary else y, {"strata": site, "covariates": age}
    single, found = ds.gwas(x, y, **given), one_set(x, y, **given)
    assert_allclose(found.beta * (1 - x.mean() / 2) ** 24, single.beta, rtol=0.06)
    assert_allclose(np.log(found.burden_pvalue), np.log(single.additive_pvalue), rtol=0.15)


@pytest.mark.parametrize("cases", [2, 4, 7])
def test_singletons_among_few_cases_have_the_binomial_tail(cases):
    counts, y = np.eye(10_000, 30, dtype=np.int8), np.zeros(10_000)
    y[:cases] = y[cases - 100 :] = 1
    found, exact = one_set(counts, y), stats.binom.sf(cases - 1, 30, 0.01)
    for p in (found.pvalue, found.skat_pvalue, found.burden_pvalue):
        assert 0.8 < p[0] / exact < 2
    # Copies of the variants are no further evidence.
    assert_allclose(one_set(np.tile(counts, 3), y).pvalue, found.pvalue, rtol=0.1)


def test_a_burden_among_few_cases_has_the_exact_tail(rng):
    counts, gaps = rng.binomial(2, 0.003, (30, 5000)), []
    for _ in range(8):
        liability = 0.7 * counts.sum(axis=0) + rng.normal(size=5000)
        y = 1.0 * (liability > np.quantile(liability, 0.99))
        gaps.append(one_set(counts.T, y).burden_pvalue[0] / among_few_cases(counts, y)[0])
    assert 0.8 < np.median(gaps) < 3


def test_terms_keep_the_mean_and_variance_under_linkage():
    counts = np.array([x for x in variants(200, 50, 0.6) if x.any()], float)
    covariance = counts @ counts.T
    sizes = terms_of(covariance, np.ones(len(counts))).sizes
    assert_allclose(sizes.sum(), np.trace(covariance), rtol=1e-4)
    assert_allclose(np.sum(sizes**2), np.sum(covariance**2), rtol=0.01)


def test_a_sum_of_terms_has_the_tail_of_its_convolution():
    z = np.arange(-12, 12, 0.01)
    law = z**2, 0.01 * stats.norm.pdf(z)
    found = core.term_sum_log_tail(np.ones(5), [law] * 5, 60, 0.05, 2000, 0)
    assert_allclose(found, stats.chi2.logsf(60, 5), atol=0.06)


@pytest.mark.parametrize("kind", ["1% cases", "log-normal", "three levels"])
def test_null_sets_keep_the_level(rng, kind):
    counts = (rng.random((2000, 600)) < np.geomspace(0.0005, 0.02, 600)).astype(np.int8)
    sets = dict(enumerate(rng.permutation(600).reshape(75, 8)))
    z = rng.normal(size=(2000, 6))
    labels = np.array(["a", "b", "c"])[(z > 0).astype(int) + (z > 2)]
    traits = {"1% cases": z > 2.33, "log-normal": np.exp(z), "three levels": labels}[kind]
    found = ds.gwas(counts, pd.DataFrame(traits), sets=sets)
    p = np.concatenate([own.pvalue for own in found.values()])
    assert 0.01 < np.mean(p < 0.05) < 0.08
    assert p.min() > 1e-4


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("genes.setlist", LIST),
        ("genes.txt", "\ufeffGenes of 2024\nset chr pos ids\n\n" + LIST.replace("\n", " \r\n")),
        ("genes.csv", LIST.replace(" v", ' "v').replace("\n", '"\n').replace(" ", ",")),
        ("genes.tsv.gz", LIST.replace(" ", "\t").replace(",", ", ")),
        ("genes.bed", "track name=genes\n#chrom\tstart\tend\n" + REGIONS),
        ("regions.txt", REGIONS.replace("chr", "").replace("\t", " ").replace("400", "4e+02")),
    ],
)
def test_files_give_the_sets_of_the_mapping(cohort, tmp_path, name, text):
    path, _, traits = cohort
    (file := tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(text.encode()))
    found, expected = (ds.gwas(path, traits["y"], sets=sets).to_frame() for sets in (file, SETS))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIST + "A 1 5 v1\n", "line 4: a second set is named 'A'"),
        (LIST + "D 1 here v1\n", "line 4: cannot read"),
        (LIST + "D 1 5\n", "'D' has no variants"),
        ("chr1 500 100\n", "ends before it starts"),
        ("A 1 5 rs1\n", "'rs1', and the genotypes with 'v0' at 1:100"),
        ("", "holds no set"),
    ],
)
def test_bad_files_are_refused(cohort, tmp_path, text, message):
    (file := tmp_path / "sets.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        ds.gwas(cohort[0], cohort[2], sets=file)


def test_reasons_filters_and_refusals(cohort, monkeypatch):
    path, _, traits = cohort
    sets = SETS | {"none": ["rs1"], "split": ["v0", "v9"], "part": ["v4", "v5", "rs1"]}
    found = ds.gwas(path, traits["y"], sets=sets, exclude=["v3"])
    assert found.reason.tolist() == ["", "", "", "no variants", "several chromosomes", ""]
    assert found.pvalue[1] == found.pvalue[5]
    assert "Sets: 4 of 6 tested" in found.summary
    assert ds.gwas(path, traits["y"], sets=SETS, condition=["v0"]).n_variants[0] == 3
    with pytest.warns(UserWarning, match="no set could be tested"):
        assert set(ds.gwas(path, traits["y"], sets=SETS, min_mac=99).reason) == {"low count"}
    monkeypatch.setattr(tester, "MAX_VARIANTS", 3)
    assert ds.gwas(path, traits["y"], sets=SETS).reason[0] == "too many variants"
    for option in ({"joint": True}, {"test": "dcov"}, {"client": object()}):
        with pytest.raises(ValueError, match=f"sets takes no {next(iter(option))}"):
            ds.gwas(path, traits, sets=SETS, **option)


def test_x_and_dosages(cohort):
    path, counts, traits = cohort
    found, own = ds.gwas(path, traits["y"], sets=SETS), counts[:, 8:]
    assert found.minor_allele_count[2] == np.nansum(own[1::2]) + np.sum(own[::2] == 2)
    # A little of another allele for one sample makes them all dosages.
    dosages = counts[:, :4].copy()
    dosages[0] = np.abs(dosages[0] - 0.001)
    assert_allclose(one_set(dosages, traits["y"].to_numpy()).beta, found.beta[0], rtol=1e-3)


def test_chunks_threads_blocks_and_other_traits_change_nothing(cohort, monkeypatch):
    path, _, traits = cohort
    whole = ds.gwas(path, traits["ill"], sets=SETS, n_threads=1)
    monkeypatch.setattr("depstat._gwas.formats.source.MAX_BLOCK_VARIANTS", 2)
    parts = [ds.gwas(path, traits, sets=SETS, chunk=(k, 2), n_threads=3)["ill"] for k in (1, 2)]
    assert_array_equal(np.concatenate([part.pvalue for part in parts]), whole.pvalue)
    assert repr(pickle.loads(pickle.dumps(whole))) == repr(whole)


def test_the_command(cohort, tmp_path, capsys):
    path, _, traits = cohort
    traits.to_csv(pheno := tmp_path / "traits.csv")
    (sets := tmp_path / "genes.setlist").write_text(LIST)
    words = ["gwas", path, "--pheno", pheno, "--sets", sets, "--out", tmp_path / "out.tsv"]
    assert main([*map(str, words), "--pheno-name", "y", "--plot"]) == 0
    table = pd.read_csv(tmp_path / "out.tsv", sep="\t")
    assert_allclose(table["P"], ds.gwas(path, traits["y"], sets=SETS).pvalue, rtol=1e-6)
    assert (tmp_path / "out.png").stat().st_size
    assert "Sets: 3 of 3 tested" in capsys.readouterr().err
    assert main([*map(str, words), "--ssf", str(tmp_path / "ssf.tsv")]) == 1
    assert "--sets takes no --ssf" in capsys.readouterr().err


def test_the_mixed_model_applies(rng):
    kin = sibships(1, 1000, 2000, size=10)
    y, even = normal(rng, kin), np.flatnonzero(kin.chromosomes % 2 == 0)
    given = {"chromosomes": kin.chromosomes, "sets": dict(enumerate(even.reshape(-1, 5)))}
    with pytest.warns(UserWarning, match="inflation factor"):
        plain = ds.gwas(kin.counts, y, mixed=False, **given)
    found = ds.gwas(kin.counts, y, **given)
    assert "mixed model" in found.summary
    assert np.mean(found.pvalue < 0.05) < 0.1 < 0.2 < np.mean(plain.pvalue < 0.05)


def test_the_trait_may_decide_which_calls_are_missing(rng):
    counts, ill = rng.binomial(2, 0.01, (1000, 2000)), rng.random(2000) < 0.1
    counts[(rng.random(counts.shape) < 0.5) & ~ill] = -1
    found = ds.gwas(counts.T, ill, sets={k: range(k, 1000, 50) for k in range(50)})
    assert np.sum(found.pvalue < 0.05) <= 6
    assert found.pvalue.min() > 1e-3


def test_missing_calls_keep_the_log_odds_ratio(rng):
    counts = rng.binomial(2, 0.01, (20_000, 10))
    ill = rng.random(20_000) < 1 / (1 + np.exp(2.5 - 0.6 * counts.sum(axis=1)))
    lost = (rng.random(20_000) < 0.5) & ~ill
    called = one_set(counts[~lost], ill[~lost])
    found = one_set(np.where(lost[:, None], -1, counts), ill)
    assert_allclose(found.beta, called.beta, rtol=0.15)


def test_sets_get_a_model_even_where_single_variants_need_none(rng):
    cohort = sibships(1, 400, 2000)
    options = {"chromosomes": cohort.chromosomes, "mixed": "auto"}
    y = rng.normal(size=400)
    assert "mixed model of" not in ds.gwas(cohort.counts, y, **options).summary
    assert "mixed model of" in ds.gwas(cohort.counts, y, sets={"a": [0, 1]}, **options).summary


def test_a_set_on_x_without_sexes_gets_a_reason(cohort):
    _, counts, traits = cohort
    chromosomes, sets = ["1"] * 8 + ["X"] * 4, {"A": [0, 1], "C": [8, 9]}
    found = ds.gwas(counts, traits.y.to_numpy(), chromosomes=chromosomes, sets=sets)
    assert found.to_frame().REASON.tolist() == ["", "sex unknown"]


@pytest.mark.parametrize(
    ("line", "name"),
    [("GENE1 1 7 1,2,3,4", "GENE1"), ("HLA class 2 genes,1,7,1,2,3,4", "HLA class 2 genes")],
)
def test_ids_may_be_numbers(tmp_path, line, name):
    (path := tmp_path / "sets").write_text(line)
    assert read_sets(path) == {name: Definition("1,2,3,4", place=("1", 7))}


def test_a_bad_first_set_is_no_title(tmp_path):
    (path := tmp_path / "sets").write_text("G1 X NA rs1,rs2\nG2 1 1000 rs1,rs2\n")
    with pytest.raises(ValueError, match="line 1"):
        read_sets(path)
