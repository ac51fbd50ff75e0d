# A transaction that writes early and commits late counts once, as do overlapping deletes of
# equal rows and prepared transactions.

setup
{
    CREATE TABLE ticket (id int);
    INSERT INTO ticket VALUES (7), (7), (7), (7);
    CREATE STREAM tickets AS SELECT id FROM STREAMING ticket;
    CREATE STREAM total AS SELECT count(*) FROM STREAMING ticket;
}
teardown { DROP STREAM tickets, total; DROP TABLE ticket; }

session a
step a_begin { BEGIN; }
step a_insert { INSERT INTO ticket VALUES (1); }
# Enough to put chunks into the log before the commit.
step a_churn
{
    INSERT INTO ticket SELECT generate_series(100, 20000);
    DELETE FROM ticket WHERE id > 100;
}
step a_delete { DELETE FROM ticket WHERE ctid = '(0,1)'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }
step a_prepare { PREPARE TRANSACTION 'regress_a'; }

session b
step b_begin { BEGIN; }
step b_insert { INSERT INTO ticket VALUES (2); }
step b_delete { DELETE FROM ticket WHERE ctid = '(0,2)'; }
step b_commit { COMMIT; }
step b_commit_a { COMMIT PREPARED 'regress_a'; }
step b_rollback_a { ROLLBACK PREPARED 'regress_a'; }

session reader
step sync { DO $$ BEGIN PERFORM streamext.sync(); END $$; }
step read { SELECT ARRAY(SELECT id FROM tickets ORDER BY id) AS ids, count FROM total; }

permutation a_begin a_insert b_insert sync read a_commit sync read
permutation a_begin a_churn b_insert sync read b_insert sync a_commit sync read
permutation a_begin a_churn b_insert sync a_rollback sync read
permutation a_begin b_begin a_delete b_delete b_commit sync read a_commit sync read
permutation a_begin b_begin a_delete b_delete a_commit b_commit sync read
permutation a_begin a_insert a_prepare b_insert sync read b_commit_a sync read
permutation a_begin a_insert a_prepare b_insert sync b_rollback_a sync read
