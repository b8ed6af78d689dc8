"""Connections to the server that `tests/clients/run` started."""

import os
import uuid
from base64 import b64encode
from types import SimpleNamespace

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


@pytest.fixture
def samples(rows):
    """Makes the table SAMPLES, and gives the name of its database."""
    from samples import CREATE

    for statement in CREATE:
        rows(statement)
    return rows("SELECT CURRENT_DATABASE()")[0][0]


@pytest.fixture
def enforced(rows):
    # Other tests leave objects whose owners have no privileges.
    rows("ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE FORCE = TRUE")
    yield
    rows("ALTER ACCOUNT SET ACCESS_CONTROL = OFF")


@pytest.fixture
def key_pair():
    """A private key, and its public key as RSA_PUBLIC_KEY takes it."""
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    private = rsa.generate_private_key(65537, 2048)
    public = private.public_key().public_bytes(
        Encoding.DER, PublicFormat.SubjectPublicKeyInfo
    )
    return SimpleNamespace(private=private, public=b64encode(public).decode())
