-- Input streams: their statements, and what streams make of their events.
\set topic inputs
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE VIEW columns AS
SELECT attrelid::regclass::text AS name,
    string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum) AS columns
FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped GROUP BY attrelid;
CREATE VIEW listed AS
SELECT stream::text, options, state FROM streamext.streams WHERE definition IS NULL ORDER BY 1;

-- _tp_time comes last unless it is declared, also by LIKE
CREATE STREAM clicks (page text NOT NULL DEFAULT '/', visitor bigint CHECK (visitor > 0)) USING heap;
CREATE STREAM IF NOT EXISTS clicks (other int);
CREATE STREAM clicks (other int);
CREATE STREAM dated (_tp_time date, id serial PRIMARY KEY) USING heap WITH (fillfactor = 90);
CREATE STREAM alike (LIKE dated, more int) USING mars3 ORDER BY (id, _tp_time);
SELECT streamext.execute('CREATE STREAM ticks () USING heap');
SELECT * FROM columns WHERE name IN (SELECT stream FROM listed) ORDER BY name;
TABLE listed;
DROP STREAM dated, alike, ticks;

-- Rows are events: UPDATE is refused, and DELETE and TRUNCATE only purge
INSERT INTO clicks VALUES ('/a', 1) RETURNING _tp_time = now();
CREATE VIEW everything AS SELECT * FROM clicks;
CREATE STREAM totals AS SELECT count(*), latest(page) FROM STREAMING clicks;
CREATE STREAM viewed AS SELECT count(*) FROM STREAMING everything;
CREATE STREAM windows AS SELECT window_start, count(*) FROM tumble(clicks, 1y) GROUP BY 1;
COPY clicks (visitor) FROM STDIN;
2
\.
SELECT outcome($$INSERT INTO clicks VALUES ('/b', -1)$$);
UPDATE clicks SET visitor = 3;
MERGE INTO clicks USING (SELECT 1) s ON true WHEN MATCHED THEN UPDATE SET visitor = 3;
DELETE FROM clicks WHERE visitor = 1;
TRUNCATE clicks;
ALTER TABLE clicks ADD COLUMN referrer text DEFAULT 'none';
CREATE STREAM referred AS SELECT page, referrer FROM STREAMING clicks;
INSERT INTO clicks VALUES ('/c', 3);
CALL sync();
CALL sync('clicks');
SELECT *, (TABLE viewed) AS viewed, (SELECT sum(count) FROM windows) AS windows FROM totals, referred;
CREATE STREAM s AS SELECT page FROM STREAMING ALL clicks;
CREATE STREAM s AS SELECT page FROM STREAMING DELETE everything;
DROP STREAM totals, viewed, windows, referred;
DROP VIEW everything;

-- Clauses and options that do not apply
CREATE OR REPLACE STREAM s (v int);
CREATE STREAM CONCURRENTLY s (v int);
CREATE STREAM s (v int) WITH NO DATA;
CREATE STREAM s (v int) DISTRIBUTED BY (v);
CREATE STREAM s (v int) PARTITION BY RANGE (v) (START (1) END (2) EVERY (1));
CREATE STREAM s (v int) USING btree;
CREATE STREAM s (v int) ORDER BY w;
CREATE STREAM s (v nonsense);
CREATE STREAM s (v int, _tp_time int);
CREATE STREAM s (v int) WITH (batch_interval = '1 s');
CREATE STREAM s (v int) WITH (retention = '-1 day');
CREATE STREAM s (v int) WITH (retention = 5);
CREATE STREAM s (v int) WITH (retention = '1 day', time_column = v);
CREATE STREAM s (v int) WITH (time_column = _tp_time);
CREATE STREAM s (v int PRIMARY KEY) WITH (retention = '0');
CREATE STREAM s (v int) USING mars3 WITH (retention = '0');
CREATE STREAM pg_temp.s (v int);
CREATE TABLE plain (LIKE clicks INCLUDING CONSTRAINTS);
SELECT outcome(statement) FROM unnest(ARRAY[
    'REFRESH STREAM clicks',
    'ALTER STREAM clicks PAUSE',
    'EXPLAIN STREAM clicks',
    'CREATE OR REPLACE STREAM clicks AS SELECT page FROM STREAMING plain',
    $$SELECT streamext.verify('clicks')$$,
    'DROP TRIGGER streamext_input ON clicks',
    'ALTER TRIGGER streamext_input ON clicks RENAME TO other',
    'ALTER TABLE clicks DISABLE TRIGGER streamext_input',
    'ALTER TABLE clicks DISABLE TRIGGER ALL',
    'ALTER TABLE clicks SET UNLOGGED',
    'ALTER TABLE clicks INHERIT plain',
    'CREATE TABLE child () INHERITS (clicks)',
    'ALTER TABLE plain SET ACCESS METHOD streamext_unstored']) statement;
ALTER TABLE clicks ENABLE TRIGGER ALL;
SET session_replication_role = replica;
SELECT outcome('UPDATE clicks SET visitor = 1');
RESET session_replication_role;

-- ALTER STREAM
ALTER STREAM clicks SET (retention = '1 day');
TABLE listed;
ALTER TABLE clicks ADD seen timestamp;
ALTER STREAM clicks SET (time_column = seen, fillfactor = 80);
ALTER TABLE clicks RENAME seen TO happened;
ALTER STREAM clicks SET (retention = '2 days');
ALTER STREAM clicks RENAME TO hits;
ALTER STREAM hits SET SCHEMA helpers;
TABLE listed;
ALTER STREAM hits RESET (retention, fillfactor);
TABLE listed;

-- One that stores nothing takes events only while a stream reads it
CREATE STREAM feed (id serial, v int CHECK (v > 0), twice int GENERATED ALWAYS AS (v * 2) STORED,
    note text) WITH (retention = '0');
INSERT INTO feed (v) VALUES (1);
CREATE STREAM fed AS SELECT count(*), sum(twice), max(length(note)) FROM STREAMING feed;
INSERT INTO feed (v) VALUES (1), (2) ON CONFLICT DO NOTHING RETURNING id, twice;
INSERT INTO feed (v) VALUES (5), (NULL);
SELECT outcome('INSERT INTO feed (v) VALUES (100), (0)');
COPY feed (v) FROM STDIN;
3
4
\.
INSERT INTO plain (page) VALUES (noise(1, 100000));
BEGIN;
INSERT INTO feed (v, note) SELECT 6, page FROM plain;
SAVEPOINT before;
INSERT INTO feed (v) SELECT generate_series(1, 20000);
ROLLBACK TO before;
COMMIT;
DELETE FROM feed;
TRUNCATE feed;
VACUUM (FULL, ANALYZE) feed;
ALTER TABLE feed ADD COLUMN luck float8 DEFAULT random();
INSERT INTO feed (v) VALUES (7);
CALL sync();
SELECT *, (SELECT count(*) FROM feed) AS stored, pg_total_relation_size('feed') FROM fed;
CREATE TABLE keys (v int PRIMARY KEY);
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
SELECT outcome(statement) FROM unnest(ARRAY[
    'UPDATE feed SET v = 1',
    'CREATE INDEX ON feed (v)',
    'ALTER TABLE feed ADD FOREIGN KEY (v) REFERENCES keys',
    'CREATE TRIGGER late AFTER INSERT ON feed FOR EACH ROW EXECUTE FUNCTION pass()',
    'CREATE TRIGGER early BEFORE INSERT ON feed FOR EACH ROW EXECUTE FUNCTION pass()',
    'ALTER TABLE feed SET ACCESS METHOD heap']) statement;
CREATE INDEX CONCURRENTLY ON feed (v);

-- It can start and stop storing, and its streams miss nothing
INSERT INTO feed (v) VALUES (8);
ALTER STREAM feed SET (retention = '1 day');
INSERT INTO feed (v) VALUES (9);
SELECT v FROM feed;
ALTER STREAM feed SET (retention = '0');
INSERT INTO feed (v) VALUES (10);
CALL sync();
SELECT *, (SELECT count(*) FROM feed) AS stored FROM fed;
TABLE listed;

-- Privileges are a table's
CREATE ROLE regress_inputs;
GRANT CREATE ON SCHEMA inputs TO regress_inputs;
SET ROLE regress_inputs;
CREATE STREAM own (v int) WITH (retention = '1 h');
SELECT outcome(statement) FROM unnest(ARRAY[
    'INSERT INTO own VALUES (1)',
    'INSERT INTO feed (id, v) VALUES (1, 1)',
    $$ALTER STREAM feed SET (retention = '1 h')$$,
    'DROP STREAM feed',
    'CREATE STREAM s AS SELECT v FROM STREAMING feed']) statement;
RESET ROLE;
ALTER STREAM feed OWNER TO regress_inputs;
SET ROLE regress_inputs;
INSERT INTO feed (v) VALUES (11);
SELECT outcome('DROP STREAM feed');
DROP STREAM own;
RESET ROLE;
CALL sync();
SELECT count FROM fed;
SET client_min_messages = warning;
DROP STREAM IF EXISTS feed, hits, absent CASCADE;
RESET client_min_messages;
DROP OWNED BY regress_inputs;
DROP ROLE regress_inputs;

-- Any query can call now64(), and under STREAMING it is the clock
SELECT now64() = date_trunc('milliseconds', now());
\i :tests/sql/include/clock.psql
CALL set_clock('2030-01-01 12:00:00.0009');
CREATE STREAM pings (id int);
CREATE VIEW recent AS SELECT id FROM pings WHERE _tp_time >= now64();
CREATE STREAM followed AS SELECT id FROM STREAMING recent;
INSERT INTO pings VALUES (1, '2030-01-01 12:00'), (2, '2030-01-01 13:00');
CALL sync();
SELECT array_agg(id ORDER BY id) FROM followed;
CALL set_clock('2030-01-01 12:30');
CALL sync();
SELECT array_agg(id ORDER BY id) FROM followed;
CALL set_clock(NULL);

\i :tests/sql/include/teardown.psql
