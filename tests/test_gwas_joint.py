"""Several traits as one."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose
from scipy import stats

import depstat as ds
from depstat._cli import main
from joint_calibration import TRAITS, manova
from relatives import normal, sibships

N = 3000


def noise(rng, count, correlation=0.4):
    shared, *own = rng.normal(size=(count + 1, N))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * np.array(own)


def joint(counts, traits, **options):
    return ds.gwas(counts, np.transpose(traits).astype(float), joint=True, **options)


@pytest.mark.parametrize("count", [2, 8])
def test_shifts_have_the_evidence_of_manova(rng, count):
    x = rng.binomial(2, 0.3, N)
    traits = noise(rng, count) + np.outer((-1.0) ** np.arange(count), x) * 0.2 / np.sqrt(count)
    found, expected = joint(x[:, None], traits), np.log(manova(x, traits))
    assert_allclose(np.log(found.additive_pvalue), expected, rtol=0.06)
    assert_allclose(np.log(found.pvalue), expected, rtol=0.1)
    assert found.effect[0] == "additive"
    assert np.isnan(found.beta[0])


def test_a_change_of_correlation_alone_is_found(rng):
    x = rng.binomial(2, 0.5, (N, 1))
    traits = noise(rng, 2, 0.3 * x[:, 0])
    found = joint(x, traits)
    assert found.pvalue[0] < 1e-15
    assert found.effect[0] == "spread"
    assert min(own.pvalue[0] for own in ds.gwas(x, traits.T).values()) > 1e-3


def test_dcor_is_that_of_the_whitened_scores(rng):
    x = rng.binomial(2, 0.3, N)
    traits = noise(rng, 3) + 0.2 * x
    scores = stats.norm.ppf((stats.rankdata(traits, axis=1) - 0.5) / N)
    white = np.linalg.solve(np.linalg.cholesky(np.cov(scores)), scores)
    assert_allclose(joint(x[:, None], traits).statistic, ds.dcor(x, white.T), rtol=0.05)


@pytest.mark.parametrize(("kind", "count"), [("log-normal", 2), ("1% cases", 2), ("mixed", 6)])
def test_the_level_holds_under_confounding(rng, kind, count):
    site = np.arange(N) % 2
    chances = np.outer(0.2 + 0.8 * site, np.geomspace(0.002, 0.9, 1000))
    counts, age = (rng.random(chances.shape) < chances).astype(np.int8), rng.normal(site)
    z = 0.5 * age + (1 + 0.5 * site) * noise(rng, count, 0.1 + 0.6 * site)
    p = joint(counts, TRAITS[kind](z), strata=site, covariates=age).pvalue
    assert 0.005 < np.mean(p < 0.05) < 0.07
    assert np.nanmin(p) > 2e-5


def test_duplicates_order_and_missing_values(rng):
    counts, traits = rng.binomial(2, 0.3, (N, 20)), noise(rng, 2)
    expected = joint(counts, traits).additive_pvalue
    again = [traits[1], np.exp(traits[0]), -2 * traits[0]]
    assert_allclose(joint(counts, again).additive_pvalue, expected, rtol=1e-3)
    traits[0, :100] = traits[1, 50:200] = np.nan
    found = joint(counts, traits)
    assert_allclose(found.pvalue, joint(counts[200:], traits[:, 200:]).pvalue, rtol=1e-6)
    assert "2,800 of 3,000 used" in found.summary
    assert "lacking in 100 samples that have another" in found.summary


@pytest.mark.parametrize("test", ["omnibus", "dcov", "mean", "additive"])
def test_each_test_takes_a_category_and_cases(rng, test):
    x = rng.binomial(2, 0.3, N)
    z = noise(rng, 2) + 0.4 * x
    traits = pd.DataFrame({"ill": z[0] > 1, "type": np.array([*"abc"])[np.digitize(z[1], [0, 1])]})
    assert ds.gwas(x[:, None], traits, joint=True, test=test).pvalue[0] < 1e-10


def test_refusals(rng):
    x = rng.binomial(2, 0.3, (N, 1))
    for traits, message in [
        (noise(rng, 1), "needs several traits"),
        (noise(rng, 33), "at most 32 traits"),
        ([*noise(rng, 2), np.ones(N)], "does not vary"),
        (np.where(np.arange(N) < 20, noise(rng, 5), np.nan), "only 20 have them all"),
    ]:
        with pytest.raises(ValueError, match=message):
            joint(x, traits)
    with pytest.raises(ValueError, match="no one trait to draw"):
        joint(x, noise(rng, 2)).plot_variant("0")


def test_the_command_writes_one_table(rng, tmp_path):
    counts, traits = rng.binomial(2, 0.3, (N, 5)), noise(rng, 2)
    ids = pd.Index([f"s{i}" for i in range(N)], name="IID")
    to_bed(bed := tmp_path / "cohort.bed", counts.astype(np.int8), properties={"iid": ids})
    pd.DataFrame(traits.T, ids, ["a", "b"]).to_csv(pheno := tmp_path / "traits.csv")
    words = ["gwas", bed, "--pheno", pheno, "--joint", "--out", out := tmp_path / "out.tsv"]
    assert main(list(map(str, words))) == 0
    assert_allclose(pd.read_csv(out, sep="\t")["P"], joint(counts, traits).pvalue, rtol=1e-4)


def test_the_mixed_model_applies(rng):
    kin = sibships(1, 1000, 2000, size=10)
    traits, given = [normal(rng, kin), normal(rng, kin)], {"chromosomes": kin.chromosomes}
    model = ds.fit_model(kin.counts, np.transpose(traits), joint=True, **given)
    for found in (joint(kin.counts, traits, model=own, **given) for own in (None, model)):
        assert np.mean(found.pvalue[kin.chromosomes % 2 == 0] < 0.05) < 0.08
