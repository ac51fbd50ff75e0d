"""What the streaming functions give, worked out row by row from their documented meaning."""

from collections import Counter, defaultdict, namedtuple
from datetime import datetime, timedelta, timezone

Row = namedtuple("Row", "id k v ts")
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
SECOND = timedelta(seconds=1)
MICROSECOND = timedelta(microseconds=1)


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.items()


def total(values):
    present = [value for value in values if value is not None]
    return sum(present) if present else None


def hop(rows, step, size):
    """(row, start, end) for each window of each row."""
    for row in rows:
        if row.ts is None:
            continue
        start = row.ts - (row.ts - EPOCH) % step
        while start + size > row.ts:
            yield row, start, start + size
            start -= step


def sessions(rows, idle, longest, opens=None, closes=None, brackets="[]"):
    """(members, start, end) for each session of one partition that has members."""
    opens = opens or (lambda row: True)
    closes = closes or (lambda row: False)
    found = []
    members = opened = last = None

    def close(end):
        nonlocal opened
        if members:
            found.append((members, members[0].ts, end))
        opened = None

    timed = [row for row in rows if row.ts is not None]
    for row in sorted(timed, key=lambda row: (row.ts, not opens(row), closes(row))):
        if opened is not None and row.ts >= min(last + idle, opened + longest):
            close(min(last + idle, opened + longest))
        if opened is None:
            if opens(row):
                opened = last = row.ts
                members = [row] if brackets[0] == "[" else []
        elif not closes(row):
            members.append(row)
            last = row.ts
        elif brackets[1] == "]":
            members.append(row)
            close(row.ts + MICROSECOND)
        else:
            close(row.ts)
    if opened is not None:
        close(min(last + idle, opened + longest))
    return found


def dedup(events, key, limit=0, ttl=None, arrived=None):
    remembered = {}
    for row in events:
        if ttl is not None:
            remembered = {k: at for k, at in remembered.items() if arrived[row.id] < at + ttl}
        if key(row) in remembered:
            continue
        remembered[key(row)] = arrived and arrived[row.id]
        if limit and len(remembered) > limit:
            del remembered[next(iter(remembered))]
        yield row


def with_history(events, key=lambda row: None):
    """(row, the earlier rows of its key, nearest first) for each event."""
    history = defaultdict(list)
    for row in events:
        yield row, history[key(row)][::-1]
        history[key(row)].append(row)


def lag(earlier, offset, default=None):
    return earlier[offset - 1].v if offset <= len(earlier) else default


def known(values):
    """The first and last value that is not NULL."""
    present = [value for value in values if value is not None] or [None]
    return present[0], present[-1]


def ledger(events, version=None):
    """(row, sign) for each entry of the changelog by k."""
    last = {}
    for row in events:
        old = last.get(row.k)
        if old is not None and version is not None and version(row) < version(old):
            continue
        if old is not None:
            yield old, -1
        yield row, 1
        last[row.k] = row


def remaining(entries):
    """The rows that a ledger leaves."""
    counts = Counter()
    for row, sign in entries:
        counts[row] += sign
    return list(counts.elements())


def nearest(left, rights, distance):
    """The last of the key's rows at the least distance, which is None for those that fail."""
    candidates = [
        right for right in reversed(rights)
        if left.k is not None and right.k == left.k and distance(left, right) is not None
    ]
    return min(candidates, key=lambda right: distance(left, right), default=None)


def asof(arrivals, distance, wait=None):
    """(left, right or None), given (table, row) in the order of arrival."""
    rights, held = [], []
    for table, row in arrivals:
        (held if table == "ev" else rights).append(row)
        greatest = max((right.ts for right in rights if right.ts is not None), default=None)
        for left in list(held):
            if wait is None or None not in (greatest, left.ts) and greatest > left.ts + wait:
                held.remove(left)
                yield left, nearest(left, rights, distance)


def asof_with_silence(arrivals, arrived, time, offset, silence):
    """(left, the key's last right row or None, why it was released) under lag_behind()."""
    rights, held = [], []

    def release(reason, is_due):
        for left in [left for left in held if is_due(left)]:
            held.remove(left)
            yield left, nearest(left, rights, lambda a, b: 0), reason

    for table, row in arrivals:
        yield from release("silence", lambda left: silence <= arrived[row.id] - max(
            arrived[other.id] for other in [left, *rights]))
        (held if table == "ev" else rights).append(row)
        yield from release("overtaken", lambda left: time(left) is not None and any(
            time(right) > time(left) + offset for right in rights if time(right) is not None))
    yield from release("end", lambda left: True)


def versioned(results, unit):
    """The last of these results, each row with the version that last changed its unit."""
    held, versions, version = set(), {}, 0
    for result in map(set, results):
        if result != held:
            versions |= {unit(row): version for row in result ^ held}
            held, version = result, version + 1
    return [(versions[unit(row)], *row) for row in held]
