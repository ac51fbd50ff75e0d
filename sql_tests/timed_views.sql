-- Views of applications that depend on the clock, alone and together with recursions, refreshes,
-- closing windows and subqueries that can fail.
\set topic timed_views
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/clock.psql
\i :tests/sql/include/refresh.psql
SET client_min_messages = warning;

-- The clock stands at the start of Tuesday, 1 January 2030.
CREATE TABLE categories (id int PRIMARY KEY, parent int, name text, valid tstzrange);
CREATE TABLE packages (id int PRIMARY KEY, category int, name text, stars int, published timestamptz);
CREATE TABLE downloads (package int, day date, n int, PRIMARY KEY (package, day));
CREATE TABLE links (source int, target int, until timestamptz);
CREATE TABLE pulls (package int, at timestamptz);
CREATE INDEX ON categories (parent);
CREATE INDEX ON packages (category);
CREATE INDEX ON links (source);
CREATE INDEX ON links (target);
CREATE INDEX ON pulls (package);
CREATE INDEX ON downloads (day);
INSERT INTO categories VALUES (1, NULL, 'all', '(,)'), (2, 1, 'tools', '(,2030-01-05)'),
    (3, 2, 'build', '(,)'), (4, 1, 'games', '[2030-01-03,)'), (5, 4, 'chess', '(,2030-03-01)');
INSERT INTO packages SELECT i, i % 5 + 1, 'package ' || i, i * 7 % 10, timestamptz '2029-12-31' - i * interval '1 day'
FROM generate_series(1, 8) i;
INSERT INTO downloads SELECT p, date '2030-01-10' - d, p * d % 4 + 1
FROM generate_series(1, 7) p, generate_series(0, 110) d WHERE (p + d) % 3 > 0;
INSERT INTO links VALUES (1, 2, '2030-01-04'), (2, 3, 'infinity'), (3, 2, 'infinity'), (3, 4, '2030-01-03'),
    (1, 5, '2030-01-08'), (5, 1, 'infinity'), (5, 4, '2030-01-05');
INSERT INTO pulls SELECT i % 3 + 1, timestamptz '2029-12-31' + i * interval '50 min' FROM generate_series(0, 20) i;

-- Downloads of the last 90 days
CREATE STREAM recent_downloads AS SELECT p.id, coalesce(sum(d.n), 0) AS downloads
FROM STREAMING packages p LEFT JOIN STREAMING downloads d ON d.package = p.id AND d.day > date(current_timestamp - 90d)
GROUP BY p.id;

-- The leaderboard of this week
CREATE STREAM leaderboard AS SELECT * FROM (
    SELECT p.name, sum(n) AS points, dense_rank() OVER (ORDER BY sum(n) DESC) AS place
    FROM STREAMING downloads d JOIN STREAMING packages p ON p.id = d.package
    WHERE day BETWEEN date_trunc('week', now())::date AND current_date GROUP BY p.name) r
WHERE place <= 3;

-- A score that decays, through a function that reads the clock and through one that is given it
CREATE FUNCTION heat(stars int, published timestamptz) RETURNS numeric STABLE LANGUAGE sql
    RETURN round(1000 * stars / power(extract(epoch FROM now() - published) / 3600 + 2, 1.5), 3);
CREATE FUNCTION heat_at(stars int, published timestamptz, moment timestamptz) RETURNS numeric
IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN round(1000 * stars / power(extract(epoch FROM moment - published) / 3600 + 2, 1.5), 3);
END $$;
CREATE FUNCTION bonus(package int) RETURNS bigint STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM links WHERE target = package);
END $$;
CREATE STREAM hottest AS SELECT id, heat_at(stars, published, now()) FROM STREAMING packages
    ORDER BY 2 DESC, id LIMIT 4;

-- A category tree with paths, whose branches open and close with time
CREATE STREAM open_tree AS WITH RECURSIVE tree AS (
    SELECT id, name AS path, 0 AS depth FROM STREAMING categories WHERE parent IS NULL
    UNION ALL
    SELECT c.id, t.path || '/' || c.name, depth + 1
    FROM tree t JOIN STREAMING categories c ON c.parent = t.id WHERE c.valid @> now())
TABLE tree;

-- A cycle that is cut off as its links expire
CREATE STREAM reached AS WITH RECURSIVE r (id) AS (
    SELECT 1 UNION SELECT target FROM r JOIN STREAMING links ON source = r.id AND until > now())
TABLE r;

-- The clock against a column of the recursion, as its only input, and passed on from round to round
CREATE STREAM first_expiry AS WITH RECURSIVE r (id, until) AS (
    SELECT 1, timestamptz 'infinity'
    UNION
    SELECT target, least(r.until, l.until) FROM r JOIN STREAMING links l ON source = r.id WHERE r.until > now())
TABLE r;
CREATE STREAM days_so_far AS WITH RECURSIVE days (day) AS (
    SELECT date '2029-12-30' UNION ALL SELECT day + 1 FROM days WHERE day < current_date)
SELECT day, sum(n) FROM days LEFT JOIN STREAMING downloads USING (day) GROUP BY day;
CREATE STREAM last_days AS WITH RECURSIVE days (day, i) AS (
    SELECT current_date, 1 UNION ALL SELECT day - 1, i + 1 FROM days WHERE i < 3)
SELECT day, sum(n) FROM days JOIN STREAMING downloads USING (day) GROUP BY day;
CREATE STREAM from_today AS WITH RECURSIVE r (id, since) AS (
    SELECT id, current_date - 1 FROM STREAMING categories WHERE parent IS NULL
    UNION ALL
    SELECT p.id + 10, since - 2 FROM r JOIN STREAMING packages p ON p.category = r.id WHERE p.published::date < since - 6)
SELECT id FROM r;
CREATE STREAM handed_on AS WITH RECURSIVE r (id, a, b) AS (
    SELECT id, timestamptz '2000-01-01', timestamptz '2000-01-01' FROM STREAMING categories WHERE parent IS NULL
    UNION ALL
    SELECT c.id, now(), r.a FROM r JOIN STREAMING categories c ON c.parent = r.id)
SELECT id FROM r WHERE b > '2030-01-03';

-- The clock's other uses, and a function that is called again, within a recursion
CREATE STREAM aged_tree AS WITH RECURSIVE tree AS (
    SELECT id, 0 AS days FROM STREAMING categories WHERE parent IS NULL
    UNION ALL
    SELECT c.id, days + (current_date - date '2029-12-01') * c.id FROM tree t JOIN STREAMING categories c ON c.parent = t.id)
TABLE tree;
CREATE STREAM weighed_tree AS (WITH RECURSIVE tree AS (
    SELECT id, 0::bigint AS weight FROM STREAMING categories WHERE parent IS NULL
    UNION ALL
    SELECT c.id, weight + bonus(c.id) FROM tree t JOIN STREAMING categories c ON c.parent = t.id AND c.valid @> now())
TABLE tree) WITH (refresh_interval = '1 min');

-- A polled table, whole rows and an average, each against the clock
CREATE UNLOGGED TABLE offers (package int, until timestamptz);
INSERT INTO offers VALUES (1, '2030-01-03'), (2, '2030-01-09');
CREATE STREAM offered AS (SELECT p.id, to_jsonb(o) FROM STREAMING packages p
    JOIN STREAMING offers o ON o.package = p.id AND o.until > now()) WITH (refresh_interval = '1 min');
CREATE STREAM documents AS SELECT id, (SELECT jsonb_agg(d ORDER BY day) FROM STREAMING downloads d
    WHERE package = p.id AND day BETWEEN current_date - 1 AND current_date) FROM STREAMING packages p;
CREATE STREAM above_average AS SELECT package, day FROM STREAMING downloads
    WHERE day = current_date AND n > (SELECT avg(n) FROM STREAMING downloads WHERE day > current_date - 7);

-- The days of the last week without a download
CREATE STREAM quiet_days AS SELECT current_date - i AS day FROM generate_series(0, 6) i
    EXCEPT SELECT day FROM STREAMING downloads;

-- The clock keeps bad rows from subqueries and expressions that would fail on them
INSERT INTO downloads VALUES (8, '2020-01-01', 0), (8, '2031-01-01', 0);
CREATE STREAM guarded AS SELECT id, (SELECT sum(100 / n) FROM STREAMING downloads
    WHERE package = p.id AND day BETWEEN current_date - 5 AND current_date) FROM STREAMING packages p;
CREATE STREAM inverse AS SELECT package, day, 100 / n FROM STREAMING downloads
    WHERE day BETWEEN current_date - 5 AND current_date;
CREATE STREAM unneeded AS SELECT id, CASE WHEN published > now() - 8d THEN
    (SELECT sum(100 / n) FROM STREAMING downloads WHERE package = p.id) END FROM STREAMING packages p;

-- A stream below several of those
CREATE STREAM by_path AS SELECT path, sum(downloads) FROM STREAMING open_tree t
    JOIN STREAMING packages p ON p.category = t.id JOIN STREAMING recent_downloads r ON r.id = p.id GROUP BY path;

SELECT uses, string_agg(stream, ' ') FROM clock_uses() GROUP BY 1 ORDER BY 1;
SELECT compare_at_clock();
TABLE open_tree ORDER BY id;

CALL pass('2 days');
SELECT compare_at_clock();

BEGIN;
UPDATE categories SET parent = 4 WHERE id = 3;
UPDATE packages SET stars = stars + 3, category = 1 WHERE id % 3 = 0;
UPDATE downloads SET n = n + 1 WHERE package = 2;
INSERT INTO links VALUES (4, 3, '2030-01-06');
UPDATE offers SET package = package + 1;
CALL set_clock('2030-01-04');
COMMIT;
SELECT compare_at_clock();
TABLE open_tree ORDER BY id;

-- Into the next week, and past all downloads
CALL pass('3 days');
SELECT compare_at_clock();
SELECT array_agg(id ORDER BY id) FROM reached;
CALL pass('100 days');
SELECT compare_at_clock();
SELECT sum(downloads) FROM recent_downloads WHERE id < 8;

-- A bad row stops the stream once the clock reaches it, and no longer when the clock has passed.
CALL set_clock('2031-01-01');
SELECT outcome('SELECT streamext.sync(''guarded'')');

-- No change is to blame for that, so none is skipped.
ALTER STREAM inverse SET (on_error = 'skip');
INSERT INTO downloads VALUES (1, '2031-01-01', 5);
SELECT outcome('SELECT streamext.sync(''inverse'')');
SELECT count(*) FROM streamext.rejected_rows;
CALL set_clock('2031-01-07');
SELECT compare_at_clock();

-- The clock in a SQL function is the clock.
CREATE STREAM heated AS SELECT id, heat(stars, published) FROM STREAMING packages;
CALL pass('1 hour');
SELECT count(*) FROM heated h JOIN packages USING (id), helpers.clock
WHERE h.heat = heat_at(stars, published, moment);

-- Closed windows are never revised, so the clock can filter them only in a stream below.
CREATE STREAM refused AS SELECT window_start, count(*) FROM tumble(STREAMING INSERT pulls, at, 6h)
    WHERE at > now() - 1d GROUP BY 1 EMIT AFTER WINDOW CLOSE;
CREATE STREAM refused AS SELECT window_start, count(*) FROM tumble(STREAMING INSERT pulls, at, 6h)
    GROUP BY 1 HAVING max(at) > now() - 1d EMIT AFTER WINDOW CLOSE;
CREATE STREAM closed AS SELECT window_start, count(*) FROM tumble(STREAMING INSERT pulls, at, 6h)
    GROUP BY 1 EMIT AFTER WINDOW CLOSE;
CREATE STREAM lately AS SELECT * FROM STREAMING closed WHERE window_start > now() - 372d EMIT PERIODIC 1s;
TABLE lately;
CALL pass('6 hours');
TABLE lately;
TABLE stopped;

CALL set_clock(NULL);
\i :tests/sql/include/teardown.psql
