"""What the tests of a daemon that is held up share."""

import contextlib
import json
import os
import pathlib
import socket

from rig import Cgroup, wait_until


class Gates:
    """See gate-shim.c. `prefix` is for the daemon."""

    def __init__(self, build, directory):
        library = build("gate-shim.c", "gate-shim.so")
        self.prefix = ["env", f"LD_PRELOAD={library}", f"GATES={directory}", "ASAN_OPTIONS=verify_asan_link_order=0"]
        self.directory = directory

    @contextlib.contextmanager
    def shut(self, gate):
        (self.directory / gate).touch()
        try:
            yield
        finally:
            (self.directory / gate).unlink()


@contextlib.contextmanager
def frozen(pid):
    """Until the block ends, or until it is killed."""
    group = Cgroup()
    home = group.path.parent / pathlib.Path(f"/proc/{pid}/cgroup").read_text().split("0::/")[1].strip()
    try:
        (group.path / "cgroup.procs").write_text(str(pid))
        (group.path / "cgroup.freeze").write_text("1")
        wait_until(lambda: "frozen 1" in (group.path / "cgroup.events").read_text(), "the process to freeze")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            (home / "cgroup.procs").write_text(str(pid))
        group.close()


def send_request(daemon, target):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(25)
    client.connect(str(daemon.socket))
    client.sendall(f"GET {target} HTTP/1.1\r\nHost: profd\r\nConnection: close\r\n\r\n".encode())
    return client


def read_answer(client):
    """The status and the body."""
    with client, client.makefile("rb") as stream:
        head, body = stream.read().split(b"\r\n\r\n", 1)
    return int(head.split()[1]), body


def read_refusal(client):
    status, body = read_answer(client)
    assert status == 503
    return json.loads(body)["error"]


def query_processes(daemon):
    """Those that have ended are left out, also if they end while this looks."""
    pids = pathlib.Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children").read_text().split()
    found = []
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            targets = [os.readlink(link) for link in pathlib.Path(f"/proc/{pid}/fd").iterdir()]
            if any("profd-answer" in target for target in targets):
                found.append(int(pid))
    return found
