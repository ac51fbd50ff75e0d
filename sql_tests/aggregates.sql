-- Groups come, change and go as in the plain query.
\set topic aggregates
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, k int, v int);
CREATE STREAM grouped AS
SELECT k, count(*) AS n, count(v), sum(v), avg(v), min(v), max(v) FROM STREAMING t GROUP BY k;
CREATE STREAM ungrouped AS
SELECT count(*) AS n, count(v), sum(v), avg(v), min(v), max(v) FROM STREAMING t;
CREATE STREAM sum_only AS (SELECT k, sum(v) FROM STREAMING t GROUP BY k) USING heap;
CREATE STREAM count_and_sum AS SELECT k, count(*), sum(v) FROM STREAMING t GROUP BY k;
CREATE STREAM keys_only AS SELECT k FROM STREAMING t GROUP BY k;
CREATE STREAM keys_hidden AS SELECT count(*) FROM STREAMING t GROUP BY k;
CREATE STREAM two_keys AS SELECT v, count(*), k FROM STREAMING t GROUP BY k, v, k;
CREATE STREAM computed AS
SELECT k % 2 + 1 AS parity, max(v) - min(v) AS spread, sum(v * 2)::float8 / count(*) AS mean
FROM STREAMING t GROUP BY k % 2;
CREATE STREAM by_primary_key AS SELECT id, v, count(*) FROM STREAMING t GROUP BY id;
CREATE STREAM large AS SELECT k, min(v) FROM STREAMING t GROUP BY k HAVING sum(v) > 15;
CREATE STREAM crowded AS SELECT max(v) FROM STREAMING t HAVING count(*) > 3;
CREATE STREAM vacant AS SELECT 'vacant' AS state FROM STREAMING t HAVING count(*) = 0;
CREATE STREAM filtered AS
SELECT k, count(*) FILTER (WHERE v > 5), min(v) FILTER (WHERE v > 5), min(v) AS least,
    sum(100 / v) FILTER (WHERE v <> 0), bool_and(v > 4), bool_or(v > 8), every(v < 9)
FROM STREAMING t GROUP BY k;
CREATE STREAM of_nothing AS SELECT count(*), sum(v) FROM STREAMING t WHERE false;

-- No input: no group, but one row without GROUP BY
TABLE ungrouped;
SELECT compare();

-- NULL keys form one group
INSERT INTO t (k, v) VALUES (NULL, 4), (NULL, 6);
SELECT compare();
UPDATE t SET v = 5 WHERE v = 4;
SELECT compare();
INSERT INTO t (k, v) VALUES (NULL, 9);
SELECT compare();
TABLE grouped;

-- A sum over no values is NULL; one over values that cancel is 0
INSERT INTO t (k, v) VALUES (7, 40), (7, NULL), (8, 3), (8, -3), (8, 0);
SELECT compare();
DELETE FROM t WHERE v = 40;
SELECT compare();
SELECT * FROM grouped WHERE k > 0 ORDER BY k;

-- min and max outlive one of two equal extremes, and then move on
INSERT INTO t (k, v) VALUES (NULL, 9), (NULL, 5);
SELECT compare();
DELETE FROM t WHERE id IN (1, 3);
SELECT compare();
DELETE FROM t WHERE v IN (5, 9);
SELECT compare();
SELECT * FROM grouped WHERE k IS NULL;

-- Rows change groups; a group goes and returns in one transaction; one comes and goes
UPDATE t SET k = CASE k WHEN 7 THEN 8 WHEN 8 THEN NULL ELSE 7 END;
SELECT compare();
BEGIN;
DELETE FROM t WHERE k = 7;
INSERT INTO t (k, v) VALUES (7, 100), (9, 1);
DELETE FROM t WHERE k = 9;
COMMIT;
SELECT compare();

-- A group that does not change is not written
SELECT xmin AS writer FROM sum_only WHERE k IS NULL \gset
UPDATE t SET v = -v WHERE k IS NULL;
SELECT compare();
SELECT xmin = :'writer' AS untouched FROM sum_only WHERE k IS NULL;

-- Back to no input, in both ways
TRUNCATE t;
SELECT compare();
TABLE ungrouped;
BEGIN;
INSERT INTO t (k, v) VALUES (1, 1);
TRUNCATE t;
INSERT INTO t (k, v) VALUES (1, 2), (2, 3);
COMMIT;
SELECT compare();
DELETE FROM t;
SELECT compare();
TABLE grouped;

-- A column that was NOT NULL at creation may cease to be
CREATE TABLE strict (k int NOT NULL, v int NOT NULL);
CREATE STREAM strict_sums AS SELECT k, count(*), sum(v) FROM STREAMING strict GROUP BY k;
INSERT INTO strict VALUES (1, 1);
ALTER TABLE strict ALTER k DROP NOT NULL, ALTER v DROP NOT NULL;
INSERT INTO strict VALUES (1, NULL), (NULL, NULL);
SELECT compare('strict_sums');
DELETE FROM strict WHERE v = 1;
SELECT compare('strict_sums');

-- An aggregate spills, and then frees memory by replacing a large minimum.
CREATE TABLE wide (k int, v text);
INSERT INTO wide VALUES (0, repeat('z', 300000));
INSERT INTO wide SELECT g, 'm' FROM generate_series(1, 5) g;
INSERT INTO wide VALUES (0, 'a');
INSERT INTO wide SELECT g, 'm' FROM generate_series(1, 5) g;
SET work_mem = '64kB';
CREATE STREAM lowest AS SELECT k, min(v), count(*) FROM STREAMING wide GROUP BY k;
RESET work_mem;
SELECT compare('lowest');

\i :tests/sql/include/teardown.psql
