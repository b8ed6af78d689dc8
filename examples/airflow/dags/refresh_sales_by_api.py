"""The same refreshes through the SQL API.

This operator ignores the connection's host. Unless HTTPS_PROXY names the server, it sends the
password and the SQL to Snowflake's own domain, so the DAG has no schedule.
"""

from airflow.providers.snowflake.operators.snowflake import SnowflakeSqlApiOperator
from airflow.sdk import DAG


def refresh(table: str) -> SnowflakeSqlApiOperator:
    return SnowflakeSqlApiOperator(
        task_id=f"refresh_{table}",
        snowflake_conn_id="snowmelt_api",
        sql=f"ALTER DYNAMIC TABLE sales.{table} REFRESH",
        poll_interval=1,
    )


with DAG("refresh_sales_by_api", schedule=None):
    refresh("paid_orders") >> refresh("revenue")
