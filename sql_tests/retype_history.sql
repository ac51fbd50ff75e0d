-- ALTER COLUMN ... TYPE under streams that cannot be refilled.
\set topic retype_history
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- "archive" has every row that "ev" ever had, so that a refill would show.
CREATE TABLE ev (id int PRIMARY KEY, k smallint, tag varchar(5), v int, price numeric(5, 2));
CREATE TABLE archive (LIKE ev);
CREATE TABLE kinds (k smallint PRIMARY KEY, label varchar(5));
INSERT INTO kinds VALUES (-1, 'minus'), (0, 'zero'), (1, 'one');
CREATE SEQUENCE ids;
CREATE PROCEDURE add(factor numeric DEFAULT 1, letters int DEFAULT 1) LANGUAGE plpgsql AS $$
BEGIN
    WITH added AS (
        INSERT INTO ev
        SELECT i, i % 3 - 1, repeat(chr(97 + i::int % 4), letters), nullif(i % 7 - 3, 2) * factor, i % 5 * 1.25
        FROM (SELECT nextval('ids') FROM generate_series(1, 40)) s (i) RETURNING *)
    INSERT INTO archive TABLE added;
    DELETE FROM ev;
END $$;
CREATE PROCEDURE alter_both(change text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'ALTER TABLE ev ' || change;
    EXECUTE 'ALTER TABLE archive ' || change;
END $$;

-- The streams that differ from their query over the archive, in rows or in types.
CREATE FUNCTION check_all() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    stream regclass;
    query text;
BEGIN
    FOR stream, query IN
        SELECT s.stream, replace(replace(definition, 'STREAMING INSERT ev', 'archive'), 'STREAMING', '')
        FROM streamext.streams s WHERE s.stream::text LIKE 'h\_%' ORDER BY s.stream::text
    LOOP
        RETURN QUERY SELECT differences(stream, query);
        EXECUTE 'CREATE TEMPORARY VIEW plain AS ' || query;
        RETURN QUERY
            SELECT format('%s.%s has type %s', stream, a.attname, format_type(a.atttypid, a.atttypmod))
            FROM pg_attribute a JOIN pg_attribute b USING (attnum)
            WHERE a.attrelid = stream AND b.attrelid = 'pg_temp.plain'::text::regclass
                AND (a.atttypid, a.atttypmod) <> (b.atttypid, b.atttypmod);
        DROP VIEW plain;
    END LOOP;
END $$;

SET client_min_messages = warning;
CREATE STREAM h_copy AS SELECT id, k, tag, v, price FROM STREAMING INSERT ev;
CREATE STREAM h_columns AS (SELECT id, tag, v FROM STREAMING INSERT ev)
USING mars3 ORDER BY (id);
CREATE STREAM h_rollup AS (
SELECT k, tag, count(*), sum(v) AS total, avg(v), min(v), max(price), stddev(v), bit_or(v)
FROM STREAMING INSERT ev GROUP BY k, tag)
WITH (keep_changes = '1 day');
CREATE STREAM h_packed AS
SELECT k, count(DISTINCT v) AS vs, sum(DISTINCT v), count(DISTINCT tag) AS tags,
    percentile_disc(0.5) WITHIN GROUP (ORDER BY v)
FROM STREAMING INSERT ev GROUP BY k;
CREATE STREAM h_arrays AS SELECT k, array_agg(v ORDER BY id) AS vs, array_agg(tag ORDER BY id) AS tags
FROM STREAMING INSERT ev GROUP BY k;
CREATE STREAM h_nested AS
SELECT k, sum(total), avg(total), max(total)
FROM (SELECT k, tag, sum(v) AS total FROM STREAMING INSERT ev GROUP BY k, tag) s GROUP BY k;
CREATE STREAM h_running AS SELECT id, sum(v) OVER (PARTITION BY k ORDER BY id) FROM STREAMING INSERT ev;
CREATE STREAM h_top AS SELECT id, v FROM STREAMING INSERT ev ORDER BY v, id LIMIT 3;
CREATE STREAM h_joined AS SELECT label, v FROM STREAMING INSERT ev JOIN STREAMING kinds USING (k);
CREATE STREAM h_whole AS SELECT to_jsonb(e) FROM STREAMING INSERT ev e;
CREATE STREAM h_below AS SELECT tag, sum(total) FROM STREAMING h_rollup GROUP BY tag;
CREATE STREAM h_no_data AS SELECT k, sum(total), min(total) FROM STREAMING h_rollup GROUP BY k WITH NO DATA;
CREATE STREAM firsts AS SELECT k, v FROM dedup(ev, k, v);
CREATE STREAM shares AS (SELECT id, 6 / v AS share FROM STREAMING INSERT ev)
WITH (on_error = 'skip');

-- Each change finds a backlog in the former types, and in the end one of several.
CALL add();
SELECT check_all();
ALTER STREAM h_packed PAUSE;
ALTER STREAM h_nested PAUSE;
CALL add();
BEGIN;
CALL add();
CALL alter_both('ALTER k TYPE int, ALTER tag TYPE varchar(10), ALTER price TYPE numeric(9, 2)');
CALL add(1, 10);
CALL alter_both('ALTER v TYPE bigint USING v::bigint, ALTER id TYPE bigint');
CALL add(5000000000);
COMMIT;
CALL alter_both('ALTER k TYPE bigint, ALTER tag TYPE text');
CALL add(1, 100);
ALTER TABLE kinds ALTER label TYPE text, ALTER k TYPE bigint;
UPDATE kinds SET label = 'much longer' WHERE k = -1;
ALTER STREAM h_packed RESUME;
ALTER STREAM h_nested RESUME;
SELECT check_all();
SELECT differences('firsts', 'SELECT DISTINCT k, v FROM archive');
SELECT differences('shares', 'SELECT id, 6 / v FROM archive WHERE v IS DISTINCT FROM 0');
SELECT count(*) = (SELECT count(*) FROM archive WHERE v = 0) AS has_all_rejected
FROM streamext.rejected_rows WHERE stream = 'shares'::regclass;

-- Kept changes from before the change add up to the rows, in the new types.
SELECT differences('h_rollup', $$
    SELECT (min(data::text)::h_rollup).* FROM streamext.changes(NULL::h_rollup, 0)
    GROUP BY data::text HAVING sum(_tp_delta) <> 0 $$);

-- Anything else is refused.
ALTER TABLE ev ALTER v TYPE int;
SELECT change, outcome('ALTER TABLE ev ALTER ' || change) LIKE '2BP01: %stream "h_copy"%' AS refused
FROM unnest(ARRAY['v TYPE bigint USING v + 1', 'v TYPE float8', 'v TYPE numeric(18)',
    'v TYPE numeric(30, 2)', 'price TYPE numeric(12, 3)', 'price TYPE numeric(8, 2)',
    'tag TYPE varchar(500)', 'tag TYPE text COLLATE "C"']) change;

-- So is a change that widens, if results would not stay what they are.
CREATE TABLE other (k int, v int);
INSERT INTO other VALUES (1, -1), (1, -2);
CREATE STREAM means AS SELECT k, sum(v) / count(*) AS mean FROM STREAMING INSERT other GROUP BY k;
ALTER TABLE other ALTER v TYPE bigint;
DROP STREAM means;
CREATE STREAM numbered AS SELECT v, row_number() OVER (ORDER BY k) FROM STREAMING INSERT other;
ALTER TABLE other ALTER v TYPE bigint;
DROP STREAM numbered;
CREATE FUNCTION half(anyelement) RETURNS anyelement IMMUTABLE LANGUAGE sql AS 'SELECT $1 / 2';
CREATE STREAM halves AS SELECT half(v) FROM STREAMING INSERT other;
ALTER TABLE other ALTER v TYPE numeric;
DROP STREAM halves;
CREATE TABLE padded (loose varchar(5), fixed char(3));
CREATE STREAM matches AS SELECT count(*) FROM STREAMING padded WHERE loose = fixed WITH NO DATA;
ALTER TABLE padded ALTER loose TYPE text;
DROP STREAM matches;

-- A refill above must not give a stream with history values of another type.
CREATE STREAM sums AS SELECT k, sum(v) FROM STREAMING other GROUP BY k;
CREATE STREAM sum_history AS SELECT k, sum FROM STREAMING UPDATE sums;
UPDATE other SET v = v - 1;
CALL sync();
SELECT outcome('ALTER TABLE other ALTER v TYPE float8');
ALTER TABLE other ALTER v TYPE bigint;
UPDATE other SET v = 5000000000;
CALL sync();
SELECT *, pg_typeof(sum) FROM sum_history ORDER BY sum;

-- A stream with a lookup keeps what it looked up, and the key by which it finds that.
CREATE TABLE orders (id int PRIMARY KEY, rate int);
CREATE TABLE rates (id int PRIMARY KEY, factor int);
INSERT INTO rates VALUES (1, 10);
INSERT INTO orders VALUES (-1, 1), (2, 1);
CREATE STREAM priced AS SELECT factor FROM STREAMING orders JOIN rates ON rates.id = rate;
UPDATE rates SET factor = 20;
ALTER TABLE orders ALTER id TYPE bigint;
ALTER TABLE rates ALTER factor TYPE bigint;
DELETE FROM orders WHERE id = -1;
INSERT INTO orders VALUES (5000000000, 1);
CALL sync();
SELECT factor, pg_typeof(factor) FROM priced ORDER BY 1;
SELECT outcome('ALTER TABLE orders ALTER id TYPE text');
SELECT outcome('ALTER TABLE orders DROP CONSTRAINT orders_pkey, ALTER id TYPE numeric(30)');

-- Input streams, also one that stores nothing, and windows that are still open
CREATE STREAM clicks (page varchar(5), n int, at timestamptz) WITH (retention = '0');
CREATE STREAM views (page varchar(5), n int) WITH (retention = '1 day');
CREATE STREAM minutes AS SELECT window_start, page, sum(n) FROM tumble(clicks, at, 1m) GROUP BY 1, 2
EMIT AFTER WINDOW CLOSE;
CREATE STREAM pages AS SELECT page, sum(n), latest(n) FROM STREAMING views GROUP BY 1;
INSERT INTO clicks VALUES ('a', 1, '2020-01-01 00:00:10');
INSERT INTO views VALUES ('a', 1);
CALL sync();
ALTER STREAM minutes PAUSE;
INSERT INTO clicks VALUES ('a', 2, '2020-01-01 00:00:20');
ALTER TABLE clicks ALTER page TYPE text, ALTER n TYPE bigint;
ALTER TABLE views ALTER page TYPE text, ALTER n TYPE bigint;
INSERT INTO clicks VALUES ('a', 5000000000, '2020-01-01 00:00:30'), ('b', 0, '2020-01-01 00:05:00');
INSERT INTO views VALUES ('a', 5000000000);
ALTER STREAM minutes RESUME;
CALL sync();
TABLE minutes;
TABLE pages;
TABLE stopped;

\i :tests/sql/include/teardown.psql
