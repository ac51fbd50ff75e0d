"""The README's example runs from the source archive, the Debian package and a git clone.

Each builds the extension afresh, so only "make test-packages" runs this file.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import private_installation, throwaway_cluster
from support.readme import check_first_example

ROOT = Path(__file__).parents[2]


def run(*command, cwd=ROOT):
    environment = {name: os.environ[name] for name in ("PATH", "PG_CONFIG")}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def install(source, stage):
    run("make", f"-j{os.cpu_count()}", cwd=source)
    run("make", "install", f"DESTDIR={stage}", cwd=source)
    return source / "README.md"


def from_archive(folder):
    run("tar", "-xf", run("make", "-s", "dist", f"PACKAGE_DIR={folder}").strip(), cwd=folder)
    (meta,) = folder.glob("streamext-*/META.json")
    assert (meta.parent / json.loads(meta.read_text())["provides"]["streamext"]["file"]).exists()
    assert [*meta.parent.rglob("*.o"), *meta.parent.rglob("__pycache__")] == []
    return install(meta.parent, folder / "stage")


def from_package(folder):
    package = run("make", "-s", "deb", f"PACKAGE_DIR={folder}").splitlines()[-1]
    assert "libzstd" in run("dpkg-deb", "--field", package, "Depends")
    run("apt-get", "install", "--simulate", package)
    run("dpkg-deb", "--extract", package, folder / "stage")
    return next(folder.glob("stage/usr/share/doc/*/README.md"))


def from_clone(folder):
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    return install(folder / "clone", folder / "stage")


@pytest.mark.parametrize("obtain", [from_archive, from_package, from_clone])
def test_first_example(obtain, tmp_path, monkeypatch):
    readme = obtain(tmp_path).read_text()
    monkeypatch.setenv("BUILD_DIR", str(tmp_path))
    with private_installation() as copy, throwaway_cluster(copy, "package") as cluster:
        check_first_example(cluster, readme)
