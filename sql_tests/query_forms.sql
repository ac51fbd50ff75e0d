-- Expressions, UNION ALL, subqueries, CTEs, views and set-returning functions.
\set topic query_forms
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE a (id int PRIMARY KEY, k text, v int, tags text[], doc jsonb);
CREATE TABLE b (id int, k text, w numeric);
CREATE INDEX ON b (id);
CREATE INDEX ON b (k);
CREATE INDEX ON a (k);
INSERT INTO a VALUES (1, 'x', 2, '{p, q}', '{"n": 1}'), (2, NULL, NULL, NULL, NULL);
INSERT INTO b VALUES (1, 'x', 1.5), (1, 'x', 1.5), (3, 'y', NULL);
CREATE VIEW positive AS SELECT id, k, v FROM a WHERE v > 0;
CREATE VIEW paired AS SELECT p.k, v * w AS product FROM positive p JOIN b USING (id);
CREATE VIEW summed AS SELECT k, sum(product) FROM paired GROUP BY k;
CREATE VIEW guarded WITH (security_barrier) AS SELECT id, v FROM a WHERE v <> 0;

CREATE STREAM expressions AS
SELECT CASE WHEN v > 2 THEN 'big' ELSE coalesce(k, '?') END AS size, (doc ->> 'n')::int + v AS n,
    tags[1] COLLATE "C" AS tag, v IN (1, 2) AS small
FROM STREAMING a WHERE k IS DISTINCT FROM 'hidden';
CREATE STREAM never AS SELECT id FROM STREAMING a WHERE false;
CREATE STREAM sorted AS (SELECT k FROM STREAMING a ORDER BY v DESC);
CREATE STREAM distinct_keys AS SELECT DISTINCT k, v > 2 AS big FROM STREAMING a;

CREATE STREAM union_types AS SELECT k, v FROM STREAMING a UNION ALL SELECT k, w FROM STREAMING b;
CREATE STREAM union_overlap AS
SELECT id FROM STREAMING a UNION ALL SELECT id FROM STREAMING a WHERE v > 1
UNION ALL (SELECT id FROM STREAMING b UNION ALL SELECT -id FROM STREAMING b);
CREATE STREAM union_constant AS SELECT k FROM STREAMING a UNION ALL VALUES ('always'), ('x');
CREATE STREAM union_of_groups AS
SELECT k, count(*) FROM STREAMING a GROUP BY k UNION ALL SELECT 'all', count(*) FROM STREAMING a;
CREATE STREAM union_grouped AS
SELECT k, sum(v), max(v)
FROM (SELECT k, v FROM STREAMING a UNION ALL SELECT k, w FROM STREAMING b) u GROUP BY k;
CREATE STREAM union_joined AS
SELECT u.id, b.w
FROM (SELECT id FROM STREAMING a UNION ALL SELECT id FROM STREAMING b) u JOIN STREAMING b USING (id);

CREATE STREAM nested AS
SELECT z FROM (SELECT y + 1 AS z FROM (SELECT v * 2 AS y, doc FROM STREAMING a) p WHERE y > 2) q;
CREATE STREAM groups_of_groups AS
SELECT n, count(*) FROM (SELECT k, count(*) AS n FROM STREAMING b GROUP BY k) g GROUP BY n;
CREATE STREAM groups_joined AS
SELECT id, v, total
FROM STREAMING a JOIN (SELECT k, sum(w) AS total FROM STREAMING b GROUP BY k) g USING (k);
CREATE STREAM two_groupings AS
SELECT * FROM (SELECT k, min(v) FROM STREAMING a GROUP BY k) p
JOIN (SELECT k, avg(w) FROM STREAMING b GROUP BY k) q USING (k);
CREATE STREAM cte_twice AS
WITH g AS (SELECT k, count(*) AS n FROM STREAMING a GROUP BY k)
SELECT p.k, q.k AS peer FROM g p JOIN g q USING (n);
CREATE STREAM cte_chain AS
WITH p AS MATERIALIZED (SELECT id, v FROM STREAMING a), q AS (SELECT id FROM p WHERE v > 1),
    unused AS (SELECT 1)
SELECT * FROM q;

CREATE STREAM view_of_one AS SELECT k FROM STREAMING positive;
CREATE STREAM view_of_views AS SELECT * FROM STREAMING summed;
CREATE STREAM view_with_barrier AS SELECT 12 / v AS part FROM STREAMING guarded;
SELECT sources FROM streamext.streams WHERE stream = 'view_of_views'::regclass;

CREATE STREAM lateral_subquery AS
SELECT id, twice FROM STREAMING a, LATERAL (SELECT v * 2 AS twice) l WHERE twice > 2;
CREATE STREAM lateral_function AS
SELECT id, tag, n FROM STREAMING a LEFT JOIN unnest(tags) WITH ORDINALITY u (tag, n) ON true;
CREATE STREAM function_in_list AS SELECT id, generate_series(1, v) AS step FROM STREAMING a;
CREATE STREAM joined_to_values AS
SELECT id, word FROM STREAMING a JOIN (VALUES (2, 'two'), (3, 'three')) w (v, word) USING (v);

\set compare 'SELECT compare(verify => false);'
:compare
INSERT INTO a VALUES (3, 'y', 3, '{q, q}', '{"n": 5}'), (4, 'x', 0, '{}', '{}');
:compare
BEGIN;
UPDATE a SET v = v + 1, tags = tags || '{r}';
INSERT INTO b VALUES (4, 'x', 2.25), (2, NULL, 7);
COMMIT;
:compare
SELECT * FROM view_of_views ORDER BY k;
BEGIN;
UPDATE a SET k = 'hidden', id = 5 WHERE id = 1;
DELETE FROM b WHERE ctid = (SELECT min(ctid) FROM b);
UPDATE b SET k = 'y' WHERE id = 4;
COMMIT;
:compare
TRUNCATE b;
:compare
DELETE FROM a;
:compare
SELECT * FROM union_constant ORDER BY k;
TABLE union_of_groups;

\i :tests/sql/include/teardown.psql
