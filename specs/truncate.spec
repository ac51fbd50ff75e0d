# TRUNCATE and partition DDL count rows that their own snapshot does not see, and an old snapshot
# keeps seeing a stream's old rows.

setup
{
    CREATE TABLE t (id int) PARTITION BY RANGE (id);
    CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE t_high (id int);
    INSERT INTO t VALUES (1);
    CREATE STREAM ids AS SELECT id FROM STREAMING t;
    CREATE STREAM total AS SELECT count(*), max(id) FROM STREAMING t;
}
teardown { DROP STREAM ids, total; DROP TABLE IF EXISTS t, t_low, t_high; }

session ddl
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step truncate { TRUNCATE t; }
step attach { ALTER TABLE t ATTACH PARTITION t_high FOR VALUES FROM (10) TO (20); }
step detach { ALTER TABLE t DETACH PARTITION t_low; }
step drop { DROP TABLE t_low; }
step refresh { REFRESH STREAM ids; REFRESH STREAM total; }
step commit { COMMIT; }

session writer
step w_begin { BEGIN; }
step replace { DELETE FROM t; INSERT INTO t VALUES (2), (3); }
step fill_high { INSERT INTO t_high VALUES (11); }
step w_commit { COMMIT; }

session reader
step r_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step read { SELECT ARRAY(SELECT id FROM ids ORDER BY id) AS ids, * FROM total; }
step r_commit { COMMIT; }

session waiter
step sync { DO $$ BEGIN PERFORM streamext.sync(); END $$; }

permutation snapshot replace sync truncate commit sync read
permutation snapshot replace sync detach commit sync read
permutation snapshot replace sync drop commit sync read
permutation snapshot fill_high attach commit sync read
permutation w_begin replace snapshot truncate w_commit commit sync read
permutation r_begin truncate sync read r_commit read
permutation r_begin replace refresh read r_commit read
