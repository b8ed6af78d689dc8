"""The DAGs in examples/airflow, over TLS."""

import json
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "airflow"


def connection(**extra):
    return json.dumps(
        {
            "conn_type": "snowflake",
            "login": "admin",
            "password": os.environ["SNOWMELT_PASSWORD"],
            "extra": {"account": "local", "database": "SNOWMELT", **extra},
        }
    )


def airflow(*arguments, **variables):
    settings = {
        "AIRFLOW__CORE__DAGS_FOLDER": str(EXAMPLE / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SNOWMELT": connection(host="127.0.0.1", port=8085),
        "AIRFLOW_CONN_SNOWMELT_API": connection(
            authenticator="programmatic_access_token"
        ),
    }
    environment = os.environ | settings | variables
    subprocess.run(["airflow", *arguments], env=environment, check=True)


@pytest.fixture(scope="module", autouse=True)
def airflows_own_database():
    airflow("db", "migrate")


@pytest.mark.parametrize(
    ("dag", "variables"),
    [
        ("refresh_sales", {}),
        ("refresh_sales_by_api", {"HTTPS_PROXY": "http://127.0.0.1:8085"}),
    ],
)
def test_two_tables_are_refreshed_in_order(rows, dag, variables):
    rows("USE DATABASE snowmelt")
    for statement in (EXAMPLE / "tables.sql").read_text().split(";")[:-1]:
        rows(statement)
    rows(
        "INSERT INTO sales.orders VALUES"
        " ('Oslo', 10, 'paid'), ('Oslo', 2.5, 'paid'), ('Lima', 7, 'open')"
    )
    [(start,)] = rows("SELECT CURRENT_TIMESTAMP()")
    assert rows("SELECT * FROM sales.revenue") == []

    airflow("dags", "test", dag, **variables)

    assert rows("SELECT * FROM sales.revenue") == [("Oslo", Decimal("12.50"))]
    first, second = rows(
        f"""SELECT name, refresh_trigger, refresh_action, refresh_start_time, refresh_end_time
        FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY())
        WHERE refresh_start_time > '{start}' ORDER BY refresh_start_time"""
    )
    assert first[:3] == ("PAID_ORDERS", "MANUAL", "INCREMENTAL")
    assert second[:3] == ("REVENUE", "MANUAL", "INCREMENTAL")
    assert first[4] <= second[3]
