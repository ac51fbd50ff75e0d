"""A process that keeps a copy of the stream "totals" in a file, and resumes by number.

Usage: consumer.py subscribe|changes FILE HOST PORT DATABASE

Each line of the file is one whole batch, as JSON: its number, and its changes as [delta, k, n,
sum]. The process tries again while it cannot reach the server, and exits at any other error.
"""

import asyncio
import json
import os
import sys
import time

RETRY_SECONDS = 0.02


def read_batches(path):
    """The complete lines of a consumer's file."""
    with open(path) as file:
        return [json.loads(line) for line in file if line.endswith("\n")]


class Journal:
    def __init__(self, path):
        self.file = open(path, "ab+", buffering=0)
        self.file.seek(0)
        os.truncate(path, self.file.read().rfind(b"\n") + 1)
        batches = read_batches(path)
        self.since = batches[-1][0] if batches else None

    def add(self, batch, changes):
        self.file.write(json.dumps([batch, changes]).encode() + b"\n")
        self.since = batch


def is_outage(sqlstate):
    """Connection errors, and the server's own shutdown and start."""
    return sqlstate is None or sqlstate.startswith(("08", "57P"))


def subscribe(journal, host, port, database):
    import psycopg

    while True:
        since = "" if journal.since is None else f"SINCE {journal.since}"
        try:
            with psycopg.connect(
                host=host, port=port, dbname=database, user="postgres", autocommit=True
            ) as conn, conn.cursor().copy(f"SUBSCRIBE totals {since} WITH (progress)") as copy:
                copy.set_types(["int8", "int4", "int4", "int8", "int8"])
                changes = []
                for batch, delta, *row in copy.rows():
                    if delta == 0:
                        journal.add(batch, changes)
                        changes = []
                    else:
                        changes.append([delta, *row])
        except psycopg.OperationalError as error:
            if not is_outage(error.sqlstate):
                raise
        time.sleep(RETRY_SECONDS)


async def poll(journal, conn):
    if journal.since is None:
        async with conn.transaction(isolation="repeatable_read"):
            batch = await conn.fetchval("SELECT streamext.last_batch('totals')")
            journal.add(batch, [[1, *row] for row in await conn.fetch("TABLE totals")])
    while True:
        batches = {}
        async with conn.transaction():
            rows = await conn.fetch(
                "SELECT * FROM streamext.changes(NULL::totals, $1, '1 s')", journal.since)
        for batch, delta, row in rows:
            batches.setdefault(batch, []).append([delta, *row])
        for batch, changes in batches.items():
            journal.add(batch, changes)


async def changes(journal, host, port, database):
    import asyncpg

    # The last is what asyncpg raises if the pooler reports a crash between two statements.
    errors = OSError, asyncpg.InterfaceError, asyncpg.PostgresError, asyncpg.InternalClientError
    while True:
        conn = None
        try:
            conn = await asyncpg.connect(
                host=host, port=port, database=database, user="postgres", statement_cache_size=0)
            await poll(journal, conn)
        except errors as error:
            if not is_outage(getattr(error, "sqlstate", None)):
                raise
        if conn is not None:
            conn.terminate()
        await asyncio.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    way, path, *address = sys.argv[1:]
    if way == "subscribe":
        subscribe(Journal(path), *address)
    else:
        asyncio.run(changes(Journal(path), *address))
