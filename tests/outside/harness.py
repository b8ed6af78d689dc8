"""Drives the binary, as `snowmelt run` or as a server."""

import contextlib
import decimal
import json
import os
import socket
import subprocess
import time

import requests

PASSWORD = "only a test"
FORMATS = """ALTER SESSION SET TIMEZONE = 'UTC', TIME_OUTPUT_FORMAT = 'HH24:MI:SS.FF6',
    TIMESTAMP_NTZ_OUTPUT_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF6',
    TIMESTAMP_LTZ_OUTPUT_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF6'"""


def setting(name, default):
    return int(os.environ.get(name) or default)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(attempt, seconds=90):
    """What `attempt` gives, once that is true. The limit only keeps a failure from hanging."""
    end = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError):
            if found := attempt():
                return found
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.1)


class SqlError(Exception):
    pass


class Snowmelt:
    """One process after another on one database. A statement starts one if there is none."""

    def __init__(self, directory, *flags):
        self.directory, self.flags, self.process = directory, flags, None

    def send(self, sql):
        if self.process is None:
            command = [os.environ["SNOWMELT"], "run", "-", "--format", "json", "--keep-going"]
            self.process = subprocess.Popen(
                [*command, "--db", self.directory, *self.flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            self(FORMATS)
        self.process.stdin.write(sql + ";\n")
        self.process.stdin.flush()

    def answer(self, sql):
        self.send(sql)
        answer = json.loads(self.process.stdout.readline(), parse_float=decimal.Decimal)
        if "error" in answer:
            raise SqlError(f"{answer['error']['message']} {answer['error']['hint'] or ''}")
        return answer

    def __call__(self, sql):
        return [tuple(row) for row in self.answer(sql)["rows"]]

    def one(self, sql):
        [(value,)] = self(sql)
        return value

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def close(self):
        if self.process:
            self.process.communicate()
        self.process = None


class Server:
    def __init__(self, directory, *flags):
        self.port = free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", f"{directory}.log"
        listen = ["--listen", f"127.0.0.1:{self.port}", "--log-level", "debug"]
        self.command = [os.environ["SNOWMELT"], "serve", "--db", directory, *listen, *flags]

    def start(self):
        with open(self.log, "a") as log:
            environment = {**os.environ, "SNOWMELT_PASSWORD": PASSWORD}
            self.process = subprocess.Popen(self.command, env=environment, stderr=log)
        eventually(lambda: requests.get(f"{self.url}/healthz").ok)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {PASSWORD}", **options.pop("headers", {})}
        return requests.request(method, self.url + path, headers=headers, **options)

    def __call__(self, sql):
        answer = self.request("POST", "/api/v2/statements", json={"statement": sql}).json()
        while "statementStatusUrl" in answer and answer["code"] == "333334":
            answer = self.request("GET", answer["statementStatusUrl"]).json()
        if "data" not in answer:
            raise SqlError(answer["message"])
        return [tuple(row) for row in answer["data"]]
