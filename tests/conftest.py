import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run in parallel, so each uses one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Keep integer strategies under 100. Above that, Hypothesis mixes in constants from whichever
# modules are imported, so the examples would depend on the order of the tests.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("SIGMETA_TEST_DATA")
    if not directory:
        pytest.skip("set SIGMETA_TEST_DATA to the directory of real cohorts")
    return Path(directory).resolve()
