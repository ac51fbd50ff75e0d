-- A stream that names a fixed setting is recomputable, and is rebuilt with the recorded value.
\set topic settings_rebuild
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, tenant text, v int);
INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 20);
CREATE FUNCTION scaled(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 2;
SET app.tenant = 'a';
CREATE STREAM fixed AS
    SELECT id, scaled(v), current_setting('app.unset', true) AS unset, current_setting('TimeZone') AS zone
    FROM STREAMING t WHERE tenant = current_setting('app.tenant');

SET app.tenant = 'b';
SET app.unset = 'set';
CREATE OR REPLACE FUNCTION scaled(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 * 3;
CALL sync();
TABLE fixed;
SELECT streamext.verify('fixed');

-- A computed name is not fixed, nor is a setting that only the server can change.
CREATE STREAM computed AS SELECT id, current_setting('app.' || tenant, true) FROM STREAMING t;
CREATE STREAM of_server AS SELECT id, current_setting('max_wal_size') FROM STREAMING t;
SELECT outcome($$SELECT streamext.verify('computed')$$);
SELECT outcome($$SELECT streamext.verify('of_server')$$);

\i :tests/sql/include/teardown.psql
