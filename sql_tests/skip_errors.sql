-- on_error = 'skip': the stream is its query over the source less streamext.rejected_rows.
\set topic skip_errors
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE FUNCTION rejected(of regclass) RETURNS TABLE (data jsonb, state text, message text)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streamext.sync(of, '30 s');
    RETURN QUERY SELECT r.data, r.sqlstate, r.message FROM streamext.rejected_rows r
        WHERE stream = of ORDER BY r.data::text;
END $$;
CREATE TABLE t (id int PRIMARY KEY, k int, v int);
CREATE INDEX ON t (k);
INSERT INTO t VALUES (1, 1, 10);

-- An event stream's error names the remedy, which works on the waiting backlog
CREATE STREAM events AS SELECT id, 100 / v AS ratio FROM STREAMING INSERT t;
INSERT INTO t VALUES (2, 1, 0), (3, 2, 50), (4, 2, 0), (5, 2, 20);
DELETE FROM t WHERE v = 0;
SELECT streamext.sync('events');
ALTER STREAM events SET (on_error = 'skip');
SELECT * FROM rejected('events');
SELECT * FROM events ORDER BY id;
SELECT DISTINCT stream, source, detail, rejected_at <= now() AS dated FROM streamext.rejected_rows;

-- Going back keeps the records, until they are forgotten
ALTER STREAM events RESET (on_error);
SELECT options, (SELECT count(*) FROM streamext.rejected_rows) FROM streamext.streams;
SELECT streamext.forget_rejected_rows('events', '2000-01-01');
SELECT streamext.forget_rejected_rows('events');
ALTER STREAM events RESET (on_error);
SELECT options, (SELECT count(*) FROM streamext.rejected_rows) FROM streamext.streams;
INSERT INTO t VALUES (2, 1, 0);
SELECT outcome($$CALL sync('events')$$);
DROP STREAM events;

-- A fill rejects rows too. Correcting or deleting one takes it off the list, and no more
CREATE STREAM ratios AS (SELECT id, 100 / v AS ratio FROM STREAMING t) WITH (on_error = 'skip');
CREATE STREAM sums AS (SELECT k, count(*), sum(100 / v) FROM STREAMING t GROUP BY k)
    WITH (on_error = 'skip');
CREATE VIEW checks AS SELECT stream, difference
FROM (VALUES ('ratios', 'SELECT id, 100 / v FROM t WHERE v <> 0'),
    ('sums', 'SELECT k, count(*), sum(100 / v) FROM t WHERE v <> 0 GROUP BY k')) q (stream, query),
    differences(stream::regclass, query) difference;
SELECT * FROM rejected('ratios');
INSERT INTO t VALUES (6, 3, 0), (7, 3, 0), (8, 3, 1);
UPDATE t SET v = 0 WHERE id = 1;
SELECT * FROM rejected('sums');
TABLE checks;
SELECT streamext.verify('ratios'), streamext.verify('sums');
UPDATE t SET v = 4 WHERE id = 2;
UPDATE t SET id = 16 WHERE id = 6;
DELETE FROM t WHERE id = 7;
TABLE checks;
SELECT * FROM rejected('ratios');
SELECT streamext.forget_rejected_rows('ratios');

-- That holds after going back to 'retry', and verify() allows for it when paused too
ALTER STREAM sums SET (on_error = 'retry');
DELETE FROM t WHERE id = 16;
SELECT * FROM rejected('sums');
ALTER STREAM sums PAUSE;
SELECT streamext.verify('sums');
UPDATE t SET v = 100 WHERE id = 1;
SELECT streamext.verify('sums');
ALTER STREAM sums RESUME;
TABLE checks;
DROP STREAM sums;

-- Triggers and streams below see a batch's net changes, not the search for its bad rows
CREATE STREAM total AS (SELECT sum(100 / v) FROM STREAMING t) WITH (on_error = 'skip');
CREATE STREAM versions AS SELECT sum FROM STREAMING UPDATE total;
INSERT INTO t SELECT i, 4, i % 5 FROM generate_series(20, 39) i;
CALL sync('versions');
SELECT sum, sum = (SELECT sum(100 / v) FROM t WHERE v <> 0) AS is_last FROM versions;
DROP STREAM total CASCADE;

-- REFRESH and OR REPLACE try all rows again; TRUNCATE leaves none
REFRESH STREAM ratios;
CREATE OR REPLACE STREAM ratios AS (SELECT id, 100 / (v - 1) AS ratio, k FROM STREAMING t)
    WITH (on_error = 'skip');
SELECT * FROM differences('ratios', 'SELECT id, 100 / (v - 1), k FROM t WHERE v <> 1');
ALTER TABLE t RENAME v TO value;
SELECT * FROM rejected('ratios');
ALTER TABLE t RENAME value TO v;
TRUNCATE t;
SELECT count(*) FROM rejected('ratios');
DROP STREAM ratios;

-- A self-join pairs no row with a rejected one
INSERT INTO t VALUES (1, 1, 10), (2, 1, 0);
CREATE STREAM pairs AS (SELECT a.id, b.id AS other, 100 / b.v AS ratio
    FROM STREAMING t a JOIN STREAMING t b USING (k)) WITH (on_error = 'skip');
INSERT INTO t VALUES (3, 1, 20), (4, 1, 0), (5, 2, 0);
SELECT count(*) FROM rejected('pairs');
SELECT * FROM pairs ORDER BY id, other;
DELETE FROM t WHERE id IN (1, 2);
UPDATE t SET v = 25 WHERE id = 4;
SELECT * FROM rejected('pairs');
SELECT *, streamext.verify('pairs') FROM pairs ORDER BY id, other;
DROP STREAM pairs;
TRUNCATE t;

-- An error of a group: a row that only needs a later one is kept, and a deletion is not skipped
CREATE STREAM shares AS (SELECT k, 100 / sum(v) AS share FROM STREAMING t GROUP BY k)
    WITH (on_error = 'skip');
INSERT INTO t VALUES (1, 1, 0), (2, 2, 0), (3, 3, 5), (4, 1, 10);
SELECT * FROM rejected('shares');
DELETE FROM t WHERE id = 4;
SELECT streamext.sync('shares');
INSERT INTO t VALUES (5, 1, 50);
SELECT * FROM rejected('shares');
SELECT * FROM shares ORDER BY k;
DROP STREAM shares;

-- Constraints on the stream count; of equal rows, a deletion takes a rejected one first
CREATE TABLE bag (word text, doc json);
CREATE STREAM words AS (SELECT word, doc::jsonb FROM STREAMING bag) WITH (on_error = 'skip');
CREATE UNIQUE INDEX one_each ON words (word);
INSERT INTO bag VALUES ('a', '1'), ('a', '1'), ('a', '1'), (NULL, '"\u0000"');
SELECT data, state FROM rejected('words');
SELECT DISTINCT detail FROM streamext.rejected_rows WHERE sqlstate = '23505';
DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag) OR word IS NULL;
SELECT (SELECT count(*) FROM rejected('words')) AS rejected;
TABLE words;

-- Other errors are nobody's data
CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
CREATE TRIGGER object AFTER INSERT ON words FOR EACH ROW EXECUTE FUNCTION object();
INSERT INTO bag VALUES ('a', '2'), ('b', '2');
SELECT outcome($$CALL sync('words')$$);
DROP TRIGGER object ON words;
SELECT data, state FROM rejected('words');
DROP STREAM words;
CREATE STREAM hopeless AS (SELECT 1 / (count(*) * 0) FROM STREAMING bag) WITH (on_error = 'skip');

-- Arrival order is kept, without the rejected events
CREATE TABLE readings (v int);
INSERT INTO readings VALUES (1), (0), (2);
CREATE STREAM steps AS (SELECT v, lag(v) AS before, 100 / v AS ratio FROM STREAMING INSERT readings)
    WITH (on_error = 'skip');
INSERT INTO readings VALUES (0), (4), (0), (5);
SELECT count(*) FROM rejected('steps');
SELECT * FROM steps ORDER BY v;

-- A function that fails at every third call cannot be rehearsed; each row is kept or rejected
CREATE SEQUENCE calls;
CREATE STREAM moody AS (SELECT v, 1 / (nextval('calls') % 3) AS x FROM STREAMING readings)
    WITH (on_error = 'skip');
INSERT INTO readings SELECT generate_series(10, 40);
CALL sync('moody');
SELECT count(*) > 0 AS some_kept,
    count(*) + (SELECT count(*) FROM rejected('moody')) = (SELECT count(*) FROM readings) AS all_seen
FROM moody;
DELETE FROM readings;
SELECT count(*) FROM rejected('moody');
SELECT count(*) FROM moody;

-- More changes than fit in memory, into new partitions, with a retention
CREATE TABLE wide AS SELECT i AS id, now() AS at, noise(i, 300) AS word, i % 500 AS v
    FROM generate_series(1, 2000) i;
INSERT INTO wide VALUES (0, '2000-01-01', '', 1);
SET work_mem = '64kB';
CREATE STREAM parted AS (SELECT id, at, word, 1000 / v AS ratio FROM STREAMING wide)
    WITH (on_error = 'skip', retention = '1 year', time_column = at)
    PARTITION BY RANGE (id) (START (0) END (500) EVERY (500));
SELECT rows_too_old FROM streamext.stat_streams WHERE stream = 'parted'::regclass;
BEGIN;
ALTER STREAM parted RESUME;
UPDATE wide SET v = v - 1 WHERE id > 0;
SELECT count(*) FROM rejected('parted');
COMMIT;
RESET work_mem;
SELECT * FROM differences('parted',
    'SELECT id, at, word, 1000 / v FROM wide WHERE v <> 0 AND id > 0');
DROP STREAM steps, moody, parted;

-- A columnar stream, and one that does not count the rows from before it
CREATE STREAM columnar AS (SELECT id, 1000 / v AS ratio FROM STREAMING wide)
    USING mars3 WITH (on_error = 'skip');
SELECT streamext.compact('columnar');
CREATE STREAM later AS (SELECT id, 1000 / v AS ratio FROM STREAMING wide WITH NO DATA)
    WITH (on_error = 'skip');
UPDATE wide SET v = id - 2 WHERE id <= 3;
UPDATE wide SET v = 0 WHERE id = 4;
DELETE FROM wide WHERE id IN (2, 501);
SELECT * FROM differences('columnar', 'SELECT id, 1000 / v FROM wide WHERE v <> 0');
SELECT * FROM rejected('later');
SELECT * FROM later ORDER BY id;
DROP STREAM columnar, later;

-- It needs one source, and a join must not find the table's rows by what could fail
SELECT outcome(format('CREATE STREAM s AS (%s) WITH (on_error = skip)', query)) FROM unnest(ARRAY[
    'SELECT a.id FROM STREAMING t a JOIN STREAMING t b ON b.k = a.k AND 60 / a.v > b.id',
    'SELECT id, (SELECT count(*) FROM STREAMING t b WHERE b.k = 60 / a.v) FROM STREAMING t a',
    'SELECT a.id FROM STREAMING INSERT t a JOIN STREAMING INSERT t b ON b.k = a.k AND 60 / a.v > b.id'
]) query;
DROP STREAM s;
CREATE STREAM both_tables AS (SELECT v FROM STREAMING t UNION ALL SELECT v FROM STREAMING readings)
    WITH (on_error = 'skip');
CREATE STREAM both_modes AS SELECT v FROM STREAMING t UNION ALL SELECT v FROM STREAMING DELETE t;
SELECT outcome($$ALTER STREAM both_modes SET (on_error = 'skip')$$);
ALTER STREAM both_modes SET (on_error = 'retry');
DROP STREAM both_modes;

-- Only the owner sees the rows; their values and errors only while it may read the tables
CREATE ROLE regress_skip_owner;
CREATE ROLE regress_skip_reader;
CREATE TABLE labels AS SELECT 2 AS k, 'secret' AS label;
GRANT CREATE ON SCHEMA skip_errors TO regress_skip_owner;
GRANT SELECT, TRIGGER ON t, labels TO regress_skip_owner, regress_skip_reader;
SET ROLE regress_skip_owner;
CREATE STREAM labelled AS (SELECT id, label::int FROM STREAMING t JOIN labels USING (k))
    WITH (on_error = 'skip');
GRANT SELECT ON labelled TO regress_skip_reader;
RESET ROLE;
ALTER STREAM labelled PAUSE;
CREATE FUNCTION seen_by(who text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SET LOCAL ROLE %I', who);
    RETURN QUERY SELECT concat_ws(' | ', data, sqlstate, message) FROM streamext.rejected_rows;
END $$;
SELECT seen_by('regress_skip_owner');
SELECT seen_by('regress_skip_reader');
SET ROLE regress_skip_reader;
SELECT streamext.forget_rejected_rows('labelled');
RESET ROLE;
REVOKE SELECT ON labels FROM regress_skip_owner;
SELECT seen_by('regress_skip_owner');
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SELECT seen_by('regress_skip_owner');
ALTER TABLE t DISABLE ROW LEVEL SECURITY;
REVOKE SELECT ON t FROM regress_skip_owner;
GRANT SELECT (id) ON t TO regress_skip_owner;
SELECT seen_by('regress_skip_owner');
GRANT SELECT (k) ON t TO regress_skip_owner;
SELECT seen_by('regress_skip_owner');
ALTER STREAM labelled OWNER TO regress_skip_reader;
SELECT seen_by('regress_skip_owner');
SELECT seen_by('regress_skip_reader');

DROP OWNED BY regress_skip_owner, regress_skip_reader;
DROP ROLE regress_skip_owner, regress_skip_reader;
TABLE footprint;
\i :tests/sql/include/teardown.psql
