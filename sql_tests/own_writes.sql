-- sync() in a transaction that has written, or whose snapshot is old, and with own_writes.
\set topic own_writes
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
CREATE TABLE t_rest PARTITION OF t DEFAULT;
CREATE TABLE other (v int);
CREATE TABLE plain (v int);
CREATE STREAM sums AS SELECT k, sum(v) FROM STREAMING t GROUP BY k;
CREATE STREAM largest AS SELECT max(sum) FROM STREAMING sums;
CREATE STREAM apart AS SELECT sum(v) FROM STREAMING other;
CREATE STREAM clicks (page text) WITH (retention = '0');
CREATE STREAM hits AS SELECT page, count(*) FROM STREAMING clicks GROUP BY page;
CREATE VIEW locked AS
SELECT count(*) FROM pg_locks
WHERE pid = pg_backend_pid() AND mode = 'ShareUpdateExclusiveLock';

-- No worker can show a transaction its own writes, so sync() says what to do
BEGIN;
INSERT INTO t VALUES (1, 5);
SELECT streamext.sync('sums');
ROLLBACK;

-- That goes for the streams below, for all streams, and for each way to write
BEGIN;
INSERT INTO t_rest VALUES (1, 5);
SELECT outcome($$CALL sync('largest')$$), outcome('CALL sync()') = outcome($$CALL sync('sums')$$);
SELECT outcome($$CALL sync('apart')$$);
INSERT INTO clicks VALUES ('/');
SELECT outcome($$CALL sync('hits')$$);
COMMIT;
BEGIN;
TRUNCATE t;
SELECT outcome($$CALL sync('sums')$$);
TRUNCATE other;
SELECT outcome($$CALL sync('apart')$$) LIKE '55000: cannot wait%';
ROLLBACK;

-- Writes that were rolled back, or that no stream reads, do not count
BEGIN;
INSERT INTO plain VALUES (1);
SAVEPOINT a;
INSERT INTO t SELECT 2, i FROM generate_series(1, 20000) i;
ROLLBACK TO a;
CALL sync();
INSERT INTO t VALUES (2, 1);
SAVEPOINT b;
SELECT streamext.sync('sums');
ROLLBACK TO b;
SELECT outcome($$CALL sync('sums')$$);
ROLLBACK;

-- own_writes applies them, again and again, and locks only the connected streams
BEGIN;
INSERT INTO t VALUES (1, 2), (2, 3);
SELECT streamext.sync('largest', own_writes => true);
SELECT * FROM sums, largest ORDER BY k;
TABLE locked;
UPDATE t SET v = 30 WHERE k = 2;
SAVEPOINT a;
TRUNCATE t;
INSERT INTO t VALUES (3, 1);
SELECT streamext.sync('sums', own_writes => true);
SELECT * FROM sums, largest ORDER BY k;
ROLLBACK TO a;
INSERT INTO clicks VALUES ('/'), ('/about');
SELECT streamext.sync(own_writes => true);
SELECT * FROM sums, largest ORDER BY k;
TABLE hits ORDER BY page;
TABLE locked;
SELECT compare('sums'), compare('largest');
SELECT current_setting('lock_timeout'), current_setting('deadlock_timeout');
ROLLBACK;

-- The rollback has left nothing
CALL sync();
SELECT * FROM sums, largest, hits;

-- After a commit, each change has counted once: those before the call, and those after it
BEGIN;
INSERT INTO t VALUES (1, 1);
INSERT INTO clicks VALUES ('/');
SELECT streamext.sync(own_writes => true);
INSERT INTO t VALUES (1, 10);
INSERT INTO clicks VALUES ('/');
COMMIT;
CALL sync();
SELECT * FROM sums, largest, hits;

-- A savepoint takes the lock with it
BEGIN;
INSERT INTO t VALUES (1, 100);
SAVEPOINT a;
SELECT streamext.sync('sums', own_writes => true);
ROLLBACK TO a;
SELECT * FROM sums, locked;
COMMIT;
SELECT compare('sums');

-- A batch's error is the caller's, and the stream runs on
CREATE STREAM ratios AS SELECT 100 / v AS ratio FROM STREAMING other;
BEGIN;
INSERT INTO other VALUES (0);
SELECT outcome($$SELECT streamext.sync('ratios', own_writes => true)$$);
ROLLBACK;
TABLE stopped;

-- Only the owner may lock a stream, and not while it is paused or the transaction is read-only
CREATE ROLE regress_writer;
GRANT INSERT ON t TO regress_writer;
BEGIN;
SET ROLE regress_writer;
SELECT outcome('SELECT streamext.sync(own_writes => true)');
SELECT outcome($$SELECT streamext.sync('sums', own_writes => true)$$);
INSERT INTO t VALUES (1, 1);
SELECT outcome('SELECT streamext.sync(own_writes => true)');
SELECT streamext.sync('sums');
ROLLBACK;
DROP OWNED BY regress_writer;
DROP ROLE regress_writer;
ALTER STREAM sums PAUSE;
SELECT outcome($$SELECT streamext.sync('largest', own_writes => true)$$);
ALTER STREAM sums RESUME;
BEGIN READ ONLY;
SELECT streamext.sync('sums', own_writes => true);
ROLLBACK;

-- A transaction's snapshot is good enough only if the stream has had no batch since
ALTER STREAM apart SET (batch_interval = '1 hour');
INSERT INTO other VALUES (1);
CALL sync();
BEGIN ISOLATION LEVEL REPEATABLE READ;
CALL sync('apart');
TABLE apart;
COMMIT;
INSERT INTO other VALUES (2);
BEGIN ISOLATION LEVEL REPEATABLE READ;
CALL sync('sums');
SELECT streamext.sync('apart');
ROLLBACK;

-- That holds too if the transaction has locked the stream since, and runs a batch on top
INSERT INTO other VALUES (32);
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT outcome($$CALL sync('apart')$$) LIKE '55000%' AS has_moved;
ALTER STREAM apart SET (batch_interval = '2 hours');
INSERT INTO other VALUES (64);
SELECT streamext.sync('apart', own_writes => true);
ROLLBACK;
DELETE FROM other WHERE v = 32;

-- A statement that is its own transaction has nothing more to read, unless it runs others
SET default_transaction_isolation = serializable;
INSERT INTO other VALUES (4);
SELECT streamext.sync('apart');
TABLE apart;
INSERT INTO other VALUES (8);
SELECT outcome($$SELECT streamext.sync('apart')$$);

-- A batch that the transaction runs itself is one that it sees
INSERT INTO other VALUES (16);
CALL sync('sums');
BEGIN;
INSERT INTO t VALUES (1, 1000);
SELECT streamext.sync('largest', own_writes => true);
TABLE largest;
COMMIT;
RESET default_transaction_isolation;
SELECT compare('apart');

\i :tests/sql/include/teardown.psql
