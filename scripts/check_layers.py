"""Checks the folders of src/ against src/layers.txt: includes go only down, and none is too large.

Usage: check_layers.py [SOURCE_FOLDER]
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

MAX_FILES_IN_FOLDER = 30
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def read_layers(root: Path) -> list[str]:
    """The top-level folders, highest first."""
    lines = (root / "layers.txt").read_text().splitlines()
    return [line.split()[0] for line in lines if line and not line.startswith("#")]


def upward_includes(root: Path, layers: list[str]) -> Iterator[str]:
    """A complaint for each file outside the layers, and for each include of a higher layer."""
    for path in sorted(root.glob("*/**/*.[ch]")):
        name = path.relative_to(root)
        folder = name.parts[0]
        if folder not in layers:
            yield f"{name}: folder {folder} is not in layers.txt"
            continue
        for header in INCLUDE.findall(path.read_text()):
            # PostgreSQL has folders of the same names, such as catalog/.
            candidates = [(base / header).resolve() for base in (path.parent, root)]
            for found in filter(Path.exists, candidates):
                target = found.relative_to(root.resolve()).parts[0]
                if target not in layers[layers.index(folder):]:
                    yield f"{name}: includes {header}, which is in a higher layer"


def large_folders(root: Path) -> Iterator[str]:
    """A complaint for each folder with too many source files of its own."""
    counts = Counter(path.parent.relative_to(root) for path in root.glob("**/*.c"))
    for folder, count in sorted(counts.items()):
        if count > MAX_FILES_IN_FOLDER:
            yield f"{folder}: has {count} .c files, and the limit is {MAX_FILES_IN_FOLDER}"


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "src")
    complaints = [*upward_includes(root, read_layers(root)), *large_folders(root)]
    for complaint in complaints:
        print(complaint, file=sys.stderr)
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
