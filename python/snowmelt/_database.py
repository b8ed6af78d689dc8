"""Opening a database."""

import atexit
import json
import os
import re
import weakref
from collections.abc import Callable, Mapping
from datetime import date, datetime, timezone
from typing import Any, TypeVar

from . import _native
from ._errors import InterfaceError
from ._result import Result
from ._session import Session

Path = str | os.PathLike[str]
_Function = TypeVar("_Function", bound=Callable[..., Any])

atexit.register(_native.end_procedures)


def _close(engine: _native.Engine, process: int) -> None:
    # The child of a fork has none of the engine's threads.
    if os.getpid() == process:
        engine.close()


def _values(arguments: Result) -> list[Any]:
    """With JSON parsed, in which an array's SQL NULL is written `undefined`."""

    def parsed(text: str) -> Any:
        return json.loads(re.sub(r'("(?:[^"\\]|\\.)*")|undefined', lambda found: found[1] or "null", text))

    return [
        parsed(value) if value is not None and column.type in ("VARIANT", "OBJECT", "ARRAY") else value
        for column, value in zip(arguments.columns, arguments.fetchone() or (), strict=True)
    ]


class Database(Session):
    """An open database, and its first session. Make one with `connect`."""

    def __init__(self, engine: _native.Engine) -> None:
        super().__init__(engine.session())
        self._engine = engine
        self._finalizer = weakref.finalize(self, _close, engine, os.getpid())

    def session(self) -> Session:
        """A further session, for another transaction or thread."""
        return Session(self._engine.session(), self)

    def procedure(self, function: _Function, name: str | None = None) -> _Function:
        """Lets SQL `CALL` a function by its name, until the database is closed. It can be used as a decorator.

        The function gets the caller's session, and then the arguments. It returns a value, or a `Result`.
        """
        name = name or function.__name__
        column = name.upper().replace('"', '""')

        def body(native: _native.Session, arguments: _native.Table) -> _native.Table:
            session = Session(native)
            value = function(session, *_values(Result(arguments)))
            return (value if isinstance(value, Result) else session.execute(f'SELECT ? AS "{column}"', [value]))._table

        self._engine.add_procedure(name, body)
        return function

    def close(self) -> None:
        """Stops all sessions and scheduled work. A temporary database is deleted."""
        self._finalizer()
        super().close()


def connect(
    directory: Path | None = None,
    clock: date | str | None = None,
    *,
    scheduler: bool = True,
    strict: bool = False,
    workers: int | None = None,
    memory_limit: int | None = None,
    map_urls: Mapping[str, Path] | None = None,
) -> Database:
    """Opens or creates the database in `directory`. Without one, it is temporary.

    `clock` starts a simulated clock, which moves only by `wait`. A time without a zone is in UTC. On the real clock,
    scheduled work runs in the background unless `scheduler` is false. `strict` refuses what Snowflake would.
    `memory_limit` is in bytes, and `map_urls` lets directories stand for URLs such as `s3://bucket`.
    """
    if directory == ":memory:":
        raise InterfaceError("For a temporary database, leave out the directory.")
    if clock is not None:
        clock = datetime.fromisoformat(str(clock).replace("Z", "+00:00"))
        clock = clock.replace(tzinfo=clock.tzinfo or timezone.utc).astimezone(timezone.utc)
        if clock.year < 1970:
            raise InterfaceError("A clock cannot start before 1970.")
    options = {"directory": directory, "clock": clock, "scheduler": scheduler, "strict": strict, "workers": workers}
    return Database(_native.Engine({**options, "memory_limit": memory_limit, "map_urls": dict(map_urls or {})}))
