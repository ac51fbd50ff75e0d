-- CREATE, ALTER, REFRESH, EXPLAIN and DROP STREAM.
\set topic statements
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k text, v int);
INSERT INTO t VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 30);

-- A stream is full when CREATE returns, and is a table with just the query's columns
SET streamext.default_capture = 'trigger';
CREATE STREAM totals AS SELECT k, avg(v)::numeric(5, 1) AS mean FROM STREAMING t GROUP BY k;
RESET streamext.default_capture;
SELECT * FROM totals ORDER BY k;
SELECT relkind, attname, format_type(atttypid, atttypmod)
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE c.oid = 'totals'::regclass AND attnum > 0 ORDER BY attnum;
SELECT * FROM streamext.streams \gx

-- A name that is taken
CREATE STREAM totals AS SELECT id FROM STREAMING t;
CREATE STREAM t AS SELECT id FROM STREAMING t;
CREATE STREAM IF NOT EXISTS totals AS SELECT id FROM STREAMING t;
SELECT compare();

-- PAUSE keeps the contents and the backlog
ALTER STREAM totals PAUSE;
ALTER STREAM totals PAUSE;
INSERT INTO t VALUES (4, 'c', 40);
SELECT streamext.sync('totals');
CALL sync();
SELECT * FROM totals ORDER BY k;
SELECT state, pending_bytes > 0 AS pending, lag > '0' AS lags
FROM streamext.streams JOIN streamext.stat_streams USING (stream);
ALTER STREAM totals RESUME;
ALTER STREAM totals RESUME;
SELECT compare();
SELECT state, pending_bytes, lag
FROM streamext.streams JOIN streamext.stat_streams USING (stream);

-- Statistics count rows and batches
SELECT rows_in AS in_0, rows_out AS out_0, batches AS batches_0 FROM streamext.stat_streams \gset
INSERT INTO t VALUES (5, 'd', 1), (6, 'd', 2), (7, 'e', 3);
CALL sync();
SELECT rows_in - :in_0 AS rows_in, rows_out - :out_0 AS rows_out, batches > :batches_0 AS batches,
    last_batch_time <= max_batch_time AND max_batch_time <= total_batch_time AS times,
    last_batch_at <= clock_timestamp() AS last_batch_at, state_bytes > 0 AS state_bytes
FROM streamext.stat_streams;
DELETE FROM t WHERE id > 4;

-- Options
ALTER STREAM totals SET (batch_interval = '20ms', on_error = 'retry');
SELECT options FROM streamext.streams;
ALTER STREAM totals SET (batch_interval = '1ms');
ALTER STREAM totals RESET (on_error);
SELECT options FROM streamext.streams;
ALTER STREAM totals RESET (batch_interval);
SELECT options FROM streamext.streams;
ALTER STREAM totals SET (no_such_option = 1);
ALTER STREAM totals SET (batch_interval = 'soon');
ALTER STREAM totals SET (batch_interval = '-1s');
ALTER STREAM totals SET (on_error = 'ignore');
CREATE STREAM s AS (SELECT id FROM STREAMING t) WITH (no_such_option = 1);
CREATE STREAM s AS (SELECT id FROM STREAMING t) WITH (capture = 'magic');
CREATE STREAM s AS (SELECT id FROM STREAMING t) WITH (fillfactor = 1);
CREATE STREAM s AS (SELECT id FROM STREAMING t) WITH (batch_interval = '1s', batch_interval = '2s');

-- Clauses, in any order
CREATE STREAM s AS (SELECT id, k, v FROM STREAMING t)
ORDER BY (v, k) TABLESPACE pg_default DISTRIBUTED BY (k, id)
WITH (fillfactor = 70, capture = 'trigger') USING heap;
SELECT capture, distributed_by, order_by, 'fillfactor=70' = ANY (reloptions) AS fillfactor
FROM streamext.streams JOIN pg_class ON oid = stream WHERE relname = 's';
SELECT count(*) FROM pg_indexes WHERE tablename = 's' AND indexdef LIKE '%btree (v, k)';
ALTER STREAM s SET (fillfactor = 60);
SELECT 'fillfactor=60' = ANY (reloptions) AS fillfactor FROM pg_class WHERE oid = 's'::regclass;
DROP STREAM s;
CREATE STREAM s AS (SELECT id FROM STREAMING t) DISTRIBUTED BY (k);
CREATE STREAM s AS (SELECT id FROM STREAMING t) ORDER BY k;
CREATE STREAM s AS (SELECT id FROM STREAMING t) TABLESPACE nowhere;
CREATE STREAM s AS (SELECT id FROM STREAMING t) USING nothing;

-- RENAME TO, SET SCHEMA and OWNER TO leave it running
CREATE SCHEMA elsewhere;
CREATE ROLE regress_successor SUPERUSER;
ALTER STREAM totals RENAME TO t;
ALTER STREAM totals RENAME TO means;
ALTER STREAM means SET SCHEMA elsewhere;
ALTER STREAM elsewhere.means OWNER TO regress_successor;
SELECT stream, relowner::regrole, state FROM streamext.streams JOIN pg_class ON oid = stream;
UPDATE t SET v = v + 1;
SELECT compare();
ALTER STREAM elsewhere.means OWNER TO CURRENT_USER;
ALTER TABLE elsewhere.means SET SCHEMA statements;
ALTER TABLE means RENAME TO totals;
DROP SCHEMA elsewhere;
DROP ROLE regress_successor;
UPDATE t SET v = v - 1;
SELECT compare();

-- REFRESH takes the backlog with it, and keeps indexes and views
CREATE INDEX totals_mean ON totals (mean);
CREATE VIEW high AS SELECT k FROM totals WHERE mean > 35;
ALTER STREAM totals PAUSE;
INSERT INTO t VALUES (5, 'd', 50);
REFRESH STREAM totals;
SELECT * FROM high ORDER BY k;
ALTER STREAM totals RESUME;
DELETE FROM t WHERE id = 1;
SELECT compare();
REFRESH STREAM totals FORCE;
SELECT compare();
SELECT to_regclass('totals_mean');

-- Every statement rolls back
BEGIN;
CREATE STREAM undone AS SELECT id FROM STREAMING t;
ALTER STREAM totals PAUSE;
ALTER STREAM totals SET (batch_interval = '1h');
REFRESH STREAM totals;
ALTER STREAM totals RENAME TO other;
DROP STREAM other CASCADE;
SELECT stream FROM streamext.streams;
ROLLBACK;
SELECT stream, state, options FROM streamext.streams;
BEGIN;
SAVEPOINT before_drop;
DROP STREAM totals CASCADE;
ROLLBACK TO before_drop;
INSERT INTO t VALUES (6, 'd', 60);
COMMIT;
SELECT compare();

-- Names that are missing, or no streams
ALTER STREAM nothing PAUSE;
ALTER STREAM IF EXISTS nothing PAUSE;
ALTER STREAM IF EXISTS nowhere.nothing RENAME TO something;
REFRESH STREAM nothing;
EXPLAIN STREAM nothing;
DROP STREAM nothing;
DROP STREAM IF EXISTS nothing, nowhere.nothing;
ALTER STREAM t PAUSE;
REFRESH STREAM t;
EXPLAIN STREAM t;
DROP STREAM t;
DROP STREAM IF EXISTS high;
SELECT streamext.sync('t');

-- A read-only transaction changes no stream
SET default_transaction_read_only = on;
CREATE STREAM s AS SELECT id FROM STREAMING t;
ALTER STREAM totals PAUSE;
REFRESH STREAM totals;
DROP STREAM totals;
RESET default_transaction_read_only;

-- DROP minds dependent objects, and drops all of a list or none
CREATE STREAM ids AS SELECT id FROM STREAMING t;
DROP STREAM ids, totals;
DROP STREAM ids, nothing;
SELECT stream FROM streamext.streams ORDER BY stream::text;
DROP STREAM totals CASCADE;
INSERT INTO t VALUES (7, 'e', 70);
SELECT compare();

-- DROP TABLE acts as DROP STREAM, and capture ends with a table's last stream
DROP TABLE ids;
TABLE footprint;
INSERT INTO t VALUES (8, 'e', 80);
CREATE STREAM ids AS SELECT id FROM STREAMING t;
DELETE FROM t WHERE id = 8;
SELECT compare();

\i :tests/sql/include/teardown.psql
