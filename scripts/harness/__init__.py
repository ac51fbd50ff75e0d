"""Throwaway PostgreSQL servers with streamext, for the tests, the demo and the benchmarks."""

from .cluster import Cluster, ServerFault, capture_settings, decoding_settings, throwaway_cluster
from .copies import standby_of, upgraded
from .database import Connection, Database, value
from .installation import Installation, private_installation
from .releases import has_history, released_installation

__all__ = [
    "Cluster",
    "Connection",
    "Database",
    "Installation",
    "ServerFault",
    "capture_settings",
    "decoding_settings",
    "has_history",
    "private_installation",
    "released_installation",
    "standby_of",
    "throwaway_cluster",
    "upgraded",
    "value",
]
