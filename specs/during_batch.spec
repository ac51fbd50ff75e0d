# While a batch is under way, writers and readers do not wait. DDL waits until it ends, or is long.
#
# A trigger on the stream holds the batch for as long as a session has advisory lock 1.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, 10), (2, 20);
    CREATE STREAM copied AS SELECT id, v FROM STREAMING t;
    CREATE STREAM total AS SELECT sum(v) FROM STREAMING copied;
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock(2);
        WHILE NOT pg_try_advisory_xact_lock(1) LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
        RETURN NULL;
    END $$;
    CREATE TRIGGER hold AFTER UPDATE ON total FOR EACH ROW EXECUTE FUNCTION hold();
}
teardown { DROP STREAM IF EXISTS total, copied; DROP TABLE t; DROP FUNCTION hold; }

session holder
step lock { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step held
{
    DO $$
    BEGIN
        FOR attempt IN 1..3000 LOOP
            IF EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 2) THEN
                RETURN;
            END IF;
            PERFORM pg_sleep(0.01);
        END LOOP;
        RAISE 'no batch has started';
    END $$;
}
step unlock { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }

session user
step update { UPDATE t SET v = v + 1 WHERE id = 1; }
step insert_delete { INSERT INTO t VALUES (3, 300); DELETE FROM t WHERE id = 2; }
step truncate { TRUNCATE t; }
step drop { DROP STREAM total; }
step refresh { REFRESH STREAM total; }
step impatient { SELECT streamext.sync('copied', '50 ms'); }

session reader
step sync { DO $$ BEGIN PERFORM streamext.sync(); END $$; }
step read { SELECT (SELECT sum(v) FROM copied) AS copied, sum AS total FROM total; }
step read_copied { SELECT sum(v) FROM copied; }

permutation lock update held update insert_delete read impatient unlock sync read

# The tester cannot tell by itself that a step waits for a worker, hence the markers.
permutation lock update held truncate(*) unlock sync read
permutation lock update held refresh(*) unlock sync read
permutation lock update held drop(*) unlock sync read_copied
