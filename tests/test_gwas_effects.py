"""What the scan's default test sees, what it calls it, and the odds ratios of cases."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import depstat as ds
from scan_levels import rejections, report
from test_gwas import genotypes

N = 10_000


def scans(rng, effect, frequency, count=40):
    """Of traits that each follow their own variant: the rows, the genotypes and the traits."""
    G = genotypes(rng, N, [frequency] * count)
    Y = effect(G, rng.normal(size=G.shape))
    rows = [result.to_frame().iloc[k] for k, result in enumerate(ds.gwas(G, Y).values())]
    return pd.DataFrame(rows), G.T, Y.T


def by_genotype(x, y):
    return [y[x == copies] for copies in range(3)]


SPECIALISTS = {
    "least squares": lambda x, y: stats.linregress(x, y).pvalue,
    "ranks": lambda x, y: stats.linregress(x, stats.norm.ppf(stats.rankdata(y) / (N + 1))).pvalue,
    "genotypic": lambda x, y: stats.f_oneway(*by_genotype(x, y)).pvalue,
    "Levene": lambda x, y: stats.levene(*by_genotype(x, y)).pvalue,
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("effect", "frequency", "specialist", "kind"),
    [
        (lambda x, z: z + 0.1 * x, 0.3, "least squares", "additive"),
        (lambda x, z: np.exp(z) + 0.1 * x, 0.3, "ranks", "additive"),
        (lambda x, z: z + 0.25 * (x == 2), 0.3, "genotypic", "dominance"),
        (lambda x, z: z + 1.3 * (x == 2), 0.05, "genotypic", "dominance"),
        (lambda x, z: z + 0.14 * (x == 1), 0.5, "genotypic", "dominance"),
        (lambda x, z: z * 1.09**x, 0.3, "Levene", "spread"),
    ],
)
def test_p_is_near_the_specialist_and_names_the_effect(
    rng, effect, frequency, specialist, kind, sign
):
    rows, G, Y = scans(rng, lambda x, z: sign * effect(x, z), frequency, 20)
    theirs = -np.log10(list(map(SPECIALISTS[specialist], G, Y)))
    assert np.mean(theirs - rows["NEG_LOG10_P"]) < 0.7
    assert np.mean(rows["EFFECT"] == kind) >= 0.85


@pytest.mark.parametrize(("frequency", "shift"), [(0.3, 0.3), (0.3, 2), (0.01, 1.5)])
def test_a_shift_of_a_skewed_trait_is_no_spread(rng, frequency, shift):
    rows, *_ = scans(rng, lambda x, z: np.exp(z) + shift * x, frequency)
    assert (rows["P"] < 1e-20).all()
    assert np.mean(rows["EFFECT"] == "additive") >= 0.9
    assert np.mean(rows["P_SPREAD"] < 0.05) <= 0.1


def test_a_change_of_shape_alone_is_called_so(rng):
    def bimodal(x, z):
        return np.where(x > 0, 0.8 * rng.choice([-1, 1], z.shape) + 0.3 * z, z)

    rows, *_ = scans(rng, bimodal, 0.3, 3)
    assert (rows["P"] < 5e-8).all()
    assert set(rows["EFFECT"]) == {"shape"}


def test_few_homozygotes_are_enough(rng):
    x = np.repeat([2, 1, 0], [25, 950, N - 975])
    assert ds.gwas(x[:, None], rng.normal(size=N) + 3 * (x == 2)).pvalue[0] < 1e-30
    cases = x == 2
    cases[rng.choice(np.arange(25, N), 75, replace=False)] = True
    result = ds.gwas(x[:, None], cases)
    assert result.pvalue[0] < 1e-25
    assert result.effect[0] == "dominance"


def test_the_additive_test_alone(rng):
    G, z = genotypes(rng, 500, np.geomspace(0.01, 0.5, 30), 0.02), rng.normal(size=(500, 3))
    for y in (z[:, 0], np.exp(z[:, 0]), z[:, 0] > 1):
        whole, alone = (ds.gwas(G, y, covariates=z[:, 1:], test=t) for t in ("omnibus", "additive"))
        assert_allclose([alone.pvalue, alone.beta], [whole.additive_pvalue, whole.beta], rtol=1e-9)
        assert np.isnan([alone.statistic, alone.dominance_pvalue, alone.dcov_pvalue]).all()


def logistic_slope(x, y, covariates):
    X = np.column_stack([x, np.ones(len(x)), covariates])
    return optimize.root(lambda b: X.T @ (y - special.expit(X @ b)), np.zeros(X.shape[1])).x[0]


@pytest.mark.parametrize("width", [0, 2])
@pytest.mark.parametrize("slope", [-0.7, 0.1, 0.7])
def test_beta_of_cases_is_the_log_odds_ratio(rng, slope, width):
    Z = rng.normal(size=(N, width))
    x = rng.binomial(2, special.expit(0.3 * Z.sum(axis=1) - 1))
    y = rng.random(N) < special.expit(slope * x + 0.5 * Z.sum(axis=1) - 2)
    result = ds.gwas(x[:, None], y, covariates=Z if width else None)
    assert result.beta[0] == pytest.approx(logistic_slope(x, y, Z), rel=0.04 if width else 1e-3)
    z = abs(result.beta / result.standard_error)
    assert 2 * stats.norm.sf(z) == pytest.approx(result.additive_pvalue, rel=1e-6)


def test_beta_is_finite_under_separation(rng):
    y = np.arange(N) < 100
    G = np.zeros((N, 2))
    G[:10, 0] = G[-1000:, 1] = 1
    result = ds.gwas(G, y)
    firth = np.log(10.5 / 0.5 * 9900.5 / 90.5), np.log(0.5 / 1000.5 * 8900.5 / 100.5)
    assert_allclose(result.beta, firth, atol=1)
    assert np.isfinite(result.standard_error).all()


def test_null_cohorts_can_be_meta_analysed(rng):
    G = genotypes(rng, 2000, np.geomspace(0.002, 0.05, 3000))
    cohorts = ds.gwas(G, rng.random((2000, 30)) < 0.01).values()
    weights = np.array([cohort.standard_error**-2 for cohort in cohorts])
    z = np.sum(weights * [cohort.beta for cohort in cohorts], axis=0) / weights.sum(axis=0) ** 0.5
    assert abs(np.nanmean(z)) < 0.1
    assert np.nanmax(np.abs(z)) < 4.5
    assert np.mean(np.abs(z) > 1.96) < 0.06


@pytest.mark.parametrize(
    ("log_odds", "kind"),
    [([0, 0.7, 1.4], "additive"), ([1, 0.3, -0.4], "additive"), ([0, 0, 1.2], "dominance")],
)
def test_additive_means_additive_in_the_log_odds(rng, log_odds, kind):
    rows, *_ = scans(
        rng, lambda x, z: stats.norm.cdf(z) < special.expit(np.take(log_odds, x) - 3.5), 0.3
    )
    assert np.mean(rows["EFFECT"] == kind) >= 0.9


def test_spread_need_not_follow_the_allele_count(rng):
    rows, *_ = scans(rng, lambda x, z: z * (1 + 0.14 * (x == 1)), 0.3, 10)
    assert (rows["P"] < 5e-8).all()
    assert set(rows["EFFECT"]) == {"spread"}


def test_conditioning_on_a_recessive_variant_leaves_nothing(rng):
    haplotypes = rng.random((2, N, 1)) < 0.3
    G = np.sum(haplotypes ^ (rng.random((2, N, 50)) < 0.01), axis=0)
    lead = haplotypes.sum(axis=0)
    cases = rng.random((N, 20)) < special.expit(0.55 * (lead == 2) - 3)
    assert report(list(map(rejections, ds.gwas(G, cases, covariates=lead).values())))


@pytest.mark.filterwarnings("ignore:the genomic inflation")
@pytest.mark.parametrize("role", ["strata", "covariates"])
@pytest.mark.parametrize("trait", ["log-normal", "wider", "heavy"])
def test_variants_private_to_a_small_group_keep_their_level(rng, role, trait):
    apart = np.arange(3000) < 150
    G = genotypes(rng, 3000, np.outer(np.geomspace(0.03, 0.3, 1000), apart))
    Z = rng.normal(size=(3000, 40))
    Z[apart] *= {"wider": 1.15, "heavy": rng.chisquare(3, (150, 40)) ** -0.5}.get(trait, 1)
    results = ds.gwas(G, np.exp(Z) if trait == "log-normal" else Z, **{role: apart.astype(int)})
    assert report(list(map(rejections, results.values())))


def test_a_category_is_tested_as_a_table(rng):
    G = genotypes(rng, 3000, rng.uniform(0.2, 0.5, 30))
    codes = (rng.integers(4, size=3000) + (G[:, 0] == 2) * (rng.random(3000) < 0.5)).clip(max=3)
    labels = np.array(list("abcd"))[codes]
    result = ds.gwas(G, labels)
    assert result.pvalue[0] < 1e-5
    assert np.isnan([result.beta, result.spread_pvalue]).all()
    assert_allclose(result.statistic, [ds.dcor(x, labels) for x in G.T], rtol=1e-3)
    expected = [stats.f_oneway(*(x[codes == k] for k in range(4))).pvalue for x in G.T]
    assert_allclose(np.log(result.additive_pvalue), np.log(expected), rtol=0.05, atol=0.02)


def test_a_category_whose_levels_differ_between_strata_keeps_its_level(rng):
    site = np.arange(2000) % 2
    G = genotypes(rng, 2000, np.outer(np.geomspace(0.02, 0.4, 2000), site))
    labels = np.array(list("abcd"))[2 * site[:, None] + rng.integers(2, size=(2000, 5))]
    assert report(list(map(rejections, ds.gwas(G, labels, strata=site).values())))


@pytest.mark.parametrize("kind", ["numbers", "cases"])
def test_matched_pairs_are_strata(rng, kind):
    pair = np.arange(4000) // 2
    risk = rng.uniform(0.05, 0.6, 2000)[pair]
    G = genotypes(rng, 4000, np.broadcast_to(risk, (1000, 4000)))
    y = 5 * risk + rng.normal(size=4000) + 0.3 * G[:, 0]
    if kind == "cases":
        y = y > y.reshape(-1, 2).mean(axis=1)[pair]
    result = ds.gwas(G, y, strata=pair)
    assert result.top(1).names[0] == "0"
    assert result.pvalue[0] < 1e-6
    found, expected = rejections(result, slice(1, None))
    assert (found[:, 0] <= 1.5 * expected[:, 0]).all()
    assert_array_equal(result.n, 4000)
