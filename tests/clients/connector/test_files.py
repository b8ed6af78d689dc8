"""PUT, and data frames in both directions."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pandas as pd
import pytest
from snowflake.connector import Error, OperationalError, ProgrammingError
from snowflake.connector.pandas_tools import write_pandas


@pytest.mark.parametrize("protocol", ["http", "https"])
@pytest.mark.parametrize(("compress", "name"), [(True, "a.csv.gz"), (False, "a.csv")])
def test_put_and_copy(connect, tmp_path, protocol, compress, name):
    cursor = connect(protocol=protocol).cursor()
    (tmp_path / "a.csv").write_text("1,one\n2,two\n")
    cursor.execute("CREATE TABLE t (n INT, s STRING)")
    cursor.execute("CREATE STAGE s")
    cursor.execute(f"PUT file://{tmp_path}/a.csv @s/in AUTO_COMPRESS = {compress}")
    assert [(row[1], row[6]) for row in cursor] == [(name, "UPLOADED")]
    assert [row[0] for row in cursor.execute("LIST @s")] == [f"s/in/{name}"]
    cursor.execute("COPY INTO t FROM @s")
    cursor.execute("SELECT * FROM t ORDER BY n")
    assert cursor.fetchall() == [(1, "one"), (2, "two")]


def test_put_of_several_files(cursor, tmp_path, is_version_4):
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text(f"{number}\n")
    cursor.execute("CREATE STAGE s")
    put = f"PUT file://{tmp_path}/*.csv @s"
    if is_version_4:
        cursor.execute(put)
        cursor.execute("SELECT METADATA$FILENAME, $1 FROM @s ORDER BY 1")
        assert cursor.fetchall() == [(f"{n}.csv.gz", str(n)) for n in range(3)]
    else:
        with pytest.raises(ProgrammingError, match="a wildcard in PUT"):
            cursor.execute(put)


def test_put_overwrites_only_when_told_to(cursor, rows, tmp_path, is_version_4):
    def put(text, options=""):
        (tmp_path / "f.csv").write_text(text)
        return cursor.execute(f"PUT file://{tmp_path}/f.csv @s {options}").fetchone()[6]

    cursor.execute("CREATE STAGE s")
    assert put("a") == "UPLOADED"
    if is_version_4:
        with pytest.raises(OperationalError, match="409"):
            put("b")
    else:
        assert put("b") == "SKIPPED"
    assert rows("SELECT $1 FROM @s") == [("a",)]
    assert put("c", "OVERWRITE = TRUE") == "UPLOADED"
    assert rows("SELECT $1 FROM @s") == [("c",)]


def test_fetch_pandas_all(cursor):
    cursor.execute(
        """SELECT n, n / 4 AS quarter, n::FLOAT AS f, '#' || n AS s, n = 1 AS b,
            DATEADD(day, -n, '1970-01-01 00:00:00.5'::TIMESTAMP) AS ts, NULLIF(n, 1) AS gap,
            n::NUMBER(38, 0) AS wide
        FROM VALUES (1), (2) t (n) ORDER BY n"""
    )
    frame = cursor.fetch_pandas_all()
    assert frame.drop(columns="GAP").to_dict("list") == {
        "N": [1, 2],
        "QUARTER": [0.25, 0.5],
        "F": [1.0, 2.0],
        "S": ["#1", "#2"],
        "B": [True, False],
        "TS": [datetime(1969, 12, day, 0, 0, 0, 500000) for day in (31, 30)],
        "WIDE": [1, 2],
    }
    assert frame["GAP"].isna().tolist() == [True, False]
    assert [frame[name].dtype.kind for name in ("N", "WIDE", "F")] == ["i", "i", "f"]


def test_write_pandas_creates_a_table_for_every_type(connection, rows):
    values = {
        "id": 1,
        "a b": 0.1,
        "text": "it's ❄",
        "flag": True,
        "bytes": b"\x00\xff",
        "price": Decimal("-12.34"),
        "day": date(1969, 7, 20),
        "at": time(1, 2, 3, 4),
        "naive": datetime(1969, 12, 31, 23, 59, 58, 750001),
        "aware": datetime(2030, 1, 7, 1, 2, 3, tzinfo=UTC),
    }
    frame = pd.DataFrame([values, dict.fromkeys(values) | {"id": 2}])
    options = {"auto_create_table": True, "use_logical_type": True}
    assert write_pandas(connection, frame, "frame", **options)[:3] == (True, 1, 2)
    expected = [tuple(values.values()), (2, *[None] * 9)]
    assert rows('SELECT * FROM "frame" ORDER BY 1') == expected


def test_write_pandas_appends_in_chunks(connection, rows):
    rows("CREATE TABLE t AS SELECT -1 AS n")
    frame = pd.DataFrame({"N": range(2500)})
    # That needs a wildcard in PUT.
    with pytest.raises(Error, match="wildcard|422"):
        write_pandas(connection, frame, "T", chunk_size=1000, bulk_upload_chunks=True)
    assert write_pandas(connection, frame, "T", chunk_size=1000)[:3] == (True, 3, 2500)
    assert rows("SELECT n FROM t ORDER BY n") == [(n,) for n in range(-1, 2500)]


@pytest.mark.parametrize("create", [False, True])
def test_write_pandas_overwrites(connection, rows, create):
    rows("CREATE SCHEMA other")
    rows("CREATE TABLE other.t AS SELECT -1 AS n")
    options = {
        "overwrite": True,
        "auto_create_table": create,
        "quote_identifiers": False,
    }
    write_pandas(connection, pd.DataFrame({"n": [5]}), "t", schema="other", **options)
    assert rows("SELECT n FROM other.t") == [(5,)]


def test_write_pandas_can_skip_bad_rows(connection, rows):
    rows("CREATE TABLE t (n INT)")
    frame = pd.DataFrame({"N": ["1", "two", "3"]})
    with pytest.raises(Error, match="two"):
        write_pandas(connection, frame, "T")
    success, _, _, files = write_pandas(connection, frame, "T", on_error="continue")
    assert (success, files[0][1:4]) == (False, ("PARTIALLY_LOADED", 3, 2))
    assert rows("SELECT n FROM t ORDER BY n") == [(1,), (3,)]
