"""Money moves between tables, through every kind of change, while both sides are killed."""

import contextlib
import random
import threading
import time

import psycopg2
from harness import Server, eventually, setting

TABLES = ["checking", "savings", "journal"]
TOTAL = 40 * 1000
SCHEMA = """
    CREATE TABLE checking (id int PRIMARY KEY, balance int, note text);
    CREATE TABLE savings (id int PRIMARY KEY, balance bigint, note text);
    ALTER TABLE checking ALTER note SET STORAGE EXTERNAL;
    ALTER TABLE savings ALTER note SET STORAGE EXTERNAL;
    CREATE TABLE journal (amount int, note text);
    ALTER TABLE journal REPLICA IDENTITY FULL;
    INSERT INTO checking SELECT n, 1000 FROM generate_series(1, 20) n;
    INSERT INTO savings SELECT * FROM checking"""


def change(draw):
    """One transaction, which keeps the total."""
    one, other = draw.sample(TABLES[:2], 2)
    amount, pick = (
        draw.randint(1, 5),
        lambda table: f"(SELECT id FROM {table} ORDER BY id OFFSET {draw.randrange(20)} LIMIT 1)",
    )
    give, take = (
        f"UPDATE {table} SET balance = balance + {n} WHERE id = {pick(table)}"
        for table, n in [(one, amount), (other, -amount)]
    )
    fresh = draw.randrange(100, 2**31)
    choices = {
        f"{give}; INSERT INTO journal VALUES ({amount}); {take}": 300,
        f"UPDATE {one} SET note = repeat('{fresh}', 900) WHERE id = {pick(one)}; {give}; {take}": 30,
        f"{give}; UPDATE {one} SET id = {fresh} WHERE id = {pick(one)}; {take}": 30,
        f"WITH gone AS (DELETE FROM {one} WHERE id = {pick(one)} RETURNING balance) INSERT INTO {one} SELECT {fresh}, balance FROM gone": 30,
        f"DELETE FROM journal WHERE ctid IN (SELECT ctid FROM journal WHERE amount = {amount} LIMIT 9)": 30,
        f"UPDATE journal SET note = 'seen' WHERE ctid = (SELECT min(ctid) FROM journal WHERE amount = {amount})": 10,
        f"{give}; SAVEPOINT p; {give}; ROLLBACK TO p; {take}": 10,
        f"{give}; ROLLBACK": 10,
        f"CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE {one}; TRUNCATE {one}, journal; INSERT INTO {one} TABLE kept": 1,
        f"{give}; ALTER TABLE {one} DROP COLUMN IF EXISTS extra, ADD extra int DEFAULT {amount}; {take}": 1,
        f"ALTER TABLE {one} ALTER balance TYPE bigint USING balance + 1; UPDATE {other} SET balance = balance - 1": 1,
    }
    return draw.choices(list(choices), list(choices.values()))[0]


def write(pg, draw, stop):
    while not stop.is_set():
        with contextlib.suppress(psycopg2.Error), contextlib.closing(pg.connect()) as connection:
            while not stop.wait(0.01):
                connection.cursor().execute(change(draw))
                connection.commit()


def test_the_total_never_moves(pg, tmp_path):
    seed = setting("SEEDS", 1)
    draw, stop = random.Random(seed), threading.Event()
    pg(SCHEMA)
    writer = threading.Thread(target=write, args=(pg, random.Random(seed), stop))
    total = "SELECT SUM(balance) AS total FROM (SELECT balance FROM checking UNION ALL SELECT balance FROM savings)"
    with Server(tmp_path / "db", "--allow-host", "127.0.0.1") as db, contextlib.ExitStack() as ending:
        writer.start()
        ending.callback(stop.set)
        pg.follow(db, *TABLES)
        db("ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds'")
        db(f"CREATE DYNAMIC TABLE total TARGET_LAG = '300 milliseconds' AS {total}")
        places = set()
        for _ in range(setting("KILLS", 25)):
            end = time.monotonic() + draw.uniform(0, 0.7)
            while time.monotonic() < end:
                assert db(f"SELECT total FROM total UNION ALL {total}") == [(str(TOTAL),)] * 2
            places.update(db('SHOW SOURCES ->> SELECT "lsn" FROM $1'))
            if draw.random() < 0.1:
                pg.control("restart", "-m", draw.choice(["fast", "immediate"]))
            db.kill()
            db.start()
        assert len(places) > setting("KILLS", 25) / 3, "the source hardly moved between the kills"
        stop.set()
        writer.join()
        pg.assert_mirrored(db, *TABLES)
        db("ALTER DYNAMIC TABLE total REFRESH")
        assert db("SELECT total FROM total") == [(str(TOTAL),)]
        eventually(lambda: len(pg("SELECT FROM pg_replication_slots")) == 1)
