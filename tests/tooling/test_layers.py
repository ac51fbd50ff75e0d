"""The check that includes go one way finds what it is there to find."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def complaints(source):
    result = subprocess.run([sys.executable, ROOT / "scripts/check_layers.py", source],
                            capture_output=True, text=True, check=False)
    assert (result.returncode != 0) == bool(result.stderr)
    return result.stderr.splitlines()


@pytest.fixture
def source(tmp_path):
    return shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("*.[od]"))


def test_the_sources_are_in_order(source):
    assert complaints(source) == []


@pytest.mark.parametrize("header", ["engine/engine.h", "../../engine/engine.h"])
def test_an_upward_include_is_found(source, header):
    (source / "plan/stages/planted.c").write_text(f'#include "{header}"\n')
    assert complaints(source) == [
        f"plan/stages/planted.c: includes {header}, which is in a higher layer"
    ]


def test_an_unlisted_or_large_folder_is_found(source):
    (source / "extra").mkdir()
    for number in range(31):
        (source / f"extra/{number}.c").touch()
    found = complaints(source)
    assert "extra/0.c: folder extra is not in layers.txt" in found
    assert "extra: has 31 .c files, and the limit is 30" in found
