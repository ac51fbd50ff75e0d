"""The ways to kill a throwaway server. Each returns once it accepts connections again."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from random import Random

from harness import Cluster

# Besides these, as pg_stat_activity names them, the whole server is killed in three ways.
PROCESSES = [
    "streamext worker", "streamext worker", "streamext decoder", "streamext launcher",
    "client backend", "checkpointer", "walwriter",
]
WHOLE = ["all processes", "all processes", "all processes, twice", "immediate shutdown"]


def kill_something(cluster: Cluster, choices: Random) -> str:
    """Returns what was killed."""
    victim = choices.choice(PROCESSES + WHOLE)
    if victim in PROCESSES:
        if kill_process(cluster, victim, choices):
            return victim
        victim = "all processes"
    if victim == "immediate shutdown":
        cluster.restart("immediate")
        return victim
    kill_all(cluster)
    if victim == "all processes, twice":
        time.sleep(choices.uniform(0, 0.1))  # The backlog is being applied now.
        kill_all(cluster)
    return victim


def kill_process(cluster: Cluster, backend_type: str, choices: Random) -> bool:
    """Returns false if there is no such process just now."""
    with cluster.database().connect() as connection:
        pids = connection.execute(
            "SELECT pid FROM pg_stat_activity WHERE backend_type = %s AND pid <> pg_backend_pid()",
            [backend_type],
        ).fetchall()
    if not pids or not freeze(pid := choices.choice(pids)[0]):
        return False
    cluster.kill_backend(pid)
    return True


def kill_all(cluster: Cluster) -> None:
    postmaster = int((cluster.data_dir / "postmaster.pid").read_text().split()[0])
    freeze(postmaster)
    children = [
        int(entry.name) for entry in Path("/proc").glob("[0-9]*")
        if status(int(entry.name))[1] == postmaster
    ]
    for pid in *children, postmaster:
        os.kill(pid, signal.SIGKILL)
    while any(status(pid)[0] not in "XZ" for pid in children):
        time.sleep(0.001)
    cluster.restart("immediate")


def freeze(pid: int) -> bool:
    """Stop a process, so that it neither exits nor forks. Returns false if it has exited."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    while (state := status(pid)[0]) not in "TXZ":
        time.sleep(0.001)
    return state == "T"


def status(pid: int) -> tuple[str, int]:
    """A process's state, which is X if it is gone, and its parent."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return "X", 0
    return state, int(parent)
