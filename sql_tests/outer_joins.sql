-- Outer joins whose nullable side changes.
\set topic outer_joins
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TABLE parcel (id int PRIMARY KEY, van int, depot int);
CREATE TABLE van (id int PRIMARY KEY, plate text);
CREATE TABLE depot (id int PRIMARY KEY, town text);
CREATE INDEX ON parcel (van);
CREATE INDEX ON parcel (depot);
CREATE STREAM whereabouts AS
    SELECT p.id, v.plate, d.town FROM STREAMING parcel p
    LEFT JOIN STREAMING van v ON v.id = p.van LEFT JOIN STREAMING depot d ON d.id = p.depot;
CREATE STREAM loads AS
    SELECT v.id, count(p.id) FROM STREAMING parcel p RIGHT JOIN STREAMING van v ON v.id = p.van
    GROUP BY v.id;
CREATE STREAM either AS
    SELECT id, plate, town FROM STREAMING van FULL JOIN STREAMING depot USING (id);
CREATE STREAM constant AS
    SELECT p.id, v.found FROM STREAMING parcel p
    LEFT JOIN (SELECT id, true AS found FROM STREAMING van) v ON v.id = p.van;

-- A match arrives for the second join only.
INSERT INTO parcel VALUES (1, NULL, 9);
CALL sync();
INSERT INTO depot VALUES (9, 'Ely');
CALL sync();
TABLE whereabouts;

-- A van gets its first parcels, and then loses the last.
INSERT INTO van VALUES (9, 'AB 12');
INSERT INTO parcel VALUES (2, 9, 9), (3, 9, NULL);
SELECT compare();
DELETE FROM parcel WHERE id = 2;
SELECT compare();
DELETE FROM parcel WHERE id = 3;
CALL sync();
TABLE loads;
TRUNCATE van, depot;
SELECT compare();

-- A row filled up with NULLs for part of a batch raises no error.
CREATE STREAM shares AS
    SELECT v.id, 100 / coalesce(p.id, 0) AS share FROM STREAMING van v
    LEFT JOIN STREAMING parcel p ON p.van = v.id;
BEGIN;
INSERT INTO van VALUES (4, 'CD 34');
INSERT INTO parcel VALUES (4, 4, NULL);
COMMIT;
SELECT compare('shares');

-- With lookups and volatile calls, a row's retraction still takes what it produced.
CREATE TABLE tariff (depot int PRIMARY KEY, price int);
INSERT INTO tariff VALUES (7, 10);
CREATE STREAM priced AS
    SELECT p.id, t.price, v.plate, random() AS draw FROM STREAMING parcel p
    JOIN tariff t USING (depot) LEFT JOIN STREAMING van v ON v.id = p.van;
INSERT INTO parcel VALUES (5, 5, 7);
CALL sync('priced');
UPDATE tariff SET price = 20;
INSERT INTO van VALUES (5, 'EF 56');
CALL sync('priced');
SELECT id, price, plate FROM priced;
DELETE FROM parcel WHERE id = 5;
CALL sync('priced');
SELECT count(*) FROM priced;

-- A lookup on the preserved side is read once.
CREATE STREAM by_tariff AS
    SELECT t.depot, t.price, count(p.id) FROM tariff t LEFT JOIN STREAMING parcel p USING (depot)
    GROUP BY 1, 2;
UPDATE tariff SET price = 30;
INSERT INTO parcel VALUES (6, NULL, 7);
CALL sync('by_tariff');
TABLE by_tariff;

-- Conditions on the preserved side alone, which may be NULL, are no part of what is stored.
CREATE TABLE crate (id int PRIMARY KEY, shelf int, weight int);
CREATE TABLE shelf (id int PRIMARY KEY, label text);
CREATE INDEX ON crate (shelf);
INSERT INTO crate VALUES (1, 1, 5), (2, 1, 50), (3, 1, NULL), (4, NULL, 5);
CREATE STREAM crates_left AS SELECT c.id, s.label
    FROM STREAMING crate c LEFT JOIN STREAMING shelf s ON s.id = c.shelf AND c.weight < 10;
CREATE STREAM crates_full AS SELECT c.id, s.label
    FROM STREAMING crate c FULL JOIN STREAMING shelf s ON s.id = c.shelf AND c.weight < 10;
CREATE STREAM crates_any AS SELECT id, EXISTS (SELECT FROM STREAMING shelf WHERE weight < 10)
    FROM STREAMING crate;

-- A row that gets its match is updated. The rows of two tables are not taken for each other.
CREATE STREAM crates_or_shelves AS
    SELECT id, weight::text FROM STREAMING crate UNION ALL SELECT id, label FROM STREAMING shelf;
CREATE STREAM revised AS SELECT * FROM STREAMING UPDATE crates_left
    UNION ALL SELECT * FROM STREAMING UPDATE crates_or_shelves;
BEGIN;
INSERT INTO shelf VALUES (1, 'low'), (4, 'high');
DELETE FROM crate WHERE id = 4;
COMMIT;
SELECT compare('crates%');
TABLE revised;
UPDATE crate SET weight = CASE id WHEN 1 THEN NULL ELSE 1 END;
SELECT compare('crates%');
SELECT indexdef FROM pg_indexes WHERE tablename IN ('crates_left', 'crates_full') ORDER BY 1;

\i :tests/sql/include/teardown.psql
