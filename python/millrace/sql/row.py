"""A tuple whose fields have names."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, ClassVar


class Row(tuple[Any, ...]):
    """Row(a=1, b=2) is a row. Row("a", "b") is called with values to make one."""

    __slots__ = ()
    __fields__: ClassVar[list[str]]
    _of: ClassVar[Callable[[Iterable[Any]], "Row"]]

    def __new__(cls, *values: Any, **named: Any) -> "Row":
        if values and named:
            raise ValueError("a Row takes values by position or by name, not both")
        return tuple.__new__(row_class(tuple(named)), named.values()) if named else tuple.__new__(cls, values)

    def __call__(self, *values: Any) -> "Row":
        return named_row(tuple(self), values)

    def __getitem__(self, item: Any) -> Any:
        return tuple.__getitem__(self, self.__fields__.index(item) if isinstance(item, str) else item)

    def __contains__(self, item: object) -> bool:
        return item in self.__fields__ if hasattr(self, "__fields__") else tuple.__contains__(self, item)

    def asDict(self, recursive: bool = False) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, Row):
                return value.asDict(True)
            if isinstance(value, dict):
                return {key: plain(each) for key, each in value.items()}
            return list(map(plain, value)) if isinstance(value, list) else value

        return dict(zip(self.__fields__, map(plain, self) if recursive else self, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return (named_row, (tuple(self.__fields__), tuple(self))) if hasattr(self, "__fields__") else (Row, tuple(self))

    def __repr__(self) -> str:
        if not hasattr(self, "__fields__"):
            return f"<Row({', '.join(map(repr, self))})>"
        return f"Row({', '.join(f'{name}={value!r}' for name, value in zip(self.__fields__, self, strict=True))})"


@cache
def row_class(names: tuple[str, ...]) -> type[Row]:
    def field(index: int) -> property:
        return property(lambda row: tuple.__getitem__(row, index))

    fields = {name: field(index) for index, name in reversed(list(enumerate(names))) if not hasattr(Row, name)}
    made: type[Row] = type("Row", (Row,), {**fields, "__slots__": (), "__fields__": list(names)})
    made._of = staticmethod(partial(tuple.__new__, made))
    return made


def named_row(names: tuple[str, ...], values: Iterable[Any]) -> Row:
    return row_class(names)._of(values)
