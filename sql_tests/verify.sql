-- streamext.verify and streamext.sync.
\set topic verify
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k text, f float8);
INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 3);
CREATE STREAM keys AS SELECT k FROM STREAMING t;
SELECT streamext.verify('keys');

-- A running stream is compared at its own position, so a backlog is no difference
BEGIN;
INSERT INTO t VALUES (4, 'a', 4);
SELECT streamext.verify('keys');
COMMIT;
CALL sync();

-- A paused one is compared with the present rows; duplicates count
ALTER STREAM keys PAUSE;
INSERT INTO t VALUES (5, 'a', 5), (6, 'a', 6);
SELECT streamext.verify('keys');
DELETE FROM t WHERE k = 'b';
SELECT streamext.verify('keys');
ALTER STREAM keys RESUME;
CALL sync();
SELECT streamext.verify('keys');

-- A function that is not as immutable as it says: each row is both missing and surplus
CREATE TABLE bound AS SELECT 0 AS last;
CREATE FUNCTION shifted(n int) RETURNS numeric LANGUAGE plpgsql IMMUTABLE
AS 'BEGIN RETURN CASE WHEN n <= (TABLE bound) THEN -n ELSE n END; END';
CREATE STREAM shifts AS SELECT shifted(id) FROM STREAMING t;
UPDATE bound SET last = 2;
SELECT streamext.verify('shifts');
REFRESH STREAM shifts;
SELECT streamext.verify('shifts');
DROP STREAM shifts;

-- Float sums may differ by rounding, but by no more
CREATE STREAM sums AS SELECT k, sum(f), avg(f), sum(f::float4) AS single FROM STREAMING t GROUP BY k;
INSERT INTO t SELECT i, 'c', 0.1 FROM generate_series(10, 1009) i;
CALL sync();
SELECT sum AS exact, (SELECT sum(f) FROM t WHERE k = 'c') <> sum AS plain_differs,
    streamext.verify('sums')
FROM sums WHERE k = 'c';
ALTER STREAM sums PAUSE;
UPDATE t SET f = 0.2 WHERE id = 10;
SELECT streamext.verify('sums') > 0 AS differs;
DROP STREAM sums;

-- An aggregate that states no order may have any, but must have the right elements
SET client_min_messages = warning;
CREATE TABLE tags (id int PRIMARY KEY, post int, name text) USING heap;
INSERT INTO tags VALUES (1, 1, 'zx'), (2, 1, 'my'), (3, 1, 'a');
CREATE STREAM any_text AS SELECT post, string_agg(name, ', ') FROM STREAMING tags GROUP BY post;
CREATE STREAM any_array AS
    SELECT * FROM (SELECT coalesce(array_agg(name), '{}') FROM STREAMING tags) q UNION ALL SELECT '{}';
CREATE STREAM any_json AS SELECT json_agg(name), json_object_agg(name, post) FROM STREAMING tags;
CREATE STREAM any_jsonb AS SELECT jsonb_agg(to_jsonb(z)) FROM (SELECT post, name FROM STREAMING tags) z;
CREATE STREAM any_subquery AS SELECT ARRAY(SELECT name FROM STREAMING tags);
CREATE STREAM any_window AS SELECT array_agg(name) OVER () FROM STREAMING tags;
CREATE STREAM any_derived AS
    SELECT md5(string_agg(name, '')), (array_agg(name))[1], max(name) FROM STREAMING tags;
CREATE STREAM stated AS
    SELECT jsonb_agg(to_jsonb(z) ORDER BY id) FROM (SELECT id, name FROM STREAMING tags) z;
CREATE STREAM stated_below AS
    SELECT array_agg(name) FROM (SELECT * FROM STREAMING tags ORDER BY id) q;
CREATE VIEW verdicts AS
    SELECT stream::text COLLATE "C", streamext.verify(stream) FROM streamext.streams
    WHERE stream::text ~ '^(any|stated)' ORDER BY 1;
UPDATE tags SET id = 9 WHERE id = 1;
CALL sync();
SELECT string_agg, (SELECT string_agg(name, ', ') FROM tags) AS plain FROM any_text;
SELECT sum(verify) FROM verdicts;
SELECT count(streamext.execute(format('ALTER STREAM %s PAUSE', stream))) FROM verdicts;
UPDATE tags SET id = 8 WHERE id = 2;
SELECT * FROM verdicts WHERE verify > 0;
UPDATE tags SET name = translate(name, 'xy', 'yx');
TABLE verdicts;
RESET client_min_messages;

-- Streams that their sources' present rows do not determine
CREATE TABLE labels (k text);
CREATE STREAM of_events AS SELECT k FROM STREAMING INSERT t;
CREATE STREAM of_new_rows AS (SELECT k FROM STREAMING t WITH NO DATA);
CREATE STREAM of_lookup AS SELECT k FROM STREAMING t JOIN labels USING (k);
CREATE STREAM of_random AS SELECT random() FROM STREAMING t;
CREATE STREAM of_now AS SELECT now() FROM STREAMING t;
SELECT outcome(format('SELECT streamext.verify(%L)', name))
FROM unnest('{of_events, of_new_rows, of_lookup, of_random, of_now, t}'::text[]) name;
SELECT streamext.verify(NULL);

-- sync does not wait out a batch interval
ALTER STREAM keys SET (batch_interval = '1h');
DELETE FROM t WHERE k = 'c';
CALL sync('keys');
DELETE FROM t WHERE id > 1;
CALL sync('keys');
SELECT streamext.sync('keys', '-1 s');

\i :tests/sql/include/teardown.psql
