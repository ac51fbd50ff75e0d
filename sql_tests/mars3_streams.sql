-- Streams that are stored USING mars3, and mars3 tables as sources.
\set topic mars3_streams
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/mars3.psql
\pset format unaligned
\pset tuples_only on

-- The partitioned example from Domino's manual
CREATE TABLE t4 (id int, c1 text, ts timestamp);
CREATE STREAM s4(id, c1, ts, arrive_s4) AS (
    SELECT *, clock_timestamp() FROM STREAMING t4 WITH NO DATA
)
USING mars3
WITH (compresstype='zstd', compresslevel=1)
DISTRIBUTED BY (id, arrive_s4)
ORDER BY id
PARTITION BY RANGE (ts) (
    START (date '2024-03-01') INCLUSIVE END (date '2025-01-01') EXCLUSIVE EVERY (INTERVAL '1 month')
);
INSERT INTO t4 VALUES (1,'mmt', '2024-05-28 04:23:49');
INSERT INTO t4 VALUES (1,'mmt', to_timestamp('2024-10-02 14:00:00','yyyy-mm-dd hh24:mi:ss'));
CALL sync();
CALL compact('s4');
SELECT tiers('s4');
SELECT id, c1, ts FROM s4_1_prt_3;
SELECT id, c1, ts FROM s4_1_prt_8;

-- A later partition is stored like the others.
ALTER STREAM s4 SET (compresslevel = 3);
ALTER TABLE s4 RENAME id TO number;
INSERT INTO t4 VALUES (2, 'late', '2025-02-02');
DELETE FROM t4 WHERE ts < '2024-06-01';
CALL sync();
SELECT number, c1, ts FROM s4 ORDER BY ts;
SELECT amname, ARRAY(SELECT unnest(reloptions) ORDER BY 1), count(*)
FROM pg_class c JOIN pg_am a ON a.oid = relam
WHERE c.oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = 's4'::regclass) GROUP BY 1, 2;
SELECT options, order_by FROM streamext.streams;
DROP STREAM s4;

SELECT outcome('CREATE STREAM s AS (SELECT * FROM STREAMING t4) ' || clause) FROM unnest(ARRAY[
    'USING btree', 'USING mars3 WITH (compresslevel = 99)', 'WITH (compresslevel = 1) USING heap',
    $$USING mars3 WITH (order_by = 'id')$$, 'WITH (access_method = mars3)'
]) clause;

-- The first fill writes groups, and ORDER BY makes no index.
CREATE TABLE source (id int PRIMARY KEY, k int, v numeric) USING mars3
    WITH (group_rows = 16, autoseal = off);
INSERT INTO source SELECT i, i % 10, i FROM generate_series(1, 100) i;
CALL compact('source');
CREATE STREAM events AS (SELECT * FROM STREAMING INSERT source)
    USING mars3 WITH (group_rows = 10, autoseal = off) ORDER BY k, id;
CREATE STREAM copied AS (SELECT k, v FROM STREAMING source)
    USING mars3 WITH (group_rows = 10, autoseal = off);
CREATE STREAM summed AS (SELECT k, count(*), sum(v), max(v) FROM STREAMING copied GROUP BY k)
    USING mars3 WITH (group_rows = 4, autoseal = off) ORDER BY k;
SELECT tiers('events'), tiers('copied'), tiers('summed');
SELECT count(*) FROM pg_index WHERE indrelid = 'events'::regclass;

-- So does a large batch, if nothing needs its rows' TIDs.
INSERT INTO source SELECT i, i % 10, i FROM generate_series(101, 120) i;
CALL sync();
SELECT tiers('events'), tiers('copied');

-- Sealing is no change, to a source or to a stream that is one.
SELECT sum(rows_in) AS rows_in FROM streamext.stat_streams \gset
CALL compact('source');
CALL compact('copied');
CALL compact('summed');
CALL sync();
SELECT sum(rows_in) - :rows_in FROM streamext.stat_streams;
SELECT count(*) FROM events;

UPDATE source SET v = -v WHERE id % 7 = 0;
DELETE FROM source WHERE k = 3 OR id > 110;
SELECT compare('copied'), compare('summed');
BEGIN;
INSERT INTO source VALUES (200, 1, 1);
CALL compact('source');
UPDATE source SET v = 2 WHERE id = 200;
COMMIT;
CALL compact('copied');
REFRESH STREAM copied;
SELECT compare('copied'), compare('summed');
TRUNCATE source;
SELECT compare('copied'), compare('summed');
SELECT count(*) FROM copied;

\i :tests/sql/include/teardown.psql
