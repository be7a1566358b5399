"""A pipeline with its checkpoint and its output in MinIO, while both are hurt. `make torture-bucket` runs it."""

import json
import os
import random
import signal
import threading
import time
from collections import Counter

from kafka_cluster import wait_for
from s3_service import LOSE_ANSWER, LOSE_REQUEST, refusal

FAULTS = ("kill", "stop", "start_another", "freeze_and_start_another", "kill_store", "throttle", "lose_messages")
SQL = """SET checkpoint.interval = '150 milliseconds'; SET state.memory = 4MB;
CREATE TABLE events (id BIGINT) USING json OPTIONS ('path' = 'in.json');
CREATE TABLE firsts USING json OPTIONS ('path' = '{0}/firsts');
CREATE TABLE copies USING delta OPTIONS ('path' = '{0}/copies');
INSERT INTO firsts SELECT id FROM (SELECT DISTINCT id, repeat(sha2(string(id), 512), 20) FROM STREAM events);
INSERT INTO copies SELECT id FROM STREAM events WHERE id % 500 = 0"""


class Torture:
    def __init__(self, millrace, bucket, rng):
        self.millrace, self.bucket, self.rng = millrace, bucket, rng
        self.arguments = ["run", "-e", SQL.format(bucket.url), "--checkpoint", f"{bucket.url}/ck"]
        self.sent, self.bad, self.is_over = [], [], False
        (millrace.directory / "in.json").touch()
        self.start()

    def feed(self):
        """New ids, and repeats of old ones, which only restored state can tell."""
        while not self.is_over:
            ids = [*range(len(self.sent), len(self.sent) + 5), *self.rng.choices(self.sent or [0], k=5)]
            self.sent += ids
            self.bad += [f"bad {len(self.sent)}"] * (len(self.sent) % 200 == 0)
            with (self.millrace.directory / "in.json").open("a") as file:
                file.writelines(f'{{"id":{each}}}\n' for each in ids)
                file.writelines(f"{line}\n" for line in self.bad[-1:] * (len(self.sent) % 200 == 0))
            time.sleep(0.02)

    def start(self):
        path = self.millrace.directory / f"log-{len(self.millrace.started)}"
        with path.open("w") as log:
            self.process = self.millrace.start(*self.arguments, "--workers", self.rng.randint(1, 3), stderr=log)
        self.process.log = path

    def await_commits(self):
        def count():
            assert self.process.poll() is None, self.process.log.read_text()
            return sum(each.method == "PUT" and "/ck/data/" in each.path for each in self.bucket.front.requests)

        self.bucket.front.requests.clear()
        wanted = self.rng.randint(3, 20)
        wait_for(lambda: count() >= wanted)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.start()
        if self.rng.random() < 0.3:  # While it restores.
            time.sleep(self.rng.random() / 4)
            self.kill()

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0, self.process.log.read_text()
        self.start()

    def start_another(self, freezes=False):
        older = self.process
        if freezes:
            older.send_signal(signal.SIGSTOP)
        self.start()
        if freezes:
            self.await_commits()
            older.send_signal(signal.SIGCONT)
        assert older.wait(120) == 1 and "has taken over" in older.log.read_text(), older.log.read_text()

    def freeze_and_start_another(self):
        self.start_another(freezes=True)

    def kill_store(self):
        self.bucket.store.kill()
        self.bucket.store.start()

    def for_a_while(self, *outcomes):
        self.bucket.fault = lambda _: self.rng.choice(outcomes)
        time.sleep(1)
        self.bucket.fault = lambda _: None

    def throttle(self):
        self.for_a_while(None, refusal(503, "SlowDown"), refusal(500, "InternalError"))

    def lose_messages(self):
        self.for_a_while(None, LOSE_ANSWER, LOSE_ANSWER, LOSE_REQUEST)


def test_results_stay_exact(millrace, bucket):
    assert bucket.store.is_minio, "moto keeps nothing when it is killed"
    seed = int(os.environ.get("TORTURE_SEED", random.randrange(10**6)))
    rng = random.Random(seed)
    torture = Torture(millrace, bucket, rng)
    producer_thread = threading.Thread(target=torture.feed, daemon=True)
    producer_thread.start()
    faults = [FAULTS[number % len(FAULTS)] for number in range(int(os.environ.get("TORTURE_FAULTS", "100")))]
    rng.shuffle(faults)
    for number, fault in enumerate(faults, 1):
        torture.await_commits()
        print(f"seed {seed}, fault {number}: {fault}", flush=True)
        getattr(torture, fault)()
    torture.is_over = True
    producer_thread.join()
    torture.process.kill()
    torture.process.wait()
    assert millrace(*torture.arguments, "--available-now", status=None).returncode in (0, 3)

    def read(form, name):
        sql = f"CREATE TABLE t (id BIGINT) USING {form} OPTIONS ('path' = '{bucket.url}/{name}'); SELECT * FROM t"
        return Counter(json.loads(line)["id"] for line in millrace("run", "-e", sql, timeout=600).stdout.splitlines())

    assert read("json", "firsts") == Counter(set(torture.sent))
    assert read("delta", "copies") == Counter(each for each in torture.sent if each % 500 == 0)
    assert {json.loads(line)["raw"] for line in bucket.lines("ck/rejected/")} == set(torture.bad)
    manifest = bucket.get("ck/manifest")
    assert all(key.rpartition("/")[2].encode() in manifest for key in bucket.sizes("ck/data/"))
    print(dict(Counter(faults)))
    print(f"{len(torture.sent)} records, and {sum(bucket.sizes('ck/data/').values())} bytes of state")
