-- What becomes of a stream when a name in a function's body comes to mean something else.
\set topic changed_names
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10), (2, 20), (3, 30);

-- A function without a search_path of its own runs under its caller's.
CREATE SCHEMA library;
CREATE FUNCTION library.leaf(v int) RETURNS int LANGUAGE sql IMMUTABLE RETURN v;
CREATE FUNCTION library.middle(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN leaf /* of the caller */ (v); END';
CREATE FUNCTION entry(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE SET search_path = library
    AS 'BEGIN RETURN middle(v); END';
CREATE STREAM s AS SELECT sum(entry(v)) FROM STREAMING t;
CREATE OR REPLACE FUNCTION library.leaf(v int) RETURNS int LANGUAGE sql IMMUTABLE RETURN v * 2;
SELECT compare();
TABLE s;
DROP STREAM s;
DROP FUNCTION library.leaf, library.middle;
DROP SCHEMA library;

-- A process that has planned a call does not go on with the function that had the name.
CREATE FUNCTION leaf(bigint) RETURNS int LANGUAGE sql IMMUTABLE RETURN 1;
CREATE FUNCTION caller(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN leaf(v); END';
CREATE STREAM s AS SELECT sum(caller(v)) FROM STREAMING t;
INSERT INTO t VALUES (4, 40);
SELECT compare();
CREATE FUNCTION leaf(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 2;
SELECT compare();
TABLE s;
DROP STREAM s;

-- A name may mean nothing for a while, as when a function is dropped and created again.
DROP FUNCTION leaf(bigint);
CREATE FUNCTION inlined(v int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT leaf(v)';
CREATE STREAM s AS SELECT sum(inlined(v) + caller(0)) FROM STREAMING t;
DROP FUNCTION leaf(int);
SELECT await_state('s', 'failing');
CREATE FUNCTION leaf(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 3;
SELECT compare();
TABLE s;
DROP STREAM s;

-- Operators
CREATE OPERATOR <-> (LEFTARG = int, RIGHTARG = int, FUNCTION = int4pl);
CREATE FUNCTION shifted(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN v<->-1; END';
CREATE STREAM s AS SELECT sum(shifted(v)) FROM STREAMING t;
BEGIN;
DROP OPERATOR <-> (int, int);
CREATE OPERATOR <-> (LEFTARG = int, RIGHTARG = int, FUNCTION = int4mul);
COMMIT;
SELECT compare();
TABLE s;

-- Nothing happens for an operator on a type that the stream never meets, nor for a table.
BEGIN;
CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION distance(mood, mood) RETURNS int LANGUAGE sql IMMUTABLE RETURN 0;
CREATE OPERATOR <-> (LEFTARG = mood, RIGHTARG = mood, FUNCTION = distance);
CREATE TABLE v ();
DROP TABLE v;
TABLE stopped;
COMMIT;
DROP STREAM s;

-- Types
CREATE DOMAIN price AS numeric(10, 0);
CREATE DOMAIN exact_price AS numeric(10, 2);
CREATE FUNCTION third(v int) RETURNS numeric LANGUAGE sql IMMUTABLE AS 'SELECT (v / 3.0)::price';
CREATE STREAM s AS SELECT sum(third(v)) FROM STREAMING t;
BEGIN;
ALTER DOMAIN price RENAME TO rough_price;
ALTER DOMAIN exact_price RENAME TO price;
COMMIT;
SELECT compare();
TABLE s;
DROP STREAM s;

-- A body applies a cast without naming its function.
CREATE TABLE diary AS SELECT 'calm'::mood AS m;
CREATE FUNCTION weight(mood) RETURNS int LANGUAGE sql IMMUTABLE RETURN 1;
CREATE CAST (mood AS int) WITH FUNCTION weight;
CREATE FUNCTION score(m mood) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN m::int; END';
CREATE STREAM s AS SELECT sum(score(m)) FROM STREAMING diary;
CREATE OR REPLACE FUNCTION weight(mood) RETURNS int LANGUAGE sql IMMUTABLE RETURN 2;
SELECT compare();
CREATE FUNCTION other_weight(mood) RETURNS int LANGUAGE sql IMMUTABLE RETURN 3;
BEGIN;
DROP CAST (mood AS int);
CREATE CAST (mood AS int) WITH FUNCTION other_weight;
COMMIT;
SELECT compare();
TABLE s;
DROP STREAM s;

-- Text search configurations
CREATE TEXT SEARCH CONFIGURATION lingo (COPY = simple);
CREATE FUNCTION terms(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS $$BEGIN RETURN length(to_tsvector('lingo', 'the ' || v)); END$$;
CREATE STREAM s AS SELECT sum(terms(v)) FROM STREAMING t;
BEGIN;
DROP TEXT SEARCH CONFIGURATION lingo;
CREATE TEXT SEARCH CONFIGURATION lingo (COPY = english);
COMMIT;
SELECT compare();
TABLE s;

\i :tests/sql/include/teardown.psql
