-- The columns of table functions: those that count as grouped, aliases, and shared names.
\set topic functions_columns
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE ev (k text, v int, ts date);
CREATE INDEX ON ev (k);
INSERT INTO ev VALUES ('a', 1, '2024-01-01'), ('b', 2, '2024-01-01'), ('a', 3, '2024-01-02');

-- Wherever one bound is grouped by, so is the other.
CREATE STREAM listed AS
    SELECT k, window_end, sum(v) FROM tumble(ev, ts, 1d) GROUP BY (window_start, k);
CREATE STREAM rolled AS
    SELECT k, window_end, sum(v) FROM tumble(ev, ts, 1d) GROUP BY ROLLUP (window_start, k);
CREATE STREAM sets AS SELECT k, window_end AS until, window_start, sum(v) FROM tumble(ev, ts, 1d)
    GROUP BY GROUPING SETS (until, (k, 2), k);
CREATE STREAM joined AS SELECT window_start, a.window_end AS a, b.window_end AS b, count(*)
    FROM tumble(ev, ts, 1d) a JOIN tumble(ev, ts, 1w) b USING (k, window_start) GROUP BY window_start;
CREATE STREAM merged AS SELECT window_end, b.window_end AS b, count(*)
    FROM tumble(ev, ts, 1d) a JOIN tumble(ev, ts, 1d) b USING (k, window_start, window_end)
    GROUP BY window_start;
INSERT INTO ev VALUES ('b', 4, '2024-01-01');
CALL sync();
SELECT * FROM listed ORDER BY 1, 2;
SELECT * FROM rolled ORDER BY 1, 2;
SELECT * FROM sets ORDER BY 1, 2;
TABLE joined;
SELECT * FROM merged ORDER BY 1;
SELECT j.window_end, count(*) FROM (tumble(ev, ts, 1d) JOIN (VALUES ('a')) n (k) USING (k)) j
GROUP BY j.window_start ORDER BY 1;

-- Not if GROUP BY places the other itself, nor if that would split a group.
SELECT window_start, window_end, count(*) FROM tumble(ev, ts, 1w)
GROUP BY GROUPING SETS (window_start, window_end) ORDER BY 1;
SELECT a.window_end, count(b.window_end), count(*)
FROM tumble(ev, ts, 1w) a LEFT JOIN tumble((SELECT * FROM ev WHERE v = 1), ts, 1w) b USING (v, window_start)
GROUP BY window_start;

-- Column aliases rename the bounds and the partition.
CREATE STREAM visits AS SELECT who, until, sum(b)
    FROM session(ev, ts, 2d) s (who, b, c, since, until) PARTITION BY k GROUP BY since;
SELECT * FROM visits ORDER BY 1;
SELECT count(*) FROM tumble(ev, ts, 1d) w (a, b, c, d);

-- An input's columns may share a name, which no argument can then use.
CREATE STREAM firsts AS SELECT * FROM dedup((SELECT v, -v AS v, k FROM ev), k) d (plus, minus);
SELECT * FROM firsts ORDER BY k;
CREATE STREAM lasts AS WITH twice AS (SELECT k, v, -v AS v, ts FROM ev)
    SELECT k, minus, window_end FROM tumble(changelog(twice, k), ts, 1d) d (k, plus, minus);
SELECT * FROM lasts ORDER BY k;
SELECT * FROM session((SELECT ts, 1 AS n, 2 AS n FROM ev WHERE v = 1), ts, 1d);
SELECT * FROM tumble((SELECT ts, 1 AS window_end, 2 AS window_end FROM ev WHERE v = 1), ts, 1d);
SELECT * FROM dedup((SELECT k, k FROM table(ev)), k);
SELECT * FROM tumble((SELECT ts AS _tp_time, ts AS _tp_time FROM ev), 1d);

\i :tests/sql/include/teardown.psql
