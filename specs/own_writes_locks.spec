# sync() with own_writes shows a transaction's writes to it alone. Where its locks close a cycle it
# gives way at once, although the other session would check for deadlocks long before it.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE TABLE u (id int PRIMARY KEY);
    INSERT INTO t VALUES (1, 10), (2, 20);
    INSERT INTO u VALUES (1), (2);
    CREATE STREAM total AS SELECT sum(v) FROM STREAMING t JOIN STREAMING u USING (id);
    CREATE PROCEDURE own(timeout interval DEFAULT '2 min') LANGUAGE plpgsql
    AS $$ BEGIN PERFORM streamext.sync('total', timeout, own_writes => true); END $$;
}
teardown { DROP STREAM total; DROP TABLE t, u; DROP PROCEDURE own; }

session a
setup { SET deadlock_timeout = '5 min'; BEGIN; }
step a_snapshot { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TABLE total; }
step a_update { UPDATE t SET v = v + 1 WHERE id = 1; }
step a_truncate { TRUNCATE t; INSERT INTO t VALUES (1, 5); }
step a_own { CALL own(); }
step a_impatient { CALL own('10 ms'); }
step a_read { TABLE total; }
step a_prepare { PREPARE TRANSACTION 'regress_own'; }
step a_commit_prepared { COMMIT PREPARED 'regress_own'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET deadlock_timeout = '30 s'; }
step b_begin { BEGIN; }
step b_update { UPDATE t SET v = v + 100 WHERE id = 2; }
step b_update_same { UPDATE t SET v = v + 100 WHERE id = 1; }
step b_truncate { TRUNCATE u, t; }
step b_lock_row { SELECT FROM total FOR UPDATE; }
step b_own { CALL own(); }
step b_wait { SET LOCAL streamext.synchronous_commit = on; SET LOCAL streamext.commit_timeout = 50; }
step b_read { TABLE total; }
step b_commit { COMMIT; }

session waiter
step sync { DO $$ BEGIN PERFORM streamext.sync(); END $$; SELECT sum, streamext.verify('total') FROM total; }

# Others read and write meanwhile. A commit that waits for the locked stream gives up.
permutation a_update a_own b_update b_read a_read a_rollback sync
permutation a_update a_own b_begin b_update b_wait b_commit a_commit sync

# Two callers take turns, also if the first has truncated the source or is prepared.
permutation a_update a_own b_begin b_update b_own a_rollback b_read b_commit sync
permutation a_truncate a_own a_read b_begin b_own a_commit b_read b_commit sync
permutation a_update a_own a_prepare b_begin b_update b_own(*) a_commit_prepared b_read b_commit sync
permutation b_begin b_own a_update a_impatient(*) a_rollback b_commit sync

# Cycles: through the stream's lock, whichever waits first; through a source; and through a row.
permutation b_begin b_own a_update b_update_same(a_own) a_own(*) a_rollback b_commit sync
permutation b_begin b_own a_update a_own(b_update_same) b_update_same(*) a_rollback b_commit sync
permutation a_update b_truncate(a_own) a_own(*) a_rollback sync
permutation a_update b_begin b_lock_row b_update_same(a_own) a_own(*) a_rollback b_commit sync

# An old snapshot would see a row that a worker has replaced beside the one that its own batch writes.
permutation a_snapshot b_update sync a_update a_own a_rollback
