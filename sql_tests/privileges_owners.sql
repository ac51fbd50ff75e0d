-- An ordinary role manages its own streams and no one else's.
\set topic privileges_owners
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE ROLE regress_ann;
CREATE ROLE regress_bob;
CREATE ROLE regress_deputy IN ROLE regress_ann;
GRANT CREATE ON SCHEMA privileges_owners TO regress_ann, regress_bob;
CREATE SCHEMA open;
GRANT ALL ON SCHEMA open TO PUBLIC;
CREATE SCHEMA closed;
GRANT USAGE ON SCHEMA closed TO PUBLIC;
CREATE SCHEMA hidden;
CREATE TABLE hidden.t (id int);
GRANT ALL ON hidden.t TO PUBLIC;
CREATE STREAM hidden.s AS SELECT id FROM STREAMING hidden.t;
ALTER STREAM hidden.s OWNER TO regress_ann;

-- Every kind of stream, from start to end, with no help from a superuser
SET ROLE regress_ann;
CREATE TABLE t (id int PRIMARY KEY, at timestamptz, v int);
INSERT INTO t VALUES (1, now(), 10);
CREATE STREAM plain AS SELECT id, v FROM STREAMING t;
CREATE STREAM joined AS SELECT a.id, max(b.v) FROM STREAMING t a JOIN STREAMING plain b USING (id) GROUP BY 1;
CREATE STREAM CONCURRENTLY meanwhile AS SELECT avg(v) FROM STREAMING t;
CREATE STREAM parted AS (SELECT id, v FROM STREAMING t) USING mars3 ORDER BY id
    PARTITION BY RANGE (id) (START (0) END (10) EVERY (10));
CREATE STREAM recent AS (SELECT at, v FROM STREAMING t) WITH (retention = '1 year', time_column = at);
INSERT INTO t VALUES (25, now(), 20);
ALTER STREAM parted RENAME TO moved;
ALTER STREAM moved SET SCHEMA open;
ALTER STREAM plain SET (batch_interval = '1ms', fillfactor = 90);
REFRESH STREAM joined;
INSERT INTO t VALUES (35, now(), 30);
SELECT compare(name) FROM unnest('{plain,joined,meanwhile,open.moved,recent}'::text[]) name;
DROP STREAM joined, meanwhile, recent;

-- Not where it could not put a table
SELECT statement, outcome(statement) FROM unnest(ARRAY[
    'CREATE STREAM closed.s AS SELECT id FROM STREAMING t',
    'CREATE STREAM streamext.s AS SELECT id FROM STREAMING t',
    'CREATE STREAM streamext_internal.s AS SELECT id FROM STREAMING t',
    'CREATE STREAM pg_catalog.s AS SELECT id FROM STREAMING t',
    'CREATE STREAM s AS (SELECT id FROM STREAMING t) TABLESPACE pg_global',
    'CREATE STREAM s AS SELECT id FROM STREAMING hidden.t',
    'CREATE STREAM s AS SELECT rolpassword FROM STREAMING t, pg_authid WITH NO DATA',
    'ALTER STREAM plain SET SCHEMA closed',
    'ALTER STREAM plain SET SCHEMA streamext_internal',
    'ALTER STREAM plain SET SCHEMA pg_temp',
    'ALTER STREAM hidden.s PAUSE'
]) statement;
SELECT left(outcome('ALTER STREAM plain OWNER TO regress_bob'), 5) AS giving_away;

-- All privileges on a stream and its source give no say over it
GRANT ALL ON t, plain, open.moved, open.moved_1_prt_1 TO regress_bob;
SET ROLE regress_bob;
CREATE STREAM own AS SELECT count(*) FROM STREAMING plain;
SELECT statement, outcome(statement) FROM unnest(ARRAY[
    'ALTER STREAM plain PAUSE',
    'ALTER STREAM IF EXISTS plain RESUME FORCE',
    'ALTER STREAM plain SET (on_error = retry)',
    'ALTER STREAM plain RESET (batch_interval)',
    'ALTER STREAM plain RENAME TO mine',
    'ALTER STREAM plain SET SCHEMA open',
    'ALTER STREAM plain OWNER TO regress_bob',
    'REFRESH STREAM plain FORCE',
    'DROP STREAM own, plain',
    'DROP STREAM IF EXISTS plain CASCADE',
    $$SELECT streamext.verify('plain')$$,
    $$SELECT streamext.forget_rejected_rows('plain')$$,
    'CREATE OR REPLACE STREAM plain AS SELECT id, 0 AS v FROM STREAMING t',
    $$SELECT streamext.compact('open.moved')$$,
    'ALTER TABLE plain OWNER TO regress_bob',
    'DROP TABLE plain CASCADE',
    'DROP TABLE t CASCADE',
    'DROP TABLE open.moved_1_prt_1',
    'TRUNCATE plain',
    'DELETE FROM open.moved_1_prt_1'
]) statement;
SELECT compare(name, verify => false) FROM unnest('{plain,open.moved,own}'::text[]) name;

-- What it may not read, it cannot measure either
SET ROLE regress_ann;
REVOKE ALL ON open.moved FROM regress_bob;
SET ROLE regress_bob;
SELECT outcome($$SELECT streamext.mars3_storage('open.moved')$$);

-- A member of the owning role has the owner's say
SET ROLE regress_deputy;
ALTER STREAM plain PAUSE;
REFRESH STREAM plain;
ALTER STREAM plain RESUME;
SELECT streamext.verify('plain');

-- As with a view, another role's stream keeps a table from being dropped, but not with CASCADE
SET ROLE regress_ann;
SELECT outcome('DROP STREAM plain');
DROP TABLE t CASCADE;
RESET ROLE;
SELECT stream FROM streamext.streams;
SELECT outcome('DROP ROLE regress_ann');

DROP SCHEMA open, closed, hidden CASCADE;
DROP OWNED BY regress_ann, regress_bob;
DROP ROLE regress_ann, regress_bob, regress_deputy;

-- Another role's stream never runs in this session, where its messages would be shown.
CREATE TABLE keyed (id int PRIMARY KEY, v int);
CREATE ROLE regress_onlooker;
CREATE STREAM above AS SELECT id FROM STREAMING keyed;
CREATE STREAM below AS SELECT id, pg_backend_pid() AS pid FROM STREAMING above;
GRANT SELECT, TRIGGER ON above TO regress_onlooker;
GRANT CREATE ON SCHEMA privileges_owners TO regress_onlooker;
BEGIN;
INSERT INTO keyed VALUES (3, 1);
SET LOCAL ROLE regress_onlooker;
CREATE STREAM beside AS SELECT id FROM STREAMING above;
SELECT outcome($$SELECT streamext.sync('beside')$$);
COMMIT;
SELECT compare('beside');
CALL sync('below');
SELECT pid = pg_backend_pid() AS ran_here FROM below WHERE id = 3;
DROP OWNED BY regress_onlooker;
DROP ROLE regress_onlooker;

\i :tests/sql/include/teardown.psql
