\echo Use "CREATE EXTENSION streamext" to load this file. \quit

CREATE SCHEMA streamext;
COMMENT ON SCHEMA streamext IS 'functions and views for streams';
GRANT USAGE ON SCHEMA streamext TO PUBLIC;

-- Holds the catalog below and, per stream or source, definition views, state tables and change
-- logs.  The database's owner needs USAGE to dump it; src/commands/internal_schema.c limits that.
CREATE SCHEMA streamext_internal;
GRANT USAGE ON SCHEMA streamext_internal TO pg_database_owner;
COMMENT ON SCHEMA streamext_internal IS 'catalog, change logs and state of streams';

CREATE FUNCTION streamext_internal.require_preload() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_require_preload';
SELECT streamext_internal.require_preload();
DROP FUNCTION streamext_internal.require_preload();

--
-- Catalog.  src/catalog/ and src/log/frontier.c read these by column number.
--

CREATE SEQUENCE streamext_internal.next_id AS integer;

CREATE TABLE streamext_internal.stream (
	id integer PRIMARY KEY,
	format integer NOT NULL,
	target regclass NOT NULL UNIQUE,
	query_text text NOT NULL,
	with_data boolean NOT NULL,
	options text[] NOT NULL,
	settings text[] NOT NULL,
	partitioning text[] NOT NULL,
	distributed_by smallint[] NOT NULL,
	order_by smallint[] NOT NULL,
	key_columns smallint[] NOT NULL,
	paused boolean NOT NULL,
	broken text,
	decoded_since pg_lsn NOT NULL
);

CREATE TABLE streamext_internal.source (
	stream_id integer,
	source regclass,
	log_id integer NOT NULL,
	needs integer NOT NULL,
	read_columns smallint[] NOT NULL,
	key_columns smallint[] NOT NULL,
	key_is_unique boolean NOT NULL,
	has_uncounted_rows boolean NOT NULL,
	PRIMARY KEY (stream_id, source)
) WITH (user_catalog_table);
-- The decoder reads past versions of these rows, and could not read their TOAST values.
ALTER TABLE streamext_internal.source ALTER read_columns SET STORAGE PLAIN;
CREATE INDEX source_source_idx ON streamext_internal.source (source);

CREATE TABLE streamext_internal.horizon (
	stream_id integer PRIMARY KEY,
	time_column smallint NOT NULL,
	expired_before timestamp NOT NULL,
	oldest timestamp NOT NULL,
	rows_dropped bigint NOT NULL
) WITH (fillfactor = 25, vacuum_truncate = false);

CREATE TABLE streamext_internal.progress (
	stream_id integer PRIMARY KEY,
	next_xid xid8 NOT NULL,
	running_xids xid8[] NOT NULL,
	own_xid xid8 NOT NULL,
	own_chunks integer NOT NULL,
	next_serial bigint NOT NULL
) WITH (fillfactor = 25, vacuum_truncate = false);

-- One row: the logs have all commits between these two positions.
CREATE TABLE streamext_internal.decoder (whole_since pg_lsn NOT NULL, position pg_lsn NOT NULL)
	WITH (vacuum_truncate = false);
ALTER TABLE streamext_internal.decoder REPLICA IDENTITY FULL;
INSERT INTO streamext_internal.decoder VALUES ('0/0', pg_current_wal_insert_lsn());

-- Always empty.  A row in the WAL says that a transaction has logged its changes itself.
CREATE TABLE streamext_internal.claim (log_id integer NOT NULL) WITH (vacuum_truncate = false);

--
-- What dumps carry.  The rest of the catalog travels in each stream's manifest.
--

SELECT pg_extension_config_dump('streamext_internal.progress', '');
SELECT pg_extension_config_dump('streamext_internal.horizon', '');
GRANT SELECT ON streamext_internal.progress, streamext_internal.horizon TO pg_database_owner;

CREATE TYPE streamext_internal.chunk;
CREATE FUNCTION streamext_internal.chunk_in(cstring) RETURNS streamext_internal.chunk
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'streamext_chunk_in';
CREATE FUNCTION streamext_internal.chunk_out(streamext_internal.chunk) RETURNS cstring
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'streamext_chunk_out';
CREATE TYPE streamext_internal.chunk (
	input = streamext_internal.chunk_in, output = streamext_internal.chunk_out, storage = external);

CREATE TYPE streamext_internal.manifest;
CREATE FUNCTION streamext_internal.manifest_in(cstring) RETURNS streamext_internal.manifest
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'streamext_manifest_in';
CREATE FUNCTION streamext_internal.manifest_out(streamext_internal.manifest) RETURNS cstring
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'streamext_manifest_out';
CREATE TYPE streamext_internal.manifest (
	input = streamext_internal.manifest_in, output = streamext_internal.manifest_out,
	storage = extended);

CREATE FUNCTION streamext_internal.restore_marker() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_restore_marker';
CREATE EVENT TRIGGER streamext_restore ON table_rewrite
	EXECUTE FUNCTION streamext_internal.restore_marker();
ALTER EVENT TRIGGER streamext_restore DISABLE;
COMMENT ON EVENT TRIGGER streamext_restore IS 'never fires; restoring it sets restored streams going';

--
-- Functions that definitions, indexes and triggers refer to
--

CREATE TYPE streamext.mark AS ();

CREATE FUNCTION streamext.streaming(mode text) RETURNS streamext.mark
	LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1 AS 'MODULE_PATHNAME', 'streamext_streaming';
COMMENT ON FUNCTION streamext.streaming IS 'stands for the word STREAMING in a stored definition';

CREATE FUNCTION streamext.image_hash(VARIADIC "any") RETURNS bigint
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_image_hash';
COMMENT ON FUNCTION streamext.image_hash IS 'hash under which identical values agree';

CREATE FUNCTION streamext.key_hash(VARIADIC "any") RETURNS bigint
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_key_hash';
COMMENT ON FUNCTION streamext.key_hash IS 'hash under which equal values agree';

CREATE FUNCTION streamext.keep_value(anyelement, anyelement) RETURNS anyelement
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_keep_value';
CREATE AGGREGATE streamext.some_value(anyelement) (sfunc = streamext.keep_value, stype = anyelement);
COMMENT ON AGGREGATE streamext.some_value(anyelement) IS 'one of the values that are not NULL';

CREATE FUNCTION streamext.only_value(value anyelement, rows bigint) RETURNS anyelement
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_only_value';
COMMENT ON FUNCTION streamext.only_value IS 'the value of a scalar subquery that had so many rows';

CREATE FUNCTION streamext.capture() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_capture';
COMMENT ON FUNCTION streamext.capture IS 'logs the changes of a STREAMING table';
REVOKE ALL ON FUNCTION streamext.capture FROM PUBLIC;

CREATE FUNCTION streamext.guard() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_guard';
COMMENT ON FUNCTION streamext.guard IS 'refuses direct writes to a stream';
REVOKE ALL ON FUNCTION streamext.guard FROM PUBLIC;

-- These do nothing if the library is preloaded.  If it is not, they load it for DDL.
CREATE FUNCTION streamext_internal.watch_ddl() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_watch_ddl';
REVOKE ALL ON FUNCTION streamext_internal.watch_ddl FROM PUBLIC;
CREATE EVENT TRIGGER streamext_ddl_start ON ddl_command_start
	EXECUTE FUNCTION streamext_internal.watch_ddl();
CREATE EVENT TRIGGER streamext_ddl_end ON ddl_command_end
	EXECUTE FUNCTION streamext_internal.watch_ddl();
ALTER EVENT TRIGGER streamext_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER streamext_ddl_end ENABLE ALWAYS;

--
-- What the streaming functions are lowered to.  docs/architecture.md has the spellings.
--

CREATE FUNCTION streamext.tumble_bound("time" anyelement, size interval, is_end boolean)
	RETURNS anyelement
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_tumble_bound';
CREATE FUNCTION streamext.tumble("time" anyelement, size interval)
	RETURNS TABLE (window_start anyelement, window_end anyelement)
	LANGUAGE sql STABLE PARALLEL SAFE ROWS 1 AS $$
	SELECT streamext.tumble_bound($1, $2, false), streamext.tumble_bound($1, $2, true)
	WHERE pg_catalog.isfinite($1) $$;
COMMENT ON FUNCTION streamext.tumble IS 'the tumbling window that holds a time';

CREATE FUNCTION streamext.hop_starts("time" anyelement, step interval, size interval)
	RETURNS SETOF anyelement
	LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 5 AS 'MODULE_PATHNAME', 'streamext_hop_starts';
CREATE FUNCTION streamext.hop_end(start anyelement, step interval, size interval) RETURNS anyelement
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_hop_end';
CREATE FUNCTION streamext.hop("time" anyelement, step interval, size interval)
	RETURNS TABLE (window_start anyelement, window_end anyelement)
	LANGUAGE sql STABLE PARALLEL SAFE ROWS 5 AS $$
	SELECT start, streamext.hop_end(start, $2, $3)
	FROM (SELECT streamext.hop_starts($1, $2, $3)) starts (start) $$;
COMMENT ON FUNCTION streamext.hop IS 'the hopping windows that hold a time';

CREATE FUNCTION streamext.session_rank(opens boolean, closes boolean, hash bigint) RETURNS bigint
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_session_rank';
CREATE FUNCTION streamext.session_start(
	"time" anyelement, rank bigint, idle interval, max_length interval, brackets text)
	RETURNS anyelement
	LANGUAGE c WINDOW STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_session_start';
CREATE FUNCTION streamext.session_end(
	"time" anyelement, rank bigint, idle interval, max_length interval, brackets text)
	RETURNS anyelement
	LANGUAGE c WINDOW STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streamext_session_end';

CREATE FUNCTION streamext.lag(value anycompatible, "offset" integer, "default" anycompatible)
	RETURNS anycompatible
	LANGUAGE internal WINDOW IMMUTABLE PARALLEL SAFE AS 'window_lag_with_offset_and_default';

CREATE FUNCTION streamext.keep_latest(internal, anyelement, bigint) RETURNS internal
	LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'streamext_keep_latest';
CREATE FUNCTION streamext.keep_earliest(internal, anyelement, bigint) RETURNS internal
	LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'streamext_keep_earliest';
CREATE FUNCTION streamext.kept_value(internal, anyelement, bigint) RETURNS anyelement
	LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'streamext_kept_value';
CREATE AGGREGATE streamext.latest(value anyelement, arrival bigint) (
	sfunc = streamext.keep_latest, stype = internal,
	finalfunc = streamext.kept_value, finalfunc_extra);
CREATE AGGREGATE streamext.earliest(value anyelement, arrival bigint) (
	sfunc = streamext.keep_earliest, stype = internal,
	finalfunc = streamext.kept_value, finalfunc_extra);

-- The planner replaces calls of these, which cannot be run.
CREATE FUNCTION streamext.arrival() RETURNS bigint
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.arrival_time(VARIADIC "any") RETURNS timestamptz
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.change_sign() RETURNS integer
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.lags(
	value anycompatible, "from" integer, "to" integer, "default" anycompatible)
	RETURNS anycompatiblearray
	LANGUAGE c WINDOW STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.dedup(ttl interval, "limit" bigint) RETURNS boolean
	LANGUAGE c WINDOW STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.changelog(is_ledger boolean, version "any") RETURNS integer
	LANGUAGE c WINDOW STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.asof_join(is_latest boolean) RETURNS boolean
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.lag_behind("offset" interval, silence interval, "left" "any", "right" "any")
	RETURNS boolean
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';
CREATE FUNCTION streamext.emit_version(VARIADIC "window" "any") RETURNS bigint
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'streamext_stream_only';

--
-- User interface
--

CREATE FUNCTION streamext.execute(statement text) RETURNS text
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_execute';
COMMENT ON FUNCTION streamext.execute IS 'runs a stream statement';

CREATE FUNCTION streamext.sync(stream regclass DEFAULT NULL, timeout interval DEFAULT '1 min')
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'streamext_sync';
COMMENT ON FUNCTION streamext.sync IS 'waits until committed changes have reached a stream';

CREATE FUNCTION streamext.verify(stream regclass) RETURNS bigint
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_verify';
COMMENT ON FUNCTION streamext.verify IS 'counts the rows in which a stream and its query differ';

CREATE FUNCTION streamext_internal.status(stream regclass, OUT state text, OUT last_error text)
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_status';

CREATE FUNCTION streamext_internal.statistics(
	stream regclass, OUT lag interval, OUT pending_bytes bigint, OUT rows_in bigint,
	OUT rows_out bigint, OUT batches bigint, OUT last_batch_at timestamptz,
	OUT last_batch_time interval, OUT max_batch_time interval, OUT total_batch_time interval,
	OUT state_bytes bigint, OUT retained_wal_bytes bigint, OUT rows_too_old bigint)
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_statistics';

CREATE VIEW streamext.streams AS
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
	t.last_error
FROM streamext_internal.stream s, streamext_internal.status(s.target) t
WHERE NOT EXISTS (SELECT FROM pg_class c
				  WHERE c.oid = s.target AND c.relnamespace = 'streamext_internal'::regnamespace);
COMMENT ON VIEW streamext.streams IS 'the streams of this database';

CREATE VIEW streamext.stat_streams AS
SELECT s.target AS stream, t.*
FROM streamext_internal.stream s, streamext_internal.statistics(s.target) t;
COMMENT ON VIEW streamext.stat_streams IS 'backlog and activity of each stream';

CREATE FUNCTION streamext_internal.fills(
	OUT pid integer, OUT stream text, OUT relid oid, OUT command text, OUT phase text,
	OUT stage integer, OUT stages integer, OUT rows_done bigint, OUT started_at timestamptz)
	RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'streamext_fills';
CREATE VIEW streamext.stat_progress_fill AS SELECT * FROM streamext_internal.fills();
COMMENT ON VIEW streamext.stat_progress_fill IS 'the statements that are filling a stream';

CREATE FUNCTION streamext_internal.rejections(
	stream regclass, OUT source regclass, OUT data jsonb, OUT sqlstate text, OUT message text,
	OUT detail text, OUT rejected_at timestamptz)
	RETURNS SETOF record LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_rejections';
CREATE VIEW streamext.rejected_rows AS
SELECT s.target AS stream, r.*
FROM streamext_internal.stream s, streamext_internal.rejections(s.target) r;
COMMENT ON VIEW streamext.rejected_rows IS 'the rows that streams have skipped, with their errors';

CREATE FUNCTION streamext.forget_rejected_rows(stream regclass, before timestamptz DEFAULT 'infinity')
	RETURNS bigint LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'streamext_forget_rejected_rows';
COMMENT ON FUNCTION streamext.forget_rejected_rows IS 'deletes the records of rejected events';

GRANT SELECT ON streamext.streams, streamext.stat_streams TO PUBLIC;
GRANT SELECT ON streamext.stat_progress_fill, streamext.rejected_rows TO PUBLIC;

--
-- What the coordinator of a Citus cluster calls on its nodes
--

CREATE FUNCTION streamext.local_shards(shard bigint, must_run boolean DEFAULT false)
	RETURNS SETOF regclass LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'streamext_local_shards';
COMMENT ON FUNCTION streamext.local_shards IS 'this node''s shards of the table that has a shard';

--
-- The mars3 access method
--

CREATE FUNCTION streamext_internal.mars3_handler(internal) RETURNS table_am_handler
	LANGUAGE c AS 'MODULE_PATHNAME', 'mars3_handler';
CREATE ACCESS METHOD mars3 TYPE TABLE HANDLER streamext_internal.mars3_handler;
COMMENT ON ACCESS METHOD mars3 IS 'sorted, compressed column storage';

CREATE FUNCTION streamext.compact(relation regclass) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mars3_compact';
COMMENT ON FUNCTION streamext.compact IS 'seals and merges a mars3 table now';

CREATE FUNCTION streamext.mars3_storage(
	relation regclass, OUT unsealed_rows bigint, OUT sealed_rows bigint, OUT deleted_rows bigint,
	OUT groups bigint, OUT row_tier_bytes bigint, OUT column_tier_bytes bigint,
	OUT uncompressed_bytes bigint, OUT compressed_bytes bigint, OUT compression_ratio float8)
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'mars3_storage';
COMMENT ON FUNCTION streamext.mars3_storage IS 'rows, sizes and compression of a mars3 table';

--
-- Take back what the installing role's default privileges have granted on the internal parts.
--

DO $$
DECLARE
	revocation text;
BEGIN
	FOR revocation IN
		SELECT DISTINCT format('REVOKE %s ON %s FROM %s', a.privilege_type, o.name,
							   CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
		FROM (SELECT oid::regclass::text, relacl FROM pg_class
			  WHERE relnamespace = 'streamext_internal'::regnamespace
			  UNION ALL
			  SELECT 'SCHEMA streamext_internal', nspacl FROM pg_namespace
			  WHERE nspname = 'streamext_internal'
			  UNION ALL
			  SELECT 'FUNCTION ' || oid::regprocedure, proacl FROM pg_proc
			  WHERE pronamespace = 'streamext'::regnamespace AND prorettype = 'trigger'::regtype
			 ) o (name, acl), aclexplode(o.acl) a
		WHERE a.grantee NOT IN (a.grantor, 'pg_database_owner'::regrole)
	LOOP
		EXECUTE revocation;
	END LOOP;
END $$;
