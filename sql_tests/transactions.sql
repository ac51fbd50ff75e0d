-- Savepoints, and streams created in the middle of a transaction.
\set topic transactions
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, body text);
CREATE STREAM bodies AS SELECT id, body FROM STREAMING t;
CREATE STREAM total AS SELECT count(*), sum(id), max(body) FROM STREAMING t;
-- 300 rows take more than 64 kB, so capture writes chunks while the savepoints are open
CREATE PROCEDURE add(first int, count int) LANGUAGE sql
AS 'INSERT INTO t SELECT i, noise(i, 500) FROM generate_series(first, first + count - 1) i';
CREATE VIEW thousands AS SELECT id / 1000 AS thousand, count(*) FROM bodies GROUP BY 1 ORDER BY 1;

-- A chunk written in a savepoint that rolls back takes no earlier change with it
BEGIN;
CALL add(1000, 3);
SAVEPOINT a;
CALL add(2000, 300);
ROLLBACK TO a;
CALL add(3000, 3);
ROLLBACK TO a;
CALL add(4000, 300);
SAVEPOINT b;
DELETE FROM t;
ROLLBACK TO b;
COMMIT;
SELECT compare();
TABLE thousands;

-- Released savepoints share their parent's fate
TRUNCATE t;
BEGIN;
SAVEPOINT a;
CALL add(1000, 3);
SAVEPOINT b;
CALL add(2000, 300);
RELEASE b;
CALL add(3000, 3);
ROLLBACK TO a;
CALL add(4000, 3);
SAVEPOINT b;
CALL add(5000, 3);
RELEASE b;
SAVEPOINT b;
SAVEPOINT c;
CALL add(6000, 300);
TRUNCATE t;
ROLLBACK TO b;
CALL add(7000, 300);
COMMIT;
SELECT compare();
TABLE thousands;

-- Statements that fail halfway, and a thousand subtransactions
TRUNCATE t;
BEGIN;
CALL add(1299, 1);
SAVEPOINT a;
CALL add(1000, 300);
ROLLBACK TO a;
DO $$
BEGIN
    FOR i IN 2000..2999 LOOP
        BEGIN
            CALL add(i, 1);
            PERFORM 1 / (i % 4);
        EXCEPTION WHEN division_by_zero THEN
            NULL;
        END;
    END LOOP;
END $$;
COMMIT;
SELECT compare();
TABLE thousands;

-- What a transaction that rolls back has buffered does not reach the next one
TRUNCATE t;
BEGIN;
CALL add(1000, 303);
ROLLBACK AND CHAIN;
CALL add(2000, 3);
COMMIT AND CHAIN;
CALL add(3000, 3);
PREPARE TRANSACTION 'regress_undone';
BEGIN;
CALL add(4000, 303);
PREPARE TRANSACTION 'regress_done';
ROLLBACK PREPARED 'regress_undone';
COMMIT PREPARED 'regress_done';
SELECT compare();
TABLE thousands;

-- A transaction can turn read-only after it has written
BEGIN;
CALL add(5000, 1);
SET TRANSACTION READ ONLY;
COMMIT;
SELECT compare();

-- Rows written before and after CREATE STREAM count once, also where the table is captured already
TRUNCATE t;
BEGIN;
CREATE TABLE fresh (v int);
INSERT INTO fresh VALUES (1), (2);
CALL add(1000, 303);
CREATE STREAM of_fresh AS SELECT count(*), sum(v) FROM STREAMING fresh;
CREATE STREAM midway AS SELECT count(*), min(id) FROM STREAMING t;
CREATE STREAM midway_events AS (SELECT count(*) FROM STREAMING INSERT t WITH NO DATA);
CREATE STREAM midway_below AS SELECT count(*) FROM STREAMING bodies;
SELECT * FROM of_fresh, midway;
INSERT INTO fresh VALUES (4);
DELETE FROM fresh WHERE v = 1;
CALL add(2000, 5);
DELETE FROM t WHERE id = 1000;
COMMIT;
CALL sync();
SELECT * FROM of_fresh, midway, midway_events, midway_below;
DROP STREAM midway_events;

-- The same around REFRESH, and around creations in savepoints
BEGIN;
CALL add(3000, 2);
REFRESH STREAM midway;
CALL add(4000, 2);
SAVEPOINT a;
CREATE STREAM undone AS SELECT id FROM STREAMING t;
REFRESH STREAM total;
CALL add(5000, 2);
ROLLBACK TO a;
CALL add(6000, 2);
SAVEPOINT b;
CALL add(7000, 2);
CREATE STREAM kept AS SELECT id FROM STREAMING t;
RELEASE b;
SAVEPOINT c;
CALL add(8000, 2);
ROLLBACK TO c;
CALL add(9000, 2);
COMMIT;
SELECT compare();

-- A table's only stream is dropped, and made again, with changes still buffered
BEGIN;
INSERT INTO fresh VALUES (8);
DROP STREAM of_fresh;
INSERT INTO fresh VALUES (16);
CREATE STREAM of_fresh AS SELECT count(*), sum(v) FROM STREAMING fresh;
INSERT INTO fresh VALUES (32);
SAVEPOINT a;
DROP STREAM of_fresh;
ROLLBACK TO a;
COMMIT;
CALL sync();
TABLE of_fresh;
BEGIN;
INSERT INTO fresh VALUES (64);
SET LOCAL client_min_messages = warning;
DROP TABLE fresh CASCADE;
COMMIT;
SELECT compare();

-- The creating transaction can wait for its stream, and a BEFORE trigger can lock its own rows.
CREATE TABLE pair (id int PRIMARY KEY, v int);
INSERT INTO pair VALUES (1, 1), (2, 2);
CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN coalesce(NEW, OLD); END';
BEGIN;
CREATE STREAM own AS SELECT id, v FROM STREAMING pair WHERE id <= 2;
CREATE TRIGGER look BEFORE UPDATE OR DELETE ON own FOR EACH ROW EXECUTE FUNCTION look();
UPDATE pair SET v = 10 WHERE id <= 2;
CALL sync('own');
UPDATE pair SET v = 20 WHERE id = 1;
DELETE FROM pair WHERE id = 2;
CALL sync('own');
TABLE own;
COMMIT;

\i :tests/sql/include/teardown.psql
