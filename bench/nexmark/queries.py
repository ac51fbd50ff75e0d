"""Nexmark's queries q0 to q22, as streams and as plain SQL.

A query of one table reads it as events. A join reads its tables with bare STREAMING, so that they
and their indexes serve as its state.
"""

import re
from dataclasses import dataclass

SECONDS = r"(\d+)s"
WINDOWED = r"(\w+), date_time"


@dataclass(frozen=True)
class Query:
    name: str
    text: str
    setup: str = ""
    plain_text: str = ""  # if it cannot be derived from the text
    compared: str = "SELECT * FROM {}"  # the part of a result that the query determines

    @property
    def tables(self) -> list[str]:
        return sorted(set(re.findall(r"STREAMING (?:INSERT )?(\w+)", self.text)))

    @property
    def plain(self) -> str:
        """The same in stock SQL, using nothing of the extension."""
        text = re.sub(r"STREAMING (INSERT )?", "", self.plain_text or self.text)
        text = re.sub(rf"tumble\({WINDOWED}, {SECONDS}\)", r"hop(\1, date_time, \2s, \2s)", text)
        return re.sub(rf"hop\({WINDOWED}, {SECONDS}, {SECONDS}\)", _plain_windows, text)


def _plain_windows(call: re.Match[str]) -> str:
    """A subquery for hopping windows whose size is a multiple of their step."""
    table, step, size = call[1], int(call[2]), int(call[3])
    start = f"date_bin('{step} s', date_time, 'epoch') - back"
    shifts = ", ".join(f"(interval '{back} s')" for back in range(0, size, step))
    return f"""(
        SELECT *, {start} AS window_start, {start} + interval '{size} s' AS window_end
        FROM {table}, (VALUES {shifts}) shifts (back))"""


def _by_price(aggregate: str, name: str) -> str:
    """An aggregate over all bids, and over the cheap, the middling and the dear ones."""
    ranks = ["price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
    return ", ".join([
        f"{aggregate} AS total_{name}",
        *(f"{aggregate} FILTER (WHERE {rank}) AS rank{number}_{name}"
          for number, rank in enumerate(ranks, 1)),
    ])


BIDS = "STREAMING INSERT bid"
DAY = "to_char(date_time, 'YYYY-MM-DD')"
MINUTE = "to_char(date_time, 'HH24:MI')"
BID_COUNTS = _by_price("count(*)", "bids")
ALL_COUNTS = ", ".join([
    BID_COUNTS,
    _by_price("count(DISTINCT bidder)", "bidders"),
    _by_price("count(DISTINCT auction)", "auctions"),
])
BIDS_BY_AUCTION = "CREATE INDEX ON bid (auction)"
VALID_BIDS = """STREAMING auction a JOIN STREAMING bid b
    ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires"""

QUERIES = [
    # Pass through
    Query("q0", f"SELECT auction, bidder, price, date_time, extra FROM {BIDS}"),
    # Dollars to euros
    Query("q1", f"SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM {BIDS}"),
    # Bids on a few auctions
    Query("q2", f"SELECT auction, price FROM {BIDS} WHERE auction % 123 = 0"),
    # Who sells in one category, in three states
    Query(
        "q3",
        """SELECT p.name, p.city, p.state, a.id
        FROM STREAMING auction a JOIN STREAMING person p ON p.id = a.seller
        WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')""",
        setup="CREATE INDEX ON auction (seller)",
    ),
    # The mean winning price of each category
    Query(
        "q4",
        f"""SELECT category, avg(final) AS mean_price
        FROM (SELECT a.category, max(b.price) AS final FROM {VALID_BIDS}
            GROUP BY a.id, a.category) won
        GROUP BY category""",
        setup=BIDS_BY_AUCTION,
    ),
    # The auctions with the most bids, in a sliding window
    Query(
        "q5",
        f"""WITH counts AS (
            SELECT auction, window_start, count(*) AS bids
            FROM hop({BIDS}, date_time, 2s, 10s) b GROUP BY auction, window_start)
        SELECT c.auction, c.bids
        FROM counts c
            JOIN (SELECT window_start, max(bids) AS most FROM counts GROUP BY window_start) top
            ON top.window_start = c.window_start AND c.bids >= top.most""",
    ),
    # A seller's mean winning price, over an auction and the ten before it
    Query(
        "q6",
        f"""SELECT seller, avg(price) OVER (
            PARTITION BY seller ORDER BY date_time, id ROWS 10 PRECEDING) AS mean_price
        FROM (SELECT a.id, a.seller, b.price, b.date_time,
                row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
            FROM {VALID_BIDS}) ranked
        WHERE place <= 1""",
        setup=BIDS_BY_AUCTION,
    ),
    # The highest bids of each window
    Query(
        "q7",
        """SELECT b.auction, b.price, b.bidder, b.date_time, b.extra
        FROM STREAMING bid b JOIN (
            SELECT window_end, max(price) AS price
            FROM tumble(STREAMING INSERT bid, date_time, 10s) w GROUP BY window_end) top
        ON b.price = top.price
            AND b.date_time BETWEEN top.window_end - interval '10 s' AND top.window_end""",
        setup="CREATE INDEX ON bid (price)",
    ),
    # People who sold something in the window in which they joined
    Query(
        "q8",
        """SELECT p.id, p.name, p.window_start
        FROM (SELECT id, name, window_start FROM tumble(STREAMING INSERT person, date_time, 10s) w
            GROUP BY id, name, window_start) p
        JOIN (SELECT seller, window_start FROM tumble(STREAMING INSERT auction, date_time, 10s) w
            GROUP BY seller, window_start) a
        ON a.seller = p.id AND a.window_start = p.window_start""",
    ),
    # Each auction with its winning bid
    Query(
        "q9",
        f"""SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller,
            category, extra, auction, bidder, price, bid_time, bid_extra
        FROM (SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_time,
                b.extra AS bid_extra,
                row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) AS place
            FROM {VALID_BIDS}) ranked
        WHERE place <= 1""",
        setup=BIDS_BY_AUCTION,
        compared="SELECT id, item_name, extra, price, bid_time FROM {}",
    ),
    # A log of bids; the suite writes it to files, by day and minute
    Query(
        "q10",
        f"""SELECT auction, bidder, price, date_time, extra, {DAY} AS day, {MINUTE} AS minute
        FROM {BIDS}""",
    ),
    # The number of bids in each of a bidder's sessions
    Query(
        "q11",
        f"""SELECT bidder, count(*) AS bids, window_start, window_end
        FROM session({BIDS}, date_time, 10s, 1d) PARTITION BY bidder
        GROUP BY bidder, window_start, window_end""",
        plain_text="""SELECT bidder, count(*) AS bids, min(date_time) AS window_start,
            max(date_time) + interval '10 s' AS window_end
        FROM (SELECT bidder, date_time,
                count(*) FILTER (WHERE gap >= interval '10 s') OVER w AS session
            FROM (SELECT bidder, date_time, date_time - lag(date_time) OVER w AS gap
                FROM bid WINDOW w AS (PARTITION BY bidder ORDER BY date_time)) gaps
            WINDOW w AS (PARTITION BY bidder ORDER BY date_time)) numbered
        GROUP BY bidder, session""",
    ),
    # A bidder's bids in each window of processing time, of which only the totals can be checked
    Query(
        "q12",
        f"""SELECT bidder, count(*) AS bids, window_start, window_end
        FROM tumble({BIDS}, now(), 10s) GROUP BY bidder, window_start, window_end""",
        plain_text="""SELECT bidder, count(*) AS bids, window_start,
            window_start + interval '10 s' AS window_end
        FROM bid, date_bin('10 s', now(), 'epoch') window_start GROUP BY bidder, window_start""",
        compared="SELECT bidder, sum(bids) FROM {} GROUP BY bidder",
    ),
    # Bids with a value from a fixed table
    Query(
        "q13",
        f"""SELECT b.auction, b.bidder, b.price, b.date_time, s.value
        FROM {BIDS} b JOIN side_input s ON s.key = b.auction % 10000""",
        setup="""CREATE TABLE side_input (key bigint PRIMARY KEY, value text);
        INSERT INTO side_input SELECT n, n FROM generate_series(0, 9999) n; ANALYZE side_input""",
    ),
    # Some calculation on the dearer bids
    Query(
        "q14",
        f"""SELECT auction, bidder, 0.908 * price AS price,
            CASE WHEN extract(hour FROM date_time) BETWEEN 8 AND 18 THEN 'dayTime'
                WHEN extract(hour FROM date_time) NOT BETWEEN 7 AND 19 THEN 'nightTime'
                ELSE 'otherTime' END AS time_of_day,
            date_time, extra, length(extra) - length(replace(extra, 'c', '')) AS c_count
        FROM {BIDS} WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000""",
    ),
    # Statistics by day, by channel and day, and by auction and day
    Query("q15", f"SELECT {DAY} AS day, {ALL_COUNTS} FROM {BIDS} GROUP BY 1"),
    Query(
        "q16",
        f"""SELECT channel, {DAY} AS day, max({MINUTE}) AS minute, {ALL_COUNTS}
        FROM {BIDS} GROUP BY 1, 2""",
    ),
    Query(
        "q17",
        f"""SELECT auction, {DAY} AS day, {BID_COUNTS}, min(price), max(price), avg(price),
            sum(price)
        FROM {BIDS} GROUP BY 1, 2""",
    ),
    # The last bid of each bidder on each auction
    Query(
        "q18",
        f"""SELECT auction, bidder, price, channel, url, date_time, extra
        FROM (SELECT *,
                row_number() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC) AS place
            FROM {BIDS}) ranked
        WHERE place <= 1""",
        compared="SELECT auction, bidder, date_time FROM {}",
    ),
    # The ten highest bids on each auction
    Query(
        "q19",
        f"""SELECT * FROM (
            SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC) AS place
            FROM {BIDS}) ranked
        WHERE place <= 10""",
        compared="SELECT auction, price, place FROM {}",
    ),
    # Bids with their auctions, in one category
    Query(
        "q20",
        """SELECT b.*, a.item_name, a.description, a.initial_bid, a.reserve,
            a.date_time AS auction_time, a.expires, a.seller, a.category, a.extra AS auction_extra
        FROM STREAMING bid b JOIN STREAMING auction a ON a.id = b.auction WHERE a.category = 10""",
        setup=BIDS_BY_AUCTION,
    ),
    # The number of a bid's channel
    Query(
        "q21",
        f"""SELECT * FROM (
            SELECT auction, bidder, price, channel,
                CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1'
                    WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
                    ELSE substring(url FROM '(?:&|^)channel_id=([^&]*)') END AS channel_id
            FROM {BIDS}) numbered
        WHERE channel_id IS NOT NULL""",
    ),
    # The directories of a bid's URL
    Query(
        "q22",
        f"""SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS dir1,
            split_part(url, '/', 5) AS dir2, split_part(url, '/', 6) AS dir3
        FROM {BIDS}""",
    ),
]
