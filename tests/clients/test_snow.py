"""Snowflake's command line."""

import json
import os
import subprocess

import pytest
from samples import ARGUMENTS, LARGE, LARGE_ROWS, NAMES, SAMPLES


@pytest.fixture
def snow(samples, tmp_path):
    settings = {**ARGUMENTS, "database": samples, "schema": "public"}
    config = tmp_path / "config.toml"
    lines = [
        "[cli]",
        "ignore_new_version_warning = true",
        "[connections.default]",
        *(f"{name} = {json.dumps(value)}" for name, value in settings.items()),
    ]
    config.write_text("\n".join(lines))
    os.chmod(config, 0o600)

    def snow(*words):
        ran = subprocess.run(
            ["snow", "--config-file", config, *words, "--format", "json"],
            capture_output=True,
            text=True,
            check=False,
        )
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    return snow


def test_every_type_there_and_back(snow):
    values, nulls = snow("sql", "-q", "SELECT * FROM samples ORDER BY flag")
    assert nulls == dict.fromkeys(NAMES)
    # The command has no bindings, and fills in templates instead.
    variables = [f"-D{name}=$${values[name]}$$" for name in NAMES]
    read = [
        f"PARSE_JSON(<% {name} %>)" if at >= len(NAMES) - 3 else f"<% {name} %>::{of}"
        for at, (name, of, *_) in enumerate(SAMPLES)
    ]
    same = ", ".join(
        f"{name} = {value} AS {name}" for name, value in zip(NAMES, read, strict=True)
    )
    assert snow("sql", *variables, "-q", f"SELECT {same} FROM samples WHERE flag") == [
        dict.fromkeys(NAMES, True)
    ]
    assert len(snow("sql", "-q", LARGE)) == LARGE_ROWS


def test_objects_and_files(snow, tmp_path):
    assert snow("connection", "test")["Status"] == "OK"
    assert [table["name"] for table in snow("object", "list", "table")] == ["SAMPLES"]
    assert len(snow("object", "describe", "table", "samples")) == len(NAMES)
    (tmp_path / "a.sql").write_text("DELETE FROM samples")
    snow("stage", "create", "files")
    snow("stage", "copy", str(tmp_path / "a.sql"), "@files/in")
    snow("stage", "copy", "@files/in/a.sql", str(tmp_path / "back"))
    assert (tmp_path / "back" / "a.sql").read_text() == "DELETE FROM samples"
    assert [file["Status"] for file in snow("stage", "execute", "@files/in/a.sql")] == [
        "SUCCESS"
    ]
