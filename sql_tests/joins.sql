-- Inner joins of STREAMING tables.
\set topic joins
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- A self-join, with both ends of a pair written by one statement
CREATE TABLE staff (id int PRIMARY KEY, name text, boss int);
CREATE INDEX ON staff (boss);
INSERT INTO staff VALUES (1, 'a', NULL);
CREATE STREAM reports AS
SELECT s.name, b.name AS boss FROM STREAMING staff s JOIN STREAMING staff b ON b.id = s.boss;
CREATE STREAM two_up AS
SELECT s.name, c.name AS chief FROM STREAMING staff s, STREAMING staff b, STREAMING staff c
WHERE b.id = s.boss AND c.id = b.boss;
INSERT INTO staff VALUES (2, 'b', 1), (3, 'c', 2);
SELECT compare();
UPDATE staff SET name = upper(name);
SELECT compare();
SELECT * FROM reports ORDER BY name;
UPDATE staff SET boss = id WHERE id = 1;
SELECT compare();
DELETE FROM staff WHERE id < 3;
SELECT compare();
DROP STREAM reports, two_up;

-- Two to six tables, with duplicates and NULLs, changed in one transaction
DO $$
BEGIN
    FOR n IN 1..6 LOOP
        EXECUTE format('CREATE TABLE t%s (k int, v int); CREATE INDEX ON t%1$s (k)', n);
    END LOOP;
END $$;
CREATE PROCEDURE on_each(statement text, tables int[] DEFAULT '{1, 2, 3, 4, 5, 6}')
LANGUAGE plpgsql AS $$
DECLARE
    n int;
BEGIN
    FOREACH n IN ARRAY tables LOOP
        EXECUTE replace(statement, '#', n::text);
    END LOOP;
END $$;
CALL on_each('INSERT INTO t# VALUES (1, #), (2, #), (NULL, #)');
CREATE STREAM of_2 AS SELECT k, t1.v, t2.v AS w FROM STREAMING t1 JOIN STREAMING t2 USING (k);
CREATE STREAM of_3 AS
SELECT k, t1.v + t2.v + t3.v AS v
FROM STREAMING t1 JOIN STREAMING t2 USING (k) JOIN STREAMING t3 USING (k);
CREATE STREAM of_4 AS
SELECT a.k, t1.v + t2.v AS v, t3.v * t4.v AS w
FROM (STREAMING t1 JOIN STREAMING t2 USING (k) AS a)
JOIN (STREAMING t3 JOIN STREAMING t4 USING (k) AS b) ON a.k = b.k;
CREATE STREAM of_5 AS
SELECT k, count(*), sum(t1.v * t5.v), min(t2.v + t3.v), max(t4.v)
FROM STREAMING t1 JOIN STREAMING t2 USING (k) JOIN STREAMING t3 USING (k)
JOIN STREAMING t4 USING (k) JOIN STREAMING t5 USING (k) GROUP BY k;
CREATE STREAM of_6 AS
SELECT k, ARRAY[t1.v, t2.v, t3.v, t4.v, t5.v, t6.v] AS v
FROM STREAMING t1 JOIN STREAMING t2 USING (k) JOIN STREAMING t3 USING (k)
JOIN STREAMING t4 USING (k) JOIN STREAMING t5 USING (k) JOIN STREAMING t6 USING (k);
CALL on_each('INSERT INTO t# VALUES (1, #), (3, #), (NULL, 0)');
SELECT compare();
SELECT k, count(*) FROM of_6 GROUP BY k ORDER BY k;
CALL on_each('UPDATE t# SET v = v + 10 WHERE k < 3');
SELECT compare();
CALL on_each('UPDATE t# SET k = k + 1; DELETE FROM t# WHERE k = 3; INSERT INTO t# VALUES (4, 0)');
SELECT compare();
CALL on_each('DELETE FROM t# WHERE v = 0; INSERT INTO t# VALUES (2, NULL)', '{1, 3, 4, 6}');
SELECT compare();
CALL on_each('UPDATE t# SET v = -v', '{5}');
SELECT compare();
CALL on_each('TRUNCATE t#; INSERT INTO t# VALUES (2, 7), (4, 7)', '{2, 3, 6}');
SELECT compare();
SELECT k, count(*) FROM of_6 GROUP BY k ORDER BY k;
CALL on_each('DELETE FROM t#');
SELECT compare();
DROP STREAM of_2, of_3, of_4, of_5, of_6;

-- Any condition
SET streamext.join_skip_index_check = on;
CREATE STREAM crossed AS SELECT t1.v, t2.v AS w FROM STREAMING t1 CROSS JOIN STREAMING t2;
CREATE STREAM ranged AS
SELECT t1.v, t2.v AS w FROM STREAMING t1 JOIN STREAMING t2 ON t1.k BETWEEN t2.k - 1 AND t2.k + 1;
CREATE STREAM either AS
SELECT t1.v, t2.v AS w FROM STREAMING t1 JOIN STREAMING t2 ON t1.k = t2.k OR t1.v = t2.v;
CREATE STREAM nulls_match AS
SELECT t1.v, t2.v AS w FROM STREAMING t1 JOIN STREAMING t2 ON t1.k IS NOT DISTINCT FROM t2.k;
CREATE STREAM alike AS SELECT * FROM STREAMING t1 NATURAL JOIN STREAMING t2;
CREATE STREAM counted AS SELECT count(*) FROM STREAMING t1, STREAMING t2;
RESET streamext.join_skip_index_check;
CALL on_each('INSERT INTO t# VALUES (1, 1), (#, 2), (4, #), (NULL, 3)', '{1, 2}');
SELECT compare();
CALL on_each('UPDATE t# SET k = k + #; DELETE FROM t# WHERE v = #', '{1, 2}');
SELECT compare();
TABLE counted;
DROP STREAM crossed, ranged, either, nulls_match, alike, counted;

-- Rows that never coexisted raise no error: here the old of one side with the new of the other
TRUNCATE t1, t2;
INSERT INTO t1 VALUES (1, 5);
INSERT INTO t2 VALUES (1, 3);
CREATE STREAM ratio AS SELECT 60 / (t1.v - t2.v) AS r FROM STREAMING t1 JOIN STREAMING t2 USING (k);
CREATE STREAM ratio_filter AS
SELECT k FROM STREAMING t1 JOIN STREAMING t2 USING (k) WHERE 60 / (t1.v - t2.v) > 0;
CREATE STREAM ratio_sum AS
SELECT sum(60 / (t1.v - t2.v)) FROM STREAMING t1 JOIN STREAMING t2 USING (k);
CREATE STREAM ratio_nested AS
SELECT r + 1 AS r
FROM (SELECT 60 / (t1.v - t2.v) AS r FROM STREAMING t1 JOIN STREAMING t2 USING (k)) inner_query;
BEGIN;
UPDATE t1 SET v = 3;
UPDATE t2 SET v = 5;
COMMIT;
SELECT compare();
TABLE ratio;
-- and here a row that came and went
BEGIN;
INSERT INTO t1 VALUES (1, 5);
UPDATE t1 SET v = 6 WHERE v = 5;
COMMIT;
SELECT compare();
-- A row without a partner is not evaluated either
CREATE STREAM inverse AS SELECT 60 / t1.v AS r FROM STREAMING t1 JOIN STREAMING t2 USING (k);
INSERT INTO t1 VALUES (9, 0);
SELECT compare();
BEGIN;
DELETE FROM t1 WHERE k = 9;
INSERT INTO t2 VALUES (9, 1);
COMMIT;
SELECT compare();
SELECT * FROM ratio ORDER BY r;

-- An input that is read as it was, under an equality with itself on both sides
CREATE TABLE chain (a int, b int);
CREATE INDEX ON chain (a);
CREATE INDEX ON chain (b);
INSERT INTO chain SELECT g, 2 * g FROM generate_series(1, 2000) g;
ANALYZE chain;
CREATE STREAM doubled AS
SELECT p.a FROM STREAMING chain p, STREAMING chain q, STREAMING chain r, STREAMING chain s
WHERE q.a = p.a AND r.a = q.a AND s.a = r.a AND s.b = s.a + r.a;
UPDATE chain SET b = 0 WHERE a = 7;
SELECT compare('doubled');

-- Enough changes to be sorted before they probe a large table, with NULL and repeated keys
CREATE TABLE wide (id int PRIMARY KEY, zone int);
INSERT INTO wide SELECT g, g % 7 FROM generate_series(1, 40000) g;
CREATE TABLE visits (note text, id int, v numeric);
CREATE INDEX ON visits (id);
ANALYZE wide;
CREATE STREAM zones AS
SELECT zone, count(*), sum(v), max(note) FROM STREAMING visits JOIN STREAMING wide USING (id)
GROUP BY zone;
INSERT INTO visits SELECT 'n' || g, nullif(g * 7919 % 211, 0) * 150, g FROM generate_series(1, 400) g;
SELECT compare('zones');
UPDATE visits SET id = 40000 - id, v = nullif(v, 7) WHERE v < 300;
SELECT compare('zones');

-- Rows come with their parents, and for earlier parents; then a key stops telling parents apart.
CREATE TABLE invoice (year int, code varchar(9), PRIMARY KEY (code, year));
CREATE TABLE line (year int, code varchar(9), amount int);
CREATE INDEX ON line (code, year);
CREATE STREAM invoiced AS
    SELECT * FROM STREAMING invoice JOIN STREAMING line USING (year, code);
CREATE STREAM invoiced_twice AS
    SELECT a.*, b.year AS other FROM STREAMING invoice a JOIN STREAMING invoice b USING (code);
WITH parents AS (INSERT INTO invoice VALUES (1, 'a'), (2, 'b'))
INSERT INTO line VALUES (1, 'a', 10), (2, 'a', 20);
SELECT compare('invoiced%');
WITH parents AS (INSERT INTO invoice VALUES (2, 'a')), gone AS (DELETE FROM line WHERE amount = 20)
INSERT INTO line VALUES (1, 'a', 30), (2, 'a', 40), (2, 'b', 50);
SELECT compare('invoiced%');
ALTER TABLE invoice DROP CONSTRAINT invoice_pkey;
WITH parents AS (INSERT INTO invoice VALUES (2, 'a'))
INSERT INTO line VALUES (2, 'a', 60);
SELECT compare('invoiced%');

\i :tests/sql/include/teardown.psql
