-- A stream as a table: users read, index and watch it, but do not write to it.
\set topic target
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k text, v int);
INSERT INTO t VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 30);
CREATE STREAM totals AS SELECT k, sum(v) AS total FROM STREAMING t GROUP BY k;
CREATE STREAM bag AS SELECT k, v FROM STREAMING t;

-- Direct writes
INSERT INTO totals VALUES ('z', 1);
UPDATE totals SET total = 0;
DELETE FROM totals;
TRUNCATE totals;
MERGE INTO totals USING t ON totals.k = t.k AND t.id = 3 WHEN MATCHED THEN DELETE;
CREATE VIEW through AS SELECT * FROM totals;
DELETE FROM through;
DROP VIEW through;
SET session_replication_role = replica;
DELETE FROM totals;
RESET session_replication_role;
COPY totals FROM stdin;
\.

-- DDL that would part it from its query
SELECT outcome('ALTER TABLE totals ADD COLUMN extra int');
SELECT outcome('ALTER TABLE totals DROP COLUMN total');
SELECT outcome('ALTER TABLE totals ALTER COLUMN total TYPE text');
SELECT outcome('ALTER TABLE totals SET UNLOGGED');
SELECT outcome('ALTER TABLE totals DISABLE TRIGGER ALL');
SELECT outcome('CREATE TABLE heir () INHERITS (totals)');
SELECT DISTINCT outcome(format('DROP TRIGGER %I ON totals', tgname)) <> 'ok' AS refused
FROM pg_trigger WHERE tgrelid = 'totals'::regclass;
SELECT compare();

-- Users' indexes are kept up: plain, unique, partial, on expressions, and not btree
CREATE UNIQUE INDEX ON totals (k);
CREATE INDEX ON totals (total);
CREATE INDEX ON bag (upper(k)) WHERE v > 15;
CREATE INDEX CONCURRENTLY ON bag USING hash (v);
INSERT INTO t VALUES (4, 'c', 40), (5, 'c', 5);
UPDATE t SET v = 21 WHERE id = 2;
DELETE FROM t WHERE id = 3;
CALL sync();
SET enable_seqscan = off;
SELECT * FROM totals WHERE total IN (30, 31, 45) ORDER BY total;
SELECT * FROM bag WHERE upper(k) = 'C' AND v > 15;
SELECT * FROM bag WHERE v = 21;
RESET enable_seqscan;

-- A unique index holds when rows swap values in one transaction
CREATE STREAM keyed AS SELECT id, v FROM STREAMING t;
CREATE UNIQUE INDEX ON keyed (v);
CREATE UNIQUE INDEX ON bag (v);
UPDATE t SET v = 31 - v WHERE id IN (1, 2);
SELECT compare();
DROP STREAM keyed;
DROP INDEX bag_v_idx1;

-- Rewrites move its rows under the worker
VACUUM FULL totals, bag;
UPDATE t SET v = v + 1;
SELECT compare();
CLUSTER totals USING totals_total_idx;
REINDEX TABLE CONCURRENTLY bag;
UPDATE t SET v = v - 1;
SELECT compare();

-- Row triggers see a revised group as an update, and no group that stays the same
CREATE TABLE outbox (n serial, entry text);
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO outbox (entry) VALUES (concat_ws(' ', TG_WHEN, TG_OP, OLD, NEW));
    RETURN coalesce(NEW, OLD);
END $$;
CREATE FUNCTION drain() RETURNS SETOF text LANGUAGE sql AS $$
    CALL sync();
    WITH taken AS (DELETE FROM outbox RETURNING entry) SELECT entry FROM taken ORDER BY entry;
$$;
CREATE TRIGGER after_row AFTER INSERT OR UPDATE OR DELETE ON totals
FOR EACH ROW EXECUTE FUNCTION note_row();
BEGIN;
INSERT INTO t VALUES (6, 'd', 60);
UPDATE t SET v = v + 100 WHERE id = 1;
DELETE FROM t WHERE k = 'c';
COMMIT;
SELECT drain();
UPDATE t SET v = v + CASE id WHEN 1 THEN -100 ELSE 100 END WHERE k = 'a';
SELECT drain();
DROP TRIGGER after_row ON totals;

-- BEFORE triggers, column lists, conditions and deferred triggers
CREATE TRIGGER before_row BEFORE INSERT OR DELETE ON totals
FOR EACH ROW EXECUTE FUNCTION note_row();
CREATE TRIGGER large AFTER UPDATE OF total ON totals
FOR EACH ROW WHEN (NEW.total > 100) EXECUTE FUNCTION note_row();
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON totals INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION note_row();
BEGIN;
INSERT INTO t VALUES (7, 'e', 70);
UPDATE t SET v = v + 1 WHERE id IN (1, 6);
COMMIT;
SELECT drain();
DROP TRIGGER before_row ON totals;
DROP TRIGGER large ON totals;
DROP TRIGGER deferred ON totals;

-- Statement triggers, with transition tables
CREATE FUNCTION note_statement() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        INSERT INTO outbox (entry)
        SELECT TG_OP || ' old ' || string_agg(o::text, ' ' ORDER BY k) FROM o HAVING count(*) > 0;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO outbox (entry)
        SELECT TG_OP || ' new ' || string_agg(n::text, ' ' ORDER BY k) FROM n HAVING count(*) > 0;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER inserted AFTER INSERT ON totals REFERENCING NEW TABLE n
EXECUTE FUNCTION note_statement();
CREATE TRIGGER updated AFTER UPDATE ON totals REFERENCING OLD TABLE o NEW TABLE n
EXECUTE FUNCTION note_statement();
CREATE TRIGGER deleted AFTER DELETE ON totals REFERENCING OLD TABLE o
EXECUTE FUNCTION note_statement();
BEGIN;
INSERT INTO t VALUES (8, 'f', 80), (9, 'g', 90);
UPDATE t SET v = v + 1 WHERE id IN (1, 6);
DELETE FROM t WHERE id = 7;
COMMIT;
SELECT drain();

-- REFRESH writes only the difference
REFRESH STREAM totals;
SELECT drain();

-- What a trigger on a stream writes reaches the streams of that table
CREATE STREAM entries AS SELECT count(*) FROM STREAMING outbox;
INSERT INTO t VALUES (10, 'h', 100);
CALL sync('totals');
CALL sync('entries');
SELECT * FROM entries;

-- A trigger on a stream cannot write to a stream either
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM totals;
    RETURN NULL;
END $$;
CREATE TRIGGER meddle AFTER INSERT ON totals FOR EACH ROW EXECUTE FUNCTION meddle();
INSERT INTO t VALUES (11, 'i', 110);
SELECT outcome($$CALL sync('totals')$$);
DROP TRIGGER meddle ON totals;
SELECT compare();

\i :tests/sql/include/teardown.psql
