-- Settings that change results are fixed when a stream is created.
\set topic settings
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int, at timestamptz, span interval, f float8, bytes bytea, written text);
CREATE SCHEMA first;
CREATE SCHEMA second;
CREATE FUNCTION first.label() RETURNS text LANGUAGE sql IMMUTABLE RETURN 'first';
CREATE FUNCTION second.label() RETURNS text LANGUAGE sql IMMUTABLE RETURN 'second';
CREATE FUNCTION late_label(int) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN label();
END $$;

SET timezone = 'Asia/Tokyo';
SET datestyle = 'German, DMY';
SET intervalstyle = 'iso_8601';
SET extra_float_digits = -12;
SET bytea_output = 'escape';
SET search_path = settings, first, helpers;
CREATE STREAM rendered AS
SELECT id, at::text, span::text, f::text, bytes::text, written::date, late_label(id)
FROM STREAMING t;
CREATE STREAM daily AS SELECT at::date AS day, count(*) FROM STREAMING t GROUP BY 1;
CREATE STREAM since AS SELECT id FROM STREAMING t WHERE at >= '02.01.2024';

SET timezone = 'America/Los_Angeles';
SET datestyle = 'ISO, MDY';
SET intervalstyle = 'postgres';
RESET extra_float_digits;
RESET bytea_output;
SET search_path = settings, second, helpers;
-- Connected streams, which share a batch, each keep their own
CREATE STREAM daily_here AS SELECT at::date AS day, count(*) FROM STREAMING t GROUP BY 1;

INSERT INTO t VALUES (1, '2024-01-01 16:00 UTC', '1 day 2 hours', pi(), 'ab', '03/04/2024'),
    (2, '2024-01-01 14:00 UTC', NULL, NULL, NULL, NULL);
CALL sync();
SELECT * FROM rendered ORDER BY id;
SELECT * FROM daily ORDER BY day;
TABLE daily_here;
TABLE since;

-- verify and REFRESH use them too, and leave the session's alone
SELECT streamext.verify('daily') AS daily, streamext.verify('since') AS since;
CREATE TABLE rendered_before AS TABLE rendered;
BEGIN;
REFRESH STREAM rendered;
REFRESH STREAM daily;
SELECT current_setting('timezone') AS timezone, current_setting('search_path') AS search_path;
COMMIT;
SELECT differences('rendered', 'TABLE rendered_before');
DELETE FROM t WHERE id = 1;
CALL sync();
SELECT id FROM rendered;
TABLE daily;

-- Names are bound at creation, whatever a writer or a later schema has under them
CREATE TABLE names (id int, name text);
INSERT INTO names VALUES (3, 'bound');
CREATE STREAM bound AS SELECT name, label() FROM STREAMING t JOIN names USING (id);
CREATE FUNCTION settings.label() RETURNS text LANGUAGE sql IMMUTABLE RETURN 'newcomer';
CREATE TABLE first.names AS SELECT 3 AS id, 'impostor' AS name;
CREATE TABLE first.bound (name text, label text);
SET search_path = first, settings, helpers;
INSERT INTO t (id) VALUES (3);
CALL sync();
TABLE settings.bound;
TABLE first.bound;
SET search_path = settings, helpers;
DROP SCHEMA first, second CASCADE;

\i :tests/sql/include/teardown.psql
