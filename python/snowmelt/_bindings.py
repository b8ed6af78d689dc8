"""Python's values as parameters, in the form that Snowflake's SQL API gives them."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NoReturn

from ._errors import InterfaceError

Parameters = Sequence[Any] | Mapping[str, Any]

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_OFFSET_BIAS = 1440


def _nanoseconds(moment: datetime) -> int:
    aware = moment.replace(tzinfo=timezone.utc) if moment.utcoffset() is None else moment
    return (aware - EPOCH) // timedelta(microseconds=1) * 1000


def _is_numpy(value: Any, kind: str) -> bool:
    return "numpy" in sys.modules and isinstance(value, getattr(sys.modules["numpy"], kind))


def _typed(value: Any) -> tuple[str, str]:
    match value:
        case bool():
            return "BOOLEAN", str(value)
        case _ if _is_numpy(value, "timedelta64"):
            # NumPy counts it among the integers.
            _refuse(value)
        case Integral():
            return "FIXED", str(int(value))
        case Decimal():
            return "FIXED", str(value)
        case Real():
            return "REAL", repr(float(value))
        case str():
            return "TEXT", value
        case bytes() | bytearray() | memoryview():
            return "BINARY", value.hex()
        case datetime() if (offset := value.utcoffset()) is not None:
            return "TIMESTAMP_TZ", f"{_nanoseconds(value)} {offset // timedelta(minutes=1) + _OFFSET_BIAS}"
        case datetime():
            return "TIMESTAMP_NTZ", str(_nanoseconds(value))
        case date():
            return "DATE", str((value - EPOCH.date()) // timedelta(milliseconds=1))
        case time() if value.tzinfo is None:
            return "TIME", str(_nanoseconds(datetime.combine(EPOCH.date(), value)))
        case dict() | list():
            return "VARIANT", json.dumps(value, default=_refuse)
        case _ if _is_numpy(value, "bool_"):
            return "BOOLEAN", str(value)
    _refuse(value)


def _refuse(value: Any) -> NoReturn:
    raise InterfaceError(f"A value of the type {type(value).__name__} cannot be a parameter, or within one.")


def _is_null(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def _column(name: str, values: Iterable[Any]) -> dict[str, Any]:
    typed = [None if _is_null(value) else _typed(value) for value in values]
    kinds = {it[0] for it in typed if it} or {"ANY"}
    # A parameter has one type in all rows, so exact numbers can join floats only if they lose nothing.
    exact = (it[1] for it in typed if it and it[0] == "FIXED")
    if kinds == {"FIXED", "REAL"} and all(Decimal(float(text)) == Decimal(text) for text in exact):
        kinds = {"REAL"}
    if len(kinds) > 1:
        raise InterfaceError(f"The parameter {name} has values of several types: {', '.join(sorted(kinds))}.")
    return {"type": kinds.pop(), "value": [it and it[1] for it in typed]}


def _by_name(row: Parameters) -> Mapping[str, Any]:
    if isinstance(row, str | bytes):
        raise InterfaceError("Give parameters as a list, a tuple or a dict.")
    return row if isinstance(row, Mapping) else {str(number): value for number, value in enumerate(row, 1)}


def bindings(rows: Sequence[Parameters]) -> str:
    named = [_by_name(row) for row in rows]
    if any(row.keys() != named[0].keys() for row in named):
        raise InterfaceError("Each row has to have the same parameters.")
    if not named[0] and len(named) > 1:
        raise InterfaceError("The rows have no parameters.")
    if len({name.upper() for name in named[0]}) < len(named[0]):
        raise InterfaceError("The names of two parameters differ only in case.")
    return json.dumps({name: _column(name, (row[name] for row in named)) for name in named[0]})
