"""profd in a pid namespace of its own."""

import os
import pathlib
import signal

import pytest
from rig import PROFD, TO_MAIN, Daemon, assert_one_message, run


@pytest.fixture
def enclosed(cgroup, scratch):
    """The daemon, and a prefix that joins its namespaces."""
    prefix = ["unshare", "--pid", "--mount-proc", "--kill-child"]
    daemon = Daemon(scratch, "--cgroup", cgroup.path, "--frequency", 997, "--cpu-budget", "off", prefix=prefix)
    try:
        daemon.wait_until_ready()
        pid = int(pathlib.Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children").read_text())
        yield daemon, ["nsenter", "--target", pid, "--pid", "--mount"]
        os.kill(pid, signal.SIGTERM)
        assert daemon.process.wait(30) == 0
    finally:
        daemon.kill()


def test_insiders_are_named_and_outsiders_labelled(cgroup, enclosed, chain):
    profd, enter = enclosed
    cgroup.run(*enter, chain("alpha"), 300)
    cgroup.run(chain("beta"), 300)
    profile = profd.profile()
    assert profile.count(f"^alpha;{TO_MAIN};alpha_outer;alpha_inner") > 240
    assert profile.count(r"^\[outside\];") > 240 and profile.count("beta|swapper|idle") == 0
    assert "--pid=host" in profd.log()


def test_the_outer_namespaces_proc_is_refused(cgroup, scratch):
    options = ["--config", "/dev/null", "--cgroup", cgroup.path, "--socket", scratch / "s", "--state-dir", scratch]
    result = run("unshare", "--pid", "--kill-child", PROFD, *options, check=False, timeout=20)
    assert_one_message(result, 1, "another pid namespace", "--mount-proc")
