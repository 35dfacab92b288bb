"""Stands in for Pyroscope's /ingest, and enforces its default limits as its source has them."""

import collections
import gzip
import http.server
import re
import threading
import time
import urllib.parse

import pprof

Push = collections.namedtuple("Push", "service labels begin headers profile")

BYTES_MAX, SAMPLES_MAX, DEPTH_MAX, LABELS_MAX = 4 * 2**20, 16000, 1000, 30
BYTES_A_SECOND, BURST = 4 * 2**20, 2 * 2**20
LABELS_ADDED = 10


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, message="", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(message), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(message.encode())

    def handle_expect_100(self):
        self.close_connection = self.server.mood == "hanging up"
        self.server.attempts += 1
        return not self.close_connection and super().handle_expect_100()

    def do_GET(self):
        self.reply(200 if self.path == "/ready" else 404)

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self.reply(fault, "as planned \033[2J", **{"Retry-After": 1} if fault == 429 else {})
        if server.authorization != self.headers["Authorization"]:
            return self.reply(401, "who is it?")
        status = self.ingest(body)
        server.statuses[status] += 1
        if fault == "no answer":
            self.close_connection = True
        else:
            self.reply(status)

    def ingest(self, body):
        server, url = self.server, urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query, strict_parsing=True))
        name = re.fullmatch(r"([\w.-]+)\{([^{}]*)\}", query["name"], re.ASCII)
        if url.path != "/ingest" or query["format"] != "pprof" or not name or int(query["from"]) >= int(query["until"]):
            return 400
        labels = dict(label.split("=") for label in name[2].split(","))
        plain = gzip.decompress(body)
        if len(plain) > server.bytes_max:
            return 413
        now = time.time()
        server.allowance = min(BURST, server.allowance + (now - server.allowed_at) * BYTES_A_SECOND) - len(plain)
        server.allowed_at = now
        if server.allowance < 0:
            return 429
        profile = pprof.Whole(plain)
        if (
            len(profile.samples) > SAMPLES_MAX
            or max(len(stack) for stack, _, _ in profile.samples) > DEPTH_MAX
            or len(labels) + LABELS_ADDED > LABELS_MAX
            or not -600 < now - profile.time_ns / 1e9 < 3600
        ):
            return 422
        server.pushes.append(Push(name[1], labels, int(query["from"]), self.headers, profile))
        return 200


class Pyroscope(http.server.ThreadingHTTPServer):
    """`faults` tells what happens to the next pushes: a status, or "no answer" after storing it."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.pushes, self.faults, self.statuses, self.attempts = [], [], collections.Counter(), 0
        self.mood, self.authorization, self.bytes_max = "well", None, BYTES_MAX
        self.allowance, self.allowed_at = BURST, time.time()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def total(self, service=None):
        return sum(push.profile.total for push in self.pushes if service in (None, push.service))

    def assert_no_duplicates(self):
        times = [(push.service, push.profile.time_ns) for push in self.pushes]
        stacks = [(push.service, push.begin, stack) for push in self.pushes for stack, _, _ in push.profile.samples]
        assert len(set(times)) == len(times) and len(set(stacks)) == len(stacks)
