"""Throwaway PostgreSQL servers with streamext, for the tests, the demo and the benchmarks."""

from .cluster import Cluster, ServerFault, capture_settings, decoding_settings, throwaway_cluster
from .copies import standby_of, upgraded
from .database import Connection, Database, value
from .installation import Installation, private_installation

__all__ = [
    "Cluster",
    "Connection",
    "Database",
    "Installation",
    "ServerFault",
    "capture_settings",
    "decoding_settings",
    "private_installation",
    "standby_of",
    "throwaway_cluster",
    "upgraded",
    "value",
]
