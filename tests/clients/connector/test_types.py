"""Every type, from the server in both formats, and to it in each style of parameter."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from snowflake.connector import ProgrammingError
from snowflake.connector.constants import FIELD_ID_TO_NAME

INDIA = timezone(timedelta(hours=5, minutes=30))
PACIFIC = timezone(timedelta(hours=-8))
FIRST = datetime(1, 1, 2, 3, 4, 5)
EARLY = datetime(1969, 12, 31, 23, 59, 58, 750000)
LAST = datetime(9999, 12, 31, 23, 59, 59, 999999)

VALUES: dict[str, list] = {
    "INT": [0, -(2**63), 2**63 - 1],
    "NUMBER(38, 0)": [7, 10**38 - 1, 1 - 10**38],
    "NUMBER(10, 2)": [Decimal("-0.05"), Decimal("12345678.90")],
    "NUMBER(38, 20)": [Decimal("-123456789012345678.00000000000000000001")],
    "FLOAT": [0.1, -1.5e300, 5e-324],
    "VARCHAR": ["", 'it\'s \\ "é" ❄\n🙂 %s ? :1', "null"],
    "BOOLEAN": [True, False],
    "BINARY": [b"", b"\x00\xff'"],
    "DATE": [FIRST.date(), EARLY.date(), date(2030, 1, 7), LAST.date()],
    "TIME": [time(0), time(23, 59, 59, 999999)],
    "TIME(3)": [time(1, 2, 3, 120000)],
    "TIME(0)": [time(1, 2, 3)],
    "TIMESTAMP_NTZ": [FIRST, EARLY, datetime(1969, 12, 31, 23, 59, 59, 999999), LAST],
    "TIMESTAMP_NTZ(3)": [EARLY, datetime(2030, 1, 7, 1, 2, 3, 4000)],
    "TIMESTAMP_NTZ(0)": [datetime(1900, 1, 1, 0, 0, 1)],
    "TIMESTAMP_LTZ": [EARLY.replace(tzinfo=UTC), LAST.replace(tzinfo=UTC)],
    "TIMESTAMP_LTZ(3)": [EARLY.replace(tzinfo=UTC)],
    "TIMESTAMP_TZ": [EARLY.replace(tzinfo=PACIFIC), LAST.replace(tzinfo=INDIA)],
    "TIMESTAMP_TZ(3)": [EARLY.replace(tzinfo=INDIA)],
}
every_type = pytest.mark.parametrize("sql_type", VALUES)


@pytest.fixture(params=["arrow", "json"])
def reader(request, connect):
    parameters = {"PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": request.param.upper()}
    cursor = connect(session_parameters=parameters).cursor()
    assert cursor.execute("SELECT 1")._query_result_format == request.param
    return cursor


def literal(value):
    text = value.hex() if isinstance(value, bytes) else str(value)
    return "NULL" if value is None else f"$${text}$$"


def exactly(value):
    """Python takes 1 for True, and a time for the same instant in any zone."""
    value = bytes(value) if isinstance(value, bytearray) else value
    return type(value), str(value)


def bindable(value):
    """The connector leaves the zeros off an early year, and sends a timestamp as a float."""
    if isinstance(value, date) and value.year == 1:
        return value.replace(year=1000)
    if isinstance(value, datetime) and value.year == 9999:
        return value.replace(microsecond=500000)
    return value


@every_type
def test_results(reader, sql_type):
    values = [*VALUES[sql_type], None]
    listed = ", ".join(f"({at}, {literal(it)})" for at, it in enumerate(values))
    reader.execute(f"SELECT v::{sql_type} FROM VALUES {listed} t (n, v) ORDER BY n")
    assert [exactly(it) for (it,) in reader] == list(map(exactly, values))


@every_type
@pytest.mark.parametrize(
    ("style", "marks"),
    [("pyformat", "%s, %s"), ("qmark", "?, ?"), ("numeric", ":1, :2")],
)
def test_parameters(connect, sql_type, style, marks):
    cursor = connect(paramstyle=style).cursor()
    values = list(map(bindable, VALUES[sql_type]))
    cursor.execute(f"CREATE TABLE t (n INT, v {sql_type})")
    insert = f"INSERT INTO t VALUES ({marks})"
    for row in enumerate([*values, None]):
        cursor.execute(insert, row)
    cursor.executemany(insert, list(enumerate(values, 100)))
    assert cursor.rowcount == len(values)
    stored = [it for (it,) in cursor.execute("SELECT v FROM t ORDER BY n")]
    assert stored == [*values, None, *values]


@pytest.mark.parametrize(
    ("sql_type", "value", "is_ambiguous"),
    [
        ("NUMBER(10, 2)", Decimal("1.25"), False),
        ("FLOAT", 0.1, False),
        ("BOOLEAN", False, False),
        ("BINARY", b"\x00\xff", False),
        ("DATE", date(2030, 1, 7), False),
        ("DATE", date(1900, 1, 1), False),
        ("TIMESTAMP_NTZ", datetime(2030, 1, 7, 1, 2, 3, 4), False),
        ("DATE", date(1970, 6, 1), True),
        ("DATE", LAST.date(), True),
        ("TIME", time(1, 2, 3), True),
        ("TIMESTAMP_NTZ", EARLY, True),
    ],
)
def test_executemany_with_a_null(connect, is_version_4, sql_type, value, is_ambiguous):
    """Beside a None, 4.x sends values as text, and times as bare numbers."""
    cursor = connect(paramstyle="qmark").cursor()
    cursor.execute(f"CREATE TABLE t (v {sql_type})")
    insert, null = "INSERT INTO t VALUES (?)", None
    if is_ambiguous and is_version_4:
        with pytest.raises(ProgrammingError, match="its unit is unknown"):
            cursor.executemany(insert, [(value,), (null,)])
        null = (sql_type, None)
    cursor.executemany(insert, [(value,), (null,)])
    assert cursor.execute("SELECT v FROM t ORDER BY v").fetchall() == [
        (value,),
        (None,),
    ]


def test_floats_that_are_not_finite(reader):
    reader.execute("SELECT 'NaN'::FLOAT, 'inf'::FLOAT, '-inf'::FLOAT")
    nan, *infinities = reader.fetchone()
    assert math.isnan(nan)
    assert infinities == [math.inf, -math.inf]


def test_semi_structured_values_are_json_text(reader):
    document = {"a": [1, 2.5, None, "it's"], "b": {"c": True}}
    reader.execute(
        "SELECT v, v:b::OBJECT, v:a::ARRAY, v:a[2], v:z FROM (SELECT PARSE_JSON(%s) v)",
        [json.dumps(document)],
    )
    *texts, missing = reader.fetchone()
    assert list(map(json.loads, texts)) == [
        document,
        document["b"],
        document["a"],
        None,
    ]
    assert missing is None
    kinds = [FIELD_ID_TO_NAME[column.type_code] for column in reader.description]
    assert kinds[:3] == ["VARIANT", "OBJECT", "ARRAY"]


def test_no_rows_still_have_columns(reader):
    reader.execute("SELECT 1.5 AS a, 'x'::VARCHAR(3) AS \"b c\" WHERE FALSE")
    assert reader.fetchall() == []
    a, b = reader.description
    assert (a.name, a.precision, a.scale, b.name, b.internal_size) == (
        "A",
        2,
        1,
        "b c",
        3,
    )


def test_a_large_result_comes_in_chunks(reader):
    count = 200_000
    reader.execute(
        "SELECT n, REPEAT('x', 100) || n FROM"
        f" (SELECT SEQ8() AS n FROM TABLE(GENERATOR(ROWCOUNT => {count}))) ORDER BY n"
    )
    assert reader.rowcount == count
    assert len(reader.get_result_batches()) > 1
    assert reader.fetchall() == [(n, f"{'x' * 100}{n}") for n in range(count)]
