"""The bucket tests that take seconds each. `make torture-bucket` runs them."""

import io
import itertools
import json
import os
import shutil
import ssl
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from kafka_cluster import make_certificates, wait_for
from pipelines import Running, numbered, run
from s3_service import LOSE_ANSWER, Front, read_chunks, refusal
from s3_store import KEY_ID, REGION, SECRET
from test_bucket_checkpoints import Pipeline
from test_bucket_lease import LEASE_SECONDS, Counts
from test_bucket_tables import check_parts_go_together, ids, table
from test_kafka_exactly_once import copy
from web import Site


def test_the_bucket_follows_the_live_state(millrace, bucket):
    pipeline = Pipeline(millrace, bucket)
    process = pipeline.start()
    for number in range(66):
        pipeline.publish(number)
    wait_for(lambda: len(bucket.sizes()) < 20)
    process.kill()
    process.wait()
    bucket.put("a b/ck/data/1-0123456789abcdef", b"never committed")
    pipeline.add(*range(70))
    pipeline.run()
    assert pipeline.output() == list(range(70))
    manifest = bucket.get("a b/ck/manifest")
    assert b".sst" in manifest
    assert all(key.rpartition("/")[2].encode() in manifest for key in bucket.sizes("a b/ck/data/"))


@pytest.mark.parametrize("form", ["json", "parquet", "delta"])
def test_a_stream_goes_through_a_table_exactly_once(millrace, bucket, tmp_path, form):
    middle = table("m", "id INT, k STRING", form, f"s3a://{bucket.name}/a b/m", partitionBy="k")
    source = table("t", "id INT", "json", f"{bucket.url}/in")
    quick = "SET checkpoint.interval = '20 milliseconds';"
    fill = f"{quick} {source} {middle} INSERT INTO m SELECT id, 'é/%' AS k FROM STREAM t"
    bucket.put("in/1.json", '{"id":1}')
    millrace("run", "-e", fill, "--checkpoint", f"{bucket.url}/ck", "--available-now")
    with (tmp_path / "rows").open("w") as rows:
        reader = millrace.start("run", "-e", middle + "SELECT * FROM STREAM m", stdout=rows, stderr=subprocess.PIPE)
    wait_for((tmp_path / "rows").read_text)

    bucket.fault = lambda request: refusal(503, "SlowDown") if "a%20b" in request.path else None
    assert any(b"tried again" in line for line in reader.stderr)
    seen = set()

    def lose_first_answers(request):
        is_new = request.method in ("PUT", "POST") and request.path not in seen
        seen.add(request.path)
        return LOSE_ANSWER if is_new else None

    bucket.fault = lose_first_answers
    writer = millrace.start("run", "-e", fill, "--checkpoint", f"{bucket.url}/ck")
    bucket.put("in/2.json", '{"id":2}')
    wait_for(lambda: '"id":2' in (tmp_path / "rows").read_text())
    for process in (writer, reader):
        process.terminate()
        assert process.wait() == 0
    wanted = [{"id": 1, "k": "é/%"}, {"id": 2, "k": "é/%"}]
    assert list(map(json.loads, (tmp_path / "rows").read_text().splitlines())) == wanted
    assert ids(millrace("run", "-e", middle + "SELECT * FROM m ORDER BY id")) == [1, 2]


JOB = """
import sys
from millrace.sql import SparkSession
spark, url = SparkSession.builder.getOrCreate(), sys.argv[1]
spark.createDataFrame([(1, "a"), (2, "b")], "id INT, k STRING").write.partitionBy("k").json(f"{url}/in")
spark.range(1).write.mode("ignore").json(f"{url}/in")
stream = spark.readStream.schema(spark.read.json(f"{url}/in").schema).json(f"{url}/in")
for _ in range(2):
    writer = stream.writeStream.format("parquet").option("checkpointLocation", f"{url}/ck")
    writer.trigger(availableNow=True).start(f"{url}/out").awaitTermination()
print(sorted(map(tuple, spark.read.parquet(f"{url}/o*/part-*").collect())))
"""


def test_from_pyspark(millrace, bucket):
    environment = os.environ | {"MILLRACE": millrace.path, "PYTHONPATH": str(Path(__file__).parents[2] / "python")}
    command = [sys.executable, "-c", JOB, f"s3a://{bucket.name}"]
    done = subprocess.run(command, env=environment, cwd=millrace.directory, capture_output=True, text=True)
    assert done.stdout == "[(1, 'a'), (2, 'b')]\n", done.stderr


def test_a_large_object_goes_in_parts(millrace, bucket):
    turns = itertools.count()
    bucket.fault = lambda request: LOSE_ANSWER if b"<Complete" in request.body[:9] and next(turns) == 0 else None
    declared = table("t", "id INT, s STRING", "csv", f"{bucket.url}/t.csv")
    millrace("run", "-e", declared + "INSERT INTO t SELECT explode(sequence(1, 9)), repeat('x', 1000000)")
    assert len({request.path for request in bucket.front.requests if "partNumber=" in request.path}) == 2
    assert ids(millrace("run", "-e", declared + "SELECT sum(length(s) + id) AS id FROM t")) == [9000045]


def test_parquet_parts_are_uploaded_together(millrace, bucket):
    check_parts_go_together(millrace, bucket, "parquet")


@pytest.mark.parametrize("form", ["json", "parquet", "delta"])
def test_https_and_keys_that_are_renewed(millrace, bucket, tmp_path, monkeypatch, form):
    make_certificates(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "broker.pem")
    tokens = tmp_path / "token"
    tokens.write_text("first")
    expiry = "$(date -u -d '+4 seconds' +%FT%TZ)"
    keys = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "Expiration": expiry}
    (tmp_path / "keys.sh").write_text(f"cat <<END\n{json.dumps(keys | {'SessionToken': f'$(cat {tokens})'})}\nEND\n")
    (tmp_path / "config").write_text(f"[default]\ncredential_process = sh {tmp_path}/keys.sh\n")

    def check_token(request):
        is_valid = request.headers["X-Amz-Security-Token"] == tokens.read_text()
        return None if is_valid else refusal(400, "ExpiredToken")

    class SecureFront(Front):
        def setup(self):
            self.request = context.wrap_socket(self.request, server_side=True, do_handshake_on_connect=False)
            super().setup()

        def forward(self, request):
            """The store knows no tokens, so it gets a signature without one."""
            if request.headers["Content-Encoding"] == "aws-chunked":  # As AWS's library sends a body over TLS.
                request = replace(request, body=read_chunks(io.BytesIO(request.body)))
            signed = AWSRequest(request.method, bucket.store.url + request.path, data=request.body)
            for name in ("If-Match", "If-None-Match", "Range", "Content-Type"):
                if name in request.headers:
                    signed.headers[name] = request.headers[name]
            S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", REGION).add_auth(signed)
            return super().forward(replace(request, headers=signed.headers))

    sql = table("t", "id INT", "json", "in.json") + table("m", "id INT", form, f"{bucket.url}/m")
    (tmp_path / "in.json").write_text('{"id":1}\n')
    with Site(None, SecureFront) as front:
        front.bucket, bucket.fault = bucket, check_token
        monkeypatch.setenv("AWS_ENDPOINT_URL", front.url.replace("http:", "https:"))
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        assert "certificate" in millrace("state", f"{bucket.url}/ck", "list", status=1).stderr
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "authority.crt"))
        running = Running(millrace, sql + "INSERT INTO m SELECT * FROM STREAM t", checkpoint=f"{bucket.url}/ck")
        running.wait_for(lambda: bucket.sizes("m/"))
        tokens.write_text("second")
        with (tmp_path / "in.json").open("a") as file:
            file.write('{"id":2}\n')
        written = "m/_delta_log/00000000000000000001.json" if form == "delta" else f"00000002.{form}"
        running.wait_for(lambda: any(key.endswith(written) for key in bucket.sizes("m/")))
        assert ids(millrace("run", "-e", sql + "SELECT * FROM m ORDER BY id")) == [1, 2]
        assert SECRET not in running.stop()


def test_an_outage_bounds_the_disk_and_memory(millrace, bucket, tmp_path):
    sql = "CREATE TABLE ticks USING rate OPTIONS (rowsPerSecond 4000); SET state.memory = 32MB;"
    sql += table("o", "", "json", "out") + "INSERT INTO o SELECT repeat('x', 20000) AS x FROM ticks"
    progress = tmp_path / "progress"
    running = Running(millrace, sql, "--progress", progress, checkpoint=f"{bucket.url}/ck")
    running.wait_for(lambda: list(tmp_path.glob("out/part-*")))
    bucket.fault = lambda _: refusal(503, "SlowDown")

    def pending():
        return sum(file.stat().st_size for file in tmp_path.glob("tmp/*/checkpoint/output/*/pending-*"))

    running.wait_for_log("SlowDown")
    running.wait_for(lambda: pending() > 256 << 20)
    reports = progress.read_text().count("\n")
    running.wait_for(lambda: progress.read_text().count("\n") > reports + 3)
    print(f"{pending() >> 20} MB pending, {running.resident_megabytes():.0f} MB resident")
    assert pending() < 260 << 20 and running.resident_megabytes() < 200
    bucket.fault = lambda _: None
    running.wait_for(lambda: any(part.stat().st_size > 250 << 20 for part in tmp_path.glob("out/part-*")))
    running.kill()
    shutil.rmtree(tmp_path / "out")
    shutil.rmtree(tmp_path / "tmp")


def test_an_outage_bounds_the_memory_of_state(millrace, bucket, tmp_path):
    sql = "CREATE TABLE ticks USING rate OPTIONS (rowsPerSecond 10000); SET state.memory = 32MB;"
    sql += "CREATE TABLE o USING noop;"
    sql += "INSERT INTO o SELECT DISTINCT value, repeat(string(value), 1000) AS x FROM ticks"
    progress = tmp_path / "progress"
    running = Running(millrace, sql, "--progress", progress, checkpoint=f"{bucket.url}/ck")
    running.wait_for(lambda: bucket.sizes("ck/data/"))
    bucket.fault = lambda _: refusal(503, "SlowDown")
    running.wait_for(lambda: progress.read_text().count("\n") > 12)
    print(f"{running.resident_megabytes():.0f} MB resident")
    assert running.resident_megabytes() < 300


def test_update_mode_flows_on_in_an_outage(millrace, bucket):
    with Site(lambda _: (200, "")) as site:
        counts = Counts(millrace, bucket, site, "update")
        running = counts.start()
        counts.add()
        running.wait_for(lambda: counts.highest() == 1)
        bucket.fault = lambda _: refusal(503, "SlowDown")
        time.sleep(LEASE_SECONDS)
        counts.add()
        running.wait_for(lambda: counts.highest() == 2)
        bucket.fault = lambda _: None
        running.stop()


def test_exactly_once_in_kafka(millrace, bucket, kafka):
    """A refused row leaves an epoch unpublished, and a deleted group stands for offsets that have expired."""
    source, sink = kafka.topic(), kafka.topic(cleanup_policy="compact")
    query = "INSERT INTO sink SELECT id, nullif(id, 2) AS k FROM source"
    sql, url = copy(kafka, source, sink, query, key="k", kafka_transactional_id=sink), f"{bucket.url}/ck"
    kafka.send(source, {"id": 0})
    run(millrace, sql, "--checkpoint", url)
    kafka.send(source, *numbered(1, 3))
    run(millrace, sql, "--checkpoint", url, "--set", "errors.policy=fail", status=1)
    (group,) = kafka.transactional_ids(sink)
    kafka.admin.delete_consumer_groups([group])[group].result()
    refused = run(millrace, sql, "--checkpoint", url, status=1).stderr
    assert "cannot tell whether Kafka has" in refused and "partition 0 to 2." in refused
    offsets = ConsumerGroupTopicPartitions(group, [TopicPartition(sink, 0, 2)])
    kafka.admin.alter_consumer_group_offsets([offsets])[group].result()
    for first in range(3, 33, 10):
        running = Running(millrace, sql, checkpoint=url)
        ends = sum(kafka.ends(sink))
        kafka.send(source, *numbered(first, first + 10))
        running.wait_for_count(kafka, sink, ends + 1)
        running.kill()
    run(millrace, sql, "--checkpoint", url)
    assert sorted(row["id"] for row in kafka.committed_rows(sink)) == [0, *range(3, 33)]
