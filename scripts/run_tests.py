"""Runs the given test files or folders, by default all, and ends with "N passed, N failed".

CAPTURE lists the kinds of capture that streams default to, each for one pass over sql_tests/,
specs/ and the random tests. It is "trigger logical" when all tests run, and otherwise "trigger".
"""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import (
    Installation, ServerFault, capture_settings, private_installation, throwaway_cluster,
)

MAKEFILE = Path(__file__).resolve().parent.parent / "Makefile"
FOLDERS = ["sql_tests", "specs", "tests"]
KINDS = ["trigger", "logical"]
OUTPUTS = {"REGRESS": "output_regress", "ISOLATION": "output_iso"}
DIFF_LINES_SHOWN = 200

# A pass as pg_regress prints it up to PostgreSQL 15, and from 16.
PASSED = re.compile(r"test \S+ +\.\.\. ok |ok \d+ ")


def main(paths: list[Path], kinds: list[str]) -> int:
    if not set(kinds) <= set(KINDS):
        sys.exit(f"CAPTURE can list {' and '.join(KINDS)}")
    for path in paths:
        if path.parts[0] not in FOLDERS or not Path(str(path).partition("::")[0]).exists():
            sys.exit(f"{path} is not among the tests in {', '.join(FOLDERS)}")
    scripts, specs, modules = ([p for p in paths if p.parts[0] == folder] for folder in FOLDERS)

    tally: Counter[str] = Counter()
    with private_installation() as installation:
        for kind in kinds:
            if runnable := without_unsupported(names(scripts, ".sql")):
                tally += installcheck(installation, "REGRESS", runnable, kind)
            if specs:
                tally += installcheck(installation, "ISOLATION", names(specs, ".spec"), kind)
        if modules:
            os.environ["CAPTURE"] = " ".join(kinds)
            tally += run_pytest(installation, modules)
    print(f"{tally['passed']} passed, {tally['failed']} failed")
    return 0 if tally["passed"] and not tally["failed"] else 1


def names(paths: list[Path], suffix: str) -> list[str]:
    return [
        file.stem
        for path in paths
        for file in (sorted(path.glob(f"*{suffix}")) if path.is_dir() else [path])
    ]


def without_unsupported(scripts: list[str]) -> list[str]:
    """Those of these pg_regress tests that the Makefile has for this server."""
    supported = subprocess.check_output(
        ["make", "--silent", f"--file={MAKEFILE}", "list-regress"],
        env={**os.environ, "MAKEFLAGS": ""}, text=True,
    ).split()
    for name in scripts:
        if name not in supported:
            print(f"skipped {name}: this server has no ICU")
    return [name for name in scripts if name in supported]


def installcheck(
    installation: Installation, suite: str, tests: list[str], kind: str
) -> Counter[str]:
    """Run one of the two suites of "make installcheck" on a server of its own."""
    selection = {"REGRESS": "", "ISOLATION": "", suite: " ".join(tests)}
    command = ["make", "--silent", f"--file={MAKEFILE}", "installcheck"]
    command += [f"{variable}={chosen}" for variable, chosen in selection.items()]
    name, output = suite.lower(), installation.build_dir / OUTPUTS[suite]
    if kind == "logical":
        name, output = f"{name}_logical", output.with_name(f"{output.name}_logical")
        options = f"--use-existing --dbname=logical --encoding=UTF8 --outputdir={output}"
        command += [
            f"REGRESS_OPTS={options} --inputdir={OUTPUTS[suite]}", f"ISOLATION_OPTS={options}"
        ]
    diffs = output / "regression.diffs"
    diffs.unlink(missing_ok=True)
    print(f"{suite.lower()} with {kind} capture")

    passed = faults = 0
    try:
        with throwaway_cluster(installation, name, capture_settings(installation, kind)) as cluster:
            if kind == "logical":
                cluster.create_database("logical")
            with subprocess.Popen(
                command, cwd=installation.build_dir, stdout=subprocess.PIPE, text=True,
                env={**os.environ, **cluster.database().environment, "MAKEFLAGS": ""},
            ) as make:
                for line in make.stdout or []:
                    print(line, end="")
                    passed += bool(PASSED.match(line))
    except ServerFault as fault:
        print(fault)
        faults = 1
    if diffs.exists():
        print(*diffs.read_text(errors="replace").splitlines()[:DIFF_LINES_SHOWN], sep="\n")
    return Counter(passed=passed, failed=len(tests) - passed + faults)


def run_pytest(installation: Installation, paths: list[Path]) -> Counter[str]:
    report = installation.build_dir / "pytest.xml"
    report.unlink(missing_ok=True)
    status = pytest.main([f"--junitxml={report}", *map(str, paths)])

    tally: Counter[str] = Counter()
    for case in ElementTree.parse(report).iterfind(".//testcase[@name]") if report.exists() else []:
        outcomes = {child.tag for child in case}
        if outcomes & {"failure", "error"}:
            tally["failed"] += 1
        elif "skipped" not in outcomes:
            tally["passed"] += 1
    if status != 0 and not tally["failed"]:
        tally["failed"] = 1
    return tally


if __name__ == "__main__":
    chosen = [Path(os.path.relpath(path)) for path in sys.argv[1:] or FOLDERS]
    default_kinds = KINDS[:1] if sys.argv[1:] else KINDS
    sys.exit(main(chosen, os.environ.get("CAPTURE", "").split() or default_kinds))
