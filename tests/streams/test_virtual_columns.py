"""Virtual generated columns of STREAMING tables, which PostgreSQL has from version 18."""

import psycopg
import pytest

from harness import value


def test_virtual_column_is_followed_unless_it_uses_a_system_column(conn):
    if conn.info.server_version < 180000:
        pytest.skip("needs virtual generated columns")
    conn.execute("""
        CREATE TABLE bins (id int, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL,
            home oid GENERATED ALWAYS AS (tableoid) VIRTUAL)""")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match='system column "tableoid"'):
        conn.execute("CREATE STREAM homes AS SELECT id, home FROM STREAMING bins")

    conn.execute("CREATE STREAM total AS SELECT sum(twice) FROM STREAMING bins")
    conn.execute("INSERT INTO bins VALUES (1), (2)")
    conn.execute("SELECT streamext.sync()")
    assert value(conn, "TABLE total") == 6
