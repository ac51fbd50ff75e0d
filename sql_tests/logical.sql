-- Capture by logical decoding. tests/capture/test_logical.py has the slot's life, crashes and races.
\set topic logical
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET streamext.default_capture = 'logical';

CREATE FUNCTION row_triggers(regclass) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(*) FROM pg_trigger WHERE tgrelid = $1 AND tgtype & 1 = 1
            AND tgfoid = 'streamext.capture'::regproc);

-- Old rows must be in the WAL where they matter
CREATE TABLE t (id int PRIMARY KEY, k int, body text);
ALTER TABLE t REPLICA IDENTITY DEFAULT;
CREATE STREAM inserted AS SELECT id, length(body) FROM STREAMING INSERT t;
CREATE STREAM s AS (SELECT id FROM STREAMING t) WITH (capture = 'logical');
SELECT outcome('CREATE STREAM s AS SELECT id FROM STREAMING DELETE t');
SELECT outcome('CREATE STREAM s AS SELECT body FROM STREAMING UPDATE t');
CREATE STREAM updated AS SELECT id, k FROM STREAMING UPDATE t;
INSERT INTO t VALUES (1, 1, noise(1, 50000)), (2, 2, NULL);
UPDATE t SET k = k + 10;
DELETE FROM t WHERE id = 2;
CALL sync();
SELECT * FROM inserted JOIN updated USING (id) ORDER BY id;
SELECT row_triggers('t'), capture, retained_wal_bytes >= 0 AS retains
FROM streamext.streams JOIN streamext.stat_streams USING (stream);
DROP STREAM updated;

-- and must stay there
ALTER TABLE t REPLICA IDENTITY FULL;
CREATE STREAM all_rows AS SELECT * FROM STREAMING t;
DROP STREAM inserted;
ALTER TABLE t REPLICA IDENTITY DEFAULT;
SELECT outcome('ALTER TABLE t REPLICA IDENTITY NOTHING');
SELECT outcome('ALTER TABLE t REPLICA IDENTITY USING INDEX t_pkey');
SELECT outcome('ALTER TABLE t DISABLE TRIGGER ALL');
SELECT outcome(format('DROP TRIGGER %I ON t', tgname)) FROM pg_trigger WHERE tgrelid = 't'::regclass;
ALTER TABLE t ENABLE TRIGGER ALL;

-- TOAST values: unchanged, changed, and of a speculative insertion
UPDATE t SET k = 0;
INSERT INTO t VALUES (1, 5, noise(2, 9000)), (3, 3, noise(3, 9000))
ON CONFLICT (id) DO UPDATE SET k = excluded.k;
UPDATE t SET body = body || 'x' WHERE id = 3;
SELECT compare();

-- The WAL of a table that no stream reads is skipped, but not once one does
CREATE TABLE late (id int PRIMARY KEY, body text);
ALTER TABLE late REPLICA IDENTITY FULL;
INSERT INTO late VALUES (1, noise(1, 9000));
CALL sync();
BEGIN;
SAVEPOINT a;
INSERT INTO late VALUES (2, noise(2, 9000)), (1, noise(3, 9000)) ON CONFLICT DO NOTHING;
UPDATE late SET body = body || 'x';
DELETE FROM t WHERE id = 3;
COMMIT;
BEGIN;
INSERT INTO late VALUES (3, noise(3, 9000));
CREATE STREAM all_late AS SELECT * FROM STREAMING late;
INSERT INTO late VALUES (4, noise(4, 9000));
COMMIT;
INSERT INTO late VALUES (5, noise(5, 9000));
SELECT compare();

-- Both kinds share a table, whose triggers then serve all, and feed each other
CREATE STREAM by_trigger AS (SELECT k, count(*) FROM STREAMING t GROUP BY k)
WITH (capture = 'trigger');
CREATE STREAM below_trigger AS SELECT id, count FROM STREAMING by_trigger JOIN STREAMING late ON id = k;
CREATE STREAM below_logical AS (SELECT sum(count) FROM STREAMING below_trigger)
WITH (capture = 'trigger');
INSERT INTO t SELECT i, i % 7 FROM generate_series(10, 30) i;
DELETE FROM late WHERE id = 2;
SELECT compare(), row_triggers('t') AS t, row_triggers('late') AS late;

-- Switching loses nothing that is pending, or that the transaction has written
ALTER STREAM all_rows PAUSE;
UPDATE t SET k = k + 1;
BEGIN;
DELETE FROM t WHERE id = 10;
ALTER STREAM by_trigger SET (capture = 'logical');
DELETE FROM t WHERE id = 11;
SELECT row_triggers('t');
ALTER STREAM all_rows SET (capture = 'trigger');
DELETE FROM t WHERE id = 12;
SELECT row_triggers('t');
ALTER STREAM all_rows RESET (capture);
DELETE FROM t WHERE id = 13;
SAVEPOINT a;
ALTER STREAM by_trigger SET (capture = 'trigger');
DELETE FROM t WHERE id = 14;
ROLLBACK TO a;
DELETE FROM t WHERE id = 15;
COMMIT;
ALTER STREAM all_rows RESUME;
SELECT compare(), row_triggers('t');
SELECT stream, capture FROM streamext.streams ORDER BY stream::text;

-- The row trigger goes with the last stream that needs it
CREATE STREAM passing AS (SELECT id FROM STREAMING t) WITH (capture = 'trigger');
DROP STREAM passing, below_logical, below_trigger;
UPDATE t SET k = k + 1;
SELECT compare(), row_triggers('t');

-- A transaction sees its own writes in the streams that it has locked, and they count once
BEGIN;
ALTER STREAM all_rows RESUME;
INSERT INTO t SELECT i, i, noise(i, 500) FROM generate_series(100, 400) i;
UPDATE t SET k = -k WHERE id % 2 = 0;
SELECT FROM t WHERE id = 100 FOR KEY SHARE;
SELECT streamext.verify('by_trigger');
SAVEPOINT a;
DELETE FROM t WHERE id > 200;
SELECT compare('all_rows');
ROLLBACK TO a;
DELETE FROM t WHERE id > 300;
SELECT compare('all_rows');
UPDATE t SET k = 0 WHERE id < 110;
COMMIT;
SELECT compare();

-- Only the extension can tell the decoder to leave changes out
BEGIN;
INSERT INTO t VALUES (500, 1);
SELECT pg_logical_emit_message(true, 'streamext', 'claim') IS NOT NULL AS sent;
COMMIT;
SELECT compare();

-- TRUNCATE keeps its place among a transaction's changes
CREATE TABLE label AS SELECT generate_series(0, 9) AS k, 'first' AS label;
CREATE STREAM labels AS SELECT id, label FROM STREAMING t JOIN label USING (k);
CREATE STREAM events AS (SELECT id FROM STREAMING INSERT t WITH NO DATA);
UPDATE label SET label = 'second';
BEGIN;
INSERT INTO t VALUES (600, 1);
TRUNCATE t;
COPY t (id, k) FROM stdin (FREEZE);
1	1
600	2
\.
TRUNCATE t;
INSERT INTO t VALUES (1, 5), (601, 1);
COMMIT;
CALL sync();
SELECT * FROM labels ORDER BY id;
SELECT array_agg(id ORDER BY id) FROM events;
DROP STREAM labels, events;
SELECT compare();

-- A rewritten table no longer shows what the transaction did to it
BEGIN;
INSERT INTO t VALUES (700, 1);
ALTER TABLE t ADD drawn float8 DEFAULT random();
SAVEPOINT a;
TRUNCATE t;
ROLLBACK TO a;
DELETE FROM t WHERE id = 1;
COMMIT;
SELECT differences('all_rows', 'SELECT id, k, body FROM t');
DROP STREAM all_rows;

-- A stream's trigger writes to a table that a stream below it joins
CREATE TABLE outbox (k int);
CREATE INDEX ON outbox (k);
ALTER TABLE outbox REPLICA IDENTITY FULL;
CREATE FUNCTION post() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO outbox VALUES (NEW.k);
    RETURN NULL;
END $$;
CALL sync();
CREATE TRIGGER post AFTER INSERT OR UPDATE ON by_trigger FOR EACH ROW EXECUTE FUNCTION post();
CREATE STREAM posted AS SELECT k, count FROM STREAMING by_trigger JOIN STREAMING outbox USING (k);
INSERT INTO t VALUES (800, 8);
CALL sync();
INSERT INTO t VALUES (801, 8);
SELECT compare();
TABLE posted;

-- Each partition needs the replica identity; an empty one is given it
CREATE TABLE parted (k int, v int, twice int GENERATED ALWAYS AS (v * 2) STORED) PARTITION BY LIST (k);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
ALTER TABLE parted_1 REPLICA IDENTITY DEFAULT;
SELECT outcome('CREATE STREAM parts AS SELECT k, twice FROM STREAMING parted');
ALTER TABLE parted_1 REPLICA IDENTITY FULL;
CREATE STREAM parts AS SELECT k, twice FROM STREAMING parted;
CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2);
CREATE TABLE parted_3 (LIKE parted INCLUDING GENERATED);
ALTER TABLE parted_3 REPLICA IDENTITY DEFAULT;
INSERT INTO parted_3 VALUES (3, 30);
ALTER TABLE parted ATTACH PARTITION parted_3 FOR VALUES IN (3);
ALTER TABLE parted_3 REPLICA IDENTITY FULL;
BEGIN;
INSERT INTO parted VALUES (1, 10), (2, 20);
INSERT INTO parted_3 VALUES (3, 31);
ALTER TABLE parted ATTACH PARTITION parted_3 FOR VALUES IN (3);
UPDATE parted SET k = k % 3 + 1;
ALTER TABLE parted DETACH PARTITION parted_2;
UPDATE parted SET v = v + 1;
COMMIT;
SELECT outcome('ALTER TABLE parted_1 REPLICA IDENTITY DEFAULT');
SELECT compare('parts'), row_triggers('parted_3');
SELECT * FROM parts ORDER BY k, twice;

\i :tests/sql/include/teardown.psql
