"""The genome scan's statistics and p-values, on matrices in memory."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import depstat as ds
from scan_levels import COLUMNS, rejections, report

TRAITS = {
    "normal": lambda z: z,
    "log-normal": np.exp,
    "cases": lambda z: z > 1.5,
    "ordinal": lambda z: np.digitize(z, [-1, 0, 1.5]),
    "mostly zero": lambda z: np.maximum(z - 1.5, 0),
    "shifted": lambda z: z + 1e9,
    "huge": lambda z: 1e200 * z,
}


def genotypes(rng, n, frequencies, missing=0):
    """`missing` is each sample's chance of a missing call."""
    u = rng.random((len(frequencies), n), np.float32).T
    f = np.asarray(frequencies).T
    calls = (u < f * f).astype(np.int8) + (u < f * (2 - f))
    draws = rng.random(u.T.shape, np.float32).T
    calls[draws < np.reshape(missing, (-1, 1))] = -9
    return calls


def assert_equal_results(a, b, columns=None):
    for key in columns or a.to_dict():
        assert_array_equal(a.to_dict()[key], b.to_dict()[key], err_msg=key)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("trait", TRAITS)
def test_statistics_are_those_of_the_called_samples(rng, trait, missing):
    G = genotypes(rng, 303, rng.uniform(0.03, 0.97, 70), missing)
    y = TRAITS[trait](rng.normal(size=303) + (G[:, 0] > 0)).astype(float)
    y[::17] = np.nan
    result, default = ds.gwas(G, y, test="dcov"), ds.gwas(G, y)
    assert_allclose(default.statistic, result.statistic, rtol=0.05)
    assert_array_equal(default.dcov_pvalue, result.pvalue)
    scale = 1e200 if trait == "huge" else 1
    for k, calls in enumerate(G.T):
        rows = (calls >= 0) & ~np.isnan(y)
        line = stats.linregress(calls[rows], (y[rows] - np.median(y[rows])) / scale)
        assert [result.n_0[k], result.n_1[k], result.n_2[k]] == list(
            np.bincount(calls[rows], None, 3)
        )
        assert result.n[k] == rows.sum()
        assert result.a1_frequency[k] == pytest.approx(calls[rows].mean() / 2)
        assert result.statistic[k] == pytest.approx(ds.dcor(calls[rows], y[rows]), rel=1e-10)
        if trait == "cases":
            assert result.n_cases[k] == y[rows].sum()
            continue
        assert result.beta[k] / scale == pytest.approx(line.slope, rel=1e-8)
        found = result.standard_error[k] / scale, result.additive_pvalue[k]
        if trait in ("normal", "shifted", "huge"):
            assert_allclose(found, [line.stderr, line.pvalue], rtol=1e-9)
        assert found[1] >= line.pvalue * (1 - 1e-9)


@pytest.mark.parametrize("n", [30, 203, 70_001])
def test_additive_p_values_from_few_samples_to_many(rng, n):
    x = np.arange(n) % 3
    for effect in (0, 1, 3.2, 10, 30):
        y = effect * x / n**0.5 + rng.normal(size=n)
        result = ds.gwas(x[:, None], y, test="dcov")
        assert result.additive_pvalue[0] == pytest.approx(stats.linregress(x, y).pvalue, 1e-8, 0)
        assert result.statistic[0] == pytest.approx(ds.dcor(x, y), rel=1e-9)


@pytest.mark.parametrize("size", [1e7, 1e15])
@pytest.mark.parametrize("place", [0, -1])
def test_an_outlier_whose_call_is_missing_changes_nothing(rng, size, place):
    x, y = rng.binomial(2, 0.3, 200), rng.normal(size=200)
    y += 0.3 * x
    without = ds.gwas(x[1:, None], y[1:])
    x[0], y[0] = -1, -size if place else size
    result = ds.gwas(x[:, None], y)
    assert result.statistic[0] == pytest.approx(ds.dcor(x[1:], y[1:]), rel=1e-9)
    assert_allclose([result.beta, result.standard_error], [without.beta, without.standard_error])
    assert result.neg_log10_pvalue == pytest.approx(without.neg_log10_pvalue, abs=0.3)


@pytest.mark.parametrize("size", [10, 30, 1e15])
def test_the_level_holds_if_an_outlier_has_no_calls(rng, size):
    G, Y = genotypes(rng, 100, np.full(4000, 0.3)), rng.normal(size=(100, 10))
    G[0], Y[0] = -9, size
    assert report(list(map(rejections, ds.gwas(G, Y).values())))


def test_case_control_p_values_are_near_the_exact_ones_if_calls_are_missing_in_cases(rng):
    y = np.arange(3000) < 40
    G = genotypes(rng, 3000, np.geomspace(0.001, 0.5, 40), 0.4 * y)
    G[:40][rng.random((40, 40)) < 0.12] = 1
    expected = np.array([ds.dcov_test(x[x >= 0], y[x >= 0]).neg_log10_pvalue for x in G.T])
    assert expected.max() > 6
    assert_allclose(ds.gwas(G, y, test="dcov").neg_log10_pvalue, expected, rtol=0.05, atol=0.2)


def test_spectral_p_values_are_those_of_the_single_test(rng):
    G = genotypes(rng, 3000, rng.uniform(0.1, 0.9, 40), 0.01)
    y = rng.normal(size=3000) + 0.15 * (G[:, 0] > 0)
    result = ds.gwas(G, y, test="dcov")
    assert set(result.method) == {"spectral"}
    expected = [ds.dcov_test(x[x >= 0], y[x >= 0], method="spectral") for x in G.T]
    expected = [test.neg_log10_pvalue for test in expected]
    # The saddlepoint is within 3% of the p-value.
    assert_allclose(result.neg_log10_pvalue, expected, rtol=0.02, atol=np.log10(1.03))


@pytest.mark.parametrize("outliers", [[], [7], [7, -6]])
def test_p_values_keep_their_level_over_all_the_permutations(rng, outliers):
    """Two heterozygotes and a homozygote among 40 samples."""
    y = np.append(outliers, rng.normal(size=40 - len(outliers)))
    places = np.array([p for p in itertools.permutations(range(40), 3) if p[0] < p[1]])
    G = np.zeros((40, len(places)), np.int8)
    G[places.T, np.arange(len(places))] = [[1], [1], [2]]
    found, expected = rejections(ds.gwas(G, y))
    # The t-test of a normal trait holds over traits, and not for each.
    rates = (found / expected)[[0, 2, 3, 4] if not outliers else slice(None), :2]
    assert (rates <= [1.2, 1.5]).all()
    assert (rates[:, 0] > 0.4).all()


def test_the_additive_tail_of_a_rare_variant_is_that_of_the_permutations(rng):
    y = rng.lognormal(size=2000)
    draws = np.sort(rng.integers(2000, size=(400_000, 20)))
    null = np.abs(y[draws[np.diff(draws).all(axis=1)]].mean(axis=1) - y.mean())
    G = np.zeros((2000, 4))
    for k, x in enumerate(G.T):
        rows = rng.permutation(np.argsort(-y)[150:])[: 18 - k]
        x[np.r_[rows, np.argsort(-y)[3 : 5 + k]]] = 1
    truth = [np.mean(null >= abs(y[x == 1].mean() - y.mean())) for x in G.T]
    result = ds.gwas(G, y, test="additive")
    assert_allclose(np.log(result.pvalue), np.log(truth), atol=0.5)
    assert_allclose(2 * stats.norm.sf(abs(result.beta / result.standard_error)), result.pvalue)
    assert stats.linregress(G[:, 3], y).pvalue < truth[3] / 100


def test_stratified_p_values_are_those_of_the_exact_law(rng):
    """With carriers and cases alone, the statistic is a sum of hypergeometric counts."""
    strata = np.arange(600) % 3
    x = rng.random(600) < 0.02 + 0.1 * strata
    y = rng.random(600) < 0.05 + 0.1 * strata + 0.5 * x
    law = [1.0]
    for rows in strata == np.arange(3)[:, None]:
        law = np.convolve(law, stats.hypergeom(200, y[rows].sum(), x[rows].sum()).pmf(range(201)))
    distances = abs(np.arange(len(law)) - law @ np.arange(len(law)))
    expected = -np.log10(law[distances >= distances[(x & y).sum()]].sum())
    assert expected > 10
    result = ds.gwas(x[:, None], y, strata=strata)
    assert result.neg_log10_pvalue[0] == pytest.approx(expected, abs=0.15)


def assert_level(result, *, continuous):
    for name, level in itertools.product(COLUMNS, (0.5, 0.05, 0.005)):
        p = result.to_dict()[name]
        law = stats.binom(np.sum(p == p), level * np.array([0.9, 1.05]))
        least, most = law.ppf([1e-4, 1 - 1e-4])
        assert least * (continuous and name == "P") <= np.sum(p <= level) <= most


@pytest.mark.parametrize("trait", ["normal", "log-normal", "cases", "ordinal", "mostly zero"])
def test_null_variants_keep_their_level(rng, trait):
    G = genotypes(rng, 800, np.geomspace(0.003, 0.5, 6000), 0.01)
    result = ds.gwas(G, TRAITS[trait](rng.normal(size=800)))
    assert_level(result, continuous="normal" in trait)


@pytest.mark.parametrize("lost", [lambda z: 0.9 * (z > 1.5), lambda z: 0.5 * (z < 0)])
def test_the_level_holds_if_the_trait_decides_which_calls_are_missing(rng, lost):
    z = rng.normal(size=500)
    G = genotypes(rng, 500, np.geomspace(0.005, 0.4, 1500), lost(z))
    assert_level(ds.gwas(G, np.exp(z)), continuous=True)


def test_strata_remove_confounding_by_mean_and_spread(rng):
    site = np.arange(1000) % 2
    G = genotypes(rng, 1000, np.outer(np.geomspace(0.003, 0.15, 2500), 1 + 4 * site))
    y = site + (1 + site) * rng.normal(size=1000)
    assert_level(ds.gwas(G, y, strata=site), continuous=True)
    with pytest.warns(UserWarning, match="genomic inflation"):
        assert ds.gwas(G[:, ::10], y).inflation > 5


def test_strata_adjust_the_regression_and_add_up_effects(rng):
    site = np.arange(1200) % 12
    G = genotypes(rng, 1200, [0.1 + 0.06 * site], 0.05)
    y = rng.normal(size=1200) - 3 * site + 0.4 * G[:, 0].clip(0)
    result = ds.gwas(G, y, strata=[f"site {k}" for k in site])
    rows = G[:, 0] >= 0
    design = np.column_stack([G[:, 0], site[:, None] == np.arange(12)])[rows]
    slopes, (residual,), *_ = np.linalg.lstsq(design, y[rows], rcond=None)
    degrees = rows.sum() - 13
    error = np.sqrt(residual / degrees * np.linalg.inv(design.T @ design.astype(float))[0, 0])
    found = result.beta[0], result.standard_error[0], result.additive_pvalue[0]
    assert_allclose(found, [slopes[0], error, 2 * stats.t.sf(slopes[0] / error, degrees)], 1e-9)
    assert result.pvalue[0] < 1e-10


def test_a_row_depends_only_on_its_variant_and_trait(rng):
    G = genotypes(rng, 400, np.geomspace(0.005, 0.45, 100), 0.03)
    y = np.exp(rng.normal(size=400) + 2 * (G[:, 50] > 0))
    whole = ds.gwas(G, y, n_threads=1)
    assert set(whole.method) >= {"spectral", "saddlepoint"}
    assert_equal_results(ds.gwas(G, y, n_threads=3), whole)
    others = pd.DataFrame(
        {"cases": y > 2, "y": y, "some": np.where(y > 1, y, np.nan), "z": y[::-1]}
    )
    assert_equal_results(ds.gwas(G, others)["y"], whole)
    some = np.array([50, 7, 99, 31])
    assert_equal_results(ds.gwas(G[:, some], y), whole._take(some), ["DCOR", "P", "BETA", "SE"])
    flipped = ds.gwas(np.where(G < 0, G, 2 - G), y)
    assert_allclose(flipped.pvalue, whole.pvalue, rtol=1e-9)
    assert_allclose(flipped.beta, -whole.beta, rtol=1e-9)


def test_each_untested_variant_has_a_reason():
    y = np.repeat([0.0, 1, 3, 7], 10)
    G = np.zeros((40, 7))
    G[:, 0] = np.nan
    G[:25, 1], G[30:, 1] = -1, 1
    G[:, 2] = 1
    G[0, 3] = G[:3, 4] = G[:8, 6] = 1
    result = ds.gwas(G, y, min_maf=0.02, min_mac=4, max_missing=0.5)
    reasons = ["no calls", "too many missing calls", "constant genotype", "low frequency"]
    assert result.reason.tolist() == [*reasons, "low count", "constant genotype", ""]
    assert np.isnan(result.pvalue).tolist() == [True] * 6 + [False]
    assert "1 of 7 tested" in result.summary
    assert "constant genotype: 2" in result.summary
    G[10:, 6] = -9
    assert ds.gwas(G, y).reason[6] == "constant trait"


def test_rank_normal_and_several_traits_joined_by_index(rng):
    ids = [f"{k:03}" for k in range(100)]
    G = pd.DataFrame(genotypes(rng, 100, [0.3] * 3), index=ids, columns=["a", "b", "c"])
    traits = pd.DataFrame({"u": rng.poisson(9, 100), "v": rng.lognormal(size=100)}, index=ids)
    results = ds.gwas(G, traits.iloc[::-1], rank_normal=True, test="dcov")
    assert list(results) == ["u", "v"]
    for name, result in results.items():
        scores = stats.norm.ppf((stats.rankdata(traits[name]) - 0.5) / 100)
        assert_allclose(result.statistic, [ds.dcor(G[key], scores) for key in G], rtol=1e-10)
    assert results["u"].to_frame()["ID"].tolist() == ["a", "b", "c"]
    assert "3 variants" in repr(results["u"])
    assert_equal_results(ds.gwas(G, traits["v"].to_dict()), ds.gwas(G, traits, pheno_name="v"))


def test_bad_input_is_refused(rng):
    G, y = genotypes(rng, 300, [0.3]), rng.normal(size=300)
    for message, arguments, options in [
        ("no allele count or dosage", (G * 1.1, y), {}),
        ("300 samples but phenotype has 299", (G, y[1:]), {}),
        ("does not vary", (G, np.ones(300)), {}),
        ("infinite", (G, np.append(y[1:], np.inf)), {}),
        ("0, 1 and 2", (G, np.arange(300) % 3), {}),
        ("the value -9", (G, np.arange(300) - 100), {}),
        ("min_maf must lie", (G, y), {"min_maf": 5}),
    ]:
        with pytest.raises(ValueError, match=message):
            ds.gwas(*arguments, **options)


def test_a_misspelt_stratum_is_pointed_out(rng):
    G, y = genotypes(rng, 40, [0.3]), rng.normal(size=40)
    for odd, message in ((["Lnud", "Oslo"], "'Lnud' has one sample"), (["LUND"] * 2, "holds both")):
        with pytest.warns(UserWarning, match=message):
            ds.gwas(G, y, strata=["Lund", "Oslo"] * 19 + odd)


def test_a_wild_outlier_does_not_hide_an_effect(rng):
    x = np.repeat([2, 1, 0], [1, 16, 143])
    y = rng.normal(size=160) + 3 * x
    y[-1] = 1e6
    assert ds.gwas(x[:, None], y).pvalue[0] < 1e-11


def test_a_trait_of_too_many_categories_is_refused(rng):
    with pytest.raises(ValueError, match="300 categories, and the limit is 256"):
        ds.gwas(genotypes(rng, 600, [0.3]), [f"c{k // 2}" for k in range(600)])


def test_a_value_whose_square_would_overflow_is_refused(rng):
    with pytest.raises(ValueError, match="dwarfs the others"):
        ds.gwas(genotypes(rng, 100, [0.3]), np.append(rng.normal(size=99), 1e160))


@pytest.mark.parametrize("n", [3, 4, 6])
def test_a_few_samples_give_no_small_p_value(rng, n):
    x = np.arange(n) == 0
    y = rng.normal(size=n) + 1e6 * x
    result = ds.gwas(x[:, None], y)
    assert result.beta[0] == pytest.approx(stats.linregress(x, y).slope, rel=1e-9)
    assert min(result.pvalue[0], result.additive_pvalue[0]) > 0.5 / n
