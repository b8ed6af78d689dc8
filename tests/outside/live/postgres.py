"""A PostgreSQL server of the test's own."""

import collections
import subprocess

import psycopg2
from harness import free_port

SECRET = "it's $ecret"
# PostgreSQL refuses to run as root, which we are within the network namespace.
AS_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "wal_level": "logical",
    "log_replication_commands": "on",
    "fsync": "off",
    "shared_buffers": "32MB",
    # Snowmelt has to set these for itself.
    "DateStyle": "German",
    "TimeZone": "UTC-5",
    "bytea_output": "escape",
    "extra_float_digits": "-3",
}


class Postgres:
    def __init__(self, directory):
        self.directory, self.port, self.connection = directory / "postgres", free_port(), None
        (directory / "password").write_text(SECRET)
        options = ["-N", "-U", "postgres", "-A", "scram-sha-256", "-E", "UTF8", "--pwfile", directory / "password"]
        subprocess.run([*AS_USER, "initdb", "-D", self.directory, *options], check=True, stdout=subprocess.DEVNULL)
        self.configure(port=self.port, **SETTINGS)

    def configure(self, **settings):
        with open(self.directory / "postgresql.conf", "a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def control(self, *words):
        command = [*AS_USER, "pg_ctl", "-s", "-D", self.directory, "-l", self.directory / "log", *words]
        subprocess.run(command, check=True)
        self.connection = None

    def connect(self):
        options = "-c DateStyle=ISO -c extra_float_digits=3"
        return psycopg2.connect(host="127.0.0.1", port=self.port, user="postgres", password=SECRET, options=options)

    def __call__(self, sql, *values):
        if self.connection is None:
            self.connection = self.connect()
            self.connection.autocommit = True
        with self.connection.cursor() as cursor:
            cursor.execute(sql, values or None)
            return cursor.fetchall() if cursor.description is not None else None

    def slots(self):
        return [name for (name,) in self("SELECT slot_name FROM pg_replication_slots WHERE NOT temporary")]

    def copies(self):
        """A copy mends any fault in reading the log, and so would hide it."""
        return (self.directory / "log").read_text().count("command: CREATE_REPLICATION_SLOT")

    def follow(self, db, *tables, host="127.0.0.1", more=""):
        """Makes the source S, for the publication `everything`, with a mirror of each table."""
        db(f"CREATE OR REPLACE SECRET pw TYPE = PASSWORD USERNAME = 'postgres' PASSWORD = $${SECRET}$$")
        place = f"HOST = '{host}' PORT = {self.port} DATABASE = 'postgres' PUBLICATION = 'everything'"
        db(f"CREATE OR REPLACE SOURCE s TYPE = POSTGRES {place} SECRET = pw {more}")
        for table in tables:
            db(f"CREATE TABLE {table} FROM SOURCE s TABLE 'public.{table}'")

    def assert_mirrored(self, db, *tables):
        """For tables of integers and texts."""
        db("ALTER SOURCE s REFRESH")
        for table in tables:
            ours, theirs = (
                collections.Counter(
                    tuple(None if it is None else str(it) for it in row) for row in side(f"SELECT * FROM {table}")
                )
                for side in (db, self)
            )
            assert ours == theirs, table


def shown(db, column):
    return db(f'SHOW SOURCES ->> SELECT "{column}" FROM $1')[0][0]
