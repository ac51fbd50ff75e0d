"""Clients that resume by number miss and repeat nothing, while they and the server are killed.

One uses SUBSCRIBE with psycopg, and the other changes() with asyncpg, through pgbouncer in
transaction mode. CLIENT_KILLS and SERVER_KILLS say how often each client and the server are killed.
"""

import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import psycopg

from harness import value
from support import consumer
from support.waiting import sync, wait_until

CLIENT_KILLS = int(os.environ.get("CLIENT_KILLS", "3"))
SERVER_KILLS = int(os.environ.get("SERVER_KILLS", "2"))

# Only a synchronous commit then gets a batch out of the WAL buffers before a crash.
SLOW_WAL_WRITER = {"wal_writer_delay": "10s", "wal_writer_flush_after": "1GB"}

SCHEMA = """
CREATE TABLE t (id int PRIMARY KEY, k int, v int);
INSERT INTO t SELECT i, i % 20, i FROM generate_series(1, 200) i;
CREATE STREAM totals AS (SELECT k, count(*), sum(v) FROM STREAMING t GROUP BY k)
WITH (keep_changes = '1 day');
"""

POOLER = """
[databases]
kept = host={folder} port={port} user=postgres
[pgbouncer]
unix_socket_dir = {sockets}
listen_port = {port}
auth_type = any
pool_mode = transaction
server_login_retry = 0
"""


class Client:
    """A consumer's process, and the file that outlives it."""

    def __init__(self, way, folder, host, port):
        self.path = folder / f"{way}.json"
        self.path.touch()
        self.command = [sys.executable, consumer.__file__, way, self.path, host, str(port), "kept"]
        self.process = subprocess.Popen(self.command)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def kill_and_restart(self):
        assert self.process.poll() is None, "the client has failed"
        self.stop()
        self.process = subprocess.Popen(self.command)

    def last_batch(self):
        assert self.process.poll() is None, "the client has failed"
        batches = consumer.read_batches(self.path)
        return batches[-1][0] if batches else -1

    def wait_for(self, batch):
        wait_until(lambda: self.last_batch() >= batch, f"{self.path.name} has batch {batch}")

    def rows(self):
        """Its copy, after checking that each batch came once, and removed only rows that it had."""
        batches = consumer.read_batches(self.path)
        assert [batch for batch, _ in batches] == list(range(batches[0][0], batches[-1][0] + 1))
        rows = Counter()
        for _, changes in batches:
            for delta, *row in changes:
                rows[tuple(row)] += delta
                assert rows[tuple(row)] in (0, 1)
        return +rows


@contextmanager
def pooler(cluster):
    """A pgbouncer in front of the cluster. It listens only in the folder that this gives."""
    sockets = cluster.folder / "pooler"
    sockets.mkdir()
    sockets.chmod(0o777)
    settings = sockets / "pgbouncer.ini"
    settings.write_text(POOLER.format(folder=cluster.folder, port=cluster.port, sockets=sockets))
    settings.chmod(0o644)
    account = ["--user=nobody"] if os.geteuid() == 0 else []
    with subprocess.Popen(["/usr/sbin/pgbouncer", "--quiet", *account, settings]) as process:
        try:
            yield sockets
        finally:
            process.kill()


@contextmanager
def load(db, seed):
    """Writes in the background, through crashes. Its own commits flush no WAL."""
    done = threading.Event()
    draw = random.Random(seed).randrange

    def write():
        while not done.wait(0.02):
            try:
                with db.connect(options="-c synchronous_commit=off") as conn:
                    while not done.wait(0.002):
                        conn.execute("UPDATE t SET k = %s, v = v + 1 WHERE id = %s",
                                     [draw(25), 1 + draw(200)])
            except psycopg.OperationalError:
                pass

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


def test_clients_resume(private_cluster, tmp_path, seed):
    private_cluster.restart(settings=SLOW_WAL_WRITER)
    db = private_cluster.create_database("kept")
    db.psql(SCHEMA)
    chance = random.Random(seed)
    kills = ["client"] * CLIENT_KILLS + ["server"] * SERVER_KILLS
    chance.shuffle(kills)

    with pooler(private_cluster) as sockets, ExitStack() as stack:
        clients = []
        for way, host in [("subscribe", private_cluster.folder), ("changes", sockets)]:
            clients.append(Client(way, tmp_path, host, db.port))
            stack.callback(clients[-1].stop)

        with load(db, seed):
            for victim in kills:
                for client in clients:
                    client.wait_for(client.last_batch() + 2)
                time.sleep(chance.random() / 20)
                if victim == "client":
                    for client in clients:
                        client.kill_and_restart()
                    continue
                seen = max(client.last_batch() for client in clients)
                private_cluster.restart("immediate")
                with db.connect() as conn:
                    assert value(conn, "SELECT streamext.last_batch('totals')") >= seen

        with db.connect() as conn:
            sync(conn)
            expected = Counter(conn.execute("SELECT k, count(*), sum(v) FROM t GROUP BY k"))
            assert Counter(conn.execute("TABLE totals")) == expected
            for client in clients:
                client.wait_for(value(conn, "SELECT streamext.last_batch('totals')"))
                assert client.rows() == expected
