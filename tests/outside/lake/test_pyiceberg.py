"""pyiceberg writes through a real catalog, and reads back what we publish."""

import collections
import datetime
import decimal
import json
import random
import uuid

import chdb
import pyarrow as pa
import pytest
import requests
from harness import PASSWORD, Server, SqlError, eventually, setting
from lake import (
    CATALOG_URI,
    CREDENTIALS,
    FILES,
    KEY,
    S3,
    SECRET,
    Proxy,
    client,
    integration,
    local_volume,
    metadata_of,
    published,
    rest_catalog,
    scanned,
    selected,
    volume,
)
from pyiceberg import exceptions
from pyiceberg import types as t
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.transforms import BucketTransform, IdentityTransform


def follow(db, namespace, more=""):
    db(volume("lake", "warehouse"))
    db(integration("rest"))
    db(f"""CREATE ICEBERG TABLE t EXTERNAL_VOLUME = 'lake' CATALOG = 'rest'
        CATALOG_NAMESPACE = '{namespace}' CATALOG_TABLE_NAME = 't' {more}""")


def arrow(table, rows):
    return pa.Table.from_pylist(rows, table.schema().as_arrow())


class Writer:
    def __init__(self, namespace, seed):
        self.draw, self.next_id, self.names = random.Random(seed), 0, 0
        schema = Schema(
            t.NestedField(1, "id", t.LongType(), required=True),
            t.NestedField(2, "kind", t.StringType()),
            t.NestedField(3, "n", t.IntegerType()),
            identifier_field_ids=[1] if seed % 2 else [],
        )
        fields = [PartitionField(2, 1000, IdentityTransform(), "kind")] if seed % 3 != 1 else []
        merges = {"commit.manifest-merge.enabled": str(seed % 2 == 0), "commit.manifest.min-count-to-merge": "3"}
        self.table = rest_catalog().create_table(
            (namespace, "t"), schema, partition_spec=PartitionSpec(*fields), properties=merges
        )

    def rows(self, ids):
        def row(id):
            others = {field.name: self.draw.choice([None, 1, 2, 3]) for field in self.table.schema().fields}
            return {**others, "id": id, "kind": self.draw.choice(["a", "b c", None])}

        return arrow(self.table, [row(id) for id in ids])

    def extra_columns(self):
        return [field.name for field in self.table.schema().fields[3:]]

    def append(self):
        self.next_id += 20
        self.table.append(self.rows(range(self.next_id - 20, self.next_id)))

    def upsert(self):
        # pyiceberg matches against the snapshot's schema, so one of the present schema comes first.
        self.append()
        ids = self.draw.sample(range(self.next_id), 5)
        self.table.overwrite(self.rows(ids), overwrite_filter=f"id in ({', '.join(map(str, ids))})")

    def delete(self):
        self.table.delete(self.draw.choice(["kind = 'a'", "n = 2", f"id < {self.next_id // 3}"]))

    def compact(self):
        self.table.overwrite(self.table.scan().to_arrow().cast(self.table.schema().as_arrow()))

    def change_schema(self):
        self.names += 1
        with self.table.update_schema() as schema:
            extra, choice = self.extra_columns(), self.draw.randrange(4)
            if extra and choice == 0:
                schema.delete_column(extra[0])
            elif extra and choice == 1:
                schema.rename_column(extra[0], f"c{self.names}")
            elif choice == 2:
                schema.update_column("n", t.LongType())
            else:
                schema.add_column(f"c{self.names}", t.IntegerType())

    def change_partitions(self):
        if all(field.name != "slot" for field in self.table.spec().fields):
            with self.table.update_spec() as spec:
                spec.add_field("id", BucketTransform(2), "slot")

    def expire(self):
        self.table.maintenance.expire_snapshots().older_than(datetime.datetime.now(datetime.UTC)).commit()

    def roll_back(self):
        if snapshots := self.table.snapshots():
            self.table.manage_snapshots().set_current_snapshot(self.draw.choice(snapshots).snapshot_id).commit()


@pytest.mark.parametrize("seed", range(setting("SEEDS", 3)))
def test_we_equal_its_scan_and_it_reads_our_dynamic_table(db, namespace, bucket, seed):
    writer = Writer(namespace, seed)
    follow(db, namespace)
    db(volume("ours", bucket))
    query = "SELECT id % 7 AS slot, kind, COUNT(*) AS count, SUM(n) AS total FROM t GROUP BY ALL"
    db(
        f"CREATE DYNAMIC ICEBERG TABLE d TARGET_LAG = DOWNSTREAM EXTERNAL_VOLUME = 'ours' REFRESH_MODE = INCREMENTAL AS {query}"
    )
    db("CREATE STREAM s ON TABLE t")
    db("CREATE TABLE log (id INT, weight INT)")
    steps = [
        "append",
        "upsert",
        "delete",
        "compact",
        "change_schema",
        "change_schema",
        "change_partitions",
        "expire",
        "roll_back",
    ] * 3
    writer.draw.shuffle(steps)
    for step in ["append", *steps]:
        print(step)
        getattr(writer, step)()
        if writer.draw.random() < 0.2:
            db.close()
        db("ALTER ICEBERG TABLE t REFRESH")
        assert selected(db, "t") == scanned(writer.table)
        assert db.answer("SELECT * FROM t")["columns"] == [field.name.upper() for field in writer.table.schema().fields]
        if step in ("compact", "expire", "change_partitions"):
            assert db.one("SELECT SYSTEM$STREAM_HAS_DATA('s')") is False
        db("INSERT INTO log SELECT id, IFF(METADATA$ACTION = 'INSERT', 1, -1) FROM s")
        assert sorted(db("SELECT id, SUM(weight) FROM log GROUP BY 1 HAVING SUM(weight) <> 0")) == sorted(
            db("SELECT id, COUNT(*) FROM t GROUP BY 1")
        )
        db("ALTER DYNAMIC TABLE d REFRESH")
        assert scanned(published(db, "d")) == collections.Counter(db(query))


def test_an_upsert_is_an_update_and_reads_only_what_changed(db, namespace, proxy):
    writer = Writer(namespace, 1)
    for _ in range(4):
        writer.append()
    db(volume("lake", "warehouse", proxy.url))
    db(integration("rest", more=f"CATALOG_NAMESPACE = '{namespace}'"))
    db("CREATE ICEBERG TABLE t EXTERNAL_VOLUME = 'lake' CATALOG = 'rest' CATALOG_TABLE_NAME = 't'")
    db("CREATE STREAM s ON TABLE t")
    db("CREATE STREAM new ON TABLE t INSERT_ONLY = TRUE")
    proxy.seen.clear()
    writer.append()
    db("ALTER ICEBERG TABLE t REFRESH")
    db("ALTER ICEBERG TABLE t REFRESH")
    assert [path.split(".")[-1] for method, path, *_ in proxy.seen if method == "GET"] == ["avro", "avro", "parquet"]
    writer.table.upsert(arrow(writer.table, [{"id": 3, "kind": "new", "n": 0}]))
    db("ALTER ICEBERG TABLE t REFRESH")
    assert sorted(db("SELECT id, METADATA$ACTION, METADATA$ISUPDATE FROM s WHERE id < 80")) == [
        (3, "DELETE", True),
        (3, "INSERT", True),
    ]
    assert db("SELECT id, kind, METADATA$ACTION, METADATA$ISUPDATE FROM new WHERE id < 80") == [
        (3, "new", "INSERT", False)
    ]


def test_every_type_comes_in_and_goes_out(db, namespace, bucket):
    old = datetime.datetime(1901, 2, 3, 4, 5, 6, 789012)
    flat = [
        (t.BooleanType(), True),
        (t.IntegerType(), -(2**31)),
        (t.LongType(), 2**63 - 1),
        (t.FloatType(), 1.5),
        (t.DoubleType(), -0.1),
        (t.DecimalType(5, 2), decimal.Decimal("-123.45")),
        (t.DecimalType(12, 0), decimal.Decimal(-(10**11))),
        (t.DecimalType(38, 0), decimal.Decimal(10**37)),
        (t.DateType(), old.date()),
        (t.TimeType(), old.time()),
        (t.TimestampType(), old),
        (t.TimestamptzType(), old.replace(tzinfo=datetime.UTC)),
        (t.StringType(), "snø " * 40),
        (t.UUIDType(), uuid.UUID(int=7).bytes),
        (t.FixedType(2), b"\xff\x00"),
        (t.BinaryType(), b"\xfe"),
    ]
    inner = t.StructType(t.NestedField(101, "a", t.IntegerType()), t.NestedField(102, "b", t.StringType()))
    nested = [
        (t.ListType(103, inner, False), [{"a": 1, "b": None}, None]),
        (t.MapType(104, t.StringType(), 105, t.LongType(), False), {"k": 2}),
    ]
    columns = list(enumerate(flat + nested, 1))
    table = rest_catalog().create_table(
        (namespace, "t"), Schema(*(t.NestedField(at, f"c{at}", of) for at, (of, _) in columns))
    )
    table.append(arrow(table, [{f"c{at}": value for at, (_, value) in columns}, {}]))
    follow(db, namespace)
    assert selected(db, "t") == scanned(table)
    with table.update_schema() as schema:
        schema.rename_column("c17.element.a", "z")
    with table.update_schema() as schema:
        schema.add_column(("c17", "element", "a"), t.StringType())
    db("ALTER ICEBERG TABLE t REFRESH")
    assert selected(db, "t") == scanned(table)

    db(volume("ours", bucket))
    db("CREATE ICEBERG TABLE back EXTERNAL_VOLUME = 'ours' AS SELECT * EXCLUDE (c17, c18) FROM t")
    back = published(db, "back")
    assert scanned(back) == selected(db, "back")
    # Bounds that were wrong would have the file skipped.
    for condition in [
        "C2 = -2147483648",
        "C6 = -123.45",
        "C7 < 0",
        "C8 > 5",
        "C9 = '1901-02-03'",
        f"C13 = '{'snø ' * 40}'",
    ]:
        assert back.scan(condition).to_arrow().num_rows == 1, condition
    for condition in ["C2 > 0", "C6 > 0.00", "C7 > 0", "C8 < 5", "C9 > '1902-01-01'", "C13 < 'a'"]:
        assert list(back.scan(condition).plan_files()) == [], condition


def test_clickhouse_reads_our_position_deletes_and_we_read_its(db, tmp_path, monkeypatch):
    # ClickHouse reads only below its working directory.
    monkeypatch.chdir(tmp_path)
    db(local_volume("v", tmp_path))
    db("""CREATE ICEBERG TABLE t EXTERNAL_VOLUME = 'v' ICEBERG_MERGE_ON_READ_BEHAVIOR = 'ENABLED'
        AS SELECT SEQ8() AS id, 'a' AS s FROM TABLE(GENERATOR(ROWCOUNT => 1000))""")
    for change in ["UPDATE t SET s = 'b' WHERE id % 50 = 0", "DELETE FROM t WHERE id % 70 = 0"]:
        db(change)
        table = published(db, "t")
    assert int(table.current_snapshot().summary["total-position-deletes"]) > 20
    session = chdb.session.Session()

    def seen(source):
        lines = str(session.query(f"SELECT * FROM {source}", "JSONCompactEachRow")).splitlines()
        return collections.Counter(tuple(json.loads(line)) for line in lines)

    assert seen(f"icebergLocal('{table.location().removeprefix('file://')}')") == selected(db, "t") == scanned(table)

    session.query("SET allow_insert_into_iceberg = 1")
    session.query(f"CREATE TABLE theirs (id Int32, s String) ENGINE = IcebergLocal('{tmp_path}/theirs/')")
    session.query("INSERT INTO theirs SELECT number, 'a' FROM numbers(100)")
    session.query("ALTER TABLE theirs DELETE WHERE id % 3 = 0")
    newest = max((tmp_path / "theirs/metadata").glob("*.json"))
    db(FILES)
    db(f"CREATE ICEBERG TABLE theirs EXTERNAL_VOLUME = 'v' CATALOG = 'files' METADATA_FILE_PATH = '{newest}'")
    assert selected(db, "theirs") == seen("theirs") and len(seen("theirs")) == 66


def test_a_publication_survives_failed_requests_and_kills(db, bucket, proxy):
    draw = random.Random(2)
    db(volume("v", bucket, proxy.url))
    db("""CREATE ICEBERG TABLE t EXTERNAL_VOLUME = 'v' ICEBERG_MERGE_ON_READ_BEHAVIOR = 'ENABLED'
        AS SELECT SEQ8() AS id, 0 AS n FROM TABLE(GENERATOR(ROWCOUNT => 500))""")
    directory = published(db, "t").location()
    states, failures = [selected(db, "t")], 0

    def fate(method, path):
        chosen = draw.choice([None] * 40 + [403, 500, "cut", "lose", "kill"])
        if chosen == "kill" and db.process:
            db.process.kill()
        return chosen

    for step in range(setting("KILLS", 30)):
        db(f"UPDATE t SET n = n + 1 WHERE id % 97 = {step % 97}")
        db(f"INSERT INTO t VALUES ({1000 + step}, 0)")
        states.append(selected(db, "t"))
        proxy.fate = fate
        try:
            metadata_of(db, "t")
        except (SqlError, ValueError, OSError):
            failures += 1
            db.kill()
        proxy.fate = lambda *_: None
        assert scanned(StaticTable.from_metadata(directory, S3)) in states
    table = published(db, "t")
    assert failures > 5 and table.location() == directory and scanned(table) == states[-1]

    listed = client("s3").list_objects_v2(Bucket=bucket)["Contents"]
    data = {f"s3://{bucket}/{found['Key']}" for found in listed if found["Key"].endswith(".parquet")}
    entries = (
        entry
        for snapshot in table.snapshots()
        for manifest in snapshot.manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io)
    )
    assert data == {entry.data_file.file_path for entry in entries} or len(table.snapshots()) >= 99


def test_a_load_survives_failed_requests_and_kills(db, namespace, proxy):
    writer, draw = Writer(namespace, 0), random.Random(3)
    db(volume("lake", "warehouse", proxy.url))
    db(integration("rest"))
    db(
        f"CREATE ICEBERG TABLE t EXTERNAL_VOLUME = 'lake' CATALOG = 'rest' CATALOG_NAMESPACE = '{namespace}' CATALOG_TABLE_NAME = 't'"
    )

    def fate(method, path):
        chosen = draw.choice([None] * 60 + [403, 404, "cut", "lose", "kill"])
        if chosen == "kill" and db.process:
            db.process.kill()
        return chosen

    failures = 0
    for _ in range(15):
        before = selected(db, "t")
        draw.choice([writer.append, writer.upsert])()
        proxy.fate = fate
        try:
            db("ALTER ICEBERG TABLE t REFRESH")
        except (SqlError, ValueError, OSError):
            failures += 1
            db.kill()
            assert selected(db, "t") == before
        proxy.fate = lambda *_: None
        db("ALTER ICEBERG TABLE t REFRESH")
        assert selected(db, "t") == scanned(writer.table)
    assert failures > 3


def test_oauth_vended_credentials_and_the_hosts_that_a_catalog_names(tmp_path, namespace, proxy):
    Writer(namespace, 0).append()
    loaded = requests.get(f"{CATALOG_URI}/v1/namespaces/{namespace}/tables/t").json()
    answers = {
        "tokens": {"access_token": "issued", "token_type": "bearer"},
        "config": {"defaults": {}, "overrides": {}},
    }
    answers["t"] = {**loaded, "config": {**S3, "s3.endpoint": proxy.url}}
    with Proxy() as catalog, Proxy() as other:
        catalog.fate = lambda _, path: (200, {}, json.dumps(answers[path.split("/")[-1]]).encode())
        flags = [f"--allow-host={it.url.removeprefix('http://')}" for it in (catalog, proxy)]
        with Server(tmp_path / "db", *flags) as server:
            login = "REST_AUTHENTICATION = (TYPE = OAUTH OAUTH_CLIENT_ID = 'me' OAUTH_CLIENT_SECRET = 'hush' OAUTH_ALLOWED_SCOPES = ('a', 'b'))"
            server(integration("rest", catalog.url, "ACCESS_DELEGATION_MODE = VENDED_CREDENTIALS", login))
            server(
                f"CREATE ICEBERG TABLE t CATALOG = 'rest' CATALOG_NAMESPACE = '{namespace}' CATALOG_TABLE_NAME = 't'"
            )
            assert server("SELECT COUNT(*) FROM t") == [("20",)]
            assert b"client_secret=hush" in catalog.seen[0][3] and b"scope=a+b" in catalog.seen[0][3]
            assert catalog.seen[-1][2]["authorization"] == "Bearer issued"

            def assert_refused():
                with pytest.raises(SqlError, match="not among the hosts"):
                    server("ALTER ICEBERG TABLE t REFRESH")

            answers["t"]["config"]["s3.endpoint"] = other.url
            assert_refused()
            for name in ["uri", "oauth2-server-uri"]:
                answers["config"]["overrides"] = {name: other.url}
                assert_refused()
            catalog.fate = lambda _, path: (302, {"Location": other.url + path}, b"")
            assert_refused()
            assert other.seen == []
            catalog.fate = lambda *_: (401, {}, f"hush {SECRET}".encode())
            with pytest.raises(SqlError, match="from the catalog") as refused:
                server("ALTER ICEBERG TABLE t REFRESH")
            assert "hush" not in str(refused.value) and SECRET not in str(refused.value)


def test_a_server_follows_by_itself_and_offers_its_tables_under_grants(tmp_path, namespace, bucket):
    writer = Writer(namespace, 0)
    with Server(tmp_path / "db", "--allow-host", "127.0.0.1") as server:
        follow(server, namespace, "AUTO_REFRESH = TRUE")
        for sql in f"""ALTER CATALOG INTEGRATION rest SET REFRESH_INTERVAL_SECONDS = 1;
            ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '1 second';
            {volume("ours", bucket)};
            CREATE DYNAMIC ICEBERG TABLE d TARGET_LAG = '1 second' EXTERNAL_VOLUME = 'ours' AS SELECT COUNT(*) AS n FROM t;
            CREATE ICEBERG TABLE hidden (n INT) EXTERNAL_VOLUME = 'ours';
            ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE;
            CREATE ROLE reader; CREATE USER ann PASSWORD = 'Long enough 123'; GRANT ROLE reader TO USER ann;
            GRANT USAGE ON DATABASE snowmelt TO ROLE reader; GRANT USAGE ON SCHEMA public TO ROLE reader;
            GRANT SELECT ON DYNAMIC TABLE d TO ROLE reader""".split(";"):
            server(sql)

        def catalog(**login):
            return RestCatalog("ours", uri=f"{server.url}/polaris/api/catalog", warehouse="SNOWMELT", **S3, **login)

        admin, ann = (catalog(token=PASSWORD), catalog(credential="ann:Long enough 123", scope="session:role:reader"))
        assert admin.list_namespaces() == [("PUBLIC",)] and admin.table_exists("PUBLIC.HIDDEN")
        assert admin.list_tables("PUBLIC") == [("PUBLIC", "D"), ("PUBLIC", "HIDDEN")]
        assert ann.list_tables("PUBLIC") == [("PUBLIC", "D")]
        writer.append()
        eventually(lambda: scanned(ann.load_table("PUBLIC.D")) == {(20,): 1})
        server("ALTER EXTERNAL VOLUME ours SET ALLOW_WRITES = FALSE")
        assert scanned(ann.load_table("PUBLIC.D")) == {(20,): 1}
        server("ALTER EXTERNAL VOLUME ours SET ALLOW_WRITES = TRUE")
        for name in ["PUBLIC.HIDDEN", "PUBLIC.NONE"]:
            with pytest.raises(exceptions.NoSuchTableError):
                ann.load_table(name)
        with pytest.raises(exceptions.RESTError, match="not authorized"):
            catalog(credential="ann:Long enough 123", scope="session:role:public")
        with pytest.raises(exceptions.UnauthorizedError):
            catalog(token="wrong")
        assert (
            server.request("DELETE", "/polaris/api/catalog/v1/SNOWMELT/namespaces/PUBLIC/tables/D").status_code == 403
        )

        server(
            f"ALTER EXTERNAL VOLUME lake SET {volume('x', 'warehouse').split(' x ')[1].replace(CREDENTIALS, CREDENTIALS.replace(KEY, 'wrong'))}"
        )
        writer.append()
        status = eventually(
            lambda: (it := server("SELECT SYSTEM$AUTO_REFRESH_STATUS('t')")[0][0]) and "STALLED" in it and it
        )
        assert "403" in status or "AccessKey" in status
        server(f"ALTER EXTERNAL VOLUME lake SET {volume('x', 'warehouse').split(' x ')[1]}")
        eventually(lambda: server("SELECT n FROM d") == [("40",)])
