-- Tables without STREAMING are read when a streaming row is processed.
\set topic lookups
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE kiosk (id int PRIMARY KEY, region text);
INSERT INTO kiosk VALUES (1, 'north'), (2, 'south');
CREATE TABLE sale (id int PRIMARY KEY, kiosk int, amount int, unread text);
INSERT INTO sale VALUES (1, 1, 10), (2, 1, 20), (3, 2, 40), (4, 3, 80);

CREATE STREAM with_key AS
SELECT s.id, amount, region FROM STREAMING sale s JOIN kiosk k ON k.id = s.kiosk;
CREATE STREAM without_key AS
SELECT amount, region FROM STREAMING sale s LEFT JOIN kiosk k ON k.id = s.kiosk;
CREATE STREAM by_region AS
SELECT region, sum(amount), max(amount) FROM STREAMING sale s JOIN kiosk k ON k.id = s.kiosk
GROUP BY region;
CREATE STREAM by_sublink AS
SELECT amount, (SELECT region FROM kiosk k WHERE k.id = s.kiosk) FROM STREAMING sale s;
CREATE STREAM by_lateral AS
SELECT amount, region
FROM STREAMING sale s LEFT JOIN LATERAL (SELECT region FROM kiosk WHERE id = s.kiosk LIMIT 1) k ON true;
CREATE STREAM northern AS
SELECT amount FROM STREAMING sale WHERE kiosk IN (SELECT id FROM kiosk WHERE region = 'north');
SELECT stream, sources FROM streamext.streams WHERE stream = 'with_key'::regclass;
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'kiosk'::regclass;

-- A lookup's changes revise nothing, nor does an update of a column that is not read
UPDATE kiosk SET region = 'south' WHERE id = 1;
INSERT INTO kiosk VALUES (3, 'north');
UPDATE sale SET unread = 'x';
INSERT INTO sale VALUES (5, 1, 160);
CALL sync();
SELECT * FROM with_key ORDER BY id;
SELECT * FROM without_key ORDER BY amount;
SELECT * FROM by_region ORDER BY region;

-- A delete retracts what the row once produced, which may be nothing
DELETE FROM sale WHERE id IN (2, 4);
CALL sync();
SELECT * FROM with_key ORDER BY id;
SELECT * FROM without_key ORDER BY amount;
SELECT * FROM by_region ORDER BY region;
SELECT differences('by_sublink', 'TABLE without_key');
SELECT differences('by_lateral', 'TABLE without_key');
TABLE northern;

-- An update looks up again; a delete needs no lookup row
UPDATE sale SET amount = 11 WHERE id = 1;
DELETE FROM kiosk WHERE id = 2;
DELETE FROM sale WHERE id = 3;
SELECT compare(verify => false);
TABLE by_region;

-- REFRESH looks up again for every row, and later retractions follow it
UPDATE kiosk SET region = 'north';
REFRESH STREAM with_key;
REFRESH STREAM without_key;
REFRESH STREAM by_region;
REFRESH STREAM by_sublink;
REFRESH STREAM by_lateral;
REFRESH STREAM northern;
SELECT compare(verify => false);
DELETE FROM sale WHERE id = 1;
SELECT compare(verify => false);
TRUNCATE kiosk, sale;
SELECT compare(verify => false);

-- Equal rows without a key, each with several matches
CREATE TABLE tag (item int, tag text);
CREATE TABLE item (id int, doc json);
CREATE STREAM tagged AS SELECT doc, tag FROM STREAMING item JOIN tag ON tag.item = item.id;
INSERT INTO tag VALUES (1, 'x'), (1, 'y');
INSERT INTO item VALUES (1, '{}'), (1, '{}'), (1, '{}');
CALL sync();
UPDATE tag SET tag = 'z';
DELETE FROM item WHERE ctid = (SELECT min(ctid) FROM item);
CALL sync();
SELECT * FROM tagged ORDER BY tag;
INSERT INTO item VALUES (1, '{}');
CALL sync();
SELECT tag, count(*) FROM tagged GROUP BY tag ORDER BY tag;
DELETE FROM item;
CALL sync();
TABLE tagged;

-- Two streaming tables and a lookup: either side retracts the pair as it was made
CREATE TABLE orders (id int PRIMARY KEY, currency text);
CREATE TABLE lines (order_id int, price int);
CREATE INDEX ON lines (order_id);
CREATE TABLE rate (currency text, rate int);
INSERT INTO rate VALUES ('x', 2);
CREATE STREAM converted AS
SELECT o.id, count(*), sum(price * rate)
FROM STREAMING orders o JOIN STREAMING lines l ON l.order_id = o.id JOIN rate USING (currency)
GROUP BY o.id;
INSERT INTO orders VALUES (1, 'x'), (2, 'x');
INSERT INTO lines VALUES (1, 1), (1, 10), (2, 100);
CALL sync();
UPDATE rate SET rate = 3;
INSERT INTO lines VALUES (1, 1000), (2, 10000);
CALL sync();
SELECT * FROM converted ORDER BY id;
UPDATE rate SET rate = 5;
BEGIN;
DELETE FROM lines WHERE price = 10;
DELETE FROM orders WHERE id = 2;
COMMIT;
CALL sync();
TABLE converted;

-- A lookup above an aggregate is read when the group changes
CREATE STREAM valued AS
SELECT currency, n * rate AS value
FROM (SELECT currency, count(*) AS n FROM STREAMING orders GROUP BY currency) o
JOIN rate USING (currency);
UPDATE rate SET rate = 7;
CALL sync();
TABLE valued;
INSERT INTO orders VALUES (3, 'x');
CALL sync();
TABLE valued;

-- One table as source and as lookup
CREATE TABLE staff (id int PRIMARY KEY, name text, boss int);
CREATE STREAM reports AS
SELECT s.name, b.name AS boss FROM STREAMING staff s JOIN staff b ON b.id = s.boss;
INSERT INTO staff VALUES (1, 'a', NULL), (2, 'b', 1);
CALL sync();
UPDATE staff SET name = 'A' WHERE id = 1;
CALL sync();
TABLE reports;

-- Relations that cannot stream serve as lookups, as do views and other streams
CREATE UNLOGGED TABLE unlogged_table AS SELECT 1 AS id, 'unlogged' AS a;
CREATE MATERIALIZED VIEW materialized_view AS SELECT 1 AS id, 'materialized' AS b;
CREATE TABLE parent (id int, c text);
CREATE TABLE child () INHERITS (parent);
INSERT INTO child VALUES (1, 'inherited');
CREATE VIEW ranked AS SELECT id, rank() OVER (ORDER BY name) FROM staff;
CREATE STREAM mixed AS
SELECT id, a, b, c, rank, count
FROM STREAMING sale JOIN unlogged_table USING (id) JOIN materialized_view USING (id)
JOIN parent USING (id) JOIN ranked USING (id) JOIN converted USING (id);
INSERT INTO sale VALUES (1);
CALL sync();
TABLE mixed;

-- Grouping by a lookup's key gives one row for it, even after the lookup has changed.
SET client_min_messages = warning;
CREATE TABLE keyed (id int PRIMARY KEY, v int);
CREATE TABLE names (id int PRIMARY KEY, name text);
INSERT INTO names VALUES (1, 'first');
CREATE STREAM named AS
    SELECT n.id, n.name, count(*) FROM STREAMING keyed k JOIN names n ON n.id = k.v GROUP BY n.id;
INSERT INTO keyed VALUES (1, 1);
CALL sync('named');
UPDATE names SET name = 'second';
INSERT INTO keyed VALUES (2, 1);
CALL sync('named');
TABLE named;

\i :tests/sql/include/teardown.psql
