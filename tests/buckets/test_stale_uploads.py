"""Multipart uploads that a killed run leaves unfinished."""

from urllib.parse import unquote

import pytest
from pipelines import Running
from s3_service import LOSE_REQUEST, refusal


@pytest.mark.parametrize("may_list", [True, False])
def test_the_next_run_aborts_its_own(millrace, bucket, may_list):
    (millrace.directory / "in.json").write_text('{"size": 9000000}\n')
    sql = f"""CREATE TABLE t (size INT) USING json OPTIONS (path 'in.json');
        CREATE TABLE o USING json OPTIONS (path '{bucket.url}/a +é');
        INSERT INTO o SELECT repeat('x', size) AS text FROM STREAM t"""
    bucket.fault = lambda request: LOSE_REQUEST if "partNumber" in request.path else None
    running = Running(millrace, sql)
    begun, *_ = running.wait_for(lambda: [each.path for each in bucket.front.requests if "partNumber" in each.path])
    running.kill()

    def unfinished(prefix):
        listing = bucket.client.list_multipart_uploads(Bucket=bucket.name, Prefix=prefix)
        return [each["Key"] for each in listing.get("Uploads", ())]

    key = unquote(begun.partition("?")[0]).split("/", 2)[2]
    assert unfinished(key) == [key]
    bucket.client.create_multipart_upload(Bucket=bucket.name, Key=f"{key}.other")
    denied = None if may_list else refusal(403, "AccessDenied")
    bucket.fault = lambda request: denied if "&uploads=" in request.path else None
    done = millrace("run", "--available-now", "--checkpoint", "state", "-e", sql)
    assert list(bucket.sizes()) == [key] and unfinished(f"{key}.other")
    assert (key in unfinished(key)) == ("s3:ListBucketMultipartUploads" in done.stderr) == (not may_list)
