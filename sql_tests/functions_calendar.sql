-- Windows on each type of time, across changes of the clocks, and before 1970.
\set topic functions_calendar
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

SELECT 10us AS us, 10ms AS ms, 5s AS s, 1m AS m, 1h AS h, 1d AS d, 1w AS w, 1M AS "M", 1q AS q, 1y AS y;

CREATE TABLE t (tz timestamptz, ts timestamp, day date);
INSERT INTO t SELECT tz, tz, tz
FROM unnest('{1969-09-20, 2024-02-20, 2024-10-01, 0001-10-01 BC}'::timestamptz[]) AS first,
    generate_series(first, first + '130 days', '631 min') tz;
INSERT INTO t VALUES (NULL, NULL, NULL), ('infinity', '-infinity', 'infinity');

-- Calendar sizes agree with date_trunc() in the stream's own time zone, and shorter ones with
-- date_bin() from the epoch.
SET timezone = 'America/New_York';
CREATE VIEW sizes (unit, size) AS
VALUES ('day', '1 day'::interval), ('week', '7 days'), ('month', '1 mon'), ('quarter', '3 mons'),
    ('year', '1 year');
SELECT count(streamext.execute(format($$
    CREATE STREAM %I AS SELECT %I AS time, window_start, window_end FROM tumble(t, %2$I, %L)$$,
    unit || '_' || col, col, size)))
FROM sizes, unnest('{tz, ts, day}'::text[]) col;
CREATE STREAM hours AS SELECT tz, window_start, window_end FROM tumble(t, tz, 5h);
CREATE STREAM hopping AS SELECT tz, window_start, window_end FROM hop(t, tz, 1d, 3d);
CREATE STREAM hopping_hours AS SELECT tz, window_start, window_end FROM hop(t, tz, 6h, 1d);
CREATE STREAM hopping_months AS SELECT day, window_start, window_end FROM hop(t, day, 1M, 1q);
SET timezone = 'Asia/Tokyo';
INSERT INTO t SELECT tz + '1 hour', ts + '1 hour', day + 1 FROM t;
CALL sync();
SET timezone = 'America/New_York';

SELECT unit, col, differences((unit || '_' || col)::regclass, format($$
    SELECT %1$I, start::%4$s, (start + interval %3$L)::%4$s
    FROM t, date_trunc(%2$L, %1$I::%5$s) start WHERE isfinite(%1$I)$$, col, unit, size, type, via))
FROM sizes, (VALUES ('tz', 'timestamptz', 'timestamptz'), ('ts', 'timestamp', 'timestamp'),
    ('day', 'date', 'timestamp')) columns (col, type, via);
SELECT differences('hours', $$
    SELECT tz, start, start + '5 hours' FROM t,
        to_timestamp(floor(extract(epoch FROM tz) / 18000) * 18000) start WHERE isfinite(tz)$$);
SELECT differences('hopping', $$
    SELECT tz, start, start + '3 days' FROM t, generate_series(0, 2) i,
        date_trunc('day', date_trunc('day', tz) - i * interval '1 day') start WHERE isfinite(tz)$$);
SELECT differences('hopping_hours', $$
    SELECT tz, start, start + '1 day' FROM t, generate_series(0, 6) i,
        to_timestamp((floor(extract(epoch FROM tz) / 21600) - i) * 21600) start
    WHERE isfinite(tz) AND start + '1 day' > tz$$);
SELECT differences('hopping_months', $$
    SELECT day, start::date, (start + '3 mons')::date FROM t, generate_series(0, 2) i,
        date_trunc('month', day::timestamp - i * interval '1 mon') start WHERE isfinite(day)$$);
SELECT DISTINCT window_start, window_end - window_start AS length FROM day_tz
WHERE window_end - window_start <> '24 hours' ORDER BY 1;
SELECT DISTINCT pg_typeof(window_start), pg_typeof(window_end) FROM week_day;

-- A day starts at its first instant, where midnight comes twice, or never, or the date goes back.
CREATE TABLE odd (zone text, tz timestamptz);
INSERT INTO odd VALUES
    ('America/Havana', '2023-11-05 00:30-04'), ('America/Havana', '2023-11-05 00:30-05'),
    ('America/Sao_Paulo', '2017-10-14 23:30-03'), ('America/Sao_Paulo', '2017-10-15 01:30-02'),
    ('America/St_Johns', '2006-10-28 23:30-02:30'), ('America/St_Johns', '2006-10-28 23:30-03:30'),
    ('Pacific/Apia', '2011-12-29 12:00-10'), ('Pacific/Apia', '2011-12-31 12:00+14');
CREATE VIEW local_days AS
SELECT tz, window_start, window_end FROM tumble(table(odd), tz, 1d)
WHERE zone = current_setting('timezone') ORDER BY 1;
SET timezone = 'America/Havana';
TABLE local_days;
SET timezone = 'America/Sao_Paulo';
TABLE local_days;
SET timezone = 'America/St_Johns';
TABLE local_days;
SET timezone = 'Pacific/Apia';
TABLE local_days;
SELECT tz, window_start, window_end FROM hop(odd, tz, 1d, 2d) WHERE zone = 'Pacific/Apia' ORDER BY 1, 2;

-- Multiples count from 1970, and those of weeks from its first Monday.
SET timezone = 'UTC';
CREATE DOMAIN moment AS timestamp(0) CHECK (VALUE = '1969-12-31 23:59:59');
CREATE TABLE one AS SELECT '1969-12-31 23:59:59'::moment AS ts;
SELECT window_start, window_end FROM tumble(one, ts, 7s)
UNION ALL SELECT window_start, window_end FROM tumble(one, ts, 36h)
UNION ALL SELECT window_start, window_end FROM tumble(one, ts, 3d)
UNION ALL SELECT window_start, window_end FROM tumble(one, ts, 2w)
UNION ALL SELECT window_start, window_end FROM tumble(one, ts, 5M)
UNION ALL SELECT window_start, window_end FROM tumble(one, ts, 10y);
SELECT * FROM tumble((SELECT timestamp '294276-12-31 12:00' AS ts), ts, 1y);

-- A session's day is a calendar day, and over dates, "]" ends it with the closing row's day.
SET timezone = 'Europe/Berlin';
CREATE TABLE visits (tz timestamptz, day date, last boolean);
CREATE STREAM by_time AS
    SELECT window_start, window_end, count(*) FROM session(visits, tz, 1d) GROUP BY 1;
CREATE STREAM by_date AS
    SELECT window_start, window_end, count(*) FROM session(visits, day, 2d, [true, last]) GROUP BY 1;
INSERT INTO visits VALUES ('2024-03-30 12:00', '1969-12-30', false),
    ('2024-03-31 12:30', '1969-12-31', true), ('2024-10-26 12:00', '1970-01-01', false),
    ('2024-10-27 11:30', 'infinity', false);
CALL sync();
SELECT * FROM by_time ORDER BY 1;
SELECT * FROM by_date ORDER BY 1;
SELECT streamext.verify('by_time'), streamext.verify('by_date');

-- A hop leaves no gaps: a step that some months make too long is refused, and a window
-- that a change of the clocks would cut short lasts until the next.
CREATE VIEW hourly AS
SELECT generate_series(timestamptz '2023-01-01', '2025-01-01', '1 hour') AS tz;
SELECT step, size, outcome(format(
    'SELECT streamext.hop_starts(now(), %L, %L)', step, size))
FROM (VALUES ('1 mon', '30 d'), ('30 d', '1 mon'), ('29 d', '1 mon'), ('3 mon', '91 d'),
    ('90 d', '3 mon'), ('1 y', '365 d'), ('1 mon', '743 h')) hops (step, size);
SELECT step, size, (SELECT count(*) FROM hourly
    WHERE NOT EXISTS (SELECT FROM streamext.hop(tz, step::interval, size::interval))) AS lost
FROM (VALUES ('1 mon', '31 d'), ('28 d', '1 mon'), ('89 d', '3 mon'), ('1 y', '366 d'),
    ('1 mon', '744 h'), ('1 d', '24 h'), ('24 h', '1 d')) hops (step, size);
SELECT * FROM hop((SELECT timestamptz '2024-10-27 23:30' AS tz), tz, 1d, 24h);

\i :tests/sql/include/teardown.psql
