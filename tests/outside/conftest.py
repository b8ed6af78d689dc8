import os

import pytest
from harness import Snowmelt


def pytest_configure(config):
    if os.environ.get("ISOLATED_NETWORK") != os.readlink("/proc/self/ns/net"):
        pytest.exit("Use tests/outside/run, which cuts these programs off from other hosts.")


@pytest.fixture
def db(tmp_path):
    snowmelt = Snowmelt(tmp_path / "db")
    yield snowmelt
    snowmelt.kill()
