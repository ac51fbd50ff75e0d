"""Ratios and their goals, the file that keeps them, and the tables that show them."""

import json
import math
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

from harness import Cluster

MISSED = "MISSED"
UNFINISHED = "did not finish"
NOISY_SPREAD = 2  # the greatest round against the least


@dataclass(frozen=True)
class Goal:
    required: float
    aim: float | None = None
    at_most: bool = False

    def verdict(self, ratio: float) -> str:
        if self.aim is not None and self._within(ratio, self.aim):
            return "aim met"
        return "met" if self._within(ratio, self.required) else MISSED

    def _within(self, ratio: float, bound: float) -> bool:
        return ratio <= bound if self.at_most else ratio >= bound


@dataclass(frozen=True)
class Ratio:
    """A figure and its baseline, one of each a round. A peer's ratio has no goal."""

    label: str
    figures: Sequence[float]
    baselines: Sequence[float]
    unit: str
    goal: Goal | None = None

    @classmethod
    def unfinished(cls, label: str, goal: Goal) -> "Ratio":
        """The ratio of a case that ran into a limit, which misses any goal."""
        return cls(label, [math.inf if goal.at_most else 0], [1], UNFINISHED, goal)

    @property
    def rounds(self) -> list[float]:
        return [figure / base for figure, base in zip(self.figures, self.baselines, strict=True)]

    @property
    def value(self) -> float:
        return median(self.rounds)

    @property
    def verdict(self) -> str:
        return self.goal.verdict(self.value) if self.goal else ""

    @property
    def lower_is_better(self) -> bool:
        return self.goal.at_most if self.goal else self.unit == "ms"

    @property
    def rounded(self) -> str:
        """The value, in as many digits as its spread bears."""
        is_noisy = max(self.rounds) > NOISY_SPREAD * min(self.rounds)
        return significant(self.value, 1 if is_noisy else 2)

    @property
    def spread(self) -> str:
        if len(self.rounds) == 1:
            return "one round"
        return f"{significant(min(self.rounds), 2)} to {significant(max(self.rounds), 2)}"

    def cells(self) -> list[str]:
        required = aim = ""
        if self.goal:
            required = f"{'<=' if self.goal.at_most else '>='} {self.goal.required:g}"
            aim = f"{self.goal.aim:g}" if self.goal.aim else ""
        if self.unit == UNFINISHED:
            return [self.label, "", "", required, aim, self.verdict, UNFINISHED]
        return [
            self.label,
            self.rounded,
            self.spread,
            required,
            aim,
            self.verdict,
            f"{figure(median(self.figures))} / {figure(median(self.baselines))} {self.unit}",
        ]


@dataclass(frozen=True)
class Result:
    """One measure's ratios, and how they were taken."""

    measure: str
    summary: str
    options: str
    machine: str
    ratios: Sequence[Ratio]


def mean_ratio(label: str, ratios: Sequence[Ratio], goal: Goal | None = None) -> Ratio:
    """The geometric mean of ratios with one unit, round by round."""
    return Ratio(
        label,
        [geometric_mean(figures) for figures in zip(*(ratio.figures for ratio in ratios))],
        [geometric_mean(figures) for figures in zip(*(ratio.baselines for ratio in ratios))],
        ratios[0].unit, goal,
    )


def describe_machine(cluster: Cluster) -> str:
    cpus = Path("/proc/cpuinfo")
    models = re.findall(r"^model name\s*: (.+)", cpus.read_text() if cpus.exists() else "", re.M)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2 ** 30
    version = cluster.database().psql("SHOW server_version").split()[0]
    return (
        f"PostgreSQL {version} on {platform.system()}, {os.cpu_count()} cores "
        f"({models[0] if models else platform.machine()}), {memory:.0f} GB"
    )


def save_results(path: Path, results: Sequence[Result]) -> None:
    path.write_text(json.dumps([asdict(result) for result in results], indent=1) + "\n")


def load_results(path: Path) -> list[Result]:
    results = json.loads(path.read_text()) if path.exists() else []
    for result in results:
        for ratio in result["ratios"]:
            ratio["goal"] = ratio["goal"] and Goal(**ratio["goal"])
        result["ratios"] = [Ratio(**ratio) for ratio in result["ratios"]]
    return [Result(**result) for result in results]


def markdown(results: Sequence[Result]) -> str:
    """The machine, then each measure with the command that took it and its table, without goals."""
    machines = sorted({result.machine for result in results})
    parts = [f"Measured with {'; '.join(machines)}."]
    for result in results:
        parts += [
            f"### {result.measure}",
            result.summary + (f" {result.machine}." if len(machines) > 1 else ""),
            f"`make bench BENCH_ARGS='{result.measure} {result.options}'`",
            _table([_without_goals(row) for row in [_HEADER, *map(Ratio.cells, result.ratios)]]),
        ]
    return "\n\n".join(parts) + "\n"


def ratio_table(results: Sequence[Result]) -> str:
    rows = [[result.measure, *ratio.cells()] for result in results for ratio in result.ratios]
    return _table([["Measure", *_HEADER], *rows])


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.{3 if number < 0.1 else 2}f}"


def significant(number: float, digits: int) -> str:
    """A number with this many significant digits, and no exponent."""
    if number == 0 or math.isinf(number):
        return f"{number:g}"
    rounded = float(f"{number:.{digits}g}")
    return f"{rounded:,.{max(digits - 1 - math.floor(math.log10(abs(rounded))), 0)}f}"


_HEADER = ["Case", "Ratio", "Spread", "Required", "Aim", "Verdict", "Medians"]
_GOAL_COLUMNS = {"Required", "Aim", "Verdict"}


def _without_goals(row: list[str]) -> list[str]:
    return [cell for title, cell in zip(_HEADER, row) if title not in _GOAL_COLUMNS]


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths))} |"
        for row in [rows[0], ["-" * width for width in widths], *rows[1:]]
    )
