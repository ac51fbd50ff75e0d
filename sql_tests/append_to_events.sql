-- Appending columns to a stream that reads events: its rejected events, and columns that can fail.
\set topic append_to_events
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

-- An event that was rejected before the stream read a column stays out of a partial REFRESH.  A
-- null in its record is no wildcard: the event of "b" that is gone does not stand for another.
CREATE TABLE ev (x int, k text, w int, y int);
INSERT INTO ev VALUES (1, 'a', 0, 1), (2, 'a', 0, 2), (NULL, 'a', 0, 3), (4, 'a', 2, 4),
    (8, 'b', NULL, 8), (16, 'b', 3, 16);
CREATE STREAM shares AS (SELECT k, sum(6 / coalesce(w, 0)) FROM STREAMING INSERT ev GROUP BY k)
WITH (on_error = 'skip');
DELETE FROM ev WHERE w IS NULL;
CREATE OR REPLACE STREAM shares AS (
    SELECT k, sum(6 / coalesce(w, 0)), sum(x) AS xs FROM STREAMING INSERT ev GROUP BY k
) WITH (on_error = 'skip');
CREATE OR REPLACE STREAM shares AS (
    SELECT k, sum(6 / coalesce(w, 0)), sum(x) AS xs, sum(y) AS ys FROM STREAMING INSERT ev GROUP BY k
) WITH (on_error = 'skip');
REFRESH STREAM shares FORCE WHERE k IS NOT NULL;
TABLE shares ORDER BY k;
SELECT data FROM streamext.rejected_rows ORDER BY data ->> 'y';
DROP STREAM shares;
TRUNCATE ev;

-- The next event of a group retracts its row.  Were a new column to fail for that, every further
-- event of the group would be rejected.
INSERT INTO ev (k, w) VALUES ('a', 0);
CREATE STREAM gaps AS (
    SELECT k, n FROM (SELECT k, count(*) AS n, max(w) FROM STREAMING INSERT ev GROUP BY k) g
) WITH (on_error = 'skip');
DELETE FROM ev;
\set replace 'CREATE OR REPLACE STREAM gaps AS (SELECT k, n, 60 / (n - 1) AS gap FROM (SELECT k, count(*) AS n, max(w) FROM STREAMING INSERT ev GROUP BY k) g) WITH (on_error = skip)'
SELECT outcome(:'replace');
INSERT INTO ev (k, w) VALUES ('a', 0);
CALL sync();
SELECT outcome(:'replace');
INSERT INTO ev (k, w) VALUES ('a', 0);
CALL sync();
TABLE gaps;
SELECT count(*) FROM streamext.rejected_rows;

-- An event by itself is never retracted, so a column may fail for a past one.
CREATE STREAM totals AS SELECT k, count(*) FROM STREAMING INSERT ev GROUP BY k;
CREATE OR REPLACE STREAM totals AS SELECT k, count(*), sum(1 / w) FROM STREAMING INSERT ev GROUP BY k;
DROP STREAM gaps, totals;

-- A change to a table retracts its pairs with the stored events, even those that have been deleted.
CREATE TABLE packs (k text PRIMARY KEY, size int);
INSERT INTO packs VALUES ('a', 0), ('unused', 0);
CREATE STREAM packed AS SELECT k, count(*) FROM STREAMING INSERT ev JOIN STREAMING packs USING (k) GROUP BY k;
DELETE FROM ev;
\set replace 'CREATE OR REPLACE STREAM packed AS SELECT k, count(*), sum(10 / size) FROM STREAMING INSERT ev JOIN STREAMING packs USING (k) GROUP BY k'
SELECT outcome(:'replace');
UPDATE packs SET size = 5 WHERE k = 'a';
SELECT outcome(:'replace');
UPDATE packs SET k = 'b' WHERE k = 'a';
INSERT INTO ev (k) VALUES ('b');
SELECT outcome('CALL sync()');
TABLE packed;
DROP STREAM packed;

TABLE footprint;
\i :tests/sql/include/teardown.psql
