"""Finding and running the engine, which is a program of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from millrace import log
from millrace.errors import AnalysisException, ParseException, PySparkException, PythonException

REFUSED = 2
FINISHED = (0, 3)  # The second says that records were rejected.


def program() -> str:
    packaged = Path(__file__).parent / "bin/millrace"
    found = os.environ.get("MILLRACE") or (str(packaged) if packaged.exists() else shutil.which("millrace"))
    if not found:
        raise PySparkException("there is no millrace program: pip install the package, or name one in MILLRACE")
    return found


def environment() -> dict[str, str]:
    """Has users' functions run in this interpreter, with the modules that it can import."""
    return {**os.environ, "MILLRACE_PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def failure(status: int, messages: Iterable[log.Message]) -> PySparkException:
    error = log.last_error(messages)
    if status == REFUSED:
        return error.exception(ParseException if error.condition.startswith("PARSE_") else AnalysisException)
    return error.exception(PythonException if error.has_traceback else PySparkException)


def run(command: str, sql: str = "", *flags: str) -> str:
    """Return what it printed."""
    done = subprocess.run(
        [program(), command, *(["-", log.AS_JSON] if sql else []), *flags],
        input=sql,
        capture_output=True,
        encoding="utf-8",
        env=environment(),
    )
    messages = list(log.messages_in(done.stderr.split("\n")))
    if command == "run":
        sys.stderr.writelines(f"{each.text}\n" for each in messages if each.level == "warning")
    if done.returncode not in FINISHED:
        raise failure(done.returncode, messages)
    return done.stdout


def main() -> None:
    """The `millrace` command of a virtual environment."""
    os.environ.setdefault("MILLRACE_PYTHON", sys.executable)
    os.execv(program(), ["millrace", *sys.argv[1:]])
