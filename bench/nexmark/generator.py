"""Nexmark's three tables, and the SQL that generates their rows.

Events are numbered from 0, and each is a function of its number and the seed, so any range of them
can be made on its own, in the server. Of every 50, the first is a person, the next 3 are auctions
and the other 46 are bids. Half the bids go to a hot auction and three quarters come from a hot
bidder; which ones are hot moves on with every 100 auctions or people.
"""

from dataclasses import dataclass

from harness import Connection

EVENTS_PER_SECOND = 10_000  # of event time
FIRST_TIME = "2024-03-04 07:59:00+00"

ROUND, AUCTIONS_PER_ROUND = 50, 3
FIRST_ID = 1000
HOT_STEP = 100
ACTIVE_PEOPLE, OPEN_AUCTIONS = 1000, 100
LEAD = 10  # A reference may be to a person or an auction that is up to this many in the future.
CHANNELS = 10_000

TABLES = {
    "person": "id bigint PRIMARY KEY, name text, email_address text, credit_card text, city text, "
              "state text, date_time timestamptz, extra text",
    "auction": "id bigint PRIMARY KEY, item_name text, description text, initial_bid bigint, "
               "reserve bigint, date_time timestamptz, expires timestamptz, seller bigint, "
               "category bigint, extra text",
    "bid": "auction bigint, bidder bigint, price bigint, channel text, url text, "
           "date_time timestamptz, extra text",
}

STATES = ["AZ", "CA", "ID", "OR", "WA", "WY"]
CITIES = ["Tucson", "Fresno", "Oakland", "Nampa", "Eugene", "Salem", "Tacoma", "Spokane", "Casper"]
GIVEN_NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivo", "June", "Kai"]
SURNAMES = ["Adler", "Brook", "Chen", "Diaz", "Ekman", "Faure", "Grant", "Haas", "Ito"]
HOT_CHANNELS = ["Google", "Facebook", "Baidu", "Apple"]


def create_tables(connection: Connection) -> None:
    """Create person, auction and bid, empty."""
    for name, columns in TABLES.items():
        connection.execute(f"CREATE TABLE {name} ({columns})")


@dataclass(frozen=True)
class Generator:
    """Each query yields the rows among a range of events, in order, with its table's columns."""

    seed: int = 1

    def insert(self, events: range) -> str:
        """Statements that add these events to the three tables."""
        return (
            f"INSERT INTO person {self.people(events)}; "
            f"INSERT INTO auction {self.auctions(events)}; "
            f"INSERT INTO bid {self.bids(events)}"
        )

    def people(self, events: range) -> str:
        """About 200 bytes each."""
        return f"""
            SELECT {FIRST_ID} + n / {ROUND} AS id,
                {self._choice(1, GIVEN_NAMES)} || ' ' || {self._choice(2, SURNAMES)} AS name,
                {self._text(3, 7)} || '@' || {self._text(4, 5)} || '.com' AS email_address,
                to_char({self._below(5, 10 ** 16)}, 'FM0000 0000 0000 0000') AS credit_card,
                {self._choice(6, CITIES)} AS city,
                {self._choice(7, STATES)} AS state,
                {_time_of("n")} AS date_time,
                {self._text(8, 135)} AS extra
            FROM {_numbers(events)} WHERE n % {ROUND} = 0"""

    def auctions(self, events: range) -> str:
        """About 500 bytes each. One stays open while OPEN_AUCTIONS more start, on average."""
        mean_life = OPEN_AUCTIONS * ROUND // AUCTIONS_PER_ROUND
        return f"""
            SELECT {FIRST_ID} + n / {ROUND} * {AUCTIONS_PER_ROUND} + n % {ROUND} - 1 AS id,
                {self._text(1, 12)} AS item_name,
                {self._text(2, 50)} AS description,
                {self._price(3)} AS initial_bid,
                {self._price(3)} + {self._price(4)} AS reserve,
                {_time_of("n")} AS date_time,
                {_time_of(f"n + 10 + {self._below(5, 2 * mean_life)}")} AS expires,
                {self._person(6, hot_offset=0)} AS seller,
                10 + {self._below(8, 5)} AS category,
                {self._text(9, 390)} AS extra
            FROM {_numbers(events)} WHERE n % {ROUND} BETWEEN 1 AND {AUCTIONS_PER_ROUND}"""

    def bids(self, events: range, extra: bool = True) -> str:
        """About 100 bytes each, besides the channel and its URL. Half use a hot channel."""
        last = f"(n / {ROUND} * {AUCTIONS_PER_ROUND} + {AUCTIONS_PER_ROUND - 1})"
        hot = len(HOT_CHANNELS)
        return f"""
            SELECT {FIRST_ID} + CASE WHEN {self._below(1, 2)} = 0
                    THEN {last} / {HOT_STEP} * {HOT_STEP}
                    ELSE {self._recent(2, last, OPEN_AUCTIONS)} END AS auction,
                {self._person(3, hot_offset=1)} AS bidder,
                {self._price(5)} AS price,
                coalesce(({_array(HOT_CHANNELS)})[c + 1], 'channel-' || c - {hot}) AS channel,
                'https://www.example.com/' || to_hex(c * 7919 % 983040 + 65536)
                    || '/' || to_hex(c * 104729 % 983040 + 65536)
                    || '/' || to_hex(c * 1299709 % 983040 + 65536) || '/item.htm?query=1'
                    || CASE WHEN c >= {hot} AND c % 10 > 0
                        THEN '&channel_id=' || c * 2654435761 % 2147483647 ELSE '' END AS url,
                {_time_of("n")} AS date_time
                {f", {self._text(8, 68)} AS extra" if extra else ""}
            FROM (
                SELECT n, CASE WHEN {self._below(6, 2)} = 0 THEN {self._below(7, hot)}
                    ELSE {hot} + {self._below(7, CHANNELS)} END AS c
                FROM {_numbers(events)} WHERE n % {ROUND} > {AUCTIONS_PER_ROUND} OFFSET 0) e"""

    def _person(self, draw: int, hot_offset: int) -> str:
        """A hot person three times in four, else an active one. Takes two draws."""
        last = f"(n / {ROUND})"
        return f"""{FIRST_ID} + CASE WHEN {self._below(draw, 4)} > 0
            THEN {last} / {HOT_STEP} * {HOT_STEP} + {hot_offset}
            ELSE {self._recent(draw + 1, last, ACTIVE_PEOPLE)} END"""

    def _recent(self, draw: int, last: str, count: int) -> str:
        return f"{last} + {LEAD} - {self._below(draw, f'(least({last} + 1, {count}) + {LEAD})')}"

    def _price(self, draw: int) -> str:
        """In cents: from a dollar to a million, evenly over the six decades."""
        return f"round(100 * 10::float8 ^ ({self._below(draw, 6_000_000)} / 1e6::float8))::bigint"

    def _choice(self, draw: int, words: list[str]) -> str:
        return f"({_array(words)})[1 + {self._below(draw, len(words))}]"

    def _text(self, draw: int, length: int) -> str:
        """Hexadecimal digits, of which a hash gives 128."""
        hashes = " || ".join(
            f"sha512(int8send({self._hash(draw)} # {part}))" for part in range(length // 128 + 1)
        )
        return f"left(encode({hashes}, 'hex'), {length})"

    def _below(self, draw: int, limit: int | str) -> str:
        return f"(({self._hash(draw)} & {2 ** 63 - 1}) % {limit})"

    def _hash(self, draw: int) -> str:
        """Random bits for event n. Different draws are independent."""
        return f"hashint8extended(n, {16 * self.seed + draw})"


def _numbers(events: range) -> str:
    """A FROM item with column n. In a select list, generate_series() stores no rows."""
    return f"(SELECT generate_series({events.start}::bigint, {events.stop - 1}) AS n) numbers"


def _time_of(number: str) -> str:
    """Whole milliseconds, so that several events share a time."""
    return (
        f"timestamptz '{FIRST_TIME}' + ({number}) * 1000 / {EVENTS_PER_SECOND} * interval '1 ms'"
    )


def _array(words: list[str]) -> str:
    return f"'{{{','.join(words)}}}'::text[]"
