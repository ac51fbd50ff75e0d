"""A coordinator and two workers. Each test has a schema of its own, first on its search path."""

import itertools

import pytest

from harness.citus import citus_cluster

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def citus(installation):
    with citus_cluster(installation, "citus", 2, {"citus.shard_count": 4}) as cluster:
        yield cluster


@pytest.fixture
def schema(citus):
    name = f"test_{next(_numbers)}"
    citus.database().psql(f"CREATE SCHEMA {name}")
    yield name
    citus.database().psql(f"""
        CALL citus_cleanup_orphaned_resources();
        SET client_min_messages = warning;
        DROP SCHEMA {name} CASCADE""")
    for node in citus.nodes:
        assert node.database().psql("SELECT count(*) FROM streamext_internal.stream") == "0\n"
        node.check_log()


@pytest.fixture
def connect(citus, schema):
    """Opens a connection, by default to the coordinator."""
    def open_connection(node=citus.coordinator, **options):
        connection = node.database().connect(options=f"-csearch_path={schema}", **options)
        connection.prepare_threshold = None  # A name stands for one stream after another.
        return connection
    return open_connection


@pytest.fixture
def conn(connect):
    with connect() as connection:
        yield connection
