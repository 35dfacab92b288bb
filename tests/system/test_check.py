"""profd --check."""

import os
import shutil
import sqlite3

import pytest
from rig import NOBODY, PROFD, TOP, run


@pytest.fixture
def check(cgroup, scratch):
    def run_check(*options, prefix=(), program=PROFD, **keywords):
        paths = ["--socket", scratch / "run/sock", "--state-dir", scratch / "state/profd", "--cgroup", cgroup.path]
        return run(*prefix, program, "--check", "--config", "/dev/null", *paths, *options, check=False, **keywords)

    return run_check


def line_of(result, step):
    (line,) = (line for line in result.stdout.splitlines() if line[9:23].rstrip() == step)
    return line


def test_a_sound_machine_passes_and_nothing_is_left(check, scratch):
    result = check()
    assert (result.returncode, result.stderr) == (0, "")
    assert line_of(result, "Counters").startswith("ok") and "cpu-clock opens" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("profd will run")
    assert not list(scratch.iterdir())


def test_a_running_daemon_is_left_alone(check, profd):
    assert check("--socket", profd.socket, "--state-dir", profd.state).returncode == 0
    assert profd.status()["pid"] == profd.process.pid


@pytest.mark.parametrize(
    "options, step, verdict, remedy",
    [
        (["--event", "cylces"], "Counters", "FAILED", "Unknown event"),
        (["--cgroup", "/usr"], "Counters", "FAILED", "findmnt"),
        (["--socket", "/etc/passwd"], "Socket", "FAILED", "is not a socket"),
        (["--socket", "/etc/passwd/sock"], "Socket", "FAILED", "Not a directory"),
        (["--state-dir", "/etc/passwd"], "History", "reduced", "StateDirectory="),
    ],
)
def test_each_fault_is_named(check, options, step, verdict, remedy):
    result = check(*options)
    assert line_of(result, step).startswith(verdict) and remedy in line_of(result, step)
    assert result.returncode == (verdict == "FAILED")


def test_a_bad_file_is_named_with_its_line(check, scratch):
    (scratch / "conf").write_text("\nFrequency=often\n")
    result = check("--config", scratch / "conf")
    assert result.returncode == 1 and "conf:2" in result.stderr


def test_a_newer_history(check, scratch):
    with sqlite3.connect(shutil.copy(TOP / "tests/stores/version-1.db", scratch / "history.db")) as store:
        store.execute("PRAGMA user_version = 99")
    store.close()
    assert "A newer profd" in line_of(check("--state-dir", scratch), "History")


def test_missing_capabilities_are_named(check, scratch):
    result = check(prefix=["setpriv", "--bounding-set", "-sys_ptrace,-net_admin"])
    assert "CAP_SYS_PTRACE" in line_of(result, "Processes")
    if int(open("/proc/sys/kernel/perf_event_paranoid").read()) > 0:
        os.chmod(scratch, 0o777)
        result = check(program=shutil.copy(PROFD, scratch), user=NOBODY)
        assert result.returncode == 1 and "perf_event_paranoid" in line_of(result, "Counters")


def test_a_proc_of_another_pid_namespace_is_refused(check):
    result = check(prefix=["unshare", "--pid", "--fork"])
    assert result.returncode == 1 and "--mount-proc" in line_of(result, "Processes")
