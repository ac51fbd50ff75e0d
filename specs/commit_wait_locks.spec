# A commit that waits for a stream holds no lock, so it hangs nobody and is in no deadlock. Whatever
# stops the stream ends the wait. A lock on the stream's table keeps it from running meanwhile.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10);
    CREATE STREAM total AS (SELECT sum(v) FROM STREAMING t) WITH (batch_interval = '1 h');
    CREATE STREAM below AS (SELECT sum FROM STREAMING total) WITH (batch_interval = '1 h');
    CREATE FUNCTION waiter() RETURNS int LANGUAGE plpgsql AS $$
    DECLARE
        found_pid int;
    BEGIN
        WHILE found_pid IS NULL LOOP
            PERFORM pg_stat_clear_snapshot(), pg_sleep(0.005);
            SELECT pid INTO found_pid FROM pg_stat_activity
            WHERE application_name LIKE '%/writer' AND wait_event = 'Extension';
        END LOOP;
        RETURN found_pid;
    END $$;
}
teardown { DROP STREAM IF EXISTS below, total; DROP TABLE t; DROP FUNCTION waiter; }

session writer
setup { SET streamext.synchronous_commit = on; SET streamext.commit_timeout = '2 min'; }
step impatient { SET streamext.commit_timeout = '50 ms'; }
step update { UPDATE t SET v = v + 1; }
step truncate { TRUNCATE t; INSERT INTO t VALUES (1, 20); }
step prepare { BEGIN; UPDATE t SET v = v + 1; PREPARE TRANSACTION 'regress_wait'; }
step commit_prepared { COMMIT PREPARED 'regress_wait'; }
step read { SELECT v, sum FROM t, below; }

session locker
step lock { BEGIN; LOCK TABLE total IN SHARE MODE; }
step overtake { DO $$ BEGIN PERFORM waiter(); END $$; UPDATE t SET v = v; LOCK TABLE t; COMMIT; }
step cancel { DO $$ BEGIN PERFORM pg_cancel_backend(waiter()); END $$; }
step pause { DO $$ BEGIN PERFORM waiter(); END $$; ALTER STREAM total PAUSE; COMMIT; }
step drop { DO $$ BEGIN PERFORM waiter(); END $$; DROP STREAM below; COMMIT; }
step commit { COMMIT; }

# The session that holds the stream up needs the writer's row and table, and gets them.
permutation lock update(*) overtake read
permutation lock truncate(*) overtake read
permutation lock prepare commit_prepared(*) overtake read

# The wait ends early, and the commit stands.
permutation lock impatient update read commit
permutation lock update(*) cancel read commit
permutation lock update(*) pause read
permutation lock update(*) drop
