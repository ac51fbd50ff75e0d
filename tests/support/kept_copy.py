"""A client's copy of a stream that keeps its changes."""

from collections import Counter

from harness import value


class KeptCopy:
    """Starts from the stream's present rows, and follows streamext.changes() when asked to."""

    def __init__(self, connection, stream):
        self.stream = stream
        self.batch, lines = connection.execute(
            f"SELECT streamext.last_batch(%s), ARRAY(SELECT s::text FROM {stream} s)", [stream]
        ).fetchone()
        self.rows = Counter(lines)

    def follow(self, connection):
        """Apply the batches since the last call, and check the outcome against the stream."""
        query = f"""SELECT batch, _tp_delta, data::text
            FROM streamext.changes(NULL::{self.stream}, %s)"""
        for batch, delta, line in connection.execute(query, [self.batch]).fetchall():
            assert batch >= self.batch
            self.batch = batch
            self.rows[line] += delta
            assert self.rows[line] >= 0
        assert self.batch == value(connection, "SELECT streamext.last_batch(%s)", self.stream)
        assert +self.rows == KeptCopy(connection, self.stream).rows
