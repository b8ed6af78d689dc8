name: shop
profile: snowmelt

flags:
  send_anonymous_usage_stats: false

models:
  shop:
    +snowflake_warehouse: local
    +persist_docs: {relation: true, columns: true}

seeds:
  shop:
    orders:
      +column_types: {amount: "number(10, 2)"}
