"""ADBC's driver is Go's underneath."""

from datetime import datetime, timezone

import pyarrow as pa
import pytest
from adbc_driver_snowflake import dbapi
from samples import ARGUMENTS, LARGE, LARGE_ROWS, NAMES, ROWS, SCALARS, read


@pytest.fixture
def adbc(samples):
    own = {
        "account": "local",
        "db": samples,
        "schema": "PUBLIC",
        "uri.host": "127.0.0.1",
        "uri.port": "8085",
        "uri.protocol": "http",
        "client_option.disable_telemetry": "true",
    }
    options = {f"adbc.snowflake.sql.{name}": value for name, value in own.items()}
    with dbapi.connect(
        db_kwargs={"username": "admin", "password": ARGUMENTS["password"], **options},
        autocommit=True,
    ) as connection:
        yield connection


def fetch(adbc, sql, *parameters):
    with adbc.cursor() as cursor:
        cursor.execute(sql, *parameters)
        return cursor.fetch_arrow_table()


def as_rows(table):
    return read(row.values() for row in table.to_pylist())


def test_every_type_there_and_back(adbc):
    table = fetch(adbc, "SELECT * FROM samples ORDER BY flag")
    assert as_rows(table) == ROWS
    with adbc.cursor() as cursor:
        assert cursor.adbc_ingest("COPIED", table) == 2
    assert as_rows(fetch(adbc, "SELECT * FROM copied ORDER BY flag")) == ROWS
    assert as_rows(fetch(adbc, "SELECT * FROM samples WHERE FALSE")) == []


@pytest.mark.parametrize("digits", range(10))
def test_times_of_every_precision(adbc, digits):
    text = "1969-12-31 23:59:58" + ".123456"[: digits + 1].rstrip(".")
    moment = datetime.fromisoformat(text)
    casts = [f"'{text[11:]}'::TIME", f"'{text}'::TIMESTAMP_NTZ"]
    casts += [f"'{text} +00:00'::TIMESTAMP_{it}" for it in ["LTZ", "TZ"]]
    table = fetch(adbc, f"SELECT {', '.join(f'{it}({digits})' for it in casts)}")
    aware = moment.replace(tzinfo=timezone.utc)
    assert [it[0].as_py() for it in table] == [moment.time(), moment, aware, aware]


def test_bindings_and_a_large_result(adbc):
    # The driver binds only booleans, numbers and text.
    def bound(value):
        return value.hex() if isinstance(value, bytes) else str(value)

    values = {name: [bound(ROWS[0][at]), None] for at, name in enumerate(SCALARS)}
    values |= {
        name: [ROWS[0][NAMES.index(name)], None] for name in ["FLAG", "WHOLE", "RATIO"]
    }
    names, marks = ", ".join(SCALARS), ", ".join("?" * len(SCALARS))
    with adbc.cursor() as cursor:
        cursor.execute("DELETE FROM samples")
        cursor.executemany(
            f"INSERT INTO samples ({names}) VALUES ({marks})", pa.table(values)
        )
    found = as_rows(fetch(adbc, f"SELECT {names} FROM samples ORDER BY flag"))
    assert found == [row[: len(SCALARS)] for row in ROWS]
    assert sum(fetch(adbc, LARGE)["N"].to_pylist()) == sum(range(LARGE_ROWS))


def test_the_catalog(adbc, samples):
    assert adbc.adbc_get_table_schema("SAMPLES").names == NAMES
    [catalog] = (
        adbc.adbc_get_objects(catalog_filter=samples, db_schema_filter="PUBLIC")
        .read_all()
        .to_pylist()
    )
    [table] = catalog["catalog_db_schemas"][0]["db_schema_tables"]
    places = {
        it["column_name"]: it["ordinal_position"] for it in table["table_columns"]
    }
    assert places == {name: at for at, name in enumerate(NAMES, 1)}
    for depth in ["catalogs", "db_schemas", "tables"]:
        assert adbc.adbc_get_objects(depth=depth, catalog_filter=samples).read_all()[
            "catalog_name"
        ].to_pylist() == [samples]
