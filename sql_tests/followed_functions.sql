-- Under STREAMING, a SQL function is expanded where that keeps its meaning, and is otherwise
-- called again at each refresh.
\set topic followed_functions
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
\i :tests/sql/include/clock.psql
\i :tests/sql/include/refresh.psql
SET client_min_messages = warning;

CREATE TABLE label (id int PRIMARY KEY, txt varchar(10), kind int);
CREATE TABLE thing (id int PRIMARY KEY, label int, doc json DEFAULT '{"kind": 1}');
CREATE INDEX ON label (kind);
CREATE INDEX ON label (txt);
CREATE INDEX ON thing (label);
INSERT INTO label VALUES (1, 'one', 1), (2, 'two', 1), (3, 'three', 2);
INSERT INTO thing VALUES (1, 1), (2, 2), (3, NULL), (4, 9), (5, 1);
CREATE VIEW first_kind AS SELECT * FROM label WHERE kind = 1;
CREATE TYPE tag AS (n int);

CREATE FUNCTION by_return(i int) RETURNS text STABLE LANGUAGE sql
RETURN (SELECT txt FROM label WHERE id = i);
CREATE FUNCTION by_atomic(i int) RETURNS text STABLE LANGUAGE sql
BEGIN ATOMIC SELECT txt FROM label WHERE id = i; END;
CREATE FUNCTION by_string(i int, suffix text DEFAULT '!') RETURNS text STABLE LANGUAGE sql
AS 'SELECT txt || suffix FROM first_kind WHERE id = i';
CREATE FUNCTION last_of_kind(int) RETURNS text STABLE LANGUAGE sql
AS 'SELECT txt FROM label WHERE kind = $1 ORDER BY id DESC';
CREATE FUNCTION count_strictly(int) RETURNS int STABLE STRICT LANGUAGE sql
AS 'SELECT count(*) FROM label WHERE kind = $1';
CREATE FUNCTION nested(int) RETURNS text STABLE LANGUAGE sql AS 'SELECT upper(by_string($1))';
CREATE FUNCTION or_label(anyelement, int) RETURNS anyelement STABLE LANGUAGE sql
AS 'SELECT $1 FROM label WHERE id = $2';
CREATE FUNCTION of_kind(int) RETURNS SETOF label STABLE LANGUAGE sql
AS 'SELECT * FROM label WHERE kind = $1';
CREATE FUNCTION texts(int) RETURNS SETOF text STABLE STRICT LANGUAGE sql
AS 'SELECT txt FROM label WHERE kind = coalesce($1, 1)';
CREATE FUNCTION pairs() RETURNS TABLE (n bigint, txt text) STABLE LANGUAGE sql
BEGIN ATOMIC SELECT id, txt FROM label; END;
CREATE FUNCTION has_label(int, text) RETURNS boolean STABLE LANGUAGE sql
RETURN EXISTS (SELECT FROM label WHERE id = $1 AND txt = $2);
CREATE OPERATOR === (function = has_label, leftarg = int, rightarg = text);
CREATE FUNCTION tag_text(tag) RETURNS text STABLE LANGUAGE sql RETURN by_return($1.n);
CREATE CAST (tag AS text) WITH FUNCTION tag_text;

CALL stream_view('e_scalars', 'SELECT id, by_return(label), by_atomic(label) FROM thing');
CALL stream_view('e_string', $$SELECT by_string(label) a, by_string(suffix => '?', i => id) b FROM thing$$);
CALL stream_view('e_first_row', 'SELECT id, last_of_kind(label) FROM thing');
CALL stream_view('e_strict', 'SELECT id, count_strictly(label) FROM thing');
CALL stream_view('e_nested', 'SELECT id, nested(length(by_atomic(label)) - 2) FROM thing');
CALL stream_view('e_polymorphic', 'SELECT or_label(id * 1.5, label) FROM thing');
CALL stream_view('e_grouped', $$SELECT by_atomic(label), by_return(count(*)::int), max(by_string(id))
    FROM thing GROUP BY by_atomic(label) HAVING by_atomic(label) IS DISTINCT FROM 'two'$$);
CALL stream_view('e_set', 'SELECT * FROM of_kind(1)');
CALL stream_view('e_lateral', 'SELECT t.id, k.txt FROM thing t LEFT JOIN of_kind(t.label) k ON true');
CALL stream_view('e_strict_set', 'SELECT id, x FROM thing, texts(label) x');
CALL stream_view('e_table', 'SELECT n, txt, to_jsonb(p) FROM pairs() p');
CALL stream_view('e_operator', $$SELECT id FROM thing WHERE label === 'one'$$);
CALL stream_view('e_cast', 'SELECT ROW(label)::tag::text FROM thing');
CREATE STREAM e_cte AS WITH c AS (SELECT by_return(label) FROM thing) SELECT * FROM STREAMING c;

-- These cannot be expanded
CREATE FUNCTION procedural(i int) RETURNS text STABLE LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT txt FROM label WHERE id = i); END';
CREATE FUNCTION procedural_set(k int) RETURNS SETOF label STABLE LANGUAGE plpgsql
AS 'BEGIN RETURN QUERY SELECT * FROM label WHERE kind = k; END';
CREATE FUNCTION as_definer(int) RETURNS text STABLE SECURITY DEFINER LANGUAGE sql RETURN by_return($1);
CREATE FUNCTION with_setting(int) RETURNS text STABLE SET extra_float_digits = -13 LANGUAGE sql
RETURN by_return($1) || pi();
CREATE FUNCTION two_statements(int) RETURNS text STABLE LANGUAGE sql AS 'SELECT 1; SELECT by_return($1)';
CREATE FUNCTION recursive(n int) RETURNS text STABLE LANGUAGE sql
AS 'SELECT CASE WHEN n > 0 THEN (SELECT txt FROM label WHERE id = n) || recursive(n - 1) ELSE ''.'' END';
CREATE FUNCTION first_rows(n int) RETURNS SETOF int STABLE LANGUAGE sql
AS 'SELECT id FROM label ORDER BY txt LIMIT n';
CREATE FUNCTION whole(int) RETURNS label STABLE LANGUAGE sql AS 'SELECT * FROM label WHERE id = $1';
CREATE FUNCTION from_catalog(int) RETURNS text STABLE LANGUAGE sql
RETURN (SELECT attname FROM pg_attribute WHERE attrelid = 'label'::regclass AND attnum = $1);
CREATE FUNCTION by_document(json) RETURNS bigint STABLE LANGUAGE sql
RETURN (SELECT count(*) FROM label WHERE kind > ($1 ->> 'kind')::int - id);
CREATE FUNCTION first_labels(int) RETURNS bigint STABLE LANGUAGE sql
RETURN (SELECT count(*) FROM (SELECT FROM label ORDER BY id LIMIT $1) l);

CALL stream_view('r_procedural', 'SELECT id, procedural(label) FROM thing');
CALL stream_view('r_filter', $$SELECT count(*), max(id) FROM thing WHERE procedural(label) LIKE '%o%'$$);
CALL stream_view('r_only_function', 'SELECT kind, count(*) FROM procedural_set(1) GROUP BY kind');
CALL stream_view('r_lateral', 'SELECT t.id, k.txt FROM thing t LEFT JOIN procedural_set(t.label) k ON true');
CALL stream_view('r_preserved', 'SELECT k.txt, t.id FROM procedural_set(1) k LEFT JOIN thing t ON t.label = k.id');
CALL stream_view('r_join', 'SELECT t.id, l.id AS l FROM thing t JOIN label l ON l.id = length(procedural(t.label)) - 2');
CALL stream_view('r_correlated', $$SELECT id, (SELECT count(*) FROM label WHERE txt = procedural(t.label)),
    procedural(id) IN (SELECT txt FROM label WHERE kind = 1) AS listed FROM thing t$$);
CALL stream_view('r_window', 'SELECT id, rank() OVER (ORDER BY procedural(label)), by_return((row_number() OVER (ORDER BY id))::int) FROM thing');
CALL stream_view('r_group_expression', 'SELECT by_return(id % 2 + 1), count(*) FROM thing GROUP BY id % 2');
CALL stream_view('r_environment', 'SELECT as_definer(label), with_setting(label), two_statements(label) FROM thing');
CALL stream_view('r_recursive', 'SELECT id, recursive(label) FROM thing');
CALL stream_view('r_limit', 'SELECT id, n FROM thing, first_rows(id) n');
CALL stream_view('r_forms', $$SELECT (whole(label)).txt, from_catalog(label), texts(label),
    label === ANY ('{one,uno}'::text[]) AS any_label FROM thing$$);
CALL stream_view('r_numbered', 'SELECT count(*), max(ordinality) FROM of_kind(1) WITH ORDINALITY');
CALL stream_view('r_document', 'SELECT id, by_document(doc) FROM thing');
CALL stream_view('r_refused_body', 'SELECT id, first_labels(id) FROM thing');
CALL stream_view('r_in_recursion', $$WITH RECURSIVE r (id, path) AS (SELECT id, '' FROM thing WHERE id < 3
    UNION ALL SELECT t.id, path || coalesce(procedural(t.label), '-') FROM r JOIN thing t ON t.id = r.id + 1)
    TABLE r$$);
SELECT stream, sources, replace(refreshed, 'followed_functions.', '') AS refreshed FROM follows();
SELECT compare();

-- The tables of an expanded function are followed at once. The others wait for a refresh.
UPDATE label SET txt = 'uno' WHERE id = 1;
INSERT INTO label VALUES (9, 'nine', 1);
DELETE FROM label WHERE id = 2;
SELECT compare('e\_%');
SELECT * FROM r_procedural ORDER BY id;

-- Captured changes apply at once, and take back what was stored
INSERT INTO thing VALUES (6, 1);
DELETE FROM thing WHERE id = 2;
CALL sync();
SELECT * FROM r_procedural ORDER BY id;
CALL pass();
SELECT compare();

-- Changes and a refresh in one batch, with seeded random data
SELECT setseed(0.15);
CREATE PROCEDURE churn() LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM thing WHERE id = (SELECT (random() * 8)::int);
    INSERT INTO thing SELECT (random() * 8)::int, nullif((random() * 5)::int, 0)
    FROM generate_series(1, 3) ON CONFLICT DO NOTHING;
    INSERT INTO label VALUES ((random() * 5)::int, left(md5(random()::text), 3 + (random() * 3)::int),
                              (random() * 2)::int)
    ON CONFLICT (id) DO UPDATE SET txt = excluded.txt, kind = excluded.kind;
    CALL pass();
END $$;
CALL churn();
CALL churn();
SELECT compare();
CALL churn();
CALL churn();
SELECT compare();

CALL set_clock(NULL);
\i :tests/sql/include/teardown.psql
