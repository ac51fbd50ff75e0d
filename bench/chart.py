"""Draws every ratio as a bar from 1, on a logarithmic scale, in SVG."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from html import escape

from .report import MISSED, Ratio, Result

ROW, MARGIN, LEGEND_HEIGHT = 15, 12, 52
LABEL_WIDTH, PLOT_WIDTH, VALUE_WIDTH = 300, 220, 52
COLUMN_WIDTH = MARGIN + LABEL_WIDTH + PLOT_WIDTH + VALUE_WIDTH
HEADING_CHARACTERS = 88
ONE_COLUMN_ROWS = 50
LEAST, GREATEST = 0.03, 300
TICKS = 0.1, 1, 10, 100

BETTER, WORSE, MISS, INK, GRID = "#3b82c4", "#f0b24a", "#c62828", "#222222", "#d8d8d8"
LEGEND = {BETTER: "better than the baseline", WORSE: "worse", MISS: "misses what is required"}
KEY = "Bars: median ratio, log scale. Lines: least to greatest round. Diamonds: required ratio."


def draw_chart(results: Sequence[Result]) -> str:
    """One panel for each measure; many panels are divided between two columns."""
    total = sum(map(_rows, results))
    shapes = list(_legend())
    column = used = tallest = 0
    for result in results:
        if column == 0 and total > ONE_COLUMN_ROWS and 2 * used > total - _rows(result):
            column, used = 1, 0
        corner = f"{MARGIN + column * COLUMN_WIDTH} {LEGEND_HEIGHT + used * ROW}"
        shapes += [f'<g transform="translate({corner})">', *_panel(result), "</g>"]
        used += _rows(result)
        tallest = max(tallest, used)

    width, height = MARGIN + (column + 1) * COLUMN_WIDTH, LEGEND_HEIGHT + tallest * ROW
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="10" fill="{INK}">',
        _box(0, 0, width, height, "white"), *shapes, "</svg>\n",
    ])


def _rows(result: Result) -> int:
    return len(_heading(result)) + len(result.ratios) + 2


def _heading(result: Result) -> list[str]:
    return textwrap.wrap(f"{result.measure}: {result.summary}", HEADING_CHARACTERS)


def _legend() -> Iterator[str]:
    x = MARGIN
    for color, meaning in LEGEND.items():
        yield _box(x, MARGIN, 10, 10, color)
        yield _text(x + 14, MARGIN + 5, meaning)
        x += 30 + 6 * len(meaning)
    yield _text(MARGIN, MARGIN + 5 + ROW, KEY)


def _panel(result: Result) -> Iterator[str]:
    heading = _heading(result)
    for number, line in enumerate(heading):
        yield _text(0, (number + 0.5) * ROW, line, 'font-weight="bold"')
    top, height = len(heading) * ROW, len(result.ratios) * ROW
    for tick in TICKS:
        yield _box(_x(tick) - 0.5, top, 1, height, INK if tick == 1 else GRID)
        yield _text(_x(tick), top + height + ROW / 2, f"{tick:g}", 'text-anchor="middle"')
    for number, ratio in enumerate(result.ratios):
        yield from _bar(ratio, top + (number + 0.5) * ROW)


def _bar(ratio: Ratio, y: float) -> Iterator[str]:
    is_better = ratio.value <= 1 if ratio.lower_is_better else ratio.value >= 1
    color = MISS if ratio.verdict == MISSED else BETTER if is_better else WORSE
    left, right = sorted([_x(1), _x(ratio.value)])
    least, greatest = _x(min(ratio.rounds)), _x(max(ratio.rounds))
    yield _text(LABEL_WIDTH - 6, y, ratio.label, 'text-anchor="end"')
    yield _box(left, y - 5, max(right - left, 1), 10, color)
    yield _box(least, y - 0.5, greatest - least, 1, INK)
    if ratio.goal:
        start = f"{_x(ratio.goal.required):.1f} {y - 3:.1f}"
        yield f'<path d="M{start} l3 3 -3 3 -3 -3z" fill="white" stroke="{INK}"/>'
    yield _text(
        LABEL_WIDTH + PLOT_WIDTH + 6, y, ratio.rounded,
        f'fill="{MISS}" font-weight="bold"' if color == MISS else "",
    )


def _x(ratio: float) -> float:
    """A ratio beyond the scale is drawn at its end."""
    share = math.log(min(max(ratio, LEAST), GREATEST) / LEAST, GREATEST / LEAST)
    return LABEL_WIDTH + PLOT_WIDTH * share


def _box(x: float, y: float, width: float, height: float, color: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{color}"/>'
    )


def _text(x: float, middle: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{middle + 3.5:.1f}" {style}>{escape(words)}</text>'
