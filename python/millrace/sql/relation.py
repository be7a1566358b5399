"""The query behind a frame. Each step is a WITH query that reads the step before, and is analyzed at once.

A step gives only the columns that its frame shows. When a later one needs a hidden column, the steps in between are
written again, with that column after their own.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from millrace import checker
from millrace.errors import AnalysisException, unsupported
from millrace.sql import types
from millrace.sql.attributes import BOUND, Attribute, ambiguous
from millrace.sql.column import Column, combine, joined
from millrace.sql.statements import Needs, Statement, next_order, script
from millrace.sql.tokens import INPUT_FILE, names_in
from millrace.sql.types import quoted_name

if TYPE_CHECKING:
    from millrace.sql.session import SparkSession

NOTHING = Column("")
Writer = Callable[[list[Attribute]], Column]
_numbers = itertools.count()


def own_name(kind: str) -> str:
    return f"`{kind}#{next(_numbers)}`"


def standalone(query: Column) -> Column:
    """With its steps written out."""
    steps = {each for each in query._needs if each.is_step}
    listed = ",\n".join(f"{step.name} AS ({step.sql})" for step in sorted(steps))
    return Column(f"WITH {listed}\n{query._sql}" if steps else query._sql, query._needs - steps)


@dataclass(frozen=True)
class Scope:
    """A FROM clause with its conditions, and what the attributes are called there."""

    source: Column
    references: dict[int, str]
    renamed: dict[str, str] = field(default_factory=dict)  # The true names of those that could not keep them.
    conditions: tuple[Column, ...] = ()

    def written(self, bound: Column) -> Column:
        def reference(found: re.Match[str]) -> str:
            text = self.references[int(found[1])]
            name = next((true for name, true in self.renamed.items() if text.endswith(quoted_name(name))), None)
            return f"{text} AS {quoted_name(name)}" if found[2] and name else text

        return Column(BOUND.sub(reference, bound._sql), bound._needs)

    def true_title(self, title: str) -> str:
        for name in sorted(self.renamed, key=len, reverse=True):
            title = title.replace(f"{name} AS {self.renamed[name]}", name).replace(name, self.renamed[name])
        return title

    def query(self, items: Sequence[Column], rest: Column = NOTHING, head: str = "SELECT") -> Column:
        where = combine("WHERE {}", joined(list(self.conditions), " AND ")) if self.conditions else NOTHING
        return self.written(combine("{} {} FROM {} {} {}", Column(head), joined(list(items)), self.source, where, rest))

    def listing(self, attributes: Iterable[Attribute]) -> list[Column]:
        return [Column(self.references[each.number]) for each in attributes]


def registered_for(query: Column, registered: Needs) -> Needs:
    """The session's views and functions, if the text may name one."""
    return registered if registered and {each.name for each in registered} & names_in(query._sql) else frozenset()


def schema_of(session: "SparkSession", query: Column, scope: Scope | None = None) -> Any:
    return types.from_json(description_of(session, query, scope))


def description_of(session: "SparkSession", query: Column, scope: Scope | None = None) -> Any:
    """The schema as Spark's JSON, and `isStreaming` if the query reads a stream."""
    whole = standalone(query)
    sql = script(whole._needs | registered_for(query, session._defined), whole._sql)
    try:
        return json.loads(checker.schema_line(sql, session._flags()))
    except AnalysisException as error:
        missing = error.subject if (error.getCondition() or "").startswith("UNRESOLVED_COLUMN") else ""
        if missing == INPUT_FILE:
            unsupported(f"{INPUT_FILE} here", "Select it from JSON, CSV or text files, before a join, union or alias.")
        if scope and missing.lower() in map(str.lower, scope.renamed.values()):
            raise ambiguous(missing) from None
        error.args = (re.sub(r'(view )?"\w+#\d+" has no', "there is no", str(error)),)  # The user did not name steps.
        raise error.with_traceback(None) from None


@dataclass(eq=False)
class Relation:
    session: "SparkSession"
    attributes: list[Attribute]
    kinds: list[types.DataType]
    write: Writer  # Its query, with these hidden columns after its own.
    hidden: list[list[Attribute]] = field(default_factory=list)
    open_scope: Scope | None = None  # The next step goes on in it, so that a filter can become part of a join.
    is_grouped: bool = False  # An aggregate may be asked of it, as a hidden column.
    operands: list[Column] = field(default_factory=list)  # Of a UNION ALL, which the next one adds to.

    def __post_init__(self) -> None:
        self._order, self._registered = next_order(), self.session._defined
        self._steps: dict[tuple[Attribute, ...], Column] = {}

    @classmethod
    def of(cls, session: "SparkSession", source: Column, description: Any = None) -> "Relation":
        """From what FROM can name. The engine is asked for its description, unless that is given."""
        query, alias = combine("SELECT * FROM {}", source), own_name("table")
        schema: Any = types.from_json(description or description_of(session, query))
        attributes = [Attribute(name) for name in schema.names]
        references = {each.number: f"{alias}.{quoted_name(each.name)}" for each in attributes}
        scope = Scope(combine("{} AS {}", source, Column(alias)), references)
        are_unique = len(set(map(str.lower, schema.names))) == len(schema)
        kinds = [each.dataType for each in schema]
        return cls(session, attributes, kinds, lambda _: query, open_scope=scope if are_unique else None)

    @property
    def using_keys(self) -> list[Attribute]:
        return [each for level in self.hidden for each in level if each.is_using_key]

    @property
    def selectable(self) -> list[Attribute]:
        """The hidden columns that a select can still name."""
        return self.using_keys + [each for level in self.hidden for each in level if each.name == INPUT_FILE][:1]

    def step(self, extra: Sequence[Attribute] = ()) -> Column:
        """Its name. One that uses the session's names is a view, which binds them as they were when it was made."""
        if tuple(extra) not in self._steps:
            query, name = self.write(list(extra)), own_name("step")
            if registered := registered_for(query, self._registered):
                query = standalone(query)
                step = Statement(name, f"CREATE VIEW {name} AS {query._sql}", order=self._order)
            else:
                step = Statement(name, query._sql, is_step=True, order=self._order)
            self._steps[tuple(extra)] = Column(name, query._needs | registered | {step})
        return self._steps[tuple(extra)]

    def closed_scope(self, wanted: Iterable[Attribute] = (), by_plain_name: Sequence[Attribute] = ()) -> Scope:
        """A column has its true name there, unless that repeats, or it is hidden and no plain name means it."""
        extra = [each for each in dict.fromkeys(wanted) if each not in self.attributes]
        counts, alias = Counter(each.name.lower() for each in self.attributes), own_name("table")
        keeps = {*by_plain_name, *(each for each in self.attributes if counts[each.name.lower()] == 1)}
        names = {
            each: each.name if each in keeps else f"{each.name}#{position}"
            for position, each in enumerate(self.attributes + extra)
        }
        listed = f"({', '.join(map(quoted_name, names.values()))})" if names else ""
        return Scope(
            combine("{} AS {}", self.step(extra), Column(alias + listed)),
            {each.number: f"{alias}.{quoted_name(name)}" for each, name in names.items()},
            {name: each.name for each, name in names.items() if each not in keeps},
        )

    def is_open_for(self, wanted: Iterable[Attribute]) -> bool:
        return self.open_scope is not None and all(each.number in self.open_scope.references for each in wanted)

    def scope(self, wanted: Sequence[Attribute] = (), by_plain_name: Sequence[Attribute] = ()) -> Scope:
        if self.open_scope and self.is_open_for(wanted) and not by_plain_name:
            return self.open_scope
        return self.closed_scope(wanted, by_plain_name)

    def query(self, names: Sequence[str], form: str = "{}") -> Column:
        """A whole one, whose columns have these names."""
        scope = self.closed_scope()
        items = [
            Column(f"{form.format(scope.references[each.number])} AS {quoted_name(name)}")
            for each, name in zip(self.attributes, names, strict=True)
        ]
        return standalone(scope.query(items))
