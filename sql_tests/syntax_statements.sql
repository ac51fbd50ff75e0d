-- Every form of every stream statement, typed as ordinary SQL.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS streamext;
RESET client_min_messages;
CREATE SCHEMA syntax_statements;
SET search_path = syntax_statements;

CREATE TABLE t (a int, b text, d date);
INSERT INTO t VALUES (1, 'one', '2024-01-15'), (2, 'two', '2024-02-15');
CREATE VIEW my_streams AS
    SELECT relname, state FROM streamext.streams JOIN pg_class ON oid = stream
    WHERE relnamespace = 'syntax_statements'::regnamespace ORDER BY relname;

-- Command tags show from here on.
\set QUIET off

-- Parentheses are optional, and WITH DATA is the default.
CREATE STREAM enclosed AS (SELECT a FROM STREAMING t);
CREATE STREAM bare AS SELECT a FROM STREAMING t WITH DATA;
CREATE STREAM empty_inside AS (SELECT a FROM STREAMING t WITH NO DATA);
CREATE STREAM empty_bare AS SELECT a FROM STREAMING t WITH NO DATA;
CREATE STREAM empty_outside AS (SELECT a FROM STREAMING t) WITH NO DATA;
CREATE STREAM two_halves AS (SELECT a FROM STREAMING t) UNION ALL (SELECT a FROM STREAMING t);
SELECT (SELECT count(*) FROM enclosed) AS enclosed,
       (SELECT count(*) FROM bare) AS bare,
       (SELECT count(*) FROM empty_inside) AS empty_inside,
       (SELECT count(*) FROM empty_bare) AS empty_bare,
       (SELECT count(*) FROM empty_outside) AS empty_outside,
       (SELECT count(*) FROM two_halves) AS two_halves;
DROP STREAM enclosed, bare, empty_inside, empty_bare, empty_outside, two_halves RESTRICT;

-- Letter case, comments and quoting.
cReAtE /* a /* nested; */ comment */ sTrEaM -- to the end of the line;
    Syntax_Statements . "Mixed ""Case""" (Folded, "Kept") aS(
    select a, b || ');' || $q$ WITH NO DATA); $q$ || E'\');' from/**/sTrEaMiNg/**/aLl/**/t
    wItH/**/dAtA);
SELECT * FROM "Mixed ""Case""" ORDER BY folded;
ALTER STREAM"Mixed ""Case"""RENAME TO U&"d\0061t\+000061";
ALTER STREAM U&"d!0061ta" UESCAPE '!' RENAME TO "größe";
SELECT * FROM my_streams;
DROP STREAM größe;

-- Unreserved keywords, ours included, are good names.
CREATE STREAM stream AS SELECT a FROM STREAMING t;
ALTER STREAM stream RENAME TO if;
ALTER STREAM if RENAME TO pause;
ALTER STREAM pause PAUSE;
ALTER STREAM pause RENAME TO cascade;
DROP STREAM cascade CASCADE;

-- Clauses come in any order.
CREATE STREAM forward AS (SELECT * FROM STREAMING t)
    USING heap WITH (batch_interval = '20ms') TABLESPACE pg_default
    DISTRIBUTED BY (a, b) ORDER BY d, a;
CREATE STREAM backward AS (SELECT * FROM STREAMING t)
    PARTITION BY RANGE (d) (
        START (date '2024-01-01') INCLUSIVE END (date '2024-03-01') EXCLUSIVE
        EVERY (interval '1 month'))
    ORDER BY (d, a) DISTRIBUTED BY (a, b) WITH (batch_interval = '20ms') USING heap;
SELECT stream, distributed_by, order_by FROM streamext.streams
    WHERE stream IN ('forward'::regclass, 'backward'::regclass) ORDER BY stream::text;
SELECT tableoid::regclass, a FROM backward ORDER BY a;
DROP STREAM backward;

-- The rest of ALTER, and REFRESH.
ALTER STREAM forward PAUSE;
SELECT * FROM my_streams;
ALTER STREAM IF EXISTS forward RESUME;
ALTER STREAM forward RESUME FORCE;
ALTER STREAM forward SET (batch_interval = '5ms', on_error = retry);
ALTER STREAM forward RESET (batch_interval, on_error);
ALTER STREAM forward OWNER TO CURRENT_USER;
ALTER STREAM forward SET SCHEMA public;
ALTER STREAM public.forward SET SCHEMA syntax_statements;
REFRESH STREAM forward;
REFRESH STREAM forward FORCE;
SELECT * FROM my_streams;

SET client_min_messages = warning;
CREATE STREAM IF NOT EXISTS forward AS SELECT a FROM STREAMING t;
ALTER STREAM IF EXISTS missing PAUSE;
DROP STREAM IF EXISTS missing, forward;
RESET client_min_messages;

-- Several statements in one message; psql sends those joined by \; together.
SELECT 'é; DROP STREAM s' AS before \;
    CREATE STREAM s AS SELECT a FROM STREAMING t \; \;
    ALTER STREAM s RENAME TO s2 \;
    SELECT count(*) FROM s2;

-- They share a transaction.
DROP STREAM s2 \; SELECT 1 / 0;
SELECT * FROM my_streams;

-- Statements roll back like other DDL.
BEGIN;
DROP STREAM s2;
SAVEPOINT before_create;
CREATE STREAM s3 AS SELECT a FROM STREAMING t;
ROLLBACK TO before_create;
SELECT * FROM my_streams;
SELECT 1 / 0;
CREATE STREAM s4 AS SELECT a FROM STREAMING t;
ROLLBACK;
SELECT * FROM my_streams;

-- A semicolon in a rule or a function body ends no statement.
CREATE TABLE ruled (a int) \;
    CREATE RULE twice AS ON INSERT TO ruled DO ALSO (NOTIFY a; NOTIFY b) \;
    ALTER STREAM s2 PAUSE \;
    CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END \;
    DROP STREAM s2;
\set QUIET on

SET client_min_messages = warning;
DROP SCHEMA syntax_statements CASCADE;
