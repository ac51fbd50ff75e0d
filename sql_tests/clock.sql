-- Comparisons with the clock are followed, wherever they are written.
\set topic clock
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/clock.psql
SET client_min_messages = warning;
SET timezone = 'Europe/Berlin';

-- Summer time begins at 02:00 on 31 March 2030.
CALL set_clock('2030-03-30 12:00');
CREATE TABLE hit (id int PRIMARY KEY, page int, at timestamptz, day date, valid tstzrange);
CREATE TABLE page (id int PRIMARY KEY, ttl interval);
CREATE INDEX ON hit (page);
CREATE INDEX ON hit (day);
CREATE INDEX ON hit (at);
INSERT INTO page VALUES (0, '1 hour'), (1, '1 day'), (2, NULL), (9, '1 min');
INSERT INTO hit SELECT i, i % 3, at, at, tstzrange(at, at + '5 h')
FROM generate_series(1, 60) i, LATERAL (SELECT timestamptz '2030-03-29' + i * interval '90 min') t (at);
INSERT INTO hit (id, page) VALUES (0, 0);

-- Each spelling of the clock
CREATE STREAM spellings AS SELECT id, at > now64() AS a, at > current_timestamp AS b,
    at > statement_timestamp() AS c, at > transaction_timestamp() AS d, day = current_date AS e,
    at::timestamp < localtimestamp(0) AS f, at::time < localtime AS g, at::timetz < current_time AS h,
    day < 'now'::text::date AS i, day > 'today'::text::date AS j FROM STREAMING hit;

-- Each place
CREATE STREAM in_where AS SELECT id FROM STREAMING hit WHERE at > now() - interval '1 day';
CREATE STREAM in_or AS SELECT id FROM STREAMING hit WHERE NOT (at <= now() OR page = 1);
CREATE STREAM in_on AS SELECT p.id, count(h.id) FROM STREAMING page p
    LEFT JOIN STREAMING hit h ON h.page = p.id AND h.at BETWEEN now() - 3h AND now() GROUP BY 1;
CREATE STREAM in_having AS SELECT page FROM STREAMING hit GROUP BY page HAVING max(at) < now() + 2h;
CREATE STREAM in_filter AS SELECT count(*) FILTER (WHERE at > now()) FROM STREAMING hit;
CREATE STREAM in_case AS SELECT sum(CASE WHEN at > now() THEN 1 ELSE 0 END),
    count(CASE current_date WHEN day THEN 1 END) FROM STREAMING hit;
CREATE STREAM in_key AS SELECT at > now() AS future, count(*) FROM STREAMING hit GROUP BY 1;
CREATE STREAM in_window AS SELECT id, rank() OVER (PARTITION BY at > now() ORDER BY id)
    FROM STREAMING hit;
CREATE STREAM in_exists AS SELECT id FROM STREAMING page p
    WHERE EXISTS (SELECT FROM STREAMING hit WHERE page = p.id AND valid @> now());
CREATE STREAM in_unnest AS SELECT id FROM STREAMING hit
    WHERE EXISTS (SELECT FROM unnest(ARRAY[at, at + 6h]) t WHERE t < now());

-- Each form of comparison
CREATE STREAM difference AS SELECT id, now() - at < 2h AS a, at - now() > 1d AS b,
    current_date - day <= 1 AS c, extract(epoch FROM now() - at) > 0 AS d FROM STREAMING hit;
CREATE STREAM difference_to_column AS SELECT h.id FROM STREAMING hit h
    JOIN STREAMING page p ON p.id = h.page WHERE now() - h.at < p.ttl;
CREATE STREAM other_forms AS SELECT id, day IN (current_date, current_date - 2) AS a,
    (day, page) > (current_date, 1) AS b, day IS DISTINCT FROM current_date AS c,
    (at, at + 1h) OVERLAPS (now(), now() + 3h) AS d FROM STREAMING hit;

-- By way of a CTE or a subquery
CREATE STREAM by_cte AS WITH p AS (SELECT now() - 3h AS since, interval '1 day' AS span)
    SELECT id, at < now() + span AS soon FROM STREAMING hit CROSS JOIN p WHERE at > since;
CREATE STREAM by_scalar AS WITH p AS (SELECT now() - 3h AS since)
    SELECT id FROM STREAMING hit WHERE at > (SELECT since FROM p);
CREATE STREAM by_subquery AS SELECT id FROM (SELECT * FROM (
    SELECT id, now() - at AS age FROM STREAMING hit) a) b WHERE age < 3h;
CREATE STREAM by_groups AS SELECT page FROM (
    SELECT page, now() - min(at) AS age FROM STREAMING hit GROUP BY page) g WHERE age > 35h;
CREATE STREAM by_lateral AS SELECT id FROM STREAMING hit, LATERAL (SELECT now() - at AS age) a
    WHERE age < 3h;
CREATE STREAM by_series AS SELECT d::date, count(id) FROM generate_series(current_date - 2, current_date, 1d) d
    LEFT JOIN STREAMING hit ON day = d::date GROUP BY 1;
CREATE STREAM by_offsets AS SELECT d.day, count(*) FROM STREAMING hit
    JOIN (SELECT current_date - i AS day FROM generate_series(0, 1) i) d USING (day) GROUP BY 1;
CREATE STREAM by_values AS SELECT name, count(*) FROM STREAMING hit
    JOIN (VALUES ('hour', now() - 1h), ('day', now() - 1d)) w (name, since) ON at > since GROUP BY 1;
CREATE STREAM by_any AS SELECT id FROM STREAMING hit
    WHERE day IN (SELECT current_date - i FROM generate_series(0, 1) i);

-- Beside group keys, which a comparison must not take apart
CREATE STREAM key_in_having AS WITH p AS (SELECT 'day' AS unit)
    SELECT date_trunc(unit, at), count(*) FROM STREAMING hit, p GROUP BY 1 HAVING date_trunc(unit, at) < now();
CREATE STREAM key_from_below AS WITH p AS (SELECT 'day' AS unit)
    SELECT * FROM (SELECT date_trunc(unit, at) AS start, count(*) FROM STREAMING hit, p GROUP BY 1) g
    WHERE start < now();
CREATE STREAM key_compares AS WITH p AS (SELECT 30 AS half)
    SELECT count(*) FROM STREAMING hit, p GROUP BY id > half HAVING (id > half) = (min(at) > now());
CREATE STREAM key_left_out AS WITH p AS (SELECT current_date AS today)
    SELECT day, day < today AS a, (SELECT day > today) AS b FROM STREAMING hit, p GROUP BY ROLLUP (day, today);

-- Steps that fail on the first of a month, where no row reaches them
CREATE STREAM guarded AS SELECT id,
    CASE WHEN day < current_date AND day >= date_trunc('month', now())
        THEN id < 900 / (extract(day FROM now()) - 1) END AS a,
    CASE WHEN id < 0 THEN day > make_date(2030, 1, extract(day FROM now())::int - 1) END AS b
    FROM STREAMING hit;
CREATE STREAM guarded_key AS SELECT count(*) FROM STREAMING hit
    GROUP BY id < 900 / extract(day FROM now()) HAVING count(*) > 1 AND id < 900 / extract(day FROM now());
CREATE FUNCTION day_before(t timestamp) RETURNS timestamp IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF extract(day FROM t) = 1 THEN RAISE 'the month has only begun'; END IF;
    RETURN t - interval '24 h';
END $$;
CREATE STREAM guarded_call AS SELECT id, CASE WHEN id < 0 THEN day > day_before(localtimestamp) END AS a,
    CASE WHEN day < current_date AND day >= date_trunc('month', now())
        THEN day > day_before(localtimestamp) END AS b,
    coalesce(id >= 0, day > day_before(localtimestamp)) AS c FROM STREAMING hit;
CREATE STREAM filtered_call AS SELECT count(day > day_before(localtimestamp) OR NULL) FILTER (WHERE id < 0)
    FROM STREAMING hit;

-- Over events, beside a lookup, and below another stream
CREATE TABLE ping (page int, at timestamptz);
CREATE TABLE lookup (page int, until timestamptz);
INSERT INTO ping SELECT page, at FROM hit;
INSERT INTO lookup VALUES (0, '2030-03-31'), (1, '2030-04-01');
CREATE STREAM events AS SELECT page, count(*) FROM STREAMING INSERT ping WHERE at > now() - 1h GROUP BY 1;
CREATE STREAM offline AS SELECT page FROM STREAMING INSERT ping GROUP BY 1 HAVING max(at) < now() - 5m;
CREATE STREAM event_column AS SELECT count(*)
    FROM (SELECT at > now() AS future FROM STREAMING INSERT ping) p WHERE future;
CREATE STREAM last_event AS SELECT DISTINCT ON (page) page, at > now() AS future
    FROM STREAMING INSERT ping ORDER BY page, at DESC NULLS LAST;
CREATE STREAM looked_up AS SELECT id FROM STREAMING hit JOIN lookup USING (page) WHERE until > now();
CREATE STREAM above AS SELECT id, at FROM STREAMING hit WHERE at > now() - 1d;
CREATE STREAM below AS SELECT count(*) FROM STREAMING above WHERE at <= now();

SELECT uses, string_agg(stream, ' ') FILTER (WHERE uses <> 'followed') FROM clock_uses() GROUP BY 1 ORDER BY 1;
SELECT compare_at_clock();

-- To the microsecond before a row's time, and onto it
CALL set_clock('2030-03-30 13:29:59.999999');
SELECT compare_at_clock();
CALL set_clock('2030-03-30 13:30');
SELECT compare_at_clock();

-- Past midnight, together with changes
BEGIN;
CALL set_clock('2030-03-31 01:30');
UPDATE hit SET at = at - interval '7 h', day = day + 1 WHERE id % 4 = 0;
DELETE FROM hit WHERE id % 7 = 1;
INSERT INTO ping VALUES (9, '2030-03-31 01:00');
COMMIT;
SELECT compare_at_clock();

-- Into summer time, where a day ago is 23 hours ago, and beyond all rows
CALL set_clock('2030-03-31 03:00');
SELECT compare_at_clock();
CALL set_clock('2030-04-01 02:30');
SELECT compare_at_clock();
CALL set_clock('2030-04-09');
SELECT compare_at_clock();

-- verify() too evaluates a function of the clock only for the rows that reach it.
CREATE FUNCTION never(t timestamptz) RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE 'reached'; END $$;
CREATE STREAM unreached AS SELECT id, CASE WHEN id < 0 THEN at > never(now()) END FROM STREAMING hit;
SELECT streamext.verify('unreached');

CALL set_clock(NULL);
\i :tests/sql/include/teardown.psql
