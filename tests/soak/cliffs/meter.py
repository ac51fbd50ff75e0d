"""Measures work as CPU time and temporary files, which other load on the machine hardly changes."""

import time
from dataclasses import dataclass
from pathlib import Path

from bench.cases import temporary_files
from harness import Cluster, Connection, value

WORKER = """
    SELECT pid FROM pg_stat_activity
    WHERE backend_type = 'streamext worker' AND datname = current_database()"""
ROWS_OUT = """
    SELECT coalesce(rows_out, 0) FROM streamext.stat_streams WHERE stream = 'target'::regclass"""


@dataclass(frozen=True)
class Work:
    cpu_ms: float
    temporary_bytes: int
    rows_out: int = 0


@dataclass(frozen=True)
class Meter:
    """For the stream "target" on the connection's search path. The server has one worker."""

    cluster: Cluster
    connection: Connection

    def statement(self, statement: str) -> Work:
        backend = self.connection.info.backend_pid
        before = _cpu_ms(backend)
        with temporary_files(self.cluster) as sizes:
            self.connection.execute(statement)
        return Work(_cpu_ms(backend) - before, sum(sizes))

    def batch(self, change: str) -> Work:
        """The worker's work for one transaction. A worker that starts meanwhile counts whole."""
        before = {pid: _cpu_ms(pid) for (pid,) in self.connection.execute(WORKER)}
        rows = value(self.connection, ROWS_OUT)
        with temporary_files(self.cluster) as sizes:
            self.connection.execute(change)
            self.connection.execute("SELECT streamext.sync('target', '1 h')")
        workers = self.connection.execute(WORKER).fetchall()
        cpu_ms = sum(max(0, _cpu_ms(pid) - before.get(pid, 0)) for (pid,) in workers)
        return Work(cpu_ms, sum(sizes), value(self.connection, ROWS_OUT) - rows)


def _cpu_ms(pid: int) -> float:
    """Linux brings a process's figure up to date when it stops running, so wait for that."""
    process = Path("/proc", str(pid))
    try:
        while (process / "stat").read_text().rpartition(")")[2].split()[0] in "RD":
            time.sleep(0.001)
        return int((process / "schedstat").read_text().split()[0]) / 1e6
    except (FileNotFoundError, ProcessLookupError):
        return 0
