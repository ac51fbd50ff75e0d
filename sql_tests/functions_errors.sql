-- Streaming functions with wrong arguments, or where they have no meaning.
\set topic functions_errors
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;
CREATE TABLE ev (k text, v int, ts timestamptz, day date);
CREATE TABLE r (LIKE ev);

-- Durations and times
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, 0s);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, -5s);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, 5);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, 5S);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, v * 1s);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, NULL);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, 1M + 1d);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, 999999y);
CREATE STREAM s AS SELECT k FROM tumble(ev, v, 5s);
CREATE STREAM s AS SELECT k FROM tumble(ev, nothing, 5s);
CREATE STREAM s AS SELECT k FROM tumble(ev, day, 5s);
CREATE STREAM s AS SELECT k FROM hop(ev, ts, 6s, 5s);
CREATE STREAM s AS SELECT k FROM hop(ev, ts, 0s, 5s);
CREATE STREAM s AS SELECT k FROM hop(ev, ts, 1s, 10001s);
CREATE STREAM s AS SELECT k FROM session(ev, k, 5s);
CREATE STREAM s AS SELECT k FROM session(ev, ts, 5s, 0s);

-- Inputs and the number of arguments
CREATE STREAM s AS SELECT k FROM tumble(ev);
CREATE STREAM s AS SELECT k FROM tumble();
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, 5s, 1s);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, size => 5s);
CREATE STREAM s AS SELECT k FROM tumble(1, ts, 5s);
CREATE STREAM s AS SELECT k FROM tumble(nothing, ts, 5s);
CREATE STREAM s AS SELECT k FROM tumble(ev, ts, 5s) WITH ORDINALITY;
CREATE STREAM s AS SELECT k FROM STREAMING table(ev);
CREATE STREAM s AS SELECT k FROM table(STREAMING ev);
CREATE STREAM s AS SELECT k FROM tumble(table(ev), ts, 5s);
CREATE STREAM s AS SELECT tumble(ev, ts, 5s) FROM STREAMING ev;
CREATE STREAM s AS SELECT count(*) FROM tumble(ev, ts, 5s) GROUP BY k;
CREATE STREAM s AS SELECT count(*) FROM session(ev, ts, 5s);
CREATE STREAM s AS SELECT k FROM session(ev, ts);
CREATE STREAM s AS SELECT k FROM session(ev, ts, 5s, [v, v = 0]);
CREATE STREAM s AS SELECT k FROM session(ev, ts, 5s, v = 1, v = 0, '[[');
CREATE STREAM s AS SELECT k FROM session(ev, ts, 5s) PARTITION BY nothing;
CREATE STREAM s AS SELECT k FROM dedup(ev, 5s);
CREATE STREAM s AS SELECT k FROM dedup(ev, k, -5s);
CREATE STREAM s AS SELECT k FROM dedup(ev, k, 5s, -1);
CREATE STREAM s AS SELECT k FROM changelog(ev);
CREATE STREAM s AS SELECT k FROM changelog(ev, ts, true);

-- Functions in expressions
CREATE STREAM s AS SELECT lag(v, -1) FROM STREAMING ev;
CREATE STREAM s AS SELECT lag(v, v) FROM STREAMING ev;
CREATE STREAM s AS SELECT lags(v, 3, 1) FROM STREAMING ev;
CREATE STREAM s AS SELECT lags(v, 1, 10001) FROM STREAMING ev;
CREATE STREAM s AS SELECT lags(v, 1, 2) OVER (ORDER BY ts) FROM STREAMING ev;
CREATE STREAM s AS SELECT lag(count(*)) FROM STREAMING ev;
CREATE STREAM s AS SELECT k FROM STREAMING ev WHERE lag(v) = 1;
CREATE STREAM s AS SELECT latest(DISTINCT v) FROM STREAMING ev;
CREATE STREAM s AS SELECT emit_version() FROM STREAMING ev;
CREATE STREAM s AS SELECT sum(emit_version()) FROM STREAMING ev;
CREATE STREAM s AS SELECT date_diff_within(1s, ts, ts) FROM STREAMING ev;
CREATE STREAM s AS SELECT 1 FROM STREAMING ev JOIN r ON date_diff_within(1s, ev.ts, r.v);
CREATE STREAM s AS SELECT 1 FROM STREAMING ev, r WHERE date_diff_within(1s);
CREATE STREAM s AS SELECT 1 FROM STREAMING ev JOIN r ON lag_behind(1s);

-- What has no order of arrival
CREATE STREAM s AS SELECT lag(v) FROM STREAMING ALL ev;
CREATE STREAM s AS SELECT k FROM tumble(STREAMING ALL ev, 5s);
CREATE STREAM s AS SELECT r._tp_time FROM STREAMING ev, r;
CREATE STREAM s AS SELECT lag(k) FROM (SELECT DISTINCT k FROM STREAMING ev) q;
CREATE STREAM s AS SELECT lag(k) FROM (SELECT k FROM STREAMING ev UNION SELECT 'a') q;
CREATE STREAM s AS SELECT lag(v) FROM changelog(ev, k);

-- ASOF JOIN and LATEST JOIN
CREATE STREAM s AS SELECT 1 FROM ev ASOF JOIN r ON ev.k = r.k;
CREATE STREAM s AS SELECT 1 FROM ev ASOF JOIN r ON ev.v < r.v AND ev.ts < r.ts;
CREATE STREAM s AS SELECT 1 FROM ev ASOF JOIN r ON ev.v < r.v AND r.k = 'a';
CREATE STREAM s AS SELECT 1 FROM ev ASOF JOIN r USING (k);
CREATE STREAM s AS SELECT 1 FROM ev FULL ASOF JOIN r ON ev.v < r.v;
CREATE STREAM s AS SELECT 1 FROM ev LATEST JOIN r ON ev.v < r.v;
CREATE STREAM s AS SELECT 1 FROM table(ev) LATEST JOIN r ON ev.v = r.v;
CREATE STREAM s AS SELECT 1 FROM ev LATEST JOIN table(r) ON lag_behind(1s);
CREATE STREAM s AS SELECT 1 FROM ev LATEST JOIN r ON lag_behind(1s, r.ts, ev.ts);
CREATE STREAM s AS SELECT 1 FROM ev LATEST JOIN r ON NOT lag_behind(1s);

-- What depends on arrival is history: it cannot be verified, or refreshed without FORCE.
CREATE STREAM firsts AS SELECT k FROM dedup(ev, k);
CREATE STREAM times AS SELECT _tp_time FROM STREAMING ev;
CREATE STREAM versions AS SELECT emit_version(), count(*) FROM STREAMING ev;
SELECT stream, outcome(format('SELECT streamext.verify(%L)', stream)) AS verify,
    outcome(format('REFRESH STREAM %s', stream)) AS refresh,
    outcome(format('REFRESH STREAM %s FORCE', stream)) AS forced
FROM unnest('{firsts, times, versions}'::text[]) stream \gx

-- The functions that they are lowered to can be called by hand, to no ill effect.
INSERT INTO ev VALUES ('a', 1, '2024-01-01');
SELECT outcome(statement) FROM unnest(ARRAY[
    'SELECT streamext.arrival()',
    'SELECT streamext.dedup(''1s'', 1) OVER ()',
    'SELECT streamext.tumble_bound(1, ''1s'', true)',
    'SELECT streamext.hop_starts(now(), ''0s'', ''1s'')',
    'SELECT streamext.session_end(now(), 0, NULL, NULL, NULL) OVER ()',
    'CREATE STREAM s AS SELECT streamext.dedup(1s, 1) OVER () FROM STREAMING ev',
    'CREATE STREAM s AS SELECT streamext.lag(v, v, 0) OVER (ORDER BY 1::int8) FROM STREAMING ev',
    'CREATE STREAM s AS SELECT streamext.lag(v, 1, "default" => 0) OVER (ORDER BY 1::int8) FROM STREAMING ev',
    'CREATE STREAM s AS SELECT streamext.arrival_time(1) FROM STREAMING ev',
    'CREATE STREAM s AS SELECT 1 FROM STREAMING ev JOIN r ON streamext.asof_join(NULL)'
]) statement;

\i :tests/sql/include/teardown.psql
