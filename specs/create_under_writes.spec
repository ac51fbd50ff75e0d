# CREATE and REFRESH STREAM count a concurrent writer's rows once, at every isolation level.

setup
{
    CREATE TABLE t (id int);
    INSERT INTO t VALUES (1);
}
teardown { DROP STREAM IF EXISTS s, other; DROP TABLE t; }

session writer
step w_begin { BEGIN; }
step w_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step w_insert { INSERT INTO t VALUES (2); }
step w_commit { COMMIT; }

# Each of these takes a snapshot that does not see the writer's row.
session creator
step read_committed { BEGIN ISOLATION LEVEL READ COMMITTED; SELECT count(*) FROM t; }
step repeatable_read { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t; }
step create { CREATE STREAM s AS SELECT id FROM STREAMING t; }
step create_other { CREATE STREAM other AS SELECT count(*) FROM STREAMING t; }
step refresh { REFRESH STREAM s; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session reader
step sync { DO $$ BEGIN PERFORM streamext.sync(); END $$; }
step read { SELECT id FROM s ORDER BY id; }

# Creation waits for an open write.
permutation w_begin w_insert read_committed create w_commit commit sync read
permutation w_begin w_insert repeatable_read create w_commit commit sync read
permutation w_begin w_insert serializable create w_commit commit sync read

# The row is in the table's log already, for another stream.
permutation create_other repeatable_read w_insert create commit sync read

# A write waits for creation, and is then captured.
permutation read_committed create w_insert commit sync read
permutation w_snapshot create w_insert w_commit sync read
permutation read_committed create w_insert rollback create read

# REFRESH under a snapshot older than the stream's contents.
permutation create repeatable_read w_insert sync refresh commit sync read
