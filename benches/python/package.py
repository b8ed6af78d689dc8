"""Measures the installed package against DuckDB. It needs `duckdb` and `pyarrow`, and takes the wheel's path."""

import hashlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import duckdb
import pyarrow as pa
import snowmelt

ROWS = 1_000_000
COLUMNS = "(id BIGINT, shop BIGINT, price DOUBLE, note VARCHAR)"


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def judge(what: str, found: float, most: float) -> None:
    print(f"Target {'met' if found <= most else 'MISSED'}: {what}: {found:.2f}; at most {most} wanted")


def fresh_database() -> None:
    with snowmelt.connect(clock="2026-01-01") as db:
        db.execute("CREATE TABLE t (n INT)")


def idle_month() -> float:
    with snowmelt.connect(clock="2026-01-01") as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS n")
        for number in range(10):
            db.execute(f"CREATE DYNAMIC TABLE d{number} TARGET_LAG = '1 minute' AS SELECT SUM(n) AS n FROM t")
        return seconds(db.wait, timedelta(days=30))


def in_and_out(db: Any, rows: Any) -> tuple[float, float]:
    db.execute(f"CREATE OR REPLACE TABLE t {COLUMNS}")
    if isinstance(db, duckdb.DuckDBPyConnection):
        db.register("given", rows)
        loading, query = seconds(db.execute, "INSERT INTO t FROM given"), db.sql
    else:
        loading, query = seconds(db.append, "t", rows), db.execute
    fetching = seconds(lambda: pa.table(query("SELECT * FROM t")))
    assert pa.table(query("SELECT * FROM t")).rename_columns(rows.column_names).sort_by("id").equals(rows)
    return loading, fetching


def in_a_fresh_database(connect: Callable[[], Any], rows: Any) -> tuple[float, float]:
    with connect() as db:
        return in_and_out(db, rows)


def compare(setting: str, rounds: list[tuple[float, float, float, float]]) -> None:
    our_in, our_out, their_in, their_out = (statistics.median(times) * 1000 for times in zip(*rounds, strict=True))
    print(f"{setting}: in {our_in:.0f} ms, DuckDB {their_in:.0f} ms; out {our_out:.0f} ms, DuckDB {their_out:.0f} ms")
    judge("a million rows in and out, over DuckDB's time", (our_in + our_out) / (their_in + their_out), 2)


def main() -> None:
    judge("megabytes of the wheel", os.path.getsize(sys.argv[1]) / 1e6, 50)
    opened = [seconds(fresh_database) for _ in range(30)]
    print(f"The first database of the process: {opened[0] * 1000:.1f} ms")
    judge("milliseconds to open a fresh database, make a table and close it", statistics.median(opened) * 1000, 50)
    judge("seconds for a simulated month of ten idle tables", statistics.median(idle_month() for _ in range(3)), 1)

    ids = range(ROWS)
    notes = [hashlib.md5(b"%d" % id).hexdigest() for id in ids]
    rows = pa.table(
        {"id": ids, "shop": [id % 1000 for id in ids], "price": [id % 9973 / 100 for id in ids], "note": notes}
    )
    rounds = [in_a_fresh_database(snowmelt.connect, rows) + in_a_fresh_database(duckdb.connect, rows) for _ in range(9)]
    compare("In a fresh database", rounds)
    with snowmelt.connect() as ours, duckdb.connect() as theirs:
        compare("Replacing a table", [in_and_out(ours, rows) + in_and_out(theirs, rows) for _ in range(9)])


if __name__ == "__main__":
    main()
