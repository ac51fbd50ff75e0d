"""mars3 tables and the rest of a server: the sealer, dumps, replication, upgrades and damage."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import standby_of, throwaway_cluster, upgraded, value
from support.waiting import sync, wait_for, wait_until

SETTINGS = {
    "streamext.seal_delay": 20, "streamext.seal_min_rows": 10, "autovacuum": "off",
    "wal_level": "logical",
}
FILL = "INSERT INTO m SELECT i, 'row ' || i FROM generate_series(%s::int, %s::int) i"
LAST_SEALED_GROUP = "SELECT max((ctid::text::point)[0]::int8 / 32) FROM m WHERE ctid > '(99999,1)'"
DIGEST = "SELECT count(*) || ' ' || md5(string_agg(m::text, '' ORDER BY id)) FROM m"
# The sealer fails on a table with this index unless it locks writers out while it moves rows.
INDEX_THAT_WANTS_EXCLUSION = """
    CREATE FUNCTION excluded(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        ASSERT backend_type <> 'mars3 sealer' OR EXISTS (
            SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'
                AND relation = 'public.m'::regclass AND mode = 'ExclusiveLock')
        FROM pg_stat_activity WHERE pid = pg_backend_pid();
        RETURN id;
    END $$;
    CREATE INDEX ON m (excluded(id))"""


@pytest.fixture(scope="module")
def cluster(installation):
    with throwaway_cluster(installation, "mars3", SETTINGS) as own:
        yield own


def create_table(connection, options=""):
    connection.execute(f"CREATE TABLE m (id int, t text) USING mars3 WITH (order_by = id{options})")


def wait_until_sealed(connection):
    """Reads no page meanwhile, since VACUUM cannot give back one that a reader has pinned."""
    wait_for(connection, "SELECT pg_relation_size('m') <= 8192")
    wait_for(connection, "SELECT unsealed_rows < 10 FROM streamext.mars3_storage('m')")


def storage(connection, column):
    return value(connection, f"SELECT {column} FROM streamext.mars3_storage('m')")


def test_small_commits_are_sealed_merged_and_vacuumed(conn):
    create_table(conn)
    for round_ in range(5):
        for start in range(round_ * 500, round_ * 500 + 500, 100):
            conn.execute(FILL, [start, start + 99])
        wait_until_sealed(conn)
    assert storage(conn, "ARRAY[sealed_rows, groups]") == [2500, 1]
    assert storage(conn, "compression_ratio") > 10

    conn.execute("DELETE FROM m WHERE id % 2 = 0")
    wait_for(conn, "SELECT deleted_rows = 0 FROM streamext.mars3_storage('m')")
    assert value(conn, "SELECT sum(id) FROM m") == sum(range(1, 2500, 2))


def test_overlapping_groups_are_merged(conn):
    create_table(conn, ", group_rows = 16")
    for round_ in range(8):
        conn.execute("INSERT INTO m SELECT generate_series(%s::int, 127, 8)", [round_])
        wait_until_sealed(conn)
    plan = value(conn, "EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM m WHERE id = 70")[0]["Plan"]
    assert (plan["Groups Read"], plan["Groups Skipped"]) == (1, 7)


def test_rows_are_vacuumed_once_an_old_snapshot_has_gone(db, conn):
    create_table(conn)
    with db.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        conn.execute(FILL, [1, 2000])
        wait_for(conn, "SELECT unsealed_rows = 0 FROM streamext.mars3_storage('m')")
        assert value(old, "SELECT count(*) FROM m") == 0
    wait_until_sealed(conn)


def test_pages_that_were_kept_for_a_busy_table_go_later(private_cluster):
    """The deletes make it due for sealing, so it is vacuumed as busy, and then no row moves."""
    private_cluster.restart(settings={"autovacuum": "off"})
    with private_cluster.create_database("busy").connect() as connection:
        create_table(connection)
        connection.execute(FILL, [1, 70000])
        wait_for(connection, "SELECT unsealed_rows = 0 FROM streamext.mars3_storage('m')")
        connection.execute("DELETE FROM m WHERE id % 50 = 0")
        wait_until_sealed(connection)


def test_a_few_last_rows_do_not_keep_the_empty_pages_before_them(db, conn):
    create_table(conn)
    with db.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        conn.execute(FILL, [1, 50000])
        wait_for(conn, "SELECT unsealed_rows = 0 FROM streamext.mars3_storage('m')")
        conn.execute(FILL, [50001, 50005])
    wait_until_sealed(conn)
    assert value(conn, "SELECT sum(id) FROM m") == sum(range(50006))


def test_a_few_index_entries_do_not_keep_the_empty_pages(conn):
    """Heap's VACUUM would leave so few dead rows to a later one."""
    create_table(conn, ", autoseal = off")
    conn.execute("CREATE INDEX ON m (id)")
    conn.execute(FILL, [1, 50000])
    conn.execute("SELECT streamext.compact('m')")
    conn.execute(FILL, [50001, 50005])
    conn.execute("VACUUM m")
    assert storage(conn, "row_tier_bytes") > 1_000_000

    conn.execute("SELECT streamext.compact('m')")
    conn.execute("VACUUM m")
    assert storage(conn, "row_tier_bytes") <= 8192


def test_sealing_fails_no_read_committed_update(db, conn):
    create_table(conn, ", group_rows = 16")
    conn.execute("INSERT INTO m SELECT generate_series(0, 199), '0'; CREATE INDEX ON m (id)")
    sealings = set()

    def count_up(number):
        with db.connect() as connection:
            done = 0
            while done < 200 or len(sealings) < 4:
                query = "UPDATE m SET t = t::int + 1 WHERE id = %s"
                assert connection.execute(query, [(done * 7 + number) % 200]).rowcount == 1
                done += 1
                if done % 10 == 0:
                    sealings.add(value(connection, LAST_SEALED_GROUP))
            return done

    with ThreadPoolExecutor(3) as pool:
        total = sum(pool.map(count_up, range(3)))
    assert value(conn, "SELECT sum(t::int) FROM m") == total


def test_vacuum_frees_space_in_both_tiers_and_in_indexes(conn):
    create_table(conn, ", autoseal = off")
    conn.execute("CREATE INDEX m_id ON m (id)")
    sizes = []
    for _ in range(6):
        conn.execute("DELETE FROM m")
        conn.execute("INSERT INTO m SELECT i, md5(i::text) FROM generate_series(1, 5000) i")
        conn.execute("SELECT streamext.compact('m')")
        conn.execute("VACUUM m")
        conn.execute("VACUUM m")
        sizes.append(value(conn, "SELECT pg_total_relation_size('m')"))
    assert sizes[-1] < 1.25 * sizes[2]
    conn.execute("DELETE FROM m; SELECT streamext.compact('m')")
    conn.execute("VACUUM m")
    assert value(conn, "SELECT reltuples FROM pg_class WHERE relname = 'm_id'") == 0


def test_idle_table_causes_no_transaction_and_no_wal(private_cluster):
    private_cluster.restart(settings={**SETTINGS, "wal_level": "minimal", "max_wal_senders": 0})
    with private_cluster.create_database("idle").connect() as connection:
        create_table(connection)
        connection.execute(FILL, [1, 2000])
        wait_until_sealed(connection)
        connection.execute(FILL, [1, 3])
    activity = """
        SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())::text,
            (SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = 'idle')"""
    with private_cluster.database().connect() as monitor:
        first_seen = {}

        def still_for_two_seconds():
            now = time.monotonic()
            return now - first_seen.setdefault(str(monitor.execute(activity).fetchone()), now) > 2

        wait_until(still_for_two_seconds, "the server is idle")


def test_sealer_gives_way_to_statements_on_its_database(cluster):
    db = cluster.create_database("busy")
    db.psql("""
        CREATE FUNCTION slow(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM pg_sleep(600) FROM pg_stat_activity
            WHERE pid = pg_backend_pid() AND backend_type = 'mars3 sealer';
            RETURN id;
        END $$;
        CREATE TABLE m USING mars3 AS SELECT generate_series(1, 100) AS id WITH NO DATA;
        CREATE INDEX ON m (slow(id));
        INSERT INTO m SELECT generate_series(1, 100);
    """)
    with cluster.database().connect() as connection:
        for statement in [
            "CREATE DATABASE copied TEMPLATE busy", "ALTER DATABASE busy RENAME TO renamed",
            "DROP DATABASE renamed",
        ]:
            wait_for(connection, """
                SELECT count(*) FROM pg_stat_activity
                WHERE backend_type = 'mars3 sealer' AND wait_event = 'PgSleep'""")
            connection.execute(statement)
    assert cluster.database("copied").psql("SELECT count(*) FROM m") == "100\n"
    cluster.drop_database("copied")


def test_index_expressions_run_as_the_tables_owner(conn):
    conn.execute("""
        CREATE ROLE mars3_owner;
        CREATE FUNCTION checked(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            ASSERT current_user = 'mars3_owner';
            RETURN id;
        END $$""")
    create_table(conn)
    conn.execute("ALTER TABLE m OWNER TO mars3_owner; CREATE INDEX ON m (checked(id))")
    conn.execute("SET ROLE mars3_owner; INSERT INTO m VALUES (0); RESET ROLE")
    conn.execute("SELECT streamext.compact('m'); SET ROLE mars3_owner")
    conn.execute(FILL, [1, 100])
    wait_until_sealed(conn)


@pytest.mark.parametrize("format_", ["plain", "custom"])
def test_dump_carries_options_sort_key_and_rows(cluster, db, conn, tmp_path, format_):
    conn.execute("""
        CREATE TABLE m (gone int, id int, "Odd, name" text) USING mars3
            WITH (order_by = '"Odd, name", gone, id', compresslevel = 7, fillfactor = 70);
        INSERT INTO m SELECT i, i, i % 3 FROM generate_series(1, 5000) i;
        ALTER TABLE m DROP gone""")
    wait_until_sealed(conn)
    restored = cluster.create_database("restored", extension=False)
    db.run("pg_dump", f"--format={format_}", f"--file={tmp_path / 'dump'}")
    if format_ == "plain":
        restored.psql((tmp_path / "dump").read_text())
    else:
        restored.run("pg_restore", "--exit-on-error", "-j2", "-drestored", str(tmp_path / "dump"))
    with restored.connect() as copy:
        assert value(copy, "SELECT reloptions FROM pg_class WHERE relname = 'm'") == [
            "fillfactor=70", 'order_by="Odd, name", id', "compresslevel=7"
        ]
        assert storage(copy, "sealed_rows") == 5000
        assert value(copy, DIGEST) == value(conn, DIGEST)
    cluster.drop_database("restored")


def test_a_restore_under_default_mars3_keeps_internal_tables_heaps(cluster, db, conn):
    conn.execute("CREATE TABLE t AS SELECT generate_series(1, 100) AS id")
    conn.execute("CREATE STREAM s AS SELECT id % 10 AS k, max(id) FROM STREAMING t GROUP BY 1")
    restored = cluster.create_database("by_default")
    restored.psql("ALTER DATABASE by_default SET default_table_access_method = mars3")
    restored.psql(db.run("pg_dump", "--no-table-access-method"))
    with restored.connect() as copy:
        assert value(copy, """
            SELECT array_agg(relname::text ORDER BY relname) FROM pg_class
            WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'mars3')""") == ["s", "t"]
        copy.execute("SELECT streamext.compact('s'), streamext.compact('t')")
        copy.execute("DELETE FROM t WHERE id > 50")
        sync(copy)
        assert value(copy, "SELECT sum(max) FROM s") == sum(range(41, 51))
    cluster.drop_database("by_default")


def test_subscriber_gets_changes_but_not_sealing(cluster, db, conn):
    create_table(conn, ", group_rows = 16")
    conn.execute("ALTER TABLE m REPLICA IDENTITY FULL")
    conn.execute(FILL, [1, 100])
    wait_until_sealed(conn)
    conn.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    conn.execute("SELECT pg_create_logical_replication_slot('mars3', 'pgoutput')")
    subscriber = cluster.create_database("subscriber")
    with subscriber.connect() as copy:
        create_table(copy)
        copy.execute(INDEX_THAT_WANTS_EXCLUSION)
        copy.execute(f"""
            CREATE SUBSCRIPTION mars3
            CONNECTION 'host={db.socket_dir} port={db.port} dbname={db.name} user=postgres'
            PUBLICATION everything WITH (create_slot = false)""")
        wait_for(copy, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        try:
            wait_until_sealed(copy)
            with conn.cursor().copy("COPY m (id) FROM STDIN") as load:
                load.write("".join(f"{i}\n" for i in range(101, 200)))
            conn.execute("INSERT INTO m SELECT 0, string_agg(md5(i::text), '')"
                         " FROM generate_series(1, 500) i")
            conn.execute("SELECT streamext.compact('m')")
            wait_until(lambda: value(copy, DIGEST) == value(conn, DIGEST), "the rows arrive")
            copy.execute("SELECT streamext.compact('m')")
            conn.execute("DELETE FROM m WHERE id % 10 = 0; UPDATE m SET t = 'new' WHERE id % 7 = 0")
            conn.execute("SELECT streamext.compact('m'); INSERT INTO m VALUES (1000)")
            wait_for(copy, "SELECT count(*) FROM m WHERE id = 1000")
            assert value(copy, DIGEST) == value(conn, DIGEST)
        finally:
            copy.execute("DROP SUBSCRIPTION mars3")
    cluster.drop_database("subscriber")


def test_standby_reads_and_takes_over(cluster, db, conn):
    create_table(conn, ", group_rows = 16")
    conn.execute("CREATE INDEX ON m (id)")
    with standby_of(cluster, "mars3_standby", SETTINGS) as standby:
        conn.execute(FILL, [1, 500])
        conn.execute("SELECT streamext.compact('m'); DELETE FROM m WHERE id % 50 = 0")
        wait_until_sealed(conn)
        conn.execute("INSERT INTO m VALUES (0)")
        with standby.database(db.name).connect() as replica:
            wait_for(replica, "SELECT count(*) FROM m WHERE id = 0")
            assert value(replica, DIGEST) == value(conn, DIGEST)
            replica.execute("SET enable_seqscan = off")
            assert value(replica, "SELECT count(t) FROM m WHERE id > 0") == 490
            replica.execute("SELECT pg_promote()")
            replica.execute(FILL, [501, 600])
            wait_until_sealed(replica)
            assert value(replica, "SELECT count(t) FROM m WHERE id > 0") == 590


def test_pg_upgrade_keeps_both_tiers(installation, private_cluster):
    with private_cluster.create_database("kept").connect() as connection:
        create_table(connection, ", group_rows = 16")
        connection.execute(FILL, [1, 500])
        connection.execute("SELECT streamext.compact('m'); UPDATE m SET t = '' WHERE id % 50 = 0")
        before = value(connection, DIGEST)
    with upgraded(private_cluster, installation, "mars3_upgraded") as new:
        with new.database("kept").connect() as connection:
            assert storage(connection, "ARRAY[unsealed_rows, deleted_rows]") == [10, 10]
            connection.execute("SELECT streamext.compact('m')")
            assert value(connection, DIGEST) == before


def test_damage_is_an_error(private_cluster):
    db = private_cluster.create_database("damaged")
    with db.connect() as connection:
        for table in ("flipped", "holed"):
            connection.execute(f"""
                CREATE TABLE {table} USING mars3 WITH (compresstype = none)
                AS SELECT i AS id, 'needle ' || i AS t FROM generate_series(1, 5000) i""")
        flipped, holed = (
            connection.execute("SELECT pg_relation_filepath(reltoastrelid), reltoastrelid::regclass"
                               " FROM pg_class WHERE relname = %s", [table]).fetchone()
            for table in ("flipped", "holed")
        )
    private_cluster.stop()
    path = private_cluster.data_dir / flipped[0]
    path.write_bytes(path.read_bytes().replace(b"needle 77n", b"needle 78n"))
    with (private_cluster.data_dir / holed[0]).open("r+b") as file:
        file.seek(3 * 8192)
        file.write(bytes(8192))
    private_cluster.start({"ignore_checksum_failure": "on"})
    with db.connect() as connection:
        for table in ("flipped", "holed"):
            with pytest.raises(psycopg.errors.DataCorrupted, match="group 1 of table"):
                connection.execute(f"SELECT max(t) FROM {table}")
            assert value(connection, f"SELECT max(id) FROM {table}") == 5000


def test_partitions_of_a_stream_seal_under_its_retractions(db, conn):
    conn.execute("""
        CREATE TABLE t AS SELECT generate_series(0, 199) AS id, 0 AS v;
        CREATE STREAM m AS (SELECT * FROM STREAMING t) USING mars3 WITH (group_rows = 16)
            ORDER BY id PARTITION BY RANGE (id) (START (0) END (200) EVERY (50))""")
    for round_ in range(30):
        conn.execute("UPDATE t SET v = v + 1 WHERE id %% 3 = %s", [round_ % 3])
        sync(conn)
    wait_for(conn, "SELECT unsealed_rows < 40 FROM streamext.mars3_storage('m')")
    assert value(conn, "SELECT streamext.verify('m')") == 0
    assert value(conn, "SELECT sum(v) FROM m") == 2000
