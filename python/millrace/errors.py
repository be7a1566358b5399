"""The exceptions, under PySpark's names."""

from typing import NoReturn


class PySparkException(Exception):
    subject = suggestion = ""  # From the engine: an unknown option or column, and the one that was probably meant.

    def __init__(self, message: str = "", errorClass: str | None = None) -> None:
        """The message is shown after the error class, unless it has that already."""
        super().__init__(f"[{errorClass}] {message}" if errorClass and errorClass not in message else message)
        self._condition = errorClass

    def getCondition(self) -> str | None:
        """Spark's error class, if the error has one."""
        return self._condition

    getErrorClass = getCondition


class AnalysisException(PySparkException):
    """The engine refuses a query."""


class ParseException(AnalysisException):
    """The text is not SQL."""


class PythonException(PySparkException):
    """A user's function raised."""


class StreamingQueryException(PySparkException):
    """A query failed while it ran."""


class Unsupported(PySparkException, NotImplementedError, AttributeError):
    """PySpark has this, and millrace does not."""


def unsupported(what: str, alternative: str) -> NoReturn:
    raise Unsupported(f"millrace does not support {what}. {alternative}")


class Partial:
    """A class that has only part of PySpark's methods, and says what to use in place of the others."""

    _ALTERNATIVES: dict[str, str] = {}
    _OTHERWISE = "Write it in SQL, with spark.sql()."

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        unsupported(f"{type(self).__name__}.{name}", self._ALTERNATIVES.get(name, self._OTHERWISE))
