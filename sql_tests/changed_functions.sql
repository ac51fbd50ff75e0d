-- What becomes of a stream when a function, operator or aggregate that it uses is changed.
\set topic changed_functions
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k int, v int);
INSERT INTO t VALUES (1, 1, 100), (2, 1, 100), (3, 2, 200);
CREATE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 19 / 100;

-- A recomputable stream is rebuilt, and the streams below get the difference.
CREATE STREAM total AS SELECT k, count(*), sum(vat(v)) FROM STREAMING t GROUP BY k;
CREATE STREAM below AS SELECT sum(sum) FROM STREAMING total;
CREATE STREAM unrelated AS SELECT sum(v) FROM STREAMING t;
BEGIN;
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 50 / 100;
DELETE FROM t WHERE id = 1;
TABLE stopped;
SELECT * FROM total ORDER BY k;
COMMIT;
SELECT compare();
SELECT * FROM total ORDER BY k;
TABLE stopped;

-- Nothing happens for the same definition, for what cannot affect a result, or after a rollback.
BEGIN;
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE
    RETURN   $1 * 50 / 100;
ALTER FUNCTION vat COST 5 PARALLEL SAFE;
COMMENT ON FUNCTION vat IS 'tax';
GRANT EXECUTE ON FUNCTION vat TO PUBLIC;
CREATE FUNCTION vat(text) RETURNS int LANGUAGE sql RETURN 0;
DROP FUNCTION vat(text);
SAVEPOINT attempt;
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 0;
ROLLBACK TO attempt;
TABLE stopped;
COMMIT;

-- The transaction that changes a function can wait for the rebuild.
BEGIN;
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 / 10;
INSERT INTO t VALUES (4, 2, 400);
CALL sync('below');
TABLE below;
TABLE stopped;
COMMIT;

-- A paused stream is rebuilt when it is resumed.
ALTER STREAM total PAUSE;
DO $$ BEGIN
    CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 / 20;
END $$;
CALL sync('unrelated');
TABLE stopped;
ALTER STREAM total RESUME;
SELECT compare();

-- A rebuild that fails leaves the old rows, and is tried again.
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 1000 / ($1 - 400);
SELECT outcome('CALL sync(''total'')');
TABLE stopped;
TABLE below;
DELETE FROM t WHERE id = 4;
SELECT compare();
DROP STREAM below, total, unrelated;

-- The function may be reached through a view, an operator, an aggregate, a default or a body.
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 / 2;
CREATE VIEW taxed AS SELECT id, vat(v) FROM t;
CREATE OPERATOR # (RIGHTARG = int, FUNCTION = vat);
CREATE FUNCTION add_vat(int, int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 + vat($2);
CREATE AGGREGATE sum_vat(int) (SFUNC = add_vat, STYPE = int, INITCOND = 0);
CREATE FUNCTION by_default(a int, b int = vat(100)) RETURNS int LANGUAGE sql IMMUTABLE RETURN a + b;
CREATE FUNCTION in_text(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT VAT ($1)';
CREATE FUNCTION in_plpgsql(int) RETURNS int LANGUAGE plpgsql IMMUTABLE SET search_path = ''
    AS 'BEGIN RETURN changed_functions."in_text"($1); END';
ALTER FUNCTION in_text SET search_path = changed_functions;
CREATE STREAM via_view AS SELECT sum(vat) FROM STREAMING taxed;
CREATE STREAM via_operator AS SELECT sum(# v) FROM STREAMING t;
CREATE STREAM via_aggregate AS SELECT k, sum_vat(v) FROM STREAMING t GROUP BY k;
CREATE STREAM via_default AS SELECT sum(by_default(v)) FROM STREAMING t;
CREATE STREAM via_bodies AS SELECT sum(in_plpgsql(v)) FROM STREAMING t;
BEGIN;
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 / 4;
TABLE stopped;
COMMIT;
DELETE FROM t WHERE id = 2;
SELECT compare();

BEGIN;
CREATE OR REPLACE AGGREGATE sum_vat(int) (SFUNC = add_vat, STYPE = int, INITCOND = 1000);
ALTER FUNCTION in_text STRICT;
TABLE stopped;
COMMIT;
SELECT compare();

-- A name in a body may come to mean another function.
BEGIN;
ALTER FUNCTION in_text RENAME TO retired;
CREATE FUNCTION in_text(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN -$1;
TABLE stopped;
COMMIT;
INSERT INTO t VALUES (1, 1, 100), (2, 1, 100);
SELECT compare();
DROP STREAM via_view, via_operator, via_aggregate, via_default, via_bodies;

-- A stream that applies the function once to each row goes on, and keeps its past results.
CREATE TABLE rate (k int PRIMARY KEY, factor int);
INSERT INTO rate VALUES (1, 1), (2, 1);
CREATE STREAM events AS SELECT sum(vat(v)) FROM STREAMING INSERT t;
CREATE STREAM looked_up AS SELECT id, vat(v) * factor AS due FROM STREAMING t JOIN rate USING (k);
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1;
INSERT INTO t VALUES (4, 2, 400);
DELETE FROM t WHERE id = 1;
CALL sync();
TABLE events;
SELECT * FROM looked_up ORDER BY id;
DROP STREAM events, looked_up;

-- If it would retract with the new definition, a stream with history refuses the change.
CREATE STREAM history AS SELECT k, vat(sum(v)::int) FROM STREAMING INSERT t GROUP BY k;
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 0;
\echo :LAST_ERROR_SQLSTATE
SELECT vat(7);
DROP STREAM history;

-- So does one below retention, before anything has expired.
CREATE TABLE readings (at timestamptz, v int);
CREATE STREAM recent AS (SELECT at, v FROM STREAMING readings)
    WITH (retention = '1 day', time_column = at);
CREATE STREAM rollup AS SELECT sum(vat(v)) FROM STREAMING recent;
SELECT outcome('ALTER FUNCTION vat STRICT');
SELECT outcome('REFRESH STREAM rollup');
DROP STREAM rollup, recent;

-- Any other is broken.
CREATE STREAM mixed AS
    SELECT k, total * factor AS due
    FROM (SELECT k, sum(vat(v)) AS total FROM STREAMING t GROUP BY k) sums JOIN rate USING (k);
CREATE OR REPLACE FUNCTION vat(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 2;
TABLE stopped;
REFRESH STREAM mixed;
SELECT compare(verify => false);
DROP STREAM mixed;

-- A volatility label alone changes no result, whichever way it goes.
CREATE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN n * 2; END';
CREATE FUNCTION g(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n * 2; END';
CREATE STREAM was_volatile AS SELECT k, count(*), sum(f(v)) FROM STREAMING t GROUP BY k;
CREATE STREAM was_immutable AS SELECT k, sum(g(v)) FROM STREAMING t GROUP BY k;
CREATE STREAM rows_immutable AS SELECT id, g(v) FROM STREAMING t;
CREATE TABLE u (id int PRIMARY KEY, v int);
CREATE STREAM kept_immutable AS SELECT sum(g(v)) FROM STREAMING u WITH NO DATA;
INSERT INTO u VALUES (1, 1), (2, 2);
CALL sync();
ALTER FUNCTION f IMMUTABLE;
ALTER FUNCTION g STABLE;
INSERT INTO t VALUES (5, 1, 10), (6, 1, 5);
DELETE FROM u WHERE id = 1;
SELECT compare(verify => false);

-- The kept label also serves the plan that sets bad rows aside.
CREATE FUNCTION h(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 10 / n; END';
CREATE TABLE w (v int);
CREATE STREAM skipping AS (SELECT sum(h(v)) FROM STREAMING w WITH NO DATA) WITH (on_error = 'skip');
ALTER FUNCTION h VOLATILE;
INSERT INTO w VALUES (0), (2);
CALL sync();
TABLE skipping;
DROP STREAM skipping;

-- The label that a stream was built for outlasts a rename.
ALTER FUNCTION f RENAME TO f2;
ALTER FUNCTION g RENAME TO g2;
DELETE FROM t WHERE id = 5;
DELETE FROM u;
SELECT compare(verify => false);
CREATE OR REPLACE FUNCTION f2(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN n * 2; END';
DELETE FROM t WHERE id IN (2, 6);
SELECT compare(verify => false);
TABLE stopped;

\i :tests/sql/include/teardown.psql
