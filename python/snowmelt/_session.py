"""Running statements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from . import _native
from ._bindings import Parameters, bindings
from ._cursor import Cursor
from ._errors import InterfaceError
from ._frames import exportable
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Self


class ArrowData(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Refresh(NamedTuple):
    """What the refresh of one dynamic table did."""

    name: str
    action: str
    rows_read: int
    rows_inserted: int
    rows_deleted: int
    duration: timedelta


class Subscription:
    """Iterating gives a table's rows, and then waits for each change."""

    def __init__(self, native: _native.Subscription, session: Session) -> None:
        # The session keeps its database open.
        self._native, self._session = native, session

    def next(self, timeout: float | None = None) -> Result | None:
        """`None` if nothing has changed within so many seconds."""
        table = self._native.next(None if timeout is None else timedelta(seconds=timeout))
        return None if table is None else Result(table)

    def __iter__(self) -> Iterator[Result]:
        while (changes := self.next()) is not None:
            yield changes


class Session:
    """Runs one statement at a time, and has its own current schema and transaction. Any thread can use it."""

    def __init__(self, native: _native.Session, owner: object = None) -> None:
        # A database closes once nothing refers to it.
        self._native, self._owner = native, owner

    def execute(self, sql: str, parameters: Parameters | None = None) -> Result:
        """A list gives values to `?`, and a dict to `:name`. Without any, `sql` can be a script, whose last answer counts."""
        return Result(self._native.execute(sql, None if parameters is None else bindings([parameters])))

    def executemany(self, sql: str, rows: Iterable[Parameters]) -> Result | None:
        """Runs an INSERT or other DML for each row of parameters, as one statement. With no rows, it runs nothing."""
        rows = list(rows)
        return Result(self._native.execute(sql, bindings(rows))) if rows else None

    def append(self, table: str, data: ArrowData) -> int:
        """Inserts a table of pyarrow's, pandas' or polars', and gives the number of rows.

        If each of its columns is called as one of the table's, they are matched by name, and otherwise by position.
        """
        if not hasattr(data, "__arrow_c_stream__"):
            raise InterfaceError(
                f"A {type(data).__name__} is no Arrow stream. For rows of Python's values, use executemany."
            )
        return self._native.append(table, exportable(data).__arrow_c_stream__())

    def refresh(self, *tables: str) -> list[Refresh]:
        """Refreshes dynamic tables, and those that they read, as of one moment."""
        return [Refresh(*done) for done in self._native.refresh(list(tables))]

    @contextmanager
    def consume(self, stream: str) -> Iterator[Result]:
        """Gives a stream's changes. The block is a transaction, and the offset moves only if it commits."""
        is_own = not self._native.is_in_transaction()
        changes = None
        try:
            if is_own:
                self.execute("BEGIN")
            yield (changes := Result(self._native.consume(stream)))
        except BaseException:
            # Once the stream is read, only a rollback keeps the caller's transaction from consuming it.
            if is_own or changes is not None:
                self.rollback()
            raise
        if is_own:
            self.commit()

    def subscribe(self, table: str) -> Subscription:
        return Subscription(self._native.subscribe(table), self)

    def wait(self, duration: timedelta) -> None:
        """Lets time pass, and scheduled work run. On a simulated clock this takes only as long as the work."""
        self.execute(f"CALL SYSTEM$WAIT({duration // timedelta(milliseconds=1)}, 'MILLISECONDS')")

    def cursor(self) -> Cursor:
        return Cursor(self)

    def commit(self) -> None:
        self.execute("COMMIT")

    def rollback(self) -> None:
        self.execute("ROLLBACK")

    def close(self) -> None:
        """Waits for a statement that another thread is running, and rolls back an open transaction."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
