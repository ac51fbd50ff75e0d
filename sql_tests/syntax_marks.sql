-- Where STREAMING is a mark, and where it is a name.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS streamext;
RESET client_min_messages;
CREATE SCHEMA syntax_marks;
SET search_path = syntax_marks;

SET client_min_messages = warning;
CREATE SCHEMA streaming;
CREATE TABLE streaming.t (n int);
CREATE TABLE t (a int, streaming date);
CREATE TABLE streaming (n int);
CREATE TABLE insert (n int);
INSERT INTO streaming.t VALUES (10);
INSERT INTO streaming VALUES (20);
INSERT INTO insert VALUES (30);

-- Each mode is told from the others.
CREATE STREAM mode_default AS SELECT a FROM STREAMING t;
CREATE STREAM mode_all AS SELECT a FROM STREAMING ALL t;
CREATE STREAM mode_insert AS SELECT x.a FROM STREAMING INSERT t x;
CREATE STREAM mode_update AS SELECT x.a FROM STREAMING UPDATE syntax_marks.t AS x;
CREATE STREAM mode_delete AS SELECT b AS a FROM STREAMING DELETE "t" x (b);
INSERT INTO t VALUES (1, '2024-05-01'), (2, '2024-05-01');
UPDATE t SET a = 3 WHERE a = 1;
DELETE FROM t WHERE a = 2;
SELECT streamext.sync();
SELECT ARRAY(SELECT a FROM mode_default ORDER BY a) AS "default",
       ARRAY(SELECT a FROM mode_all ORDER BY a) AS "all",
       ARRAY(SELECT a FROM mode_insert ORDER BY a) AS "insert",
       ARRAY(SELECT a FROM mode_update ORDER BY a) AS "update",
       ARRAY(SELECT a FROM mode_delete ORDER BY a) AS "delete";
DROP STREAM mode_default, mode_all, mode_insert, mode_update, mode_delete;

-- A column named streaming.
CREATE STREAM as_column AS
    SELECT a, streaming x, extract(year FROM streaming AT TIME ZONE 'UTC') > 0 AS extracted,
           streaming IS DISTINCT FROM streaming AS differs,
           ARRAY[true, streaming BETWEEN '2024-01-01' AND '2025-01-01'] AS listed,
           a AS from, streaming y
    FROM STREAMING t
    WHERE a IS NOT DISTINCT FROM a AND (true, streaming BETWEEN streaming AND streaming) = (true, true)
    GROUP BY a, streaming;
SELECT a, x = y AS same, extracted, differs, listed FROM as_column;

-- A table, a schema and an alias of that name.  Only t streams here.
CREATE STREAM lookups AS
    SELECT a, streaming.n AS plain, s.n AS aliased, q.n AS qualified
    FROM STREAMING t, streaming CROSS JOIN streaming AS s, streaming.t q;
CREATE STREAM as_alias AS SELECT streaming.a FROM STREAMING t streaming;

-- The same tables as sources.  A mode with no name after it is the table.
CREATE STREAM table_streaming AS SELECT n FROM STREAMING streaming;
CREATE STREAM schema_streaming AS SELECT n FROM STREAMING streaming.t;
CREATE STREAM table_insert AS SELECT n FROM STREAMING insert;
CREATE STREAM table_insert_aliased AS SELECT i.n FROM STREAMING insert AS i;
CREATE STREAM insert_insert AS SELECT n FROM STREAMING INSERT insert;

-- Marks in a list, in a join, in parentheses and in a subquery.
CREATE STREAM after_comma AS SELECT n FROM t, STREAMING insert WHERE a = 3;
CREATE STREAM after_join AS SELECT n FROM t JOIN STREAMING insert ON a < n;
CREATE STREAM in_parentheses AS SELECT n FROM ((STREAMING insert JOIN t ON a < n)) AS j;
CREATE STREAM in_subquery AS SELECT n FROM (SELECT * FROM STREAMING ONLY insert) AS q;

UPDATE streaming.t SET n = n + 1;
UPDATE streaming SET n = n + 1;
UPDATE insert SET n = n + 1;
SELECT streamext.sync();

-- Lookups and the insert-only stream keep the old values; the rest follow.
SELECT * FROM lookups;
SELECT * FROM as_alias;
SELECT (TABLE table_streaming) AS table_streaming, (TABLE schema_streaming) AS schema_streaming,
       (TABLE table_insert) AS table_insert, (TABLE table_insert_aliased) AS aliased,
       (TABLE insert_insert) AS insert_insert;
SELECT (TABLE after_comma) AS after_comma, (TABLE after_join) AS after_join,
       (TABLE in_parentheses) AS in_parentheses, (TABLE in_subquery) AS in_subquery;

-- Only a relation takes a mark.
CREATE STREAM s AS SELECT * FROM STREAMING generate_series(1, 3);

DROP SCHEMA streaming CASCADE;

SET client_min_messages = warning;
DROP SCHEMA syntax_marks CASCADE;
