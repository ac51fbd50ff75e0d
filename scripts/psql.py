"""Opens psql on a throwaway server that has the extension; both go when psql ends."""

import os
import signal
import subprocess
import sys

from harness import private_installation, throwaway_cluster


def main() -> int:
    with private_installation() as installation, throwaway_cluster(installation, "psql") as cluster:
        database = cluster.create_database("scratch")
        print(f"Server log: {cluster.log_path}")
        # Ctrl-C is for psql, to cancel a query.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(
            [installation.program("psql")], env={**os.environ, **database.environment}
        )


if __name__ == "__main__":
    sys.exit(main())
