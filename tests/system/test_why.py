"""profctl why, and its reasoning in timeline. Other tests compete for the CPUs, so waits for one are left aside."""

import json
import os
import re
import shlex
import time

import pytest
from rig import PROFCTL, TOP, assert_one_message, counting_samples, run
from runtimes import line_of

pytestmark = pytest.mark.waits

STEADY_S = 16
WAITS = ["--event", "wall", "--wait", "lock,disk,network,throttled"]


@pytest.fixture
def service(build):
    return build("service.c", "service", "-g")


def finding_of(profd, unit, *options):
    findings = json.loads(profd.ask("why", "-f", "json", *WAITS, *options).stdout)["findings"]
    with counting_samples():
        assert unit in [each["unit"] for each in findings], findings
    return next(each for each in findings if each["unit"] == unit)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def test_each_kind_of_incident_is_told_with_its_cause(start_profd, unit, service, build, chain, scratch):
    slower_build = build("service.c", "service", "-g", "-DVALIDATION_US=4000")
    job, profd = chain("backup"), start_profd("--wait-frequency", 4)
    names = "steady", "slow", "locked", "deployed", "cron"
    units = {name: unit(f"{name}.service") for name in names}
    running = {name: units[name].start(service) for name in names[:4]}
    cron = units["cron"].start("sh", "-c", 'read go; "$0" 60000; true', job)
    time.sleep(STEADY_S)
    began = time.time()
    assert "Nothing has changed beyond the load's own variation." in profd.ask("why", *WAITS, "-u", "steady").stdout

    running["slow"].stdin.write(b"slow\n")
    running["locked"].stdin.write(b"lock\n")
    running["deployed"].kill()
    deployed = units["deployed"].start(slower_build)
    cron.go_on()
    time.sleep(8)

    slow = finding_of(profd, "slow.service", "--unit", "slow")
    line = line_of(TOP / "tests/workloads/service.c", "the slow line */")
    assert (slow["wait"], slow["path"][-2:], slow["line"]) == (None, ["serve", "validate"], line)
    assert (slow["build"], slow["is_new"], slow["pid"]) == ({"changed": False}, False, running["slow"].pid)
    with counting_samples():
        assert slow["begin_ns"] / 1e9 == pytest.approx(began, abs=3)
    more = run(PROFCTL, "--socket", profd.socket, *shlex.split(slow["command"])[1:]).stdout
    assert " validate " in more.split("\n\n")[1].splitlines()[1], more

    locked = finding_of(profd, "locked.service", "--unit", "locked")
    assert (locked["wait"], locked["function"]) == ("lock", "book")
    with counting_samples():
        assert locked["after"] == pytest.approx(3, abs=0.5)

    new = finding_of(profd, "deployed.service", "--unit", "deployed")
    assert (new["function"], new["is_new"], new["pid"]) == ("validate", True, deployed.pid)
    assert [new["build"][key] for key in ("before", "after")] == [build_id(service), build_id(slower_build)]

    text = profd.ask("why", *WAITS, "--unit", "cron,steady").stdout
    assert re.search(r"\n1\. cron\.service: CPU use rose from 0\.0\d to \S+ cores, in backup_inner\n", text), text
    assert re.search(rf"Process: backup\[\d+\] is new, and was started by sh\[{cron.pid}\]", text), text
    assert "steady.service" not in text and len(profd.ask("why").stdout.splitlines()) <= 40

    period = ["--until", f"@{int(time.time()) - 2}"]
    profd.ask("export", *period, "-o", scratch / "a.profd")
    saved = run(PROFCTL, "why", "a.profd", *WAITS, cwd=scratch).stdout
    assert (
        saved.replace(" a.profd", "").split("Before:")[1]
        == profd.ask("why", *WAITS, *period).stdout.split("Before:")[1]
    )

    middle = int(began) + 3
    against = ["--unit", "slow", "--since", f"@{middle}", "--before"]
    assert finding_of(profd, "slow.service", *against, f"@{middle - 16}..@{middle - 4}")["function"] == "validate"
    assert_one_message(profd.ask("why", *against, "1h..", check=False), 1, "overlaps")
    assert_one_message(profd.ask("why", *against, "2h..1h", check=False), 1, "Nothing was recorded")


def test_too_little_history_is_said_to_be_so(cgroup, profd, chain, scratch):
    begin = int(time.time())
    cgroup.run(chain("alpha"), 100)
    assert_one_message(profd.ask("why", "--until", f"@{begin + 3}", check=False), 1, "too little history")
    profd.ask("dump", "-o", scratch / "a.pb.gz")
    assert_one_message(run(PROFCTL, "why", scratch / "a.pb.gz", check=False), 1, "only totals")


def test_one_rise_is_blamed_on_one_service(profd, unit, service):
    """The other service's load swings all the time, which gives the rise several summits."""
    swinging = "while :; do timeout 0.25 sh -c 'while :; do :; done'; sleep 1.6; done"
    # Both get their share, however busy the machine is.
    first = dict(preexec_fn=lambda: os.setpriority(os.PRIO_PROCESS, 0, -15))
    unit("noisy.service").start("sh", "-c", swinging, **first)
    # The rise must stay above the swings, also where it gets only a part of the time that it wants.
    shop = unit("shop.service")
    workers = [shop.start(service, **first) for _ in range(3)]
    time.sleep(12)
    began = time.time()
    for worker in workers:
        worker.stdin.write(b"slow\n")
    time.sleep(10)
    # In a part of a second, one swing alone can be higher than the rise.
    period = ["--since", f"@{int(began) - 10}", "--until", f"@{int(began) + 10}"]
    peaks = json.loads(profd.ask("timeline", *period, "-f", "json").stdout)["peaks"]
    blamed = {(peak["unit"], peak["function"]) for peak in peaks if peak["begin_ns"] / 1e9 > began}
    with counting_samples():
        assert blamed <= {("shop.service", "validate")} and "shop.service" in [peak["unit"] for peak in peaks], peaks
