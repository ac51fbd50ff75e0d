-- streamext.execute(), and the errors that point to it.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS streamext;
RESET client_min_messages;
CREATE SCHEMA syntax_execute;
SET search_path = syntax_execute;

CREATE TABLE t (a int);
INSERT INTO t VALUES (1), (2);

-- It returns the tag of its last statement, each of which sees those before.
SELECT streamext.execute($$CREATE STREAM s AS (SELECT a FROM STREAMING t)$$);
SELECT streamext.execute($$
    CREATE STREAM below AS SELECT a * 10 AS a FROM STREAMING s; -- a comment
    ;
    ALTER STREAM below RENAME TO tens;
$$);
SELECT * FROM tens ORDER BY a;
SELECT streamext.execute('refresh stream tens');
SELECT streamext.execute('EXPLAIN STREAM tens') NOT IN ('', 'EXPLAIN STREAM') AS has_lines;
SELECT streamext.execute(NULL) IS NULL AS is_strict;

-- An error points into the argument, and undoes the statements before it.
SELECT streamext.execute('DROP STREAM tens; DROP STREAM');
SELECT streamext.execute('DROP STREAM tens; CREATE STREAM é AS SELECT missing FROM STREAMING t');
SELECT count(*) FROM tens;

-- It takes only our statements, and not all of those.
SELECT streamext.execute(' ; -- nothing');
SELECT streamext.execute('DROP STREAM tens; SELECT 1');
SELECT streamext.execute('CREATE TABLE plain (a int)');
SELECT streamext.execute('SUBSCRIBE s');
SELECT streamext.execute('CREATE STREAM CONCURRENTLY c AS SELECT a FROM STREAMING t');

-- PL/pgSQL needs it, and the error says so.
DO $$ BEGIN DROP STREAM tens; END $$;
DO $$ BEGIN EXECUTE 'REFRESH STREAM tens'; END $$;
CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'ALTER STREAM tens PAUSE';
DO $$
BEGIN
    PERFORM streamext.execute('DROP STREAM tens');
    RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
    RAISE NOTICE '%', streamext.execute('DROP STREAM tens');
END $$;

-- So does a session with native syntax off.
SET streamext.native_syntax = off;
EXPLAIN STREAM s;
CREATE OR REPLACE STREAM s AS SELECT a FROM STREAMING t;
CREATE TABLE spread (a int) DISTRIBUTED BY (a);
SELECT streamext.execute('ALTER STREAM s PAUSE');
RESET streamext.native_syntax;
ALTER STREAM s RESUME;

BEGIN;
SET LOCAL streamext.native_syntax = off;
DROP STREAM s;
ROLLBACK;
DROP STREAM s;

-- Other syntax errors get no such hint.
SELECT 1 one stream;

SET client_min_messages = warning;
DROP SCHEMA syntax_execute CASCADE;
