"""The README's first example prints what the README says, and its links lead somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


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
    pages = [(ROOT / name).read_text() for name in ("README.md", "docs/operations.md")]
    first, operations = (re.findall(r"```sql\n(.*?)```", page, re.DOTALL) for page in pages)
    db = cluster.create_database("operated", extension=False)
    db.psql("".join([first[0], *operations]))
    assert db.psql("SELECT count(*) FROM pg_trigger") == "0\n"
    cluster.drop_database("operated")
