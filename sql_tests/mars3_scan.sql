-- Mars3Scan reads only the columns and groups that it needs, and finds what a heap does.
\set topic mars3_scan
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/mars3.psql
\pset format unaligned
\pset tuples_only on

CREATE TYPE mood AS ENUM ('low', 'middle', 'high');
CREATE TABLE h USING heap AS
SELECT i AS id, date '2024-01-01' + i AS day, ('k' || to_char(i, 'FM000'))::varchar AS code,
    CASE WHEN i > 95 THEN i END::numeric AS rare, (enum_range(NULL::mood))[i / 40 + 1] AS mood,
    CASE WHEN i <= 10 THEN 'NaN' ELSE i::float8 END AS f, repeat('x', 70) || i AS long
FROM generate_series(1, 100) i ORDER BY i * 37 % 101;
CREATE TABLE m USING mars3 WITH (order_by = 'id', group_rows = 10, autoseal = off) AS TABLE h;
SELECT tiers('m');
CALL on_both('INSERT INTO @ (id) VALUES (15)');

EXPLAIN (COSTS OFF) SELECT sum(rare) FROM m WHERE id < 20 AND id % 2 = 0;
SELECT condition, groups_read('SELECT * FROM m WHERE ' || condition),
    twins('SELECT * FROM @ WHERE ' || condition)
FROM unnest(ARRAY[
    'id < 11', 'id <= 11', 'id = 10', 'id >= 90', 'id > 90', '90 < id', 'id BETWEEN 15 AND 25',
    'id = 5000000000', 'id <> 5', 'id IN (1, 55, NULL)', 'id < ALL (ARRAY[5, 50])',
    'id = (SELECT 42)', 'id = (SELECT NULL::int)', 'id < 5 OR id > 95', 'id < 5 + 0 * random()',
    $$day < timestamp '2024-01-12'$$, $$code = 'k042'$$, $$code < 'k011' COLLATE "C"$$,
    'rare IS NULL', 'rare IS NOT NULL', 'rare > 0', $$mood > 'middle'$$, 'f > 95',
    $$long = 'y'$$
]) condition;

-- Parameters change between scans.
SELECT twins('SELECT i, (SELECT count(*) FROM @ WHERE id <= i) FROM generate_series(0, 100, 7) i');
SET plan_cache_mode = force_generic_plan;
PREPARE above (int) AS SELECT count(*) FROM m WHERE id > $1;
SELECT groups_read('EXECUTE above (75)');
EXECUTE above (75);
DEALLOCATE above;
RESET plan_cache_mode;

-- In parallel
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
ALTER TABLE m SET (parallel_workers = 2);
EXPLAIN (COSTS OFF) SELECT id FROM m WHERE id > 12;
SELECT groups_read('SELECT id FROM m WHERE id > 12'), twins('SELECT id FROM @ WHERE id > 12');
SET parallel_leader_participation = off;
SELECT groups_read('SELECT id FROM m WHERE id > 12'), twins('SELECT id FROM @ WHERE id > 12');
SET enable_material = off;
SELECT twins('SELECT * FROM (VALUES (1), (2)) v LEFT JOIN (SELECT count(id) FROM @) c ON true');
SELECT twins('SELECT id FROM @ WHERE xmax::text = ''0''');
SET maintenance_work_mem = '128MB';
CREATE INDEX m_id ON m (id);
SET enable_seqscan = off;
SELECT twins('SELECT * FROM @ WHERE id > 12');
DROP INDEX m_id;
RESET ALL;
SET search_path = mars3_scan, helpers;
ALTER TABLE m RESET (parallel_workers);

-- Bounds are not used after a change of type that changes their order.
CREATE TABLE signs USING mars3 WITH (group_rows = 4) AS SELECT generate_series(-2, 1) AS n;
ALTER TABLE signs ALTER n TYPE oid;
SELECT groups_read('SELECT FROM signs WHERE n > 5'), count(*) FROM signs WHERE n > 5;

-- Compacting puts overlapping groups in order, once.
CALL on_both('INSERT INTO @ SELECT * FROM h WHERE id > 50');
CALL compact('m');
SELECT tiers('m'), twins(), groups_read('SELECT FROM m WHERE id = 72');
SELECT max(ctid::text) AS last_row FROM m \gset
CALL compact('m');
SELECT max(ctid::text) = :'last_row' FROM m;

-- Statistics count both tiers, also when the row tier is empty.
VACUUM m;
SELECT reltuples, relpages FROM pg_class WHERE oid = 'm'::regclass;
ANALYZE m;
SELECT reltuples FROM pg_class WHERE oid = 'm'::regclass;
ANALYZE h;
SELECT count(*) FROM pg_stats a JOIN pg_stats b USING (schemaname, attname, null_frac, n_distinct)
WHERE schemaname = 'mars3_scan' AND a.tablename = 'm' AND b.tablename = 'h';

-- Local times in a daylight-saving gap convert out of order, so bounds say nothing of them.
SET timezone = 'America/New_York';
CREATE TABLE local_times (at timestamp) USING mars3;
INSERT INTO local_times VALUES ('2024-03-10 02:30'), ('2024-03-10 03:00');
SELECT FROM streamext.compact('local_times');
SELECT count(*) FROM local_times WHERE at = timestamptz '2024-03-10 03:00-04';

\i :tests/sql/include/teardown.psql
