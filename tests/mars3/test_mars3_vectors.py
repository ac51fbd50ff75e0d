"""Vectorized filters and aggregates, and scans for ORDER BY ... LIMIT, give what a heap gives.

Results are compared as text and by type, so a scale or a sign of zero counts, and errors by
SQLSTATE and message. STREAMEXT_SEED repeats a run, and STREAMEXT_QUERIES sets its length.
"""

import os
import random

import psycopg
import pytest

from harness import value

QUERIES = int(os.environ.get("STREAMEXT_QUERIES", "250"))
ROWS = 3000

# Each is computed from the row's number n and a random integer x. Sums of the floats are exact.
COLUMNS = {
    "k int": "nullif(n / 200, 3)",
    "few smallint": "nullif(x % 7, 5) - 3",
    "small smallint": "x % 65536 - 32768",
    "i int": "CASE WHEN n % 1000 < 800 THEN x % 2001 - 1000 END",
    "edge int": "(ARRAY[2147483647, -2147483648, 0, 1, -1, x])[x % 7]",
    "big bigint": "CASE WHEN x % 11 > 0 THEN hashint8extended(x, 0) / 2 * 2 END",
    "r float4": "nullif(x % 200, 9) / 4.0 - 20",
    "d float8": "nullif(x % 100000, 9) / 8.0 - 5000",
    "cents float8": "x % 10000 / 100.0",
    "odd float8": """CASE WHEN n % 700 < 20 THEN ('{NaN,Infinity,-Infinity}'::float8[])[n / 700]
        ELSE x % 5 - 2 END""",
    "odd4 float4": "('{NaN,Infinity,-Infinity,1,2.5}'::float4[])[x % 6]",
    "price numeric(10,2)": "CASE WHEN n % 900 > 50 THEN (x % 2000000 - 500000) / 100.0 END",
    "fine numeric(18,9)": "(x % 20001 - 10000) * 10.0 ^ (x % (9 + n / 1000) - 9)",
    "exact numeric": """CASE WHEN n % 1100 = 0 THEN ('{NaN,Infinity}'::numeric[])[n / 1100]
        ELSE round((x - 500000) * 10.0 ^ (x % 41 - 20), x % 23) END""",
    "word text": "(ARRAY['', 'a', 'B', 'é', 'b' || x % 9, repeat('long', 3000)])[x % 7]",
    "english varchar COLLATE english": "(ARRAY['a', 'B', 'c', 'Ä', 'Z'])[x % 6]",
    "blind text COLLATE blind": "(ARRAY['a', 'A', 'b', 'B', 'c'])[x % 6]",
    "padded char(4)": "(x % 20)::text",
    "flag boolean": "nullif(x % 3, 2)::boolean",
    "day date": "date '2024-01-01' + nullif(x % 400, 0)",
    # These pass the changes of daylight saving in spring, in order, and any date, at random.
    "at timestamptz": "timestamptz '2024-03-09 00:00+00' + n * interval '14 min 7.5 s'",
    "ever timestamptz": """CASE x % 50 WHEN 0 THEN 'infinity' WHEN 1 THEN NULL
        ELSE timestamptz '1750-01-01 00:00+00' + x * interval '4 h 1.5 s' END""",
    "local timestamp": "timestamp '1999-12-30' + n * interval '97.25 s'",
    "span interval": "x % 30 * interval '1 day 1 s'",
    "ident uuid": "md5((x % 10)::text)::uuid",
}
INTEGERS = ["k", "few", "small", "i", "edge", "big", "added"]
NUMBERS = [*INTEGERS, "r", "d", "odd", "odd4", "price", "fine", "exact"]
ORDERED = ["word", "english", "padded", "day", "at", "ever", "local", "span", "cents"]
ZONES = ["UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Havana"]

STORAGE = "USING mars3 WITH (order_by = '{}', group_rows = {}, autoseal = off)"
ICU_COLLATIONS = {
    "english": "(provider = icu, locale = 'en')",
    "blind": "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
}
PARTITIONS = {
    "p0": ("FROM (MINVALUE) TO (1000)", STORAGE.format("word, at", 100)),
    "p1": ("FROM (1000) TO (1500)", "USING heap"),
    "p2": ("FROM (1500) TO (MAXVALUE)", STORAGE.format("at", 8192)),
}
PARALLEL = """SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
    SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 2"""


def load(conn, seed):
    """Make the heap h, and its twins m and the partitioned p, with deleted and unsealed rows."""
    def rows(first, last):
        return f"""SELECT n, {", ".join(COLUMNS.values())}
            FROM generate_series({first}, {last}) n,
                LATERAL (SELECT abs(hashtext(n || '/{seed}') % 1000003)) s (x)"""

    has_icu = value(conn, "SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'en-x-icu')")
    for name, definition in ICU_COLLATIONS.items():
        conn.execute(f"CREATE COLLATION {name} " + (definition if has_icu else 'FROM "C"'))
    conn.execute(f"""
        CREATE TABLE h (id int, {", ".join(COLUMNS)}) USING heap;
        CREATE TABLE m (LIKE h) {STORAGE.format("k, id", 400)};
        CREATE TABLE p (LIKE h) PARTITION BY RANGE (id)""")
    for name, (bounds, storage) in PARTITIONS.items():
        # Its columns are numbered otherwise than its parent's.
        conn.execute(f"""CREATE TABLE {name} (dropped int, LIKE h) {storage};
            ALTER TABLE {name} DROP dropped;
            ALTER TABLE p ATTACH PARTITION {name} FOR VALUES {bounds}""")
    for table in "hmp":
        conn.execute(f"INSERT INTO {table} {rows(1, ROWS)}")
        if table != "h":
            conn.execute(f"SELECT streamext.compact('{table}')")
        conn.execute(f"""
            ALTER TABLE {table} ADD added int DEFAULT -7;
            INSERT INTO {table} {rows(ROWS + 1, ROWS + 1100)};
            DELETE FROM {table} WHERE id BETWEEN 190 AND 700 OR id > 2000 AND id % 13 = 0;
            UPDATE {table} SET i = i + 1, added = id WHERE id BETWEEN 2500 AND 2550;
            ANALYZE {table}""")
    assert value(conn, """SELECT unsealed_rows * sealed_rows * deleted_rows > 0
        FROM streamext.mars3_storage('m')""")


def comparison(pick):
    operator = pick(["<", "<=", "=", "<>", ">=", ">"])
    members = ", ".join(str(pick(range(-8, 12))) for _ in range(pick([1, 2, 3, 7, 16])))
    return pick([
        f"{pick(NUMBERS)} {operator} {pick([0, 1, 2, 7, -3, 900, 2.5, 5000000000])}",
        f"{pick([0, 4, 10])} {operator} {pick(NUMBERS)}",
        f"{pick(NUMBERS)} {operator} {pick(NUMBERS)}",
        f"{pick(['odd', 'odd4', 'exact'])} {operator} '{pick(['NaN', 'Infinity', '-0'])}'",
        f"{pick(['word', 'english', 'blind', 'padded'])} {operator} '{pick('aBb1é')}'",
        f"{pick(['at', 'ever', 'day'])} {operator} '2024-03-{pick([10, 20, 31])}'",
        f"cents {operator} {pick([0.07, 50.55, 80])}",
        f"price - {pick(['fine', 'i', '0.005'])} {operator} {pick(['fine * 3', '100', '1e-12'])}",
        f"{pick(INTEGERS)} {pick(['', 'NOT'])} IN ({members})",
        f"{pick(INTEGERS)} {operator} {pick(['ANY', 'ALL'])} (ARRAY[{members}])",
        f"id {operator} {pick([1, 999, 1200, 2900])}",
        f"k {operator} (SELECT {pick([4, 'NULL::int'])})",
        f"{pick(NUMBERS + ORDERED)} IS {pick(['', 'NOT'])} NULL",
        pick(["flag", "NOT flag", "flag IS NOT TRUE", "word LIKE 'b%'", "k IN (1, 5, NULL)",
              "i % 3 = 1", "length(word) > few", "few <> 0 AND 100 / few > 40",
              "(few = 0 OR 100 / few > 40)", "id IN (SELECT generate_series(1, 5000, 3)) OR flag"]),
    ])


def condition(pick):
    first, second, third = (f"({comparison(pick)})" for _ in range(3))
    return pick([
        "true", "true", first, first, f"{first} AND {second}", f"{first} OR {second}",
        f"({first} OR {second} AND {third}) IS NULL", f"NOT ({first} AND {second}) AND {third}",
    ])


def number(pick):
    return pick([
        *NUMBERS, *NUMBERS, f"{pick(INTEGERS[:5])} {pick('+-')} {pick(['k', 'few', 'i'])}",
        f"i {pick('*/%')} {pick(['k', '7', '-1', 'small::int'])}", f"big {pick('+-*/')} few",
        f"{pick(['d', 'odd'])} {pick('+-*')} {pick(['few', 'r::float8', 'odd'])}", "d / 4",
        "price * few", "price * (1 - fine) + 0.125", "price * price * price * small",
        "big - price", "price + exact", "i::bigint * edge", "coalesce(i, few)",
        "CASE WHEN flag THEN price END",
    ])


def aggregate(pick):
    call = pick([
        "count(*)", f"count({pick(NUMBERS + ORDERED)})", f"sum({number(pick)})",
        f"sum({number(pick)})", f"avg({number(pick)})",
        f"{pick(['min', 'max'])}({pick([name for name in NUMBERS + ORDERED if name != 'exact'])})",
        f"{pick(['stddev', 'var_pop'])}({pick(['i', 'big', 'price', 'exact'])})",
        pick(["bool_and(flag)", "bit_or(small)", "sum(span)", "avg(span)", "sum(price::money)"]),
    ])
    return f"{call} FILTER (WHERE {comparison(pick)})" if pick(range(5)) == 0 else call


def key(pick):
    time = pick(["at", "ever", "local"])
    unit = pick(["second", "minute", "hour", "day", "week", "month", "year"])
    return pick([
        pick(["k", "k", "few", "added", "id", "odd", "price", "cents", "flag", "ident"]),
        pick(["word", "english", "padded", "day", "upper(word)", "i / 100", "i > few"]),
        f"date_trunc('{unit}', {time})",
        pick([f"extract({unit} FROM {time})", f"{time}::date",
              f"date_bin('{pick(['15 min', '1 day 1 s'])}', {time}, '2024-03-20 01:02:03')"]),
    ])


def aggregation(pick):
    keys = [key(pick) for _ in range(pick([0, 0, 1, 1, 1, 2]))]
    outputs = [*keys, *(aggregate(pick) for _ in range(pick([1, 2, 3])))]
    if pick(range(8)) == 0:  # Which spelling stands for a group is not defined.
        outputs.append('lower(blind COLLATE "C")')
        keys.append("blind")
    grouping = f"GROUP BY {', '.join(keys)}" if keys else ""
    having = pick(["", "", "", "HAVING count(i) > 2"])
    return f"SELECT {', '.join(outputs)} FROM @ WHERE {condition(pick)} {grouping} {having}"


def top_rows(pick):
    column = pick([*NUMBERS, *ORDERED, "id", "id", "at", "at"])
    order = f"{column} {pick(['', 'DESC'])} {pick(['', 'NULLS FIRST', 'NULLS LAST'])}"
    limit = pick([
        f", id LIMIT {pick([1, 10, 300, 'NULL', '(SELECT 5)'])} OFFSET {pick([0, 0, 7, 'NULL'])}",
        "FETCH FIRST 20 ROWS WITH TIES",
    ])
    return f"SELECT id, {column}, price FROM @ WHERE {condition(pick)} ORDER BY {order} {limit}"


def outcome(conn, query, table):
    """A query's column types and sorted rows as the server prints them, or else its error."""
    try:
        result = conn.execute(query.replace("@", table), prepare=False).pgresult
    except psycopg.DataError as error:
        return error.sqlstate, error.diag.message_primary
    columns = range(result.nfields)
    return [(result.ftype(i), result.fmod(i)) for i in columns], sorted(
        repr([result.get_value(row, i) for i in columns]) for row in range(result.ntuples)
    )


def plan(conn, query, table="m", options="COSTS OFF"):
    rows = conn.execute(f"EXPLAIN ({options}) {query.replace('@', table)}", prepare=False)
    return "\n".join(line for line, in rows)


def assert_as_heap(conn, query, tables="mp"):
    expected = outcome(conn, query, "h")
    for table in tables:
        assert "Vectorized: true" in plan(conn, query, table), query
        assert outcome(conn, query, table) == expected, f"{table}: {query}"
    return expected


@pytest.fixture
def twins(conn, seed):
    load(conn, seed)
    return conn


def test_generated_queries_equal_a_heaps(twins, seed):
    pick = random.Random(seed).choice
    vectorized = failed = 0
    for number_ in range(QUERIES):
        settings = f"""RESET ALL; SET timezone = '{pick(ZONES)}';
            SET work_mem = '{pick(["64kB", "4MB", "4MB"])}'; SET enable_hashagg = {pick([0, 1, 1])};
            SET enable_partitionwise_aggregate = {pick([0, 0, 1])}"""
        query = pick([aggregation, aggregation, aggregation, top_rows])(pick)
        twins.execute(settings)
        expected = outcome(twins, query, "h")
        if number_ % 10 == 0:
            twins.execute(PARALLEL)
        vectorized += "Vectorized: true" in plan(twins, query)
        failed += isinstance(expected[0], str)

        for table, instructions in ("m", "on"), ("m", "off"), ("p", pick(["on", "off"])):
            twins.execute(f"SET streamext.vector_instructions = {instructions}")
            held = outcome(twins, query, table)
            # Of several errors, the one that is met first depends on the order of the rows.
            both_fail = isinstance(held[0], str) and isinstance(expected[0], str)
            assert held == expected or both_fail, f"{table}, {instructions}: {settings}; {query}"
    assert vectorized > QUERIES / 3 and failed < QUERIES / 4


def test_values_that_are_stored_as_decimals_come_back(conn, seed):
    columns = [
        f"round(x * 10.0 ^ (n % 9 - 8 + {shift}), {scale}){cast}"
        for scale in range(11) for shift in (0, 6) for cast in ("", "::float8")
    ] + ["(x * 10000)::numeric", "-(x % 2)::float8", "nullif(n % 500, 0)::numeric - 250",
         "numeric_send(n)", r"'\x0080'::bytea || int2send(n::int2)", "x::bigint << 44"]
    conn.execute(f"""
        CREATE TABLE h AS SELECT {", ".join(f"{each} AS c{i}" for i, each in enumerate(columns))}
        FROM generate_series(1, 600) n, LATERAL (SELECT hashtext(n || '/{seed}') % 100000) s (x);
        CREATE TABLE m USING mars3 AS TABLE h;
        SELECT streamext.compact('m')""")
    assert value(conn, "SELECT count(*) FROM h, m WHERE record_image_eq(h, m)") == 600
    assert outcome(conn, "TABLE @", "m") == outcome(conn, "TABLE @", "h")


def test_errors_and_special_values(twins):
    for query, sqlstate in {
        "SELECT sum(edge + 1) FROM @": "22003",
        "SELECT sum(edge - 1) FROM @": "22003",
        "SELECT sum(edge * 2) FROM @": "22003",
        "SELECT sum(edge / -1) FROM @": "22003",
        "SELECT sum(big + big) FROM @": "22003",
        "SELECT sum(big - -big) FROM @": "22003",
        "SELECT sum(big * i) FROM @": "22003",
        "SELECT sum(i / few) FROM @": "22012",
        "SELECT count(*) FROM @ WHERE i % few = 0": "22012",
        "SELECT sum(d / few) FROM @": "22012",
        "SELECT max(d * 1e308) FROM @": "22003",
        "SELECT max(d * 1e-300 * 1e-300) FROM @": "22003",
        "SELECT sum(abs(d) * 1e304) FROM @": "22003",
        "SELECT k, sum(abs(r) * 1e37::float4) FROM @ GROUP BY k": "22003",
        "SELECT avg(d * 1e200) FROM @": "22003",
        "SELECT few, stddev(d * 1e200) FROM @ GROUP BY few": "22003",
    }.items():
        assert assert_as_heap(twins, query)[0] == sqlstate, query

    for query in [
        "SELECT sum(edge + 1), sum(i / few) FROM @ WHERE edge < 2147483647 AND few <> 0",
        "SELECT sum(i / few) FILTER (WHERE few > 0), sum(1 / (id - 200)) FROM @",  # 200 is deleted.
        "SELECT avg(d)::float4, stddev(d)::float4, var_pop(r)::float4 FROM @",
        "SELECT k, avg(odd), stddev(odd)::float4, sum(odd4), min(odd), max(odd) FROM @ GROUP BY k",
        """SELECT i IN (5, -1000, 0, 5), edge NOT IN (-2147483648, 5000000000), count(*),
            few = ANY ('{}'), k NOT IN (1, NULL), day IN ('2024-01-02', '2025-01-01', 'infinity')
            FROM @ GROUP BY 1, 2, 4, 5, 6""",
        "SELECT sum(d * 0) FROM @ WHERE d < 0",
        "SELECT count(*), count(i), sum(i), avg(big), avg(price), max(word) FROM @ WHERE d < -1e9",
        "SELECT count(*), count(i), min(i), max(at), min(added), max(big) FROM @",
        "SELECT count(*) FROM (SELECT trim_scale(exact) FROM @ GROUP BY exact) groups",
        "SELECT 1, count(*) FROM @ WHERE k = 4 GROUP BY 1, k",
        "SELECT g, (SELECT sum(i * g) FROM @ WHERE id < g * 700) FROM generate_series(0, 5) g",
        "SELECT g, (SELECT sum(i * g) FROM @) FROM generate_series(0, 2) g",
    ]:
        assert not isinstance(assert_as_heap(twins, query)[0], str), query


def test_floats_round_as_in_a_scan_by_rows(twins):
    query = "SELECT k, sum(cents), avg(cents), stddev(d / 3), sum(r / 3::real) FROM @ GROUP BY k"
    twins.execute("SET enable_sort = off")
    held = outcome(twins, query, "m")
    assert "Vectorized: true" in plan(twins, query)
    twins.execute("SET streamext.enable_vectors = off")
    assert "Vectorized" not in plan(twins, query)
    assert held == outcome(twins, query, "m")


def test_large_computed_values_take_little_memory(conn):
    conn.execute("""
        CREATE TABLE h AS SELECT id, id / 500 AS k, id / 4.0::float8 AS d,
            round(id / 7.0, 2) AS price FROM generate_series(1, 3000) id;
        CREATE TABLE m USING mars3 WITH (autoseal = off) AS TABLE h;
        SELECT streamext.compact('m');
        INSERT INTO h SELECT generate_series(3001, 4000), 1;
        INSERT INTO m SELECT generate_series(3001, 4000), 1;
        CREATE FUNCTION document(id int) RETURNS text STABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN repeat(lpad(nullif(id % 90, 7)::text, 1000), 60); END'""")

    def peak_megabytes():
        status = value(conn, "SELECT pg_read_file('/proc/self/status', 0, 100000)")
        return int(status.split("VmHWM:")[1].split()[0]) // 1024

    before = peak_megabytes()
    for query in [  # The documents of the sealed rows take 180 MB.
        "SELECT count(*) FROM @ WHERE document(id) IS NULL",
        """SELECT k, count(document(id)), md5(max(document(id + k)) FILTER (WHERE id % 3 > 0))
            FROM @ GROUP BY k""",
        "SELECT id % 7, count(document(id)) FROM @ GROUP BY 1",
        """SELECT md5(doc), parity, n, last, s, p FROM (
            SELECT (id % 2)::text, document(id), count(d), max(id), sum(d), sum(price)
            FROM @ GROUP BY 1, 2) groups (parity, doc, n, last, s, p)""",
    ]:
        assert_as_heap(conn, query, "m")
        assert peak_megabytes() < before + 100, query


def test_parallel_plans_and_pruning(twins):
    query = "SELECT few, count(*), sum(price), avg(big) FROM @ GROUP BY few"
    twins.execute(f"{PARALLEL}; SET parallel_leader_participation = off")
    assert_as_heap(twins, query)
    assert "Parallel Append" in plan(twins, query, "p")
    assert "Parallel Custom Scan (Mars3Scan)" in plan(twins, query)
    twins.execute("SET enable_material = off")
    assert_as_heap(twins, f"SELECT * FROM (VALUES (1), (2)) v LEFT JOIN ({query}) q ON true")

    twins.execute("RESET ALL")
    query = "SELECT count(*) FROM @ WHERE id >= (SELECT 1500)"
    assert_as_heap(twins, query)
    count = value(twins, query.replace("@", "h"))
    shown = plan(twins, query, "p", "ANALYZE, COSTS OFF, TIMING OFF")
    assert shown.count("never executed") == 2 and shown.count(f"actual rows={count}") == 2


def test_limits_read_few_groups(twins):
    twins.execute("SELECT streamext.compact('m'); SET plan_cache_mode = force_generic_plan")
    twins.execute("PREPARE last (int) AS SELECT id FROM m WHERE flag ORDER BY id DESC LIMIT $1")
    assert "Groups Read: 1\n" in plan(twins, "EXECUTE last (3)", options="ANALYZE")
    for query in [
        "SELECT * FROM generate_series(0, 3) g, LATERAL (SELECT id FROM @ ORDER BY id LIMIT g) l",
        "SELECT id FROM @ JOIN generate_series(2000, 3000) g ON g = id ORDER BY id LIMIT 3",
        "SELECT DISTINCT k FROM @ ORDER BY k LIMIT 3",
        "SELECT id, count(*) OVER () FROM @ ORDER BY id LIMIT 3",
        "SELECT id, generate_series(1, id / 3000) FROM @ ORDER BY id LIMIT 3",
        "SELECT id FROM @ ORDER BY id LIMIT -1",
    ]:
        assert outcome(twins, query, "m") == outcome(twins, query, "h"), query


@pytest.mark.parametrize("limit", [20, 2500])
def test_limits_keep_long_values_within_work_mem(conn, limit):
    conn.execute("""
        CREATE TABLE h AS SELECT id, repeat(md5(id::text), 1 + id % 60) COLLATE "C" AS word
            FROM generate_series(1, 3000) id;
        CREATE TABLE m USING mars3 WITH (group_rows = 100, autoseal = off) AS TABLE h;
        SET work_mem = '64kB'""")
    query = f"SELECT id FROM @ ORDER BY word LIMIT {limit}"
    assert outcome(conn, query, "m") == outcome(conn, query, "h")
    with conn.transaction():
        conn.execute(f"DECLARE first CURSOR FOR {query.replace('@', 'm')}; FETCH first")
        # All words take 3 MB. The bound leaves room for the sanitizers' larger chunks.
        assert value(conn, """SELECT total_bytes FROM pg_backend_memory_contexts
            WHERE name = 'mars3 top rows'""") < 1_000_000


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_stream_retracts_the_right_sealed_rows(conn, key):
    conn.execute(f"""
        CREATE TABLE t (id int {key}, k int, note text);
        INSERT INTO t SELECT n, hashint4(n), md5(n::text) FROM generate_series(1, 400) n;
        INSERT INTO t SELECT * FROM t WHERE id % 2 = 0 ON CONFLICT DO NOTHING""")
    conn.execute("""CREATE STREAM s AS (SELECT * FROM STREAMING t)
        USING mars3 WITH (group_rows = 16, autoseal = off) ORDER BY k""")
    for change in [
        "UPDATE t SET note = 'new' WHERE id % 3 = 0",
        "DELETE FROM t WHERE ctid IN (SELECT min(ctid) FROM t WHERE id % 5 = 0 GROUP BY id)",
        "UPDATE t SET k = -k WHERE id % 5 < 2",
    ]:
        if "DELETE" not in change:
            conn.execute("SELECT streamext.compact('s')")
        conn.execute(change)
        conn.execute("SELECT streamext.sync()")
        assert outcome(conn, "TABLE @", "s") == outcome(conn, "TABLE @", "t"), change


def test_row_security_and_privileges(twins, alice):
    twins.execute("""
        CREATE FUNCTION peek(id int) RETURNS boolean IMMUTABLE COST 0.001 LANGUAGE plpgsql
            AS 'BEGIN ASSERT id % 5 > 0, ''saw a hidden row''; RETURN true; END'""")
    for table in "hmp":
        twins.execute(f"""
            GRANT SELECT (id, k, i) ON {table} TO alice;
            ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
            CREATE POLICY visible ON {table} USING (id % 5 > 0)""")
    alice.execute("SET search_path = public")
    assert_as_heap(alice, "SELECT count(*), count(i), min(id), max(id) FROM @")
    assert_as_heap(alice, "SELECT k, sum(100 / (id % 5)) FROM @ WHERE peek(id) GROUP BY k")
    query = "SELECT id FROM @ WHERE peek(id) ORDER BY id DESC LIMIT 30"
    assert outcome(alice, query, "m") == outcome(alice, query, "h")

    twins.execute("REVOKE EXECUTE ON FUNCTION int4mul, max(int) FROM PUBLIC")
    for output in "sum(big)", "sum(i * k)", "max(i)":
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            alice.execute(f"SELECT {output} FROM m")


def test_old_snapshots_and_own_changes(twins, db):
    aggregates = [
        "SELECT count(*), count(i), min(id), max(id), max(at) FROM @",
        "SELECT k, sum(price), avg(big) FROM @ WHERE d > 0 GROUP BY k",
    ]

    def outcomes(conn):
        top = "SELECT id, i FROM @ ORDER BY id LIMIT 5"
        assert outcome(conn, top, "m") == outcome(conn, top, "p") == outcome(conn, top, "h")
        return [assert_as_heap(conn, query) for query in aggregates]

    with db.connect() as old, old.transaction():
        old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        before = outcomes(old)
        with twins.transaction():
            for table in "hmp":
                twins.execute(f"""DELETE FROM {table} WHERE id IN (1, 900) OR id > 4000;
                    UPDATE {table} SET price = 1, id = -id WHERE id % 100 = 7""")
            after = outcomes(twins)
            assert outcomes(old) == before != after
        twins.execute("SELECT streamext.compact('m'), streamext.compact('p')")
        twins.execute("VACUUM m, p")
        assert outcomes(old) == before and outcomes(twins) == after


@pytest.mark.parametrize("query", [
    "SELECT count(*), max(id) FROM m",  # These come from the directory.
    "SELECT sum(id) FROM m WHERE id % 2 = 0",
    "SELECT id FROM m ORDER BY id LIMIT 1",
])
@pytest.mark.parametrize("reads_first", [True, False])
def test_write_skew_is_found(conn, db, query, reads_first):
    conn.execute("""
        CREATE TABLE m USING mars3 WITH (order_by = 'id', group_rows = 4, autoseal = off)
            AS SELECT generate_series(2, 20) AS id;
        CREATE TABLE note (id int) USING heap""")
    with db.connect() as other:
        conn.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT")
        if reads_first:
            conn.execute(query)
        other.execute("""BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE note;
            DELETE FROM m WHERE id = 2; COMMIT""")
    if not reads_first:
        conn.execute(query)
    with pytest.raises(psycopg.errors.SerializationFailure):
        conn.execute("INSERT INTO note VALUES (1); COMMIT")
