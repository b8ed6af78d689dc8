"""The S3 server, a proxy before it that can fail, and a common form for rows."""

import collections
import datetime
import decimal
import http.client
import http.server
import json
import threading
import uuid

import boto3
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable

ENDPOINT, CATALOG_URI = "http://127.0.0.1:8333", "http://127.0.0.1:8181"
KEY, SECRET = "testkey", "testsecret"
CREDENTIALS = f"CREDENTIALS = (AWS_KEY_ID = '{KEY}' AWS_SECRET_KEY = '{SECRET}')"
S3 = {"s3.endpoint": ENDPOINT, "s3.access-key-id": KEY, "s3.secret-access-key": SECRET, "s3.region": "us-east-1"}
FILES = """CREATE CATALOG INTEGRATION files CATALOG_SOURCE = OBJECT_STORE
    TABLE_FORMAT = ICEBERG ENABLED = TRUE"""


def client(service):
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    return boto3.client(service, endpoint_url=ENDPOINT, region_name="us-east-1", **keys)


def rest_catalog():
    return RestCatalog("lake", uri=CATALOG_URI, **S3)


def volume(name, bucket, endpoint=ENDPOINT):
    return f"""CREATE EXTERNAL VOLUME {name} STORAGE_LOCATIONS = ((NAME = 'a'
        STORAGE_PROVIDER = 'S3COMPAT' STORAGE_BASE_URL = 's3compat://{bucket}/'
        STORAGE_ENDPOINT = '{endpoint}' {CREDENTIALS}))"""


def local_volume(name, directory):
    return f"""CREATE EXTERNAL VOLUME {name} STORAGE_LOCATIONS = ((NAME = 'a'
        STORAGE_PROVIDER = 'LOCAL' STORAGE_BASE_URL = 'file://{directory}'))"""


def integration(name, uri=CATALOG_URI, config="", more=""):
    return f"""CREATE OR REPLACE CATALOG INTEGRATION {name} CATALOG_SOURCE = ICEBERG_REST
        TABLE_FORMAT = ICEBERG ENABLED = TRUE REST_CONFIG = (CATALOG_URI = '{uri}' {config}) {more}"""


def metadata_of(db, table):
    answer = db(f"SELECT SYSTEM$GET_ICEBERG_TABLE_INFORMATION('{table}')")
    return json.loads(answer[0][0])["metadataLocation"]


def published(db, table):
    return StaticTable.from_metadata(metadata_of(db, table), S3)


def plain(value):
    """A value of pyarrow's, as `snowmelt run` would print it."""
    match value:
        case datetime.datetime():
            return value.replace(tzinfo=None).isoformat(" ", "microseconds")
        case datetime.time():
            return value.isoformat("microseconds")
        case datetime.date() | uuid.UUID():
            return str(value)
        case bytes():
            return value.hex().upper()
        case float():
            return decimal.Decimal(repr(value))
        case dict() | list():
            return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return value


def scanned(table):
    rows = table.scan().to_arrow().to_pylist(maps_as_pydicts="strict")
    return collections.Counter(tuple(map(plain, row.values())) for row in rows)


def selected(db, table):
    return collections.Counter(db(f"SELECT * FROM {table}"))


class Proxy(http.server.ThreadingHTTPServer):
    """Passes requests on. `fate(method, path)` can answer with a status or a (status, headers, body), or
    say "cut" to send half of the answer, or "lose" to send none of it."""

    def __init__(self, target=ENDPOINT):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target, self.url = target, f"http://127.0.0.1:{self.server_port}"
        self.fate, self.seen = lambda method, path: None, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that was killed is no fault."""


class Relay(http.server.BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, dict(self.headers), body))
        fate = self.server.fate(self.command, self.path)
        if isinstance(fate, int | tuple):
            status, headers, answer = fate if isinstance(fate, tuple) else (fate, {}, b"")
            headers = {**headers, "Content-Length": len(answer)}
        else:
            onward = http.client.HTTPConnection(self.server.target.removeprefix("http://"))
            onward.request(self.command, self.path, body, dict(self.headers))
            response = onward.getresponse()
            status, headers, answer = (response.status, dict(response.headers), response.read())
            headers.pop("Transfer-Encoding", None)
        if fate != "lose":
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer[: len(answer) // 2] if fate == "cut" else answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
