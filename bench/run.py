"""What a measure is given: a server, the options, and the order of turns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from harness import Cluster, Database, Installation, decoding_settings, throwaway_cluster

T = TypeVar("T")

CAPTURES = ["trigger", "logical"]

# max_wal_size keeps checkpoints out of the timed parts.
SETTINGS = {"fsync": "on", "shared_buffers": "2GB", "max_wal_size": "4GB"}


@dataclass(frozen=True)
class Options:
    rounds: int
    seconds: int
    scale: float
    captures: Sequence[str]
    timeout: int  # seconds, for a statement of a case that may hit a cliff

    def __str__(self) -> str:
        capture = f" --capture {self.captures[0]}" if len(self.captures) == 1 else ""
        return f"--rounds {self.rounds} --seconds {self.seconds} --scale {self.scale:g}{capture}"


@dataclass(frozen=True)
class Run:
    cluster: Cluster
    options: Options

    def allow_captures(self) -> None:
        """For logical capture, restart with the wal_level under which all contenders then run."""
        if "logical" in self.options.captures:
            self.cluster.restart(settings=decoding_settings(self.cluster.installation))

    def has_extension(self, name: str) -> bool:
        available = f"SELECT 1 FROM pg_available_extensions WHERE name = '{name}'"
        return bool(self.cluster.database().psql(available))

    def turns(self, contenders: Sequence[T]) -> Iterator[T]:
        """Each contender once a round; the first place rotates."""
        for round_number in range(self.options.rounds):
            first = round_number % len(contenders)
            yield from [*contenders[first:], *contenders[:first]]

    def take_turns(
        self, contenders: Sequence[T], turn: Callable[[T], float]
    ) -> dict[T, list[float]]:
        """What each contender's turn gave, in each round."""
        results: dict[T, list[float]] = {contender: [] for contender in contenders}
        for contender in self.turns(contenders):
            results[contender].append(turn(contender))
        return results

    @contextmanager
    def copy_of(self, template: Database) -> Iterator[Database]:
        """A database for one turn, so that every turn starts from the same rows."""
        self.cluster.database().psql(f"CREATE DATABASE turn TEMPLATE {template.name}")
        yield self.cluster.database("turn")
        self.cluster.drop_database("turn")


def bench_cluster(
    installation: Installation, name: str, preload: str = "streamext",
    further: Mapping[str, object] | None = None,
) -> AbstractContextManager[Cluster]:
    settings: dict[str, object] = {**SETTINGS, "shared_preload_libraries": preload}
    return throwaway_cluster(installation, name, {**settings, **(further or {})})
