"""A hypervisor that stops a CPU spoils a test: cpu-clock counts that time, a workload's CPU time does not, and rings
overflow meanwhile. A test that fails is therefore run again if, and only if, the kernel reports such a theft."""

import os
import pathlib

import pytest
from _pytest.runner import runtestprotocol

ATTEMPTS = 3
STOLEN_SECONDS_MIN = 0.03

repeated = []


def stolen_seconds():
    return int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for attempt in range(1, ATTEMPTS + 1):
        before = stolen_seconds()
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        stolen = stolen_seconds() - before
        failure = next((report for report in reports if report.when == "call" and report.failed), None)
        if not failure or stolen < STOLEN_SECONDS_MIN or attempt == ATTEMPTS or "cgroup" not in item.fixturenames:
            break
        repeated.append(f"{item.nodeid} failed with {stolen:.2f} s stolen, and was run again:\n{failure.longreprtext}")
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter):
    for text in repeated:
        terminalreporter.write_line(text[:1000])
