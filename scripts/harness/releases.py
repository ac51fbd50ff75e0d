"""Installations of earlier releases, which are built from the checkout's git history."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .installation import Installation, copied_installation

CHECKOUT = Path(__file__).resolve().parents[2]

RELEASES = {"0.1": "a0187c524ab496092b62aa4b66b01a39438c67e5"}


def has_history() -> bool:
    """Whether this is a git checkout, as an unpacked source archive is not."""
    return (CHECKOUT / ".git").exists()


@contextmanager
def released_installation(present: Installation, version: str) -> Iterator[Installation]:
    """A private installation of a release, for the same server. Its build is kept for later."""
    commit = RELEASES[version]
    build_dir = present.build_dir / f"release-{version}-{commit[:7]}"
    source = build_dir / "source"
    if not source.exists():
        _unpack(commit, source)
    subprocess.run(
        [source / "scripts" / "build.sh"], check=True,
        env={**os.environ, "BUILD_DIR": str(build_dir), "COPT": "-O0 -g0"},
    )
    with copied_installation(os.environ["PG_CONFIG"], build_dir) as copy:
        yield Installation(copy.bindir, present.build_dir)


def _unpack(commit: str, folder: Path) -> None:
    """Write a commit's files to a folder, which appears only when it is complete."""
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True)
    if archive.returncode != 0:
        raise RuntimeError(
            f"cannot read commit {commit}; a shallow clone needs git fetch --unshallow:\n"
            + archive.stderr.decode()
        )
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", partial], input=archive.stdout, check=True)
    partial.rename(folder)
