"""Multipart uploads that a killed run leaves unfinished."""

import os
import signal
import threading
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import unquote

import pytest
from pipelines import Running
from s3_service import LOSE_REQUEST, refusal


def unfinished(bucket, prefix):
    listing = bucket.client.list_multipart_uploads(Bucket=bucket.name, Prefix=prefix)
    return [each["Key"] for each in listing.get("Uploads", ())]


def listing_of(*uploads):
    """Neither store can be told an upload's age."""
    entry = "<Upload><Key>{}</Key><UploadId>{}</UploadId><Initiated>{:%FT%T}.000Z</Initiated></Upload>"
    now = datetime.now(timezone.utc)
    return 200, "".join(entry.format(key, id, now - timedelta(days)) for key, id, days in uploads)


def is_part(request):
    return "partNumber" in request.path


@pytest.mark.parametrize(("form", "may_list"), [("json", True), ("json", False), ("parquet", True)])
def test_the_next_run_aborts_its_own(millrace, bucket, form, may_list):
    (millrace.directory / "in.json").write_text('{"size": 9000000}\n')
    sql = f"""CREATE TABLE t (size INT) USING json OPTIONS (path 'in.json');
        CREATE TABLE o USING {form} OPTIONS (path '{bucket.url}/a +é');
        INSERT INTO o SELECT repeat('x', size) AS text FROM STREAM t"""
    killed = threading.Event()
    bucket.fault = lambda request: killed.wait() and LOSE_REQUEST if is_part(request) else None
    running = Running(millrace, sql)
    begun, *_ = running.wait_for(lambda: [each.path for each in bucket.front.requests if is_part(each)])
    tasks = Path(f"/proc/{running.process.pid}/task")
    children = [int(each) for file in tasks.glob("*/children") for each in file.read_text().split()]
    running.kill()
    for child in children:  # Parquet's Python process would finish the upload.
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
    killed.set()

    key = unquote(begun.partition("?")[0]).split("/", 2)[2]
    assert key in unfinished(bucket, key)
    bucket.client.create_multipart_upload(Bucket=bucket.name, Key=f"{key}.other")
    denied = None if may_list else refusal(403, "AccessDenied")
    bucket.fault = lambda request: denied if "&uploads=" in request.path else None
    done = millrace("run", "--available-now", "--checkpoint", "state", "-e", sql)
    assert list(bucket.sizes()) == [key] and unfinished(bucket, f"{key}.other")
    assert (key in unfinished(bucket, key)) == ("s3:ListBucketMultipartUploads" in done.stderr) == (not may_list)


def test_an_upload_that_an_outage_cut_short_is_aborted(millrace, bucket):
    def fail_the_first_upload(request):
        begun = [each for each in bucket.front.requests if each.method == "POST" and "?uploads" in each.path]
        return refusal(400, "Unwell") if is_part(request) and len(begun) == 1 else None

    bucket.fault = fail_the_first_upload
    millrace("run", "-e", f"CREATE TABLE o USING parquet OPTIONS (path '{bucket.url}/t'); INSERT INTO o SELECT 1 a")
    [key] = bucket.sizes()
    assert not unfinished(bucket, key)


@pytest.mark.parametrize(
    ("form", "path", "key", "foreign"),
    [
        ("csv", "t", "t/day=1/part-0123456789abcdef-00000001.csv", "t/part-00000-7d1c-4a-c000.csv"),
        ("json", "t.json", "t.json", "t.json.gz"),
        ("delta", "t", "t/part-00000-7d1c-4a-c000.snappy.parquet", "t/backup.tar"),
    ],
)
def test_any_sink_aborts_those_that_are_a_week_old(millrace, bucket, form, path, key, foreign):
    def begin(key, days):
        return key, bucket.client.create_multipart_upload(Bucket=bucket.name, Key=key)["UploadId"], days

    old, recent, other = begin(key, 8), begin(key, 6), begin(foreign, 8)
    bucket.fault = lambda request: listing_of(old, recent, other) if "&uploads=" in request.path else None
    millrace("run", "-e", f"CREATE TABLE o USING {form} OPTIONS (path '{bucket.url}/{path}'); INSERT INTO o SELECT 1 a")
    left = bucket.client.list_multipart_uploads(Bucket=bucket.name, Prefix=key)["Uploads"]
    assert [each["Key"] for each in left].count(key) == 1 and unfinished(bucket, foreign)
    bucket.client.list_parts(Bucket=bucket.name, Key=key, UploadId=recent[1])


@pytest.mark.parametrize("form", ["json", "delta"])
def test_a_sink_that_may_not_write_fails_before_it_has_rows(millrace, bucket, form):
    (millrace.directory / "in").mkdir()
    bucket.write_check_fault = lambda _: refusal(403, "AccessDenied")
    sql = f"""CREATE TABLE t (a INT) USING json OPTIONS (path 'in');
        CREATE TABLE o USING {form} OPTIONS (path '{bucket.url}/t'); INSERT INTO o SELECT * FROM STREAM t"""
    assert "s3:PutObject" in millrace("run", "--available-now", "-e", sql, status=1).stderr
