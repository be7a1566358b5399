from common import payments, run, spark
from pyspark.sql import Row
from pyspark.sql.streaming import StatefulProcessor, StatefulProcessorHandle
from pyspark.sql.types import IntegerType, StructType


class History(StatefulProcessor):
    def init(self, handle: StatefulProcessorHandle):
        self.total = handle.getValueState("total", StructType().add("total", IntegerType()))
        self.amounts = handle.getListState("amounts", "amount INT")
        self.parities = handle.getMapState("parities", "odd BOOLEAN", "n INT")

    def handleInitialState(self, key, initialState, timerValues):
        self.total.update((initialState.opening,))

    def handleInputRows(self, key, rows, timerValues):
        for row in rows:
            total = (self.total.get()[0] if self.total.exists() else 0) + row.amount
            self.total.update((total,))
            self.amounts.appendValue((row.amount,))
            odd = (row.amount % 2 == 1,)
            self.parities.updateValue(
                odd, (self.parities.getValue(odd)[0] + 1 if self.parities.containsKey(odd) else 1,)
            )
            amounts = [amount for (amount,) in self.amounts.get()]
            if len(amounts) == 3:
                self.amounts.put([(amount,) for amount in amounts[2:]])
                self.parities.removeKey((True,))
            parities = sorted((odd[0], n[0]) for odd, n in self.parities.iterator())
            yield Row(card=key[0], total=total, history=f"{amounts} {parities}")

    def close(self):
        pass


opening = spark.createDataFrame([("a", 100), ("z", 7)], "card STRING, opening INT").groupBy("card")
schema = "card STRING, total INT, history STRING"
run(payments().groupBy("card").transformWithState(History(), schema, "Update", "None", opening), "update")
