"""The TPC-H tables and queries, with every table STREAMING, and a small generator."""

import re
from pathlib import Path

from harness import Connection

_FOLDER = Path(__file__).parent

QUERIES: dict[str, str] = {
    f"q{number}": query
    for number, query in re.findall(
        r"^-- Q(\d+) .*\n([^;]+);", (_FOLDER / "queries.sql").read_text(), re.MULTILINE
    )
}


def load(connection: Connection, scale: float, skew: float = 0) -> None:
    """Create and fill the tables. Skew favours the values that the queries select."""
    connection.execute("SET jit = off; SELECT setseed(0.5)")
    for name in ("schema.sql", "generator.sql"):
        connection.execute((_FOLDER / name).read_text())
    connection.execute(f"CALL tpch_load({scale}, skew => {skew})")
