"""Runs random queries as streams at 1 and 10 times the rows, and reports those that break a rule.

1. A change to one row costs at most twice as much at 10 times the rows. Excused are a result that
   changes that much, a row with that many more matches, and what EXPLAIN STREAM says costs more.
2. A change to all rows costs at most three fills, plus reading it, in time or temporary files.

Time is the CPU's, from /proc. Each finding gets a script for psql, in the build folder's "cliffs".
"""

import argparse
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

import psycopg
from psycopg.errors import QueryCanceled

from harness import Cluster, private_installation, throwaway_cluster
from tests.support.query_generator import VOLATILE_IDENTITY

from .meter import Meter
from .shapes import TABLES, ShapeGenerator, create_tables
from .trial import SETTINGS, SIZES, Finding, Skipped, Trial, prepare

SERVER = {
    "streamext.max_workers": 1, "log_temp_files": 0, "autovacuum": "off", "shared_buffers": "512MB",
}


def main() -> None:
    options = parse_arguments()
    outcomes: Counter[str] = Counter()
    flagged = 0
    with private_installation() as installation:
        folder = installation.build_dir / "cliffs"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with throwaway_cluster(installation, "cliffs", SERVER) as cluster:
            for number, trial, outcome in search(cluster, options):
                outcomes[outcome] += 1
                if trial.findings:
                    flagged += 1
                    report(trial, folder / f"{number}.sql")
    print(f"\n{outcomes.total()} queries of seed {options.seed}, {flagged} with findings")
    for outcome, count in outcomes.most_common():
        print(f"{count:6} {outcome}")
    sys.exit(flagged > 0)


def search(cluster: Cluster, options: argparse.Namespace) -> Iterator[tuple[int, Trial, str]]:
    """Each query's number, trial and outcome. After an error, the next gets a new database."""
    deadline = time.monotonic() + options.seconds
    number = options.first
    while time.monotonic() < deadline and number <= options.last:
        with cluster.create_database("cliffs").connect(prepare_threshold=None) as connection:
            meter = Meter(cluster, connection)
            reading = prepare(meter, options.rows, TABLES[0])
            connection.execute(f"SET statement_timeout = '{options.timeout} s'")
            is_usable = True
            while is_usable and time.monotonic() < deadline and number <= options.last:
                shape = ShapeGenerator(Random(f"{options.seed}/{number}")).shape()
                trial = Trial(meter, shape, options.rows)
                number += 1
                if len(shape.query) > options.length:
                    continue
                try:
                    trial.run(reading)
                    outcome = f"rule 2 only: {trial.excuse}" if trial.excuse else "both rules"
                except Skipped as reason:
                    outcome = f"skipped: {reason}"
                except psycopg.Error as error:
                    problem = f"{'a batch' if trial.changes else 'the fill'}: {error}"
                    is_usable = False
                    if shape.wide and not trial.changes and isinstance(error, QueryCanceled):
                        outcome = f"skipped: the fill is slow, with {shape.wide}"
                    else:
                        trial.findings.append(Finding(problem.splitlines()[0], trial.changes))
                        outcome = "unfinished"
                yield number - 1, trial, outcome
        cluster.drop_database("cliffs")


def report(trial: Trial, path: Path) -> None:
    """Print the findings, and write a script that repeats the first at 10 times the rows."""
    problems = [finding.problem for finding in trial.findings]
    print("\n".join([f"{path}: {trial.shape.query}", *(f"    {problem}" for problem in problems)]))
    statements = [
        "CREATE EXTENSION IF NOT EXISTS streamext", SETTINGS.strip(), VOLATILE_IDENTITY,
        *create_tables(trial.block, SIZES["large"]), trial.creation,
    ]
    for change in trial.findings[0].changes:
        statements += [
            f"BEGIN; {change}; COMMIT", "SELECT streamext.sync()",
            "SELECT last_batch_time FROM streamext.stat_streams",
        ]
    lines = [f"-- {line}" for line in problems + trial.plan] + [f"{sql};" for sql in statements]
    path.write_text("\n".join(lines) + "\n")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make cliffs CLIFF_ARGS=", description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--seconds", type=int, default=600, help="to search for; default: 600")
    parser.add_argument("--seed", default="1", help="default: 1")
    parser.add_argument("--first", type=int, default=1, help="number of a query; default: 1")
    parser.add_argument("--last", type=int, default=sys.maxsize, help="number of a query")
    parser.add_argument("--rows", type=int, default=1000, help="of a table at 1x; default: 1000")
    parser.add_argument(
        "--length", type=int, default=600, help="leave out longer queries; default: 600 characters"
    )
    parser.add_argument(
        "--timeout", type=int, default=60, help="of a fill or a batch; default: 60 seconds"
    )
    options = parser.parse_args()
    if options.rows < 100:
        parser.error("--rows must be at least 100")
    return options


if __name__ == "__main__":
    main()
