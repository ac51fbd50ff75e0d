# A user's lock on a stream or a source delays that stream. It holds up no writer and no unrelated
# stream, and the user can go on to lock more without meeting a deadlock.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE unrelated (v int);
    INSERT INTO t VALUES (1, 10);
    CREATE STREAM copied AS SELECT id, v FROM STREAMING t;
    CREATE STREAM total AS SELECT sum(v) FROM STREAMING copied;
    CREATE STREAM apart AS SELECT sum(v) FROM STREAMING unrelated;
}
teardown { DROP STREAM total, copied, apart; DROP TABLE t, unrelated; }

session locker
setup { BEGIN; }
step lock_stream { LOCK TABLE total; }
step lock_row { SELECT sum FROM total FOR UPDATE; }
step index_stream { CREATE INDEX ON total (sum); }
step lock_source { LOCK TABLE t; }
step commit { COMMIT; }

session writer
step write { UPDATE t SET v = v + 1; INSERT INTO unrelated VALUES (5); }
step sync_apart { DO $$ BEGIN PERFORM streamext.sync('apart', '20 s'); END $$; }
step read_apart { TABLE apart; }
step impatient
{
    DO $$
    BEGIN
        PERFORM streamext.sync('total', '200 ms');
    EXCEPTION WHEN query_canceled OR OTHERS THEN
        RAISE '%', split_part(SQLERRM, ' waiting', 1);
    END $$;
}
step states { SELECT DISTINCT state FROM streamext.streams; }
step sync { DO $$ BEGIN PERFORM streamext.sync(); END $$; }
step read { SELECT v, sum FROM copied, total; }

permutation lock_stream write sync_apart read_apart impatient states lock_source commit sync read
permutation index_stream write sync_apart impatient read lock_source commit sync read
permutation lock_row write sync_apart impatient read lock_source commit sync read
