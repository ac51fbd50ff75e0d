-- What can be no stream is refused by name, and leaves nothing behind.
\set topic refusals
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0);

-- Constructs
CREATE STREAM s AS SELECT id FROM STREAMING t TABLESAMPLE system (50);
\echo :SQLSTATE
CREATE STREAM s AS SELECT id FROM STREAMING t FOR UPDATE;
\echo :SQLSTATE
CREATE STREAM s AS SELECT * FROM (SELECT id FROM STREAMING t FOR SHARE) locked;
CREATE STREAM s AS SELECT ctid AS place FROM STREAMING t;
\echo :SQLSTATE
CREATE STREAM s AS SELECT id FROM STREAMING t WHERE xmin::text <> '0';
CREATE STREAM s AS SELECT count(*) FROM STREAMING t GROUP BY t.tableoid;
CREATE VIEW sampled AS SELECT id FROM t TABLESAMPLE bernoulli (50);
CREATE STREAM s AS SELECT id FROM STREAMING sampled;

-- Features that are not implemented
CREATE TABLE a (id int PRIMARY KEY, v int, at timestamptz);
CREATE TABLE b (id int PRIMARY KEY, v int);
\pset format unaligned
\pset tuples_only on

SELECT outcome('CREATE STREAM s AS ' || query) FROM unnest(ARRAY[
    'SELECT id FROM STREAMING a
        WHERE setseed((SELECT max(v) FROM STREAMING b))::text IN (SELECT v::text FROM STREAMING b)',
    'SELECT (SELECT count(*) FROM STREAMING b FULL JOIN b c ON b.id = c.id AND b.v = a.v)
        FROM STREAMING a',
    'SELECT id FROM STREAMING a ORDER BY id LIMIT (SELECT count(*) FROM b)',
    'SELECT id FROM STREAMING a ORDER BY v OFFSET 1 FETCH FIRST 2 ROWS WITH TIES'
]) query;

\pset format aligned
\pset tuples_only off

-- Statements that are no query, or that write
CREATE STREAM s AS (DELETE FROM t RETURNING id);
CREATE STREAM s AS
WITH gone AS (DELETE FROM t RETURNING id) SELECT id FROM STREAMING t JOIN gone USING (id);
CREATE STREAM s AS SELECT id INTO copied FROM STREAMING t;
CREATE STREAM s AS SELECT id FROM STREAMING t WHERE v = $1;

-- No streaming source
CREATE STREAM s AS SELECT id FROM t;
CREATE STREAM s AS SELECT 1;
CREATE VIEW tableless AS SELECT 1 AS one;
CREATE STREAM s AS SELECT one FROM STREAMING tableless;

-- Columns
CREATE STREAM s (a, b, c) AS SELECT id, v FROM STREAMING t;
CREATE STREAM s (a, a) AS SELECT id, v FROM STREAMING t;
CREATE STREAM s AS SELECT id, id FROM STREAMING t;
CREATE STREAM s AS SELECT ROW(id, v) AS pair FROM STREAMING t;
CREATE STREAM s AS SELECT missing FROM STREAMING t;
CREATE STREAM s AS SELECT id FROM STREAMING missing;

-- Relations that can only be lookups
CREATE UNLOGGED TABLE unlogged_table (id int);
CREATE MATERIALIZED VIEW materialized_view AS SELECT id FROM t;
CREATE TABLE parent (id int);
CREATE TABLE child () INHERITS (parent);
CREATE FOREIGN DATA WRAPPER regress_wrapper;
CREATE SERVER regress_server FOREIGN DATA WRAPPER regress_wrapper;
CREATE FOREIGN TABLE foreign_table (id int) SERVER regress_server;
CREATE SEQUENCE counter;
CREATE TEMPORARY TABLE temporary_table (id int);
CREATE STREAM s AS SELECT id FROM STREAMING unlogged_table;
CREATE STREAM s AS SELECT id FROM STREAMING materialized_view;
CREATE STREAM s AS SELECT id FROM STREAMING parent;
CREATE STREAM s AS SELECT id FROM STREAMING foreign_table;
CREATE STREAM s AS SELECT last_value FROM STREAMING counter;
CREATE STREAM s AS SELECT relname FROM STREAMING pg_class;
CREATE STREAM s AS SELECT id FROM STREAMING temporary_table;
DROP FOREIGN DATA WRAPPER regress_wrapper CASCADE;

-- A worker can reach nothing temporary
CREATE STREAM s AS SELECT id FROM STREAMING t JOIN temporary_table USING (id);
CREATE STREAM pg_temp.s AS SELECT id FROM STREAMING t;

-- More than 256 streaming references
SELECT outcome('CREATE STREAM s AS '
    || string_agg('SELECT id FROM STREAMING t', ' UNION ALL ')) FROM generate_series(1, 257);

-- An error in the first fill
CREATE STREAM s AS SELECT id / v AS ratio FROM STREAMING t;

TABLE footprint;
SELECT to_regclass('s') AS stream, to_regclass('copied') AS copied, count(*) AS source_rows FROM t;

-- 256 references are within the limit
SELECT outcome('CREATE STREAM s AS '
    || string_agg('SELECT id FROM STREAMING t', ' UNION ALL ')) FROM generate_series(1, 256);
INSERT INTO t VALUES (2, 0);
SELECT compare();

-- What would vanish with the session, cannot be stored, or would not advance with its stream.
CREATE TEMPORARY VIEW fleeting AS SELECT * FROM t;
CREATE FUNCTION pg_temp.twice(i int) RETURNS int IMMUTABLE RETURN i * 2;
CREATE STREAM ranged AS (SELECT id FROM STREAMING t)
    PARTITION BY RANGE (id) (START (0) END (10) EVERY (10));
SELECT regexp_replace(outcome('CREATE STREAM refused AS ' || query), 'pg_temp\w*\.', '') FROM (VALUES
    ('SELECT id FROM STREAMING fleeting'),
    ('SELECT pg_temp.twice(id) FROM STREAMING t'),
    ('SELECT count(*) FROM STREAMING t GROUP BY ROW(id, v)'),
    ('SELECT id FROM STREAMING ranged_1_prt_1')) queries (query);

\i :tests/sql/include/teardown.psql
