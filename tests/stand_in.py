"""A stand-in for profd that sends profctl profiles, for answers that a test cannot make the real one give."""

import contextlib
import json
import socket
import struct
import threading

from rig import PROFCTL

FUNCTIONS = 3000
TRUNCATED = FUNCTIONS + 1


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def tables(inlined=0, path="/bin/app", frames_pending=0, begin_ns=10**18):
    """All of a profile but its samples. Location N is in the function fN, and the one after those is TRUNCATED."""
    coverage = json.dumps(
        {"begin_ns": begin_ns, "end_ns": begin_ns + 10**10, "duration_ns": 10**10, "resolution_ns": 10**9}
    )
    texts = ["", "nanoseconds", f"coverage={coverage}", "event=cpu-clock", "process", "app", "pid", "tid", path]
    parts = [field(11, field(2, 1)), field(12, 1000), field(13, bytes([2, 3])), field(3, field(5, 8) + field(7, 1))]
    for n in range(1, FUNCTIONS + 1):
        parts.append(field(5, field(1, n) + field(2, len(texts)) + field(3, len(texts))))
        parts.append(field(4, field(1, n) + field(2, 1) + field(4, field(1, n)) * (1 + inlined)))
        texts.append(f"f{n}")
    parts.append(field(5, field(1, TRUNCATED) + field(2, len(texts))))
    parts.append(field(4, field(1, TRUNCATED) + field(4, field(1, TRUNCATED))))
    texts.append("[truncated]")
    parts.append(field(13, varint(len(texts))))
    texts.append(f"frames_pending={frames_pending}")
    return b"".join(parts + [field(6, text.encode()) for text in texts])


def sample(locations):
    labels = [field(1, 4) + field(2, 5), field(1, 6) + field(3, 1234), field(1, 7) + field(3, 1234)]
    return field(2, field(1, locations) + field(2, varint(1) + varint(1000)) + b"".join(field(3, x) for x in labels))


@contextlib.contextmanager
def serving(path, *bodies, length=None, requests=None, halfway=None):
    """Answers one request with each body, and appends it to `requests`. With a `length`, the answer never ends.

    `halfway` is called with the client's pid in the middle of each body."""

    def answer():
        for body in bodies:
            with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
                request = connection.recv(65536)
                if requests is not None:
                    requests.append(request.decode())
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (length or len(body)))
                connection.sendall(body[: len(body) // 2])
                if halfway:
                    halfway(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
                connection.sendall(body[len(body) // 2 :])
                if length:
                    connection.recv(1)

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        listener.settimeout(20)
        thread = threading.Thread(target=answer)
        thread.start()
        yield [PROFCTL, "--socket", path]
        thread.join()
