-- A mars3 table m holds what its heap twin h does, in whichever tier its rows are.
\set topic mars3_rows
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/mars3.psql
\pset format unaligned
\pset tuples_only on

CREATE TABLE m (id int PRIMARY KEY, v int, word text) USING mars3
    WITH (order_by = 'id', group_rows = 10, autoseal = off);
CREATE TABLE h (LIKE m INCLUDING ALL) USING heap;
CALL on_both($$INSERT INTO @ SELECT i * 37 % 101, i % 7, nullif('w' || i % 5, 'w0')
               FROM generate_series(1, 100) i$$);
SELECT tiers('m'), twins();
CALL compact('m');
SELECT tiers('m'), twins();
SELECT id FROM m LIMIT 3;

-- Changes to sealed rows
CALL on_both('DELETE FROM @ WHERE id <= 10');
CALL on_both('UPDATE @ SET v = v + 100 WHERE id % 10 = 5');
SELECT tiers('m'), twins();
BEGIN;
DELETE FROM m WHERE id > 50;
SAVEPOINT s;
UPDATE m SET v = 0;
CALL compact('m');
SELECT count(*), sum(v) FROM m;
ROLLBACK TO s;
SELECT count(*) FROM m;
ROLLBACK;
SELECT tiers('m'), twins();
CALL on_both('UPDATE @ t SET v = -1 FROM (VALUES (12), (12)) twice (id) WHERE t.id = twice.id');
CALL on_both($$MERGE INTO @ t USING generate_series(98, 102) i ON id = i
               WHEN MATCHED AND id = 98 THEN DELETE WHEN MATCHED THEN UPDATE SET v = i
               WHEN NOT MATCHED THEN INSERT VALUES (i, i)$$);
DELETE FROM m WHERE id = 13 RETURNING *, tableoid::regclass;
DELETE FROM h WHERE id = 13;
CALL compact('m');
SELECT tiers('m'), twins();

-- Unique indexes, and ON CONFLICT
INSERT INTO m VALUES (20);
CALL on_both('INSERT INTO @ VALUES (20, 1), (200, 1) ON CONFLICT DO NOTHING');
CALL on_both('INSERT INTO @ AS t VALUES (21, 1), (13, 1) ON CONFLICT (id) DO UPDATE SET v = t.v - 9');
INSERT INTO m VALUES (22), (22) ON CONFLICT (id) DO UPDATE SET v = 0;
CALL on_both('DELETE FROM @ WHERE id = 23; INSERT INTO @ VALUES (23)');
CREATE UNIQUE INDEX ON m (word) WHERE word = 'w1';
CREATE UNIQUE INDEX ON m ((id + 1));
CREATE INDEX CONCURRENTLY ON m (v);
CREATE INDEX ON m USING hash (word);
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT v FROM m WHERE v < 3;
SELECT twins('SELECT v FROM @ WHERE v < 3'), twins($$SELECT * FROM @ WHERE word = 'w2'$$),
    twins('SELECT * FROM @ WHERE id + 1 = 24'), twins('SELECT * FROM @ ORDER BY id DESC LIMIT 9');
CALL compact('m');
VACUUM m;
REINDEX TABLE m;
REINDEX TABLE CONCURRENTLY m;
SELECT twins('SELECT v FROM @ WHERE v < 3'), twins($$SELECT * FROM @ WHERE word = 'w2'$$);
RESET enable_seqscan;
SELECT outcome(format('CREATE INDEX ON m USING %s', method))
FROM unnest(ARRAY['brin (v)', 'gin ((ARRAY[v]))']) method;

-- System columns, TID scans and cursors
SELECT count(DISTINCT ctid::text) = count(*), bool_and(xmin::text <> '0' AND xmax::text = '0') FROM m;
SELECT id FROM m WHERE ctid = (SELECT ctid FROM m WHERE id = 40);
SELECT count(*) FROM m WHERE ctid = ANY ('{"(2147483648,1)","(4294967294,9)","(2147483680,999)"}');
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM m WHERE word = 'w3' AND id + 0 > 90;
FETCH c \gset
DELETE FROM m WHERE CURRENT OF c;
SELECT count(*) FROM m WHERE id = :id;
CALL compact('m');
ROLLBACK;
CREATE TABLE short (id int) USING mars3 WITH (group_rows = 4, autoseal = off);
INSERT INTO short SELECT generate_series(1, 5);
CALL compact('short');
INSERT INTO short VALUES (6);
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT id FROM short WHERE xmax::text = '0';
MOVE ALL c;
FETCH BACKWARD 3 c;
FETCH 2 c;
FETCH BACKWARD ALL c;
COMMIT;
SELECT outcome('SELECT * FROM m TABLESAMPLE SYSTEM (10)');

-- Foreign keys and triggers
CREATE TABLE child (id int REFERENCES m ON DELETE CASCADE) USING mars3
    WITH (autoseal = off);
INSERT INTO child VALUES (30), (30), (31);
INSERT INTO child VALUES (5);
CALL compact('child');
UPDATE m SET id = 300 WHERE id = 30;
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % of % to %', TG_WHEN, TG_OP, OLD.id, NEW.id;
    RETURN coalesce(NEW, OLD);
END $$;
CREATE TRIGGER before BEFORE UPDATE OR DELETE ON m FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER after AFTER INSERT OR UPDATE OR DELETE ON m FOR EACH ROW EXECUTE FUNCTION tell();
CALL on_both('DELETE FROM @ WHERE id = 30; UPDATE @ SET id = 320 WHERE id = 32');
CALL compact('m');
TABLE child;
SELECT twins();
DROP TABLE child, m, h;

-- Many types, extreme values, and values that are toasted or too large to seal
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TYPE pair AS (a int, b text);
CREATE TABLE h USING heap AS
SELECT i AS id, i % 2 = 0 AS b, (i % 127 - 63)::"char" AS c, (i * 997 % 65536 - 32768)::int2 AS i2,
    (ARRAY[-9223372036854775808, 9223372036854775807, 0, NULL])[i % 4 + 1]::int8 AS i8,
    (4294967295 - i)::oid AS o, (ARRAY['NaN', '-0', 'Infinity', '1.5'])[i % 4 + 1]::float4 AS f4,
    i / 7::float8 AS f8, round(i / 3.0, i % 4) AS n, noise(i, i % 70) AS t, 'x'::char(3) AS pad,
    ('n' || i % 3)::name AS nm, md5(i::text)::uuid AS u, i * interval '1 day 1 s' AS iv,
    timestamptz '2024-01-01' + i * interval '5 ms' AS ts, ARRAY[i, NULL] AS a,
    jsonb_build_object('k', i % 3) AS j, point(i, 1) AS p, (i, 'b')::pair AS r,
    (enum_range(NULL::mood))[i % 2 + 1] AS e, int4range(i, i + 1) AS range, NULL::text AS nothing,
    CASE i WHEN 1 THEN noise(1, 20000) WHEN 2 THEN repeat('ab', 1100000)
        WHEN 3 THEN repeat('cd', 1100000) WHEN 4 THEN repeat('z', 9000000) END AS large
FROM generate_series(1, 300) i;
CREATE TABLE m (LIKE h) USING mars3 WITH (order_by = 'e, t, j', autoseal = off);
INSERT INTO m TABLE h;
CALL compact('m');
SELECT unsealed_rows, groups > 1 FROM streamext.mars3_storage('m');
SELECT twins('SELECT md5(w::text) FROM @ w');
ALTER TABLE m SET (compresstype = 'none');
CALL on_both('UPDATE @ SET large = NULL WHERE id IN (2, 3, 4)');
CALL compact('m');
SELECT tiers('m'), twins('SELECT md5(w::text) FROM @ w');
CREATE TABLE no_columns USING mars3 WITH (group_rows = 4) AS SELECT FROM generate_series(1, 8);
SELECT tiers('no_columns'), count(*) FROM no_columns;

\i :tests/sql/include/teardown.psql
