"""profd as `meson install` leaves it, under a real systemd, sampling a whole machine."""

import json
import os
import re
import shutil

import pytest
from guest import run_job
from rig import BUILD, TO_MAIN, TOP, Profile, run


@pytest.fixture(scope="module")
def out(build, tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("building the guest needs root")
    job, work = tmp_path_factory.mktemp("job"), tmp_path_factory.mktemp("work")
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", job / "installed")
    shutil.copy(build("chain.c", "chain"), job)
    shutil.copy(build("in-kernel.c", "in-kernel"), job)
    shutil.copy(TOP / "tests/vm/service.sh", job / "run.sh")
    results = {path.name: path.read_text() for path in run_job(job, work).iterdir()}
    shutil.rmtree(work)
    return results


def properties(text):
    return dict(line.split("=", 1) for line in text.splitlines())


def test_systemctl_start_returns_once_it_samples(out):
    unit = properties(out["started"])
    assert (unit["Type"], unit["ActiveState"], unit["WatchdogUSec"]) == ("notify", "active", "30s")
    assert unit["StatusText"] == "Sampling cpu-clock on CPUs 0-3."
    assert json.loads(out["status.json"])["events"][0]["cpus"] == [0, 1, 2, 3]


def test_top_finds_the_busy_function(out):
    assert re.search(rf"PROCESS\n.* chain_inner +chain +chain\[{int(out['chain-pid'])}\]\n", out["top"]), out["top"]


def test_dump_has_whole_stacks_of_a_process_that_was_already_running(out):
    assert re.search(r"Call tree(.*\n)+.* _start\n(.*\n)+.* main\n.* chain_outer\n.* chain_inner\n", out["dump"])
    Profile(out["chain.folded"]).having("chain_inner").assert_all(rf"^chain;{TO_MAIN};chain_outer;chain_inner", 50)


def test_the_kernel_is_named_and_idle_is_left_out(out):
    profile = Profile(out["folded"])
    assert profile.count(r";do_syscall_64_\[k\]") > 0 and profile.count(r"\[kernel\]") < 0.02 * profile.total
    assert profile.count("swapper|do_idle") == 0
    assert "Process 2 (kthreadd) is idle" in out["idle"]


def test_a_module_that_is_loaded_later_is_named_and_not_after_the_one_before(out):
    first, both = Profile(out["tun.folded"]), Profile(out["kernel.folded"])
    assert first.count(r";_*tun_chr_ioctl_\[k\]") > 5 and first.count(";loop_") == 0
    assert both.count(r";loop_control_ioctl_\[k\]") > 5 and both.count("tun_") == first.count("tun_")


@pytest.mark.parametrize("name", ["early", "late", "later"])
def test_a_bpf_program_is_named_whenever_it_was_loaded(out, name):
    assert Profile(out["kernel.folded"]).count(rf";bpf_prog_[0-9a-f]{{16}}_{name}_\[k\]") > 10


def test_hidden_kernel_addresses_cost_one_warning_and_no_user_frames(out):
    in_kernel = Profile(out["hidden.folded"]).having(r"_\[k\]")
    in_kernel.assert_all(r";\[kernel\]_\[k\]$")
    assert in_kernel.count(r"[^]]_\[k\]") == 0
    assert in_kernel.count(r";__libc_start_main.*;\[kernel\]_\[k\]") > 0
    # Once for each of the two starts.
    assert 1 <= out["journal"].count("hides its addresses") <= 2


def test_samples_know_their_unit(out):
    assert Profile(out["unit.folded"]).count("chain_inner") > 50 and Profile(out["unit.folded"]).count("^profd") == 0
    assert " job.service\n" in out["units"] and " profd.service\n" in out["units"]


def test_an_ordinary_user_is_refused_unless_in_the_group(out):
    assert "No permission" in out["refused"] and " chain_inner " in out["member"]


def test_serve_and_push_are_off_by_default_and_work_without_privileges(out):
    assert out["fleet-states"].split() == ["disabled"] * 2 and out["fleet-results"].split() == ["success"] * 2
    assert [int(uid) > 60000 for uid in out["fleet-users"].split()] == [True] * 2
    assert re.search(r'profd_unit_busy_cores{unit="job.service"} (0\.[1-9]|1)', out["metrics"])
    assert "http://127.0.0.1:6061 answered" in out["pushed"] and int(out["bookmark"].split()[0]) > 0


def test_a_recording_of_the_whole_machine_is_replayed_without_its_idle_samples(out):
    profile, pids = Profile(out["replay.folded"]), out["perf-pids"].split()
    assert profile.total == len(pids) - pids.count("0") and pids.count("0") > 0
    assert profile.count("^chain;.*chain_inner") > 5


def test_record_works_through_the_service_and_maps_its_rings_once(out):
    assert Profile(out["record.folded"]).count("^chain;.*chain_inner") > 50
    assert out["ring-holders"].split() == [f"/proc/{properties(out['started'])['MainPID']}/maps"]


def test_a_stop_is_clean(out):
    unit = properties(out["stopped"])
    assert (unit["ActiveState"], unit["Result"]) == ("inactive", "success")
    assert "profd" not in out["run"].split()


def test_throttled_samples_are_counted(out):
    assert json.loads(out["throttled.json"])["samples_throttled"] > 0


def test_the_watchdog_is_fed_and_restarts_a_frozen_daemon(out):
    assert (properties(out["fed"])["NRestarts"], properties(out["fed"])["WatchdogUSec"]) == ("0", "15s")
    assert "Watchdog timeout" in out["journal"]


def test_messages_reach_the_journal_with_their_priority(out):
    entries = [json.loads(line) for line in out["journal"].splitlines()]
    priorities = {
        entry["MESSAGE"][:24]: entry["PRIORITY"] for entry in entries if entry["SYSLOG_IDENTIFIER"] == "profd"
    }
    assert priorities["This machine has no PMU "] == "4" and priorities["Sampling cpu-clock on CP"] == "6"


def test_after_a_suspend_and_a_step_of_the_clock_the_last_seconds_are_still_there(out):
    assert " chain_inner " in out["awake"] and "Gap" not in out["awake"]
    assert " chain_inner " in out["stepped"] and "The clock was set from" in out["stepped"]
    assert float(re.match(r"Last ([\d.]+) s", out["stepped"])[1]) <= 11


def test_history_outlives_the_service_with_its_gaps(out):
    assert re.search("Gap: the machine was suspended.*\nThe clock was set.*\nGap: profd was not running", out["past"])
    assert Profile(out["stored-kernel.folded"]).lines == Profile(out["kernel.folded"]).lines
