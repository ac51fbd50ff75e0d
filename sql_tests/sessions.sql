-- session(): which rows carry the end, and what a change to a long session costs.
\set topic sessions
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- Seeded changes, with duplicates, shared times and rows without a time.
CREATE TABLE t (k int, v int, ts timestamptz);
CREATE PROCEDURE change(count int) LANGUAGE sql AS $$
    DELETE FROM t WHERE random() < count / 300.0;
    UPDATE t SET ts = ts + interval '3 s' WHERE random() < count / 600.0;
    INSERT INTO t
    SELECT k, v, ts
    FROM (SELECT nullif((random() * 2)::int, 2) AS k, (random() * 9)::int AS v,
            timestamptz '2026-01-01' + nullif((random() * 200)::int, 7) * interval '1 s' AS ts,
            1 + (random() < 0.1)::int AS copies
          FROM generate_series(1, count)) new_rows, generate_series(1, copies);
$$;
SELECT setseed(0.75);
CALL change(300);

SELECT count(streamext.execute(format('CREATE STREAM %s_%s AS %s', name, number, format(query, rule))))
FROM unnest(ARRAY['4s, 1d', '5s, 11s', '6s, 20s, v < 5, false, ''(]''', '6s, 20s, v < 7, v > 5, ''[)'''])
        WITH ORDINALITY AS rules (rule, number),
    (VALUES
        ('each', 'SELECT k, v, ts, window_start, window_end FROM session(t, ts, %s) PARTITION BY k'),
        ('start', 'SELECT k, v, ts, window_start FROM session(t, ts, %s) PARTITION BY k'),
        ('grouped', 'SELECT k, window_start, window_end, count(*), sum(v) FROM session(t, ts, %s)
            PARTITION BY k GROUP BY window_start, window_end HAVING window_end > max(ts)'),
        ('filtered', 'SELECT window_end, count(*) FROM session(t, ts, %s) WHERE v > 2
            GROUP BY window_end')) queries (name, query);

-- These do not rewrite the members when the end moves.
SELECT stream FROM streamext.streams
WHERE streamext.execute('EXPLAIN STREAM ' || stream) !~ 'the touched sessions' ORDER BY stream::text;

-- verify() runs the definition, in which window functions cut each partition from its start.
CREATE PROCEDURE rounds(INOUT wrong text[] DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
    size int;
BEGIN
    FOREACH size IN ARRAY '{1, 2, 4, 30, 2, 200, 1, 8}'::int[] LOOP
        CALL change(size);
        COMMIT;
        CALL sync();
        wrong := wrong || ARRAY(SELECT stream::text FROM streamext.streams
                                WHERE streamext.verify(stream) <> 0);
    END LOOP;
END $$;
CALL rounds();
SET client_min_messages = warning;
DROP TABLE t CASCADE;
RESET client_min_messages;

-- The aggregate sees an appended row, and the member that is no longer the last, but no others.
CREATE SEQUENCE seen;
CREATE FUNCTION counted(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN PERFORM nextval(''sessions.seen''); RETURN $1; END';
CREATE TABLE long AS
    SELECT 1 AS v, timestamptz '2026-01-01' + g * interval '1 s' AS ts FROM generate_series(0, 999) g;
CREATE STREAM visits AS
    SELECT window_end, sum(counted(v)) FROM session(long, ts, 1m, 1d) GROUP BY window_end;
ALTER SEQUENCE seen RESTART;
INSERT INTO long VALUES (1, '2026-01-01 00:17');
CALL sync();
SELECT * FROM visits;
SELECT last_value AS rows_seen FROM seen;

\i :tests/sql/include/teardown.psql
