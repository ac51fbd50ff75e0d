"""The files of monitoring/, with Prometheus's SQL exporter and promtool."""

import re
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.waiting import sync, wait_for, wait_until

MONITORING = Path(__file__).parents[2] / "monitoring"


@contextmanager
def exporter(db, folder):
    """Runs the exporter on loopback as a member of pg_monitor, and gives its address."""
    config = (MONITORING / "sql_exporter.yml").read_text()
    url = f"postgres://monitor@/{db.name}?host={db.socket_dir}&port={db.port}&sslmode=disable"
    config = re.sub(r"postgres://\S+", url, config).replace("interval: 15s", "interval: 200ms")
    (folder / "config.yml").write_text(config)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    command = [shutil.which("prometheus-sql-exporter") or "prometheus-sql-exporter",
               "-config.file", folder / "config.yml", "-web.listen-address", address]
    with subprocess.Popen(command, env={"LOGLEVEL": "WARN"}) as process:
        try:
            yield address
        finally:
            process.kill()


def scrape(address):
    """The samples that the exporter serves, as (name, labels, value); none until it listens."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{address}/metrics") as response:
            text = response.read().decode()
    except OSError:
        return []
    return [(name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(number))
            for name, labels, number in re.findall(r"^(sql_\w+)\{(.*)\} (\S+)$", text, re.M)]


def select(samples, name, **wanted):
    """The values of a metric's samples that have these labels, by stream."""
    return {labels.get("stream"): number for metric, labels, number in samples
            if metric == name and wanted.items() <= labels.items()}


def test_exporter_serves_all_that_the_alerts_use(roles, db, conn, tmp_path):
    conn.execute("""
        CREATE TABLE t (v int);
        CREATE STREAM good AS SELECT v, count(*) FROM STREAMING t GROUP BY v;
        CREATE STREAM bad AS SELECT 1 / v AS ratio FROM STREAMING t;
        CREATE STREAM resting AS SELECT v FROM STREAMING t;
        ALTER STREAM resting PAUSE;
    """)
    conn.execute("INSERT INTO t VALUES (0), (1), (1)")
    sync(conn, "good")
    wait_for(conn, "SELECT state = 'failing' FROM streamext.streams WHERE stream::text = 'bad'")

    with exporter(db, tmp_path) as address:
        wait_until(lambda: select(scrape(address), "sql_streamext_stream"), "metrics are served")
        samples = scrape(address)

        assert select(samples, "sql_streamext_state", state="running") == {
            "good": 1, "bad": 0, "resting": 0}
        assert select(samples, "sql_streamext_state", state="paused")["resting"] == 1
        assert select(samples, "sql_streamext_error", sqlstate="22012") == {"bad": 1}
        assert select(samples, "sql_streamext_stream", col="rows_in_total") == {
            "good": 3, "bad": 0, "resting": 0}
        assert select(samples, "sql_streamext_stream", col="lag_seconds")["resting"] > 0
        assert 0 < select(samples, "sql_streamext_stream", col="pending_ratio")["resting"] < 0.5
        assert {number for name, _, number in samples if name.endswith("_failed")} == {0}

        selectors = re.findall(r"\b(sql_\w+)(?:\{(.*?)\})? [=>]",
                               (MONITORING / "alerts.yml").read_text())
        assert len(selectors) == 8
        for name, matchers in selectors:
            labels = dict(re.findall(r'(\w+)="([^"]*)"', matchers))
            assert select(samples, name, **labels), (name, labels)

        conn.execute("DELETE FROM t WHERE v = 0")
        wait_until(lambda: not select(scrape(address), "sql_streamext_error"), "the error is gone")


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_alerts_fire_when_they_should():
    subprocess.run(["promtool", "check", "rules", MONITORING / "alerts.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", Path(__file__).with_name("alert_cases.yml")],
                   check=True)
