# Cases for "promtool test rules": when the alerts of monitoring/ fire, and when they do not.
rule_files: [../../monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sql_streamext_state{stream="slow", state="running", col="current"}', values: 1x20}
      - {series: 'sql_streamext_stream{stream="slow", col="lag_seconds"}', values: 90x20}
      - {series: 'sql_streamext_stream{stream="slow", col="pending_ratio"}', values: NaN}
      - {series: 'sql_streamext_state{stream="bad", state="running", col="current"}', values: 0x20}
      - {series: 'sql_streamext_stream{stream="bad", col="lag_seconds"}', values: 900x20}
      - {series: 'sql_streamext_stream{stream="bad", col="pending_ratio"}', values: 0.6x20}
      - {series: 'sql_streamext_error{stream="bad", sqlstate="22012", col="failed"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamFailing}
      - {eval_time: 4m, alertname: StreamLagging}
      - {eval_time: 20m, alertname: StreamBroken}
      - eval_time: 3m
        alertname: StreamFailing
        exp_alerts:
          - exp_labels: {stream: bad, sqlstate: "22012", col: failed, severity: critical}
            exp_annotations: {summary: Stream bad fails with SQLSTATE 22012}
      - eval_time: 6m
        alertname: StreamLagging
        exp_alerts:
          - exp_labels: {stream: slow, col: lag_seconds, severity: warning}
            exp_annotations: {summary: Stream slow lags by 1m 30s}
      - eval_time: 1m
        alertname: StreamBacklogNearLimit
        exp_alerts:
          - exp_labels: {stream: bad, col: pending_ratio, severity: critical}
            exp_annotations: {summary: The backlog of stream bad is at 60% of streamext.max_backlog}
