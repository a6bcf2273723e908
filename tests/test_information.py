"""Mutual information, KL divergence and entropy against closed forms, with and without ties."""

import math
import time
import warnings

import numpy as np
import pytest
import scipy.stats
from pytest import approx

import depstat as ds
from examples import on_threads

N = 20_000
NORMAL_ENTROPY = math.log(2 * math.pi * math.e) / 2

#: Ways in which real data gets ties, none of which should move MI or KL much.
TIES = {
    "none": lambda rng, rows: rows,
    "tenths": lambda rng, rows: rows.round(1),
    "hundredths": lambda rng, rows: rows.round(2),
    "thousandths": lambda rng, rows: rows.round(3),
    "tenths with noise in the last bit": lambda rng, rows: (
        rows.round(1) + (s := rng.integers(3, size=rows.shape)) - s
    ),
    "float32": lambda rng, rows: rows.astype(np.float32),
}

COPIES = {
    "each row five times": lambda rng, rows: np.repeat(rows, 5, axis=0),
    "half the rows twice": lambda rng, rows: np.concatenate([rows, rows[::2]]),
    "bootstrap": lambda rng, rows: rng.choice(rows, len(rows)),
    "a join": lambda rng, rows: np.repeat(rows, rng.integers(1, 12, len(rows)), axis=0),
}


def correlated(rng, n, rho):
    return rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], size=n)


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("rho", [0, 0.6, 0.9])
def test_gaussian_information_and_entropy(rng, rho, ties):
    rows = TIES[ties](rng, correlated(rng, N, rho))
    information = -math.log(1 - rho**2) / 2
    assert ds.mutual_information(*rows.T) == approx(information, abs=0.03)
    step = {"tenths": 0.1, "hundredths": 0.01, "thousandths": 0.001}.get(ties.split()[0])
    # Rounded values are atoms, which have no unit.
    each = NORMAL_ENTROPY - math.log(step or 1)
    if step == 0.001:
        # Cells in which no row fell are not counted.
        assert each - 0.06 < ds.entropy(rows[:, 0]) < each
        return
    assert ds.entropy(rows) == approx(2 * each - information, abs=0.03)
    assert ds.entropy(-3 * rows[:, 0]) == approx(each + (0 if step else math.log(3)), abs=0.03)


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("d", [1, 2])
def test_gaussian_divergence(rng, d, ties):
    a, b = (TIES[ties](rng, rng.normal(mean, sd, (N, d))) for mean, sd in [(0, 1), (0.5, 1.5)])
    assert ds.kl_divergence(a, b) == approx(d * (math.log(1.5) + 1.25 / 4.5 - 0.5), abs=0.03)


def test_estimates_converge(rng):
    for n, tolerance in [(2_000, 0.08), (200_000, 0.008)]:
        assert ds.mutual_information(*correlated(rng, n, 0.8).T) == approx(
            -math.log(0.6), abs=tolerance
        )
        assert ds.kl_divergence(rng.normal(size=n), rng.normal(0.5, 1, n)) == approx(
            0.125, abs=tolerance
        )


def test_several_dimensions_and_a_condition(rng):
    z, u, v = rng.normal(size=(3, N, 2))
    assert ds.mutual_information(z + u, z + v) == approx(-math.log(0.75), abs=0.03)
    x, y, z = z[:, 0] + u[:, 0], z[:, 0] + v[:, 0], z[:, 0]
    assert ds.mutual_information(x, y, given=z) == approx(0, abs=0.02)
    assert ds.mutual_information(x, y + u[:, 0], given=z) == approx(math.log(2) / 2, abs=0.03)
    assert ds.mutual_information(x.round(1), y.round(1), given=z.round(1)) == approx(0, abs=0.03)


def zero_inflated(rng, mean):
    return rng.poisson(mean, size=N) * (rng.random(N) < 0.4)


def test_counts_agree_with_their_plug_in_values(rng):
    x = zero_inflated(rng, 4)
    for y in (zero_inflated(rng, 1 + x), zero_inflated(rng, 5), x, x > 2):
        assert ds.mutual_information(x, y) == approx(
            ds.mutual_information(x, y, discrete=True), abs=0.03
        )
    assert ds.entropy(x) == approx(ds.entropy(x, discrete=True), abs=0.03)
    y = rng.poisson(3, size=N)
    assert ds.kl_divergence(x, y) == approx(
        ds.kl_divergence(np.minimum(x, 9), np.minimum(y, 9), discrete=True), abs=0.03
    )


def with_zeros(rng, share, n=N):
    return rng.lognormal(size=n) * (rng.random(n) >= share)


def coin(p, q=None):
    return scipy.stats.entropy([p, 1 - p], q and [q, 1 - q])


@pytest.mark.parametrize("share", [0.001, 0.01, 0.08, 0.5, 0.97])
def test_an_atom_of_any_size_is_a_category(rng, share):
    x = with_zeros(rng, share)
    assert ds.mutual_information(x, x == 0) == approx(ds.entropy(x == 0), rel=0.02)
    assert ds.entropy(x) == approx(coin(share) + (1 - share) * NORMAL_ENTROPY, abs=0.03)
    assert ds.entropy(-5 * x) - ds.entropy(x) == approx(np.mean(x != 0) * math.log(5))
    assert ds.kl_divergence(x, with_zeros(rng, 0)) == math.inf
    assert ds.mutual_information_test(x[:5000], x[:5000] == 0, n_resamples=19, rng=0).pvalue == 0.05


@pytest.mark.parametrize(("p", "q"), [(0.3, 0.05), (0.08, 0.01), (0, 0.2)])
def test_divergence_of_atoms(rng, p, q):
    assert ds.kl_divergence(with_zeros(rng, p), with_zeros(rng, q)) == approx(coin(p, q), abs=0.03)


def test_atoms_in_the_same_rows(rng):
    rows = rng.exponential(size=(N, 2)) * (rng.random((N, 1)) < 0.3)
    assert ds.mutual_information(*rows.T) == approx(coin(0.3), abs=0.03)
    assert ds.entropy(rows) == approx(coin(0.3) + 0.3 * 2, abs=0.03)
    assert ds.kl_divergence(*rows.T) == approx(0, abs=0.03)


def heaped(rng, n):
    weights = rng.normal(75, 12, n)
    return np.where(rng.random(n) < 0.8, 5 * (weights / 5).round(), weights.round(1))


@pytest.mark.parametrize(
    "draw",
    [heaped, lambda rng, n: with_zeros(rng, 0.2, n), lambda rng, n: rng.normal(size=n).clip(-1, 1)],
    ids=["heaped", "zeros", "clipped"],
)
def test_independent_variables_tend_to_zero(rng, draw):
    x, y = draw(rng, 100_000), draw(rng, 100_000)
    assert ds.mutual_information(x, y) < 0.008
    assert ds.kl_divergence(x, y) < 0.008


@pytest.mark.parametrize("count", [12, 30, 100])
def test_irregular_levels(count):
    c = np.arange(6000) % count
    for x in (2.0**c, np.eye(count)[c], np.sin(c)):
        assert ds.mutual_information(x, c % 2 == 0) == approx(math.log(2), abs=0.01)
        assert ds.entropy(x) == approx(math.log(count), abs=0.01)
    assert ds.mutual_information(2.0**c, c.astype(str)) == approx(math.log(count), abs=0.01)


@pytest.mark.parametrize(("end", "times"), [(5, 20), (50, 20)])
def test_a_function_of_whole_numbers(end, times):
    x = np.repeat(np.arange(-end, end + 1), times)
    for y in (x**2, x**2 % 7):
        assert ds.mutual_information(x, y) == approx(ds.entropy(y, discrete=True), abs=0.03)


@pytest.mark.parametrize("outlier", [99999, -1e15, 1e300])
def test_one_outlier_changes_little(rng, outlier):
    rows, other = correlated(rng, 1000, 0.8), correlated(rng, 1000, 0.3)
    far = rows.copy()
    far[0, 0] = outlier
    assert ds.mutual_information(*far.T) == approx(ds.mutual_information(*rows.T), abs=0.02)
    assert ds.kl_divergence(far, other) == approx(ds.kl_divergence(rows, other), abs=0.02)
    assert ds.kl_divergence(other, far) == approx(ds.kl_divergence(other, rows), abs=0.02)
    assert ds.entropy(far) == approx(ds.entropy(rows), abs=0.02)


def test_small_tied_samples_ignore_units_offsets_and_order(rng):
    for _ in range(20):
        genotype = rng.integers(3, size=60)
        y = (genotype + rng.normal(size=60)).round(1)
        other = rng.normal(1, 1.5, 80).round(1)
        names = np.array(["AA", "AG", "GG"])[genotype]
        order = rng.permutation(60)
        for x in (genotype, names):
            expected = approx(ds.mutual_information(x, y), abs=1e-12)
            for same in [(x, y + 273.15), (x, y * 2.54), (-y, x), (x[order], y[order])]:
                assert ds.mutual_information(*same) == expected
        expected = approx(ds.kl_divergence(y, other), abs=1e-9)
        assert ds.kl_divergence(3 - 2.54 * y[order], 3 - 2.54 * other[::-1]) == expected
        expected = approx(ds.entropy(np.c_[genotype, y]), abs=1e-9)
        assert ds.entropy(np.c_[273.15 - y, genotype][order]) == expected


def test_labels_that_occur_once_are_no_evidence(rng):
    ids = np.append(np.arange(297), [0, 1, 2]).astype(str)
    for _ in range(10):
        noise = rng.normal(size=300)
        found = ds.mutual_information(ids, noise)
        assert found < 0.04
        assert found == approx(ds.reference.mutual_information(ids, noise, discrete=(True, False)))


def test_an_atom_that_the_other_sample_cannot_have(rng):
    counts, coins, normal = rng.poisson(3, 3000), rng.integers(2, size=3000), rng.normal(size=3000)
    for a, b in [
        (np.zeros(5), np.ones(5)),
        (np.zeros(3000), np.ones(3000)),
        (counts, counts + 1),
        (counts, 2 * np.minimum(counts, 4)),
        (normal.clip(-1, 1), rng.normal(size=3000).clip(-2, 2)),
        (np.c_[coins, coins], np.c_[coins, 1 - coins]),
    ]:
        assert ds.kl_divergence(a, b) == math.inf


def test_rare_values_of_a_tail_are_not_impossible(rng):
    for _ in range(20):
        assert 1.1 < ds.kl_divergence(rng.poisson(5, 3000), rng.poisson(2, 3000)) < 2.4
        a, b = rng.normal([[1], [0]], [[2], [1]], (2, 3000)).round(1)
        assert 0.8 < ds.kl_divergence(a, b) < 1.8


def test_divergence_from_a_narrower_distribution(rng):
    found = [ds.kl_divergence(rng.normal(1, 2, 3000), rng.normal(size=3000)) for _ in range(40)]
    assert np.mean(found) == approx(2 - math.log(2), abs=0.18)
    a, b = rng.normal(1, 2, (400, 2)), rng.normal(size=(500, 2))
    assert ds.kl_divergence(a, b) == approx(ds.reference.kl_divergence(a, b), abs=1e-12)


def test_far_clusters_cost_no_accuracy_and_no_time(rng):
    def seconds(*columns):
        start = time.process_time()
        assert ds.mutual_information(*columns, n_threads=1) < 0.02
        return time.process_time() - start

    noise, clusters = rng.normal(size=(3, 200_000)), 1e9 * rng.integers(3, size=(3, 200_000))
    plain = seconds(*noise)
    for columns in (noise + clusters, noise + clusters[0], [clusters[0], noise[1], clusters[2]]):
        assert seconds(*columns) < 5 * plain
    rows = np.c_[noise[0] + clusters[0], noise[1]]
    assert ds.entropy(rows) == approx(math.log(3) + 2 * NORMAL_ENTROPY, abs=0.03)


def test_probabilities_are_no_samples(rng):
    p, q = rng.dirichlet(np.ones(10), 2)
    with pytest.warns(UserWarning, match="takes samples, not probabilities"):
        ds.entropy(p.astype(np.float32))
    with pytest.warns(UserWarning, match="takes samples, not probabilities") as caught:
        ds.kl_divergence(list(p), q)
    assert caught[0].filename == __file__
    ds.kl_divergence(p, 2 * q)
    ds.entropy([0, 0, 0, 1], discrete=True)


def _rounded(rng, n):
    shares = np.diff(np.clip((np.arange(12) - 0.5) / 10, 0, 1) ** 2)
    return np.sqrt(rng.random(n)).round(1), scipy.stats.entropy(shares)


def _heaped(rng, n):
    values, coarse = rng.integers(20, size=n), rng.random(n) < 0.8
    shares = 0.01 + 0.2 * (np.arange(20) % 5 == 0)
    return np.where(coarse, values // 5 * 5, values) / 20, scipy.stats.entropy(shares)


def _irregular(rng, n):
    shares = rng.dirichlet(np.full(6, 5))
    return rng.choice(rng.random(6) ** 4, n, p=shares), scipy.stats.entropy(shares)


#: Each gives n values from 0 to 1, and their entropy.
PIECES = [
    lambda rng, n: (np.zeros(n), 0),
    lambda rng, n: (rng.beta(2, 3, n), scipy.stats.beta(2, 3).entropy()),
    lambda rng, n: (rng.uniform(-0.5, 1.5, n).clip(0, 1), math.log(8) / 2),
    _rounded,
    _heaped,
    _irregular,
]


def render(rng, classes):
    """A column in which each class has a random piece of its own, and the pieces' entropies."""
    column, entropies = np.empty(len(classes)), []
    for c, start in enumerate(np.cumsum(1.5 + rng.exponential(size=classes.max() + 1) ** 3)):
        values, entropy = PIECES[rng.integers(len(PIECES))](rng, np.sum(classes == c))
        column[classes == c] = start + values
        entropies.append(entropy)
    return column, np.array(entropies)


@pytest.mark.parametrize("seed", range(40))
def test_mixtures_with_a_known_answer(seed):
    """Values show their class and nothing more, so the classes' table gives every answer."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 5, size=2)
    table = 0.9 * rng.dirichlet(np.full(shape.prod(), 0.5)) + 0.1 / shape.prod()
    i, j = np.unravel_index(rng.choice(len(table), N, p=table), shape)
    p, other = np.bincount(i) / N, (rng.dirichlet(np.ones(shape[0])) + 1 / shape[0]) / 2
    i_b = rng.choice(shape[0], N, p=other)
    (pooled, h_x), (y, h_y) = render(rng, np.append(i, i_b)), render(rng, j)
    x, b = pooled[:N], pooled[N:]

    information = ds.mutual_information(i, j, discrete=True)
    assert ds.mutual_information(x, y) == approx(information, abs=0.03)
    assert ds.mutual_information(x, y, given=i.astype(str)) == approx(0, abs=0.03)
    assert ds.entropy(x) == approx(scipy.stats.entropy(p) + h_x[i].mean(), abs=0.03)
    joint = ds.entropy(np.c_[i, j], discrete=True) + h_x[i].mean() + h_y[j].mean()
    assert ds.entropy(np.c_[x, y]) == approx(joint, abs=0.05)
    assert ds.kl_divergence(x, b) == approx(ds.kl_divergence(i, i_b, discrete=True), abs=0.03)

    order, unit = rng.permutation(N), rng.choice([-1, 1]) * 10 ** rng.uniform(-9, 9)
    moved = unit * (x[order] + 7)
    assert ds.mutual_information(y[order], moved) == approx(ds.mutual_information(x, y), abs=1e-9)
    assert ds.kl_divergence(moved, unit * (b + 7)) == approx(ds.kl_divergence(x, b), abs=1e-6)


def test_the_reference_agrees_on_ties(rng):
    x, y = correlated(rng, 2000, 0.8).T
    data = x.clip(-1, 1), y.round(1)
    assert ds.mutual_information(*data) == approx(ds.reference.mutual_information(*data), abs=0.05)
    data = np.digitize([x, y, x + rng.normal(size=2000)], [0])
    expected = ds.reference.mutual_information(*data)
    assert ds.mutual_information(*data) == approx(expected, abs=1e-12)


@pytest.mark.parametrize("decimals", [1, 2, 15])
def test_a_label_that_a_rounded_number_determines(rng, decimals):
    x = rng.normal(size=N).round(decimals)
    assert ds.mutual_information(x, x > 1) == approx(ds.entropy(x > 1), abs=0.01)


def test_samples_that_share_rows(rng):
    a = rng.normal(size=(N, 2))
    for b in (a, a[: N // 2], np.vstack([a, rng.normal(size=(N, 2))])):
        assert ds.kl_divergence(a, b) == approx(0, abs=0.03)
    assert ds.kl_divergence(a.round(1), a.round(1)) == approx(0, abs=0.03)


@pytest.mark.parametrize(
    "change",
    [lambda v: v, lambda v: v.round(1), scipy.stats.rankdata],
    ids=["plain", "rounded", "ranks"],
)
def test_information_ignores_units_offsets_and_order(rng, change):
    x, y = map(change, correlated(rng, 3000, 0.9).T)
    expected = ds.mutual_information(x, y)
    order = rng.permutation(len(x))
    for same in [(x * 1e-200, y * 1e200), (3.7 * x + 100, y - 0.3), (y, x), (x[order], y[order])]:
        assert ds.mutual_information(*same) == approx(expected, abs=1e-9)
    # At 1e12 a float64 keeps four decimals.
    assert ds.mutual_information(x + 1e12, y) == approx(expected, abs=0.005)


@pytest.mark.parametrize("n", [60_000, 140_000])
def test_large_samples_do_not_depend_on_threads(rng, n):
    x, y = correlated(rng, n, 0.5).round(2).T
    for statistic in (ds.mutual_information, ds.kl_divergence):
        on_threads(statistic, x, y)


def test_constants(rng):
    x, constant = rng.normal(size=50), np.full(50, 0.1)
    assert ds.mutual_information(x, constant) == ds.mutual_information(["a"] * 50, x) == 0
    assert ds.entropy(constant) == ds.kl_divergence(constant, constant) == 0
    assert ds.mutual_information(x, x**2, given=constant) == ds.mutual_information(x, x**2)
    assert ds.kl_divergence(constant, x) == math.inf


def test_plug_in_values(rng):
    a, b = rng.integers(3, size=(200, 2)), rng.integers(4, size=(300, 2))
    assert ds.entropy(a, discrete=True) == approx(ds.reference.entropy(a, discrete=True))
    assert ds.kl_divergence(a, b, discrete=True) == approx(
        ds.reference.kl_divergence(a, b, discrete=True)
    )
    assert (
        ds.kl_divergence(b, a, discrete=True)
        == ds.reference.kl_divergence(b, a, discrete=True)
        == math.inf
    )


def merging(function, *data, **options):
    with pytest.warns(UserWarning, match=r"copies count once.*discrete=True") as caught:
        result = function(*data, **options)
    assert caught[0].filename == __file__
    return result


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("decimals", [2, 15])
def test_copied_rows_count_once(rng, copies, decimals):
    rows = COPIES[copies](rng, correlated(rng, 300, 0.6).round(decimals))
    once, other = np.unique(rows, axis=0), rng.normal(size=(300, 2))
    information = approx(ds.mutual_information(*once.T), abs=1e-12)
    assert merging(ds.mutual_information, *rows.T) == information
    test = merging(ds.mutual_information_test, *rows.T, n_resamples=19, rng=0)
    assert (test.statistic, test.n, test.pvalue) == (information, len(once), 0.05)
    assert merging(ds.entropy, rows) == approx(ds.entropy(once))
    assert merging(ds.kl_divergence, rows, other) == approx(ds.kl_divergence(once, other))
    assert merging(ds.kl_divergence, other, rows) == approx(ds.kl_divergence(other, once))


@pytest.mark.parametrize("copies", COPIES)
def test_copies_in_one_numeric_column(rng, copies):
    x, y = COPIES[copies](rng, rng.normal(size=(2000, 2))).T
    assert merging(ds.entropy, x) == approx(NORMAL_ENTROPY, abs=0.08)
    assert merging(ds.kl_divergence, x, rng.normal(size=2000)) < 0.08
    assert merging(ds.mutual_information, x, y > 0) < 0.03


def test_atoms_keep_their_share_among_copies(rng):
    rows = np.repeat(rng.exponential(size=(5000, 2)) * (rng.random((5000, 1)) < 0.7), 5, axis=0)
    assert merging(ds.mutual_information, *rows.T) == approx(coin(0.3), abs=0.03)


@pytest.mark.parametrize("strata", [None, 3, 60], ids=["plain", "large strata", "small strata"])
def test_a_bootstrap_holds_the_level(rng, strata):
    pvalues = []
    for seed in range(100):
        rows, chosen = rng.normal(size=(300, 2)), rng.integers(300, size=300)
        options = {"strata": strata and chosen % strata, "n_resamples": 19, "rng": seed}
        pvalues.append(merging(ds.mutual_information_test, *rows[chosen].T, **options).pvalue)
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.12


def test_ratios_of_whole_numbers(rng):
    height, weight = rng.normal([[170], [75]], [[9], [12]], (2, 3000))
    exact, rounded = weight / height**2, weight.round() / height.round() ** 2
    trials = rng.integers(5, 200, 3000)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the rows look copied")
        information = ds.mutual_information(rounded, weight.round())
        assert ds.entropy(rounded) == approx(ds.entropy(exact), abs=0.25)
        assert ds.kl_divergence(rounded[::2], rounded[1::2]) < 0.1
        assert ds.mutual_information(rng.binomial(trials, 0.3) / trials, trials) < 0.3
    assert information == approx(ds.mutual_information(exact, weight), abs=0.25)


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_rounded_rows_are_no_copies(rng, n, decimals):
    for rho in (0, 0.9, 0.999):
        x, y = correlated(rng, n, rho).round(decimals).T
        for other in (y, y > 0, x > 1, x, x**2, np.digitize(x, [-1, 0, 1])):
            assert ds.mutual_information(x, other) >= 0


def test_a_bootstrap_of_coarse_values(rng):
    rows = rng.choice(rng.normal(size=(1000, 2)).round(1), 1000)
    assert merging(ds.mutual_information, *rows.T) < 0.03


def test_a_screen_counts_copied_rows_once(rng):
    rows = rng.choice(rng.normal(size=(500, 2)), 500)
    table = np.c_[rows[:, 0], rows[:, 1] + rng.normal(size=500)]
    for pvalues in (False, True):
        found = ds.screen(table, rows[:, 1], measure="mutual_information", pvalues=pvalues, rng=0)
        assert found.statistic[0] == approx(ds.mutual_information(*np.unique(rows, axis=0).T))
        assert found.statistic[1] > 0.2


def test_boolean_columns_count_as_numbers(rng):
    a, b = rng.random((2, 500, 64)) < 0.5
    for function in (ds.mutual_information, ds.kl_divergence):
        for width in (8, 64):
            x, y = a[:, :width], b[:, :width]
            assert function(x, y) == function(1.0 * x, 1.0 * y) < math.inf
    assert ds.mutual_information(a, b) < 0.05
    assert ds.entropy(a) == ds.entropy(1.0 * a)
    assert ds.entropy(a, discrete=True) == approx(math.log(500))
    assert ds.mutual_information_test(a, a, n_resamples=19, rng=0).pvalue == 0.05
    within = ds.mutual_information_test(a[:, 0], a[:, 0], b[:, :2], n_resamples=19, rng=0)
    assert within.pvalue == 0.05
    options = {"measure": "mutual_information", "groups": np.arange(64) // 32}
    found = ds.screen(a, b, **options).statistic
    assert list(found) == list(ds.screen(1.0 * a, 1.0 * b, **options).statistic)


def test_labels_that_mostly_occur_once_are_refused(rng):
    letters, ids = rng.choice(list("abcd"), 300), np.r_[0:297, 0, 1, 2].astype(str)
    for x in (ids, np.arange(300).astype(str), rng.choice(list("uvw"), (300, 12))):
        for function in (ds.mutual_information, ds.mutual_information_test):
            for pair in [(x, letters), (letters, x)]:
                with pytest.raises(ValueError, match="no label occurs twice"):
                    function(*pair)
    found = ds.screen(np.c_[ids, letters], letters, measure="mutual_information", discrete=True)
    assert list(found.reason) == ["most labels occur once", ""]
    assert ds.mutual_information(ids[:20], ids[:20]) == approx(math.log(20))


def test_an_atom_too_rare_for_the_other_sample_to_show(rng):
    for _ in range(20):
        assert ds.kl_divergence(with_zeros(rng, 0.001), with_zeros(rng, 0.001, 1000)) < 0.1


@pytest.mark.parametrize("n", [300, 850, 3000])
def test_a_sparse_grid_has_a_discrete_entropy(rng, n):
    x = rng.normal(size=n).round(2)
    for same in (x, np.append(x, 50), 2.54 * x, np.float32(x)):
        assert ds.entropy(same) == approx(NORMAL_ENTROPY + math.log(100), abs=0.2)
    counts = rng.negative_binomial(1, 0.003, n + 500)
    assert ds.entropy(counts) == approx(1 - math.log(0.003), abs=0.2)
    assert ds.entropy(counts / 1000) == approx(ds.entropy(counts))


def test_a_grid_in_two_precisions(rng):
    a, b = rng.normal(size=(2, N)).round(1)
    assert ds.kl_divergence(np.float32(a), b) == approx(0, abs=0.03)
    assert ds.entropy(a - b) == approx(NORMAL_ENTROPY + math.log(200) / 2, abs=0.03)
    a, b = np.log1p(rng.poisson([[3], [4]], size=(2, N)))
    assert ds.kl_divergence(np.float32(a), b) == approx(1 + 3 * math.log(3 / 4), abs=0.03)


@pytest.mark.parametrize("strays", [20, 200])
def test_some_values_off_the_grid(rng, strays):
    rows = correlated(rng, N, 0.8)
    rows[strays:] = rows[strays:].round(1)
    assert ds.mutual_information(*rows.T) == approx(-math.log(0.6), abs=0.03)
    assert ds.entropy(rows[:, 0]) == approx(NORMAL_ENTROPY + math.log(10), abs=0.05)
    counts = rng.poisson(2, N)
    imputed = np.append(counts, [counts.mean()] * strays)
    assert ds.entropy(imputed) == approx(ds.entropy(imputed, discrete=True), abs=0.03)
