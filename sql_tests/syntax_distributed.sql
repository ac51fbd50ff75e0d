-- CREATE TABLE ... DISTRIBUTED BY is checked, and otherwise ignored.
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS streamext;
RESET client_min_messages;
CREATE SCHEMA syntax_distributed;
SET search_path = syntax_distributed;

\set QUIET off
CREATE TABLE plain (a int, "B" int) DISTRIBUTED BY (A, "B");
create unlogged table with_options (a int) distributed/**/by(a) WITH (fillfactor = 50);
CREATE TABLE parted (a int) DISTRIBUTED BY (a) PARTITION BY RANGE (a);
CREATE TABLE copied (LIKE plain) DISTRIBUTED BY ("B");
CREATE TABLE selected AS SELECT 1 AS a DISTRIBUTED BY (a);
CREATE TABLE IF NOT EXISTS plain (z int) DISTRIBUTED BY (z);
\set QUIET on

-- The columns are those of the new table, not of one that hides it.
CREATE TEMP TABLE hidden (a int) DISTRIBUTED BY (a);
CREATE TABLE hidden (b int) DISTRIBUTED BY (b);
DROP TABLE pg_temp.hidden;

CREATE TABLE bad (a int) DISTRIBUTED BY (b);
CREATE TABLE bad (a int) DISTRIBUTED BY (ctid);
CREATE TABLE bad (a int) DISTRIBUTED BY (a, a);
CREATE TABLE bad (a int) DISTRIBUTED BY ();
CREATE TABLE bad (a int) DISTRIBUTED BY (a + 1);
CREATE TABLE bad (ä int) DISTRIBUTED BY (ä) oops;

SELECT streamext.execute($$
    CREATE TABLE executed (a int) DISTRIBUTED BY (a);
    CREATE TABLE executed_as AS TABLE executed DISTRIBUTED BY (a)$$);
SELECT streamext.execute('CREATE TABLE bad (a int) DISTRIBUTED BY (b)');

SELECT relname, relkind, relpersistence, reloptions FROM pg_class
    WHERE relnamespace = 'syntax_distributed'::regnamespace ORDER BY relname;

-- In a FROM list these words are a table, its alias and a column's alias.
CREATE TABLE distributed AS SELECT 7 AS n;
CREATE TABLE aliased AS SELECT * FROM distributed by (a);
CREATE TABLE joined AS SELECT * FROM selected CROSS JOIN syntax_distributed.distributed by (b);
CREATE TABLE both_ways AS SELECT * FROM distributed by (c) DISTRIBUTED BY (c);
SELECT * FROM aliased, joined, both_ways;

SET client_min_messages = warning;
DROP SCHEMA syntax_distributed CASCADE;
