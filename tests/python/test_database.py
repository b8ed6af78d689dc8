import gc
import os
import pathlib
import re
import signal
import subprocess
import sys
import threading
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import snowmelt

ROOT = pathlib.Path(__file__).parents[2]
VALUES = {
    "BOOLEAN": True,
    "INT": -(2**63),
    "NUMBER(38,0)": 10**37 + 1,
    "NUMBER(9,2)": Decimal("-1.50"),
    "FLOAT": 0.1 + 0.2,
    "STRING": "ø'\\😀",
    "BINARY": b"\0\xff",
    "DATE": date(1, 1, 1),
    "TIME": time(23, 59, 59, 999999),
    "TIMESTAMP_NTZ": datetime.fromisoformat("1969-12-31 23:59:58.250"),
    "TIMESTAMP_LTZ": datetime(1969, 12, 31, 23, 59, 58, 1, timezone.utc),
    "TIMESTAMP_TZ": datetime(1900, 1, 1, tzinfo=timezone(timedelta(hours=-5, minutes=-30))),
}


@pytest.fixture
def db(snowmelt_db):
    return snowmelt_db


def test_each_type_goes_in_and_comes_out_as_values_and_as_arrow(db):
    db.execute(
        f"CREATE TABLE t ({', '.join(f'c{at} {name}' for at, name in enumerate(VALUES))}); CREATE TABLE u LIKE t"
    )
    rows = [tuple(VALUES.values()), (None,) * len(VALUES)]
    assert db.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(VALUES))})", rows).rowcount == 2
    result = db.execute("SELECT * FROM t ORDER BY c0")
    assert repr(result.fetchall()) == repr(rows)
    assert [tuple(row.values()) for row in pa.table(result).to_pylist()] == rows
    assert db.append("u", result) == 2
    assert db.execute("SELECT * FROM u ORDER BY c0").fetchall() == rows


def test_json_is_text_on_the_way_out(db):
    db.execute("CREATE TABLE t (v VARIANT)")
    db.execute("INSERT INTO t SELECT ?", [{"a": [1, None]}])
    db.append("t", pa.table({"v": [{"a": [2, 3]}]}))
    assert db.execute("SELECT v:a[0]::INT, v:a[0] FROM t WHERE v:a[0] > :a - 1 ORDER BY 1", {"a": 1}).fetchall() == [
        (1, "1"),
        (2, "2"),
    ]
    assert pl.DataFrame(db.execute("SELECT v:a[1] AS second FROM t ORDER BY v:a[0]"))["SECOND"].to_list() == [
        "null",
        "3",
    ]


def test_frames_are_matched_by_name_and_lose_their_index(db):
    db.execute("CREATE TABLE t (a INT, b INT, note STRING DEFAULT 'none')")
    db.append("t", pd.DataFrame({"b": [0, 2], "a": [0, 1]}, index=[5, 9]).query("a > 0"))
    db.append("t", pl.DataFrame({"note": ["polars"], "B": [4], "a": [3]}))
    db.append("t", pa.record_batch({"x": [5], "y": [6], "z": ["by position"]}))
    found = pd.DataFrame.from_arrow(db.execute("SELECT * FROM t ORDER BY a"))
    assert found.values.tolist() == [[1, 2, "none"], [3, 4, "polars"], [5, 6, "by position"]]


def test_a_stream_that_fails_appends_nothing(db):
    def batches():
        yield pa.record_batch({"n": [1]})
        raise OSError("the queue is gone")

    db.execute("CREATE TABLE t (n INT)")
    with pytest.raises(snowmelt.DataError, match="the queue is gone"):
        db.append("t", pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()))
    assert len(db.execute("SELECT * FROM t")) == 0


@pytest.mark.parametrize("rows", [0, 10, 100_000, 300_000])
def test_a_table_does_not_follow_the_array_that_was_appended(db, rows):
    numbers = np.arange(rows)
    db.execute("CREATE TABLE t (n BIGINT)")
    assert db.append("t", pa.record_batch({"n": numbers})) == rows
    numbers[:] = -1
    assert pa.table(db.execute("SELECT n FROM t ORDER BY n")).column(0).to_pylist() == list(range(rows))


def test_names_are_matched_in_any_alphabet(db):
    db.execute('CREATE TABLE t ("ÅR" INT, "MÅNED" INT)')
    db.append("t", pa.table({"måned": [12], "år": [2024]}))
    assert db.execute("SELECT * FROM t").fetchall() == [(2024, 12)]


def test_what_is_not_stored_as_its_value_is_refused(db):
    db.execute("CREATE TABLE t (a STRING)")
    for frame in [pl.DataFrame({"a": [object()]}), pd.DataFrame({"a": [pd.Period("2024-01")]})]:
        with pytest.raises(snowmelt.InterfaceError, match="column a .* Cast it"):
            db.append("t", frame)
    with pytest.raises(snowmelt.InterfaceError, match="timedelta64"):
        db.execute("SELECT ?", [np.timedelta64(5, "ns")])
    for exact in [1700000000123456800, Decimal("0.1")]:
        with pytest.raises(snowmelt.InterfaceError, match="several types"):
            db.executemany("INSERT INTO t VALUES (?)", [[exact], [2.5]])


def test_polars_has_a_type_for_nothing_at_any_depth(db):
    db.execute("CREATE TABLE t (a ARRAY, b OBJECT)")
    db.append("t", pl.DataFrame({"a": [[]], "b": [{"x": [None], "y": 1}]}))
    assert db.execute("SELECT TO_JSON(a), TO_JSON(b) FROM t").fetchall() == [("[]", '{"x":[null],"y":1}')]


def test_a_procedure_gets_json_as_pythons_values(db):
    seen = []
    db.procedure(lambda _, *values: seen.extend(values), "keep")
    db.execute("CALL keep({'a': 'undefined'}, [1, NULL], '[]', NULL::VARIANT)")
    assert seen == [{"a": "undefined"}, [1, None], "[]", None]


@pytest.mark.parametrize("directory", ["", ":memory:"])
def test_what_is_no_directory_is_refused(directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(snowmelt.Error, match="directory"):
        snowmelt.connect(directory)
    assert not list(tmp_path.iterdir())


def test_arrow_is_not_copied(db):
    result = db.execute("SELECT SEQ8() FROM TABLE(GENERATOR(ROWCOUNT => 1000))")
    first, second = (pa.table(result).column(0).chunk(0).buffers()[1] for _ in range(2))
    assert first.address == second.address


def test_errors_have_snowflakes_codes(db):
    db.execute("CREATE TABLE t (n INT NOT NULL)")
    for sql, kind, errno in [
        ("SELECT * FROM nothing", snowmelt.ProgrammingError, 2003),
        ("SELECT 1 / 0", snowmelt.DataError, 100051),
        ("INSERT INTO t VALUES (NULL)", snowmelt.IntegrityError, 100072),
        ("CREATE SHARE s", snowmelt.NotSupportedError, 2),
    ]:
        with pytest.raises(kind) as raised:
            db.execute(sql)
        assert raised.value.errno == errno
    for misuse in [
        lambda: db.execute("SELECT ?", "a"),
        lambda: db.execute("SELECT ?", [object()]),
        lambda: db.append("t", [1]),
    ]:
        with pytest.raises(snowmelt.InterfaceError):
            misuse()
    db.close()
    with pytest.raises(snowmelt.InterfaceError, match="closed"):
        db.execute("SELECT 1")


def test_a_cursor(db):
    with db.cursor() as cursor:
        cursor.execute("CREATE TABLE t (n INT NOT NULL); BEGIN").executemany(
            "INSERT INTO t VALUES (?)", [[1], [2], [3]]
        )
        assert cursor.execute("UPDATE t SET n = -n WHERE n > ?", [1]).rowcount == 2
        cursor.execute("SELECT n FROM t ORDER BY n")
        assert (cursor.description[0][:2], cursor.description[0][6]) == (("N", snowmelt.NUMBER), False)
        assert (cursor.fetchone(), cursor.fetchmany(), list(cursor), cursor.fetchone()) == (
            (-3,),
            [(-2,)],
            [(1,)],
            None,
        )
    db.rollback()
    assert db.execute("SELECT * FROM t").fetchall() == []


def test_refresh_consume_and_subscribe(db):
    db.execute("CREATE TABLE t (n INT); CREATE TABLE log (n INT); CREATE STREAM s ON TABLE t")
    db.execute("CREATE DYNAMIC TABLE d TARGET_LAG = DOWNSTREAM AS SELECT SUM(n) AS n FROM t; INSERT INTO t VALUES (1)")
    subscription = db.subscribe("d")
    assert subscription.next().fetchone()[0] is None
    assert subscription.next(timeout=0.05) is None
    [done] = db.refresh("d")
    assert (done.action, done.rows_read) == ("INCREMENTAL", 1)
    assert {row[:2] for row in subscription.next()} == {(None, "DELETE"), (1, "INSERT")}

    with pytest.raises(KeyError), db.consume("s") as changes:
        db.execute("INSERT INTO log VALUES (-1)")
        raise KeyError
    for expected in [[1], []]:
        with db.consume("s") as changes:
            assert [row[0] for row in changes] == expected
    assert db.execute("SELECT * FROM log").fetchall() == []


def test_a_task_calls_python_in_its_own_session(db):
    @db.procedure
    def note(session, word, times):
        session.execute("INSERT INTO t VALUES (?)", [word * times])
        return session.execute("SELECT word FROM t") if times > 2 else 1 / times

    db.execute(
        "CREATE TABLE t (word STRING); CREATE TASK k SCHEDULE = '1 hour' AS CALL note('a', 2); ALTER TASK k RESUME"
    )
    db.wait(timedelta(minutes=61))
    db.execute("BEGIN")
    assert db.execute("CALL note('b', 1)").fetchall() == [(1.0,)]
    with pytest.raises(snowmelt.DataError, match="ZeroDivisionError"):
        db.execute("CALL note('c', 0)")
    db.rollback()
    assert sorted(db.execute("CALL note('d', 3)")) == [("aa",), ("ddd",)]


def test_a_call_lets_other_threads_run_and_ctrl_c_stops_it():
    script = """if True:
        import os, signal, threading, snowmelt
        db = snowmelt.connect()
        for sql in ["CALL SYSTEM$WAIT(1, 'HOURS')", "SELECT MAX(MD5(SEQ8()::STRING)) FROM TABLE(GENERATOR(ROWCOUNT => 99999999999))"]:
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                db.execute(sql)
            except KeyboardInterrupt:
                print(db.execute("SELECT 'goes on'").fetchone()[0])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "goes on\n" * 2


def test_sessions_share_a_database_that_lasts(tmp_path):
    db = snowmelt.connect(tmp_path)
    db.execute("CREATE TABLE t (n INT)")
    threads = [threading.Thread(target=db.session().execute, args=("INSERT INTO t VALUES (?)", [n])) for n in range(4)]
    with db.session() as undone:
        undone.execute("BEGIN; DELETE FROM t")
    for step in [threading.Thread.start, threading.Thread.join]:
        list(map(step, threads))
    with pytest.raises(snowmelt.OperationalError, match="in use by Python"):
        snowmelt.connect(tmp_path)
    del db, undone, threads
    gc.collect()
    with snowmelt.connect(tmp_path) as db:
        assert db.execute("SELECT SUM(n) FROM t").fetchall() == [(6,)]


def test_a_fork_is_refused_and_does_not_hang(db):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            db.execute("SELECT 1")
        except snowmelt.InterfaceError:
            os._exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_the_command():
    assert subprocess.check_output(
        ["snowmelt", "run", "--format=csv", "-c", "SELECT 6 * 7 AS n"], text=True
    ).split() == ["N", "42"]
    assert subprocess.run(["snowmelt", "run", "-c", "SELECT 1 / 0"], check=False).returncode == 1


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manual(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], check=True, cwd=tmp_path)


def test_nested_values_keep_their_text_in_every_layout(db):
    db.execute("CREATE TABLE t (v VARIANT, nothing DATE)")
    value = {"zip": "12345", "words": ["true", "x"]}
    db.append("t", pl.DataFrame({"v": [value], "nothing": [None]}))
    words = pa.list_(pa.dictionary(pa.int8(), pa.string()), 2)
    db.append(
        "t",
        pa.table({"v": pa.array([value], pa.struct({"zip": pa.large_string(), "words": words})), "nothing": [None]}),
    )
    assert db.execute("SELECT v = ?, nothing FROM t", [value]).fetchall() == [(True, None)] * 2


@pytest.mark.parametrize("ids", [[10, 20, 30], [1, 3, 9]])
def test_a_named_index_is_a_first_column(db, ids):
    db.execute("CREATE TABLE t (id INT DEFAULT 0, v INT); CREATE TABLE u (a INT, b INT)")
    for table in "tu":
        db.append(table, pd.DataFrame({"id": ids, "v": [0, 0, 0]}).set_index("id"))
        assert db.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall() == [(id, 0) for id in ids]


@pytest.mark.parametrize("names", [["b", "misspelt"], ["b", "b"]])
def test_a_column_never_lands_in_another_than_its_namesake(db, names):
    db.execute("CREATE TABLE t (a INT, b INT)")
    with pytest.raises(snowmelt.InterfaceError, match="B is column 2"):
        db.append("t", pa.table([[1], [2]], names))


def test_parameters_lose_nothing(db):
    db.execute("CREATE TABLE t (n NUMBER(38, 1))")
    with pytest.raises(snowmelt.InterfaceError, match="several types"):
        db.executemany("INSERT INTO t VALUES (?)", [[2**53 + 1], [0.5]])
    assert db.executemany("INSERT INTO t VALUES (?)", [[1], [0.5], [pd.NA]]).rowcount == 3
    given = [pd.NaT, pd.Series([True])[0], signal.SIGINT]
    assert db.execute("SELECT ?, ?, ?", given).fetchall() == [(None, True, 2)]


def test_a_fetch_that_fails_takes_no_row(db):
    result = db.execute("SELECT DATEADD(year, 1, '9999-01-01'::DATE)")
    for _ in range(2):
        with pytest.raises(OverflowError):
            result.fetchall()


def test_a_procedure_passes_on_changes_and_failures(db):
    @db.procedure
    def drain(session, stream):
        with session.consume(stream) as changes:
            return changes

    db.execute("CREATE TABLE t (n INT); CREATE STREAM s ON TABLE t; BEGIN; INSERT INTO t VALUES (7)")
    with pytest.raises(snowmelt.ProgrammingError), db.consume("missing"):
        pass
    db.commit()
    assert db.execute("CALL drain('s')").fetchone()[:2] == (7, "INSERT")
    with pytest.raises(snowmelt.ProgrammingError) as failed:
        db.execute("CALL drain('missing')")
    assert failed.value.errno == 2003


def test_python_waits_for_a_procedure_before_it_exits():
    script = """if True:
        import threading, time, snowmelt
        db, begun = snowmelt.connect(), threading.Event()
        db.procedure(lambda _: (begun.set(), time.sleep(0.5), print("ended")) and 1, "slow")
        db.execute("CREATE TASK k AS CALL slow(); EXECUTE TASK k")
        begun.wait()
        db.close()
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "ended\n"
