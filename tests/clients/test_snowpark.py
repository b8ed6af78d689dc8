from decimal import Decimal

import pytest
from samples import ARGUMENTS, LARGE, LARGE_ROWS, ROWS, SCALARS, read
from snowflake.snowpark import Session, Window
from snowflake.snowpark import functions as f
from snowflake.snowpark import types as t


@pytest.fixture
def session(samples):
    with Session.builder.configs(
        {**ARGUMENTS, "database": samples, "schema": "public"}
    ).create() as session:
        yield session


# Beyond 512 values, Snowpark binds them into a temporary table.
@pytest.mark.parametrize("copies", [1, 40])
def test_every_type_there_and_back(session, copies):
    table = session.table("samples")
    assert read(table.sort(f.col("flag").asc_nulls_last()).collect()) == ROWS
    # Snowpark declares any whole NUMBER as BIGINT, which has 64 bits here.
    schema = table.schema
    schema["WIDE"].datatype = t.DecimalType(37, 0)
    rows = [(*row[:2], row[2] and Decimal(row[2]), *row[3:]) for row in ROWS]
    session.sql("CREATE OR REPLACE TABLE copied LIKE samples").collect()
    frame = session.create_dataframe(rows * copies, schema)
    frame.write.save_as_table("copied", mode="append")
    copied = session.table("copied").distinct()
    assert read(copied.sort(f.col("flag").asc_nulls_last()).collect()) == ROWS


def test_bindings_and_a_large_result(session):
    values = list(ROWS[0][: len(SCALARS) - 2])
    assert (
        list(
            session.sql(
                f"SELECT {', '.join('?' * len(values))}", params=values
            ).collect()[0]
        )
        == values
    )
    assert session.sql(LARGE).to_pandas()["N"].sum() == sum(range(LARGE_ROWS))


def test_dataframes(session):
    sales = session.create_dataframe(
        [(1, "a", 10), (2, "a", 5), (3, "b", 7)], ["id", "shop", "cents"]
    ).cache_result()
    totals = sales.group_by("shop").agg(f.sum("cents").alias("total"))
    ranked = sales.join(totals, "shop").with_column(
        "place", f.rank().over(Window.partition_by("shop").order_by("cents"))
    )
    assert [
        tuple(row)
        for row in ranked.filter(f.col("place") == 1)
        .select("id", "total")
        .sort("id")
        .collect()
    ] == [(2, 15), (3, 7)]
    assert sales.union_all(sales).drop_duplicates("shop").count() == 2
    assert (
        sales.describe("cents").filter(f.col("summary") == "max").collect()[0][1] == 10
    )
    assert [
        tuple(row)
        for row in sales.select("shop", "cents")
        .pivot("shop", ["a", "b"])
        .sum("cents")
        .collect()
    ] == [(15, 7)]

    sales.write.save_as_table("sales")
    table, new = (
        session.table("sales"),
        session.create_dataframe([(3, 0), (4, 1)], ["id", "cents"]),
    )
    clauses = [
        f.when_matched().update({"cents": new["cents"]}),
        f.when_not_matched().insert({"id": new["id"]}),
    ]
    assert tuple(table.merge(new, table["id"] == new["id"], clauses)) == (1, 1, 0)
    assert table.delete(table["id"] < 3).rows_deleted == 2
    table.create_or_replace_dynamic_table("live", warehouse="wh", lag="1 hour")
    assert session.table("live").count() == 2


def test_files_and_pandas(session, tmp_path):
    (tmp_path / "a.csv").write_text("1,one\n2,two\n")
    stage = session.get_session_stage()
    session.file.put(str(tmp_path / "a.csv"), stage, auto_compress=False)
    schema = t.StructType(
        [t.StructField("n", t.LongType()), t.StructField("word", t.StringType())]
    )
    frame = session.read.schema(schema).csv(f"{stage}/a.csv").sort("n")
    assert [tuple(row) for row in frame.collect()] == [(1, "one"), (2, "two")]
    assert session.create_dataframe(frame.to_pandas()).count() == 2
    session.file.get(f"{stage}/a.csv", str(tmp_path / "back"))
    assert (tmp_path / "back" / "a.csv").read_text() == "1,one\n2,two\n"
