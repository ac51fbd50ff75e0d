"""The packed state store against a Counter, through the functions of driver.c."""

import bisect
import itertools
import math
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import psycopg
import pytest

from harness import throwaway_cluster, value

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

SCHEMA = """
CREATE TYPE item AS (k bigint, f float8, ts timestamptz, word text COLLATE "C");
CREATE TABLE blocks (id bigint, block streamext_internal.block,
                     k bigint, f float8, ts timestamptz, word text)
    WITH (toast_tuple_target = 8160);
CREATE INDEX ON blocks (id);
CREATE FUNCTION apply(regclass, anyarray, bigint[]) RETURNS void
    LANGUAGE c STRICT AS '{library}', 'driver_apply';
CREATE FUNCTION expire(regclass, anyelement, timestamptz) RETURNS timestamptz
    LANGUAGE c STRICT AS '{library}', 'driver_expire';
CREATE FUNCTION read(regclass, anyelement, int, bool, bigint, int,
                     OUT found anyelement, OUT count bigint, OUT rank bigint) RETURNS SETOF record
    LANGUAGE c STRICT AS '{library}', 'driver_read';
"""
APPLY = """
SELECT apply('blocks', ARRAY(
    SELECT (k, f, to_timestamp(t), word)::item
    FROM unnest(%b::bigint[], %b::float8[], %b::int[], %b::text[]) u (k, f, t, word)), %b::bigint[])
"""
READ = """
SELECT (found).k, (found).f, extract(epoch FROM (found).ts)::int, (found).word, count, rank
FROM read('blocks', (%s, %s, to_timestamp(%s), %s)::item, %s, %s, %s, %s)
"""
EXPIRE = "SELECT extract(epoch FROM expire('blocks', (0, 0, NULL, '')::item, to_timestamp(%s)))"
THROUGH_TEXT = "UPDATE blocks SET block = block::text::streamext_internal.block"
NO_KEY = (None, None, None, None)

# The widest rows make a tree of many levels out of a few hundred.
SHAPES = {"narrow": (6000, 0), "mixed": (1200, 120), "wide": (250, 2500)}


@pytest.fixture(scope="module")
def library(installation):
    """The driver, linked with a private copy of the extension's objects."""
    if installation.build_dir.name == "sanitized":
        pytest.skip("that build is linked in its own way")
    path = installation.bindir / "multiset_driver.so"
    exports = installation.build_dir / "multiset_driver.map"
    exports.write_text("{ global: Pg_magic_func; driver_*; pg_finfo_driver_*; local: *; };")
    headers = subprocess.check_output([os.environ["PG_CONFIG"], "--includedir-server"], text=True)
    objects = [installation.build_dir / source.relative_to(ROOT).with_suffix(".o")
               for source in ROOT.glob("src/**/*.c")]
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{headers.strip()}",
         "-idirafter", f"{ROOT}/scripts/include", HERE / "driver.c", *objects, "-lzstd",
         f"-Wl,--version-script={exports}", "-o", path], check=True)
    path.chmod(0o755)
    return path


@pytest.fixture(scope="module")
def cluster(installation):
    with throwaway_cluster(installation, "multiset", {"work_mem": "64kB"}) as own:
        yield own


@pytest.fixture
def store(db, library):
    db.psql(SCHEMA.format(library=library))
    return db


def place(row):
    """What sorts as a row does in the driver's order."""
    k, f, time, word = row
    return ((k is None, k or 0), (f is not None, -(f or 0)), (time is None, time or 0),
            (word is None, word or ""))


def new_row(rng, width, group):
    def maybe(known):
        return None if rng.random() < 0.03 else known

    k = rng.choice([-2**63, 2**63 - 1]) if rng.random() < 0.02 else group
    f = rng.choice([rng.randrange(-3, 3), rng.randrange(-3, 3), rng.uniform(-9, 9), -math.inf])
    word = "w" * rng.choice([0, width // 2, width]) + str(rng.randrange(4))
    return maybe(k), maybe(float(f)), maybe(rng.randrange(rng.choice([3, 1000]))), maybe(word)


def new_changes(rng, model, size, width):
    """Changes of one of several patterns, among which some cancel."""
    count = rng.choice([1, 5, size // 20, size // 5, size])
    present = sorted(model, key=place)
    start = rng.randrange(len(present) + 1)
    pattern = rng.choice(["scattered", "scattered", "scattered", "appended", "range", "head"])
    if pattern == "range":
        return [(row, -model[row]) for row in present[start:start + count]]
    if pattern == "head":
        return [(row, -model[row]) for row in present[:count]]
    base = 50 + len(present) if pattern == "appended" else 0
    changes = [(new_row(rng, width, base + rng.randrange(50)), rng.choice([1, 1, 1, 7, 2**40]))
               for _ in range(count)]
    changes += [(row, -weight) for row, weight in changes[::9]]
    changes += [(row, -1) for row in rng.sample(present, min(len(present), count // 2))]
    rng.shuffle(changes)
    return changes


def apply(connection, model, changes):
    """Apply changes to the store, and return the model with them."""
    if changes:
        rows, weights = zip(*changes)
        connection.execute(APPLY, [*map(list, zip(*rows)), list(weights)])
    model = model.copy()
    for row, weight in changes:
        model[row] += weight
    return +model


def check(connection, model, rng, whole=False):
    rows = sorted(model, key=place)
    places = [place(row) for row in rows]
    ranks = [0, *itertools.accumulate(model[row] for row in rows)]

    def expect(position, steps, *seek):
        if steps > 0:
            wanted = [(*rows[i], model[rows[i]], ranks[i + 1])
                      for i in range(position, min(position + steps, len(rows)))]
        else:
            wanted = [(*rows[i], model[rows[i]], ranks[i])
                      for i in reversed(range(max(position + steps, 0), position))]
        assert connection.execute(READ, [*seek, steps]).fetchall() == wanted, seek

    if whole:
        expect(0, len(rows) + 1, *NO_KEY, 0, False, -1)
    for _ in range(4):
        steps = rng.choice([1, 2, 200]) * rng.choice([1, -1])
        absent = new_row(rng, 9, rng.randrange(60))
        key = rng.choice(rows) if rows and rng.random() < 0.7 else absent
        nkeys, after = rng.randrange(5), rng.random() < 0.5
        search = bisect.bisect_right if after else bisect.bisect_left
        expect(search(places, place(key)[:nkeys], key=lambda p: p[:nkeys]), steps,
               *key, nkeys, after, -1)

        rank = max(rng.choice(ranks) + rng.choice([-1, 0, 1]), 0)
        expect(bisect.bisect_right(ranks, rank) - 1, steps, *NO_KEY, 0, False, rank)


@pytest.mark.parametrize("shape", SHAPES)
def test_store_equals_the_model(store, seed, shape):
    rng = random.Random(seed)
    size, width = SHAPES[shape]
    with store.connect() as connection, store.connect() as old:
        model = apply(connection, Counter(),
                      [(new_row(rng, width, rng.randrange(50)), 1) for _ in range(size)])
        assert value(connection, "SELECT count(*) FROM blocks") > 32
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        old_model = model

        for _ in range(24):
            action = rng.choice(["apply"] * 6 + ["roll back", "expire", "restore", "vacuum"])
            if action == "apply":
                model = apply(connection, model, new_changes(rng, model, size, width))
            elif action == "roll back":
                with connection.transaction(force_rollback=True):
                    changes = new_changes(rng, model, size, width)
                    check(connection, apply(connection, model, changes), rng)
            elif action == "expire":
                cutoff = rng.randrange(300)
                earliest = value(connection, EXPIRE, cutoff)
                model = Counter({row: count for row, count in model.items()
                                 if row[2] is None or row[2] >= cutoff})
                times = [row[2] for row in model if row[2] is not None]
                assert not times or cutoff <= earliest <= min(times)
            elif action == "restore":
                connection.execute(THROUGH_TEXT)
            else:
                connection.execute("VACUUM blocks")
            check(connection, model, rng)

        check(connection, model, rng, whole=True)
        check(old, old_model, rng, whole=True)
        apply(connection, model, [(row, -count) for row, count in model.items()])
        assert value(connection, "SELECT count(*) FROM blocks") == 0


def test_crash_leaves_the_committed_changes(store, cluster, seed):
    rng = random.Random(seed)
    size, width = SHAPES["mixed"]
    model = Counter()
    for _ in range(2):
        with store.connect() as connection:
            connection.execute("SET synchronous_commit = on")
            rows = [(new_row(rng, width, rng.randrange(50)), 1) for _ in range(size)]
            model = apply(connection, model, rows)
            model = apply(connection, model, new_changes(rng, model, size, width))
            connection.execute("BEGIN")
            apply(connection, model, new_changes(rng, model, size, width) + rows)
            connection.execute("CHECKPOINT")
            cluster.restart("immediate")
            connection.close()
        with store.connect() as connection:
            check(connection, model, rng, whole=True)


def test_many_scattered_changes_rewrite_few_blocks(store):
    rng = random.Random(1)
    fill = """
        SELECT apply('blocks', array_agg((i % 1000, i, NULL, NULL)::item), array_agg(1::bigint))
        FROM generate_series(1, 200000) i"""
    written = "SELECT n_tup_ins + n_tup_upd FROM pg_stat_xact_user_tables WHERE relname = 'blocks'"
    with store.connect() as connection:
        connection.execute(fill)
        assert value(connection, "SELECT pg_table_size('blocks')") < 200000 * 14
        with connection.transaction():
            before = value(connection, written)
            for _ in range(20):
                apply(connection, Counter(),
                      [((rng.randrange(1000), rng.random(), 0, ""), 1) for _ in range(500)])
            assert 20 <= value(connection, written) - before < 20 * 500 / 3


def test_retracting_a_missing_row_is_an_error(store):
    with store.connect() as connection:
        model = apply(connection, Counter(), [((1, 1.0, 1, "a"), 1)])
        with pytest.raises(psycopg.Error, match="missing"):
            apply(connection, model, [((1, 1.0, 1, "b"), -1)])
