-- A limit is refused by name, however it is reached. syntax_errors.sql has those of the text.
\set topic limits
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

-- The tables are empty, so no refusal waits for a row
CREATE TABLE t (id int, ts timestamptz);
CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE sql
RETURN outcome('CREATE STREAM s AS ' || query);

-- A chain of CTEs, each of which reads the one before as "@"
CREATE FUNCTION chain(first text, step text, length int) RETURNS text LANGUAGE sql
RETURN (SELECT format('WITH c0 AS (%s), %s TABLE c%s', first,
        string_agg(format('c%s AS (%s)', i, replace(step, '@', 'c' || i - 1)), ', ' ORDER BY i), length)
    FROM generate_series(1, length) i);

-- Streaming references, through views and CTEs
SELECT 'CREATE VIEW eleven AS ' || repeat('SELECT id FROM t UNION ALL ', 10) || 'SELECT id FROM t' AS view \gset
:view;
SELECT refusal(repeat('SELECT 1 FROM STREAMING eleven UNION ALL ', 24) || 'SELECT 1');
SELECT refusal(chain('SELECT id FROM STREAMING t', 'TABLE @ UNION ALL TABLE @', 9));

-- Spelled out, these would have 2^60 tables
SELECT refusal(chain('SELECT id FROM STREAMING t', 'TABLE @ UNION ALL TABLE @', 60));
SELECT refusal('SELECT 1 FROM STREAMING t, (' || chain('TABLE t', 'TABLE @ UNION TABLE @', 60) || ') q');

-- Nesting, in brackets and in table functions
SELECT refusal('SELECT ARRAY' || repeat('[', 65) || 'id' || repeat(']', 65) || ' FROM STREAMING t');
SELECT refusal('SELECT id FROM ' || repeat('dedup(', 65) || 't' || repeat(', id)', 65));

-- Windows per row, also where the calendar gives the size, and in a historical query
SELECT refusal('SELECT id FROM hop(t, ts, 1m, 1y)');
SELECT refusal('SELECT id FROM hop(t, ts, 1d, 10001d) WITH NO DATA');
SELECT id FROM hop(table(t), ts, 1s, 10001s);
SELECT count(*) FROM streamext.hop(now(), '1 s', '10000 s');

-- Partitions
SELECT refusal('(SELECT id, ts FROM STREAMING t) PARTITION BY RANGE ' || clause) FROM unnest(ARRAY[
    '(id) (START (0) END (10001) EVERY (1))',
    '(id) (START (-2147483648) END (2147483647) EVERY (1))',
    $$(ts) (START ('1000-01-01') END ('9000-01-01') EVERY ('1 us'))$$
]) clause;

-- With TOAST tables, these need more locks than the server has by default
SELECT refusal('(SELECT id, id::text AS name FROM STREAMING t)
    PARTITION BY RANGE (id) (START (0) END (10000) EVERY (1))');

-- State tables
SELECT refusal(format('SELECT count(*) FROM STREAMING t GROUP BY CUBE (%s)', string_agg('id + ' || i, ', ')))
FROM generate_series(1, 10) i;
TABLE footprint;

\i :tests/sql/include/teardown.psql
