-- EMIT AFTER WINDOW CLOSE.  Each INSERT is a transaction, and times are seconds from midnight.
\set topic closing
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE FUNCTION at(seconds float8) RETURNS timestamptz IMMUTABLE LANGUAGE sql
    RETURN to_timestamp(1577836800 + seconds);
CREATE FUNCTION seconds(moment timestamptz) RETURNS float8 IMMUTABLE LANGUAGE sql
    RETURN extract(epoch FROM moment - '2020-01-01 00:00+00');
CREATE TABLE ev (k text, v int, ts timestamptz);
CREATE VIEW progress AS
    SELECT stream::text, seconds(watermark) AS watermark, rows_too_old FROM streamext.stat_streams
    WHERE stream::text IN ('tumbling', 'hopping', 'visits') ORDER BY 1;

-- The fill is one transaction, so none of its rows is late.
INSERT INTO ev VALUES ('a', 1, at(16)), ('a', 2, at(1)), ('b', 4, at(9));
CREATE STREAM tumbling AS
    SELECT seconds(window_start) AS s, k, sum(v) FROM tumble(ev, ts, 10s) GROUP BY window_start, k
    EMIT AFTER WINDOW CLOSE;
CREATE STREAM hopping AS (
    SELECT seconds(window_end) AS e, sum(v), count(DISTINCT k), array_agg(v ORDER BY v)
    FROM hop(STREAMING INSERT ev, ts, 10s, 20s) GROUP BY window_end
) EMIT AFTER WINDOW CLOSE WITH DELAY 0s;
CREATE STREAM visits AS (
    SELECT k, seconds(window_start) AS s, seconds(window_end) AS e, sum(v)
    FROM session(STREAMING INSERT ev, ts, 10s) PARTITION BY k GROUP BY window_start
    EMIT AFTER WINDOW CLOSE WITH DELAY interval '0'
) WITH (on_error = 'retry');
SELECT * FROM tumbling ORDER BY 1, 2;
SELECT * FROM hopping ORDER BY 1;
SELECT * FROM visits ORDER BY 1, 2;
TABLE progress;
SELECT definition FROM streamext.streams WHERE stream = 'hopping'::regclass;

-- Second 8 is late for the first hop but not the second, for tumble, and for a's closed session.
-- It joins b's session, which is open.  A wrong clock moves no watermark.
INSERT INTO ev VALUES ('a', 8, at(8)), ('b', 16, at(8)), ('c', 32, NULL), ('c', 64, '2999-01-01');
-- An event is not judged by its own transaction.
INSERT INTO ev VALUES ('a', 128, at(100)), ('a', 256, at(17));
DELETE FROM ev;
CALL sync();
SELECT * FROM tumbling ORDER BY 1, 2;
SELECT * FROM hopping ORDER BY 1;
SELECT * FROM visits ORDER BY 1, 2;
TABLE progress;
SELECT source, data, sqlstate, message, detail FROM streamext.rejected_rows
WHERE stream = 'tumbling'::regclass ORDER BY (data ->> 'v')::int;
SELECT streamext.forget_rejected_rows('tumbling');
SELECT count(*) FROM streamext.rejected_rows WHERE stream = 'tumbling'::regclass;
SELECT streamext.verify('tumbling');

-- Such a stream only appends, so it can be read as events.
CREATE STREAM below AS SELECT k, latest(sum) FROM STREAMING tumbling GROUP BY k;
INSERT INTO ev VALUES ('a', 0, at(200));
CALL sync();
SELECT * FROM below WHERE k = 'a';
DROP STREAM below, tumbling, hopping, visits;
TRUNCATE ev;

-- HAVING and the select list see only a window's final values.  Grouping sets close together, a
-- lookup may be joined, and WHERE does not hide an event from the watermark.
CREATE TABLE names (k text, name text);
INSERT INTO names VALUES ('a', 'Ant'), ('b', 'Bee');
CREATE STREAM ratios AS
    SELECT seconds(window_start) AS s, name, 100 / sum(v) AS ratio
    FROM tumble(STREAMING INSERT ev, ts, 10s) JOIN names USING (k) WHERE v < 99
    GROUP BY window_start, ROLLUP (name) HAVING count(*) > 1
    EMIT AFTER WINDOW CLOSE WITH DELAY 0s WITH NO DATA;
INSERT INTO ev VALUES ('a', 0, at(1)), ('a', 0, at(2));
CALL sync();
INSERT INTO ev VALUES ('a', 5, at(3)), ('b', 5, at(3));
INSERT INTO ev VALUES ('b', 99, at(10));
CALL sync();
SELECT * FROM ratios ORDER BY 2;
DROP STREAM ratios;
TRUNCATE ev;

-- With on_error = 'skip', a window whose row fails is rejected, and not the event that closes it.
CREATE STREAM skipping AS
    SELECT seconds(window_start) AS s, k, 100 / sum(10 / v) AS ratio
    FROM tumble(STREAMING INSERT ev, ts, 10s) GROUP BY window_start, k
    EMIT AFTER WINDOW CLOSE WITH DELAY 0s WITH (on_error = 'skip');
INSERT INTO ev VALUES ('a', 1, at(1)), ('b', 20, at(1)), ('c', 2, at(1)), ('c', 0, at(2));
INSERT INTO ev VALUES ('d', 5, at(10));
INSERT INTO ev VALUES ('d', 1, at(20));
CALL sync();
SELECT * FROM skipping ORDER BY 1, 2;
SELECT data, message FROM streamext.rejected_rows WHERE stream = 'skipping'::regclass
ORDER BY data ->> 'k';
DROP STREAM skipping;
TRUNCATE ev;

-- The search for bad events makes no other event of their transaction late, in a batch or a fill.
-- A session with a bad event is rejected whole.  Each batch has one number, whatever its steps.
CREATE STREAM sifted AS
    SELECT seconds(window_start) AS s, sum(10 / v) FROM tumble(STREAMING INSERT ev, ts, 10s)
    GROUP BY window_start EMIT AFTER WINDOW CLOSE WITH DELAY 0s WITH (on_error = 'skip');
CREATE STREAM sifted_visits AS
    SELECT k, seconds(window_start) AS s, 100 / sum(10 / v) AS ratio
    FROM session(STREAMING INSERT ev, ts, 10s) PARTITION BY k GROUP BY window_start
    EMIT AFTER WINDOW CLOSE WITH DELAY 0s WITH (on_error = 'skip', keep_changes = '1 h');
INSERT INTO ev VALUES ('a', 1, at(100)), ('a', 1, at(1)), ('b', 0, at(2)), ('b', 5, at(3)),
    ('a', 2, at(30)), ('b', 2, at(31)), ('a', 0, at(51)), ('c', 20, at(52)), ('a', 5, at(70));
CALL sync();
TABLE sifted ORDER BY 1;
TABLE sifted_visits ORDER BY 1, 2;
SELECT streamext.last_batch('sifted_visits');
SELECT stream, data ->> 'k' AS k, data ->> 'v' AS v, message FROM streamext.rejected_rows
ORDER BY stream::text, 2, 3;
-- REFRESH writes only the difference.
ALTER STREAM sifted SET (keep_changes = '1 h');
REFRESH STREAM sifted FORCE;
SELECT streamext.last_batch('sifted');
REFRESH STREAM sifted_visits FORCE;
INSERT INTO ev VALUES ('a', 1, at(200));
CALL sync();
TABLE sifted ORDER BY 1;
TABLE sifted_visits ORDER BY 1, 2;
DROP STREAM sifted, sifted_visits;
TRUNCATE ev;

-- A window that has expired by the time it closes leaves no state either.
INSERT INTO ev SELECT 'a', 1, at(10 * i) FROM generate_series(1, 5) i;
CREATE STREAM expired AS (SELECT max(ts) AS last FROM tumble(STREAMING INSERT ev, ts, 10s)
    GROUP BY window_start EMIT AFTER WINDOW CLOSE WITH DELAY 0s)
WITH (retention = '1 day', time_column = last);
SELECT substring(streamext.execute('EXPLAIN STREAM expired') FROM '(\S+) \(groups\)') AS groups \gset
SELECT (SELECT count(*) FROM expired) AS closed, count(*) AS open FROM :groups;
DROP STREAM expired;

-- Dates, local times, times of arrival, and the events of two tables
CREATE TABLE days (day date, local timestamp);
CREATE TABLE more_days (LIKE days);
CREATE STREAM weekly AS
    SELECT window_start, count(*)
    FROM tumble((TABLE days UNION ALL TABLE more_days), day, 1w) GROUP BY 1
    EMIT AFTER WINDOW CLOSE WITH DELAY 1d;
CREATE STREAM daily AS
    SELECT window_start, count(*) FROM tumble(STREAMING INSERT days, local, 1d) GROUP BY 1
    EMIT AFTER WINDOW CLOSE;
CREATE STREAM arrived AS
    SELECT count(*) FROM tumble(STREAMING INSERT days, 1us) GROUP BY window_start
    EMIT AFTER WINDOW CLOSE WITH DELAY 0s;
INSERT INTO days VALUES ('2020-01-05', '2020-01-05 23:00'), ('2020-01-06', '2020-01-06 00:00:04');
CALL sync();
SELECT (SELECT count(*) FROM weekly), (SELECT count(*) FROM daily), (SELECT count(*) FROM arrived);
INSERT INTO more_days VALUES ('2020-01-07');
INSERT INTO days VALUES ('2020-01-01', '2020-01-06 00:00:05');
CALL sync();
TABLE weekly;
TABLE daily;
TABLE arrived;
SELECT source, data FROM streamext.rejected_rows WHERE stream = 'weekly'::regclass;

-- The other two clauses
CREATE STREAM periodic AS SELECT count(*) FROM STREAMING ev EMIT PERIODIC 2s;
CREATE STREAM updating AS (SELECT count(*) FROM STREAMING ev) EMIT ON UPDATE;
CREATE STREAM named AS SELECT emit periodic FROM (SELECT v AS emit FROM STREAMING ev) emit;
SELECT stream, definition, 'batch_interval=2000 ms' = ANY (options) AS is_periodic
FROM streamext.streams WHERE stream::text IN ('periodic', 'updating', 'named') ORDER BY stream::text;

-- Wrong uses
CREATE STREAM bad AS SELECT count(*) FROM STREAMING ev EMIT AFTER WINDOW CLOSE;
CREATE STREAM bad AS SELECT * FROM tumble(ev, ts, 1s) EMIT AFTER WINDOW CLOSE;
CREATE STREAM bad AS SELECT count(*) FROM tumble(STREAMING ALL ev, ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE;
CREATE STREAM copied AS SELECT * FROM STREAMING ev;
CREATE STREAM bad AS SELECT count(*) FROM tumble(copied, ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE;
SET client_min_messages = warning;
CREATE STREAM bad AS SELECT count(*) FROM tumble(changelog(ev, k), ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) JOIN STREAMING INSERT names USING (k)
    GROUP BY window_end EMIT AFTER WINDOW CLOSE;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) a JOIN tumble(ev, ts, 1s) b USING (k)
    GROUP BY a.window_end EMIT AFTER WINDOW CLOSE;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) GROUP BY ROLLUP (window_end)
    EMIT AFTER WINDOW CLOSE;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) GROUP BY window_end ORDER BY 1 LIMIT 3
    EMIT AFTER WINDOW CLOSE;
CREATE STREAM bad AS SELECT * FROM (SELECT count(*) FROM tumble(ev, ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE) w;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE WITH DELAY -1s;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE AND TIMEOUT 0s;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE WITH DELAY 5 seconds;
CREATE STREAM bad AS SELECT count(*) FROM tumble(ev, ts, 1s) GROUP BY window_end
    EMIT AFTER WINDOW CLOSE WITH DELAY;
CREATE STREAM bad AS (SELECT k FROM STREAMING ev EMIT ON UPDATE) EMIT PERIODIC 1s;
CREATE STREAM bad AS (SELECT k FROM STREAMING ev) EMIT PERIODIC 1s WITH (batch_interval = '1 s');
CREATE STREAM bad AS (SELECT k FROM STREAMING ev) EMIT PERIODIC 2d;
CREATE STREAM bad AS (SELECT k FROM STREAMING ev) EMIT LAST 1h;

-- An open window neither expires nor becomes final, however long the silence.
\i :tests/sql/include/clock.psql
CALL set_clock(at(100));
CREATE TABLE rare (ts timestamptz);
CREATE STREAM rare_tumbled AS (SELECT window_start, count(*) FROM tumble(STREAMING INSERT rare, ts, 10s)
    GROUP BY 1 EMIT AFTER WINDOW CLOSE) WITH (retention = '1 hour', time_column = window_start);
CREATE STREAM rare_hopped AS (SELECT window_end, count(*) FROM hop(STREAMING INSERT rare, ts, 10s, 20s)
    GROUP BY 1 EMIT AFTER WINDOW CLOSE) WITH (retention = '1 hour', time_column = window_end);
CREATE STREAM rare_sessions AS (SELECT window_start, count(*) FROM session(STREAMING INSERT rare, ts, 10s)
    GROUP BY 1 EMIT AFTER WINDOW CLOSE) WITH (retention = '1 hour', time_column = window_start);
CREATE STREAM rare_final AS (SELECT window_start, count(*) FROM tumble(STREAMING INSERT rare, ts, 10s)
    GROUP BY 1 EMIT AFTER WINDOW CLOSE) WITH (final_after = '1 hour', time_column = window_start);
CREATE STREAM rare_totals AS
    SELECT (SELECT sum(count) FROM STREAMING rare_tumbled) AS tumbled,
        (SELECT sum(count) FROM STREAMING rare_hopped) AS hopped,
        (SELECT sum(count) FROM STREAMING rare_sessions) AS sessions,
        (SELECT sum(count) FROM STREAMING rare_final) AS final;
INSERT INTO rare VALUES (at(11)), (at(51)), (at(52));
CALL sync();
CALL set_clock(at(10000));
-- This event is in the open window too. Its batch expires the window that has closed.
INSERT INTO rare VALUES (at(53));
CALL sync();
SELECT count(*) FROM rare_tumbled;
INSERT INTO rare VALUES (at(10000));
CALL sync();
TABLE rare_totals;
SELECT (SELECT count(*) FROM rare_tumbled) + (SELECT count(*) FROM rare_hopped)
    + (SELECT count(*) FROM rare_sessions) AS unexpired;
CALL set_clock(NULL);

\i :tests/sql/include/teardown.psql
