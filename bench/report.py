"""Ratios, their goals, and the table that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Goal:
    required: float
    aim: float | None = None
    at_most: bool = False

    def verdict(self, ratio: float) -> str:
        if self.aim is not None and self._within(ratio, self.aim):
            return "aim met"
        return "met" if self._within(ratio, self.required) else "MISSED"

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

    def cells(self) -> list[str]:
        ratios = [figure / base for figure, base in zip(self.figures, self.baselines, strict=True)]
        required = aim = verdict = ""
        if self.goal:
            required = f"{'<=' if self.goal.at_most else '>='} {self.goal.required:g}"
            aim = f"{self.goal.aim:g}" if self.goal.aim else ""
            verdict = self.goal.verdict(median(ratios))
        return [
            self.label,
            f"{median(ratios):.2f}",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
            required,
            aim,
            verdict,
            f"{_figure(median(self.figures))} / {_figure(median(self.baselines))} {self.unit}",
        ]


def print_table(ratios: Sequence[tuple[str, Ratio]]) -> None:
    """Print each measure's ratios as a Markdown table."""
    header = ["#", "Case", "Ratio", "Spread", "Required", "Aim", "Verdict", "Medians"]
    rows = [[measure, *ratio.cells()] for measure, ratio in ratios]
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    for row in [header, ["-" * width for width in widths], *rows]:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths)), "|")


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.2f}"
