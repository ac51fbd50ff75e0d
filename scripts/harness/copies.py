"""Throwaway clusters that start from another's data: standbys and upgrades."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .cluster import Cluster, Settings
from .database import SUPERUSER
from .installation import Installation


@contextmanager
def standby_of(primary: Cluster, name: str, settings: Settings | None = None) -> Iterator[Cluster]:
    """A running standby that streams from the primary."""
    with _stopped_cluster(primary.installation, name) as standby:
        shutil.rmtree(standby.data_dir)
        standby.run(
            "pg_basebackup", "-Ddata", "-R", "-cfast", "--no-sync", f"-h{primary.folder}",
            f"-p{primary.port}", f"-U{SUPERUSER}",
        )
        standby.start(settings)
        yield standby


@contextmanager
def upgraded(
    old: Cluster, installation: Installation, name: str, settings: Settings | None = None,
    preload: str = "streamext",
) -> Iterator[Cluster]:
    """The running cluster that pg_upgrade makes of the old one, which it stops."""
    old.stop()
    options = [] if _has_checksums(old) else _options_for_no_checksums(installation)
    with _stopped_cluster(installation, name, *options) as new:
        new.run(
            "pg_upgrade", "--no-sync", f"-U{SUPERUSER}", f"-b{old.installation.bindir}",
            f"-d{old.data_dir}", "-Ddata", f"-p{old.port}", f"-P{new.port}",
            "-o-c shared_preload_libraries=streamext -c wal_level=logical",
            f"-O-c shared_preload_libraries={preload} -c wal_level=logical",
        )
        new.start(settings)
        yield new


@contextmanager
def _stopped_cluster(installation: Installation, name: str, *options: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="streamext-cluster-") as folder:
        cluster = Cluster(installation, Path(folder), name)
        cluster.init(*options)
        try:
            yield cluster
        finally:
            cluster.stop("immediate")
            cluster.check_log()


def _has_checksums(cluster: Cluster) -> bool:
    program = cluster.installation.program("pg_controldata")
    report = subprocess.check_output([program, cluster.data_dir], env={"LC_ALL": "C"}, text=True)
    return ["Data", "page", "checksum", "version:", "0"] not in map(str.split, report.splitlines())


def _options_for_no_checksums(installation: Installation) -> list[str]:
    """Only an initdb that turns them on by default has an option against them."""
    usage = subprocess.check_output([installation.program("initdb"), "--help"], text=True)
    return ["--no-data-checksums"] if "--no-data-checksums" in usage else []
