"""One engine process that analyzes a job's steps, since starting one for each would take most of their time."""

import os
import subprocess
import tempfile
import threading
import weakref

from millrace import engine, log


def end(process: subprocess.Popen[bytes], owner: int) -> None:
    if owner == os.getpid():
        process.kill()
        process.communicate()


class Checker:
    """`millrace check --each`, which ends at the first script that it refuses."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        # In a session of its own, it outlives a Ctrl-C at Python's prompt. It ends with its input.
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self.log, env=environment, start_new_session=True
        )
        weakref.finalize(self, end, self.process, os.getpid()).atexit = False

    def ask(self, sql: str) -> str:
        assert self.process.stdin and self.process.stdout
        self.log.seek(0)
        self.log.truncate()
        self.process.stdin.write(sql.encode() + b"\0")
        self.process.stdin.flush()
        if line := self.process.stdout.readline():
            return line.decode()
        status = self.process.wait()
        self.log.seek(0)
        raise engine.failure(status, log.messages_in(line.decode(errors="replace") for line in self.log))


_lock = threading.Lock()
_idle: dict[object, Checker] = {}  # One at most, by all that its answers depend on.


def schema_line(sql: str, flags: list[str]) -> str:
    """What `millrace check --schema` prints for a script of one query."""
    if "\0" in sql:
        return engine.run("check", sql, "--schema", *flags)
    command, environment = [engine.program(), "check", "--schema", "--each", log.AS_JSON, *flags], engine.environment()
    key = os.getpid(), os.getcwd(), *command, *environment.items()
    with _lock:
        checker = _idle.pop(key, None)
    if not checker or checker.process.poll() is not None:
        checker = Checker(command, environment)
    line = checker.ask(sql)  # If this raises, the checker is not used again.
    with _lock:
        _idle.clear()
        _idle[key] = checker
    return line
