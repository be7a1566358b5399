"""A front for someone else's S3, which checks signatures and makes faults."""

import http.client
import threading
import time
import uuid
from contextlib import closing, nullcontext, suppress

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from s3_store import KEY_ID, REGION, SECRET, variables_for
from web import Handler, Request, Site

LOSE_REQUEST, LOSE_ANSWER = "lose the request", "lose the answer"


def refusal(status, code, more=""):
    return status, f"<Error><Code>{code}</Code><Message>As the test wishes.</Message>{more}</Error>"


def is_signed(request):
    parts = dict(part.rstrip(",").split("=") for part in request.headers["Authorization"].split()[1:])
    headers = {name: request.headers[name] for name in parts["SignedHeaders"].split(";")}
    copy = AWSRequest(request.method, f"http://{request.headers['Host']}{request.path}", headers, request.body)
    copy.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", REGION)
    return parts["Signature"] == signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)


def read_chunks(stream):
    chunks = []
    while size := int(stream.readline(), 16):
        chunks.append(stream.read(size + 2)[:-2])
    stream.readline()
    return b"".join(chunks)


class Front(Handler):
    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["Transfer-Encoding"]
        return read_chunks(self.rfile)

    def forward(self, request):
        """moto's conditions are not atomic, so it gets one request at a time."""
        bucket = self.server.bucket
        with bucket.turn, closing(http.client.HTTPConnection("127.0.0.1", bucket.store.port)) as connection:
            connection.request(request.method, request.path, request.body, dict(request.headers))
            reply = connection.getresponse()
            skipped = ("connection", "transfer-encoding")
            body = reply.read()
            if "uploads=" in request.path:  # moto says that every upload began in 2010.
                body = body.replace(b"2010-11-10", time.strftime("%F", time.gmtime()).encode())
            return reply.status, body, [each for each in reply.getheaders() if each[0].lower() not in skipped]

    def respond(self):
        request = Request(self.command, self.path, self.headers, self.body(), 0)
        bucket, is_write_check = self.server.bucket, request.path.endswith("uploadId=none")
        if not is_write_check:
            self.server.requests.append(request)
        is_forged = self.headers["User-Agent"] == "millrace" and not is_signed(request)
        fault_of = bucket.write_check_fault if is_write_check else bucket.fault
        fault = refusal(403, "SignatureDoesNotMatch") if is_forged else fault_of(request)
        if fault == LOSE_ANSWER:
            self.forward(request)
        if fault in (LOSE_REQUEST, LOSE_ANSWER):
            raise ConnectionError
        status, body, headers = (fault[0], fault[1].encode(), []) if fault else self.forward(request)
        self.send_response_only(status)
        for header in ({"Content-Length": len(body)} | {name.title(): value for name, value in headers}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def handle(self):
        with suppress(OSError, http.client.HTTPException):
            super().handle()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond


class Bucket:
    """A new bucket. `fault(request)` gives None, LOSE_REQUEST, LOSE_ANSWER or a refusal, and may change the request.

    The request with which a sink checks that it may write goes to `write_check_fault` instead, and is not recorded.
    """

    def __init__(self, store):
        self.store, self.client, self.name = store, store.client, f"b{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.turn = nullcontext() if store.is_minio else threading.Lock()
        self.fault = self.write_check_fault = lambda _: None
        self.client.create_bucket(Bucket=self.name)
        self.front = Site(None, Front)
        self.front.bucket = self
        self.environment = variables_for(self.front.url)

    def sizes(self, prefix=""):
        with self.turn:
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
            return {each["Key"]: each["Size"] for page in pages for each in page.get("Contents", ())}

    def get(self, key):
        with self.turn:
            return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def put(self, key, body):
        with self.turn:
            self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def delete(self, key):
        with self.turn:
            self.client.delete_object(Bucket=self.name, Key=key)

    def lines(self, prefix):
        return [line for key in self.sizes(prefix) for line in self.get(key).decode().splitlines()]
