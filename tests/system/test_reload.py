"""A new configuration takes effect without a restart, and a bad one changes nothing."""

import json
import os
import signal

import pytest
from rig import ALICE, TO_MAIN, as_user, assert_one_message, counting_samples, wait_until


@pytest.fixture
def configured(cgroup, daemons, scratch):
    """A daemon, and a function that rewrites its file and reloads it."""
    file = scratch / "profd.conf"
    file.write_text("Frequency=499\n")
    daemon = daemons("--config", file, "--cgroup", cgroup.path, "--cpu-budget", "off")

    def reload(text, **options):
        file.write_text(text)
        return daemon.ask("reload", **options)

    return daemon, reload


def events_of(daemon):
    return [(event["name"], event["frequency"]) for event in daemon.status()["events"]]


def test_times_stay_true_across_changes_of_rate(configured, cgroup, chain):
    profd, reload = configured
    workload = cgroup.start(chain("alpha"), 2500)
    for frequency in [1999, 199, 997] * 4:
        assert reload(f"Frequency={frequency}\n").stderr == ""
        assert events_of(profd) == [("cpu-clock", frequency)]
        samples = profd.status()["samples"]
        wait_until(
            lambda: profd.status()["samples"] > samples + 20
            or os.waitid(os.P_PID, workload.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT),
            "samples",
        )
    workload.finish()
    profile = json.loads(profd.ask("dump", "--format", "json").stdout)
    with counting_samples():
        assert profile["weight"] / 1e9 == pytest.approx(workload.cpu_seconds, rel=0.15)
    assert profd.profile().share(f"^alpha;{TO_MAIN};alpha_outer;alpha_inner") > 0.97
    assert profd.status()["model_gaps"] == 0


@pytest.mark.parametrize(
    "text, part",
    [
        ("Frequency=fast\n", "profd.conf:1"),
        ("Frequency=50\nColour=red\n", "profd.conf:2"),
        ("Frequency=50\nEvent=cylces\n", "Unknown event 'cylces'"),
        ("Frequency=50\nGroup=no-such-group\n", "There is no group"),
    ],
)
def test_a_bad_configuration_leaves_the_old_in_force(configured, cgroup, chain, text, part):
    profd, reload = configured
    assert_one_message(reload(text, check=False), 1, part)
    assert part in profd.log()
    assert events_of(profd) == [("cpu-clock", 499)]
    cgroup.run(chain("alpha"), 200)
    assert profd.profile().count("alpha_inner") > 50


def test_sighup_reloads(configured, scratch):
    profd, _ = configured
    (scratch / "profd.conf").write_text("Frequency=51\n")
    profd.process.send_signal(signal.SIGHUP)
    wait_until(lambda: events_of(profd) == [("cpu-clock", 51)], "the new rate")


def test_history_keeps_the_events_that_a_reload_drops(configured, cgroup, chain, restart):
    profd, reload = configured
    cgroup.run(chain("alpha"), 200)
    reload("Event=page-faults/period=1/\n")
    assert events_of(profd) == [("page-faults", None)]
    cgroup.run(chain("beta"), 200)
    for daemon in lambda: profd, lambda: restart(profd):
        daemon = daemon()
        clock, faults = (daemon.profile("--since", "1m ago", "--event", name) for name in ("cpu-clock", "page-faults"))
        assert clock.count("^alpha;") > 50 and clock.count("^beta;") == 0
        assert faults.count("^beta;") > 10 and faults.count("^alpha;") == 0


def test_limits_and_the_group_change_at_once(configured, ask_as):
    profd, reload = configured

    def is_restricted():
        return json.loads(ask_as(as_user(ALICE), profd, "status", "--json").stdout)["is_restricted"]

    assert is_restricted()
    reload(f"HistorySize=5M\nHistoryAge=1h\nMemoryBudget=99M\nGroup={ALICE}\n")
    status = profd.status()
    assert (status["store"]["max_bytes"], status["store"]["max_age_seconds"]) == (5 << 20, 3600)
    assert status["memory_budget_bytes"] == 99 << 20
    assert not is_restricted()
    reload("")
    assert is_restricted()


def test_what_needs_a_restart_is_named(configured):
    profd, reload = configured
    assert "when profd is restarted" in reload("Frequency=51\nHistoryAge=off\n").stderr
    assert events_of(profd) == [("cpu-clock", 51)] and profd.status()["store"]


def test_reloads_leave_no_descriptor_or_ring_behind(configured):
    profd, reload = configured

    def held():
        pids = profd.process.pid, profd.helper("profd-opener")
        links = [os.readlink(entry) for pid in pids for entry in os.scandir(f"/proc/{pid}/fd") if os.path.islink(entry)]
        maps = "".join(open(f"/proc/{pid}/maps").read() for pid in pids)
        return sum("perf_event" in link or "eventfd" in link for link in links), maps.count("perf_event")

    n_descriptors, n_rings = held()
    for _ in range(30):
        assert reload("Frequency=499\n").stderr == ""
    # Where locked memory is short, the opener maps the rings too.
    wait_until(lambda: held()[0] == n_descriptors and held()[1] <= 2 * n_rings, "the old counters to go")
