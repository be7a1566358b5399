"""Which column a reference means. As in Spark, a column keeps its identity through the steps that pass it on.

    e.withColumn("id", e.id * 10).filter(e.id > 1)

The filter's input shows a new `id`. The one that `e.id` means is hidden there: a filter or a sort can still reach it.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from millrace.errors import AnalysisException
from millrace.sql.column import Column
from millrace.sql.tokens import OF_FRAME, parts_of, tokens_of
from millrace.sql.types import quoted_name

BOUND = re.compile("\ud801([0-9]+)(=?)\ud801")  # An attribute's number. With "=", it names a field after itself.
_numbers = itertools.count()


@dataclass(eq=False)
class Attribute:
    """One column of one frame."""

    name: str
    qualifier: str = ""
    source: "Attribute | None" = None  # The column of the frame before that it passes on.
    is_joined: bool = False  # That frame is a side of this join.
    is_using_key: bool = False  # USING hid it, and every step can still reach it.
    aggregate: Column | None = None  # What a GROUP BY below is to compute for it.
    number: int = field(default_factory=_numbers.__next__)

    def __post_init__(self) -> None:
        self.origin: int = self.source.origin if self.source else self.number

    def passed_on(self, is_joined: bool = False) -> "Attribute":
        return Attribute(self.name, self.qualifier, self, is_joined, self.is_using_key)

    def kinship(self, number: int, origin: int) -> int:
        """A column that went into both sides of a join belongs to the side that its frame is."""
        if origin != self.origin:
            return 0
        each, is_side = self, True
        while each.number != number and each.source:
            each, is_side = each.source, each.is_joined
        return 1 if each.number != number else 3 if is_side else 2

    def is_called(self, parts: Sequence[str]) -> bool:
        """By [name], [qualifier, name] or either with a star."""
        *qualifier, name = map(str.lower, parts)
        return name in ("*", self.name.lower()) and qualifier in ([], [self.qualifier.lower()])


def reference_to(attributes: Sequence[Attribute], name: str) -> Column:
    return Column(f"\ud800{' '.join(f'{each.number}:{each.origin}' for each in attributes)}\ud800{name}")


def ambiguous(name: str) -> AnalysisException:
    return AnalysisException(
        f'error: "{name}" is ambiguous: several columns have that name [AMBIGUOUS_REFERENCE]\n'
        '  hint: Give each frame an alias("a"), and write col("a.x").',
        "AMBIGUOUS_REFERENCE",
    )


class Resolver:
    """Binds references to attributes. A plain name is left to the engine, which can tell it from a keyword."""

    def __init__(self, shown: list[Attribute], hidden: list[list[Attribute]]) -> None:
        """What was hidden last comes first."""
        self.levels = [shown, *hidden]
        self.used: dict[int, Attribute] = {}
        self.by_plain_name: list[Attribute] = []  # The hidden ones that a plain name may mean.

    def _first_level(self, name: str, found: list[list[Attribute]]) -> list[Attribute]:
        level = next(filter(None, found), [])
        if len(level) > 1:
            raise ambiguous(name)
        return level

    def _of_frame(self, identity: str, name: str) -> Attribute:
        number, origin = map(int, identity.split(":"))
        best = max((each.kinship(number, origin) for level in self.levels for each in level), default=0)
        if not best:
            raise AnalysisException(
                f'error: "{name}" is a column of another frame, or one that is gone by now [MISSING_ATTRIBUTES]\n'
                f'  hint: col("{name}") means whichever column has that name here.',
                "MISSING_ATTRIBUTES",
            )
        kin = [[each for each in level if each.kinship(number, origin) == best] for level in self.levels]
        return self._first_level(name, kin)[0]

    def find(self, token: str) -> tuple[list[Attribute], list[str]]:
        """What a name or a star means, if anything, and the fields that follow."""
        parts, of_frame = parts_of(token), re.match(OF_FRAME, token)
        if of_frame:
            return [self._of_frame(identity, parts[0]) for identity in of_frame[1].split()], parts[1:]
        if token == "*":
            return self.levels[0], []
        if len(parts) == 2 and token.endswith("*"):
            keys = [each for level in self.levels[1:] for each in level if each.is_using_key]
            found = [each for each in keys + self.levels[0] if each.is_called(parts)]
            if found:
                return found, []
        for level in self.levels if parts else []:
            for count in range(min(len(parts), 2), 0, -1):
                named = [each for each in level if each.name.lower() == parts[count - 1].lower()]
                found = [
                    each for each in named if each.is_called(parts[:count]) and (count > 1 or not each.is_using_key)
                ]
                if found:
                    return found, parts[count:]
        return [], []

    def whole(self, column: Column) -> list[Attribute]:
        """The columns that this is, if it is no more than a name or a star."""
        tokens = tokens_of(column._sql)
        found, fields = self.find(tokens[0][0]) if len(tokens) == 1 and not column._names else ([], [])
        if len(found) > 1 and not column._sql.endswith("*"):
            raise ambiguous(found[0].name)
        return [] if fields else found

    def bound(self, attribute: Attribute, names_field: bool = False) -> str:
        self.used[attribute.number] = attribute
        return f"\ud801{attribute.number}{'=' * names_field}\ud801"

    def _replacement(self, token: str, function: str, is_argument: bool, alone: set[str]) -> str:
        parts, is_star = parts_of(token), token.endswith("*")
        is_of_frame = token.startswith("\ud800")
        if is_star and len(parts) == 1 and (not is_argument or function == "count"):
            return "*"
        found, fields = self.find(token)
        if not found:
            return token
        if not is_of_frame and not is_star and len(parts) == len(fields) + 1:
            if found[0] not in self.levels[0] and len(found) == 1:
                self.by_plain_name.append(found[0])
                self.bound(found[0])
            return token
        if not is_of_frame and len(parts) > 1 and parts[0].lower() in alone:
            return token  # The text may declare that name itself, in a lambda or a subquery.
        if len(found) > 1 and (fields or not is_star):
            raise ambiguous(found[0].name)
        names_field = is_argument and not fields and function in ("struct", "arrays_zip")
        rest = "".join(".*" if is_star and part == "*" else f".{quoted_name(part)}" for part in fields)
        return ", ".join(self.bound(each, names_field) for each in found) + rest

    def bind(self, column: Column) -> Column:
        text, tokens = column._sql, tokens_of(column._sql)
        words = ["", *(token[0].lower() for token in tokens), ""]
        alone = {word for word in words if word.isidentifier()} if {"->", "select"} & set(words) else set()
        pieces, functions, done = [], [""], 0
        for before, token, after in zip(words, tokens, words[2:], strict=False):
            if token[0] == "(":
                functions.append(before)
            elif token[0] == ")":
                functions = functions[:-1] or [""]
            elif before != "." and (after != "(" or token[0][0] == "\ud800") and parts_of(token[0]):
                is_argument = before in ("(", ",") and after in (",", ")")
                pieces += [text[done : token.start()], self._replacement(token[0], functions[-1], is_argument, alone)]
                done = token.end()
        return Column("".join(pieces) + text[done:], column._needs, column._names, column._order)
