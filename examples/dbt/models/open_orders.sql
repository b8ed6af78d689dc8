-- A dynamic table that Snowmelt refreshes, so that it is never more than a minute behind.
{{ config(materialized='dynamic_table', target_lag='1 minute') }}

select id, customer_id, amount
from {{ ref('orders') }}
where status = 'open'
