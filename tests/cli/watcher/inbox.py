"""A `json://` target on loopback, and payments to tell it of."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.bench import chain

SECRET = "hunter2-s3cret"


@contextmanager
def opened_inbox():
    """Its `status` is what it answers, and it answers only while `answers` is set."""
    box = SimpleNamespace(messages=[], refused=0, status=200, answers=threading.Event())
    box.answers.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (status := box.status) == 200:
                box.messages.append(message)
            else:
                box.refused += 1
            box.answers.wait(60)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        box.address = f"127.0.0.1:{server.server_port}"
        box.url = f"json://ana:{SECRET}@{box.address}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield box
        finally:
            box.answers.set()
            server.shutdown()


def titles(box):
    return [message["title"] for message in box.messages]


def pay(bench, *threads, subject="order-1", key=None):
    def execute(state):
        bench.pay(subject, key)

    for thread in threads:
        bench.invoke(chain(execute), {}, thread)
