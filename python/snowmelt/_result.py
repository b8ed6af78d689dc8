"""The answer to a statement."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple

from . import _native
from ._bindings import EPOCH

Row = tuple[Any, ...]

_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)


class Column(NamedTuple):
    name: str
    type: str
    """As SQL writes it, such as `NUMBER(9,2)`."""
    is_nullable: bool


def _with_offset(value: tuple[int, int]) -> datetime:
    microseconds, offset = value[0], timedelta(minutes=value[1])
    return (_NAIVE_EPOCH + (timedelta(microseconds=microseconds) + offset)).replace(tzinfo=timezone(offset))


_READERS: dict[str, Callable[[Any], Any]] = {
    "DATE": lambda days: EPOCH.date() + timedelta(days),
    "TIME": lambda microseconds: (_NAIVE_EPOCH + timedelta(microseconds=microseconds)).time(),
    "TIMESTAMP_NTZ": lambda microseconds: _NAIVE_EPOCH + timedelta(microseconds=microseconds),
    "TIMESTAMP_LTZ": lambda microseconds: EPOCH + timedelta(microseconds=microseconds),
    "TIMESTAMP_TZ": _with_offset,
}


def _read(column: Column, values: list[Any]) -> list[Any]:
    family = column.type.partition("(")[0]
    reader = (int if column.type.endswith(",0)") else Decimal) if family == "NUMBER" else _READERS.get(family)
    return values if reader is None else [None if value is None else reader(value) for value in values]


def _rows(table: _native.Table, columns: list[Column], batch: int) -> list[Row]:
    # The arguments of a procedure that takes none are a row with no columns.
    if not columns:
        return [()] * table.batch_sizes()[batch]
    return list(zip(*map(_read, columns, table.values(batch)), strict=True))


class Result:
    """All the rows of an answer. Fetching and iterating go through them once. Arrow's stream always has them all."""

    def __init__(self, table: _native.Table) -> None:
        self._table = table
        self.columns = [Column(*column) for column in table.columns()]
        self._starts = [0, *accumulate(table.batch_sizes())]
        self._fetched = 0
        # The last batch that was converted, and its number.
        self._held: tuple[int, list[Row]] = -1, []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchone, None)

    def __repr__(self) -> str:
        return f"<Result of {len(self)} rows: {', '.join(column.name for column in self.columns)}>"

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int) -> list[Row]:
        """A fetch that fails or is interrupted takes no row."""
        with self._lock:
            rows: list[Row] = []
            end = min(self._fetched + size, len(self))
            while (at := self._fetched + len(rows)) < end:
                batch = bisect_right(self._starts, at) - 1
                if self._held[0] != batch:
                    self._held = batch, _rows(self._table, self.columns, batch)
                rows += self._held[1][at - self._starts[batch] : end - self._starts[batch]]
            self._fetched += len(rows)
            return rows

    def fetchall(self) -> list[Row]:
        return self.fetchmany(len(self))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """For `pyarrow.table(result)`, `polars.DataFrame(result)` and `pandas.DataFrame.from_arrow(result)`."""
        return self._table.stream()

    @property
    def rowcount(self) -> int:
        """The rows that an INSERT, UPDATE, DELETE or MERGE changed, or else those of the answer."""
        if self._table.kind() not in ("Insert", "MultiInsert", "Update", "Delete", "Merge"):
            return len(self)
        counts = zip(self.columns, _rows(self._table, self.columns, 0)[0], strict=True)
        return sum(count for column, count in counts if "multi-joined" not in column.name)
