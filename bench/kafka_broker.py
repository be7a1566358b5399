"""Starts and stops scripts/kafka-broker, for the benchmark and the tests."""

import itertools
import os
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent.parent / "scripts/kafka-broker"
START_SECONDS = 180
PORTS = range(10_000, 32_000)
_turns = itertools.count(os.getpid() * 211)  # Processes that run side by side start far apart.


def free_ports(count: int) -> list[int]:
    """Below the ports that the kernel gives out, one of which a client could take before the server binds it."""
    ports: list[int] = []
    while len(ports) < count:
        port = PORTS[next(_turns) % len(PORTS)]
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
    return ports


def classpath() -> str:
    """Fetch Kafka if it is not here yet."""
    return subprocess.check_output([SCRIPT, "--fetch"], text=True).strip()


class Broker:
    """One node, with a plain listener at `address`. `listeners` maps the names of others to their protocols."""

    def __init__(
        self,
        directory: Path,
        settings: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        java_options: str = "",
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.directory, self.log = directory, directory / "broker.log"
        self.ports = dict(zip(protocols, free_ports(len(protocols)), strict=True))
        self.address = self.address_of("PLAINTEXT")
        self.settings = {
            "listeners": ",".join(f"{name}://{self.address_of(name)}" for name in protocols),
            "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
            **(settings or {}),
        }
        self.environment = {"CONTROLLER_PORT": str(self.ports["CONTROLLER"]), "JAVA_OPTIONS": java_options}
        self.process: subprocess.Popen[bytes] | None = None

    def address_of(self, listener: str) -> str:
        return f"127.0.0.1:{self.ports[listener]}"

    def start(self) -> None:
        self.launch()
        self.await_listening()

    def launch(self) -> None:
        classpath()
        self.directory.mkdir(parents=True, exist_ok=True)
        settings = [f"{name}={value}" for name, value in self.settings.items()]
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                [str(SCRIPT), str(self.directory), str(self.ports["PLAINTEXT"]), *settings],
                stdout=output,
                stderr=output,
                env={**os.environ, **self.environment},
            )

    def await_listening(self) -> None:
        """It listens only when it is ready."""
        deadline = time.monotonic() + START_SECONDS
        while self.process and self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as attempt:
                if attempt.connect_ex(("127.0.0.1", self.ports["PLAINTEXT"])) == 0:
                    return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
