-- Rare combinations, most of which could give a wrong result without a sign.
\set topic corner_cases
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

-- An aggregate spills, and then frees memory by replacing a large minimum.
CREATE TABLE wide (k int, v text);
INSERT INTO wide VALUES (0, repeat('z', 300000));
INSERT INTO wide SELECT g, 'm' FROM generate_series(1, 5) g;
INSERT INTO wide VALUES (0, 'a');
INSERT INTO wide SELECT g, 'm' FROM generate_series(1, 5) g;
SET work_mem = '64kB';
CREATE STREAM lowest AS SELECT k, min(v), count(*) FROM STREAMING wide GROUP BY k;
RESET work_mem;
SELECT compare('lowest');

-- A volatile key is evaluated once, also if its type has several images of one value.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t SELECT g, g FROM generate_series(1, 300) g;
CREATE STREAM buckets AS SELECT floor(random() * 3) AS k, count(*) FROM STREAMING t GROUP BY 1;
SELECT array_agg(k ORDER BY k), sum(count) FROM buckets;

-- The creating transaction can wait for its stream, and a BEFORE trigger can lock its own rows.
CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN coalesce(NEW, OLD); END';
BEGIN;
CREATE STREAM own AS SELECT id, v FROM STREAMING t WHERE id <= 2;
CREATE TRIGGER look BEFORE UPDATE OR DELETE ON own FOR EACH ROW EXECUTE FUNCTION look();
UPDATE t SET v = 10 WHERE id <= 2;
CALL sync('own');
UPDATE t SET v = 20 WHERE id = 1;
DELETE FROM t WHERE id = 2;
CALL sync('own');
TABLE own;
COMMIT;

-- A key is protected also if it reaches the stage that relies on it through another.
CREATE TABLE keyed (id int PRIMARY KEY, v int);
CREATE VIEW fenced WITH (security_barrier) AS SELECT * FROM keyed;
CREATE STREAM drawn AS SELECT id, v, random() FROM STREAMING fenced;
SELECT outcome('ALTER TABLE keyed DROP CONSTRAINT keyed_pkey');

-- Grouping by a lookup's key gives one row for it, even after the lookup has changed.
CREATE TABLE names (id int PRIMARY KEY, name text);
INSERT INTO names VALUES (1, 'first');
CREATE STREAM named AS
    SELECT n.id, n.name, count(*) FROM STREAMING keyed k JOIN names n ON n.id = k.v GROUP BY n.id;
INSERT INTO keyed VALUES (1, 1);
CALL sync('named');
UPDATE names SET name = 'second';
INSERT INTO keyed VALUES (2, 1);
CALL sync('named');
TABLE named;

-- A row can be retracted after a domain that it was cast to has become stricter.
CREATE DOMAIN amount AS int;
CREATE TABLE signed (i int);
INSERT INTO signed VALUES (-1), (1);
CREATE STREAM amounts AS SELECT i::amount::int FROM STREAMING signed;
ALTER DOMAIN amount ADD CHECK (VALUE > 0);
DELETE FROM signed WHERE i < 0;
SELECT compare('amounts');

-- What would vanish with the session, cannot be stored, or would not advance with its stream.
CREATE TEMPORARY VIEW fleeting AS SELECT * FROM t;
CREATE FUNCTION pg_temp.twice(i int) RETURNS int IMMUTABLE RETURN i * 2;
CREATE STREAM ranged AS (SELECT id FROM STREAMING keyed)
    PARTITION BY RANGE (id) (START (0) END (10) EVERY (10));
SELECT regexp_replace(outcome('CREATE STREAM refused AS ' || query), 'pg_temp\w*\.', '') FROM (VALUES
    ('SELECT id FROM STREAMING fleeting'),
    ('SELECT pg_temp.twice(id) FROM STREAMING t'),
    ('SELECT count(*) FROM STREAMING t GROUP BY ROW(id, v)'),
    ('SELECT id FROM STREAMING ranged_1_prt_1')) queries (query);

-- Another role's stream never runs in this session, where its messages would be shown.
CREATE ROLE regress_onlooker;
CREATE STREAM above AS SELECT id FROM STREAMING keyed;
CREATE STREAM below AS SELECT id, pg_backend_pid() AS pid FROM STREAMING above;
GRANT SELECT, TRIGGER ON above TO regress_onlooker;
GRANT CREATE ON SCHEMA corner_cases TO regress_onlooker;
BEGIN;
INSERT INTO keyed VALUES (3, 1);
SET LOCAL ROLE regress_onlooker;
CREATE STREAM beside AS SELECT id FROM STREAMING above;
SELECT outcome($$SELECT streamext.sync('beside')$$);
COMMIT;
SELECT compare('beside');
CALL sync('below');
SELECT pid = pg_backend_pid() AS ran_here FROM below WHERE id = 3;

-- Vacuum never truncates a log or its TOAST table, which would make writers wait.
SELECT bool_and('vacuum_truncate=false' = ANY (l.reloptions))
    AND bool_and(coalesce('vacuum_truncate=false' = ANY (t.reloptions), false)) AS never_truncated
FROM pg_class l JOIN pg_class t ON t.oid = l.reltoastrelid
WHERE l.relnamespace = 'streamext_internal'::regnamespace AND l.relname LIKE 'log\_%';

DROP OWNED BY regress_onlooker;
DROP ROLE regress_onlooker;
\i :tests/sql/include/teardown.psql
