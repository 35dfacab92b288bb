"""The rig itself must let tests fail."""

import contextlib
import os
import signal
import sys

import pytest
from rig import TOP, Daemon, run, wait_until

TRIALS = """
import itertools
import pytest
import steal
from rig import counting_samples
from steal import pytest_runtest_makereport, pytest_runtest_protocol

steal.stolen_seconds = itertools.count(step={stolen}).__next__

@pytest.fixture
def cgroup():
    pass
"""

FAIL_ONCE = """
import itertools
import pytest
from rig import counting_samples

counts, names, crashes = (itertools.count() for _ in range(3))

def test_count(cgroup):
    with counting_samples():
        assert next(counts) > 0

def test_name(cgroup):
    assert next(names) > 0

@pytest.fixture
def crashing():
    yield
    assert next(crashes) > 0

def test_count_with_a_crash(cgroup, crashing):
    with counting_samples():
        assert False
"""


@pytest.mark.parametrize("stolen, retries, totals", [(1, 1, "1 passed, 3 failed"), (0, 0, "0 passed, 4 failed")])
def test_only_a_count_of_samples_is_retried_and_only_after_a_theft(tmp_path, stolen, retries, totals):
    (tmp_path / "conftest.py").write_text(TRIALS.format(stolen=stolen))
    (tmp_path / "test_trial.py").write_text(FAIL_ONCE)
    # With the sanitized programs, a count is retried even without a theft.
    environment = {**os.environ, "PYTHONPATH": str(TOP / "tests"), "PROFD_BUILD": "release"}
    run(sys.executable, "-B", "-m", "pytest", "--junitxml=report.xml", cwd=tmp_path, env=environment, check=False)
    summary = run(sys.executable, TOP / "tests/summary.py", tmp_path / "report.xml", check=False)
    assert summary.stdout.endswith(f": {retries}\n{totals}, 0 skipped\n") and summary.returncode == 1


@pytest.fixture
def daemon(cgroup, scratch):
    return Daemon(scratch, "--cgroup", cgroup.path).wait_until_ready()


def test_a_daemon_that_has_died_fails_its_teardown(daemon):
    daemon.process.kill()
    wait_until(lambda: daemon.process.poll() is not None, "its end")
    with pytest.raises(AssertionError, match="has ended with -9"):
        daemon.stop()


def test_a_helper_that_crashes_in_a_job_fails_the_teardown(cgroup, daemon, chain, scratch):
    # Each copy is a new job.
    cgroup.start("sh", "-c", 'while n=$((n + 1)); do cp "$0" "$1/$n"; "$1/$n" 200; done', chain("alpha"), scratch)

    def crash_the_workers():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for pid, name in daemon.helpers().items():
                if name == "profd-symbols":
                    os.kill(pid, signal.SIGABRT)
        return "SIGABRT" in daemon.log()

    wait_until(crash_the_workers, "a crash", seconds=60, pause=0)
    cgroup.workloads[0].kill()
    with pytest.raises(AssertionError, match="died of SIGABRT"):
        daemon.stop()
