"""Restoring what pg_dump wrote."""

import subprocess


def load(db, script):
    """Restore a plain dump past its errors, and return those and its warnings."""
    return subprocess.run(
        [db.installation.program("psql"), "-Xq"], env=db.environment, input=script, text=True,
        capture_output=True, check=True,
    ).stderr
