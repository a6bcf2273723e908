"""Genome scans with covariates, and the mean test."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import covariate_calibration as calibration
import depstat as ds
from depstat._cli import main
from scan_levels import report
from test_gwas import genotypes
from test_gwas_files import plink2, read

pytestmark = pytest.mark.filterwarnings("ignore:the genomic inflation")


def residuals(values, design):
    return values - design @ np.linalg.lstsq(design, values, rcond=None)[0]


def gaussian_mean_test(x, y, design, b):
    features = residuals(
        np.column_stack([(b / 2) ** 0.5 * x, (2 - b / 2) ** 0.5 * (x == 1)]), design
    )
    r = residuals(y, design)
    statistic = np.sum((features.T @ r) ** 2) / (r @ r)
    small, large = np.linalg.eigvalsh(features.T @ features)
    power = (len(y) - design.shape[1] - 2) / 2

    def height(a):
        return max(0, 1 - statistic / (large * np.cos(a) ** 2 + small * np.sin(a) ** 2)) ** power

    return 2 / np.pi * integrate.quad(height, 0, np.pi / 2, epsabs=0)[0]


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("width", [1, 30])
def test_the_additive_test_is_least_squares_on_the_called_samples(rng, missing, width):
    G = genotypes(rng, 1503, rng.uniform(0.01, 0.99, 40), missing)
    Z = rng.normal(size=(1503, width)) * 10.0 ** rng.integers(-6, 6, width)
    site = rng.integers(3, size=1503)
    y = 1e6 + Z[:, 0] / Z[:, 0].std() + site + rng.normal(size=1503) + 0.3 * (G[:, 0] > 0)
    y[::50], Z[::70, 0] = np.nan, np.nan
    result = ds.gwas(G, y, covariates=Z, strata=site)
    for k, x in enumerate(G.T):
        rows = (x >= 0) & ~np.isnan(y + Z[:, 0])
        design = np.column_stack([np.eye(3)[site], Z / np.nanstd(Z, axis=0)])[rows]
        a, r = residuals(x[rows], design), residuals(y[rows] - 1e6, design)
        slope, degrees = a @ r / (a @ a), rows.sum() - width - 4
        error = np.sqrt((r @ r / (a @ a) - slope**2) / degrees)
        expected = rows.sum(), slope, error, 2 * stats.t.sf(abs(slope / error), degrees)
        assert_allclose(
            [result.n[k], result.beta[k], result.standard_error[k], result.additive_pvalue[k]],
            expected,
            rtol=1e-6,
        )


def test_the_statistic_is_near_dcor_under_idle_covariates(rng):
    G = genotypes(rng, 2000, [0.3] * 5)
    y = rng.normal(size=2000) * (1 + 0.4 * G[:, 0]) + 0.5 * (G[:, 1] == 1)
    adjusted, plain = ds.gwas(G, y, covariates=rng.normal(size=2000)), ds.gwas(G, y)
    assert_allclose(adjusted.statistic[:2], plain.statistic[:2], rtol=0.05)
    assert_allclose(adjusted.neg_log10_pvalue[:2], plain.neg_log10_pvalue[:2], rtol=0.15)
    assert (adjusted.pvalue[:2] < 1e-5).all()


@pytest.mark.parametrize("b", [0, 1.5, 3, 4])
@pytest.mark.parametrize("n", [30, 800])
def test_the_mean_test_follows_its_formula(rng, n, b):
    G = genotypes(rng, n, rng.uniform(0.35, 0.65, 12), 0.03)
    z = rng.normal(size=n)
    y = rng.permutation(stats.norm.ppf((np.arange(n) + 0.5) / n)) + z + 0.25 * (G[:, 0] > 0)
    result = ds.gwas(G, y, covariates=z, test="mean", b=b)
    chosen = np.flatnonzero(result.method == "gaussian")
    assert len(chosen) >= (12 if n > 30 else 1)
    for k in chosen:
        rows = G[:, k] >= 0
        design = np.column_stack([np.ones(n), z])[rows]
        expected = (
            result.additive_pvalue[k]
            if b == 4
            else gaussian_mean_test(G[rows, k], y[rows], design, b)
        )
        assert result.pvalue[k] == pytest.approx(expected, rel=1e-4)


def test_the_mean_test_corrects_for_a_rare_variant_of_a_skewed_trait(rng):
    y = rng.lognormal(size=2000)
    x = np.zeros(2000)
    x[np.r_[np.argsort(y)[-6], rng.choice(2000, 9)]] = 1
    x[np.argsort(y)[-25]] = 1
    result = ds.gwas(x[:, None], y, test="mean")
    null = y[rng.integers(2000, size=(400_000, int(x.sum())))].mean(axis=1)
    truth = np.mean(np.abs(null - y.mean()) >= abs(y[x == 1].mean() - y.mean()))
    assert result.pvalue[0] == pytest.approx(truth, rel=0.5)
    assert stats.linregress(x, y).pvalue < truth / 5


@pytest.mark.parametrize("case", [name for name in calibration.CASES if "admixed" not in name])
def test_null_cases_hold_their_level(rng, case):
    cohort = calibration.CASES[case](rng)
    rounds = calibration.null_rounds(cohort, calibration.draw(cohort, 1000, rng), 8)
    assert report(rounds, case)
    found, expected = np.sum(rounds, axis=0)
    assert found[0, 0] > 0.2 * expected[0, 0]


@pytest.mark.parametrize("test", ["omnibus", "mean"])
def test_threads_and_other_variants_change_nothing(rng, test):
    z = rng.normal(size=(9000, 2))
    G = genotypes(rng, 9000, np.geomspace(0.001, 0.5, 40), 0.02)
    y = rng.random(9000) < 0.05 * np.exp(z[:, 0] / 2)
    whole = ds.gwas(G, y, covariates=z, test=test)
    part = ds.gwas(G[:, 7::3], y, covariates=z, test=test, n_threads=1)
    assert_array_equal(part.pvalue, whole.pvalue[7::3])


def test_a_variant_that_the_covariates_determine_gets_a_reason(rng):
    G = genotypes(rng, 200, [0.3, 0.3])
    result = ds.gwas(G, rng.normal(size=200), covariates=G[:, 0])
    assert list(result.reason) == ["collinear with covariates", ""]
    assert np.isnan([result.pvalue[0], result.beta[0], result.statistic[0]]).all()


def test_bad_covariates_are_named(rng):
    G, y = genotypes(rng, 100, [0.3]), rng.normal(size=100)
    table = pd.DataFrame(rng.normal(size=(100, 3)), columns=["age", "pc1", "pc2"])
    site = rng.choice(["north", "south"], 100)
    for covariates, message in [
        (
            table.assign(total=(table.age + table.pc2).round(5)),
            "'total' follows from 'age', 'pc2';",
        ),
        (
            table.assign(site=site, south=1.0 * (site == "south")),
            "'south' follows from 'site=south';",
        ),
        (table.assign(ward=[f"s{k}" for k in range(100)]), "102 columns for 100 samples"),
        (table.assign(copy=2 * y), "leave nothing of the trait"),
    ]:
        with pytest.raises(ValueError, match=message):
            ds.gwas(G, y, covariates=covariates)
    with pytest.raises(ValueError, match="has no column 'sex'"):
        ds.gwas(G, y, covariates=table, categorical="sex")
    with pytest.raises(ValueError, match="only to the mean test"):
        ds.gwas(G, y, b=2)


def test_the_command_agrees_with_plink2(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    n = 400
    ids = [f"{k:03}" for k in range(n)]
    G = genotypes(rng, n, rng.uniform(0.05, 0.95, 60), 0.05).astype(float)
    G[G < 0] = np.nan
    to_bed(
        "c.bed", G, {"iid": ids, "chromosome": ["1"] * 50 + ["X"] * 10, "sex": 1 + np.arange(n) % 2}
    )
    table = pd.DataFrame(
        {
            "#IID": ids,
            "age": rng.normal(50, 10, n),
            "pc": rng.normal(size=n),
            "site": rng.choice(["a", "b", "c"], n),
        }
    )
    pd.DataFrame({"#IID": ids, "y": table.age / 10 + rng.normal(size=n)}).to_csv(
        "y.tsv", sep="\t", index=False
    )
    table.loc[:4, "age"], table.loc[3:6, "site"], table.loc[9, "pc"] = np.nan, "NONE", -9
    table[:-2].sample(frac=1, random_state=0).to_csv("z.tsv", sep="\t", index=False, na_rep="NA")
    assert main(["gwas", "c.bed", "--pheno", "y.tsv", "--covar", "z.tsv", "--out", "ours.tsv"]) == 0
    said = "".join(capsys.readouterr())
    assert all(
        text in said for text in ("a missing covariate: 10", "7 lack age", "site (categories)")
    )
    plink2("--bfile c --pheno y.tsv --covar z.tsv --glm hide-covar omit-ref --out theirs")
    ours, theirs = read("ours.tsv")[:50], read("theirs.y.glm.linear")[:50]
    assert_allclose(
        ours[["N", "BETA", "SE", "P_ADD"]], theirs[["OBS_CT", "BETA", "SE", "P"]], rtol=1e-5
    )

    for options, message in [
        ("--covar y.tsv", "both the trait and a covariate"),
        ("--covar z.tsv --covar-name age --categorical pc", "not among the covariates"),
    ]:
        assert main(["gwas", "c.bed", "--pheno", "y.tsv", *options.split()]) == 1
        assert message in capsys.readouterr().err
    Path("z.tsv").write_text(Path("z.tsv").read_text().replace("\t-9.0\t", "\ttbd\t"))
    assert main(["gwas", "c.bed", "--pheno", "y.tsv", "--covar", "z.tsv"]) == 1
    assert "column 'pc': cannot read 'tbd'" in capsys.readouterr().err


def test_numeric_codes_can_be_categories(rng):
    G, y = genotypes(rng, 300, [0.3] * 4), rng.normal(size=300)
    codes = pd.DataFrame({"batch": rng.integers(4, size=300)})
    declared = ds.gwas(G, y, covariates=codes, categorical="batch")
    assert_allclose(declared.beta, ds.gwas(G, y, covariates=codes.astype("category")).beta)
    assert_allclose(declared.beta, ds.gwas(G, y, strata=codes.batch).beta)


def test_the_mean_test_on_mice(data_folder, tmp_path):
    for kind in ("bed", "bim", "fam"):
        packed = data_folder / "mouse_hs1940" / f"mouse_hs1940.{kind}.gz"
        (tmp_path / f"m.{kind}").write_bytes(gzip.decompress(packed.read_bytes()))
    scans = {
        b: ds.gwas(tmp_path / "m.bed", tmp_path / "m.fam", test="mean", b=b, mixed=False)
        for b in (2, 3, 4)
    }
    k = list(scans[2].names).index("rs3665150")
    assert [scans[b].neg_log10_pvalue[k] for b in (2, 3)] == pytest.approx(
        [59.69533, 57.83736], abs=1e-5
    )
    assert scans[4].pvalue[k] == pytest.approx(7.92381e-56, rel=1e-5)
    gaussian = scans[4].method == "gaussian"
    assert gaussian.sum() > 0.99 * np.sum(scans[4].reason == "")
    assert_allclose(scans[4].pvalue[gaussian], scans[4].additive_pvalue[gaussian], rtol=1e-6)


def test_the_order_of_the_covariates_changes_nothing(rng):
    Z = rng.normal(size=(200, 10))
    G = rng.binomial(2, np.minimum(0.1 + 0.2 * Z[:, -1:] ** 2, 0.7), (200, 200))
    y = Z[:, -1] ** 2 + rng.normal(size=200)
    first, last = (ds.gwas(G, y, covariates=each) for each in (Z[:, ::-1], Z))
    assert_allclose(first.statistic, last.statistic, rtol=1e-9)
    assert np.mean(last.pvalue < 0.05) < 0.12


def test_a_wild_value_hides_no_effect(rng):
    G, Z = genotypes(rng, 3000, [0.3]), rng.normal(size=(3000, 10))
    y = 0.25 * G[:, 0] + 0.5 * Z[:, 0] + rng.normal(size=3000)
    clean = ds.gwas(G, y, covariates=Z).neg_log10_pvalue
    y[3] = 9999
    assert ds.gwas(G, y, covariates=Z).neg_log10_pvalue == pytest.approx(clean, rel=0.1)


def test_a_rare_disease_in_a_large_cohort(rng):
    z = rng.normal(size=40_000)
    G = genotypes(rng, len(z), np.broadcast_to(0.011 * np.exp(0.5 * z), (600, len(z))))
    y = rng.random(len(z)) < 1 / (1 + np.exp(7 - 2 * z))
    assert np.mean(ds.gwas(G, y, covariates=z).pvalue < 0.05) < 0.075


@pytest.mark.parametrize("test", ["omnibus", "mean"])
def test_a_wild_value_without_a_call_changes_nothing(rng, test):
    G, z = genotypes(rng, 200, [0.3]), rng.normal(size=200)
    y = rng.normal(size=200) + G[:, 0] + z
    G[0], y[0] = -9, 1e8
    whole, rest = (ds.gwas(G[k:], y[k:], covariates=z[k:], test=test) for k in (0, 1))
    assert_allclose(
        [whole.beta, whole.additive_pvalue], [rest.beta, rest.additive_pvalue], rtol=1e-5
    )
    assert whole.pvalue < 1e-6


@pytest.mark.parametrize("option", ["pheno_name", "strata_name", "covar_name"])
def test_a_name_is_not_ignored_where_there_are_no_columns(rng, option):
    G, y = genotypes(rng, 200, np.full(3, 0.4)), pd.Series(rng.integers(2, size=200), name="y")
    covariates = rng.normal(size=(200, 2))
    with pytest.raises(ValueError, match="has no column 'age'"):
        ds.gwas(G, y, covariates=covariates, **{option: "age"})
    assert_array_equal(ds.gwas(G, y, pheno_name="y").pvalue, ds.gwas(G, y).pvalue)


def test_a_column_of_an_array_is_categorical_by_the_name_in_the_summary(rng):
    G, y = genotypes(rng, 200, np.full(3, 0.4)), rng.normal(size=200)
    result = ds.gwas(G, y, covariates=rng.integers(4, size=(200, 2)), categorical="1")
    assert "adjusted for 0, 1 (categories)" in result.summary


@pytest.mark.parametrize("role", ["strata", "covariates"])
@pytest.mark.parametrize("labels", [[1, 2, -9], ["a", "b", "NONE"]])
def test_coded_labels_are_missing_in_memory_as_in_a_file(rng, tmp_path, role, labels):
    G, y = pd.DataFrame(genotypes(rng, 210, np.full(3, 0.4))), rng.normal(size=210)
    table = pd.DataFrame({"site": labels * 70})
    table.to_csv(path := tmp_path / "sites.csv", index_label="IID")
    options = {"categorical": "site"} if role == "covariates" else {}
    for source in table, path:
        assert set(ds.gwas(G, y, **{role: source}, **options).n) == {140}
        assert set(ds.gwas(G, y, **{role: source}, coding="literal", **options).n) == {210}
