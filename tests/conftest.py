import os
import zlib
from pathlib import Path

import numpy as np
import pytest

# dcor compiles when it is imported, and workers that write one cache at once can corrupt it.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent.parent / "build" / "numba" / worker)


@pytest.fixture
def rng(request):
    """A generator of the test's own, the same on every run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("DEPSTAT_DATA")
    if not folder:
        pytest.skip("DEPSTAT_DATA does not name the folder of real data")
    return Path(folder)
