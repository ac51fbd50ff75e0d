-- earliest(x ORDER BY t) and latest(x ORDER BY t), in plain queries and in streams.
\set topic ordered_picks
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k int, at int, v numeric, word varchar, doc json);
INSERT INTO t (id, k, at, v) VALUES
    (1, 1, 1, NULL), (2, 1, 2, 30), (3, 1, 2, 10), (4, 1, 3, 60), (5, 1, 3, 50), (6, 1, 4, NULL),
    (7, 2, 1, NULL), (8, 3, NULL, 1), (9, 3, 1, 2);

-- Null values are skipped, ties go by the value, and a null key sorts as ORDER BY says
SELECT k, earliest(v ORDER BY at), latest(v ORDER BY at), latest(v ORDER BY at NULLS FIRST) AS known,
    earliest(v ORDER BY at DESC) AS newest, latest(v ORDER BY at) FILTER (WHERE v < 60) AS small
FROM t GROUP BY k ORDER BY k;
SELECT (SELECT latest(v ORDER BY at) FROM table(t) WHERE k = 1);
SELECT latest(v) FROM t;
CREATE VIEW unordered AS SELECT latest(v) FROM t;
CREATE STREAM s AS SELECT * FROM STREAMING INSERT unordered;
CREATE STREAM s AS SELECT latest(v, k ORDER BY at) FROM STREAMING t;

CREATE STREAM both_ends AS
SELECT k, earliest(v ORDER BY at), latest(v ORDER BY at), min(v), count(v) FROM STREAMING t GROUP BY k;
CREATE STREAM other_orders AS
SELECT latest(word ORDER BY at DESC NULLS LAST, k), earliest(doc ORDER BY word COLLATE "C", at),
    latest(id ORDER BY 100 / at) FILTER (WHERE at <> 0) AS guarded, latest(7 ORDER BY at) AS seven,
    percentile_disc(0.5) WITHIN GROUP (ORDER BY id), count(DISTINCT at)
FROM STREAMING t;
CREATE STREAM rolled_up AS
SELECT k, at % 2 AS odd, latest(v ORDER BY id) FROM STREAMING t GROUP BY ROLLUP (k, at % 2)
HAVING earliest(id ORDER BY v) > 2;
CREATE STREAM recomputed AS
SELECT k, latest(doc ORDER BY at), earliest(v ORDER BY word USING ~>~)
FROM STREAMING t GROUP BY k;

-- Candles of candles, whose rows are revised
CREATE STREAM minutes AS
SELECT k, at, earliest(v ORDER BY id) AS open, latest(v ORDER BY id) AS close
FROM STREAMING t GROUP BY k, at;
CREATE STREAM hours AS
SELECT k, at / 4 AS hour, earliest(open ORDER BY at) AS open, latest(close ORDER BY at) AS close
FROM STREAMING minutes GROUP BY 1, 2;

-- Over events a group keeps only its picks
CREATE STREAM events (LIKE t);
CREATE STREAM appended AS
SELECT k, earliest(word ORDER BY at), latest(v ORDER BY at), latest(doc ORDER BY at) AS doc,
    bit_or(id)
FROM STREAMING events GROUP BY k;
SELECT stream, count(*) FILTER (WHERE line LIKE '%values by their sort keys%') AS multisets
FROM unnest('{appended, both_ends, hours}'::text[]) stream,
    string_to_table(streamext.execute('EXPLAIN STREAM ' || stream), E'\n') line
GROUP BY stream ORDER BY stream;

CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql RETURN nullif(floor(random() * (n + 1)), n);
CREATE PROCEDURE churn(rounds int) LANGUAGE plpgsql AS $$
DECLARE
    difference text;
BEGIN
    PERFORM setseed(0.25);
    FOR round IN 1..rounds LOOP
        INSERT INTO t SELECT round * 100 + i, pick(4), pick(8), pick(5), 'w' || pick(5), to_json(pick(3))
        FROM generate_series(1, 15) i;
        INSERT INTO events SELECT * FROM t WHERE id > round * 100;
        UPDATE t SET at = (at + round) % 8, v = v + 1 WHERE (id + round) % 5 = 0;
        DELETE FROM t WHERE (id + round) % 7 = 0 OR (round % 4 = 0 AND k = round % 3);
        COMMIT;
        FOR difference IN
            SELECT d FROM streamext.streams, compare(stream::text, stream::text <> 'appended') d
            WHERE definition IS NOT NULL AND d <> '1 equal'
        LOOP
            RAISE WARNING 'round %: %', round, difference;
        END LOOP;
        COMMIT;
    END LOOP;
END $$;
CALL churn(10);

-- The same by standard SQL
SELECT differences('both_ends', $$
    SELECT k, (array_agg(v ORDER BY at, v) FILTER (WHERE v IS NOT NULL))[1],
        (array_agg(v ORDER BY at DESC, v DESC) FILTER (WHERE v IS NOT NULL))[1], min(v), count(v)
    FROM t GROUP BY k $$);
DELETE FROM t;
SELECT compare('%', false);

\i :tests/sql/include/teardown.psql
