-- CREATE OR REPLACE STREAM keeps the table and all that hangs on it, and writes the difference.
\set topic replace
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k int, v int);
CREATE TABLE u (id int, k int, v int);
INSERT INTO t SELECT i, i % 2, i * 10 FROM generate_series(1, 4) i;
INSERT INTO u VALUES (3, 1, 30), (7, 1, 70);
CREATE TABLE writes (operation text, line text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO writes VALUES (TG_OP, CASE TG_OP WHEN 'DELETE' THEN OLD::text ELSE NEW::text END);
    RETURN NULL;
END $$;
CREATE FUNCTION written() RETURNS SETOF writes LANGUAGE sql AS
    'WITH taken AS (DELETE FROM writes RETURNING *) SELECT * FROM taken ORDER BY 1, 2';
CREATE FUNCTION indexes(stream regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT substring(pg_get_indexdef(indexrelid) FROM 'USING.*') FROM pg_index
    WHERE indrelid = stream ORDER BY 1 $$;
CREATE ROLE regress_replace_reader;

-- With no such stream it creates one
CREATE OR REPLACE STREAM s AS SELECT id, v FROM STREAMING t WHERE id <= 3;
SELECT 's'::regclass::oid AS first_oid \gset
GRANT SELECT ON s TO regress_replace_reader;
COMMENT ON TABLE s IS 'kept';
CREATE INDEX by_value ON s (v);
CREATE VIEW over_s AS SELECT id FROM s;
CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON s FOR EACH ROW EXECUTE FUNCTION note();
CREATE STREAM below AS SELECT count(*), sum(v) FROM STREAMING s;
CREATE STREAM arrived AS (SELECT id FROM STREAMING INSERT s WITH NO DATA);

-- Row 1 goes, 2 stays, 3 changes and 4 comes; the streams below have that when it returns
CREATE OR REPLACE STREAM s AS
    SELECT id, CASE id WHEN 3 THEN -v ELSE v END AS v FROM STREAMING t WHERE id > 1;
SELECT * FROM written();
SELECT * FROM below, arrived;
SELECT 's'::regclass::oid = :first_oid AS same_table, obj_description('s'::regclass),
    has_table_privilege('regress_replace_reader', 's', 'SELECT') AS readable,
    (SELECT count(*) FROM over_s) AS in_view, ARRAY(SELECT indexes('s')) AS indexes;

-- A backlog counts once, a paused stream stays paused, and readers are not locked out
ALTER STREAM s PAUSE;
INSERT INTO t VALUES (5, 1, 50);
BEGIN;
CREATE OR REPLACE STREAM s AS SELECT id, v FROM STREAMING t;
SELECT count(*) AS exclusive_locks FROM pg_locks
WHERE relation = 's'::regclass AND mode = 'AccessExclusiveLock';
INSERT INTO t VALUES (6, 0, 60);
COMMIT;
SELECT state FROM streamext.streams WHERE stream = 's'::regclass;
ALTER STREAM s RESUME;
SELECT compare('s'), compare('below');

-- It rolls back, and a failure changes nothing
BEGIN;
CREATE OR REPLACE STREAM s AS SELECT id, v, k FROM STREAMING u;
SELECT count(*) FROM s;
ROLLBACK;
CREATE OR REPLACE STREAM s AS SELECT id, v / k AS v, k FROM STREAMING t;
DELETE FROM t WHERE id > 4;
SELECT compare('s'), definition FROM streamext.streams WHERE stream = 's'::regclass;

-- An appended column updates each row, so no event is counted again
TRUNCATE writes;
CREATE TABLE events_before AS SELECT count(*) FROM arrived;
CREATE OR REPLACE STREAM s AS SELECT id, v, k FROM STREAMING t;
SELECT * FROM written();
SELECT count(*) - (TABLE events_before) AS new_events FROM arrived;

-- Another source: capture moves, and the old one's columns and key are free again
CREATE OR REPLACE STREAM s AS SELECT id, v, k FROM STREAMING u;
SELECT * FROM written();
SELECT sources, (SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass) AS triggers_on_t
FROM streamext.streams WHERE stream = 's'::regclass;
BEGIN; DROP TABLE t; ROLLBACK;
DROP TABLE u;
INSERT INTO u VALUES (7, 1, 70), (8, 0, NULL), (9, NULL, 90);
SELECT compare('s'), compare('below');

-- The same without a key: equal rows are updated one by one, and a NULL needs no update
TRUNCATE writes;
CREATE OR REPLACE STREAM s AS SELECT id, v, k, v + k AS w FROM STREAMING u;
SELECT * FROM written();
SELECT * FROM indexes('s');
DELETE FROM u WHERE id = 7;
SELECT compare('s'), compare('below');

-- And with a key that two rows share
CREATE TABLE once (id int PRIMARY KEY, v int);
INSERT INTO once VALUES (1, 10), (2, 20);
CREATE STREAM twice AS SELECT id, 'a' FROM STREAMING once UNION ALL SELECT id, 'b' FROM STREAMING once;
CREATE STREAM twice_arrived AS SELECT count(*) FROM STREAMING INSERT twice;
CREATE OR REPLACE STREAM twice AS
    SELECT id, 'a', v FROM STREAMING once UNION ALL SELECT id, 'b', v FROM STREAMING once;
SELECT compare('twice'), * FROM twice_arrived;
SET client_min_messages = warning;
DROP TABLE once CASCADE;
RESET client_min_messages;

-- From rows to groups, to one row, and back
CREATE OR REPLACE STREAM s (id, v, k, w) AS
    SELECT min(id), sum(v)::int, k, count(*)::int FROM STREAMING t GROUP BY k;
UPDATE t SET k = 2 WHERE id = 1;
SELECT compare('s'), compare('below');
CREATE OR REPLACE STREAM s (id, v, k, w) AS SELECT min(id), max(v), 0, 0 FROM STREAMING t;
TRUNCATE writes;
CREATE OR REPLACE STREAM s (id, v, k, w) AS SELECT min(id), min(v), 0, 0 FROM STREAMING t;
SELECT * FROM written();
CREATE OR REPLACE STREAM s (id, v, k, w) AS SELECT id, v, k, 0 FROM STREAMING t;
DELETE FROM t WHERE id = 2;
SELECT compare('s'), compare('below');

-- Columns go by their present names, and a user's event trigger does no harm
CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS
    'BEGIN PERFORM count(*) FROM pg_event_trigger_ddl_commands(); END';
CREATE EVENT TRIGGER watch ON ddl_command_end EXECUTE FUNCTION watch();
ALTER TABLE s RENAME w TO z;
CREATE OR REPLACE STREAM s AS SELECT id, v, k, 0 AS z, 1 AS w FROM STREAMING t;
DROP EVENT TRIGGER watch;
SELECT * FROM s ORDER BY id;
DROP STREAM arrived;
DROP TRIGGER note ON s;

-- Values may change places under a unique index; a domain's constraints hold from the start
CREATE STREAM ranked AS SELECT id, v FROM STREAMING t;
CREATE UNIQUE INDEX ON ranked (v);
CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON ranked FOR EACH ROW EXECUTE FUNCTION note();
TRUNCATE writes;
CREATE OR REPLACE STREAM ranked AS SELECT id, 50 - v AS v FROM STREAMING t;
SELECT compare('ranked');
TRUNCATE writes;
CREATE OR REPLACE STREAM ranked AS SELECT id, -v AS v FROM STREAMING t;
SELECT * FROM written();
CREATE STREAM ranked_sum AS SELECT sum(v) FROM STREAMING ranked;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN present AS int NOT NULL;
CREATE OR REPLACE STREAM ranked AS SELECT id, v, id::positive AS p FROM STREAMING t;
SELECT compare('ranked%');
CREATE OR REPLACE STREAM ranked AS SELECT id, v, id::positive AS p, id::present AS q FROM STREAMING t;
DROP STREAM ranked, ranked_sum;

-- What is refused
CREATE STREAM words AS SELECT id, 'a'::varchar(5) AS word FROM STREAMING t;
CREATE STREAM words_below AS SELECT id, word FROM STREAMING words;
CREATE VIEW words_view AS TABLE words;
CREATE STREAM events AS SELECT id FROM STREAMING INSERT t;
CREATE STREAM later AS (SELECT id FROM STREAMING t WITH NO DATA);
\pset format unaligned
\pset tuples_only on
SELECT outcome('CREATE OR REPLACE STREAM ' || rest) FROM unnest(ARRAY[
    $$words AS SELECT id FROM STREAMING t$$,
    $$words AS SELECT id, 'a'::varchar(5) AS other FROM STREAMING t$$,
    $$words AS SELECT id::bigint, 'a'::varchar(5) AS word FROM STREAMING t$$,
    $$words AS SELECT id, 'a'::varchar(6) AS word FROM STREAMING t$$,
    $$words AS SELECT id, 'a'::varchar(5) COLLATE "C" AS word FROM STREAMING t$$,
    $$words AS SELECT id, 'a'::varchar(5) AS word, id FROM STREAMING t$$,
    $$words AS SELECT id, 'a'::varchar(5) AS word, ROW(id) AS r FROM STREAMING t$$,
    $$words AS SELECT id, word FROM STREAMING words$$,
    $$words AS SELECT id, word FROM STREAMING words_below$$,
    $$words AS SELECT id, word FROM STREAMING t JOIN words_view USING (id)$$,
    $$words AS SELECT id, 'a'::varchar(5) AS word FROM t$$,
    $$words AS SELECT id, 'a'::varchar(5) AS word FROM STREAMING t JOIN STREAMING u USING (id)$$,
    $$words AS (SELECT id, 'a'::varchar(5) AS word FROM STREAMING t) USING mars3$$,
    $$words AS (SELECT id, 'a'::varchar(5) AS word FROM STREAMING t) TABLESPACE pg_global$$,
    $$words AS (SELECT id, 'a'::varchar(5) AS word FROM STREAMING t) WITH (colour = 1)$$,
    $$words AS (SELECT id, 'a'::varchar(5) AS word FROM STREAMING t)
        PARTITION BY RANGE (id) (START (0) END (4) EVERY (2))$$,
    $$IF NOT EXISTS words AS SELECT id FROM STREAMING t$$,
    $$events AS SELECT id FROM STREAMING t$$,
    $$later AS SELECT id FROM STREAMING t$$,
    $$u AS SELECT id FROM STREAMING t$$,
    $$words_view AS SELECT id FROM STREAMING t$$
]) rest;
\pset format aligned
\pset tuples_only off
SELECT compare('words%');

-- Only the owner replaces a stream, which stays theirs and must be able to read the new sources
GRANT CREATE ON SCHEMA replace TO regress_replace_reader;
GRANT SELECT, TRIGGER ON t TO regress_replace_reader;
SET ROLE regress_replace_reader;
CREATE OR REPLACE STREAM words AS SELECT id, 'b'::varchar(5) AS word FROM STREAMING t;
CREATE STREAM theirs AS SELECT id FROM STREAMING t;
CREATE OR REPLACE STREAM theirs AS SELECT id, v FROM STREAMING t;
RESET ROLE;
CREATE OR REPLACE STREAM theirs AS SELECT id, v FROM STREAMING u;
CREATE OR REPLACE STREAM theirs AS SELECT id, max(v) AS v, current_user::text AS who
    FROM STREAMING t GROUP BY id;
SELECT DISTINCT who FROM theirs;
DROP STREAM theirs, events, later;
DROP STREAM words CASCADE;

-- Options and settings are the new statement's; clauses that it lacks stay
CREATE STREAM tuned AS (SELECT id, v FROM STREAMING t)
    WITH (batch_interval = '20 ms', fillfactor = 70) DISTRIBUTED BY (id) ORDER BY v;
SET timezone = 'Asia/Tokyo';
CREATE OR REPLACE STREAM tuned AS (SELECT id, v, to_timestamp(v)::text AS local FROM STREAMING t)
    WITH (autovacuum_enabled = false);
SET timezone = 'UTC';
INSERT INTO t VALUES (5, 0, 50);
CALL sync('tuned');
SELECT local FROM tuned WHERE id = 5;
SELECT options, distributed_by, order_by, reloptions
FROM streamext.streams JOIN pg_class ON oid = stream WHERE relname = 'tuned';
CREATE OR REPLACE STREAM tuned AS (SELECT id, v, '' AS local FROM STREAMING t) ORDER BY local;
SELECT * FROM indexes('tuned');

-- A stream may become one that holds history, and is then kept as it is
CREATE OR REPLACE STREAM tuned AS (SELECT id, v, '' AS local FROM STREAMING t WITH NO DATA);
INSERT INTO t VALUES (6, 0, 60);
CALL sync('tuned');
TABLE tuned;
CREATE OR REPLACE STREAM tuned AS SELECT id, v, '' AS local FROM STREAMING t;
DROP STREAM tuned;

-- It mends a broken stream, and changes the kind of capture
CREATE VIEW chosen AS SELECT id FROM t;
CREATE STREAM mended AS (SELECT id FROM STREAMING chosen) WITH (capture = 'trigger');
CREATE OR REPLACE VIEW chosen AS SELECT 1 AS id;
SELECT state FROM streamext.streams WHERE stream = 'mended'::regclass;
ALTER TABLE u REPLICA IDENTITY FULL;
CREATE OR REPLACE STREAM mended AS (SELECT id FROM STREAMING u) WITH (capture = 'logical');
UPDATE u SET id = id + 1;
SELECT compare('mended'), capture, state FROM streamext.streams WHERE stream = 'mended'::regclass;
CREATE OR REPLACE STREAM mended AS (SELECT id, k FROM STREAMING u) WITH (capture = 'trigger');
UPDATE u SET k = 5;
SELECT compare('mended'), capture FROM streamext.streams WHERE stream = 'mended'::regclass;
CREATE OR REPLACE STREAM CONCURRENTLY mended AS SELECT id, k, v FROM STREAMING t;
UPDATE t SET v = v + 1;
SELECT compare('mended'), sources, state FROM streamext.streams WHERE stream = 'mended'::regclass;

-- Partitioned and columnar streams, with more rows than fit in memory
CREATE TABLE big AS SELECT i % 3000 AS id, i % 4 AS k, noise(i % 3000, 200) AS word
    FROM generate_series(1, 6000) i;
CREATE STREAM parted AS (SELECT id, k, word FROM STREAMING big)
    PARTITION BY RANGE (k) (START (0) END (2) EVERY (1));
CREATE STREAM columnar AS (SELECT id, k, word FROM STREAMING big) USING mars3 ORDER BY id;
SELECT streamext.compact('columnar');
CREATE STREAM comings AS (SELECT count(*)
    FROM (SELECT FROM STREAMING INSERT parted UNION ALL SELECT FROM STREAMING INSERT columnar) e
    WITH NO DATA);
SET work_mem = '64kB';
SET maintenance_work_mem = '1MB';
SET hash_mem_multiplier = 1;
CREATE OR REPLACE STREAM parted AS SELECT id, k, word, id + 1 AS next FROM STREAMING big;
CREATE OR REPLACE STREAM columnar AS SELECT id, k, word, id + 1 AS next FROM STREAMING big;
SELECT compare('parted'), compare('columnar'), * FROM comings;
CREATE OR REPLACE STREAM parted AS
    (SELECT min(id) AS id, k + 3 AS k, min(word) AS word, 0 AS next FROM STREAMING big GROUP BY k)
    PARTITION BY RANGE (k) (START (0) END (2) EVERY (1));
RESET work_mem;
RESET maintenance_work_mem;
RESET hash_mem_multiplier;
DELETE FROM big WHERE id < 10;
SELECT compare('parted'), compare('columnar');
CREATE OR REPLACE STREAM parted AS (SELECT id, k, word, 0 AS next FROM STREAMING big)
    PARTITION BY RANGE (id) (START (0) END (2) EVERY (1));
CREATE OR REPLACE STREAM columnar AS (SELECT id, k, word, 0 AS next FROM STREAMING big) ORDER BY k;

-- The partitions of a time with a zone follow the stream's, and what has expired stays away
CREATE TABLE times AS SELECT now() - i * interval '1 year' AS at FROM generate_series(0, 1) i;
CREATE STREAM daily AS (SELECT at FROM STREAMING times WHERE false)
    PARTITION BY RANGE (at) (START ('2024-01-01') END ('2024-01-02') EVERY ('1 day'));
SET timezone = 'Asia/Tokyo';
CREATE OR REPLACE STREAM daily AS SELECT at FROM STREAMING times;
SET timezone = 'UTC';
CREATE STREAM recent AS (SELECT at FROM STREAMING times) WITH (retention = '1 month', time_column = at);
CREATE OR REPLACE STREAM recent AS SELECT at, 1 AS one FROM STREAMING times;
SELECT count(*) FROM recent;

SET client_min_messages = warning;
DROP TABLE t, u, big, times CASCADE;
TABLE footprint;
DROP OWNED BY regress_replace_reader;
DROP ROLE regress_replace_reader;
\i :tests/sql/include/teardown.psql
