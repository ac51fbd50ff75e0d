"""Streams at both ends of logical replication."""

import pytest

from harness import value
from support.both_captures import CAPTURES, create_database, decoding_cluster
from support.subscriber import Subscriber
from support.waiting import sync, wait_for, wait_until

TABLES = """
CREATE TABLE t (id int PRIMARY KEY, k int, v int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
CREATE TABLE high PARTITION OF t DEFAULT;
ALTER TABLE t REPLICA IDENTITY FULL;
ALTER TABLE low REPLICA IDENTITY FULL;
ALTER TABLE high REPLICA IDENTITY FULL;
"""
ROWS = "INSERT INTO t SELECT i, i % 3, i FROM generate_series(1, 9) i;"
CHANGES = [
    "INSERT INTO t VALUES (10, 4, 10), (101, 1, 20)",
    "UPDATE t SET v = v + 100 WHERE k = 1",
    "UPDATE t SET id = 102 WHERE id = 2",
    "DELETE FROM t WHERE k = 0",
    "BEGIN; INSERT INTO t VALUES (11, 1, 1); TRUNCATE t; INSERT INTO t VALUES (1, 2, 3); COMMIT",
]
QUERIES = {
    "copied": ("SELECT id, v FROM STREAMING t", "USING mars3"),
    "keyless": ("SELECT k FROM STREAMING t",
                "PARTITION BY RANGE (k) (START (0) END (6) EVERY (3))"),
    "grouped": ("SELECT k, max(v), avg(v), count(DISTINCT v) FROM STREAMING t GROUP BY k", ""),
    "best": ("SELECT k, max FROM STREAMING grouped ORDER BY max DESC LIMIT 2", ""),
}
STREAMS = "".join(
    f"CREATE STREAM {name} AS ({query}) {clauses};" for name, (query, clauses) in QUERIES.items()
)

# Plain tables with the names, columns and primary keys of the published ones.
STAND_INS = """
SELECT format('CREATE SCHEMA IF NOT EXISTS %I; CREATE TABLE %s (%s);', schemaname, name, concat_ws(
    ', ',
    (SELECT string_agg(format('%I %s', attname, CASE
         WHEN atttypid < 16384 AND atttypid <> 'regclass'::regtype THEN format_type(atttypid, NULL)
         ELSE 'text' END), ', ')
     FROM pg_attribute WHERE attrelid = name AND attnum > 0),
    (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = name AND contype = 'p')))
FROM pg_publication_tables, to_regclass(format('%I.%I', schemaname, tablename)) name
"""

pytestmark = pytest.mark.parametrize("kind", CAPTURES)


@pytest.fixture(scope="module")
def server(installation):
    settings = {
        "max_worker_processes": 24, "max_logical_replication_workers": 12,
        "max_sync_workers_per_subscription": 4, "max_replication_slots": 24,
        "wal_retrieve_retry_interval": "50ms", "logical_decoding_work_mem": "64kB",
    }
    with decoding_cluster(installation, "publications", **settings) as cluster:
        yield cluster


def subscribe(subscriber, publisher, what, options=""):
    """Within one cluster, CREATE SUBSCRIPTION would wait for itself to make the slot."""
    publisher.psql(f"""CREATE PUBLICATION p {what};
        SELECT pg_create_logical_replication_slot('{subscriber.name}', 'pgoutput');""")
    subscriber.psql(f"""CREATE SUBSCRIPTION {subscriber.name} CONNECTION
        'host={publisher.socket_dir} port={publisher.port} user=postgres dbname={publisher.name}'
        PUBLICATION p WITH (create_slot = false{options})""")
    with subscriber.connect() as connection:
        wait_for(connection, "SELECT every(srsubstate IN ('s', 'r')) FROM pg_subscription_rel")


def rows(connection, query):
    return sorted(map(str, connection.execute(query)))


def streams_arrive(origin, replica):
    """Wait until the replica has, under each stream's name, what its query gives at the origin."""
    for name, (query, _) in QUERIES.items():
        plain = query.replace("STREAMING grouped", f"({QUERIES['grouped'][0]}) g")
        due = rows(origin, plain.replace("STREAMING ", ""))
        wait_until(lambda: rows(replica, f"TABLE {name}") == due, f"{name} is right")


def test_subscribers_table_is_a_source(server, kind):
    publisher = server.create_database(f"origin_{kind}", extension=False)
    publisher.psql(TABLES + ROWS)
    subscriber = create_database(server, f"streams_{kind}", kind, TABLES + STREAMS + "".join(
        f"CREATE STREAM {mode}s AS SELECT count(*) FROM STREAMING {mode} t;"
        for mode in ("insert", "update", "delete")
    ))
    subscribe(subscriber, publisher, "FOR TABLE t")
    with publisher.connect() as origin, subscriber.connect() as replica:
        streams_arrive(origin, replica)
        for change in CHANGES:
            origin.execute(change)
            streams_arrive(origin, replica)
        sync(replica)
        events = replica.execute("SELECT * FROM inserts, updates, deletes").fetchone()
        assert events == (9 + 2 + 1 + 2, 4, 1 + 3)
        replica.execute(f"DROP SUBSCRIPTION {subscriber.name}")


def test_streams_are_in_a_publication_for_all_tables(server, kind):
    """The extension's own tables are not, so the subscriber needs no extension."""
    publisher = create_database(server, f"published_{kind}", kind, TABLES + ROWS + STREAMS)
    subscriber = server.create_database(f"replica_{kind}", extension=False)
    everything = "FOR ALL TABLES WITH (publish_via_partition_root)"
    subscriber.psql(publisher.psql(f"BEGIN; CREATE PUBLICATION p {everything}; {STAND_INS}"))
    subscribe(subscriber, publisher, everything)
    with publisher.connect() as origin, subscriber.connect() as replica:
        streams_arrive(origin, replica)
        for change in CHANGES:
            origin.execute(change)
            streams_arrive(origin, replica)
        origin.execute("REFRESH STREAM grouped; ALTER STREAM best PAUSE; ALTER STREAM best RESUME")
        origin.execute(ROWS.replace("(1, 9)", "(21, 29)"))
        streams_arrive(origin, replica)
        assert value(origin, "SELECT every(state = 'running') FROM streamext.streams")
        replica.execute(f"DROP SUBSCRIPTION {subscriber.name}")


@pytest.mark.parametrize("what", ["FOR ALL TABLES", "FOR TABLES IN SCHEMA public"])
def test_a_subscriber_from_a_schema_dump_keeps_its_own_streams(server, kind, what):
    name = f"{kind}_{len(what)}"
    publisher = create_database(server, f"first_{name}", kind, TABLES + ROWS + STREAMS)
    subscriber = server.create_database(f"second_{name}", extension=False)
    subscriber.psql(publisher.run("pg_dump", "--schema-only"))
    if kind == "logical":
        subscriber.psql("".join(f"REFRESH STREAM {stream};" for stream in QUERIES))
    subscribe(subscriber, publisher, what)
    with publisher.connect() as origin, subscriber.connect() as replica:
        published = "SELECT DISTINCT schemaname FROM pg_publication_tables"
        assert value(origin, published) == "public"
        streams_arrive(origin, replica)
        with Subscriber(publisher, "SUBSCRIBE (SELECT max(v) FROM STREAMING t)") as client:
            client.start()
            rewrites = ["REFRESH STREAM grouped", "VACUUM FULL streamext_internal.progress"]
            for change in [*CHANGES, *rewrites, ROWS.replace("(1, 9)", "(21, 29)")]:
                origin.execute(change)
                sync(origin)
                streams_arrive(origin, replica)

        # Once this row has arrived, so has all that the publisher's streams wrote before it.
        origin.execute("INSERT INTO t VALUES (99, 5, 99)")
        streams_arrive(origin, replica)
        sync(replica)
        assert value(replica, "SELECT every(state = 'running' AND streamext.verify(stream) = 0)"
                              " FROM streamext.streams")

        # PostgreSQL fails to list the published tables if any table is dropped meanwhile.
        wait_for(origin, "SELECT count(*) = %s FROM streamext_internal.stream", len(QUERIES))
        replica.execute(f"ALTER SUBSCRIPTION {subscriber.name} REFRESH PUBLICATION")
        assert rows(replica, "SELECT srrelid::regclass::text FROM pg_subscription_rel") == [
            "('high',)", "('low',)"]
        replica.execute(f"DROP SUBSCRIPTION {subscriber.name}")


def test_replicated_writes_during_a_restore_count(server, kind, tmp_path):
    publisher = server.create_database(f"writing_{kind}", extension=False)
    publisher.psql(TABLES + ROWS)
    dump = str(tmp_path / "dump")
    original = create_database(server, f"dumped_{kind}", "trigger", TABLES + STREAMS)
    original.run("pg_dump", "-Fc", f"-f{dump}")
    subscriber = server.create_database(f"restored_{kind}", extension=False)
    restore = ["pg_restore", f"-d{subscriber.name}", dump]
    subscriber.run(*restore, "--section=pre-data", "--section=data")
    subscribe(subscriber, publisher, "FOR TABLE t")
    subscriber.run(*restore, "--section=post-data")
    with publisher.connect() as origin, subscriber.connect() as replica:
        streams_arrive(origin, replica)
        replica.execute(f"DROP SUBSCRIPTION {subscriber.name}")


def test_a_rewritten_internal_table_halts_no_subscriber(server, kind):
    """Table t has no TOAST relation, and a wide change to table wide gives the log one to fill."""
    schema = TABLES + "CREATE TABLE wide (note text); ALTER TABLE wide REPLICA IDENTITY FULL;"
    publisher = create_database(server, f"rewritten_{kind}", kind, schema + """
        CREATE STREAM notes AS SELECT count(DISTINCT note) FROM STREAMING wide;""")
    subscriber = server.create_database(f"following_{kind}", extension=False)
    subscriber.psql(schema)
    subscribe(subscriber, publisher, "FOR TABLE t")
    publisher.psql(r"""
        SELECT format('ALTER TABLE %s SET %s', oid::regclass, persistence)
        FROM pg_class, unnest('{UNLOGGED,LOGGED}'::text[]) WITH ORDINALITY p (persistence, step)
        WHERE relname ~ '^(log|state)_' AND relkind = 'r' ORDER BY step \gexec
        BEGIN;
        INSERT INTO wide SELECT string_agg(md5(i::text), '') FROM generate_series(1, 9000) i;
        REFRESH STREAM notes;
        INSERT INTO t VALUES (1, 1, 1);
        COMMIT""")
    with subscriber.connect() as replica:
        wait_for(replica, "SELECT count(*) = 1 FROM t")
        replica.execute(f"DROP SUBSCRIPTION {subscriber.name}")


def with_own_streams(server, kind, name):
    """Return a publisher with the streams, and a database made from a dump of its schema."""
    publisher = create_database(server, f"{name}_{kind}", kind, TABLES + ROWS + STREAMS)
    subscriber = server.create_database(f"after_{name}_{kind}", extension=False)
    subscriber.psql(publisher.run("pg_dump", "--schema-only"))
    subscriber.psql("".join(f"REFRESH STREAM {stream};" for stream in QUERIES))
    return publisher, subscriber


def test_partitions_that_only_the_publisher_has_halt_no_subscriber(server, kind):
    publisher, subscriber = with_own_streams(server, kind, "growing")
    with publisher.connect() as origin, subscriber.connect() as replica:
        replica.execute("ALTER STREAM keyless PAUSE")
        origin.execute("INSERT INTO t VALUES (19, 40, 1)")
        sync(origin)
        subscribe(subscriber, publisher, "FOR ALL TABLES", ", streaming = on, disable_on_error")

        # The second change is large enough to be sent before it commits.
        for change in ("INSERT INTO t VALUES (20, 50, 1)",
                       "INSERT INTO t SELECT i, 60, 1 FROM generate_series(1000, 3000) i",
                       "UPDATE t SET k = 1 WHERE id IN (19, 20)"):
            origin.execute(change)
            sync(origin)
        origin.execute("INSERT INTO t VALUES (21, 1, 1)")
        wait_for(replica, "SELECT count(*) = 1 FROM t WHERE id = 21")
        replica.execute(f"ALTER SUBSCRIPTION {subscriber.name} REFRESH PUBLICATION")
        replica.execute("ALTER STREAM keyless RESUME")
        streams_arrive(origin, replica)
        replica.execute(f"DROP SUBSCRIPTION {subscriber.name}")


def test_plain_partitions_that_take_a_streams_place_get_its_rows(server, kind):
    publisher, subscriber = with_own_streams(server, kind, "replaced")
    subscribe(subscriber, publisher, "FOR ALL TABLES")
    with publisher.connect() as origin, subscriber.connect() as replica:
        origin.execute("INSERT INTO t VALUES (20, 1, 1)")
        sync(origin)
        origin.execute("INSERT INTO t VALUES (21, 1, 1)")
        streams_arrive(origin, replica)
        replica.execute("""DROP STREAM keyless;
            CREATE TABLE keyless (k int) PARTITION BY RANGE (k);
            CREATE TABLE keyless_1_prt_1 PARTITION OF keyless FOR VALUES FROM (0) TO (3);
            CREATE TABLE keyless_1_prt_2 PARTITION OF keyless FOR VALUES FROM (3) TO (6)""")
        replica.execute(f"ALTER SUBSCRIPTION {subscriber.name} REFRESH PUBLICATION")
        wait_for(replica, "SELECT every(srsubstate IN ('s', 'r')) FROM pg_subscription_rel")
        origin.execute("INSERT INTO t VALUES (22, 2, 1)")
        streams_arrive(origin, replica)
        replica.execute(f"DROP SUBSCRIPTION {subscriber.name}")
