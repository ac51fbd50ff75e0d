"""A private copy of a PostgreSQL installation, with the extension's build laid over it.

PostgreSQL finds its files relative to its binaries, so the copy works anywhere. It is made in the
temporary folder, where an unprivileged server can read it even if it cannot read the checkout.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Installation:
    bindir: Path
    build_dir: Path

    def program(self, name: str) -> str:
        return str(self.bindir / name)


@contextmanager
def private_installation(prefix: str = "") -> Iterator[Installation]:
    """Copy the installation of $PG_CONFIG and the build in $BUILD_DIR; remove the copy on exit.

    With a prefix, the variables are those whose names start with it.
    """
    pg_config, build = (os.environ.get(prefix + name) for name in ("PG_CONFIG", "BUILD_DIR"))
    if pg_config is None or build is None:
        sys.exit("PG_CONFIG and BUILD_DIR are not set: run this through make.")
    _forget_other_servers()
    signal.signal(signal.SIGTERM, _unwind)
    signal.signal(signal.SIGHUP, _unwind)
    with copied_installation(pg_config, Path(build).resolve()) as copy:
        yield copy


@contextmanager
def copied_installation(pg_config: str, build_dir: Path) -> Iterator[Installation]:
    """Copy a server's installation and lay a build over it; remove the copy on exit."""
    bindir, libdir, sharedir = subprocess.check_output(
        [pg_config, "--bindir", "--pkglibdir", "--sharedir"], text=True
    ).splitlines()
    with tempfile.TemporaryDirectory(prefix="streamext-install-") as root:
        for folder in (bindir, libdir, sharedir):
            _copy_contents(folder, root + folder)
        _copy_contents(str(build_dir / "stage"), root)
        if Path(bindir).with_name("conda-meta").is_dir():
            _relocate_conda_server(Path(root + bindir, "postgres"), root, [libdir, sharedir])
        subprocess.run(["chmod", "-R", "a+rX", root], check=True)
        yield Installation(Path(root + bindir), build_dir)


def _unwind(number: int, _frame: object) -> None:
    """Act as for Ctrl-C, so that servers stop and their folders go. Once: make repeats signals."""
    signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _forget_other_servers() -> None:
    """Drop libpq's variables: PGHOSTADDR or PGSERVICE could lead a client to a real server."""
    for name in list(os.environ):
        if name.startswith("PG") and not name.startswith("PG_"):
            del os.environ[name]


def _copy_contents(source: str, target: str) -> None:
    os.makedirs(target, exist_ok=True)
    subprocess.run(["cp", "-RP", "--remove-destination", f"{source}/.", target], check=True)


def _relocate_conda_server(server: Path, root: str, folders: list[str]) -> None:
    """Put root before the folders' paths in a copy of conda's server binary.

    conda writes its prefix into binaries and pads it with NULs. That defeats PostgreSQL's search
    relative to the binary, but leaves room for a longer path.
    """
    image, prefix = server.read_bytes(), os.fsencode(root)
    for folder in map(os.fsencode, folders):
        padded_path = re.escape(folder) + rb"(/[^\0]*)?\0{%d}(?=\0)" % len(prefix)
        image = re.sub(padded_path, lambda path: prefix + path[0].rstrip(b"\0"), image)
    server.write_bytes(image)
