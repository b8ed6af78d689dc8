import gzip
import json
import random
import time

import pytest
from harness import Server, SqlError, eventually
from lake import CREDENTIALS, ENDPOINT, SECRET, Proxy, client


def stage(bucket, endpoint=ENDPOINT, more=CREDENTIALS):
    return f"CREATE OR REPLACE STAGE s URL = 's3compat://{bucket}/in/' ENDPOINT = '{endpoint}' {more}"


def put(bucket, key, text):
    client("s3").put_object(Bucket=bucket, Key=key, Body=text)


def test_files_load_once_and_come_back(db, bucket, tmp_path):
    for key, text in {"in/a.csv": "1", "in/a b+é%.csv": "2", "in/x/ab.csv": "4", "ink.csv": "8"}.items():
        put(bucket, key, text)
    put(bucket, "in/folder/", "")
    put(bucket, "in/z.csv.gz", gzip.compress(b"16"))
    db(stage(bucket))
    db("CREATE TABLE t (n INT)")
    assert [row[0].split("/in/")[1] for row in db("LIST @s/a")] == ["a b+é%.csv", "a.csv"]
    assert len(db("COPY INTO t FROM @s")) == 4
    assert db("COPY INTO t FROM @s") == [("Copy executed with 0 files processed.",)]
    put(bucket, "in/a.csv", "32")
    db("COPY INTO t FROM @s PURGE = TRUE")
    assert (db.one("SELECT SUM(n) FROM t"), len(db("LIST @s"))) == (55, 3)
    assert db("SELECT $1, METADATA$FILENAME FROM @s/x") == [("4", "in/x/ab.csv")]
    db(f"COPY INTO t FROM 's3compat://{bucket}/ink.csv' ENDPOINT = '{ENDPOINT}' {CREDENTIALS}")
    assert db.one("SELECT SUM(n) FROM t") == 63

    (tmp_path / "p.csv").write_text("5\n")
    assert [db(f"PUT file://{tmp_path}/p.csv @s/up")[0][6] for _ in "12"] == ["UPLOADED", "SKIPPED"]
    db(f"GET @s/up file://{tmp_path}/down")
    assert gzip.decompress((tmp_path / "down/p.csv.gz").read_bytes()) == b"5\n"
    db("REMOVE @s")
    assert db("LIST @s") == []


@pytest.mark.parametrize("kind", ["CSV COMPRESSION = NONE", "PARQUET"])
def test_a_large_file_goes_in_parts_and_comes_in_ranges(db, bucket, proxy, kind):
    db(stage(bucket, proxy.url, f"{CREDENTIALS} FILE_FORMAT = (TYPE = {kind})"))
    db("CREATE TABLE t AS SELECT SEQ8() AS n, SHA2(SEQ8()::STRING, 512) AS s FROM TABLE(GENERATOR(ROWCOUNT => 90000))")
    db("COPY INTO @s/all FROM t SINGLE = TRUE MAX_FILE_SIZE = 100000000")
    with pytest.raises(SqlError, match="already exist"):
        db("COPY INTO @s/all FROM t SINGLE = TRUE")
    db("CREATE TABLE back LIKE t")
    db("COPY INTO back FROM @s")
    assert db("SELECT COUNT(*), HASH_AGG(*) FROM back") == db("SELECT COUNT(*), HASH_AGG(*) FROM t")
    assert sum("partNumber" in path for _, path, *_ in proxy.seen) == 2
    assert sum("range" in headers for _, _, headers, _ in proxy.seen) == 2


def test_directories_and_external_tables_follow_without_downloads(db, bucket, proxy):
    put(bucket, "in/a.csv", "1")
    db(stage(bucket, proxy.url, f"{CREDENTIALS} DIRECTORY = (ENABLE = TRUE)"))
    db("CREATE EXTERNAL TABLE e (n INT AS (value:c1::INT)) LOCATION = @s")
    assert db("SELECT relative_path, file_url FROM DIRECTORY(@s)") == [("a.csv", f"s3compat://{bucket}/in/a.csv")]
    put(bucket, "in/b.csv", "2")
    client("s3").delete_object(Bucket=bucket, Key="in/a.csv")
    db("ALTER EXTERNAL TABLE e REFRESH")
    assert db("SELECT n FROM e") == [(2,)]
    assert [path.split("/")[-1] for _, path, *_ in proxy.seen if "?" not in path] == ["a.csv", "b.csv"]


def test_a_pipe_loses_and_doubles_nothing_through_failed_requests_and_kills(db, bucket, proxy):
    draw = random.Random(1)
    db(stage(bucket, proxy.url))
    db("CREATE TABLE t (n INT)")
    db("CREATE PIPE p AUTO_INGEST = TRUE AS COPY INTO t FROM @s")

    def fate(method, path):
        chosen = draw.choice([None] * 8 + [403, 404, 500, "cut", "lose", "kill"])
        if chosen == "kill" and db.process:
            db.process.kill()
        return chosen

    proxy.fate, failures = fate, 0
    for step in range(25):
        put(bucket, f"in/{step}.csv", "\n".join(str(step * 1000 + n) for n in range(1000)))
        try:
            db("ALTER PIPE p REFRESH")
        except (SqlError, ValueError, OSError):
            failures += 1
            db.kill()
    proxy.fate = lambda *_: None
    db.kill()
    db("CALL SYSTEM$WAIT(1)")
    assert failures > 5
    assert db("SELECT COUNT(*), COUNT(DISTINCT n) FROM t") == [(25000, 25000)]


def test_a_wrong_key_or_a_store_that_is_down_is_named_and_no_key_is_shown(db, bucket):
    put(bucket, "in/a.csv", "1")
    db(stage(bucket, more=CREDENTIALS.replace(SECRET, "hush")))
    with pytest.raises(SqlError, match="SignatureDoesNotMatch") as wrong:
        db("LIST @s")
    assert "hush" not in str(wrong.value) and "testkey" not in str(wrong.value)
    db(stage(bucket, more=""))
    with pytest.raises(SqlError, match="AccessDenied.*unsigned"):
        db("LIST @s")
    db(f"ALTER STAGE s SET {CREDENTIALS} ENDPOINT = 'http://127.0.0.1:1'")
    with pytest.raises(SqlError, match="Could not list.*refused"):
        db("LIST @s")
    db(f"ALTER STAGE s SET {CREDENTIALS} ENDPOINT = '{ENDPOINT}'")
    db.close()
    assert len(db("LIST @s")) == 1


def test_a_server_reaches_only_the_hosts_that_are_allowed(tmp_path, bucket, proxy):
    put(bucket, "in/a.csv", "1")
    allowed = proxy.url.removeprefix("http://")
    with Server(tmp_path / "db", "--allow-host", allowed) as server, Proxy() as other:
        server(stage(bucket, other.url))
        with pytest.raises(SqlError, match="not among the hosts"):
            server("LIST @s")
        server(stage(bucket, proxy.url))
        server("CREATE TABLE t (n INT)")
        server("CREATE PIPE p AUTO_INGEST = TRUE AS COPY INTO t FROM @s")
        proxy.fate = lambda method, path: (307, {"Location": other.url + path}, b"")
        with pytest.raises(SqlError, match="not among the hosts"):
            server("LIST @s")
        proxy.fate = lambda *_: None
        put(bucket, "in/b.csv", "2")
        assert eventually(lambda: server("SELECT n FROM t")) == [("2",)]
        assert other.seen == []
        history = server("SELECT * FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY())")
    with open(server.log) as log:
        assert SECRET not in json.dumps(history) + log.read()


def test_the_markers_of_folders_are_no_files(db, bucket):
    for key in ["in/", "in/_temporary/", "in/v1.0/", "in/v1.0/a.csv", "in/empty.csv"]:
        put(bucket, key, "")
    db(stage(bucket))
    assert [row[0].split("/in/")[1] for row in db("LIST @s")] == ["empty.csv", "v1.0/a.csv"]


def test_a_pipe_that_is_created_while_the_store_is_down_leaves_the_older_files(db, bucket, proxy):
    put(bucket, "in/old.csv", "1\n")
    time.sleep(1)
    db(stage(bucket, proxy.url))
    db("CREATE TABLE t (n INT)")
    proxy.fate = lambda method, path: 403
    assert "cannot load yet" in db.one("CREATE PIPE p AUTO_INGEST = TRUE AS COPY INTO t FROM @s")
    proxy.fate = lambda method, path: None
    put(bucket, "in/new.csv", "2\n")
    db("CALL SYSTEM$WAIT(1)")
    assert db("SELECT n FROM t") == [(2,)]


def test_keys_are_not_shown_to_another_endpoint(db, bucket, proxy):
    db(stage(bucket))
    db(f"ALTER STAGE s SET ENDPOINT = '{proxy.url}'")
    with pytest.raises(SqlError, match="unsigned"):
        db("LIST @s")
    with Proxy() as other:
        proxy.fate = lambda method, path: (307, {"Location": other.url + path}, b"")
        db("ALTER STAGE s SET CREDENTIALS = (AWS_KEY_ID = 'k' AWS_SECRET_KEY = 's' AWS_TOKEN = 't')")
        with pytest.raises(SqlError):
            db("LIST @s")
        assert other.seen == []
