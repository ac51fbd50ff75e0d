"""A throwaway cluster: its files, its postmaster and its log.

Under root the server runs as "nobody". Its socket lies in a private folder and trusts every role;
its loopback port, there for JDBC, asks for a random password.
"""

import os
import pwd
import re
import secrets
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .database import SUPERUSER, Database
from .installation import Installation

Settings = Mapping[str, object]

DEFAULT_SETTINGS: Settings = {
    "shared_preload_libraries": "streamext",
    "max_prepared_transactions": 10,
    "fsync": "off",
    "timezone": "UTC",
    "log_line_prefix": "%m [%p] %b %d: ",
}

# Under these, a stream that names no kind of capture gets logical capture, also in a transaction.
LOGICAL_BY_DEFAULT: Settings = {"streamext.default_capture": "logical", "streamext.keep_slot": "on"}

# Gives each new table the replica identity that logical capture needs.
FULL_IDENTITY_BY_DEFAULT = """
CREATE SCHEMA harness;
CREATE FUNCTION harness.set_identity() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
DECLARE
    created regclass;
BEGIN
    FOR created IN
        SELECT c.oid FROM pg_event_trigger_ddl_commands() d JOIN pg_class c ON c.oid = d.objid
        WHERE d.classid = 'pg_class'::regclass AND c.relkind = 'r' AND c.relpersistence = 'p'
            AND NOT d.in_extension
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', created);
    END LOOP;
END $$;
CREATE EVENT TRIGGER set_identity ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')
EXECUTE FUNCTION harness.set_identity();
"""

CREATE_SLOT = """
CREATE TABLE harness.first ();
CREATE STREAM harness.second AS SELECT count(*) FROM STREAMING harness.first;
DROP TABLE harness.second, harness.first;
ALTER SEQUENCE streamext_internal.next_id RESTART;
"""

STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
PATIENCE_SECONDS = 120

# Crashes and failed assertions, and leaks, which in a background worker only the log shows.
FAULT = re.compile(
    r"TRAP: |PANIC: |was terminated by signal|exited with exit code (?![01]$)"
    r"|WARNING: .*(\bleak|was not closed|still active|problem in alloc set|non-empty SPI stack)"
)


class ServerFault(Exception):
    """The server crashed, failed an assertion, leaked, or did not start or stop."""


class Cluster:
    def __init__(self, installation: Installation, folder: Path, name: str) -> None:
        self.installation = installation
        self.folder = folder
        self.data_dir = folder / "data"
        self.log_path = installation.build_dir / "log" / f"{name}.log"
        self.port = _free_port()
        self._password = secrets.token_hex(16)
        self._settings = dict(DEFAULT_SETTINGS)
        self._postmaster: subprocess.Popen[bytes] | None = None
        self._killed: list[int] = []
        self._log_checked = 0

    @property
    def is_logical_by_default(self) -> bool:
        return self._settings.get("streamext.default_capture") == "logical"

    def init(self, *options: str) -> None:
        self.log_path.parent.mkdir(exist_ok=True)
        self.log_path.write_text("")
        password_file = self.folder / "password"
        password_file.write_text(self._password)
        if os.geteuid() == 0:
            for path in (self.folder, password_file):
                os.chown(path, _server_account()["user"], -1)
        initdb = self._spawn(
            "initdb", "--no-sync", "--no-instructions", "--encoding=UTF8", "--locale=C",
            f"--username={SUPERUSER}", f"--pwfile={password_file}",
            "--auth-local=trust", "--auth-host=scram-sha-256", *options,
        )
        if initdb.wait() != 0:
            raise ServerFault(f"initdb failed:\n{self.log()}")

    def start(self, settings: Settings | None = None) -> None:
        """Start and wait for connections. The settings add to those of earlier starts."""
        self._settings.update(settings or {})
        self._postmaster = self._spawn(
            "postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", str(self.folder),
            *(f"--{name}={setting}" for name, setting in self._settings.items()),
        )
        self._wait_until(self._is_ready)

    def stop(self, mode: str = "fast") -> None:
        """Shut down in "fast" or "immediate" mode, if running."""
        if self._postmaster is None:
            return
        self._postmaster.send_signal(STOP_SIGNALS[mode])
        try:
            self._postmaster.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise ServerFault(f"a {mode} shutdown hangs; see {self.log_path}") from None
        self._postmaster = None

    def restart(self, mode: str = "fast", settings: Settings | None = None) -> None:
        self.stop(mode)
        self.start(settings)

    def kill_backend(self, pid: int) -> None:
        """Crash one server process on purpose, which is no fault, and wait for recovery."""
        self._killed.append(pid)
        os.kill(pid, signal.SIGKILL)
        self._wait_until(lambda: f"(PID {pid})" in self.log() and self._is_ready())

    def database(self, name: str = "postgres") -> Database:
        return Database(self.installation, str(self.folder), self.port, self._password, name)

    def create_database(self, name: str, extension: bool = True) -> Database:
        self.database().psql(f'CREATE DATABASE "{name}"')
        database = self.database(name)
        if extension:
            database.psql("CREATE EXTENSION streamext")
            if self.is_logical_by_default:
                database.psql(CREATE_SLOT)
        return database

    def drop_database(self, name: str) -> None:
        """FORCE does not get past an active slot, such as one whose session is still ending."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                self.database().psql(f'DROP DATABASE "{name}" WITH (FORCE)')
                return
            except RuntimeError as error:
                if "active logical replication" not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.05)

    def run(self, program: str, *options: str) -> None:
        """Run one of PostgreSQL's programs as the server's account, in the cluster's folder."""
        done = subprocess.run(
            [self.installation.program(program), *options], cwd=self.folder,
            capture_output=True, text=True, **_server_account(),
        )
        if done.returncode != 0:
            logs = re.findall(r'last few lines of "(.*)"', done.stdout)
            tails = "".join((self.folder / log).read_text()[-2000:] for log in logs)
            raise RuntimeError(f"{program} failed:\n{done.stdout[-1000:]}{done.stderr}{tails}")

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def check_log(self) -> None:
        """Raise if the server has logged a fault since the last check."""
        log = self.log()
        unread, self._log_checked = log[self._log_checked:], len(log)
        faults = [
            line for line in unread.splitlines()
            if FAULT.search(line) and not any(f"(PID {pid})" in line for pid in self._killed)
        ]
        if faults:
            raise ServerFault("\n".join([f"faults in {self.log_path}:", *faults[:10]]))

    def _wait_until(self, started: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not started():
            gone = self._postmaster is None or self._postmaster.poll() is not None
            if gone or time.monotonic() > deadline:
                raise ServerFault(f"the server did not start:\n{self.log()[-2000:]}")
            time.sleep(0.05)

    def _is_ready(self) -> bool:
        probe = [self.installation.program("pg_isready"), "--quiet"]
        return subprocess.run(probe, env=self.database().environment).returncode == 0

    def _spawn(self, program: str, *options: str) -> "subprocess.Popen[bytes]":
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                [self.installation.program(program), "-D", str(self.data_dir), *options],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder,
                env={**os.environ, "LC_ALL": "C"}, start_new_session=True, **_server_account(),
            )


def decoding_settings(installation: Installation) -> Settings:
    """What a server needs for logical capture. Only some have a list of approved plugins."""
    known = subprocess.check_output([installation.program("postgres"), "--describe-config"])
    approval = {"output_plugin_libraries": "pgoutput, streamext"}
    return {"wal_level": "logical", **(approval if b"output_plugin_libraries" in known else {})}


def capture_settings(installation: Installation, kind: str) -> Settings:
    """The settings of a server that allows both kinds of capture, and defaults to this one."""
    return {**decoding_settings(installation), **(LOGICAL_BY_DEFAULT if kind == "logical" else {})}


@contextmanager
def throwaway_cluster(
    installation: Installation, name: str, settings: Settings | None = None
) -> Iterator[Cluster]:
    """A running cluster. On exit only its log, log/<name>.log, stays; a fault in it raises."""
    with tempfile.TemporaryDirectory(prefix="streamext-cluster-") as folder:
        cluster = Cluster(installation, Path(folder), name)
        try:
            cluster.init()
            cluster.start(settings)
            if cluster.is_logical_by_default:
                cluster.database("template1").psql(FULL_IDENTITY_BY_DEFAULT)
            yield cluster
            cluster.stop()
        finally:
            cluster.stop("immediate")
            cluster.check_log()


def _server_account() -> dict[str, Any]:
    """Popen's arguments for giving up root, as which PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
