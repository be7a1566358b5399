"""df.observe(). A static frame's metrics are worked out when they are asked for. A stream's are worked out for each
progress report, from the rows that a second query has written to files since the last."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millrace.errors import PySparkException
from millrace.sql import results
from millrace.sql.attributes import Attribute
from millrace.sql.column import Column
from millrace.sql.row import Row
from millrace.sql.statements import Needs, options_clause, string
from millrace.sql.stored import stored

if TYPE_CHECKING:
    from millrace.sql.dataframe import DataFrame


class Observation:
    def __init__(self, name: str | None = None) -> None:
        self._name = name
        self._metrics: DataFrame | None = None

    @property
    def get(self) -> dict[str, Any]:
        if self._metrics is None:
            raise PySparkException("call df.observe() with this Observation first", "NO_OBSERVE_BEFORE_GET")
        return self._metrics.collect()[0].asDict()


@dataclass
class Observed:
    """A stream's metrics. `frame` has only the columns that they read."""

    name: str
    frame: "DataFrame"
    metrics: list[Column]

    def statements(self, directory: Path) -> tuple[Needs, str]:
        """The second query."""
        query, sink = self.frame._by_position(), f"`observed {self.name.replace('`', '``')}`"
        options = options_clause({"path": directory, "outputMode": "update", **results.round_trip(self.frame.schema)})
        return query._needs, f"CREATE TABLE {sink} USING json {options}\n;\nINSERT INTO {sink} {query._sql}"

    def take(self, directory: Path) -> Row | None:
        """The metrics of the files that are there, which it removes; or None if there are none."""
        from millrace.sql.dataframe import DataFrame

        def lines() -> Iterator[str]:
            for part in parts:
                yield from part.read_text(encoding="utf-8").split("\n")[:-1]
                part.unlink()

        if not (parts := sorted(directory.glob("part-*"))):
            return None
        attributes = [Attribute(each.name, each.qualifier, each) for each in self.frame._attributes]
        rows = stored(self.frame.sparkSession, attributes, self.frame._relation.kinds, lines())
        return DataFrame(rows).agg(self.metrics).collect()[0]


def marker_of(number: int) -> str:
    """A constant that an observed frame's SQL holds, so that a query over it can tell, even through views."""
    return string(f"observed#{number}")
