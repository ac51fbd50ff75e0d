-- What streams store must stay as it is from one release to the next.  If a line of this test's
-- output changes, existing streams need a recorded choice or a conversion in src/upgrade/.
SET client_min_messages = warning;
SET timezone = 'UTC';
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA formats;
SET search_path = formats;

-- Indexes on state tables and targets hold these hashes.  The values are those of version 0.1
-- on a little-endian machine.
CREATE TYPE pair AS (a int, b text);
SELECT name, image, key FROM (VALUES
    ('null', streamext.image_hash(NULL::int), streamext.key_hash(NULL::text)),
    ('bool', streamext.image_hash(true), streamext.key_hash(true)),
    ('int2', streamext.image_hash(-2::int2), streamext.key_hash(-2::int2)),
    ('int4', streamext.image_hash(-2), streamext.key_hash(-2)),
    ('int8', streamext.image_hash(-2::int8), streamext.key_hash(-2::int8)),
    ('float8', streamext.image_hash(0.5::float8), streamext.key_hash(0.5::float8)),
    ('numeric', streamext.image_hash(1.50), streamext.key_hash(1.50)),
    ('numeric(5,2)', streamext.image_hash(1.5::numeric(5,2)), streamext.key_hash(1.5::numeric(5,2))),
    ('text', streamext.image_hash(text 'abc'), streamext.key_hash(text 'abc')),
    ('bpchar', streamext.image_hash(bpchar 'abc '), streamext.key_hash(bpchar 'abc ')),
    ('name', streamext.image_hash(name 'abc'), streamext.key_hash(name 'abc')),
    ('uuid', streamext.image_hash(md5('')::uuid), streamext.key_hash(md5('')::uuid)),
    ('timestamptz', streamext.image_hash(timestamptz '2020-01-02'),
        streamext.key_hash(timestamptz '2020-01-02')),
    ('interval', streamext.image_hash(interval '24 h'), streamext.key_hash(interval '24 h')),
    ('json', streamext.image_hash(json '{"a": 1}'), streamext.key_hash(json '{"a": 1}')),
    ('jsonb', streamext.image_hash(jsonb '{"a": 1}'), streamext.key_hash(jsonb '{"a": 1}')),
    ('array', streamext.image_hash(ARRAY[1, NULL]), streamext.key_hash(ARRAY[1, NULL])),
    ('row', streamext.image_hash((1, 'x')::pair), streamext.key_hash((1, 'x')::pair)),
    ('rows', streamext.image_hash(ARRAY[(1, NULL)::pair]), streamext.key_hash(ARRAY[(1, NULL)::pair])),
    ('several', streamext.image_hash(1, NULL::int, text 'a', 2.0),
        streamext.key_hash(1, NULL::int, text 'a', 2.0))
) hashes (name, image, key);

-- A stream's state serves only a plan with the signature that it has recorded.
CREATE TABLE t (gone int, id int PRIMARY KEY, k int, v int, n numeric, word text, ts timestamptz);
ALTER TABLE t DROP gone;
CREATE TABLE u (LIKE t INCLUDING ALL);
CREATE TABLE bag (k int, p pair);
CREATE TABLE label (k int, label text);
INSERT INTO bag VALUES (1);
CREATE INDEX ON t (k);
CREATE INDEX ON u (k);

CREATE STREAM collected AS SELECT v, id FROM STREAMING t;
CREATE STREAM admitted AS SELECT k, p FROM STREAMING bag WITH NO DATA;
CREATE STREAM remembered AS SELECT label FROM STREAMING bag JOIN label USING (k);
CREATE STREAM remembered_by_target AS SELECT id, label FROM STREAMING t JOIN label USING (k);
CREATE STREAM folded AS
    SELECT k, count(*), avg(v), var_pop(v), min(word) FROM STREAMING t GROUP BY k;
CREATE STREAM folded_events AS SELECT word, max(v), latest(k) FROM STREAMING t GROUP BY word;
CREATE STREAM distinct_events AS SELECT DISTINCT k FROM STREAMING INSERT t;
CREATE STREAM spelled AS SELECT n FROM STREAMING t INTERSECT SELECT n FROM STREAMING u;
CREATE STREAM probed AS SELECT id, (SELECT sum(v) FROM STREAMING u WHERE k = t.k) FROM STREAMING t;
CREATE STREAM recomputed AS SELECT k, array_agg(v ORDER BY id) FROM STREAMING t GROUP BY k;
CREATE STREAM neighbors AS
    SELECT id, lead(v, 2) OVER (PARTITION BY k ORDER BY word DESC) FROM STREAMING t;
CREATE STREAM top_events AS SELECT id FROM STREAMING INSERT t ORDER BY v LIMIT 3;
CREATE STREAM sessions AS SELECT id, window_start FROM session(t, ts, 4s, 1d) PARTITION BY k;
CREATE STREAM closed_hops AS SELECT count(*) FROM hop(STREAMING INSERT t, ts, 1s, 2s)
    GROUP BY window_end EMIT AFTER WINDOW CLOSE AND TIMEOUT 1m;
CREATE STREAM closed_sessions AS SELECT count(*) FROM session(STREAMING INSERT t, ts, 4s)
    PARTITION BY k GROUP BY window_start EMIT AFTER WINDOW CLOSE WITH DELAY 1s;
CREATE STREAM deduplicated AS SELECT id FROM dedup(t, k, 5s, 100);
CREATE STREAM lagged AS SELECT lag(v, 3) OVER (PARTITION BY k) FROM STREAMING t;
CREATE STREAM newest AS SELECT k, v FROM changelog(t, k, ts, true);
CREATE STREAM as_of AS
    SELECT t.id, u.v FROM t ASOF JOIN u ON t.k = u.k AND t.ts >= u.ts AND lag_behind(3s, t.ts, u.ts);
CREATE STREAM versioned AS SELECT k, count(*), emit_version() FROM STREAMING t GROUP BY k;
CREATE STREAM nearest AS SELECT id, (SELECT max(id) FROM STREAMING u WHERE id < t.id) FROM STREAMING t;
CREATE STREAM above AS SELECT id FROM STREAMING t WHERE id > (SELECT max(id) FROM STREAMING u);
CREATE STREAM aged AS SELECT id, age(ts) FROM STREAMING t;
CREATE STREAM walked AS WITH RECURSIVE r AS (
    SELECT 1 AS n UNION ALL SELECT id FROM r JOIN STREAMING t ON k = r.n) CYCLE n SET looped USING path
    SELECT n FROM r;
CREATE STREAM reached AS WITH RECURSIVE r AS (
    SELECT 1 AS n UNION SELECT id FROM r JOIN STREAMING t ON k = r.n) TABLE r;
CREATE STREAM timed AS SELECT id, id < extract(epoch FROM now()) AS is_past FROM STREAMING t;
CREATE STREAM polled AS (SELECT id, xmin::text AS made FROM STREAMING t) WITH (refresh_interval = '1 day');

SELECT target || E'\n    ' || array_to_string(signature, E'\n    ')
FROM streamext_internal.stream ORDER BY id;

DROP SCHEMA formats CASCADE;
