-- What becomes of streams when a collation's recorded version is refreshed.  It needs ICU.
\set topic changed_collations
\getenv tests PG_ABS_SRCDIR
\set first_database :DBNAME
CREATE DATABASE regress_old_library TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en';
\connect regress_old_library
\i :tests/sql/include/setup.psql

SET streamext.default_capture = 'trigger';
CREATE COLLATION words (provider = icu, locale = 'en');
CREATE COLLATION caseless (provider = icu, locale = 'en-u-ks-level2', deterministic = false);
CREATE TABLE t (id int PRIMARY KEY, w varchar(10) COLLATE words, c text COLLATE caseless, d text);
INSERT INTO t SELECT i, i, 'a', 'x' FROM generate_series(1, 12) i;
CREATE STREAM compared AS SELECT w, count(*) FROM STREAMING t WHERE w < '5' GROUP BY w;
CREATE INDEX ON compared (w);
CREATE STREAM ranked AS SELECT id, rank() OVER (ORDER BY w) FROM STREAMING t;
CREATE STREAM grouped AS SELECT w, count(*) FROM STREAMING t WHERE w <> '1' GROUP BY w;
CREATE STREAM folded AS SELECT c, count(*) FROM STREAMING t GROUP BY c;
CREATE STREAM shouted AS SELECT id, upper(d) FROM STREAMING t;
CREATE STREAM event_max AS SELECT max(w), count(*) FROM STREAMING INSERT t;
CREATE STREAM event_filter AS SELECT count(*) FROM STREAMING INSERT t WHERE w < '5';

-- Nothing happens while the version is the same.
BEGIN;
ALTER COLLATION words REFRESH VERSION;
TABLE stopped;
COMMIT;

-- Imitate a new library that sorts digits as numbers.  The catalog's column has had two names.
SELECT attname AS locale_column FROM pg_attribute
WHERE attrelid = 'pg_collation'::regclass AND attname IN ('colliculocale', 'colllocale') \gset
UPDATE pg_collation SET :"locale_column" = 'en-u-kn', collversion = '0' WHERE oid = 'words'::regcollation;

-- A process keeps the rules that it has loaded.  Renaming the database ends its workers.
\connect :first_database
ALTER DATABASE regress_old_library RENAME TO regress_new_library;
\connect regress_new_library
SET search_path = :"topic", helpers;
CREATE TABLE indexes_before AS
SELECT indrelid::regclass AS stream, indexrelid, pg_relation_filenode(indexrelid) AS file FROM pg_index;
CREATE VIEW reindexed AS
SELECT stream::text, pg_get_indexdef(indexrelid, 1, true) AS key FROM indexes_before
WHERE file <> pg_relation_filenode(indexrelid) ORDER BY 1, 2;

-- The NOTICE has the library's version in it.
SET client_min_messages = warning;
BEGIN;
ALTER COLLATION words REFRESH VERSION;
TABLE stopped;
COMMIT;
TABLE reindexed;
ALTER STREAM event_max RESUME FORCE;
SELECT compare('compared'), compare('ranked');
SELECT w FROM compared ORDER BY w;
INSERT INTO t VALUES (13, '40', 'A', 'y');
CALL sync();
TABLE event_max;
TABLE event_filter;

-- Grouping depends on a nondeterministic collation.
BEGIN;
UPDATE pg_collation SET collversion = '0' WHERE oid = 'caseless'::regcollation;
ALTER COLLATION caseless REFRESH VERSION;
TABLE stopped;
COMMIT;
SELECT stream FROM reindexed;
CALL sync();
SELECT streamext.verify('folded');

-- The default collation's version is the database's.
BEGIN;
ALTER DATABASE regress_new_library REFRESH COLLATION VERSION;
TABLE stopped;
UPDATE pg_database SET datcollversion = '0' WHERE datname = current_database();
ALTER DATABASE regress_new_library REFRESH COLLATION VERSION;
TABLE stopped;
COMMIT;
SELECT compare('shouted');

\i :tests/sql/include/teardown.psql
\connect :first_database
DROP DATABASE regress_new_library;
