"""Booleans, labels in several columns, and ordered categories."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from pytest import approx

import depstat as ds
from depstat._cli import main

GRADES = ["low", "middle", "unseen", "high", "extreme"]
PAIRED = [ds.dcov, ds.dcor2, ds.hsic, ds.cka]
POOLED = [ds.energy_distance, ds.mmd2]


def one_hot(codes):
    """Numbers whose rows lie apart by the root of the number of codes that differ."""
    return np.hstack([np.eye(column.max() + 1)[column] for column in codes.T]) / np.sqrt(2)


def joined(codes):
    return [str(row) for row in codes]


def categoricals(codes):
    return pd.DataFrame(codes).astype("category")


def ordered(ranks):
    return pd.Series(pd.Categorical.from_codes(ranks, GRADES, ordered=True))


def enum(ranks):
    return pl.Series([GRADES[k] if k >= 0 else None for k in ranks], dtype=pl.Enum(GRADES))


def draw_ranks(rng, n):
    return rng.choice([0, 1, 3, 4], n)


LABELS = {
    "text": lambda codes: np.char.add("level ", codes.astype(str)),
    "pandas": categoricals,
    "polars": lambda codes: pl.DataFrame(codes).cast(pl.String).cast(pl.Categorical),
}
BOOLEANS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "nullable": lambda flags: pd.DataFrame(flags, dtype="boolean"),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("container", BOOLEANS.values(), ids=BOOLEANS)
def test_boolean_matrices_are_zeros_and_ones(rng, container):
    x, y = rng.random((2, 500, 64)) < 0.5
    for statistic in PAIRED + POOLED:
        assert statistic(container(x), container(y)) == approx(statistic(1.0 * x, 1.0 * y))
    assert abs(ds.dcor2(container(x), container(y), unbiased=True)) < 0.02


@pytest.mark.parametrize("test", [ds.energy_test, ds.mmd_test])
@pytest.mark.parametrize("kind", ["booleans", "one-hot", "categoricals"])
def test_samples_whose_rows_all_differ_are_told_apart(rng, kind, test):
    if kind == "booleans":
        rows = rng.random((1000, 64)) < np.repeat([0.5, 0.1], 500)[:, None]
    else:
        shares = [0.2] * 5, [0.6] + [0.1] * 4
        rows = categoricals(np.vstack([rng.choice(5, (500, 20), p=p) for p in shares]))
        rows = pd.get_dummies(rows) if kind == "one-hot" else rows
    assert test(rows[:500], rows[500:], rng=0).pvalue < 1e-50


@pytest.mark.parametrize("container", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize(("n", "width"), [(9, 2), (201, 5), (1100, 6), (30, 300)])
def test_labels_lie_apart_as_their_indicators_do(rng, container, n, width):
    codes, y, z = rng.integers(4, size=(n, width)), *rng.normal(size=(2, n))
    x, numbers, weights = container(codes), one_hot(codes), rng.random(n)
    for statistic in PAIRED:
        assert statistic(x, y) == approx(statistic(numbers, y))
        assert statistic(x, y, weights=weights) == approx(statistic(numbers, y, weights=weights))
    for statistic in (ds.partial_dcor, ds.joint_hsic):
        assert statistic(y, z, x) == approx(statistic(y, z, numbers))
    for statistic in POOLED:
        expected = statistic(numbers[:4], numbers[4:], unbiased=True)
        assert statistic(x[:4], x[4:], unbiased=True) == approx(expected)


@pytest.mark.parametrize("test", [ds.dcov_test, ds.hsic_test])
@pytest.mark.parametrize("container", [categoricals, lambda codes: codes == 1])
def test_the_parity_of_two_columns_is_found(rng, container, test):
    codes = rng.integers(2, size=(300, 2))
    assert test(container(codes), codes.sum(axis=1) % 2, rng=0).pvalue < 1e-10


def test_memory_does_not_grow_with_the_levels(rng):
    x = categoricals(rng.integers(3000, size=(3000, 4)))
    tracemalloc.start()
    ds.hsic(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


@pytest.mark.parametrize(
    "container",
    [categoricals, lambda codes: codes == 1, lambda c: pd.concat(map(ordered, c.T), axis=1)],
)
def test_whole_rows_are_one_label_where_that_is_asked_for_or_meant(rng, container):
    codes, y, z = rng.integers(2, size=(80, 3)), *rng.normal(size=(2, 80))
    x, whole = container(codes), joined(codes)
    assert ds.dcov(x, y, metric=("discrete", None)) == approx(ds.dcov(whole, y))
    assert ds.mmd2(x[:30], x[30:], kernel="delta") == approx(ds.mmd2(whole[:30], whole[30:]))
    # Boolean matrices are numbers unless declared otherwise.
    flag = isinstance(x, np.ndarray)
    information = ds.mutual_information(x, y, discrete=(flag, False))
    assert information == approx(ds.mutual_information(whole, y))
    assert ds.entropy(x, discrete=flag) == approx(ds.entropy(whole))
    divergence = ds.kl_divergence(x[:20], x, discrete=flag)
    assert divergence == approx(ds.kl_divergence(whole[:20], whole))
    assert (
        ds.dcov_test(y, z, strata=x, rng=0).pvalue == ds.dcov_test(y, z, strata=whole, rng=0).pvalue
    )
    for discrete in (False, True):
        found = ds.screen(
            x, y, groups=[0] * 3, metric=("discrete", None), discrete=(discrete, False)
        )
        assert found.statistic == approx([ds.dcor(whole, y)])
    found = ds.screen(x, y, groups=[0] * 3, measure="mutual_information")
    assert found.statistic == approx([ds.mutual_information(whole, y)])
    assert ds.screen(y, x, measure="mutual_information").statistic == approx(found.statistic)


@pytest.mark.parametrize(("measure", "single"), [("dcor", ds.dcor), ("cka", ds.cka)])
def test_screens_of_several_columns_at_once(rng, measure, single):
    codes, X = rng.integers(3, size=(60, 24)), rng.normal(size=(60, 3))
    flags, groups = codes == 1, np.repeat([0, 1, 2], [20, 3, 1])
    for given, discrete, numbers in [
        (categoricals(codes), False, lambda part: one_hot(codes[:, part])),
        (pl.DataFrame(codes.astype(str)), False, lambda part: one_hot(codes[:, part])),
        (codes - 1 + 2**62, True, lambda part: one_hot(codes[:, part])),
        (flags, False, lambda part: 1.0 * flags[:, part]),
    ]:
        found = ds.screen(X, given, measure=measure, discrete=(False, discrete))
        assert found.statistic == approx([single(x, numbers(groups >= 0)) for x in X.T])
        expected = [single(numbers(groups == g), X) for g in range(3)]
        for table in [given, sp.csr_array(given)] if type(given) is np.ndarray else [given]:
            found = ds.screen(table, X, groups=groups, measure=measure, discrete=(discrete, False))
            assert found.statistic == approx(expected)


@pytest.mark.parametrize("measure", ["energy", "mmd2"])
def test_groups_of_rows_are_compared_column_by_column(rng, measure):
    codes, labels = rng.integers(3, size=(90, 30)), np.arange(90) % 3
    flags = codes == 1
    for given, numbers in [
        (categoricals(codes), one_hot(codes)),
        (flags, 1.0 * flags),
        (sp.csr_array(flags), 1.0 * flags),
    ]:
        for options in ({}, {"reference": 0, "rng": 0}):
            found, expected = (
                ds.compare_groups(X, labels, measure=measure, **options) for X in (given, numbers)
            )
            assert found.statistic == approx(expected.statistic)


@pytest.mark.parametrize("container", [ordered, enum])
def test_ordered_categories_are_their_ranks(rng, container):
    ranks, y = draw_ranks(rng, 70), rng.normal(size=70)
    x = container(ranks)
    for statistic in PAIRED:
        assert statistic(x, y) == approx(statistic(ranks, y))
    for statistic in POOLED:
        assert statistic(x[:30], x[30:]) == approx(statistic(ranks[:30], ranks[30:]))
    for kernel in ("linear", "laplace", ds.Euclidean().to_kernel()):
        expected = ds.joint_hsic(ranks, y, y**2, kernel=kernel)
        assert ds.joint_hsic(x, y, y**2, kernel=kernel) == approx(expected)
    assert ds.screen(y, x).statistic == approx([ds.dcor(ranks, y)])
    assert ds.screen(x, y).statistic == approx([ds.dcor(ranks, y)])
    assert ds.screen(x, y, discrete=(True, False)).statistic == approx([ds.dcor(list(x), y)])
    calls = rng.integers(3, size=70)
    assert ds.dcor(calls, x, metric="genotype") == ds.dcor(calls, ranks, metric=("genotype", None))
    ranks[5] = -1
    expected = ds.dcor(np.delete(ranks, 5), np.delete(y, 5))
    assert ds.dcor(container(ranks), y, nan_policy="omit") == approx(expected)
    assert ds.screen(container(ranks), y, nan_policy="omit").statistic == approx([expected])


def test_samples_share_an_order_only_if_theirs_agree():
    def sample(letters):
        return pd.Categorical(list(letters), list(letters), ordered=True)

    assert ds.energy_distance(sample("zyx"), sample("xwv")) == ds.energy_distance(
        [0, 1, 2], [2, 3, 4]
    )
    assert ds.energy_distance(sample("zyx"), ["x", "x"]) == ds.energy_distance([0, 1, 2], [2, 2])
    for other in ("xyw", "zw", "uv"):
        expected = ds.energy_distance(list("zyx"), list(other))
        assert ds.energy_distance(sample("zyx"), sample(other)) == approx(expected)


@pytest.mark.parametrize(("measure", "single"), [("dcor", ds.dcor), ("cka", ds.cka)])
def test_ordered_columns_beside_labels_and_booleans(rng, measure, single):
    ranks, codes, y = draw_ranks(rng, 250), rng.integers(3, size=(250, 2)), rng.normal(size=250)
    frame = pd.DataFrame(
        {"grade": ordered(ranks), "site": codes[:, 0].astype(str), "flag": codes[:, 1] == 1}
    )
    numbers = np.column_stack([ranks, one_hot(codes[:, :1]), frame.flag])
    assert single(frame, y) == approx(single(numbers, y))
    assert ds.mmd2(frame[:99], frame[99:]) == approx(ds.mmd2(numbers[:99], numbers[99:]))
    groups = {"all": list(frame), "grade": ["grade"], "two": ["grade", "flag"]}
    expected = [single(part, y) for part in (numbers, ranks, numbers[:, [0, -1]])]
    for table in (frame, frame.assign(age=y)):
        assert ds.screen(table, y, groups=groups, measure=measure).statistic == approx(expected)
        found = ds.screen(table, y, measure=measure).statistic[:3]
        assert found == approx([single(frame[name], y) for name in frame])
    signed = ds.pairwise(frame[["grade"]], -ranks, signed=True, measure=measure)
    assert signed.to_numpy() == approx(-1)


def command_statistic(path, *options):
    out = path.with_name("out.tsv")
    assert main(["test", str(path), *options, "--force", "-o", str(out)]) == 0
    return pd.read_csv(out, sep="\t").statistic[0]


@pytest.mark.parametrize("columns", [["p", "q"], ["p", "x"], ["p", "word"], ["word", "other"]])
@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_the_command_reads_booleans_and_labels_as_python_does(rng, tmp_path, write, columns):
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["x", "y"])
    frame["p"], frame["q"] = rng.random((2, 40)) < 0.5
    frame["word"], frame["other"] = rng.choice(list("abc"), (2, 40))
    getattr(frame, write)(path := tmp_path / f"data.{write[3:]}")
    expected = ds.dcov_test(frame[columns], frame.y).statistic
    assert command_statistic(path, "-x", *columns, "-y", "y") == approx(expected)


@pytest.mark.parametrize("writer", ["pandas", "polars", "anndata"])
def test_the_command_keeps_the_order_of_categories(rng, tmp_path, writer):
    ranks, y = draw_ranks(rng, 40), rng.normal(size=40)
    frame = pd.DataFrame({"grade": ordered(ranks), "y": y})
    path = tmp_path / ("data.h5ad" if writer == "anndata" else "data.parquet")
    if writer == "pandas":
        frame.to_parquet(path, row_group_size=7)
    elif writer == "polars":
        pl.DataFrame({"grade": enum(ranks), "y": y}).write_parquet(path)
    else:
        anndata.AnnData(np.ones((40, 1)), obs=frame.rename(index=str)).write_h5ad(path)
    expected = ds.dcov_test(ranks, y).statistic
    assert command_statistic(path, "-x", "grade", "-y", "y") == approx(expected)
