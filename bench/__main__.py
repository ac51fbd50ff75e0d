"""Takes the chosen measures, each on a server of its own, and prints a table of ratios.

A ratio is the median over the rounds, in each of which the contenders take turns. A wrong result
fails the run; a missed ratio only shows in the table.
"""

import argparse
import importlib
import pkgutil
import time
from types import ModuleType

from harness import private_installation

from . import measures
from .report import Ratio, print_table
from .run import Options, Run, bench_cluster


def main() -> None:
    available = find_measures()
    chosen, options = parse_arguments(available)
    ratios: list[tuple[str, Ratio]] = []
    with private_installation() as installation:
        try:
            for name in chosen:
                print(f"{name}: {summary(available[name])}")
                start = time.monotonic()
                with bench_cluster(installation, f"bench_{name}") as cluster:
                    for ratio in available[name].measure(Run(cluster, options)):
                        ratios.append((name, ratio))
                print(f"    took {time.monotonic() - start:.0f} s")
        finally:
            print(f"\nRounds: {options.rounds} of {options.seconds} s. Scale: {options.scale:g}.\n")
            print_table(ratios)


def find_measures() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(measures.__path__)]
    return {
        name.upper(): importlib.import_module(f"{measures.__name__}.{name}")
        for name in sorted(names, key=lambda name: (name[0] != "p", len(name), name))
    }


def summary(module: ModuleType) -> str:
    return str(module.__doc__).splitlines()[0]


def parse_arguments(available: dict[str, ModuleType]) -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH_ARGS=",
        description=__doc__,
        epilog="\n".join(f"{name}: {summary(module)}" for name, module in available.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measures", nargs="*", type=str.upper, help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--seconds", type=int, default=3, help="of a timed load; default: 3")
    parser.add_argument("--scale", type=float, default=1, help="of the tables; default: 1")
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - available.keys():
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    if arguments.rounds < 1 or arguments.seconds < 1 or arguments.scale < 0.01:
        parser.error("--rounds and --seconds must be at least 1, and --scale at least 0.01")
    options = Options(arguments.rounds, arguments.seconds, arguments.scale)
    return arguments.measures or list(available), options


if __name__ == "__main__":
    main()
