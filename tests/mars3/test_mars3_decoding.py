"""Logical decoding shows a mars3 table as it shows a heap.

The twins are heap.t and mars3.t. Each statement runs on one and then on the other, so their
changes must come in runs that alternate and are equal but for the order of rows.
STREAMEXT_SEED repeats the choices.
"""

import itertools
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import decoding_settings, standby_of, throwaway_cluster, value
from support.waiting import sync, wait_for

TWINS = ("heap", "mars3")
STORAGE = {"heap": "USING heap", "mars3": "USING mars3 WITH (group_rows = 16, autoseal = off)"}
STATEMENTS = 60
LARGE = "(SELECT string_agg(md5((id + n)::text), '') FROM generate_series(1, 200) n)"
ROW = f"id, -id, id % 10, 'row ' || id, CASE id % 8 WHEN 0 THEN {LARGE} ELSE '' END"
IDENTITIES = {
    "default": "ADD PRIMARY KEY (id)",
    "index": "ADD PRIMARY KEY (id), REPLICA IDENTITY USING INDEX t_code_key",
    "full": "DROP CONSTRAINT t_code_key, REPLICA IDENTITY FULL",
    "nothing": "DROP CONSTRAINT t_code_key, REPLICA IDENTITY NOTHING",
}
# What PostgreSQL lets a table with each identity publish. Each is a clause and a list of actions.
PUBLICATIONS = {
    "default": [("", "insert"), ("", "update"), ("(id, k) WHERE (id % 3 = 0)", "")],
    "index": [("", ""), ("(code, note) WHERE (code % 2 = 0)", "")],
    "full": [("", ""), ("WHERE (k < 5)", ""), ("", "insert, delete")],
    "nothing": [("", "insert"), ("(k) WHERE (k < 5)", "insert")],
}


@pytest.fixture(scope="module")
def plugins(installation):
    """The output plugins that need no publication. Not every server has wal2json."""
    has_wal2json = any(installation.bindir.parent.rglob("wal2json.so"))
    return ["test_decoding", "wal2json"] if has_wal2json else ["test_decoding"]


@pytest.fixture(scope="module")
def settings(installation):
    chosen = {**decoding_settings(installation), "autovacuum": "off", "streamext.seal_delay": 0}
    chosen["wal_retrieve_retry_interval"] = "100ms"  # The pause between starts of subscriptions.
    if "output_plugin_libraries" in chosen:
        chosen["output_plugin_libraries"] += ", test_decoding, wal2json"
    return chosen


@pytest.fixture(scope="module")
def cluster(installation, settings):
    with throwaway_cluster(installation, "mars3_decoding", settings) as own:
        yield own


def on_both(connection, statement):
    for twin in TWINS:
        connection.execute(statement.replace("@", twin).replace("USING ?", STORAGE[twin]))


def create_twins(connection, identity="full"):
    """Their rows are sealed before any slot or publication exists."""
    on_both(connection, f"""
        CREATE SCHEMA @;
        CREATE TABLE @.t (id int, code int NOT NULL UNIQUE, k int, note text, large text) USING ?;
        ALTER TABLE @.t {IDENTITIES[identity]};
        INSERT INTO @.t SELECT {ROW} FROM generate_series(1, 100) id""")
    connection.execute("SELECT streamext.compact('mars3.t')")


def create_slot(connection, plugin):
    """The slot has the name of its plugin, and goes with the connection."""
    connection.execute("SELECT pg_create_logical_replication_slot(%s, %s, true)", [plugin] * 2)


def copy_ids(connection, table, ids):
    with connection.cursor().copy(f"COPY {table} (id, code) FROM STDIN") as load:
        load.write("".join(f"{id_}\t{-id_}\n" for id_ in ids))


def flush_wal(connection):
    """Batches and the sealer commit asynchronously, and only flushed WAL is decoded."""
    connection.execute("SELECT pg_logical_emit_message(true, '', '')")


def text_changes(connection, plugin):
    """The twin and the text of each change, leaving out those of other tables."""
    options = ["format-version", "2"] if plugin == "wal2json" else ["skip-empty-xacts", "on"]
    query = "SELECT data FROM pg_logical_slot_peek_changes(%s, NULL, NULL, %s, %s)"
    for (line,) in connection.execute(query, [plugin, *options]):
        if plugin == "wal2json":
            change = json.loads(line)
            yield change.pop("schema", None), json.dumps(change)
        elif found := re.fullmatch(r"table (\w+)\.(.*)", line, re.DOTALL):
            yield found.groups()


def published_changes(connection, publication):
    """The twin and the bytes of each pgoutput message that changes rows."""
    twin_of = {value(connection, "SELECT %s::regclass::oid", f"{twin}.t"): twin for twin in TWINS}
    for (message,) in connection.execute("""
        SELECT data FROM pg_logical_slot_peek_binary_changes(
            'pgoutput', NULL, NULL, 'proto_version', '1', 'publication_names', %s)
    """, [publication]):
        if message[:1] in b"IUD":
            yield twin_of[int.from_bytes(message[1:5], "big")], message[:1] + message[5:]


def assert_twins_decode_alike(changes):
    """Return the heap's changes."""
    runs = [
        (twin, sorted(change for _, change in run))
        for twin, run in itertools.groupby((c for c in changes if c[0] in TWINS), lambda c: c[0])
    ]
    assert runs and len(runs) % 2 == 0
    for first, second in zip(runs[::2], runs[1::2]):
        assert first[1] == second[1]
    return [change for twin, run in runs if twin == "heap" for change in run]


def assert_twins_hold_the_same(connection):
    for method in ("seqscan", "indexscan"):
        connection.execute(f"SET enable_{method} = off")
        heap, mars3 = (
            connection.execute(f"SELECT * FROM {twin}.t WHERE id > 0 ORDER BY id").fetchall()
            for twin in TWINS
        )
        assert mars3 == heap
        connection.execute(f"RESET enable_{method}")


def write(connection, choices, new_ids, has_key):
    """Make one change to both twins."""
    some = f"id % 11 = {choices.randrange(11)}"
    ids = list(itertools.islice(new_ids, choices.choice([1, 20])))
    statements = [
        None,
        f"INSERT INTO @.t SELECT {ROW} FROM generate_series({ids[0]}, {ids[-1]}) id",
        f"UPDATE @.t SET k = (k + 3) % 10 WHERE {some}",
        f"UPDATE @.t SET id = id + 100003 WHERE {some}",
        f"UPDATE @.t SET code = code - 100003, note = NULL WHERE {some}",
        f"UPDATE @.t SET large = large || '' WHERE {some}",
        f"DELETE FROM @.t WHERE {some} AND k < 5",
        f"""MERGE INTO @.t USING generate_series(1, 100, {choices.randint(5, 9)}) n ON id = n
            WHEN MATCHED AND k = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET note = 'merged'""",
    ]
    if has_key:
        statements.append(f"""INSERT INTO @.t SELECT id, code FROM heap.t WHERE {some}
                              ON CONFLICT (id) DO UPDATE SET k = t.k + 1""")
    if statement := choices.choice(statements):
        on_both(connection, statement)
    else:
        for twin in TWINS:
            copy_ids(connection, f"{twin}.t", ids)


@pytest.mark.parametrize("identity", IDENTITIES)
def test_twins_decode_alike(conn, plugins, identity, seed):
    choices = random.Random(seed)
    new_ids = itertools.count(101)
    create_twins(conn, identity)
    for number, (clause, actions) in enumerate(PUBLICATIONS[identity]):
        conn.execute(f"""
            CREATE PUBLICATION p{number} FOR TABLE heap.t {clause}, mars3.t {clause}
            WITH (publish = '{actions or "insert, update, delete"}')""")
    for plugin in ["pgoutput", *plugins]:
        create_slot(conn, plugin)

    on_both(conn, "UPDATE @.t SET k = k + 1 WHERE id <= 24")
    on_both(conn, f"INSERT INTO @.t SELECT {ROW} FROM generate_series(9001, 9010) id")
    for _ in range(STATEMENTS // 3):
        conn.execute("BEGIN")
        for _ in range(3):
            conn.execute("SAVEPOINT s")
            write(conn, choices, new_ids, identity in ("default", "index"))
            if choices.random() < 0.5:
                conn.execute("SELECT streamext.compact('mars3.t')")
            if choices.random() < 0.1:
                conn.execute("ROLLBACK TO s")
        conn.execute("COMMIT")
        conn.execute(choices.choice(["VACUUM mars3.t", "VACUUM FULL mars3.t", "SELECT"]))
        assert_twins_hold_the_same(conn)

    conn.execute("SELECT streamext.compact('mars3.t')")
    assert value(conn, "SELECT unsealed_rows FROM streamext.mars3_storage('mars3.t')") == 0
    for plugin in plugins:
        assert_twins_decode_alike(text_changes(conn, plugin))
    for number in range(len(PUBLICATIONS[identity])):
        assert_twins_decode_alike(published_changes(conn, f"p{number}"))


def test_large_values_are_sent_when_a_heap_would_send_them(conn):
    create_twins(conn, "default")
    on_both(conn, """
        CREATE FUNCTION @.shout() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN NEW.large := upper(NEW.large); RETURN NEW; END $$;
        CREATE TRIGGER shout BEFORE UPDATE OF note ON @.t
            FOR EACH ROW EXECUTE FUNCTION @.shout()""")
    create_slot(conn, "test_decoding")
    on_both(conn, "UPDATE @.t SET k = 1 WHERE id = 8")
    on_both(conn, "UPDATE @.t SET large = large || '' WHERE id = 16")
    on_both(conn, "UPDATE @.t SET note = '' WHERE id = 24")
    changes = assert_twins_decode_alike(text_changes(conn, "test_decoding"))
    assert ["unchanged-toast-datum" in change for change in changes] == [True, False, False]
    conn.execute("VACUUM mars3.t")
    assert_twins_hold_the_same(conn)


def test_subscribers_get_the_update_of_a_sealed_row_as_an_update(cluster, db, conn):
    """One subscriber has a column of its own, and the other takes only inserts."""
    conn.execute("""
        CREATE TABLE m (id int PRIMARY KEY, v int) USING mars3;
        INSERT INTO m VALUES (1, 1);
        CREATE PUBLICATION everything FOR TABLE m;
        CREATE PUBLICATION inserts FOR TABLE m WITH (publish = 'insert')""")
    expected = {
        "everything": [(1, 2, "local"), (2, 0, None)], "inserts": [(1, 1, "local"), (2, 0, None)],
    }
    for name in expected:
        conn.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [name])
    conn.execute("SELECT streamext.compact('m'); UPDATE m SET v = 2; INSERT INTO m VALUES (2, 0)")
    for name, rows in expected.items():
        with cluster.create_database(name, extension=False).connect() as copy:
            copy.execute("CREATE TABLE m (id int PRIMARY KEY, v int, note text)")
            copy.execute("INSERT INTO m VALUES (1, 1, 'local')")
            copy.execute(f"""
                CREATE SUBSCRIPTION {name}
                CONNECTION 'host={db.socket_dir} port={db.port} dbname={db.name} user=postgres'
                PUBLICATION {name} WITH (create_slot = false, copy_data = false)""")
            try:
                wait_for(copy, "SELECT count(*) FROM m WHERE id = 2")
                assert copy.execute("SELECT * FROM m ORDER BY id").fetchall() == rows
            finally:
                copy.execute(f"DROP SUBSCRIPTION {name}")
        cluster.drop_database(name)


def test_every_kind_of_load_is_decoded(conn, plugins):
    on_both(conn, "CREATE SCHEMA @")
    for plugin in plugins:
        create_slot(conn, plugin)
    on_both(conn, "CREATE TABLE @.t USING ? AS SELECT id, -id code FROM generate_series(1, 50) id")
    on_both(conn, "CREATE MATERIALIZED VIEW @.v USING ? AS TABLE @.t")
    on_both(conn, "REFRESH MATERIALIZED VIEW @.v")
    on_both(conn, "DROP MATERIALIZED VIEW @.v; ALTER TABLE @.t ALTER id TYPE int8")
    for twin in TWINS:
        with conn.transaction():
            conn.execute(f"TRUNCATE {twin}.t")
            copy_ids(conn, f"{twin}.t", range(50))
    for plugin in plugins:
        assert len(assert_twins_decode_alike(text_changes(conn, plugin))) >= 100


def test_wal2json_shows_a_load_a_delete_and_an_update(conn, plugins):
    if "wal2json" not in plugins:
        pytest.skip("this server has no wal2json")
    conn.execute("CREATE TABLE m (id int, code int) USING mars3 WITH (group_rows = 16)")
    conn.execute("ALTER TABLE m REPLICA IDENTITY FULL")
    create_slot(conn, "wal2json")
    copy_ids(conn, "m", range(1, 101))
    for change in ["DELETE FROM m WHERE id = 1", "UPDATE m SET id = -2 WHERE id = 2", "SELECT"]:
        conn.execute("SELECT streamext.compact('m')")
        conn.execute(change)
    changes = [json.loads(text) for schema, text in text_changes(conn, "wal2json") if schema]
    assert [
        (change["action"], *(change[row][0]["value"] for row in ("identity", "columns")
                             if row in change))
        for change in changes
    ] == [*(("I", id_) for id_ in range(1, 101)), ("D", 1), ("U", 2, -2)]


def test_streams_decode_alike(conn, plugins):
    conn.execute("CREATE TABLE source (id int PRIMARY KEY, k int)")
    conn.execute("INSERT INTO source SELECT id, id % 40 FROM generate_series(1, 200) id")
    on_both(conn, "CREATE SCHEMA @")
    conn.execute("CREATE PUBLICATION p FOR TABLES IN SCHEMA heap, mars3")
    for plugin in ["pgoutput", *plugins]:
        create_slot(conn, plugin)
    on_both(conn, """
        CREATE STREAM @.t AS (SELECT k, sum(id) FROM STREAMING source GROUP BY k) USING ?""")
    for change in [
        "UPDATE source SET id = -id WHERE k < 10", "DELETE FROM source WHERE k > 30",
        "INSERT INTO source SELECT id, id FROM generate_series(201, 300) id",
    ]:
        conn.execute("SELECT streamext.compact('mars3.t')")
        conn.execute(change)
        sync(conn)
    flush_wal(conn)
    for changes in [published_changes(conn, "p"), *(text_changes(conn, p) for p in plugins)]:
        changes = list(changes)
        heap, mars3 = (sorted(change for of, change in changes if of == twin) for twin in TWINS)
        assert mars3 == heap and len(heap) == 40 + 10 + 9 + 100


def test_the_sealer_is_not_decoded(conn):
    create_twins(conn)
    create_slot(conn, "test_decoding")
    conn.execute("ALTER TABLE mars3.t SET (autoseal = on)")
    on_both(conn, "INSERT INTO @.t SELECT id, -id FROM generate_series(101, 2100) id")
    wait_for(conn, "SELECT unsealed_rows = 0 FROM streamext.mars3_storage('mars3.t')")
    flush_wal(conn)
    assert len(assert_twins_decode_alike(text_changes(conn, "test_decoding"))) == 2000


def test_a_slot_that_is_created_during_a_write_starts_after_it(db, conn):
    create_twins(conn)
    with db.connect() as writer, db.connect() as monitor, ThreadPoolExecutor(1) as pool:
        with writer.transaction():
            copy_ids(writer, "mars3.t", range(101, 151))
            sealed = value(writer, "SELECT sealed_rows FROM streamext.mars3_storage('mars3.t')")
            assert sealed == 150
            creation = pool.submit(create_slot, conn, "test_decoding")
            wait_for(monitor, "SELECT count(*) FROM pg_locks WHERE NOT granted")
            copy_ids(writer, "heap.t", range(101, 151))
            on_both(writer, "UPDATE @.t SET k = 0")
        creation.result()
        on_both(writer, "UPDATE @.t SET k = 1 WHERE id > 140")
        for twin in TWINS:
            copy_ids(writer, f"{twin}.t", range(151, 201))
    assert len(assert_twins_decode_alike(text_changes(conn, "test_decoding"))) == 60


def test_logical_capture_leaves_loads_direct(conn):
    conn.execute("CREATE TABLE source (id int)")
    conn.execute("""
        CREATE STREAM s AS (SELECT * FROM STREAMING INSERT source) WITH (capture = logical)""")
    conn.execute(f"CREATE TABLE t {STORAGE['mars3']} AS SELECT generate_series(1, 50)")
    assert value(conn, "SELECT sealed_rows FROM streamext.mars3_storage('t')") == 50


def test_a_standby_replays_sealing_and_decodes_alike(cluster, settings, db, conn):
    """VACUUM marks the rows all-visible, so an index-only scan would count them twice."""
    create_twins(conn, "default")
    with standby_of(cluster, "mars3_decoding_standby", settings) as standby:
        with standby.database(db.name).connect() as replica, ThreadPoolExecutor(1) as pool:
            can_decode = replica.info.server_version >= 160000
            if can_decode:
                creation = pool.submit(create_slot, replica, "test_decoding")
                while not creation.done():
                    conn.execute("SELECT pg_log_standby_snapshot()")
                    flush_wal(conn)
                creation.result()
            on_both(conn, "UPDATE @.t SET k = 0 WHERE id % 3 = 0")
            on_both(conn, "INSERT INTO @.t SELECT id, -id FROM generate_series(101, 900) id")
            conn.execute("VACUUM mars3.t")
            conn.execute("SELECT streamext.compact('mars3.t')")
            on_both(conn, "UPDATE @.t SET k = 1 WHERE id % 4 = 0")
            end = value(conn, "SELECT pg_current_wal_lsn()")
            wait_for(replica, "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", end)
            for connection in (conn, replica):
                assert_twins_hold_the_same(connection)
                connection.execute("SET enable_seqscan = off")
                assert value(connection, "SELECT count(*) FROM mars3.t WHERE id > 0") == 900
            if can_decode:
                assert_twins_decode_alike(text_changes(replica, "test_decoding"))
