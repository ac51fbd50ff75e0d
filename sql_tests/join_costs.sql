-- What a stream says that its joins cost, and which outer joins become inner ones.
\set topic join_costs
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET streamext.join_skip_index_check = on;

CREATE TABLE a (id int PRIMARY KEY, k int, v int);
CREATE TABLE b (id int PRIMARY KEY, k int, v int);
CREATE TABLE c (id int PRIMARY KEY, k int, v int);
CREATE INDEX ON a (k);
CREATE INDEX ON a (v);
CREATE INDEX ON b (k);
INSERT INTO a SELECT i, nullif(i % 5, 0), i % 7 FROM generate_series(1, 20) i;
INSERT INTO b SELECT i, nullif(i % 6 + 2, 3), nullif(i % 4, 0) FROM generate_series(1, 15) i;
INSERT INTO c SELECT i, i % 9, i % 3 FROM generate_series(1, 10) i;

-- Equalities and ranges give no notice, nor does a single row.
CREATE STREAM equal AS SELECT a.id FROM STREAMING a JOIN STREAMING b ON a.k = b.k AND a.v < b.v;
CREATE STREAM band AS SELECT a.id FROM STREAMING a, STREAMING b WHERE b.v BETWEEN a.v - 1 AND a.v + 1;
CREATE STREAM with_one AS SELECT id, top FROM STREAMING a, (SELECT max(v) AS top FROM STREAMING b) m;
CREATE STREAM scalar AS SELECT id, (SELECT v FROM STREAMING b WHERE id = a.k) FROM STREAMING a;
CREATE STREAM nearest AS SELECT id, n.v FROM STREAMING a, LATERAL (SELECT v FROM STREAMING b
    WHERE k = a.k AND v <= a.v AND v > a.v - 2 ORDER BY v DESC LIMIT 1) n;
CREATE STREAM exceeded AS SELECT id FROM STREAMING a
    WHERE EXISTS (SELECT FROM STREAMING b WHERE k = a.k AND v > a.v);
CREATE STREAM around AS SELECT id, (SELECT count(*) FROM STREAMING b
    WHERE k = a.k AND v BETWEEN a.v - 1 AND a.v + 1) FROM STREAMING a;

-- These compare all pairs.
CREATE STREAM crossed AS SELECT a.id FROM STREAMING a, STREAMING b;
EXPLAIN STREAM crossed;
\set VERBOSITY terse
CREATE STREAM one_bound AS SELECT a.id FROM STREAMING a JOIN STREAMING b ON a.v < b.v;
CREATE STREAM one_way AS SELECT a.id FROM STREAMING a JOIN STREAMING b ON a.v BETWEEN b.v AND b.k;
CREATE STREAM third AS SELECT a.id FROM STREAMING a JOIN STREAMING b USING (k), STREAMING c;
CREATE STREAM below AS SELECT id, (SELECT sum(v) FROM STREAMING b WHERE v < a.v) FROM STREAMING a;
\set VERBOSITY default

-- This compares all pairs of a key.
CREATE STREAM below_by_key AS
    SELECT id, (SELECT sum(v) FROM STREAMING b WHERE k = a.k AND v < a.v) FROM STREAMING a;

-- An outer join whose unmatched rows cannot pass has no state.
SET client_min_messages = warning;
CREATE FUNCTION state_tables() RETURNS bigint LANGUAGE sql
    RETURN (SELECT count(*) FROM pg_tables WHERE tablename ~ '^state_');
SELECT state_tables() AS before \gset
CREATE STREAM inner_left AS SELECT a.id, b.v FROM STREAMING a LEFT JOIN STREAMING b USING (k) WHERE b.v > 1;
CREATE STREAM inner_full AS SELECT a.id, b.v FROM STREAMING a FULL JOIN STREAMING b USING (k) WHERE a.v > b.v;
CREATE STREAM inner_by_on AS SELECT a.id, c.v
    FROM STREAMING a RIGHT JOIN STREAMING b USING (k) JOIN STREAMING c ON c.k = a.v;
SELECT state_tables() - :before AS added;

-- These keep some or all of their unmatched rows.
CREATE STREAM anti AS SELECT a.id FROM STREAMING a LEFT JOIN STREAMING b USING (k) WHERE b.v IS NULL;
CREATE STREAM either AS SELECT a.id, b.v FROM STREAMING a LEFT JOIN STREAMING b USING (k)
    WHERE b.v > 1 OR a.v = 1;
CREATE STREAM full_as_left AS SELECT k, a.id, b.v FROM STREAMING a FULL JOIN STREAMING b USING (k) WHERE a.v > 1;
CREATE STREAM full_as_right AS SELECT k, a.id, b.v FROM STREAMING a FULL JOIN STREAMING b USING (k) WHERE b.v > 1;
CREATE STREAM merged AS SELECT k, a.id, b.v FROM STREAMING a FULL JOIN STREAMING b USING (k) WHERE k > 0;
CREATE STREAM preserved AS SELECT a.id, b.v, c.k
    FROM STREAMING a LEFT JOIN STREAMING b USING (k) LEFT JOIN STREAMING c ON c.v = b.v;
CREATE STREAM nullable AS SELECT a.id, b.v, c.k
    FROM STREAMING a FULL JOIN STREAMING b USING (k) RIGHT JOIN STREAMING c ON c.v = b.v;
CREATE STREAM under_full AS SELECT a.id, b.v, c.k
    FROM STREAMING a LEFT JOIN STREAMING b USING (k) FULL JOIN STREAMING c ON c.v = b.v;
SELECT compare();
UPDATE a SET k = k + 1 WHERE id % 3 = 0;
UPDATE b SET v = nullif(id % 3, 0);
DELETE FROM c WHERE id < 3;
SELECT compare();

\i :tests/sql/include/teardown.psql
