-- Keys and extremes that are equal without being identical, or too wide for a btree.
\set topic group_keys
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- Equal keys form one group, which shows a key that one of its rows has
CREATE TABLE alike (id int, n numeric, f float8, span interval, padded bpchar, doc jsonb);
CREATE STREAM by_numeric AS SELECT n, count(*) FROM STREAMING alike GROUP BY n;
CREATE STREAM by_float AS SELECT f, count(*) FROM STREAMING alike GROUP BY f;
CREATE STREAM by_interval AS SELECT span, count(*) FROM STREAMING alike GROUP BY span;
CREATE STREAM by_padded AS SELECT padded, count(*) FROM STREAMING alike GROUP BY padded;
CREATE STREAM by_jsonb AS SELECT doc, count(*) FROM STREAMING alike GROUP BY doc;
CREATE STREAM extremes AS SELECT min(n), max(span), min(f) AS f FROM STREAMING alike;
CREATE STREAM uniques AS SELECT DISTINCT n FROM STREAMING alike;
CREATE STREAM copied AS SELECT n, f, span, padded, doc FROM STREAMING alike;
INSERT INTO alike VALUES (1, 1.0, '0', '1 day', 'a', '[1.0]');
CALL sync();
INSERT INTO alike VALUES (2, 1.00, '-0', '24 hours', 'a ', '[1.00]');
CALL sync();
SELECT by_numeric.count, by_float.count, by_interval.count, by_padded.count, by_jsonb.count
FROM by_numeric, by_float, by_interval, by_padded, by_jsonb;
SELECT sum(streamext.verify(stream)) FROM streamext.streams;
DELETE FROM alike WHERE id = 1;
SELECT compare();
UPDATE alike SET n = 1.000, f = '0', span = '1 day', padded = 'a  ', doc = '[1]';
SELECT compare();
DROP TABLE alike CASCADE;

-- Key types that only sort, only hash, or are built of others
CREATE TYPE pair AS (a int, b text);
CREATE TABLE odd (id int, bits varbit, cash money, x xid, p pair, list numeric[], r int4range);
CREATE STREAM by_sortable AS SELECT bits, cash, sum(id) FROM STREAMING odd GROUP BY 1, 2;
CREATE STREAM by_hashable AS SELECT x, sum(id) FROM STREAMING odd GROUP BY 1;
CREATE STREAM by_composite AS SELECT p, list, r, sum(id) FROM STREAMING odd GROUP BY 1, 2, 3;
INSERT INTO odd VALUES (1, '01', 1, '5', (1, NULL), '{1, NULL}', '[1, 2]'),
    (2, '010', 1, '6', (NULL, NULL), '{}', 'empty'), (4, NULL, NULL, NULL, NULL, '{}', 'empty');
SELECT compare();
INSERT INTO odd SELECT id * 8, bits, cash, x, p, list, r FROM odd;
SELECT compare();
DELETE FROM odd WHERE id IN (1, 2, 16);
SELECT compare();
DROP TABLE odd CASCADE;

-- Wide keys and extremes, which differ only at their ends
CREATE TABLE wide (id int, k text, v text);
CREATE STREAM by_wide_key AS SELECT k, count(*), sum(id) FROM STREAMING wide GROUP BY k;
CREATE STREAM wide_extremes AS SELECT min(v), max(v) FROM STREAMING wide;
CREATE STREAM wide_both AS SELECT k, min(v), max(v) FROM STREAMING wide GROUP BY k;
CREATE STREAM wide_distinct AS SELECT DISTINCT v FROM STREAMING wide;
INSERT INTO wide SELECT i, noise(1, 20000) || i % 2, noise(2, 20000) || i FROM generate_series(1, 8) i;
SELECT compare();
DELETE FROM wide WHERE id IN (1, 2, 8);
SELECT compare();
SELECT right(k, 1) AS k, right(min, 1) AS min, right(max, 1) AS max FROM wide_both ORDER BY 1;
-- Narrow values among them, and wide ones that compress
INSERT INTO wide VALUES (9, noise(1, 20000) || 1, ''), (10, noise(1, 20000) || 1, 'z'),
    (11, repeat('k', 50000), repeat('v', 50000)), (12, repeat('k', 50000), noise(2, 100));
SELECT compare();
DELETE FROM wide WHERE id IN (3, 9, 10, 11);
SELECT compare();
TRUNCATE wide;
SELECT compare();

-- More keys than an index has columns
SELECT outcome(format('CREATE STREAM many_keys AS SELECT %s, max(v) FROM STREAMING wide GROUP BY %s',
    string_agg(format('id + %s AS k%1$s', i), ', '), string_agg(i::text, ', ')))
FROM generate_series(1, 40) i;
INSERT INTO wide VALUES (1, 'k', 'a'), (1, 'k', 'b'), (2, 'k', 'c');
SELECT compare('many_keys');
DELETE FROM wide WHERE v > 'a';
SELECT compare('many_keys');

\i :tests/sql/include/teardown.psql
