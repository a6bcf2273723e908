"""The conditional test inside other libraries."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import depstat as ds
import depstat.causal
from depstat._inference.designs import study


def peer(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip(name)


@pytest.fixture
def chain(rng):
    a, b, c = rng.normal(size=(3, 600))
    b = a**2 + b
    return pd.DataFrame({"a": a, "b": b, "c": np.tanh(b) + c / 2})


def test_fits_are_kept_for_later_calls(chain, monkeypatch):
    expected = ds.dcov_test(chain.a, chain.c, given=chain.b).pvalue
    fits, smoother = [], study.Smoother
    monkeypatch.setattr(study, "Smoother", lambda *parts: fits.append(1) or smoother(*parts))
    tests = pickle.loads(pickle.dumps(depstat.causal.IndependenceTests(chain)))
    found = [tests.pvalue("a", "c", ["b"]), tests.pvalue("c", "a", ("b",))]
    assert (found, len(fits)) == (approx([expected] * 2, rel=0.01), 1)
    named = depstat.causal.IndependenceTests(chain.rename(columns={"b": "ac"}))
    assert named.pvalue("a", "c", "ac") == found[0]
    assert (tests("a", "c", ["b"]), tests("a", "c", [])) == (True, False)


def test_missing_values_are_refused(chain):
    with pytest.raises(ValueError, match="missing value"):
        depstat.causal.IndependenceTests(chain.where(chain > -2))


def test_causal_learn(chain):
    pc = peer("causallearn.search.ConstraintBased.PC").pc
    depstat.causal.register()
    graph = pc(chain.to_numpy(), 0.01, "depstat", show_progress=False).G.graph
    assert np.argwhere(np.triu(graph)).tolist() == [[0, 1], [1, 2]]


def test_dowhy(chain):
    refute = peer("dowhy.gcm.validation").refute_causal_structure
    graph, test = peer("networkx").DiGraph, depstat.causal.pvalue
    verdicts = [
        refute(graph(edges), chain, test, test, significance_level=0.01)[0].name
        for edges in ([("a", "b"), ("b", "c")], [("b", "a"), ("a", "c")])
    ]
    assert verdicts == ["NOT_REJECTED", "REJECTED"]


def test_pgmpy(chain):
    search = peer("pgmpy.causal_discovery").PC
    tests = depstat.causal.IndependenceTests(chain)
    found = search(ci_test=tests, show_progress=False, n_jobs=1).fit(chain).causal_graph_
    assert {"".join(sorted(edge)) for edge in found.edges()} == {"ab", "bc"}
