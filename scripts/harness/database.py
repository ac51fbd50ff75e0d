"""The ways to talk to one database of a throwaway cluster."""

import subprocess
from dataclasses import dataclass
from typing import Any

import psycopg

from .installation import Installation

SUPERUSER = "postgres"

Connection = psycopg.Connection[tuple[Any, ...]]


@dataclass(frozen=True)
class Database:
    installation: Installation
    socket_dir: str
    port: int
    password: str
    name: str

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a libpq client at this database, as the superuser."""
        return {
            "PGHOST": self.socket_dir,
            "PGPORT": str(self.port),
            "PGUSER": SUPERUSER,
            "PGDATABASE": self.name,
        }

    @property
    def jdbc_url(self) -> str:
        """Includes the user and the password, which loopback connections need."""
        return (
            f"jdbc:postgresql://127.0.0.1:{self.port}/{self.name}"
            f"?user={SUPERUSER}&password={self.password}"
        )

    def connect(self, autocommit: bool = True, **options: Any) -> Connection:
        """Open a psycopg connection, by default as the superuser and in autocommit mode."""
        options.setdefault("user", SUPERUSER)
        return psycopg.connect(
            host=self.socket_dir, port=self.port, dbname=self.name, autocommit=autocommit, **options
        )

    def psql(self, script: str, *options: str) -> str:
        """Feed a script to psql, raising at its first error; by default rows print as a|b."""
        return self.run("psql", "-X", "-vON_ERROR_STOP=1", *(options or ["-qAt"]), stdin=script)

    def pgbench(self, *options: str, script: str = "") -> str:
        """Run pgbench, with the script if there is one, and return its report."""
        return self.run("pgbench", *options, *(["-n", "-f-"] if script else []), stdin=script)

    def run(self, program: str, *options: str, stdin: str = "") -> str:
        """Run one of PostgreSQL's clients and return its output; raise if it fails."""
        done = subprocess.run(
            [self.installation.program(program), *options],
            env=self.environment, input=stdin, capture_output=True, encoding="utf-8",
        )
        if done.returncode != 0:
            raise RuntimeError(f"{program} exited with {done.returncode}:\n{done.stderr}")
        return done.stdout


def value(connection: Connection, query: str, *parameters: Any) -> Any:
    """The only value of a query's only row."""
    ((result,),) = connection.execute(query, parameters or None).fetchall()
    return result
