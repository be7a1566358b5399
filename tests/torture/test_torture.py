"""One pipeline on three brokers, while both are hurt. TORTURE_FAULTS, TORTURE_SECONDS and TORTURE_SEED vary it."""

import itertools
import os
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from changing_pipeline import EXACTLY_ONCE, ChangingPipeline
from confluent_kafka import ElectionType, Producer
from confluent_kafka.admin import NewPartitions
from kafka_cluster import wait_for
from pipelines import Running, ids, paused, run
from three_brokers import ThreeBrokers

# How many of a thousand faults are of each kind. A run starts with one of each, and the short run has no slow ones.
WEIGHTS = {"cut_response": 470, "kill": 40, "cut_request": 300, "freeze": 15, "kill_broker": 3, "move_leader": 125}
WEIGHTS |= {"cut_all": 34, "add_partition": 3, "remake_topic": 3, "pass_retention": 3}
SLOW = {"elect_unclean": 3, "restart_brokers": 1}
WEIGHTS |= SLOW
CUTS = {"cut_request", "cut_response", "cut_all"}  # They go on during the other faults, which spend most time waiting.
FAULTS_IN_A_ROW = 5  # Then the pipeline must show that it still works.
UNDELIVERED_MAX = 300
KEYS, START = 50, 1_704_110_400
QUERIES = """
    INSERT INTO copies SELECT id, {run} AS run, _metadata.partition AS part, _metadata.offset AS place FROM events;
    INSERT INTO totals SELECT k, count(*) AS n, sum(id) AS total FROM events GROUP BY k;
    INSERT INTO windows SELECT k, unix_seconds(window.start) AS start, sum(id) AS total
        FROM events WATERMARK ts DELAY OF INTERVAL 10 MINUTES GROUP BY k, window(ts, '10 seconds');
    INSERT INTO notes SELECT id FROM side"""


@pytest.fixture
def brokers(tmp_path):
    cluster = ThreeBrokers(tmp_path)
    try:
        cluster.start()
        yield cluster
    finally:
        for broker in cluster.brokers.values():
            broker.kill()


def event(number):
    return {"id": number, "k": number * 7 % KEYS, "ts": START + number // 10}


class Torture:
    """The topic `events` never loses a record. The topic `side` does, and its table accepts that."""

    def __init__(self, millrace, kafka, rng):
        self.millrace, self.kafka, self.rng = millrace, kafka, rng
        self.partitions, self.sent, self.notes, self.note_numbers = 3, 0, [], itertools.count()
        self.is_over, self.broker_kills = threading.Event(), itertools.count()
        for name in ("events", "copies", "totals", "windows", "notes"):
            kafka.topic(1 if name == "notes" else 3, name)
        self.make_side()
        self.changing = ChangingPipeline(kafka, rng.random())
        self.runs, self.cut_rng = itertools.count(), random.Random(rng.random())
        self.caused = []  # Each fault's kind, whether it met TLS, and its seconds.
        self.start()

    def make_side(self):
        self.kafka.topic(1, "side", min_insync_replicas=1)

    def next_sql(self):
        """Every other run has TLS and SCRAM."""
        kafka, number = self.kafka, next(self.runs)
        self.is_secure = number % 2 == 1
        route = kafka.options(self.is_secure)
        once = {"format": "json", **EXACTLY_ONCE, **route}
        codec = self.rng.choice(["none", "gzip", "snappy", "lz4", "zstd"])
        sql = self.changing.sql(route)
        sql += kafka.source("events", "id BIGINT, k INT, ts TIMESTAMP", name="events", **route)
        sql += kafka.source("side", name="side", failOnDataLoss="false", **route)
        sql += kafka.table("copies", topic="copies", format="json", key="part", kafka_compression_type=codec, **route)
        sql += kafka.table("notes", topic="notes", **once) + kafka.table("totals", topic="totals", key="k", **once)
        return sql + kafka.table("windows", topic="windows", outputMode="append", **once) + QUERIES.format(run=number)

    def start(self):
        self.pipeline = Running(self.millrace, self.next_sql(), workers=self.rng.randint(1, 4))

    def await_progress(self, wait):
        copied = sum(self.kafka.ends("copies"))
        wait(lambda: sum(self.kafka.ends("copies")) > copied)

    def wait_while_running(self, condition):
        self.pipeline.wait_for(condition)

    def cause(self, faults, rng, wait, deadline):
        for number, fault in enumerate(faults):
            if self.is_over.wait(rng.random() * 0.1) or time.monotonic() > deadline:
                return
            if number % FAULTS_IN_A_ROW == 0:
                self.await_progress(wait)
                print(f"{len(self.caused)} faults", flush=True)
            is_secure, began = self.is_secure, time.monotonic()
            getattr(self, fault)()
            self.caused.append((fault, is_secure, time.monotonic() - began))

    def feed(self):
        """It pauses while a partition takes nothing, or the others would run ahead and make those events late."""
        while not self.is_over.wait(0.005):
            self.kafka.producer.poll(0)
            if len(self.kafka.producer) > UNDELIVERED_MAX:
                continue
            self.kafka.put("events", event(self.sent), partition=self.sent % self.partitions)
            self.sent += 1
            self.changing.send_change()

    def send_aside(self, number):
        """With a producer of its own, since an idempotent one does not outlive its topic."""
        producer = Producer({**self.kafka.client, "enable.idempotence": True})
        producer.produce("side", b'{"id":%d}' % number)
        assert producer.flush(90) == 0

    def pass_a_note(self):
        self.notes.append(next(self.note_numbers))
        self.send_aside(self.notes[-1])
        self.pipeline.wait_for(lambda: self.notes[-1] in ids(self.kafka.committed_rows("notes")))

    def causing(self, message, cause):
        self.pass_a_note()
        before = self.pipeline.log.count(message)
        cause()
        self.pipeline.wait_for(lambda: self.pipeline.log.count(message) > before)

    def kill(self):
        self.pipeline.kill()
        self.start()

    def freeze(self):
        with paused(self.pipeline.process):
            time.sleep(self.rng.random())

    def kill_broker(self):
        wait_for(self.kafka.is_in_sync)
        # The first leads `side`, whose leader epoch is then higher than that of the topic which replaces it.
        leader = self.kafka.partition("side").leader
        broker = self.kafka.brokers[self.rng.randint(1, 3) if next(self.broker_kills) else leader]
        broker.kill()
        if self.rng.random() < 0.3:
            self.kill()
        broker.start()

    def restart_brokers(self):
        for broker in self.kafka.brokers.values():
            wait_for(self.kafka.is_in_sync)
            broker.process.terminate()
            broker.process.wait()
            broker.start()

    def move_leader(self):
        topic, number = self.rng.choice(["events", "copies", "copies", "totals"]), self.rng.randrange(3)

        def has_moved():
            leader = self.kafka.partition(topic, number).leader
            self.kafka.reassign(topic, number, [(leader + step) % 3 + 1 for step in range(3)])
            return self.kafka.elect(ElectionType.PREFERRED, topic, number)

        wait_for(has_moved)

    def elect_unclean(self):
        """The pipeline reads a note that only the leader of `side` has. Then the other replica takes over."""
        kafka = self.kafka
        wait_for(kafka.is_in_sync)
        leader = kafka.partition("side").leader
        follower, witness = self.rng.sample(sorted(kafka.brokers.keys() - {leader}), 2)
        kafka.reassign("side", 0, [leader, follower])
        wait_for(lambda: set(kafka.partition("side").replicas) == {leader, follower} and kafka.is_in_sync())
        self.pass_a_note()
        before = self.pipeline.log.count("has been truncated")
        with ExitStack() as thaw_follower:
            thaw_follower.enter_context(paused(kafka.brokers[follower].process))
            wait_for(lambda: kafka.partition_seen_by(witness, "side").isrs == [leader])
            self.pass_a_note()
            with paused(kafka.brokers[leader].process):
                thaw_follower.close()
                wait_for(lambda: kafka.elect(ElectionType.UNCLEAN, "side", 0, kafka.admin_of(witness)))
        self.pipeline.wait_for(lambda: self.pipeline.log.count("has been truncated") > before)
        self.pass_a_note()

    def cut(self, is_response):
        rng = self.cut_rng
        share, pause = rng.choice([0, rng.random(), 1]), rng.choice([0, 0, rng.random()])
        self.kafka.proxy.cut_next(is_response, share, pause)
        wait_for(lambda: not self.kafka.proxy.trap, pause=0.005)

    def cut_request(self):
        self.cut(is_response=False)

    def cut_response(self):
        self.cut(is_response=True)

    def cut_all(self):
        wait_for(lambda: self.kafka.proxy.writers)
        self.kafka.proxy.cut_all()

    def add_partition(self):
        more = NewPartitions("events", self.partitions + 1)
        self.causing("now reads", lambda: self.kafka.admin.create_partitions([more])["events"].result())
        self.kafka.producer.list_topics("events", timeout=30)
        self.partitions += 1

    def remake_topic(self):
        self.causing("has been deleted", lambda: self.kafka.delete("side"))
        self.make_side()
        self.pass_a_note()

    def pass_retention(self):
        self.pass_a_note()
        self.pipeline.kill()
        self.send_aside(-1)
        self.kafka.delete_before("side", self.kafka.ends("side")[0])
        self.start()
        self.pipeline.wait_for_log("older records were deleted")
        self.pass_a_note()

    def finish(self):
        assert self.kafka.producer.flush(90) == 0  # An event that the closing one overtook would be late.
        self.kafka.send("events", {**event(self.sent), "ts": START + self.sent + 3600})
        self.pass_a_note()
        self.pipeline.stop()
        return run(self.millrace, self.next_sql(), "--checkpoint", "state").stderr


def check(kafka, sent, notes):
    """From the input alone. The last event only closes the windows."""
    by_key, windows, totals = defaultdict(list), Counter(), defaultdict(list)
    for row in map(event, range(sent + 1)):
        by_key[row["k"]].append(row["id"])
        if row["id"] < sent:
            windows[row["k"], row["ts"] // 10 * 10] += row["id"]
    for row in kafka.committed_rows("totals"):
        totals[row["k"]].append(row)
    copies, places = kafka.committed_rows("copies"), defaultdict(list)
    assert set(ids(copies)) == set(range(sent + 1))
    for row in copies:
        places[row["run"], row["part"]].append(row["place"])
    # Only a restart may repeat rows. Within a run, each partition's come once and in order.
    assert all(each == list(range(each[0], each[0] + len(each))) for each in places.values())
    for key, numbers in by_key.items():
        assert [row["n"] for row in totals[key]] == list(range(1, len(numbers) + 1))
        assert totals[key][-1]["total"] == sum(numbers)
    closed = [((row["k"], row["start"]), row["total"]) for row in kafka.committed_rows("windows")]
    assert sorted(closed) == sorted(windows.items())
    assert ids(kafka.committed_rows("notes")) == notes


def test_faults_lose_and_repeat_nothing(millrace, brokers):
    rng = random.Random(int(os.environ.get("TORTURE_SEED", 1)))
    count = int(os.environ.get("TORTURE_FAULTS", 0))
    faults = [fault for fault in WEIGHTS if count or fault not in SLOW]
    faults += rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=max(count - len(faults), 0))
    cuts, others = [each for each in faults if each in CUTS], [each for each in faults if each not in CUTS]
    deadline = time.monotonic() + float(os.environ.get("TORTURE_SECONDS", "inf"))
    torture = Torture(millrace, brokers, rng)
    with ThreadPoolExecutor() as threads:
        feeding = threads.submit(torture.feed)
        cutting = threads.submit(torture.cause, cuts, torture.cut_rng, wait_for, deadline)
        try:
            torture.cause(others, rng, torture.wait_while_running, deadline)
            while not cutting.done():
                assert torture.pipeline.process.poll() is None, torture.pipeline.log
                time.sleep(0.05)
        finally:
            torture.is_over.set()
    feeding.result()
    cutting.result()
    log = torture.finish()
    check(brokers, torture.sent, torture.notes)
    torture.changing.check()
    assert "rejected 0, late 0" in log
    under_tls = sum(is_secure for _, is_secure, _ in torture.caused)
    print(f"{torture.sent} events through {len(torture.caused)} faults, {under_tls} under TLS and SCRAM")
    for kind in WEIGHTS:
        seconds = [each for fault, _, each in torture.caused if fault == kind]
        print(f"{len(seconds):5} {kind} in {sum(seconds):.0f} s")
