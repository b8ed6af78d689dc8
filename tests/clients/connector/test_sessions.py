"""Logging in, transactions, errors, and ending a statement early."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from snowflake.connector import DatabaseError, Error, ProgrammingError

ENDLESS = "SELECT SYSTEM$WAIT(1, 'HOURS')"


def test_login_sets_the_context(connect):
    connection = connect(database="snowmelt", warehouse="wh", role="loader")
    cursor = connection.cursor()
    cursor.execute(
        "SELECT CURRENT_DATABASE(), CURRENT_SCHEMA(), CURRENT_WAREHOUSE(),"
        " CURRENT_ROLE(), CURRENT_SESSION()"
    )
    session = str(connection.session_id)
    assert cursor.fetchall() == [("SNOWMELT", "PUBLIC", "WH", "LOADER", session)]
    assert connection.is_valid()


@pytest.mark.parametrize("wrong", [{"password": "guess"}, {"user": "nobody"}])
def test_a_wrong_login_is_refused(connect, wrong):
    with pytest.raises(DatabaseError, match="Incorrect username or password"):
        connect(**wrong)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_tls(connect, host):
    cursor = connect(protocol="https", host=host).cursor()
    cursor.execute("SELECT SEQ8() FROM TABLE(GENERATOR(ROWCOUNT => 1000000))")
    assert cursor.fetch_pandas_all().iloc[:, 0].sum() == 499_999_500_000


def test_use_moves_the_connection(connection, cursor):
    cursor.execute("CREATE SCHEMA other")
    cursor.execute("USE SCHEMA other")
    assert connection.schema == "OTHER"


@pytest.mark.parametrize(
    ("sql", "errno", "sqlstate", "text"),
    [
        ("SELECT * FROM nope", 2003, "42S02", "NOPE' does not exist"),
        ("SELEC 1", 1003, "42000", "SELEC"),
        ("SELECT 1 / 0", 100051, "22012", "Division by zero"),
        ("SHOW OBJECTS IN nope.nope", 2043, "02000", "002043 (02000)"),
        ("/* nothing */", 900, "42601", "Empty SQL statement"),
    ],
)
def test_an_error_has_its_codes(cursor, sql, errno, sqlstate, text):
    with pytest.raises(Error) as raised:
        cursor.execute(sql)
    assert (raised.value.errno, raised.value.sqlstate) == (errno, sqlstate)
    assert text in str(raised.value)
    assert cursor.execute("SELECT 1").fetchall() == [(1,)]


def test_commit_and_rollback(connection, cursor, rows):
    cursor.execute("CREATE TABLE t (n INT)")
    connection.autocommit(False)
    cursor.execute("INSERT INTO t VALUES (1)")
    connection.rollback()
    cursor.execute("INSERT INTO t VALUES (2)")
    assert rows("SELECT n FROM t") == []
    connection.commit()
    assert rows("SELECT n FROM t") == [(2,)]


def test_closing_rolls_back_and_frees_the_table(connect, rows):
    rows("CREATE TABLE t AS SELECT 1 AS n")
    connection = connect()
    connection.cursor().execute("BEGIN")
    connection.cursor().execute("UPDATE t SET n = 100")
    connection.close()
    rows("UPDATE t SET n = n + 1")
    assert rows("SELECT n FROM t") == [(2,)]


def test_a_refresh_with_autocommit_off(connect, rows):
    rows("CREATE TABLE t (n INT)")
    rows("CREATE DYNAMIC TABLE d SCHEDULER = DISABLE AS SELECT SUM(n) AS n FROM t")
    connection = connect(autocommit=False)
    cursor = connection.cursor()
    cursor.execute("INSERT INTO t VALUES (1), (2)")
    with pytest.raises(ProgrammingError, match="inside a transaction"):
        cursor.execute("ALTER DYNAMIC TABLE d REFRESH")
    connection.commit()
    cursor.execute("ALTER DYNAMIC TABLE d REFRESH")
    assert rows("SELECT n FROM d") == [(3,)]
    connection.commit()


def test_timeout(cursor):
    with pytest.raises(Error) as raised:
        cursor.execute(ENDLESS, timeout=1)
    assert raised.value.sqlstate == "57014"
    assert cursor.execute("SELECT SYSTEM$WAIT(2)").fetchall() == [("waited 2 seconds",)]


def test_abort(connection, cursor):
    cursor.execute_async(ENDLESS)
    query = cursor.sfqid
    assert connection.is_still_running(connection.get_query_status(query))
    assert cursor.abort_query(query)
    while connection.is_still_running(status := connection.get_query_status(query)):
        time.sleep(0.05)
    assert connection.is_an_error(status)
    assert cursor.execute("SELECT 1").fetchall() == [(1,)]


def test_another_session_cancels(connection, cursor, rows):
    cancel = f"SELECT SYSTEM$CANCEL_ALL_QUERIES({connection.session_id})"
    with ThreadPoolExecutor() as threads:
        running = threads.submit(cursor.execute, ENDLESS)
        while not running.done() and rows(cancel) != [("1 cancelled.",)]:
            time.sleep(0.05)
        with pytest.raises(Error) as raised:
            running.result()
    assert (raised.value.errno, raised.value.sqlstate) == (604, "57014")
