import itertools
import os
import subprocess

import pytest
from harness import eventually
from lake import CATALOG_URI, ENDPOINT, KEY, SECRET, Proxy, client, rest_catalog

names = itertools.count()


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("seaweed")
    flags = f"""-dir={directory} -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
        -master.peers=none -master.volumeSizeLimitMB=64 -volume.max=500 -volume.preStopSeconds=0
        -s3 -s3.port={ENDPOINT[-4:]} -s3.port.iceberg={CATALOG_URI[-4:]}
        -filer.localSocket={directory}/f.sock -s3.localSocket={directory}/s.sock"""
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    with open(directory / "log", "w") as log:
        command = ["weed", "server", *flags.split()]
        server = subprocess.Popen(command, env={**os.environ, **keys}, stdout=log, stderr=log)

    def is_ready():
        try:
            return client("s3tables").create_table_bucket(name="warehouse")
        except Exception as error:
            raise OSError from error

    try:
        eventually(is_ready)
        yield
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def bucket(seaweed):
    name = f"bucket-{next(names)}"
    client("s3").create_bucket(Bucket=name)
    return name


@pytest.fixture
def namespace(seaweed):
    name = f"space{next(names)}"
    rest_catalog().create_namespace(name)
    return name


@pytest.fixture
def proxy(seaweed):
    with Proxy() as running:
        yield running
