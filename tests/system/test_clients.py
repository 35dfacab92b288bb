"""Idle, slow, flooding and malformed clients are bounded, and root still gets its answers."""

import contextlib
import os
import random
import socket
import subprocess
import sys
import time

import pytest
from rig import ALICE, BOB, as_user, assert_one_message, strings, wait_until

STATUS = b"GET /v1/status HTTP/1.1\r\nHost: profd\r\n\r\n"

FLOOD = """
import socket, sys
print(flush=True)
while True:
    with socket.socket(socket.AF_UNIX) as client:
        client.setblocking(False)
        client.connect_ex(sys.argv[1])
"""


@pytest.fixture
def connect(profd):
    """connect(uid) gives a connection whose peer is that user."""
    with contextlib.ExitStack() as cleanup:

        def as_uid(uid):
            client = cleanup.enter_context(socket.socket(socket.AF_UNIX))
            os.seteuid(uid)
            try:
                client.connect(str(profd.socket))
            finally:
                os.seteuid(0)
            client.settimeout(20)
            return client

        yield as_uid


def answer(client, request=b""):
    received = b""
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        client.sendall(request)
    with contextlib.suppress(ConnectionResetError):
        while chunk := client.recv(65536):
            received += chunk
    return received


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def test_one_user_cannot_take_anothers_room(profd, connect, ask_as):
    idle = [connect(ALICE) for _ in range(8)]
    assert answer(connect(ALICE)).startswith(b"HTTP/1.1 429")
    assert_one_message(ask_as(as_user(ALICE), profd, "status", check=False), 1, "8 connections")
    assert answer(connect(BOB), STATUS).startswith(b"HTTP/1.1 200")
    assert answer(idle[0], STATUS).startswith(b"HTTP/1.1 200")
    assert answer(connect(ALICE), STATUS).startswith(b"HTTP/1.1 200")


def test_many_users_cannot_take_roots_room(profd, connect):
    for uid in range(ALICE, ALICE + 64):
        connect(uid)
    assert b"too many clients" in answer(connect(ALICE))
    assert answer(connect(0), STATUS.replace(b"Host", b"Connection: close\r\nHost")).startswith(b"HTTP/1.1 200")


@pytest.mark.waits
def test_a_request_that_trickles_in_is_cut_off(profd, connect):
    # The socket of the visits is the last that the daemon opens for itself.
    wait_until(lambda: profd.status()["waits"]["stacks"], "the first visit")
    before, idle, slow, began = descriptors(profd), connect(ALICE), connect(ALICE), time.monotonic()
    slow.sendall(b"GET /v1/status HTTP/1.1\r\n")
    with pytest.raises(BrokenPipeError):
        while time.monotonic() < began + 30:
            slow.sendall(b"A: b\r\n")
            time.sleep(0.5)
    assert answer(idle).startswith(b"HTTP/1.1 408")
    wait_until(lambda: descriptors(profd) <= before, "the descriptors to close")


def test_a_flood_of_connections_keeps_neither_root_out_nor_samples(profd, cgroup, chain):
    command = strings([*as_user(ALICE), sys.executable, "-c", FLOOD, profd.socket])
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd="/") as flood:
        try:
            flood.stdout.readline()
            cgroup.run(chain("alpha"), 300)
            for _ in range(20):
                assert profd.profile().count("alpha_inner") > 100
        finally:
            flood.kill()
    assert profd.status()["samples_lost"] == 0


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\r\n\r\nnonsense\r\n\r\n",
        random.Random(1).randbytes(4000) + b"\r\n\r\n",
        b"GET /" + b"a" * 1000000,
        b"GET /v1/status HTTP/1.1\r\n" + b"A: b\r\n" * 100000,
        b"POST /v1/reload HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n",
        b"POST /v1/reload HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + (b"1000\r\n" + bytes(4096) + b"\r\n") * 300,
        b"GET /v1/profile?pid=%00%ff&since=%s%n HTTP/1.1\r\n\r\n",
    ],
    ids=["words", "noise", "long line", "endless headers", "huge body", "endless body", "bad parameters"],
)
def test_a_malformed_request_is_refused(profd, connect, request_bytes):
    assert answer(connect(ALICE), request_bytes).startswith(b"HTTP/1.1 4")
    assert profd.status()["pid"] == profd.process.pid
