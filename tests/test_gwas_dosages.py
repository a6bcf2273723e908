"""The scan of dosages, whichever format they come from."""

from math import comb
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import depstat as ds
from depstat._runtime.native import core
from dosage_calibration import encoded, imputed, scan
from scan_levels import rejections

NUMBERS = ("A1_FREQ", "N", "N_1", "DCOR", "P", "BETA", "SE", "P_ADD", "P_DOM", "P_SPREAD", "INFO")


def reasons(rows):
    return rows["REASON"][:].tolist()


def cohort(count, variants=20, seed=0, missing=0.02):
    rng = np.random.default_rng(seed)
    sides = imputed(rng, rng.uniform(0.05, 0.95, variants), rng.uniform(0.3, 0.9, variants), count)
    sides = np.rint(sides * 2**14) / 2**14
    sides[:, 0][rng.random((variants, count)) < missing] = np.nan
    return rng, sides


@pytest.mark.parametrize("count", [61, 1001, 70_003])
@pytest.mark.parametrize("sides", [1, 2])
def test_slope_is_that_of_least_squares(count, sides):
    rng, own = cohort(count, 18)
    covariates, strata = rng.normal(size=(count, 2)), rng.integers(3, size=count)
    y = rng.normal(size=count) + covariates[:, 0] + strata
    y[::9] = np.nan
    rows = scan(encoded(own[:, :sides]), y, covariates, strata)
    for k, dosage in enumerate(own[:, 0]):
        used = ~np.isnan(dosage + y)
        terms = np.column_stack([dosage, covariates, np.eye(3)[strata]])[used]
        slope = np.linalg.lstsq(terms, y[used], rcond=None)[0][0]
        assert rows["BETA"][k] == pytest.approx(slope, abs=2e-4 * rows["SE"][k])
        assert rows["N"][k] == used.sum()
        assert rows["A1_FREQ"][k] == pytest.approx(dosage[used].mean() / 2)


def test_many_strata_give_the_slope_too():
    rng, own = cohort(2000, 3, missing=0)
    strata, y = np.arange(2000) % 100, rng.normal(size=2000)
    within = own[:, 0] - np.tile(own[:, 0].reshape(3, 20, 100).mean(axis=1), 20)
    assert_allclose(scan(encoded(own), y, None, strata)["BETA"], within @ y / (within**2).sum(1))


def test_whole_dosages_are_hard_calls():
    rng, own = cohort(403, 40)
    counts = rng.binomial(2, rng.random((40, 1)), (40, 403)).astype(float)
    counts[rng.random(counts.shape) < 0.03] = np.nan
    own[::2] = np.stack([counts, counts % 2], axis=1)[::2]
    y = rng.exponential(size=403)
    hard = scan(core.pack_genotypes(counts.T, 1), y)
    for sides in (1, 2):
        soft = scan(encoded(own[:, :sides]), y)
        for name in NUMBERS:
            assert_array_equal(soft[name][::2], hard[name][::2])


def test_a_row_does_not_depend_on_its_block():
    rng, own = cohort(500, 40)
    y = rng.exponential(size=500)
    alone = scan(encoded(own[17:18, :1]), y)
    own[17, 1] = np.nan
    among = scan(encoded(own), y)
    for name in NUMBERS:
        assert_array_equal(alone[name], among[name][17:18])


def test_info_and_its_filter():
    rng, own = cohort(3000, missing=0)
    y, (dosage, chance) = rng.normal(size=3000), own.transpose(1, 0, 2)
    variance = dosage.mean(axis=1) * (1 - dosage.mean(axis=1) / 2)
    impute = 1 - (2 * dosage - chance - dosage**2).mean(axis=1) / variance
    assert_allclose(scan(encoded(own), y)["INFO"], impute, atol=1e-4)
    assert_allclose(scan(encoded(own[:, :1]), y)["INFO"], dosage.var(axis=1) / variance)
    assert reasons(scan(encoded(own), y, min_info=0.6)) == [
        "low INFO" * int(info < 0.6) for info in impute
    ]


def test_probabilities_find_dominance_that_the_dosage_hides():
    rng = np.random.default_rng(1)
    chance = rng.random(2000)
    own = np.array([[1 + (1 - chance) * rng.uniform(-0.1, 0.1, 2000), chance]])
    y = (rng.random(2000) < chance) + rng.normal(size=2000)
    assert scan(encoded(own), y)["P_DOM"][0] < 1e-20


def test_dcor_is_that_of_the_chances():
    rng, own = cohort(300, 1, missing=0)
    dosage, chance = own[0]
    y = 2 * dosage + rng.normal(size=300)
    chances = np.column_stack([dosage + chance, dosage - chance])
    expected = ds.dcor(chances, y, metric=(ds.Euclidean(exponent=2), ds.Euclidean()))
    assert scan(encoded(own), y)["DCOR"][0] == pytest.approx(expected, rel=1e-4)


def test_log_odds_ratio_of_a_dosage():
    rng, own = cohort(20_000, 4, missing=0)
    for k, dosage in enumerate(own[:, 0]):
        cases = 1.0 * (rng.logistic(size=20_000) + 0.7 * dosage > 2.5)
        terms, fit = np.column_stack([np.ones(20_000), dosage]), np.zeros(2)
        for _ in range(12):
            risk = 1 / (1 + np.exp(-terms @ fit))
            fit += np.linalg.solve(terms.T * risk * (1 - risk) @ terms, terms.T @ (cases - risk))
        assert scan(encoded(own), cases)["BETA"][k] == pytest.approx(fit[1], rel=0.01)


@pytest.mark.parametrize("kind", ["cases", "skewed"])
def test_rare_dosages_keep_the_level(kind):
    rng = np.random.default_rng(2)
    calls = encoded(imputed(rng, np.full(1000, 0.005), rng.uniform(0.3, 0.9, 1000), 1500))
    rounds = []
    for _ in range(20):
        y = rng.normal(size=1500)
        rows = scan(calls, 1.0 * (y > 2.2) if kind == "cases" else np.exp(y))
        rounds.append(rejections(SimpleNamespace(to_dict=rows.copy)))
    found, expected = np.sum(rounds, axis=0)[..., 1]
    assert np.all(found <= stats.poisson.isf(1e-3, 1.5 * expected + 1e-9))
    assert found[1] >= 0.2 * expected[1]


@pytest.mark.parametrize("counts", [(57, 14, 50), (80, 19, 1), (30, 60, 10), (99, 0, 1)])
def test_hardy_weinberg_is_the_exact_test(counts):
    total, copies = sum(counts), counts[1] + 2 * counts[2]
    ways = {
        both: 2**both * comb(total, both) * comb(total - both, (copies - both) // 2)
        for both in range(copies % 2, min(copies, 2 * total - copies) + 1, 2)
    }
    p = sum(way for way in ways.values() if way <= ways[counts[1]]) / sum(ways.values())
    packed = core.pack_genotypes(np.repeat([0, 1, 2], counts)[:, None], 1)
    y = np.random.default_rng(0).normal(size=total)
    assert reasons(scan(packed, y, hwe=0.999 * p)) == [""]
    if p < 0.99:
        assert "Hardy" in reasons(scan(packed, y, hwe=1.001 * p))[0]
