"""A web server on loopback, for tests that play a service."""

import json
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    time: float

    @property
    def json(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.monotonic())
        self.server.requests.append(request)
        status, reply, *headers = self.server.answer(request)
        reply = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for header in [*headers, ("Content-Length", len(reply))]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """`answer(request)` gives the status, a text or JSON value, and any headers as pairs."""

    request_queue_size = 64

    def __init__(self, answer, handler=Handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.answer, self.requests = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
