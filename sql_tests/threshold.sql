-- Comparisons with uncorrelated subqueries revise only the rows that the subquery's value passes.
\set topic threshold
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE t (id int PRIMARY KEY, k int, v int, n numeric, s varchar(8), m mood, f float4);
CREATE TABLE u (k int, w bigint);
CREATE TABLE dial (x int, y bigint, s text, m mood, f float8);
CREATE INDEX ON t (k);
CREATE INDEX ON t (v);
CREATE INDEX ON u (k);
CREATE INDEX ON dial (x);
INSERT INTO dial VALUES (5, 12, 'c', 'fine', 1);

-- How many threshold stages each stream has.
CREATE FUNCTION thresholds(names text) RETURNS TABLE (stream text, stages bigint) LANGUAGE sql AS $$
    SELECT target::text, (SELECT count(*) FROM unnest(signature) line WHERE line LIKE 'threshold%')
    FROM streamext_internal.stream WHERE target::text LIKE names ORDER BY id
$$;

CREATE STREAM r_operators AS SELECT id, v < (SELECT x FROM STREAMING dial) AS lt,
    v <= (SELECT x FROM STREAMING dial) AS le, v = (SELECT x FROM STREAMING dial) AS eq,
    v <> (SELECT y FROM STREAMING dial) AS ne, (SELECT y FROM STREAMING dial) <= v AS ge,
    (SELECT y FROM STREAMING dial) < v AS gt FROM STREAMING t;
CREATE STREAM r_equal AS SELECT k FROM STREAMING t WHERE v = (SELECT x FROM STREAMING dial);
CREATE STREAM r_unequal AS SELECT k FROM STREAMING t WHERE v <> (SELECT x FROM STREAMING dial);
CREATE STREAM r_between AS SELECT count(*) FROM STREAMING t
    WHERE v BETWEEN (SELECT x FROM STREAMING dial) AND (SELECT y FROM STREAMING dial);
CREATE STREAM r_average AS SELECT id, n FROM STREAMING t
    WHERE n > (SELECT avg(n) FROM STREAMING t) AND k <> 1;
CREATE STREAM r_types AS SELECT id, s COLLATE "C" > (SELECT s FROM STREAMING dial) AS a,
    m >= (SELECT m FROM STREAMING dial) AS b, f < (SELECT f FROM STREAMING dial) AS c FROM STREAMING t;
CREATE STREAM r_or AS SELECT id FROM STREAMING t
    WHERE NOT (v > (SELECT x FROM STREAMING dial) OR k < (SELECT min(k) + 2 FROM STREAMING u));
CREATE STREAM r_having AS SELECT k, sum(v) FROM STREAMING t GROUP BY k
    HAVING sum(v) > (SELECT sum(v) / 8 FROM STREAMING t);
CREATE STREAM r_filter AS SELECT k, sum(v) FILTER (WHERE v > (SELECT x FROM STREAMING dial))
    FROM STREAMING t GROUP BY k;
CREATE STREAM r_join AS SELECT id, w FROM STREAMING t JOIN STREAMING u USING (k)
    WHERE v > (SELECT x FROM STREAMING dial) AND (w < (SELECT y FROM STREAMING dial) OR w IS NULL);
CREATE STREAM r_both_sides AS SELECT id, w FROM STREAMING t JOIN STREAMING u
    ON t.k = u.k AND v + w > (SELECT y FROM STREAMING dial);
CREATE STREAM r_outer AS SELECT id, w FROM STREAMING t LEFT JOIN STREAMING u
    ON t.k = u.k AND w > (SELECT x FROM STREAMING dial);
CREATE STREAM r_correlated AS SELECT k, (SELECT count(*) FROM STREAMING t
    WHERE t.k = u.k AND v < (SELECT x FROM STREAMING dial)) FROM STREAMING u;
CREATE STREAM r_key_is_subquery AS SELECT id FROM STREAMING t
    WHERE (SELECT max(w) FROM STREAMING u WHERE u.k = t.k) > (SELECT y FROM STREAMING dial);
CREATE STREAM r_not_exists AS SELECT id FROM STREAMING t WHERE v > (SELECT x FROM STREAMING dial)
    AND NOT EXISTS (SELECT FROM STREAMING u WHERE u.k = t.k);
CREATE STREAM r_any AS SELECT id FROM STREAMING t WHERE v > ANY (SELECT w FROM STREAMING u WHERE k < 2);
CREATE STREAM r_all AS SELECT id, v <= ALL (SELECT w FROM STREAMING u WHERE k < 2) FROM STREAMING t;

-- A join on an inequality needs no such stage. It reads the rows between the old and new value.
CREATE STREAM r_one_row AS SELECT id FROM STREAMING t JOIN STREAMING dial ON v <= x;
CREATE STREAM r_unread AS SELECT k, count(*) FROM STREAMING t JOIN STREAMING u USING (k)
    WHERE v > w GROUP BY k;
CREATE STREAM r_pairs AS SELECT a.k, count(*) FROM STREAMING t a JOIN STREAMING t b ON a.v < b.v GROUP BY 1;

-- v and x are often zero.
CREATE STREAM r_guarded_key AS SELECT id,
    CASE WHEN v <> 0 THEN 40 / v > (SELECT x FROM STREAMING dial) END AS a,
    v = 0 OR 40 / v > (SELECT y FROM STREAMING dial) AS b FROM STREAMING t;
CREATE STREAM r_guarded_by_where AS SELECT id, 40 / v > (SELECT x FROM STREAMING dial) AS a
    FROM STREAMING t WHERE v <> 0;
CREATE STREAM r_guarded_bound AS SELECT id, CASE WHEN (SELECT x FROM STREAMING dial) <> 0
    THEN v > 40 / (SELECT x FROM STREAMING dial) END AS a FROM STREAMING t;
CREATE STREAM r_guarding AS SELECT id FROM STREAMING t
    WHERE v > (SELECT abs(x) FROM STREAMING dial) AND 40 / v + 0 + 0 > 3;
SELECT * FROM thresholds('r\_%');

CREATE FUNCTION pick(bound int) RETURNS int LANGUAGE sql
    RETURN CASE WHEN random() > 0.15 THEN floor(random() * bound) END;
CREATE PROCEDURE change(rounds int) LANGUAGE plpgsql AS $$
DECLARE
    difference text;
BEGIN
    FOR round IN 1..rounds LOOP
        DELETE FROM t WHERE random() < CASE WHEN round % 7 = 0 THEN 1 ELSE 0.1 END;
        UPDATE t SET v = pick(16), k = pick(8) WHERE random() < 0.2;
        INSERT INTO t SELECT round * 100 + i, pick(8), pick(16), round(pick(9), pick(2)),
            chr(97 + pick(5)), (enum_range(NULL::mood))[pick(3) + 1], coalesce(pick(4), 'NaN'::float4)
        FROM generate_series(1, pick(20)) i;
        DELETE FROM u WHERE random() < 0.3;
        INSERT INTO u SELECT pick(8), pick(16) FROM generate_series(1, pick(6));
        DELETE FROM dial WHERE round % 3 <> 0;
        INSERT INTO dial SELECT pick(4) * 3, pick(16), chr(97 + pick(5)),
            (enum_range(NULL::mood))[pick(3) + 1], pick(4)
        WHERE round % 3 <> 0 AND round % 8 <> 0;
        COMMIT;
        FOR difference IN SELECT c FROM compare('r\_%', false) c WHERE c NOT LIKE '% equal' LOOP
            RAISE WARNING 'round %: %', round, difference;
        END LOOP;
        COMMIT;
    END LOOP;
END $$;
DO $$ BEGIN PERFORM setseed(0.15); END $$;
CALL change(16);
SELECT compare('r\_%');
DROP TABLE t, u, dial CASCADE;

-- A bound that fails stops the stream only while a row needs it.
CREATE TABLE t (id int, v int) USING heap;
CREATE TABLE dial (x int);
INSERT INTO dial VALUES (1), (2);
CREATE STREAM e_two_rows AS SELECT id FROM STREAMING t WHERE v > (SELECT x FROM STREAMING dial);
CREATE STREAM e_division AS SELECT id FROM STREAMING t WHERE v > 6 / (SELECT count(*) FROM STREAMING t);
INSERT INTO t VALUES (1, 7);
SELECT await_state('e_two_rows', 'failing');
DELETE FROM dial WHERE x = 2;
SELECT await_state('e_two_rows', 'running');
SELECT compare('e\_%');
BEGIN;
DELETE FROM t;
INSERT INTO dial VALUES (3);
COMMIT;
SELECT compare('e\_%');
DROP STREAM e_two_rows, e_division;

-- Several levels of blocks, with copies of rows. Only the rows that are passed are written.
DELETE FROM dial WHERE x = 3;
INSERT INTO t SELECT i % 2, i / 4 FROM generate_series(0, 99999) i;
CREATE STREAM l_count AS SELECT id, count(*), sum(v) FROM STREAMING t
    WHERE v >= (SELECT x FROM STREAMING dial) GROUP BY id;
CREATE STREAM l_equal AS SELECT id, v FROM STREAMING t WHERE v = (SELECT x FROM STREAMING dial);
UPDATE dial SET x = 20000;
SELECT compare('l\_%', false);
BEGIN;
DELETE FROM t WHERE v BETWEEN 150 AND 700;
UPDATE dial SET x = 160;
COMMIT;
SELECT compare('l\_%', false);
DROP STREAM l_count, l_equal;

-- When the one row of a joined table moves, only the rows that it passes are read.
CREATE INDEX ON t (v);
CREATE INDEX ON dial (x);
ANALYZE t, dial;
BEGIN;
CREATE STREAM l_joined AS SELECT count(*) FROM STREAMING t JOIN STREAMING dial ON v <= x;
SELECT seq_tup_read + idx_tup_fetch AS before FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass \gset
UPDATE dial SET x = 702;
CALL sync('l_joined');
SELECT seq_tup_read + idx_tup_fetch - :before < 20 AS reads_few, (TABLE l_joined)
FROM pg_stat_xact_user_tables WHERE relid = 't'::regclass;
ROLLBACK;

-- A lookup and a volatile call keep their values when a flag of their row changes.
TRUNCATE t;
CREATE TABLE label (id int, name text);
INSERT INTO label VALUES (1, 'first');
INSERT INTO t VALUES (1, 100);
CREATE STREAM kept AS SELECT name, random() AS chance, v > (SELECT x FROM STREAMING dial) AS is_above
    FROM STREAMING t JOIN label USING (id);
SELECT chance FROM kept \gset
UPDATE label SET name = 'second';
UPDATE dial SET x = 0;
CALL sync();
SELECT name, chance = :chance AS is_same, is_above FROM kept;

\i :tests/sql/include/teardown.psql
