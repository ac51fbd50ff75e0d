-- Batches far larger than work_mem.
\set topic spill
\getenv tests PG_ABS_SRCDIR

-- A worker reads a database's settings when it connects, so this needs a database of its own
\set home :DBNAME
CREATE DATABASE regress_spill;
ALTER DATABASE regress_spill SET work_mem = '64kB';
\connect regress_spill
\i :tests/sql/include/setup.psql

CREATE TABLE a (id int PRIMARY KEY, k int, v numeric, body text);
CREATE TABLE b (k int, w int);
CREATE INDEX ON a (k);
CREATE INDEX ON b (k);
CREATE TABLE labels (k int PRIMARY KEY, label text);
INSERT INTO labels SELECT i, 'label ' || i % 3000 FROM generate_series(0, 4999) i;
CREATE PROCEDURE load(first int, last int) LANGUAGE sql AS $$
    INSERT INTO a SELECT i, i % 5000, i % 77 / 4.0, md5((i % 7000)::text)
    FROM generate_series(first, last) i;
    INSERT INTO b SELECT i % 6000, i % 3 FROM generate_series(first, last, 2) i;
$$;
CALL load(1, 6000);

CREATE STREAM memory AS SELECT DISTINCT current_setting('work_mem') FROM STREAMING INSERT b;
CREATE STREAM keyed AS SELECT id, v, body FROM STREAMING a;
CREATE STREAM bag AS SELECT body FROM STREAMING a;
CREATE STREAM few_rows AS SELECT w FROM STREAMING b;
CREATE STREAM many_groups AS
SELECT k, count(*), sum(v), avg(v), min(body), max(id) FROM STREAMING a GROUP BY k;
CREATE STREAM ranked_groups AS
SELECT k % 900 AS k, count(DISTINCT body), sum(DISTINCT v::int) FILTER (WHERE id % 2 = 0),
    avg(DISTINCT v::int), percentile_disc(0.5) WITHIN GROUP (ORDER BY id)
FROM STREAMING a GROUP BY 1;
CREATE STREAM one_group AS SELECT count(*), sum(v), min(body), max(id) FROM STREAMING a;
CREATE STREAM joined AS SELECT id, w FROM STREAMING a JOIN STREAMING b USING (k);
CREATE STREAM self_joined AS SELECT id, x.v, y.body, z.k
FROM STREAMING a x JOIN STREAMING a y USING (id) JOIN STREAMING a z USING (id);
CREATE STREAM below AS SELECT count, sum(sum) FROM STREAMING many_groups GROUP BY count;
CREATE STREAM looked_up AS
SELECT label, count(*) FROM STREAMING a JOIN labels USING (k) GROUP BY label;
CREATE STREAM looked_up_bag AS SELECT w, label FROM STREAMING b LEFT JOIN labels USING (k);
CREATE STREAM parted AS (SELECT k, v FROM STREAMING a)
PARTITION BY RANGE (k) (START (0) END (1000) EVERY (500));
-- This one gets its rows through consolidation, since some that come and go divide by zero
CREATE STREAM ratios AS SELECT id, 1 / (v + 1) AS ratio FROM STREAMING a;
\set compare 'SELECT compare(verify => false);'

CALL load(6001, 15000);
CALL sync();
TABLE memory;
DROP STREAM memory;
:compare
BEGIN;
UPDATE a SET v = -1 WHERE id % 2 = 0;
UPDATE a SET v = id % 13, k = (k + 1) % 5000, body = md5(body) WHERE id % 2 = 0;
DELETE FROM a WHERE id % 5 = 0;
UPDATE b SET w = w + 1 WHERE k % 3 = 0;
CALL load(15001, 18000);
COMMIT;
:compare
SELECT streamext.verify('keyed') AS keyed, streamext.verify('many_groups') AS many_groups;
ALTER STREAM bag PAUSE;
DELETE FROM a WHERE id % 3 = 0;
REFRESH STREAM bag;
ALTER STREAM bag RESUME;
:compare
TRUNCATE a, b;
:compare

\connect :home
DROP DATABASE regress_spill;
