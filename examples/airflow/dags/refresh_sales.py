"""Refreshes two dynamic tables in order, through Snowflake's driver."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG


def refresh(table: str) -> SQLExecuteQueryOperator:
    return SQLExecuteQueryOperator(
        task_id=f"refresh_{table}",
        conn_id="snowmelt",
        sql=f"ALTER DYNAMIC TABLE sales.{table} REFRESH",
    )


with DAG("refresh_sales", schedule="@hourly"):
    refresh("paid_orders") >> refresh("revenue")
