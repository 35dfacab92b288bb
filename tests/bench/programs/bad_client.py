"""Usage: bad_client.py SOCKET. Idles, trickles, floods, babbles, hangs up and never reads, in turn and for ever."""

import collections
import contextlib
import random
import socket
import sys
import time

QUESTION = b"GET /v1/profile?last=3600 HTTP/1.1\r\nHost: profd\r\n\r\n"
held = collections.deque(maxlen=12)


def connect(request):
    client = socket.socket(socket.AF_UNIX)
    client.setblocking(False)
    with contextlib.suppress(OSError):
        client.connect(sys.argv[1])
        client.send(request)
    return client


while True:
    for request in b"", QUESTION[:20], QUESTION:
        held.append(connect(request))
        time.sleep(3)
    for request in QUESTION, random.randbytes(4000), b"GET /" + b"a" * 100000:
        connect(request).close()
        time.sleep(0.5)
    for _ in range(5000):
        connect(QUESTION).close()
