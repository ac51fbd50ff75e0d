-- Malformed statements: the message, and the place it points to.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS streamext;
RESET client_min_messages;
CREATE SCHEMA syntax_errors;
SET search_path = syntax_errors;

CREATE TABLE t (a int, d date);

CREATE STREAM;
CREATE STREAM select AS SELECT a FROM STREAMING t;
CREATE STREAM "" AS SELECT a FROM STREAMING t;
CREATE STREAM a.b.c.d AS SELECT a FROM STREAMING t;
CREATE STREAM s () AS SELECT a FROM STREAMING t;
CREATE STREAM s (a int) AS SELECT a FROM STREAMING t;
CREATE STREAM s SELECT a FROM STREAMING t;
CREATE STREAM s AS;
CREATE STREAM s AS (WITH NO DATA);
CREATE STREAM s AS (SELECT a FROM STREAMING t) FILLFACTOR 10;
CREATE STREAM s AS (SELECT a FROM STREAMING t) ORDER BY a DESC;
CREATE STREAM s AS (SELECT a FROM STREAMING t) DISTRIBUTED RANDOMLY;
CREATE STREAM s AS SELECT a FROM STREAMING t DISTRIBUTED BY (a);
CREATE STREAM s AS (TABLE t) PARTITION BY LIST (a);
CREATE STREAM s AS (TABLE t) PARTITION BY RANGE (a) (START (1) END (9));
ALTER STREAM s;
ALTER STREAM s PAUSE FORCE;
ALTER STREAM s RENAME a TO b;
ALTER STREAM s RESET (batch_interval = '1s');
ALTER STREAM s OWNER TO a, ADD COLUMN b int;
REFRESH STREAM s, s2;
DROP STREAM;
DROP STREAM s CASCADE RESTRICT;
EXPLAIN STREAM s VERBOSE;
SUBSCRIBE s s;
SUBSCRIBE SELECT a FROM t;

-- Each clause and option comes once.
CREATE STREAM s AS (TABLE t) USING heap ORDER BY a USING heap;
CREATE STREAM s AS (TABLE t) WITH (a = 1) WITH (b = 2);
CREATE STREAM s AS (TABLE t) TABLESPACE a TABLESPACE b;
CREATE STREAM s AS (TABLE t) DISTRIBUTED BY (a) DISTRIBUTED BY (a);
CREATE STREAM s AS (TABLE t) ORDER BY a ORDER BY d;
CREATE STREAM s AS (TABLE t WITH DATA) WITH NO DATA;
ALTER STREAM s SET (on_error = skip, on_error = retry);

-- Errors from the parts that PostgreSQL parses and analyzes.
CREATE STREAM s AS (SELECT a FROM STREAMING t WHERE WHERE a > 0);
CREATE STREAM s AS (SELECT * FROM (TABLE t WITH NO DATA) q);
CREATE STREAM s AS (TABLE t) WITH (batch_interval = );
CREATE STREAM s AS (TABLE t) PARTITION BY RANGE (a) (START (1 +));
ALTER STREAM s OWNER TO none;
CREATE STREAM s AS (
    SELECT a
    FROM STREAMING INSERT t
    WHERE missing > 0);
CREATE STREAM s AS SELECT a FROM STREAMING ALL missing;

-- Positions count characters, in whichever statement of a message they fall.
CREATE STREAM "äöü" AS SELECT 'äöü', FROM STREAMING /* äöü */ t;
CREATE STREAM "äöü" AS SELECT 'äöü' FROM STREAMING /* äöü */ t WHERE missing;
CREATE STREAM "äöü" AS (SELECT 'äöü') ORDER äöü;
SET application_name = 'a' /* äöü */ \; DROP STREAM "äöü" oops;
DROP STREAM IF EXISTS "äöü" \; SELEC 1;

-- Text that psql would wait to see closed.
SELECT streamext.execute($$CREATE STREAM s AS (SELECT 1$$);
SELECT streamext.execute($$CREATE STREAM s AS SELECT 'open$$);
SELECT streamext.execute($$DROP STREAM "open$$);
SELECT streamext.execute($$DROP STREAM s /* open$$);

-- Limits, at the limit and just past it.
\set VERBOSITY sqlstate
SELECT 'CREATE STREAM deep AS SELECT ' || repeat('(', 64) || 'a' || repeat(')', 64) ||
       ' FROM STREAMING t' AS at_limit,
       'CREATE STREAM s AS SELECT ' || repeat('(', 65) || 'a' || repeat(')', 65) ||
       ' FROM STREAMING t' AS past_limit \gset
:at_limit;
:past_limit;
\echo :LAST_ERROR_MESSAGE
SELECT rpad('CREATE STREAM long AS SELECT a FROM STREAMING', 1024 * 1024 - 1) || 't' AS at_limit,
       rpad('CREATE STREAM s AS SELECT a FROM STREAMING', 1024 * 1024) || 't' AS past_limit \gset
:at_limit;
:past_limit;
\echo :LAST_ERROR_MESSAGE
\set VERBOSITY default

-- Only the two at the limits were made.
SELECT relname FROM pg_class
    WHERE relnamespace = 'syntax_errors'::regnamespace AND relkind = 'r' ORDER BY relname;

SET client_min_messages = warning;
DROP SCHEMA syntax_errors CASCADE;
