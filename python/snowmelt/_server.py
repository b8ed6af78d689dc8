"""For code that is written against Snowflake."""

from __future__ import annotations

import atexit
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._database import Database, connect

if TYPE_CHECKING:
    from typing_extensions import Self

_HOST = "127.0.0.1"

# Every other argument of the connector's is dropped, since it might lead to a real account or another host.
_KEPT = {
    "application",
    "arrow_number_to_decimal",
    "autocommit",
    "converter_class",
    "database",
    "interpolate_empty_sequences",
    "numpy",
    "paramstyle",
    "role",
    "schema",
    "session_parameters",
    "timezone",
    "warehouse",
}

# By default the connector asks cloud metadata addresses what it runs on.
_NO_PROBES = {
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "SF_OCSP_RESPONSE_CACHE_SERVER_ENABLED": "false",
}


class Server(Mapping[str, Any]):
    """A private server on loopback. As a mapping, it is the arguments for `snowflake.connector.connect`."""

    def __init__(self, database: Database, closes_database: bool) -> None:
        self.database = database
        with ExitStack() as stack:
            if closes_database:
                stack.callback(database.close)
            password = secrets.token_urlsafe()
            server = database._engine.serve(stack.enter_context(tempfile.TemporaryDirectory()), password)
            stack.callback(server.close)
            # At exit only, since `connect(**serve())` keeps no reference to this object.
            self._close = stack.pop_all().close
        self._process = os.getpid()
        atexit.register(self.close)
        self.url = server.url
        place = {"account": "local", "host": _HOST, "port": int(self.url.rpartition(":")[2]), "protocol": "http"}
        self._arguments = {**place, "user": "admin", "password": password, "platform_detection_timeout_seconds": 0.0}

    def __getitem__(self, name: str) -> Any:
        return self._arguments[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arguments)

    def __len__(self) -> int:
        return len(self._arguments)

    def close(self) -> None:
        atexit.unregister(self.close)
        # The child of a fork has none of the server's threads.
        if os.getpid() == self._process:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve(database: Database | None = None) -> Server:
    """Starts a server for a database, which stays open after it. Without one, the server has a temporary database."""
    return Server(connect() if database is None else database, closes_database=database is None)


def _create(database: Database, name: str | None, schema: str | None) -> None:
    with database.session() as session:
        for kind, wanted in [("DATABASE", name), ("SCHEMA", schema)]:
            if wanted and wanted.upper() != "INFORMATION_SCHEMA":
                # The connector takes a name that SQL would need quotes for as it is.
                is_written = wanted.startswith('"') or wanted.replace("$", "_").isidentifier() and wanted.isascii()
                written = wanted if is_written else '"' + wanted.replace('"', '""') + '"'
                session.execute(f"CREATE {kind} IF NOT EXISTS IDENTIFIER(?)", [written])
                session.execute(f"USE {kind} IDENTIFIER(?)", [written])


def _configured(name: str | None, file: os.PathLike[str] | None, is_bare: bool) -> Mapping[str, Any]:
    """The arguments that the connector would take from connections.toml."""
    import tomlkit
    from snowflake.connector.config_manager import CONFIG_MANAGER

    if name is None and not is_bare:
        return {}
    known = CONFIG_MANAGER["connections"] if file is None else tomlkit.parse(Path(file).read_bytes())
    return dict(known.get(name or CONFIG_MANAGER["default_connection_name"], {}))


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def patch(database: Database | None = None) -> Iterator[Server]:
    """Within the block, each connection of Snowflake's connector goes to a private server, whatever account it names.

    The database and the schema that a connection names are created if they are missing.
    """
    from unittest import mock

    from snowflake.connector import SnowflakeConnection

    original = getattr(SnowflakeConnection.__init__, "_unpatched", SnowflakeConnection.__init__)
    with serve(database) as server:

        def redirected(
            connection: Any, connection_name: str | None = None, connections_file_path: Any = None, **given: Any
        ) -> None:
            given = {**_configured(connection_name, connections_file_path, is_bare=not given), **given}
            _create(server.database, given.get("database"), given.get("schema"))
            original(connection, **{name: value for name, value in given.items() if name in _KEPT}, **server)

        redirected._unpatched = original  # type: ignore[attr-defined]
        direct = ",".join(filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), _HOST]))
        environment = {**_NO_PROBES, "NO_PROXY": direct, "no_proxy": direct}
        with _environment(environment), mock.patch.object(SnowflakeConnection, "__init__", redirected):
            yield server
