import os
from datetime import timedelta

import pytest
import snowmelt
from snowflake.connector import connect

if os.environ.get("ISOLATED_NETWORK") != os.readlink("/proc/self/ns/net"):
    raise SystemExit("Use tests/python/run, which keeps the connector off the network.")

preparations = []


def prepare(db):
    preparations.append(db)
    db.execute("CREATE TABLE t AS SELECT 1 AS n")
    db.wait(timedelta(days=1))


@pytest.fixture
def snowmelt_prepare():
    return prepare


@pytest.mark.parametrize("attempt", range(4))
def test_each_test_starts_from_the_prepared_database(snowmelt_db, attempt):
    assert snowmelt_db.execute("SELECT n, CURRENT_DATE()::STRING FROM t").fetchall() == [(1, "2026-01-02")]
    assert len(preparations) == 1
    snowmelt_db.execute("DELETE FROM t")
    snowmelt_db.wait(timedelta(days=9))


def test_serve_gives_the_arguments_of_a_connection():
    with snowmelt.serve() as server, connect(**server) as connection:
        connection.cursor().execute("CREATE TABLE t AS SELECT 7 AS n")
        assert server.database.execute("SELECT n FROM t").fetchall() == [(7,)]


def test_the_patched_connector_reaches_the_tests_database(snowmelt_db, snowmelt_patch):
    real = {
        "account": "real",
        "user": "me",
        "authenticator": "externalbrowser",
        "host": "real.invalid",
        "proxy_host": "proxy.invalid",
    }
    with connect(**real, database="shop", schema="raw", warehouse="wh") as connection:
        connection.cursor().execute("CREATE TABLE orders AS SELECT n + %s AS n FROM snowmelt.public.t", [1])
    assert snowmelt_db.execute("SELECT n FROM shop.raw.orders").fetchall() == [(2,)]
    assert os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] == "true"


def test_a_patch_can_be_nested_and_is_undone():
    from snowflake.connector import SnowflakeConnection

    before = SnowflakeConnection.__init__, dict(os.environ)
    with snowmelt.patch() as outer:
        with snowmelt.patch() as inner, connect() as connection:
            assert connection.port == inner["port"]
        with connect() as connection:
            assert connection.port == outer["port"]
    assert (SnowflakeConnection.__init__, dict(os.environ)) == before


def test_a_named_connection_keeps_its_schema(snowmelt_patch, tmp_path):
    file = tmp_path / "connections.toml"
    file.write_text('[dev]\nhost = "real.invalid"\ndatabase = "d"\nschema = "s"\n')
    with connect(connection_name="dev", connections_file_path=file) as connection:
        assert connection.cursor().execute("SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()").fetchall() == [("D", "S")]


@pytest.mark.parametrize("snowmelt_options", [{"clock": "2020-01-01"}])
def test_other_options_get_a_preparation_of_their_own(snowmelt_db):
    assert snowmelt_db.execute("SELECT CURRENT_DATE()::STRING").fetchall() == [("2020-01-02",)]
    preparations.pop()
