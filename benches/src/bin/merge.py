"""DuckDB's half of the merge benchmark, which runs this script and checks what it prints.

The first line is DuckDB's version, the second the seconds of each MERGE, the third the checksum.
"""

import argparse
import time

import duckdb

# These follow `Account` and `Workload` in merge.rs.
COLUMNS = """id, 'customer-' || (id % 100000) AS owner,
    (id * 7919 + version * 104729) % 1000000 AS balance, version"""


def stage_change(
    db: duckdb.DuckDBPyConnection, rows: int, unit: int, version: int
) -> None:
    """Fill `changes` with the rows that a stream shows for one round."""
    stride = rows // (4 * unit)
    first_new = rows + (version - 1) * unit
    db.execute(f"""
        CREATE OR REPLACE TABLE changes AS
        WITH touched AS (
            SELECT n * {stride} + (n * 7 + {version}) % {stride} AS id, n % 4 < 3 AS is_update
            FROM range({4 * unit}) r(n)
        ), versions AS (
            SELECT id, 0::BIGINT AS version, 'DELETE' AS action, is_update FROM touched
            UNION ALL SELECT id, {version}, 'INSERT', TRUE FROM touched WHERE is_update
            UNION ALL SELECT {first_new} + n, {version}, 'INSERT', FALSE FROM range({unit}) r(n)
        )
        SELECT {COLUMNS}, action AS METADATA$ACTION, is_update AS METADATA$ISUPDATE FROM versions
    """)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("database", "merge", "checksum"):
        parser.add_argument(name)
    for name in ("rows", "unit", "rounds", "threads"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()

    with duckdb.connect(args.database, config={"threads": args.threads}) as db:
        db.execute("SET enable_progress_bar = false")
        first = f"SELECT n AS id, 0::BIGINT AS version FROM range({args.rows}) r(n)"
        db.execute(f"CREATE TABLE mirror AS SELECT {COLUMNS} FROM ({first})")
        db.execute("CHECKPOINT")
        seconds = []
        for version in range(1, args.rounds + 1):
            stage_change(db, args.rows, args.unit, version)
            start = time.perf_counter()
            db.execute(args.merge).fetchall()  # It commits by itself.
            seconds.append(time.perf_counter() - start)
        print(duckdb.__version__)
        print(*seconds)
        print(*db.execute(args.checksum).fetchall()[0])


if __name__ == "__main__":
    main()
