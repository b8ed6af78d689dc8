"""A value of each type, for every client to send and get back."""

import json
import os
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

ARGUMENTS = {
    "account": "local",
    "host": "127.0.0.1",
    "port": 8085,
    "protocol": "http",
    "user": "admin",
    "password": os.environ["SNOWMELT_PASSWORD"],
}

# A column, its type, its value in SQL, and that in Python.
SAMPLES = [
    ("FLAG", "BOOLEAN", "TRUE", True),
    ("WHOLE", "INT", "-9007199254740993", -9007199254740993),
    (
        "WIDE",
        "NUMBER(38,0)",
        "12345678901234567890123456789",
        12345678901234567890123456789,
    ),
    ("PRICE", "NUMBER(9,2)", "-1.25", Decimal("-1.25")),
    ("RATIO", "FLOAT", "0.1", 0.1),
    ("WORD", "VARCHAR", "'ø''😀'", "ø'😀"),
    ("BYTES", "BINARY", "TO_BINARY('00FF')", b"\0\xff"),
    ("BORN", "DATE", "'1900-02-03'", date(1900, 2, 3)),
    ("CLOCK", "TIME", "'23:59:58.25'", time(23, 59, 58, 250000)),
    (
        "NTZ",
        "TIMESTAMP_NTZ",
        "'1969-12-31 23:59:58.25'",
        datetime.fromisoformat("1969-12-31 23:59:58.250"),
    ),
    (
        "LTZ",
        "TIMESTAMP_LTZ",
        "'1969-12-31 23:59:58.25 +00:00'",
        datetime(1969, 12, 31, 23, 59, 58, 250000, timezone.utc),
    ),
    (
        "TZ",
        "TIMESTAMP_TZ",
        "'1969-12-31 23:59:58.25 +02:00'",
        datetime(1969, 12, 31, 23, 59, 58, 250000, timezone(timedelta(hours=2))),
    ),
    ("ANYTHING", "VARIANT", "PARSE_JSON('[1, null]')", [1, None]),
    ("FIELDS", "OBJECT", "{'a': 1}", {"a": 1}),
    ("ITEMS", "ARRAY", "['b']", ["b"]),
]
NAMES = [name for name, *_ in SAMPLES]
SCALARS = NAMES[:-3]
# A row of the values, and one of NULLs.
ROWS = [tuple(value for *_, value in SAMPLES), (None,) * len(SAMPLES)]
CREATE = [
    f"CREATE TABLE samples ({', '.join(f'{name} {of}' for name, of, *_ in SAMPLES)})",
    f"INSERT INTO samples SELECT {', '.join(sql for _, _, sql, _ in SAMPLES)}",
    "INSERT INTO samples (flag) VALUES (NULL)",
]

LARGE_ROWS = 150_000
LARGE = f"SELECT SEQ8() AS n, REPEAT('x', 40) AS filler FROM TABLE(GENERATOR(ROWCOUNT => {LARGE_ROWS}))"


def read(rows):
    """With the JSON parsed."""
    return [
        (*row[: len(SCALARS)], *(it and json.loads(it) for it in row[len(SCALARS) :]))
        for row in map(tuple, rows)
    ]
