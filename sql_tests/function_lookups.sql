-- What a stream does with functions that it calls directly, with VOLATILE ones, and with DDL on
-- the functions that it has expanded.
\set topic function_lookups
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/clock.psql
\i :tests/sql/include/refresh.psql
\set SHOW_CONTEXT never

CREATE TABLE label (id int PRIMARY KEY, txt text);
CREATE TABLE price (key text PRIMARY KEY, amount int);
CREATE TABLE thing (id int PRIMARY KEY, at timestamptz DEFAULT '2030-01-01');
INSERT INTO label VALUES (1, 'a'), (2, 'b');
INSERT INTO price VALUES ('1', 10), ('2', 20), ('a', 1), ('b', 2), ('c', 3);
INSERT INTO thing VALUES (1), (2);
CREATE FUNCTION label_of(int) RETURNS text STABLE LANGUAGE sql AS 'SELECT txt FROM label WHERE id = $1';
CREATE FUNCTION unlabelled(int) RETURNS text LANGUAGE sql RETURN label_of($1);

-- Written directly, a function is a lookup, unless refresh_interval is given
CREATE STREAM direct AS SELECT id, label_of(id), unlabelled(id) FROM STREAMING thing;
CREATE STREAM given AS (
    SELECT id, label_of(id), unlabelled(id) FROM STREAMING thing
) WITH (refresh_interval = '5 min');
CREATE STREAM events AS (
    SELECT label_of(id), count(*) FROM STREAMING INSERT thing GROUP BY 1
) WITH (refresh_interval = '5 min');

-- Under STREAMING, a VOLATILE one needs the option
CREATE VIEW labelled AS SELECT id, label_of(id) FROM thing;
CREATE VIEW unsure AS SELECT id, unlabelled(id) FROM thing;
CREATE STREAM refused AS SELECT * FROM STREAMING unsure;
CREATE STREAM again AS (SELECT * FROM STREAMING unsure) WITH (refresh_interval = '1 hour');
CREATE STREAM once AS (SELECT * FROM STREAMING unsure) WITH (refresh_interval = 'off');
SELECT outcome('ALTER STREAM again RESET (refresh_interval)');

-- A function of arrival cannot follow one that is called again
CREATE STREAM refused AS (SELECT lag(label_of(id)) FROM STREAMING thing) WITH (refresh_interval = '1 min');

-- All changes to a function's tables are followed, also under a mode. table() follows none.
SET client_min_messages = warning;
CREATE STREAM inserted AS SELECT * FROM STREAMING INSERT labelled;
RESET client_min_messages;
CREATE STREAM started AS SELECT * FROM STREAMING labelled WITH NO DATA;
CREATE STREAM historical AS SELECT id, label_of FROM STREAMING thing JOIN table(labelled) l USING (id);

-- Lookups and stamps keep what they gave. One that a function's result leads to follows that.
CREATE STREAM mixed AS (
    SELECT id, label_of(id), own.amount AS own, (SELECT amount FROM price WHERE key = id::text) AS asked,
        led.amount AS led, now() AS seen, random() AS chance
    FROM STREAMING thing JOIN price own ON own.key = id::text JOIN price led ON led.key = label_of(id)
) WITH (refresh_interval = '1 min');
CREATE TABLE before AS TABLE mixed;

UPDATE label SET txt = 'c' WHERE id = 1;
UPDATE price SET amount = amount + 100;
DELETE FROM thing WHERE id = 2;
INSERT INTO thing VALUES (2);
CREATE OR REPLACE VIEW firsts AS
SELECT (SELECT label_of FROM direct WHERE id = 1) AS direct,
    (SELECT label_of || unlabelled FROM given WHERE id = 1) AS given,
    (SELECT string_agg(label_of || count, ' ' ORDER BY label_of) FROM events) AS events,
    (SELECT unlabelled FROM again WHERE id = 1) AS again,
    (SELECT unlabelled FROM once WHERE id = 1) AS once,
    (SELECT label_of FROM inserted WHERE id = 1) AS inserted,
    (SELECT label_of FROM historical WHERE id = 1) AS historical;
CALL sync();
TABLE firsts;
CALL pass();
TABLE firsts;
SELECT m.label_of, m.own, m.asked, m.led, (m.seen, m.chance) = (b.seen, b.chance) AS kept
FROM mixed m JOIN before b USING (id) WHERE id = 1;
UPDATE price SET amount = 0;
CALL pass();
SELECT label_of, own, asked, led FROM mixed WHERE id = 1;
DROP VIEW firsts;
TABLE started;

-- ALTER STREAM changes which functions are called again, unless that would lose something
CREATE STREAM later AS SELECT id, label_of(id) FROM STREAMING thing;
CREATE STREAM later_events AS SELECT id, label_of(id) FROM STREAMING INSERT thing;
ALTER STREAM later SET (refresh_interval = '1 min');
ALTER STREAM later_events SET (refresh_interval = '1 min');
SELECT outcome('ALTER STREAM events RESET (refresh_interval)');
ALTER STREAM events SET (refresh_interval = 'off');
CALL sync();
UPDATE label SET txt = 'd' WHERE id = 1;
CALL pass();
SELECT (SELECT label_of FROM later WHERE id = 1) AS later, (SELECT max(label_of) FROM events) AS events;
ALTER STREAM events SET (refresh_interval = '1 min');
CALL sync();
SELECT max(label_of) FROM events;
DROP STREAM direct, given, events, again, once, started, historical, mixed, later, later_events;

-- The tables of an expanded function are protected, though its body is only text
SET client_min_messages = warning;
CREATE STREAM followed AS SELECT * FROM STREAMING labelled;
SELECT left(outcome(statement), 5) FROM unnest(ARRAY['DROP TABLE label',
    'ALTER TABLE label DROP COLUMN txt']) statement;

-- Replacing it is a change of meaning
\set replace 'CREATE OR REPLACE FUNCTION label_of(int) RETURNS text STABLE LANGUAGE sql AS '
:replace 'SELECT upper(txt) FROM label WHERE id = $1';
DROP STREAM inserted;
:replace 'SELECT key FROM price WHERE key = $1::text';
SELECT compare('followed');
SELECT * FROM follows('followed');
DROP TABLE label;

-- The owner needs the privileges that a call would
CREATE ROLE regress_function_owner;
GRANT CREATE ON SCHEMA function_lookups TO regress_function_owner;
GRANT SELECT, TRIGGER ON thing, labelled TO regress_function_owner;
GRANT TRIGGER ON price TO regress_function_owner;
SET ROLE regress_function_owner;
SELECT outcome('CREATE STREAM own AS SELECT * FROM STREAMING labelled');
RESET ROLE;
GRANT SELECT ON price TO regress_function_owner;
REVOKE EXECUTE ON FUNCTION label_of FROM PUBLIC;
SET ROLE regress_function_owner;
SELECT outcome('CREATE STREAM own AS SELECT * FROM STREAMING labelled');
RESET ROLE;
GRANT EXECUTE ON FUNCTION label_of TO PUBLIC;

-- A table that the owner may read but not stream leaves the function to be called again
REVOKE TRIGGER ON price FROM regress_function_owner;
SET ROLE regress_function_owner;
CREATE STREAM own AS SELECT * FROM STREAMING labelled;
RESET ROLE;
GRANT TRIGGER ON price TO regress_function_owner;
DELETE FROM price WHERE key = '1';
CALL pass();
SELECT compare('own');
SELECT * FROM follows('own');
DROP OWNED BY regress_function_owner;
DROP ROLE regress_function_owner;
DROP STREAM followed;

-- The clock in a SQL function is the clock, wherever the function is called
CREATE FUNCTION cutoff() RETURNS timestamptz STABLE LANGUAGE sql AS $$SELECT now() - interval '10 days'$$;
CREATE FUNCTION is_recent(timestamptz) RETURNS boolean STABLE STRICT LANGUAGE sql RETURN $1 > cutoff();
CREATE FUNCTION today() RETURNS date LANGUAGE sql AS 'SELECT current_date';
CREATE FUNCTION guarded() RETURNS timestamptz STABLE SET search_path = '' LANGUAGE sql AS 'SELECT now()';
CREATE STREAM c_direct AS SELECT count(*) FROM STREAMING thing WHERE at > cutoff();
CREATE STREAM c_nested AS SELECT count(*) FROM STREAMING thing WHERE is_recent(at);
CREATE STREAM c_unlabelled AS SELECT count(*) FROM STREAMING thing WHERE at > today() - 10;
CREATE STREAM c_guarded AS SELECT count(*) FROM STREAMING thing WHERE at > guarded();
SELECT * FROM follows('c\_%');
SELECT (TABLE c_direct) AS direct, (TABLE c_nested) AS nested, (TABLE c_unlabelled) AS unlabelled;
CALL pass('10 days');
SELECT (TABLE c_direct) AS direct, (TABLE c_nested) AS nested, (TABLE c_unlabelled) AS unlabelled;

CALL set_clock(NULL);
\i :tests/sql/include/teardown.psql
