-- Options of mars3 tables, and what DDL and bulk loads do to them.
\set topic mars3_ddl
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/mars3.psql
\pset format unaligned
\pset tuples_only on

SELECT options, outcome(format('CREATE TABLE t (a int, j json) USING mars3 WITH (%s)', options))
FROM unnest(ARRAY[
    'compresstype = lz4', 'compresslevel = 0', 'compresslevel = 1.5', 'compresslevel',
    'group_rows = 8193', 'autoseal = maybe', 'autoseal, autoseal', $$order_by = 'a,'$$,
    'order_by = b', 'order_by = ctid', 'order_by = j', $$order_by = 'a, a'$$, 'colour = red'
]) options;
CREATE TABLE t (a int) USING mars3 WITH (compresslevel = 20);
SELECT outcome('CREATE TABLE t (a int) USING heap WITH (compresstype = zstd)');

CREATE TABLE m (id int, "Word" text, n int) USING mars3
    WITH (compresstype = 'zstd', order_by = '"Word", id', fillfactor = 90, autoseal = off);
CREATE TABLE IF NOT EXISTS m (id int) USING mars3 WITH (compresslevel = 5);
SELECT options('m');
ALTER TABLE m SET (fillfactor = 80), RESET (compresstype), SET (compresslevel = 3, group_rows = 10);
ALTER TABLE m SET (order_by = 'nothing');
ALTER TABLE m RENAME "Word" TO word;
SELECT options('m');

-- COPY writes groups, unless it has few rows or something needs their TIDs.
CREATE TABLE h (LIKE m) USING heap;
COPY m FROM stdin (FORMAT csv);
1,a,1
\.
COPY m FROM stdin (FORMAT csv);
2,e,1
3,d,1
4,c,1
5,b,1
6,a,1
\.
SELECT tiers('m'), string_agg(word, '') FROM m;
COPY m FROM stdin (FORMAT csv);
7,a,1
8,a,1
9,a,1
10,a,1
11,a,1
no number,a,1
\.
CREATE INDEX m_id ON m (id);
COPY m FROM stdin (FORMAT csv);
7,a,1
8,a,1
9,a,1
10,a,1
11,a,1
\.
SELECT tiers('m');
INSERT INTO h TABLE m;

-- Columns come, go and change.
CALL on_both($$ALTER TABLE @ ADD added text DEFAULT 'old', ADD empty int$$);
CALL on_both($$ALTER TABLE @ ALTER added SET DEFAULT 'new'; INSERT INTO @ VALUES (12)$$);
SELECT twins(), twins($$SELECT * FROM @ WHERE added = 'old' AND empty IS NULL$$);
CALL on_both('ALTER TABLE @ DROP word');
SELECT options('m'), twins();
ALTER TABLE m ALTER empty TYPE json USING NULL, SET (order_by = 'empty');
CALL on_both('ALTER TABLE @ ALTER id TYPE numeric, ALTER n TYPE text, ADD serial serial');
SELECT tiers('m'), twins('SELECT id, n, added, empty FROM @');
CALL on_both('ALTER TABLE @ DROP serial');
ALTER TABLE m ADD CHECK (id < 12);

-- Rewrites
CALL on_both('DELETE FROM @ WHERE id = 2; INSERT INTO @ VALUES (13)');
VACUUM FULL m;
SELECT deleted_rows, twins() FROM streamext.mars3_storage('m');
CLUSTER m USING m_id;
BEGIN;
TRUNCATE m;
SELECT tiers('m');
ROLLBACK;
ALTER TABLE m SET UNLOGGED;
ALTER TABLE m SET LOGGED;
SELECT tiers('m'), twins();
ALTER TABLE m SET ACCESS METHOD heap;
SELECT options('m'), twins();
ALTER TABLE m SET ACCESS METHOD mars3, SET (order_by = 'id', group_rows = 4, autoseal = off);
SELECT options('m'), tiers('m'), twins();
CREATE TABLE narrow USING heap AS SELECT generate_series(1, 10) AS id;
ALTER TABLE narrow SET ACCESS METHOD mars3;
CALL compact('narrow');
SELECT tiers('narrow');

-- A table that is emptied in place numbers its groups afresh.
CREATE TEMP TABLE scratch (id int PRIMARY KEY, v int) USING mars3 ON COMMIT DELETE ROWS;
BEGIN;
INSERT INTO scratch VALUES (1, 1);
CALL compact('scratch');
SET LOCAL enable_seqscan = off;
SELECT * FROM scratch WHERE id > 0;
COMMIT;
BEGIN;
INSERT INTO scratch VALUES (2, 2);
CALL compact('scratch');
SET LOCAL enable_seqscan = off;
SELECT * FROM scratch WHERE id > 0;
COMMIT;
DROP TABLE scratch;

CREATE MATERIALIZED VIEW view USING mars3 WITH (group_rows = 4, autoseal = off) AS SELECT id FROM h;
REFRESH MATERIALIZED VIEW view;
CREATE UNIQUE INDEX ON view (id);
DELETE FROM h WHERE id = 3;
REFRESH MATERIALIZED VIEW CONCURRENTLY view;
SELECT tiers('view');

-- Partitions
CREATE TABLE whole (id int, k int) PARTITION BY RANGE (id);
CREATE INDEX ON whole (k);
CREATE TABLE low PARTITION OF whole FOR VALUES FROM (0) TO (10) USING mars3 WITH (order_by = 'k');
CREATE TABLE high PARTITION OF whole DEFAULT USING heap;
INSERT INTO whole SELECT i, -i FROM generate_series(1, 20) i;
CALL compact('whole');
UPDATE whole SET id = id + 20 WHERE k = -3;
ALTER TABLE whole RENAME k TO key;
SELECT tiers('whole'), options('low'), count(*), sum(id) FROM whole;
DROP INDEX whole_k_idx;
ALTER TABLE whole ALTER key TYPE xid USING key::text::xid;

-- Who may call the functions, and when
SELECT outcome($$SELECT streamext.compact('high')$$), outcome('SELECT streamext.compact(1)');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT outcome($$SELECT streamext.compact('m')$$);
COMMIT;
CREATE ROLE regress_mars3_user;
SET ROLE regress_mars3_user;
SELECT outcome($$SELECT streamext.compact('m')$$), outcome($$SELECT tiers('m')$$),
    outcome('ALTER TABLE m SET (compresslevel = 2)');
RESET ROLE;
DROP ROLE regress_mars3_user;

-- The sort key of a typed table follows its type.
CREATE TYPE single AS (a int);
CREATE TABLE typed OF single USING mars3 WITH (order_by = 'a');
ALTER TYPE single RENAME ATTRIBUTE a TO z CASCADE;
SELECT reloptions FROM pg_class WHERE oid = 'typed'::regclass;

-- A direct load takes no row that an update could not write.
SELECT left(outcome(format(
    'CREATE TABLE too_wide USING mars3 WITH (group_rows = 4) AS SELECT %s FROM generate_series(1, 4)',
    string_agg('1::int8 AS c' || n, ', '))), 21)
FROM generate_series(1, 1100) n;

-- A trigger on one partition sees the rows that COPY has put into another.
CREATE TABLE watched (id int) PARTITION BY RANGE (id);
CREATE TABLE watched_low PARTITION OF watched FOR VALUES FROM (0) TO (10)
    USING mars3 WITH (group_rows = 4);
CREATE TABLE watched_high PARTITION OF watched DEFAULT;
CREATE FUNCTION count_low() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% sees % rows', TG_WHEN, (SELECT count(*) FROM watched_low);
    RETURN NEW;
END $$;
CREATE TRIGGER count_low BEFORE INSERT ON watched_high FOR EACH ROW EXECUTE FUNCTION count_low();
COPY watched FROM stdin;
1
2
3
10
\.
CREATE OR REPLACE TRIGGER count_low AFTER INSERT ON watched_high
    FOR EACH ROW EXECUTE FUNCTION count_low();
COPY watched FROM stdin;
4
5
10
\.
DROP TRIGGER count_low ON watched_high;
COPY watched FROM stdin;
6
7
\.
SELECT tiers('watched');

\i :tests/sql/include/teardown.psql
