"""Stream statements from psql, psycopg 3 and JDBC, and how the server reports them."""

import os
import subprocess
from pathlib import Path

import psycopg
import pytest
from psycopg import errors, pq

from harness.database import value

JDBC_JAR = os.environ.get("JDBC_JAR", "/usr/share/java/postgresql.jar")
TEXT_OID = 25

CREATE = "CREATE STREAM s AS (SELECT a FROM STREAMING t) DISTRIBUTED BY (a)"
EXPLAIN = "EXPLAIN STREAM s"
COUNT = "SELECT count(*) FROM elsewhere.kept"

# Every statement, with its tag. Together they leave one stream of three rows.
SCRIPT = [
    (CREATE, "CREATE STREAM"),
    ("ALTER STREAM s PAUSE", "ALTER STREAM"),
    ("alter stream s resume", "ALTER STREAM"),
    ("ALTER STREAM s SET (batch_interval = '20ms')", "ALTER STREAM"),
    ("ALTER STREAM s RESET (batch_interval)", "ALTER STREAM"),
    ("ALTER STREAM s OWNER TO CURRENT_USER", "ALTER STREAM"),
    ("/* comment */ REFRESH STREAM s;", "REFRESH STREAM"),
    (EXPLAIN, "EXPLAIN STREAM"),
    ('CREATE STREAM "größe" AS SELECT a FROM STREAMING s WITH NO DATA', "CREATE STREAM"),
    ("DROP STREAM größe", "DROP STREAM"),
    ("CREATE TABLE spread (a int) DISTRIBUTED BY (a)", "CREATE TABLE"),
    ("ALTER STREAM s RENAME TO kept", "ALTER STREAM"),
    ("ALTER STREAM kept SET SCHEMA elsewhere", "ALTER STREAM"),
]

# The options that make psycopg send a Query, an unnamed Parse and a named Parse.
PROTOCOLS = {
    "simple": {"prepare": False},
    "unnamed": {"prepare": False, "binary": True},
    "named": {"prepare": True},
}

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS.keys())
in_and_out_of_block = pytest.mark.parametrize("block", [False, True], ids=["autocommit", "block"])


def create_source(database):
    database.psql("CREATE SCHEMA elsewhere; CREATE TABLE t AS SELECT generate_series(1, 3) AS a")
    return database


@pytest.fixture
def db(db):
    return create_source(db)


@pytest.fixture(scope="module")
def run_jdbc(tmp_path_factory):
    """A function that runs statements through JDBC and returns a line for each."""
    classes = tmp_path_factory.mktemp("jdbc")
    source = Path(__file__).parent / "RunStatements.java"
    subprocess.run(["javac", "-d", classes, source], check=True)

    def run(url, api, block, statements):
        return subprocess.run(
            ["java", "-cp", f"{classes}:{JDBC_JAR}", "RunStatements",
             url, api, "block" if block else "autocommit"],
            input="\n".join(statements), stdout=subprocess.PIPE, encoding="utf-8", check=True,
        ).stdout.splitlines()

    return run


def begin(connection):
    """Open a block with an unnamed statement, as JDBC does."""
    connection.execute("BEGIN", **PROTOCOLS["unnamed"])


@in_and_out_of_block
def test_psql(db, block):
    script = [("BEGIN", "BEGIN"), *SCRIPT, ("COMMIT", "COMMIT")] if block else SCRIPT
    statements = "".join(f"{sql.rstrip(';')};\n" for sql, _ in script if sql != EXPLAIN)

    assert db.psql(statements, "-At").splitlines() == [tag for sql, tag in script if sql != EXPLAIN]
    assert db.psql(COUNT) == "3\n"
    assert db.psql("EXPLAIN STREAM elsewhere.kept", "-A").startswith("QUERY PLAN\n")


@each_protocol
@in_and_out_of_block
def test_psycopg(conn, protocol, block):
    if block:
        begin(conn)
    for sql, tag in SCRIPT:
        cursor = conn.execute(sql, **protocol)
        assert cursor.statusmessage == tag
        if sql == EXPLAIN:
            assert [(c.name, c.type_code) for c in cursor.description] == [("QUERY PLAN", TEXT_OID)]
            lines = "\n".join(line for (line,) in cursor)
            assert lines == value(conn, "SELECT streamext.execute(%s)", EXPLAIN)
    assert value(conn, COUNT) == 3

    if block:
        conn.execute("ROLLBACK")
        assert value(conn, "SELECT count(*) FROM streamext.streams") == 0


def test_psycopg_with_its_own_transactions(db):
    with db.connect(autocommit=False) as connection:
        for sql, tag in SCRIPT:
            assert connection.execute(sql).statusmessage == tag
    assert db.psql(COUNT) == "3\n"


def test_psycopg_pipeline(conn):
    with conn.pipeline():
        cursors = [conn.execute(sql) for sql, _ in SCRIPT]
    assert [cursor.statusmessage for cursor in cursors] == [tag for _, tag in SCRIPT]


@pytest.mark.parametrize(
    "api, options",
    [("statement", ""), ("prepared", "&prepareThreshold=1"),
     ("statement", "&preferQueryMode=simple")],
    ids=["unnamed", "named", "simple"],
)
@in_and_out_of_block
def test_jdbc(db, run_jdbc, api, options, block):
    statements = [sql for sql, _ in SCRIPT]
    *outcomes, count = run_jdbc(db.jdbc_url + options, api, block, [*statements, COUNT])

    assert outcomes.pop(statements.index(EXPLAIN)).startswith("QUERY PLAN|")
    assert outcomes == ["done"] * (len(statements) - 1)
    assert count == "count|3"
    assert db.psql(COUNT) == "3\n"


def test_jdbc_after_errors(db, run_jdbc):
    statements = ["SELEC", "DROP STREAM s s", "SUBSCRIBE s", f"{CREATE}; DROP STREAM s", CREATE]
    assert run_jdbc(db.jdbc_url, "statement", False, statements) == [
        "error 42601", "error 42601", "error 42P01", "done", "done",
    ]


def test_one_message_of_many_statements(conn):
    cursor = conn.execute(";\n".join(sql for sql, _ in SCRIPT))
    tags = [cursor.statusmessage]
    while cursor.nextset():
        tags.append(cursor.statusmessage)
    assert tags == [tag for _, tag in SCRIPT]


@each_protocol
@pytest.mark.parametrize("padding", [0, 1022 - len(CREATE), 100_000])
def test_first_message_of_a_session(db, protocol, padding):
    with db.connect() as connection:
        assert connection.execute(" " * padding + CREATE, **protocol).statusmessage == SCRIPT[0][1]


@each_protocol
def test_client_encoding_that_needs_conversion(db, protocol):
    with db.connect(client_encoding="LATIN1") as connection:
        for sql, tag in SCRIPT:
            assert connection.execute(sql, **protocol).statusmessage == tag


@each_protocol
def test_errors(conn, protocol):
    sql = 'CREATE STREAM "äöü" AS SELECT missing FROM STREAMING t'
    with pytest.raises(errors.UndefinedColumn) as raised:
        conn.execute(sql, **protocol)
    assert int(raised.value.diag.statement_position) == sql.index("missing") + 1

    begin(conn)
    with pytest.raises(errors.DivisionByZero):
        conn.execute("SELECT 1 / (a - 1) FROM t", **protocol)
    with pytest.raises(errors.InFailedSqlTransaction):
        conn.execute(CREATE, **protocol)
    conn.execute("ROLLBACK")

    assert conn.execute(CREATE, **protocol).statusmessage == "CREATE STREAM"


def test_a_tag_does_not_outlive_a_failed_commit(conn):
    conn.execute("CREATE TABLE u (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    with pytest.raises(errors.UniqueViolation):
        conn.execute(f"INSERT INTO u VALUES (1), (1); {CREATE}")
    assert conn.execute("SELECT 1").statusmessage == "SELECT 1"


@pytest.mark.parametrize("name", [b"", b"named"], ids=["unnamed", "named"])
def test_prepared_statement_runs_again(conn, name):
    conn.execute(CREATE)
    conn.pgconn.prepare(name, b"REFRESH STREAM s")
    for _ in range(3):
        assert conn.pgconn.exec_prepared(name, []).command_status == b"REFRESH STREAM"


def test_describe(conn):
    conn.pgconn.prepare(b"explain", EXPLAIN.encode())
    conn.pgconn.prepare(b"create", CREATE.encode())

    shape = conn.pgconn.describe_prepared(b"explain")
    assert (shape.nfields, shape.fname(0), shape.ftype(0)) == (1, b"QUERY PLAN", TEXT_OID)
    assert conn.pgconn.describe_prepared(b"create").nfields == 0
    assert conn.execute(
        "SELECT statement FROM pg_prepared_statements ORDER BY name"
    ).fetchall() == [(CREATE,), (EXPLAIN,)]


def test_unnamed_parse_out_of_reach_gets_a_hint(conn):
    conn.pgconn.exec_(b"BEGIN")
    result = conn.pgconn.exec_params(CREATE.encode(), [])
    assert result.error_field(pq.DiagnosticField.SQLSTATE) == b"42601"
    assert b"streamext.execute" in result.error_field(pq.DiagnosticField.MESSAGE_HINT)


def test_native_syntax_off_from_the_start(db):
    with db.connect(options="-c streamext.native_syntax=off") as connection:
        with pytest.raises(errors.SyntaxError, match="streamext.execute"):
            connection.execute(CREATE)
        connection.execute("SET streamext.native_syntax = on")
        assert connection.execute(CREATE).statusmessage == "CREATE STREAM"


@each_protocol
def test_pg_stat_activity_shows_the_text(db, conn, protocol):
    with db.connect() as other:
        other.execute(CREATE, **protocol)
        shown = "SELECT query FROM pg_stat_activity WHERE pid = %s"
        assert value(conn, shown, other.info.backend_pid) == CREATE


@each_protocol
@pytest.mark.parametrize("level", ["ddl", "all"])
def test_log_statement_shows_the_text(cluster, conn, protocol, level):
    conn.execute(f"SET log_statement = '{level}'")
    start = len(cluster.log())
    for sql, _ in SCRIPT:
        conn.execute(sql, **protocol)

    log = cluster.log()[start:]
    for sql, _ in SCRIPT:
        assert log.count(f": {sql}\n") == (0 if sql == EXPLAIN and level == "ddl" else 1)


@each_protocol
def test_durations_and_errors_are_logged_with_the_text(cluster, conn, protocol):
    failing = ["DROP STREAM s oops", "CREATE TABLE u (a int) DISTRIBUTED BY (a) oops"]
    conn.execute("SET log_min_duration_statement = 0")
    start = len(cluster.log())
    conn.execute(CREATE, **protocol)
    for sql in failing:
        with pytest.raises(errors.SyntaxError):
            conn.execute(sql, **protocol)

    log = cluster.log()[start:]
    assert f": {CREATE}\n" in log
    assert "DROP TYPE" not in log
    for sql in failing:
        assert f"STATEMENT:  {sql}\n" in log


@pytest.mark.parametrize(
    "libraries", ["streamext,pg_stat_statements", "pg_stat_statements,streamext"]
)
def test_pg_stat_statements_shows_the_text(private_cluster, libraries):
    private_cluster.restart(settings={"shared_preload_libraries": libraries})
    database = create_source(private_cluster.create_database("tracked"))
    statements = [CREATE, "ALTER STREAM s PAUSE", "ALTER STREAM s RESUME", EXPLAIN, "DROP STREAM s"]

    with database.connect() as connection:
        connection.execute("CREATE EXTENSION pg_stat_statements")
        for protocol in PROTOCOLS.values():
            for sql in statements:
                connection.execute(sql, **protocol)
        tracked = connection.execute(
            r"SELECT query, calls FROM pg_stat_statements WHERE query ~ '^\w+ (STREAM|TYPE)'"
        ).fetchall()
    assert sorted(tracked) == sorted((sql, len(PROTOCOLS)) for sql in statements)


def test_execute_needs_the_preload(private_cluster):
    database = private_cluster.create_database("unloaded")
    private_cluster.restart(settings={"shared_preload_libraries": ""})
    with database.connect() as connection:
        with pytest.raises(psycopg.Error, match="shared_preload_libraries"):
            connection.execute("SELECT streamext.execute('DROP STREAM s')")
