"""profctl with answers that would take a busy machine days to gather. A stand-in for profd sends them."""

import contextlib
import json
import os
import random
import socket
import subprocess
import threading

import pytest
from rig import PROFCTL, Profile, assert_one_message, run, strings

MIB = 2**20
FUNCTIONS = 3000


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def tables(inlined=0):
    """All of a profile but its samples. Location N is in the function fN."""
    coverage = json.dumps({"duration_ns": 10**10, "resolution_ns": 10**9})
    texts = ["", "nanoseconds", f"coverage={coverage}", "event=cpu-clock", "process", "app", "pid", "tid", "/bin/app"]
    parts = [field(11, field(2, 1)), field(12, 1000), field(13, bytes([2, 3])), field(3, field(5, 8) + field(7, 1))]
    for n in range(1, FUNCTIONS + 1):
        parts.append(field(5, field(1, n) + field(2, len(texts)) + field(3, len(texts))))
        parts.append(field(4, field(1, n) + field(2, 1) + field(4, field(1, n)) * (1 + inlined)))
        texts.append(f"f{n}")
    return b"".join(parts + [field(6, text.encode()) for text in texts])


def sample(locations):
    labels = [field(1, 4) + field(2, 5), field(1, 6) + field(3, 1234), field(1, 7) + field(3, 1234)]
    return field(2, field(1, locations) + field(2, varint(1) + varint(1000)) + b"".join(field(3, x) for x in labels))


def distinct_samples(n_roots, n_leaves):
    """Each has 20 outer frames that it shares with some, and 10 inner ones that make its own branch of the tree."""
    choose = random.Random(1).choices
    ids = [varint(n) for n in range(128, FUNCTIONS + 1)]
    roots = [b"".join(choose(ids, k=20)) for _ in range(n_roots)]
    leaves = [b"".join(choose(ids, k=10)) for _ in range(n_leaves)]
    head, tail = sample(b"\xff" * 60).split(b"\xff" * 60)
    return b"".join(head + (root + tail + head).join(leaves) + root + tail for root in roots)


@contextlib.contextmanager
def serving(path, body, length=None):
    """Answers one request. With a `length` that is not the body's, the connection stays open after the body."""

    def answer():
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (length or len(body)))
            connection.sendall(body)
            if length:
                connection.recv(1)

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        listener.settimeout(60)
        thread = threading.Thread(target=answer)
        thread.start()
        yield [PROFCTL, "--socket", path]
        thread.join()


@pytest.fixture(scope="module")
def large():
    return distinct_samples(780, 1000) + tables()


@pytest.mark.parametrize("format", ["text", "folded", "html"])
def test_780000_stacks_take_little_more_memory_than_their_frames(scratch, large, format):
    if "libasan" in run("ldd", PROFCTL).stdout:
        pytest.skip("the sanitizer has memory of its own")
    with serving(scratch / "socket", large) as profctl:
        # time(1) forks it, so that the peak is not this large process's, which a child of it would inherit.
        command = ["/usr/bin/time", "-f", "%M", *profctl, "dump", "-f", format]
        result = subprocess.run(strings(command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    assert int(result.stderr.split()[-1]) < 200 * 1024


def test_samples_may_come_before_their_locations_and_grow_by_inlined_frames(scratch):
    with serving(scratch / "socket", sample(bytes([1, 2])) + sample(bytes([3])) * 2 + tables(inlined=1)) as profctl:
        lines = Profile(run(*profctl, "dump", "-f", "folded").stdout).lines
    assert lines == {"app;f2;f2_[i];f1;f1_[i]": 1, "app;f3;f3_[i]": 2}


@pytest.mark.parametrize(
    "body, length",
    [
        (lambda: b"", 300 * MIB),
        (lambda: field(2, field(1, b"\1") + field(2, b"\1\1")) * (2 * MIB + 1), 200 * MIB),
        (lambda: sample(b"\1" * 4000) * 300 + tables(inlined=63), None),
    ],
    ids=["bytes", "stacks", "inlined-frames"],
)
def test_an_answer_beyond_the_limits_is_refused_without_waiting_for_its_end(scratch, body, length):
    with serving(scratch / "socket", body(), length) as profctl:
        result = run(*profctl, "dump", "-o", scratch / "out.json", check=False, timeout=50)
    assert_one_message(result, 1, "too large", "Narrow the query")
    assert not os.path.exists(scratch / "out.json")
