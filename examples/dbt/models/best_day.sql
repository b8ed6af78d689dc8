-- A view.
select placed_on, revenue
from {{ ref('revenue_by_day') }}
order by revenue desc
limit 1
