"""Takes the chosen measures, each on a server of its own, and prints a table of ratios.

A ratio is the median over the rounds, in each of which the contenders take turns. A wrong result
fails the run; a missed ratio only shows in the table.

The output folder gathers the latest result of each measure, whichever run took it, in results.json.
results.md shows them all, and chart.svg the headlines.
"""

import argparse
import importlib
import os
import pkgutil
import time
from pathlib import Path
from types import ModuleType

from harness import private_installation

from . import measures
from .chart import draw_chart
from .page import markdown
from .report import Result, describe_machine, load_results, ratio_table, save_results
from .run import CAPTURES, Options, Run, bench_cluster


def main() -> None:
    available = find_measures()
    chosen, options, folder = parse_arguments(available)
    taken: list[Result] = []
    with private_installation() as installation:
        try:
            for name in chosen:
                print(f"{name}: {summary(available[name])}")
                start = time.monotonic()
                with bench_cluster(installation, f"bench_{name}") as cluster:
                    ratios = list(available[name].measure(Run(cluster, options)))
                    machine = describe_machine(cluster)
                taken.append(Result(name, summary(available[name]), str(options), machine, ratios))
                publish(folder, taken[-1], list(available))
                print(f"    took {time.monotonic() - start:.0f} s")
        finally:
            print(f"\n{options}\n\n{ratio_table(taken)}\n\nAll results so far are in {folder}.")


def publish(folder: Path, result: Result, order: list[str]) -> None:
    """Put a result in the place of its measure's earlier one, and show all again."""
    folder.mkdir(parents=True, exist_ok=True)
    store = folder / "results.json"
    latest = {known.measure: known for known in [*load_results(store), result]}
    results = [latest[name] for name in order if name in latest]
    save_results(store, results)
    (folder / "results.md").write_text(markdown(results), encoding="utf-8")
    (folder / "chart.svg").write_text(draw_chart(results), encoding="utf-8")


def find_measures() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(measures.__path__)]
    return {
        name: importlib.import_module(f"{measures.__name__}.{name}") for name in sorted(names)
    }


def summary(module: ModuleType) -> str:
    return str(module.__doc__).splitlines()[0]


def parse_arguments(available: dict[str, ModuleType]) -> tuple[list[str], Options, Path]:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH_ARGS=",
        description=__doc__,
        epilog="\n".join(f"{name}: {summary(module)}" for name, module in available.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measures", nargs="*", help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--seconds", type=int, default=3, help="of a timed load; default: 3")
    parser.add_argument("--scale", type=float, default=1, help="of the tables; default: 1")
    parser.add_argument(
        "--timeout", type=int, default=60,
        help="seconds after which a statement that may hit a cliff counts as a miss; default: 60",
    )
    parser.add_argument("--capture", choices=CAPTURES, help="where it matters; default: both kinds")
    parser.add_argument(
        "--output", type=Path, default=Path(os.environ.get("BUILD_DIR", "build"), "bench"),
        help="default: bench in the build folder",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - available.keys():
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    if min(arguments.rounds, arguments.seconds, arguments.timeout) < 1 or arguments.scale < 0.01:
        parser.error("--rounds, --seconds and --timeout must be at least 1, and --scale 0.01")
    captures = [arguments.capture] if arguments.capture else CAPTURES
    options = Options(
        arguments.rounds, arguments.seconds, arguments.scale, captures, arguments.timeout
    )
    return arguments.measures or list(available), options, arguments.output


if __name__ == "__main__":
    main()
