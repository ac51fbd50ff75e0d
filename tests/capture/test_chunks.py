"""Large chunks come back as they were written, whether or not their bodies are transposed."""

import pytest

from harness import value
from support.waiting import sync

PLAIN, TRANSPOSED = 1, 2

# Each has its columns' values for a number n, and the format of a chunk of such inserts.
ROWS = {
    "by value": (["n % 2 = 0", "n::int2", "-n", "n * 1e9::int8", "n / 7::float8"], TRANSPOSED),
    "fixed length": (["n", "md5(n::text)::uuid", "n * interval '1 s'"], TRANSPOSED),
    "a few nulls": (["nullif(n % 1000, 500)", "n"], TRANSPOSED),
    "many nulls": (["nullif(n % 3, 0)", "n"], PLAIN),
    "text of one length": (["n", "md5(n::text)"], PLAIN),
    "long records": ([f"n::int8 + {number}" for number in range(40)], PLAIN),
}


@pytest.mark.parametrize("name", ROWS)
def test_chunks_come_back(conn, name):
    values, expected_format = ROWS[name]
    columns = ", ".join(f"{expression} AS c{number}" for number, expression in enumerate(values))
    rows = f"SELECT {columns} FROM generate_series(1, 3001) n"
    conn.execute(f"""
        CREATE CAST (streamext_internal.chunk AS bytea) WITHOUT FUNCTION;
        CREATE TABLE t AS {rows} LIMIT 0;
        CREATE STREAM s AS SELECT * FROM STREAMING t;
        ALTER STREAM s PAUSE""")
    log = value(conn, "SELECT 'streamext_internal.log_' || log_id FROM streamext_internal.source")

    conn.execute(f"INSERT INTO t {rows}")
    first_byte = f"SELECT get_byte(chunk::bytea, 0) FROM {log} WHERE number = 0"
    assert value(conn, first_byte) == expected_format
    with conn.transaction():
        conn.execute(f"INSERT INTO t {rows} LIMIT 777")
        with conn.transaction(force_rollback=True):
            conn.execute("DELETE FROM t")
        conn.execute("UPDATE t SET c1 = NULL WHERE ctid > '(3,0)'")
        conn.execute("DELETE FROM t WHERE ctid < '(2,0)'")
    assert value(conn, f"""
        SELECT bool_and(chunk::text::streamext_internal.chunk::text = chunk::text) FROM {log}""")

    conn.execute("ALTER STREAM s RESUME")
    sync(conn)
    assert sorted(map(str, conn.execute("TABLE s"))) == sorted(map(str, conn.execute("TABLE t")))
