"""Tests of streams, run again with every source and stream stored USING mars3.

Background sealing is as eager as it can be, so that streams read and retract rows of both tiers.
"""

import os
import subprocess
from pathlib import Path

import pytest

from harness import throwaway_cluster, value
from support import query_batches, shapes
from support.sealing import EAGER_SEALING

MAKEFILE = Path(__file__).resolve().parents[2] / "Makefile"

# Left out are those that show options, use CLUSTER, rely on the physical order of rows, or store
# hardly any.
SCRIPTS = """
    aggregate_types aggregates capture chains changed_types domino failures
    group_keys joins lookups modes no_data ordered outer_joins partitioned_source partitioned_target
    privileges privileges_owners query_forms recomputed subqueries transactions verify
    volatile_functions
"""
SPECS = "create_under_writes during_batch truncate"


@pytest.fixture(scope="module")
def cluster(installation):
    with throwaway_cluster(installation, "mars3_streams", EAGER_SEALING) as own:
        yield own


@pytest.fixture
def mars3_db(db):
    db.psql(f"ALTER DATABASE {db.name} SET default_table_access_method = mars3")
    return db


@pytest.mark.parametrize(
    "suite, names", [("REGRESS", SCRIPTS), ("ISOLATION", SPECS)], ids=["sql", "specs"]
)
def test_output_is_the_same(installation, mars3_db, suite, names):
    output = installation.build_dir / f"output_mars3_{suite.lower()}"
    options = f"--use-existing --dbname={mars3_db.name} --encoding=UTF8 --outputdir={output}"
    done = subprocess.run(
        ["make", "--silent", f"--file={MAKEFILE}", "installcheck", "REGRESS=", "ISOLATION=",
         f"{suite}={' '.join(names.split())}", f"ISOLATION_OPTS={options}",
         f"REGRESS_OPTS={options} --inputdir=output_regress"],
        cwd=installation.build_dir, env={**os.environ, **mars3_db.environment, "MAKEFLAGS": ""},
    )
    assert done.returncode == 0, (output / "regression.diffs").read_text()


def test_streams_follow_concurrent_writers(mars3_db, seed):
    with mars3_db.connect() as connection:
        shapes.follow_concurrent_writers(mars3_db, connection, seed, shapes.operate)
        assert value(connection, """
            SELECT sum(sealed_rows) > 0 FROM streamext.streams, streamext.mars3_storage(stream)""")


def test_streams_equal_generated_queries(mars3_db):
    print(f"STREAMEXT_SEED={query_batches.SEED}")
    with mars3_db.connect(prepare_threshold=None) as connection:
        failures = query_batches.exercise(connection, next(query_batches.batches())).failures
    assert not failures, query_batches.report(failures)
