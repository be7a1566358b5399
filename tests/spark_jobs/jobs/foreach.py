from common import directory, payments, print_sorted

path = directory() + "/rows"


class Appender:
    def open(self, partition, epoch):
        self.lines = []
        return True

    def process(self, row):
        self.lines.append(f"{row.asDict()}\n")

    def close(self, error):
        with open(path, "a") as file:
            file.writelines(self.lines)


def append(row):
    with open(path, "a") as file:
        print(row.card, row["amount"], file=file)


for sink in Appender(), append:
    payments().writeStream.foreach(sink).trigger(availableNow=True).start().awaitTermination()
with open(path) as file:
    print_sorted(file.read().splitlines())
