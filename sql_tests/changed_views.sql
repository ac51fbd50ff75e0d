-- What becomes of a stream when a view that it reads is replaced, or a name in its query changes.
\set topic changed_views
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k int, v int, w int);
INSERT INTO t VALUES (1, 1, 10, 1), (2, 1, 20, 2), (3, 2, 30, 3);
CREATE TABLE u (id int PRIMARY KEY, v int);
INSERT INTO u VALUES (1, 1000);
CREATE VIEW inner_view AS SELECT id, v FROM t;
CREATE VIEW outer_view AS SELECT id, v FROM inner_view WHERE id > 0;
CREATE STREAM s AS SELECT sum(v) FROM STREAMING outer_view;

-- Nothing happens if the query is the same, or only has further columns.
BEGIN;
ALTER TABLE t ADD x int;
CREATE OR REPLACE VIEW inner_view AS SELECT t.id, t.v   FROM t;
CREATE OR REPLACE VIEW inner_view AS SELECT id, v, k FROM t;
CREATE OR REPLACE VIEW outer_view AS SELECT id, v, k FROM inner_view WHERE id > 0;
TABLE stopped;
COMMIT;

-- The new query may need a column that was not logged, or another table.
BEGIN;
CREATE OR REPLACE VIEW inner_view AS SELECT id, v * w AS v, k FROM t;
TABLE stopped;
COMMIT;
UPDATE t SET w = 5 WHERE id = 1;
SELECT compare();
CREATE OR REPLACE VIEW inner_view AS SELECT id, v, 0 AS k FROM u;
INSERT INTO u VALUES (2, 1);
SELECT compare();
SELECT sources, (TABLE s), (SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass) AS triggers
FROM streamext.streams;
CREATE OR REPLACE RULE "_RETURN" AS ON SELECT TO inner_view DO INSTEAD SELECT id, v, k FROM t;
SELECT compare();

-- One that cannot be a stream's leaves the stream broken.
CREATE OR REPLACE VIEW inner_view AS SELECT 1 AS id, 2 AS v, 3 AS k;
SELECT stream, state FROM stopped;
CREATE OR REPLACE VIEW inner_view AS SELECT id, v, k FROM t;
REFRESH STREAM s;
SELECT compare();
DROP STREAM s;

-- Events that have passed through the old query stay.
CREATE STREAM events AS SELECT k, sum(v) / count(*) AS mean FROM STREAMING INSERT outer_view GROUP BY k;
CREATE OR REPLACE VIEW inner_view AS SELECT id, v, k FROM t;
CREATE OR REPLACE VIEW inner_view AS SELECT id, v * 100 AS v, k FROM t;
INSERT INTO t VALUES (4, 2, 1, 1);
CALL sync();
SELECT * FROM events ORDER BY k;

-- A backlog of events lacks any column that was not read.
SELECT outcome('CREATE OR REPLACE VIEW inner_view AS SELECT id, w AS v, k FROM t');
DROP STREAM events;

-- A stream with history refuses a query that it would retract with.
CREATE STREAM since AS SELECT sum(v) FROM STREAMING outer_view WITH NO DATA;
CREATE OR REPLACE VIEW inner_view AS SELECT id, v * 100 AS v, k FROM t WHERE k > 1;
CREATE OR REPLACE VIEW inner_view AS SELECT id, v * 100 AS v, k, w FROM t;
DROP STREAM since;

-- A view that is only looked up applies from then on.
CREATE VIEW rate AS SELECT id AS k, v FROM u;
CREATE STREAM priced AS SELECT t.id, t.v * rate.v AS price FROM STREAMING t JOIN rate USING (k);
CREATE OR REPLACE VIEW rate AS SELECT id AS k, -v AS v FROM u;
DELETE FROM t WHERE id IN (1, 4);
INSERT INTO t VALUES (5, 2, 7, 1);
CALL sync();
SELECT * FROM priced ORDER BY id;
DROP STREAM priced;

-- The definition follows renames. Versions differ in how they indent it and qualify columns.
CREATE VIEW definitions AS
SELECT stream::text, regexp_replace(regexp_replace(definition, '\s+', ' ', 'g'), '\m\w+\.(?!\w+\.)', '', 'g') AS definition
FROM streamext.streams ORDER BY 1;
CREATE TYPE kind AS ENUM ('cash', 'card');
CREATE TABLE sale (id int PRIMARY KEY, amount int, kind kind, note text);
INSERT INTO sale VALUES (1, 10, 'cash');
CREATE STREAM total AS select sum(amount) from STREAMING sale where kind = 'cash';
CREATE STREAM seen AS select x.sum from STREAMING INSERT sale, STREAMING ALL total x where false;
ALTER TABLE sale RENAME note TO remark;
TABLE definitions;
CREATE TABLE sale_new (LIKE sale INCLUDING ALL);
BEGIN;
ALTER TABLE sale RENAME TO sale_old;
ALTER TABLE sale_new RENAME TO sale;
COMMIT;
ALTER TABLE sale_old RENAME amount TO price;
ALTER TYPE kind RENAME VALUE 'cash' TO 'coins';
ALTER STREAM total RENAME TO takings;
TABLE definitions;
INSERT INTO sale VALUES (2, 1000, 'coins');
INSERT INTO sale_old VALUES (2, 5, 'coins');
SELECT compare('takings');

-- The text is one that CREATE STREAM accepts, also when a schema has changed.
CREATE SCHEMA archive;
ALTER TABLE sale_old SET SCHEMA archive;
ALTER SCHEMA archive RENAME TO attic;
SELECT definition ~ 'STREAMING attic\.sale_old' AS is_qualified,
    streamext.execute('CREATE STREAM again AS ' || definition)
FROM streamext.streams WHERE stream = 'takings'::regclass;
TABLE again;
DROP STREAM again, seen, takings;
DROP TABLE attic.sale_old;
DROP SCHEMA attic;

\i :tests/sql/include/teardown.psql
