# Every snapshot sees each row of a mars3 table once, however the rows are moved, and a change
# that cannot follow its row fails instead of being lost.

setup
{
    CREATE TABLE m USING mars3 WITH (order_by = 'id', group_rows = 4, autoseal = off)
        AS SELECT generate_series(1, 4) AS id, 0 AS v;
    CREATE INDEX m_id ON m (id);
    INSERT INTO m VALUES (5, 0), (6, 0);
}
teardown { DROP TABLE m; }

session old
step o_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step o_serial { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; SELECT; }
step o_scan { SELECT string_agg(id || '=' || v, ' ' ORDER BY id) AS rows FROM m; }
step o_index
{
    SET LOCAL enable_seqscan = off;
    SELECT string_agg(id || '=' || v, ' ') AS rows FROM (SELECT * FROM m ORDER BY id) ordered;
}
step o_read_5 { SELECT v FROM m WHERE id = 5; }
step o_probe_5 { SELECT id FROM m WHERE id = 5; }
step o_update_2 { UPDATE m SET v = 2 WHERE id = 2; }
step o_update_6 { UPDATE m SET v = 2 WHERE id = 6; }
step o_insert { INSERT INTO m VALUES (8, 0); }
step o_commit { COMMIT; }

session new
step n_change { DELETE FROM m WHERE id = 1; UPDATE m SET v = 1 WHERE id IN (3, 5); }
step n_begin { BEGIN; }
step n_compact { SELECT FROM streamext.compact('m'); }
step n_commit { COMMIT; }
step n_vacuum { VACUUM m; }
step n_reindex { REINDEX INDEX m_id; }
step n_rewrite { VACUUM FULL m; }
step n_skew
{
    BEGIN ISOLATION LEVEL SERIALIZABLE;
    SET LOCAL enable_seqscan = off;
    SELECT FROM m WHERE id = 8;
    DELETE FROM m WHERE id = 5;
    COMMIT;
}

permutation o_begin n_change n_compact n_vacuum n_reindex o_scan o_index o_commit o_scan
permutation o_begin n_change n_compact n_rewrite o_scan o_index o_commit o_scan
permutation o_begin n_compact o_update_6 o_commit
permutation o_begin n_change n_compact o_update_2 o_commit
permutation n_begin n_compact o_scan o_update_6 n_commit o_scan
permutation o_serial o_read_5 n_compact n_skew o_insert o_commit
permutation o_serial n_compact n_skew o_read_5 o_insert o_commit
permutation n_vacuum o_serial o_probe_5 n_compact n_skew o_insert o_commit
