"""Fixtures that give each test a database of its own, on a simulated clock."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from ._database import Database, connect
from ._server import Server, patch

Preparation = Callable[[Database], object]

_DEFAULTS: dict[str, Any] = {"clock": "2026-01-01 00:00:00"}


@pytest.fixture(scope="session")
def snowmelt_options() -> dict[str, Any]:
    """Override it to give `connect` other arguments, such as `clock` or `strict`."""
    return {}


@pytest.fixture(scope="session")
def snowmelt_prepare() -> Preparation | None:
    """Override it to return a function that fills a database. That runs once, and each test starts from a copy."""
    return None


@pytest.fixture(scope="session")
def _snowmelt_prepared() -> dict[tuple[Preparation, str], Path]:
    return {}


@pytest.fixture
def snowmelt_db(
    snowmelt_options: dict[str, Any],
    snowmelt_prepare: Preparation | None,
    _snowmelt_prepared: dict[tuple[Preparation, str], Path],
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Database]:
    """A fresh database, whose clock moves only by `wait`."""
    options, directory = _DEFAULTS | snowmelt_options, None
    if snowmelt_prepare is not None:
        key = snowmelt_prepare, repr(options)
        if key not in _snowmelt_prepared:
            template = tmp_path_factory.mktemp("snowmelt-prepared")
            with connect(template, **options) as database:
                snowmelt_prepare(database)
            _snowmelt_prepared[key] = template
        directory = shutil.copytree(_snowmelt_prepared[key], tmp_path_factory.mktemp("snowmelt") / "db")
    with connect(directory, **options) as database:
        yield database


@pytest.fixture
def snowmelt_patch(snowmelt_db: Database) -> Iterator[Server]:
    """Points Snowflake's connector at the test's database."""
    with patch(snowmelt_db) as server:
        yield server
