-- What cannot be captured or maintained is evaluated every refresh_interval.
\set topic polling
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/clock.psql
\i :tests/sql/include/refresh.psql
\set SHOW_CONTEXT never
-- Sealing would change the system columns
SET default_table_access_method = heap;

CREATE TABLE item (id int PRIMARY KEY, kind int, v int);
CREATE INDEX ON item (kind);
INSERT INTO item SELECT i, i % 3, i * 10 FROM generate_series(1, 9) i;
CREATE TABLE config (n int);
INSERT INTO config VALUES (2);
CREATE MATERIALIZED VIEW kinds AS SELECT kind, sum(v) AS total FROM item GROUP BY kind;
CREATE UNLOGGED TABLE scratch (id int, note text);
INSERT INTO scratch VALUES (1, 'a'), (1, 'a'), (2, 'b');
CREATE TABLE parent (id int);
CREATE TABLE child () INHERITS (parent);
INSERT INTO child VALUES (1);
CREATE TABLE parted (id int) PARTITION BY RANGE (id);
CREATE UNLOGGED TABLE part PARTITION OF parted DEFAULT;
INSERT INTO parted VALUES (1);

-- The statement must give the option, and no mode of events
CREATE STREAM s AS SELECT * FROM STREAMING kinds;
CREATE STREAM s AS SELECT * FROM STREAMING parted;
CREATE STREAM s AS SELECT id, ctid AS place FROM STREAMING item;
CREATE STREAM s AS SELECT * FROM STREAMING item ORDER BY v LIMIT (TABLE config);
CREATE STREAM s AS SELECT * FROM STREAMING item ORDER BY kind OFFSET 1 FETCH FIRST 3 ROWS WITH TIES;
CREATE STREAM s AS (SELECT * FROM STREAMING INSERT scratch) WITH (refresh_interval = '1 min');
SELECT outcome(format('CREATE STREAM s AS (%s) WITH (refresh_interval = ''1 min'')', query))
FROM unnest(ARRAY[
    'SELECT latest(note) FROM STREAMING scratch',
    'SELECT * FROM STREAMING INSERT item LIMIT (TABLE config)',
    'SELECT * FROM STREAMING scratch WITH NO DATA',
    'SELECT ctid FROM STREAMING item, STREAMING config',
    'SELECT * FROM STREAMING item FOR UPDATE']) query;
SELECT value, left(outcome(format('CREATE STREAM s AS (TABLE kinds) WITH (refresh_interval = %L)',
                                  value)), 5)
FROM unnest('{0, 0 s, 60, -1 min, 1 month, 400 days, on, ""}'::text[]) value;

CREATE STREAM joined AS (
    SELECT id, total, now() AS seen FROM STREAMING item LEFT JOIN STREAMING kinds USING (kind)
) WITH (refresh_interval = '1 hour');
SELECT regexp_replace(line, 'state_\d+', 'state_N')
FROM regexp_split_to_table(streamext.execute('EXPLAIN STREAM joined'), '\n') line
WHERE line ~ 'Refresh|again|everything';
DROP STREAM joined;

CREATE PROCEDURE poll(name text, query text) LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    PERFORM streamext.execute(format('CREATE STREAM %s AS (%s) WITH (refresh_interval = ''1 hour'')', name, query));
END $$;
CALL poll('matview', 'SELECT * FROM STREAMING kinds');
CALL poll('joined', 'SELECT id, total FROM STREAMING item LEFT JOIN STREAMING kinds USING (kind)');
CALL poll('twice', 'SELECT a.kind, b.kind AS b FROM STREAMING kinds a JOIN STREAMING kinds b ON a.total < b.total');
CALL poll('unlogged', 'SELECT note, count(*), max(id) FROM STREAMING scratch s GROUP BY note');
CALL poll('counted', 'SELECT count(*) FROM STREAMING scratch');
CALL poll('inherited', 'SELECT id, tableoid::int8 AS origin FROM STREAMING parent');
CALL poll('partitioned', 'SELECT id FROM STREAMING item WHERE id IN (SELECT id FROM STREAMING parted)');
CALL poll('catalog', $$SELECT attname FROM STREAMING pg_attribute WHERE attrelid = 'child'::regclass$$);
CALL poll('system', 'SELECT id, xmin::text AS made, i.ctid AS place FROM STREAMING item i');
CALL poll('sampled', 'SELECT count(*), sum(v) FROM STREAMING item TABLESAMPLE bernoulli (50) REPEATABLE (1)');
CALL poll('sampled_by_row', $$SELECT n, c FROM STREAMING config,
    LATERAL (SELECT count(*) c FROM STREAMING item TABLESAMPLE system (100) REPEATABLE (n)) s$$);
CALL poll('limited', $$SELECT array_agg(id) FROM (SELECT id FROM STREAMING item ORDER BY v DESC
    LIMIT (SELECT n FROM STREAMING config)) top$$);
CALL poll('limited_by_row', $$SELECT n, id FROM STREAMING config,
    LATERAL (SELECT id FROM STREAMING item ORDER BY v LIMIT n) top$$);
CALL poll('branch', $$SELECT id FROM STREAMING item UNION ALL
    (SELECT v FROM STREAMING item ORDER BY id OFFSET (TABLE config))$$);
CALL poll('framed', 'SELECT id, sum(v) OVER (ORDER BY id ROWS (TABLE config) PRECEDING) FROM STREAMING item');
CALL poll('with_ties', 'SELECT kind FROM STREAMING item ORDER BY kind OFFSET 1 FETCH FIRST 3 ROWS WITH TIES');
CALL poll('expanded', 'SELECT DISTINCT ON (kind) kind, generate_series(1, 2) FROM STREAMING item ORDER BY kind');
CALL poll('fraction', $$SELECT percentile_disc((SELECT 1.0 / n FROM STREAMING config))
    WITHIN GROUP (ORDER BY v) FROM STREAMING item$$);
CALL poll('records', $$SELECT count(*) FROM (SELECT DISTINCT ROW(kind, v / 50) FROM STREAMING item) d$$);
CREATE STREAM below AS SELECT sum(total) FROM STREAMING matview;
SELECT stream, sources, replace(refreshed, 'polling.', '') AS refreshed FROM follows();
SELECT compare();

-- Captured changes apply at once. sync() forces no refresh, and verify() shows what is stale.
INSERT INTO item VALUES (10, 1, 5);
REFRESH MATERIALIZED VIEW kinds;
CALL pass('59 min');
SELECT * FROM joined WHERE id = 10;
SELECT streamext.verify('matview'), refreshed_at FROM streamext.stat_streams WHERE stream = 'matview'::regclass;

-- Only the difference is written
CREATE TABLE versions AS SELECT kind, xmin::text AS made FROM matview;
CALL pass('1 min');
SELECT kind, total, made = matview.xmin::text AS untouched FROM matview JOIN versions USING (kind) ORDER BY 1;
SELECT streamext.verify('matview'), refreshed_at FROM streamext.stat_streams WHERE stream = 'matview'::regclass;

UPDATE config SET n = 4;
UPDATE item SET v = v + 1000 WHERE id IN (2, 3);
DELETE FROM item WHERE id = 6;
REFRESH MATERIALIZED VIEW kinds;
DELETE FROM scratch WHERE ctid = (SELECT min(ctid) FROM scratch WHERE id = 1);
CREATE TABLE sibling () INHERITS (parent);
INSERT INTO sibling VALUES (2);
ALTER TABLE child ADD extra int;
INSERT INTO parted VALUES (2);
CALL pass();
SELECT compare();

-- A table that could be captured stays polled until REFRESH STREAM
ALTER TABLE scratch SET LOGGED, REPLICA IDENTITY FULL;
TRUNCATE scratch;
CALL pass();
SELECT compare('unlogged');
REFRESH STREAM unlogged;
SELECT * FROM follows() WHERE stream IN ('unlogged', 'counted');

-- 'off' and PAUSE stop the refreshes. The option cannot be reset while the query needs it.
ALTER STREAM matview SET (refresh_interval = 'off');
ALTER STREAM twice PAUSE;
SELECT outcome('ALTER STREAM joined RESET (refresh_interval)');
DELETE FROM item WHERE kind = 0;
REFRESH MATERIALIZED VIEW kinds;
CALL pass();
SELECT (SELECT count(*) FROM matview) AS matview, (SELECT count(*) FROM twice) AS twice;
ALTER STREAM matview SET (refresh_interval = '1 min');
ALTER STREAM twice RESUME;
SELECT compare();

-- A refresh that fails leaves the rows, and is tried again
DROP STREAM twice, joined, below;
REFRESH MATERIALIZED VIEW kinds WITH NO DATA;
CALL set_clock('2031-01-01');
SELECT outcome($$SELECT streamext.sync('matview')$$);
SELECT state, (SELECT count(*) FROM matview) FROM streamext.streams WHERE stream = 'matview'::regclass;
DELETE FROM item WHERE kind = 1;
REFRESH MATERIALIZED VIEW kinds;
SELECT compare('matview');

-- A row that is newer than the last refresh moves the clock, but does not put off the next poll
CALL poll('decayed', $$SELECT id, total, sqrt(extract(epoch FROM now() - '2031-01-01') / 60 - v)::int AS root
    FROM STREAMING item JOIN STREAMING kinds USING (kind) WHERE id > 10$$);
CALL pass('40 min');
INSERT INTO item VALUES (11, 2, 31);
SELECT compare_at_clock('decayed');
REFRESH MATERIALIZED VIEW kinds;
CALL pass('20 min');
SELECT compare_at_clock('decayed');

CALL set_clock(NULL);
\i :tests/sql/include/teardown.psql
