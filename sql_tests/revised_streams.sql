-- A stream whose rows can be revised is not taken for events.
\set topic revised_streams
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE readings (at timestamptz, sensor int, v int);
CREATE STREAM minutes AS
    SELECT window_start AS at, earliest(v) AS first, count(*) AS n
    FROM tumble(STREAMING INSERT readings, at, 1m) GROUP BY window_start;
CREATE STREAM busy AS SELECT * FROM STREAMING minutes WHERE n > 1;
CREATE STREAM copied AS SELECT at, v AS n FROM STREAMING readings;
CREATE VIEW all_minutes AS TABLE minutes;

-- Each function of arrival would count only the first version of a row
CREATE STREAM s AS
    SELECT window_start, earliest(first), sum(n) FROM tumble(minutes, at, 1h) GROUP BY window_start;
CREATE STREAM s AS SELECT latest(n) FROM STREAMING ALL minutes;
SELECT outcome('CREATE STREAM s AS ' || query) FROM unnest(ARRAY[
    'SELECT lag(n) FROM STREAMING minutes',
    'SELECT lags(n, 1, 2) FROM STREAMING busy',
    'SELECT * FROM dedup(copied, at)',
    'SELECT * FROM changelog(minutes, at)',
    'SELECT latest(n) FROM STREAMING all_minutes',
    'SELECT _tp_time FROM STREAMING minutes',
    'SELECT window_start, sum(n) FROM tumble(minutes, 1h) GROUP BY window_start',
    'SELECT m.n FROM minutes m LATEST JOIN table(readings) r ON m.at = r.at',
    'SELECT m.n FROM STREAMING INSERT readings r LATEST JOIN minutes m ON m.at = r.at'
]) query;

-- A rollup follows the revisions, and nothing suggests reading inserts instead
CREATE STREAM hours AS
    SELECT window_start, (array_agg(first ORDER BY at))[1] AS first, sum(n) AS n
    FROM tumble(minutes, at, 1h) GROUP BY window_start;
INSERT INTO readings VALUES ('2030-03-01 08:01:10', 1, 4);
CALL sync();
INSERT INTO readings VALUES ('2030-03-01 08:01:20', 1, 5), ('2030-03-01 08:00:10', 2, 3);
CALL sync();
TABLE hours;

-- Asking for the inserts gets a warning, unless the updates are read too
CREATE STREAM firsts AS SELECT n FROM STREAMING INSERT minutes;
CREATE STREAM versions AS
    SELECT n FROM STREAMING INSERT minutes UNION ALL SELECT n FROM STREAMING UPDATE minutes;

-- Streams that only gain rows are events, also by way of others
CREATE STREAM events AS SELECT * FROM STREAMING INSERT readings;
CREATE STREAM positive AS SELECT sensor, v FROM STREAMING events WHERE v > 0;
CREATE STREAM small AS SELECT * FROM STREAMING positive WHERE v < 100;
CREATE STREAM sensors AS SELECT DISTINCT sensor FROM STREAMING events;
CREATE STREAM last_values AS SELECT sensor, latest(v) FROM STREAMING small GROUP BY sensor;
CREATE STREAM sensor_count AS SELECT count(*) FROM STREAMING INSERT sensors;
INSERT INTO readings VALUES (now(), 1, 6), (now(), 3, 7);
CALL sync();
SELECT *, (TABLE sensor_count) FROM last_values ORDER BY sensor;

-- Such a stream cannot become one that revises under its readers
CREATE OR REPLACE STREAM positive AS SELECT sensor, max(v) AS v FROM STREAMING events GROUP BY sensor;
CREATE OR REPLACE STREAM positive AS SELECT sensor, v FROM STREAMING events WHERE v >= 0;
CREATE OR REPLACE STREAM busy AS SELECT * FROM STREAMING minutes WHERE n > 2;

\i :tests/sql/include/teardown.psql
