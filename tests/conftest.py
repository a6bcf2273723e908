import os
import zlib
from pathlib import Path

import numpy as np
import pytest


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
