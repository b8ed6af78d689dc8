"""Writes what pyiceberg cannot: position deletes, equality deletes, and format 3's deletion vectors and row
lineage. It follows the specification, and keeps a model of the rows that does not depend on it."""

import copy
import json
import struct
import uuid
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap

IDS = {"id": 1, "kind": 2, "n": 3, "_row_id": 2147483540, "file_path": 2147483546, "pos": 2147483545}
SCHEMA = {
    "type": "struct",
    "schema-id": 0,
    "fields": [
        {"id": IDS[name], "name": name, "required": False, "type": of}
        for name, of in [("id", "long"), ("kind", "string"), ("n", "long")]
    ],
}
SPECS = [[], [{"source-id": 2, "field-id": 1000, "name": "kind", "transform": "identity"}]]


def record(name, fields):
    """A field whose type is in a list is optional."""

    def field(name, id, of):
        optional = {"type": ["null", *of], "default": None} if isinstance(of, list) else {"type": of}
        return {"name": name, "field-id": id, **optional}

    return {"type": "record", "name": name, "fields": [field(*it) for it in fields]}


def entry_schema(spec):
    partition = record("r102", [("kind", 1000, ["string"])] if spec else [])
    file = [
        ("content", 134, "int"),
        ("file_path", 100, "string"),
        ("file_format", 101, "string"),
        ("partition", 102, partition),
        ("record_count", 103, "long"),
        ("file_size_in_bytes", 104, "long"),
        ("equality_ids", 135, [{"type": "array", "items": "int", "element-id": 136}]),
        ("first_row_id", 142, ["long"]),
        ("referenced_data_file", 143, ["string"]),
        ("content_offset", 144, ["long"]),
        ("content_size_in_bytes", 145, ["long"]),
    ]
    numbers = [("snapshot_id", 1, ["long"]), ("sequence_number", 3, ["long"]), ("file_sequence_number", 4, ["long"])]
    return record("manifest_entry", [("status", 0, "int"), *numbers, ("data_file", 2, record("r2", file))])


COUNTS = [f"{what}_{unit}_count" for unit in ("files", "rows") for what in ("added", "existing", "deleted")]
LIST_SCHEMA = record(
    "manifest_file",
    [
        ("manifest_path", 500, "string"),
        ("manifest_length", 501, "long"),
        ("partition_spec_id", 502, "int"),
        ("content", 517, "int"),
        ("sequence_number", 515, "long"),
        ("min_sequence_number", 516, "long"),
        ("added_snapshot_id", 503, "long"),
        *(
            (name, id, "int" if id < 510 else "long")
            for name, id in zip(COUNTS, [504, 505, 506, 512, 513, 514], strict=True)
        ),
        ("first_row_id", 520, ["long"]),
    ],
)


class Table:
    """`files` are the live ones. A data file's `rows` maps the positions that are not deleted to their rows."""

    def __init__(self, directory, version):
        directory.mkdir()
        self.directory, self.version, self.uuid = directory, version, str(uuid.uuid4())
        self.files, self.manifests, self.sequence, self.next_row_id = [], {}, 1, 0

    def path(self, ending):
        return self.directory / f"{uuid.uuid4()}.{ending}"

    def add(self, path, content, count, kind, **more):
        """A `kind` of ... stands for no partition."""
        file = {"content": content, "file_path": f"file:{path}", "file_format": path.suffix[1:].upper()}
        file |= {"record_count": count, "file_size_in_bytes": path.stat().st_size, "sequence": self.sequence}
        self.files.append({**file, "partition": {} if kind is ... else {"kind": kind}, **more})

    def parquet(self, rows, names):
        fields = [
            pa.field(
                name,
                pa.string() if name in ("kind", "file_path") else pa.int64(),
                metadata={"PARQUET:field_id": str(IDS[name])},
            )
            for name in names
        ]
        path = self.path("parquet")
        pq.write_table(pa.Table.from_pylist(rows, pa.schema(fields)), path, row_group_size=7)
        return path

    def data(self):
        return [file for file in self.files if file["content"] == 0]

    def rows(self):
        return [row for file in self.data() for row in file["rows"].values()]

    def append(self, kind, rows):
        """The partition's column is left out of the file. Rows that have a `_row_id` keep it."""
        path = self.parquet(rows, ["n", "id"] + (["_row_id"] if self.version == 3 else []))
        rows = [{"_row_id": self.next_row_id + at, **row, "kind": kind} for at, row in enumerate(rows)]
        self.add(
            path,
            0,
            len(rows),
            kind,
            rows=dict(enumerate(rows)),
            by_position=set(),
            first_row_id=self.next_row_id if self.version == 3 else None,
        )
        self.next_row_id += len(rows)

    def delete_positions(self, file, positions):
        kind, location = file["partition"]["kind"], file["file_path"]
        file["rows"] = {at: row for at, row in file["rows"].items() if at not in positions}
        file["by_position"] |= set(positions)
        if self.version == 2:
            rows = [{"file_path": location, "pos": at} for at in sorted(positions)]
            return self.add(self.parquet(rows, ["file_path", "pos"]), 1, len(rows), kind)
        self.files = [other for other in self.files if other.get("referenced_data_file") != location]
        body = bytes.fromhex("D1D33964") + struct.pack("<qI", 1, 0) + BitMap(file["by_position"]).serialize()
        blob = struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        described = {
            "type": "deletion-vector-v1",
            "fields": [IDS["pos"]],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": 4,
            "length": len(blob),
        }
        described["properties"] = {"referenced-data-file": location, "cardinality": str(len(file["by_position"]))}
        footer, path = json.dumps({"blobs": [described]}).encode(), self.path("puffin")
        path.write_bytes(b"PFA1" + blob + b"PFA1" + footer + struct.pack("<iI", len(footer), 0) + b"PFA1")
        self.add(
            path,
            1,
            len(file["by_position"]),
            kind,
            referenced_data_file=location,
            content_offset=4,
            content_size_in_bytes=len(blob),
        )

    def delete_equal(self, kind, key):
        self.add(self.parquet([key], list(key)), 2, 1, kind, equality_ids=[IDS[name] for name in key])
        for file in self.data():
            if file["sequence"] < self.sequence and kind in (..., file["partition"]["kind"]):
                file["rows"] = {
                    at: row for at, row in file["rows"].items() if any(row[name] != key[name] for name in key)
                }

    def manifest(self, files):
        """One that lists the same files as before is used again. Those of this commit inherit their sequence number."""
        key = tuple(file["file_path"] for file in files)
        if key not in self.manifests:
            path, spec, is_data = (self.path("avro"), len(files[0]["partition"]), files[0]["content"] == 0)
            new = [file for file in files if file["sequence"] == self.sequence]
            old = [file for file in files if file["sequence"] < self.sequence]
            entries = [{"status": 1, "data_file": file} for file in new]
            entries += [
                {
                    "status": 0,
                    "snapshot_id": it["sequence"],
                    "sequence_number": it["sequence"],
                    "file_sequence_number": it["sequence"],
                    "data_file": it,
                }
                for it in old
            ]
            header = {
                "schema": json.dumps(SCHEMA),
                "partition-spec": json.dumps(SPECS[spec]),
                "partition-spec-id": str(spec),
            }
            header |= {"format-version": str(self.version), "content": "data" if is_data else "deletes"}
            with open(path, "wb") as out:
                fastavro.writer(out, entry_schema(spec), entries, codec="deflate", metadata=header)
            counts = [len(new), len(old), 0, *(sum(file["record_count"] for file in some) for some in (new, old)), 0]
            self.manifests[key] = {
                "manifest_path": str(path),
                "manifest_length": path.stat().st_size,
                "partition_spec_id": spec,
                "content": int(not is_data),
                "sequence_number": self.sequence,
                "min_sequence_number": min(file["sequence"] for file in files),
                "added_snapshot_id": self.sequence,
                "first_row_id": files[0].get("first_row_id"),
                **dict(zip(COUNTS, counts, strict=True)),
            }
        return self.manifests[key]

    def commit(self):
        """Gives the metadata file, and the files, to which the table can be rolled back."""
        groups = {}
        for file in self.files:
            groups.setdefault((file["content"] == 0, len(file["partition"]), file["sequence"] // 3), []).append(file)
        listed, path = self.path("avro"), self.path("metadata.json")
        with open(listed, "wb") as out:
            fastavro.writer(out, LIST_SCHEMA, map(self.manifest, groups.values()))
        snapshot = {
            "snapshot-id": self.sequence,
            "sequence-number": self.sequence,
            "timestamp-ms": 1,
            "manifest-list": str(listed),
        }
        snapshot |= {
            "summary": {"operation": "overwrite"},
            "schema-id": 0,
            "first-row-id": 0,
            "added-rows": self.next_row_id,
        }
        metadata = {
            "format-version": self.version,
            "table-uuid": self.uuid,
            "location": str(self.directory),
            "last-sequence-number": self.sequence,
            "last-updated-ms": 1,
            "last-column-id": 3,
            "schemas": [SCHEMA],
            "current-schema-id": 0,
            "partition-specs": [{"spec-id": id, "fields": fields} for id, fields in enumerate(SPECS)],
            "default-spec-id": 1,
            "last-partition-id": 1000,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            "current-snapshot-id": self.sequence,
            "snapshots": [snapshot],
            "next-row-id": self.next_row_id,
        }
        path.write_text(json.dumps(metadata))
        self.sequence += 1
        return path, copy.deepcopy(self.files)
