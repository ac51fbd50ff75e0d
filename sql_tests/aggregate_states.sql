-- Aggregates with DISTINCT, percentiles, and aggregates that keep their transition states.
\set topic aggregate_states
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;

-- A stream's stages, and the purposes of its state tables.
CREATE FUNCTION kept(wanted regclass) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(coalesce(substring(line, '^table \d+, ([a-z ]+)'), split_part(line, ' ', 1)),
                          ', ' ORDER BY n)
        FROM streamext_internal.stream, unnest(signature) WITH ORDINALITY l (line, n)
        WHERE target = wanted AND line !~ '^(target|select)');

CREATE TABLE t (id serial PRIMARY KEY, k int, v int, n numeric, word text, took interval);
CREATE FUNCTION draw(limit_ int) RETURNS int LANGUAGE sql RETURN nullif(floor(random() * limit_), 1);
CREATE PROCEDURE add_rows(count int) LANGUAGE sql AS $$
    INSERT INTO t (k, v, n, word, took)
    SELECT draw(5), draw(40), round(draw(9), draw(4)), noise(draw(9), 3 + 3000 * (draw(30) / 29)),
        draw(50) * interval '1 day 7 h 3 s'
    FROM generate_series(1, count);
$$;
SELECT FROM setseed(0.5);
CALL add_rows(30);

/*
 * DISTINCT and percentiles, over rows that come and go
 */
CREATE STREAM rows_distinct AS
    SELECT k, count(DISTINCT v) AS a, sum(DISTINCT v) FILTER (WHERE id % 3 = 0) AS b,
        avg(DISTINCT v) FILTER (WHERE word < '8') AS c, count(v) AS d, max(DISTINCT v) AS e,
        count(DISTINCT word) AS f, trim_scale(sum(DISTINCT n)) AS g
    FROM STREAMING t GROUP BY k;
-- The value is evaluated only where a filter holds.
CREATE STREAM rows_guarded AS
    SELECT count(DISTINCT 60 / v) FILTER (WHERE v > 0), sum(DISTINCT 60 / v) FILTER (WHERE v > 9)
    FROM STREAMING t;
CREATE STREAM rows_pairs AS SELECT count(DISTINCT (k, v)), sum(DISTINCT v) FROM STREAMING t;
CREATE FUNCTION share(parts int DEFAULT 3) RETURNS float8 IMMUTABLE LANGUAGE sql RETURN 1.0 / parts;
CREATE STREAM rows_percentiles AS
    SELECT k, percentile_cont(0.5) WITHIN GROUP (ORDER BY v) AS a,
        percentile_cont(share()) WITHIN GROUP (ORDER BY v DESC) AS b,
        percentile_cont('{0, 0.37, NULL, 1}'::float8[]) WITHIN GROUP (ORDER BY took) AS c,
        percentile_disc('{{0, 0.1}, {1, 0.5}}'::float8[]) WITHIN GROUP (ORDER BY word DESC) AS d,
        percentile_disc(0.7) WITHIN GROUP (ORDER BY v) FILTER (WHERE v > 35) AS e,
        percentile_disc('{}'::float8[]) WITHIN GROUP (ORDER BY word) AS f, min(word)
    FROM STREAMING t GROUP BY ROLLUP (k);
-- A fraction that depends on the group, or is null, is left to PostgreSQL.
CREATE STREAM rows_own_fraction AS
    SELECT k, percentile_disc(k / 5.0) WITHIN GROUP (ORDER BY v) FROM STREAMING t GROUP BY k;
CREATE STREAM rows_outer_fraction AS
    SELECT k, (SELECT percentile_disc(g.k / 5.0) WITHIN GROUP (ORDER BY v) FROM STREAMING t)
    FROM (SELECT DISTINCT k FROM STREAMING t) g;
CREATE STREAM rows_no_fraction AS
    SELECT percentile_disc(NULL::float8) WITHIN GROUP (ORDER BY v) FROM STREAMING t;
SELECT outcome('CREATE STREAM beyond AS SELECT percentile_cont(1.5) WITHIN GROUP (ORDER BY v) FROM STREAMING t');
SELECT stream, kept(stream) FROM streamext.streams WHERE stream <> 'rows_outer_fraction'::regclass
ORDER BY stream::text \g (format=unaligned)

SELECT compare();
CALL add_rows(900);
SELECT compare();
UPDATE t SET v = draw(40), k = draw(5) WHERE id % 4 = 0;
DELETE FROM t WHERE k = 2 OR v % 7 = 3;
SELECT compare();
DELETE FROM t WHERE id % 50 <> 0;
CALL add_rows(2);
SELECT compare();
DELETE FROM t;
SELECT compare();

-- Enough groups for rows to be queued, and enough values for a set to be applied in parts.
CREATE TABLE many AS SELECT i, 'key ' || i % 3001 AS key, round(i % 7001 / 10.0, i % 3 + 1) AS n
FROM generate_series(1, 20000) i;
CREATE STREAM many_groups AS
    SELECT key, count(DISTINCT n) AS a, sum(DISTINCT i) FILTER (WHERE i % 3 = 0) AS b,
        avg(DISTINCT i) AS c, max(i)
    FROM STREAMING many GROUP BY key;
UPDATE many SET i = i + 1, n = n + i % 2 WHERE i % 3 > 0;
SELECT compare('many%');
DROP STREAM many_groups;

-- A sum shows a spelling that some row has.
CREATE STREAM spelled AS SELECT sum(DISTINCT n), count(DISTINCT n) FROM STREAMING t;
INSERT INTO t (n) VALUES (1.0), (1.00), (1.000);
CALL sync('spelled');
DELETE FROM t WHERE scale(n) <> 2;
CALL sync('spelled');
TABLE spelled;
UPDATE t SET n = 1;
CALL sync('spelled');
TABLE spelled;
DROP STREAM spelled, rows_distinct, rows_guarded, rows_pairs, rows_percentiles, rows_own_fraction,
    rows_outer_fraction, rows_no_fraction;
DELETE FROM t;

/*
 * Any aggregate, over events
 */
-- Strict and without an initial condition. Once its state is null, it stays so.
CREATE FUNCTION add_below_500(int, int) RETURNS int STRICT LANGUAGE sql
RETURN CASE WHEN $1 + $2 < 500 THEN $1 + $2 END;
CREATE AGGREGATE small_sum(int) (sfunc = add_below_500, stype = int);
-- Not strict, so it sees nulls, and with a result for no rows.
CREATE FUNCTION note_null(int[], anyelement) RETURNS int[] LANGUAGE plpgsql AS
    'BEGIN $1[1 + ($2 IS NULL)::int] := $1[1 + ($2 IS NULL)::int] + 1; RETURN $1; END';
CREATE FUNCTION name_counts(int[], anyelement) RETURNS text LANGUAGE sql AS
    'SELECT format(''%s of %s'', $1, pg_typeof($2))';
CREATE AGGREGATE null_counts(anyelement)
    (sfunc = note_null, stype = int[], initcond = '{0, 0}', finalfunc = name_counts, finalfunc_extra);
-- Its state is an expanded array.
CREATE FUNCTION sorted(anycompatiblearray) RETURNS anycompatiblearray LANGUAGE sql AS
    'SELECT array_agg(e ORDER BY e) FROM unnest($1) e';
CREATE AGGREGATE gather(anycompatible) (sfunc = array_append, stype = anycompatiblearray, finalfunc = sorted);
CREATE AGGREGATE tally(*) (sfunc = int8inc, stype = int8, initcond = 0);
-- Its state is internal, as an extension's would be.
CREATE FUNCTION pack(internal) RETURNS bytea STRICT LANGUAGE internal AS 'numeric_avg_serialize';
CREATE FUNCTION unpack(bytea, internal) RETURNS internal STRICT LANGUAGE internal AS 'numeric_avg_deserialize';
CREATE AGGREGATE mean(numeric) (sfunc = numeric_avg_accum, stype = internal, finalfunc = numeric_avg,
    combinefunc = numeric_avg_combine, serialfunc = pack, deserialfunc = unpack);
CREATE AGGREGATE unserialized_mean(numeric) (sfunc = numeric_avg_accum, stype = internal, finalfunc = numeric_avg);

CREATE TABLE u (k int, w int);
CREATE INDEX ON t (k);
CREATE INDEX ON u (k);
CREATE STREAM own AS
    SELECT k, small_sum(v), null_counts(word), gather(v) FILTER (WHERE v > 30), tally(*), mean(n),
        mean(v) FILTER (WHERE id > 1000) AS late_mean
    FROM STREAMING INSERT t GROUP BY ROLLUP (k);
CREATE STREAM mixed AS
    SELECT k, round(regr_slope(v, id)::numeric, 6) AS slope, bit_xor(v), min(word), sum(v),
        count(DISTINCT v), percentile_disc(0.5) WITHIN GROUP (ORDER BY v)
    FROM STREAMING INSERT t GROUP BY k;
CREATE STREAM growing_sets AS
    SELECT k, count(DISTINCT v) FILTER (WHERE id % 2 = 0), sum(DISTINCT v) FILTER (WHERE id % 3 = 0)
    FROM STREAMING INSERT t GROUP BY k;
CREATE STREAM joined AS
    SELECT w, tally(*), mean(v) FROM STREAMING INSERT t JOIN STREAMING INSERT u USING (k) GROUP BY w;
CREATE STREAM over_distinct AS
    SELECT k, tally(*), max(v) FROM (SELECT DISTINCT k, v FROM STREAMING INSERT t) d GROUP BY k;
CREATE STREAM ordered AS SELECT k, gather(v ORDER BY id) FROM STREAMING INSERT t GROUP BY k;
CREATE STREAM unserialized AS SELECT k, unserialized_mean(n) FROM STREAMING INSERT t GROUP BY k;
CREATE STREAM revised AS SELECT k, tally(*) FROM STREAMING t GROUP BY k;
SELECT stream, kept(stream) FROM streamext.streams ORDER BY stream::text \g (format=unaligned)

CREATE FUNCTION compare_events() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT differences(stream, regexp_replace(definition, 'STREAMING (INSERT )?', '', 'g'))
    FROM streamext.streams
$$;
SELECT compare_events();
TABLE own;
INSERT INTO t (k) VALUES (0);
SELECT compare_events();
BEGIN;
CALL add_rows(20);
INSERT INTO u VALUES (0, 1), (0, 1), (2, 1), (3, 2);
COMMIT;
SELECT compare_events();
CALL add_rows(300);
SELECT compare_events();
BEGIN;
CALL add_rows(3);
INSERT INTO u VALUES (0, 3), (4, 1);
COMMIT;
SELECT compare_events();

-- Beside latest(), and with a fill.
CREATE STREAM newest AS SELECT latest(id), tally(*) FROM STREAMING INSERT t;
CALL add_rows(1);
CALL sync('newest');
SELECT kept('newest'), (latest, tally) = (SELECT max(id), count(*) FROM t) AS is_right FROM newest;

-- Other functions could not go on from the stored states.
SELECT outcome('CREATE OR REPLACE FUNCTION add_below_500(int, int) RETURNS int LANGUAGE sql RETURN 0');
SELECT outcome($$CREATE OR REPLACE FUNCTION unpack(bytea, internal) RETURNS internal STRICT
                 LANGUAGE internal AS 'numeric_deserialize'$$);

-- The owner needs the privilege to call the aggregate.
CREATE ROLE regress_aggregator;
GRANT CREATE ON SCHEMA aggregate_states TO regress_aggregator;
ALTER TABLE u OWNER TO regress_aggregator;
REVOKE EXECUTE ON FUNCTION small_sum(int) FROM PUBLIC;
SET ROLE regress_aggregator;
SELECT outcome('CREATE STREAM forbidden AS SELECT small_sum(w) FROM STREAMING INSERT u');
RESET ROLE;

\i :tests/sql/include/teardown.psql
DROP ROLE regress_aggregator;
