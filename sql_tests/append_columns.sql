-- CREATE OR REPLACE appends columns to a stream with history.
\set topic append_columns
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE ev (k text, v int, w int);
INSERT INTO ev VALUES ('old', 1, 10), ('old', 2, 20), ('hidden', 3, 30);
CREATE STREAM rollup AS (
SELECT k, count(*) AS n, count(DISTINCT v) AS vs FROM STREAMING INSERT ev GROUP BY k HAVING max(v) <> 3)
WITH (keep_changes = '1 day');
CREATE STREAM below AS SELECT sum(n) FROM STREAMING rollup;
CREATE STREAM copied AS SELECT k FROM STREAMING INSERT ev;
DELETE FROM ev;

-- Groups that exist stay NULL, also those of the backlog and those that HAVING hides.
ALTER STREAM rollup PAUSE;
INSERT INTO ev VALUES ('backlog', 4, 40);
CREATE OR REPLACE STREAM rollup AS (
SELECT k, count(*) AS n, count(DISTINCT v) AS vs,
    coalesce(sum(w), 0) AS ws, count(*) AS again, max(v), sum(DISTINCT v) AS different,
    percentile_disc(0.5) WITHIN GROUP (ORDER BY w) AS median, bit_or(w), upper(k)
FROM STREAMING INSERT ev GROUP BY k HAVING max(v) <> 3)
WITH (keep_changes = '1 day');
CREATE OR REPLACE STREAM CONCURRENTLY copied AS SELECT k, w FROM STREAMING INSERT ev;
ALTER STREAM rollup RESUME;
INSERT INTO ev VALUES ('old', 5, 50), ('hidden', 6, 60), ('backlog', 7, 70), ('new', 8, 80), ('new', 8, 90);
CALL sync();
SELECT * FROM rollup ORDER BY k;
SELECT * FROM copied ORDER BY k, w;
TABLE below;

-- A second time, over a new column of the source.  A wider type keeps what each group lacks.
ALTER TABLE ev ADD x int;
CREATE OR REPLACE STREAM rollup AS (
SELECT k, count(*) AS n, count(DISTINCT v) AS vs,
    coalesce(sum(w), 0) AS ws, count(*) AS again, max(v), sum(DISTINCT v) AS different,
    percentile_disc(0.5) WITHIN GROUP (ORDER BY w) AS median, bit_or(w), upper(k), latest(x)
FROM STREAMING INSERT ev GROUP BY k HAVING max(v) <> 3)
WITH (keep_changes = '1 day');
ALTER TABLE ev ALTER v TYPE bigint;
INSERT INTO ev VALUES ('old', 9, 1, 1), ('new', 9, 1, 2), ('newer', 9, 1, 3);
CALL sync();
SELECT * FROM rollup ORDER BY k;
SELECT differences('rollup', $$
    SELECT (min(data::text)::rollup).* FROM streamext.changes(NULL::rollup, 0)
    GROUP BY data::text HAVING sum(_tp_delta) > 0 $$);

-- A full refresh forgets what was appended.
REFRESH STREAM rollup FORCE;
SELECT k, n, ws, again, latest FROM rollup ORDER BY k;

-- Rows that a refresh completes are updated, so the streams below do not count them again.
CREATE TABLE taps (k int, v int, ts timestamptz);
INSERT INTO taps VALUES (1, 1, '2020-01-01'), (1, 2, '2020-01-01'), (2, 3, '2020-01-02');
CREATE STREAM tapped AS SELECT k FROM STREAMING INSERT taps;
CREATE STREAM days AS SELECT window_start, k FROM tumble(STREAMING INSERT taps, ts, 1h) GROUP BY 1, 2
EMIT AFTER WINDOW CLOSE;
CREATE STREAM counted AS SELECT (SELECT count(*) FROM STREAMING INSERT tapped) AS taps,
    (SELECT count(*) FROM STREAMING INSERT days) AS days;
CREATE OR REPLACE STREAM tapped AS SELECT k, v FROM STREAMING INSERT taps;
INSERT INTO taps VALUES (1, 4, '2020-01-02'), (2, 5, '2020-01-02');
CREATE OR REPLACE STREAM tapped AS SELECT k, v, -v AS w FROM STREAMING INSERT taps;
INSERT INTO taps VALUES (1, 6, '2020-01-02'), (3, 7, '2020-01-02');
CREATE OR REPLACE STREAM days AS SELECT window_start, k, sum(v) FROM tumble(STREAMING INSERT taps, ts, 1h)
GROUP BY 1, 2 EMIT AFTER WINDOW CLOSE;
REFRESH STREAM tapped FORCE WHERE k = 1;
REFRESH STREAM days FORCE WHERE k = 1;
SELECT *, (SELECT count(w) FROM tapped) AS complete, (SELECT sum FROM days) FROM counted;
REFRESH STREAM CONCURRENTLY tapped FORCE;
SELECT *, (SELECT count(w) FROM tapped) AS complete FROM counted;
CREATE OR REPLACE STREAM tapped AS SELECT k, v, -v AS w, ts FROM STREAMING INSERT taps;
REFRESH STREAM tapped FORCE;
SELECT *, (SELECT count(ts) FROM tapped) AS complete FROM counted;
DROP STREAM counted, days, tapped;

-- The rest of the query must be the same, and new columns must not need past input.
CREATE OR REPLACE STREAM copied AS SELECT k, w, v FROM STREAMING INSERT ev WHERE v > 0;
SELECT left(outcome('CREATE OR REPLACE STREAM copied AS ' || query), 40) FROM unnest(ARRAY[
    'SELECT k, x AS w, v FROM STREAMING INSERT ev',
    'SELECT k, w, v FROM STREAMING ev',
    'SELECT k, w, generate_series(1, 2) FROM STREAMING INSERT ev',
    'SELECT DISTINCT k, w, v FROM STREAMING INSERT ev',
    'SELECT k, w, sum(v) OVER (PARTITION BY k) FROM STREAMING INSERT ev',
    'SELECT k, w, (SELECT sum FROM STREAMING below) FROM STREAMING INSERT ev']) query;
CREATE STREAM counts AS SELECT k, count(*) FROM STREAMING INSERT ev GROUP BY k;
CREATE OR REPLACE STREAM counts AS SELECT k, count(*), array_agg(v) FROM STREAMING INSERT ev GROUP BY k;
CREATE TABLE labels (k text PRIMARY KEY, label text);
CREATE STREAM joined AS SELECT label, count(*) FROM STREAMING INSERT ev JOIN STREAMING labels USING (k) GROUP BY 1;
SELECT outcome('CREATE OR REPLACE STREAM joined AS
    SELECT label, count(*), sum(v) FROM STREAMING INSERT ev JOIN STREAMING labels USING (k) GROUP BY 1');

-- A backlog that cannot be applied lacks the new column.  Rejected rows are kept.
CREATE TABLE parts (v int, w int);
CREATE STREAM shares AS SELECT 6 / w AS share FROM STREAMING INSERT parts;
INSERT INTO parts VALUES (1, 0);
CREATE OR REPLACE STREAM shares AS SELECT 6 / w AS share, v FROM STREAMING INSERT parts;
ALTER STREAM shares SET (on_error = 'skip');
CREATE OR REPLACE STREAM shares AS SELECT 6 / w AS share, v FROM STREAMING INSERT parts;
INSERT INTO parts VALUES (2, 3);
CALL sync('shares');
TABLE shares;
SELECT data, sqlstate FROM streamext.rejected_rows WHERE stream = 'shares'::regclass;

-- Corrections reach old groups and rows, and take nothing out of what those never had.
CREATE TABLE sales (id int PRIMARY KEY, day date, amount int);
INSERT INTO sales VALUES (1, current_date, 10), (2, current_date, 20), (3, current_date + 1, 30);
CREATE STREAM daily AS (
SELECT day, count(*) FROM STREAMING sales GROUP BY day)
WITH (final_after = '7 days', time_column = day);
CREATE STREAM keyed AS SELECT id, day FROM STREAMING sales;
CREATE STREAM unkeyed AS SELECT day FROM STREAMING sales;
ALTER STREAM keyed SET (final_after = '7 days', time_column = day);
ALTER STREAM unkeyed SET (final_after = '7 days', time_column = day);
CREATE OR REPLACE STREAM daily AS (
SELECT day, count(*), sum(amount), min(amount), count(DISTINCT amount) AS amounts FROM STREAMING sales GROUP BY day)
WITH (final_after = '7 days', time_column = day);
CREATE OR REPLACE STREAM keyed AS (
SELECT id, day, amount FROM STREAMING sales)
WITH (final_after = '7 days', time_column = day);
CREATE OR REPLACE STREAM unkeyed AS (
SELECT day, amount FROM STREAMING sales)
WITH (final_after = '7 days', time_column = day);
CREATE OR REPLACE STREAM unkeyed AS (SELECT day, amount, id FROM STREAMING sales)
WITH (final_after = '7 days', time_column = day);
DELETE FROM sales WHERE id IN (1, 3);
UPDATE sales SET amount = 21;
CALL sync();
INSERT INTO sales VALUES (4, current_date + 1, 40), (5, current_date + 1, 50);
CALL sync();
DELETE FROM sales WHERE id = 4;
CALL sync();
SELECT count, sum, min, amounts FROM daily ORDER BY day;
SELECT id, amount FROM keyed ORDER BY id;
SELECT amount, id FROM unkeyed ORDER BY amount;

-- A column that fails for a present row is refused, or correcting that row would stop the stream.
CREATE TABLE lines (day date, quantity int);
INSERT INTO lines VALUES (current_date, 0), (current_date, 5);
CREATE STREAM units AS (SELECT day, count(*) FROM STREAMING lines GROUP BY day)
WITH (final_after = '7 days', time_column = day);
CREATE OR REPLACE STREAM units AS (SELECT day, count(*), sum(10 / quantity) FROM STREAMING lines GROUP BY day)
WITH (final_after = '7 days', time_column = day);
UPDATE lines SET quantity = 2 WHERE quantity = 0;
CREATE OR REPLACE STREAM units AS (SELECT day, count(*), sum(10 / quantity) FROM STREAMING lines GROUP BY day)
WITH (final_after = '7 days', time_column = day);
REFRESH STREAM units FORCE WHERE day IS NOT NULL;
SELECT count, sum FROM units;

-- A further column of a subquery must not change a value that is made of its whole row.
CREATE STREAM whole AS SELECT l::text FROM (SELECT day FROM STREAMING INSERT lines) l;
SELECT outcome('CREATE OR REPLACE STREAM whole AS
    SELECT l::text, quantity FROM (SELECT day, quantity FROM STREAMING INSERT lines) l');

-- WITH NO DATA: the rows that count are found in the source, with or without a key or a join.
CREATE TABLE stock (w int, id int PRIMARY KEY, k text);
CREATE TABLE loose (w int, k text);
CREATE INDEX ON stock (k);
INSERT INTO stock VALUES (1, 1, 'a');
INSERT INTO loose VALUES (1, 'z');
CREATE STREAM stocked AS SELECT k, count(*) FROM STREAMING stock GROUP BY k WITH NO DATA;
CREATE STREAM listed AS SELECT k FROM STREAMING loose WITH NO DATA;
CREATE STREAM labelled AS SELECT label, count(*) FROM STREAMING stock JOIN STREAMING labels USING (k) GROUP BY 1 WITH NO DATA;
INSERT INTO labels VALUES ('a', 'first');
INSERT INTO stock VALUES (2, 2, 'a'), (4, 3, 'a'), (8, 4, 'a');
INSERT INTO loose VALUES (2, 'a'), (2, 'a'), (3, 'a'), (4, 'b');
CREATE OR REPLACE STREAM stocked AS SELECT k, count(*), sum(w) FROM STREAMING stock GROUP BY k WITH NO DATA;
CREATE OR REPLACE STREAM listed AS SELECT k, w FROM STREAMING loose WITH NO DATA;
CREATE OR REPLACE STREAM labelled AS
SELECT label, count(*), sum(w) FROM STREAMING stock JOIN STREAMING labels USING (k) GROUP BY 1 WITH NO DATA;
DELETE FROM stock WHERE id <= 2;
INSERT INTO stock VALUES (16, 5, 'b');
UPDATE labels SET label = 'second';
DELETE FROM loose WHERE w <= 2;
INSERT INTO loose VALUES (5, 'c');
CALL sync();
SELECT * FROM stocked ORDER BY k;
SELECT * FROM listed ORDER BY k;
TABLE labelled;

-- Windows that close, dedup(), grouping sets, UNION ALL and "*"
CREATE STREAM clicks (page text, n int, at timestamptz);
CREATE STREAM minutes AS SELECT window_start, count(*) FROM tumble(clicks, at, 1m) GROUP BY 1
EMIT AFTER WINDOW CLOSE;
CREATE STREAM firsts AS SELECT page FROM dedup(clicks, page);
CREATE STREAM sets AS SELECT page, count(*) FROM STREAMING clicks GROUP BY ROLLUP (page);
CREATE STREAM both_ways AS SELECT page FROM STREAMING clicks GROUP BY page UNION ALL SELECT k FROM STREAMING INSERT ev WHERE v = 0;
CREATE STREAM everything AS SELECT * FROM STREAMING clicks;
INSERT INTO clicks VALUES ('a', 1, '2020-01-01 00:00:10'), ('a', 2, '2020-01-01 00:01:10');
ALTER TABLE clicks ADD browser text;
CREATE OR REPLACE STREAM minutes AS SELECT window_start, count(*), sum(n) FROM tumble(clicks, at, 1m) GROUP BY 1
EMIT AFTER WINDOW CLOSE;
CREATE OR REPLACE STREAM firsts AS SELECT page, n FROM dedup(clicks, page);
CREATE OR REPLACE STREAM sets AS SELECT page, count(*), max(n) FROM STREAMING clicks GROUP BY ROLLUP (page);
CREATE OR REPLACE STREAM both_ways AS
SELECT page, sum(n) FROM STREAMING clicks GROUP BY page UNION ALL SELECT k, w FROM STREAMING INSERT ev WHERE v = 0;
CREATE OR REPLACE STREAM everything AS SELECT * FROM STREAMING clicks;
INSERT INTO clicks (page, n, at, browser) VALUES
    ('a', 3, '2020-01-01 00:01:20', 'x'), ('b', 4, '2020-01-01 00:02:10', 'y'), ('b', 5, '2020-01-01 00:09:00', 'z');
CALL sync();
SELECT * FROM minutes ORDER BY 1;
SELECT * FROM firsts ORDER BY 1;
SELECT * FROM sets ORDER BY 1;
SELECT * FROM both_ways ORDER BY 1;
SELECT n, browser FROM everything ORDER BY 1;
TABLE stopped;

\i :tests/sql/include/teardown.psql
