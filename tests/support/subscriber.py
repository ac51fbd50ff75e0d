"""A client of SUBSCRIBE."""

import select
from collections import Counter

import psycopg
from psycopg import errors

from support.waiting import PATIENCE_SECONDS


class Subscriber:
    """A connection that follows a SUBSCRIBE. Rows are tuples of strings, as COPY writes them."""

    def __init__(self, db, statement, **options):
        self.connection = db.connect(**options)
        self.pid = self.connection.info.backend_pid
        self.pgconn = self.connection.pgconn
        self.pgconn.send_query(statement.encode())
        self.started = False
        self.rows = Counter()
        self.batch = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def start(self):
        """Wait until the present rows have been read by the server."""
        if not self.started:
            self._raise_unless_copying()
        self.started = True
        return self

    def take(self, count):
        """The next lines, each split into its batch, _tp_delta and columns."""
        self.start()
        return [self._next() for _ in range(count)]

    def follow_until(self, expected):
        """Apply changes until they add up to these rows."""
        expected = Counter(tuple("\\N" if v is None else str(v) for v in row) for row in expected)
        while +self.rows != expected:
            ((batch, delta, *row),) = self.take(1)
            assert int(batch) in (self.batch, self.batch + 1)
            self.batch = int(batch)
            self.rows[tuple(row)] += int(delta)
            assert self.rows[tuple(row)] >= 0

    def read_to_error(self):
        while True:
            self.take(1)

    def _next(self):
        while (size_and_line := self.pgconn.get_copy_data(1))[0] == 0:
            self._receive()
        if size_and_line[0] < 0:
            self._raise_unless_copying()
        encoding = self.connection.info.encoding
        return tuple(bytes(size_and_line[1]).decode(encoding).removesuffix("\n").split("\t"))

    def _raise_unless_copying(self):
        while self.pgconn.is_busy():
            self._receive()
        result = self.pgconn.get_result()
        if result.status != psycopg.pq.ExecStatus.COPY_OUT:
            while self.pgconn.get_result():
                pass
            raise errors.error_from_result(result)

    def _receive(self):
        assert select.select([self.pgconn.socket], [], [], PATIENCE_SECONDS)[0], "nothing came"
        self.pgconn.consume_input()
