-- Orders that no clause states, but that PostgreSQL keeps all the same.
\set topic ties
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

SET streamext.join_skip_index_check = on;
SET client_min_messages = warning;

-- Windows that differ only in their frames see ties in one order, even among identical rows
CREATE TABLE entries (account int, day int, amount int);
INSERT INTO entries VALUES (1, 1, 1), (1, 1, 10);
CREATE STREAM ledger AS
    SELECT amount, sum(amount) OVER (w ROWS BETWEEN 99 PRECEDING AND 1 PRECEDING) AS prior,
        sum(amount) OVER (w ROWS UNBOUNDED PRECEDING) AS balance
    FROM STREAMING entries WINDOW w AS (PARTITION BY account ORDER BY day);
CREATE STREAM moving AS
    SELECT amount, lag(amount) OVER w AS before, lead(amount) OVER w AS after,
        sum(amount) OVER (w ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS three
    FROM STREAMING entries WINDOW w AS (PARTITION BY account ORDER BY day);
CREATE STREAM leading_rows AS
    SELECT * FROM (SELECT row_number() OVER w AS place, count(*) OVER (w ROWS 99 PRECEDING) AS n
                   FROM STREAMING entries WINDOW w AS (PARTITION BY account ORDER BY day)) q
    WHERE place <= 2;
CREATE STREAM correlated AS
    SELECT q.* FROM (SELECT DISTINCT account FROM STREAMING entries) a,
        LATERAL (SELECT row_number() OVER (ORDER BY day) AS place,
                     count(*) OVER (ORDER BY day ROWS 99 PRECEDING) AS n
                 FROM STREAMING entries WHERE account = a.account) q;

-- LIMIT and DISTINCT ON take the rows that such a window numbered first
CREATE STREAM limited AS
    SELECT amount, row_number() OVER (ORDER BY day) AS place FROM STREAMING entries
    ORDER BY day LIMIT 3;
CREATE STREAM firsts AS
    SELECT DISTINCT ON (account) amount, row_number() OVER (PARTITION BY account ORDER BY day) AS place
    FROM STREAMING entries ORDER BY account, day;

-- All uses of a CTE see one numbering, whether or not they limit it
CREATE STREAM split AS
    WITH numbered AS (SELECT *, row_number() OVER (PARTITION BY account ORDER BY day) AS place
                      FROM STREAMING entries)
    SELECT account, day, amount FROM numbered WHERE place <= 2
    UNION ALL SELECT account, day, amount FROM numbered WHERE place > 2;

CREATE VIEW disagreements AS SELECT
    (SELECT count(*) FROM ledger WHERE coalesce(prior, 0) + amount <> balance) AS ledger,
    (SELECT count(*) FROM moving
     WHERE coalesce(before, 0) + amount + coalesce(after, 0) <> three) AS moving,
    (SELECT count(*) FROM leading_rows WHERE place <> n) AS leading_rows,
    (SELECT count(*) FROM correlated WHERE place <> n) AS correlated,
    (SELECT count(*) FROM limited WHERE place > 3) AS limited,
    (SELECT count(*) FROM firsts WHERE place > 1) AS firsts,
    (SELECT count(*) FROM differences('split', 'TABLE entries')) AS split,
    (SELECT count(*) FROM ledger) AS rows;
INSERT INTO entries SELECT i % 3, i % 2, 100 * (i % 11) FROM generate_series(1, 90) i;
CALL sync();
TABLE disagreements;
DELETE FROM entries WHERE amount IN (1, 300, 700);
CALL sync();
TABLE disagreements;

-- A subquery's order reaches windows whose functions go by peers, which all its rows remain
CREATE TABLE scores (team int, points int);
INSERT INTO scores VALUES (1, 30), (2, 10), (1, 20);
CREATE VIEW ranked AS SELECT * FROM scores ORDER BY points;
CREATE FUNCTION opening(anyelement) RETURNS anyelement
    LANGUAGE internal WINDOW IMMUTABLE STRICT AS 'window_first_value';
CREATE STREAM sorted_places AS
    SELECT row_number() OVER () AS place, rank() OVER () AS tied, cume_dist() OVER (), points
    FROM STREAMING ranked;
CREATE STREAM sorted_lowest AS SELECT opening(points) OVER () FROM STREAMING ranked;
CREATE STREAM sorted_ties AS
    SELECT points, array_agg(points) OVER (ROWS 1 PRECEDING EXCLUDE TIES) AS own,
        first_value(points) OVER () AS lowest
    FROM STREAMING ranked;
CREATE STREAM by_team AS
    SELECT points, opening(points) OVER w, rank() OVER w FROM STREAMING ranked
    WINDOW w AS (PARTITION BY team);

-- lag() over it is PostgreSQL's own, so it follows that order and deletes, not arrival
CREATE STREAM sorted_lag AS
    SELECT points, lag(points) OVER () FROM (SELECT * FROM STREAMING scores ORDER BY points) q;
CREATE STREAM sorted_lag_view AS SELECT points, lag(points, 2) OVER () FROM STREAMING ranked;
CREATE STREAM sorted_lag_cte AS
    WITH falling AS (SELECT * FROM STREAMING scores ORDER BY points DESC)
    SELECT points, lag(points) OVER w FROM (SELECT * FROM falling WHERE points > 5) q WINDOW w AS ();

-- It reaches a LIMIT beside a window, and DISTINCT ON
CREATE STREAM sorted_limit AS SELECT points, count(*) OVER () FROM STREAMING ranked LIMIT 2;
CREATE STREAM sorted_distinct AS
    SELECT DISTINCT ON (team) * FROM (SELECT * FROM STREAMING scores ORDER BY team, points DESC) q;
SELECT compare('sorted%');
INSERT INTO scores VALUES (2, 5), (1, 25), (2, 40), (1, 15), (2, 35);
DELETE FROM scores WHERE points = 10;
SELECT compare('sorted%');
SELECT DISTINCT opening, rank FROM by_team ORDER BY opening;

-- A row's elements stay together, in the order in which set-returning functions give them
CREATE TABLE reels (id int, tags text[]);
INSERT INTO reels VALUES (2, '{z,y,x,w}'), (1, '{}'), (3, '{c,a,b}');
CREATE STREAM set_series AS
    SELECT id, generate_series(1, 9) AS frame FROM STREAMING reels ORDER BY id LIMIT 3;
CREATE STREAM set_tags AS SELECT upper(unnest(tags)) FROM STREAMING reels ORDER BY id LIMIT 4 OFFSET 1;
CREATE STREAM set_unsorted AS SELECT generate_series(1, 9) FROM STREAMING reels LIMIT 3;
CREATE STREAM set_lockstep AS
    SELECT unnest(tags), generate_series(1, generate_series(1, 2)) FROM STREAMING reels
    ORDER BY id DESC LIMIT 5;
CREATE STREAM set_groups AS
    SELECT id % 2 AS odd, rank() OVER (ORDER BY id % 2), generate_series(count(*) + 3, 1, -1)
    FROM STREAMING reels GROUP BY id % 2 ORDER BY id % 2 LIMIT 3;
CREATE STREAM set_inherited AS
    SELECT unnest(tags) FROM (SELECT * FROM STREAMING reels ORDER BY id) q LIMIT 2;
CREATE STREAM set_aggregated AS
    SELECT string_agg(tag, '') FROM (SELECT unnest(tags) AS tag FROM STREAMING reels ORDER BY id) q;
CREATE STREAM set_correlated AS
    SELECT team, points, (SELECT unnest(tags) FROM STREAMING reels WHERE id > team ORDER BY id LIMIT 1),
        ARRAY(SELECT unnest(tags) || points FROM STREAMING reels WHERE id <> team ORDER BY id)
    FROM STREAMING scores;
SELECT compare('set%');
INSERT INTO reels VALUES (2, '{z,y,x,w}'), (0, '{k}');
SELECT compare('set%');
DELETE FROM reels WHERE id < 2;
SELECT compare('set%');
TABLE set_aggregated;

-- Identical rows get different results from a window, and LIMIT takes those of the first
CREATE TABLE alike (v int);
INSERT INTO alike SELECT least(g, 2) FROM generate_series(1, 30) g;
CREATE STREAM alike_first AS
    SELECT lag(v, 2) OVER (), sum(v) OVER (ROWS UNBOUNDED PRECEDING)
    FROM (SELECT v FROM STREAMING alike ORDER BY v) q LIMIT 4;
INSERT INTO alike VALUES (0), (2);
SELECT compare('alike%');

\i :tests/sql/include/teardown.psql
