"""The DB-API's cursor, its constructors and its type objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from typing import TYPE_CHECKING, Any

from ._bindings import Parameters
from ._errors import InterfaceError
from ._result import Result, Row

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._session import Session

Date, Time, Timestamp, Binary = date, time, datetime, bytes
DateFromTicks, TimestampFromTicks = date.fromtimestamp, datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    return TimestampFromTicks(ticks).time()


class _Types:
    """Equals the name of each type that starts in one of these ways."""

    def __init__(self, *starts: str) -> None:
        self._starts = starts

    def __eq__(self, other: object) -> bool:
        return other is self or isinstance(other, str) and other.startswith(self._starts)

    def __hash__(self) -> int:
        return hash(self._starts)


STRING, BINARY, NUMBER = _Types("VARCHAR", "VARIANT", "OBJECT", "ARRAY"), _Types("BINARY"), _Types("NUMBER", "FLOAT")
DATETIME, ROWID = _Types("DATE", "TIME"), _Types()


class Cursor:
    """Runs statements in its session, and keeps the last answer."""

    def __init__(self, connection: Session) -> None:
        self.connection, self.arraysize = connection, 1
        self._result: Result | None = None
        self._is_closed = False

    def _start(self) -> Session:
        if self._is_closed:
            raise InterfaceError("The cursor is closed.")
        self._result = None
        return self.connection

    def _answer(self) -> Result:
        if self._result is None:
            raise InterfaceError("The cursor has no result.")
        return self._result

    def execute(self, sql: str, parameters: Parameters | None = None) -> Cursor:
        self._result = self._start().execute(sql, parameters)
        return self

    def executemany(self, sql: str, rows: Iterable[Parameters]) -> Cursor:
        self._result = self._start().executemany(sql, rows)
        return self

    @property
    def description(self) -> list[tuple[str, str, None, None, None, None, bool]] | None:
        if self._result is None:
            return None
        return [(it.name, it.type, None, None, None, None, it.is_nullable) for it in self._result.columns]

    @property
    def rowcount(self) -> int:
        return -1 if self._result is None else self._result.rowcount

    def fetchone(self) -> Row | None:
        return self._answer().fetchone()

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return self._answer().fetchmany(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        return self._answer().fetchall()

    def __iter__(self) -> Iterator[Row]:
        return iter(self._answer())

    def setinputsizes(self, sizes: Any) -> None:
        """The DB-API allows this to do nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """The DB-API allows this to do nothing."""

    def close(self) -> None:
        self._result, self._is_closed = None, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
