"""The ways to run a statement: counted, described, asynchronous, and several at once."""

import time

import pytest
from snowflake.connector import Error, ProgrammingError
from snowflake.connector.constants import FIELD_ID_TO_NAME


def test_dml_counts_its_rows(cursor):
    cursor.execute("CREATE TABLE t (n INT)")
    assert cursor.fetchall() == [("Table T successfully created.",)]
    assert cursor.execute("INSERT INTO t VALUES (1), (2), (3)").rowcount == 3
    assert cursor.execute("UPDATE t SET n = n + 10 WHERE n > 1").rowcount == 2
    assert cursor.execute("DELETE FROM t WHERE n = 1").rowcount == 1
    cursor.execute(
        "MERGE INTO t USING (VALUES (12), (20), (30)) s (n) ON t.n = s.n"
        " WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.n)"
    )
    assert (cursor.rowcount, cursor.fetchall()) == (3, [(2, 1)])


def test_parameters_in_a_query(connect):
    cursor = connect(paramstyle="numeric").cursor()
    cursor.execute("SELECT :2 || :2, :1 + 1", [41, "'; --"])
    assert cursor.fetchall() == [("'; --'; --", 42)]


def test_executemany_is_one_statement(connect, rows):
    cursor = connect(paramstyle="qmark").cursor()
    cursor.execute("CREATE TABLE t (n INT NOT NULL, s STRING)")
    insert = "INSERT INTO t (n, s) VALUES (?, ?)"
    cursor.executemany(insert, [(n, f"#{n}") for n in range(40_000)])
    assert cursor.rowcount == 40_000
    with pytest.raises(Error, match="100072"):
        cursor.executemany(insert, [(1, "kept out"), (None, "bad")])
    check = "SELECT COUNT(*), SUM(n), COUNT_IF(s = '#' || n) FROM t"
    assert rows(check) == [(40_000, 799_980_000, 40_000)]


def test_executemany_of_an_update(connect, rows):
    cursor = connect(paramstyle="qmark").cursor()
    cursor.execute("CREATE TABLE t (k INT, n INT) AS VALUES (1, 0), (2, 0), (3, 0)")
    cursor.executemany("UPDATE t SET n = ? WHERE k = ?", [(10, 1), (30, 3)])
    assert rows("SELECT n FROM t ORDER BY k") == [(10,), (0,), (30,)]


def test_describe_runs_nothing(cursor, rows):
    cursor.execute("CREATE TABLE t (price NUMBER(10, 2), seen TIMESTAMP_LTZ(3))")
    columns = cursor.describe("SELECT *, 1 / 0 AS bad FROM t")
    described = [(it.name, FIELD_ID_TO_NAME[it.type_code], it.scale) for it in columns]
    assert described[:2] == [("PRICE", "FIXED", 2), ("SEEN", "TIMESTAMP_LTZ", 3)]
    cursor.describe("INSERT INTO t VALUES (1, NULL)")
    cursor.describe("DROP TABLE t")
    assert rows("SELECT COUNT(*) FROM t") == [(0,)]


def test_an_asynchronous_result_is_read_by_its_id(cursor, connect):
    cursor.execute_async("SELECT SEQ4() AS n FROM TABLE(GENERATOR(ROWCOUNT => 3))")
    for reader in [cursor, connect().cursor()]:
        reader.get_results_from_sfqid(cursor.sfqid)
        assert reader.fetchall() == [(0,), (1,), (2,)]


def test_an_asynchronous_failure(connection, cursor):
    cursor.execute_async("SELECT * FROM nope")
    while connection.is_still_running(connection.get_query_status(cursor.sfqid)):
        time.sleep(0.05)
    with pytest.raises(ProgrammingError, match="NOPE' does not exist"):
        connection.get_query_status_throw_if_error(cursor.sfqid)


def test_the_query_id_is_the_one_that_sql_knows(cursor):
    cursor.execute("CREATE TABLE t AS SELECT 1 AS n")
    update = cursor.execute("UPDATE t SET n = 2").sfqid
    assert cursor.execute("SELECT LAST_QUERY_ID()").fetchall() == [(update,)]
    cursor.execute("SELECT n FROM t BEFORE (STATEMENT => %s)", [update])
    assert cursor.fetchall() == [(1,)]


@pytest.mark.parametrize("count", [3, 0])
def test_several_statements(cursor, count):
    script = "CREATE TABLE t (s STRING); INSERT INTO t VALUES (';'); SELECT s FROM t;"
    results = [cursor.execute(script, num_statements=count).fetchall()]
    while cursor.nextset():
        results.append(cursor.fetchall())
    assert results == [[("Table T successfully created.",)], [(1,)], [(";",)]]


def test_several_statements_must_be_announced(cursor, rows):
    with pytest.raises(ProgrammingError, match="statement count"):
        cursor.execute("CREATE TABLE t (n INT); SELECT 1")
    assert rows("SHOW TABLES") == []


def test_a_failure_ends_several_statements(cursor, rows):
    script = "CREATE TABLE t AS SELECT 1 AS n; SELECT * FROM nope; DROP TABLE t"
    with pytest.raises(ProgrammingError, match="NOPE' does not exist"):
        cursor.execute(script, num_statements=3)
    assert rows("SELECT n FROM t") == [(1,)]
