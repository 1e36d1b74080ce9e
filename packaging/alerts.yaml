# Sample Prometheus rules. Add this file to `rule_files`, and tune the thresholds to your traffic.
groups:
  - name: penstock
    rules:
      - record: job:penstock_refused:ratio_rate5m
        expr: >
          sum by (job) (rate(penstock_requests_total{result="refused"}[5m]))
          / sum by (job) (rate(penstock_requests_total[5m]))

      - alert: PenstockRefusalsRising
        expr: >
          job:penstock_refused:ratio_rate5m > 0.05
          unless job:penstock_refused:ratio_rate5m < 2 * avg_over_time(job:penstock_refused:ratio_rate5m[6h] offset 30m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests are refused, which is twice the share of the last hours or more.

      - alert: PenstockStoreLost
        expr: penstock_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis, so its limits follow on_failure."

      - alert: PenstockReloadFailed
        expr: penstock_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its changed file, and could not start with it."

      - alert: PenstockForgettingSpentClients
        expr: increase(penstock_table_exhausted_evictions_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops counters that had nothing left; raise max_keys."
