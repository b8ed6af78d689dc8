"""What can go wrong between two databases, one case at a time."""

import json
import os
import pathlib
import shutil
import subprocess

import pytest
from harness import Server, Snowmelt, SqlError, eventually
from postgres import AS_USER, SECRET, shown

ORDERS = "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')"


def changes(db):
    """What the stream of T holds, which is then consumed."""
    db("ALTER SOURCE s REFRESH")
    db(
        "CREATE OR REPLACE TABLE seen AS SELECT id, note, METADATA$ACTION AS action, METADATA$ISUPDATE AS is_update FROM changed"
    )
    return db("SELECT * FROM seen ORDER BY action, id")


@pytest.fixture
def orders(pg, db):
    pg(ORDERS)
    pg.follow(db, "t")
    db("CREATE STREAM changed ON TABLE t")


def test_updates_are_updates_even_of_a_key_and_keep_large_values(pg, db, orders):
    large = os.urandom(6000).hex()
    pg("UPDATE t SET note = %s WHERE id = 1", large)
    assert changes(db) == [(1, "a", "DELETE", True), (1, large, "INSERT", True)]
    pg("UPDATE t SET id = 8 WHERE id = 1; UPDATE t SET id = 9 WHERE id = 8; DELETE FROM t WHERE id = 2")
    assert changes(db) == [(1, large, "DELETE", True), (2, "b", "DELETE", False), (9, large, "INSERT", True)]
    assert pg.copies() == 1
    with pytest.raises(SqlError, match="read-only"):
        db("DELETE FROM t")


def test_plain_changes_need_no_copy(pg, db):
    pg(
        "CREATE TABLE t (a int, b text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, NULL), (1, NULL), (1, NULL)"
    )
    pg("CREATE TABLE u (a int, b text, c int NOT NULL UNIQUE); ALTER TABLE u REPLICA IDENTITY USING INDEX u_c_key")
    pg("CREATE TABLE v (k text PRIMARY KEY, n int, big text); ALTER TABLE v ALTER k SET STORAGE EXTERNAL")
    pg.follow(db, "t", "u", "v")
    pg("INSERT INTO v VALUES (repeat('k', 2500), 1, %s)", os.urandom(6000).hex())
    pg(
        "DELETE FROM t WHERE ctid = '(0,1)'; UPDATE t SET b = 'x' WHERE ctid = '(0,2)'; INSERT INTO u VALUES (1, 'a', 1)"
    )
    for _ in range(2):
        pg("UPDATE u SET c = c + 1; UPDATE u SET b = NULL; UPDATE v SET n = n + 1")
        pg.assert_mirrored(db, "t", "u", "v")
    assert pg.copies() == 3


@pytest.mark.parametrize(
    "unannounced",
    [
        "ALTER TABLE t ALTER note TYPE text USING replace(note, 'b', 'z')",
        "TRUNCATE t; INSERT INTO t VALUES (1, 'a'), (2, 'z'), (3, 'c')",
        (
            "ALTER PUBLICATION everything SET (publish = ''); COMMIT; UPDATE t SET note = 'z' WHERE id = 2; COMMIT;"
            "ALTER PUBLICATION everything SET (publish = 'insert, update, delete')"
        ),
        (
            "DROP PUBLICATION everything; COMMIT; UPDATE t SET note = 'z' WHERE id = 2; COMMIT;"
            "CREATE PUBLICATION everything FOR ALL TABLES"
        ),
        "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a'), (2, 'z'), (3, 'c')",
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots; UPDATE t SET note = 'z' WHERE id = 2",
    ],
)
def test_what_the_log_does_not_tell_is_copied_and_only_the_difference_commits(pg, db, orders, unannounced):
    pg(unannounced)
    assert changes(db) == [(2, "b", "DELETE", True), (2, "z", "INSERT", True)]
    assert pg.slots() == [shown(db, "slot_name")]


def test_a_slot_that_lost_its_log_is_replaced(pg, db, orders):
    pg("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'")
    pg("SELECT pg_reload_conf()")
    for _ in range(4):
        pg("UPDATE t SET note = 'z' WHERE id = 2; SELECT pg_switch_wal(); COMMIT; CHECKPOINT")
    assert pg("SELECT wal_status FROM pg_replication_slots") == [("lost",)]
    assert changes(db) == [(2, "b", "DELETE", True), (2, "z", "INSERT", True)]


def test_columns_follow(pg, db, orders):
    db("CREATE DYNAMIC TABLE d TARGET_LAG = DOWNSTREAM AS SELECT * FROM t")
    for ddl in [
        "ADD n int DEFAULT 7",
        "DROP n, ADD n int DEFAULT 8",
        "RENAME n TO m",
        "ALTER m TYPE bigint USING m * 2",
        "DROP m",
    ]:
        pg(f"UPDATE t SET note = note || '.'; ALTER TABLE t {ddl}")
        pg.assert_mirrored(db, "t")
        db("ALTER DYNAMIC TABLE d REFRESH")
        assert sorted(db("SELECT * FROM d")) == sorted(pg("SELECT * FROM t"))
    pg("ALTER TABLE t ALTER id TYPE text")
    pg.assert_mirrored(db, "t")
    db("CREATE MASKING POLICY m AS (v STRING) RETURNS STRING -> '*'")
    db("ALTER TABLE t MODIFY COLUMN note SET MASKING POLICY m")
    pg("ALTER TABLE t DROP note, ADD note text DEFAULT 'private'")
    with pytest.raises(SqlError, match="a policy depends on it"):
        db("ALTER SOURCE s REFRESH")


def test_only_what_is_published_is_mirrored(pg, db):
    pg("""
        CREATE TABLE t (id int PRIMARY KEY, note text, private text, twice int GENERATED ALWAYS AS (id * 2) STORED);
        CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (n int, id int PRIMARY KEY);
        CREATE SCHEMA "Odd ""one'";
        CREATE TABLE "Odd ""one'"."A.b" ("Mixed Case" int, g int GENERATED ALWAYS AS (1) STORED);
        INSERT INTO t VALUES (1, 'a', 'x'), (5, 'b', 'y'); INSERT INTO parts VALUES (1, 1); INSERT INTO high VALUES (2, 12);
        DROP PUBLICATION everything;
        CREATE PUBLICATION everything FOR TABLE t (id, note) WHERE (id > 2), parts, "Odd ""one'"."A.b"
            WITH (publish_via_partition_root)""")
    pg.follow(db, "t", "parts")
    assert "REPLICA IDENTITY FULL" in db.one("""CREATE TABLE odd FROM SOURCE s TABLE $$"Odd ""one'"."A.b"$$""")
    pg("""UPDATE t SET id = 6 - id + 1; INSERT INTO "Odd ""one'"."A.b" VALUES (4)""")
    for step in [
        "ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20)",
        "UPDATE parts SET id = 13 WHERE id = 1",
    ]:
        pg(step)
        pg.assert_mirrored(db, "parts")
    assert (db("SELECT * FROM t"), db('SELECT "Mixed Case" FROM odd')) == ([(6, "a")], [(4,)])
    pg("ALTER PUBLICATION everything DROP TABLE parts")
    with pytest.raises(SqlError, match="ADD TABLE public.parts"):
        db("ALTER SOURCE s REFRESH")
    db("DROP TABLE parts")
    pg("UPDATE t SET note = 'later'")
    db("ALTER SOURCE s REFRESH")
    pg("ALTER PUBLICATION everything ADD TABLE parts; DELETE FROM parts WHERE id = 13")
    db("UNDROP TABLE parts")
    pg.assert_mirrored(db, "parts")


VALUES = [
    ("boolean", "true", "BOOLEAN", "true"),
    ("bigint", "-9223372036854775808", "INT", "-9223372036854775808"),
    ("numeric(12,3)", "-1.5", "NUMBER(12,3)", "-1.500"),
    ("numeric", "12345678901234567890.123456789", "NUMBER(38,9)", "12345678901234567890.123456789"),
    ("price", "2.5", "NUMBER(6,2)", "2.50"),
    ("float8", "0.30000000000000004", "FLOAT", "0.3"),
    ("real", "-Infinity", "FLOAT", "-inf"),
    ("float8", "NaN", "FLOAT", "NaN"),
    ("varchar(9)", "\\N\tø😀", "VARCHAR", "\\N\tø😀"),
    ("text", "", "VARCHAR", ""),
    ("bytea", "\\x00ff", "BINARY", "00FF"),
    ("date", "0001-02-03", "DATE", "0001-02-03"),
    ("time", "23:59:59.999999", "TIME(6)", "23:59:59.999999"),
    ("timestamp", "1969-12-31 23:59:59.5", "TIMESTAMP_NTZ(6)", "1969-12-31 23:59:59.500000"),
    ("timestamptz", "2026-03-04 05:06:07+02", "TIMESTAMP_LTZ(6)", "2026-03-04 03:06:07.000000"),
    ("interval", "1 day 02:00", "VARCHAR", "1 day 02:00:00"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "VARCHAR", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("mood", "fine", "VARCHAR", "fine"),
    ("json", '{"a": 1, "a": [null]}', "VARIANT", '{"a":[null]}'),
    ("jsonb", "null", "VARIANT", "null"),
    ("int[]", "[0:1][1:2]={{1,2},{NULL,4}}", "ARRAY", "[[1,2],[null,4]]"),
    ("text[]", '{"NULL",NULL,"a,\\"b}","",7}', "ARRAY", '["NULL",null,"a,\\"b}","","7"]'),
    ("jsonb[]", '{"{\\"k\\": \\"v\\"}",1}', "ARRAY", '[{"k":"v"},1]'),
    ("price[]", "{}", "ARRAY", "[]"),
]


def test_types_come_alike_by_copy_and_by_log(pg, db):
    pg("CREATE DOMAIN price AS numeric(6,2); CREATE TYPE mood AS ENUM ('fine')")
    pg(f"CREATE TABLE t (id int, {', '.join(f'c{at} {it[0]}' for at, it in enumerate(VALUES))})")
    pg("ALTER TABLE t REPLICA IDENTITY FULL")
    insert = f"INSERT INTO t VALUES (%s{', %s' * len(VALUES)})"
    pg(insert, 1, *(it[1] for it in VALUES))
    pg.follow(db, "t")
    pg(insert, 2, *(it[1] for it in VALUES))
    pg("INSERT INTO t VALUES (3); UPDATE t SET id = id + 10")
    db("ALTER SOURCE s REFRESH")
    assert pg.copies() == 1
    assert db.one("SELECT COUNT_IF(c5 = 0.1::FLOAT + 0.2::FLOAT) FROM t") == 2
    db("CREATE TABLE plain LIKE t")
    declared = db.one("SELECT GET_DDL('TABLE', 'plain')")
    for at, (_, _, ours, text) in enumerate(VALUES):
        assert f"C{at} {ours}" in declared
        value = f"TO_JSON(c{at})" if ours in ("VARIANT", "ARRAY") else f"c{at}::STRING"
        assert db(f"SELECT {value} FROM t ORDER BY id") == [(text,), (text,), (None,)]


@pytest.mark.parametrize(
    "of, value",
    [
        ("numeric", "NaN"),
        ("numeric", "0.0000000001"),
        ("numeric", "1e30"),
        ("date", "infinity"),
        ("timestamp", "0044-03-15 BC"),
        ("timestamptz", "10000-01-01 12:00"),
        ("time", "24:00"),
    ],
)
def test_a_value_that_we_cannot_hold_stops_the_source(pg, db, of, value):
    pg(f"CREATE TABLE t (id int PRIMARY KEY, odd {of}); INSERT INTO t VALUES (1)")
    pg.follow(db, "t")
    pg("INSERT INTO t VALUES (2, NULL), (7, %s)", value)
    with pytest.raises(SqlError, match="'public.t', the row with id = 7 has a value in the column odd"):
        db("ALTER SOURCE s REFRESH")
    assert (shown(db, "state"), db("SELECT id FROM t")) == ("FAILED", [(1,)])
    db("CREATE OR REPLACE TABLE t (odd STRING) FROM SOURCE s TABLE 't'")
    assert db("SELECT id FROM t WHERE odd IS NOT NULL") == [(7,)]
    assert shown(db, "last_error") is None


def test_a_restored_backup_and_a_copy_wait_to_be_resumed(pg, db, orders, tmp_path):
    db.close()
    shutil.copytree(db.directory, tmp_path / "copy")
    pg("UPDATE t SET note = 'z' WHERE id = 2")
    db("ALTER SOURCE s REFRESH")
    db.close()
    slots, copy = pg.slots(), Snowmelt(tmp_path / "other")
    shutil.copytree(tmp_path / "copy", copy.directory)
    with pytest.raises(SqlError, match="copied or moved"):
        copy("ALTER SOURCE s REFRESH")
    assert slots[0] in copy.one("ALTER SOURCE s RESUME")
    pg.assert_mirrored(copy, "t")
    assert len(pg.slots()) == 2
    copy("DROP SOURCE s")
    copy.close()
    assert pg.slots() == slots

    shutil.rmtree(db.directory)
    shutil.copytree(tmp_path / "copy", db.directory)
    for _ in range(2):
        with pytest.raises(SqlError, match="restored from a backup"):
            db("ALTER SOURCE s REFRESH")
        db.close()
    db("ALTER SOURCE s RESUME")
    assert changes(db) == [(2, "b", "DELETE", True), (2, "z", "INSERT", True)]


@pytest.mark.parametrize("since", ["", "INSERT INTO t VALUES (5, 'e')"])
def test_a_server_restored_from_its_files_is_a_gap(pg, db, orders, tmp_path, since):
    pg.control("stop")
    subprocess.run(["cp", "-a", pg.directory, tmp_path / "files"], check=True)
    pg.control("start")
    pg("INSERT INTO t VALUES (4, 'd')")
    pg.assert_mirrored(db, "t")
    pg.control("stop")
    shutil.rmtree(pg.directory)
    (tmp_path / "files").rename(pg.directory)
    pg.control("start")
    # This takes the log beyond where it was, with nothing that is published.
    pg(f"{since}; SELECT pg_logical_emit_message(false, 'filler', repeat('x', 1000000)); SELECT pg_switch_wal()")
    with pytest.raises(SqlError, match="not what was read from it before"):
        db("ALTER SOURCE s REFRESH")
    db("ALTER SOURCE s RESUME")
    pg.assert_mirrored(db, "t")


def test_a_slot_that_a_crash_sets_back_is_no_gap(pg, db, orders):
    for id in range(4, 7):
        pg("INSERT INTO t VALUES (%s, 'new')", id)
        pg.assert_mirrored(db, "t")
        ((confirmed,),) = pg("SELECT confirmed_flush_lsn FROM pg_replication_slots")
        pg.control("restart", "-m", "immediate")
    assert pg("SELECT confirmed_flush_lsn < %s FROM pg_replication_slots", confirmed) == [(True,)]
    pg("DELETE FROM t WHERE id = 1")
    pg.assert_mirrored(db, "t")
    assert pg.copies() == 1


def test_a_text_that_is_not_utf8_stops_the_source_until_it_is_mended(pg, db):
    pg("UPDATE pg_database SET encoding = pg_char_to_encoding('SQL_ASCII')")
    pg.control("restart")
    pg(ORDERS)
    pg.follow(db, "t")
    pg(r"INSERT INTO t VALUES (4, E'\xe9')")
    with pytest.raises(SqlError, match="'public.t'.*invalid byte sequence"):
        db("ALTER SOURCE s REFRESH")
    assert shown(db, "state") == "FAILED"
    pg("UPDATE t SET note = 'e' WHERE id = 4")
    db("ALTER SOURCE s RESUME")
    pg.assert_mirrored(db, "t")


def test_a_wider_number_changes_no_row(pg, db):
    pg("CREATE TABLE t (id int PRIMARY KEY, note numeric(5, 2)); INSERT INTO t VALUES (1, 1.5)")
    pg.follow(db, "t")
    db("CREATE STREAM changed ON TABLE t")
    pg("ALTER TABLE t ALTER note TYPE numeric(8, 2); INSERT INTO t VALUES (2, 123456.5)")
    assert [(id, action) for id, _, action, _ in changes(db)] == [(2, "INSERT")]
    assert db("SELECT note::STRING FROM t ORDER BY id") == [("1.50",), ("123456.50",)]


def test_a_chosen_type_is_cast_from_the_value_and_not_from_its_text(pg, db):
    pg("CREATE TABLE t AS SELECT true AS a, 5 AS b, '7'::jsonb AS c, 'NaN'::numeric AS d, '\\x10'::bytea AS e")
    pg.follow(db)
    db("CREATE TABLE t (a INT, b BOOLEAN, c INT, d FLOAT) FROM SOURCE s TABLE 't'")
    assert db("SELECT a, b, c, d::STRING FROM t") == [(1, True, 7, "NaN")]
    with pytest.raises(SqlError, match="column e"):
        db("CREATE TABLE u (d FLOAT, e INT) FROM SOURCE s TABLE 't'")


def test_a_promoted_server_is_a_gap(pg, db, orders):
    pg.control("stop")
    (pg.directory / "standby.signal").touch()
    pg.control("start")
    pg.control("promote")
    with pytest.raises(SqlError, match="promoted or restored"):
        db("ALTER SOURCE s REFRESH")


def test_a_clone_starts_suspended_with_no_slot(pg, db, orders):
    db("CREATE SCHEMA twin CLONE public")
    assert db('SHOW SOURCES IN SCHEMA twin ->> SELECT "state", "slot_name", "tables" FROM $1') == [
        ("SUSPENDED", None, 1)
    ]
    pg("DELETE FROM t WHERE id = 1")
    db("ALTER SOURCE twin.s REFRESH")
    assert (db.one("SELECT COUNT(*) FROM twin.t"), db.one("SELECT COUNT(*) FROM public.t"), len(pg.slots())) == (
        2,
        3,
        2,
    )
    db("CREATE TABLE public.own CLONE public.t")
    db("DELETE FROM public.own")


@pytest.mark.parametrize(
    "drop", ["DROP SOURCE s", "DROP TABLE t", "DROP SCHEMA public", "CREATE OR REPLACE DATABASE snowmelt"]
)
def test_the_slot_goes_with_its_source(pg, db, orders, drop):
    db(drop)
    assert pg.slots() == []


def test_a_slot_that_cannot_be_dropped_is_named(pg, db, orders):
    [slot] = pg.slots()
    db("ALTER SECRET pw SET PASSWORD = 'wrong'")
    assert f"pg_drop_replication_slot('{slot}')" in db.one("DROP SOURCE s")
    assert db("DELETE FROM t") == [(3,)]


def test_a_replaced_source_takes_over_the_mirrors(pg, db, orders):
    pg("UPDATE t SET note = 'z' WHERE id = 2")
    pg.follow(db)
    assert changes(db) == [(2, "b", "DELETE", True), (2, "z", "INSERT", True)]
    assert pg.slots() == [shown(db, "slot_name")]


def test_refresh_has_asynchronous_commits_and_a_transaction_beyond_memory(pg, tmp_path):
    pg(ORDERS)
    db = Snowmelt(tmp_path / "db", "--memory-limit", "64MB")
    pg.follow(db, "t")
    pg("SET synchronous_commit = off")
    pg(
        "INSERT INTO t SELECT n, n FROM generate_series(4, 40000) n; UPDATE t SET id = -id; DELETE FROM t WHERE id % 3 = 0"
    )
    pg.assert_mirrored(db, "t")
    assert pg.copies() == 1
    db.close()


def test_a_server_follows_confirms_while_idle_and_reports(pg, tmp_path):
    pg(f"{ORDERS}; CREATE TABLE other (n int); DROP PUBLICATION everything; CREATE PUBLICATION everything FOR TABLE t")
    with Server(tmp_path / "closed") as db, pytest.raises(SqlError, match="--allow-host"):
        pg.follow(db, "t")
    with Server(tmp_path / "db", "--allow-host", f"127.0.0.1:{pg.port}") as db:
        pg.follow(db, "t")
        pg("INSERT INTO other SELECT generate_series(1, 50000)")
        [(end,)] = pg("SELECT pg_current_wal_lsn()")
        eventually(lambda: pg("SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn >= %s", end))
        assert shown(db, "state") == "RUNNING"
        assert 'snowmelt_source_failing{source="SNOWMELT.PUBLIC.S"} 0' in db.request("GET", "/metrics").text
        [(inputs,)] = db("SELECT inputs FROM TABLE(INFORMATION_SCHEMA.PIPELINE_GRAPH()) WHERE name = 'T'")
        assert json.loads(inputs) == [{"kind": "SOURCE", "name": "SNOWMELT.PUBLIC.S"}]

        pg.control("stop", "-m", "fast")
        eventually(lambda: shown(db, "state") == "STALLED")
        pg.control("start")
        pg("DELETE FROM t WHERE id = 1")
        eventually(lambda: db("SELECT COUNT(*) FROM t") == [("2",)] and shown(db, "last_error") is None)

        db("ALTER SOURCE s SUSPEND")
        eventually(lambda: not pg("SELECT FROM pg_replication_slots WHERE active"))
        pg("DELETE FROM t WHERE id = 2; INSERT INTO other SELECT generate_series(1, 100000)")
        eventually(lambda: int(shown(db, "retained_wal_bytes")) > 5e6)
        assert db("SELECT COUNT(*) FROM t") == [("2",)]
        db("ALTER SOURCE s RESUME")
        eventually(lambda: db("SELECT COUNT(*) FROM t") == [("1",)])
        db("DROP TABLE t")
        eventually(lambda: pg.slots() == [])
    assert SECRET not in pathlib.Path(db.log).read_text()


def test_tls_is_verified(pg, db):
    def certificate(name):
        paths = ["-keyout", pg.directory / f"{name}.key", "-out", pg.directory / f"{name}.crt"]
        more = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", *more, *paths]
        subprocess.run(command, check=True, capture_output=True)
        return f"SSL_ROOT_CERTIFICATE = '{(pg.directory / f'{name}.crt').read_text()}'"

    pg(ORDERS)
    own, other = certificate("server"), certificate("other")
    with pytest.raises(SqlError, match="does not offer TLS"):
        pg.follow(db, "t", host="localhost", more=own)
    pg.configure(ssl="on")
    (pg.directory / "pg_hba.conf").write_text("hostssl all all all scram-sha-256\n")
    pg.control("restart")
    for host, more in [("localhost", other), ("127.0.0.1", own), ("localhost", "SSL_MODE = 'VERIFY-FULL'")]:
        with pytest.raises(SqlError, match="invalid peer certificate"):
            pg.follow(db, "t", host=host, more=more)
    pg.follow(db, "t", host="localhost", more=own)
    pg("DELETE FROM t WHERE id = 1")
    pg.assert_mirrored(db, "t")


def test_rows_that_a_policy_hides_are_not_left_out_in_silence(pg, db):
    pg(f"{ORDERS}; CREATE ROLE reader LOGIN REPLICATION PASSWORD 'r'; GRANT SELECT ON t TO reader")
    pg.follow(db)
    db("ALTER SECRET pw SET USERNAME = 'reader' PASSWORD = 'r'")
    db("CREATE TABLE t FROM SOURCE s TABLE 't'")
    pg("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    with pytest.raises(SqlError, match="row-level security"):
        db("CREATE TABLE u FROM SOURCE s TABLE 't'")


def test_a_temporary_database_leaves_no_slot(pg):
    pg(ORDERS)
    script = []
    pg.follow(script.append, "t")
    subprocess.run([os.environ["SNOWMELT"], "run", "--command", ";".join(script)], check=True, capture_output=True)
    assert pg.slots() == []


def test_the_example_runs():
    ran = subprocess.run([*AS_USER, "examples/postgres/run"], check=True, capture_output=True, text=True)
    assert "Tromsø" in ran.stdout.split("Oslo")[-1]


PARTITIONED = """
    CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
    CREATE TABLE p PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 1);
    DROP PUBLICATION everything; CREATE PUBLICATION everything FOR TABLE t WITH (publish_via_partition_root)"""


@pytest.mark.parametrize(
    "before, steps",
    [
        (
            PARTITIONED,
            ["ALTER TABLE t DETACH PARTITION p", "UPDATE p SET n = 9", "ALTER TABLE t ATTACH PARTITION p DEFAULT"],
        ),
        (
            f"{ORDERS}; CREATE SCHEMA w; DROP PUBLICATION everything; CREATE PUBLICATION everything FOR TABLES IN SCHEMA public",
            ["ALTER TABLE t SET SCHEMA w", "DELETE FROM w.t WHERE id = 1", "ALTER TABLE w.t SET SCHEMA public"],
        ),
        ("CREATE TYPE c AS (a int, b int); CREATE TABLE t AS SELECT '(1,2)'::c", ["ALTER TYPE c DROP ATTRIBUTE a"]),
        (
            "CREATE TYPE e AS ENUM ('x'); CREATE DOMAIN d AS e; CREATE TYPE c AS (a d[]); CREATE TABLE t AS SELECT '({x})'::c",
            ["ALTER TYPE e RENAME VALUE 'x' TO 'y'"],
        ),
        (
            "CREATE TYPE e AS ENUM ('x'); CREATE TABLE t (a e)",
            [
                "ALTER TYPE e RENAME VALUE 'x' TO 'y'",
                "INSERT INTO t VALUES ('y')",
                "ALTER TYPE e RENAME VALUE 'y' TO 'x'",
            ],
        ),
        (
            "CREATE TYPE e AS ENUM ('x'); CREATE TYPE r AS RANGE (subtype = e); CREATE TABLE t AS SELECT '[x,x]'::r",
            ["ALTER TYPE e RENAME VALUE 'x' TO 'y'"],
        ),
        (
            f"{ORDERS}; ALTER TABLE t REPLICA IDENTITY FULL",
            ["ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET id = id + 1; ALTER TABLE t ADD PRIMARY KEY (id)"],
        ),
    ],
)
def test_changes_that_leave_the_table_looking_the_same(pg, db, before, steps):
    pg(before)
    pg.follow(db, "t")
    for step in steps:
        pg(step)
    pg.assert_mirrored(db, "t")


def test_what_cannot_be_followed_is_refused(pg, db):
    pg(f"{PARTITIONED}; CREATE UNLOGGED TABLE q PARTITION OF t FOR VALUES FROM (5) TO (6)")
    with pytest.raises(SqlError, match="unlogged or foreign partition public.q"):
        pg.follow(db, "t")
    pg("DROP TABLE q")
    with pytest.raises(SqlError, match="ID is in the key"):
        db("CREATE TABLE t (id FLOAT) FROM SOURCE s TABLE 't'")
    pg("ALTER TABLE p ALTER n SET NOT NULL, ADD UNIQUE (n); ALTER TABLE p REPLICA IDENTITY USING INDEX p_n_key")
    with pytest.raises(SqlError, match="public.p has a key"):
        pg.follow(db, "t")
    pg("ALTER TABLE p REPLICA IDENTITY DEFAULT")
    pg("ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE p ADD PRIMARY KEY (id)")
    with pytest.raises(SqlError, match="public.p has a key"):
        pg.follow(db, "t")


def test_a_chosen_type_follows_its_column(pg, db):
    pg("CREATE TABLE t AS SELECT 0.5 AS r")
    pg.follow(db)
    db("CREATE TABLE t (r FLOAT) FROM SOURCE s TABLE 't'")
    pg("ALTER TABLE t RENAME r TO q")
    db("ALTER SOURCE s REFRESH")
    assert "Q FLOAT" in db.one("SELECT GET_DDL('TABLE', 't')")
    assert db("DESCRIBE TABLE t")[0][:2] == ("Q", "FLOAT")


def test_a_copy_that_is_given_up_leaves_nothing_waiting(pg, db):
    pg(ORDERS)
    pg.follow(db)
    writer = pg.connect()
    writer.cursor().execute("DELETE FROM t")
    db("ALTER SESSION SET STATEMENT_TIMEOUT_IN_SECONDS = 1")
    with pytest.raises(SqlError, match="timeout"):
        db("CREATE TABLE t FROM SOURCE s TABLE 't'")
    eventually(lambda: not pg("SELECT FROM pg_replication_slots"), seconds=20)
    writer.close()
