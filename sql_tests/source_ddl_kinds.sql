-- Each kind of DDL on a source, with changes pending. It is refused, or the streams stay equal to
-- their queries, or they say that they are broken.
\set topic source_ddl_kinds
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = error;

CREATE ROLE regress_other;
CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';

-- Runs the statements on new tables, where %1$I is the name of a capture trigger on "low". The
-- streams read t, which has the partitions "low" and "high", or else "low" alone. Views stand for
-- their queries, since those follow renames.
CREATE PROCEDURE trial(source text, statements text, OUT outcome text, OUT streams text)
LANGUAGE plpgsql AS $$
BEGIN
    CREATE SCHEMA trial;
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TYPE pair AS (a int, b int);
    CREATE DOMAIN amount AS int;
    CREATE TABLE t (id int PRIMARY KEY, unused int, m mood, p pair, v amount NOT NULL) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (100) TO (300) PARTITION BY RANGE (id);
    CREATE TABLE high_1 PARTITION OF high FOR VALUES FROM (100) TO (200);
    CREATE TABLE spare (LIKE t);
    INSERT INTO spare VALUES (250, 0, 'sad', (1, 2), 3);
    INSERT INTO t SELECT id, 0, 'sad', (id, id)::pair, id FROM unnest('{1,2,3,101,102}'::int[]) id;
    EXECUTE format('CREATE VIEW rows_due AS SELECT id, m, p, v FROM %s', source);
    CREATE VIEW sums_due AS SELECT m, sum(v), max((p).a) FROM rows_due GROUP BY 1;
    PERFORM streamext.execute('CREATE STREAM rows AS SELECT * FROM STREAMING rows_due;'
        'CREATE STREAM sums AS SELECT * FROM STREAMING sums_due;'
        'ALTER STREAM rows PAUSE; ALTER STREAM sums PAUSE');
    COMMIT;

    UPDATE rows_due SET m = 'glad' WHERE id IN (2, 102);
    outcome := outcome(format(statements,
        (SELECT min(tgname) FROM pg_trigger WHERE tgrelid = 'low'::regclass)));
    COMMIT;
    PERFORM outcome('ALTER STREAM rows RESUME'), outcome('ALTER STREAM sums RESUME');
    UPDATE rows_due SET v = v + 1 WHERE id NOT IN (3, 101);
    DELETE FROM rows_due WHERE id = 3;
    COMMIT;

    SELECT string_agg(DISTINCT CASE
        WHEN outcome(format('CALL sync(%L)', name)) <> 'ok'
            THEN (SELECT state FROM streamext.streams WHERE stream::text = name)
        ELSE coalesce((SELECT min(d) FROM differences(name, format('TABLE %s_due', name)) d), 'equal')
    END, ', ') INTO streams FROM unnest('{rows,sums}'::text[]) name;
    COMMIT;
    DROP SCHEMA trial CASCADE;
END $$;
SET search_path = trial, source_ddl_kinds, helpers;
\pset format unaligned
\pset tuples_only on

SELECT format('CALL trial(%L, %L, NULL, NULL)', source, statements) FROM (VALUES
    -- The capture triggers, by way of the leaf and of its parent
    ('t', 'DROP TRIGGER IF EXISTS %1$I ON low CASCADE'),
    ('t', 'ALTER TABLE low ADD CHECK (true), DISABLE TRIGGER %1$I'),
    ('t', 'ALTER TABLE low DISABLE TRIGGER ALL'),
    ('t', 'ALTER TABLE t DISABLE TRIGGER ALL'),
    ('t', 'ALTER TABLE t ENABLE TRIGGER ALL; SET LOCAL session_replication_role = replica; DELETE FROM t WHERE id = 1'),
    ('low', 'ALTER TABLE t DISABLE TRIGGER USER'),
    ('t', 'CREATE OR REPLACE TRIGGER %1$I AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION nothing()'),
    ('low', 'CREATE OR REPLACE TRIGGER %1$I AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION nothing()'),
    ('t', 'CREATE TRIGGER %1$I AFTER INSERT ON spare FOR EACH ROW EXECUTE FUNCTION nothing(); ALTER TABLE high ATTACH PARTITION spare DEFAULT'),
    ('t', 'CREATE RULE skip AS ON INSERT TO low DO INSTEAD NOTHING; INSERT INTO low VALUES (9, 0, NULL, NULL, 9)'),

    -- Partitions
    ('t', 'ALTER TABLE high ATTACH PARTITION spare DEFAULT'),
    ('high', 'ALTER TABLE high ATTACH PARTITION spare DEFAULT; ALTER TABLE t DETACH PARTITION high'),
    ('t', 'ALTER TABLE t DETACH PARTITION high; ALTER TABLE t ATTACH PARTITION high DEFAULT'),
    ('t', 'ALTER TABLE t DETACH PARTITION low; DELETE FROM low WHERE id = 1; ALTER TABLE t ATTACH PARTITION low DEFAULT'),
    ('t', 'ALTER TABLE high DETACH PARTITION high_1; ALTER TABLE t ATTACH PARTITION high_1 FOR VALUES FROM (0) TO (9)'),
    ('t', 'CREATE TABLE IF NOT EXISTS low PARTITION OF t DEFAULT'),
    ('t', 'CREATE SCHEMA annex CREATE TABLE low PARTITION OF trial.t DEFAULT; INSERT INTO t VALUES (999, 0, NULL, NULL, 9); ALTER TABLE annex.low RENAME TO last; ALTER INDEX annex.low_pkey RENAME TO last_pkey; ALTER TABLE annex.last SET SCHEMA trial; DROP SCHEMA annex'),
    ('t', 'DROP TABLE high_1, high, high_1'),
    ('t', 'ALTER TABLE high_1 OWNER TO regress_other; DROP OWNED BY regress_other'),
    ('high', 'TRUNCATE t, high_1'),
    ('t', 'UPDATE t SET id = id + 50 WHERE id < 3; UPDATE t SET id = id + 100 WHERE id < 100'),
    ('t', 'ALTER TABLE spare SET UNLOGGED; ALTER TABLE high ATTACH PARTITION spare DEFAULT'),

    -- Columns and constraints
    ('t', 'ALTER TABLE t DROP unused, ADD unused text DEFAULT random()'),
    ('low', 'ALTER TABLE t ALTER unused TYPE numeric USING id'),
    ('low', 'ALTER TABLE t ALTER v TYPE amount USING 0'),
    ('low', 'ALTER TABLE t DROP v'),
    ('t', 'ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME unused TO v; DELETE FROM t WHERE id = 1'),
    ('t', 'ALTER TABLE t ALTER v DROP NOT NULL; INSERT INTO t (id) VALUES (9)'),
    ('t', 'ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t SELECT * FROM t'),
    ('low', 'ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t SELECT * FROM t'),
    ('t', 'ALTER TABLE t ALTER p SET STORAGE PLAIN, ALTER v SET DEFAULT 1, ALTER v SET STATISTICS 1'),
    ('t', 'ALTER TABLE low OWNER TO regress_other, SET (fillfactor = 50)'),

    -- The types of used columns
    ('t', 'ALTER TYPE mood RENAME VALUE ''sad'' TO ''blue'''),
    ('t', 'ALTER TYPE mood ADD VALUE ''calm'' BEFORE ''glad''; ALTER TYPE mood RENAME TO temper'),
    ('t', 'ALTER TYPE pair ADD ATTRIBUTE c int'),
    ('t', 'ALTER TYPE pair DROP ATTRIBUTE b'),
    ('t', 'ALTER TYPE pair DROP ATTRIBUTE a'),
    ('t', 'ALTER DOMAIN amount ADD CHECK (VALUE > 0)')
) trials (source, statements) \gexec

\pset format aligned
\pset tuples_only off
SET search_path = source_ddl_kinds, helpers;

-- A foreign partition's changes would pass unseen
CREATE FOREIGN DATA WRAPPER regress_wrapper;
CREATE SERVER regress_server FOREIGN DATA WRAPPER regress_wrapper;
CREATE TABLE keyless (id int) PARTITION BY RANGE (id);
CREATE STREAM counted AS SELECT count(*) FROM STREAMING keyless;
CREATE FOREIGN TABLE far (id int) SERVER regress_server;
SELECT outcome('CREATE FOREIGN TABLE farther PARTITION OF keyless DEFAULT SERVER regress_server');
SELECT outcome('ALTER TABLE keyless ATTACH PARTITION far DEFAULT');
DROP FOREIGN DATA WRAPPER regress_wrapper CASCADE;
DROP ROLE regress_other;

\i :tests/sql/include/teardown.psql
