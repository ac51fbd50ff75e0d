"""The writer's peak memory in a COPY of 20M rows under a stream, against one of 2M.

Memory is the process's private resident pages (RssAnon, so Linux only), sampled after each 10,000
rows. Each COPY has a new session. Rounds hardly differ, so there is one.
"""

from collections.abc import Iterator

from ..cases import scaled
from ..report import Goal, Ratio
from ..run import Run
from ..workload import AGG, sync
from .bulk_copy import ROWS, TABLE
from .memory import private_kilobytes

GOAL = Goal(1.2, at_most=True)
BLOCK_ROWS = 10_000
BLOCK = "".join(f"{row}\t{row * 7 % 1000}\n" for row in range(BLOCK_ROWS)).encode()


def measure(run: Run) -> Iterator[Ratio]:
    blocks = scaled(run, ROWS // BLOCK_ROWS)
    small, large = (_peak_megabytes(run, factor * blocks) for factor in (1, 10))
    yield Ratio("10x / 1x", [large], [small], "MB", GOAL)


def _peak_megabytes(run: Run, blocks: int) -> float:
    peak = 0
    with run.cluster.create_database("turn").connect() as connection:
        connection.execute(TABLE)
        AGG.create_stream(connection)
        with run.cluster.database("turn").connect() as writer:
            pid = writer.info.backend_pid
            with writer.cursor().copy("COPY ev (k, amount) FROM STDIN") as copy:
                for _ in range(blocks):
                    copy.write(BLOCK)
                    peak = max(peak, private_kilobytes(pid))
        sync(connection)
        AGG.check(connection)
    run.cluster.drop_database("turn")
    if peak == 0:
        raise RuntimeError("the writer's memory could not be read from /proc")
    return peak * 1024 / 1e6
