"""profd goes on when its log is not read, a helper stands still, or descriptors, processes or locked memory run out."""

import contextlib
import fcntl
import os
import pathlib
import re
import resource
import signal
import socket
import subprocess
import sys
import types

import pytest
from rig import PROFCTL, PROFD, TO_MAIN, Daemon, as_user, run, strings, wait_until
from stalls import Gates, frozen, read_answer, send_request

CAP_IPC_LOCK = 14
OPENER_CAPABILITIES = "+perfmon,+sys_admin,+sys_ptrace,+dac_read_search"


def ask_status(daemon):
    assert read_answer(send_request(daemon, "/v1/status"))[0] == 200


def reload(daemon):
    daemon.ask("reload", timeout=20)


def record(daemon, *options):
    return daemon.ask("record", "--duration", "1s", "--format", "folded", "-o", "-", *options).stdout


def test_a_log_that_is_not_read_stalls_nothing_and_its_losses_are_told(cgroup, scratch, chain):
    # Each failed reload logs two lines, of which one has this path.
    config = scratch.joinpath(*["c" * 200] * 4, "profd.conf")
    config.parent.mkdir(parents=True)
    config.touch()
    profd = types.SimpleNamespace(socket=scratch / "socket")
    profd.ask = lambda *arguments, **options: run(PROFCTL, "--socket", profd.socket, *arguments, timeout=20, **options)
    command = [PROFD, "--config", config, "--socket", profd.socket, "--cgroup", cgroup.path, "--history-age", "off"]
    with subprocess.Popen(strings(command), stderr=subprocess.PIPE, text=True) as process:
        try:
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            wait_until(lambda: "Query it with" in process.stderr.readline(), "profd to start")
            config.write_text("Frequency=often\n")
            for _ in range(100):
                assert "often" in profd.ask("reload", check=False).stderr
            cgroup.run(chain("alpha"), 200)
            assert Daemon.profile(profd).count("alpha_inner") > 10
            n_dropped = Daemon.status(profd)["log_lines_dropped"]
            process.terminate()
            log = process.stderr.read()
            assert process.wait() == 0, log
        finally:
            process.kill()
    assert n_dropped > 0 and f"{n_dropped} lines of this log were dropped" in log
    assert log.count("often") + log.count("stays in force") + n_dropped == 200


@pytest.fixture
def manager(scratch):
    """A service manager's socket, and a prefix that has profd feed its watchdog there every 0.1 s."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(scratch / "notify"))
        listener.settimeout(20)
        yield listener, ["env", f"NOTIFY_SOCKET={scratch / 'notify'}", "WATCHDOG_USEC=300000"]


def fill(listener):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(BlockingIOError):
        while True:
            sender.sendto(b"", socket.MSG_DONTWAIT, listener.getsockname())


def drain(listener):
    listener.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            listener.recv(4096)
    listener.settimeout(20)


def test_a_service_manager_that_does_not_read_stalls_nothing(manager, start_profd):
    listener, prefix = manager
    # One sender's buffer may be full before the socket's queue is.
    for _ in range(4):
        fill(listener)
    profd = start_profd(prefix=prefix)
    try:
        ask_status(profd)
    finally:
        wait_until(lambda: listener.recv(4096).startswith(b"READY=1\nSTATUS=Sampling"), "the message", pause=0)
        listener.close()


def count_counters(daemon):
    links = pathlib.Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    return sum("perf_event" in os.path.realpath(link) for link in links)


@pytest.mark.parametrize("close_counters", [record, reload])
def test_the_loop_does_not_wait_for_counters_to_close(start_profd, cgroup, chain, build, scratch, close_counters):
    gates = Gates(build, scratch)
    profd = start_profd(prefix=gates.prefix)
    cgroup.start(chain("alpha"), 60000)
    before = count_counters(profd)
    with gates.shut("close"):
        close_counters(profd)
        ask_status(profd)
    wait_until(lambda: count_counters(profd) == before, "the counters to be closed")


@pytest.fixture
def own_user(scratch):
    """A uid that nothing else uses. The kernel forgets what it has charged to it when its last process ends."""
    uid = 56000 + os.getpid() % 4000
    os.chown(scratch, uid, uid)
    with subprocess.Popen(strings([*as_user(uid), "sh", "-c", "echo; exec cat"]), stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        yield uid


def with_capabilities(uid, capabilities, *limits):
    return ["prlimit", *limits, *as_user(uid, f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}")]


@pytest.mark.parametrize("capabilities, limit", [(",+ipc_lock", 65536), ("", 2**22)], ids=["may lock", "may not"])
def test_rings_leave_no_locked_memory_charged(own_user, start_profd, cgroup, chain, build, capabilities, limit):
    def count_lockable_rings():
        return int(run(*with_capabilities(own_user, "+sys_admin,+perfmon", "--memlock=0"), lockable).stdout)

    lockable = build("lockable.c", "lockable")
    before = count_lockable_rings()
    profd = start_profd(prefix=with_capabilities(own_user, OPENER_CAPABILITIES + capabilities, f"--memlock={limit}"))
    ring_bytes = profd.status()["ring_bytes"]
    cgroup.start(chain("alpha"), 60000)
    for _ in range(2):
        assert "alpha_inner" in record(profd)
        reload(profd)
    assert profd.status()["ring_bytes"] == ring_bytes and ("Using rings of" in profd.log()) == (not capabilities)

    held = {}
    for thread in pathlib.Path(f"/proc/{profd.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError):
            name, mask = re.search(r"Name:\t(\S+).*CapPrm:\t(\w+)", (thread / "status").read_text(), re.S).groups()
            held |= {name: int(mask, 16)} if int(mask, 16) else {}
    profd.stop()
    wait_until(lambda: count_lockable_rings() == before > 0, "the allowance to be whole", 5)
    assert held == ({"profd-mmap": 1 << CAP_IPC_LOCK} if capabilities else {})


def has_problem(daemon, text):
    return any(text in problem for problem in daemon.status()["problems"])


def assert_names_new_programs(profd, cgroup, chain):
    cgroup.run(chain("gamma"), 200)
    profd.profile().having("gamma_inner").assert_all(rf"^gamma;{TO_MAIN};gamma_outer", 100)


@contextlib.contextmanager
def without_descriptors(pid):
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (4, limits[1]))
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


# Its maps are longer than one packet from the opener.
MANY_MAPS = """
import mmap, os, sys, time
maps = [mmap.mmap(-1, 4096) for _ in range(2000)]
with open(sys.argv[1], "w") as procs:
    procs.write(str(os.getpid()))
while time.process_time() < 1:
    pass
"""


@pytest.mark.waits
def test_a_loop_without_descriptors_says_so_and_recovers(manager, start_profd, cgroup, chain):
    listener, prefix = manager
    profd = start_profd(prefix=prefix)
    cgroup.run(chain("alpha"), 100)
    profd.profile()
    with without_descriptors(profd.process.pid):
        drain(listener)
        run(sys.executable, "-c", MANY_MAPS, cgroup.path / "cgroup.procs")
        client = send_request(profd, "/v1/status")
        wait_until(lambda: re.search("out of file descriptors|has died", profd.log()), "the log to tell")
        assert "has died" not in profd.log()
        drain(listener)
        assert listener.recv(4096) == b"WATCHDOG=1"
    listener.close()
    assert read_answer(client)[0] == 200 and has_problem(profd, "Raise its LimitNOFILE=")
    assert_names_new_programs(profd, cgroup, chain)


@pytest.mark.waits
@pytest.mark.parametrize("starved", ["profd", "profd-opener"])
def test_a_program_that_was_loaded_without_descriptors_is_whole_later(profd, cgroup, chain, starved):
    cgroup.run(chain("alpha"), 100)
    profd.profile()
    pid = profd.process.pid if starved == "profd" else profd.helper(starved)
    with without_descriptors(pid):
        cgroup.start("nice", chain("beta"), 600000)
        wait_until(lambda: "out of file descriptors" in profd.log(), "the log to tell")
    whole = rf"^beta;{TO_MAIN};beta_outer;beta_inner"
    wait_until(lambda: profd.profile("--since", "2s").count(whole), "whole stacks", 60, pause=1)


def test_a_failed_fork_is_reported_as_that(own_user, start_profd, cgroup, chain):
    # Root, and CAP_SYS_ADMIN, are exempt from the limit. The loop has given that up.
    profd = start_profd(prefix=with_capabilities(own_user, OPENER_CAPABILITIES + ",+ipc_lock"))
    limit = [*as_user(own_user), "prlimit", "--pid", profd.process.pid]
    run(*limit, "--nproc=1:")
    cgroup.run(chain("alpha"), 100)
    assert "may not start another process" in profd.ask("top", check=False).stderr
    assert re.search("Cannot start profd-symbols.*TasksMax=", profd.log()) and has_problem(profd, "TasksMax=")
    run(*limit, "--nproc=1000:")
    assert profd.samples() > 50


@pytest.mark.waits
def test_a_stopped_opener_is_noticed_and_continued(profd, cgroup, chain):
    os.kill(profd.helper("profd-opener"), signal.SIGSTOP)
    cgroup.start(chain("alpha", "-DLINGER"), 100).reached()
    wait_until(lambda: "opener process had been stopped" in profd.log(), "the log to tell")
    assert_names_new_programs(profd, cgroup, chain)
    assert profd.profile().count(rf"^alpha;{TO_MAIN};alpha_outer;alpha_inner") > 50
    assert profd.status()["problems"] == []


def test_stopped_workers_are_continued_and_cost_no_stacks(profd, cgroup, chain):
    cgroup.run(chain("alpha"), 100)
    profd.profile()
    for pid, role in profd.helpers().items():
        if role == "profd-symbols":
            os.kill(pid, signal.SIGSTOP)
    assert_names_new_programs(profd, cgroup, chain)
    assert re.search(r"profd-symbols \(PID \d+\) had been stopped", profd.log())


@pytest.mark.waits
def test_a_frozen_opener_is_reported_until_it_thaws(profd, cgroup, chain):
    with frozen(profd.helper("profd-opener")):
        cgroup.run(chain("alpha"), 100)
        wait_until(lambda: has_problem(profd, "opener process has not answered"), "the status to tell", pause=0.3)
    wait_until(lambda: "opener process answers again" in profd.log(), "the log to tell")
    assert profd.status()["problems"] == []
    assert_names_new_programs(profd, cgroup, chain)


@pytest.mark.waits
def test_a_service_whose_opener_stays_frozen_fails_so_that_it_is_restarted(manager, start_profd):
    listener, prefix = manager
    profd = start_profd(prefix=prefix)
    listener.close()
    with frozen(profd.helper("profd-opener")):
        # Its thread waits for the opener too, and must not hold up the exit.
        profd.process.send_signal(signal.SIGHUP)
        assert profd.process.wait(25) == 1
    assert "so that it is started again" in profd.log() and "has died" not in profd.log()
