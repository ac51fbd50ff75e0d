-- Statements written for YMatrix Domino streams run unedited.
\set topic domino
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- WITH DATA stands outside a subquery
CREATE TABLE t8 (id int, d1_id int, d2_id int, c1 text, ts timestamp);
CREATE TABLE dim1 (id int, data text);
CREATE TABLE dim2 (id int, data text);
CREATE STREAM s8 AS (
    select a.id,a.c1 from (
        SELECT t8.id, t8.c1, ts , t8.d1_id, dim1.data AS d1_data , t8.d2_id, dim2.data AS d2_data
        FROM STREAMING t8
        INNER JOIN dim1 ON t8.d1_id = dim1.id
        LEFT JOIN dim2 ON t8.d2_id = dim2.id
    ) a where a.id >1
    WITH DATA
) distributed by(id);
INSERT INTO dim1 VALUES (1,'mmt1');
INSERT INTO dim1 VALUES (2,'mmt2');
INSERT INTO dim2 VALUES (1,'hmz1');
INSERT INTO dim2 VALUES (2,'hmz2');
INSERT INTO t8 VALUES (1,1,1,'mmt',current_timestamp);
CALL sync();
select * from s8;
INSERT INTO t8 VALUES (2,2,2,'mmt',current_timestamp);
CALL sync();
select * from s8;
DROP STREAM s8;
DROP TABLE t8, dim1, dim2;

-- Rows widened by two lookups
CREATE TABLE t8 (id int, d1_id int, d2_id int, c1 text, ts timestamp);
CREATE TABLE dim1 (id int, data text);
CREATE TABLE dim2 (id int, data text);
CREATE STREAM s8 AS (
    SELECT t8.id, t8.c1, ts , t8.d1_id, dim1.data AS d1_data , t8.d2_id, dim2.data AS d2_data
    FROM STREAMING t8
    INNER JOIN dim1 ON t8.d1_id = dim1.id
    LEFT JOIN dim2 ON t8.d2_id = dim2.id
    WITH NO DATA
);
INSERT INTO dim1 VALUES (1,'mmt1');
INSERT INTO dim1 VALUES (2,'mmt2');
INSERT INTO dim2 VALUES (1,'hmz1');
INSERT INTO dim2 VALUES (2,'hmz2');
INSERT INTO t8 VALUES (1,1,1,'mmt',current_timestamp);
CALL sync();
SELECT id, c1, d1_id, d1_data, d2_id, d2_data FROM s8;
INSERT INTO t8 VALUES (2,2,2,'mmt',current_timestamp);
CALL sync();
SELECT id, c1, (id, ts) IN (SELECT id, ts FROM t8) AS same_ts, d1_id, d1_data, d2_id, d2_data
FROM s8 ORDER BY id;
DROP STREAM s8;
DROP TABLE t8, dim1, dim2;

-- Aggregates, with no column of partial state
CREATE TABLE t1 (id int, id2 int, id3 int, v1 int, v2 bigint) DISTRIBUTED BY (id);
CREATE STREAM s1(id, id2, id3, min1, avg1, avg2) AS (
    SELECT id, id2, id3, min(v1), avg(v1), avg(v2) FROM STREAMING t1 GROUP BY id, id2, id3
    WITH NO DATA
) DISTRIBUTED BY (id);
INSERT INTO t1 VALUES(1,2,3,10,20);
INSERT INTO t1 VALUES(1,2,2,5,10);
INSERT INTO t1 VALUES(1,2,4,5,10);
insert INTO t1 VALUES(1,2,4,4,10);
CALL sync();
SELECT * FROM s1 ORDER BY id3;
DROP STREAM s1;
DROP TABLE t1;

-- A stream on a stream
CREATE TABLE t6 (id int, c1 text, ts timestamp);
create table dim1(id int,col1 text);
create table dim2(id int,col2 text);
CREATE STREAM s61(id, c1, ts,col1, arrive_s61) AS (
    SELECT t6.*,dim1.col1, clock_timestamp() FROM STREAMING t6 join dim1 on t6.id=dim1.id
    WITH NO DATA
) DISTRIBUTED BY (c1);
CREATE STREAM s62(id, c1, ts,col1,arrive_s61,col2, arrive_s6_2) AS (
    SELECT s61.*,dim2.col2, clock_timestamp() FROM STREAMING s61 join dim2 on s61.id=dim2.id
    WITH NO DATA
) DISTRIBUTED BY (id);
INSERT INTO dim1 VALUES(1,'mmt1');
INSERT INTO dim1 VALUES(2,'hmz1');
INSERT INTO dim2 VALUES(1,'mmt2');
INSERT INTO dim2 VALUES(2,'hmz2');
INSERT INTO t6 VALUES (1,'mmt',current_timestamp);
INSERT INTO t6 VALUES (2,'hmz',current_timestamp);
CALL sync();
SELECT id, c1, col1, ts <= arrive_s61 AS in_order FROM s61 ORDER BY id;
SELECT id, c1, col1, col2, (id, arrive_s61) IN (SELECT id, arrive_s61 FROM s61) AS same_arrival,
    arrive_s61 <= arrive_s6_2 AS in_order
FROM s62 ORDER BY id;

-- Two streams on one table
CREATE TABLE t5 (id int, c1 text, ts timestamp);
CREATE STREAM s51(id, c1, ts, arrive_s51) AS (
    SELECT *, clock_timestamp() FROM STREAMING t5 WHERE id > 7 WITH NO DATA
) DISTRIBUTED BY (id);
CREATE STREAM s52(id, c1, ts, arrive_s52) AS (
    SELECT *, clock_timestamp() FROM STREAMING t5 WHERE id < 3 WITH NO DATA
) DISTRIBUTED BY (c1);
INSERT INTO t5 VALUES(1,'mmt',current_timestamp);
INSERT INTO t5 VALUES(7,'hmz',current_timestamp);
INSERT INTO t5 VALUES(8,'hmz2',current_timestamp);
CALL sync();
SELECT id, c1, ts <= arrive_s51 AS in_order FROM s51;
SELECT id, c1, ts <= arrive_s52 AS in_order FROM s52;
INSERT INTO t5 VALUES(8,'hmz2',current_timestamp);
CALL sync();
SELECT id, c1, ts <= arrive_s51 AS in_order FROM s51;

-- One table twice in a stream
CREATE TABLE t3 (id int, c1 text, ts timestamp);
CREATE STREAM s3(id, c1, ts, arrive_s3) AS (
    SELECT *, clock_timestamp() FROM STREAMING t3 WHERE id > 7
    UNION ALL
    SELECT *, clock_timestamp() FROM STREAMING t3 WHERE id < 3
    WITH NO DATA
) DISTRIBUTED BY (arrive_s3);
INSERT INTO t3 VALUES (1,'mmt',current_timestamp);
INSERT INTO t3 VALUES (8,'hmz',current_timestamp);
CALL sync();
SELECT id, c1, ts <= arrive_s3 AS in_order FROM s3 ORDER BY id;
DROP STREAM s3;
DROP TABLE t3;

-- A distributed, ordered and partitioned stream
CREATE TABLE t4 (id int, c1 text, ts timestamp);
CREATE STREAM s4(id, c1, ts, arrive_s4) AS (
    SELECT *, clock_timestamp() FROM STREAMING t4 WITH NO DATA
)
DISTRIBUTED BY (id, arrive_s4)
ORDER BY id
PARTITION BY RANGE (ts) (
    START (date '2024-03-01') INCLUSIVE END (date '2025-01-01') EXCLUSIVE EVERY (INTERVAL '1 month')
);
SELECT attname, atttypid::regtype FROM pg_attribute
WHERE attrelid = 's4'::regclass AND attnum > 0 ORDER BY attnum;
SELECT distributed_by, order_by, pg_get_partkeydef(stream) FROM streamext.streams
WHERE stream = 's4'::regclass;
SELECT relname, pg_get_expr(relpartbound, oid) FROM pg_class
WHERE oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = 's4'::regclass) ORDER BY 2;
INSERT INTO t4 VALUES (1,'mmt', '2024-05-28 04:23:49');
INSERT INTO t4 VALUES (1,'mmt', to_timestamp('2024-10-02 14:00:00','yyyy-mm-dd hh24:mi:ss'));
CALL sync();
SELECT id, c1, ts FROM s4 ORDER BY ts;
SELECT id, c1, ts FROM s4_1_prt_3;
SELECT id, c1, ts FROM s4_1_prt_8;
INSERT INTO t4 VALUES (1,'mmt', current_timestamp);
CALL sync();
SELECT differences('s4', 'SELECT t4.*, arrive_s4 FROM t4 LEFT JOIN s4 USING (ts)');

-- A join of two streaming tables
CREATE TABLE t1 (id int, v1 int) DISTRIBUTED BY (id);
CREATE INDEX ON t1 (id);
CREATE TABLE t2 (id int, v2 int) DISTRIBUTED BY (id);
CREATE INDEX ON t2 (id);
CREATE STREAM s1(id, v1, v2) AS (
    SELECT t1.id, t1.v1, t2.v2 FROM STREAMING t1 INNER JOIN STREAMING t2 ON t1.id = t2.id
) DISTRIBUTED BY (id);
INSERT INTO t1 VALUES (1, 100);
INSERT INTO t2 VALUES (2, 99);
CALL sync();
SELECT * FROM s1;
INSERT INTO t1 VALUES (2, NULL), (3, 100);
INSERT INTO t2 VALUES (3, NULL), (3, NULL);
CALL sync();
SELECT * FROM s1 ORDER BY id;
DROP STREAM s1;
DROP TABLE t1, t2;

-- A join of three, as two streams
SET mxstream.domino_join_skip_index_check = on;
CREATE TABLE t1 (id int, v1 int) DISTRIBUTED BY (id);
CREATE TABLE t2 (id int, v2 int) DISTRIBUTED BY (id);
CREATE TABLE t3 (id int, v3 int) DISTRIBUTED BY (id);
CREATE STREAM s1 (id, v1, v2) AS (
    SELECT t1.id, t1.v1, t2.v2 FROM STREAMING t1 INNER JOIN STREAMING t2 ON t1.id = t2.id
) DISTRIBUTED BY (id);
CREATE STREAM s2 (id, v1, v2, v3) AS (
    SELECT s1.id, s1.v1, s1.v2, t3.v3 FROM STREAMING s1 INNER JOIN STREAMING t3 ON s1.id = t3.id
) DISTRIBUTED BY (id);
INSERT INTO t1 VALUES (1, 100), (2, 100);
INSERT INTO t2 VALUES (1, 100);
CALL sync();
SELECT * FROM s1;
SELECT * FROM s2;
INSERT INTO t1 VALUES (3, NULL);
INSERT INTO t2 VALUES (2, NULL), (3, 99);
INSERT INTO t3 VALUES (1, NULL), (2, 98), (3, 100);
CALL sync();
SELECT * FROM s1 ORDER BY id;
SELECT * FROM s2 ORDER BY id;

\i :tests/sql/include/teardown.psql
