-- Sealed rows are as private as those of a heap.
\set topic mars3_privileges
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/mars3.psql
\pset format unaligned
\pset tuples_only on

CREATE TABLE m (id int, secret text) USING mars3 WITH (compresstype = none);
CREATE TABLE h (secret text) USING heap;
INSERT INTO m VALUES (1, 'hidden');
CALL compact('m');
ALTER TABLE m ENABLE ROW LEVEL SECURITY;

-- The SQLSTATE of a statement on a table's TOAST relation, for which it has "@".
CREATE FUNCTION on_toast(relation regclass, statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(statement, '@',
                    (SELECT reltoastrelid::regclass::text FROM pg_class WHERE oid = relation));
    RETURN 'allowed';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END $$;
SELECT on_toast('m', 'TABLE @');

CREATE ROLE regress_mars3_reader IN ROLE pg_read_all_data, pg_write_all_data;
SET ROLE regress_mars3_reader;
SELECT count(*) FROM m;
SELECT statement, on_toast('m', statement) FROM unnest(ARRAY[
    'TABLE @', 'SELECT (SELECT count(*) FROM @)', 'CREATE TEMP VIEW v AS TABLE @; TABLE v',
    'CREATE TEMP TABLE t AS TABLE @', 'DECLARE c CURSOR FOR TABLE @',
    $$INSERT INTO @ VALUES (1, 1, '')$$, 'UPDATE @ SET chunk_seq = 0', 'DELETE FROM @', 'TRUNCATE @'
]) statement;
SELECT reltoastrelid::regclass AS toast FROM pg_class WHERE oid = 'm'::regclass \gset
\set VERBOSITY sqlstate
COPY (TABLE :toast) TO STDOUT;
COPY :toast TO STDOUT;
\set VERBOSITY default
SELECT on_toast('h', 'TABLE @');
SELECT outcome($$SELECT tiers('m')$$);
RESET ROLE;

-- Under a policy, only leakproof comparisons see a group's bounds. Those of numeric are not.
CREATE TABLE paid USING mars3 WITH (order_by = id, group_rows = 4, autoseal = off) AS
SELECT id, id::numeric AS salary FROM generate_series(1, 12) id;
ALTER TABLE paid ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON paid USING (id % 2 = 0);
SELECT groups_read('SELECT FROM paid WHERE salary > 8');
SET ROLE regress_mars3_reader;
SELECT groups_read('SELECT FROM paid WHERE salary > 8');
SELECT groups_read('SELECT FROM paid WHERE id > 8');
SELECT array_agg(id ORDER BY id) FROM paid WHERE id > 8;
RESET ROLE;

-- The database's owner may maintain the TOAST relation, which neither shows nor loses a row.
SELECT current_user AS first_owner \gset
ALTER DATABASE :"DBNAME" OWNER TO regress_mars3_reader;
SET ROLE regress_mars3_reader;
SELECT on_toast('m', 'TABLE @');
SELECT outcome($$CALL compact('m')$$);
VACUUM FULL :toast;
SET client_min_messages = error;
ANALYZE :toast;
RESET client_min_messages;
SELECT count(*) FROM pg_statistic WHERE starelid = :'toast'::regclass;
RESET ROLE;
ALTER DATABASE :"DBNAME" OWNER TO :"first_owner";
TABLE m;

-- The figures are for those who may read every row and column.
ALTER ROLE regress_mars3_reader BYPASSRLS;
SET ROLE regress_mars3_reader;
SELECT tiers('m');
RESET ROLE;
REVOKE pg_read_all_data FROM regress_mars3_reader;
GRANT SELECT (id) ON m TO regress_mars3_reader;
SET ROLE regress_mars3_reader;
SELECT outcome($$SELECT tiers('m')$$);
RESET ROLE;
DROP OWNED BY regress_mars3_reader;
DROP ROLE regress_mars3_reader;

\i :tests/sql/include/teardown.psql
