-- Triggers that write to a source while a TRUNCATE of it is under way, in any firing order.
\set topic truncate_triggers
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
CREATE TABLE high PARTITION OF t DEFAULT;
CREATE TABLE other (id int REFERENCES t);
CREATE TABLE names AS SELECT n AS v, 'no. ' || n AS name FROM generate_series(0, 9) n;
CREATE STREAM all_rows AS SELECT * FROM STREAMING t;
CREATE STREAM all_totals AS SELECT count(*), max(v) FROM STREAMING t;
CREATE STREAM all_names AS SELECT id, name FROM STREAMING t JOIN names USING (v);
CREATE STREAM inserted AS SELECT count(*) FROM STREAMING INSERT t;
CREATE STREAM deleted AS SELECT count(*) FROM STREAMING DELETE t;
CREATE STREAM balance AS SELECT sum(_tp_delta) FROM changelog(t);

CREATE FUNCTION run(statements text) RETURNS boolean LANGUAGE plpgsql
    AS 'BEGIN EXECUTE statements; RETURN false; END';
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM run(TG_ARGV[0]); RETURN NULL; END';
\set fill 'INSERT INTO t VALUES (1, 1), (2, 2), (101, 3) ON CONFLICT DO NOTHING;'
\set check 'SELECT compare(''all%'', verify => false), (SELECT count(*) FROM t) AS rows;'
\set events 'CALL sync(); SELECT i.count AS inserted, d.count AS deleted, sum FROM inserted i, deleted d, balance;'

-- The trigger of a table that comes later in the statement
CREATE TRIGGER a BEFORE TRUNCATE ON other EXECUTE FUNCTION fire(
    'INSERT INTO t VALUES (3, 4), (102, 5); UPDATE t SET v = 9 WHERE id = 1; DELETE FROM t WHERE id = 2');
:fill
CALL sync();
TRUNCATE t, other;
:check
:events

-- Earlier; and by CASCADE, with a second trigger that changes what the first has written
:fill
TRUNCATE other, t;
:check
CREATE TRIGGER b BEFORE TRUNCATE ON other EXECUTE FUNCTION fire(
    'DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (2, 2)');
:fill
TRUNCATE t CASCADE;
:check
:events

-- A trigger of the leaf whose name sorts after the capture trigger's, and a WHEN clause.
-- What triggers write after the truncation stays.
DROP TABLE other;
CREATE TRIGGER "~~last" BEFORE TRUNCATE ON low EXECUTE FUNCTION fire('INSERT INTO t VALUES (4, 4)');
CREATE TRIGGER "~~when" BEFORE TRUNCATE ON high WHEN (run('INSERT INTO t VALUES (5, 5)'))
    EXECUTE FUNCTION fire('');
CREATE TRIGGER later AFTER TRUNCATE ON t EXECUTE FUNCTION fire('INSERT INTO t VALUES (6, 6)');
:fill
TRUNCATE t;
:check

-- The second TRUNCATE in a transaction empties the same files
BEGIN;
TRUNCATE t;
:fill
TRUNCATE t;
INSERT INTO t VALUES (7, 7);
COMMIT;
:check

-- One that fails leaves nothing behind
CREATE TRIGGER "~~~fails" BEFORE TRUNCATE ON high EXECUTE FUNCTION fire('SELECT 1 / 0');
BEGIN;
SELECT outcome('TRUNCATE t');
SELECT run('INSERT INTO t VALUES (8, 8)');
COMMIT;
:check
CALL sync();
SELECT sum FROM balance;

-- A stream cannot be filled from rows that are about to go
CREATE TABLE fresh AS SELECT 1 AS v;
CREATE TRIGGER a BEFORE TRUNCATE ON fresh EXECUTE FUNCTION fire(
    $$SELECT streamext.execute('CREATE STREAM copied AS (SELECT * FROM STREAMING fresh)
        WITH (capture = ''trigger'')')$$);
SELECT outcome('TRUNCATE fresh');

\i :tests/sql/include/teardown.psql
