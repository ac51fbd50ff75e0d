-- Variance, standard deviation, and aggregates with DISTINCT.
\set topic variance
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (k int, small smallint, plain int, big bigint, n numeric, f float8, s text);

SELECT count(streamext.execute(format(
    'CREATE STREAM exact_%1$s AS SELECT k, var_pop(%1$s), variance(%1$s), stddev_pop(%1$s),
         stddev(%1$s) FILTER (WHERE plain > 0) FROM STREAMING t GROUP BY k', name)))
FROM unnest('{small, plain, big, n}'::text[]) name;
CREATE STREAM exact_distinct AS
    SELECT k, count(*), count(DISTINCT s) AS words, sum(DISTINCT small), avg(plain),
        stddev(DISTINCT small) FILTER (WHERE plain > 0), count(DISTINCT (s, small)) AS pairs,
        count(DISTINCT round(n, 0)) AS numbers, max(DISTINCT s)
    FROM STREAMING t GROUP BY k;
CREATE STREAM exact_total AS SELECT count(DISTINCT s), sum(DISTINCT k) FROM STREAMING t;
CREATE STREAM spread AS SELECT k, variance(f), stddev_pop(f::real) FROM STREAMING t GROUP BY k;

SELECT count(*) AS recomputed FROM streamext.streams
WHERE streamext.execute('EXPLAIN STREAM ' || stream) ~ 'Recompute';

-- Groups of one row and more, with values of many magnitudes and scales.
SELECT setseed(0.5);
INSERT INTO t
SELECT random() * random() * 200, nullif((random() * 9)::int, 0), (random() - 0.3) * 10 ^ (g % 10),
    (random() - 0.5) * 10 ^ (g % 19), round((random() * 10 ^ (g % 40 - 15))::numeric, g % 23),
    random(), CASE WHEN g % 50 = 0 THEN noise(g % 3, 9000) ELSE nullif(g % 7, 0)::text END
FROM generate_series(1, 1000) g;
SELECT compare('exact%'), streamext.verify('spread');
DELETE FROM t WHERE random() < 0.6;
UPDATE t SET k = k / 2, small = small + 1 WHERE random() < 0.3;
SELECT compare('exact%'), streamext.verify('spread');

-- A huge value, NaN and infinity leave no trace.
TRUNCATE t;
INSERT INTO t (k, n, f) VALUES (1, 1, 1), (1, 3, 3), (1, 1e30, 1e30), (2, 'NaN', 'NaN'), (2, 5, 5),
    (3, 'Infinity', 'Infinity'), (4, '-Infinity', '-Infinity'), (4, 0, 0);
SELECT compare('exact%'), streamext.verify('spread');
DELETE FROM t WHERE f > 5;
CALL sync();
SELECT * FROM spread ORDER BY k;
DELETE FROM t;
SELECT compare();

\i :tests/sql/include/teardown.psql
