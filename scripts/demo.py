"""Shows a join and an aggregate stream following live writes, on a throwaway server."""

import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Database, private_installation, throwaway_cluster, value

WRITE_SECONDS = 10

TABLES = """
CREATE TABLE customers (id int PRIMARY KEY, name text, region text);
CREATE TABLE orders (id bigserial PRIMARY KEY, customer int, amount numeric(8, 2));
CREATE INDEX ON orders (customer);
"""

ROWS = """
INSERT INTO customers
SELECT n, 'customer ' || n, ('{north,east,south,west}'::text[])[1 + n % 4]
FROM generate_series(1, 1000) n;
INSERT INTO orders (customer, amount)
SELECT 1 + n % 1000, random() * 1000 FROM generate_series(1, 100000) n;
ANALYZE;
"""

STREAMS = {
    "large_orders": """
    SELECT o.id, c.name, c.region, o.amount
    FROM STREAMING orders o JOIN STREAMING customers c ON c.id = o.customer
    WHERE o.amount >= 900
""",
    "sales_by_region": """
    SELECT c.region, count(*) AS orders, sum(o.amount) AS revenue, max(o.amount) AS largest
    FROM STREAMING orders o JOIN STREAMING customers c ON c.id = o.customer
    GROUP BY c.region
""",
}

WRITER = r"""
\set customer random(1, 1000)
\set order random(1, 100000)
\set dice random(1, 100)
\if :dice <= 70
    INSERT INTO orders (customer, amount) VALUES (:customer, random() * 1000);
\elif :dice <= 89
    UPDATE orders SET amount = random() * 1000 WHERE id = :order;
\elif :dice <= 99
    DELETE FROM orders WHERE id = :order;
\else
    UPDATE customers SET region = ('{north,east,south,west}'::text[])[1 + :order % 4]
    WHERE id = :customer;
\endif
"""

PROGRESS = """
SELECT (SELECT count(*) FROM large_orders), sum(orders), sum(revenue),
       (SELECT coalesce(extract(epoch FROM max(lag)), 0) * 1000 FROM streamext.stat_streams)
FROM sales_by_region
"""

VERIFY = "SELECT sum(streamext.verify(stream)) FROM streamext.streams"


def main() -> int:
    with private_installation() as installation, throwaway_cluster(installation, "demo") as cluster:
        database = cluster.create_database("demo")

        heading("Two ordinary tables, with 1,000 customers and 100,000 orders")
        show(database, TABLES)
        database.psql(ROWS)

        heading("Two streams: tables that PostgreSQL keeps equal to a query")
        for name, query in STREAMS.items():
            show(database, f"CREATE STREAM {name} AS ({query});")

        heading("Orders come, change and go, and customers move: 1,000 commits a second")
        differing = watch_writes(database)

        heading("The writers have stopped")
        database.psql("SELECT streamext.sync()")
        show(database, "SELECT * FROM sales_by_region ORDER BY region;")
        show(database, "SELECT stream, rows_in, rows_out, batches FROM streamext.stat_streams;")

        heading("Each stream against its plain query")
        differing += sum(compare(database, name, query) for name, query in STREAMS.items())
    return 1 if differing else 0


def heading(text: str) -> None:
    print(f"\n{text}\n{'=' * len(text)}\n")


def show(database: Database, sql: str) -> None:
    """Print statements, run them, and print their results."""
    result = database.psql(sql, "--quiet", "--pset=footer=off")
    print(textwrap.indent(f"{sql.strip()}\n\n{result}".rstrip(), "  "), end="\n\n")


def watch_writes(database: Database) -> int:
    """Print the streams' state every second; return how many wrong rows verify() found."""
    differing = 0
    with database.connect() as connection, ThreadPoolExecutor() as pool:
        load = ["-c2", "-R1000", f"-T{WRITE_SECONDS}"]
        writers = pool.submit(database.pgbench, *load, script=WRITER)
        print("  second   large orders    orders          revenue        lag   wrong rows")
        start = time.monotonic()
        for second in range(1, WRITE_SECONDS + 1):
            time.sleep(max(0, start + second - time.monotonic()))
            ((large, orders, revenue, lag),) = connection.execute(PROGRESS).fetchall()
            wrong = value(connection, VERIFY)
            differing += wrong
            print(f"{second:8}{large:15,}{orders:10,}{revenue:17,}{lag:8.1f} ms{wrong:13}")
        writers.result()
    print("\n  Lag is from streamext.stat_streams; wrong rows are counted by streamext.verify().")
    return differing


def compare(database: Database, name: str, query: str) -> int:
    """Count the rows that differ, with no help from the extension."""
    with database.connect() as connection:
        rows = value(connection, f"SELECT count(*) FROM {name}")
        differing = value(connection, f"""
            WITH plain AS ({query.replace("STREAMING ", "")})
            SELECT count(*) FROM (
                (TABLE plain EXCEPT ALL TABLE {name})
                UNION ALL (TABLE {name} EXCEPT ALL TABLE plain)
            ) difference""")
    print(f"  {name}: {rows:,} rows, {differing} differ")
    return int(differing)


if __name__ == "__main__":
    sys.exit(main())
