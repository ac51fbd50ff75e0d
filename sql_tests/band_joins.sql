-- Joins on a range, with and without equalities, when both sides change in one batch.
\set topic band_joins
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE spans (k bigint, tag text, low int, high int);
CREATE TABLE points (k int, tag varchar(5), at int);
CREATE INDEX ON spans (k);
CREATE INDEX ON points (k);
SET streamext.join_skip_index_check = on;
CREATE STREAM no_key AS
SELECT s.low, p.at FROM STREAMING spans s JOIN STREAMING points p ON p.at BETWEEN s.low AND s.high;
CREATE STREAM one_key AS
SELECT s.k, s.low, p.at FROM STREAMING spans s JOIN STREAMING points p
ON p.k = s.k AND p.at BETWEEN s.low AND s.high;
CREATE STREAM two_keys AS
SELECT s.k, s.tag, p.at FROM STREAMING spans s JOIN STREAMING points p
ON p.k = s.k + 1 AND s.tag = p.tag AND p.at > s.low AND p.at < s.high;
RESET streamext.join_skip_index_check;

BEGIN;
INSERT INTO spans SELECT nullif(i % 7, 6), nullif(i % 3, 2), nullif(i, 50), i + i % 11
FROM generate_series(1, 300) i;
INSERT INTO points SELECT nullif(i % 8, 0), nullif(i % 5, 4), nullif(i % 311, 7)
FROM generate_series(1, 1000) i;
COMMIT;
SELECT compare();
SELECT EXISTS (TABLE no_key) AND EXISTS (TABLE one_key) AND EXISTS (TABLE two_keys) AS have_rows;

BEGIN;
UPDATE spans SET k = k + 1, high = high + 3 WHERE low % 2 = 0;
UPDATE points SET at = at + 1 WHERE k < 5;
DELETE FROM points WHERE at % 10 = 0;
COMMIT;
SELECT compare();

\i :tests/sql/include/teardown.psql
