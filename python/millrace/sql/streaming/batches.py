"""The job's side of connectors/simple/batches.c."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from millrace.sql import types
from millrace.sql.attributes import Attribute
from millrace.sql.dataframe import DataFrame
from millrace.sql.stored import in_file

BatchFunction = Callable[[DataFrame, int], Any]


class Batches:
    def __init__(self, frame: DataFrame, function: BatchFunction, path: Path) -> None:
        self._session, self._function, self._path = frame.sparkSession, function, path
        # A batch is kept with its label, so it is read rightly even if the job has been changed since.
        self.options = {"path": str(path), "label": json.dumps(frame.schema.jsonValue())}

    def consume(self, lines: Iterable[str]) -> Iterator[None]:
        """Yields once the function has returned from each batch."""
        for line in lines:
            if not line.endswith("\n"):  # The engine has died.
                return
            number, _, label = line.partition(" ")
            schema: Any = types.from_json(json.loads(label))
            attributes, kinds = list(map(Attribute, schema.names)), [field.dataType for field in schema]
            path = self._path.replace(self._session._new_file("rows"))
            self._function(DataFrame(in_file(self._session._clone(), attributes, kinds, path)), int(number))
            yield
