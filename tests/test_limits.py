"""The refusals of docs/limits.md, with too little memory to attempt the work."""

import re
import sys

import pytest

from test_process import run_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

REFUSALS = {
    "ds.dcor(flat(2**31), flat(2**31))": "ValueError.*2,147,483,647",
    "ds.energy_distance(flat(2**30), flat(2**30))": "ValueError.*2,147,483,647",
    "ds.screen(flat(2**31, 2), flat(2**31))": "ValueError.*2,147,483,647",
    "ds.screen(sparse.csc_array((2**31, 2)), flat(2**31))": "ValueError.*2,147,483,647",
    "ds.pairwise(sparse.csc_array((2**31, 2)))": "ValueError.*2,147,483,647",
    "ds.mutual_information(x, x, k=1001)": "ValueError.*1,?000",
    "ds.dcov_test(x, x, method='permutation', n_resamples=10**7 + 1)": "ValueError.*10,000,000",
    "ds.dcov2(1e200 * x, 1e200 * x)": "OverflowError",
    "ds.dcov2(far, far, unbiased=True)": "ValueError.*1e120",
    "ds.pairwise(flat(5, 10**6))": "MemoryError.*network",
    "ds.network(flat(12, 10**6), top_k=10**6)": "MemoryError.*top_k",
    "ds.compare_groups(flat(10**6), np.arange(10**6) // 2)": "MemoryError.*reference",
    "ds.gwas(G, x, covariates=rng.random((2000, 257)))": "ValueError.*257 columns",
    "ds.gwas(G, x, covariates=(np.arange(2000) % 257).astype(str))": "ValueError.*257 categories",
    "ds.heatmap(flat(10**5, 10**5))": "ValueError.*5,000",
    "dense(sparse.csr_array((20_000, 10_001)))": "ValueError.*200,000,000",
    # Within the limits, but not within the memory.
    "ds.dcor(flat(10**8), flat(10**8))": "MemoryError",
    "ds.hsic_test(flat(10**8), flat(10**8))": "MemoryError",
    "ds.pairwise(rng.random((5, 15_000)))": "MemoryError",
    "ds.u_center(flat(20_000, 20_000))": "MemoryError",
    "ds.Euclidean()(flat(10**6))": "MemoryError",
}


@pytest.fixture(scope="module")
def errors():
    script = f"""
        import resource
        from scipy import sparse
        from depstat._cli.dense import dense

        def flat(*shape):
            return np.broadcast_to(np.int8(1), shape)
        x, G = rng.normal(size=2000), rng.integers(3, size=(2000, 2))
        far = np.r_[[[1e150, 0]], rng.random((9, 2))]
        mapped = int(open("/proc/self/status").read().split("VmSize:")[1].split()[0]) * 1024
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 400 * 2**20,) * 2)
        for call in {list(REFUSALS)}:
            try:
                eval(call)
                print("no error")
            except Exception as error:
                print(type(error).__name__, error)
        assert round(ds.dcor(x, x), 9) == 1
    """
    return dict(zip(REFUSALS, run_script(script, OMP_NUM_THREADS="2").splitlines(), strict=True))


@pytest.mark.parametrize("call", REFUSALS)
def test_refusal(errors, call):
    assert re.match(REFUSALS[call], errors[call])
