"""Finding and running the engine, which is a program of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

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


def without_sql(log: str) -> str:
    """Without the quoted SQL, which the user did not write, or the place in it."""
    return re.sub(r"(?m)^[ \d]*\|.*\n?|^\S+:\d+:\d+: ", "", log)


def error_text(log: str) -> str:
    """The last error."""
    return without_sql("error: " + log.rpartition("error: ")[2]).rstrip("\n")


def failure(status: int, log: str) -> PySparkException:
    text = error_text(log)
    if status == REFUSED:
        return (ParseException if "[PARSE_" in text else AnalysisException)(text)
    return (PythonException if "Traceback:" in text else PySparkException)(text)


def run(command: str, sql: str = "", *flags: str) -> str:
    """Return what it printed."""
    done = subprocess.run(
        [program(), command, *(["-"] if sql else []), *flags],
        input=sql,
        capture_output=True,
        encoding="utf-8",
        env=environment(),
    )
    if command == "run":
        sys.stderr.writelines(re.findall(r"(?m)^warning: .*\n(?:\s.*\n)*", without_sql(done.stderr)))
    if done.returncode not in FINISHED:
        raise failure(done.returncode, done.stderr)
    return done.stdout


def main() -> None:
    """The `millrace` command of a virtual environment."""
    os.environ.setdefault("MILLRACE_PYTHON", sys.executable)
    os.execv(program(), ["millrace", *sys.argv[1:]])
