-- Streaming subqueries in expressions, and LATERAL ones.
\set topic subqueries
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE a (id int PRIMARY KEY, v int, n numeric, body text);
CREATE TABLE b (id int PRIMARY KEY, v int, n numeric, body text);

-- Creation says when a table will be scanned.
CREATE STREAM missing AS SELECT id FROM STREAMING a WHERE v NOT IN (SELECT v FROM STREAMING b);
SET client_min_messages = warning;
SET streamext.join_skip_index_check = on;

-- One NULL empties NOT IN, and an empty subquery lets even NULL pass.
INSERT INTO a (id, v) VALUES (1, 1), (2, 2), (3, NULL);
CALL sync();
SELECT array_agg(id ORDER BY id) FROM missing;
INSERT INTO b (id, v) VALUES (1, 1);
CALL sync();
SELECT array_agg(id ORDER BY id) FROM missing;
INSERT INTO b (id, v) VALUES (2, NULL);
CALL sync();
SELECT array_agg(id ORDER BY id) FROM missing;

CREATE STREAM counted AS
    SELECT id, (SELECT count(*) FROM STREAMING b WHERE b.v > a.v OR a.v IS NULL) FROM STREAMING a;
CREATE STREAM spelled AS
    SELECT id, (SELECT max(a.n::text || b.id) FROM STREAMING b WHERE b.n >= a.n) FROM STREAMING a;
CREATE STREAM wide AS
    SELECT id FROM STREAMING a WHERE EXISTS (SELECT FROM STREAMING b WHERE b.body = a.body);
CREATE STREAM newest AS
    SELECT a.id, l.id AS latest FROM STREAMING a
    LEFT JOIN LATERAL (SELECT id FROM STREAMING b WHERE b.v = a.v ORDER BY id DESC LIMIT 1) l ON true;
CREATE STREAM pairs AS
    SELECT id, (v, n) IN (SELECT v, n FROM STREAMING b) AS known,
        v >= ALL (SELECT v FROM STREAMING b) AS top FROM STREAMING a;
CREATE STREAM totals AS
    SELECT (SELECT count(*) FROM STREAMING a) AS a, (SELECT array_agg(id ORDER BY id) FROM STREAMING b) AS b;

CREATE STREAM listed AS
    SELECT id, ARRAY(SELECT b.n FROM STREAMING b WHERE b.v = a.v ORDER BY b.id DESC) AS own,
        ARRAY(SELECT ARRAY[id, v] FROM STREAMING b ORDER BY id LIMIT 2) AS first,
        (id, v) <= (SELECT b.id, b.v FROM STREAMING b WHERE b.id = a.id) AS at_most
    FROM STREAMING a;

-- Outer values that are equal but not identical, and keys too wide for a btree.
INSERT INTO a VALUES (4, 1, 1.0, noise(1, 9000)), (5, 1, 1.00, noise(2, 9000));
INSERT INTO b VALUES (4, 1, 1.000, noise(1, 9000));
SELECT compare();
DELETE FROM b WHERE id IN (2, 4);
SELECT compare();
TRUNCATE b;
SELECT compare();

-- A scalar subquery with two rows fails, but only once an outer row asks for them; then it heals.
CREATE STREAM single AS SELECT id, (SELECT b.id FROM STREAMING b WHERE b.v = a.v) AS other FROM STREAMING a;
INSERT INTO b (id, v) VALUES (7, 7), (8, 7);
SELECT compare('single');
INSERT INTO a (id, v) VALUES (7, 7);
SELECT outcome($$SELECT streamext.sync('single')$$);
DELETE FROM b WHERE id = 8;
SELECT compare();

\i :tests/sql/include/teardown.psql
