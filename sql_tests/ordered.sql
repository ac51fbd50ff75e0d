-- Top-N, lag, lead and short frames, which work on a change's neighbours.
\set topic ordered
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE scores (id int PRIMARY KEY, points int);
INSERT INTO scores VALUES (1, 30), (2, 20), (3, 20), (4, 10);
CREATE STREAM podium AS SELECT id, points FROM STREAMING scores ORDER BY points DESC, id LIMIT 2;
CREATE STREAM any_two AS SELECT points FROM STREAMING scores ORDER BY points DESC LIMIT 2;
CREATE STREAM tied AS
    SELECT id FROM STREAMING scores ORDER BY points DESC FETCH FIRST 2 ROWS WITH TIES;
SELECT array_agg(id ORDER BY id) FROM tied;

-- A member of the top two goes, and the next moves up.
DELETE FROM scores WHERE id = 1;
CALL sync();
SELECT * FROM podium ORDER BY id;
SELECT compare();
DROP STREAM podium, any_two, tied;

-- Of events, only the winners are kept.
CREATE STREAM record AS SELECT points FROM STREAMING INSERT scores ORDER BY points DESC LIMIT 2;
INSERT INTO scores SELECT g, g FROM generate_series(100, 200) g;
DELETE FROM scores;
CALL sync();
INSERT INTO scores VALUES (1, 150), (2, 300);
CALL sync();
SELECT * FROM record ORDER BY 1;
SELECT format('streamext_internal.state_%s_1', id) AS state FROM streamext_internal.stream \gset
SELECT block::text ~ '300' AS has_winner, block::text ~ '150|199' AS has_loser FROM :state;
DROP STREAM record;

-- Seeded changes, with NULLs, duplicates, equal values that differ, and keys too wide for a btree.
CREATE TABLE t (p text, a int, s text, n numeric, v int);
CREATE FUNCTION maybe(value anyelement) RETURNS anyelement LANGUAGE sql
    AS 'SELECT CASE WHEN random() < 0.85 THEN value END';
CREATE FUNCTION word() RETURNS text LANGUAGE sql
    RETURN CASE WHEN random() < 0.01 THEN noise((random() * 9)::int, 4000)
        ELSE (ARRAY['a', 'B', 'b', 'C', '9'])[1 + floor(random() * 5)] END;
CREATE PROCEDURE change(count int) LANGUAGE sql AS $$
    DELETE FROM t WHERE random() < count / 300.0;
    UPDATE t SET a = maybe((random() * 9)::int), s = maybe(word()) WHERE random() < count / 300.0;
    INSERT INTO t
    SELECT p, a, s, n, v
    FROM (SELECT maybe(word()) AS p, maybe((random() * 9)::int) AS a, maybe(word()) AS s,
            maybe(round((random() * 4)::int::numeric, (random() * 2)::int)) AS n,
            (random() * 3)::int AS v, 1 + (random() < 0.1)::int AS copies
          FROM generate_series(1, count)) new_rows, generate_series(1, copies);
$$;
SELECT setseed(0.25);
CALL change(300);

-- Not every server has ICU.
DO $$ BEGIN
    EXECUTE format('CREATE COLLATION linguistic FROM %s',
                   coalesce(to_regcollation('"und-x-icu"'), '"C"'));
END $$;
SELECT count(streamext.execute(format('CREATE STREAM s%s AS %s', number, query))) FROM unnest(ARRAY[
    'SELECT a, v, lag(v) OVER w, lead(v, 2, -1) OVER w FROM STREAMING t
     WINDOW w AS (PARTITION BY p ORDER BY a, v)',
    'SELECT a, s, v, lag(v, 3) OVER (PARTITION BY p ORDER BY s DESC, a NULLS FIRST, v DESC NULLS LAST)
     FROM STREAMING t',
    'SELECT a, v, lead(a, -2) OVER (ORDER BY a DESC, v) FROM STREAMING t',
    'SELECT a, v, sum(v) OVER w, first_value(a) OVER w FROM STREAMING t
     WINDOW w AS (PARTITION BY n ORDER BY a, v ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW)',
    'SELECT a, avg(a) OVER (ORDER BY a ROWS BETWEEN 2 FOLLOWING AND 4 FOLLOWING) FROM STREAMING t',
    'SELECT s, a FROM STREAMING t ORDER BY s DESC NULLS LAST, a LIMIT 40 OFFSET 5',
    'SELECT s FROM STREAMING t ORDER BY s COLLATE linguistic LIMIT 100',
    'SELECT DISTINCT ON (p) p, s, a FROM STREAMING t ORDER BY p, s, a DESC',
    'SELECT * FROM (SELECT p, a, row_number() OVER (PARTITION BY p ORDER BY a) FROM STREAMING t) r
     WHERE 4 > row_number',
    'SELECT * FROM (SELECT n, v, rank() OVER w, dense_rank() OVER w FROM STREAMING t
     WINDOW w AS (PARTITION BY a ORDER BY n DESC)) r WHERE rank <= 7',
    'SELECT * FROM (SELECT s, a, dense_rank() OVER (PARTITION BY a ORDER BY s) FROM STREAMING t) r
     WHERE dense_rank = 2'
]) WITH ORDINALITY AS queries (query, number);

SELECT count(*) AS ordered FROM streamext.streams
WHERE streamext.execute('EXPLAIN STREAM ' || stream) ~ 'its neighbours';

CREATE PROCEDURE rounds(INOUT results text[] DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
    size int;
BEGIN
    FOREACH size IN ARRAY '{1, 1, 2, 3, 5, 8, 1, 30, 2, 2, 100, 4, 4, 300, 1, 10}'::int[] LOOP
        CALL change(size);
        COMMIT;
        results := ARRAY(SELECT unnest(results) UNION SELECT compare());
    END LOOP;
END $$;
CALL rounds();

-- A window that drops rows does so after the others have seen them.
CREATE STREAM both_kinds AS
    SELECT * FROM (SELECT a, row_number() OVER (ORDER BY a), count(*) OVER (PARTITION BY a)
                   FROM STREAMING t) r
    WHERE row_number <= 3;
DELETE FROM t WHERE a = 0 AND v > 0;
SELECT compare();

\i :tests/sql/include/teardown.psql
