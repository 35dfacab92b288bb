"""A query ends with its client, is noticed when it stands still, and has a bound on its memory."""

import contextlib
import math
import os
import pathlib
import random
import re
import signal
import socket
import struct
import time

import pytest
from rig import BUILD, run, wait_until
from stalls import Gates, frozen, query_processes, read_answer, read_refusal, send_request

MIB = 2**20
MAZE_SAMPLES, MAZE_DEPTH = 100000, 120


@pytest.fixture
def gates(build, scratch):
    return Gates(build, scratch)


@pytest.fixture
def gated(start_profd, gates, cgroup, chain):
    profd = start_profd("--history-age", "off", prefix=gates.prefix)
    cgroup.run(chain("alpha"), 100)
    assert profd.profile().count("alpha_inner") > 50
    return profd


def wait_for_queries(daemon, n):
    wait_until(lambda: len(query_processes(daemon)) == n, f"{n} queries to be running")
    return query_processes(daemon)


def test_running_and_waiting_queries_end_with_their_clients(gated, gates):
    with gates.shut("query"):
        clients = [send_request(gated, "/v1/profile") for _ in range(6)]
        wait_for_queries(gated, 2)
        for client in clients:
            client.close()
        wait_for_queries(gated, 0)
        # Were any of the other four left, it would start before this one and take a place.
        patient = send_request(gated, "/v1/profile")
        wait_for_queries(gated, 1)
        gated.status()
        assert len(query_processes(gated)) == 1
    assert read_answer(patient)[0] == 200


def test_a_client_that_has_only_stopped_sending_gets_its_answer(gated, gates):
    with gates.shut("query"):
        client = send_request(gated, "/v1/profile")
        client.shutdown(socket.SHUT_WR)
        wait_for_queries(gated, 1)
        gated.status()
    status, body = read_answer(client)
    assert status == 200 and b"alpha_inner" in body


@pytest.mark.waits
def test_a_span_counts_back_from_when_it_was_asked_for(gated, gates, cgroup, chain):
    with gates.shut("query"):
        ahead = [send_request(gated, "/v1/profile") for _ in range(2)]
        wait_for_queries(gated, 2)
        cgroup.run(chain("beta"), 100)
        client = send_request(gated, "/v1/profile?since=2s")
        time.sleep(4)
        gated.status()
    assert b"beta_inner" in read_answer(client)[1]
    assert [read_answer(each)[0] for each in ahead] == [200, 200]


def test_a_closeup_lasts_until_its_connection_is_closed_both_ways(profd):
    with send_request(profd, "/v1/closeup") as client:
        client.shutdown(socket.SHUT_WR)
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
        assert len(profd.status()["closeups"]) == 1
    wait_until(lambda: not profd.status()["closeups"], "the closeup to end")


@pytest.mark.waits
def test_a_stopped_query_is_continued(gated, gates):
    with gates.shut("query"):
        client = send_request(gated, "/v1/profile")
        os.kill(*wait_for_queries(gated, 1), signal.SIGSTOP)
    assert read_answer(client)[0] == 200
    assert "query's process had been stopped" in gated.log()


@pytest.mark.waits
def test_a_frozen_query_is_killed_and_reported(gated, gates):
    with gates.shut("query"):
        client = send_request(gated, "/v1/profile")
        with frozen(*wait_for_queries(gated, 1)):
            refusal = read_refusal(client)
            wait_for_queries(gated, 0)
    assert "has not run for" in refusal and refusal in gated.log() and gated.status()["problems"] == [refusal]
    assert gated.profile().count("alpha_inner") > 50


def write_recording(path, program, n_samples, n_choices, depth):
    """Random calls between two functions, `n_choices` deep, below a chain that all samples share."""
    pid, user_context, symbols = 100, 2**64 - 512, run("nm", program).stdout
    # Each address is beyond its function's prologue.
    functions = [int(re.search(rf"(\w+) t {name}\n", symbols)[1], 16) + 16 for name in ("left", "right", "descend")]
    mapping = struct.pack("IIQQQ256s", pid, pid, 0x400000, program.stat().st_size, 0, bytes(program))
    sample_type, sample_id_all = 1 | 2 | 4 | 32, 1 << 18  # IP, TID, TIME and CALLCHAIN
    attr = struct.pack("IIQQQQQ", 1, 128, 0, 10**6, sample_type, 0, sample_id_all).ljust(128, b"\0") + bytes(16)

    def record(kind, body):
        return struct.pack("IHH", kind, 2, 8 + len(body)) + body

    trailer = struct.pack("IIQ", pid, pid, 1)
    records = [record(3, struct.pack("II8s", pid, pid, b"maze") + trailer), record(1, mapping + trailer)]
    eights = [struct.pack("8Q", *(functions[byte >> bit & 1] for bit in range(8))) for byte in range(256)]
    shared, choices = struct.pack("Q", functions[2]) * (depth - n_choices), random.Random(1)
    for i in range(n_samples):
        calls = b"".join(eights[byte] for byte in choices.randbytes(n_choices // 8)) + shared
        records.append(record(9, calls[:8] + struct.pack("IIQQQ", pid, pid, 1000 + i, depth + 1, user_context) + calls))
    data = b"".join(records)
    header = struct.pack("8s8Q", b"PERFILE2", 104, len(attr), 104, len(attr), 104 + len(attr), len(data), 0, 0)
    path.write_bytes(header.ljust(104, b"\0") + attr + data)


def number_in(pid, file, key):
    return float(
        re.search(rf"{key}\s+(\w+)", pathlib.Path(f"/proc/{pid}/{file}").read_text())[1].replace("unlimited", "inf")
    )


@pytest.fixture
def replay_maze(daemons, build, scratch):
    def replay(n_samples):
        program = build("storm.c", "storm", "-O0", "-fno-omit-frame-pointer", "-no-pie")
        write_recording(scratch / "perf.data", program, n_samples, 24, MAZE_DEPTH)
        return daemons("--replay", scratch / "perf.data")

    return replay


def test_a_long_answer_is_whole_for_a_client_that_has_stopped_sending(replay_maze):
    profd = replay_maze(5000)
    client = send_request(profd, "/v1/profile")
    client.shutdown(socket.SHUT_WR)
    assert len(read_answer(client)[1]) == len(read_answer(send_request(profd, "/v1/profile"))[1]) > 5000 * MAZE_DEPTH


@pytest.mark.skipif(BUILD.name == "sanitized", reason="the sanitizer has a heap of its own")
def test_a_large_answer_is_built_in_little_memory_and_under_a_limit(replay_maze):
    maze = replay_maze(MAZE_SAMPLES)
    memory, data = (number_in(maze.process.pid, "status", key) * 1024 for key in ("RssAnon:", "VmData:"))
    client, peak, limit = send_request(maze, "/v1/profile"), 0, math.inf
    (pid,) = wait_until(lambda: query_processes(maze), "the query to begin", pause=0.001)
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, TypeError):
        while True:
            peak = max(peak, number_in(pid, "status", "RssAnon:") * 1024)
            limit = number_in(pid, "limits", "Max data size")
            time.sleep(0.002)
    assert read_answer(client)[0] == 200
    # Less than the frames alone take once they are spelled out.
    assert 0 < peak - memory < MAZE_SAMPLES * MAZE_DEPTH * 4
    assert limit <= data + 520 * MIB

    profile = maze.profile()
    assert profile.total == MAZE_SAMPLES and len(profile.lines) > 0.99 * MAZE_SAMPLES
    assert {stack.split("[truncated]")[1].count(";") for stack in profile.lines} == {MAZE_DEPTH}
