models:
  - name: order_details
    description: Each order, with the city that its customer lived in when it last changed.
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [open, paid]}

  - name: revenue_by_day
    description: What was paid for each day's orders.
    columns:
      - name: placed_on
        description: The day of the order, not of the payment.
        data_tests: [unique]
