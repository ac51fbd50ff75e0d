-- Queries that rely on how PostgreSQL evaluates subqueries and set-returning functions.
\set topic evaluation_rules
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE t (id int PRIMARY KEY, k int, v int, list int[], doc json);
CREATE INDEX ON t (k);
INSERT INTO t VALUES (1, 1, 0, '{1,2}', '{}'), (2, 1, 5, '{2,3}', '[]'), (3, 2, 2, '{4}', '1');
CREATE TABLE names (k int PRIMARY KEY, name text);
INSERT INTO names VALUES (1, 'one'), (2, 'two');
CREATE VIEW ratios AS SELECT k, count(*), sum(10 / v) FROM t GROUP BY k;
CREATE AGGREGATE largest(int) (sfunc = int4larger, stype = int, sortop = >);

SELECT query, result FROM unnest(ARRAY[
    -- A subquery's order
    $$SELECT k, string_agg(id::text, ',') FROM (SELECT * FROM STREAMING t ORDER BY id DESC) x GROUP BY k$$,
    'SELECT json_agg(x) FROM (SELECT v FROM STREAMING t ORDER BY -id LIMIT 3) x',
    'SELECT id, row_number() OVER (), count(*) OVER () FROM (SELECT id FROM STREAMING t ORDER BY v, id) x',
    'SELECT id, rank() OVER () FROM (SELECT id FROM STREAMING t ORDER BY v) x',
    'SELECT * FROM (SELECT id FROM (SELECT * FROM STREAMING t ORDER BY id DESC) x) y LIMIT 2',
    'SELECT id, (SELECT jsonb_agg(x) FROM (SELECT u.id, u.v FROM STREAMING t u WHERE u.k = t.k
     ORDER BY u.id DESC) x) FROM STREAMING t',
    -- Set-returning functions
    'SELECT id, unnest(list) e, count(*) OVER (PARTITION BY unnest(list)) FROM STREAMING t',
    'SELECT unnest(list) e, count(*) FROM STREAMING t GROUP BY ROLLUP (1)',
    -- Grouping
    'SELECT k, rank(k) WITHIN GROUP (ORDER BY v) FROM STREAMING t GROUP BY ROLLUP (k)',
    'SELECT t.id, t.doc, array_agg(u.v ORDER BY u.v) FROM STREAMING t JOIN STREAMING t u ON u.k = t.id
     GROUP BY t.id',
    'SELECT n.k, n.name, count(DISTINCT v) FROM names n JOIN STREAMING t USING (k) GROUP BY n.k',
    'SELECT g, x.* FROM (VALUES (1), (2)) w (g),
     LATERAL (SELECT 1 AS y UNION SELECT 2 UNION ALL SELECT id FROM STREAMING t WHERE k = g) x',
    -- What is not asked for is not computed
    'SELECT k, count FROM STREAMING ratios',
    'SELECT * FROM STREAMING ratios WHERE k = 2',
    'SELECT k, sum(10 / v) FROM STREAMING t GROUP BY k HAVING k = 2',
    'SELECT id, (SELECT sum(n) FROM (SELECT n FROM (SELECT k, count(*) AS n FROM STREAMING t GROUP BY k) g
     WHERE g.k = o.id) x) FROM STREAMING t o',
    -- Refused
    'SELECT DISTINCT ON (k) k, unnest(list) FROM STREAMING t ORDER BY k, id',
    'SELECT id FROM STREAMING t ORDER BY unnest(list)',
    'SELECT sum(v) OVER (ROWS (SELECT 2) PRECEDING) FROM STREAMING t',
    'SELECT (SELECT sum(v) OVER (ROWS t.v PRECEDING) FROM STREAMING t u LIMIT 1) FROM STREAMING t'
]) WITH ORDINALITY AS queries (text, query),
    outcome(format('CREATE STREAM s%s AS %s', query, text)) result
WHERE result <> 'ok';

CREATE STREAM s_largest AS SELECT k, largest(v) FROM STREAMING t GROUP BY k;
SELECT streamext.execute('EXPLAIN STREAM s_largest') ~ 'Recompute' AS is_recomputed;

SELECT compare(verify => false);
INSERT INTO t VALUES (4, 1, 0, '{2,2}', NULL), (5, 2, 1, '{}', '2'), (6, 2, 7, '{1}', '3');
SELECT compare(verify => false);
DELETE FROM t WHERE id IN (2, 6);
UPDATE t SET v = 9, doc = '4' WHERE id = 1;
SELECT compare(verify => false);

\i :tests/sql/include/teardown.psql
