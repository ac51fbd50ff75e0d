-- A retraction removes what the row once produced, whatever the query calls.
\set topic volatile_functions
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE keyed (id int PRIMARY KEY, v int, unread text);
CREATE TABLE keyless (v int);
INSERT INTO keyed VALUES (1, 10), (2, 20);
CREATE SEQUENCE numbers;

CREATE STREAM stamped AS SELECT id, v, clock_timestamp() AS at, now() FROM STREAMING keyed;
CREATE STREAM drawn AS SELECT v, random() AS draw FROM STREAMING keyless;
CREATE STREAM numbered AS SELECT v, nextval('numbers') AS n FROM STREAMING keyed;
CREATE STREAM sampled AS SELECT id FROM STREAMING keyed WHERE random() < 0.5;
CREATE STREAM buckets AS
SELECT (random() * 5)::int AS bucket, count(*), sum(v) FROM STREAMING keyed GROUP BY 1;
CREATE STREAM noisy AS SELECT count(*), sum(random()), max(random()) FROM STREAMING keyless;
CREATE STREAM stamped_groups AS
SELECT v, count(*), clock_timestamp() AS at FROM STREAMING keyless GROUP BY v;

-- now() is the time of processing, and each row is computed once
INSERT INTO keyed SELECT i, i * 10 FROM generate_series(3, 100) i;
INSERT INTO keyless SELECT i / 2 FROM generate_series(0, 99) i;
CALL sync();
SELECT count(*) FROM stamped WHERE now > (SELECT now FROM stamped WHERE id = 1) AND now <= at;
SELECT count(DISTINCT n), max(n) - min(n) FILTER (WHERE v > 20) + 1 AS calls FROM numbered;
SELECT count(*), count(DISTINCT draw) AS draws FROM drawn;
SELECT count(*) BETWEEN 1 AND 99 AS some FROM sampled;

-- Only the rows whose input changed are computed again
CREATE TABLE stamped_before AS TABLE stamped;
CREATE TABLE drawn_before AS TABLE drawn;
CREATE TABLE groups_before AS TABLE stamped_groups;
UPDATE keyed SET unread = 'x';
UPDATE keyed SET v = v + 1 WHERE id = 7;
DELETE FROM keyed WHERE id > 50;
DELETE FROM keyless WHERE v >= 25 OR ctid = (SELECT min(ctid) FROM keyless);
CALL sync();
SELECT id, v FROM (TABLE stamped EXCEPT TABLE stamped_before) fresh;
SELECT count(*) AS kept FROM (TABLE drawn INTERSECT ALL TABLE drawn_before) kept;
SELECT v, count FROM (TABLE stamped_groups EXCEPT TABLE groups_before) fresh;
SELECT (SELECT count(*) FROM stamped) AS stamped, (SELECT count(*) FROM drawn) AS drawn,
    (SELECT count(*) FROM sampled WHERE id > 50) AS stale_samples,
    (SELECT (sum(count), sum(sum)) FROM buckets) AS buckets,
    (SELECT (count(*), sum(v)) FROM keyed) AS source;

-- When the sources are empty nothing is left over
DELETE FROM keyed;
TRUNCATE keyless;
SELECT compare(verify => false);
TABLE noisy;

-- A stable function that reads a table is a lookup in disguise
CREATE TABLE factor AS SELECT 2 AS factor;
CREATE FUNCTION scaled(v int) RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN v * (SELECT factor FROM factor);
END $$;
CREATE STREAM scaled_sum AS SELECT sum(scaled(v)) FROM STREAMING keyless;
INSERT INTO keyless VALUES (1), (10);
CALL sync();
UPDATE factor SET factor = 3;
DELETE FROM keyless WHERE v = 1;
INSERT INTO keyless VALUES (100);
CALL sync();
TABLE scaled_sum;

-- A volatile key is evaluated once, also if its type has several images of one value.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t SELECT g, g FROM generate_series(1, 300) g;
CREATE STREAM thirds AS SELECT floor(random() * 3) AS k, count(*) FROM STREAMING t GROUP BY 1;
SELECT array_agg(k ORDER BY k), sum(count) FROM thirds;

\i :tests/sql/include/teardown.psql
