"""Fixtures over throwaway servers. A crash, failed assertion or leak in a log fails the test.

scripts/harness/cluster.py and database.py define what a Cluster and a Database can do.
"""

import itertools
import re

import pytest

from harness import private_installation, throwaway_cluster

_database_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def installation():
    with private_installation() as copy:
        yield copy


@pytest.fixture(scope="session")
def cluster(installation):
    """The running Cluster that tests share, with streamext preloaded."""
    with throwaway_cluster(installation, "pytest") as shared:
        yield shared


@pytest.fixture
def db(cluster):
    """A fresh Database of the shared cluster, with the extension."""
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
def private_cluster(installation, request):
    """A running Cluster for this test alone, to stop, crash or reconfigure."""
    with throwaway_cluster(installation, re.sub(r"\W+", "_", request.node.name)) as private:
        yield private
