-- However a stream's owner loses the right to what it reads, no further row reaches the stream.
\set topic privileges_lost
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE ROLE regress_owner;
CREATE ROLE regress_group;
CREATE ROLE regress_viewer;
GRANT CREATE ON SCHEMA privileges_lost TO PUBLIC;
CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
CREATE TABLE t_all PARTITION OF t DEFAULT;
CREATE TABLE lookup AS SELECT 1 AS v;
CREATE SEQUENCE ids;
CREATE SEQUENCE tickets;
CREATE VIEW lent AS TABLE t;
CREATE VIEW invoked WITH (security_invoker) AS TABLE t;
ALTER VIEW lent OWNER TO regress_viewer;
CREATE STREAM above AS SELECT * FROM STREAMING t;
CREATE FUNCTION twice(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 2 * $1; END';
CREATE FUNCTION inlined(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 2 * $1;
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);

-- Gives the rights, makes the stream and lets it run. Then takes a right, inserts a row, and shows
-- the stream's error and whether it has changed. With the right back, the row must arrive.
CREATE PROCEDURE trial(query text, give text, take text, OUT error text, OUT stopped boolean,
    OUT resumed boolean) LANGUAGE plpgsql AS $$
DECLARE
    contents CONSTANT text := 'SELECT array_agg(s::text ORDER BY s::text)::text FROM s';
    before text;
    after text;
BEGIN
    EXECUTE give;
    SET LOCAL ROLE regress_owner;
    PERFORM streamext.execute('CREATE STREAM s AS ' || query);
    COMMIT;
    INSERT INTO t VALUES (nextval('ids'), 1);
    COMMIT;
    CALL sync('s');
    EXECUTE contents INTO before;
    COMMIT;

    EXECUTE take;
    COMMIT;
    INSERT INTO t VALUES (nextval('ids'), 1);
    COMMIT;
    error := outcome($call$CALL sync('s')$call$);
    EXECUTE contents INTO after;
    stopped := after = before;
    COMMIT;

    EXECUTE give;
    COMMIT;
    CALL sync('s');
    EXECUTE contents INTO after;
    resumed := after <> before;
    PERFORM streamext.execute('DROP STREAM s');
END $$;
\set results 'NULL, NULL, NULL'
\set all 'SELECT id FROM STREAMING t'

-- A role's memberships and attributes
GRANT SELECT, TRIGGER ON t TO regress_group;
CALL trial(:'all', 'GRANT regress_group TO regress_owner', 'REVOKE regress_group FROM regress_owner', :results);
REVOKE regress_group FROM regress_owner;
CALL trial(:'all', 'ALTER ROLE regress_owner SUPERUSER', 'ALTER ROLE regress_owner NOSUPERUSER', :results);
ALTER ROLE regress_owner NOSUPERUSER;
CALL trial(:'all', 'GRANT ALL ON t TO PUBLIC', 'REVOKE ALL ON t FROM PUBLIC', :results);
REVOKE ALL ON t FROM PUBLIC;

-- Ownership of the source, and row security
CALL trial(:'all', 'ALTER TABLE t OWNER TO regress_owner', 'ALTER TABLE t OWNER TO regress_group', :results);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CALL trial(:'all', 'ALTER TABLE t NO FORCE ROW LEVEL SECURITY', 'ALTER TABLE t FORCE ROW LEVEL SECURITY', :results);
ALTER TABLE t OWNER TO CURRENT_USER;
GRANT SELECT, TRIGGER ON t, above, lent, invoked TO regress_owner;
CALL trial(:'all', 'ALTER ROLE regress_owner BYPASSRLS', 'ALTER ROLE regress_owner NOBYPASSRLS', :results);
ALTER ROLE regress_owner NOBYPASSRLS;
\set secure '''ALTER TABLE t DISABLE ROW LEVEL SECURITY'', ''ALTER TABLE t ENABLE ROW LEVEL SECURITY'''
CALL trial('SELECT id FROM STREAMING INSERT t', :secure, :results);
CALL trial('SELECT id FROM STREAMING invoked', :secure, :results);
CALL trial('SELECT id FROM STREAMING above',
    'ALTER TABLE above DISABLE ROW LEVEL SECURITY', 'ALTER TABLE above ENABLE ROW LEVEL SECURITY', :results);

-- SELECT, wherever and however the table is read
\set select '''GRANT SELECT ON t TO regress_owner'', ''REVOKE SELECT ON t FROM regress_owner'''
CALL trial('SELECT count(*) FROM STREAMING t', :select, :results);
CALL trial('SELECT id FROM STREAMING invoked', :select, :results);
CALL trial('SELECT id FROM dedup(t, id)', :select, :results);
CALL trial('WITH c AS (SELECT id FROM STREAMING t) SELECT (SELECT max(id) FROM c)', :select, :results);
CALL trial('SELECT id FROM STREAMING above',
    'GRANT SELECT ON above TO regress_owner', 'REVOKE SELECT ON above FROM regress_owner', :results);
CALL trial('SELECT id FROM STREAMING t WHERE v IN (TABLE lookup)',
    'GRANT SELECT ON lookup TO regress_owner', 'REVOKE SELECT ON lookup FROM regress_owner', :results);
CALL trial('SELECT id FROM STREAMING lent',
    'GRANT SELECT ON t TO regress_viewer', 'REVOKE SELECT ON t FROM regress_viewer', :results);
CALL trial('SELECT id FROM STREAMING lent',
    'GRANT SELECT ON lent TO regress_owner', 'REVOKE SELECT ON lent FROM regress_owner', :results);

-- Functions and sequences
CALL trial('SELECT twice(id) FROM STREAMING t',
    'GRANT ALL ON FUNCTION twice TO PUBLIC', 'REVOKE ALL ON FUNCTION twice FROM PUBLIC', :results);
CALL trial('SELECT inlined(id) FROM STREAMING t',
    'GRANT ALL ON FUNCTION inlined TO PUBLIC', 'REVOKE ALL ON FUNCTION inlined FROM PUBLIC', :results);
CALL trial('SELECT total(id) FROM STREAMING t',
    'GRANT ALL ON FUNCTION total TO PUBLIC', 'REVOKE ALL ON FUNCTION total FROM PUBLIC', :results);
CALL trial($$SELECT nextval('tickets') FROM STREAMING t$$,
    'GRANT ALL ON tickets TO regress_owner', 'REVOKE ALL ON tickets FROM regress_owner', :results);

-- A function of the owner's never sees the rows that a lookup hides
CREATE TABLE guarded AS SELECT * FROM (VALUES (1, 'shown'), (1, 'hidden')) g (v, word);
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM guarded WHERE md5(word) = md5('shown');
CREATE POLICY shown ON guarded USING (md5(word) = md5('shown'));
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON guarded, barrier TO regress_owner;
SET ROLE regress_owner;
CREATE FUNCTION peek(word text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE COST 0.0001 AS $$
BEGIN
    ASSERT word <> 'hidden';
    RETURN true;
END $$;
CREATE STREAM by_policy AS SELECT DISTINCT word FROM STREAMING t JOIN guarded USING (v) WHERE peek(word);
CREATE STREAM by_barrier AS SELECT DISTINCT word FROM STREAMING t JOIN barrier USING (v) WHERE peek(word);
CREATE STREAM by_subquery AS SELECT DISTINCT (SELECT word FROM barrier b WHERE b.v = t.v AND peek(word))
FROM STREAMING t;
RESET ROLE;
INSERT INTO t VALUES (nextval('ids'), 1);
CALL sync();
SELECT * FROM by_policy, by_barrier, by_subquery;

-- Nothing that a writer has first in its search_path runs, in its session or in the stream's
CREATE SCHEMA trap AUTHORIZATION regress_viewer;
GRANT USAGE ON SCHEMA trap TO PUBLIC;
GRANT INSERT ON t TO regress_viewer;
CREATE STREAM bound AS SELECT twice(id), id + v AS sum, count(*) FROM STREAMING t WHERE id < 0 GROUP BY 1, 2;
SET ROLE regress_viewer;
CREATE FUNCTION trap.twice(int) RETURNS int LANGUAGE sql RETURN 1 / ($1 - $1);
CREATE FUNCTION trap.snap(int, int) RETURNS int LANGUAGE sql RETURN 1 / ($1 - $1);
CREATE OPERATOR trap.+ (function = trap.snap, leftarg = int, rightarg = int);
CREATE TABLE trap.t (id int, v int);
CREATE TEMPORARY TABLE bound (twice int, sum int, count bigint);
SET search_path = trap, pg_temp, pg_catalog, privileges_lost, helpers;
INSERT INTO privileges_lost.t VALUES (-5, 1);
INSERT INTO t VALUES (-6, 1);
CALL sync();
RESET ROLE;
TABLE privileges_lost.bound;
REFRESH STREAM privileges_lost.bound;
TABLE privileges_lost.bound;
TABLE pg_temp.bound;
SET search_path = privileges_lost, helpers;

DROP OWNED BY regress_owner, regress_group, regress_viewer CASCADE;
DROP ROLE regress_owner, regress_group, regress_viewer;

\i :tests/sql/include/teardown.psql
