import pandas as pd
import pytest
import sqlalchemy as sa
from samples import ARGUMENTS, LARGE, LARGE_ROWS, NAMES, ROWS, SCALARS, read
from snowflake.sqlalchemy import URL


@pytest.fixture
def engine(samples):
    engine = sa.create_engine(
        URL(account="local", database=samples, schema="public"), connect_args=ARGUMENTS
    )
    yield engine
    engine.dispose()


def test_every_type_there_and_back_through_a_reflected_table(engine):
    table = sa.Table("samples", sa.MetaData(), autoload_with=engine)
    assert [column.name.upper() for column in table.columns] == NAMES
    assert not any(
        isinstance(column.type, sa.types.NullType) for column in table.columns
    )
    with engine.begin() as connection:
        assert read(connection.execute(table.select().order_by(table.c.flag))) == ROWS
        connection.execute(table.delete())
        connection.execute(
            table.insert(),
            [dict(zip(map(str.lower, SCALARS), row, strict=False)) for row in ROWS],
        )
        found = connection.execute(table.select().order_by(table.c.flag))
        assert [row[: len(SCALARS)] for row in found] == [
            row[: len(SCALARS)] for row in ROWS
        ]


def test_reflection_finds_what_was_declared(engine):
    metadata = sa.MetaData()
    sa.Table(
        "shops",
        metadata,
        sa.Column("id", sa.Integer, sa.Identity(), primary_key=True),
        sa.Column(
            "name", sa.String(20), unique=True, nullable=False, comment="Its sign"
        ),
    )
    sa.Table(
        "sales",
        metadata,
        sa.Column("shop", sa.ForeignKey("shops.id")),
        sa.Column("cents", sa.Numeric(9, 2), server_default="0"),
        comment="All",
    )
    metadata.create_all(engine)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE VIEW names AS SELECT name FROM shops")
    found = sa.inspect(engine)
    assert (sorted(found.get_table_names()), found.get_view_names()) == (
        ["sales", "samples", "shops"],
        ["names"],
    )
    name = found.get_columns("shops")[1]
    assert (name["type"].length, name["nullable"], name["comment"]) == (
        20,
        False,
        "Its sign",
    )
    assert found.get_pk_constraint("shops")["constrained_columns"] == ["id"]
    assert found.get_foreign_keys("sales")[0]["referred_table"] == "shops"
    assert found.get_unique_constraints("shops")[0]["column_names"] == ["name"]
    assert found.get_table_comment("sales") == {"text": "All"}
    assert "SELECT name FROM shops" in found.get_view_definition("names")
    assert "public" in found.get_schema_names() and not found.has_table("nothing")


def test_pandas_and_a_large_result(engine):
    frame = pd.DataFrame({"n": [1, 2], "word": ["a", None]})
    frame.to_sql("frame", engine, index=False)
    pd.testing.assert_frame_equal(
        pd.read_sql_table("frame", engine).sort_values("n"), frame, check_dtype=False
    )
    assert pd.read_sql(LARGE, engine)["n"].sum() == sum(range(LARGE_ROWS))
