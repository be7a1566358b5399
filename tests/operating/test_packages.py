"""The Debian package and the wheel, each unpacked or installed away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest
from pipelines import numbered

ROOT = Path(__file__).resolve().parents[2]


def from_deb(directory):
    [package] = ROOT.glob("build/test-packages/*.deb")
    assert "librdkafka" not in subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    subprocess.run(["dpkg-deb", "--extract", package, directory], check=True)
    assert (directory / "lib/systemd/system/millrace@.service").exists()
    return directory / "usr/bin/millrace"


def from_wheel(directory):
    [wheel] = ROOT.glob("build/test-packages/*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", directory / "bin/python", "install", "-q", wheel], check=True
    )
    return directory / "bin/millrace"


@pytest.mark.parametrize("install", [from_deb, from_wheel])
def test_it_runs_from_kafka_to_kafka(kafka, tmp_path, install):
    source, sink = kafka.topic(), kafka.topic()
    kafka.send(source, *numbered(3))
    program = install(tmp_path / "root")
    binary = next(path for path in (tmp_path / "root").rglob("bin/millrace") if path.read_bytes()[:4] == b"\x7fELF")
    assert "librdkafka" not in subprocess.check_output(["ldd", binary], text=True)
    assert "\nlibrdkafka 2.14.1\n" in subprocess.check_output([program, "--version"], text=True)
    command = [program, "run", "--available-now", "-e", kafka.copy(source, sink)]
    subprocess.run(command, cwd=tmp_path, env={}, check=True)
    assert kafka.rows(sink) == numbered(3)
