-- An incremental model: each run merges in the orders that changed since the last.
{{ config(materialized='incremental', unique_key='id') }}

select orders.*, customers.city
from {{ ref('orders') }} as orders
join {{ ref('customers') }} as customers on customers.id = orders.customer_id
{% if is_incremental() %}
where orders.updated_at > (select max(updated_at) from {{ this }})
{% endif %}
