"""The results as Markdown, by topic and without goals: the figures of docs/performance.md."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from .report import Ratio, Result, table

TOPICS = {
    "What writers pay": [
        "single_row_commits", "bulk_commits", "mixed_writes", "changing_dimension",
        "waiting_commits", "bulk_copy", "copy_memory", "rollup", "input_rollup", "many_streams",
        "transaction_ids", "unrelated_work",
    ],
    "How fast streams follow": ["latency", "tpch", "nexmark", "backlog", "fills", "rolling_total"],
    "Reading and writing `mars3`": ["column_queries", "column_store", "scattered_updates"],
}
OTHER_TOPIC = "How costs grow"


def markdown(results: Sequence[Result]) -> str:
    """The usual machine and options, and then each measure with what differs, and its table."""
    machine = Counter(result.machine for result in results).most_common(1)[0][0]
    options = Counter(result.options for result in results).most_common(1)[0][0]
    remaining = {result.measure: result for result in results}
    topics = {
        topic: [remaining.pop(name) for name in names if name in remaining]
        for topic, names in TOPICS.items()
    }
    topics[OTHER_TOPIC] = list(remaining.values())

    parts = [f"Unless a measure says otherwise, it ran with `{options}` on {machine}."]
    for topic, of_topic in topics.items():
        parts += [f"## {topic}"] if of_topic else []
        for result in of_topic:
            notes = [result.summary]
            notes += [f"With `{result.options}`."] if result.options != options else []
            notes += [f"On {result.machine}."] if result.machine != machine else []
            parts += [f"### {result.measure}", "\n".join(notes), _tabulate(result.ratios)]
    return "\n\n".join(parts) + "\n"


def _tabulate(ratios: Sequence[Ratio]) -> str:
    """Labels of the form "row, column" that fill a grid are set side by side."""
    grid: dict[str, dict[str, Ratio]] = defaultdict(dict)
    for ratio in ratios:
        row, _, column = ratio.label.rpartition(", ")
        grid[row][column] = ratio
    columns = list(next(iter(grid.values())))
    if min(len(grid), len(columns)) < 2 or any(list(row) != columns for row in grid.values()):
        return table([
            ["Case", "Ratio", "Medians"],
            *([ratio.label, _cell(ratio), ratio.medians] for ratio in ratios),
        ])
    return table([
        ["Case", *columns, "Medians of the first"],
        *([label, *map(_cell, row.values()), row[columns[0]].medians]
          for label, row in grid.items()),
    ])


def _cell(ratio: Ratio) -> str:
    """A ratio, with its spread if it has one."""
    return ratio.rounded + (f" ({ratio.spread})" if ratio.spread else "")
