"""Feature selection inside scikit-learn."""

import importlib
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import sparse
from sklearn.feature_selection import SelectFdr, SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

import depstat as ds
from depstat import reference
from depstat.sklearn import (
    SureIndependenceScreening,
    dcor_classif,
    dcor_regression,
    dcov_test_classif,
    dcov_test_regression,
)

SELECTORS = [
    SureIndependenceScreening(task, forward=forward)
    for task in ("classification", "regression")
    for forward in (False, True)
]
TABLES = [np.asarray, sparse.csr_array, sparse.csc_matrix, pd.DataFrame, pl.DataFrame]


def forward(X, y, task="regression", **options):
    return SureIndependenceScreening(task, forward=True, **options).fit(X, y)


@estimator_checks.parametrize_with_checks(SELECTORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_checks_of_feature_names(check):
    check("selector", SureIndependenceScreening("regression", k=2))


@pytest.mark.parametrize("table", TABLES)
def test_scores_of_classes_and_of_quantities(rng, table):
    X, y = rng.poisson(0.5, (60, 5)).astype(float), rng.integers(4, size=60)
    for score, target in (dcor_classif, np.eye(4)[y]), (dcor_regression, y):
        expected = [reference.dcor(column, target) for column in X.T]
        assert score(table(X), y) == approx(expected)
        assert SelectKBest(score, k=2).fit(table(X), y).scores_ == approx(expected)


def test_the_coding_of_classes_does_not_matter(rng):
    X, y = rng.normal(size=(60, 5)), rng.integers(3, size=60)
    for codes in [5, 900, -1], [2.0, 0.0, 1.0], ["b", "a", "c"]:
        labels = np.array(codes)[y]
        for given in labels, list(labels), pd.Series(labels, dtype="category"), labels[:, None]:
            assert dcor_classif(X, given) == approx(dcor_classif(X, y))
        assert list(forward(X, labels, "classification").order_) == list(
            forward(X, y, "classification").order_
        )
    assert dcor_classif(X, y, measure="cka") == approx(
        [ds.cka(column, y.astype(str)) for column in X.T]
    )


def test_a_target_of_the_wrong_kind_is_refused(rng):
    X = rng.normal(size=(20, 3))
    with pytest.raises(ValueError, match="continuous"):
        dcor_classif(X, X[:, 0])
    with pytest.raises(ValueError, match="strings"):
        dcor_regression(X, ["a", "b"] * 10)
    with pytest.raises(ValueError, match="could not convert string"):
        dcor_regression(X, pd.Series(["a", "b"] * 10))
    with pytest.raises(ValueError, match="NaN"):
        dcor_classif(X, [0, np.nan] * 10)


@pytest.mark.parametrize("call", [dcor_regression, forward])
def test_indexes_that_disagree_are_refused(rng, call):
    X = pd.DataFrame(rng.normal(size=(20, 3)))
    with pytest.raises(ValueError, match="different indexes"):
        call(X, X[0][::-1])


@pytest.mark.parametrize("score", [dcov_test_classif, dcov_test_regression])
def test_p_values_serve_select_fdr(rng, score):
    X = rng.normal(size=(300, 40))
    y = (np.abs(X[:, [3, 8]]) > 0.7).sum(axis=1)
    assert list(SelectFdr(score, alpha=1e-4).fit(X, y).get_support(indices=True)) == [3, 8]
    target = y if score is dcov_test_regression else y.astype(str)
    assert list(score(X, y, rng=0)[1]) == list(ds.screen(X, target, pvalues=True, rng=0).pvalue)


def test_how_many_are_kept(rng):
    X = rng.normal(size=(100, 60))
    y = X[:, 7] ** 2
    selector = SureIndependenceScreening("regression").fit(X, y)
    assert list(selector.order_) == list(ds.screen(X, y).top(21).columns)
    assert selector.order_scores_ == approx(selector.scores_[selector.order_])
    assert np.array_equal(selector.transform(X), X[:, np.sort(selector.order_)])
    assert selector.set_params(k=99).fit(X, y).get_support().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "auto"}, "task must be one of"),
        ({"k": 0}, "k must be at least 1"),
        ({"k": 0.5}, "k must be an integer"),
        ({"k": 3, "n_candidates": 2}, "n_candidates must be at least 3"),
        ({"forward": "yes"}, "forward must be True or False"),
    ],
)
def test_bad_options(rng, options, message):
    selector = SureIndependenceScreening("regression").set_params(**options)
    with pytest.raises((TypeError, ValueError), match=message):
        selector.fit(rng.normal(size=(20, 5)), rng.normal(size=20))


def test_a_pipeline_keeps_names_and_can_be_searched(rng):
    X = pd.DataFrame(rng.normal(size=(150, 30))).add_prefix("gene")
    y = np.where(X.gene4.abs() > 0.7, "case", "control")
    pipeline = make_pipeline(
        SureIndependenceScreening("classification"), DecisionTreeClassifier(random_state=0)
    ).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"sureindependencescreening__k": [1, 5]}, cv=3).fit(X, y)
    assert search.best_score_ > 0.9
    assert "gene4" in search.best_estimator_[-1].feature_names_in_


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_forward_selection_follows_the_definition(rng, table, task):
    # Skewed to the right, as the selector turns its columns.
    X = rng.geometric(rng.uniform(0.1, 0.5, 12), (50, 12))
    y = X[:, :3].sum(axis=1) % 3
    target = y if task == "regression" else y.astype(str)
    chosen, scores = [], []
    for _ in range(6):
        given = X[:, chosen] if chosen else None
        gains = ds.screen(X, target, measure="dcor2_unbiased", given=given).statistic
        gains[chosen] = -np.inf
        chosen.append(gains.argmax())
        scores.append(gains.max())
    selector = forward(table(X), y, task, k=6)
    assert (list(selector.order_), list(selector.order_scores_)) == (
        chosen,
        approx(scores, abs=1e-4),
    )


def test_forward_selection_ignores_units(rng):
    X = rng.integers(100, size=(80, 10))
    y = X[:, :4].sum(axis=1)
    expected = list(forward(X, y).order_)
    for changed in (X + 1e6) * np.geomspace(1e-200, 1e200, 10), -X.astype(np.int8), X + 2**62:
        assert list(forward(changed, y).order_) == expected


def test_forward_selection_passes_over_copies_and_constants(rng):
    X = rng.normal(size=(200, 8))
    y = 2 * X[:, 1] + X[:, 5]
    X[:, 0], X[:, 2] = 0.1, 3 * X[:, 1]
    assert set(SureIndependenceScreening("regression", k=2).fit(X, y).order_) == {1, 2}
    order = forward(X, y).order_
    assert (order[0] in (1, 2), order[1], order[-1]) == (True, 5, 0)
    assert list(forward(X, y, k=2, n_candidates=2).order_) == list(order[:2])
    assert list(forward(np.ones((9, 3)), y[:9]).order_scores_) == [0, 0, 0]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    "convert",
    [np.copy, lambda x: 32 - 1.8 * x, lambda x: 10**x, lambda x: np.round(2.54 * x, 2)],
    ids=["same", "linear", "logarithmic", "rounded"],
)
def test_forward_selection_takes_noise_before_any_copy(rng, table, convert):
    Z = rng.normal(size=(200, 10))
    X = np.hstack([Z, convert(Z), convert(Z)])
    order = forward(table(X), Z[:, :5].sum(axis=1), k=30).order_
    assert set(order[:5] % 10) == set(range(5))
    assert set(order[:10] % 10) == set(range(10))
    assert set(order) == set(range(30))


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.3, 0.5])
def test_forward_selection_finds_five_signals_among_their_near_copies(rng, noise):
    found = []
    for _ in range(10):
        Z = rng.normal(size=(200, 5))
        X = np.hstack([np.repeat(Z, 10, axis=1), np.zeros((200, 50))])
        X += noise * rng.normal(size=X.shape)
        order = forward(X, Z.sum(axis=1) + 0.5 * rng.normal(size=200), k=5).order_
        found.append(len(set(order[order < 50] // 10)))
    assert np.mean(found) >= 4.5


def test_forward_selection_keeps_a_correlated_feature_that_matters(rng):
    X = rng.normal(size=(300, 30))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    assert set(forward(X, X[:, 0] + X[:, 1], k=2).order_) == {0, 1}


def test_prostate(data_folder):
    men = pd.read_csv(data_folder / "prostate/prostate.csv").query("train")
    selector = forward(men.drop(columns=["lpsa", "train"]), men.lpsa, k=5)
    names = selector.feature_names_in_[selector.order_]
    assert list(names[:3]) == ["lcavol", "lweight", "svi"]
    # R: energy::bcdcor
    assert selector.order_scores_[0] == approx(0.4400859459, abs=1e-9)


def test_prostate_by_partial_dcor(data_folder):
    men = pd.read_csv(data_folder / "prostate/prostate.csv").query("train")
    X = men.drop(columns=["lpsa", "train"])
    selector = SureIndependenceScreening("regression", k=5, forward="partial").fit(X, men.lpsa)
    assert list(X.columns[selector.order_]) == ["lcavol", "lweight", "svi", "gleason", "lbph"]
    # R: energy::bcdcor, then energy::pdcor
    expected = [0.4400859459, 0.2244342258, 0.198342247, 0.1551545527, 0.03259838545]
    assert selector.order_scores_ == approx(expected, abs=1e-9)


def test_partial_selection_passes_over_noisy_repeats(rng):
    Z = rng.normal(size=(200, 5))
    X = np.repeat(Z, 10, axis=1) + 0.3 * rng.normal(size=(200, 50))
    selector = SureIndependenceScreening("regression", k=5, forward="partial")
    first, second, *_ = order = selector.fit(X, y := Z.sum(axis=1)).order_
    assert len(set(order // 10)) == 5
    assert selector.order_scores_[1] == approx(ds.partial_dcor(X[:, second], y, X[:, first]))


def test_forward_selection_finds_a_feature_that_is_independent_of_y_alone(rng):
    X = rng.normal(size=(200, 40)) + rng.normal(size=(200, 1))
    y = X[:, :3].sum(axis=1) - 1.5 * X[:, 3] + rng.normal(size=200)
    assert set(forward(X, y, k=4).order_) == {0, 1, 2, 3}


def test_without_scikit_learn_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.utils.validation", None)
    monkeypatch.delitem(sys.modules, "depstat.sklearn")
    with pytest.raises(ModuleNotFoundError, match=r"\[sklearn\]"):
        importlib.import_module("depstat.sklearn")


def test_score_functions_can_omit_missing_values(rng):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    X[4, 1] = np.nan
    expected = [ds.dcor(x, y, nan_policy="omit") for x in X.T]
    np.testing.assert_allclose(dcor_regression(X, y, nan_policy="omit", adjusted=False), expected)
    X[:, 0] += y
    X[4:, 1] = np.nan
    assert dcor_regression(X, y, nan_policy="omit").argmax() == 0
    with pytest.raises(ValueError, match="NaN"):
        dcor_regression(X, y)
