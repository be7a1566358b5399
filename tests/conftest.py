"""Fixtures for every test. MILLRACE names the program under test; MILLRACE_VARIANTS names builds to repeat on."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import pytest
from apicurio import Apicurio
from bucket_fixtures import bucket, s3_store  # noqa: F401
from kafka_cluster import Cluster

ROOT = Path(__file__).resolve().parent.parent

# A sanitizer's finding must not look like one of millrace's own exit statuses.
# Checking all that memmem might read would make a loop of searches quadratic.
COMMON = "exitcode=66 intercept_memmem=0"
os.environ.setdefault("ASAN_OPTIONS", f"{COMMON} malloc_context_size=6 quarantine_size_mb=64")
os.environ.setdefault("UBSAN_OPTIONS", "exitcode=66 print_stacktrace=1")
os.environ.setdefault("TSAN_OPTIONS", f"{COMMON} halt_on_error=1 suppressions='{ROOT}/tests/tsan.supp'")
os.environ["MILLRACE_PYTHON"] = sys.executable
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's other threads spin when it is imported.
# No JVM here lives long enough to repay its optimising compiler, and checking bytecode is a fifth of each start.
os.environ["JAVA_TOOL_OPTIONS"] = (
    "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
# With no --checkpoint, rejected records would go to the home directory.
os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="millrace-tests-")
atexit.register(shutil.rmtree, os.environ["XDG_STATE_HOME"], ignore_errors=True)
# No test may find the machine's own cloud credentials, or go looking for them.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_"))]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)


class Millrace:
    """The program under test, run in a directory of the test's own."""

    def __init__(self, path, directory):
        self.path = str(path)
        self.directory = directory
        self.started = []

    def __call__(self, *args, stdin="", status=0, env=None, timeout=120):
        """Run to the end, and check the exit status unless it is None."""
        done = subprocess.run(
            [self.path, *map(str, args)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            cwd=self.directory,
            env={**os.environ, **(env or {})},
            timeout=timeout,
        )
        assert status is None or done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
        return done

    def start(self, *args, **popen):
        """Start in the background. It is killed when the test ends."""
        process = subprocess.Popen([self.path, *map(str, args)], cwd=self.directory, **popen)
        self.started.append(process)
        return process


def _running(path, directory):
    program = Millrace(path, directory)
    yield program
    for process in program.started:
        process.kill()
        process.wait()


PROGRAM = Path(os.environ.get("MILLRACE", ROOT / "build/millrace")).resolve()
BUILDS = {name: ROOT / "build" / name for name in os.environ.get("MILLRACE_VARIANTS", "").split()}
FULL_MATRIX = "MILLRACE_FULL_MATRIX" in os.environ  # `make test-matrix` repeats tests on every build.


def program_of(build):
    return BUILDS[build] / "millrace" if build in BUILDS else PROGRAM


@pytest.fixture
def millrace(tmp_path):
    """The release build."""
    yield from _running(PROGRAM, tmp_path)


def sanitizer_of(test):
    has_threads = test.path.parent.name in ("kafka", "cluster", "connectors", "operating", "user_code")
    return "tsan" if has_threads and zlib.crc32(test.name.encode()) % 2 else "asan"


def pytest_generate_tests(metafunc):
    if "each_millrace" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("builds")
        wanted = marker.args if marker else [sanitizer_of(metafunc.definition)]
        names = [name for name in BUILDS if FULL_MATRIX or name in wanted]
        metafunc.parametrize("each_millrace", names or ["default"], indirect=True)


@pytest.fixture
def each_millrace(request, tmp_path):
    """One sanitizer build, or those that the mark `builds` names. The full matrix takes each build in turn."""
    yield from _running(program_of(request.param), tmp_path)


@pytest.fixture(scope="session")
def kafka():
    """One real Apache Kafka for the whole session, with listeners for TLS and SASL."""
    with tempfile.TemporaryDirectory(prefix="millrace-kafka-") as directory:
        cluster = Cluster(Path(directory))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.broker.kill()


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory):
    """One real schema registry for the whole session."""
    with Apicurio(tmp_path_factory.mktemp("apicurio")) as registry:
        yield registry.ready()


def group_of(test):
    """The tests of a group take turns in one process, and share its servers. Four groups have a broker."""
    folder = test.path.parent.name
    if "apicurio" in test.fixturenames:
        return "kafka-0"
    if folder == "operating" or test.path.stem in ("test_cluster_page", "test_cluster_tasks", "test_cluster_losses"):
        return "browser"  # The last two files are here to even out the groups.
    if "kafka" in test.fixturenames:
        return "cluster" if folder == "cluster" else f"kafka-{zlib.crc32(test.path.name.encode()) % 2}"
    return "s3" if "s3_store" in test.fixturenames else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if group := group_of(item):
            item.add_marker(pytest.mark.xdist_group(group))
    # The short tests come last, so that the processes end together.
    items.sort(key=lambda item: item.path.parent.name == "cli")
