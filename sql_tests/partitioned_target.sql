-- PARTITION BY on a stream.
\set topic partitioned_target
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE FUNCTION partitions(parent regclass) RETURNS TABLE (name name, bound text) LANGUAGE sql AS $$
    CALL sync();
    SELECT relname, pg_get_expr(relpartbound, oid)
    FROM pg_class JOIN pg_inherits ON inhrelid = oid WHERE inhparent = parent ORDER BY relname;
$$;
CREATE TABLE t (id int PRIMARY KEY, n int, day date);
INSERT INTO t VALUES (1, 0, '2024-01-01'), (2, 29, '2024-02-29');

CREATE STREAM s AS (SELECT id, n FROM STREAMING t)
PARTITION BY RANGE (n) (START (0) END (30) EVERY (10)) WITH (fillfactor = 80) ORDER BY id;
SELECT * FROM partitions('s');

-- Rows outside the range get partitions of the same step, numbered as they come
INSERT INTO t VALUES (3, 30);
CALL sync();
INSERT INTO t VALUES (4, -1);
CALL sync();
INSERT INTO t VALUES (5, 75), (6, 70);
SELECT * FROM partitions('s');

-- NULL and far-off keys go to a default partition; later partitions still come
INSERT INTO t VALUES (7, NULL), (8, 2147483647), (9, -2147483648), (10, 200000);
CALL sync();
INSERT INTO t VALUES (11, 45);
SELECT * FROM partitions('s');
SELECT tableoid::regclass, * FROM s ORDER BY id;

-- Every partition has the stream's storage options and indexes
SELECT bool_and('fillfactor=80' = ANY (reloptions)) AS fillfactor,
    bool_and(EXISTS (SELECT FROM pg_indexes WHERE tablename = name AND indexdef LIKE '%(id)'))
        AS ordered
FROM partitions('s') JOIN pg_class ON relname = name;

-- Rows move between partitions, and leave them
UPDATE t SET n = 15 WHERE id IN (1, 7);
UPDATE t SET n = NULL WHERE id = 2;
DELETE FROM t WHERE id IN (4, 8);
CALL sync();
SELECT tableoid::regclass, * FROM s ORDER BY id;

-- Partitions are as closed as the stream, also those made later
INSERT INTO s VALUES (0, 0);
INSERT INTO s_1_prt_1 VALUES (0, 0);
DELETE FROM s_1_prt_6;
TRUNCATE s_1_prt_2;
SELECT outcome('DROP TABLE s_1_prt_2');
SELECT outcome('ALTER TABLE s DETACH PARTITION s_1_prt_2');
CREATE TABLE stranger (id int, n int);
INSERT INTO stranger VALUES (0, 1000);
SELECT outcome('ALTER TABLE s ATTACH PARTITION stranger FOR VALUES FROM (1000) TO (1010)');
SELECT compare();

-- A stream below a partitioned one follows into new partitions
CREATE STREAM below AS SELECT count(*), sum(n) FROM STREAMING s;
INSERT INTO t VALUES (12, 500);
UPDATE t SET n = 600 WHERE id = 1;
SELECT compare();
REFRESH STREAM s;
SELECT compare();
DROP STREAM below, s;
SELECT count(*) FROM pg_class WHERE relname LIKE 's\_1\_prt\_%';

-- Months; present rows outside the range; infinite keys; groups
TRUNCATE t;
INSERT INTO t VALUES (1, 1, '2024-01-31'), (2, 2, '2024-06-15'), (3, 3, 'infinity');
CREATE STREAM daily AS (SELECT day, sum(n), max(n) FROM STREAMING t GROUP BY day)
PARTITION BY RANGE (day) (START ('2024-01-01') END ('2024-03-01') EVERY (interval '1 month'));
INSERT INTO t VALUES (4, 4, '2023-11-30'), (5, 5, '-infinity'), (6, 6, '2024-01-31');
SELECT * FROM partitions('daily');
DELETE FROM t WHERE id IN (3, 6);
SELECT compare();

-- An aggregate as the key; a range that is no multiple of the step; a row with no key
CREATE STREAM by_total AS (SELECT id % 2 AS odd, sum(n) AS total FROM STREAMING t GROUP BY 1)
PARTITION BY RANGE (total) (START (0) END (25) EVERY (10));
CREATE STREAM keyless AS (SELECT n / 2.0 AS half FROM STREAMING t)
PARTITION BY RANGE (half) (START (0) END (1) EVERY (0.5));
CREATE STREAM stamped AS (SELECT day::timestamptz AS at FROM STREAMING t)
PARTITION BY RANGE (at) (START ('2024-01-01') END ('2024-01-03') EVERY ('1 day'));
INSERT INTO t VALUES (7, 21, '2024-01-02'), (8, 21, '2024-01-02');
SELECT compare();
DELETE FROM t WHERE id = 7;
SELECT compare();

-- A long name leaves room for the partitions' numbers
CREATE STREAM a_stream_name_that_is_just_as_long_as_any_name_can_ever_be_no_1 AS (
    SELECT n FROM STREAMING t
) PARTITION BY RANGE (n) (START (0) END (20) EVERY (10));
CREATE STREAM a_stream_name_that_is_just_as_long_as_any_name_can_ever_be_no_2 AS (
    SELECT n FROM STREAMING t
) PARTITION BY RANGE (n) (START (0) END (20) EVERY (10));
INSERT INTO t VALUES (9, 35, NULL);
SELECT compare();

-- Bad specifications
CREATE STREAM s AS (SELECT n FROM STREAMING t)
PARTITION BY RANGE (id) (START (0) END (10) EVERY (1));
CREATE STREAM s AS (SELECT n FROM STREAMING t)
PARTITION BY RANGE (n) (START (10) END (0) EVERY (1));
CREATE STREAM s AS (SELECT n FROM STREAMING t)
PARTITION BY RANGE (n) (START (0) END (10) EVERY (0));
CREATE STREAM s AS (SELECT n FROM STREAMING t)
PARTITION BY RANGE (n) (START (0) END (10) EVERY (-1));
CREATE STREAM s AS (SELECT n FROM STREAMING t)
PARTITION BY RANGE (n) (START (NULL) END (10) EVERY (1));
CREATE STREAM s AS (SELECT n FROM STREAMING t)
PARTITION BY RANGE (n) (START (0) END (10001) EVERY (1));
CREATE STREAM s AS (SELECT n::text FROM STREAMING t)
PARTITION BY RANGE (n) (START ('a') END ('z') EVERY ('b'));
SELECT to_regclass('s');

\i :tests/sql/include/teardown.psql
