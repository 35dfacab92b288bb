"""The package under a real systemd, sampling a whole machine. With --all, on each kernel."""

import json
import re
import shutil

import pytest
from guest import run_job
from rig import TO_MAIN, TOP, Profile, run


@pytest.fixture(scope="module")
def job(package, build, tmp_path_factory):
    job, unpacked = tmp_path_factory.mktemp("job"), tmp_path_factory.mktemp("unpacked")
    shutil.copy(package, job / "first.deb")
    run("dpkg-deb", "--raw-extract", package, unpacked)
    run("sed", "-i", "s/^Version: .*/&+1/", unpacked / "DEBIAN/control")
    run("dpkg-deb", "--build", "-Zgzip", unpacked, job / "second.deb")
    for program in build("chain.c", "chain"), build("in-kernel.c", "in-kernel"), build("toy-jit.c", "toy"):
        shutil.copy(program, job)
    shutil.copy(TOP / "tests/vm/service.sh", job / "run.sh")
    job.chmod(0o755)
    return job


@pytest.fixture(scope="module")
def boots():
    return {}


@pytest.fixture
def out(kernel, boots, job, tmp_path_factory):
    """Each kernel boots once."""
    if kernel not in boots:
        boots[kernel] = None
        folder = run_job(kernel, job, tmp_path_factory.mktemp(kernel))
        boots[kernel] = {path.name: path.read_text() for path in folder.iterdir()}
    assert boots[kernel], "The guest has failed"
    return boots[kernel]


def require_suspend(kernel):
    if kernel == "5.10":
        pytest.skip("Linux 5.10 loses QEMU's disk in a suspend")


def properties(text):
    return dict(line.split("=", 1) for line in text.splitlines())


def test_the_package_starts_it_on_every_online_cpu(out):
    unit = properties(out["started"])
    assert (unit["ActiveState"], unit["UnitFileState"], unit["CPUAffinity"]) == ("active", "enabled", "0")
    assert unit["StatusText"].startswith("Sampling cpu-clock on CPUs 0-2")


def test_systemd_finds_it_little_exposed(out):
    assert float(re.search(r"exposure level for profd.service: ([\d.]+)", out["security"])[1]) <= 4.0


def test_only_the_opener_has_capabilities_and_nobody_is_root_or_dumps_core(out):
    pattern = r"Name:\t(\S+)\nUid:\t(\d+).*\nCapPrm:\t(\w+)\nCapAmb:\t(\w+)\nMax core file size +0 +0 "
    processes = re.findall(pattern, out["privileges"])
    assert len(processes) == out["privileges"].count("Name:")
    assert {name for name, *_ in processes} >= {"profd", "profd-opener", "profd-store"}
    dac_read_search, sys_ptrace, sys_admin, syslog = (1 << number for number in (2, 19, 21, 34))
    for name, uid, permitted, ambient in processes:
        assert 0 < int(uid) < 1000 and int(ambient, 16) == 0
        assert int(permitted, 16) == (name == "profd-opener") * (dac_read_search | sys_ptrace | sys_admin | syslog)


def test_a_reload_applies_a_good_configuration_and_fails_on_a_bad_one(out):
    status = json.loads(out["reloaded.json"])
    assert out["bad-reload"] == "failed\n" and "'often'" in out["first-log"]
    assert (status["cpu_budget_cores"], status["events"][0]["frequency"]) == (None, 99)
    assert status["pid"] == int(properties(out["started"])["MainPID"])


def test_top_finds_the_busy_function(out):
    assert re.search(rf"PROCESS\n.* chain_inner +chain +chain\[{int(out['chain-pid'])}\]\n", out["top"]), out["top"]


def test_dump_has_whole_stacks_of_a_process_that_was_already_running(out):
    assert re.search(r"Call tree(.*\n)+.* _start\n(.*\n)+.* main\n.* chain_outer\n.* chain_inner\n", out["dump"])
    Profile(out["chain.folded"]).having("chain_inner").assert_all(rf"^chain;{TO_MAIN};chain_outer;chain_inner", 50)


def test_the_kernel_is_named_and_idle_is_left_out(out):
    profile = Profile(out["all.folded"])
    assert profile.count(r";do_syscall_64_\[k\]") > 0 and profile.count(r"\[kernel\]") < 0.02 * profile.total
    assert profile.count("swapper|do_idle") == 0
    assert f"Process {int(out['idle-pid'])} (oom_reaper) is idle" in out["idle"]


def test_a_module_that_is_loaded_later_is_named_and_not_after_the_one_before(out):
    first, both = Profile(out["tun.folded"]), Profile(out["kernel.folded"])
    assert first.count(r";_*tun_chr_ioctl_\[k\]") > 5 and first.count(";loop_") == 0
    assert both.count(r";loop_control_ioctl_\[k\]") > 5 and both.count("tun_") == first.count("tun_")


@pytest.mark.parametrize("name", ["early", "late", "later"])
def test_a_bpf_program_is_named_whenever_it_was_loaded(out, name):
    assert Profile(out["kernel.folded"]).count(rf";bpf_prog_[0-9a-f]{{16}}_{name}_\[k\]") > 10


def test_hidden_kernel_addresses_cost_one_warning_and_no_user_frames(out):
    # BPF programs, which systemd loads too, are not named from kallsyms.
    in_kernel = Profile(out["hidden.folded"]).having(r"_\[k\]").lacking(";bpf_")
    in_kernel.assert_all(r";\[kernel\]_\[k\]$", 10)
    assert in_kernel.count(r"[^]]_\[k\]") == 0
    assert in_kernel.count(r";__libc_start_main.*;\[kernel\]_\[k\]") > 0
    assert out["second-log"].count("hides its addresses") == 1


def test_little_locked_memory_costs_one_warning(out):
    assert out["second-log"].count("Using rings of") == 1
    assert json.loads(out["upgraded.json"])["ring_bytes"] < 4 << 20


def test_a_rate_limit_that_is_lowered_later_costs_one_warning(out):
    assert out["first-log"].count("at 50 Hz instead of 99") == 1


def test_samples_know_their_unit(out):
    assert Profile(out["unit.folded"]).count("chain_inner") > 50 and Profile(out["unit.folded"]).count("^profd;") == 0
    assert " job.service\n" in out["units"] and " profd.service\n" in out["units"]


def test_an_ordinary_user_sees_only_their_own_and_the_group_sees_all(out):
    own, everything = Profile(out["user.folded"]), Profile(out["member.folded"])
    own.assert_all("^(own|profctl);", 10)
    own.having("chain_inner").assert_all(f"^own;{TO_MAIN};chain_outer;chain_inner")
    assert own.count(r"[^]]_\[k\]") == 0 and "No permission" in out["user-record"]
    assert everything.count("^chain;") > 0 and everything.count(r";do_syscall_64_\[k\]") > 0


def test_a_containers_programs_and_jit_maps_are_read_from_the_sandbox(out):
    profile = Profile(out["container.folded"])
    profile.having("chain_inner").assert_all(f"^boxed;{TO_MAIN};chain_outer;chain_inner", 10)
    assert profile.count(rf"^jit;{TO_MAIN};churn;run_stub;even_\[j\];even_outer") > 5


@pytest.mark.parametrize("event", ["new-cpu", "returned-cpu", "resumed"])
def test_a_cpu_that_comes_online_is_sampled(out, kernel, event):
    if event == "resumed":
        require_suspend(kernel)
    buckets = json.loads(out[f"{event}.json"])["buckets"]
    print("Back at", out[f"{event}.since"], [(bucket["begin_ns"] / 1e9, bucket["samples"]) for bucket in buckets])
    assert sum(bucket["samples"] for bucket in buckets) > 10


def test_a_cpu_that_went_offline_does_not_make_it_spin(out):
    # A loop that spins does so in every round. Other work, which is slow under emulation, comes and goes.
    rounds = [Profile(out[f"plugged-{number}.folded"]) for number in (1, 2, 3)]
    assert any(profile.count("^profd;") < profile.count("^chain;") / 2 for profile in rounds), rounds


def test_serve_and_push_are_off_by_default_and_work_without_privileges(out):
    assert out["fleet-states"].split() == ["disabled"] * 2 and out["fleet-results"].split() == ["success"] * 2
    assert [int(uid) > 60000 for uid in out["fleet-users"].split()] == [True] * 2
    assert out["metrics-without-token"] == "401" and "Permission denied" in out["token-as-a-user"]
    assert re.search(r'profd_unit_busy_cores{unit="job.service"} (0\.0?[1-9]|1)', out["metrics"])
    assert "http://127.0.0.1:6061 answered" in out["pushed"] and int(out["bookmark"].split()[0]) > 0


def test_a_recording_of_the_whole_machine_is_replayed_without_its_idle_samples(out):
    profile, pids = Profile(out["replay.folded"]).lacking(r"^\[softirq\];"), out["perf-pids"].split()
    assert profile.total == len(pids) - pids.count("0") and pids.count("0") > 0
    assert profile.count("^chain;.*chain_inner") > 5


def test_record_works_through_the_service_and_maps_its_rings_once(out):
    assert Profile(out["record.folded"]).count("^chain;.*chain_inner") > 50
    assert out["ring-holders"].split() == [f"/proc/{properties(out['started'])['MainPID']}/maps"]


def test_a_stop_is_clean(out):
    unit = properties(out["stopped"])
    assert (unit["ActiveState"], unit["Result"]) == ("inactive", "success")
    assert out["run"].split() == ["profd.sock"]


def test_a_question_starts_it_and_it_takes_over_history_that_root_wrote(out):
    assert Profile(out["activated-kernel.folded"]).lines == Profile(out["kernel.folded"]).lines


def test_the_advice_on_deep_kernel_stacks_works_while_the_service_runs(out):
    assert out["max-stack"] == "512\n" and out["after-advice"].split() == ["active"] * 2, out["advice"]


def test_removal_stops_everything_and_only_a_purge_deletes_history(out):
    assert out["survivors"] == "" and out["purged"] == ""
    assert {"profd.conf", "history.db"} <= set(out["removed"].split())


def test_throttled_samples_are_counted(out):
    assert json.loads(out["throttled.json"])["samples_throttled"] > 0


def test_the_watchdog_is_fed_and_restarts_a_frozen_daemon(out):
    unit = properties(out["fed"])
    assert (unit["NRestarts"], unit["WatchdogUSec"]) == ("0", "30s")
    assert int(unit["WatchdogTimestampMonotonic"]) > int(unit["ExecMainStartTimestampMonotonic"])
    assert "Watchdog timeout" in out["journal"]


def test_messages_reach_the_journal_with_their_priority(out):
    entries = [json.loads(line) for line in out["journal"].splitlines()]
    priorities = {
        entry["MESSAGE"][:24]: entry["PRIORITY"] for entry in entries if entry["SYSLOG_IDENTIFIER"] == "profd"
    }
    assert priorities["This machine has no PMU "] == "4" and priorities["Sampling cpu-clock on CP"] == "6"


def test_a_suspend_is_a_gap_and_the_seconds_after_it_are_there(out, kernel):
    require_suspend(kernel)
    assert " chain_inner " in out["awake"] and "Gap" not in out["awake"]
    assert re.search("Gap: the machine was suspended.*\nThe clock was set", out["past"])


def test_after_a_step_of_the_clock_the_last_seconds_are_still_there(out):
    assert " chain_inner " in out["stepped"] and "The clock was set from" in out["stepped"]
    assert float(re.match(r"Last ([\d.]+) s", out["stepped"])[1]) <= 11


def test_history_outlives_an_upgrade_with_its_gaps(out):
    assert re.search("The clock was set.*\nGap: profd was not running", out["past"])
    assert Profile(out["stored-kernel.folded"]).lines == Profile(out["kernel.folded"]).lines
