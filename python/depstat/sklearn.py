"""Feature selection for scikit-learn.

Integers can be classes or quantities, and the two give different scores. So the caller always says
which: by the score function's name, or by the selector's `task`.
"""

import math
from typing import Any, Literal

import numpy as np

from ._inputs.alignment import check_paired
from ._inputs.convert import as_sample
from ._runtime.extras import require
from ._runtime.options import (
    Array,
    Data,
    Doubles,
    NanPolicy,
    check_choice,
    check_count,
    check_flag,
    omits_nan,
)
from ._screening.forward_selection import select_forward
from ._screening.screen import screen

__all__ = [
    "SureIndependenceScreening",
    "dcor_classif",
    "dcor_regression",
    "dcov_test_classif",
    "dcov_test_regression",
]

_validation = require("sklearn.utils.validation", "sklearn")
_multiclass = require("sklearn.utils.multiclass", "sklearn")
_Estimator: Any = require("sklearn.base", "sklearn").BaseEstimator
_Selector: Any = require("sklearn.feature_selection", "sklearn").SelectorMixin

_ACCEPTED = {"accept_sparse": ["csc", "csr"], "multi_output": True}


def _check_indexes(X: Data, y: Data) -> None:
    # scikit-learn's own checks drop them unread.
    if hasattr(X, "iloc") and hasattr(y, "iloc"):
        check_paired([as_sample(X.take([0], axis=X.ndim - 1), "X"), as_sample(y, "y")])


def _target(y: Array, task: str) -> Array:
    """`y` as depstat reads it: text for classes, and otherwise numbers."""
    y = y.toarray() if hasattr(y, "toarray") else y
    if task == "regression":
        return np.asarray(_validation.check_array(y, ensure_2d=False, input_name="y"))
    _multiclass.check_classification_targets(y)
    return np.unique(y, return_inverse=True)[1].reshape(y.shape).astype(str)


def _screen(X: Data, y: Data, task: str, **options: Any) -> Any:
    _check_indexes(X, y)
    omit = options.get("nan_policy") == "omit"
    X, y = _validation.check_X_y(X, y, ensure_all_finite="allow-nan" if omit else True, **_ACCEPTED)
    # A selector ranks the scores as they are, and these options let rows and levels vary.
    options.setdefault("adjusted", omit or bool(np.ravel(options.get("discrete", False))[0]))
    return screen(X, _target(y, task), **options)


def dcor_classif(X: Data, y: Data, **options: Any) -> Doubles:
    """Each column's distance correlation with the classes `y`, for `SelectKBest` and the like.

    `X` is dense, sparse or a data frame. `options` go to `depstat.screen`.

    >>> dcor_classif([[0, 1], [0, 2], [1, 1], [1, 2]], [7, 7, 3, 3]).round(6)
    array([1., 0.])
    """
    return np.asarray(_screen(X, y, "classification", **options).statistic)


def dcor_regression(X: Data, y: Data, **options: Any) -> Doubles:
    """As `dcor_classif`, for a `y` of numbers."""
    return np.asarray(_screen(X, y, "regression", **options).statistic)


def dcov_test_classif(X: Data, y: Data, **options: Any) -> tuple[Doubles, Doubles]:
    """The scores of `dcor_classif` and their p-values, for `SelectFdr` and the like."""
    result = _screen(X, y, "classification", pvalues=True, **options)
    return result.statistic, result.pvalue


def dcov_test_regression(X: Data, y: Data, **options: Any) -> tuple[Doubles, Doubles]:
    """The scores of `dcor_regression` and their p-values, for `SelectFdr` and the like."""
    result = _screen(X, y, "regression", pvalues=True, **options)
    return result.statistic, result.pvalue


class SureIndependenceScreening(_Selector, _Estimator):  # type: ignore[misc]
    """Keep the features with the largest distance correlation with the target.

    Parameters
    ----------
    task : {"classification", "regression"}
        Whether `y` holds classes or quantities.
    k : int, optional
        How many features to keep, at most. The default is n / log n for n rows, rounded down.
    forward : bool or "partial"
        Choose one at a time, by `depstat.screen` given those already chosen, or the first 20 of
        them; with "partial", by `depstat.partial_dcor`. A copy or near-copy of one comes last.
    n_candidates : int, optional
        How many of the best-scoring features forward selection chooses from, not counting copies.
        The default is 500 or twice `k`, whichever is more.
    nan_policy : {"raise", "omit"}
        With "omit", each feature is scored on the rows that it has, adjusted for chance.
    n_threads : int, optional

    Attributes
    ----------
    scores_ : ndarray
        Each feature's distance correlation with the target.
    order_ : ndarray
        The positions of the kept features, in the order of choosing. `transform` keeps the
        order of the table.
    order_scores_ : ndarray
        The score of each, or with `forward` its conditional score given those before it.
    n_features_in_ : int
    feature_names_in_ : ndarray
        If `X` had names.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 1000))
    >>> selector = SureIndependenceScreening("regression").fit(X, X[:, 7] ** 2)
    >>> selector.transform(X).shape, selector.order_[:1]
    ((200, 37), array([7]))
    """

    def __init__(
        self,
        task: Literal["classification", "regression"],
        *,
        k: int | None = None,
        forward: bool | Literal["partial"] = False,
        n_candidates: int | None = None,
        nan_policy: NanPolicy = "raise",
        n_threads: int | None = None,
    ) -> None:
        self.task = task
        self.k = k
        self.forward = forward
        self.n_candidates = n_candidates
        self.nan_policy = nan_policy
        self.n_threads = n_threads

    def fit(self, X: Data, y: Data) -> "SureIndependenceScreening":
        """Score the features, and choose among them. `X` is dense, sparse or a data frame."""
        task = check_choice("task", self.task, ("classification", "regression"))
        if (partial := isinstance(self.forward, str)) and self.forward != "partial":
            raise TypeError(f"forward must be True or False, or 'partial', not {self.forward!r}")
        forward = partial or check_flag("forward", self.forward)
        if (omit := omits_nan(self.nan_policy)) and forward:
            raise ValueError("forward selection needs every value; impute those that are missing")
        _check_indexes(X, y)
        finite = "allow-nan" if omit else True
        X, y = _validation.validate_data(
            self,
            X,
            y,
            ensure_min_samples=4 if forward else 2,
            ensure_all_finite=finite,
            **_ACCEPTED,
        )
        n, width = X.shape
        k = min(int(n / math.log(n)) if self.k is None else check_count("k", self.k), width)
        pool = max(500, 2 * k) if self.n_candidates is None else self.n_candidates
        pool = check_count("n_candidates", pool, least=k)
        y = _target(y, task)
        result = screen(X, y, nan_policy=self.nan_policy, adjusted=omit, n_threads=self.n_threads)
        best = result.top(width if forward else k)
        order, scores = best.columns, best.statistic
        if forward:
            order, scores = select_forward(X, y, order, pool, k, self.n_threads, partial=partial)
        self.scores_, self.order_, self.order_scores_ = result.statistic, order, scores
        return self

    def _get_support_mask(self) -> Array:
        _validation.check_is_fitted(self, "order_")
        return np.isin(np.arange(len(self.scores_)), self.order_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
