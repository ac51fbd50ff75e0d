# Prometheus alert rules over the metrics of sql_exporter.yml. See docs/operations.md.
groups:
  - name: streamext
    rules:
      - alert: StreamBroken
        expr: sql_streamext_state{state="broken"} == 1
        labels: {severity: critical}
        annotations:
          summary: Stream {{ $labels.stream }} may have missed changes, and needs REFRESH STREAM

      - alert: StreamFailing
        expr: sql_streamext_error == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Stream {{ $labels.stream }} fails with SQLSTATE {{ $labels.sqlstate }}

      - alert: StreamStopped
        expr: sql_streamext_state{state=~"paused|waiting"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} is {{ $labels.state }}

      - alert: StreamLagging
        expr: >
          sql_streamext_stream{col="lag_seconds"} > 60
          and ignoring (col, state) sql_streamext_state{state="running"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Stream {{ $labels.stream }} lags by {{ $value | humanizeDuration }}

      - alert: StreamBacklogNearLimit
        expr: sql_streamext_stream{col="pending_ratio"} > 0.5
        labels: {severity: critical}
        annotations:
          summary: >-
            The backlog of stream {{ $labels.stream }} is at {{ $value | humanizePercentage }}
            of streamext.max_backlog

      - alert: StreamRetainsWal
        expr: sql_streamext_stream{col="retained_wal_bytes"} > 4 * 1024 ^ 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Logical capture for stream {{ $labels.stream }} retains {{ $value | humanize1024 }}B of WAL

      # The exporter goes on serving its last values when a query fails.
      - alert: StreamMetricsStale
        expr: sql_exporter_last_scrape_failed{sql_job="streamext"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The query {{ $labels.query }} fails in database {{ $labels.database }}
