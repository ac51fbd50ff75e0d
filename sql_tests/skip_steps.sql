-- on_error = 'skip': the steps in which a fill or a batch is applied leave no trace.
\set topic skip_steps
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

CREATE FUNCTION at(seconds float8) RETURNS timestamptz IMMUTABLE LANGUAGE sql
    RETURN to_timestamp(1577836800 + seconds);
CREATE FUNCTION seconds(moment timestamptz) RETURNS float8 IMMUTABLE LANGUAGE sql
    RETURN extract(epoch FROM moment - '2020-01-01 00:00+00');
CREATE VIEW rejections AS
    SELECT stream::text, data ->> 'k' AS k, data ->> 'v' AS v, message
    FROM streamext.rejected_rows ORDER BY 1, 2, 3;

-- A REFRESH that rejects a window's row, a session or a row against a constraint writes only what
-- has changed.  So the streams below count the new window of "d", and no other a second time.
CREATE TABLE ev (k text, v int, ts timestamptz, note text);
INSERT INTO ev VALUES ('a', 1, at(1)), ('b', 20, at(2)), ('c', 2, at(3)), ('a', 5, at(31));
INSERT INTO ev VALUES ('z', 1, at(100), noise(1, 20000));
CREATE STREAM windows AS
    SELECT k, seconds(window_start) AS s, 100 / sum(10 / v) AS ratio, md5(max(note)) AS note
    FROM tumble(STREAMING INSERT ev, ts, 10s) GROUP BY window_start, k
    EMIT AFTER WINDOW CLOSE WITH DELAY 0s WITH (on_error = 'skip', keep_changes = '1 h');
CREATE STREAM visits AS
    SELECT k, seconds(window_start) AS s, 100 / sum(10 / v) AS ratio, md5(max(note)) AS note
    FROM session(STREAMING INSERT ev, ts, 10s) PARTITION BY k GROUP BY window_start
    EMIT AFTER WINDOW CLOSE WITH DELAY 0s WITH (on_error = 'skip');
CREATE STREAM window_counts AS SELECT k, count(*) FROM STREAMING INSERT windows GROUP BY k;
CREATE STREAM visit_counts AS SELECT k, count(*) FROM STREAMING INSERT visits GROUP BY k;
ALTER TABLE windows ADD CHECK (k <> 'f');
INSERT INTO ev VALUES ('d', 1, at(50)), ('e', 0, at(50)), ('f', 1, at(50));
CALL sync();
REFRESH STREAM windows FORCE;
REFRESH STREAM visits FORCE;
CALL sync();
TABLE window_counts ORDER BY k;
TABLE visit_counts ORDER BY k;
TABLE rejections;
SELECT streamext.last_batch('windows');

-- The state is that which the steps have left: the open window of "z" goes on.
INSERT INTO ev VALUES ('z', 1, at(101)), ('y', 1, at(200));
CALL sync();
SELECT k, s, ratio, note = md5(noise(1, 20000)) AS has_note FROM windows ORDER BY 1, 2;
SELECT k, s, ratio, note = md5(noise(1, 20000)) AS has_note FROM visits ORDER BY 1, 2;
DROP STREAM window_counts, visit_counts, windows, visits;
TRUNCATE ev;

-- In one batch, the bad sessions of "a" and "b" close, and then events come from behind the
-- watermark.  Those at 5 and 60 are late.  Those at 95 and then 88 make a session that is open.
CREATE STREAM visits AS
    SELECT k, seconds(window_start) AS s, sum(100 / v)
    FROM session(STREAMING INSERT ev, ts, 10s) PARTITION BY k GROUP BY window_start
    EMIT AFTER WINDOW CLOSE WITH DELAY 0s WITH (on_error = 'skip');
ALTER STREAM visits PAUSE;
INSERT INTO ev VALUES ('a', 0, at(1)), ('b', 0, at(1)), ('b', 1, at(30)), ('z', 1, at(100));
INSERT INTO ev VALUES ('a', 2, at(5)), ('b', 4, at(95)), ('b', 5, at(88)), ('b', 10, at(60));
ALTER STREAM visits RESUME;
CALL sync();
INSERT INTO ev VALUES ('z', 1, at(200));
CALL sync();
TABLE visits ORDER BY 1, 2;
TABLE rejections;
SELECT rows_too_old FROM streamext.stat_streams WHERE stream = 'visits'::regclass;
DROP STREAM visits;

-- What a trigger writes to a self-joined source during a fill belongs to the next batch.  Here it
-- writes a bad row, which must not get the good row 4 rejected.
CREATE TABLE t (id int PRIMARY KEY, k int, v int);
CREATE INDEX ON t (k);
CREATE FUNCTION write_back() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO skip_steps.t SELECT 100, max(k), TG_ARGV[0]::int FROM skip_steps.t
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE STREAM pairs AS (
    SELECT a.id AS a, b.id AS b, 100 / b.v AS ratio FROM STREAMING t a JOIN STREAMING t b USING (k)
) WITH (on_error = 'skip');
CREATE TRIGGER write_back AFTER INSERT ON pairs FOR EACH ROW EXECUTE FUNCTION write_back(0);
BEGIN;
INSERT INTO t VALUES (1, 1, 1), (2, 2, 0), (3, 3, 1), (4, 4, 1);
REFRESH STREAM pairs;
COMMIT;
CALL sync();
CALL sync();
TABLE pairs ORDER BY 1, 2;
SELECT data ->> 'id' AS id FROM streamext.rejected_rows ORDER BY 1;
DROP STREAM pairs;
TRUNCATE t;

-- A function that fails at every fifth call of this session makes the steps themselves count.
-- The trigger's row is then joined once, and a row that stays is not inserted again.
CREATE SEQUENCE calls;
SELECT pg_backend_pid() AS pid \gset
CREATE FUNCTION moody() RETURNS int LANGUAGE sql RETURN
    CASE WHEN pg_backend_pid() = :pid THEN sign(nextval('calls') % 5) ELSE 1 END;
CREATE STREAM pairs AS (
    SELECT a.id AS a, b.id AS b, 1 / moody() AS one FROM STREAMING t a JOIN STREAMING t b USING (k)
) WITH (on_error = 'skip');
CREATE TRIGGER write_back AFTER INSERT ON pairs FOR EACH ROW EXECUTE FUNCTION write_back(1);
CREATE VIEW accepted AS
    SELECT * FROM t WHERE id NOT IN (SELECT (data ->> 'id')::int FROM streamext.rejected_rows);
BEGIN;
INSERT INTO t SELECT i, i, 1 FROM generate_series(1, 8) i;
REFRESH STREAM pairs;
COMMIT;
CALL sync();
SELECT differences('pairs', 'SELECT a.id, b.id, 1 FROM accepted a JOIN accepted b USING (k)');
SELECT count(*) AS with_written_row FROM pairs WHERE 100 IN (a, b);
SET client_min_messages = error;
CREATE STREAM pair_counts AS SELECT a, b, count(*) FROM STREAMING INSERT pairs GROUP BY a, b;
REFRESH STREAM pairs;
CALL sync();
SELECT differences('pairs', 'SELECT a.id, b.id, 1 FROM accepted a JOIN accepted b USING (k)');
SELECT max(count) FROM pair_counts;
DROP STREAM pair_counts, pairs;

TABLE footprint;
\i :tests/sql/include/teardown.psql
