"""Ratios and their goals, the file that keeps them, and the table that a run prints."""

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
HEADER = ["Measure", "Case", "Ratio", "Spread", "Required", "Aim", "Verdict", "Medians"]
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
    def rounded(self) -> str:
        """The value, in as many digits as its spread bears."""
        is_noisy = max(self.rounds) > NOISY_SPREAD * min(self.rounds)
        return significant(self.value, 1 if is_noisy else 2)

    @property
    def spread(self) -> str:
        """The range of the rounds, or nothing if they agree in two digits."""
        least, greatest = significant(min(self.rounds), 2), significant(max(self.rounds), 2)
        return f"{least} to {greatest}" if least != greatest else ""

    @property
    def medians(self) -> str:
        if self.unit == UNFINISHED:
            return UNFINISHED
        return f"{figure(median(self.figures))} / {figure(median(self.baselines))} {self.unit}"

    def cells(self) -> list[str]:
        required = aim = ""
        if self.goal:
            required = f"{'<=' if self.goal.at_most else '>='} {self.goal.required:g}"
            aim = f"{self.goal.aim:g}" if self.goal.aim else ""
        return [self.label, self.rounded, self.spread, required, aim, self.verdict, self.medians]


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


def ratio_table(results: Sequence[Result]) -> str:
    rows = [[result.measure, *ratio.cells()] for result in results for ratio in result.ratios]
    return table([HEADER, *rows])


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.{3 if number < 0.1 else 2}f}"


def significant(number: float, digits: int) -> str:
    """A number with this many significant digits, and no exponent."""
    if number == 0 or math.isinf(number):
        return f"{number:g}"
    rounded = float(f"{number:.{digits}g}")
    return f"{rounded:,.{max(digits - 1 - math.floor(math.log10(abs(rounded))), 0)}f}"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths))} |"
        for row in [rows[0], ["-" * width for width in widths], *rows[1:]]
    )
