-- Streaming functions in ordinary statements, over stored rows.
\set topic functions_historical
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;
CREATE TABLE clicks (id int, page text, _tp_time timestamptz);
INSERT INTO clicks VALUES (1, 'a', '2024-03-04 12:00:01'), (1, 'b', '2024-03-04 12:00:07'),
    (2, 'c', '2024-03-04 12:00:02');

select count(*) from table(clicks);
create view stored as select * from clicks WHERE id = 1 AND 1s < 1m WITH LOCAL CHECK OPTION;
SELECT count(*) FROM stored;
INSERT INTO stored VALUES (3);
SELECT window_start, window_end, count(*) FROM tumble(table(clicks), 5s) GROUP BY window_start ORDER BY 1;
SELECT now64() = date_trunc('milliseconds', now()) AS cut, 90s AS duration;
SELECT page, lag(page) OVER (ORDER BY page) FROM table(clicks);

-- dedup keeps the first row in its input's order.
SELECT * FROM dedup(table(clicks), id);
WITH latest_to_earliest AS (SELECT * FROM table(clicks) ORDER by _tp_time DESC)
SELECT * FROM dedup(latest_to_earliest, id);
CREATE VIEW firsts AS
SELECT window_end, count(*) FROM tumble(dedup(table(clicks), id, 120s), 5s) GROUP BY window_end;
TABLE firsts;
SELECT page FROM table(clicks) a WHERE EXISTS
    (SELECT FROM clicks b WHERE date_diff_within(1s, a._tp_time, b._tp_time) AND a.id <> b.id);

-- Other statements that hold a query, and several in a message
CREATE MATERIALIZED VIEW kept AS SELECT id FROM dedup(table(clicks), id) WITH NO DATA;
REFRESH MATERIALIZED VIEW kept;
CREATE TABLE copied (n) AS (SELECT count(*) FROM table(kept));
TABLE copied;
EXPLAIN (COSTS OFF) SELECT id FROM table(clicks);
SELECT 'é' AS one \; SELECT count(*) FROM table(clicks) WHERE page <> 'é' \; SELECT 1h AS three;

-- A stream can read such a view.  What that has in table() stays a lookup.
CREATE STREAM followed AS SELECT * FROM STREAMING stored;
INSERT INTO clicks VALUES (1, 'd');
SELECT compare('followed');
CREATE TABLE users (id int, name text);
INSERT INTO users VALUES (2, 'old');
CREATE VIEW named AS SELECT page, name FROM clicks JOIN table(users) USING (id);
CREATE STREAM pages AS SELECT * FROM STREAMING named;
UPDATE users SET name = 'new';
INSERT INTO clicks VALUES (2, 'e');
CALL sync();
SELECT * FROM pages ORDER BY 1;
SELECT * FROM named ORDER BY 1;
CREATE STREAM nothing AS SELECT * FROM STREAMING firsts;

-- Privileges are checked as for any query.
CREATE ROLE regress_historian;
SET ROLE regress_historian;
SELECT count(*) FROM table(clicks);
RESET ROLE;
DROP ROLE regress_historian;

-- What only a stream can do
SELECT * FROM tumble(table(copied), 5s);
SELECT _tp_time FROM table(copied);
SELECT lag(n) FROM table(copied);
SELECT latest(n) FROM table(copied);
SELECT * FROM changelog(table(clicks), id);
SELECT * FROM table(clicks) LATEST JOIN copied ON id = n;
SELECT id INTO other FROM table(clicks);
SELECT 'é', nothing FROM table(clicks);
SELECT FROM table(clicks) WHERE;

-- Stock SQL keeps its meaning.
CREATE FUNCTION tumble(text) RETURNS TABLE (said text) LANGUAGE sql AS $$ SELECT $1 || ' table(5s)' $$;
CREATE FUNCTION "table"(int) RETURNS int LANGUAGE sql RETURN $1;
SELECT said AS "5s", functions_historical.table(5) s, 1 m /* 1m */ FROM tumble('1h');
SELECT;

\i :tests/sql/include/teardown.psql
