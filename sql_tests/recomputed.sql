-- Window functions and aggregates that are recomputed.
\set topic recomputed
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE scores (id int PRIMARY KEY, team text, points int, name text);
INSERT INTO scores VALUES (1, 'a', 30, 'x'), (2, 'a', 20, 'Y'), (3, 'b', 20, 'z'), (4, NULL, 10, 'W');

-- Creation says when everything will be recomputed.
CREATE STREAM everyone AS SELECT array_agg(id ORDER BY id) FROM STREAMING scores;
SET client_min_messages = warning;

CREATE STREAM ranked AS
    SELECT id, rank() OVER (PARTITION BY team ORDER BY points), lag(id, 1, 0) OVER (ORDER BY id),
        sum(points) FILTER (WHERE id > 1) OVER (ORDER BY points RANGE 10 PRECEDING)
    FROM STREAMING scores;
CREATE STREAM shares AS
    SELECT team, sum(points) * 100 / sum(sum(points)) OVER () AS percent FROM STREAMING scores GROUP BY team;
CREATE AGGREGATE product(int) (sfunc = int4mul, stype = int, initcond = 1);
CREATE STREAM summary AS
    SELECT team, string_agg(name, ',' ORDER BY id), count(DISTINCT points), stddev(points),
        percentile_cont(0.5) WITHIN GROUP (ORDER BY points), product(id % 3 + 1)
    FROM STREAMING scores GROUP BY ROLLUP (team);

DELETE FROM scores WHERE id = 1;
SELECT compare();
TABLE everyone;

-- Partition keys too wide for a btree.
INSERT INTO scores SELECT g, noise(g % 2, 9000), g, 'n' FROM generate_series(10, 15) g;
SELECT compare();
UPDATE scores SET points = 20 WHERE id > 12;
SELECT compare();
DELETE FROM scores;
SELECT compare();
SELECT * FROM summary;

-- An argument is evaluated once, not at each recomputation.
CREATE STREAM draws AS SELECT team, array_agg(random() ORDER BY id) AS drawn FROM STREAMING scores GROUP BY team;
INSERT INTO scores VALUES (1, 'a', 1, 'x');
CALL sync('draws');
SELECT drawn[1] AS first FROM draws \gset
INSERT INTO scores VALUES (2, 'a', 1, 'x');
CALL sync('draws');
SELECT drawn[1] = :first AS is_kept, cardinality(drawn) FROM draws;

-- All grouping sets see the same draws, and so do a FILTER and its argument.
CREATE STREAM lottery AS
    SELECT (random() * 3)::int AS pot, sum((random() * 1000)::int) AS prize,
        array_agg(id) FILTER (WHERE random() < 0.5) AS lucky
    FROM STREAMING scores GROUP BY ROLLUP (1);
INSERT INTO scores SELECT generate_series(100, 200);
CALL sync('lottery');
DELETE FROM scores WHERE id % 3 = 0;
CALL sync('lottery');
SELECT sum(prize) FILTER (WHERE pot IS NULL) = sum(prize) FILTER (WHERE pot IS NOT NULL) AS adds_up,
    bool_and(array_position(lucky, NULL) IS NULL) AS no_nulls
FROM lottery;

-- A limit leaves DISTINCT to the selected columns, whatever else is grouped by.
CREATE STREAM later_teams AS
    SELECT DISTINCT team FROM STREAMING scores GROUP BY team, id ORDER BY team OFFSET 1;
TABLE later_teams;

\i :tests/sql/include/teardown.psql
