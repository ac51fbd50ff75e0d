-- Every way of changing a table reaches its streams.
\set topic capture
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql

CREATE TABLE owner (id int PRIMARY KEY);
CREATE TABLE t (
    id int PRIMARY KEY DEFERRABLE,
    owner int REFERENCES owner ON UPDATE CASCADE ON DELETE CASCADE,
    v int,
    twice int GENERATED ALWAYS AS (v * 2) STORED
);
CREATE TABLE u (id int PRIMARY KEY, owner int REFERENCES owner ON DELETE SET NULL);
INSERT INTO owner VALUES (1), (2);
CREATE STREAM t_rows AS SELECT * FROM STREAMING t;
CREATE STREAM t_twice AS SELECT sum(twice) FROM STREAMING t;
CREATE STREAM t_looked_up AS SELECT t.id, v FROM STREAMING t LEFT JOIN u USING (id);
CREATE STREAM u_rows AS SELECT * FROM STREAMING u;
\set compare 'SELECT compare(verify => false);'

COPY t (id, owner, v) FROM stdin;
1	1	10
2	1	20
3	2	\N
\.
INSERT INTO u VALUES (1, 1), (2, NULL) ON CONFLICT DO NOTHING;
:compare
INSERT INTO u VALUES (1, 2), (3, 2) ON CONFLICT (id) DO UPDATE SET owner = excluded.owner;
MERGE INTO t USING (VALUES (1), (2), (4)) s (id) ON t.id = s.id
WHEN MATCHED AND s.id = 1 THEN DELETE
WHEN MATCHED THEN UPDATE SET v = v + 1
WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1, 40);
:compare
WITH moved AS (DELETE FROM t WHERE id = 4 RETURNING *) INSERT INTO t SELECT id, owner, 41 FROM moved;
:compare
-- A deferrable key is not unique meanwhile
UPDATE t SET id = id + 1;
:compare
UPDATE owner SET id = 5 WHERE id = 1;
DELETE FROM owner WHERE id = 2;
:compare
SELECT * FROM t_rows ORDER BY id;
SET session_replication_role = replica;
INSERT INTO t VALUES (9, 5, 90);
TRUNCATE u;
RESET session_replication_role;
:compare
TRUNCATE owner CASCADE;
:compare
DROP TABLE owner, t, u CASCADE;

-- Triggers that change the row, whether they fire before or after ours
CREATE TABLE job (id int PRIMARY KEY, state text);
CREATE TABLE note (state text, note text);
INSERT INTO note VALUES ('new', 'n'), ('queued', 'q');
CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE job SET state = 'queued' WHERE id = NEW.id;
    DELETE FROM job WHERE id = NEW.id AND id < 0;
    RETURN NULL;
END $$;
CREATE STREAM jobs AS SELECT * FROM STREAMING job;
CREATE STREAM job_states AS SELECT state, count(*), min(id) FROM STREAMING job GROUP BY state;
CREATE STREAM job_notes AS SELECT id, note FROM STREAMING job JOIN note USING (state);
CREATE STREAM job_bag AS SELECT note FROM STREAMING job JOIN note USING (state);
CREATE TRIGGER "!first" AFTER INSERT ON job FOR EACH ROW EXECUTE FUNCTION enqueue();
INSERT INTO job VALUES (1, 'new');
:compare
TABLE jobs;
INSERT INTO job VALUES (2, 'new'), (-2, 'new');
:compare
ALTER TRIGGER "!first" ON job RENAME TO "~~last";
INSERT INTO job VALUES (3, 'new'), (-3, 'new');
:compare
DROP TRIGGER "~~last" ON job;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON job INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION enqueue();
INSERT INTO job VALUES (4, 'new'), (-4, 'new');
:compare
DROP TRIGGER at_commit ON job;
CREATE FUNCTION screen() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.state := 'queued';
    RETURN CASE WHEN NEW.id > 0 THEN NEW END;
END $$;
CREATE TRIGGER screen BEFORE INSERT ON job FOR EACH ROW EXECUTE FUNCTION screen();
INSERT INTO job VALUES (5, 'new'), (-5, 'new');
:compare
TABLE job_states;

-- Triggers that write around a TRUNCATE
CREATE FUNCTION add_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO job VALUES (TG_ARGV[0]::int);
    RETURN NULL;
END $$;
CREATE TRIGGER zz_before BEFORE TRUNCATE ON job EXECUTE FUNCTION add_job(10);
CREATE TRIGGER aa_after AFTER TRUNCATE ON job EXECUTE FUNCTION add_job(11);
TRUNCATE job;
:compare
TABLE jobs;
DROP TABLE job CASCADE;

-- No key, and types without "="
CREATE TABLE shapes (n int, p point, j json, b box);
CREATE STREAM all_shapes AS SELECT p, j, b FROM STREAMING shapes;
INSERT INTO shapes VALUES (1, '(1,1)', '{"a": 1}', '(0,0),(1,4)'),
    (2, '(1,1)', '{"a":1}', '(0,0),(1,4)'), (3, '(1,1)', '{"a":1}', '(0,0),(2,2)'),
    (4, '(1,1)', '{"a":1}', '(0,0),(2,2)'), (5, NULL, NULL, NULL);
SELECT compare();
UPDATE shapes SET p = '(2,2)' WHERE n = 3;
DELETE FROM shapes WHERE n IN (2, 5);
SELECT compare();
SELECT * FROM all_shapes ORDER BY p[0], j::text COLLATE "C";

-- xml has none either; a server built without libxml can store only NULL in it
CREATE TABLE pages (n int, x xml);
CREATE STREAM all_pages AS SELECT x FROM STREAMING pages;
DO $$
BEGIN
    INSERT INTO pages VALUES (1, '<a/>'::text::xml), (2, '<a/>'::text::xml), (3, '<b/>'::text::xml);
EXCEPTION WHEN feature_not_supported THEN
    INSERT INTO pages VALUES (1), (2), (3);
END $$;
SELECT compare('all_pages');
UPDATE pages SET x = (SELECT x FROM pages WHERE n = 3) WHERE n = 1;
DELETE FROM pages WHERE n = 3;
SELECT compare('all_pages');

-- Values stored out of line or compressed: unchanged by an update, or long vacuumed away
CREATE TYPE boxed AS (body text);
CREATE TABLE docs (id int, body text, nested boxed, list text[]);
CREATE STREAM all_docs AS SELECT * FROM STREAMING docs;
INSERT INTO docs SELECT i, body, ROW(body)::boxed, ARRAY[body]
FROM (VALUES (1, noise(1, 100000)), (2, repeat('x', 100000)), (3, repeat('x', 3000))) v (i, body);
SELECT compare('all_docs');
ALTER STREAM all_docs PAUSE;
UPDATE docs SET id = id + 10;
DELETE FROM docs WHERE id = 11;
VACUUM FULL docs;
ALTER STREAM all_docs RESUME;
SELECT compare('all_docs');

-- Vacuum never truncates a log or its TOAST table, which would make writers wait.
SELECT bool_and('vacuum_truncate=false' = ANY (l.reloptions))
    AND bool_and(coalesce('vacuum_truncate=false' = ANY (t.reloptions), false)) AS never_truncated
FROM pg_class l JOIN pg_class t ON t.oid = l.reltoastrelid
WHERE l.relnamespace = 'streamext_internal'::regnamespace AND l.relname LIKE 'log\_%';

\i :tests/sql/include/teardown.psql
