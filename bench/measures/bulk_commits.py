"""Rate of 1,000-row commits from 2 clients, end to end, against no stream."""

from collections.abc import Iterator

from ..report import Goal, Ratio
from ..run import Run
from ..throughput import compare_rates


def measure(run: Run) -> Iterator[Ratio]:
    return compare_rates(
        run, rows_per_commit=1000, clients=2, goal=Goal(0.70, aim=0.90), goal_against_peer=Goal(2)
    )
