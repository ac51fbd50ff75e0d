-- Subqueries in any number and place, in the shapes that applications give their views.
\set topic application_views
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/setup.psql
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on

CREATE TABLE members (id int PRIMARY KEY, name text, banned boolean, profile json);
CREATE TABLE forums (id int PRIMARY KEY, title text, locked boolean);
CREATE TABLE posts (id int PRIMARY KEY, forum int, author int, body text, posted date);
CREATE TABLE comments (id int PRIMARY KEY, post int, author int, body text, posted date);
CREATE TABLE votes (post int, voter int, score int, PRIMARY KEY (post, voter));
INSERT INTO members SELECT n, 'member ' || n, n = 3, json_build_object('least', n) FROM generate_series(1, 4) n;
INSERT INTO forums VALUES (1, 'bread', false), (2, 'cake', true);
INSERT INTO posts SELECT n, n % 2 + 1, n % 4 + 1, 'post ' || n, date '2024-01-01' + n FROM generate_series(1, 5) n;
INSERT INTO comments SELECT n, n % 3 + 1, n % 4 + 1, 'comment ' || n, date '2024-02-01' + n FROM generate_series(1, 8) n;
INSERT INTO votes SELECT p, v, CASE WHEN (p + v) % 3 = 0 THEN -1 ELSE 1 END FROM generate_series(1, 3) p, generate_series(1, 4) v;

-- All missing join indexes come in one error, each once
CREATE VIEW threads AS SELECT f.title, p.id, c.body, m.name, a.name AS poster
FROM forums f JOIN posts p ON p.forum = f.id JOIN comments c ON c.post = p.id
    JOIN members m ON m.id = c.author JOIN members a ON a.id = p.author
    LEFT JOIN votes v ON v.post = p.id AND v.voter = 1;
CREATE STREAM thread_list AS SELECT * FROM STREAMING threads;
CREATE INDEX ON posts (forum);
CREATE INDEX ON posts (author);
CREATE INDEX ON comments (post);
CREATE INDEX ON comments (author);
CREATE STREAM thread_list AS SELECT * FROM STREAMING threads;

-- A post with all that a page shows of it
CREATE VIEW post_page AS SELECT p.id, p.body,
    (SELECT name FROM members WHERE id = p.author) AS author,
    (SELECT banned FROM members WHERE id = p.author) AS author_banned,
    (SELECT title FROM forums WHERE id = p.forum) AS forum,
    (SELECT locked FROM forums WHERE id = p.forum) AS forum_locked,
    (SELECT count(*) FROM comments WHERE post = p.id) AS comments,
    (SELECT count(DISTINCT author) FROM comments WHERE post = p.id) AS commenters,
    (SELECT max(posted) FROM comments WHERE post = p.id) AS last_activity,
    (SELECT body FROM comments WHERE post = p.id ORDER BY posted DESC, id LIMIT 1) AS last_comment,
    (SELECT m.name FROM comments c JOIN members m ON m.id = c.author WHERE c.post = p.id
     ORDER BY c.posted, c.id LIMIT 1) AS first_commenter,
    (SELECT coalesce(sum(score), 0) FROM votes WHERE post = p.id) AS score,
    (SELECT count(*) FROM votes WHERE post = p.id AND score > 0) AS upvotes,
    (SELECT count(*) FILTER (WHERE score > 0) * 100 / nullif(count(*), 0) FROM votes WHERE post = p.id) AS liked,
    (SELECT avg(posted - p.posted) FROM comments WHERE post = p.id) AS days_to_comment,
    (SELECT count(*) FROM posts o WHERE o.author = p.author AND o.id <> p.id) AS other_posts,
    (SELECT score FROM votes WHERE post = p.id AND voter = p.author) AS own_vote
FROM posts p;
CREATE STREAM post_pages AS SELECT * FROM STREAMING post_page;

-- Documents of parents with their children, two levels deep
CREATE VIEW forum_document AS SELECT f.id, to_jsonb(f) || jsonb_build_object('posts', coalesce((
    SELECT jsonb_agg(to_jsonb(p) || jsonb_build_object(
        'author', (SELECT to_jsonb(m) - 'profile' FROM members m WHERE m.id = p.author),
        'comments', (SELECT jsonb_agg(c ORDER BY c.id) FROM comments c WHERE c.post = p.id)) ORDER BY p.id)
    FROM posts p WHERE p.forum = f.id), '[]')) AS document
FROM forums f;
CREATE STREAM forum_documents AS SELECT * FROM STREAMING forum_document;
CREATE STREAM post_documents AS SELECT row_to_json(d)::text FROM (
    SELECT p.id, p.body, (SELECT json_agg(c ORDER BY c.id) FROM (
        SELECT id, body FROM STREAMING comments WHERE post = p.id) c) AS comments
    FROM STREAMING posts p) d;

-- In VALUES
CREATE STREAM dashboard AS SELECT * FROM (VALUES
    ('posts', (SELECT count(*) FROM STREAMING posts)), ('version', 2),
    ('comments', (SELECT count(*) FROM STREAMING comments))) figures (name, value);
CREATE STREAM unpivoted AS SELECT id, kind, n FROM STREAMING posts p, LATERAL (VALUES
    ('votes', (SELECT count(*) FROM STREAMING votes WHERE post = p.id)), ('length', length(body))) v (kind, n);

-- In the arguments of functions in FROM
CREATE STREAM calendar AS SELECT day::date, count(c.id)
FROM generate_series((SELECT min(posted) FROM STREAMING comments)::timestamp,
                     (SELECT max(posted) FROM STREAMING comments), '1 day') day
LEFT JOIN STREAMING comments c ON c.id = extract(day FROM day)::int GROUP BY 1;
CREATE STREAM ranked AS SELECT p.id, r.* FROM STREAMING posts p LEFT JOIN
    unnest(ARRAY(SELECT body FROM STREAMING comments WHERE post = p.id ORDER BY id)) WITH ORDINALITY r ON true;

-- With a volatile call on the left, and with an outer column that has no "="
CREATE FUNCTION same(n int) RETURNS int VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN n; END';
CREATE STREAM commented AS SELECT id, same(id) NOT IN (SELECT post FROM STREAMING comments) AS silent
FROM STREAMING posts WHERE same(author) IN (SELECT id FROM STREAMING members WHERE NOT banned);
CREATE STREAM above_least AS
SELECT id, (SELECT count(*) FROM STREAMING posts WHERE id > (m.profile ->> 'least')::int) FROM STREAMING members m;
SELECT compare(verify => false);

BEGIN;
INSERT INTO posts VALUES (6, 1, 1, 'post 6', '2024-03-01');
INSERT INTO comments VALUES (9, 6, 2, 'comment 9', '2024-03-02');
DELETE FROM comments WHERE id = 1;
UPDATE votes SET score = -score WHERE voter = 2;
UPDATE members SET name = upper(name), banned = id = 2, profile = CASE WHEN id > 1 THEN '{"least": 4}'::json END;
COMMIT;
SELECT compare(verify => false);
SELECT comments, last_comment, first_commenter, days_to_comment::int, other_posts FROM post_pages WHERE id = 6;

DELETE FROM posts WHERE forum = 2;
TRUNCATE comments;
SELECT compare(verify => false);
SELECT document FROM forum_documents WHERE id = 2;
TABLE stopped;

\i :tests/sql/include/teardown.psql
