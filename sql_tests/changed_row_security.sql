-- A stream is closed to its readers when its query comes to read a table with row security.
\set topic changed_row_security
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE ROLE regress_secured_reader;
CREATE TABLE plain (id int PRIMARY KEY, v int);
CREATE TABLE secret (id int PRIMARY KEY, v int);
ALTER TABLE secret ENABLE ROW LEVEL SECURITY;
INSERT INTO plain VALUES (1, 10);
INSERT INTO secret VALUES (1, 99);
CREATE VIEW input AS SELECT id, v FROM plain;
CREATE FUNCTION fetched(int) RETURNS int LANGUAGE sql STABLE RETURN (SELECT v FROM plain WHERE id = $1);
CREATE STREAM by_view AS SELECT id, v FROM STREAMING input;
CREATE STREAM below AS SELECT max(v) FROM STREAMING by_view;
CREATE STREAM events AS SELECT id, v FROM STREAMING INSERT plain WHERE fetched(id) > 0;
CREATE STREAM replaced AS SELECT id, v FROM STREAMING plain;
GRANT SELECT ON by_view, below, events, replaced TO regress_secured_reader;
CREATE VIEW visible WITH (security_invoker) AS
SELECT (SELECT count(*) FROM by_view) AS by_view, (SELECT count(*) FROM below) AS below,
    (SELECT count(*) FROM events) AS events, (SELECT count(*) FROM replaced) AS replaced;
GRANT SELECT ON visible TO regress_secured_reader;

-- Without row security in the new query, all stay open.
CREATE OR REPLACE VIEW input AS SELECT id, v + 1 AS v FROM plain;
CALL sync();
SET ROLE regress_secured_reader;
TABLE visible;
RESET ROLE;

CREATE OR REPLACE VIEW input AS SELECT id, v FROM secret;
CREATE OR REPLACE FUNCTION fetched(int) RETURNS int LANGUAGE sql STABLE
    RETURN (SELECT v FROM secret WHERE id = $1);
CREATE OR REPLACE STREAM replaced AS SELECT id, v FROM STREAMING secret;
CALL sync();
TABLE below;
SET ROLE regress_secured_reader;
TABLE visible;
RESET ROLE;

-- A stream that its owner has opened stays open.
ALTER TABLE by_view DISABLE ROW LEVEL SECURITY;
ALTER TABLE events DISABLE ROW LEVEL SECURITY;
ALTER TABLE replaced DISABLE ROW LEVEL SECURITY;
CREATE OR REPLACE VIEW input AS SELECT id, v + 1 AS v FROM secret;
CREATE OR REPLACE FUNCTION fetched(int) RETURNS int LANGUAGE sql STABLE
    RETURN (SELECT v + 1 FROM secret WHERE id = $1);
CREATE OR REPLACE STREAM replaced AS SELECT id, v + 1 AS v FROM STREAMING secret;
CALL sync();
SET ROLE regress_secured_reader;
TABLE visible;
RESET ROLE;

\i :tests/sql/include/teardown.psql
DROP ROLE regress_secured_reader;
