"""What --http costs in records per CPU-second, with the page and the metrics fetched every second."""

import statistics
import sys
import tempfile
import threading
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from entrant import Entrant
from kafka_broker import Broker, free_ports
from systems import MILLRACE, millrace_command
from workloads import WORKLOADS

ROUNDS, BACKLOG, TARGET_PERCENT = 60, 200_000, 2


def keep_fetching(port: int, is_over: threading.Event) -> None:
    while not is_over.wait(1):
        for path in "status", "metrics":
            urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}").read()


def main(build: Path) -> None:
    workload, [port], is_over = WORKLOADS["aggregate"], free_ports(1), threading.Event()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        broker = Broker(Path(directory))
        stack.callback(broker.kill)
        broker.start()

        def enter(*flags: str) -> Entrant:
            entrant = Entrant(MILLRACE, workload, build, broker.address)
            stack.enter_context(entrant.resources)
            entrant.create_topics(2, 2)
            entrant.fill(1)
            entrant.launch(lambda route: [*millrace_command(build, workload.sql, route), *flags])
            entrant.seconds_to_first_output()
            entrant.freeze()
            return entrant

        plain, watched = enter(), enter(f"--http={port}")
        fetcher = threading.Thread(target=keep_fetching, args=(port, is_over))
        fetcher.start()
        costs = []
        for number in range(ROUNDS):
            rates = {each: each.catch_up(BACKLOG)[1] for each in ((plain, watched), (watched, plain))[number % 2]}
            costs.append(100 * (1 - rates[watched] / rates[plain]))
        is_over.set()
        with watched.turn():
            fetcher.join()
    low, middle, high = statistics.quantiles(costs)
    verdict = "met   " if middle < TARGET_PERCENT else "MISSED"
    print(f"{verdict} {middle:.1f}% (quartiles {low:.1f} to {high:.1f}; under {TARGET_PERCENT})")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
