"""Seeded histories, and the alerts that a rule gives when it takes them record by record."""

import json
import random
from collections import Counter

COLUMNS = "id INT, k INT, x INT, ts TIMESTAMP"
TIMED = "STREAM t WATERMARK ts DELAY OF INTERVAL 5 SECONDS"
FILES = f"CREATE TABLE t ({COLUMNS}) USING json OPTIONS ('path' = 'in');"


def history(count):
    rng, now = random.Random(count), 1_700_000_000
    for number in range(count):
        now += rng.choice([1, 1, 2, 3, 7])
        yield {"id": number, "k": rng.randrange(3), "x": rng.randrange(4), "ts": now}


def write(millrace, rows, files):
    (millrace.directory / "in").mkdir(exist_ok=True)
    for number in range(files):
        own = rows[number::files]
        (millrace.directory / f"in/{own[0]['id']:06}.json").write_text("".join(json.dumps(row) + "\n" for row in own))


def failing(stream=TIMED):
    return f"SELECT k FROM recent(TABLE({stream}), INTERVAL 20 SECONDS) WHERE x > 0 GROUP BY k HAVING count(*) > 1"


def failing_keys(rows, fires=lambda count: count > 1):
    """The result of `failing` after each record."""
    held = []
    for row in rows:
        held = [each for each in [*held, row] if each["ts"] + 20 > row["ts"] and each["x"] > 0]
        yield {k for k, count in Counter(each["k"] for each in held).items() if fires(count)}


def alerts_of(results):
    alerts, before = [], set()
    for keys in results:
        alerts += [{"k": k, "_op": "insert" if k in keys else "delete"} for k in keys ^ before]
        before = keys
    return by_key(alerts)


def by_key(alerts):
    return sorted((alert.get("row", alert) for alert in alerts), key=lambda alert: alert["k"])
