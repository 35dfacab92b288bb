"""A hypervisor that stops a CPU spoils a count of samples: cpu-clock counts that time, a workload's CPU time does not,
and rings overflow meanwhile. A test is therefore run again if it has failed inside rig.counting_samples() and in no
other way, while the kernel reported such a theft. The sanitizers slow the daemon enough to do the same. A wrong name or
a crash fails at once."""

import os
import pathlib

import pytest
from _pytest.runner import runtestprotocol
from rig import BUILD, SampleCountError

ATTEMPTS = 3
STOLEN_SECONDS_MIN = 0.03

repeated = []


def stolen_seconds():
    return int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    report.is_sample_count = call.when == "call" and bool(call.excinfo) and call.excinfo.errisinstance(SampleCountError)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for retries in range(ATTEMPTS):
        before = stolen_seconds()
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        stolen = stolen_seconds() - before
        failures = [report for report in reports if report.failed]
        was_hindered = stolen >= STOLEN_SECONDS_MIN or BUILD.name == "sanitized"
        is_excused = len(failures) == 1 and failures[0].is_sample_count and was_hindered
        # Without a cgroup of its own, a test judges what a guest or a recording holds, which would be the same again.
        if not is_excused or "cgroup" not in item.fixturenames or retries == ATTEMPTS - 1:
            break
        repeated.append(
            f"{item.nodeid} failed with {stolen:.2f} s stolen, and was run again:\n{failures[0].longreprtext}"
        )
    if retries:
        # The JUnit report takes a test's properties from its teardown, and summary.py reads them there.
        reports[-1].user_properties.append(("retries", retries))
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter):
    for text in repeated:
        terminalreporter.write_line(text[:1000])
