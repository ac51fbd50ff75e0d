-- Joins on a range, with and without equalities, when both sides change in one batch.
\set topic band_joins
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE spans (k bigint, tag text, low int, high int);
CREATE TABLE points (k int, tag varchar(5), at int);
CREATE INDEX ON spans (k);
CREATE INDEX ON points (k);
SET streamext.join_skip_index_check = on;
CREATE STREAM no_key AS
SELECT s.low, p.at FROM STREAMING spans s JOIN STREAMING points p ON p.at BETWEEN s.low AND s.high;
CREATE STREAM one_key AS
SELECT s.k, s.low, p.at FROM STREAMING spans s JOIN STREAMING points p
ON p.k = s.k AND p.at BETWEEN s.low AND s.high;
CREATE STREAM two_keys AS
SELECT s.k, s.tag, p.at FROM STREAMING spans s JOIN STREAMING points p
ON p.k = s.k + 1 AND s.tag = p.tag AND p.at > s.low AND p.at < s.high;
RESET streamext.join_skip_index_check;

BEGIN;
INSERT INTO spans SELECT nullif(i % 7, 6), nullif(i % 3, 2), nullif(i, 50), i + i % 11
FROM generate_series(1, 300) i;
INSERT INTO points SELECT nullif(i % 8, 0), nullif(i % 5, 4), nullif(i % 311, 7)
FROM generate_series(1, 1000) i;
COMMIT;
SELECT compare();
SELECT EXISTS (TABLE no_key) AND EXISTS (TABLE one_key) AND EXISTS (TABLE two_keys) AS have_rows;

BEGIN;
UPDATE spans SET k = k + 1, high = high + 3 WHERE low % 2 = 0;
UPDATE points SET at = at + 1 WHERE k < 5;
DELETE FROM points WHERE at % 10 = 0;
COMMIT;
SELECT compare();

-- A change to either side is looked up by bounds that are derived for the other side. Those must
-- hold at the ends of months and of types, and when the clocks change.
DROP STREAM no_key, one_key, two_keys;
SET timezone = 'Europe/Berlin';
CREATE TABLE moments (k int, i int, n bigint, m numeric(4,1), d date, ts timestamp, tz timestamptz);
CREATE TABLE a (LIKE moments);
CREATE TABLE b (LIKE moments);
CREATE INDEX ON a (k, tz);
CREATE INDEX ON b (k, tz);
INSERT INTO moments
SELECT 1, i % 9, i % 11, i % 13 / 2.0, t, t, t
FROM generate_series(1, 40) i, LATERAL (SELECT CASE WHEN i <= 20
    THEN timestamp '2025-03-29 01:00' + i * interval '5.5 h'
    ELSE timestamp '2024-12-29' + i % 4 * interval '1 month' + i % 5 * interval '1 day' END) at (t);
INSERT INTO moments VALUES (1, NULL, NULL, 'NaN', 'infinity', 'infinity', 'infinity'),
    (1, NULL, NULL, NULL, '-infinity', '-infinity', '-infinity');
SELECT count(*) AS created FROM (VALUES
    ('b.i BETWEEN a.n - 2 AND a.n + 1'),
    ('b.n > a.i + 1 AND b.n < 4 + a.i'),
    ('b.m BETWEEN a.m - 0.5 AND a.m + 1'),
    ('b.d BETWEEN a.d - 1 AND a.d + 2'),
    ($$b.d BETWEEN a.d - interval '36 h' AND a.d + interval '36 h'$$),
    ($$b.ts BETWEEN a.ts - interval '1 month' AND a.ts - interval '1 month'$$),
    ($$b.ts BETWEEN a.ts + interval '1 month' AND a.ts + interval '1 month 1 day'$$),
    ($$b.tz BETWEEN a.tz + interval '1 day -2 h' AND a.tz + interval '1 day -2 h'$$),
    ($$b.tz BETWEEN a.tz - interval '11 h' AND a.tz + interval '11 h'$$)) conditions (condition),
    outcome(format('CREATE STREAM %I AS SELECT a.tz, b.i FROM STREAMING a JOIN STREAMING b'
        ' ON a.k = b.k AND %s', 's' || md5(condition), condition)) outcome
WHERE outcome = 'ok';
INSERT INTO a TABLE moments;
CALL sync();
INSERT INTO b TABLE moments;
INSERT INTO b VALUES
    (1, 2147483647, 9223372036854775807, 999.9, '5874897-12-31', '294276-12-31', '294276-12-31'),
    (1, -2147483648, -9223372036854775808, -999.9, '4714-11-24 BC', '4714-11-25 BC', '4714-11-25 BC');
SELECT compare();

-- Stored events are indexed by key and time, on both sides
CREATE STREAM events AS SELECT a.i, b.n FROM STREAMING INSERT a JOIN STREAMING INSERT b
ON a.k = b.k AND b.tz BETWEEN a.tz - interval '2 s' AND a.tz + interval '2 s';
SELECT pg_get_indexdef(indexrelid, 1, true) AS first, pg_get_indexdef(indexrelid, 2, true) AS second
FROM pg_index WHERE indrelid::regclass::text LIKE 'streamext_internal.state%' ORDER BY 1, 2;

\i :tests/sql/include/teardown.psql
