-- With streamext.synchronous_commit, a commit waits for the streams below its changes. Every
-- stream here has a batch_interval that only such a wait cuts short, and nothing calls sync().
\set topic commit_wait
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

SELECT name, setting, unit, context FROM pg_settings
WHERE name IN ('streamext.synchronous_commit', 'streamext.commit_timeout') ORDER BY name;
SET streamext.synchronous_commit = on;
SET streamext.commit_timeout = '1 min';

CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE other (v int);
CREATE STREAM sums AS (SELECT k, sum(v) FROM STREAMING t GROUP BY k) WITH (batch_interval = '1 h');
CREATE STREAM total AS (SELECT sum(sum) AS total FROM STREAMING sums) WITH (batch_interval = '2 h');
CREATE STREAM apart AS (SELECT sum(v) AS apart FROM STREAMING other) WITH (batch_interval = '1 h');

-- Each way to change a source and to commit
INSERT INTO t VALUES (1, 1);
TABLE total;
UPDATE t SET v = 2;
TABLE total;
BEGIN;
INSERT INTO t_1 VALUES (1, 4);
INSERT INTO other VALUES (1);
COMMIT AND CHAIN;
SELECT * FROM total, apart;
DELETE FROM t WHERE v = 2;
COMMIT;
TABLE total;
COPY t FROM stdin;
1	8
\.
TABLE total;
CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
INSERT INTO t_2 VALUES (2, 16);
TABLE total;
ALTER TABLE t DETACH PARTITION t_2;
TABLE total;
TRUNCATE t;
TABLE total;
ALTER TABLE t ATTACH PARTITION t_2 FOR VALUES IN (2);
TABLE total;
DO $$
BEGIN
    FOR i IN 1..2 LOOP
        INSERT INTO t VALUES (1, 100);
        COMMIT;
        RAISE NOTICE '%', (TABLE total);
    END LOOP;
END $$;
SET synchronous_commit = off;
INSERT INTO t VALUES (1, 1);
TABLE total;
RESET synchronous_commit;

-- The setting counts as it is at the commit, which for a prepared transaction is COMMIT PREPARED
SET streamext.synchronous_commit = off;
BEGIN;
INSERT INTO t VALUES (1, 1);
SET LOCAL streamext.synchronous_commit = on;
COMMIT;
TABLE total;
BEGIN;
INSERT INTO t_1 VALUES (1, 1);
PREPARE TRANSACTION 'regress_first';
SET streamext.synchronous_commit = on;
BEGIN;
INSERT INTO other VALUES (1);
PREPARE TRANSACTION 'regress_second';
COMMIT PREPARED 'regress_first';
SELECT * FROM total, apart;
COMMIT PREPARED 'regress_second';
SELECT * FROM total, apart;
COMMIT PREPARED 'regress_second';

-- Input streams, and a stream that the transaction has created
CREATE STREAM stored (v int);
CREATE STREAM unstored (v int) WITH (retention = '0');
CREATE STREAM of_stored AS (SELECT sum(v) FROM STREAMING stored) WITH (batch_interval = '1 h');
BEGIN;
CREATE STREAM of_unstored AS (SELECT sum(v) FROM STREAMING unstored) WITH (batch_interval = '1 h');
INSERT INTO unstored VALUES (1);
COMMIT;
TABLE of_unstored;
INSERT INTO stored VALUES (1);
INSERT INTO stored VALUES (2);
INSERT INTO unstored VALUES (4);
SELECT * FROM of_stored, of_unstored;

-- A stream that also reads one which the commit has not changed
CREATE STREAM mixed AS (
    SELECT sum(n) FROM (SELECT total FROM STREAMING total UNION ALL
                        SELECT apart FROM STREAMING apart) parts (n)) WITH (batch_interval = '1 h');
INSERT INTO other VALUES (1000);
TABLE mixed;

-- Streams that do not run get a warning, if they are below the changes. The others are waited for.
ALTER STREAM sums PAUSE;
INSERT INTO other VALUES (1000);
SELECT * FROM apart, mixed;
\set VERBOSITY terse
DROP STREAM mixed;
INSERT INTO t VALUES (1, 1);
BEGIN;
SAVEPOINT a;
INSERT INTO t VALUES (1, 1);
ROLLBACK TO a;
INSERT INTO other VALUES (1000);
COMMIT;
BEGIN;
INSERT INTO t VALUES (1, 1);
ROLLBACK;
ALTER STREAM sums RESUME;
INSERT INTO t VALUES (1, 1);
SELECT * FROM total, apart;

-- A commit that makes a stream fail stands
CREATE STREAM ratios AS SELECT 100 / v AS ratio FROM STREAMING other;
CREATE STREAM below AS SELECT count(*) FROM STREAMING ratios;
INSERT INTO other VALUES (0), (1);
TABLE apart;
DROP STREAM below, ratios;

-- A worker does not wait, whatever a trigger sets
CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SET streamext.synchronous_commit = on;
    INSERT INTO commit_wait.other VALUES (1);
    RETURN NULL;
END $$;
CREATE TRIGGER echo AFTER UPDATE OR INSERT ON total FOR EACH ROW EXECUTE FUNCTION echo();
INSERT INTO t VALUES (1, 1);
INSERT INTO other VALUES (0);
SELECT * FROM total, apart;

RESET streamext.synchronous_commit;
\i :tests/sql/include/teardown.psql
