"""Long-lived and parallel use: steady memory, worker processes and pickles."""

import multiprocessing
import pickle
import sys
from dataclasses import fields, is_dataclass

import joblib
import numpy as np
import pytest
from numpy.testing import assert_equal

import depstat as ds
from fuzzing import ALL_CALLS, CALLS
from test_process import ROOT, run_script


def content(result):
    if isinstance(result, ds.MixedModel):
        return [(own.values, own.predictions.means) for own in result._entries.values()]
    if isinstance(result, ds.PermanovaResult):
        return result.to_dict(), result.principal_coordinates()
    if not is_dataclass(result):
        return result
    # A scan's pickle leaves its matrix of genotypes behind.
    names = [field.name for field in fields(result) if field.name != "_origin"]
    return {name: content(getattr(result, name)) for name in names}


def call(name):
    return CALLS[name]()


def assert_same_results(results):
    assert_equal([content(result) for result in results], [content(call(name)) for name in CALLS])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_every_function_in_multiprocessing(start):
    # The parent's threads exist by the time of the fork.
    ds.dcor(np.arange(9e4), np.arange(9e4), n_threads=2)
    with multiprocessing.get_context(start).Pool(2) as pool:
        assert_same_results(pool.map_async(call, CALLS).get(120))


def test_every_function_in_joblib():
    parallel = joblib.Parallel(2, idle_worker_timeout=1, timeout=120)
    assert_same_results(parallel(joblib.delayed(each)() for each in CALLS.values()))


def test_every_class_pickles(rng):
    x, y = rng.normal(size=(2, 200))
    objects = [*map(call, CALLS), CALLS["compare_groups"](reference=None), call("screen").top(1)]
    objects += [ds.dcov_test(x, y, method="spectral"), ds.Gaussian().fit(x), ds.Euclidean(0.5)]
    objects += [ds.Manhattan(), ds.Discrete(), ds.Genotype(), ds.Laplace(), ds.Linear(), ds.Delta()]
    objects += [ds.Gaussian(2).to_metric(), ds.Manhattan().to_kernel([1, 2]).to_metric()]
    objects += [ds.Euclidean().to_kernel(3), ds.Cosine(), ds.BrayCurtis(), ds.Jaccard()]
    objects += [ds.Gower().fit(x), ds.Polynomial(), ALL_CALLS["fit_model"]()]
    objects += [ds.gwas(np.digitize(x, [1, 2])[:, None], y, sets={"one": [0]})]
    for each in objects:
        copy = pickle.loads(data := pickle.dumps(each))
        assert b"depstat._" not in data
        assert repr(copy) == repr(each)
        assert_equal(content(copy), content(each))
    classes = {getattr(ds, name) for name in ds.__all__ if name[0].isupper()}
    assert classes - set(map(type, objects)) == {ds.Kernel, ds.Metric}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat():
    script = f"""
        import contextlib, gc, sys
        sys.path.append({str(ROOT / "tests")!r})
        from fuzzing import CALLS

        x = rng.normal(size=8)
        def refused():
            with contextlib.suppress(ValueError):
                ds.dcor(x, x, metric="genotype")
        quick = [CALLS[name] for name in ("dcor", "dcov2", "energy_distance", "u_center")]
        mixed = [*CALLS.values(), *[refused] * 10, *quick * 240]

        def after(rounds):
            for call in mixed * rounds:
                call()
            sys._clear_type_cache()  # It keeps names alive until it is full.
            gc.collect()
            resident = int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0])
            return np.array([resident, sys.getallocatedblocks()])
        before = after(5)
        print(100 * len(mixed), *after(100) - before)
    """
    calls, kilobytes, objects = map(int, run_script(script, OMP_NUM_THREADS="1").split())
    assert calls >= 100_000
    assert kilobytes < 1000
    assert objects < 100
