-- ALTER COLUMN ... TYPE on a column that recomputable streams depend on.
\set topic retype
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE FUNCTION types(stream regclass) RETURNS text LANGUAGE sql RETURN (
    SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = stream AND attnum > 0);

CREATE TABLE shop (id int PRIMARY KEY, name varchar(20));
CREATE TABLE sale (id int PRIMARY KEY, shop int, amount int, small smallint, status text);
CREATE INDEX ON sale (shop);
INSERT INTO shop VALUES (1, 'north'), (2, 'south');
INSERT INTO sale SELECT i, i % 2 + 1, i * 10 - 25, i, (ARRAY['new', 'paid', 'void'])[i % 3 + 1]
FROM generate_series(1, 9) i;
CREATE STREAM names AS SELECT name, count(*) FROM STREAMING shop GROUP BY 1;
CREATE STREAM totals AS SELECT name, sum(amount) AS total, sum(amount) / count(*) AS mean
FROM STREAMING sale JOIN STREAMING shop ON shop.id = sale.shop GROUP BY 1;
CREATE STREAM below AS SELECT sum(total) AS total, max(name) FROM STREAMING totals;
SET client_min_messages = warning;
CREATE STREAM diamond AS SELECT amount, total FROM STREAMING sale, STREAMING below WHERE id = 1;
CREATE STREAM by_key AS SELECT id, name FROM STREAMING shop GROUP BY id;
CREATE STREAM inferred AS SELECT coalesce(small, 0) AS small FROM STREAMING sale;
CREATE STREAM unpaid AS SELECT id, status FROM STREAMING sale WHERE status = 'new' OR status IN ('void', 'new');

-- A longer varchar rewrites nothing, and the streams keep their backlog.
SELECT pg_relation_filenode('names') AS node \gset
ALTER STREAM names PAUSE;
INSERT INTO shop VALUES (3, 'east');
ALTER TABLE shop ALTER name TYPE varchar(40);
SELECT types('names'), pg_relation_filenode('names') = :node AS same_file, count(*) FROM names;
ALTER STREAM names RESUME;
UPDATE shop SET name = repeat('x', 40) WHERE id = 1;
SELECT compare();

-- No index is left behind that would reject long values.
ALTER TABLE shop ALTER name TYPE text;
UPDATE shop SET name = noise(1, 9000) WHERE id = 1;
SELECT compare();
UPDATE shop SET name = 'north' WHERE id = 1;

-- Keys, one table at a time, with writes before and after in the same transaction
BEGIN;
INSERT INTO sale VALUES (10, 1, 7, 1, 'new');
ALTER TABLE shop ALTER id TYPE bigint;
UPDATE sale SET amount = amount + 1;
ALTER TABLE sale ALTER shop TYPE bigint, ALTER id TYPE bigint;
INSERT INTO shop VALUES (5000000000, 'far');
INSERT INTO sale VALUES (6000000000, 5000000000, 3, 1, 'new');
COMMIT;
SELECT types('by_key'), compare();
SELECT outcome('ALTER TABLE shop DROP CONSTRAINT shop_pkey');

-- The statement itself refills them, from the top down.  Users' objects stay.
CREATE INDEX users_index ON totals (total);
COMMENT ON COLUMN totals.total IS 'kept';
BEGIN;
ALTER TABLE sale ALTER amount TYPE bigint;
SELECT types('totals'), types('below'), types('diamond');
SELECT * FROM totals ORDER BY name;
TABLE diamond;
ROLLBACK;
SELECT types('totals'), compare();
ALTER TABLE sale ALTER amount TYPE numeric(12, 2) USING amount / 100.0;
UPDATE sale SET amount = amount * 2 WHERE id < 4;
SELECT types('diamond'), to_regclass('users_index'), col_description('totals'::regclass, 2), compare();

-- What the parser inferred from the former type does not stick.
ALTER TABLE sale ALTER small TYPE bigint;
UPDATE sale SET small = 7000000000 WHERE id = 1;
CREATE TYPE status AS ENUM ('new', 'paid', 'void');
ALTER TABLE sale ALTER status TYPE status USING status::status;
SELECT types('inferred'), types('unpaid'), compare();

-- Casts and literals mean what they say, also those that made no difference for the former type.
CREATE TABLE visit (id int, day date, paid numeric, page varchar(2));
INSERT INTO visit VALUES (1, '2030-01-01', 7, 'a'), (2, '2030-01-01', 9, 'b');
CREATE STREAM as_days AS SELECT day::date, count(*) FROM STREAMING visit GROUP BY 1;
CREATE STREAM as_shares (id, half) AS SELECT id, paid::numeric / 2 FROM STREAMING visit;
CREATE STREAM as_noon AS SELECT id FROM STREAMING visit WHERE day >= '2030-01-01 12:00';
CREATE STREAM as_pages AS SELECT page::varchar(2) FROM STREAMING INSERT visit;
ALTER TABLE visit ALTER day TYPE timestamp USING day + id * interval '8 h',
    ALTER paid TYPE bigint, ALTER page TYPE text;
INSERT INTO visit VALUES (3, '2030-01-01 20:00', 1, 'long');
SELECT differences('as_days', 'SELECT day::date, count(*) FROM visit GROUP BY 1');
SELECT differences('as_shares', 'SELECT id, paid::numeric / 2 FROM visit');
SELECT differences('as_noon', $$SELECT id FROM visit WHERE day >= '2030-01-01 12:00'$$);
SELECT differences('as_pages', 'SELECT page::varchar(2) FROM visit');
DROP STREAM as_days, as_shares, as_noon, as_pages;

-- A "*" gains no column, and the types that a rename has spelled out do not stick.
CREATE STREAM as_star AS SELECT * FROM STREAMING visit;
CREATE STREAM as_renamed AS SELECT coalesce(id, paid) AS n FROM STREAMING visit;
ALTER TABLE visit ADD first int, ALTER page TYPE varchar;
ALTER TABLE visit RENAME paid TO net;
ALTER TABLE visit ALTER id TYPE numeric USING id + 0.5;
SELECT types('as_star'), types('as_renamed');
DROP STREAM as_star, as_renamed;

-- A cast survives a statement that also adds and drops columns.  Where it cannot, that is refused.
CREATE TABLE stay (d date, p numeric, q int, spare int);
INSERT INTO stay VALUES ('2030-01-01', 7, 2), ('2030-01-01', 9, 4);
CREATE STREAM stay_days AS SELECT date(d), count(*) FROM STREAMING stay GROUP BY 1;
ALTER TABLE stay ADD x int, DROP spare, ALTER d TYPE timestamp USING d + q * interval '1 h';
SELECT differences('stay_days', 'SELECT date(d), count(*) FROM stay GROUP BY 1');
CREATE STREAM stay_shares AS SELECT p::numeric / q AS share FROM STREAMING stay;
ALTER TABLE stay RENAME p TO price;
ALTER TABLE stay RENAME q TO n;
ALTER TABLE stay ALTER n TYPE bigint;
ALTER TABLE stay ALTER price TYPE int;
CREATE OR REPLACE STREAM stay_shares AS SELECT price::numeric / n AS share FROM STREAMING stay;
ALTER TABLE stay ALTER price TYPE int;
SELECT differences('stay_shares', 'SELECT price::numeric / n FROM stay');
CREATE STREAM stay_star AS SELECT *, x::int AS whole FROM STREAMING stay;
ALTER TABLE stay ADD y int;
ALTER TABLE stay ALTER x TYPE numeric;
DROP STREAM stay_star;

-- A cast that does something is no obstacle after a rename.
ALTER TABLE stay RENAME price TO cost;
ALTER TABLE stay ALTER cost TYPE bigint;
SELECT differences('stay_shares', 'SELECT cost::numeric / n FROM stay');

-- A stream goes with a column that the same statement drops, and so do those below it.
CREATE STREAM stay_below AS SELECT share, n FROM STREAMING stay_shares, STREAMING stay;
CREATE STREAM stay_sum AS SELECT sum(n) FROM STREAMING stay;
SELECT outcome('ALTER TABLE stay DROP cost, ALTER n TYPE numeric');
ALTER TABLE stay DROP cost CASCADE, ALTER n TYPE numeric;
INSERT INTO stay (n) VALUES (0.5);
SELECT differences('stay_sum', 'SELECT sum(n) FROM stay');
SELECT stream, state FROM streamext.streams WHERE stream::text LIKE 'stay%' ORDER BY stream::text;

-- The option time_column follows a rename of its column.
CREATE STREAM stay_recent AS (SELECT d FROM STREAMING stay)
WITH (retention = '100 years', time_column = d);
ALTER TABLE stay_recent RENAME d TO at;
SELECT options FROM streamext.streams WHERE stream = 'stay_recent'::regclass;
DROP STREAM stay_days, stay_sum, stay_recent;

-- USING can change a whole row without changing a type.
CREATE STREAM as_json AS SELECT to_jsonb(visit) FROM STREAMING visit;
ALTER TABLE visit ALTER net TYPE bigint USING net * 100;
SELECT differences('as_json', 'SELECT to_jsonb(visit) FROM visit');
DROP STREAM as_json;

-- Old rows that cannot be cast, and keys that become equal
CREATE TABLE codes (code text, weight numeric);
INSERT INTO codes VALUES ('a', 1.1), ('bb', 1.2), ('cc', 2.0);
CREATE STREAM by_code AS SELECT code, count(*) FROM STREAMING codes GROUP BY 1;
CREATE STREAM by_weight AS (SELECT weight, count(*) FROM STREAMING codes GROUP BY 1)
WITH (keep_changes = '1 day');
ALTER TABLE codes ALTER code TYPE int USING length(code), ALTER weight TYPE int;
INSERT INTO codes VALUES (1, 1);
SELECT compare('by\_%');
SELECT outcome($$SELECT streamext.changes(NULL::by_weight, 0)$$);

-- A query that is no longer valid, or fails, and a view on a column that would change
CREATE STREAM lengths AS SELECT repeat('x', code), 10 / weight AS share FROM STREAMING codes;
ALTER TABLE codes ALTER code TYPE bigint;
ALTER TABLE codes ALTER weight TYPE int USING 0;
DROP STREAM lengths;
CREATE VIEW over_code AS SELECT code FROM by_code;
ALTER TABLE codes ALTER code TYPE bigint;
CREATE VIEW over_below AS SELECT total FROM below;
SELECT outcome('ALTER TABLE sale ALTER amount TYPE float8');
DROP VIEW over_code, over_below;
SELECT outcome('ALTER TABLE codes DROP weight, ALTER code TYPE bigint');
SELECT compare();

-- Partitioned sources, with a stream on one partition; partitioned and mars3 targets
CREATE TABLE parted (day int, k smallint, v int) PARTITION BY RANGE (day);
CREATE TABLE early (v int, k smallint, day int);
ALTER TABLE parted ATTACH PARTITION early FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF parted FOR VALUES FROM (10) TO (20);
INSERT INTO parted SELECT i, i % 3, -i FROM generate_series(0, 19) i;
CREATE STREAM p_leaf AS SELECT k, min(v) FROM STREAMING early GROUP BY k;
CREATE STREAM p_parts AS (SELECT k, day, v FROM STREAMING parted)
PARTITION BY RANGE (k) (START (0) END (4) EVERY (2));
CREATE STREAM p_columns AS (SELECT day, v FROM STREAMING parted)
USING mars3 ORDER BY (v);
ALTER TABLE parted ALTER v TYPE bigint;
UPDATE parted SET v = v * 5000000000 WHERE day % 2 = 0;
SELECT types('p_leaf'), types('p_parts'), types('p_columns'), compare('p\_%');
SELECT outcome('ALTER TABLE parted ALTER k TYPE int');

-- The time column of retention
CREATE TABLE readings (at timestamp, v int);
INSERT INTO readings VALUES (now(), 1), (now() - interval '3 days', 2);
CREATE STREAM recent AS (SELECT * FROM STREAMING readings)
WITH (retention = '1 day', time_column = at);
ALTER TABLE readings ALTER at TYPE timestamptz;
SELECT types('recent'), v FROM recent;
ALTER TABLE readings ALTER at TYPE text;

-- Expired rows do not return, or the stream below would count them twice.
\i :tests/sql/include/clock.psql
CALL set_clock('2030-01-02 00:00+00');
SET timezone = 'Asia/Tokyo';
CREATE TABLE beats (at timestamp);
INSERT INTO beats VALUES ('2030-01-02 07:00'), ('2030-01-02 11:00');
CREATE STREAM last_beats AS (SELECT * FROM STREAMING beats) WITH (retention = '1 day', time_column = at);
CREATE STREAM all_beats AS SELECT count(*) FROM STREAMING last_beats;
CALL set_clock('2030-01-03 00:00+00');
INSERT INTO beats VALUES ('2030-01-03 09:00');
CALL sync();
ALTER TABLE beats ALTER at TYPE timestamptz;
SELECT (SELECT count(*) FROM last_beats) AS kept, count AS ever FROM all_beats;
ALTER TABLE beats ALTER at TYPE timestamp;
SELECT (SELECT count(*) FROM last_beats) AS kept, count AS ever FROM all_beats;
DROP STREAM all_beats, last_beats;
SET timezone = 'UTC';
CALL set_clock(NULL);

-- The time column of an input stream
CREATE STREAM taps (n int, at timestamp) WITH (retention = '1 day', time_column = at);
ALTER TABLE taps ALTER at TYPE timestamptz;
SELECT types('taps'), options FROM streamext.streams WHERE stream = 'taps'::regclass;
SELECT outcome('ALTER TABLE taps ALTER at TYPE text');
SELECT outcome('ALTER TABLE taps DROP at CASCADE');
DROP STREAM taps;

-- Another role's stream is rebuilt by a worker.
CREATE ROLE regress_retype_tables;
GRANT CREATE ON SCHEMA retype TO regress_retype_tables;
ALTER TABLE codes OWNER TO regress_retype_tables;
BEGIN;
SET LOCAL ROLE regress_retype_tables;
ALTER TABLE codes ALTER code TYPE text USING 'x' || code;
RESET ROLE;
SELECT types('by_code'), state FROM streamext.streams WHERE stream = 'by_code'::regclass;
COMMIT;
SELECT compare('by\_%');
TABLE stopped;

-- The table's owner cannot bring code of its own into that stream.
SET ROLE regress_retype_tables;
CREATE DOMAIN own_code AS text CHECK (VALUE <> current_user);
ALTER TABLE codes ALTER code TYPE own_code;
RESET ROLE;

\i :tests/sql/include/teardown.psql
DROP ROLE regress_retype_tables;
