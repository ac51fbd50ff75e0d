-- Features that are not implemented are refused by name, with SQLSTATE 0A000.
\set topic not_supported
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE a (id int PRIMARY KEY, v int, at timestamptz);
CREATE TABLE b (id int PRIMARY KEY, v int);
\pset format unaligned
\pset tuples_only on

SELECT outcome('CREATE STREAM s AS ' || query) FROM unnest(ARRAY[
    'SELECT id FROM STREAMING a LEFT JOIN STREAMING b USING (id)',
    'SELECT id FROM STREAMING a RIGHT JOIN b USING (id)',
    'SELECT id FROM STREAMING a FULL JOIN STREAMING b USING (id)',
    'SELECT id FROM STREAMING a WHERE id IN (SELECT id FROM STREAMING b)',
    'SELECT rank() OVER (ORDER BY v) FROM STREAMING a',
    'SELECT id FROM STREAMING a ORDER BY id LIMIT 3',
    'SELECT DISTINCT ON (v) id FROM STREAMING a',
    'SELECT id FROM STREAMING a UNION SELECT id FROM STREAMING b',
    'SELECT id FROM STREAMING a INTERSECT SELECT id FROM STREAMING b',
    'SELECT id FROM STREAMING a EXCEPT ALL SELECT id FROM STREAMING b',
    'SELECT array_agg(v) FROM STREAMING a',
    'SELECT count(DISTINCT v) FROM STREAMING a',
    'SELECT v, count(*) FROM STREAMING a GROUP BY ROLLUP (v)'
]) query;

SELECT outcome('CREATE STREAM s AS (SELECT * FROM STREAMING a) ' || clause) FROM unnest(ARRAY[
    'USING mars3',
    $$WITH (on_error = 'skip')$$,
    $$WITH (capture = 'logical')$$,
    $$WITH (retention = '1 year', time_column = at)$$
]) clause;

CREATE OR REPLACE STREAM s AS SELECT id FROM STREAMING a;
\echo :SQLSTATE
CREATE STREAM CONCURRENTLY s AS SELECT id FROM STREAMING a;
\echo :SQLSTATE

\pset format aligned
\pset tuples_only off
TABLE footprint;

\i :tests/sql/include/teardown.psql
