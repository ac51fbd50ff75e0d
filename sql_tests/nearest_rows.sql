-- Subqueries that compare their rows with an outer value by an inequality.
\set topic nearest_rows
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE trades (id int, k int, at numeric);
CREATE TABLE quotes (id int, k bigint, at numeric);
CREATE INDEX ON trades (k, at);
CREATE INDEX ON quotes (k, at);
INSERT INTO trades SELECT i, i % 2, i FROM generate_series(1, 400) i;
INSERT INTO quotes SELECT i, i % 2, i - i % 3 FROM generate_series(10, 400) i;

CREATE STREAM priced AS SELECT t.id, q.id AS quote FROM STREAMING trades t, LATERAL (
    SELECT id FROM STREAMING quotes WHERE k = t.k AND at <= t.at ORDER BY at DESC, id LIMIT 1) q;
CREATE STREAM next_three AS SELECT t.id, q.id AS quote FROM STREAMING trades t LEFT JOIN LATERAL (
    SELECT id FROM STREAMING quotes WHERE k = t.k AND at > t.at ORDER BY at, id LIMIT 3) q ON true;
CREATE STREAM fresh AS SELECT id, (
    SELECT max(id) FROM STREAMING quotes WHERE k = t.k AND id < t.id AND id > t.id - 9
) FROM STREAMING trades t;
CREATE STREAM exceeded AS SELECT id FROM STREAMING trades t
WHERE EXISTS (SELECT FROM STREAMING quotes WHERE k = t.k AND at > t.at + 100);
SELECT compare();

-- No state table has anything like the 40,000 pairs of a trade and an earlier quote
SELECT max((xpath('//count/text()', query_to_xml(
    format('SELECT count(*) FROM %s', oid::regclass), false, true, '')))[1]::text::int) <= 2000 AS linear
FROM pg_class WHERE relname LIKE 'state\_%' AND relkind = 'r';

-- An aggregate inside a further subquery still counts all earlier quotes
CREATE STREAM counted AS SELECT id, (
    SELECT max(id) * 100 + (SELECT count(q.id)) FROM STREAMING quotes q WHERE k = t.k AND id < t.id
) AS both_of FROM STREAMING trades t WHERE id = 20;
TABLE counted;
DROP STREAM counted;

-- A late quote revises the one trade that it is nearest to
CREATE TABLE before AS TABLE priced;
INSERT INTO quotes VALUES (1000, 0, 200);
CALL sync();
TABLE priced EXCEPT TABLE before;

-- Runs of deleted quotes, equal values in other spellings, and nulls
BEGIN;
DELETE FROM quotes WHERE id BETWEEN 100 AND 150 OR id < 30;
UPDATE quotes SET at = at * 1.0 WHERE id % 5 = 0;
INSERT INTO quotes VALUES (1001, 0, 120.00), (1002, 0, 120), (1003, NULL, 5), (1004, 1, NULL);
UPDATE trades SET at = at + 0.5 WHERE id % 7 = 0;
INSERT INTO trades VALUES (1001, 0, 120.0), (1002, NULL, 7), (1003, 1, NULL);
COMMIT;
SELECT compare();
DELETE FROM quotes WHERE k = 0;
SELECT compare();

\i :tests/sql/include/teardown.psql
