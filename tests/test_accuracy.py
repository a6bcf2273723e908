"""Types, layouts, offsets, scales and outliers must not cost digits."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from pytest import approx

import depstat as ds
from depstat import reference as ref
from examples import DCOR2_U, DCOR2_V, X, Y, related

all_algorithms = pytest.mark.parametrize("algorithm", ["auto", "sorted", "pairs"])
both_forms = pytest.mark.parametrize("unbiased", [False, True], ids=["V", "U"])


def exact_dcor2_u(x, y, exponent=1, manhattan=False):
    """In 150 digits, for outliers beyond the reach of the reference."""
    with localcontext() as context:
        context.prec = 150

        def centred(table, power):
            rows = np.frompyfunc(Decimal, 1, 1)(table.reshape(len(table), -1))
            gaps = abs(rows[:, None] - rows)
            d = gaps.sum(axis=2) if manhattan else (gaps * gaps).sum(axis=2) ** (Decimal(power) / 2)
            n = len(d)
            d = d - (d.sum(axis=0) + d.sum(axis=1)[:, None]) / (n - 2) + d.sum() / (n - 1) / (n - 2)
            return d[~np.eye(n, dtype=bool)]

        a, b = centred(x, exponent), centred(y, exponent)
        return float(a @ b / ((a @ a) * (b @ b)).sqrt())


@all_algorithms
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "dtype",
    ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", "M8[s]", "m8[ns]"],
)
def test_types_and_byte_orders(dtype, order, algorithm):
    x, y = X.astype(order + dtype), Y.astype(order + dtype)
    assert ds.dcor2(x, y, algorithm=algorithm) == approx(DCOR2_V, abs=1e-14)
    assert ds.dcov2(x, y, algorithm=algorithm, unbiased=True) == approx(44 / 9, abs=1e-13)


@all_algorithms
@pytest.mark.parametrize(
    "x",
    [
        X + 1e15,
        X + 2**62,
        X - 2**62,
        X.astype(np.uint64) + np.uint64(2**64 - 16),
        (X - 8) * 2**60,
        (X + 1_700_000_000_000_000_000).astype("M8[ns]"),
        X * 5e-324,
        (X - 7.5) * 2.3e307,
        [int(v) + 2**63 for v in X],
    ],
    ids=range(9),
)
def test_the_ends_of_each_type(x, algorithm):
    assert ds.dcor2(x, Y, algorithm=algorithm) == approx(DCOR2_V, abs=1e-14)
    assert ds.dcor2(x, Y, algorithm=algorithm, unbiased=True) == approx(DCOR2_U, abs=1e-14)


def test_samples_of_different_integer_types_keep_their_digits():
    a, b = np.int64([2**62, 2**62 + 1]), np.uint64([2**62 + 2, 2**62 + 5])
    assert ds.energy_distance(a, b) == ds.energy_distance([0, 1], [2, 5])


@both_forms
@pytest.mark.parametrize("d", [1, 3, 20])
@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e15), (1, -1e15)])
def test_scales_and_offsets(rng, scale, offset, d, unbiased):
    x, y = (np.round(100 * v) for v in related(rng, 90, d, d))
    moved = x * scale + offset, y * scale + offset
    for metric in ("euclidean", "manhattan", ds.Euclidean(0.5), ds.Euclidean(2)):
        expected = ds.dcor2(x, y, metric=metric, unbiased=unbiased)
        assert ds.dcor2(*moved, metric=metric, unbiased=unbiased) == approx(expected, abs=1e-13)
    for kernel in ("gaussian", "laplace"):
        for statistic in (ds.hsic, ds.mmd2):
            expected = statistic(x, y, kernel=kernel, unbiased=unbiased)
            assert statistic(*moved, kernel=kernel, unbiased=unbiased) == approx(
                expected, abs=1e-13
            )
    assert ds.dcov(*moved) == approx(scale * ds.dcov(x, y), rel=1e-13, abs=0)
    assert ds.energy_distance(*moved) == approx(scale * ds.energy_distance(x, y), rel=1e-12, abs=0)


def test_a_square_beyond_float64_is_an_error():
    with pytest.raises(OverflowError, match="too large"):
        ds.dcov2(X * 1e200, Y * 1e200)


@pytest.mark.parametrize("d", [1, 4])
def test_strides_change_no_bit(rng, d):
    x, y = related(rng, 300, d, d)
    expected = ds.dcor(x, y)
    records = np.zeros(x.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = x
    layouts = [
        np.asfortranarray(x),
        np.repeat(x, 2, axis=0)[::2],
        x[::-1, ::-1].copy()[::-1, ::-1],
        records["value"],
    ]
    assert [ds.dcor(layout, y) for layout in layouts] == [expected] * 4
    assert ds.dcor(np.broadcast_to(x[0], x.shape), y) == 0


def test_one_far_row_among_700(rng):
    x, y = related(rng, 700, 3, 3)
    x[13] = 1e7
    assert ds.dcor2(x, y, unbiased=True) == approx(ref.dcor2(x, y, unbiased=True), abs=1e-12)
    assert ds.dcor2(x, y) == approx(ref.dcor2(x, y), abs=1e-12)


@pytest.mark.parametrize("far", [1e3, 1e9, 1e15, 1e38])
@pytest.mark.parametrize("exponent", [0.5, 1, 2])
@pytest.mark.parametrize("d", [1, 3, 16])
def test_outliers_in_the_u_form(rng, d, exponent, far):
    x, y = related(rng, 12, d, 1)
    x[3, 0] = far
    for second in (0, -far, far / 1e2):
        x[8, 0] = second
        value = ds.dcor2(x, y, metric=ds.Euclidean(exponent), unbiased=True)
        assert value == approx(exact_dcor2_u(x, y, exponent), abs=1e-10), second


@all_algorithms
def test_wild_values_in_one_column(rng, algorithm):
    for x in (rng.normal(size=30), rng.integers(3, size=30).astype(float)):
        y = x + rng.normal(size=30)
        x[4], x[9], y[4] = 1e30, -1e25, -1e20
        assert ds.dcor2(x, y, unbiased=True, algorithm=algorithm) == approx(
            exact_dcor2_u(x, y), abs=1e-12
        )


def test_wild_values_under_manhattan(rng):
    x, y = related(rng, 20, 3, 2)
    x[1, 0], x[2, 1], x[3, 1] = 1e20, -1e30, 1e9
    value = ds.dcor2(x, y, metric="manhattan", unbiased=True)
    assert value == approx(exact_dcor2_u(x, y, manhattan=True), abs=1e-12)


def test_a_row_too_far_to_resolve_is_an_error(rng):
    x, y = related(rng, 20, 2, 2)
    x[0] = 1e300
    with pytest.raises(ValueError, match="farther out"):
        ds.dcor2(x, y, unbiased=True)


@pytest.mark.parametrize("d", [1, 2, 20])
@pytest.mark.parametrize("kernel", ["gaussian", "laplace"])
def test_a_bounded_kernel_ignores_how_far_an_outlier_is(rng, kernel, d):
    x, y = related(rng, 60, d, 1)
    x[0] = 1e4
    expected = ds.cka(x, y, kernel=kernel)
    x[0] = 1e200
    assert ds.cka(x, y, kernel=kernel) == approx(expected, abs=1e-12)


@both_forms
@pytest.mark.parametrize("bandwidth", [1e9, 1e200])
def test_very_wide_kernels_reach_their_limits(rng, bandwidth, unbiased):
    x, y = related(rng, 80, 2, 2)
    for kernel, limit in [(ds.Gaussian, ds.Euclidean(2)), (ds.Laplace, ds.Manhattan())]:
        value = ds.cka(x, y, kernel=kernel(bandwidth), unbiased=unbiased)
        assert value == approx(ds.dcor2(x, y, metric=limit, unbiased=unbiased), abs=1e-8)


@pytest.mark.parametrize("algorithm", ["auto", "pairs"])
def test_matrices_that_u_centre_to_zero(rng, algorithm):
    y = rng.normal(size=50)
    for x in (
        np.eye(50) * 0.3,
        np.eye(50)[0] * 0.3,
        np.eye(50)[:, [0, 0]],
        np.arange(50).astype(str),
    ):
        assert ds.dcor2(x, y, unbiased=True, algorithm=algorithm) == 0


def test_cancellation_in_a_given_matrix_is_noticed(rng):
    x, y = related(rng, 300, 2, 2)
    shifts = rng.integers(2**20, size=300)
    a, b = (np.round(1000 * ds.Euclidean()(v)) for v in (x, y))
    value = ds.dcor2(a + 1e3 * (shifts + shifts[:, None]), b, metric="precomputed")
    assert value == approx(ds.dcor2(a, b, metric="precomputed"), abs=1e-10)


@both_forms
def test_thousands_of_dimensions(rng, unbiased):
    x, y = related(rng, 40, 3000, 3000)
    assert ds.dcor2(x, y, unbiased=unbiased) == approx(
        ref.dcor2(x, y, unbiased=unbiased), abs=1e-12
    )


def test_small_exponents_see_tiny_differences(rng):
    x, y = 10 ** rng.uniform(-60, 0, size=100), rng.normal(size=100)
    expected = ref.dcor2(x, y, metric=lambda v: ref.euclidean(v, 0.1))
    assert ds.dcor2(x, y, metric=ds.Euclidean(0.1)) == approx(expected, abs=1e-12)


def test_v_forms_stay_in_range(rng):
    grid = np.stack(np.meshgrid(rng.normal(size=20), rng.normal(size=20)), axis=-1).reshape(-1, 2)
    for _ in range(50):
        x = rng.normal(size=(30, rng.integers(1, 3)))
        assert 1 - 1e-14 < ds.dcor(x, 3 * x + 1) <= 1
        rng.shuffle(grid)
        assert 0 <= ds.dcor2(*grid.T) < 1e-14
        assert 0 <= ds.energy_distance(x, x[::-1]) < 1e-14


@pytest.mark.parametrize("far", [1e4, 1e6, 1e9])
def test_the_linear_kernel_with_outliers_in_two_directions(rng, far):
    x, y = related(rng, 40, 2, 1)
    x[3, 0] = x[7, 1] = far
    value = ds.dcor2(x, y, metric=ds.Euclidean(2), unbiased=True)
    assert value == approx(exact_dcor2_u(x, y, 2), abs=1e-10)


@pytest.mark.parametrize(
    "kernel", [ds.Linear(), ds.Laplace(3), ds.Delta(), ds.Euclidean().to_kernel()], ids=repr
)
def test_one_dominant_weight(kernel):
    labels, weights = list("abcabc"), [1] + [1e-8] * 5
    expected = ref.cka(X, labels, kernel=(kernel, ref.delta), weights=weights)
    assert ds.cka(X, labels, kernel=kernel, weights=weights) == approx(expected, abs=1e-10)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("gap", [1e-3, 1e-6])
def test_partial_correlation_of_a_variable_close_to_the_third(rng, d, gap):
    z, y = rng.normal(size=(2, 300, d))
    x = 1000 * (z + gap * y)
    assert ds.partial_dcor(x, y, z) == approx(ref.partial_dcor(x, y, z), abs=1e-9)
    assert ds.partial_dcov(y, x, z) == approx(ref.partial_dcov(x, y, z), rel=1e-8)


def test_the_linear_kernel_of_a_long_and_a_short_row():
    assert ds.Linear()([1e9], [1e-9]) == approx(1, rel=1e-15)
