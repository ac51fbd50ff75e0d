-- Joins of many tables, and queries with many subqueries, all of which change in one batch.
\set topic wide_joins
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

-- Sixteen updated tables would pair 3^15 versions of each row, if none cancelled on the way
DO $$
BEGIN
    FOR i IN 1..16 LOOP
        EXECUTE format('CREATE TABLE j%s AS SELECT n AS id, n AS v FROM generate_series(1, 20) n', i);
        EXECUTE format('CREATE INDEX ON j%s (id)', i);
    END LOOP;
END $$;
INSERT INTO j2 VALUES (1, 1), (1, 1);
SELECT outcome(format('CREATE STREAM wide AS SELECT id, 100 / (%s) AS share FROM STREAMING j1 %s',
    string_agg(format('j%s.v', i), ' - ' ORDER BY i),
    string_agg(format('JOIN STREAMING j%s USING (id)', i), ' ' ORDER BY i) FILTER (WHERE i > 1)))
FROM generate_series(1, 16) i;
CREATE PROCEDURE change_all(change text) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..16 LOOP
        EXECUTE format(change, 'j' || i, i);
    END LOOP;
END $$;

-- Old and new versions together give a divisor of 0, which no row has
CALL change_all('UPDATE %s SET v = -v');
SELECT compare('wide');
CALL change_all('DELETE FROM %1$s WHERE id = %2$s + 8; INSERT INTO %1$s VALUES (30, 1)');
SELECT compare('wide');

-- Fifty subqueries, of rows that have copies
CREATE TABLE post (id numeric);
CREATE TABLE vote (post numeric, kind int, points int);
CREATE INDEX ON post (id);
INSERT INTO post VALUES (1), (2), (2), (3), (NULL);
INSERT INTO vote SELECT n % 3, n % 50, n FROM generate_series(1, 100) n;
SELECT outcome(format('CREATE STREAM counts AS SELECT id, %s FROM STREAMING post p', string_agg(format(
    '(SELECT sum(points) FROM STREAMING vote WHERE post = p.id AND kind <= %s) AS s%1$s', i), ', ')))
FROM generate_series(1, 50) i;
INSERT INTO vote VALUES (2, 0, 7), (3, 25, 1);
SELECT compare('counts');
BEGIN;
DELETE FROM vote WHERE post = 1;
UPDATE post SET id = 0 WHERE id = 3;
INSERT INTO post VALUES (1), (2);
COMMIT;
SELECT compare('counts');

-- A key that comes back in another spelling
UPDATE vote SET post = 2.00, points = points + 1 WHERE post = 2;
SELECT compare('counts');
TABLE stopped;

-- The limit on all references
SELECT outcome(format('CREATE STREAM s AS SELECT %s FROM STREAMING post', string_agg(
    format('(SELECT count(*) FROM STREAMING vote) AS s%s', i), ', ')))
FROM generate_series(1, 256) i;

\i :tests/sql/include/teardown.psql
