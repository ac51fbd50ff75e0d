-- Names of streams and their columns, and queries of unusual form.
\set topic names
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE "Mixed Case" ("Id" int, "the ""value""" text, "select" int);
INSERT INTO "Mixed Case" VALUES (1, 'x', 5), (2, 'x', 6);

CREATE STREAM "My Stream" ("The Key", "Total.Sum") AS (
    SELECT "the ""value""", sum("select") FROM STREAMING "Mixed Case" "M c" WHERE "M c"."Id" > 0
    GROUP BY 1
) DISTRIBUTED BY ("The Key") ORDER BY "Total.Sum";
CREATE STREAM "my stream" AS SELECT * FROM STREAMING names."Mixed Case";
CREATE STREAM "größe;--" AS SELECT max("Id") AS "höchste" FROM STREAMING "Mixed Case";

-- Two names of 63 bytes that differ in the last
CREATE STREAM a_stream_name_that_is_just_as_long_as_any_name_can_ever_be_no_1 AS (
    SELECT "Id", min("select") FROM STREAMING "Mixed Case" GROUP BY 1
) ORDER BY min;
CREATE STREAM a_stream_name_that_is_just_as_long_as_any_name_can_ever_be_no_2 AS (
    SELECT "Id", max(-"select") FROM STREAMING "Mixed Case" GROUP BY 1
) ORDER BY max;

-- Fewer names than columns, as for a view; a name given twice in the query; no columns at all
CREATE STREAM few (a) AS SELECT "Id", "select" FROM STREAMING "Mixed Case";
CREATE STREAM twice (a, b) AS SELECT "Id", "Id" FROM STREAMING "Mixed Case";
CREATE STREAM aliased AS SELECT x, z FROM STREAMING "Mixed Case" AS m (x, y, z);
CREATE STREAM no_columns AS SELECT FROM STREAMING "Mixed Case";
CREATE STREAM constants AS SELECT 'text' AS t, NULL AS n FROM STREAMING "Mixed Case";

-- Names that an implementation might want for itself
CREATE TABLE bookkeeping (weight int, count int, hash int, key int, delta int);
CREATE STREAM bookkeeping_totals AS
SELECT key, hash, count(count), sum(weight) AS weight, min(delta) AS delta
FROM STREAMING bookkeeping GROUP BY key, hash;

INSERT INTO "Mixed Case" VALUES (3, 'y', 7), (4, 'y', 8);
UPDATE "Mixed Case" SET "select" = 0 WHERE "Id" = 1;
INSERT INTO bookkeeping VALUES (-1, 2, 3, 4, 5), (7, NULL, 3, 4, 1);
SELECT compare();
DELETE FROM "Mixed Case" WHERE "Id" = 4;
DELETE FROM bookkeeping WHERE weight = 7;
SELECT compare();
SELECT * FROM "My Stream" ORDER BY 1;
SELECT * FROM few ORDER BY 1;
SELECT count(*) FROM no_columns;

-- A stream's columns can be renamed
ALTER TABLE "My Stream" RENAME "The Key" TO k;
SELECT distributed_by, order_by FROM streamext.streams WHERE stream = '"My Stream"'::regclass;
DELETE FROM "Mixed Case" WHERE "Id" = 2;
SELECT compare();

\i :tests/sql/include/teardown.psql
