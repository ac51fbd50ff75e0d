-- Who may create, feed, read and operate a stream.
\set topic privileges
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE ROLE regress_analyst;
CREATE ROLE regress_clerk;
CREATE ROLE regress_heir;
CREATE TABLE sale (id int PRIMARY KEY, shop int, amount int, secret text);
CREATE TABLE shop (id int, region text);
INSERT INTO shop VALUES (1, 'north');
\set query 'SELECT region, sum(amount) FROM STREAMING sale JOIN shop ON shop.id = sale.shop GROUP BY 1'

-- Creating needs CREATE on the schema, SELECT on what is read, and TRIGGER on what streams
CREATE PROCEDURE create_as_analyst(query text, OUT outcome text) LANGUAGE plpgsql
SET role = regress_analyst SET client_min_messages = warning AS $$
BEGIN
    outcome := outcome('CREATE STREAM totals AS (' || query || ')');
END $$;
GRANT SELECT (id, shop, amount), TRIGGER ON sale TO regress_analyst;
GRANT SELECT ON shop TO regress_analyst;
CALL create_as_analyst(:'query', NULL);
GRANT CREATE ON SCHEMA privileges TO regress_analyst;
REVOKE SELECT ON shop FROM regress_analyst;
CALL create_as_analyst(:'query' || ' WITH NO DATA', NULL);
GRANT SELECT ON shop TO regress_analyst;
CALL create_as_analyst('SELECT secret FROM STREAMING sale WITH NO DATA', NULL);
CALL create_as_analyst('SELECT secret FROM STREAMING DELETE sale', NULL);
REVOKE TRIGGER ON sale FROM regress_analyst;
CALL create_as_analyst(:'query', NULL);
GRANT TRIGGER ON sale TO regress_analyst;
CALL create_as_analyst(:'query', NULL);

-- A clerk with only INSERT is captured, and reads and operates nothing
GRANT INSERT ON sale TO regress_clerk;
SET ROLE regress_clerk;
INSERT INTO sale VALUES (1, 1, 10, 'hush');
CALL sync();
SELECT statement, outcome(statement) FROM unnest(ARRAY[
    'TABLE totals',
    $$SELECT streamext.verify('totals')$$,
    'EXPLAIN STREAM totals',
    'ALTER STREAM totals PAUSE',
    'ALTER STREAM totals SET (batch_interval = ''1h'')',
    'ALTER STREAM totals RENAME TO mine',
    'ALTER STREAM totals OWNER TO regress_clerk',
    'REFRESH STREAM totals',
    'DROP STREAM totals',
    'TABLE streamext_internal.stream'
]) statement;
RESET ROLE;
TABLE totals;
SELECT count(*) AS readable FROM pg_class
WHERE relnamespace = 'streamext_internal'::regnamespace AND relkind IN ('r', 'v')
    AND (has_table_privilege('regress_clerk', oid, 'SELECT')
        OR relname LIKE 'log%' AND has_table_privilege('regress_analyst', oid, 'SELECT'));

-- The query and the triggers of a stream run as its owner, who cannot change role there
SET ROLE regress_analyst;
CREATE STREAM whose AS SELECT id, current_user::text AS who FROM STREAMING sale;
CREATE FUNCTION climb(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF n = 13 THEN
        PERFORM set_config('role', 'none', false);
    END IF;
    RETURN n;
END $$;
CREATE STREAM climbing AS SELECT climb(amount) FROM STREAMING sale;
RESET ROLE;
INSERT INTO sale VALUES (2, 1, 13);
SELECT outcome($$CALL sync('climbing')$$);
SELECT outcome('REFRESH STREAM climbing');
DROP STREAM climbing;
REFRESH STREAM whose;
SELECT * FROM whose ORDER BY id;

-- Errors can quote rows, so others do not get them
CREATE STREAM parsed AS SELECT secret::int FROM STREAMING sale WHERE id > 2;
INSERT INTO sale VALUES (3, 1, 0, 'classified');
SELECT outcome($$CALL sync('parsed')$$);
SET ROLE regress_clerk;
SELECT state, last_error FROM streamext.streams WHERE stream = 'parsed'::regclass;
SELECT streamext.sync('parsed');
RESET ROLE;
DROP STREAM parsed;

-- Losing a privilege stops the stream, and getting it back loses nothing
CALL sync('totals');
REVOKE SELECT (amount) ON sale FROM regress_analyst;
INSERT INTO sale VALUES (4, 1, 100);
SELECT outcome($$CALL sync('totals')$$);
REVOKE SELECT ON shop FROM regress_analyst;
GRANT SELECT (amount) ON sale TO regress_analyst;
SELECT outcome($$CALL sync('totals')$$);
REVOKE TRIGGER ON sale FROM regress_analyst;
GRANT SELECT ON shop TO regress_analyst;
SELECT outcome($$CALL sync('totals')$$);
TABLE totals;
GRANT TRIGGER ON sale TO regress_analyst;
SELECT compare('totals', verify => false);

-- So does row security that comes to apply to the owner
CREATE POLICY small ON sale USING (amount < 1000);
ALTER TABLE sale ENABLE ROW LEVEL SECURITY;
INSERT INTO sale VALUES (5, 1, 1000);
SELECT outcome($$CALL sync('totals')$$);
SELECT outcome('REFRESH STREAM totals');
TABLE totals;
SET ROLE regress_analyst;
CREATE STREAM refused AS SELECT amount FROM STREAMING sale;
RESET ROLE;
ALTER ROLE regress_analyst BYPASSRLS;
SELECT compare('totals', verify => false);
ALTER TABLE sale DISABLE ROW LEVEL SECURITY;
ALTER ROLE regress_analyst NOBYPASSRLS;

-- Row security on a lookup hides its rows from the stream too
INSERT INTO shop VALUES (2, 'hidden');
CREATE POLICY open ON shop USING (region <> 'hidden');
ALTER TABLE shop ENABLE ROW LEVEL SECURITY;
INSERT INTO sale VALUES (6, 2, 5);
SELECT outcome($$CALL sync('totals')$$);
TABLE totals;
DELETE FROM sale WHERE id = 6;
ALTER TABLE shop DISABLE ROW LEVEL SECURITY;

-- A new owner's privileges count from then on
ALTER STREAM whose OWNER TO regress_heir;
INSERT INTO sale VALUES (7, 1, 1);
SELECT outcome($$CALL sync('whose')$$);
GRANT SELECT, TRIGGER ON sale TO regress_heir;
CALL sync('whose');
SELECT who FROM whose WHERE id = 7;
REASSIGN OWNED BY regress_heir TO regress_analyst;
INSERT INTO sale VALUES (8, 1, 1);
CALL sync('whose');
SELECT who FROM whose WHERE id = 8;

-- A view lends its owner's SELECT, but not TRIGGER
CREATE VIEW amounts AS SELECT amount FROM sale;
GRANT SELECT, TRIGGER ON amounts TO regress_clerk;
GRANT CREATE ON SCHEMA privileges TO regress_clerk;
SET ROLE regress_clerk;
CREATE STREAM through_view AS SELECT sum(amount) FROM STREAMING amounts;
RESET ROLE;
GRANT TRIGGER ON sale TO regress_clerk;
SET ROLE regress_clerk;
CREATE STREAM through_view AS SELECT sum(amount) FROM STREAMING amounts;
INSERT INTO sale VALUES (9, 1, 1);
SELECT compare('through_view');
RESET ROLE;

-- An owner operates a stream, and grants it like a table
SET ROLE regress_analyst;
ALTER STREAM totals PAUSE;
REFRESH STREAM totals;
ALTER STREAM totals RESUME;
GRANT SELECT ON totals TO regress_clerk;
DROP STREAM whose;
SET ROLE regress_clerk;
TABLE totals;
SET streamext.wait_point = 'before_commit';
RESET ROLE;

DROP OWNED BY regress_analyst, regress_clerk, regress_heir;
TABLE footprint;
DROP ROLE regress_analyst, regress_clerk, regress_heir;

\i :tests/sql/include/teardown.psql
