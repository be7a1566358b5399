"""Nexmark's auction site, as JSON lines: of every 50 events, 1 is a person, 3 are auctions and 46 are bids.

The published proportions hold: half of the bids go to a hot auction, three quarters of the bids and auctions come from
a hot person, about 100 auctions and 1,000 people are active, and the three kinds average 200, 500 and 100 bytes.
"""

import json
import math
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2024, 1, 1, 12, tzinfo=UTC)
PERSON, AUCTION, BID, END = range(4)
STATES = ("AZ", "CA", "ID", "OR", "WA", "WY")
CHANNELS = ("Apple", "Baidu", "Facebook", "Google")
SCHEMAS = {
    "person": "id BIGINT, name STRING, email STRING, card STRING, city STRING, state STRING, extra STRING",
    "auction": "id BIGINT, item STRING, description STRING, opening BIGINT, reserve BIGINT, expires TIMESTAMP,"
    " seller BIGINT, category BIGINT, extra STRING",
    "bid": "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, extra STRING",
}


class Site:
    def __init__(self, events_per_second: int) -> None:
        self.rng = random.Random(1)
        self.events_per_second = events_per_second
        self.people = self.auctions = 0

    def time(self, event: int) -> str:
        moment = START + timedelta(milliseconds=event * 1000 // self.events_per_second)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def word(self, size: int) -> str:
        return self.rng.randbytes(size // 2).hex()

    def price(self) -> int:
        return round(100 * math.pow(10, 6 * self.rng.random()))

    def pick(self, count: int, active: int, hot_fraction: float) -> int:
        """The hot one changes with every hundred. The others are recent, or about to appear."""
        if self.rng.random() < hot_fraction:
            return (count - 1) // 100 * 100
        return self.rng.randrange(max(count - active, 0), count + 10)

    def person(self) -> dict[str, object]:
        self.people += 1
        return {
            "id": self.people - 1,
            "name": self.word(12),
            "email": f"{self.word(8)}@{self.word(6)}.example",
            "card": self.word(18),
            "city": self.word(8),
            "state": self.rng.choice(STATES),
            "extra": self.word(126),
        }

    def auction(self, event: int) -> dict[str, object]:
        self.auctions += 1
        opening = self.price()
        return {
            "id": self.auctions - 1,
            "item": self.word(12),
            "description": self.word(50),
            "opening": opening,
            "reserve": opening + self.price(),
            "expires": self.time(event + 1 + self.rng.randrange(2 * 100 * 50 // 3)),
            "seller": self.pick(self.people, 1000, 0.75),
            "category": 10 + self.rng.randrange(5),
            "extra": self.word(390),
        }

    def bid(self) -> dict[str, object]:
        number = self.rng.randrange(20_000)
        named = number < 10_000
        path = "/".join(self.word(4) for _ in range(3))
        return {
            "auction": self.pick(self.auctions, 100, 0.5),
            "bidder": self.pick(self.people, 1000, 0.75),
            "price": self.price(),
            "channel": CHANNELS[number % 4] if named else f"channel-{number}",
            "url": f"https://site.example/{path}/item?query=1" + ("" if named else f"&channel_id={number}"),
            "extra": self.word(16),
        }

    def event(self, number: int) -> dict[str, object]:
        place = number % 50
        if place == 0:
            return {"kind": PERSON, "ts": self.time(number), "person": self.person()}
        if place <= 3:
            return {"kind": AUCTION, "ts": self.time(number), "auction": self.auction(number)}
        return {"kind": BID, "ts": self.time(number), "bid": self.bid()}


def write(path: Path, count: int, events_per_second: int) -> None:
    """The last event is of no kind, and an hour later, so that every window closes."""
    site = Site(events_per_second)
    with path.open("w") as file:
        file.writelines(json.dumps(site.event(number), separators=(",", ":")) + "\n" for number in range(count))
        print(json.dumps({"kind": END, "ts": site.time(count + 3600 * events_per_second)}), file=file)
