-- EXPLAIN STREAM names each stage, with its state, indexes and cost.
\set topic explain
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

-- The names of state tables hold the stream's number, which sed hides
\pset format unaligned
CREATE TABLE shop (id int PRIMARY KEY, region text);
CREATE TABLE sale (id int PRIMARY KEY, shop int, amount numeric);
CREATE INDEX ON sale (shop);
INSERT INTO shop VALUES (1, 'north'), (2, 'north');

CREATE STREAM filtered AS SELECT amount FROM STREAMING sale WHERE amount > 0;
EXPLAIN STREAM filtered \g | sed 's/state_[0-9]*/state_N/g'

CREATE STREAM joined AS
SELECT region, amount FROM STREAMING sale JOIN STREAMING shop ON shop.id = sale.shop;
EXPLAIN STREAM joined \g | sed 's/state_[0-9]*/state_N/g'

CREATE STREAM grouped AS SELECT shop, avg(amount), max(amount) FROM STREAMING sale GROUP BY shop;
EXPLAIN STREAM grouped \g | sed 's/state_[0-9]*/state_N/g'

CREATE STREAM looked_up AS
SELECT region, sum(amount) FROM STREAMING sale JOIN shop ON shop.id = sale.shop GROUP BY region;
EXPLAIN STREAM looked_up \g | sed 's/state_[0-9]*/state_N/g'

-- Other formats have the same facts
EXPLAIN (FORMAT JSON) STREAM looked_up \g | sed 's/state_[0-9]*/state_N/g'
SELECT streamext.execute('EXPLAIN (FORMAT JSON) STREAM joined')::jsonb #> '{0,Join Indexes}' AS indexes;

-- ANALYZE counts what batches have done: five sales, of which two pass the filter, in two shops
EXPLAIN (ANALYZE, TIMING OFF) STREAM filtered;
INSERT INTO sale VALUES (1, 1, 0), (2, 1, 0), (3, 1, 5), (4, 2, 7), (5, 2, 0);
CALL sync();
EXPLAIN (ANALYZE, TIMING OFF) STREAM filtered;
EXPLAIN (ANALYZE, TIMING OFF) STREAM grouped \g | sed -E 's/state_[0-9]*/state_N/; s/[1-9][0-9]* kB/N kB/'

-- An update is two changes, and here each meets three sales
UPDATE shop SET region = 'south' WHERE id = 1;
CALL sync();
EXPLAIN (ANALYZE, TIMING OFF) STREAM joined;

CREATE FUNCTION analyzed(stream text) RETURNS jsonb LANGUAGE sql
RETURN streamext.execute('EXPLAIN (ANALYZE, FORMAT JSON) STREAM ' || stream)::jsonb -> 0;

-- The parts take some time, and no more than the whole; the state is that of the view
SELECT min(part) > 0 AS timed, sum(part) <= (a #>> '{Batches,Total Time}')::numeric + 0.01 AS within,
    (a #>> '{Stages,0,State Bytes}')::bigint + (a #>> '{Stages,1,State Bytes}')::bigint
        = (SELECT state_bytes FROM streamext.stat_streams WHERE stream = 'looked_up'::regclass) AS sized,
    (a #>> '{Batches,Since}')::timestamptz BETWEEN pg_postmaster_start_time() AND now() AS dated
FROM analyzed('looked_up') a,
    unnest(ARRAY[a #>> '{Stages,0,Time}', a #>> '{Stages,1,Time}', a #>> '{Target,Time}',
                 a #>> '{Batches,Reading Time}']::numeric[]) part
GROUP BY a;

-- Counts outlast a vacuum and a pause, but not a new fill or a new query
VACUUM ANALYZE sale;
ALTER STREAM filtered PAUSE;
ALTER STREAM filtered RESUME;
INSERT INTO sale VALUES (6, 2, 1);
CALL sync();
SELECT analyzed('filtered') #> '{Stages,0,Rows In}' AS rows_in;
REFRESH STREAM filtered;
CREATE OR REPLACE STREAM grouped AS
SELECT shop, avg(amount), max(amount) FROM STREAMING sale WHERE id > 0 GROUP BY shop;
SELECT analyzed('filtered') #> '{Batches,Count}' AS refreshed,
    analyzed('grouped') #> '{Batches,Count}' AS replaced;

-- A recursion and the stages of its loop count the rows of all rounds: 4 and 3 are new
CREATE STREAM countdown AS
WITH RECURSIVE r (n) AS (SELECT id FROM STREAMING shop UNION SELECT n - 1 FROM r WHERE n > 1)
TABLE r;
INSERT INTO shop VALUES (4, 'east');
CALL sync();
SELECT stage -> 'Kind' AS kind, stage -> 'Rows Out' AS rows_out, stage -> 'Recursion' AS loop
FROM jsonb_array_elements(analyzed('countdown') -> 'Stages') stage;

-- VERBOSE has a plan for each input
EXPLAIN (VERBOSE, COSTS OFF) STREAM filtered;
SELECT plan ->> 'Input' AS input, jsonb_path_query_array(plan, 'strict $.**."Relation Name"') AS reads
FROM jsonb_path_query(streamext.execute('EXPLAIN (VERBOSE, FORMAT JSON) STREAM joined')::jsonb,
                      '$.Stages[*].Plans[*]') plan;

-- Each combination of the options gives what it asks for, and no more
SELECT options, output ~ 'Batches' AS counts, output ~ 'StreamDelta' AS plans,
    CASE WHEN options ~ 'JSON' THEN json_typeof(output::json) END AS json
FROM unnest(ARRAY['', 'ANALYZE', 'analyse verbose', 'VERBOSE', '(ANALYZE)', '(VERBOSE)', '(FORMAT JSON)',
                  '(ANALYZE, VERBOSE)', '(FORMAT JSON, ANALYZE)', '(VERBOSE on, FORMAT JSON)',
                  '(ANALYZE, VERBOSE, FORMAT JSON)', '(ANALYZE false, FORMAT TEXT)',
                  '(ANALYZE, VERBOSE, FORMAT XML)', '(ANALYZE, VERBOSE, FORMAT YAML)']) options,
    streamext.execute('EXPLAIN ' || options || ' STREAM looked_up') output;
EXPLAIN ANALYZE STREAM filtered \g | sed -E 's/[0-9.]+ ms/N ms/'
EXPLAIN /* é */ (FORMAT JSON) STREAM filtered \gdesc
EXPLAIN (BUFFERS) STREAM filtered;
EXPLAIN (FORMAT csv) STREAM filtered;
EXPLAIN (ANALYZE maybe) STREAM filtered;
EXPLAIN (ANALYZE,) STREAM filtered;
SELECT streamext.execute('EXPLAIN (ANALYZE,) STREAM filtered');
EXPLAIN ANALYZE STREAM;

-- These stay PostgreSQL's
EXPLAIN (COSTS OFF) (SELECT abs(1) stream);
EXPLAIN (SELECT abs(1) stream) \gdesc

-- A monitor sees the counts, and only the owner the plans
CREATE ROLE regress_explainer;
SET ROLE regress_explainer;
EXPLAIN ANALYZE STREAM filtered;
RESET ROLE;
GRANT pg_monitor TO regress_explainer;
SET ROLE regress_explainer;
SELECT analyzed('joined') #> '{Stages,0,Rows In}' AS rows_in;
EXPLAIN VERBOSE STREAM filtered;
RESET ROLE;

-- The graph, which anyone may see
CREATE VIEW regions AS SELECT id, region FROM shop;
CREATE STREAM through_view AS SELECT region FROM STREAMING INSERT sale JOIN regions ON regions.id = shop;
CREATE STREAM turnover AS
SELECT amount FROM STREAMING UPDATE filtered UNION ALL SELECT amount FROM STREAMING DELETE filtered;
REVOKE pg_monitor FROM regress_explainer;
SET ROLE regress_explainer;
SELECT * FROM streamext.dependencies ORDER BY stream::text, source::text, mode;
RESET ROLE;
DROP ROLE regress_explainer;
\pset format aligned

\i :tests/sql/include/teardown.psql
