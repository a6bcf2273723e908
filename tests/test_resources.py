"""A container's limits, read from mock control files."""

import os
import resource

import numpy as np
import pytest
import threadpoolctl

import depstat as ds
from depstat._runtime import options, resources

V1 = "4:memory:/job\n3:cpuset:/other\n1:cpu,cpuacct:/job\n0::/\n"
V2 = "0::/pod/job\n"
needs_openmp = pytest.mark.skipif(not ds.show_config("dicts")["openmp"], reason="no OpenMP")


def forget():
    resources._processors.cache_clear()
    resources._memory.cache_clear()


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Makes this process seem to run in the given groups, on a host of 64 processors."""

    def enter(membership, files):
        named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (named | {"proc/self/cgroup": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    forget()
    with threadpoolctl.threadpool_limits(64, user_api="openmp"):
        yield enter
    forget()


def threads():
    return ds.show_config("dicts")["threads"]


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@needs_openmp
@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        (V2, {"pod/job/cpu.max": "250000 100000"}, 3),
        (V2, {"pod/job/cpu.max": "1000 100000"}, 1),
        (V2, {"pod/job/cpu.max": "800000 100000", "pod/cpu.max": "200000 50000"}, 4),
        (V2, {"pod/job/cpu.max": "max 100000", "pod/other/cpu.max": "1 1"}, 64),
        (V2, {"pod/job/cpu.max": "9900000 100000"}, 64),
        ("0::/my jobs/a:b", {"my jobs/a:b/cpu.max": "200000 100000"}, 2),
        (V1, v1_quota("cpu/job", 150_000) | v1_quota("cpu", -1), 2),
        (V1, v1_quota("cpu", 500_000), 5),
        (V1, v1_quota("cpu/job", -1) | v1_quota("cpu/other", 100_000), 64),
    ],
)
def test_the_quota_sets_the_default(container, membership, files, expected):
    container(membership, files)
    assert threads() == expected
    assert options.thread_count(None) == expected % 64


@needs_openmp
def test_a_choice_overrides_the_quota(container, monkeypatch):
    container(V2, {"pod/cpu.max": "200000 100000"})
    assert options.thread_count(5) == 5
    for limit in (1, 7):
        with threadpoolctl.threadpool_limits(limit, user_api="openmp"):
            assert threads() == limit
    assert threads() == 2
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert threads() == 64


@pytest.mark.usefixtures("container")
def test_a_system_without_control_groups():
    assert options.thread_count(None) == 0
    assert resources.result_room() > 10**8


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (V2, {"pod/job/memory.max": "max", "pod/memory.max": 16_000_000}),
        (
            V1,
            {
                "memory/job/memory.limit_in_bytes": 16_000_000,
                "memory/memory.limit_in_bytes": 2**63 - 4096,
            },
        ),
    ],
)
def test_a_result_must_fit_in_half_of_the_limit(container, rng, membership, files):
    container(membership, files)
    assert ds.pairwise(rng.random((5, 1000)), n_threads=1).shape == (1000, 1000)
    with pytest.raises(MemoryError, match="this process may use"):
        ds.pairwise(np.ones((5, 1001)), n_threads=1)


def test_ulimit_counts(monkeypatch):
    limits = {resource.RLIMIT_AS: (16_000_000, -1), resource.RLIMIT_DATA: (20_000_000, -1)}
    monkeypatch.setattr(resource, "getrlimit", limits.get)
    assert resources.result_room() == 8_000_000


def test_blas_gets_its_threads_back():
    def blas():
        found = threadpoolctl.threadpool_info()
        return [each["num_threads"] for each in found if each["user_api"] == "blas"]

    def failing(a, b):
        during.append(min(blas()))
        raise ZeroDivisionError

    X, during = np.random.default_rng(0).normal(size=(40, 3)), []
    with threadpoolctl.threadpool_limits(3, user_api="blas"):
        before = blas()
        ds.screen(X, X[:, 0] ** 2, given=X[:, 1])
        with pytest.raises(ZeroDivisionError):
            ds.permanova(X, ["a", "b"] * 20, metric=failing)
        assert (before, during) == (blas(), [1])
