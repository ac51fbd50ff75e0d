"""Runs pgbench and reads its report."""

import re
from dataclasses import dataclass

from harness import Database


@dataclass(frozen=True)
class Report:
    transactions: int
    tps: float


def pgbench(database: Database, *options: str, script: str = "") -> Report:
    text = database.pgbench(*options, script=script)
    (transactions,) = re.findall(r"transactions actually processed: (\d+)", text)
    (tps,) = re.findall(r"tps = ([\d.]+)", text)
    return Report(int(transactions), float(tps))
