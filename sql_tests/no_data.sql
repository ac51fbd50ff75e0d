-- WITH NO DATA: rows present at creation never count.
\set topic no_data
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- On an empty table it is the same as WITH DATA
CREATE TABLE empty (k text, v int);
CREATE STREAM of_empty AS (SELECT k, sum(v), min(v) FROM STREAMING empty GROUP BY k WITH NO DATA);
INSERT INTO empty VALUES ('a', 1), ('a', 1), ('a', 2), ('b', 3);
CALL sync();
DELETE FROM empty WHERE v = 1;
UPDATE empty SET v = 4 WHERE k = 'b';
CALL sync();
SELECT * FROM of_empty ORDER BY k;

-- With a key
CREATE TABLE keyed (id int PRIMARY KEY, v int, unread text);
INSERT INTO keyed VALUES (1, 10), (2, 20), (3, 30), (4, 40), (5, 50);
CREATE STREAM keyed_rows AS (SELECT id, v FROM STREAMING keyed WITH NO DATA);
CREATE STREAM keyed_totals AS (SELECT count(*), sum(v), min(v) FROM STREAMING keyed WITH NO DATA);
TABLE keyed_rows;
TABLE keyed_totals;
-- Deleting an old row changes nothing, though a counted row has its value
INSERT INTO keyed VALUES (6, 10);
CALL sync();
DELETE FROM keyed WHERE id = 1;
-- An old row enters only when a column that the stream reads changes
UPDATE keyed SET unread = 'x' WHERE id = 2;
UPDATE keyed SET v = v WHERE id = 2;
UPDATE keyed SET v = 31 WHERE id = 3;
CALL sync();
SELECT * FROM keyed_rows ORDER BY id;
TABLE keyed_totals;
-- Which other streams exist makes no difference
CREATE STREAM other_reader AS SELECT id, unread FROM STREAMING UPDATE keyed;
UPDATE keyed SET unread = 'y';
CALL sync();
SELECT * FROM keyed_rows ORDER BY id;
-- An old row that changes and changes back has entered, as has one deleted and inserted again
BEGIN;
UPDATE keyed SET v = 41 WHERE id = 4;
UPDATE keyed SET v = 40 WHERE id = 4;
DELETE FROM keyed WHERE id = 5;
INSERT INTO keyed VALUES (5, 50);
DELETE FROM keyed WHERE id = 6;
COMMIT;
CALL sync();
SELECT * FROM keyed_rows ORDER BY id;
TABLE keyed_totals;
TRUNCATE keyed;
CALL sync();
TABLE keyed_rows;
TABLE keyed_totals;

-- Without a key, a delete retracts an equal counted row if there is one
CREATE TABLE keyless (v int, unread text);
INSERT INTO keyless VALUES (1, 'old'), (2, 'old'), (3, 'old'), (NULL, 'old');
CREATE STREAM keyless_rows AS (SELECT v FROM STREAMING keyless WITH NO DATA);
CREATE STREAM keyless_totals AS (SELECT count(*), sum(v) FROM STREAMING keyless WITH NO DATA);
DELETE FROM keyless WHERE v = 1;
INSERT INTO keyless VALUES (2, 'new'), (2, 'new'), (NULL, 'new');
UPDATE keyless SET v = 4 WHERE v = 3;
CALL sync();
SELECT * FROM keyless_rows ORDER BY v;
DELETE FROM keyless WHERE unread = 'old' AND v = 2;
DELETE FROM keyless WHERE v IS NULL;
CALL sync();
SELECT * FROM keyless_rows ORDER BY v;
TABLE keyless_totals;
-- More deletes than counted rows leave no debt
DELETE FROM keyless;
CALL sync();
INSERT INTO keyless VALUES (2), (1);
CALL sync();
TABLE keyless_totals;

-- In a join, old rows match nothing
CREATE TABLE a (id int PRIMARY KEY, v int);
CREATE TABLE b (id int, w int);
CREATE INDEX ON b (id);
INSERT INTO a VALUES (1, 10), (3, 30);
INSERT INTO b VALUES (2, 200), (3, 300);
CREATE STREAM joined AS (SELECT * FROM STREAMING a JOIN STREAMING b USING (id) WITH NO DATA);
INSERT INTO a VALUES (2, 20), (4, 40);
INSERT INTO b VALUES (1, 100), (4, 400);
CALL sync();
TABLE joined;
UPDATE a SET v = 11 WHERE id = 1;
DELETE FROM b WHERE id IN (3, 4);
CALL sync();
TABLE joined;

-- REFRESH needs FORCE, and then every present row counts
REFRESH STREAM joined;
REFRESH STREAM joined FORCE;
SELECT * FROM joined ORDER BY id;
DELETE FROM b WHERE id = 2;
INSERT INTO b VALUES (3, 301);
SELECT differences('joined', 'SELECT * FROM a JOIN b USING (id)');

-- The key that a stream relies on cannot go
SELECT outcome('ALTER TABLE a DROP CONSTRAINT a_pkey');

\i :tests/sql/include/teardown.psql
