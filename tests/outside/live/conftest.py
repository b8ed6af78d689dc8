import pytest
from postgres import Postgres


@pytest.fixture
def pg(tmp_path):
    server = Postgres(tmp_path)
    server.control("start")
    server("CREATE PUBLICATION everything FOR ALL TABLES")
    yield server
    server.control("stop", "-m", "immediate")
