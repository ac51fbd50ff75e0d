-- Capture follows the tables that a statement acts on, whatever its names mean before or after it.
\set topic ddl_by_object
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
CREATE TABLE plain (v int);
CREATE STREAM all_rows AS SELECT * FROM STREAMING t;
CREATE STREAM all_plain AS SELECT * FROM STREAMING plain;
CREATE STREAM inserted AS SELECT v FROM STREAMING INSERT t;
CREATE SCHEMA annex;

-- A new table has the name of its parent, and comes before it in the path
SET search_path = annex, ddl_by_object, helpers;
CREATE TABLE t PARTITION OF t FOR VALUES IN (1);
SELECT outcome('CREATE TABLE plain () INHERITS (plain)');
SELECT outcome('CREATE TEMPORARY TABLE plain () INHERITS (plain)');
SET search_path = ddl_by_object, helpers;
INSERT INTO t VALUES (1, 1), (1, 2);
SELECT compare('all%');

-- An event trigger changes the path after the statement has begun
CREATE TABLE two PARTITION OF t FOR VALUES IN (2);
CREATE TABLE annex.two PARTITION OF t FOR VALUES IN (22);
CREATE TABLE three PARTITION OF t FOR VALUES IN (3);
CREATE TABLE annex.three PARTITION OF t FOR VALUES IN (33);
CREATE TABLE annex.plain (v int);
INSERT INTO t VALUES (2, 3), (22, 4), (3, 5), (33, 6);
CREATE FUNCTION turn() RETURNS event_trigger LANGUAGE plpgsql
    AS 'BEGIN SET LOCAL search_path = annex, ddl_by_object; END';
CREATE EVENT TRIGGER turn ON ddl_command_start EXECUTE FUNCTION turn();
ALTER TABLE ddl_by_object.t DETACH PARTITION two;
DROP TABLE three;
BEGIN;
SET LOCAL search_path = annex, ddl_by_object;
CREATE OR REPLACE FUNCTION ddl_by_object.turn() RETURNS event_trigger LANGUAGE plpgsql
    AS 'BEGIN SET LOCAL search_path = ddl_by_object; END';
ALTER TABLE plain DISABLE TRIGGER ALL;
COMMIT;
DROP EVENT TRIGGER turn;
INSERT INTO t VALUES (2, 7), (3, 8);
INSERT INTO annex.two VALUES (22, 0);
INSERT INTO plain VALUES (1);
SELECT compare('all%');
SELECT * FROM all_rows ORDER BY v;

-- Event triggers write to the very partition that comes or goes
CREATE SEQUENCE numbers START 100;
CREATE TABLE written (v int, tag text);
CREATE TABLE spare (k int, v int);
ALTER TABLE spare REPLICA IDENTITY FULL;
CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql SET search_path = ddl_by_object AS $$
BEGIN
    BEGIN
        IF TG_TAG = 'ALTER TABLE' AND to_regclass('nine') IS NULL THEN
            INSERT INTO t VALUES (9, -1);
        END IF;
        RAISE 'undone';
    EXCEPTION WHEN raise_exception THEN
        INSERT INTO t VALUES (9, nextval('numbers'));
        INSERT INTO written VALUES (currval('numbers'), TG_TAG || ' ' || TG_EVENT);
    END;
EXCEPTION WHEN check_violation THEN
    NULL;
END $$;
CREATE EVENT TRIGGER audit_start ON ddl_command_start EXECUTE FUNCTION audit();
CREATE EVENT TRIGGER audit_end ON ddl_command_end EXECUTE FUNCTION audit();
CREATE TABLE nine PARTITION OF t FOR VALUES IN (9);
SELECT compare('all%');
DROP TABLE nine;
ALTER TABLE t ATTACH PARTITION spare FOR VALUES IN (9);
SELECT compare('all%');
ALTER TABLE t DETACH PARTITION spare;
DROP EVENT TRIGGER audit_start;
DROP EVENT TRIGGER audit_end;
SELECT compare('all%');
SELECT differences('inserted', 'SELECT generate_series(1, 8) UNION ALL SELECT v FROM written');
SELECT DISTINCT tag FROM written ORDER BY 1;

-- A trigger that fires before the capture trigger cannot move its table in or out
CREATE FUNCTION run() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN EXECUTE TG_ARGV[0]; RETURN NULL; END';
CREATE TRIGGER early AFTER INSERT ON two FOR EACH ROW
    EXECUTE FUNCTION run('ALTER TABLE t DETACH PARTITION two');
SELECT outcome('INSERT INTO two VALUES (2, 9)');
CREATE TRIGGER early BEFORE INSERT ON spare FOR EACH STATEMENT
    EXECUTE FUNCTION run('ALTER TABLE t ATTACH PARTITION spare FOR VALUES IN (9)');
SELECT left(outcome('INSERT INTO spare VALUES (9, 9)'), 5);
SELECT compare('all%');

-- A stream is no partition
CREATE TABLE whole (k int, v int) PARTITION BY LIST (k);
SELECT outcome('ALTER TABLE whole ATTACH PARTITION all_rows DEFAULT');

DROP TABLE annex.t, annex.two, annex.plain;
DROP SCHEMA annex;

\i :tests/sql/include/teardown.psql
