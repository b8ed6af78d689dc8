"""The project in examples/dbt, run by dbt's own command line."""

import json
import re
import shutil
import subprocess
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

from cryptography.hazmat.primitives import serialization

EXAMPLE = Path(__file__).parents[2] / "examples" / "dbt"
MANUAL = Path(__file__).parents[2] / "docs" / "access.md"
SECOND, THIRD = date(2030, 1, 2), date(2030, 1, 3)


def test_the_example(rows, tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "shop")

    def dbt(*arguments):
        """Gives the status of each thing that the command ran."""
        subprocess.run(["dbt", *arguments], cwd=project, check=True)
        ran = json.loads((project / "target" / "run_results.json").read_text())
        return [result["status"] for result in ran["results"]]

    def dynamic_tables():
        rows("SHOW DYNAMIC TABLES IN SCHEMA shop")
        return rows(
            'SELECT "name", "scheduler", "target_lag", "created_on"'
            " FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))"
        )

    assert dbt("seed") == ["success"] * 2
    assert dbt("run") == ["success"] * 4
    assert dbt("snapshot") == ["success"]
    rows("USE SCHEMA snowmelt.shop")
    revenue = "SELECT * FROM revenue_by_day ORDER BY 1"
    assert rows(revenue) == [(SECOND, Decimal("55.50")), (THIRD, Decimal("8.00"))]
    assert rows("SELECT * FROM open_orders") == [(3, 3, Decimal("12.25"))]
    created = dynamic_tables()
    assert [table[:3] for table in created] == [
        ("OPEN_ORDERS", "ENABLE", "1 minute"),
        ("REVENUE_BY_DAY", "DISABLE", None),
    ]

    rows("UPDATE orders SET status = 'paid', updated_at = '2030-01-04' WHERE id = 3")
    rows("INSERT INTO orders VALUES (5, 2, '2030-01-03', 50, 'paid', '2030-01-04')")
    rows("UPDATE customers SET city = 'Paris', updated_at = '2030-01-04' WHERE id = 1")
    assert dbt("run") == ["success"] * 4

    # Ada's orders did not change, so the merge left them in London.
    assert rows("SELECT id, status, city FROM order_details ORDER BY id") == [
        (1, "paid", "London"),
        (2, "paid", "New York"),
        (3, "paid", "London"),
        (4, "paid", "London"),
        (5, "paid", "New York"),
    ]
    assert rows(revenue) == [(SECOND, Decimal("55.50")), (THIRD, Decimal("70.25"))]
    assert rows("SELECT * FROM best_day") == [(THIRD, Decimal("70.25"))]

    # Neither table was replaced, and the refresh read only the merge's three changes.
    assert dynamic_tables() == created
    assert rows(
        """SELECT refresh_trigger, refresh_action, statistics:numReadRows::INT
        FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(NAME => 'revenue_by_day'))
        ORDER BY data_timestamp DESC LIMIT 1"""
    ) == [("MANUAL", "INCREMENTAL", 3)]

    assert dbt("test") == ["pass"] * 4

    assert dbt("snapshot") == ["success"]
    assert rows(
        "SELECT id, city, dbt_valid_to FROM customer_history ORDER BY id, dbt_valid_from"
    ) == [
        (1, "London", datetime(2030, 1, 4)),
        (1, "Paris", None),
        (2, "New York", None),
        (3, "London", None),
    ]

    dbt("docs", "generate")
    catalog = json.loads((project / "target" / "catalog.json").read_text())
    table = catalog["nodes"]["model.shop.revenue_by_day"]
    assert (len(catalog["nodes"]), catalog["errors"]) == (7, None)
    assert table["metadata"]["type"] == "DYNAMIC TABLE"
    assert table["metadata"]["comment"] == "What was paid for each day's orders."
    assert table["stats"]["row_count"]["value"] == 2
    assert [
        (it["name"], it["type"], it["comment"]) for it in table["columns"].values()
    ] == [
        ("PLACED_ON", "DATE", "The day of the order, not of the payment."),
        ("REVENUE", "NUMBER", ""),
    ]


def test_the_role_of_least_privilege(enforced, connection, rows, key_pair, tmp_path):
    section = MANUAL.read_text().split("### dbt")[1]
    connection.execute_string(section.split("```sql")[1].split("```")[0])
    rows(f"ALTER USER dbt SET RSA_PUBLIC_KEY = '{key_pair.public}'")
    key = tmp_path / "key.pem"
    key.write_bytes(
        key_pair.private.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
    )
    project = shutil.copytree(EXAMPLE, tmp_path / "shop")
    profile = project / "profiles.yml"
    text = profile.read_text().replace("user: admin", "user: dbt")
    text = text.replace("database: snowmelt", "database: analytics")
    profile.write_text(re.sub("password: .*", f"private_key_path: {key}", text))

    # The second build alters and merges what the first created.
    for command in [["build"], ["build"], ["docs", "generate"]]:
        subprocess.run(["dbt", *command], cwd=project, check=True)

    assert rows(
        "SELECT DISTINCT table_owner FROM analytics.information_schema.tables"
    ) == [("TRANSFORMER",)]
    assert rows("SELECT COUNT(*) FROM analytics.shop.revenue_by_day") == [(2,)]
