"""Stands in for Pyroscope's /ingest, and enforces its default limits as its source has them."""

import collections
import gzip
import http.server
import json
import re
import threading
import time
import urllib.parse

import pprof
import server_rules
from server_rules import BURST, BYTES_A_SECOND

Push = collections.namedtuple("Push", "service labels begin headers profile plain")

OUTAGE = "unknown: rpc error: code = Unavailable desc = service is unavailable"
OVER_THE_RATE = "resource_exhausted: push rate limit (4.0 MiB) exceeded while adding 1.0 MiB"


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

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self.reply(fault, "as planned \033[2J", **{"Retry-After": 1} if fault == 429 else {})
        if server.authorization != self.headers["Authorization"]:
            return self.reply(401, "who is it?")
        status, reason = (422, fault) if fault not in (None, "no answer", "late answer") else self.ingest(body)
        server.statuses[status] += 1
        if fault == "no answer":
            self.close_connection = True
        elif fault == "late answer":
            self.reply(504)
        elif reason:
            message = f"pushing IngestInput-pprof failed push series with index 0 and id  failed: {reason}"
            self.reply(status, json.dumps({"code": "unknown", "message": message}))
        else:
            self.reply(status)

    def ingest(self, body):
        """The status, and the reason for a 422."""
        server, url = self.server, urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query, strict_parsing=True))
        name = re.fullmatch(r"([\w.-]+)\{([^{}]*)\}", query["name"], re.ASCII)
        if url.path != "/ingest" or query["format"] != "pprof" or not name or int(query["from"]) >= int(query["until"]):
            return 400, None
        labels = dict(label.split("=") for label in name[2].split(","))
        plain = gzip.decompress(body)
        if len(plain) > server.body_max:
            return 413, None
        now = time.time()
        server.allowance = min(BURST, server.allowance + (now - server.allowed_at) * BYTES_A_SECOND)
        server.allowed_at = now
        if len(plain) > server.allowance:
            return 422, OVER_THE_RATE
        server.allowance -= len(plain)
        faults = server_rules.pyroscope_faults(plain) + server_rules.over_pyroscope_limits(
            plain, labels, **server.limits
        )
        if faults:
            return 422, f"invalid_argument: the profile with labels '{labels}' {faults[0]}"
        if name[1] in server.failing_services:
            return 422, OUTAGE
        server.store(Push(name[1], labels, int(query["from"]), self.headers, pprof.Whole(plain), plain))
        return 200, None


class Pyroscope(http.server.ThreadingHTTPServer):
    """`faults` tells what happens to the next pushes: a status, the reason of a 422, or, after storing it, "no answer"
    or a gateway's "late answer". As in Pyroscope, only the first profile of a series and time counts."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.pushes, self.faults, self.statuses, self.attempts = [], [], collections.Counter(), 0
        self.mood, self.authorization, self.body_max = "well", None, server_rules.BYTES_MAX
        self.limits, self.failing_services, self.copies = {}, set(), []
        self.allowance, self.allowed_at = BURST, time.time()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def store(self, push):
        known = {(other.service, other.profile.time_ns // 10**6) for other in self.pushes}
        (self.copies if (push.service, push.profile.time_ns // 10**6) in known else self.pushes).append(push)

    def total(self, service=None):
        return sum(push.profile.total for push in self.pushes if service in (None, push.service))

    def assert_no_duplicates(self, copies=0):
        stacks = [(push.service, push.begin, stack) for push in self.pushes for stack, _, _ in push.profile.samples]
        assert len(self.copies) == copies and len(set(stacks)) == len(stacks)
