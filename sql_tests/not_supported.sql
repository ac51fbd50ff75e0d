-- Features that are not implemented are refused by name, with SQLSTATE 0A000.
\set topic not_supported
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE a (id int PRIMARY KEY, v int, at timestamptz);
CREATE TABLE b (id int PRIMARY KEY, v int);
\pset format unaligned
\pset tuples_only on

SELECT outcome('CREATE STREAM s AS ' || query) FROM unnest(ARRAY[
    'SELECT id FROM STREAMING a, generate_series(1, (SELECT max(v) FROM STREAMING b))',
    'SELECT id FROM STREAMING a WHERE v + random() IN (SELECT v FROM STREAMING b)',
    'SELECT (SELECT count(*) FROM STREAMING b FULL JOIN b c ON b.id = c.id AND b.v = a.v)
        FROM STREAMING a',
    'SELECT id FROM STREAMING a ORDER BY id LIMIT (SELECT count(*) FROM b)',
    'SELECT id FROM STREAMING a ORDER BY v OFFSET 1 FETCH FIRST 2 ROWS WITH TIES'
]) query;

\pset format aligned
\pset tuples_only off
TABLE footprint;

\i :tests/sql/include/teardown.psql
