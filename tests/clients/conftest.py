"""Connections to the server that `tests/clients/run` started."""

import os
import uuid

import pytest

if os.environ.get("ISOLATED_NETWORK") != os.readlink("/proc/self/ns/net"):
    raise SystemExit("Use tests/clients/run, which keeps the clients off the network.")


@pytest.fixture
def is_version_4():
    import snowflake.connector

    return snowflake.connector.__version__.startswith("4.")


@pytest.fixture
def connect():
    """Opens connections, which start in a database of the test's own."""
    import snowflake.connector

    database, opened = f"test_{uuid.uuid4().hex}", []

    def connect(**options):
        defaults = {
            "account": "local",
            "host": "127.0.0.1",
            "port": 8085,
            "protocol": "http",
            "user": "admin",
            "password": os.environ["SNOWMELT_PASSWORD"],
            "database": database,
            "schema": "public",
            "login_timeout": 60,
        }
        opened.append(snowflake.connector.connect(**defaults | options))
        return opened[-1]

    connect(database=None, schema=None).cursor().execute(f"CREATE DATABASE {database}")
    yield connect
    for connection in opened:
        connection.close()


@pytest.fixture
def connection(connect):
    return connect()


@pytest.fixture
def cursor(connection):
    return connection.cursor()


@pytest.fixture
def rows(connect):
    """Runs SQL on a session apart, which sees only what is committed."""
    cursor = connect().cursor()
    return lambda sql: cursor.execute(sql).fetchall()
