"""Ways to wait for a condition, a worker or a stream."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness import value

PATIENCE_SECONDS = 60


def wait_until(condition, what):
    """Poll until the condition gives a true value, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.01)
    return result


def wait_for(connection, query, *parameters):
    """Poll until the query's value is true, and return it. Unlike sync() this wakes no worker."""
    return wait_until(lambda: value(connection, query, *parameters), query)


def sync(connection, stream=None):
    connection.execute("SELECT streamext.sync(%s::regclass)", [stream])


@contextmanager
def server_setting(connection, name, setting):
    """Change a setting of the whole server for a while."""
    before = value(connection, "SELECT current_setting(%s)", name)
    connection.execute(f"ALTER SYSTEM SET {name} = '{setting}'")
    connection.execute("SELECT pg_reload_conf()")
    wait_for(connection, "SELECT current_setting(%s) = %s", name, setting)
    try:
        yield
    finally:
        if not connection.broken:
            connection.execute(f"ALTER SYSTEM RESET {name}")
            connection.execute("SELECT pg_reload_conf()")
            wait_for(connection, "SELECT current_setting(%s) = %s", name, before)


def worker_at(connection, wait_point):
    """The process ID of this database's worker, once it has stopped at the wait point."""
    return wait_for(
        connection,
        "SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'streamext worker'"
        " AND datname = current_database() AND query = %s",
        f"waiting at {wait_point}",
    )


def wait_until_blocked(conn, pid):
    """Waits until another session blocks a process. A worker's locks pass by themselves."""
    wait_for(conn, """
        SELECT count(*) > 0 FROM pg_stat_activity
        WHERE pid = ANY (pg_blocking_pids(%s)) AND backend_type = 'client backend'""", pid)


@contextmanager
def blocked(db, conn, statement):
    """Runs a statement until a session blocks it, and gives its process ID and its future."""
    with ThreadPoolExecutor(1) as pool, db.connect() as other:
        pid = other.info.backend_pid
        future = pool.submit(other.execute, statement)
        try:
            wait_until_blocked(conn, pid)
            yield pid, future
        finally:
            if not future.done():
                conn.execute("SELECT pg_terminate_backend(%s)", [pid])
            future.exception()
