"""Delete files of every kind, against a model, and files that are missing or damaged."""

import collections
import copy
import datetime
import gzip
import json
import pathlib
import random

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import SqlError, setting
from lake import FILES, local_volume, metadata_of, published, scanned, selected
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from writer import LIST_SCHEMA, Table


def create(db, table):
    db(local_volume("v", table.directory))
    db(FILES)
    db(
        f"CREATE ICEBERG TABLE t EXTERNAL_VOLUME = 'v' CATALOG = 'files' METADATA_FILE_PATH = '{table.commit()[0].name}'"
    )


def expected(table):
    return collections.Counter((row["id"], row["kind"], row["n"]) for row in table.rows())


@pytest.mark.parametrize("has_equality", [False, True])
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("seed", range(setting("SEEDS", 2)))
def test_seeded_changes_equal_the_model(db, tmp_path, seed, version, has_equality):
    draw, table = random.Random(seed), Table(tmp_path / "t", version)
    kinds = ["a", "b", None]
    create(db, table)
    db("CREATE STREAM s ON TABLE t")
    db("CREATE TABLE sink (n INT)")
    history, before = [[]], {}
    for _ in range(60):
        for step in draw.choices(
            ["append", "positions", "update", "compact"] + ["equality"] * 2 * has_equality, k=draw.randint(1, 3)
        ):
            file = draw.choice([file for file in table.data() if file["rows"]] or [None])
            if step == "append" or not file:
                table.append(
                    draw.choice(kinds), [{"id": draw.randrange(30), "n": draw.choice([None, 1, 2])} for _ in range(15)]
                )
            elif step == "equality":
                key = draw.choice(
                    [{"id": draw.randrange(30)}, {"n": draw.choice([None, 1]), "kind": draw.choice(kinds)}]
                )
                table.delete_equal(draw.choice([..., *kinds]), key)
            elif step == "compact":
                table.files.remove(file)
                table.files = [other for other in table.files if other.get("referenced_data_file") != file["file_path"]]
                table.append(file["partition"]["kind"], list(file["rows"].values())[::-1])
            else:
                at, row = draw.choice(list(file["rows"].items()))
                table.delete_positions(file, [at])
                if step == "update":
                    table.append(row["kind"], [{**row, "n": draw.randrange(10, 99)}])
        if draw.random() < 0.15:
            table.files = copy.deepcopy(draw.choice(history))
        path, files = table.commit()
        history.append(files)
        if draw.random() < 0.3:
            continue
        db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")
        assert selected(db, "t") == expected(table)
        if not has_equality:
            assert scanned(StaticTable.from_metadata(str(path))) == expected(table)

        # Format 3 pairs rows by their lineage, and format 2 only if they are equal.
        now = {row["_row_id"]: (row["id"], row["kind"], row["n"]) for row in table.rows()}
        if version == 3:
            changed = [id for id in before | now if before.get(id) != now.get(id)]
            sides = [(before, "DELETE"), (now, "INSERT")]
            change = [
                (*side[id], action, id in before and id in now)
                for side, action in sides
                for id in changed
                if id in side
            ]
        else:
            old, new = (collections.Counter(before.values()), collections.Counter(now.values()))
            change = [
                (*row, action, False)
                for rows, action in [(old - new, "DELETE"), (new - old, "INSERT")]
                for row in rows.elements()
            ]
        assert collections.Counter(db("SELECT * EXCLUDE METADATA$ROW_ID FROM s")) == collections.Counter(change)
        db("INSERT INTO sink SELECT n FROM s")
        before = now


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_that_is_missing_or_damaged_fails_the_refresh_until_it_is_back(db, tmp_path, version):
    table = Table(tmp_path / "t", version)
    table.append("a", [{"id": id, "n": 1} for id in range(9)])
    create(db, table)
    rows, old = expected(table), set(table.directory.iterdir())
    table.delete_positions(table.data()[0], [1])
    table.delete_equal(..., {"id": 2})
    table.append("b", [{"id": 9, "n": 1}])
    path, _ = table.commit()
    new = set(table.directory.iterdir()) - old
    assert len(new) == 8
    for file in new:
        whole = file.read_bytes()
        cut = whole[: 20 if file.suffix == ".puffin" else len(whole) - 20]
        for damage in [None, b"", cut, bytes(len(whole))]:
            file.unlink() if damage is None else file.write_bytes(damage)
            with pytest.raises(SqlError, match=file.name):
                db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")
            assert selected(db, "t") == rows
        file.write_bytes(whole)
    path.write_bytes(gzip.compress(path.read_bytes()))
    db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")
    assert selected(db, "t") == expected(table) != rows


def test_what_cannot_be_read_is_refused_by_name(db, tmp_path):
    table = Table(tmp_path / "t", 3)
    table.append("a", [{"id": 1, "n": 1}])
    create(db, table)

    def assert_refused(cause, change=lambda metadata: None):
        table.manifests.clear()
        path, _ = table.commit()
        metadata = json.loads(path.read_text())
        change(metadata)
        path.write_text(json.dumps(metadata))
        with pytest.raises(SqlError, match=cause):
            db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")

    assert_refused("format 4", lambda it: it.update({"format-version": 4}))
    assert_refused("UUID differs", lambda it: it.update({"table-uuid": "0" * 32}))
    assert_refused("geometry", lambda it: it["schemas"][0]["fields"][2].update(type="geometry"))
    assert_refused("encrypted", lambda it: it["snapshots"][0].update({"key-id": "k"}))
    table.delete_equal(..., {"id": 1})
    delete = table.files[-1]
    delete["file_format"] = "ORC"
    assert_refused("ORC")
    delete.update(file_format="PARQUET", equality_ids=[3])
    assert_refused("lacks the required field 'n'")
    outside = pathlib.Path(delete["file_path"].removeprefix("file:")).rename(tmp_path / "outside.parquet")
    for location, cause in [
        (str(outside), "outside the external volume"),
        (f"{table.directory}/../outside.parquet", "not a path within"),
    ]:
        delete.update(file_path=location, equality_ids=[1])
        assert_refused(cause)
    assert db("SELECT id FROM t") == [(1,)]


def test_a_default_fills_old_rows_even_in_format_2(db, tmp_path):
    table = Table(tmp_path / "t", 2)
    table.append("a", [{"id": 1, "n": 1}])
    create(db, table)
    path, _ = table.commit()
    metadata = json.loads(path.read_text())
    added = {"id": 4, "name": "day", "required": True, "type": "date", "initial-default": "1969-12-31"}
    metadata["schemas"][0]["fields"].append(added)
    path.write_text(json.dumps({**metadata, "last-column-id": 4}))
    db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")
    assert db("SELECT * FROM t") == [(1, "a", 1, "1969-12-31")]


def test_a_list_of_manifests_that_lacks_its_end_is_damaged(db, tmp_path):
    table = Table(tmp_path / "t", 2)
    create(db, table)
    table.append("a", [{"id": 1, "n": 1}, {"id": 2, "n": 2}])
    table.delete_positions(table.data()[0], [0])
    path, _ = table.commit()
    metadata = json.loads(path.read_text())
    snapshot = metadata["snapshots"][0]
    snapshot["summary"] |= {"total-data-files": "1", "total-delete-files": "1"}
    path.write_text(json.dumps(metadata))
    with open(snapshot["manifest-list"], "wb") as out:
        fastavro.writer(out, LIST_SCHEMA, [table.manifest(table.data())])
    with pytest.raises(SqlError, match="total-delete-files is 1"):
        db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")


def test_rows_keep_their_lineage_when_all_are_read_again(db, tmp_path):
    table = Table(tmp_path / "t", 3)
    table.append("a", [{"id": 1, "n": 1}])
    create(db, table)
    db("CREATE STREAM s ON TABLE t")
    path, _ = table.commit()
    metadata = json.loads(path.read_text())
    metadata["schemas"][0]["fields"].append(
        {"id": 4, "name": "more", "type": "int", "required": False, "initial-default": 5}
    )
    path.write_text(json.dumps(metadata | {"last-column-id": 4}))
    db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")
    assert db("SELECT more, METADATA$ISUPDATE FROM s ORDER BY more") == [(5, True), (None, True)]


def test_a_former_partition_column_can_be_dropped(db, tmp_path):
    catalog = SqlCatalog("local", uri="sqlite://", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("n")
    rows = pa.table({"id": [1, 2], "p": ["a", "b"]})
    table = catalog.create_table("n.t", rows.schema, properties={"format-version": "1"})
    table.update_spec().add_identity("p").commit()
    table.append(rows)
    table.update_spec().remove_field("p").commit()
    table.update_schema().delete_column("p").commit()
    db(local_volume("v", tmp_path))
    db(FILES)
    db(
        f"CREATE ICEBERG TABLE t EXTERNAL_VOLUME = 'v' CATALOG = 'files' METADATA_FILE_PATH = '{table.metadata_location}'"
    )
    assert db("SELECT * FROM t ORDER BY id") == [(1,), (2,)]


def test_a_delete_file_that_has_lost_rows_is_damaged(db, tmp_path):
    table = Table(tmp_path / "t", 2)
    table.append("a", [{"id": id, "n": 1} for id in range(5)])
    table.delete_positions(table.data()[0], [0, 1, 2])
    data, deletes = (file["file_path"] for file in table.files)
    short = table.parquet([{"file_path": data, "pos": 0}], ["file_path", "pos"])
    pathlib.Path(short).replace(deletes.removeprefix("file:"))
    with pytest.raises(SqlError, match="it has 1 rows, and its manifest says 3"):
        create(db, table)


def test_old_rows_gain_a_lineage_with_format_3(db, tmp_path):
    table = Table(tmp_path / "t", 2)
    table.append("a", [{"id": id, "n": 1} for id in range(3)])
    create(db, table)
    db("CREATE STREAM s ON TABLE t")
    table.version, table.manifests, table.files[0]["first_row_id"] = 3, {}, 0
    db(f"ALTER ICEBERG TABLE t REFRESH '{table.commit()[0].name}'")
    table.delete_positions(table.files[0], [1])
    table.append("a", [{"id": 1, "n": 2, "_row_id": 1}])
    db(f"ALTER ICEBERG TABLE t REFRESH '{table.commit()[0].name}'")
    assert db("SELECT id, n, METADATA$ISUPDATE FROM s ORDER BY n") == [(1, 1, True), (1, 2, True)]


def test_metadata_that_is_overwritten_is_read_again(db, tmp_path):
    table = Table(tmp_path / "t", 2)
    create(db, table)
    for id in range(2):
        table.append("a", [{"id": id, "n": 1}])
        table.commit()[0].replace(table.directory / "current.json")
        db("ALTER ICEBERG TABLE t REFRESH 'current.json'")
    assert selected(db, "t") == expected(table)


def test_a_new_column_cannot_take_the_name_of_an_old_one(db, tmp_path):
    table = Table(tmp_path / "t", 2)
    create(db, table)
    path, _ = table.commit()
    metadata = json.loads(path.read_text())
    metadata["schemas"][0]["fields"].append({"id": 4, "name": "N", "type": "int", "required": False})
    path.write_text(json.dumps(metadata | {"last-column-id": 4}))
    with pytest.raises(SqlError, match="N would now mean the other"):
        db(f"ALTER ICEBERG TABLE t REFRESH '{path.name}'")


def test_times_that_are_keys_of_a_map_keep_their_digits(db, tmp_path):
    times = [(datetime.time(1, 2, 3, micros), micros) for micros in (0, 5)]
    pq.write_table(pa.table({"m": pa.array([times], pa.map_(pa.time64("us"), pa.int32()))}), tmp_path / "m.parquet")
    db("ALTER SESSION UNSET TIME_OUTPUT_FORMAT")
    db(f"CREATE STAGE s URL = 'file://{tmp_path}' FILE_FORMAT = (TYPE = PARQUET)")
    assert db.one("SELECT TO_JSON($1:m) FROM @s/m.parquet") == '{"01:02:03":0,"01:02:03.000005":5}'


@pytest.mark.parametrize("ending", [".parquet", ".avro", ".metadata.json"])
def test_a_table_of_ours_whose_files_are_damaged_is_published_anew(db, tmp_path, ending):
    db(local_volume("v", tmp_path / "lake"))
    db("CREATE ICEBERG TABLE t (a INT) EXTERNAL_VOLUME = 'v' CATALOG = 'SNOWFLAKE'")
    db("INSERT INTO t VALUES (1111), (2222), (3333), (4444)")
    metadata_of(db, "t")
    for file in (tmp_path / "lake").rglob(f"*{ending}"):
        whole = file.read_bytes()
        file.write_bytes(whole.replace(b"\xae\x08", b"\xaf\x08") if ending == ".parquet" else b"junk")
        assert file.read_bytes() != whole
    db("DELETE FROM t WHERE a = 1111")
    assert scanned(published(db, "t")) == selected(db, "t")
