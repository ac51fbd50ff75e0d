-- REFRESH STREAM ... WHERE recomputes the chosen rows and their state, and no others.
\set topic refresh_where
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

-- The streams have seen only some rows of t.  They must equal their queries over "counted".
CREATE TABLE t (id int PRIMARY KEY, day date, k int, v int);
CREATE INDEX ON t (k);
CREATE TABLE counted (LIKE t);
CREATE TABLE names (k int PRIMARY KEY, name text);
CREATE FUNCTION some_rows(first int, last int) RETURNS SETOF t LANGUAGE sql AS $$
    SELECT i, date '2025-01-01' + i % 3, nullif(i % 5, 4), i * 37 % 101 FROM generate_series(first, last) i $$;
CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
    ('rows', 'SELECT id, day, v FROM $t'),
    ('sums', 'SELECT day, k, count(*), sum(v) FROM $t GROUP BY k, day HAVING count(*) > 1'),
    ('extremes', 'SELECT day, min(v), max(v), count(DISTINCT k),
        percentile_disc(0.5) WITHIN GROUP (ORDER BY v) FROM $t GROUP BY day'),
    ('arrays', 'SELECT day, array_agg(v ORDER BY v) FROM $t GROUP BY day'),
    ('nested', 'SELECT day, max(n) FROM (SELECT day, k, count(*) AS n FROM $t GROUP BY 1, 2) i GROUP BY day'),
    ('top', 'SELECT DISTINCT ON (day, k) day, k, id FROM $t ORDER BY day, k, v, id'),
    ('running', 'SELECT day, id, sum(v) OVER (PARTITION BY day ORDER BY id) FROM $t'),
    ('joined', 'SELECT day, name, sum(v) FROM $t JOIN STREAMING names USING (k) GROUP BY 1, 2'),
    ('looked_up', 'SELECT day, name, sum(v) FROM $t JOIN names USING (k) GROUP BY 1, 2'),
    ('paired', 'SELECT day, a, b FROM (SELECT day, sum(v) AS a FROM $t GROUP BY 1) x
        JOIN (SELECT day, max(k) AS b FROM $t GROUP BY 1) y USING (day)');
CREATE VIEW subjects AS
    SELECT prefix || name AS stream, replace(query, '$t', source) AS definition,
        replace(replace(query, '$t', 'counted'), 'STREAMING', '') AS plain
    FROM queries, (VALUES ('events_', 'STREAMING INSERT t'), ('all_', 'STREAMING t')) m (prefix, source);
CREATE FUNCTION check_all(pattern text DEFAULT '%') RETURNS SETOF text LANGUAGE sql AS $$
    SELECT differences(stream::regclass, plain) FROM subjects WHERE stream LIKE pattern $$;
CREATE FUNCTION for_all(statement text) RETURNS TABLE (outcome text, streams bigint) LANGUAGE sql AS $$
    SELECT outcome(format(statement, stream, definition)), count(*) FROM subjects GROUP BY 1 $$;

INSERT INTO t SELECT * FROM some_rows(1, 900);
SELECT * FROM for_all('CREATE STREAM %s AS %s WITH NO DATA');
INSERT INTO names SELECT k, 'name ' || k % 2 FROM generate_series(0, 3) k;
WITH added AS (INSERT INTO t SELECT * FROM some_rows(901, 1800) RETURNING *) INSERT INTO counted TABLE added;
SELECT check_all();
CREATE STREAM below AS SELECT sum(sum) FROM STREAMING all_sums;

-- A backlog is applied first, and counts once.
BEGIN;
WITH added AS (INSERT INTO t SELECT * FROM some_rows(1801, 1830) RETURNING *) INSERT INTO counted TABLE added;
SELECT * FROM for_all($$REFRESH STREAM %s FORCE WHERE day = '2025-01-02'$$);
INSERT INTO counted SELECT * FROM t WHERE id <= 900 AND day = '2025-01-02';
SELECT (TABLE below) = (SELECT sum(sum) FROM all_sums) AS below_has_followed;
COMMIT;
SELECT check_all();

-- The state goes on from there, in the recomputed part and in the rest.
WITH added AS (INSERT INTO t SELECT * FROM some_rows(1831, 1900) RETURNING *) INSERT INTO counted TABLE added;
SELECT check_all();
DELETE FROM t WHERE v < 20 OR v > 90;
SELECT * FROM differences('events_sums', (SELECT plain FROM subjects WHERE stream = 'events_sums'));
DELETE FROM counted WHERE v < 20 OR v > 90;
SELECT check_all('all%');

-- Events that the source has lost leave the chosen rows.
SELECT * FROM for_all($$REFRESH STREAM %s FORCE WHERE day <> '2025-01-02' OR day IS NOT NULL$$);
TRUNCATE counted;
INSERT INTO counted TABLE t;
SELECT check_all();
SELECT * FROM for_all('DROP STREAM %s CASCADE');

-- Only rows that differ are written.  A NULL key can be chosen, and a total stays as it is.
CREATE TABLE sales (region text, price numeric, amount int);
INSERT INTO sales VALUES ('north', 1.0, 1), ('north', 1.00, 2), ('south', 2, 4), (NULL, 2, 8);
CREATE STREAM totals AS SELECT region, sum(amount) FROM STREAMING INSERT sales GROUP BY region;
CREATE STREAM rolled AS SELECT region, sum(amount) FROM STREAMING INSERT sales WHERE region > '' GROUP BY ROLLUP (region);
CREATE STREAM prices AS SELECT price, sum(amount) FROM STREAMING INSERT sales GROUP BY price;
CREATE STREAM updated AS SELECT region, sum FROM STREAMING UPDATE totals;
UPDATE sales SET amount = amount * 10 WHERE region IS DISTINCT FROM 'south';
REFRESH STREAM totals FORCE WHERE region IS NULL OR totals.region = 'south';
REFRESH STREAM rolled FORCE WHERE region = 'north';
REFRESH STREAM prices FORCE WHERE price IN (1, 3);
SELECT * FROM totals ORDER BY 1;
TABLE updated;
SELECT * FROM rolled ORDER BY 1;
SELECT price::int, sum FROM prices ORDER BY 1;
BEGIN;
REFRESH STREAM totals FORCE WHERE true;
ROLLBACK;
REFRESH STREAM totals FORCE WHERE false;
SELECT * FROM totals ORDER BY 1;

-- Final rows are recomputed too, and stay final.
CREATE TABLE orders (day date, k int, amount int);
INSERT INTO orders SELECT current_date - age, k, 1 FROM unnest('{0,30,40}'::int[]) age, generate_series(1, 2) k;
CREATE STREAM daily AS (SELECT day, k, sum(amount), max(amount) FROM STREAMING orders GROUP BY 1, 2)
    WITH (final_after = '7 days', time_column = day);
CREATE VIEW ages AS SELECT dense_rank() OVER (ORDER BY day), k, sum, max FROM daily ORDER BY 1, 2;
UPDATE orders SET amount = 5;
REFRESH STREAM daily FORCE WHERE day BETWEEN current_date - 35 AND current_date - 25;
TABLE ages;
ALTER STREAM daily RESET (final_after);
UPDATE orders SET amount = 7;
REFRESH STREAM daily FORCE WHERE k = 2;
UPDATE orders SET amount = 9;
CALL sync('daily');
TABLE ages;

-- Expired rows do not return.
CREATE STREAM recent AS (SELECT day, sum(amount) FROM STREAMING orders GROUP BY 1)
    WITH (retention = '35 days', time_column = day);
REFRESH STREAM recent WHERE day IS NOT NULL;
SELECT count(*), streamext.verify('recent') FROM recent;

-- Without history it needs no FORCE.  Lookups are read again for the chosen rows only.
CREATE STREAM labelled AS SELECT id, name FROM STREAMING t JOIN names USING (k);
UPDATE names SET name = 'new';
REFRESH STREAM labelled WHERE id < 10;
DELETE FROM t WHERE id = 1;
CALL sync('labelled');
SELECT id < 10 AS chosen, bool_and(name = 'new'), bool_or(name = 'new'), min(id) > 1 FROM labelled GROUP BY 1 ORDER BY 1;
SELECT outcome($$REFRESH STREAM labelled WHERE name = 'new'$$);

-- State that all rows share stays as it is.
CREATE STREAM shares AS SELECT k, sum(v) * 100 / (SELECT sum(v) FROM STREAMING t) AS share FROM STREAMING t GROUP BY k;
CREATE STREAM sizes AS SELECT n, count(*) FROM (SELECT v, count(*) AS n FROM STREAMING t GROUP BY v) i GROUP BY n;
REFRESH STREAM shares WHERE k = 1;
REFRESH STREAM sizes WHERE n > 18;
DELETE FROM t WHERE id % 7 = 0;
SELECT compare('s%');
CREATE TABLE ev (id int, ts timestamptz, v int);
INSERT INTO ev VALUES (1, '2025-01-01 00:00:01', 1), (1, '2025-01-01 00:00:01', 1), (2, '2025-01-01 00:00:11', 2),
    (3, '2025-01-01 00:00:21', 4);
CREATE STREAM once AS SELECT ts, sum(v) FROM dedup(STREAMING INSERT ev, id) GROUP BY ts;
DELETE FROM ev WHERE id = 2;
UPDATE ev SET v = v * 10;
REFRESH STREAM once FORCE WHERE ts < '2025-01-01 00:00:10';
INSERT INTO ev VALUES (2, '2025-01-01 00:00:11', 2);
CALL sync('once');
SELECT * FROM once ORDER BY 1;

-- A closed window takes in its late events.  An open one closes once, with its new sum.
CREATE STREAM closed AS SELECT window_start, sum(v) FROM tumble(STREAMING INSERT ev, ts, 10s) GROUP BY 1
    EMIT AFTER WINDOW CLOSE;
INSERT INTO ev VALUES (4, '2025-01-01 00:00:02', 100), (5, '2025-01-01 00:00:12', 100);
UPDATE ev SET v = 41 WHERE id = 3;
REFRESH STREAM closed FORCE WHERE window_start <> '2025-01-01 00:00:10';
SELECT * FROM closed ORDER BY 1;
INSERT INTO ev VALUES (6, '2025-01-01 00:00:39', 0);
CALL sync('closed');
SELECT * FROM closed ORDER BY 1;

-- Rejected rows stay out.
CREATE TABLE raw (k int, v text);
INSERT INTO raw VALUES (1, '1'), (1, 'bad'), (2, '2');
CREATE STREAM parsed AS (SELECT k, sum(v::int) FROM STREAMING raw GROUP BY k) WITH (on_error = 'skip');
REFRESH STREAM parsed WHERE k = 1;
DELETE FROM raw WHERE v = 'bad';
CALL sync('parsed');
SELECT * FROM parsed ORDER BY 1;

-- Appended columns get their values in the chosen rows, and go on from there.  The rest stay null.
CREATE TABLE hits (id int PRIMARY KEY, day date, ms int);
INSERT INTO hits SELECT i, current_date - i % 3 * 20, i FROM generate_series(1, 6) i;
CREATE STREAM by_day AS SELECT day, count(*) FROM STREAMING INSERT hits GROUP BY day;
CREATE STREAM finals AS (SELECT day, count(*) FROM STREAMING hits GROUP BY day)
    WITH (final_after = '7 days', time_column = day);
CREATE STREAM listed AS (SELECT day FROM STREAMING hits) WITH (final_after = '30 days', time_column = day);
CREATE OR REPLACE STREAM by_day AS
    SELECT day, count(*), coalesce(sum(ms), 0) AS sum, max(ms), count(DISTINCT ms) AS kinds FROM STREAMING INSERT hits GROUP BY day;
CREATE OR REPLACE STREAM finals AS (SELECT day, count(*), sum(ms), min(ms) FROM STREAMING hits GROUP BY day)
    WITH (final_after = '7 days', time_column = day);
CREATE OR REPLACE STREAM listed AS (SELECT day, id FROM STREAMING hits) WITH (final_after = '30 days', time_column = day);
REFRESH STREAM by_day FORCE WHERE day > (current_date - 30);
REFRESH STREAM finals FORCE WHERE day > (current_date - 30);
REFRESH STREAM listed FORCE WHERE day < (current_date - 10);
INSERT INTO hits SELECT i, current_date - i % 3 * 20, i FROM generate_series(7, 9) i;
DELETE FROM hits WHERE id IN (1, 3);
CALL sync();
SELECT count, sum, max, kinds FROM by_day ORDER BY day;
SELECT count, sum, min FROM finals ORDER BY day;
SELECT dense_rank() OVER (ORDER BY day), id FROM listed ORDER BY 1, 2;
REFRESH STREAM listed FORCE WHERE id < 3;

-- A condition does not choose other rows than it would in this session's queries.
CREATE TABLE beats (ts timestamptz, v int);
INSERT INTO beats VALUES ('2025-01-01 22:00+00', 1), ('2025-01-02 22:00+00', 1);
SET TimeZone = 'UTC';
CREATE STREAM beaten AS SELECT ts, sum(v) FROM STREAMING INSERT beats GROUP BY ts;
UPDATE beats SET v = 2;
SET TimeZone = 'Asia/Tokyo';
REFRESH STREAM beaten FORCE WHERE ts::date = '2025-01-02';
REFRESH STREAM beaten FORCE WHERE ts < '2025-01-03';
SELECT sum FROM beaten ORDER BY ts;
SET TimeZone = 'Etc/UTC';
REFRESH STREAM beaten FORCE WHERE ts::date = '2025-01-02';
SELECT sum FROM beaten ORDER BY ts;
RESET TimeZone;

-- Nor does it see the rows that a security barrier hides.
CREATE TABLE words (word text);
INSERT INTO words VALUES ('shown'), ('hidden');
CREATE VIEW fenced WITH (security_barrier) AS SELECT * FROM words WHERE md5(word) = md5('shown');
CREATE FUNCTION peek(word text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE COST 0.0001 AS $$
BEGIN
    ASSERT word <> 'hidden';
    RETURN true;
END $$;
CREATE STREAM behind AS SELECT word, count(*) FROM STREAMING fenced GROUP BY word;
REFRESH STREAM behind WHERE peek(word);
REFRESH STREAM behind WHERE word = 'shown';

-- Refusals
REFRESH STREAM totals WHERE region = 'north';
REFRESH STREAM totals FORCE WHERE sum > 3;
REFRESH STREAM prices FORCE WHERE price::text = '1.0';
CREATE STREAM numbered AS SELECT region, row_number() OVER (ORDER BY amount) FROM STREAMING INSERT sales;
REFRESH STREAM numbered FORCE WHERE region = 'north';
SELECT condition, outcome('REFRESH STREAM totals FORCE WHERE ' || condition) FROM unnest(ARRAY[
    '', 'region', 'nothing = 1', 'true ORDER BY 1', 'count(*) > 1', 'random() < 0.5', 'ctid IS NULL',
    'totals IS NULL', 'region IN (SELECT ''north'')', 'region = $1', '1 / (length(region) - 5) = 0']) condition;
ALTER STREAM totals PAUSE;
REFRESH STREAM totals FORCE WHERE region = 'north';
ALTER STREAM totals RESUME;
TABLE stopped;

\i :tests/sql/include/teardown.psql
