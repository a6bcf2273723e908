"""Columns of text that read_csv makes of numbers with a word among them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import depstat as ds

CALLS = [
    lambda X: ds.screen(X, np.arange(12)),
    lambda X: ds.screen(np.arange(12), X["b"]),
    lambda X: ds.pairwise(X),
    lambda X: ds.pairwise(np.arange(12), X),
    lambda X: ds.network(X, top_k=1),
    lambda X: ds.compare_groups(X[["b"]], [0, 1] * 6),
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("word", ["oops", "<0.5", "?"])
def test_a_stray_word_is_named(call, library, word):
    text = "a,b\n" + "".join(f"{k},{word if k == 3 else k / 4}\n" for k in range(12))
    with pytest.raises(ValueError, match="among numbers, at row 3") as error:
        call(library.read_csv(io.StringIO(text)))
    assert repr(word) in str(error.value)


def test_labels_that_are_meant_stay_labels(rng):
    y, words = rng.normal(size=12), ["1", "2", "X"] * 4
    expected = ds.dcor(words, y)
    for labels in (
        pd.Series(words, dtype="category"),
        pl.DataFrame({"a": words}, schema={"a": pl.Categorical}),
        ["1", "2", "3"] * 4,
        ["a", "b", "3"] * 4,
    ):
        assert_allclose(ds.screen(labels, y).statistic, expected)
        assert_allclose(ds.screen(y, labels).statistic, expected)
    assert_allclose(ds.screen(words, y, discrete=(True, False)).statistic, expected)
    assert len(ds.compare_groups(y, words)) == 3
    ordered = pl.Series(words, dtype=pl.Enum(["1", "2", "X"]))
    assert_allclose(ds.screen(ordered, y).statistic, ds.dcor([0, 1, 2] * 4, y))
