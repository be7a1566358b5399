"""The queries of the race, in each system's SQL, and what their outputs must be.

Each output carries the id of the payment that caused it. Kafka Streams' versions are in rivals/StreamsRunner.java.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

Row = dict[str, Any]
Record = tuple[str, Row]  # With its key. A tombstone has None for a row.
Answer = Callable[[list[Row]], Iterable[tuple[Any, ...]]]

COLUMNS = "id BIGINT, card STRING, merchant STRING, country STRING, amount DECIMAL(10,2), ts TIMESTAMP"
MERCHANT_COLUMNS = "merchant STRING, region STRING, PRIMARY KEY (merchant)"
TIMED = "payments WATERMARK ts DELAY OF INTERVAL 5 SECONDS"


@dataclass(frozen=True)
class Workload:
    sql: str  # For millrace and Spark.
    checked: str  # The output's fields that `answer` gives.
    answer: Answer
    flink_columns: str = ""
    flink_sql: str = ""  # Where it differs.
    flink_time: str = ""  # What follows the input's columns.
    flink_settings: tuple[str, ...] = ()
    rivals: tuple[str, ...] = ("streams", "flink", "spark")
    outclassed: tuple[str, ...] = ()  # Rivals that take long and are far from the best, which race only on request.
    parts: tuple[str, ...] = ("backlog", "latency")
    columns: str = COLUMNS
    mode: str = "update"
    key: str = "card"  # Of the output.
    card: str = "card-{{random:10000}}"
    merchants: int = 0  # The size of a second table, if it has one.
    is_counted: bool = True  # The number of outputs follows from that of the inputs.
    inputs_per_output: int = 1
    repeat_every: int = 0  # In a backlog, this many payments have one that is sent twice.

    @property
    def payload(self) -> str:
        """About 190 bytes, with two fields that no query reads."""
        merchant = "merchant-{{random:" + str(self.merchants or 997) + "}}"
        return (
            '{"id":{{id}},"card":"' + self.card + '","merchant":"' + merchant + '","country":"NL",'
            '"amount":1{{random:499}}.25,"ts":"{{now}}","note":"paid by card at the second till from the door"}'
        )

    @property
    def merchant(self) -> str:
        return "merchant-{{id%" + str(self.merchants) + "}}"

    @property
    def merchant_payload(self) -> str:
        return '{"merchant":"' + self.merchant + '","region":"region-{{random:5000}}"}'

    def check(self, inputs: list[Row], outputs: list[Record]) -> bool:
        fields = self.checked.split()
        rows = filter(None, dict(outputs).values()) if self.mode == "upsert" else (row for _, row in outputs)
        given, expected = Counter(tuple(row[name] for name in fields) for row in rows), Counter(self.answer(inputs))
        if self.mode != "append":
            return given == expected
        # The watermark holds back the last results. Ids rise with time.
        last = max(result[0] for result in given)
        return given <= expected and all(result in given for result in expected if result[0] < last)


def running_totals(payments: list[Row], group_of: Callable[[Row], Hashable]) -> Iterable[tuple[int, str, int, Decimal]]:
    groups: dict[Hashable, tuple[int, Decimal]] = defaultdict(lambda: (0, Decimal()))
    for row in payments:
        count, total = groups[group_of(row)]
        count, total = groups[group_of(row)] = count + 1, total + row["amount"]
        yield row["id"], row["card"], count, total


def pairs(payments: list[Row]) -> Iterable[tuple[int, Decimal]]:
    amounts = {row["id"]: row["amount"] for row in payments}
    return ((number, amounts[number - 1] + amount) for number, amount in amounts.items() if number % 2)


def regions(rows: list[Row]) -> Iterable[tuple[Any, ...]]:
    region_of = {row["merchant"]: row["region"] for row in rows if "region" in row}
    groups = defaultdict(list)
    for row in {row["card"]: row for row in rows if "card" in row}.values():
        groups[region_of[row["merchant"]]].append(row)
    for region, group in groups.items():
        yield region, len(group), sum(row["amount"] for row in group), max(row["id"] for row in group)


def successes_after_failures(logins: list[Row]) -> Iterable[tuple[int, int]]:
    failures: Counter[str] = Counter()
    for row in logins:
        failures[row["card"]] += 1
        if row["amount"] >= 1400 and (count := failures.pop(row["card"]) - 1) >= 3:
            yield row["id"], count


# A login has a payment's form, and fails unless its amount is high. One in five succeeds.
LOGINS = """MATCH_RECOGNIZE (PARTITION BY card ORDER BY ts, id MEASURES S.id AS id, count(F.id) AS failures
    AFTER MATCH SKIP PAST LAST ROW PATTERN (F{3,} S) WITHIN INTERVAL '5' MINUTE
    DEFINE F AS F.amount < 1400, S AS S.amount >= 1400)"""
MAIN_QUERIES = ("transform", "aggregate", "window", "dedup", "join")

WORKLOADS = {
    "transform": Workload(
        "SELECT id, card, upper(merchant) AS merchant, amount * 1.1 AS gross, ts FROM payments WHERE amount > 0",
        "id merchant gross",
        lambda rows: ((row["id"], row["merchant"].upper(), row["amount"] * Decimal("1.1")) for row in rows),
        "id BIGINT, card STRING, merchant STRING, gross DECIMAL(13,3), ts TIMESTAMP_LTZ(3)",
        parts=("backlog", "latency", "ceiling"),
    ),
    "aggregate": Workload(
        "SELECT card, count(*) AS n, sum(amount) AS total, max(id) AS id FROM payments GROUP BY card",
        "id card n total",
        lambda rows: running_totals(rows, lambda row: row["card"]),
        "card STRING, n BIGINT, total DECIMAL(38,2), id BIGINT, PRIMARY KEY (card) NOT ENFORCED",
    ),
    "window": Workload(
        f"SELECT card, window.start AS since, count(*) AS n, max(id) AS id FROM {TIMED}"
        " GROUP BY card, window(ts, '1 minute')",
        "id card n",
        lambda rows: (each[:3] for each in running_totals(rows, lambda row: (row["card"], row["ts"][:16]))),
        "card STRING, since TIMESTAMP_LTZ(3), n BIGINT, id BIGINT, PRIMARY KEY (card, since) NOT ENFORCED",
        # Flink's own windows emit only when they close.
        "SELECT /*+ STATE_TTL('payments' = '65s') */ card, FLOOR(ts TO MINUTE), count(*), max(id) FROM payments"
        " GROUP BY card, FLOOR(ts TO MINUTE)",
        outclassed=("spark",),
    ),
    "dedup": Workload(
        f"SELECT DISTINCT ON (id) WITHIN WATERMARK id, card, amount, ts FROM {TIMED}",
        "id amount",
        lambda rows: {(row["id"], row["amount"]) for row in rows},
        "id BIGINT, card STRING, amount DECIMAL(10,2), ts TIMESTAMP_LTZ(3)",
        "SELECT id, card, amount, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY arrival) AS place"
        " FROM payments) WHERE place = 1",
        flink_time=", arrival AS PROCTIME()",
        flink_settings=("table.exec.state.ttl=5s",),
        outclassed=("spark",),
        repeat_every=10,
    ),
    "join": Workload(
        f"SELECT b.id, b.card, a.amount + b.amount AS total FROM (SELECT * FROM {TIMED} WHERE id % 2 = 0) a"
        f" JOIN (SELECT * FROM {TIMED} WHERE id % 2 = 1) b"
        " ON a.card = b.card AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 1 SECOND",
        "id total",
        pairs,
        "id BIGINT, card STRING, total DECIMAL(11,2)",
        "SELECT b.id, b.card, a.amount + b.amount FROM (SELECT * FROM payments WHERE MOD(id, 2) = 0) a"
        " JOIN (SELECT * FROM payments WHERE MOD(id, 2) = 1) b"
        " ON a.card = b.card AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' SECOND",
        flink_time=", WATERMARK FOR ts AS ts - INTERVAL '5' SECOND",
        rivals=("streams", "flink"),  # Spark's real-time mode has no stream join.
        card="card-{{id/2}}",
        inputs_per_output=2,
    ),
    # A card's row is its last payment. Both tables change, and rows move between the groups.
    "changing-join": Workload(
        "SELECT m.region, count(*) AS n, sum(p.amount) AS total, max(p.id) AS id"
        " FROM payments p JOIN merchants m ON p.merchant = m.merchant GROUP BY m.region",
        "region n total id",
        regions,
        "region STRING, n BIGINT, total DECIMAL(38,2), id BIGINT, PRIMARY KEY (region) NOT ENFORCED",
        rivals=("flink",),
        columns=f"{COLUMNS}, PRIMARY KEY (card)",
        mode="upsert",
        key="region",
        card="card-{{random:50000}}",
        merchants=10_000,
        is_counted=False,
    ),
    # A card's first payment fires an alert, and its second resolves it. A delete has the id that fired.
    "resolve": Workload(
        "SELECT card, id + if(_op = 'delete', 1, 0) AS id, _op AS change FROM changes(TABLE("
        "SELECT card, max(id) AS id FROM payments GROUP BY card HAVING count(*) = 1) PARTITION BY card)",
        "id change",
        lambda rows: ((row["id"], "delete" if row["id"] % 2 else "insert") for row in rows),
        rivals=(),
        parts=("latency",),
        card="card-{{id/2}}",
    ),
    "cool-down": Workload(
        f"SELECT DISTINCT ON (card) WITHIN INTERVAL 5 SECONDS id, card, amount FROM {TIMED}",
        "id amount",
        lambda rows: {(row["id"], row["amount"]) for row in rows},
        rivals=(),
        parts=("latency",),
        card="card-{{id}}",
        repeat_every=10,
    ),
    "logins": Workload(
        f"SELECT * FROM payments WATERMARK ts DELAY OF INTERVAL 2 MILLISECONDS {LOGINS}",
        "id failures",
        successes_after_failures,
        "card STRING, id BIGINT, failures BIGINT",
        f"SELECT * FROM payments {LOGINS}",
        flink_time=", WATERMARK FOR ts AS ts - INTERVAL '0.002' SECOND",
        rivals=("flink",),
        parts=("backlog",),
        mode="append",
        card="card-{{random:500}}",
        is_counted=False,
    ),
}
