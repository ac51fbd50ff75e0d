"""What an ordinary role can do with each function and relation of the extension.

A new one fails the first tests until it is listed here. Every function that the role can call is
called with odd arguments, by itself and as part of a stream's query. Any error is fine but an
internal one; the fixtures see to crashes. SURFACE_CALLS sets how many calls each function gets.
"""

import itertools
import os
import random

import psycopg
import pytest

from harness import value
from support.waiting import server_setting, sync, wait_for, worker_at

CALLS = int(os.environ.get("SURFACE_CALLS", "18"))

# Anyone may call these: they compute from their arguments alone, or only raise an error.
HARMLESS = """
    arrival arrival_time asof_join change_sign changelog dedup earliest emit_version hop hop_end
    hop_starts image_hash keep_last_value keep_value key_hash lag lag_behind lags latest only_value
    session_end session_rank session_start some_value streaming tumble tumble_bound
    closed_session_end closed_session_start watermark window_closes window_is_open
    not_yet_captured
""".split()

# These check their caller, which sql_tests/privileges*.sql and tests/citus/ test.
CHECKING = """
    changes compact execute forget_rejected_rows last_batch local_shards mars3_storage run
    sync verify
""".split()

# No SQL can give these their arguments of type internal.
UNCALLABLE = "keep_earliest keep_latest kept_value".split()

# With these in a trigger of its own, a role could forge changes.
REVOKED = "capture guard input".split()

# PostgreSQL or our views call these, and only a database's owner can name them.
INTERNAL_FUNCTIONS = """
    block_in block_out capture_subscript capture_support
    chunk_in chunk_out fills is_internal manifest_in manifest_out mars3_handler
    rejections restore_marker statistics status unstored_handler watch_ddl
""".split()

VIEWS = "dependencies rejected_rows stat_progress_fill stat_streams streams".split()
INTERNAL_RELATIONS = """
    claim decoder definition_N horizon log_N next_id progress setting source state_N stream
""".split()

TIMES = ["ts", "d", "NULL::date", "'infinity'::timestamp", "'294276-12-31 23:59'::timestamptz",
         "'4714-11-24 BC'::date", "'5874897-12-31'::date"]
ANYTHING = [*TIMES, "v", "k", "NULL", "'x'", "t", "ROW()", "ROW(v, NULL, 'x')", "ARRAY[ROW(k)]",
            "'{}'::json", "ARRAY['{}'::json]", "point(v, v)", "1.5", "v::positive", "'x'::cstring",
            "''::void", "(SELECT max(v) FROM STREAMING t)", "streamext.arrival()"]
NUMBERS = ["1", "2", "0", "-1", "v", "NULL", "2147483647", "-2147483648"]
ARGUMENTS = {
    "anyelement": ANYTHING + TIMES * 2,
    "anycompatible": ANYTHING + ["v"] * 10,
    '"any"': ANYTHING,
    "integer": NUMBERS,
    "bigint": [*NUMBERS, "9223372036854775807", "streamext.arrival()"],
    "boolean": ["true", "false", "NULL", "v > 0"],
    "text": ["'[]'", "'all'", "'none'", "'ledger'", "''", "k", "NULL", "repeat('(', 100000)"],
    "interval": ["'1 s'", "'1 day'", "'1 day'", "'1 mon'", "'0'", "'-1 s'", "NULL", "'1 us'",
                 "'178000000 years'", "'1 day -23 h'", "'99999 years'", "v * interval '1 h'"],
    "text[]": ["'{}'", "'{NULL}'", "'{{a=b},{=}}'", "NULL"],
    "timestamp with time zone": ["ts", "NULL", "'-infinity'", "now()"],
    "regclass": ["NULL", "0", "4294967295", "'t'", "'t_pkey'", "'pg_class'", "'own'", "'foreign_'",
                 "'streamext.streams'", "'columns'", "'pg_authid'::regclass::oid",
                 "(SELECT max(oid) FROM pg_class WHERE relname LIKE 'log%')",
                 "(SELECT max(reltoastrelid) FROM pg_class)"],
}
WINDOWS = ["()", "(ORDER BY streamext.arrival())", "(PARTITION BY k ORDER BY streamext.arrival())",
           "(ORDER BY ts, v)", "(PARTITION BY k ORDER BY ts DESC ROWS 1 PRECEDING)"]
QUERIES = [
    "SELECT ({})::text FROM STREAMING t",
    "SELECT ({})::text FROM STREAMING INSERT t",
    "SELECT ({})::text FROM STREAMING INSERT t GROUP BY k, v, ts, d",
    "SELECT id FROM STREAMING t WHERE ({}) IS NOT NULL",
    "SELECT id FROM STREAMING t CROSS JOIN {} AS f",
    "SELECT id FROM STREAMING INSERT t JOIN (SELECT id AS i FROM STREAMING INSERT t) u"
    " ON i = id AND streamext.asof_join(true) AND {}",
    "SELECT id FROM STREAMING t LEFT JOIN (SELECT 1) a ON ({}) IS NULL, STREAMING own",
    "SELECT id FROM STREAMING t, LATERAL (VALUES (({})::text), (NULL)) u",
    "SELECT id, (SELECT ({})::text FROM STREAMING own LIMIT 1) FROM STREAMING INSERT t",
]


@pytest.fixture
def user(db, conn):
    """A connection of an ordinary role that has a stream, in a database with someone else's.

    The superuser's default privileges offer the role everything that is created.
    """
    conn.execute("""
        CREATE ROLE ordinary LOGIN;
        GRANT CREATE ON SCHEMA public TO ordinary;
        DROP EXTENSION streamext;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO ordinary;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO ordinary;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO ordinary;
        ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO ordinary;
        CREATE EXTENSION streamext;
        CREATE TABLE secrets (secret text);
        CREATE STREAM foreign_ AS SELECT max(secret) FROM STREAMING secrets;
        REVOKE ALL ON secrets, foreign_ FROM ordinary;
    """)
    with db.connect(user="ordinary") as connection:
        connection.execute("""
            CREATE DOMAIN positive AS int CHECK (VALUE > 0);
            CREATE TABLE t (id int PRIMARY KEY, k text, v int, ts timestamptz, d date);
            INSERT INTO t VALUES (1, '[]', 1, '2024-01-01', '2024-01-01'),
                (2, '[]', 2, '2024-01-01', 'infinity'), (3, NULL, NULL, NULL, NULL);
            CREATE TABLE columns (id int) USING mars3;
            CREATE STREAM own AS SELECT max(v) FROM STREAMING t;
        """)
        yield connection
    conn.execute(f"ALTER DATABASE {db.name} OWNER TO CURRENT_USER")
    conn.execute("DROP OWNED BY ordinary CASCADE; DROP ROLE ordinary")


def names(conn, query, schema):
    return sorted({name for (name,) in conn.execute(query, [schema])})


def sqlstate(connection, statement):
    """Run a statement, undo it, and return its error code and message; None if it succeeds."""
    try:
        with connection.transaction(force_rollback=True):
            connection.execute(statement)
    except psycopg.Error as error:
        assert not connection.broken, statement
        return f"{error.sqlstate} {error.diag.message_primary}"
    return None


def test_every_function_is_accounted_for(conn, user):
    query = "SELECT proname FROM pg_proc WHERE pronamespace = %s::regnamespace"
    granted = f"{query} AND has_function_privilege(oid, 'EXECUTE')"
    assert names(user, granted, "streamext") == sorted(HARMLESS + CHECKING + UNCALLABLE)
    assert names(conn, query, "streamext") == sorted(HARMLESS + CHECKING + UNCALLABLE + REVOKED)
    assert names(conn, query, "streamext_internal") == INTERNAL_FUNCTIONS
    assert names(conn, f"{query} AND 'internal'::regtype = ANY (proargtypes)",
                 "streamext") == UNCALLABLE
    for schema in ["streamext", "streamext_internal"]:
        assert names(conn, f"{query} AND prosecdef", schema) == []


def test_every_relation_is_accounted_for(conn, user):
    query = r"""SELECT regexp_replace(relname, '(_\d+)+$', '_N') FROM pg_class
                WHERE relnamespace = %s::regnamespace AND relkind NOT IN ('i', 'c')"""
    assert names(conn, query, "streamext") == VIEWS
    assert names(conn, query, "streamext_internal") == INTERNAL_RELATIONS
    for view in VIEWS:
        assert sqlstate(user, f"TABLE streamext.{view}") is None
        assert sqlstate(user, f"DELETE FROM streamext.{view}") is not None


@pytest.mark.parametrize("owns_database", [False, True])
def test_internal_relations_are_closed_even_to_their_owner(db, conn, user, owns_database):
    """A database's owner may read some, in order to dump them, but change none."""
    if owns_database:
        conn.execute(f"ALTER DATABASE {db.name} OWNER TO ordinary")
    reading = [] if owns_database else ["TABLE {}", "LOCK {}", "CREATE STREAM s AS TABLE {}"]
    relations = conn.execute("""
        SELECT oid::regclass::text FROM pg_class
        WHERE relnamespace = 'streamext_internal'::regnamespace AND relkind IN ('r', 'v', 'S')
    """).fetchall()
    for (relation,), statement in itertools.product(relations, [
        *reading, "INSERT INTO {} DEFAULT VALUES", "DELETE FROM {}", "TRUNCATE {}",
        "DROP TABLE {} CASCADE", "ALTER TABLE {} RENAME TO other", "GRANT ALL ON {} TO PUBLIC",
        "CREATE INDEX ON {} ((1))", "CREATE TABLE child () INHERITS ({})",
    ]):
        statement = statement.format(relation)
        assert (sqlstate(user, statement) or "ok").startswith(("42", "55000")), statement


def test_database_owner_learns_nothing_from_the_log_of_a_closed_table(db, conn, user):
    conn.execute(f"ALTER DATABASE {db.name} OWNER TO ordinary")
    conn.execute("ALTER STREAM foreign_ PAUSE")
    conn.execute("INSERT INTO secrets VALUES ('hush')")
    log = value(conn, """SELECT 'streamext_internal.log_' || log_id FROM streamext_internal.source
                         WHERE source = 'secrets'::regclass""")
    queries = [f"SELECT {expression} FROM {log}" for expression in [
        "chunk::text", "streamext.image_hash(chunk)", "pg_column_size(chunk)",
        "ROW(chunk)::record *< ROW('{1,public,secrets,0}'::streamext_internal.chunk)::record",
    ]]
    for query in queries:
        assert sqlstate(user, query).endswith("denied for the change log of table secrets")
    conn.execute("GRANT SELECT ON secrets TO ordinary")
    assert [sqlstate(user, query) for query in queries] == [None] * len(queries)
    conn.execute("ALTER TABLE secrets ENABLE ROW LEVEL SECURITY")
    assert {sqlstate(user, query)[:5] for query in queries} == {"42501"}


def test_database_owner_calls_internal_functions_in_vain(db, conn, user):
    conn.execute(f"ALTER DATABASE {db.name} OWNER TO ordinary")
    conn.execute("""CREATE STREAM failing AS SELECT secret::int FROM STREAMING secrets;
                    CREATE STREAM skipping AS (SELECT secret::int FROM STREAMING secrets)
                        WITH (on_error = skip)""")
    conn.execute("INSERT INTO secrets VALUES ('hush')")
    conn.execute("SELECT streamext.sync('skipping')")
    assert "hush" in sqlstate(conn, "SELECT streamext.sync('failing')")

    shown = """SELECT count(*) FROM (SELECT oid FROM pg_class UNION VALUES (0), (4294967295)) c
               WHERE ARRAY(SELECT f::text FROM streamext_internal.{}(oid) f)::text ~ 'hush'"""
    for function, count in [("status", 1), ("rejections", 1), ("statistics", 0)]:
        query = shown.format(function)
        assert (value(conn, query), value(user, query)) == (count, 0)
    for call in ["restore_marker()", "watch_ddl()", "chunk_in('{}')", "manifest_in('{1,0}')",
                 "block_in('{1,1,internal,1,x}')", "block_in('{1,1,99,1,x}')",
                 "chunk_in('{1,pg_catalog,pg_authid,1,rolpassword}')::text"]:
        outcome = sqlstate(user, f"SELECT streamext_internal.{call}")
        assert outcome is not None and not outcome.startswith("XX"), call


def test_rows_of_others_cannot_be_reached_by_oid_or_statistics(conn, user):
    conn.execute("ALTER STREAM foreign_ PAUSE")
    for _ in range(3):
        conn.execute("INSERT INTO secrets VALUES ('hush')")
    conn.execute("REFRESH STREAM foreign_")
    conn.execute("ANALYZE")
    statistics = "SELECT count(*) FROM pg_stats s WHERE s::text ~ 'hush|68757368'"
    assert value(conn, statistics) > 0
    assert value(user, statistics) == 0

    sequence = value(conn, "SELECT 'streamext_internal.next_id'::regclass::oid")
    assert sqlstate(user, f"SELECT setval({sequence}, 1)").startswith("42501")


def odd_calls(conn, function):
    """Some calls of a function, the same in each run."""
    choices = random.Random(function)
    for kind, types, is_variadic in conn.execute("""
        SELECT prokind::text, proargtypes::regtype[]::text[], provariadic <> 0 FROM pg_proc
        WHERE pronamespace = 'streamext'::regnamespace AND proname = %s
    """, [function]).fetchall():
        for _ in range(CALLS):
            extra = types[-1:] * choices.choice([0, 0, 1, 99]) if is_variadic else []
            arguments = ", ".join(choices.choice(ARGUMENTS[name]) for name in types + extra)
            over = kind == "w" or (kind == "a" and choices.random() < 0.3)
            window = f" OVER {choices.choice(WINDOWS)}" if over else ""
            yield f"streamext.{function}({arguments}){window}"


def test_odd_arguments_raise_no_internal_error(conn, user):
    faults, successes = {}, 0
    for function in HARMLESS + CHECKING:
        for number, call in enumerate(odd_calls(conn, function)):
            statements = [f"SELECT {call.replace('STREAMING ', '')} FROM t"]
            if function in HARMLESS:
                query = QUERIES[number % len(QUERIES)].format(call)
                statements.append(f"""CREATE STREAM s AS {query};
                    INSERT INTO t SELECT id + 3, k, v, ts, d FROM t;
                    DELETE FROM t WHERE id = 1;
                    SELECT streamext.sync('s')""")
            for statement in statements:
                outcome = sqlstate(user, statement)
                successes += outcome is None
                if outcome is not None and outcome.startswith("XX"):
                    faults.setdefault(outcome, statement.partition(";")[0])
    assert not faults, "\n".join(f"{error}: {sql[:300]}" for error, sql in faults.items())
    assert successes > 5 * CALLS


@pytest.mark.parametrize("privilege", ["SELECT", "TRIGGER"])
def test_privileges_are_checked_after_the_snapshot(conn, user, privilege):
    """Checked before it, they would let through what is written just after a REVOKE."""
    conn.execute("GRANT SELECT, TRIGGER ON secrets TO ordinary")
    user.execute("CREATE STREAM spy AS SELECT secret FROM STREAMING secrets")
    conn.execute("DROP STREAM foreign_")
    sync(conn)

    # The first round fills the worker's caches, since a miss would have it notice the REVOKE.
    revoke = f"REVOKE {privilege} ON secrets FROM ordinary"
    for secret, change in ("open", "SELECT"), ("closed", revoke):
        with server_setting(conn, "streamext.wait_point", "after_snapshot"):
            conn.execute("INSERT INTO secrets VALUES (%s)", [secret])
            worker_at(conn, "after_snapshot")
            conn.execute(change)
        wait_for(conn, "SELECT state = 'failing' OR %s IN (TABLE spy)"
                 " FROM streamext.streams WHERE stream = 'spy'::regclass", secret)
    assert conn.execute("TABLE spy").fetchall() == [("open",)]


def test_privilege_is_lost_while_a_stream_is_compiled(conn, user):
    conn.execute("GRANT SELECT, TRIGGER ON secrets TO ordinary")
    user.execute("""
        CREATE FUNCTION gate() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP;
            RETURN 10;
        END $$;
        CREATE STREAM spy AS SELECT secret FROM STREAMING secrets ORDER BY 1 LIMIT gate()""")
    sync(conn)
    conn.execute("SELECT pg_advisory_lock(1)")
    conn.execute("ALTER TABLE secrets ADD other int; INSERT INTO secrets VALUES ('open')")
    wait_for(conn, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    conn.execute("REVOKE TRIGGER ON secrets FROM ordinary")
    conn.execute("INSERT INTO secrets VALUES ('closed')")
    conn.execute("SELECT pg_advisory_unlock(1)")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        sync(conn, "spy")
    assert value(conn, "SELECT count(*) FROM spy") == 0
