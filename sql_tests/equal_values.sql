-- Values that are equal and yet can be told apart: 7.0 and 7.00, 'kim' and 'KIM'.
\set topic equal_values
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE COLLATION anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
SET streamext.join_skip_index_check = on;
SET client_min_messages = warning;

-- INTERSECT and EXCEPT ALL show the left side's values, whichever side came first
CREATE TABLE kept (x numeric, who text COLLATE anycase);
CREATE TABLE gone (LIKE kept);
INSERT INTO gone VALUES (7.0, 'KIM');
CREATE STREAM side_both AS SELECT x FROM STREAMING kept INTERSECT SELECT x FROM STREAMING gone;
CREATE STREAM side_rest AS SELECT x FROM STREAMING kept EXCEPT ALL SELECT x FROM STREAMING gone;
CREATE STREAM side_rows AS SELECT * FROM STREAMING kept INTERSECT ALL SELECT * FROM STREAMING gone;
CREATE STREAM side_probed AS
    SELECT g.x, (SELECT x FROM STREAMING gone WHERE who = g.who INTERSECT SELECT x FROM STREAMING kept) AS y
    FROM STREAMING kept g;
CREATE STREAM of_events AS
    SELECT who FROM STREAMING INSERT kept INTERSECT SELECT who FROM STREAMING INSERT gone;
INSERT INTO kept VALUES (7.000, 'Kim'), (7.000, 'Kim');
SELECT compare('side%');
SELECT *, (TABLE side_both) AS "both", (TABLE side_rest) AS rest, (TABLE of_events) AS event
FROM side_rows;
UPDATE kept SET x = 7, who = 'kiM';
SELECT compare('side%');
DELETE FROM kept;
SELECT compare('side%');
INSERT INTO kept VALUES (7.00, 'kIm');
SELECT compare('side%');

-- A group shows all its keys as one of its present rows has them
CREATE TABLE pairs (id int, a numeric, b numeric, note text COLLATE anycase);
INSERT INTO pairs VALUES (1, 1.0, 2.0, noise(1, 5000));
CREATE STREAM pair_groups AS SELECT a, b, note, count(*) FROM STREAMING pairs GROUP BY a, b, note;
CREATE STREAM pair_values AS SELECT DISTINCT a, b FROM STREAMING pairs;
CREATE STREAM pair_events AS SELECT a, b, count(*) FROM STREAMING INSERT pairs GROUP BY a, b;
CREATE VIEW shown AS
    SELECT count, (SELECT count(*) FROM pairs p
                   WHERE (p.a, p.b, p.note)::text = (g.a, g.b, g.note)::text) AS rows_like_group,
        (SELECT count(*) FROM pairs p, pair_values v
         WHERE (p.a, p.b)::text = (v.a, v.b)::text) AS rows_like_value
    FROM pair_groups g;
INSERT INTO pairs VALUES (2, 1.00, 2.000, upper(noise(1, 5000))), (3, 1.000, 2.00, noise(1, 5000));
CALL sync();
TABLE shown;
INSERT INTO pairs VALUES (4, 1.0, 2.00, noise(1, 5000));
CALL sync();
DELETE FROM pairs WHERE id = 1;
CALL sync();
TABLE shown;
DELETE FROM pairs WHERE id > 2;
SELECT compare('pair_groups'), compare('pair_values'), * FROM pair_events;

-- ORDER BY ... USING makes DISTINCT, GROUP BY and PARTITION BY go by that operator's equality
CREATE TYPE boxed AS (a numeric);
CREATE TABLE boxes (k int, p boxed, v int);
INSERT INTO boxes VALUES (1, ROW(1.0), 1), (1, ROW(1.00), 2);
CREATE STREAM using_distinct AS SELECT DISTINCT p FROM STREAMING boxes ORDER BY p USING *<;
CREATE STREAM using_group AS
    SELECT k, p, sum(v) FROM STREAMING boxes GROUP BY p, k ORDER BY p USING *<;
CREATE STREAM using_sets AS
    SELECT k, p, sum(v) FROM STREAMING boxes GROUP BY ROLLUP (k, p) ORDER BY p USING *<;
CREATE STREAM using_first AS
    SELECT DISTINCT ON (k, p) * FROM STREAMING boxes ORDER BY k, p USING *<, v;
CREATE STREAM using_window AS
    SELECT v, sum(v) OVER (PARTITION BY k, p ORDER BY p USING *<) FROM STREAMING boxes;
CREATE STREAM using_count AS
    SELECT k, count(DISTINCT p ORDER BY p USING *<) FROM STREAMING boxes GROUP BY k;
SELECT compare('using%');
INSERT INTO boxes VALUES (1, ROW(1.0), 4), (1, ROW(1.000), 8), (2, ROW(1.0), 16), (2, NULL, 32);
SELECT compare('using%');
DELETE FROM boxes WHERE v IN (1, 2);
SELECT compare('using%');
SELECT * FROM using_group ORDER BY sum;

-- A condition that compares keys otherwise than the grouping does keeps or drops whole groups.
-- Whichever spelling each group shows, just one of its two conditions holds.
CREATE TABLE votes (who text COLLATE anycase, p boxed);
INSERT INTO votes VALUES ('kim', ROW(1.0)), ('KIM', ROW(1.00)), ('kim', ROW(1.0));
CREATE STREAM lower_case AS
    SELECT count(*) FROM STREAMING votes GROUP BY who HAVING who = 'kim' COLLATE "C";
CREATE STREAM upper_case AS
    SELECT n FROM (SELECT who, count(*) AS n FROM STREAMING votes GROUP BY who) q
    WHERE ascii(who) = ascii('K');
CREATE STREAM short_box AS SELECT count(*) FROM STREAMING votes GROUP BY p HAVING p *= ROW(1.0)::boxed;
CREATE STREAM long_box AS SELECT count(*) FROM STREAMING votes GROUP BY p HAVING p *<> ROW(1.0)::boxed;
SELECT ARRAY(TABLE lower_case UNION ALL TABLE upper_case) AS by_name,
    ARRAY(TABLE short_box UNION ALL TABLE long_box) AS by_box;

-- One that compares as the grouping does still shields the aggregates from errors
CREATE TABLE shares (who text COLLATE anycase, part numeric);
INSERT INTO shares VALUES ('kim', 2), ('Nobody', 0), (NULL, 0);
CREATE STREAM shield_name AS
    SELECT who, sum(4 / part::int) FROM STREAMING shares GROUP BY who HAVING who <> 'nobody';
CREATE STREAM shield_list AS
    SELECT who, sum(4 / part::int) FROM STREAMING shares GROUP BY who HAVING who IN ('KIM', 'lee');
CREATE STREAM shield_part AS
    SELECT part, sum(4 / part::int) FROM STREAMING shares GROUP BY part HAVING abs(part) > 0;
SELECT (SELECT sum FROM shield_name) AS name, (SELECT sum FROM shield_list) AS list,
    (SELECT sum FROM shield_part) AS part;

\i :tests/sql/include/teardown.psql
