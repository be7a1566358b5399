"""The clause after OVER."""

import sys
from dataclasses import dataclass, field, replace
from typing import Any

from millrace.sql.column import Column, columns_of, combine, joined


def bound(offset: int) -> str:
    distance = "UNBOUNDED" if abs(offset) >= sys.maxsize else abs(offset)
    return f"{distance} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"


@dataclass(frozen=True, eq=False)
class WindowSpec:
    _partition: list[Column] = field(default_factory=list)
    _order: list[Column] = field(default_factory=list)
    _frame: str = ""

    def partitionBy(self, *cols: Any) -> "WindowSpec":
        return replace(self, _partition=columns_of(cols))

    def orderBy(self, *cols: Any) -> "WindowSpec":
        return replace(self, _order=[column._key() for column in columns_of(cols)])

    def rowsBetween(self, start: int, end: int) -> "WindowSpec":
        return replace(self, _frame=f"ROWS BETWEEN {bound(start)} AND {bound(end)}")

    def rangeBetween(self, start: int, end: int) -> "WindowSpec":
        return replace(self, _frame=f"RANGE BETWEEN {bound(start)} AND {bound(end)}")

    def _clause(self) -> Column:
        lists = ("PARTITION BY {}", self._partition), ("ORDER BY {}", self._order)
        return joined(
            [*(combine(form, joined(columns)) for form, columns in lists if columns), Column(self._frame)], " "
        )


class Window:
    unboundedPreceding, currentRow, unboundedFollowing = -sys.maxsize - 1, 0, sys.maxsize
    partitionBy, orderBy = WindowSpec().partitionBy, WindowSpec().orderBy
    rowsBetween, rangeBetween = WindowSpec().rowsBetween, WindowSpec().rangeBetween
