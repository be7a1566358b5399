import datetime

from common import payments, run
from pyspark.sql import Row
from pyspark.sql import functions as F
from pyspark.sql.streaming import StatefulProcessor


class Quiet(StatefulProcessor):
    def init(self, handle):
        self.handle = handle

    def handleInputRows(self, key, rows, timerValues):
        for timer in list(self.handle.listTimers()):
            self.handle.deleteTimer(timer)
        self.handle.registerTimer(int(max(row.ts for row in rows).timestamp() * 1000) + 30 * 60_000)
        return iter([])

    def handleExpiredTimer(self, key, timerValues, expiredTimerInfo):
        yield Row(card=key[0], since=datetime.datetime.fromtimestamp(expiredTimerInfo.getExpiryTimeInMs() / 1000))

    def close(self):
        pass


class Doubled(StatefulProcessor):
    def init(self, handle):
        pass

    def handleInputRows(self, key, rows, timerValues):
        return (Row(amount=2 * row.amount, at=row.ts) for row in rows)

    def close(self):
        pass


cards = payments().withWatermark("ts", "2 minutes").groupBy("card")
run(cards.transformWithState(Quiet(), "card STRING, since TIMESTAMP", "Append", "EventTime"), "append")
doubled = cards.transformWithState(Doubled(), "amount INT, at TIMESTAMP", "Append", "EventTime", None, "at")
run(doubled.groupBy(F.window("at", "10 minutes")).sum("amount"), "append")
