-- Which uses of the clock are stamps, followed or refreshed, and what a stream's clock survives.
\set topic clock_uses
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/clock.psql
SET client_min_messages = warning;
CALL set_clock('2030-01-01 12:00');
CREATE TABLE t (id int PRIMARY KEY, at timestamptz, day date);
CREATE TABLE lookup (id int, label text, until timestamptz);
INSERT INTO t SELECT i, at, at FROM generate_series(1, 4) i,
    LATERAL (SELECT timestamptz '2029-12-31 06:00' + i * interval '1 day') t (at);
INSERT INTO lookup SELECT id, 'first', at FROM t;

-- "once" is a stamp, or a lookup.
CREATE TABLE uses (query text, expected text);
INSERT INTO uses VALUES
    ('SELECT id, now() AS seen FROM $t', 'once'),
    ('SELECT current_date, count(*), min(now()) FROM $t GROUP BY 1', 'once'),
    ('SELECT count(*) FROM tumble($t, now(), 1s) GROUP BY window_start', 'once'),
    ('SELECT id FROM $t WHERE at > clock_timestamp()', 'once'),
    ('SELECT now() - at > 1m AS late, age(at) FROM $INSERT t', 'once'),
    ('SELECT late FROM (SELECT at < now() AS late FROM $INSERT t) e GROUP BY 1', 'once'),
    ('SELECT avg(now() - at) FROM $INSERT t', 'once'),
    ('SELECT id FROM $INSERT t WHERE age(at) < 1d', 'once'),
    ('SELECT id FROM $t WHERE id IN (SELECT id FROM lookup WHERE until > now())', 'once'),
    ('SELECT label FROM $t LEFT JOIN lookup l ON l.id = t.id AND until > now()', 'once'),
    ('SELECT now() AS seen FROM $t WHERE at > now()', 'followed, once'),
    ('SELECT FROM (SELECT now() AS seen FROM $INSERT t) e WHERE seen > now() - 1h', 'followed, once'),
    ('SELECT FROM tumble($t, now(), 1s) WHERE window_end < now()', 'followed, once'),
    ('SELECT FROM $t WHERE at > now() - (SELECT max(id) * 1d FROM lookup)', 'followed, once'),
    ('SELECT count(*) FILTER (WHERE at > now()) FROM $INSERT t', 'followed'),
    ('SELECT at > now() FROM $INSERT t GROUP BY 1', 'followed'),
    ('SELECT age(at) FROM $t', 'refreshed'),
    ('SELECT id FROM $t WHERE age(at) < 1d', 'refreshed'),
    ('SELECT id FROM $t ORDER BY id / extract(epoch FROM now() - at) LIMIT 2', 'refreshed'),
    ('SELECT id FROM $t WHERE coalesce(at, now()) >= now()', 'refreshed'),
    ('SELECT id FROM $t WHERE extract(hour FROM now()) < 9', 'refreshed'),
    ('SELECT now() - max(at) FROM $INSERT t', 'refreshed'),
    ('SELECT count(*) FROM $t GROUP BY ROLLUP (now() - at) HAVING extract(epoch FROM now() - at) > 0', 'refreshed'),
    ('SELECT now() - at FROM $t WHERE at < now()', 'followed, refreshed'),
    ('WITH p AS (SELECT now() AS since) SELECT since FROM $t, p WHERE at > since', 'followed, refreshed'),
    ('SELECT count(*) FROM (SELECT at, now() AS n FROM $t) s WHERE at < n GROUP BY n', 'followed, refreshed'),
    ('SELECT id FROM (SELECT DISTINCT id, at, now() AS n FROM $t) s WHERE at < n', 'followed, refreshed'),
    ('SELECT n, n > ''2030-01-01'' AS a FROM (SELECT now() AS n FROM $t) s', 'once'),
    ('SELECT id FROM (SELECT id, now() - at AS delay FROM $INSERT t) e WHERE delay > 1m', 'followed'),
    ('SELECT * FROM (SELECT id, now() - at AS delay FROM $INSERT t) e WHERE delay > 1m', 'once'),
    ('SELECT * FROM (SELECT at, now() AS seen FROM $INSERT t) e WHERE at < seen - 1m', 'once'),
    ('SELECT delay FROM $INSERT t, LATERAL (SELECT now() - at AS delay) d WHERE delay > 1m', 'once'),
    ('SELECT * FROM (SELECT current_date AS d, min(day) FROM $INSERT t GROUP BY 1) g WHERE min < d', 'once'),
    ('SELECT * FROM (SELECT now() - max(at) AS idle FROM $INSERT t) g WHERE idle > 1m', 'followed, refreshed'),
    ('SELECT n FROM $t JOIN (SELECT id, now() AS n FROM lookup) l USING (id) WHERE at < n', 'once'),
    ('SELECT count(*) FROM tumble($t, now(), 1s) WHERE at < window_start GROUP BY window_start', 'once'),
    ('SELECT FROM tumble($t, now(), 1s) WHERE at < window_start', 'once'),
    ('SELECT FROM hop($INSERT t, now(), 1s, 2s) WHERE at < window_start', 'once'),
    ('SELECT id FROM (SELECT id, age(at) FROM $t) s', ''),
    ('SELECT id, d FROM $t, generate_series(current_date - 6, current_date, 1d) d', 'refreshed'),
    ('SELECT id, d FROM $INSERT t, generate_series(current_date - 6, current_date, 1d) d', 'once'),
    ('WITH RECURSIVE r (d, i) AS (SELECT current_date, 1 UNION SELECT d - 1, i + 1 FROM r WHERE i < 7)
        SELECT id, d FROM $t, r', 'refreshed'),
    ('SELECT id FROM $t WHERE day IN (SELECT d::date FROM generate_series(date ''2030-01-01'', ''2030-02-01'', 1d) d
        WHERE d < now())', 'followed'),
    ('WITH RECURSIVE r AS (SELECT id, now() FROM $t UNION SELECT id / 2, now FROM r) TABLE r', 'once'),
    ('WITH RECURSIVE r AS (SELECT id FROM $t
        UNION SELECT l.id / 2 FROM r JOIN lookup l USING (id) WHERE until > now()) TABLE r', 'followed, once'),
    ('WITH RECURSIVE r AS (SELECT id FROM lookup WHERE until > now() UNION SELECT id / 2 FROM r)
        SELECT id FROM $t JOIN r USING (id)', 'once'),
    ('WITH RECURSIVE r AS (SELECT id FROM $INSERT t
        UNION SELECT id / 2 FROM r JOIN $t USING (id) WHERE age(at) < 1d) TABLE r', 'refreshed');
CREATE FUNCTION uses_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found text;
BEGIN
    PERFORM streamext.execute('CREATE STREAM s AS '
        || replace(replace(query, '$', 'STREAMING '), 'SELECT FROM', 'SELECT 1 FROM'));
    found := (SELECT uses FROM clock_uses('s'));
    PERFORM streamext.execute('DROP STREAM s');
    RETURN found;
END $$;
SELECT * FROM uses, uses_of(query) WHERE uses_of <> expected;

-- A condition that cannot be followed is pointed out, and what needs events is refused.
RESET client_min_messages;
CREATE STREAM unfollowed AS SELECT id FROM STREAMING INSERT t WHERE age(at) < 1d;
SET client_min_messages = warning;
CREATE STREAM refused AS SELECT lag(id) FROM STREAMING INSERT t WHERE at > now();
DROP STREAM unfollowed;

-- Retention bounds all state that grows, so this gives no notice.
RESET client_min_messages;
CREATE STREAM retained AS (SELECT id, at FROM STREAMING t WHERE at < now())
    WITH (retention = '1 year', time_column = at);
SET client_min_messages = warning;
DROP STREAM retained;

-- A tick changes no stamp, and reads no lookup again.
CREATE STREAM beside AS SELECT id, now() AS seen, (SELECT label FROM lookup WHERE id = t.id),
    day IN (current_date, current_date + 9) AS is_today FROM STREAMING t;
CREATE STREAM around AS SELECT id, now() AS seen
    FROM (SELECT id FROM STREAMING t WHERE (day, id) > (current_date, 0)) s;
CREATE TABLE stamps AS SELECT id, seen FROM beside UNION ALL TABLE around;
UPDATE lookup SET label = 'second';
CALL set_clock('2030-01-02 12:00');
CALL sync();
SELECT id, label, is_today FROM beside ORDER BY id;
SELECT id, seen FROM beside UNION ALL TABLE around EXCEPT ALL TABLE stamps;
DROP STREAM beside, around;

-- A column that is both compared and shown has one meaning, so no group is split by stamps.
CREATE STREAM one_group AS SELECT n, count(*) FROM (SELECT at, now() AS n FROM STREAMING t) s
    WHERE at < n GROUP BY n;
UPDATE t SET at = at + interval '1 s' WHERE id = 1;
SELECT compare_at_clock('one\_group');
DROP STREAM one_group;

-- While nothing crosses there is no batch, and the frontier is not stored again.
CREATE STREAM coming AS SELECT id, at FROM STREAMING t WHERE day >= current_date;
CREATE STREAM passed AS SELECT id FROM STREAMING coming WHERE at::date < current_date + 1;
CALL sync();
CREATE VIEW work AS SELECT (SELECT sum(batches) FROM streamext.stat_streams),
    ARRAY(SELECT xmin::text FROM streamext_internal.progress ORDER BY stream_id);
CREATE TABLE work_before AS TABLE work;
CALL set_clock('2030-01-02 23:59:59');
CALL sync();
TABLE work EXCEPT TABLE work_before;

-- verify() compares at the stream's clock, unless the stream is paused.
BEGIN;
ALTER STREAM coming SET (batch_interval = '1 ms');
CALL set_clock('2030-01-03 00:00');
SELECT streamext.verify('coming');
ALTER STREAM coming PAUSE;
SELECT streamext.verify('coming');
COMMIT;
CALL sync();
SELECT array_agg(id ORDER BY id) FROM coming;
ALTER STREAM coming RESUME;
SELECT compare_at_clock();

-- The clock does not go back: not for new rows, for a refresh, or for a new stream of the group.
CALL set_clock('2029-01-01');
INSERT INTO t VALUES (5, '2030-01-02', '2030-01-02'), (6, '2030-01-03', '2030-01-03');
CALL sync();
SELECT array_agg(id ORDER BY id) FROM coming;
REFRESH STREAM coming;
CREATE STREAM today AS SELECT id FROM STREAMING coming WHERE at::date = current_date;
SELECT ARRAY(SELECT id FROM coming ORDER BY 1) AS coming, ARRAY(TABLE passed ORDER BY 1) AS passed,
    ARRAY(TABLE today ORDER BY 1) AS today;
DROP STREAM coming CASCADE;

-- A stream on the clock is recomputable, so a change of meaning rebuilds it.
CALL set_clock('2030-01-03');
CREATE VIEW later AS SELECT id FROM t WHERE at > now();
CREATE STREAM viewed AS SELECT id FROM STREAMING later;
CREATE OR REPLACE VIEW later AS SELECT id FROM t WHERE at > now() + interval '1 day';
CALL sync();
TABLE viewed;
DROP STREAM viewed;

-- A row that is newer than the last refresh raises no error that the query would not.
CREATE STREAM decayed AS SELECT id, round(sqrt(extract(epoch FROM now() - at) / 3600)) FROM STREAMING t
    WHERE id > 6;
CALL set_clock('2030-01-03 00:00:30');
INSERT INTO t VALUES (7, '2030-01-03 00:00:20');
SELECT compare_at_clock();
DROP STREAM decayed;

-- An error in the clock's expression stops the stream only for as long as the query has it.
CREATE STREAM divided AS SELECT id FROM STREAMING t WHERE id < 12 / (4 - extract(day FROM now()));
CALL set_clock('2030-01-04');
SELECT outcome('SELECT streamext.sync()');
CALL set_clock('2030-01-05');
SELECT compare_at_clock();

-- Only a superuser sets the clock, and only to a time.
CREATE ROLE regress_clock_user;
SET ROLE regress_clock_user;
SET streamext.test_clock = '2031-01-01';
RESET ROLE;
DROP ROLE regress_clock_user;
\set VERBOSITY sqlstate
CALL set_clock('infinity');
ALTER DATABASE :"DBNAME" SET streamext.test_clock = 'soon';
\set VERBOSITY default

CALL set_clock(NULL);
\i :tests/sql/include/teardown.psql
