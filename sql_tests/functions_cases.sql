-- Each streaming function on a small input whose result can be worked out by hand.
\set topic functions_cases
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE ev (k text, v int, ts timestamptz);
CREATE FUNCTION at(seconds float8) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN to_timestamp(1709553600 + seconds);
CREATE FUNCTION secs(t timestamptz) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN round(extract(epoch FROM t) - 1709553600, 6);

-- tumble: (a,10,0,5) (b,20,0,5) (c,30,0,5) (d,40,5,10)
CREATE STREAM s AS SELECT k, max(v), window_start, window_end FROM tumble(ev, ts, 5s)
    GROUP BY k, window_start;
INSERT INTO ev VALUES ('a', 10, at(0)), ('b', 20, at(3));
INSERT INTO ev VALUES ('c', 30, at(4));
INSERT INTO ev VALUES ('d', 40, at(5)), ('no time', 0, NULL), ('never', 0, 'infinity');
CALL sync();
SELECT k, max, secs(window_start), secs(window_end) FROM s ORDER BY k;
SELECT streamext.verify('s');
DROP STREAM s;
TRUNCATE ev;

-- Weeks start on Monday: 30 on 4 March, and 30 on the 11th.
CREATE STREAM s AS SELECT sum(v), window_start FROM tumble(ev, ts, 1w) GROUP BY window_start;
INSERT INTO ev (v, ts) VALUES (10, '2024-03-05'), (20, '2024-03-10 23:59'), (30, '2024-03-11');
CALL sync();
SELECT * FROM s ORDER BY 2;
DROP STREAM s;
TRUNCATE ev;

-- hop: (1,-3,2) (3,0,5) (3,3,8) (1,6,11)
CREATE STREAM s AS SELECT count(*), window_start, window_end FROM hop(ev, ts, 3s, 5s)
    GROUP BY window_end;
INSERT INTO ev (ts) VALUES (at(0));
INSERT INTO ev (ts) VALUES (at(3));
INSERT INTO ev (ts) VALUES (at(4));
INSERT INTO ev (ts) VALUES (at(7));
CALL sync();
SELECT count, secs(window_start), secs(window_end) FROM s ORDER BY 2;
DROP STREAM s;
TRUNCATE ev;

-- session: (a,4,0,3) (a,6,3,5) (b,3,1,4) (b,5,5,7)
CREATE STREAM s AS SELECT k, max(v), window_start, window_end
    FROM session(ev, ts, 2s) PARTITION BY k GROUP BY window_start;
CREATE VIEW shown AS SELECT k, max, secs(window_start) AS ws, secs(window_end) AS we FROM s ORDER BY 1, 3;
INSERT INTO ev VALUES ('a', 1, at(0)), ('b', 2, at(1));
INSERT INTO ev VALUES ('a', 4, at(1)), ('b', 3, at(2));
INSERT INTO ev VALUES ('b', 5, at(5));
INSERT INTO ev VALUES ('a', 6, at(3));
CALL sync();
TABLE shown;
-- A late row merges those of a into (a,9,0,5), and deleting it splits them again.
INSERT INTO ev VALUES ('a', 9, at(2));
CALL sync();
TABLE shown;
DELETE FROM ev WHERE v = 9;
CALL sync();
TABLE shown;
SELECT streamext.verify('s');
DROP STREAM s CASCADE;
TRUNCATE ev;

-- Conditions: 3, 2, 2 and 1 rows, and the balanced spelling of (].  psql counts parentheses, so
-- that pair needs a [) after it.
CREATE STREAM s AS
    SELECT '[]' AS brackets, count(*), window_start, window_end
    FROM session(ev, ts, 5s, [v=1, v=0]) GROUP BY window_start
    UNION ALL SELECT '(]', count(*), window_start, window_end
    FROM session(ev, ts, 5s, (v=1, v=0]) GROUP BY window_start
    UNION ALL SELECT '[)', count(*), window_start, window_end
    FROM session(ev, ts, 5s, [v=1, v=0)) GROUP BY window_start
    UNION ALL SELECT '()', count(*), window_start, window_end
    FROM session(ev, ts, 5s, (v=1, v=0)) GROUP BY window_start
    UNION ALL SELECT 'balanced', count(*), window_start, window_end
    FROM session(ev, ts, 5s, v=1, v=0, '(]') GROUP BY window_start;
INSERT INTO ev (v, ts) VALUES (0, at(0)), (1, at(1)), (2, at(2)), (0, at(3)), (2, at(4));
CALL sync();
SELECT brackets, count, secs(window_start), secs(window_end) FROM s ORDER BY count DESC, 3, 1;
SELECT streamext.verify('s');
DROP STREAM s;
TRUNCATE ev;

-- dedup with a limit of two keys: x y z x
CREATE STREAM s AS SELECT k, v FROM dedup(ev, k, 0s, 2);
INSERT INTO ev VALUES ('x', 1), ('y', 2), ('z', 3);
INSERT INTO ev VALUES ('y', 4), ('z', 5), ('x', 6);
CALL sync();
SELECT * FROM s ORDER BY v;
DROP STREAM s;
TRUNCATE ev;

-- lag and lags
CREATE STREAM s AS SELECT v, lag(v), lag(v, 3, 0) AS third, lags(v, 1, 3) FROM STREAMING ev;
INSERT INTO ev (v) VALUES (10);
CALL sync();
INSERT INTO ev (v) VALUES (20), (30), (40);
CALL sync();
SELECT * FROM s ORDER BY v;
DROP STREAM s;
TRUNCATE ev;

-- date_diff_within: 0 and 20
CREATE TABLE l (k text, v int, ts timestamptz);
CREATE TABLE r (k text, v int, ts timestamptz);
CREATE INDEX ON l (ts);
CREATE INDEX ON r (ts);
CREATE STREAM s AS
    SELECT r.ts FROM STREAMING l JOIN STREAMING r ON date_diff_within(10s, l.ts, r.ts);
INSERT INTO l (ts) VALUES (at(10));
INSERT INTO r (ts) VALUES (at(-1)), (at(0)), (at(20)), (at(21));
CALL sync();
SELECT secs(ts) FROM s ORDER BY 1;
EXPLAIN STREAM s;
DROP STREAM s;
TRUNCATE l, r;

-- ASOF JOIN: (20,30) (30,NULL).  LATEST JOIN: (20,30) (30,20).  The last right row revises neither.
CREATE STREAM s AS SELECT l.v AS lv, r.v AS rv FROM l LEFT ASOF JOIN r ON l.k = r.k AND l.v <= r.v;
CREATE STREAM last AS SELECT l.v AS lv, r.v AS rv FROM l LATEST JOIN r ON l.k = r.k;
INSERT INTO r VALUES ('a', 10), ('a', 30), ('b', 20);
INSERT INTO l VALUES ('a', 20), ('b', 30);
INSERT INTO r VALUES ('a', 25);
CALL sync();
SELECT * FROM s ORDER BY 1;
SELECT * FROM last ORDER BY 1;
DROP STREAM s, last;

-- At creation the right rows come first, and a lookup gives the same: (20,25) (30,NULL), then
-- (20,25) (30,20).
CREATE STREAM s AS SELECT l.v AS lv, r.v AS rv FROM l LEFT ASOF JOIN r ON l.k = r.k AND l.v <= r.v;
CREATE STREAM looked_up AS
    SELECT l.v AS lv, r.v AS rv FROM l ASOF LEFT JOIN table(r) ON l.k = r.k AND l.v <= r.v;
CREATE STREAM last AS SELECT l.v AS lv, r.v AS rv FROM l LATEST JOIN table(r) ON l.k = r.k;
SELECT * FROM s ORDER BY 1;
SELECT * FROM looked_up ORDER BY 1;
SELECT * FROM last ORDER BY 1;
DROP STREAM s, looked_up, last;
TRUNCATE l, r;

-- lag_behind: the left row waits until a right time is beyond 12, and sees what came meanwhile.
SET streamext.join_quiesce = '1h';
CREATE STREAM s AS SELECT l.v AS lv, r.v AS rv
    FROM l ASOF JOIN r ON l.k = r.k AND l.ts >= r.ts AND lag_behind(2s, l.ts, r.ts);
RESET streamext.join_quiesce;
INSERT INTO l VALUES ('a', 1, at(10));
INSERT INTO r VALUES ('a', 2, at(9)), ('a', 3, at(12));
CALL sync();
TABLE s;
INSERT INTO r VALUES ('b', 4, at(13));
CALL sync();
TABLE s;
DROP STREAM s;

-- changelog as a ledger: (a,10,1) (a,10,-1) (a,20,1); and as the present rows.
CREATE STREAM s AS SELECT k, v, _tp_delta FROM changelog(ev, k);
CREATE STREAM present AS SELECT k, v FROM changelog(ev, k);
INSERT INTO ev VALUES ('a', 10);
INSERT INTO ev VALUES ('a', 20);
CALL sync();
SELECT * FROM s ORDER BY v, _tp_delta DESC;
TABLE present;
DROP STREAM s, present;
TRUNCATE ev;

-- A lower version is dropped, and an equal one replaces: 4
CREATE STREAM s AS SELECT sum(v) FROM changelog(ev, k, ts, true);
INSERT INTO ev VALUES ('a', 1, at(5)), ('b', 2, at(5));
INSERT INTO ev VALUES ('a', 7, at(4));
INSERT INTO ev VALUES ('b', 3, at(5));
CALL sync();
TABLE s;
DROP STREAM s;
TRUNCATE ev;

-- A table with a primary key has its own changes, even those that cancel out in a batch.
CREATE TABLE kv (k int PRIMARY KEY, v int);
INSERT INTO kv VALUES (2, 20), (1, 10);
CREATE STREAM s AS SELECT *, lag(v) FROM changelog(kv);
CREATE STREAM present AS SELECT k, v FROM changelog(kv);
BEGIN;
UPDATE kv SET v = 11 WHERE k = 1;
INSERT INTO kv VALUES (3, 30);
DELETE FROM kv WHERE k > 1;
COMMIT;
CALL sync();
SELECT * FROM s ORDER BY k, v, _tp_delta DESC;
TABLE present;
SELECT streamext.verify('present');
DROP STREAM s, present;

-- earliest and latest: (a,1,3)
CREATE STREAM s AS SELECT k, earliest(v), latest(v), max(v) FROM STREAMING ev GROUP BY k;
INSERT INTO ev VALUES ('a', 1);
INSERT INTO ev VALUES ('a', 5);
CALL sync();
INSERT INTO ev VALUES ('a', 3);
INSERT INTO ev VALUES ('a', NULL);
CALL sync();
TABLE s;
DROP STREAM s;
TRUNCATE ev;

-- emit_version: a row has the version that last wrote it, and a window's rows share one.
CREATE STREAM s AS SELECT emit_version(), k, max(v) FROM STREAMING ev GROUP BY k;
CREATE STREAM windows AS SELECT emit_version() + 100 AS version, secs(window_start), k, max(v)
    FROM tumble(ev, ts, 5s) GROUP BY window_start, k;
INSERT INTO ev VALUES ('a', 1, at(0)), ('b', 1, at(1)), ('c', 1, at(5));
CALL sync();
INSERT INTO ev VALUES ('a', 0, at(0));
CALL sync();
INSERT INTO ev VALUES ('a', 2, at(0));
CALL sync();
SELECT * FROM s ORDER BY k;
SELECT * FROM windows ORDER BY k;
DROP STREAM s, windows;
TRUNCATE ev;

-- A transaction's rows share a time of arrival, which is before they are processed.
CREATE STREAM s AS SELECT v, _tp_time, now(), now64() FROM STREAMING ev;
INSERT INTO ev (v, ts) VALUES (1, now()), (2, now());
INSERT INTO ev (v, ts) VALUES (3, now());
CALL sync();
SELECT v, dense_rank() OVER (ORDER BY _tp_time), _tp_time BETWEEN ts AND clock_timestamp() AS timely,
    now64 = date_trunc('milliseconds', now) AS cut
FROM s JOIN ev USING (v) ORDER BY v;

\i :tests/sql/include/teardown.psql
