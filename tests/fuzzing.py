"""Seeded cases, and a small valid call of each public function."""

import os
import zlib
from functools import partial

import numpy as np

import depstat as ds


def cases(name, count):
    """A generator for each case. DEPSTAT_FUZZ multiplies their number."""
    for k in range(count * int(os.environ.get("DEPSTAT_FUZZ", 1))):
        print("case", k)  # The last line of a failure's output.
        yield np.random.default_rng([zlib.crc32(name.encode()), k])


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _calls():
    table = np.random.default_rng(0).normal(size=(16, 3))
    x, y, z = table.T
    distances = abs(x[:, None] - x)
    brief = {"n_resamples": 19, "rng": 0}
    groups = [
        ("dcov dcov2 dcor dcor2 hsic cka joint_hsic energy_distance mmd2", [x, y], {}),
        ("mutual_information kl_divergence witness", [x, y], {}),
        ("confidence_interval", [ds.dcor, x, y], {}),
        ("cross_dcor", [table.ravel(), table.T.ravel()], {"max_lag": 1}),
        ("permanova", [table, np.arange(16) % 2], brief),
        ("entropy pairwise", [table], {}),
        ("partial_dcov partial_dcor", [x, y, z], {}),
        ("double_center u_center distances_to_gram is_negative_type", [distances], {}),
        ("gram_to_distances", [np.exp(-distances)], {}),
        ("dcov_test hsic_test energy_test mmd_test", [x, y], brief),
        ("joint_hsic_test mutual_information_test", [x, y], brief),
        ("partial_dcov_test", [x, y, z], brief),
        ("screen", [table[:, 1:], x], {"pvalues": True, "rng": 0}),
        ("network", [table], {"top_k": 1}),
        ("compare_groups", [table, np.arange(16) % 2], {"reference": 0, "rng": 0}),
        ("gwas", [np.digitize(table[:, 1:], [-0.5, 0.5]), x], {}),
    ]
    return {
        name: partial(getattr(ds, name), *data, **options)
        for names, data, options in groups
        for name in names.split()
    }


def _model_call():
    rng = np.random.default_rng(0)
    G, chromosomes = rng.binomial(2, 0.5, (60, 1200)), np.arange(1200) // 600 + 1
    return partial(ds.fit_model, G, rng.normal(size=60), chromosomes=chromosomes)


CALLS = _calls()
#: With the one that is too slow to repeat a hundred times.
ALL_CALLS = CALLS | {"fit_model": _model_call()}
