-- Messages about dependencies name the stream, and never its internal relations.
\set topic dependency_errors
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE ROLE regress_dependent;
GRANT CREATE ON SCHEMA dependency_errors TO regress_dependent;
SET ROLE regress_dependent;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, b int);
CREATE DOMAIN positive AS int;
CREATE COLLATION plain FROM "C";
CREATE TYPE row_of AS (v int);
CREATE TABLE typed OF row_of;
CREATE TABLE t (id int PRIMARY KEY, v int, label text);
CREATE STREAM s AS (
SELECT count(DISTINCT label::mood) AS moods, count(DISTINCT ROW(v, v)::pair) AS pairs,
    count(DISTINCT ARRAY[v::positive]) AS arrays, count(DISTINCT label COLLATE plain) AS labels,
    count(DISTINCT t) AS whole
FROM STREAMING t)
WITH (keep_changes = '1 day');
CREATE STREAM drawn AS SELECT v, random() FROM STREAMING t;
CREATE STREAM of_typed AS SELECT v FROM STREAMING typed;
RESET ROLE;
RESET client_min_messages;

DROP TYPE mood;
DROP TYPE pair;
DROP COLLATION plain;
DROP TABLE t;
ALTER TABLE t DROP label;
ALTER TABLE t DROP CONSTRAINT t_pkey;
ALTER DOMAIN positive ADD CHECK (VALUE > 0);
ALTER TYPE row_of ALTER ATTRIBUTE v TYPE bigint CASCADE;
ALTER TABLE t ADD drawn float8 DEFAULT random();
DROP ROLE regress_dependent;
BEGIN; DROP TYPE mood CASCADE; ROLLBACK;
BEGIN; DROP COLLATION plain CASCADE; ROLLBACK;

-- Dropping the last index that serves a join gives a warning.
CREATE TABLE shop (id int PRIMARY KEY, name text);
CREATE TABLE sale (shop int, note text) PARTITION BY LIST (shop);
CREATE TABLE sale_one PARTITION OF sale FOR VALUES IN (1);
CREATE INDEX on_parent ON sale (shop);
CREATE INDEX on_leaf ON sale_one (shop, note);
CREATE INDEX unrelated ON sale (note);
CREATE INDEX on_lower ON shop (lower(name));
CREATE STREAM joined AS SELECT name FROM STREAMING sale JOIN STREAMING shop ON shop.id = sale.shop;
CREATE STREAM by_name AS SELECT id FROM STREAMING sale JOIN STREAMING shop ON lower(name) = note;
DROP INDEX on_parent;
DROP INDEX CONCURRENTLY on_leaf;
DROP INDEX on_lower;
ALTER TABLE shop DROP CONSTRAINT shop_pkey, ADD UNIQUE (id);
ALTER TABLE shop ALTER id TYPE bigint;
ALTER TABLE shop DROP CONSTRAINT shop_id_key;
DROP STREAM by_name;
DROP INDEX unrelated;
INSERT INTO shop VALUES (1, 'north');
INSERT INTO sale VALUES (1, 'x');
SELECT compare('joined');

\i :tests/sql/include/teardown.psql
DROP ROLE regress_dependent;
