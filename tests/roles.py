"""Roles that can log in, for the tests of who sees what."""

import pytest

ROLES = {
    "alice": "",
    "bob": "",
    "reader": "IN ROLE pg_read_all_data",
    "dumper": "BYPASSRLS IN ROLE pg_read_all_data",
    "writer": "IN ROLE pg_read_all_data, pg_write_all_data",
    "monitor": "IN ROLE pg_monitor",
}


@pytest.fixture(scope="module")
def roles(cluster):
    admin = cluster.database()
    admin.psql("".join(f"CREATE ROLE {name} LOGIN {more};" for name, more in ROLES.items()))
    yield
    admin.psql(f"DROP ROLE {', '.join(ROLES)}")


@pytest.fixture
def alice(roles, db, conn):
    """A connection of an ordinary role, which owns the empty table t."""
    conn.execute("GRANT CREATE ON SCHEMA public TO alice")
    with db.connect(user="alice") as connection:
        connection.execute("CREATE TABLE t (id int)")
        yield connection


def rows(connection, query):
    return sorted(connection.execute(query), key=str)


def states(connection):
    return dict(connection.execute("SELECT stream::text, state FROM streamext.streams"))
