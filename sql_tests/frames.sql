-- Running totals, ranks without a limit, and frames with offsets.
\set topic frames
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- Seeded changes, with nulls, peers, duplicates, and partitions long enough for checkpoints.
CREATE TABLE t (p int, a int, f float8, n numeric, s text, ts timestamptz, i interval);
CREATE FUNCTION maybe(value anyelement) RETURNS anyelement LANGUAGE sql
    AS 'SELECT CASE WHEN random() < 0.9 THEN value END';
CREATE PROCEDURE change(count int) LANGUAGE sql AS $$
    DELETE FROM t WHERE random() < count / 600.0;
    UPDATE t SET a = maybe((random() * 99)::int) WHERE random() < count / 600.0;
    UPDATE t SET s = maybe(chr(97 + (random() * 9)::int)) WHERE random() < count / 600.0;
    INSERT INTO t
    SELECT p, a, f, n, s, ts, i
    FROM (SELECT maybe((random() * 1.2)::int) AS p, maybe((random() * 99)::int) AS a,
            maybe(random() * 10 ^ (random() * 9)) AS f,
            maybe(round((random() * 9)::numeric, (random() * 2)::int)) AS n,
            maybe(chr(97 + (random() * 9)::int)) AS s,
            maybe(timestamptz '2026-01-01' + (random() * 999)::int * interval '1 hour') AS ts,
            maybe((random() * 9)::int * interval '1 day 1 s') AS i,
            1 + (random() < 0.1)::int AS copies
          FROM generate_series(1, count)) new_rows, generate_series(1, copies);
$$;
SELECT setseed(0.5);
CALL change(400);

-- This aggregate depends on the order of its values, and its state stays null once it is.
CREATE FUNCTION mix(int, int) RETURNS int STRICT IMMUTABLE LANGUAGE sql
    RETURN nullif(($1 * 31 + $2) % 401, 0);
CREATE AGGREGATE mixed(int) (sfunc = mix, stype = int);
CREATE AGGREGATE listed(anycompatible)
    (sfunc = array_append, stype = anycompatiblearray, initcond = '{}');
CREATE FUNCTION add_difference(int8, int, int) RETURNS int8 STRICT IMMUTABLE LANGUAGE sql
    RETURN $1 + $2 - $3;
CREATE AGGREGATE balance(credit int, debit int) (sfunc = add_difference, stype = int8, initcond = 0);

SELECT count(streamext.execute(format('CREATE STREAM s%s AS %s', number, query))) FROM unnest(ARRAY[
    'SELECT a, row_number() OVER (PARTITION BY p ORDER BY a) FROM STREAMING t',
    'SELECT a, s, rank() OVER (PARTITION BY p ORDER BY a DESC) FROM STREAMING t',
    'SELECT a, s, dense_rank() OVER (ORDER BY a NULLS FIRST) FROM STREAMING t',
    'SELECT s, sum(n) OVER w, avg(a::int8) OVER w, stddev(a) OVER w, sum(i) OVER w AS total,
        var_samp(n) OVER w, avg(i) OVER w AS mean, count(*) FILTER (WHERE n > 4) OVER w
     FROM STREAMING t WINDOW w AS (PARTITION BY p ORDER BY a)',
    'SELECT a, max(s) OVER (ORDER BY a) FROM STREAMING t',
    'SELECT f, sum(f) OVER w, avg(f) OVER w, regr_slope(f, a) OVER w, lag(a) OVER w, lead(f) OVER w
     FROM STREAMING t WINDOW w AS (PARTITION BY p ORDER BY a, f ROWS UNBOUNDED PRECEDING)',
    'SELECT a, mixed(a) OVER w, md5((listed(a) OVER w)::text) FROM STREAMING t
     WINDOW w AS (PARTITION BY p ORDER BY a)',
    'SELECT a, balance(debit => p, credit => a) OVER w AS running,
        balance(a, debit => 1) OVER (w ROWS 2 PRECEDING) AS moving
     FROM STREAMING t WINDOW w AS (PARTITION BY p ORDER BY a)',
    'SELECT first_value(a) OVER w, nth_value(a, 9) OVER w, last_value(a) OVER w FROM STREAMING t
     WINDOW w AS (PARTITION BY s ORDER BY a)',
    'SELECT ts, sum(n) OVER w, min(a) OVER w FROM STREAMING t
     WINDOW w AS (PARTITION BY p ORDER BY ts RANGE ''1 day'' PRECEDING)',
    'SELECT a, sum(a) OVER (w RANGE BETWEEN 5 PRECEDING AND 2 PRECEDING),
        count(*) OVER (w RANGE BETWEEN 1 FOLLOWING AND 3 FOLLOWING) AS later
     FROM STREAMING t WINDOW w AS (PARTITION BY p ORDER BY a DESC)',
    'SELECT n, count(*) OVER (ORDER BY n NULLS FIRST RANGE BETWEEN 0 FOLLOWING AND 0.1 FOLLOWING
        EXCLUDE CURRENT ROW) FROM STREAMING t',
    'SELECT a, sum(n) OVER (w GROUPS BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE TIES),
        last_value(a) OVER (w GROUPS 2 PRECEDING EXCLUDE GROUP)
     FROM STREAMING t WINDOW w AS (PARTITION BY p ORDER BY a)',
    'SELECT a, count(*) OVER (w GROUPS BETWEEN 3 PRECEDING AND 2 PRECEDING),
        nth_value(a, 2) OVER (w GROUPS BETWEEN 1 FOLLOWING AND 2 FOLLOWING)
     FROM STREAMING t WINDOW w AS (PARTITION BY s ORDER BY a)',
    'SELECT a, array_agg(a) OVER (w ROWS 3 PRECEDING EXCLUDE GROUP), mixed(a) OVER (w ROWS 4 PRECEDING),
        lag(a, 2000, 0) OVER w FROM STREAMING t WINDOW w AS (ORDER BY a)'
]) WITH ORDINALITY AS queries (query, number);

SELECT count(*) AS recomputed FROM streamext.streams
WHERE streamext.execute('EXPLAIN STREAM ' || stream) ~ 'Recompute';

CREATE PROCEDURE rounds(INOUT results text[] DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
    size int;
BEGIN
    FOREACH size IN ARRAY '{1, 1, 2, 4, 1, 30, 2, 200, 1, 8}'::int[] LOOP
        CALL change(size);
        COMMIT;
        results := ARRAY(SELECT unnest(results) UNION SELECT compare(verify => false));
    END LOOP;
END $$;
CALL rounds();
SET client_min_messages = warning;
DROP TABLE t CASCADE;
RESET client_min_messages;

-- A change is evaluated from the last checkpoint, and only until the state is as it was.
CREATE SEQUENCE steps;
CREATE FUNCTION counted_greatest(int, int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN PERFORM nextval(''frames.steps''); RETURN greatest($1, $2); END';
CREATE AGGREGATE counted_max(int) (sfunc = counted_greatest, stype = int);
CREATE TABLE long (id int PRIMARY KEY, v int);
INSERT INTO long SELECT g, g FROM generate_series(1, 3000) g;
CREATE STREAM highest AS SELECT id, v, counted_max(v) OVER (ORDER BY id) FROM STREAMING long;
ALTER SEQUENCE steps RESTART;
INSERT INTO long VALUES (3001, 3001);
UPDATE long SET v = 0 WHERE id = 1000;
CALL sync();
SELECT last_value BETWEEN 2 AND 400 AS is_local FROM steps;
SELECT compare();

-- A batch that is sorted in several parts, and frames that do not fit in the cache of rows.
BEGIN;
SET LOCAL work_mem = '64kB';
CREATE TABLE wide AS
    SELECT g AS id, g * 37 % 1000 AS v, repeat(md5(g::text), 9) AS body FROM generate_series(1, 3000) g;
CREATE STREAM large_frames AS
    SELECT id, lag(body, 900) OVER (ORDER BY id), count(body) OVER (ORDER BY v RANGE 300 PRECEDING)
    FROM STREAMING wide;
CREATE STREAM large_limit AS SELECT id, body FROM STREAMING wide ORDER BY v, id LIMIT 2000;
UPDATE wide SET v = v + id % 7 WHERE id % 3 > 0;
DELETE FROM wide WHERE id % 10 = 0;
SELECT compare('large%', verify => false);
COMMIT;

-- Recomputed are calls that look at all later rows, a state that cannot be stored, and RANGE
-- offsets under which a frame can move back.
SET timezone = 'Europe/Paris';
CREATE TABLE e (a int, ts timestamptz);
CREATE FUNCTION is_recomputed(call text) RETURNS boolean LANGUAGE plpgsql
SET client_min_messages = warning AS $$
BEGIN
    PERFORM streamext.execute(format('CREATE STREAM tried AS SELECT %s FROM STREAMING e', call));
    RAISE USING message = streamext.execute('EXPLAIN STREAM tried');
EXCEPTION WHEN raise_exception THEN
    RETURN SQLERRM ~ 'Recompute';
END $$;
SELECT call, is_recomputed(call)
FROM unnest(ARRAY[
    'sum(a) OVER ()',
    'ntile(2) OVER (ORDER BY a)',
    'sum(a) OVER (ORDER BY a ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)',
    'array_agg(a) OVER (ORDER BY a)',
    'sum(a) OVER (ORDER BY ts RANGE ''1 month'' PRECEDING)',
    'sum(a) OVER (ORDER BY ts RANGE ''1 day'' PRECEDING)',
    'sum(a) OVER (ORDER BY ts RANGE ''24 hours'' PRECEDING)'
]) call;

\i :tests/sql/include/teardown.psql
