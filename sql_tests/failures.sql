-- Streams that fail keep their backlog and heal; broken ones say so.
\set topic failures
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE VIEW states AS SELECT stream, state, last_error FROM streamext.streams ORDER BY stream::text;
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10);
CREATE STREAM above AS SELECT id, v FROM STREAMING t;
CREATE STREAM faulty AS SELECT id, 100 / v AS ratio FROM STREAMING above;
CREATE STREAM below AS SELECT sum(ratio) FROM STREAMING faulty;
CREATE STREAM beside AS SELECT count(*) FROM STREAMING above;

-- The write succeeds, sync raises the stream's own error, and the other streams go on
INSERT INTO t VALUES (2, 0), (3, 50);
SELECT streamext.sync('faulty');
\echo :SQLSTATE
INSERT INTO t VALUES (4, 25);
CALL sync('beside');
TABLE states;
SELECT * FROM faulty, below, beside;
SELECT pending_bytes > 0 AS backlog FROM streamext.stat_streams WHERE stream = 'faulty'::regclass;
SELECT outcome($$CALL sync('below')$$);
SELECT outcome('REFRESH STREAM faulty');

-- Fixing the row heals it, with nobody calling sync
UPDATE t SET v = 1 WHERE id = 2;
SELECT await_state('faulty', 'running');
SELECT compare();
TABLE states;

-- So does deleting it
UPDATE t SET v = 0 WHERE id = 3;
SELECT await_state('faulty', 'failing');
DELETE FROM t WHERE id = 3;
SELECT compare();
DROP STREAM above CASCADE;

-- The same for a bad row in an aggregate, a lookup join, or a group's result
CREATE TABLE labels (id int, label text);
CREATE STREAM summed AS SELECT sum(100 / v) FROM STREAMING t;
CREATE STREAM looked_up AS SELECT 100 / v AS ratio, label FROM STREAMING t LEFT JOIN labels USING (id);
CREATE STREAM grouped AS SELECT id, 100 / sum(v) AS ratio FROM STREAMING t GROUP BY id;
CREATE STREAM counted AS (SELECT 100 / v AS ratio FROM STREAMING t WITH NO DATA);
INSERT INTO t VALUES (5, 0);
SELECT stream, outcome(format('CALL sync(%L)', stream)) FROM states;
UPDATE t SET v = 5 WHERE id = 5;
CALL sync('counted');
TABLE counted;
DROP STREAM counted;
SELECT compare(verify => false);
DROP STREAM summed, looked_up, grouped;

-- A user's unique index, constraints and trigger
CREATE STREAM s AS SELECT id, v FROM STREAMING t;
CREATE UNIQUE INDEX one_each ON s (v);
INSERT INTO t VALUES (6, 5);
SELECT outcome($$CALL sync('s')$$);
DROP INDEX one_each;
SELECT compare();
ALTER TABLE s ADD CONSTRAINT small CHECK (v < 100), ALTER v SET NOT NULL;
UPDATE t SET v = 100 WHERE id = 6;
SELECT outcome($$CALL sync('s')$$);
UPDATE t SET v = NULL WHERE id = 6;
SELECT left(outcome($$CALL sync('s')$$), 5) AS sqlstate;
UPDATE t SET v = 99 WHERE id = 6;
SELECT compare();
CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'not today' USING ERRCODE = 'P0099';
END $$;
CREATE CONSTRAINT TRIGGER object AFTER DELETE ON s INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION object();
CREATE STREAM bystander AS SELECT count(*) FROM STREAMING t;
DELETE FROM t WHERE id = 6;
SELECT outcome($$CALL sync('s')$$);
SELECT compare('bystander');
DROP TRIGGER object ON s;
SELECT compare();
DROP STREAM s, bystander;

-- An event stream sees no fix
CREATE STREAM events AS SELECT 100 / v AS ratio FROM STREAMING INSERT t;
INSERT INTO t VALUES (7, 0);
DELETE FROM t WHERE id = 7;
SELECT streamext.sync('events');
REFRESH STREAM events FORCE;
CALL sync('events');
TABLE states;
DROP STREAM events;

-- A view that the stream cannot follow breaks it until REFRESH
CREATE VIEW chosen AS SELECT id, v FROM t WHERE v > 5;
CREATE STREAM of_view AS SELECT id FROM STREAMING chosen;
CREATE STREAM below AS SELECT count(*) FROM STREAMING of_view;
CREATE TABLE other (id int, v int);
CREATE OR REPLACE VIEW chosen AS SELECT 1 AS id, 1 AS v;
CREATE OR REPLACE VIEW chosen AS SELECT id, v FROM t WHERE v <= 5 UNION ALL TABLE other;
TABLE states;
INSERT INTO t VALUES (8, 1);
SELECT streamext.sync('of_view');
ALTER STREAM of_view RESUME;
REFRESH STREAM of_view;
INSERT INTO other VALUES (9, 9);
SELECT compare();
TABLE states;

-- Capture cannot be switched off
SELECT DISTINCT outcome(format(statement, tgname))
FROM pg_trigger, unnest(ARRAY[
    'DROP TRIGGER %I ON other',
    'ALTER TABLE other DISABLE TRIGGER %I',
    'ALTER TABLE other ENABLE TRIGGER %I',
    'ALTER TABLE other ENABLE REPLICA TRIGGER %I',
    'ALTER TRIGGER %I ON other RENAME TO renamed',
    'CREATE OR REPLACE TRIGGER %I AFTER INSERT ON other EXECUTE FUNCTION object()',
    'ALTER TABLE other DISABLE TRIGGER USER',
    'ALTER TABLE other DISABLE TRIGGER ALL'
]) statement
WHERE tgrelid = 'other'::regclass ORDER BY 1;
-- ENABLE TRIGGER ALL, as after a bulk load, must not exempt replicas' writes
SELECT outcome('ALTER TABLE other ENABLE TRIGGER ALL') AS outcome \gset
SET session_replication_role = replica;
INSERT INTO other VALUES (10, 10);
RESET session_replication_role;
SELECT compare();

\i :tests/sql/include/teardown.psql
