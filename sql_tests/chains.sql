-- Streams on streams.
\set topic chains
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE t (id int PRIMARY KEY, k int, v int);
INSERT INTO t VALUES (1, 1, 10), (2, 1, -20), (3, 2, 30);

-- A chain, and a diamond on its second link
CREATE STREAM cleaned AS SELECT id, k, v FROM STREAMING t WHERE v IS NOT NULL;
CREATE STREAM gains AS SELECT k, sum(v) AS gain FROM STREAMING cleaned WHERE v > 0 GROUP BY k;
CREATE STREAM losses AS SELECT k, min(v) AS loss FROM STREAMING cleaned WHERE v < 0 GROUP BY k;
CREATE STREAM balance AS SELECT k, gain + loss AS net FROM STREAMING gains JOIN STREAMING losses USING (k);
CREATE STREAM overall AS SELECT count(*), sum(net) FROM STREAMING balance;
-- A table joined to a stream of itself
CREATE INDEX ON t (k);
CREATE STREAM shares AS SELECT id, 100 * v / gain AS percent FROM STREAMING t JOIN STREAMING gains USING (k);
TABLE overall;

-- Waiting for the last stream is enough
INSERT INTO t VALUES (4, 2, -5), (5, 2, 1);
CALL sync('overall');
TABLE overall;
UPDATE t SET v = -v;
SELECT compare();
DELETE FROM t WHERE id IN (2, 3);
SELECT compare();

-- Below a paused stream the others wait; above and beside it they go on
CREATE VIEW states AS SELECT stream, state FROM streamext.streams ORDER BY stream::text;
ALTER STREAM losses PAUSE;
INSERT INTO t VALUES (6, 1, 60), (7, 2, -70);
CALL sync();
TABLE states;
SELECT compare('shares');
TABLE overall;
SELECT outcome($$CALL sync('overall')$$);
ALTER STREAM losses RESUME;
SELECT compare();
TABLE overall;

-- A stream made below one that has a backlog gets that backlog once
ALTER STREAM cleaned PAUSE;
INSERT INTO t VALUES (8, 1, 80);
CREATE STREAM latecomer AS SELECT count(*) FROM STREAMING cleaned;
TABLE latecomer;
ALTER STREAM cleaned RESUME;
SELECT compare();

-- Of a REFRESH, the streams below see the difference only
CREATE STREAM arrivals AS (SELECT id FROM STREAMING INSERT cleaned WITH NO DATA);
ALTER STREAM cleaned PAUSE;
INSERT INTO t VALUES (9, 2, 90);
REFRESH STREAM cleaned;
ALTER STREAM cleaned RESUME;
CALL sync();
TABLE arrivals;
DROP STREAM arrivals;
REFRESH STREAM gains;
TRUNCATE t;
SELECT compare();

-- A stream that feeds others goes only with them
DROP STREAM losses;
DROP STREAM losses CASCADE;
INSERT INTO t VALUES (1, 1, 1);
SELECT compare();
TABLE states;

-- A long chain, made in one transaction
DO $$
BEGIN
    PERFORM streamext.execute('CREATE STREAM link_0 AS SELECT v FROM STREAMING t');
    FOR n IN 1..30 LOOP
        PERFORM streamext.execute(
            format('CREATE STREAM link_%s AS SELECT v + 1 AS v FROM STREAMING link_%s', n, n - 1));
    END LOOP;
END $$;
UPDATE t SET v = 100;
CALL sync('link_30');
TABLE link_30;

\i :tests/sql/include/teardown.psql
