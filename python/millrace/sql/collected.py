"""What df.rdd and df.toJSON() give: the few methods of an RDD that only go through a frame's rows, in the job."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from millrace.errors import Partial


class Collected(Partial):
    _OTHERWISE = "There are no RDDs: use the DataFrame's methods, a udf, or collect()."

    def __init__(self, rows: Callable[[], list[Any]]) -> None:
        self.collect = rows

    def map(self, f: Callable[[Any], Any]) -> "Collected":
        return Collected(lambda: list(map(f, self.collect())))

    def flatMap(self, f: Callable[[Any], Iterable[Any]]) -> "Collected":
        return Collected(lambda: [each for row in self.collect() for each in f(row)])

    def take(self, num: int) -> list[Any]:
        return self.collect()[:num]

    def first(self) -> Any:
        return self.collect()[0]

    def count(self) -> int:
        return len(self.collect())

    def isEmpty(self) -> bool:
        return not self.collect()

    def toLocalIterator(self) -> Iterator[Any]:
        return iter(self.collect())

    def foreach(self, f: Callable[[Any], object]) -> None:
        for row in self.collect():
            f(row)

    def foreachPartition(self, f: Callable[[Iterator[Any]], Any]) -> None:
        result = f(self.toLocalIterator())
        if isinstance(result, Iterator):  # A generator does nothing until it is read.
            list(result)

    def getNumPartitions(self) -> int:
        return 1
