snapshots:
  - name: customer_history
    relation: ref('customers')
    config: {unique_key: id, strategy: timestamp, updated_at: updated_at}
