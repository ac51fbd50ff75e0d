# Metrics of streamext, for Prometheus's SQL exporter. See docs/operations.md.
#
# List each database that has streams under "connections". The role needs only pg_monitor.
# The exporter prefixes each name with "sql_", and puts the value's column in the label "col".
# It takes no null values, so a figure that is unknown for the moment is NaN.
jobs:
  - name: streamext
    interval: 15s
    connections:
      - postgres://prometheus@/mydb?host=/var/run/postgresql&sslmode=disable
    queries:
      - name: streamext_state
        help: 1 for the state that a stream is in, and 0 for the others
        labels: [stream, state]
        values: [current]
        allow_zero_rows: true
        query: |
          SELECT stream::text, known.state, (s.state = known.state)::int AS current
          FROM streamext.streams s,
            unnest('{running,paused,failing,rebuilding,waiting,broken}'::text[]) known (state)

      - name: streamext_error
        help: 1 for a stream whose last batch failed, with the SQLSTATE
        labels: [stream, sqlstate]
        values: [failed]
        allow_zero_rows: true
        query: |
          SELECT stream::text, sqlstate, 1 AS failed
          FROM streamext.streams WHERE sqlstate IS NOT NULL

      # The streams of running SUBSCRIBE statements come and go, and streamext.streams omits them.
      - name: streamext_stream
        help: Backlog, state and activity of a stream; totals count from the server's start
        labels: [stream]
        values:
          - lag_seconds
          - pending_bytes
          - pending_ratio
          - state_bytes
          - retained_wal_bytes
          - rows_too_old_total
          - rows_in_total
          - rows_out_total
          - batches_total
          - batch_seconds_total
        allow_zero_rows: true
        query: |
          SELECT stream::text,
            coalesce(extract(epoch FROM lag)::float8, 'NaN') AS lag_seconds,
            coalesce(pending_bytes::float8, 'NaN') AS pending_bytes,
            coalesce(pending_bytes::float8
              / nullif(pg_size_bytes(current_setting('streamext.max_backlog')), 0), 'NaN')
              AS pending_ratio,
            coalesce(state_bytes::float8, 'NaN') AS state_bytes,
            coalesce(retained_wal_bytes, 0) AS retained_wal_bytes,
            coalesce(rows_too_old::float8, 'NaN') AS rows_too_old_total,
            coalesce(rows_in::float8, 'NaN') AS rows_in_total,
            coalesce(rows_out::float8, 'NaN') AS rows_out_total,
            coalesce(batches::float8, 'NaN') AS batches_total,
            coalesce(extract(epoch FROM total_batch_time)::float8, 'NaN') AS batch_seconds_total
          FROM streamext.stat_streams JOIN streamext.streams USING (stream)
