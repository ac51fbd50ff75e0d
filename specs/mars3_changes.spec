# Concurrent changes to sealed rows of a mars3 table end as they do in a heap.

setup
{
    CREATE TABLE m USING mars3 WITH (order_by = 'id', group_rows = 4, autoseal = off)
        AS SELECT generate_series(1, 4) AS id, 0 AS v;
    CREATE UNIQUE INDEX ON m (id);
}
teardown { DROP TABLE m; }

session a
setup { BEGIN; }
step a_update { UPDATE m SET v = v + 1 WHERE id + 0 = 1; }
step a_delete { DELETE FROM m WHERE id = 1; }
step a_share { SELECT id FROM m WHERE id = 1 FOR SHARE; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_update { UPDATE m SET v = v + 10 WHERE id + 0 = 1 RETURNING v; }
step b_update_if_zero { UPDATE m SET v = 10 FROM m o WHERE o.id = 2 AND m.v = o.v AND m.id < 3; }
step b_add { INSERT INTO m VALUES (5, 50); }
step b_update_from_new { UPDATE m SET v = m.v + o.v FROM m o WHERE o.id + 0 = 5 AND m.id = 1; }
step b_update_other { UPDATE m SET v = 20 WHERE id = 2; }
step b_insert { INSERT INTO m VALUES (1, 30); }
step b_upsert { INSERT INTO m VALUES (1, 30) ON CONFLICT (id) DO UPDATE SET v = m.v + 30; }
step b_share { SELECT id FROM m WHERE id = 1 FOR SHARE; }
step b_skip { SELECT id FROM m ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED; }
step b_nowait { SELECT id FROM m WHERE id = 1 FOR UPDATE NOWAIT; }
step b_show { SELECT string_agg(id || '=' || v, ' ' ORDER BY id) AS rows FROM m; }

permutation a_update b_update_other b_update a_commit b_show
permutation a_update b_update a_rollback b_show
permutation a_update b_update_if_zero a_commit b_show
permutation a_update b_upsert a_commit b_show
permutation a_delete b_update a_commit b_show
permutation a_delete b_insert a_commit b_show
permutation a_delete b_insert a_rollback b_show
permutation a_share b_share b_skip b_nowait b_update a_commit
permutation b_add a_update b_update_from_new a_commit b_show
