-- The ways in which streaming functions can be written and combined.
\set topic functions_forms
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE cars (cid text, speed int, action text, spare int, _tp_time timestamptz);
CREATE TABLE ev (id int PRIMARY KEY, k text, v int, ts timestamptz);
CREATE TABLE names (k text, name text);
INSERT INTO names VALUES ('a', 'Ann'), ('b', 'Bob');

-- Creation says what a bare STREAMING means, and is silent about one that has a mode.
CREATE STREAM s1 AS SELECT window_start, count(*) FROM tumble(cars, 5s) GROUP BY window_start;
CREATE STREAM s2 AS SELECT window_end, count(*) FROM tumble(ev, 1y) GROUP BY window_end;
CREATE STREAM s3 AS SELECT window_end, count(*) FROM STREAMING INSERT tumble(ev, ts, 1y) GROUP BY 1;
CREATE STREAM s4 AS SELECT window_end, count(*) FROM tumble(STREAMING ALL ev, ts, 1y) GROUP BY 1;
CREATE STREAM s5 AS SELECT id, name FROM dedup(STREAMING ev, k) JOIN table(names) USING (k);
-- A purge leaves final windows alone, so there is nothing to say.
CREATE STREAM s6 AS (SELECT window_start, count(*) FROM tumble(cars, 5s) GROUP BY window_start)
WITH (final_after = '1 day', time_column = window_start);
SET client_min_messages = warning;
DROP STREAM s1, s2, s3, s4, s5, s6;

-- A real _tp_time is the default time.
CREATE STREAM moving AS SELECT cid, window_start, window_end, count(*)
    FROM session(cars, 1m) partition by cid GROUP BY window_start, window_end;
CREATE STREAM speeding AS SELECT c.cid, window_start AS since, max(speed)
    FROM session(cars, 1m, [speed>50,speed<50)) AS c partition by cid GROUP BY since;
CREATE STREAM logins AS SELECT cid, window_end, count(*)
    FROM session(cars, 5m, [action='login',action='logout']) partition by cid GROUP BY window_end;
CREATE STREAM hops AS SELECT window_start, count(*) FROM hop(cars, 1m, 2m) GROUP BY window_start;
CREATE STREAM speeds AS select _tp_time, cid, speed, _tp_delta from changelog(cars, cid, _tp_time, true);
CREATE STREAM counted AS select emit_version(), count(*) from STREAMING cars;

-- Columns that no stream mentions stay free.
ALTER TABLE cars DROP COLUMN spare;
INSERT INTO cars VALUES ('x', 40, 'login', '2024-03-04 12:00:00'), ('x', 60, NULL, '2024-03-04 12:00:20'),
    ('x', 70, NULL, '2024-03-04 12:00:10'), ('x', 30, 'logout', '2024-03-04 12:01:30');
CALL sync();
SELECT * FROM moving ORDER BY 2;
TABLE speeding;
TABLE logins;
SELECT * FROM hops ORDER BY 1;
SELECT * FROM speeds ORDER BY 1, 4 DESC;
TABLE counted;
DROP STREAM moving, speeding, logins, hops, speeds, counted;

-- Aliases, two windows in one query, the input's own bounds, and a lookup inside the input
CREATE STREAM aliased AS SELECT w.a, w.ws FROM tumble(ev, ev.ts, '1 day') w (a, b, c, d, ws);
CREATE STREAM paired AS SELECT ev.id, b.id AS other, ev.window_start
    FROM tumble(ev, ts, 1d) JOIN tumble(ev, ts + 1d, 1d) b USING (window_start);
CREATE STREAM hidden AS SELECT * FROM tumble(hop((SELECT id, ts FROM ev), ts, 1d, 2d), window_end, 1M);
CREATE STREAM named AS
    SELECT name, window_start, count(*) FROM tumble((SELECT * FROM STREAMING ev JOIN names USING (k)), ts, 1y)
    GROUP BY ROLLUP (name), window_start;
CREATE STREAM by_clock AS SELECT id, window_start <= now() AS begun FROM tumble(ev, now64(), 1h);
CREATE STREAM top AS
    SELECT * FROM (SELECT k, window_start, rank() OVER (PARTITION BY window_start ORDER BY sum(v) DESC)
        FROM tumble(ev, ts, 1y) GROUP BY k, window_start) ranked WHERE rank = 1;

-- Functions of arrival beside other SQL
CREATE STREAM mixed AS
    SELECT id, v - lag(v) AS step, lag(v) OVER (ORDER BY v) AS lower, lags(name, 1, 2)
    FROM STREAMING ev LEFT JOIN names USING (k);
CREATE STREAM rises AS
    SELECT count(*) FROM (SELECT v > lag(v) AS rose FROM STREAMING ev) steps WHERE rose;
CREATE STREAM distinct_too AS SELECT latest(k), count(DISTINCT k) FROM STREAMING ev;
CREATE STREAM previous AS
    SELECT a.id, b.id AS before, name FROM ev a LEFT LATEST JOIN ev b ON a.k = b.k JOIN names ON names.k = a.k;
CREATE STREAM chained AS
    SELECT ev.k, latest(c.id) FROM ev ASOF JOIN dedup(ev, k) b ON (b.v <= ev.v)
        LATEST JOIN (SELECT id, k FROM ev) c ON c.k = b.k GROUP BY ev.k;
CREATE STREAM together AS SELECT a.id, b.id AS other
    FROM STREAMING ev a JOIN STREAMING ev b ON date_diff_within(0s) AND a.id < b.id;
CREATE STREAM cte AS WITH first AS (SELECT id, k FROM ev), second AS (SELECT * FROM dedup(first, k))
    SELECT id, _tp_time IS NOT NULL AS timed FROM second;

INSERT INTO ev VALUES (1, 'a', 10, '2024-01-30'), (2, 'b', 5, '2024-01-31');
CALL sync();
UPDATE names SET name = 'Amy' WHERE k = 'a';
INSERT INTO ev VALUES (3, 'a', 20, '2024-01-31');
CALL sync();
SELECT * FROM aliased ORDER BY 1;
SELECT * FROM paired ORDER BY 1;
SELECT * FROM hidden ORDER BY 1, 3;
SELECT * FROM named ORDER BY 1;
SELECT * FROM by_clock ORDER BY 1;
TABLE top;
SELECT * FROM mixed ORDER BY 1;
TABLE rises;
TABLE distinct_too;
SELECT * FROM previous ORDER BY 1;
TABLE chained;
TABLE together;
SELECT * FROM cte ORDER BY 1;
SELECT stream, streamext.verify(stream) FROM unnest('{aliased, paired, hidden, top}'::regclass[]) stream;

-- emit_version() in expressions, and beside grouping sets, windows and LIMIT
CREATE STREAM labelled AS
    SELECT k, ARRAY[emit_version(), count(*)]::text[] AS pair,
        CASE emit_version() WHEN 0 THEN 'first' ELSE k END AS label, rank() OVER (ORDER BY max(v))
    FROM STREAMING ev GROUP BY ROLLUP (k) ORDER BY 4 LIMIT 2;
UPDATE ev SET k = 'c' WHERE id = 2;
CALL sync();
SELECT * FROM labelled ORDER BY rank, k LIMIT 1;

-- WITH NO DATA leaves out the rows that are there, and REFRESH FORCE has them arrive again.
CREATE STREAM later AS (SELECT id, lag(id) FROM STREAMING ev WITH NO DATA);
INSERT INTO ev (id) VALUES (0);
CALL sync();
TABLE later;
REFRESH STREAM later FORCE;
SELECT * FROM later ORDER BY 1;

-- Retention goes by the time of arrival too.
CREATE STREAM recent AS (SELECT window_end, max(v) FROM tumble(ev, 10y) GROUP BY window_end)
WITH (retention = '1 day', time_column = window_end);
INSERT INTO ev (id, v) VALUES (4, 99);
CALL sync();
SELECT max(max) FROM recent;

-- Each function is a stage.
SELECT line FROM regexp_split_to_table(streamext.execute('EXPLAIN STREAM chained'), '\n') line
WHERE line ~ '^Stage|costs';

-- Our words are still names.
CREATE TABLE latest (asof int, session int);
CREATE STREAM words AS SELECT asof, latest.session FROM STREAMING latest JOIN names AS asof ON true
    JOIN names n ON session = asof JOIN names m ON m.k = 'a';

\i :tests/sql/include/teardown.psql
