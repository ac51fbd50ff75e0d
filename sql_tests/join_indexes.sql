-- A join of STREAMING tables needs indexes on its columns.
\set topic join_indexes
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE a (id int, x int, name text);
CREATE TABLE "B b" ("Id" int, y int, name text);
\set joined 'SELECT x, y FROM STREAMING a JOIN STREAMING "B b" b ON a.id = b."Id"'

-- Each hint is a statement that gets further
CREATE STREAM s AS :joined;
CREATE INDEX ON join_indexes.a (id);
CREATE STREAM s AS :joined;

-- Indexes that cannot find the matches do not count
CREATE INDEX ON "B b" (y, "Id");
CREATE INDEX ON "B b" ("Id") WHERE y > 0;
CREATE INDEX ON "B b" (y) INCLUDE ("Id");
SELECT outcome('CREATE STREAM s AS ' || :'joined');

-- Either setting skips the check
SET streamext.join_skip_index_check = on;
CREATE STREAM skipped AS :joined;
RESET streamext.join_skip_index_check;
SET mxstream.domino_join_skip_index_check = on;
CREATE STREAM skipped_too AS :joined;
RESET mxstream.domino_join_skip_index_check;
SELECT outcome('CREATE STREAM s AS ' || :'joined');

CREATE INDEX ON "B b" ("Id", y);
CREATE STREAM s AS :joined;

-- The check sees through WHERE, subqueries and views, and covers self-joins
CREATE VIEW by_name AS SELECT x, y FROM a JOIN "B b" USING (name);
SELECT outcome('CREATE STREAM refused AS ' || query) FROM unnest(ARRAY[
    'SELECT x, y FROM STREAMING a, STREAMING "B b" b WHERE a.name = b.name',
    'SELECT y FROM (SELECT name FROM STREAMING a) a JOIN STREAMING "B b" USING (name)',
    'SELECT * FROM STREAMING by_name',
    'SELECT a.id FROM STREAMING a JOIN STREAMING a other ON other.x = a.id'
]) query;

-- An index on the join's expression counts, as does a hash index; a lookup needs none
CREATE INDEX ON a (lower(name));
CREATE INDEX ON "B b" USING hash (name);
CREATE STREAM by_expression AS
SELECT x, y FROM STREAMING a JOIN STREAMING "B b" b ON lower(a.name) = b.name;
CREATE STREAM looked_up AS SELECT x, y FROM STREAMING a JOIN "B b" USING (name);
DROP STREAM looked_up;

-- A stream gets the index that it needs by itself
CREATE STREAM copy_of_a AS SELECT x, name FROM STREAMING a;
CREATE STREAM on_stream AS SELECT a.name FROM STREAMING copy_of_a a JOIN STREAMING "B b" ON y = x;
SELECT count(*) FROM pg_indexes WHERE tablename = 'copy_of_a' AND indexdef LIKE '%btree (x)';

INSERT INTO a VALUES (1, 10, 'N'), (2, 20, 'm');
INSERT INTO "B b" VALUES (1, 20, 'n'), (1, 30, 'm');
SELECT compare();

-- Without its indexes a join is slower, but right
DROP INDEX a_id_idx, a_lower_idx;
UPDATE "B b" SET "Id" = 2, y = y - 10;
SELECT compare();
SELECT * FROM s ORDER BY y;

\i :tests/sql/include/teardown.psql
