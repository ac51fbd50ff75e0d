"""A throwaway Citus cluster, whose nodes reach each other on loopback with a random password."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .cluster import Cluster, Settings, decoding_settings, throwaway_cluster
from .database import SUPERUSER, Database
from .installation import Installation

LOOPBACK = "127.0.0.1"

SETTINGS: Settings = {
    "shared_preload_libraries": "citus,streamext",
    "max_prepared_transactions": 50,
    "max_worker_processes": 16,
    "citus.node_conninfo": "sslmode=disable",
    "citus.local_hostname": LOOPBACK,
}


@dataclass(frozen=True)
class CitusCluster:
    """Citus and streamext are in the database "postgres"."""

    coordinator: Cluster
    workers: list[Cluster]
    password: str

    @property
    def nodes(self) -> list[Cluster]:
        return [self.coordinator, *self.workers]

    def database(self) -> Database:
        return self.coordinator.database()

    def create_role(self, name: str) -> None:
        """An ordinary role that can connect from node to node."""
        self.database().psql(f"CREATE ROLE {name} LOGIN PASSWORD '{self.password}'")
        for node in self.nodes:
            node.database().psql(_credentials(name, self.password))


@contextmanager
def citus_cluster(
    installation: Installation, name: str, workers: int, settings: Settings | None = None
) -> Iterator[CitusCluster]:
    password = secrets.token_hex(16)
    all_settings = {**SETTINGS, **decoding_settings(installation), **(settings or {})}
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(throwaway_cluster(installation, f"{name}_{number}", all_settings))
            for number in range(1 + workers)
        ]
        for node in nodes:
            node.database().psql(f"""
                ALTER ROLE {SUPERUSER} PASSWORD '{password}';
                CREATE EXTENSION citus;
                {_credentials(SUPERUSER, password)}""")
        cluster = CitusCluster(nodes[0], nodes[1:], password)
        cluster.database().psql("".join([
            f"SELECT citus_set_coordinator_host('{LOOPBACK}', {nodes[0].port});",
            *(f"SELECT citus_add_node('{LOOPBACK}', {node.port});" for node in cluster.workers),
            "CREATE EXTENSION streamext;",
        ]))
        yield cluster


def _credentials(role: str, password: str) -> str:
    return f"INSERT INTO pg_dist_authinfo VALUES (0, '{role}', 'password={password}');"
