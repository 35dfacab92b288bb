"""A slow moment spoils a count of samples: a workload that runs by the clock gets less CPU time, cpu-clock counts what
a hypervisor steals, and rings overflow meanwhile. A test is therefore run again if it has failed inside
rig.counting_samples() and in no other way. A wrong name or a crash fails at once."""


import pytest
from _pytest.runner import runtestprotocol
from rig import SampleCountError

ATTEMPTS = 3


repeated = []


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    report.is_sample_count = call.when == "call" and bool(call.excinfo) and call.excinfo.errisinstance(SampleCountError)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for retries in range(ATTEMPTS):
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        failures = [report for report in reports if report.failed]
        is_excused = len(failures) == 1 and failures[0].is_sample_count
        # Without a cgroup of its own, a test judges what a guest or a recording holds, which would be the same again.
        if not is_excused or "cgroup" not in item.fixturenames or retries == ATTEMPTS - 1:
            break
        repeated.append(f"{item.nodeid} had too few samples, and was run again:\n{failures[0].longreprtext}")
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
