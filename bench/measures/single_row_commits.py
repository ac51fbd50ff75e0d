"""Rate of 1-row commits from 4 clients, end to end, against no stream."""

from collections.abc import Iterator

from ..report import Goal, Ratio
from ..run import Run
from ..throughput import compare_rates


def measure(run: Run) -> Iterator[Ratio]:
    return compare_rates(run, rows_per_commit=1, clients=4, goal=Goal(0.85, aim=0.97))
