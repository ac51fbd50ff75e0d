-- STREAMING ALL, INSERT, UPDATE and DELETE.
\set topic modes
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, v int, unread text);
INSERT INTO t VALUES (1, 10), (2, 20);
CREATE STREAM everything AS SELECT id, v FROM STREAMING ALL t;
CREATE STREAM inserted AS SELECT id, v FROM STREAMING INSERT t;
CREATE STREAM inserted_since AS (SELECT id, v FROM STREAMING INSERT t WITH NO DATA);
CREATE STREAM updated AS SELECT id, v FROM STREAMING UPDATE t;
CREATE STREAM deleted AS SELECT id, v FROM STREAMING DELETE t;
CREATE STREAM totals AS SELECT count(*), sum(v), min(v), max(v) FROM STREAMING INSERT t;
CREATE STREAM audit AS
SELECT 'insert' AS what, id FROM STREAMING INSERT t
UNION ALL SELECT 'update', id FROM STREAMING UPDATE t
UNION ALL SELECT 'delete', id FROM STREAMING DELETE t;
CREATE FUNCTION contents() RETURNS TABLE (stream text, rows text) LANGUAGE plpgsql AS $$
BEGIN
    CALL sync();
    FOREACH stream IN ARRAY '{everything, inserted, inserted_since, updated, deleted}'::text[] LOOP
        EXECUTE format($q$SELECT string_agg(s::text, ' ' ORDER BY s) FROM %I s$q$, stream) INTO rows;
        RETURN NEXT;
    END LOOP;
END $$;

-- UPDATE and DELETE start empty
SELECT * FROM contents();
INSERT INTO t VALUES (3, 30);
UPDATE t SET v = 11 WHERE id = 1;
DELETE FROM t WHERE id = 2;
SELECT * FROM contents();

-- Events do not cancel in a transaction, and those rolled back never happened
BEGIN;
INSERT INTO t VALUES (4, 40);
UPDATE t SET v = 41 WHERE id = 4;
SAVEPOINT undone;
UPDATE t SET v = -1;
ROLLBACK TO undone;
UPDATE t SET v = 42 WHERE id = 4;
DELETE FROM t WHERE id = 4;
INSERT INTO t VALUES (2, 20);
COMMIT;
SELECT * FROM contents();

-- Every update is an event, whatever it changes; an upsert is what it did
UPDATE t SET unread = 'x' WHERE id = 3;
UPDATE t SET v = v WHERE id = 3;
INSERT INTO t VALUES (1, 12), (5, 50) ON CONFLICT (id) DO UPDATE SET v = excluded.v;
SELECT * FROM contents();

-- TRUNCATE is no event, so totals outlive the rows
TRUNCATE t;
SELECT * FROM contents();
TABLE totals;
SELECT what, array_agg(id ORDER BY id) FROM audit GROUP BY what ORDER BY what;

-- History goes only by force
REFRESH STREAM inserted;
REFRESH STREAM deleted;
INSERT INTO t VALUES (6, 60);
REFRESH STREAM inserted FORCE;
REFRESH STREAM deleted FORCE;
REFRESH STREAM totals FORCE;
INSERT INTO t VALUES (7, 70);
SELECT * FROM contents();
TABLE totals;

-- Events join events that the table no longer has, and a streaming table's present rows
CREATE TABLE orders (id int PRIMARY KEY, customer int);
CREATE TABLE payments (id int PRIMARY KEY, amount int);
CREATE TABLE customers (id int PRIMARY KEY, name text);
CREATE INDEX ON orders (customer);
CREATE STREAM paid AS
SELECT id, customer, amount FROM STREAMING INSERT orders JOIN STREAMING INSERT payments USING (id);
CREATE STREAM named AS
SELECT o.id, name FROM STREAMING INSERT orders o JOIN STREAMING customers c ON c.id = o.customer;
INSERT INTO orders VALUES (1, 7), (2, 8);
INSERT INTO customers VALUES (7, 'Ann');
CALL sync();
DELETE FROM orders;
INSERT INTO payments VALUES (1, 100);
INSERT INTO customers VALUES (8, 'Bob');
UPDATE customers SET name = 'Anna' WHERE id = 7;
CALL sync();
TABLE paid;
SELECT * FROM named ORDER BY id;

-- On a stream, a revised keyed row is an update
CREATE TABLE sales (k text, v int);
CREATE STREAM sums AS SELECT k, sum(v) FROM STREAMING sales GROUP BY k;
CREATE STREAM sum_events AS
SELECT 'insert' AS what, * FROM STREAMING INSERT sums
UNION ALL SELECT 'update', * FROM STREAMING UPDATE sums
UNION ALL SELECT 'delete', * FROM STREAMING DELETE sums;
INSERT INTO sales VALUES ('a', 1);
CALL sync();
INSERT INTO sales VALUES ('a', 2);
CALL sync();
DELETE FROM sales;
CALL sync();
SELECT * FROM sum_events ORDER BY what;

\i :tests/sql/include/teardown.psql
