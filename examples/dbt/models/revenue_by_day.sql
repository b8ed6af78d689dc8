-- A dynamic table that dbt refreshes: once in each run, after the models that it reads.
{{ config(materialized='dynamic_table', scheduler='DISABLE') }}

select placed_on, sum(amount) as revenue
from {{ ref('order_details') }}
where status = 'paid'
group by placed_on
