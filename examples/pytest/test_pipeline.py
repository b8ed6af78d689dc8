"""Tests pipeline.sql through a simulated week. With the package installed, run `pytest examples/pytest`."""

from datetime import date, timedelta
from pathlib import Path

import pytest

DAY = timedelta(days=1)


@pytest.fixture(scope="session")
def snowmelt_options():
    return {"clock": "2026-03-02 12:00"}


@pytest.fixture(scope="session")
def snowmelt_prepare():
    return lambda db: db.execute(Path(__file__).with_name("pipeline.sql").read_text())


def order(db, cents):
    db.execute("INSERT INTO orders VALUES (CURRENT_TIMESTAMP(), ?)", [cents])


def test_a_week_with_a_quiet_weekend(snowmelt_db):
    for weekday in range(7):
        if weekday < 5:
            order(snowmelt_db, 100)
            order(snowmelt_db, weekday)
        snowmelt_db.wait(DAY)

    totals = snowmelt_db.execute("SELECT * FROM daily ORDER BY day").fetchall()
    assert totals == [
        (date(2026, 3, 2 + weekday), 100 + weekday) for weekday in range(5)
    ]
    runs = """SELECT state, COUNT(*) FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY())
        WHERE state <> 'SCHEDULED' GROUP BY state"""
    assert dict(snowmelt_db.execute(runs).fetchall()) == {"SUCCEEDED": 5, "SKIPPED": 2}


def test_a_late_refund_corrects_its_own_day(snowmelt_db):
    order(snowmelt_db, 500)
    snowmelt_db.wait(3 * DAY)
    snowmelt_db.execute("UPDATE orders SET cents = 200")
    assert snowmelt_db.execute("SELECT cents FROM daily").fetchall() == [(500,)]
    snowmelt_db.wait(DAY)
    assert snowmelt_db.execute("SELECT * FROM daily").fetchall() == [
        (date(2026, 3, 2), 200)
    ]
