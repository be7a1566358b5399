"""The five queries of the race, in each system's SQL, and what their outputs must be.

Each output carries the id of the payment that caused it. Kafka Streams' versions are in rivals/StreamsRunner.java.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

Row = dict[str, Any]
Answer = Callable[[list[Row]], Iterable[tuple[Any, ...]]]

COLUMNS = "id BIGINT, card STRING, merchant STRING, country STRING, amount DECIMAL(10,2), ts TIMESTAMP"
TIMED = "payments WATERMARK ts DELAY OF INTERVAL 5 SECONDS"


@dataclass(frozen=True)
class Workload:
    sql: str  # For millrace and Spark.
    checked: str  # The output's fields that `answer` gives.
    answer: Answer
    flink_columns: str
    flink_sql: str = ""  # Where it differs.
    card: str = "card-{{random:10000}}"
    inputs_per_output: int = 1
    repeat_every: int = 0  # In a backlog, this many payments have one that is sent twice.

    @property
    def payload(self) -> str:
        """About 190 bytes, with two fields that no query reads."""
        return (
            '{"id":{{id}},"card":"' + self.card + '","merchant":"merchant-{{random:997}}","country":"NL",'
            '"amount":1{{random:499}}.25,"ts":"{{now}}","note":"paid by card at the second till from the door"}'
        )

    def check(self, inputs: list[Row], outputs: list[Row]) -> bool:
        fields = self.checked.split()
        return Counter(tuple(row[name] for name in fields) for row in outputs) == Counter(self.answer(inputs))


def running_totals(payments: list[Row], group_of: Callable[[Row], Hashable]) -> Iterable[tuple[int, str, int, Decimal]]:
    groups: dict[Hashable, tuple[int, Decimal]] = defaultdict(lambda: (0, Decimal()))
    for row in payments:
        count, total = groups[group_of(row)]
        count, total = groups[group_of(row)] = count + 1, total + row["amount"]
        yield row["id"], row["card"], count, total


def pairs(payments: list[Row]) -> Iterable[tuple[int, Decimal]]:
    amounts = {row["id"]: row["amount"] for row in payments}
    return ((number, amounts[number - 1] + amount) for number, amount in amounts.items() if number % 2)


WORKLOADS = {
    "transform": Workload(
        "SELECT id, card, upper(merchant) AS merchant, amount * 1.1 AS gross, ts FROM payments WHERE amount > 0",
        "id merchant gross",
        lambda rows: ((row["id"], row["merchant"].upper(), row["amount"] * Decimal("1.1")) for row in rows),
        "id BIGINT, card STRING, merchant STRING, gross DECIMAL(13,3), ts TIMESTAMP_LTZ(3)",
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
    ),
    "dedup": Workload(
        f"SELECT DISTINCT ON (id) WITHIN WATERMARK id, card, amount, ts FROM {TIMED}",
        "id amount",
        lambda rows: {(row["id"], row["amount"]) for row in rows},
        "id BIGINT, card STRING, amount DECIMAL(10,2), ts TIMESTAMP_LTZ(3)",
        "SELECT id, card, amount, ts FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY arrival) AS place"
        " FROM payments) WHERE place = 1",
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
        card="card-{{id/2}}",
        inputs_per_output=2,
    ),
}
