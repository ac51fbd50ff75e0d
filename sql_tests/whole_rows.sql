-- References to whole rows of sources, and DDL that changes what such a row is.
\set topic whole_rows
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on

CREATE TABLE parent (id int PRIMARY KEY, gone int, name text, extra json);
ALTER TABLE parent DROP COLUMN gone;
CREATE TABLE child (parent int, n numeric, label text) PARTITION BY LIST (parent);
CREATE TABLE child_1 (label text, gone int, n numeric, parent int);
ALTER TABLE child_1 DROP COLUMN gone;
ALTER TABLE child ATTACH PARTITION child_1 FOR VALUES IN (1);
CREATE TABLE child_rest PARTITION OF child DEFAULT;
CREATE INDEX ON child (parent);
INSERT INTO parent VALUES (1, 'one', '{"a": 1}'), (2, NULL, NULL), (3, 'three', '[]');
INSERT INTO child VALUES (1, 1.0, 'a'), (1, 2, NULL), (2, 3, 'c'), (NULL, NULL, NULL);
CREATE FUNCTION title(p parent) RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT p.id || ': ' || p.name $$;

CREATE STREAM documents AS SELECT id, to_jsonb(p), title(p), p::text AS line FROM STREAMING parent p;
CREATE STREAM counts AS
SELECT id, count(c.*) FROM STREAMING parent p LEFT JOIN STREAMING child c ON c.parent = p.id GROUP BY id;
CREATE STREAM nested AS SELECT to_jsonb(p) AS parent, jsonb_agg(c ORDER BY n) AS children
FROM STREAMING parent p LEFT JOIN STREAMING child c ON c.parent = p.id GROUP BY p.id;
CREATE STREAM of_subquery AS SELECT id, jsonb_agg(c ORDER BY n) FROM STREAMING parent p
LEFT JOIN (SELECT parent, n FROM STREAMING child) c ON c.parent = p.id GROUP BY p.id;
CREATE STREAM correlated AS SELECT id,
    (SELECT jsonb_agg(to_jsonb(c) || to_jsonb(p) ORDER BY n) FROM STREAMING child c WHERE c.parent = p.id)
FROM STREAMING parent p;
CREATE STREAM alike AS SELECT c::text, count(*) FROM STREAMING child c GROUP BY c;
CREATE STREAM below AS SELECT row_to_json(counts)::text FROM STREAMING counts;

-- A row of nulls is not a missing row
CREATE STREAM sides AS SELECT p::text AS p, c::text AS c, c IS NULL AS empty, c IS NOT NULL AS filled
FROM STREAMING parent p FULL JOIN STREAMING child c ON c.parent = p.id;
SELECT * FROM sides WHERE empty ORDER BY p;
SELECT compare();

BEGIN;
UPDATE parent SET name = 'two', extra = '{ }' WHERE id = 2;
UPDATE child SET parent = 3 WHERE n = 2;
DELETE FROM child WHERE parent = 2;
INSERT INTO child VALUES (4, 4, 'd');
COMMIT;
SELECT compare();

-- Changing the columns rebuilds the streams that show them, with a backlog or without
ALTER TABLE parent ADD COLUMN score float8 DEFAULT 0.5;
ALTER TABLE child ADD COLUMN seen boolean;
SELECT compare();
BEGIN;
UPDATE child SET seen = true;
ALTER TABLE child RENAME COLUMN label TO tag;
ALTER TABLE parent DROP COLUMN extra;
UPDATE parent SET score = id;
COMMIT;
SELECT compare();
BEGIN;
UPDATE parent SET score = 1.5;
ALTER TABLE parent ALTER COLUMN score TYPE text;
UPDATE parent SET score = 'high' WHERE id = 1;
COMMIT;
SELECT compare();
UPDATE parent SET score = 'low' WHERE id = 3;
SELECT compare();
SELECT to_jsonb FROM documents ORDER BY id;

-- Events keep the form that they had when they were processed
CREATE TABLE events (id int, kind text);
CREATE STREAM audit AS SELECT to_jsonb(e) FROM STREAMING INSERT events e;
INSERT INTO events VALUES (1, 'a');
CALL sync();
ALTER TABLE events RENAME COLUMN kind TO sort;
INSERT INTO events VALUES (2, 'b');
CALL sync();
ALTER STREAM audit PAUSE;
INSERT INTO events VALUES (3, 'c');
ALTER TABLE events ADD COLUMN size int;
INSERT INTO events VALUES (4, 'd', 40);
ALTER STREAM audit RESUME;
CALL sync();
ALTER TABLE events DROP COLUMN sort;
INSERT INTO events VALUES (5, 50);
CALL sync();
SELECT outcome('ALTER TABLE events ALTER COLUMN id TYPE real');
SELECT * FROM audit ORDER BY to_jsonb ->> 'id';

-- Stored events cannot gain a column
CREATE STREAM batches AS SELECT jsonb_agg(e ORDER BY id) FROM STREAMING INSERT events e;
SELECT outcome('ALTER TABLE events ADD COLUMN other int');
TABLE stopped;

\i :tests/sql/include/teardown.psql
