-- streamext.verify and streamext.sync.
\set topic verify
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k text, f float8);
INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 3);
CREATE STREAM keys AS SELECT k FROM STREAMING t;
SELECT streamext.verify('keys');

-- A running stream is compared at its own position, so a backlog is no difference
BEGIN;
INSERT INTO t VALUES (4, 'a', 4);
SELECT streamext.verify('keys');
COMMIT;
CALL sync();

-- A paused one is compared with the present rows; duplicates count
ALTER STREAM keys PAUSE;
INSERT INTO t VALUES (5, 'a', 5), (6, 'a', 6);
SELECT streamext.verify('keys');
DELETE FROM t WHERE k = 'b';
SELECT streamext.verify('keys');
ALTER STREAM keys RESUME;
CALL sync();
SELECT streamext.verify('keys');

-- A function that is not as immutable as it says: each row is both missing and surplus
CREATE FUNCTION shifted(n int) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n; END';
CREATE STREAM shifts AS SELECT shifted(id) FROM STREAMING t;
CREATE OR REPLACE FUNCTION shifted(n int) RETURNS numeric LANGUAGE plpgsql IMMUTABLE
AS 'BEGIN RETURN CASE WHEN n <= 2 THEN -n ELSE n END; END';
SELECT streamext.verify('shifts');
REFRESH STREAM shifts;
SELECT streamext.verify('shifts');
DROP STREAM shifts;

-- Float sums may differ by rounding, but by no more
CREATE STREAM sums AS SELECT k, sum(f), avg(f), sum(f::float4) AS single FROM STREAMING t GROUP BY k;
INSERT INTO t SELECT i, 'c', 0.1 FROM generate_series(10, 1009) i;
CALL sync();
SELECT sum AS exact, (SELECT sum(f) FROM t WHERE k = 'c') <> sum AS plain_differs,
    streamext.verify('sums')
FROM sums WHERE k = 'c';
ALTER STREAM sums PAUSE;
UPDATE t SET f = 0.2 WHERE id = 10;
SELECT streamext.verify('sums') > 0 AS differs;
DROP STREAM sums;

-- Streams that their sources' present rows do not determine
CREATE TABLE labels (k text);
CREATE STREAM of_events AS SELECT k FROM STREAMING INSERT t;
CREATE STREAM of_new_rows AS (SELECT k FROM STREAMING t WITH NO DATA);
CREATE STREAM of_lookup AS SELECT k FROM STREAMING t JOIN labels USING (k);
CREATE STREAM of_random AS SELECT random() FROM STREAMING t;
CREATE STREAM of_now AS SELECT now() FROM STREAMING t;
SELECT outcome(format('SELECT streamext.verify(%L)', name))
FROM unnest('{of_events, of_new_rows, of_lookup, of_random, of_now, t}'::text[]) name;
SELECT streamext.verify(NULL);

-- sync does not wait out a batch interval, nor for its own transaction's writes
ALTER STREAM keys SET (batch_interval = '1h');
DELETE FROM t WHERE k = 'c';
CALL sync('keys');
DELETE FROM t WHERE id > 1;
CALL sync('keys');
BEGIN;
INSERT INTO t VALUES (2, 'uncommitted');
CALL sync('keys');
TABLE keys;
ROLLBACK;
SELECT streamext.sync('keys', '-1 s');

\i :tests/sql/include/teardown.psql
