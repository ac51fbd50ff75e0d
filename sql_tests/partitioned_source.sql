-- Partitioned tables as STREAMING sources.
\set topic partitioned_source
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k text, v int) PARTITION BY RANGE (id);
CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (10);
-- A leaf with its columns in another order, and a dropped one
CREATE TABLE t_10 (v int, gone text, k text, id int NOT NULL);
ALTER TABLE t_10 DROP gone;
ALTER TABLE t ATTACH PARTITION t_10 FOR VALUES FROM (10) TO (20);
CREATE INDEX ON t ((id + 1));
CREATE TABLE label (k text, label text);
INSERT INTO label VALUES ('a', 'first'), ('b', 'second');
INSERT INTO t VALUES (1, 'a', 1), (11, 'b', 11);

CREATE STREAM all_rows AS SELECT * FROM STREAMING t;
CREATE STREAM all_totals AS SELECT k, count(*), sum(v), max(v) FROM STREAMING t GROUP BY k;
CREATE STREAM all_pairs AS SELECT a.id, b.k FROM STREAMING t a JOIN STREAMING t b ON b.id = a.id + 1;
CREATE STREAM all_labels AS SELECT v, label FROM STREAMING t LEFT JOIN label USING (k);
CREATE STREAM all_of_leaf AS SELECT id, v FROM STREAMING t_10;
CREATE STREAM inserted AS SELECT id FROM STREAMING INSERT t;
CREATE STREAM updated AS SELECT id FROM STREAMING UPDATE t;
CREATE STREAM deleted AS SELECT id FROM STREAMING DELETE t;
CREATE VIEW events AS
SELECT ARRAY(SELECT id FROM inserted ORDER BY id) AS inserted,
    ARRAY(SELECT id FROM updated ORDER BY id) AS updated,
    ARRAY(SELECT id FROM deleted ORDER BY id) AS deleted;
\set compare 'CALL sync(); SELECT compare(''all%'', verify => false);'

-- Through the parent and through a leaf
INSERT INTO t VALUES (2, 'a', 2), (12, 'b', 12);
INSERT INTO t_10 (id, k, v) VALUES (13, 'a', 13);
UPDATE t_10 SET v = -v WHERE id = 12;
:compare
-- A row that moves is a delete and an insert
UPDATE t SET id = 14 WHERE id = 2;
:compare
TABLE events;

-- New partitions: empty, full, and a full tree
CREATE TABLE t_20 PARTITION OF t FOR VALUES FROM (20) TO (30);
INSERT INTO t VALUES (20, 'c', 20);
CREATE TABLE t_30 (k text, id int NOT NULL, v int);
INSERT INTO t_30 VALUES ('a', 30, 300), ('c', 31, NULL);
ALTER TABLE t ATTACH PARTITION t_30 FOR VALUES FROM (30) TO (40);
CREATE TABLE t_40 (v int, id int NOT NULL, k text) PARTITION BY RANGE (id);
CREATE TABLE t_40_low PARTITION OF t_40 FOR VALUES FROM (40) TO (45);
INSERT INTO t_40 VALUES (400, 40, 'b');
ALTER TABLE t ATTACH PARTITION t_40 FOR VALUES FROM (40) TO (50);
:compare
CREATE TABLE t_40_high PARTITION OF t_40 FOR VALUES FROM (45) TO (50);
CREATE TABLE t_rest PARTITION OF t DEFAULT;
INSERT INTO t VALUES (45, 'a', 45), (99, 'z', 99);
DELETE FROM t_30 WHERE id = 31;
:compare
SELECT * FROM all_totals ORDER BY k;

-- Partitions that go, also with changes pending; a detached one is followed no more
BEGIN;
INSERT INTO t VALUES (32, 'a', 32);
ALTER TABLE t DETACH PARTITION t_30;
INSERT INTO t_30 VALUES ('a', 33, 33);
COMMIT;
:compare
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 't_30'::regclass;
ALTER TABLE t DETACH PARTITION t_10;
INSERT INTO t_10 (id, k, v) VALUES (15, 'a', 15);
:compare
ALTER TABLE t ATTACH PARTITION t_10 FOR VALUES FROM (10) TO (20);
TRUNCATE t_0;
:compare
DROP TABLE t_20;
:compare
DROP TABLE t_40;
:compare
SELECT * FROM all_totals ORDER BY k;

-- The same, undone
BEGIN;
ALTER TABLE t ATTACH PARTITION t_30 FOR VALUES FROM (30) TO (40);
DROP TABLE t_rest;
TRUNCATE t;
ROLLBACK;
INSERT INTO t VALUES (98, 'z', 98);
:compare

-- Partitions whose changes could be missed
ALTER TABLE t DETACH PARTITION t_rest;
ALTER TABLE t DETACH PARTITION t_0 CONCURRENTLY;
CREATE UNLOGGED TABLE t_60 PARTITION OF t FOR VALUES FROM (60) TO (70);
ALTER TABLE t_0 SET UNLOGGED;

-- None of this DDL is an event
TRUNCATE t;
:compare
TABLE events;

-- A source with no partition yet
CREATE TABLE bare (id int) PARTITION BY HASH (id);
CREATE STREAM all_of_bare AS SELECT count(*) FROM STREAMING bare;
CREATE TABLE bare_0 PARTITION OF bare FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO bare VALUES (1), (2);
CALL sync();
TABLE all_of_bare;

-- A partition that goes with its schema breaks the stream, which says so
CREATE SCHEMA annex;
ALTER TABLE bare_0 SET SCHEMA annex;
DROP SCHEMA annex CASCADE;
SELECT state FROM streamext.streams WHERE stream = 'all_of_bare'::regclass;
REFRESH STREAM all_of_bare;
TABLE all_of_bare;

\i :tests/sql/include/teardown.psql
