snowmelt:
  target: local
  outputs:
    local:
      type: snowflake
      account: local
      host: 127.0.0.1
      port: 8085
      protocol: http
      user: admin
      password: "{{ env_var('SNOWMELT_PASSWORD') }}"
      database: snowmelt
      schema: shop
      warehouse: local
      threads: 4
