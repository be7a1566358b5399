"""Random queries over two changing tables and a stream, each written for millrace and for SQLite."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

COLUMNS = ("id", "a", "b")
CHANGING = ("t", "u")
STREAM = "s"
BESIDE_STATIC = "t"  # Static rows show in a script's first step, which deletes an unknown key of this table.


@dataclass(frozen=True)
class Query:
    """Its columns are all integers, and are named c0, c1 and so on."""

    ours: str
    sqlite: str
    width: int
    key: tuple[int, ...] | None  # Columns that tell its rows apart.
    tables: frozenset[str]
    may_append: bool  # Its rows may never change, so a join would look a changing table up.
    is_table: bool = False  # It only filters and projects a changing table.
    joins: int = 0


def select_list(exprs: Sequence[str]) -> str:
    return ", ".join(f"{expr} AS c{i}" for i, expr in enumerate(exprs))


def names(query: Query, alias: str = "x") -> list[str]:
    return [f"{alias}.c{i}" for i in range(query.width)]


def over(template: str, *inputs: Query, width: int, key: tuple[int, ...] | None, may_append: bool = False) -> Query:
    """Fill the template's {0} and {1} with the inputs. `<=>` is spelt IS in SQLite."""
    return Query(
        template.format(*(f"({query.ours})" for query in inputs)),
        template.replace("<=>", "IS").format(*(f"({query.sqlite})" for query in inputs)),
        width,
        key,
        frozenset().union(*(query.tables for query in inputs)),
        may_append,
        joins=sum(query.joins for query in inputs),
    )


class Generator:
    def __init__(self, rng: random.Random, stream: bool = True) -> None:
        self.rng = rng
        self.sources = (*CHANGING, *CHANGING, STREAM) if stream else CHANGING

    def value(self, columns: Sequence[str]) -> str:
        x, y, n = self.rng.choice(columns), self.rng.choice(columns), self.rng.randint(1, 3)
        forms = [f"{x} + {y}", f"{x} % {n + 1}", f"coalesce({x}, {n})", f"nullif({x}, {n})", f"{n} - {x}"]
        return x if self.rng.random() < 0.6 else self.rng.choice(forms)

    def condition(self, columns: Sequence[str], others: Sequence[str] = ()) -> str:
        right = self.value(others) if others else str(self.rng.randint(0, 3))
        return f"{self.value(columns)} {self.rng.choice(['<', '<=', '>', '>=', '<>', '<>'])} {right}"

    def scan(self) -> Query:
        table = self.rng.choice(self.sources)
        text = f"SELECT {select_list(COLUMNS)} FROM {table}"
        is_stream = table == STREAM
        return Query(text, text, 3, None if is_stream else (0,), frozenset([table]), is_stream, not is_stream)

    def static(self) -> Query:
        rows = ", ".join(f"({i}, {self.rng.randint(0, 3)}, {self.rng.choice(['NULL', 1, 2])})" for i in range(3))
        rows += ", (3, 1, 1)"
        ours = f"SELECT * FROM VALUES {rows} AS v(c0, c1, c2)"
        sqlite = f"SELECT {select_list(['column1', 'column2', 'column3'])} FROM (VALUES {rows})"
        return Query(ours, sqlite, 3, (0,), frozenset(), may_append=True)

    def filter(self, x: Query) -> Query:
        template = f"SELECT * FROM {{0}} x WHERE {self.condition(names(x))}"
        return replace(over(template, x, width=x.width, key=x.key, may_append=x.may_append), is_table=x.is_table)

    def project(self, x: Query) -> Query:
        key = x.key if self.rng.random() < 0.7 else None
        exprs = [f"x.c{i}" for i in key or ()] + [self.value(names(x)) for _ in range(self.rng.randint(1, 2))]
        kept = None if key is None else tuple(range(len(key)))
        made = over(f"SELECT {select_list(exprs)} FROM {{0}} x", x, width=len(exprs), key=kept, may_append=x.may_append)
        return replace(made, is_table=x.is_table)

    def explode(self, x: Query) -> Query:
        first, second, n = self.value(names(x)), self.value(names(x)), x.width
        ours = f"SELECT * FROM ({x.ours}) x LATERAL VIEW posexplode(array({first}, {second})) e AS c{n}, c{n + 1}"
        positions = "(SELECT 0 AS p UNION ALL SELECT 1)"
        sqlite = f"SELECT x.*, p AS c{n}, iif(p = 0, {first}, {second}) AS c{n + 1} FROM ({x.sqlite}) x, {positions}"
        key = None if x.key is None else (*x.key, n)
        return replace(x, ours=ours, sqlite=sqlite, width=n + 2, key=key, is_table=False)

    def call(self, x: Query) -> str:
        value = self.value(names(x))
        function = self.rng.choice(["count", "sum", "min", "max"])
        text = self.rng.choice(
            ["count(*)", f"{function}({value})", f"{function}({value})", f"{function}(DISTINCT {value})"]
        )
        if self.rng.random() < 0.2:
            text = f"{text} FILTER (WHERE {self.condition(names(x))})"
        elif self.rng.random() < 0.2:
            real = self.rng.choice([f"avg({value})", f"avg(DISTINCT {value})", f"sum(CAST({value} AS DOUBLE) / 4)"])
            text = f"CAST({real} * 8 AS INT)"
        return text

    def aggregate(self, x: Query) -> Query:
        keys = list(dict.fromkeys(self.value(names(x)) for _ in range(self.rng.choice([0, 1, 1, 1, 2]))))
        exprs = keys + [self.call(x) for _ in range(self.rng.randint(1, 2))]
        template = f"SELECT {select_list(exprs)} FROM {{0}} x"
        if keys:
            template += f" GROUP BY {', '.join(keys)}"
        if keys and self.rng.random() < 0.3:
            template += f" HAVING {self.call(x)} {self.rng.choice(['<', '>'])} {self.rng.randint(1, 3)}"
        return over(template, x, width=len(exprs), key=tuple(range(len(keys))))

    def distinct(self, x: Query) -> Query:
        key = tuple(range(x.width))
        return over("SELECT DISTINCT * FROM {0} x", x, width=x.width, key=key, may_append=x.may_append)

    def order(self, x: Query, is_total: bool) -> str:
        keys = [self.value(names(x)), *(names(x) if is_total else [])]
        return ", ".join(key + self.rng.choice(["", " DESC", " NULLS LAST"]) for key in keys)

    def rank(self, x: Query) -> Query:
        function = self.rng.choice(["row_number", "row_number", "rank", "dense_rank"])
        partition = self.rng.sample(range(x.width), self.rng.randint(0, 1))
        window = (
            "".join(f"PARTITION BY x.c{i} " for i in partition) + f"ORDER BY {self.order(x, function == 'row_number')}"
        )
        n = x.width
        limit = self.rng.choice(["= 1", "= 1", "<= 2", "< 4", "= 2", "BETWEEN 2 AND 3", "> 1"])
        ranked = f"(SELECT x.*, {function}() OVER ({window}) AS c{n} FROM {{0}} x) x WHERE c{n} {limit}"
        is_latest = function == "row_number" and limit == "= 1"
        if self.rng.random() < 0.4:
            key = tuple(partition) if is_latest else x.key
            return over(f"SELECT {select_list(names(x))} FROM {ranked}", x, width=n, key=key)
        by_rank = function == "row_number" and (x.key is None or self.rng.random() < 0.5)
        return over(f"SELECT * FROM {ranked}", x, width=n + 1, key=(*partition, n) if by_rank else x.key)

    def share(self, x: Query) -> Query:
        """An aggregate OVER whole partitions."""
        keys = ", ".join(self.value(names(x)) for _ in range(self.rng.randint(0, 2)))
        call = f"{self.rng.choice(['count', 'sum', 'min', 'max'])}({self.value(names(x))})"
        template = f"SELECT x.*, {call} OVER ({keys and f'PARTITION BY {keys}'}) AS c{x.width} FROM {{0}} x"
        return replace(over(template, x, width=x.width + 1, key=x.key), joins=x.joins + 1)

    def limit(self, x: Query) -> Query:
        limit = f"LIMIT {self.rng.randint(0, 3)}{self.rng.choice(['', '', ' OFFSET 1'])}"
        return over(f"SELECT * FROM {{0}} x ORDER BY {self.order(x, True)} {limit}", x, width=x.width, key=x.key)

    def on(self, x: Query, y: Query) -> str:
        left, right = names(x), names(y, "y")
        parts = [
            f"{self.value(left)} {self.rng.choice(['=', '=', '<=>'])} {self.value(right)}"
            for _ in range(self.rng.choice([0, 1, 1, 1, 1, 2]))
        ]
        if not parts or self.rng.random() < 0.3:
            parts.append(self.condition(left, right))
        if self.rng.random() < 0.2:
            parts.append(self.condition(self.rng.choice([left, right])))
        return " AND ".join(parts)

    def join(self, x: Query, y: Query) -> Query:
        kind = self.rng.choice(["", "LEFT", "LEFT", "RIGHT", "FULL"])
        # Under FULL, two rows that match nothing can both have nulls for their keys.
        has_key = kind != "FULL" and x.key is not None and y.key is not None
        padded = {"LEFT": y, "RIGHT": x}.get(kind)
        key = (*(x.key or ()), *(x.width + i for i in y.key or ()))
        template = f"SELECT {select_list(names(x) + names(y, 'y'))} FROM {{0}} x {kind} JOIN {{1}} y ON {self.on(x, y)}"
        is_unique = has_key and (padded is None or padded.is_table)
        return over(
            template,
            x,
            y,
            width=x.width + y.width,
            key=key if is_unique else None,
            may_append=x.may_append and y.may_append,
        )

    def subquery(self, x: Query, y: Query) -> Query:
        left, right = names(x), names(y, "y")
        tie = f" WHERE {self.rng.choice(right)} = {self.rng.choice(left)}" if self.rng.random() < 0.5 else ""
        negation = self.rng.choice(["", "NOT "])
        value = self.rng.choice(["count(*)", f"max({self.value(right)})", f"sum({self.value(right)})"])
        test = self.rng.choice(
            [
                f"{negation}EXISTS (SELECT 1 FROM {{1}} y WHERE {self.on(x, y)})",
                f"{self.value(left)} {negation}IN (SELECT {self.value(right)} FROM {{1}} y{tie})",
                f"({', '.join(self.rng.choices(left, k=2))}) {negation}IN "
                f"(SELECT {select_list(self.rng.choices(right, k=2))} FROM {{1}} y)",
                f"{self.value(left)} <= (SELECT {value} FROM {{1}} y{tie})",
            ]
        )
        may_append = x.may_append and y.may_append
        if self.rng.random() < 0.6:
            return over(f"SELECT * FROM {{0}} x WHERE {test}", x, y, width=x.width, key=x.key, may_append=may_append)
        template = f"SELECT x.*, CAST({test} AS INT) AS c{x.width} FROM {{0}} x"
        return over(template, x, y, width=x.width + 1, key=x.key, may_append=may_append)

    def combine(self, x: Query, y: Query) -> Query:
        operation = self.rng.choice(["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"])
        left, right = self.rng.choices(names(x), k=2), self.rng.choices(names(y, "y"), k=2)
        key: tuple[int, ...] | None = None if operation == "UNION ALL" else (0, 1)
        if key is None and x.key is not None and y.key is not None and len(x.key) == len(y.key) == 1:
            left, right, key = ["1", f"x.c{x.key[0]}", left[0]], ["2", f"y.c{y.key[0]}", right[0]], (0, 1)
        template = f"SELECT {select_list(left)} FROM {{0}} x {operation} SELECT {select_list(right)} FROM {{1}} y"
        return over(template, x, y, width=len(left), key=key, may_append=x.may_append and y.may_append)

    def match_copies(self, x: Query, y: Query) -> Query:
        """SQLite lacks INTERSECT ALL and EXCEPT ALL, so there the copies of each row are numbered."""
        operation = self.rng.choice(["INTERSECT", "EXCEPT"])
        left, right = self.value(names(x)), self.value(names(y, "y"))
        ours = f"SELECT {left} AS c0 FROM ({x.ours}) x {operation} ALL SELECT {right} FROM ({y.ours}) y"
        template = (
            f"SELECT c0 FROM (SELECT {left} AS c0, row_number() OVER (PARTITION BY {left}) FROM {{0}} x {operation} "
            f"SELECT {right}, row_number() OVER (PARTITION BY {right}) FROM {{1}} y)"
        )
        return replace(over(template, x, y, width=1, key=None), ours=ours)

    def query(self, depth: int) -> Query:
        if depth == 0:
            return self.scan()
        x = self.query(depth - 1)
        if self.rng.random() < 0.4 and x.joins < 2:
            y = self.query(self.rng.randrange(min(depth, 2)))
            if (x.may_append and y.is_table) or (y.may_append and x.is_table):
                x, y = (self.distinct(side) if side.is_table else side for side in (x, y))
            if BESIDE_STATIC in x.tables and self.rng.random() < 0.4:
                x, y = self.rng.sample([x, self.static()], 2)
            made = self.rng.choice([self.join, self.subquery, self.combine] * 2 + [self.join, self.match_copies])(x, y)
            return replace(made, joins=made.joins + 1)
        steps: list[Callable[[Query], Query]] = [self.filter, self.project, self.explode, self.distinct, self.limit]
        steps += [self.share] * (x.joins < 2)
        return self.rng.choice([*steps, self.aggregate, self.aggregate, self.rank, self.rank])(x)

    def keyed_query(self) -> Query:
        """A result that has no key is given one, by counting the copies of each row."""
        x = self.query(self.rng.randint(1, 4))
        if x.key is not None:
            return x
        template = f"SELECT x.*, count(*) AS c{x.width} FROM {{0}} x GROUP BY {', '.join(names(x))}"
        return over(template, x, width=x.width + 1, key=tuple(range(x.width)))


@dataclass(frozen=True)
class Change:
    table: str
    row: tuple[int | None, ...]
    deletes: bool


def random_changes(rng: random.Random, count: int, tables: Sequence[str]) -> list[Change]:
    """Few keys and values, so that rows are often replaced, tie, match and vanish."""
    values = [None, 0, 1, 1, 2, 2, 3]
    changes = []
    for table in rng.choices(tables, k=count):
        row = (rng.randrange(5), rng.choice(values), rng.choice(values))
        changes.append(Change(table, row, table != STREAM and rng.random() < 0.25))
    return changes
