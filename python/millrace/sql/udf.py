"""Users' Python objects as the engine's functions. They travel inside the SQL, pickled."""

import base64
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from millrace.errors import unsupported
from millrace.sql import types
from millrace.sql.column import Column, call, column_of, value_of
from millrace.sql.statements import Statement, declare, options_clause, string

if TYPE_CHECKING:
    from millrace.sql.dataframe import DataFrame


def pickled(code: object) -> str:
    """Python that defines `handler`."""
    data = base64.b64encode(import_module("cloudpickle").dumps(code)).decode()
    return f"import base64, pickle; handler = pickle.loads(base64.b64decode('{data}'))"


def definition(code: object, parameters: str, result: str, options: dict[str, object]) -> str:
    language = f"LANGUAGE PYTHON {options_clause(options)} HANDLER 'handler' AS {string(pickled(code))}"
    return f"({parameters}) RETURNS {result} {language}"


def table_of(schema: Any) -> str:
    columns = types.parse(schema)
    if not isinstance(columns, types.StructType):
        raise TypeError(f"rows need a StructType or a list of columns, not {schema!r}")
    return f"TABLE ({columns.toDDL()})"


class UserDefinedFunction:
    def __init__(self, func: Any, returnType: Any, batch: str | None = None) -> None:
        self.func, self.returnType, self._batch, self._traits = func, types.parse(returnType), batch, ""
        self.__name__: str = getattr(func, "__name__", type(func).__name__)

    def asNondeterministic(self) -> "UserDefinedFunction":
        self._traits = " NOT DETERMINISTIC"
        return self

    def _result(self) -> str:
        return self.returnType._sql() + self._traits

    def _definition(self, count: int) -> str:
        parameters = ", ".join(f"a{number} ANY" for number in range(count))
        return definition(self.func, parameters, self._result(), {"batch": self._batch})

    def _called_on(self, arguments: list[Column]) -> Column:
        from millrace.sql.functions import _ENGINE_NAMES

        name = f"{self.__name__}_udf" if self.__name__.lower() in _ENGINE_NAMES() else self.__name__
        function: Statement = declare("FUNCTION", name, self._definition(len(arguments)))
        called = call(function.name, *arguments)
        return Column(called._sql, called._needs | {function})

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named:
            unsupported("named arguments of a UDF", "Give them in order.")
        return self._called_on(list(map(column_of, arguments)))


class UserDefinedTableFunction(UserDefinedFunction):
    def _result(self) -> str:
        return table_of(self.returnType)

    def __call__(self, *arguments: Any, **named: Any) -> "DataFrame":
        from millrace.sql.session import SparkSession

        called = self._called_on(list(map(value_of, arguments)))
        return SparkSession.builder.getOrCreate()._frame(called._sql, called._needs)


def decorator(batch: str | None) -> Callable[..., Any]:
    """Takes udf(f, type), @udf, @udf(type) and @udf(returnType=type)."""

    def decorate(
        f: Any = None, returnType: Any = "string", functionType: object = None, useArrow: object = None
    ) -> Any:
        if f is None or isinstance(f, str | types.DataType):
            return lambda function: decorate(function, returnType if f is None else f, functionType)
        aggregates = batch and getattr(f, "__annotations__", {}).get("return") in (int, float, str, bool)
        if functionType not in ("SCALAR", "SCALAR_ITER") and (functionType or aggregates):
            unsupported("grouped pandas UDFs", "Use applyInPandas on each batch, in foreachBatch.")
        return UserDefinedFunction(f, returnType, batch)

    return decorate


def udtf(cls: Any = None, *, returnType: Any, useArrow: object = None) -> Any:
    return (
        UserDefinedTableFunction(cls, returnType) if cls else lambda given: UserDefinedTableFunction(given, returnType)
    )
