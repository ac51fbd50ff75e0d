"""Draws the headline ratios in SVG: a panel for each question, and a bar for each contender."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from .report import Ratio, Result

ROW, MARGIN = 18, 14
LABEL_WIDTH, PLOT_WIDTH, VALUE_WIDTH = 150, 200, 50
COLUMN_WIDTH = LABEL_WIDTH + PLOT_WIDTH + VALUE_WIDTH + MARGIN
OURS, OTHER, INK = "#2f6fb0", "#b4b4b4", "#222222"
KEY = "Longer is better. A bar is the median of the rounds, and its line is their range."


@dataclass(frozen=True)
class Panel:
    title: str
    measure: str
    cases: dict[str, str]  # the label of a ratio for each contender; the first contender is ours


def _commits(title: str, measure: str) -> Panel:
    return Panel(title, measure, {
        "streamext": "agg, trigger / no stream",
        "An upsert trigger": "upsert trigger / no stream",
        "pg_ivm": "pg_ivm agg / no stream",
    })


def _column_query(title: str, case: str) -> Panel:
    return Panel(title, "column_queries", {
        name: f"{case}, heap / {name}"
        for name in ("mars3", "heap with btree", "heap with BRIN", "TimescaleDB", "DuckDB")
    })


PANELS = [
    _commits("1-row commits: share of the rate with no stream", "single_row_commits"),
    _commits("1,000-row commits: share of the rate with no stream", "bulk_commits"),
    Panel("16 clients that read their own writes: share of the rate", "waiting_commits", {
        "streamext": "16 clients, agg, trigger / no stream",
        "pg_ivm": "16 clients, pg_ivm / no stream",
    }),
    Panel("Rollup by host and minute: share of the rate with no stream", "rollup", {
        "streamext": "stream / no stream",
        "TimescaleDB": "TimescaleDB / no stream",
    }),
    _column_query(
        "Six aggregates: times faster than a heap", "geometric mean of the six aggregates"
    ),
    _column_query("One host's 12 hours: times faster than a heap", "one host's 12 hours"),
]


def draw_chart(results: Sequence[Result]) -> str:
    """Two panels to a line."""
    ratios = {(result.measure, ratio.label): ratio for result in results for ratio in result.ratios}
    shapes = [_text(MARGIN, MARGIN + ROW / 2, KEY)]
    top = MARGIN + 2 * ROW
    for pair in zip(PANELS[::2], PANELS[1::2], strict=True):
        for column, panel in enumerate(pair):
            bars = {name: ratios.get((panel.measure, case)) for name, case in panel.cases.items()}
            corner = f"{MARGIN + column * COLUMN_WIDTH} {top}"
            shapes += [f'<g transform="translate({corner})">', *_panel(panel.title, bars), "</g>"]
        top += (max(len(panel.cases) for panel in pair) + 2) * ROW

    width = MARGIN + 2 * COLUMN_WIDTH
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
        f'viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="{INK}">',
        _box(0, 0, width, top, "white"), *shapes, "</svg>\n",
    ])


def _panel(title: str, bars: dict[str, Ratio | None]) -> Iterator[str]:
    """The scale is linear from 0, and reaches at least 1."""
    unit = PLOT_WIDTH / max([1.0, *(max(ratio.rounds) for ratio in bars.values() if ratio)])
    yield _text(0, ROW / 2, title, 'font-weight="bold"')
    for number, (name, ratio) in enumerate(bars.items()):
        y = (number + 1.5) * ROW
        yield _text(LABEL_WIDTH - 8, y, name, 'text-anchor="end"')
        if ratio is None:
            yield _text(LABEL_WIDTH, y, "not measured", f'fill="{OTHER}"')
            continue
        least, greatest = min(ratio.rounds) * unit, max(ratio.rounds) * unit
        yield _box(LABEL_WIDTH, y - 6, max(ratio.value * unit, 1), 12, OTHER if number else OURS)
        yield _box(LABEL_WIDTH + least, y - 0.5, greatest - least, 1, INK)
        yield _text(LABEL_WIDTH + greatest + 6, y, ratio.rounded)


def _box(x: float, y: float, width: float, height: float, color: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{color}"/>'
    )


def _text(x: float, middle: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{middle + 4:.1f}" {style}>{escape(words)}</text>'
