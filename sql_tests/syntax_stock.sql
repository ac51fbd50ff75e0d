-- Text that stock PostgreSQL accepts keeps its meaning.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS streamext;
RESET client_min_messages;
CREATE SCHEMA syntax_stock;
SET search_path = syntax_stock;

-- Objects named like our keywords.
\set QUIET off
CREATE TABLE streaming (stream int, session text);
INSERT INTO streaming VALUES (1, 'one');
ALTER TABLE streaming ADD COLUMN streaming int DEFAULT 2;
CREATE VIEW stream AS SELECT stream FROM streaming s UNION SELECT streaming FROM streaming insert;
ALTER VIEW stream RENAME TO subscribe;
SELECT * FROM subscribe ORDER BY stream;
DROP VIEW subscribe;
ALTER TABLE streaming RENAME TO stream;
DROP TABLE stream;
\set QUIET on

-- Our statements inside every kind of quote and comment.
SELECT '; DROP STREAM a' AS plain, 'it''s; DROP STREAM b' AS doubled, 1 AS "; DROP STREAM c";
SELECT E'\'; DROP STREAM a' AS escaped, '\' AS backslash, '; DROP STREAM b' AS after_it;
SELECT $$; DROP STREAM a$$ AS dollars, $x$ $$ $y$; DROP STREAM b$x$ AS tagged;
SELECT 1 AS a$$, '$$; DROP STREAM a' AS after_dollars_in_name;
SELECT U&'\0061; DROP STREAM a' AS unicode, 1 AS U&"; DROP STREAM b";
SELECT 1 /* /* */ ; DROP STREAM a */ + 1 AS commented;
SELECT 1 +-- ; DROP STREAM a
    1 AS commented;

-- A continued string keeps its rule for backslashes; psql would split this one.
\set ECHO none
SELECT $$SELECT E'a' -- comment
    '\'; DROP STREAM a; ' AS continued$$ \gexec
\set ECHO all

SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT '\'; DROP STREAM a' AS nonstandard;
RESET standard_conforming_strings;
RESET escape_string_warning;

-- The placeholders, typed by hand, are what they seem.
DROP TYPE int /* DROP STREAM s */;
EXPLAIN (COSTS OFF) SELECT /* STREAM s */;
DO '';

-- The same in a database without the extension.
\set home :DBNAME
CREATE DATABASE regress_syntax_stock TEMPLATE template0;
\connect regress_syntax_stock
\set QUIET off
CREATE TABLE streaming (stream int, session text);
INSERT INTO streaming VALUES (1, 'one');
ALTER TABLE streaming ADD COLUMN streaming int DEFAULT 2;
CREATE VIEW stream AS SELECT stream FROM streaming s UNION SELECT streaming FROM streaming insert;
ALTER VIEW stream RENAME TO subscribe;
SELECT * FROM subscribe ORDER BY stream;
DROP VIEW subscribe;
ALTER TABLE streaming RENAME TO stream;
DROP TABLE stream;
\set QUIET on
\connect :home
DROP DATABASE regress_syntax_stock;

SET client_min_messages = warning;
DROP SCHEMA syntax_stock CASCADE;
