"""The tables, streams and writes that the tests take from version 0.1 to the present one.

To cover another shape of query, add a line to QUERIES or STREAMS. It must be one that 0.1 accepts,
and its rows must not depend on how the writes fall into batches.
"""

import random
import re
from datetime import UTC, datetime, timedelta

# Rows are whole days older than this, so retentions of some days and a half cut between them.
TODAY = datetime.now(UTC).replace(microsecond=0)

TABLES = ["t", "u", "bag", "parted", "cold", "filled", "decoded"]

SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'calm', 'happy');
CREATE TYPE boxed AS (n numeric);
CREATE DOMAIN small AS int CHECK (VALUE < 1000);
CREATE TABLE bag (id int, k int, v int, n numeric, f float8, word text, ts timestamptz, mood mood);
CREATE TABLE t (LIKE bag, PRIMARY KEY (id));
CREATE TABLE u (LIKE bag, PRIMARY KEY (id));
CREATE TABLE filled (LIKE bag, PRIMARY KEY (id));
CREATE TABLE decoded (LIKE bag, PRIMARY KEY (id));
ALTER TABLE decoded REPLICA IDENTITY FULL;
CREATE TABLE cold (LIKE bag) USING mars3 WITH (order_by = 'k,ID', group_rows = 4);
CREATE TABLE parted (LIKE bag, PRIMARY KEY (id)) PARTITION BY RANGE (id);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (20);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
CREATE INDEX ON t (k);
CREATE INDEX ON t (ts);
CREATE INDEX ON u (k);
CREATE INDEX ON u (ts);
CREATE INDEX ON bag (k);
CREATE INDEX ON parted (k);
CREATE TABLE label AS SELECT i AS k, 'first ' || i AS label FROM generate_series(0, 3) i;
CREATE VIEW odd AS SELECT * FROM t WHERE v % 2 = 1;
CREATE FUNCTION doubled(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 2 * $1;
CREATE FUNCTION label_of(int) RETURNS text STABLE LANGUAGE sql
    RETURN (SELECT label FROM label WHERE k = $1);
CREATE VIEW labelled AS SELECT label_of(k), v FROM t;
CREATE TABLE faulty (v int);
CREATE TABLE lost (v int);
CREATE VIEW replaced AS TABLE lost;
"""

# Each is made twice: as it stands, which the update rebuilds unless it has a lookup, and
# WITH NO DATA as NAME_kept, which has history and so must go on from the state that 0.1 left.
# Here "$t" stands for "STREAMING t".
QUERIES = {
    "filtered": "SELECT id, doubled(v), word, mood FROM $odd WHERE k <> 3",
    "duplicates": "SELECT k, v FROM $bag",
    "admitted": "SELECT k, count(*), max(v) FROM $filled GROUP BY k",
    "grouped": "SELECT k, count(v), sum(n), avg(v), min(word), max(id) FROM $t GROUP BY k",
    "ungrouped": "SELECT sum(f), stddev(v), var_pop(f), bool_or(v > 4), max(mood) FROM $bag",
    "wide_keys": "SELECT word, count(DISTINCT v), sum(v) FILTER (WHERE k > 1) FROM $t GROUP BY 1",
    "rolled_up": "SELECT k, v, grouping(k, v), count(*) FROM $parted GROUP BY ROLLUP (k, v)",
    "gathered": "SELECT k, array_agg(v ORDER BY id), json_agg(f ORDER BY id) FROM $t GROUP BY k",
    "median": "SELECT k, percentile_disc(0.5) WITHIN GROUP (ORDER BY v) FROM $u GROUP BY k",
    "joined": "SELECT t.id, b.v, p.word FROM $t JOIN $bag b USING (k) JOIN $parted p ON p.id = b.k",
    "fallible": "SELECT id, (SELECT sum(v + 1) FROM $u WHERE k = t.k) FROM $t WHERE v > 1",
    "fallible_top": "SELECT * FROM (SELECT id, v + k AS w FROM $t ORDER BY id LIMIT 5) top",
    "outer_joined": "SELECT t.id, u.id AS other FROM $t FULL JOIN $u ON t.k = u.k AND t.v < u.v",
    "to_groups": "SELECT id, max FROM $t JOIN (SELECT k, max(v) FROM $u GROUP BY k) g USING (k)",
    "probed": "SELECT id, (SELECT sum(v) FROM $u WHERE k = t.k) FROM $t",
    "among": "SELECT id, v NOT IN (SELECT v + 3 FROM $bag WHERE k = 1) AS is_new FROM $t",
    "absent": "SELECT id FROM $t WHERE NOT EXISTS (SELECT FROM $u WHERE (k, v) = (t.k, t.v))",
    "stacked": "SELECT id, v FROM $t UNION ALL SELECT k, v FROM $bag",
    "excepted": "SELECT k, v FROM $bag EXCEPT ALL SELECT k, v FROM $t",
    "unnested": "SELECT id, generate_series(1, k) FROM $t",
    "top": "SELECT id, v FROM $t ORDER BY v DESC, id LIMIT 5 OFFSET 1",
    "latest": "SELECT DISTINCT ON (k) k, id, word FROM $t ORDER BY k, word, id DESC",
    "ranked": "SELECT * FROM (SELECT id, rank() OVER (ORDER BY v) FROM $t) r WHERE rank < 9",
    "neighbors": "SELECT id, lead(v, 2) OVER (PARTITION BY k ORDER BY id) FROM $t",
    "running": "SELECT id, sum(v) OVER (PARTITION BY k ORDER BY v) FROM $u",
    "hopping": "SELECT window_start, sum(v) FROM hop($t, ts, 2d, 6d) GROUP BY 1",
    "sessions": "SELECT id, window_start, window_end FROM session($t, ts, 2d, 9d) PARTITION BY k",
    "near": "SELECT t.id, u.id AS other FROM $t JOIN $u ON date_diff_within(1s, t.ts, u.ts)",
    "from_cold": "SELECT k, sum(v), min(word) FROM $cold GROUP BY k",
    "looked_up": "SELECT id, label FROM $t LEFT JOIN label USING (k)",
    "label_sums": "SELECT label, max(id) FROM $bag JOIN label USING (k) GROUP BY 1",
    "called": "SELECT label_of(k), count(*) FROM $t GROUP BY 1",
    "configured": "SELECT k, v, current_setting('app.unit') FROM $bag",

    # CHOICE_ANY_EQUAL_VALUE. trim_scale() and abs() hide which of the equal keys shows.
    "two_spellings": "SELECT trim_scale(n), abs(f), count(*) FROM $t GROUP BY n, f",
    "common": "SELECT trim_scale(n) FROM (SELECT n FROM $t INTERSECT ALL SELECT n FROM $u) i",
    "by_image": """SELECT count(*) FROM (SELECT ROW(n)::boxed AS b FROM $t) s
        GROUP BY b ORDER BY b USING *<""",

    # CHOICE_INDEPENDENT_TIES
    "two_frames": """SELECT id, sum(v) OVER (ORDER BY id ROWS 1 PRECEDING),
        max(v) OVER (ORDER BY id ROWS 2 PRECEDING) FROM $t""",
    "numbered": "SELECT id, row_number() OVER (ORDER BY id) FROM $t ORDER BY id LIMIT 4",
    "two_windows": """SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY id) AS a,
        sum(v) OVER (PARTITION BY k ORDER BY id), rank() OVER (ORDER BY v) FROM $t) w
        WHERE a < 3""",
    "presorted": """SELECT id, rank() OVER (), sum(v) OVER (ROWS 1 PRECEDING)
        FROM (SELECT * FROM $t ORDER BY id) s""",

    # CHOICE_RECOMPUTED_WINDOWS
    "framed": """SELECT id, sum(v) OVER (ORDER BY v RANGE 2 PRECEDING),
        lag(v, 1001, 0) OVER (ORDER BY id), lead(k) OVER (ORDER BY word, id) FROM $t""",

    # CHOICE_SESSION_END_IN_EACH_ROW
    "visits": """SELECT k, window_start, window_end, count(*)
        FROM session($t, ts, 2d, 5d) PARTITION BY k GROUP BY window_start""",
    # CHOICE_JOINED_INEQUALITIES
    "nearest": """SELECT t.v, x.id FROM $t, LATERAL (
        SELECT id FROM $u WHERE k = t.k AND ts <= t.ts ORDER BY ts DESC, id LIMIT 1) x""",
    "above_mean": "SELECT id FROM $t WHERE v > (SELECT avg(v) FROM $INSERT u)",
    "exceeded": "SELECT k, v FROM $t WHERE EXISTS (SELECT FROM $u WHERE k = t.k AND v > t.v)",

    # CHOICE_STAMPED_CLOCK
    "on_the_clock": "SELECT k, v FROM $t WHERE ts > now() - interval '20 days 12 hours'",

    # CHOICE_UNREDUCED_OUTER_JOINS
    "matched": "SELECT t.id, u.v FROM $t LEFT JOIN $u USING (k) WHERE u.v > 2",

    # CHOICE_REEVALUATED_CONVERSIONS, and other expressions that are steady only in part
    "as_xml": "SELECT k, xmlelement(NAME m, mood)::text, xmlforest(v)::text AS v FROM $bag",
    "from_xml": """SELECT k, x.* FROM $bag,
        XMLTABLE('/a' PASSING xmlelement(NAME a, coalesce(v, 0)) COLUMNS number int PATH '.') x""",
    "as_text": "SELECT k, mood::text, v::small, to_jsonb(mood), enum_first(mood) FROM $bag",
    "searched": "SELECT k, to_tsvector(left(word, 9)), jsonb_path_exists_tz('1', '$') FROM $bag",
    "compared": "SELECT k, ts > ANY ('{2000-01-01}'::date[]), nullif(ts, ts::date) FROM $bag",
    "named_type": "SELECT k, (20 + k % 2)::oid::regtype::text FROM $bag",
}

RETAINED = "WITH (retention = '30 days 12 hours', time_column = ts)"
BY_TENS = "PARTITION BY RANGE (id) (START (0) END (20) EVERY (10))"
LOGICAL = "WITH (capture = 'logical')"

# What follows CREATE STREAM name AS, in order of creation.
STREAMS = {
    **{name: f"({query})" for name, query in QUERIES.items()},
    **{f"{name}_kept": f"({query} WITH NO DATA)" for name, query in QUERIES.items()},
    "inserted": "SELECT k, count(*), min(v), earliest(v), latest(word) FROM $INSERT t GROUP BY k",
    "gathered_events": "SELECT k, bit_xor(v), count(DISTINCT v) FROM $INSERT t GROUP BY k",
    "distinct_events": "SELECT max(v) FROM (SELECT DISTINCT k, v FROM $INSERT t) d",
    "updated": "SELECT id, v FROM $UPDATE parted",
    "deleted": "SELECT id, word, mood FROM $DELETE cold",
    "top_events": "SELECT id, v FROM $INSERT u ORDER BY v, id LIMIT 3",
    "firsts": "SELECT id, k, v FROM dedup(t, k, v)",
    "few_keys": "SELECT id FROM dedup(t, k, v, 0s, 4)",
    "lagged": "SELECT id, lag(v, 2) OVER (PARTITION BY k), lags(v, 1, 2) FROM $t",
    "newest": "SELECT id, k, ts FROM changelog(t, k, ts, true)",
    "ledger": "SELECT id, v, _tp_delta FROM changelog(u)",
    "as_of": "SELECT t.id, u.id AS other FROM t LEFT ASOF JOIN u ON t.k = u.k AND t.ts >= u.ts",
    "last": "SELECT t.id, u.id AS other FROM t LATEST JOIN u ON t.k = u.k",
    "event_sessions": "SELECT window_start, latest(v) FROM session(t, ts, 2d, 9d) GROUP BY 1",
    "versioned": "SELECT id, emit_version() FROM $INSERT t GROUP BY id",
    "chained": "SELECT count, sum(sum) FROM $grouped GROUP BY 1",
    "below_events": "SELECT max(count) FROM $inserted",
    "below_rebuilt": "SELECT v, count(*) FROM $stacked GROUP BY v WITH NO DATA",
    "columnar": "(SELECT id, k, word FROM $t) USING mars3 WITH (group_rows = 4) ORDER BY k, id",
    "columnar_events": f"(SELECT id, word FROM $INSERT t) USING mars3 ORDER BY id {BY_TENS}",
    "partitioned": f"(SELECT id, v FROM $u WITH NO DATA) DISTRIBUTED BY (id) {BY_TENS}",
    "recent": f"(SELECT id, k, v, ts FROM $t) {RETAINED}",
    "recent_alone": f"(SELECT id, ts FROM $u) {RETAINED}",
    "daily": f"(SELECT ts, sum(v) FROM $INSERT u GROUP BY ts) {RETAINED}",
    "for_ever": "SELECT k, count(*), sum(v) FROM $recent GROUP BY k",
    "all_days": "SELECT count(*), sum(sum) FROM $daily",
    "recent_pairs": f"""(SELECT t.id, t.ts FROM $INSERT t JOIN $INSERT u
        ON t.k = u.k AND u.ts BETWEEN t.ts - interval '2 days' AND t.ts) {RETAINED}""",
    "recent_as_of": f"""(SELECT t.ts, u.id FROM t ASOF JOIN u ON t.k = u.k AND t.ts >= u.ts)
        {RETAINED}""",
    "last_seen": f"(SELECT id / 3 AS three, max(ts) AS ts FROM $INSERT t GROUP BY 1) {RETAINED}",
    "ever_seen": "SELECT three, ts FROM $last_seen",
    "decoded_sums": f"(SELECT k, sum(v), max(word) FROM $decoded GROUP BY k) {LOGICAL}",
    "decoded_events": f"(SELECT id, lag(v) FROM $decoded) {LOGICAL}",
    "decoded_paused": f"(SELECT id, v FROM $UPDATE decoded) {LOGICAL}",
    "skipping": "(SELECT id, 60 / v AS share FROM $t) WITH (on_error = 'skip')",
    "skipping_events": "(SELECT sum(60 / v) FROM $INSERT t) WITH (on_error = 'skip')",
    "failing": "SELECT 60 / v AS share FROM $faulty",
    "failing_kept": "SELECT 60 / v AS share FROM $faulty WITH NO DATA",
    "broken": "SELECT v FROM $replaced",
    "broken_kept": "SELECT v FROM $replaced WITH NO DATA",

    # CHOICE_LOOKUP_FUNCTIONS. It is last, since a new one has a further source and log.
    "under_view": "SELECT label_of, sum(v) FROM $labelled GROUP BY 1",
}

# These go on as under 0.1, where a stream that is created today gives other rows.
BY_FORMER_RULES = {"ever_seen", "by_image_kept", "under_view"}

# 0.1 has wrong rows in these, which the rebuild mends.
MENDED = {"by_image"}


def create_statement(name):
    return f"CREATE STREAM {name} AS " + re.sub(r"\$(?=[A-Za-z])", "STREAMING ", STREAMS[name])


class Writer:
    """The same transactions for every database. Each statement changes the rows of one id."""

    def __init__(self):
        self.random = random.Random(1)
        self.present = {table: [] for table in TABLES}
        self.last_ids = dict.fromkeys(TABLES, 0)

    def write(self, conn, tables=TABLES):
        """One transaction, since a row that comes and goes within a batch makes no lookup."""
        conn.execute(";".join(self.change(table) for table in tables * 20))

    def change(self, table):
        present = self.present[table]
        draw = self.random.random()
        if len(present) < 3 or draw < 0.6:
            self.last_ids[table] += 1
            present.append(self.last_ids[table])
            row = f"({present[-1]}, {self.values()})"
            is_doubled = table == "bag" and draw < 0.2
            return f"INSERT INTO {table} VALUES {row}" + f", {row}" * is_doubled
        chosen = self.random.choice(present)
        if draw < 0.8:
            columns = "k, v, n, f, word, ts, mood"
            return f"UPDATE {table} SET ({columns}) = ({self.values()}) WHERE id = {chosen}"
        present.remove(chosen)
        return f"DELETE FROM {table} WHERE id = {chosen}"

    def values(self):
        pick = self.random.choice
        return ", ".join([
            pick(["NULL", *"01234"]),
            pick(["NULL", *"012345"]),
            pick(["NULL", "1.0", "1.00", "2.5"]),
            pick(["NULL", "0", "'-0'", "0.5", "1024"]),
            pick(["NULL", "''", "'cats'", "'b'", "repeat('long ', 1000)"]),
            f"'{TODAY - timedelta(days=self.random.randrange(35))}'",
            pick(["NULL", "'sad'", "'calm'", "'happy'"]),
        ])
