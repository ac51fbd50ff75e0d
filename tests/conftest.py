"""Fixtures over throwaway servers. A crash, failed assertion or leak in a log fails the test.

scripts/harness/cluster.py and database.py define what a Cluster and a Database can do.

A test with "random" in its name or its path runs once for each kind of capture that CAPTURE
lists, with that kind as the default of the servers behind its db, conn and private_cluster.
"""

import itertools
import os
import random
import re

import pytest

from harness import capture_settings, decoding_settings, private_installation, throwaway_cluster

pytest.register_assert_rewrite("support")

ROLES = {
    "alice": "",
    "bob": "",
    "reader": "IN ROLE pg_read_all_data",
    "dumper": "BYPASSRLS IN ROLE pg_read_all_data",
    "writer": "IN ROLE pg_read_all_data, pg_write_all_data",
    "monitor": "IN ROLE pg_monitor",
}

_database_numbers = itertools.count(1)


def pytest_generate_tests(metafunc):
    if "random" in metafunc.definition.nodeid and "capture" in metafunc.fixturenames:
        metafunc.parametrize("capture", os.environ.get("CAPTURE", "trigger").split())


@pytest.fixture
def capture():
    """The default kind of capture."""
    return "trigger"


@pytest.fixture(scope="session")
def installation():
    with private_installation() as copy:
        yield copy


@pytest.fixture(scope="session")
def cluster(installation):
    """The running Cluster that tests share, with streamext preloaded."""
    with throwaway_cluster(installation, "pytest", decoding_settings(installation)) as shared:
        yield shared


@pytest.fixture(scope="session")
def logical_cluster(installation):
    """Another, where capture is logical by default."""
    settings = capture_settings(installation, "logical")
    with throwaway_cluster(installation, "pytest_logical", settings) as shared:
        yield shared


@pytest.fixture
def db(request, capture):
    """A fresh Database of a shared cluster, with the extension."""
    cluster = request.getfixturevalue("logical_cluster" if capture == "logical" else "cluster")
    database = cluster.create_database(f"test_{next(_database_numbers)}")
    yield database
    cluster.check_log()
    cluster.drop_database(database.name)


@pytest.fixture
def conn(db):
    """An autocommit connection to db, as the superuser."""
    with db.connect() as connection:
        yield connection


@pytest.fixture
def private_cluster(installation, request, capture):
    """A running Cluster for this test alone, to stop, crash or reconfigure."""
    name = re.sub(r"\W+", "_", request.node.name)
    settings = capture_settings(installation, capture) if capture == "logical" else None
    with throwaway_cluster(installation, name, settings) as private:
        yield private


@pytest.fixture(scope="module")
def roles(cluster):
    """The ROLES, which can log in to the shared cluster."""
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


@pytest.fixture
def seed():
    """Printed, so that pytest shows it with a failure."""
    chosen = int(os.environ.get("STREAMEXT_SEED") or random.randrange(10**9))
    print(f"STREAMEXT_SEED={chosen}")
    return chosen


@pytest.fixture
def restored(cluster, db):
    """An empty Database beside db, without the extension, to restore a dump into."""
    database = cluster.create_database(f"{db.name}_copy", extension=False)
    yield database
    cluster.drop_database(database.name)
