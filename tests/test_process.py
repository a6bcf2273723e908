"""Living in a process: builds, imports, signals, forks, threads and memory."""

import ast
import doctest
import importlib
import os
import pkgutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import depstat as ds
from examples import related

CONFIG = ds.show_config("dicts")
ROOT = Path(__file__).parent.parent


def run_python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_script(script, **environment):
    prelude = "import numpy as np, depstat as ds; rng = np.random.default_rng(0)\n"
    return run_python("-c", prelude + textwrap.dedent(script), **environment)


@pytest.mark.parametrize(
    "name", [n for n in CONFIG["available"].split(", ") if n != CONFIG["instruction_set"]]
)
def test_the_other_instruction_sets(name):
    assert f"instruction set  {name}" in run_script("ds.show_config()", DEPSTAT_ISA=name)
    files = [
        ROOT / "tests" / file
        for file in (
            "test_engines.py",
            "test_wide_rows.py",
            "test_accuracy.py",
            "test_pairwise.py",
            "test_gwas_covariates.py",
            "test_gwas_dosages.py",
            "test_gwas_mixed.py::test_panel_products",
        )
    ]
    run_python(
        "-m",
        "pytest",
        "-q",
        "-x",
        "-k",
        # Simulations of error rates are slow, and do not depend on the instruction set.
        "not (null_cases or each_entry or discovery or bury or found_among or rare_dos) or dcor2",
        *files,
        DEPSTAT_ISA=name,
    )


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match="cannot run its 'sparc' build"):
        run_script("", DEPSTAT_ISA="sparc")


def test_import_loads_no_other_package():
    script = """
        import sys, numpy
        before = set(sys.modules)
        import depstat
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert set(run_python("-c", textwrap.dedent(script)).split()) - {"numpy"} == {"depstat"}


def test_scans_are_imported_on_first_use():
    script = """
        import sys
        print("depstat._gwas" in sys.modules, "gwas" in dir(ds), hasattr(ds, "gwass"))
        print(ds.gwas.__module__, sys.modules["depstat._gwas.result"].GwasResult.__module__)
    """
    assert run_script(script).split() == ["False", "True", "False", "depstat", "depstat"]


@pytest.mark.parametrize(
    "call",
    [
        "ds.dcor(x, x)",
        "ds.mmd2(x, x, n_threads=1)",
        "ds.screen(x, x)",
        "ds.pairwise(x, measure='cka')",
        "ds.network(x.reshape(400, -1)[:, :30_000], top_k=1)",
        "ds.dcov_test(x[:2000], x[:2000], method='permutation', n_resamples=10**7)",
        "ds.mutual_information(x[:400_000], x[:400_000])",
        "ds.dcor(x, x, metric=lambda a, b: (a[:, :1] - b[:, 0]) ** 2)",
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_long(call):
    """The delay itself is measured by benchmarks/resources.py."""
    script = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = rng.random((2_000_000, 20), dtype=np.float32)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("stopped", round(ds.dcor(x[:999], x[:999]), 9))
    """
    assert run_script(script).split() == ["stopped", "1.0"]


def test_use_after_fork():
    script = """
        import multiprocessing
        x = rng.normal(size=(1500, 2))
        def work(_):
            return ds.dcor(x, x**2, n_threads=2)
        before = work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(work, range(4)).get(60) == [before] * 4, work(0) == before)
    """
    assert run_script(script).split() == ["True", "True"]


def test_several_python_threads(rng):
    jobs = [related(rng, n, d, d) for n, d in [(1000, 3), (50_000, 1), (100, 1), (600, 20)] * 6]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: ds.dcor(*job), jobs)) == [ds.dcor(*job) for job in jobs]


def test_the_gil_is_released(rng):
    x, y = related(rng, 30_000, 2, 2)
    finished = []
    worker = threading.Thread(target=lambda: finished.append(ds.dcor(x, y, n_threads=1)))
    interval = sys.getswitchinterval()
    # With no forced switches, this thread runs again only when the worker lets go of the GIL.
    sys.setswitchinterval(1000)
    try:
        worker.start()
        overlapped = not finished
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert overlapped


@pytest.mark.skipif(not CONFIG["openmp"], reason="built without OpenMP")
def test_threadpoolctl_sets_the_default():
    with threadpoolctl.threadpool_limits(3, user_api="openmp"):
        assert ds.show_config("dicts")["threads"] == 3
    assert ds.dcor(np.arange(9e4), np.arange(9e4), n_threads=10**9) == pytest.approx(1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("data", "call"),
    [
        ("rng.integers(3, size=(2000, 20_000), dtype=np.int8)", "ds.screen(X, X[:, 0])"),
        ("rng.random((10_000, 2000), dtype=np.float32).T", "ds.screen(X, X[:, 0])"),
        ("rng.random((6000, 2))", "ds.hsic_test(X, X), ds.dcov_test(X, X, method='permutation')"),
        ("rng.random((20_000, 5))", "ds.dcor(X, X), ds.mmd2(X, X), ds.joint_hsic(X, X, X)"),
    ],
)
def test_no_copy_of_a_table_and_no_matrix_of_pairs(data, call):
    script = f"""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        X = {data}
        before = peak()
        {call}
        print(peak() - before)
    """
    assert int(run_script(script, OMP_NUM_THREADS="2")) < 40_000  # kB


def test_the_demo_finds_what_regression_misses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(ROOT / "docs/demo.py")
    scan = pd.read_csv("build/demo/height.tsv", sep="\t", index_col="ID")
    assert scan.EFFECT[scan.P < 5e-8].to_dict() == {
        "additive_locus": "additive",
        "recessive_locus": "dominance",
        "spread_locus": "spread",
    }
    assert set(scan.index[scan.P_ADD < 5e-8]) == {"additive_locus"}
    assert Path("build/demo/height.png").stat().st_size > 10_000


def test_docstring_examples():
    """From the source, since doctest's own search passes over objects that name another module."""
    parser, runner, written = doctest.DocTestParser(), doctest.DocTestRunner(), 0
    for found in pkgutil.walk_packages(ds.__path__, "depstat."):
        if found.name.startswith(("depstat._core", "depstat._cpu")):
            continue
        module = importlib.import_module(found.name)
        source = Path(module.__file__).read_text()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                text, names = ast.get_docstring(node) or "", vars(module).copy()
                runner.run(parser.get_doctest(text, names, found.name, None, None))
    for file in Path(ds.__file__).parent.rglob("*.py"):
        written += file.read_text().count(">>> ")
    assert runner.tries == written > 0
    assert runner.failures == 0
