"""What EMIT AFTER WINDOW CLOSE should give, worked out the slow way from the manual's words."""

from collections import namedtuple
from datetime import timedelta

from support import function_models as model

Event = namedtuple("Event", "id k v ts")
Transaction = namedtuple("Transaction", "committed events")

# Each window is (start, end, members). "late" has the events that were in no open window.
Outcome = namedtuple("Outcome", "windows late watermark")


def watermarks(transactions, delay, timeout=None):
    """The watermark that each transaction meets, and then the one that the last leaves."""
    watermark = last_commit = None
    for committed, events in transactions:
        if watermark and timeout and committed - last_commit >= timeout:
            watermark += committed - last_commit
        yield watermark
        times = [min(event.ts, committed) - delay for event in events
                 if event.ts and event.ts <= committed + timedelta(hours=1)]
        watermark = max(times + ([watermark] if watermark else []), default=None)
        last_commit = committed
    yield watermark


def fixed_windows(transactions, step, size, delay, timeout=None):
    *met, last = watermarks(transactions, delay, timeout)
    members, late = {}, []
    for watermark, (_, events) in zip(met, transactions):
        for event in events:
            starts = [start for _, start, *_ in model.hop([event], step, size)
                      if not watermark or start + size > watermark]
            for start in starts:
                members.setdefault((event.k, start), []).append(event)
            if not starts:
                late.append(event)
    windows = [(start, start + size, rows) for (_, start), rows in members.items()]
    return Outcome(windows, late, last)


def sessions(transactions, rule, delay, timeout=None):
    """The rule has the arguments of function_models.sessions(), after the rows."""
    *met, last = watermarks(transactions, delay, timeout)
    accepted, late = {}, []
    for watermark, (_, events) in zip(met, transactions):
        for event in events:
            others = accepted.setdefault(event.k, [])
            if event.ts and (not watermark or is_in_open_session(event, others, rule, watermark)):
                others.append(event)
            else:
                late.append(event)
    windows = [(start, end, members) for events in accepted.values()
               for members, start, end in model.sessions(events, *rule)]
    return Outcome(windows, late, last)


def is_in_open_session(event, others, rule, watermark):
    if event.ts >= watermark:
        return True

    # Without brackets, the events that open and close a session are among its members.
    passed = [other for other in others if other.ts < watermark]
    if any(event.ts < end <= watermark for _, _, end in model.sessions(passed, *rule[:4])):
        return False
    return any(event in members and end > watermark
               for members, _, end in model.sessions([*passed, event], *rule[:4]))
