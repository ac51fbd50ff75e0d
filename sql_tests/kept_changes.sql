-- keep_changes, streamext.last_batch() and streamext.changes().
\set topic kept_changes
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- A client's copy of each stream, as text, and the batch that it has reached.
CREATE TABLE copied (stream regclass, line text, copies bigint);
CREATE TABLE reached (stream regclass, batch bigint);
CREATE PROCEDURE start_copy(s regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('WITH r AS (INSERT INTO reached VALUES ($1, streamext.last_batch($1)))
        INSERT INTO copied SELECT $1, jsonb_strip_nulls(to_jsonb(s)), 1 FROM %s s', s) USING s;
END $$;

-- Brings each copy up to date, and counts the rows in which it differs from its stream.
CREATE FUNCTION follow(OUT stream regclass, OUT changed boolean, OUT differences bigint)
RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
    since bigint;
BEGIN
    CALL sync();
    FOR stream, since IN SELECT * FROM reached r ORDER BY r.stream::text LOOP
        EXECUTE format('INSERT INTO copied SELECT $1, jsonb_strip_nulls(to_jsonb(data)), _tp_delta
            FROM streamext.changes(NULL::%s, $2)', stream) USING stream, since;
        UPDATE reached r SET batch = streamext.last_batch(r.stream) WHERE r.stream = follow.stream;
        changed := streamext.last_batch(stream) > since;
        EXECUTE format('SELECT count(*) FROM (SELECT FROM (
            SELECT line, copies FROM copied WHERE stream = $1
            UNION ALL SELECT jsonb_strip_nulls(to_jsonb(s))::text, -1 FROM %s s) sides
            GROUP BY line HAVING sum(copies) <> 0) d', stream) INTO differences USING stream;
        RETURN NEXT;
    END LOOP;
END $$;

-- The rows at creation are batch 0, and each batch that changes them has the next number
CREATE TABLE t (id int PRIMARY KEY, k text, v int);
INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 20);
CREATE STREAM totals AS (SELECT k, sum(v) FROM STREAMING t GROUP BY k) WITH (keep_changes = '1 day');
SELECT streamext.last_batch('totals');
SELECT * FROM streamext.changes(NULL::totals, 0);
INSERT INTO t VALUES (3, 'a', 5);
CALL sync();
UPDATE t SET id = 4 WHERE id = 3;
CALL sync();
DELETE FROM t WHERE k = 'b';
CALL sync();
SELECT streamext.last_batch('totals');
SELECT * FROM streamext.changes(NULL::totals, 0);
SELECT batch, _tp_delta, (data).* FROM streamext.changes(NULL::totals, 1, '1 h');
SELECT * FROM streamext.changes(NULL::totals, since => 2, wait => '10 ms');

-- A batch that is rolled back leaves its number free
BEGIN;
INSERT INTO t VALUES (5, 'c', 1);
REFRESH STREAM totals;
SELECT * FROM streamext.changes(NULL::totals, 2);
ROLLBACK;
REFRESH STREAM totals;
SELECT streamext.last_batch('totals');

-- Numbers and arguments that are of no use
SELECT * FROM streamext.changes(NULL::totals, 3);
SELECT * FROM streamext.changes(NULL::totals, 3, '1 h');
SELECT * FROM streamext.changes(NULL::totals, -1);
CREATE STREAM plain AS SELECT id FROM STREAMING t;
SELECT streamext.last_batch('plain');
SELECT outcome('SELECT streamext.' || call) FROM unnest(ARRAY[
    'changes(NULL::totals, 3)', 'changes(NULL::totals, -1)', 'changes(NULL::plain, 0)',
    'changes(NULL::t, 0)', 'changes(1, 0)', 'changes(ROW(1), 0)', 'changes(NULL::totals, NULL)',
    'changes(NULL::totals, 0, NULL)', 'changes(NULL::totals, 0, ''-1 s'')', 'last_batch(''t'')']) call;
SELECT outcome(format('ALTER STREAM plain SET (keep_changes%s)', setting)) FROM unnest(ARRAY[
    '', ' = 5', ' = ''0 s''', ' = ''-1 h''', ' = ''200 years''', ' = ''1 month''']) setting;

-- SET starts at the present rows. After RESET, no earlier number can be resumed from
SELECT streamext.last_batch('plain');
DROP STREAM plain;
ALTER STREAM totals SET (keep_changes = '2 days');
SELECT count(*) FROM streamext.changes(NULL::totals, 0);
ALTER STREAM totals RESET (keep_changes);
SELECT outcome('SELECT streamext.changes(NULL::totals, 2)');
INSERT INTO t VALUES (5, 'c', 1);
CALL sync();
ALTER STREAM totals SET (keep_changes = '1 day');
SELECT * FROM streamext.changes(NULL::totals, 2);
SELECT streamext.last_batch('totals');

-- OR REPLACE without the option is a RESET
CREATE OR REPLACE STREAM totals AS SELECT k, sum(v + 1) FROM STREAMING t GROUP BY k;
CREATE OR REPLACE STREAM totals AS (SELECT k, sum(v + 1) FROM STREAMING t GROUP BY k)
WITH (keep_changes = '1 day');
SELECT outcome('SELECT streamext.changes(NULL::totals, 3)');

-- A copy stays equal to its stream, however that is stored and whatever changes its rows
CREATE FUNCTION scaled(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 2;
CREATE STREAM CONCURRENTLY bag AS (SELECT k, scaled(v) FROM STREAMING t) WITH (keep_changes = '1 h');
CREATE STREAM columns AS (SELECT id, k, v FROM STREAMING t)
USING mars3 ORDER BY id WITH (keep_changes = '1 h');
CREATE STREAM parted AS (SELECT id, v FROM STREAMING t)
PARTITION BY RANGE (v) (START (0) END (30) EVERY (10)) WITH (keep_changes = '1 h');
CREATE STREAM middle AS (SELECT k, percentile_disc(0.5) WITHIN GROUP (ORDER BY v) AS v
    FROM STREAMING columns GROUP BY k) WITH (keep_changes = '1 h');
CREATE STREAM skipping AS (SELECT id, 100 / v AS ratio FROM STREAMING t)
WITH (keep_changes = '1 h', on_error = 'skip');
DO $$
DECLARE
    s regclass;
BEGIN
    FOR s IN SELECT stream FROM streamext.streams LOOP
        CALL start_copy(s);
    END LOOP;
END $$;
INSERT INTO t SELECT i, CASE WHEN i < 20 THEN noise(i % 2, 9000) ELSE i % 3 || '' END, i % 25
FROM generate_series(10, 3000) i;
SELECT * FROM follow();
SELECT streamext.compact('columns');
UPDATE t SET v = (v + 7) % 29;
SELECT * FROM follow();
CREATE OR REPLACE FUNCTION scaled(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 3;
SELECT * FROM follow();
ALTER STREAM parted PAUSE;
DELETE FROM t WHERE id > 100;
REFRESH STREAM parted;
ALTER STREAM parted RESUME;
SELECT * FROM follow();

-- Appended columns are NULL in earlier batches, and their values come as updates
UPDATE t SET v = v + 1 WHERE id < 30;
CALL sync();
CREATE OR REPLACE STREAM bag AS (SELECT k, scaled(v), nullif(id % 2, 0) AS odd FROM STREAMING t)
WITH (keep_changes = '1 h');
CREATE OR REPLACE STREAM parted AS (SELECT id, v, k FROM STREAMING t WHERE id <> 1)
WITH (keep_changes = '1 h');
CREATE OR REPLACE STREAM totals AS (SELECT k, sum(v), count(*) FROM STREAMING t GROUP BY k)
WITH (keep_changes = '1 h');
SELECT * FROM follow();
TRUNCATE t;
SELECT * FROM follow();
DROP STREAM bag, middle, columns, parted, skipping;

-- An expired row is a delete only if its key can come back
CREATE TABLE ping (device int, at timestamptz);
SET client_min_messages = warning;
CREATE STREAM newest AS (SELECT device, max(at) AS at FROM STREAMING ping GROUP BY device)
WITH (keep_changes = '1 h', retention = '1 day', time_column = at);
CREATE STREAM recent AS (SELECT device, at FROM STREAMING ping)
WITH (keep_changes = '1 h', retention = '1 day', time_column = at);
INSERT INTO ping VALUES (1, now() - interval '2 h');
CALL sync();
ALTER STREAM newest SET (retention = '1 h');
ALTER STREAM recent SET (retention = '1 h');
RESET client_min_messages;
CALL sync();
SELECT (SELECT count(*) FROM newest) AS newest, (SELECT count(*) FROM recent) AS recent;
SELECT batch, _tp_delta, (data).device FROM streamext.changes(NULL::newest, 0);
SELECT batch, _tp_delta, (data).device FROM streamext.changes(NULL::recent, 0);

-- Both functions need the whole stream, free of row security
CREATE ROLE regress_follower;
CREATE FUNCTION as_follower() RETURNS SETOF text LANGUAGE sql SET role = regress_follower AS $$
    SELECT outcome('SELECT streamext.' || call) FROM unnest(ARRAY['last_batch(''recent'')',
        'changes(NULL::recent, 0)', 'changes(NULL::recent, 0, ''1 h'')']) call $$;
GRANT SELECT (device) ON recent TO regress_follower;
SELECT as_follower();
GRANT SELECT ON recent TO regress_follower;
SELECT as_follower();
ALTER TABLE recent ENABLE ROW LEVEL SECURITY;
CREATE POLICY second ON recent USING (device = 2);
SELECT as_follower();

-- Kept changes follow their stream's name and owner
GRANT SELECT ON ping TO regress_follower;
ALTER STREAM recent RENAME TO lately;
ALTER TABLE lately RENAME device TO sender;
ALTER STREAM lately OWNER TO regress_follower;
SELECT batch, (data).sender FROM streamext.changes(NULL::lately, 0);
SELECT count(*) FROM pg_class
WHERE relname LIKE 'changes%' AND relkind = 'r' AND relowner = 'regress_follower'::regrole;
DROP OWNED BY regress_follower;
DROP ROLE regress_follower;

\i :tests/sql/include/teardown.psql
