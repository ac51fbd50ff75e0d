-- What becomes of a stream when a type or a text search configuration that it uses is changed.
\set topic changed_types
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TYPE status AS ENUM ('new', 'payed');
CREATE TABLE orders (id int PRIMARY KEY, s status, label text, amount int);
INSERT INTO orders VALUES (1, 'new', 'new', 10), (2, 'payed', 'new', 20), (3, 'payed', 'new', 30);
CREATE FUNCTION initial(status) RETURNS text LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN left($1::text, 3); END';
CREATE STREAM by_value AS SELECT s, sum(amount) FROM STREAMING orders GROUP BY s;
CREATE STREAM by_label AS SELECT s::text, sum(amount) FROM STREAMING orders GROUP BY 1;
CREATE STREAM paid AS SELECT sum(amount) FROM STREAMING orders WHERE s::text = 'paid';
CREATE STREAM as_json AS SELECT id, to_jsonb(ROW(s, amount)) FROM STREAMING orders;
CREATE STREAM in_function AS SELECT initial(s), count(*) FROM STREAMING orders GROUP BY 1;
CREATE STREAM parsed AS SELECT label::status, count(*) FROM STREAMING orders GROUP BY 1;
CREATE STREAM listed AS SELECT id, enum_range(s) FROM STREAMING orders;

-- A new label matters only where text becomes a value, or all labels are listed.
BEGIN;
ALTER TYPE status ADD VALUE 'sent' BEFORE 'payed';
ALTER TYPE status ADD VALUE IF NOT EXISTS 'new';
TABLE stopped;
COMMIT;
SELECT compare();

-- A renamed label matters wherever a value is spelled out.
BEGIN;
ALTER TYPE status RENAME VALUE 'payed' TO 'paid';
TABLE stopped;
COMMIT;
INSERT INTO orders VALUES (4, 'paid', 'sent', 40);
SELECT compare();
SELECT * FROM by_label ORDER BY 1;
TABLE paid;

-- A cast to json changes how a value is spelled there.
CREATE FUNCTION status_json(status) RETURNS json LANGUAGE sql IMMUTABLE RETURN '"hidden"'::json;
CREATE CAST (status AS json) WITH FUNCTION status_json;
SELECT compare();
SELECT * FROM as_json WHERE id = 1;
DROP CAST (status AS json);
SELECT compare();
DROP STREAM by_value, by_label, paid, as_json, in_function, parsed, listed;

-- Events keep the spelling that they had. A stream with history that would retract refuses.
CREATE STREAM seen AS SELECT s::text, count(*) FROM STREAMING INSERT orders GROUP BY 1;
CREATE STREAM counted AS SELECT s, count(*) FROM STREAMING INSERT orders GROUP BY 1;
ALTER TYPE status RENAME VALUE 'new' TO 'open';
INSERT INTO orders VALUES (5, 'open', 'open', 50);
CALL sync();
SELECT * FROM seen ORDER BY 1;
SELECT * FROM counted ORDER BY 1;
DROP STREAM seen;
CREATE STREAM initials AS SELECT initial(s), count(*) FROM STREAMING INSERT orders GROUP BY s;
SELECT outcome($$ALTER TYPE status RENAME VALUE 'open' TO 'fresh'$$);
SELECT outcome($$ALTER TYPE status ADD VALUE 'lost'$$);
DROP STREAM counted, initials;

-- Composite types
CREATE TYPE place AS (x int, y int);
CREATE TABLE visits (id int PRIMARY KEY, p place);
INSERT INTO visits VALUES (1, (1, 2)), (2, (1, 2)), (3, (1, 3));
CREATE STREAM by_place AS SELECT p, count(*) FROM STREAMING visits GROUP BY p;
CREATE STREAM by_field AS SELECT (p).x, count(*) FROM STREAMING visits GROUP BY 1;
CREATE STREAM documents AS SELECT id, to_jsonb(p) FROM STREAMING visits;
BEGIN;
ALTER TYPE place RENAME ATTRIBUTE y TO z;
TABLE stopped;
COMMIT;
SELECT compare();
BEGIN;
ALTER TYPE place ADD ATTRIBUTE w int;
TABLE stopped;
COMMIT;
INSERT INTO visits VALUES (4, (1, 2, 5));
SELECT compare();
ALTER TYPE place DROP ATTRIBUTE z;
DELETE FROM visits WHERE id = 1;
SELECT compare();
SELECT * FROM by_place ORDER BY 1;
DROP STREAM by_place, by_field, documents;

-- A domain's new constraint fails the stream as it fails the query.
CREATE DOMAIN small AS int;
CREATE STREAM checked AS SELECT sum(amount::small) FROM STREAMING orders;
ALTER DOMAIN small ADD CONSTRAINT low CHECK (VALUE < 50);
SELECT outcome('CALL sync()');
ALTER DOMAIN small DROP CONSTRAINT low;
SELECT compare();
DROP STREAM checked;

-- Text search
CREATE TEXT SEARCH DICTIONARY words (TEMPLATE = simple);
CREATE TEXT SEARCH CONFIGURATION search (COPY = english);
CREATE TABLE posts (id int PRIMARY KEY, body text);
INSERT INTO posts VALUES (1, 'the running dogs'), (2, 'a dog runs');
CREATE STREAM terms AS
    SELECT term, count(*)
    FROM STREAMING posts, unnest(tsvector_to_array(to_tsvector('search', body))) term GROUP BY 1;
CREATE STREAM english AS SELECT id, to_tsvector('english', body) FROM STREAMING posts;
BEGIN;
ALTER TEXT SEARCH CONFIGURATION search ALTER MAPPING FOR asciiword WITH words;
TABLE stopped;
COMMIT;
SELECT compare();
BEGIN;
ALTER TEXT SEARCH DICTIONARY words (STOPWORDS = english);
TABLE stopped;
COMMIT;
DELETE FROM posts WHERE id = 2;
SELECT compare();
SELECT * FROM terms ORDER BY 1;

-- A row can be retracted after a domain that it was cast to has become stricter.
CREATE DOMAIN amount AS int;
CREATE TABLE signed (i int);
INSERT INTO signed VALUES (-1), (1);
CREATE STREAM amounts AS SELECT i::amount::int FROM STREAMING signed;
ALTER DOMAIN amount ADD CHECK (VALUE > 0);
DELETE FROM signed WHERE i < 0;
SELECT compare('amounts');

\i :tests/sql/include/teardown.psql
