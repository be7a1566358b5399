"""Real faults while a pipeline upserts, deletes and appends. `make torture-postgres` runs it."""

import itertools
import os
import random
import threading
import time
from collections import Counter
from contextlib import nullcontext

import pytest
from pipelines import Running, paused
from postgres_server import Postgres

COUNTS = "SELECT id % 97 AS k, count(*) AS n FROM {} GROUP BY 1"
TOTALS = COUNTS + " HAVING count(*) % 3 > 0"
FAULTS = ("kill", "kill", "pause", "disconnect", "disconnect", "crash")
TAKE_OVERS = ("start another", "freeze and start another")


@pytest.mark.parametrize("where", ["directory", "bucket"])
def test_results_are_exact(millrace, request, where):
    checkpoint = f"{request.getfixturevalue('bucket').url}/ck" if where == "bucket" else "state"
    kinds = FAULTS + TAKE_OVERS * (where == "bucket")
    faults = [kinds[number % len(kinds)] for number in range(int(os.environ["MILLRACE_FAULTS"]))]
    rng, numbers, is_done = random.Random(1), itertools.count(), threading.Event()

    def feed():
        with (millrace.directory / "in.json").open("a") as file:
            while not is_done.wait(0.02):
                print(*(f'{{"id": {next(numbers)}}}' for _ in range(20)), sep="\n", file=file, flush=True)

    (millrace.directory / "in.json").touch()
    producer_thread = threading.Thread(target=feed, daemon=True)
    with Postgres() as db:
        db.sql("CREATE TABLE log (id bigint)")
        once = {"delivery": "exactly-once", "connectTimeout": 120}
        sql = "CREATE TABLE source (id BIGINT) USING json OPTIONS (path 'in.json');"
        sql += db.table("log", **once) + "INSERT INTO log SELECT * FROM STREAM source;"
        # At least once, deletes rely on notes that a restart from a bucket does not have.
        often = {"delivery": "at-least-once", "numPartitions": 2, "connectTimeout": 120}
        sql += db.table("counts", key="k", **often) + f"INSERT INTO counts {COUNTS.format('STREAM source')};"
        for name, options in {"totals": {"numPartitions": 2, "connectTimeout": 120}, "once": once}.items():
            sql += db.table(name, key="k", **options) + f"INSERT INTO {name} {TOTALS.format('STREAM source')};"
        running = Running(millrace, sql, checkpoint=checkpoint)
        producer_thread.start()
        rng.shuffle(faults)
        for fault in faults:
            before = db.sql("SELECT count(*) FROM log")
            running.wait_for(lambda known=before: db.sql("SELECT count(*) FROM log") != known)
            time.sleep(rng.random() * 0.2)
            if fault == "kill":
                running.kill()
                running = Running(millrace, sql, workers=rng.randint(1, 3), checkpoint=checkpoint)
            elif fault in TAKE_OVERS:
                older = running
                with paused(older.process) if "freeze" in fault else nullcontext():
                    running = Running(millrace, sql, workers=rng.randint(1, 3), checkpoint=checkpoint)
                    fed = (millrace.directory / "in.json").read_text().count("\n")
                    running.wait_for(lambda last=fed: db.sql(f"SELECT 1 FROM log WHERE id = {last + 100}"))
                assert "has taken over" in older.end(1)
            elif fault == "crash":
                db.crash()
                db.start()
            else:
                with paused(running.process):
                    time.sleep(0.3 if fault == "pause" else 0)
                    db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'millrace'")
        is_done.set()
        producer_thread.join()
        count = next(numbers)
        running.wait_for(lambda: db.sql("SELECT count(DISTINCT id) FROM log") == str(count))
        assert "rejected 0" in running.stop()
        assert db.sql("SELECT count(*) FROM log") == str(count)
        answer = db.sql(f"{TOTALS.format('log')} ORDER BY 1")
        assert answer == db.sql("SELECT * FROM totals ORDER BY 1") == db.sql("SELECT * FROM once ORDER BY 1")
        assert db.sql(f"{COUNTS.format('log')} ORDER BY 1") == db.sql("SELECT * FROM counts ORDER BY 1")
        print(f"{count} records through {dict(Counter(faults))}")
