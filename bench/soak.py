"""soak.py BUILD MINUTES: windows, a join and deduplication under load. Memory, disk and latency must stay flat."""

import statistics
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from entrant import Entrant
from kafka_broker import Broker
from systems import MILLRACE, millrace_command
from workloads import WORKLOADS

RATE, SAMPLE_SECONDS, GROWTH_MAX = 2000, 20, 1.25
TIMED = "payments WATERMARK ts DELAY OF INTERVAL 5 SECONDS"
QUERIES = f"""SELECT DISTINCT ON (id) WITHIN WATERMARK id, card FROM {TIMED};
    CREATE TABLE discarded USING noop OPTIONS ('outputMode' = 'append');
    INSERT INTO discarded SELECT card, sum(amount) FROM {TIMED} GROUP BY card, window(ts, '30 seconds', '10 seconds');
    INSERT INTO discarded SELECT card, count(*) FROM {TIMED} GROUP BY card, session_window(ts, '2 seconds');
    INSERT INTO discarded SELECT a.id, b.amount FROM {TIMED} a LEFT JOIN {TIMED} b
        ON a.card = b.card AND b.ts > a.ts AND b.ts < a.ts + INTERVAL 5 SECONDS"""


def megabytes_in(directory: Path) -> float:
    total = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 2**20


def sample(entrant: Entrant) -> dict[str, float]:
    latency = entrant.latency(RATE, SAMPLE_SECONDS)["latency_ms"]
    assert entrant.log
    disk = megabytes_in(entrant.log.parent)
    return {
        "resident MB": entrant.megabytes("VmRSS"),
        "disk MB": disk,
        "p50 ms": latency["p50"],
        "p99 ms": latency["p99"],
    }


def main(build: Path, minutes: int) -> None:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        broker = Broker(Path(directory))
        stack.callback(broker.kill)
        broker.start()
        entrant = Entrant(MILLRACE, WORKLOADS["transform"], build, broker.address)
        stack.enter_context(entrant.resources)
        entrant.create_topics(2, 2)
        entrant.launch(partial(millrace_command, build, QUERIES))
        samples = []
        for _ in range(minutes * 60 // SAMPLE_SECONDS):
            samples.append(sample(entrant))
            print(", ".join(f"{value:.1f} {name}" for name, value in samples[-1].items()), file=sys.stderr)
    third = len(samples) // 3
    for name in samples[0]:
        thirds = [statistics.median(each[name] for each in samples[n * third : (n + 1) * third]) for n in range(3)]
        verdict = "met   " if thirds[2] <= GROWTH_MAX * thirds[1] else "MISSED"
        print(f"{verdict} {name}, the median of each third: {', '.join(f'{value:.1f}' for value in thirds)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
