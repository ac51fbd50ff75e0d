-- WITH RECURSIVE, in the shapes that people write it.
\set topic recursion
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE category (id int PRIMARY KEY, parent int, name text, hidden boolean DEFAULT false);
CREATE INDEX ON category (parent);
CREATE TABLE product (id int PRIMARY KEY, category int, price int);
CREATE INDEX ON product (category);
CREATE INDEX ON product (price);
CREATE TABLE edge (a int, b int);
CREATE INDEX ON edge (a);
CREATE INDEX ON edge (b);
CREATE TABLE label (id int PRIMARY KEY, word text);
INSERT INTO category VALUES (1, NULL, 'food'), (2, 1, 'drinks'), (3, 2, 'tea'), (4, 2, 'coffee'),
    (5, 3, 'green'), (6, NULL, 'tools'), (7, 6, 'saws');
INSERT INTO product VALUES (1, 5, 4), (2, 5, 6), (3, 4, 9), (4, 7, 30);
INSERT INTO edge VALUES (1, 2), (2, 3), (3, 1), (3, 4), (3, 4), (5, 6), (4, NULL);
INSERT INTO label VALUES (2, 'two'), (3, 'three');

-- A category tree with paths
CREATE STREAM paths AS
WITH RECURSIVE tree AS (
    SELECT id, name AS path, ARRAY[id] AS ids, 0 AS depth FROM STREAMING category WHERE parent IS NULL
    UNION ALL
    SELECT c.id, t.path || '/' || c.name, t.ids || c.id, t.depth + 1
    FROM STREAMING category c JOIN tree t ON c.parent = t.id)
TABLE tree;
SELECT * FROM paths ORDER BY path;

CREATE RECURSIVE VIEW ancestry (id, ancestor) AS
SELECT id, id FROM category
UNION ALL SELECT a.id, c.parent FROM ancestry a JOIN category c ON c.id = a.ancestor WHERE c.parent > 0;
CREATE STREAM totals AS SELECT ancestor, count(*), sum(price)
FROM STREAMING ancestry a JOIN STREAMING product p ON p.category = a.id GROUP BY ancestor;

-- The mark on a CTE reaches all that is under it.
CREATE STREAM marked AS
WITH RECURSIVE r (id, depth) AS (
    VALUES (1, 0) UNION ALL SELECT c.id, depth + 1 FROM r JOIN category c ON c.parent = r.id WHERE depth < 2)
SELECT * FROM STREAMING r;

CREATE STREAM used_twice AS
WITH RECURSIVE roots AS (SELECT id FROM STREAMING category WHERE parent IS NULL),
    r AS (SELECT id, id AS root FROM roots
          UNION ALL SELECT c.id, root FROM STREAMING r JOIN STREAMING category c ON c.parent = r.id)
SELECT x.id, y.id AS relative FROM r x JOIN r y USING (root);

CREATE STREAM two_recursions AS
WITH RECURSIVE far AS (SELECT id AS n FROM near UNION SELECT b FROM far JOIN STREAMING edge ON a = n),
    near AS (SELECT 2 AS id UNION ALL SELECT c.id FROM near JOIN STREAMING category c ON c.parent = near.id)
SELECT * FROM far;

CREATE STREAM only_base_streams AS
WITH RECURSIVE halves AS (
    SELECT id, price FROM STREAMING product
    UNION ALL SELECT id, price / d FROM halves JOIN (VALUES (2, 1)) v (d, least) ON price > least)
TABLE halves;

CREATE STREAM with_joins AS
WITH RECURSIVE r AS (
    SELECT id, 0::bigint AS spent, ''::text AS words FROM STREAMING category WHERE parent IS NULL
    UNION ALL
    SELECT c.id, spent + coalesce((SELECT sum(price) FROM STREAMING product WHERE category = c.id), 0),
        words || coalesce(l.word, '-') || coalesce(e.b, 0)
    FROM r JOIN STREAMING category c ON c.parent = r.id LEFT JOIN label l ON l.id = c.id
        LEFT JOIN STREAMING edge e ON e.a = c.id
    WHERE NOT c.hidden AND NOT EXISTS (SELECT FROM STREAMING product WHERE price < r.id - 3))
TABLE r;

CREATE STREAM numbered AS
WITH RECURSIVE r AS (
    SELECT id, ARRAY[rank() OVER (ORDER BY name)] AS place FROM STREAMING category WHERE parent IS NULL
    UNION ALL
    SELECT c.id, place || rank() OVER (ORDER BY c.name) FROM r JOIN STREAMING category c ON c.parent = r.id)
TABLE r;

CREATE STREAM first_children AS
WITH RECURSIVE r AS (
    SELECT id FROM STREAMING category WHERE parent IS NULL
    UNION ALL
    SELECT c.id FROM r, LATERAL (SELECT id FROM STREAMING category WHERE parent = r.id ORDER BY id LIMIT 1) c)
TABLE r;

CREATE STREAM whole_rows AS
WITH RECURSIVE r AS (
    SELECT id, '{}'::jsonb AS above FROM STREAMING category WHERE parent IS NULL
    UNION ALL SELECT c.id, to_jsonb(r) FROM r JOIN STREAMING category c ON c.parent = r.id)
SELECT id, to_jsonb(r) FROM r;

-- Graphs with cycles
CREATE STREAM closure AS
WITH RECURSIVE r AS (SELECT a, b FROM STREAMING edge UNION SELECT r.a, e.b FROM r JOIN STREAMING edge e ON e.a = r.b)
TABLE r;

CREATE STREAM frontiers AS
WITH RECURSIVE r AS (
    SELECT 1 AS n, 0 AS hops
    UNION ALL SELECT DISTINCT b, hops + 1 FROM r JOIN STREAMING edge ON a = n WHERE hops < 4)
TABLE r;

CREATE STREAM simple_paths AS
WITH RECURSIVE r AS (SELECT a, b FROM STREAMING edge UNION ALL SELECT e.a, e.b FROM r JOIN STREAMING edge e ON e.a = r.b)
    CYCLE a, b SET looped USING path
SELECT a, b, looped, path::text FROM r;

CREATE STREAM written_paths AS
WITH RECURSIVE r AS (
    SELECT a, b, ARRAY[ROW(a, b::text)] AS path FROM STREAMING edge
    UNION ALL SELECT e.a, e.b, path || ROW(e.a, e.b::text) FROM r JOIN STREAMING edge e ON e.a = r.b
    WHERE NOT ROW(e.a, e.b::text) = ANY (path))
SELECT a, b, cardinality(path) FROM r;

CREATE STREAM literal_fields AS
WITH RECURSIVE r AS (
    SELECT id, ROW('root', id) AS last, ARRAY[ROW('root', id, NULL)] AS path FROM STREAMING category WHERE parent IS NULL
    UNION ALL SELECT c.id, ROW('a child', c.id), path || ROW('a child', c.id, '')
    FROM r JOIN STREAMING category c ON c.parent = r.id)
SELECT id, last::text, to_jsonb(path) FROM r;

-- A path has an array for each field, and there are no arrays of arrays but by way of a domain.
CREATE DOMAIN pair AS int[];
CREATE STREAM array_cycles AS
WITH RECURSIVE r AS (
    SELECT ARRAY[a, b] AS ends FROM STREAMING edge
    UNION ALL SELECT ARRAY[a, b] FROM r JOIN STREAMING edge ON a = ends[2])
    CYCLE ends SET looped USING path
SELECT ends, looped FROM r;
CREATE STREAM array_cycles AS
WITH RECURSIVE r AS (
    SELECT ARRAY[a, b]::pair AS ends FROM STREAMING edge
    UNION ALL SELECT ARRAY[a, b]::pair FROM r JOIN STREAMING edge ON a = ends[2])
    CYCLE ends SET looped USING path
SELECT ends, looped, path::text FROM r;

CREATE STREAM depth_first AS
WITH RECURSIVE r AS (
    SELECT id, name FROM STREAMING category WHERE parent IS NULL
    UNION ALL SELECT c.id, c.name FROM r JOIN STREAMING category c ON c.parent = r.id)
    SEARCH DEPTH FIRST BY name SET place
SELECT id, place::text FROM r ORDER BY r.place;

CREATE STREAM breadth_first AS
WITH RECURSIVE r AS (
    SELECT id, name FROM STREAMING category WHERE parent IS NULL
    UNION SELECT c.id, c.name FROM r JOIN STREAMING category c ON c.parent = r.id)
    SEARCH BREADTH FIRST BY name, id SET place CYCLE id SET looped USING path
SELECT id, to_jsonb(place) FROM r WHERE NOT looped;

CREATE STREAM only_hashed AS
WITH RECURSIVE r AS (
    SELECT '1'::xid AS n UNION SELECT b::text::xid FROM r JOIN STREAMING edge ON a = n::text::int)
TABLE r;

-- Terms that can have rows which stem from no one row of the round before
CREATE STREAM aggregated AS
WITH RECURSIVE r AS (
    SELECT 1 AS n, 0 AS hops
    UNION ALL
    SELECT max(b), max(hops) + 1 FROM (SELECT * FROM r JOIN STREAMING edge ON a = n) s HAVING max(hops) < 5)
TABLE r;

CREATE STREAM without_a_start AS
WITH RECURSIVE r AS (SELECT a FROM STREAMING edge WHERE b = 2 UNION SELECT count(*)::int FROM (TABLE r) last)
TABLE r;

CREATE STREAM both_ways AS
WITH RECURSIVE r AS (
    SELECT 4 AS n
    UNION (WITH last AS (TABLE r)
           SELECT b FROM last JOIN STREAMING edge ON a = n UNION SELECT a FROM last JOIN STREAMING edge ON b = n))
TABLE r;

-- Recursions in subqueries
CREATE STREAM breadcrumbs AS
SELECT id, (WITH RECURSIVE up AS (
                SELECT id, parent, name, 0 AS height FROM STREAMING category WHERE id = p.category
                UNION ALL
                SELECT c.id, c.parent, c.name, height + 1 FROM up JOIN STREAMING category c ON c.id = up.parent)
            SELECT string_agg(name, ' > ' ORDER BY height DESC) FROM up) AS trail
FROM STREAMING product p;

CREATE STREAM reach_within AS
SELECT p.id, r.* FROM STREAMING product p, LATERAL (
    WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT b FROM r JOIN STREAMING edge ON a = n WHERE b < p.price)
    TABLE r) r;

CREATE STREAM nested AS
WITH RECURSIVE r AS (
    SELECT id, 0::bigint AS reached FROM STREAMING category WHERE parent IS NULL
    UNION ALL
    SELECT c.id, (WITH RECURSIVE s AS (SELECT r.id AS n UNION SELECT b FROM s JOIN STREAMING edge ON a = n)
                  SELECT count(*) FROM s)
    FROM r JOIN STREAMING category c ON c.parent = r.id)
TABLE r;

-- Recursions that read no source are lookups.
CREATE STREAM looked_up AS
WITH RECURSIVE r AS (
    SELECT 2 AS n UNION (WITH last AS (TABLE r) SELECT x.n + y.n - 1 FROM last x, last y JOIN label ON id = n))
SELECT id, (WITH RECURSIVE s AS (SELECT price AS m UNION ALL SELECT m / 2 FROM s WHERE m > 1) SELECT sum(m) FROM s)
FROM STREAMING product JOIN r ON n = category;
SELECT compare(verify => false);

-- A subtree moves, and a name changes.
UPDATE category SET parent = 6 WHERE id = 3;
UPDATE category SET name = 'hardware' WHERE id = 6;
DELETE FROM edge WHERE a = 1;
SELECT compare(verify => false);
SELECT * FROM paths ORDER BY path;

-- A parent and its child change places at once.  Old and new rows together would be a cycle.
BEGIN;
UPDATE category SET parent = CASE id WHEN 3 THEN 5 ELSE 6 END WHERE id IN (3, 5);
UPDATE edge SET a = b, b = a;
INSERT INTO edge VALUES (1, 2), (2, 1), (6, 1);
UPDATE product SET price = price - 3, category = category - 1;
COMMIT;
SELECT compare(verify => false);

UPDATE category SET hidden = true, parent = NULL WHERE id = 2;
INSERT INTO category VALUES (8, 9, 'late'), (9, 4, 'beans');
DELETE FROM edge WHERE b = 2;
SELECT compare(verify => false);

SELECT sum(streamext.verify(stream)) FROM streamext.streams
WHERE stream::text NOT IN ('with_joins', 'looked_up');

TRUNCATE category, edge;
SELECT compare(verify => false);

\i :tests/sql/include/teardown.psql
