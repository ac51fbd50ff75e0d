-- Comparisons with the clock revise only the rows that it passes, and forget those it has left behind.
\set topic threshold_clock
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/clock.psql
SET client_min_messages = warning;
SET timezone = 'Europe/Berlin';

-- Summer time begins at 02:00 on 31 March 2030, the last of three days that a month ago were
-- 28 February. It ends at 03:00 on 27 October.
CALL set_clock('2030-03-28 20:00');
CREATE TABLE t (id serial, at timestamptz, local timestamp, day date, ttl interval, valid tstzrange);
CREATE PROCEDURE add_rows(count int) LANGUAGE sql AS $$
    INSERT INTO t (at, local, day, ttl, valid)
    SELECT at, at AT TIME ZONE 'UTC', at, (ARRAY['1 h', '1 day', '1 month', NULL]::interval[])[i % 4 + 1],
        CASE i % 9 WHEN 0 THEN 'empty' WHEN 1 THEN tstzrange(NULL, at) WHEN 2 THEN tstzrange(at, NULL)
            ELSE tstzrange(at, at + '90 min', (ARRAY['[]', '[)', '(]', '()'])[i % 4 + 1]) END
    FROM (SELECT i, moment - (ARRAY['0', '1 day', '1 month']::interval[])[i % 3 + 1]
              + floor(random() * 24 - 8) * interval '30 min'
          FROM generate_series(1, count) i, helpers.clock) r (i, at)
$$;
INSERT INTO t (at, local, day) VALUES (NULL, NULL, NULL), ('294276-12-31', '294276-12-31 23:59', '294276-12-31'),
    ('4714-11-25 BC', '4714-11-24 BC', '4714-11-25 BC');

CREATE STREAM r_hour AS SELECT id FROM STREAMING t WHERE at > now() - 1h;
CREATE STREAM r_day AS SELECT id FROM STREAMING t WHERE at >= now() - interval '1 day';
CREATE STREAM r_month AS SELECT id FROM STREAMING t WHERE at < now() - interval '1 month';
CREATE STREAM r_local AS SELECT id, local > localtimestamp AS a FROM STREAMING t;
CREATE STREAM r_cross_type AS SELECT id, local <= now() AS a, day > now() - 1d AS b FROM STREAMING t;
CREATE STREAM r_date AS SELECT id, day = current_date AS a, current_date - day < 30 AS b FROM STREAMING t;
CREATE STREAM r_cycle AS SELECT id FROM STREAMING t WHERE id % 24 < extract(hour FROM now());
CREATE STREAM r_windows AS SELECT count(*) FILTER (WHERE at BETWEEN now() - 2h AND now()) AS a,
    count(*) FILTER (WHERE at > date_trunc('day', now())) AS b FROM STREAMING t;
CREATE STREAM r_difference AS SELECT id, now() - at < interval '1 day' AS a,
    interval '-1 month' >= at - now() AS b, now() - at = 1h AS c FROM STREAMING t;
CREATE STREAM r_long_difference AS SELECT id FROM STREAMING t WHERE now() - at < interval '9000 years';
CREATE STREAM r_own_limit AS SELECT id FROM STREAMING t WHERE now() - at <= ttl;
CREATE STREAM r_seconds AS SELECT id FROM STREAMING t WHERE extract(epoch FROM now() - at) > 3600;
CREATE STREAM r_range AS SELECT id, valid @> now() AS a FROM STREAMING t;
CREATE STREAM r_latest AS SELECT id FROM STREAMING t
    WHERE (SELECT max(at) FROM STREAMING t WHERE id > 3) - at < interval '1 day';

-- The threshold stages of each stream. "rising" marks a bound that leaves rows behind for good.
SELECT target, line FROM streamext_internal.stream, unnest(signature) WITH ORDINALITY l (line, n)
WHERE line LIKE 'threshold%' ORDER BY id, n;

CREATE PROCEDURE pass_time(moments timestamptz[]) LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz;
    difference text;
BEGIN
    FOREACH moment IN ARRAY moments LOOP
        CALL set_clock(moment);
        IF random() < 0.7 THEN
            DELETE FROM t WHERE id > 3 AND random() < 0.1;
            CALL add_rows(40);
        END IF;
        COMMIT;
        FOR difference IN SELECT c FROM compare_at_clock('r\_%') c WHERE c NOT LIKE '% equal' LOOP
            RAISE WARNING 'at %: %', moment, difference;
        END LOOP;
        COMMIT;
    END LOOP;
END $$;
DO $$ BEGIN PERFORM setseed(0.15); END $$;
CALL pass_time(ARRAY['2030-03-28 23:30', '2030-03-29 00:30', '2030-03-30 23:30', '2030-03-31 01:30',
    '2030-03-31 03:00', '2030-03-31 03:30', '2030-04-01 02:30', '2030-04-01 03:00',
    '2030-10-27 02:30+02', '2030-10-27 02:00+01', '2030-10-27 02:30+01', '2030-10-28 02:30']::timestamptz[]);
SELECT compare_at_clock('r\_%');
DROP TABLE t CASCADE;

-- Whether the packed state of a stream's threshold stage has any rows.
CREATE FUNCTION keeps_rows(stream regclass) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    found boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %s)', substring(streamext.execute('EXPLAIN STREAM ' || stream)
        FROM '(\S+) \(the rows that can cross a bound\)')) INTO found;
    RETURN found;
END $$;

-- Rows that cannot cross again leave the state, and can still be deleted.
CALL set_clock('2031-01-10 12:00');
CREATE TABLE t (id int, at timestamptz, seconds bigint);
CREATE STREAM s_events AS SELECT count(*) FROM STREAMING INSERT t WHERE at > now() - 1h;
CREATE STREAM s_days AS SELECT count(*) FROM STREAMING INSERT t WHERE at > now() - interval '1 day';
CREATE STREAM s_flags AS SELECT id, seconds < extract(epoch FROM now())::bigint AS is_past FROM STREAMING t;
INSERT INTO t SELECT i, at, extract(epoch FROM at)
FROM generate_series(1, 2000) i, LATERAL (SELECT timestamptz '2031-01-10 12:00' + i * interval '1 s') a (at);
SELECT compare_at_clock('s\_%');
SELECT keeps_rows('s_events'), keeps_rows('s_days'), keeps_rows('s_flags');
CALL set_clock('2031-01-13 12:00');
SELECT compare_at_clock('s\_%');
SELECT keeps_rows('s_events'), keeps_rows('s_days'), keeps_rows('s_flags');
DELETE FROM t WHERE id > 2;
INSERT INTO t VALUES (0, '2031-01-11', 0);
SELECT compare_at_clock('s\_%');
SELECT keeps_rows('s_events'), keeps_rows('s_days'), keeps_rows('s_flags');

-- Time that passes no row writes nothing.
INSERT INTO t VALUES (3, '2031-01-14', 2000000000);
CALL sync();
CREATE TABLE versions AS SELECT stream_id, xmin::text AS version FROM streamext_internal.progress;
CALL set_clock('2031-01-13 18:00');
SELECT compare_at_clock('s\_flags');
SELECT count(*) AS unwritten FROM streamext_internal.progress p JOIN versions USING (stream_id)
WHERE p.xmin::text = version;

-- Read as local time, 02:45 on the day that summer time begins is later than 03:00.
CALL set_clock('2031-03-30 02:45+00');
CREATE STREAM gap AS SELECT id FROM STREAMING t WHERE at > now() AT TIME ZONE 'UTC';
INSERT INTO t VALUES (4, '2031-03-30 01:15+00');
SELECT compare_at_clock('gap');
CALL set_clock('2031-03-30 03:00+00');
SELECT compare_at_clock('gap');

CALL set_clock(NULL);
\i :tests/sql/include/teardown.psql
