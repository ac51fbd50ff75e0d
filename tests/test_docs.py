"""The examples of the README and the manual do what they say, and links lead somewhere.

Those of the streaming functions, telemetry and scale-out are run by the tests of these subjects.
"""

import re
from pathlib import Path

import pytest

from harness import value
from waiting import sync

ROOT = Path(__file__).parents[1]

# For each page: what its examples presume, what is then written, a query, and its result.
SETTINGS = {
    "capture.md": (
        "CREATE TABLE orders (customer int, amount int)",
        "INSERT INTO orders VALUES (1, 2), (1, 3)",
        "SELECT sum FROM totals", 5,
    ),
    "retention.md": (
        "CREATE TABLE sales (ts timestamptz, amount int);"
        " CREATE TABLE pings (device int, ts timestamptz);"
        " CREATE TABLE devices (device int PRIMARY KEY, name text)",
        "INSERT INTO sales VALUES (now(), 2), (now() - interval '2 years', 3)",
        "SELECT sum(sum) FROM hourly", 2,
    ),
    "mars3.md": (
        "CREATE TABLE raw (taken_at timestamptz, value float8)",
        "INSERT INTO raw VALUES (now(), 2); INSERT INTO archive VALUES (now(), 1, 3)",
        "SELECT r.value + a.value FROM readings r, archive a", 5,
    ),
    "sql.md": (
        "CREATE TABLE sales (region text, amount numeric);"
        " CREATE FUNCTION vat(numeric) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN $1 * 0.19;"
        " CREATE TABLE t (id int, v int);"
        " CREATE STREAM ratios AS SELECT id, 1 / v FROM STREAMING t",
        "INSERT INTO t VALUES (2, 0)",
        "SELECT data FROM streamext.rejected_rows", {"v": "0", "id": "2"},
    ),
}


def examples(page):
    return re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def check_first_example(cluster, readme):
    script, printed = re.search(r"```sql\n(.*?)```\n\n```\n(.*?)```", readme, re.DOTALL).groups()
    output = cluster.create_database("example", extension=False).psql(script, "-q")
    assert printed in re.sub(r" +\n", "\n", output)
    cluster.drop_database("example")


def test_first_example(cluster):
    check_first_example(cluster, (ROOT / "README.md").read_text())


def test_links_lead_to_files_and_every_page_is_listed():
    pages = set((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        links = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
        targets = {(page.parent / link).resolve() for link in links}
        assert [target for target in targets if not target.exists()] == [], page
        if page.name == "README.md":
            assert pages <= targets


def test_examples_of_the_operations_page_run_after_the_first_one(cluster):
    db = cluster.create_database("operated", extension=False)
    db.psql("".join([examples("README.md")[0], *examples("docs/operations.md")]))
    assert db.psql("SELECT count(*) FROM pg_trigger") == "0\n"
    cluster.drop_database("operated")


@pytest.mark.parametrize("page", SETTINGS)
def test_examples_of_other_pages(db, conn, page):
    before, after, query, expected = SETTINGS[page]
    conn.execute(before)
    db.psql("".join(examples(f"docs/{page}")))
    conn.execute(after)
    sync(conn)
    assert value(conn, query) == expected
