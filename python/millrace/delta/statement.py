"""MERGE INTO in spark.sql(), as calls of the builder. Expressions stay text, for the engine to read."""

from typing import NoReturn

from millrace.delta.merge import DeltaMergeBuilder, by_column
from millrace.delta.tables import DeltaTable
from millrace.errors import ParseException, unsupported
from millrace.sql import SparkSession
from millrace.sql.tokens import parts_of, tokens_of

CLOSERS = {"(": ")", "[": "]", "CASE": "END"}


class Reader:
    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, tokens_of(text)

    def next_word(self) -> str:
        """An empty one at the end."""
        return self._tokens[0][0].upper() if self._tokens else ""

    def fail(self, wanted: str) -> NoReturn:
        found = f'"{self._tokens[0][0]}"' if self._tokens else "the end"
        raise ParseException(f"expected {wanted} in MERGE, but found {found}", "PARSE_SYNTAX_ERROR")

    def accept(self, words: str) -> bool:
        wanted = words.split()
        if is_there := [token[0].upper() for token in self._tokens[: len(wanted)]] == wanted:
            del self._tokens[: len(wanted)]
        return is_there

    def expect(self, words: str) -> None:
        if not self.accept(words):
            self.fail(words)

    def until(self, *ends: str) -> str:
        """The text up to one of these words that is in no bracket or CASE, or up to the end."""
        if self.next_word() in ("", *ends):
            self.fail("a name or an expression")
        first, open_ones = self._tokens[0], list[str]()
        while (word := self.next_word()) and (open_ones or word not in ends):
            last = self._tokens.pop(0)
            if word in CLOSERS:
                open_ones.append(CLOSERS[word])
            elif [word] == open_ones[-1:]:
                open_ones.pop()
        return self._text[first.start() : last.end()]

    def listed(self) -> list[str]:
        self.expect("(")
        items = [self.until(",", ")")]
        while self.accept(","):
            items.append(self.until(",", ")"))
        self.expect(")")
        return items

    def assignments(self) -> dict[str, str]:
        values: list[tuple[str, str]] = []
        while not values or self.accept(","):
            name = self.until("=")
            self.expect("=")
            values.append((name, self.until(",", "WHEN")))
        return by_column(values)


def with_clause(merge: DeltaMergeBuilder, reader: Reader) -> DeltaMergeBuilder:
    is_matched = reader.accept("MATCHED")
    is_by_source = not is_matched and reader.accept("NOT MATCHED BY SOURCE")
    inserts = not is_matched and not is_by_source
    if inserts and not reader.accept("NOT MATCHED BY TARGET"):
        reader.expect("NOT MATCHED")
    condition = reader.until("THEN") if reader.accept("AND") else None
    reader.expect("THEN")
    if inserts:
        reader.expect("INSERT")
        if reader.accept("*"):
            return merge.whenNotMatchedInsertAll(condition)
        names = reader.listed()
        reader.expect("VALUES")
        if len(values := reader.listed()) != len(names):
            raise ParseException(f"error: MERGE inserts {len(values)} values into {len(names)} columns")
        return merge.whenNotMatchedInsert(condition, by_column(zip(names, values, strict=True)))
    if reader.accept("DELETE"):
        return (merge.whenMatchedDelete if is_matched else merge.whenNotMatchedBySourceDelete)(condition)
    reader.expect("UPDATE SET")
    if is_matched and reader.accept("*"):
        return merge.whenMatchedUpdateAll(condition)
    update = merge.whenMatchedUpdate if is_matched else merge.whenNotMatchedBySourceUpdate
    return update(condition, reader.assignments())


def run_merge(spark: SparkSession, text: str) -> None:
    reader = Reader(text)
    reader.expect("MERGE INTO")
    name, *alias = (parts_of(token[0]) for token in tokens_of(reader.until("USING")))
    if len(name) != 2 or name[0].lower() != "delta":
        unsupported("a MERGE into a table of the metastore", "Name it by its path, as delta.`/data/table`.")
    table = DeltaTable.forPath(spark, name[1]).alias("".join(alias[-1]) if alias else "")
    reader.expect("USING")
    source = reader.until("ON")
    reader.expect("ON")
    frame = spark.sql(f"SELECT * FROM {source}").alias("".join(parts_of(tokens_of(source)[-1][0])))
    merge = table.merge(frame, reader.until("WHEN"))
    while reader.next_word():
        reader.expect("WHEN")
        merge = with_clause(merge, reader)
    merge.execute()
