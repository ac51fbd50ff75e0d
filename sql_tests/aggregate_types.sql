-- Aggregates equal PostgreSQL's own in type, value and scale.
\set topic aggregate_types
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE t (
    id int, i2 int2, i4 int4, i8 int8, n numeric, fixed numeric(8, 3), f4 float4, f8 float8,
    span interval, cash money, d positive, word varchar(10), padded char(4), day date,
    at timestamptz, clock time, m mood, address inet, list int[]
);
\set sums 'sum(i2) AS i2, sum(i4) AS i4, sum(i8) AS i8, sum(n) AS n, sum(fixed) AS fixed, '
\set sums :sums 'sum(f4) AS f4, sum(f8) AS f8, sum(span) AS span, sum(d) AS d'
SELECT replace(:'sums', 'sum', 'avg') AS avgs, replace(:'sums', 'sum', 'min') AS mins \gset
CREATE STREAM sums AS SELECT :sums, sum(cash) AS cash FROM STREAMING t;
CREATE STREAM avgs AS SELECT :avgs FROM STREAMING t;
CREATE STREAM mins AS SELECT :mins, min(cash) AS cash FROM STREAMING t;
CREATE STREAM maxes AS
SELECT max(word) AS word, max(padded) AS padded, max(day) AS day, max(at) AS at,
    max(clock) AS clock, max(m) AS m, max(address) AS address, max(list) AS list
FROM STREAMING t;

CREATE VIEW plain_sums AS SELECT :sums, sum(cash) AS cash FROM t;
CREATE VIEW plain_avgs AS SELECT :avgs FROM t;
CREATE VIEW plain_mins AS SELECT :mins, min(cash) AS cash FROM t;
SELECT name, bool_and((s.atttypid, s.atttypmod) = (p.atttypid, p.atttypmod)) AS same_types
FROM unnest('{sums, avgs, mins}'::text[]) name
JOIN pg_attribute s ON s.attrelid = name::regclass
JOIN pg_attribute p ON p.attrelid = ('plain_' || name)::regclass AND p.attnum = s.attnum
GROUP BY name ORDER BY name;

INSERT INTO t VALUES
    (1, 32767, 2147483647, 9223372036854775807, 1.5, 1, 0.5, 0.25, '1 mon 2 days', 1.25, 1,
     'b', 'b', '2024-01-01', '2024-01-01', '10:00', 'fine', '10.0.0.1', '{1, 2}'),
    (2, 32767, 2147483647, 9223372036854775807, 2.125, 2.5, 1.25, 1e10, '-3 hours', -7, 2,
     'c', 'c ', 'infinity', 'infinity', '24:00', 'glad', '::1', '{1, 3}'),
    (3, -32768, -2147483648, -9223372036854775808, -1e30, -0.001, -8, -3, '40 days 1 s', 0, 4,
     '', 'a', '-infinity', '1999-01-01', '00:00', 'sad', '10.0.0.0/8', '{}');
INSERT INTO t (id) VALUES (4);
SELECT compare();
DELETE FROM t WHERE id = 3;
SELECT compare();
DELETE FROM t WHERE id = 2;
SELECT compare();
DELETE FROM t WHERE id = 1;
SELECT compare();
DROP STREAM sums, avgs, mins, maxes;

-- min() and max() compare arrays by their elements, which is not how ORDER BY sorts an oidvector
CREATE TABLE arrays (id int, oids oidvector, xids xid[]);
INSERT INTO arrays VALUES (1, '2', '{1}'), (2, '1 1', NULL);
CREATE STREAM by_elements AS SELECT min(oids), max(oids) FROM STREAMING arrays;
CREATE STREAM unsortable AS SELECT id, max(xids) FROM STREAMING arrays GROUP BY id;
INSERT INTO arrays VALUES (3, '1 0 0', '{2}');
SELECT compare();
DELETE FROM arrays WHERE id = 1;
SELECT compare();
DROP STREAM by_elements, unsortable;

-- The scale of a numeric sum is that of the values now in it; special values retract
CREATE TABLE numbers (n numeric);
CREATE STREAM exact AS SELECT sum(n), avg(n), min(n), max(n) FROM STREAMING numbers;
INSERT INTO numbers VALUES (1.5), (2.125);
SELECT compare();
DELETE FROM numbers WHERE n = 2.125;
SELECT compare();
TABLE exact;
UPDATE numbers SET n = 1.500;
SELECT compare();
INSERT INTO numbers VALUES ('NaN'), ('Infinity'), ('-Infinity'), (1e-300), (1e300);
SELECT compare();
DELETE FROM numbers WHERE n = 'NaN';
SELECT compare();
TABLE exact;
DELETE FROM numbers WHERE n = '-Infinity';
SELECT compare();
DELETE FROM numbers WHERE n > 2;
SELECT compare();
DELETE FROM numbers WHERE n < 1;
SELECT compare();
TABLE exact;

-- Float sums do not drift
CREATE TABLE floats (f float8);
CREATE STREAM inexact AS SELECT sum(f), avg(f), max(f) FROM STREAMING floats;
CREATE STREAM single AS SELECT sum(f::float4) FROM STREAMING floats WHERE abs(f) < 1e30;
INSERT INTO floats VALUES (1e20), (3);
CALL sync();
DELETE FROM floats WHERE f = 1e20;
CALL sync();
SELECT * FROM inexact, single;
INSERT INTO floats VALUES ('NaN');
CALL sync();
TABLE inexact;
UPDATE floats SET f = 'Infinity' WHERE f = 'NaN';
CALL sync();
TABLE inexact;
INSERT INTO floats VALUES ('-Infinity');
CALL sync();
TABLE inexact;
DELETE FROM floats WHERE f <> 3;
CALL sync();
TABLE inexact;
-- and are correctly rounded: added one by one, ten times 0.1 gives 0.9999999999999999
TRUNCATE floats;
INSERT INTO floats SELECT 0.1 FROM generate_series(1, 10);
CALL sync();
SELECT sum FROM inexact;
DROP STREAM single;
TRUNCATE floats;
INSERT INTO floats VALUES (1e150), (5e-324), (-1e150);
CALL sync();
SELECT sum FROM inexact;
TRUNCATE floats;
INSERT INTO floats VALUES ('-0');
SELECT compare('inexact');

-- A sum that leaves its type's range fails as the plain query does, and heals
CREATE TABLE huge (cash money, f float8);
CREATE STREAM huge_cash AS SELECT sum(cash) FROM STREAMING huge;
CREATE STREAM huge_float AS SELECT sum(f) FROM STREAMING huge;
INSERT INTO huge VALUES (9e16, 1e308), (9e16, 1.5e308);
SELECT left(outcome($$CALL sync('huge_cash')$$), 5) AS cash,
    left(outcome($$CALL sync('huge_float')$$), 5) AS float;
DELETE FROM huge WHERE f > 1e308;
SELECT compare('huge%');

\i :tests/sql/include/teardown.psql
