-- A stream raises an error only for a row that its plain query evaluates.
\set topic lazy_errors
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on

-- Oven 7 is in use and oven 9 is not.  There is no oven 8.  Only the bakes of oven 7 are good.
CREATE TABLE ovens (id int PRIMARY KEY, used boolean, doc json);
CREATE TABLE bakes (oven int, day int, mins int, note text, tags jsonb, heat float8);
CREATE INDEX ON bakes (oven, day);
INSERT INTO ovens VALUES (7, true, '{"day": 5}'), (9, false, NULL);
INSERT INTO bakes VALUES (7, 5, 20, '1', '[1, 2]', 1);
CREATE PROCEDURE spoil(oven int) LANGUAGE sql AS $$
    INSERT INTO bakes VALUES (oven, 6, 0, 'x', '0', 1e308), (oven, 7, 0, NULL, '0', 1e308)
$$;
CALL spoil(8);
CALL spoil(9);

CREATE FUNCTION is_on(used boolean) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN used; END';
CREATE FUNCTION rate(mins int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 600 / mins; END';
CREATE AGGREGATE total_rate(int) (SFUNC = int4pl, STYPE = int, FINALFUNC = rate);
CREATE VIEW rates AS SELECT oven, sum(600 / mins) AS rate FROM bakes GROUP BY oven;
CREATE VIEW rated AS SELECT *, (SELECT sum(600 / mins) FROM bakes WHERE oven = o.id) AS rate,
    (SELECT day FROM bakes WHERE oven = o.id) AS day FROM ovens o;

-- Each is a value for an oven "o"; "@" stands for its bakes
CREATE TABLE subqueries (n serial, value text);
INSERT INTO subqueries (value) VALUES
    ('(SELECT sum(600 / mins) FROM @)'),
    ('(SELECT count(*) FROM @ AND note::int > 0)'),
    ('(SELECT 600 / mins FROM @ ORDER BY day DESC LIMIT 1)'),
    ('(SELECT day FROM @ ORDER BY 600 / mins LIMIT 1)'),
    ('(SELECT day FROM @ AND day <= o.id AND 600 / mins > 0 ORDER BY day DESC LIMIT 1)'),
    ('EXISTS (SELECT FROM @ AND 600 / mins > o.id)'),
    ('o.id IN (SELECT 140 / mins FROM @)'),
    ('ARRAY(SELECT note::int FROM @ UNION SELECT 1 ORDER BY 1)'),
    ('(SELECT sum(heat) FROM @)'),
    ('(SELECT total_rate(mins) FROM @)'),
    ('(SELECT jsonb_object_agg(note, day) FROM @)'),
    ('(SELECT count(*) FROM jsonb_array_elements(''[0]'') one, @ AND rate(mins) > 0)'),
    ('(SELECT count(*) FROM STREAMING bakes, jsonb_array_elements(tags) WHERE oven = o.id)'),
    ('(SELECT rate FROM STREAMING rates WHERE oven = o.id)'),
    ('(SELECT max((SELECT day FROM STREAMING bakes c WHERE c.oven = bakes.oven)) FROM @)'),
    ('(SELECT max(600 / mins + length(coalesce(o.doc ->> ''day'', ''''))) FROM @)');

-- Each evaluates a value "$" only for the ovens in use
CREATE TABLE guards (n serial, query text);
INSERT INTO guards (query) VALUES
    ('SELECT id, $ AS v FROM STREAMING ovens o WHERE used'),
    ('SELECT id, CASE WHEN used THEN $ END AS v FROM STREAMING ovens o'),
    ('SELECT id, coalesce(nullif(used, true)::text, ($)::text) AS v FROM STREAMING ovens o'),
    ('SELECT id FROM STREAMING ovens o WHERE NOT used OR length(($)::text) > 0'),
    ('SELECT id, CASE is_on(used) WHEN false THEN NULL ELSE $ END AS v FROM STREAMING ovens o'),
    ('SELECT count(($)::text) FILTER (WHERE used) FROM STREAMING ovens o'),
    ('SELECT id, v FROM (SELECT id, used, $ AS v FROM STREAMING ovens o) view WHERE used'),
    ('SELECT id, v FROM STREAMING ovens o LEFT JOIN LATERAL (SELECT $ AS v OFFSET 0) l ON true WHERE used');

CREATE TABLE queries (name text, query text);
INSERT INTO queries
SELECT format('needs_%s_%s', s.n, g.n),
    replace(query, '$', replace(value, '@', 'STREAMING bakes WHERE oven = o.id'))
FROM subqueries s, guards g WHERE s.n = 1 OR g.n IN (s.n % 8 + 1, s.n * 3 % 8 + 1);
INSERT INTO queries VALUES
    ('needs_lateral', 'SELECT id, rate FROM STREAMING ovens, LATERAL (SELECT 600 / mins AS rate
        FROM STREAMING bakes WHERE oven = id ORDER BY day DESC LIMIT 1) b WHERE used'),
    ('needs_view', 'SELECT a.id, rate, day FROM STREAMING rated a JOIN STREAMING ovens b USING (id)
        WHERE b.used'),
    ('needs_nullable_view', 'SELECT a.id, rate FROM STREAMING ovens a
        LEFT JOIN STREAMING rated b ON a.id = b.id AND b.used'),
    ('needs_earlier_subquery', 'SELECT id FROM STREAMING ovens o
        WHERE EXISTS (SELECT FROM STREAMING ovens WHERE id = o.id AND used)
            AND 1 / (SELECT count(600 / mins) FROM STREAMING bakes WHERE oven = o.id) >= 0'),
    ('needs_having', 'SELECT id, (SELECT sum(600 / mins) FROM STREAMING bakes WHERE oven = o.id)
        FROM STREAMING ovens o GROUP BY id HAVING bool_and(used)'),
    ('needs_uncorrelated', 'SELECT id, CASE WHEN used AND id > 7
        THEN (SELECT max(r) FROM (SELECT DISTINCT 600 / mins AS r FROM STREAMING bakes WHERE oven = 9) d) END AS v
        FROM STREAMING ovens'),
    ('needs_bound', 'SELECT id FROM STREAMING ovens
        WHERE used AND id > 7 AND id + 0 < (SELECT sum(600 / mins) FROM STREAMING bakes WHERE oven = 9)'),
    ('needs_uncorrelated_in', 'SELECT id, CASE WHEN used AND id > 7
        THEN id IN (SELECT note::int FROM STREAMING bakes WHERE oven = 9) END AS v FROM STREAMING ovens');

-- These never evaluate a bad bake
INSERT INTO queries VALUES
    ('never_group', 'SELECT * FROM STREAMING rates WHERE oven = 7'),
    ('never_partition', 'SELECT * FROM (SELECT oven, sum(600 / mins) OVER (PARTITION BY oven)
        FROM STREAMING bakes) w WHERE oven = 7'),
    ('never_distinct', 'SELECT * FROM (SELECT oven, 600 / mins AS r FROM STREAMING bakes
        UNION SELECT id, 0 FROM STREAMING ovens) u WHERE oven = 7'),
    ('never_unused', 'SELECT day FROM (SELECT day, sum(600 / mins) OVER () FROM STREAMING bakes) w'),
    ('never_filtered', 'SELECT day, sum(600 / mins) FILTER (WHERE mins <> 0) OVER () FROM STREAMING bakes'),
    ('never_fenced', 'SELECT * FROM (SELECT mins FROM STREAMING bakes WHERE mins + 1 + 1 <> 2 OFFSET 0) f
        WHERE 600 / mins > 0'),
    ('never_in_exists', 'SELECT id, EXISTS (SELECT DISTINCT note::int FROM STREAMING bakes WHERE oven = id) AS a,
        EXISTS (SELECT FROM STREAMING bakes WHERE oven = id GROUP BY 600 / mins) AS b,
        EXISTS (SELECT FROM STREAMING bakes WHERE oven = id ORDER BY 600 / mins LIMIT 1) AS c,
        EXISTS (SELECT day + 1 FROM STREAMING bakes WHERE oven = id LIMIT 0) AS d,
        EXISTS (SELECT DISTINCT day / 2 FROM STREAMING bakes WHERE oven = id OFFSET 1) AS e
        FROM STREAMING ovens'),
    ('never_beyond_limit', 'SELECT day, rate(mins) FROM STREAMING bakes ORDER BY day LIMIT 1');

SELECT name, result FROM queries, outcome(format('CREATE STREAM %s AS %s', name, query)) result
WHERE result <> 'ok';
SELECT compare(verify => false);

-- Bad rows come and go, and so do outer rows that do not need them
BEGIN;
CALL spoil(10);
CALL spoil(11);
INSERT INTO ovens VALUES (11, false), (6, true);
INSERT INTO bakes VALUES (6, 6, 5, '2', '[]', 0);
UPDATE bakes SET mins = 30 WHERE oven = 7;
DELETE FROM bakes WHERE oven = 8;
COMMIT;
SELECT compare(verify => false);
TABLE stopped;

-- An outer row comes to need them: each of those streams fails, as its query does
UPDATE ovens SET used = true WHERE id = 9;
SELECT name, plain FROM queries, outcome(format('CREATE TEMP TABLE result AS %s', replace(query, 'STREAMING', ''))) plain
WHERE name LIKE 'needs%' AND (plain = 'ok' OR await_state(name::regclass, 'failing') <> 'failing'
    OR (SELECT strpos(last_error, substr(plain, 8)) FROM streamext.streams WHERE stream = name::regclass) = 0);
SELECT compare('never%');

-- They heal once the data is mended
BEGIN;
DELETE FROM bakes WHERE oven = 9 AND day = 7;
UPDATE bakes SET mins = 10, note = '9', tags = '[]' WHERE oven = 9;
COMMIT;
SELECT name FROM queries WHERE await_state(name::regclass, 'running') <> 'running';
SELECT compare(verify => false);

-- A subquery that can fail is searched for each new outer value.  One that cannot is not.
RESET client_min_messages;
CREATE STREAM unindexed AS
SELECT id, (SELECT sum(600 / mins) FROM STREAMING bakes WHERE heat = id) FROM STREAMING ovens WHERE id > 20;
CREATE STREAM safe AS
SELECT id, (SELECT 600 / sum(mins * 1.5) FROM STREAMING bakes WHERE day = id) FROM STREAMING ovens WHERE id > 20;

\i :tests/sql/include/teardown.psql
