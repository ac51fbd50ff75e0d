-- DDL on a source works as it does under a view.
\set topic source_ddl
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int, unused text, k text, v int);
INSERT INTO t VALUES (1, 'x', 'a', 10), (2, 'y', 'b', 20);
CREATE STREAM totals AS SELECT k, sum(v) FROM STREAMING t GROUP BY k;
CREATE STREAM ids AS SELECT id FROM STREAMING t;

-- Unused columns come and go, with changes pending
ALTER STREAM totals PAUSE;
INSERT INTO t VALUES (3, 'z', 'a', 30);
BEGIN;
UPDATE t SET v = 11 WHERE id = 1;
ALTER TABLE t DROP COLUMN unused;
DELETE FROM t WHERE id = 2;
ALTER TABLE t ADD COLUMN added int DEFAULT 7;
INSERT INTO t VALUES (4, 'c', 40, 8);
COMMIT;
ALTER STREAM totals RESUME;
SELECT compare();
SELECT * FROM totals ORDER BY k;

-- A new stream reads a column that the pending changes lack, and that old rows do not store
ALTER STREAM totals PAUSE;
UPDATE t SET v = v + 1 WHERE id = 4;
CREATE STREAM additions AS SELECT added, count(*) FROM STREAMING t GROUP BY added;
DELETE FROM t WHERE id = 3;
SELECT compare('additions');
-- and goes again; the column changes its type while they are still pending
DROP STREAM additions;
UPDATE t SET v = v + 1;
ALTER TABLE t ALTER added TYPE text USING repeat('x', added);
CREATE STREAM additions AS SELECT added, count(*) FROM STREAMING t GROUP BY added;
UPDATE t SET v = v + 1, added = 'same';
ALTER STREAM totals RESUME;
SELECT compare();

-- A column of a type that is dropped while changes that carry it are pending
CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TABLE t ADD COLUMN mood mood DEFAULT 'sad';
CREATE STREAM moods AS SELECT mood FROM STREAMING t;
ALTER STREAM totals PAUSE;
UPDATE t SET mood = 'glad', v = v + 1;
DROP TYPE mood CASCADE;
ALTER STREAM totals RESUME;
SELECT compare();

-- Rewrites are no changes
ALTER TABLE t ADD COLUMN drawn float8 DEFAULT random();
VACUUM FULL t;
CREATE INDEX t_id ON t (id);
CLUSTER t USING t_id;
DELETE FROM t WHERE id = 1;
SELECT compare();

-- Used columns are protected
SELECT outcome('ALTER TABLE t DROP COLUMN v');
SELECT outcome('DROP TABLE t');

-- A source stays a table whose changes can be captured
ALTER TABLE t SET UNLOGGED;
SELECT outcome('CREATE TABLE child () INHERITS (t)');
CREATE TABLE stranger (LIKE t);
ALTER TABLE stranger INHERIT t;

-- It may become a child or a partition itself
CREATE TABLE parent (id int, v int);
ALTER TABLE t INHERIT parent;
UPDATE parent SET v = 1;
SELECT compare();
TRUNCATE parent;
SELECT compare();
ALTER TABLE t NO INHERIT parent;
CREATE TABLE whole (LIKE t) PARTITION BY RANGE (id);
ALTER TABLE whole ATTACH PARTITION t FOR VALUES FROM (0) TO (100);
INSERT INTO whole VALUES (5, 'd', 50);
ALTER TABLE whole DETACH PARTITION t;
SELECT compare();

-- Renames follow
CREATE SCHEMA elsewhere;
ALTER TABLE t RENAME v TO amount;
ALTER TABLE t RENAME TO renamed;
ALTER TABLE renamed SET SCHEMA elsewhere;
CREATE TABLE t (id int, k text, v int);
INSERT INTO t VALUES (0, 'wrong table', 0);
INSERT INTO elsewhere.renamed VALUES (6, 'd', 60);
SELECT differences('totals', 'SELECT k, sum(amount) FROM elsewhere.renamed GROUP BY k');
REFRESH STREAM totals;
TABLE totals;
SELECT sources FROM streamext.streams WHERE stream = 'totals'::regclass;

-- CASCADE drops the streams that use the object, and no others
CREATE FUNCTION doubled(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 2;
CREATE STREAM doubles AS SELECT doubled(id) FROM STREAMING elsewhere.renamed;
CREATE STREAM looked_up AS SELECT t.k FROM STREAMING elsewhere.renamed JOIN t USING (id);
SELECT outcome('DROP FUNCTION doubled');
SET client_min_messages = warning;
DROP FUNCTION doubled CASCADE;
DROP TABLE t CASCADE;
ALTER TABLE elsewhere.renamed DROP COLUMN amount CASCADE;
RESET client_min_messages;
SELECT stream FROM streamext.streams ORDER BY stream::text;
SELECT to_regclass('doubles'), to_regclass('looked_up'), to_regclass('totals');
DELETE FROM elsewhere.renamed WHERE id = 5;
CALL sync();
TABLE ids;
SET client_min_messages = warning;
DROP SCHEMA elsewhere CASCADE;
RESET client_min_messages;
TABLE footprint;

-- A key is protected also if it reaches the stage that relies on it through another.
CREATE TABLE keyed (id int PRIMARY KEY, v int);
CREATE VIEW fenced WITH (security_barrier) AS SELECT * FROM keyed;
CREATE STREAM drawn AS SELECT id, v, random() FROM STREAMING fenced;
SELECT outcome('ALTER TABLE keyed DROP CONSTRAINT keyed_pkey');

\i :tests/sql/include/teardown.psql
