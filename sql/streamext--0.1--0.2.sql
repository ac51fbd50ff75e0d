\echo Use "ALTER EXTENSION streamext UPDATE" to load this file. \quit

-- CREATE EXTENSION runs streamext--0.1.sql and then this, so new and updated databases are alike.

SET LOCAL default_table_access_method = heap;

--
-- Who may read and write the parts of streams
--

-- The settings that streams name in current_setting().  A NULL value is one that was not set.
CREATE TABLE streamext_internal.setting (
	stream_id integer NOT NULL,
	name text CHECK (name IS NOT NULL), -- no primary key, for the reason given below
	value text,
	UNIQUE (stream_id, name)
);
ALTER TABLE streamext_internal.setting REPLICA IDENTITY FULL;
SELECT pg_catalog.pg_extension_config_dump('streamext_internal.setting', '');

-- Take back what the installing role's default privileges have granted on it.
DO $$
DECLARE
	grantee text;
BEGIN
	FOR grantee IN
		SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
		FROM pg_class c, aclexplode(c.relacl) a
		WHERE c.oid = 'streamext_internal.setting'::regclass AND a.grantee <> a.grantor
	LOOP
		EXECUTE 'REVOKE ALL ON streamext_internal.setting FROM ' || grantee;
	END LOOP;
END $$;
GRANT SELECT ON streamext_internal.setting TO pg_database_owner;

CREATE FUNCTION streamext_internal.is_internal(relation oid) RETURNS boolean
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_is_internal';
GRANT EXECUTE ON FUNCTION streamext_internal.is_internal TO PUBLIC;

-- Writes to the catalog fire no triggers, so tools such as pg_repack must not copy it.  They pass
-- over a table that has no unique key of NOT NULL columns.
ALTER TABLE streamext_internal.stream DROP CONSTRAINT stream_pkey;
ALTER TABLE streamext_internal.stream ALTER id DROP NOT NULL, ALTER target DROP NOT NULL,
	ADD CONSTRAINT stream_pkey UNIQUE (id), REPLICA IDENTITY FULL;
ALTER TABLE streamext_internal.source DROP CONSTRAINT source_pkey;
ALTER TABLE streamext_internal.source ALTER stream_id DROP NOT NULL,
	ADD CONSTRAINT source_pkey UNIQUE (stream_id, source), REPLICA IDENTITY FULL;
ALTER TABLE streamext_internal.horizon DROP CONSTRAINT horizon_pkey;
ALTER TABLE streamext_internal.horizon ALTER stream_id DROP NOT NULL,
	ADD CONSTRAINT horizon_pkey UNIQUE (stream_id), REPLICA IDENTITY FULL;
ALTER TABLE streamext_internal.progress DROP CONSTRAINT progress_pkey;
ALTER TABLE streamext_internal.progress ALTER stream_id DROP NOT NULL,
	ADD CONSTRAINT progress_pkey UNIQUE (stream_id), REPLICA IDENTITY FULL;

--
-- Capture.  src/capture/condition.c explains these.
--

CREATE FUNCTION streamext_internal.capture_subscript(internal) RETURNS internal
	LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'streamext_capture_subscript';
ALTER TYPE streamext_internal.chunk SET (subscript = streamext_internal.capture_subscript);
CREATE FUNCTION streamext_internal.capture_support(internal) RETURNS internal
	LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'streamext_capture_support';
CREATE FUNCTION streamext.not_yet_captured() RETURNS boolean
	LANGUAGE c SUPPORT streamext_internal.capture_support
	AS 'MODULE_PATHNAME', 'streamext_not_yet_captured';
COMMENT ON FUNCTION streamext.not_yet_captured IS 'the condition of a capture trigger';

--
-- Retention
--

ALTER TABLE streamext_internal.horizon
	ADD final_before timestamp NOT NULL DEFAULT '-infinity',
	ADD oldest_open timestamp NOT NULL DEFAULT '-infinity',
	ADD final_since timestamptz NOT NULL DEFAULT '-infinity';

--
-- Query operators
--

-- A run of the rows in a packed state table.
CREATE TYPE streamext_internal.block;
CREATE FUNCTION streamext_internal.block_in(cstring) RETURNS streamext_internal.block
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'streamext_block_in';
CREATE FUNCTION streamext_internal.block_out(streamext_internal.block) RETURNS cstring
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'streamext_block_out';
CREATE TYPE streamext_internal.block (
	input = streamext_internal.block_in, output = streamext_internal.block_out, storage = external);

--
-- What EMIT AFTER WINDOW CLOSE is lowered to
--

CREATE FUNCTION streamext.watermark(
	"time" anyelement, step interval, size interval, delay interval, timeout interval)
	RETURNS bigint LANGUAGE c WINDOW STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.window_is_open(window_end anyelement, watermark bigint) RETURNS boolean
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_window_is_open';
CREATE FUNCTION streamext.closed_session_start(
	"time" anyelement, rank bigint, idle interval, max_length interval, brackets text,
	delay interval, timeout interval)
	RETURNS anyelement LANGUAGE c WINDOW STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.closed_session_end(
	"time" anyelement, rank bigint, idle interval, max_length interval, brackets text,
	delay interval, timeout interval)
	RETURNS anyelement LANGUAGE c WINDOW STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.window_closes(window_end anyelement) RETURNS boolean
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';

--
-- Reading your own writes
--

-- sync() gains a parameter.  An overload would make calls ambiguous, and users' functions, views and
-- grants may keep it from being dropped.  So it is changed in place; stored calls get the default.
CREATE FUNCTION streamext.new_sync(
	stream regclass DEFAULT NULL, timeout interval DEFAULT '1 min', own_writes boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_sync';
UPDATE pg_proc SET (pronargs, pronargdefaults, proargtypes, proargnames, proargdefaults) = (
	SELECT pronargs, pronargdefaults, proargtypes, proargnames, proargdefaults
	FROM pg_proc WHERE oid = 'streamext.new_sync(regclass, interval, boolean)'::regprocedure)
WHERE oid = 'streamext.sync(regclass, interval)'::regprocedure;
DROP FUNCTION streamext.new_sync(regclass, interval, boolean);

--
-- Monitoring
--

-- The view is replaced rather than dropped, since users' views and grants may depend on it.
ALTER FUNCTION streamext_internal.statistics RENAME TO former_statistics;
CREATE FUNCTION streamext_internal.statistics(
	stream regclass, OUT lag interval, OUT pending_bytes bigint, OUT rows_in bigint,
	OUT rows_out bigint, OUT batches bigint, OUT last_batch_at timestamptz,
	OUT last_batch_time interval, OUT max_batch_time interval, OUT total_batch_time interval,
	OUT state_bytes bigint, OUT retained_wal_bytes bigint, OUT rows_too_old bigint,
	OUT watermark timestamptz, OUT refreshed_at timestamptz)
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_statistics';
GRANT EXECUTE ON FUNCTION streamext_internal.statistics TO PUBLIC;
CREATE OR REPLACE VIEW streamext.stat_streams AS
SELECT s.target AS stream, t.*
FROM streamext_internal.stream s, streamext_internal.statistics(s.target) t;
DROP FUNCTION streamext_internal.former_statistics;

-- The former function goes once streamext.streams has been replaced, below.
ALTER FUNCTION streamext_internal.status RENAME TO former_status;
CREATE FUNCTION streamext_internal.status(
	stream regclass, OUT state text, OUT last_error text, OUT sqlstate text,
	OUT error_source regclass, OUT error_row jsonb)
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_status';
GRANT EXECUTE ON FUNCTION streamext_internal.status TO PUBLIC;

-- The bits of "needs" are in src/catalog/streams.h.  Any other table that a stream's view reads,
-- through however many views, is a lookup.
CREATE VIEW streamext.dependencies AS
WITH RECURSIVE listed AS (
	SELECT s.id, s.target FROM streamext_internal.stream s JOIN pg_class c ON c.oid = s.target
	WHERE c.relnamespace <> 'streamext_internal'::regnamespace
), named (id, relid, kind) AS (
	SELECT s.id, c.oid, c.relkind FROM listed s JOIN pg_class c
		ON c.relname = ('definition_' || s.id)::name
		AND c.relnamespace = 'streamext_internal'::regnamespace
	UNION
	SELECT n.id, c.oid, c.relkind
	FROM named n
	JOIN pg_rewrite r ON r.ev_class = n.relid AND r.rulename = '_RETURN'
	JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
	JOIN pg_class c ON d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid
	WHERE n.kind = 'v'
)
SELECT s.target AS stream, o.source, m.mode
FROM listed s
JOIN streamext_internal.source o ON o.stream_id = s.id
JOIN (VALUES (1, 'all'), (2, 'insert'), (4, 'update'), (8, 'delete')) m (flag, mode)
	ON o.needs & m.flag <> 0
UNION ALL
SELECT s.target, n.relid::regclass, 'lookup'
FROM listed s JOIN named n USING (id)
WHERE n.kind IN ('r', 'p', 'm', 'f') AND NOT EXISTS (
	SELECT FROM streamext_internal.source o WHERE o.stream_id = s.id AND o.source = n.relid);
COMMENT ON VIEW streamext.dependencies IS 'the tables and streams that each stream reads';
GRANT SELECT ON streamext.dependencies TO PUBLIC;

--
-- Functions that any query can call without a schema
--

-- pg_catalog comes first in every search path.
DO $$
DECLARE
	hidden regprocedure;
BEGIN
	FOR hidden IN
		SELECT oid FROM pg_proc
		WHERE proname = 'now64' AND pronargs = pronargdefaults
		   OR proname IN ('earliest', 'latest') AND pronargs = 1
			  AND proargtypes[0] IN ('anyelement'::regtype, 'anycompatible'::regtype)
		ORDER BY oid
	LOOP
		RAISE WARNING 'function % is hidden by one of streamext', hidden
			USING HINT = 'Call it with its schema, or rename it.';
	END LOOP;
END $$;

CREATE FUNCTION pg_catalog.now64() RETURNS timestamptz
	LANGUAGE sql STABLE PARALLEL SAFE RETURN pg_catalog.date_trunc('milliseconds', pg_catalog.now());
COMMENT ON FUNCTION pg_catalog.now64() IS 'now(), truncated to milliseconds';

CREATE FUNCTION streamext.keep_last_value(anyelement, anyelement) RETURNS anyelement
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_keep_last_value';
CREATE AGGREGATE pg_catalog.earliest(anyelement) (
	sfunc = streamext.keep_value, stype = anyelement, parallel = safe);
COMMENT ON AGGREGATE pg_catalog.earliest(anyelement) IS 'the first non-null value in an order';
CREATE AGGREGATE pg_catalog.latest(anyelement) (
	sfunc = streamext.keep_last_value, stype = anyelement, parallel = safe);
COMMENT ON AGGREGATE pg_catalog.latest(anyelement) IS 'the last non-null value in an order';

--
-- Input streams.  src/catalog/inputs.c says how they are recorded.
--

CREATE FUNCTION streamext.input() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_input';
COMMENT ON FUNCTION streamext.input IS 'makes a table an input stream';

-- Take back PUBLIC's privilege, and what the installing role's default privileges have granted.
DO $$
DECLARE
	grantee text;
BEGIN
	REVOKE ALL ON FUNCTION streamext.input FROM PUBLIC;
	FOR grantee IN
		SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
		WHERE p.oid = 'streamext.input()'::regprocedure AND a.grantee <> a.grantor
	LOOP
		EXECUTE 'REVOKE ALL ON FUNCTION streamext.input FROM ' || grantee;
	END LOOP;
END $$;

CREATE FUNCTION streamext_internal.unstored_handler(internal) RETURNS table_am_handler
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_unstored_handler';
CREATE ACCESS METHOD streamext_unstored TYPE TABLE HANDLER streamext_internal.unstored_handler;
COMMENT ON ACCESS METHOD streamext_unstored IS 'input streams that only feed their streams';

CREATE OR REPLACE VIEW streamext.streams AS
SELECT s.target AS stream,
	s.query_text AS definition,
	ARRAY(SELECT o.source FROM streamext_internal.source o
		  WHERE o.stream_id = s.id ORDER BY o.source::text) AS sources,
	CASE s.decoded_since WHEN '0/0' THEN 'trigger' ELSE 'logical' END AS capture,
	s.options,
	ARRAY(SELECT a.attname::text FROM unnest(s.distributed_by) WITH ORDINALITY c (attnum, n)
		  JOIN pg_attribute a ON a.attrelid = s.target AND a.attnum = c.attnum
		  ORDER BY c.n) AS distributed_by,
	ARRAY(SELECT a.attname::text FROM unnest(s.order_by) WITH ORDINALITY c (attnum, n)
		  JOIN pg_attribute a ON a.attrelid = s.target AND a.attnum = c.attnum
		  ORDER BY c.n) AS order_by,
	t.state,
	t.last_error,
	t.sqlstate,
	t.error_source,
	t.error_row
FROM streamext_internal.stream s, streamext_internal.status(s.target) t
WHERE NOT EXISTS (SELECT FROM pg_class c
				  WHERE c.oid = s.target AND c.relnamespace = 'streamext_internal'::regnamespace)
UNION ALL
SELECT c.oid::regclass, NULL, '{}', NULL,
	array_remove(ARRAY[CASE m.amname WHEN 'mars3' THEN 'access_method=mars3'
									 WHEN 'streamext_unstored' THEN 'retention=0' END,
					   'retention=' || split_part(encode(r.tgargs, 'escape'), E'\\000', 1),
					   'time_column=' || a.attname::text COLLATE "default"], NULL)
		|| c.reloptions COLLATE "default",
	'{}', '{}', 'running', NULL, NULL, NULL, NULL
FROM pg_trigger i
JOIN pg_class c ON c.oid = i.tgrelid
LEFT JOIN pg_am m ON m.oid = c.relam
LEFT JOIN pg_trigger r
	ON r.tgrelid = c.oid AND r.tgname = 'streamext_retention' AND r.tgfoid = i.tgfoid
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = r.tgattr[0]
WHERE i.tgname = 'streamext_input' AND i.tgfoid = 'streamext.input()'::regprocedure;
DROP FUNCTION streamext_internal.former_status;

--
-- Kept changes
--

CREATE FUNCTION streamext.last_batch(stream regclass) RETURNS bigint
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'streamext_last_batch';
COMMENT ON FUNCTION streamext.last_batch IS 'the last batch of a stream that the snapshot sees';

CREATE FUNCTION streamext.changes(stream anyelement, since bigint, wait interval DEFAULT '0')
	RETURNS TABLE (batch bigint, _tp_delta integer, data anyelement)
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_changes';
COMMENT ON FUNCTION streamext.changes IS 'the changes that a stream has kept, after some batch';

--
-- The mars3 access method
--

--
-- Statements that commit
--

CREATE PROCEDURE streamext.run(statement text) LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_run';
COMMENT ON PROCEDURE streamext.run IS 'runs a stream statement, also a concurrent one';

--
-- How each stream was built
--

ALTER TABLE streamext_internal.stream
	ADD choices text[] NOT NULL DEFAULT '{}',
	ADD signature text[] NOT NULL DEFAULT '{}',
	ADD is_repeatable boolean NOT NULL DEFAULT false,
	ADD rebuild text,
	ADD awaits_writers boolean NOT NULL DEFAULT false;

-- The time for a stream's followed uses of the clock, that of its last refresh, and the time for
-- its refreshed uses of the clock.
ALTER TABLE streamext_internal.progress
	ADD clock timestamptz NOT NULL DEFAULT '-infinity',
	ADD refreshed_at timestamptz NOT NULL DEFAULT '-infinity',
	ADD refreshed_clock timestamptz NOT NULL DEFAULT '-infinity';

--
-- Last, as it uses all the above: the streams that version 0.1 built
--

CREATE FUNCTION streamext_internal.upgrade_streams() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_upgrade_streams';
SELECT streamext_internal.upgrade_streams();
DROP FUNCTION streamext_internal.upgrade_streams();
