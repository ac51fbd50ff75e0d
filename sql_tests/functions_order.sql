-- The order of rows that arrive together does not depend on batches.
\set topic functions_order
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE a (k int, v int, doc json, n numeric);
CREATE TABLE b (k int);
CREATE VIEW ab AS SELECT a.* FROM a JOIN b USING (k);
CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
    ('folded', 'SELECT earliest(v), latest(v) FROM STREAMING ab'),
    ('recomputed', 'SELECT earliest(v), latest(v), count(DISTINCT k) FROM STREAMING ab'),
    ('unordered', 'SELECT earliest(doc) AS e, latest(doc) AS l, earliest(n), latest(n) FROM STREAMING ab'),
    ('lagged', 'SELECT doc, lag(doc) FROM STREAMING ab'),
    ('scales', 'SELECT n, lag(n) FROM STREAMING ab'),
    ('staged', 'SELECT v, lag(v) FROM (SELECT unnest(ARRAY[v]) AS v FROM STREAMING ab) s'),
    ('ledger', 'SELECT v, _tp_delta, lag(v) FROM changelog(a, k) JOIN STREAMING b USING (k)');

-- Each stream takes the changes one by one, and its twin all in one batch.
SELECT count(streamext.execute(format('CREATE STREAM %s AS %s', name || twin, query)))
FROM queries, unnest('{"", _twin}'::text[]) twin;
SELECT count(streamext.execute(format('ALTER STREAM %s_twin PAUSE', name))) FROM queries;
INSERT INTO a VALUES (1, 20, '[2]', 1.0), (1, 30, '[3]', 1.00), (1, 10, '[1]', 1.000);
CALL sync();
INSERT INTO b VALUES (1);
CALL sync();
SELECT count(streamext.execute(format('ALTER STREAM %s_twin RESUME', name))) FROM queries;
SELECT name, differences(name::regclass, format('TABLE %s_twin', name))
FROM queries, streamext.sync();
TABLE folded;
TABLE recomputed;
SELECT * FROM staged ORDER BY v;

-- Without a join, the rows of one event keep their order.
CREATE STREAM listed AS
    SELECT earliest(x), latest(x) FROM STREAMING b, unnest(ARRAY[k + 5, k + 9, k]) x;
TABLE listed;

-- A ledger has the old row before the new one: joined, nested, and with two rows to an event.
CREATE TABLE c (k int, v int);
CREATE STREAM joined AS
    SELECT v, _tp_delta, lag(v) FROM changelog(c, k) JOIN STREAMING b USING (k);
CREATE STREAM present AS SELECT latest(v) FROM (SELECT * FROM changelog(c, k)) l JOIN STREAMING b USING (k);
CREATE STREAM nested AS
    SELECT latest(history) FROM (
        SELECT lags(v * _tp_delta, 0, 5) AS history
        FROM changelog((SELECT k, v FROM (SELECT * FROM changelog(c, k)) l), k) JOIN STREAMING b USING (k)) s;
CREATE STREAM doubled AS
    SELECT latest(history) FROM (
        SELECT lags(x * _tp_delta, 0, 6) AS history
        FROM changelog((SELECT k, x FROM c, unnest(ARRAY[v * 10, v]) x), k) JOIN STREAMING b USING (k)) s;

-- Neither of its entries sees the row that caused it.
CREATE STREAM matched AS
    SELECT l.v, _tp_delta, c.v AS seen FROM changelog(c, k) l LEFT LATEST JOIN c ON l.k = c.k;
INSERT INTO c VALUES (1, 9), (1, 2);
CALL sync();
SELECT * FROM joined ORDER BY v DESC, _tp_delta DESC;
TABLE present;
TABLE nested;
TABLE doubled;
SELECT * FROM matched ORDER BY v DESC, _tp_delta DESC;

-- One event can cause any number of entries. Each pair is an old row, then its successor, and
-- no left entry of a LATEST JOIN sees a right one of its own event.
CREATE TABLE parts (k int, n int);
CREATE TABLE kits (k int);
CREATE VIEW exploded AS SELECT k, n FROM parts JOIN kits USING (k);
INSERT INTO parts SELECT 1, generate_series(1, 600);
INSERT INTO kits VALUES (1);
CREATE STREAM entries AS
    SELECT k, n, _tp_delta, lag(n * _tp_delta) AS previous FROM changelog(exploded, k);
CREATE STREAM unseen AS
    SELECT l.k, l._tp_delta, r.n * r._tp_delta AS seen
    FROM changelog(exploded, k) l LEFT LATEST JOIN changelog(exploded, k) r ON l.k / 10 = r.k / 10;
BEGIN;
INSERT INTO parts SELECT 2, generate_series(1, 17000);
INSERT INTO parts VALUES (3, 1), (4, 1);
INSERT INTO kits VALUES (2), (3);
COMMIT;
CALL sync();
INSERT INTO kits VALUES (4);
CALL sync();
SELECT k, count(*), min(previous) FILTER (WHERE n = 1 AND _tp_delta = 1) AS before_first,
    count(*) FILTER (WHERE previous = CASE _tp_delta WHEN 1 THEN 1 - n ELSE n END) AS in_order
FROM entries GROUP BY k ORDER BY k;
SELECT k, seen, count(*) FROM unseen GROUP BY k, seen ORDER BY k;

-- A stream that only appends passes on the order of its source.
CREATE TABLE t (v int);
INSERT INTO t VALUES (1);
CREATE STREAM copied AS SELECT v FROM STREAMING INSERT t WHERE v > 0;
CREATE STREAM last AS SELECT latest(v) FROM STREAMING copied;
INSERT INTO t VALUES (8), (9), (8) \; DELETE FROM t WHERE v = 1;
CALL sync();
TABLE last;

\i :tests/sql/include/teardown.psql
