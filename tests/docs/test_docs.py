"""The examples of the README and the manual do what they say, and links lead somewhere.

Those of the streaming functions, telemetry and scale-out are run by the tests of these subjects.
"""

import re
from pathlib import Path

import pytest

from harness import value
from support.readme import check_first_example
from support.waiting import sync

ROOT = Path(__file__).parents[2]

# A block of SQL, and what its last statement prints if the page shows that.
STEP = re.compile(r"```sql\n(.*?)```\n(?:```text\n(.*?)```\n)?", re.DOTALL)

# For each page: what is written after its examples have run, a query, and its result.
AFTERWARDS = {
    "sql.md": ("DELETE FROM sales WHERE amount = 5", "SELECT sum FROM revenue", 10),
    "queries.md": (
        "DELETE FROM orders WHERE id = 1",
        "SELECT array_agg(price) FROM (TABLE billed UNION ALL TABLE repriced) s", [4, 4],
    ),
    "clock.md": ("INSERT INTO pings VALUES (1, '2020-01-01')", "SELECT count(*) FROM offline", 1),
    "coming-from.md": (
        "INSERT INTO readings VALUES (now(), 1, 2)", "SELECT last FROM hourly", 2,
    ),
    "own-writes.md": ("INSERT INTO orders VALUES ('ada', 1)", "SELECT sum FROM totals", 6),
    "refresh.md": ("INSERT INTO things VALUES (11, 1)", "SELECT count(*) FROM ranked", 2),
    "schema-changes.md": (
        "INSERT INTO sales VALUES ('north', 100)", "SELECT max(sum) FROM tax", 42,
    ),
    "bad-rows.md": ("UPDATE t SET v = 10 WHERE id = 2", "SELECT sum(ratio) FROM ratios", 35),
    "privileges.md": ("INSERT INTO sales VALUES ('north', 5)", "SELECT sum FROM revenue", 5),
    "capture.md": ("INSERT INTO orders VALUES (1, 2), (1, 3)", "SELECT sum FROM totals", 5),
    "retention.md": ("ALTER STREAM hourly RESET (retention)", "SELECT sum FROM monthly", 2),
    "inputs.md": ("INSERT INTO readings VALUES (1, 1)", "SELECT max FROM peaks", 1),
    "closing-windows.md": (
        "INSERT INTO requests VALUES ('/', 1, '2025-01-01 12:05')",
        "SELECT sum(ms) FROM slow_minutes", 1450,
    ),
    "mars3.md": ("INSERT INTO raw VALUES (now(), 2)", "SELECT value FROM readings", 2),
    "subscribe.md": ("DELETE FROM sales", "SELECT streamext.last_batch('totals')", 2),
    "native-syntax.md": (
        "INSERT INTO sales VALUES (5)", "SELECT state FROM streamext.streams", "paused",
    ),
}


def check_step(db, statements, shown):
    printed = db.psql(statements, "-q", "-Pfooter=off")
    assert re.sub(r" +\n", "\n", printed).rstrip().endswith(shown.rstrip()), printed


def anchors(page):
    """The fragments that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_first_example(cluster):
    check_first_example(cluster, (ROOT / "README.md").read_text())


def test_links_lead_to_files_and_headings_and_every_page_is_listed():
    pages = set((ROOT / "docs").glob("*.md"))
    for page in [*ROOT.glob("*.md"), *pages]:
        targets = set()
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
            targets.add(target)
        if page.name == "README.md":
            assert pages <= targets


def test_examples_of_the_operations_page(cluster):
    db = cluster.create_database("operated")
    page = (ROOT / "docs/operations.md").read_text()

    def without_measures(text):
        text = re.sub(r"[\d:-]+ [\d:.+]+$|[\d:]+\.\d+|\d+ kB|state_\d+", "N", text, flags=re.M)
        return re.sub(r" +\n", "\n", text).rstrip()

    for statements, shown in STEP.findall(page):
        if "error_row" in statements:
            with pytest.raises(RuntimeError, match="Caused by row") as raised:
                db.psql("SELECT streamext.sync()")
            assert str(raised.value).partition("ERROR")[2] in page
        printed = db.psql(statements, "-q", "-Pfooter=off")
        assert without_measures(printed).endswith(without_measures(shown)), printed
    assert db.psql("SELECT count(*) FROM pg_trigger") == "0\n"
    cluster.drop_database("operated")


def test_first_example_of_the_streaming_functions(db):
    check_step(db, *STEP.search((ROOT / "docs/streaming-functions.md").read_text()).groups())


@pytest.mark.parametrize("page", AFTERWARDS)
def test_examples_of_other_pages(db, conn, page):
    for statements, shown in STEP.findall((ROOT / "docs" / page).read_text()):
        check_step(db, statements, shown)
    write, query, expected = AFTERWARDS[page]
    conn.execute(write)
    sync(conn)
    assert value(conn, query) == expected
    if page == "privileges.md":
        conn.execute("DROP OWNED BY analyst; DROP ROLE analyst")
