"""Rejected rows, and a replaced definition, through a dump and restore by a database's owner."""

from support.waiting import sync

SOURCE = """
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE t (gone int, id int PRIMARY KEY, mood mood, v int);
ALTER TABLE t DROP gone;
INSERT INTO t VALUES (1, 'low', 0), (2, 'high', 0), (3, 'low', 5);
CREATE STREAM s AS SELECT mood FROM STREAMING t;
CREATE OR REPLACE STREAM s AS (SELECT mood, sum(100 / v) FROM STREAMING t GROUP BY mood)
    WITH (on_error = 'skip');
CREATE STREAM events AS (SELECT id, 100 / v FROM STREAMING INSERT t) WITH (on_error = 'skip');
ALTER STREAM s PAUSE;
UPDATE t SET v = 10 WHERE id = 1;
"""

REJECTED = "SELECT stream::text, data, message FROM streamext.rejected_rows ORDER BY 1, data->>'id'"


def test_rejected_rows_are_restored(cluster, db, conn):
    copy = cluster.create_database("skipping_copy", extension=False)
    conn.execute("CREATE ROLE skipper LOGIN")
    for database in [db, copy]:
        conn.execute(f"ALTER DATABASE {database.name} OWNER TO skipper")
    with db.connect(user="skipper") as owner:
        owner.execute(SOURCE)
    copy.psql(db.run("pg_dump", "-Uskipper"))

    with copy.connect(user="skipper") as owner:
        owner.execute("ALTER STREAM s RESUME")
        sync(owner)
        assert owner.execute("TABLE s").fetchall() == [("low", 30)]
        assert owner.execute(REJECTED).fetchall() == [
            ("events", {"id": "1", "v": "0"}, "division by zero"),
            ("events", {"id": "2", "v": "0"}, "division by zero"),
            ("s", {"mood": "high", "v": "0"}, "division by zero"),
        ]
        owner.execute("DELETE FROM t WHERE id = 2")
        sync(owner)
        assert [stream for stream, _, _ in owner.execute(REJECTED)] == ["events", "events"]
        owner.execute("CREATE OR REPLACE STREAM s AS"
                      " SELECT mood, sum(v), count(*) FROM STREAMING t GROUP BY mood")
        assert owner.execute("TABLE s").fetchall() == [("low", 15, 2)]

    cluster.drop_database(copy.name)
    conn.execute("REASSIGN OWNED BY skipper TO CURRENT_USER; DROP ROLE skipper")
