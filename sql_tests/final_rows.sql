-- final_after: rollups that follow corrections and outlive their source.
\set topic final_rows
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- Days are counted back from today, and the periods leave a day's margin.
CREATE TABLE today AS SELECT current_date AS day;
CREATE FUNCTION ago(days int) RETURNS date STABLE LANGUAGE sql RETURN (TABLE today) - days;
CREATE TABLE m (d date, k int, v int) PARTITION BY RANGE (d);
CREATE TABLE m_old PARTITION OF m FOR VALUES FROM (MINVALUE) TO (ago(20));
CREATE TABLE m_rest PARTITION OF m DEFAULT;
INSERT INTO m VALUES (ago(400), 1, 1), (ago(40), 1, 10), (ago(40), 1, 20), (ago(10), 1, 3), (ago(2), 1, 5);

-- The fill counts all rows, and keeps state only for those that can change.
CREATE STREAM daily AS (SELECT d, sum(v), max(v) FROM STREAMING m GROUP BY d)
WITH (final_after = '7 days', time_column = d);
CREATE STREAM for_a_year AS (SELECT d, sum(v) FROM STREAMING m GROUP BY d)
WITH (final_after = '7 days', retention = '1 year', time_column = d);
CREATE STREAM later AS SELECT d, sum(v) FROM STREAMING m GROUP BY d;
CREATE VIEW report AS
SELECT ago(0) - d AS age, daily.sum, max, for_a_year.sum AS for_a_year, later.sum AS later
FROM daily FULL JOIN for_a_year USING (d) FULL JOIN later USING (d) ORDER BY 1;
TABLE report;
SELECT format('streamext_internal.state_%s_2', id) AS groups
FROM streamext_internal.stream WHERE target = 'daily'::regclass \gset
SELECT count(*) FROM :groups;

-- A change that committed before the option was set still counts.
ALTER STREAM later PAUSE;
INSERT INTO m VALUES (ago(40), 1, 100);
ALTER STREAM later SET (final_after = '7 days', time_column = d);
DROP TABLE m_old;
ALTER STREAM later RESUME;

-- Recent rows follow corrections, and rows that move between partitions.
BEGIN;
CREATE TEMP TABLE moving ON COMMIT DROP AS TABLE m_rest;
DELETE FROM m_rest;
CREATE TABLE m_new PARTITION OF m FOR VALUES FROM (ago(20)) TO (MAXVALUE);
INSERT INTO m TABLE moving;
COMMIT;
UPDATE m SET v = v + 2;
CALL sync();
TABLE report;
SELECT rows_too_old > 0 FROM streamext.stat_streams WHERE stream = 'daily'::regclass;

-- Rows that have become final stay so under a longer period, or none.
ALTER STREAM daily SET (final_after = '30 days');
ALTER STREAM later RESET (final_after, time_column);
DELETE FROM m;
CALL sync();
TABLE report;

-- It has history, and so has a stream below it.
CREATE STREAM total AS SELECT sum(sum) FROM STREAMING daily;
REFRESH STREAM daily;
REFRESH STREAM later;
REFRESH STREAM total;
SELECT streamext.verify('daily');
INSERT INTO m VALUES (ago(10), 1, 1);
REFRESH STREAM later FORCE;
UPDATE m SET v = 2;
CALL sync();
SELECT ago(0) - d AS age, sum FROM later;
REFRESH STREAM later;

-- A join with a stream that has retention must be final before its rows expire.
CREATE TABLE names (k int PRIMARY KEY, name text);
CREATE STREAM recent AS (SELECT * FROM STREAMING m) WITH (retention = '10 days', time_column = d);
CREATE INDEX ON recent (k);
SELECT period, outcome(format($$
    CREATE STREAM named AS (
        SELECT d, name, sum(v) FROM STREAMING recent JOIN STREAMING names USING (k) GROUP BY 1, 2
    ) WITH (final_after = %L, time_column = d)$$, period))
FROM unnest(ARRAY['11 days', '9 days']) period;

-- Wrong uses
CREATE STREAM bad AS (SELECT d FROM STREAMING m) WITH (final_after = '7 days');
CREATE STREAM bad AS (SELECT d FROM STREAMING m) WITH (final_after = '7', time_column = d);
ALTER STREAM for_a_year SET (retention = '6 days');
CREATE STREAM bad AS (SELECT k, max(d) FROM STREAMING m GROUP BY k)
WITH (final_after = '7 days', time_column = max);
CREATE STREAM bad AS (SELECT d, sum(sum(v)) OVER (ORDER BY d) FROM STREAMING m GROUP BY d)
WITH (final_after = '7 days', time_column = d);

\i :tests/sql/include/teardown.psql
