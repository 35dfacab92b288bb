"""Interrupts on a CPU that is otherwise idle, which only sampling a whole machine can see."""

import re
import shutil

import pytest
from guest import run_job
from rig import PROFCTL, PROFD, TOP, Profile

# /proc/stat counts ticks, so those must go on while a CPU is idle. They come at 250 Hz, as the samples do, so an
# emulator that is kept waiting loses as many of the one as of the other.
KERNEL_ARGUMENTS = "nohz=off nr_cpus=2 systemd.cpu_affinity=0"

SOFTIRQ = r"^\[softirq\];"
RECEIVING = r"(handle_softirqs|__do_softirq)_\[k\];net_rx_action_\[k\]"


@pytest.fixture(scope="module")
def out(kernel, build, tmp_path_factory):
    job = tmp_path_factory.mktemp("job")
    for program in PROFD, PROFCTL, build("softirq.c", "softirq"), build("shapes.c", "shapes"):
        shutil.copy(program, job)
    shutil.copy(TOP / "tests/vm/interrupts.sh", job / "run.sh")
    job.chmod(0o755)
    folder = run_job(kernel, job, tmp_path_factory.mktemp(kernel), KERNEL_ARGUMENTS)
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_softirq_time_agrees_with_proc_stat(out):
    before, after = (int(line.split()[7]) / 100 for line in out["stat"].splitlines())
    profile = Profile(out["all.folded"])
    seconds, in_thread = profile.count(SOFTIRQ) / 250, profile.count("^ksoftirqd/") / 250
    print(f"/proc/stat: {after - before:.2f} s; [softirq]: {seconds:.2f} s; ksoftirqd: {in_thread:.2f} s")
    assert after - before > 1 and in_thread < seconds
    assert seconds + in_thread == pytest.approx(after - before, rel=0.2)


def test_softirqs_have_a_row_of_their_own_and_their_stacks_lack_the_idle_loop(out):
    profile = Profile(out["by-name.folded"])
    profile.assert_all(SOFTIRQ, 200)
    assert profile.count(RECEIVING) > 100 and profile.count("do_idle|truncated") == 0
    assert re.search(r"COMMAND\n.* \[softirq\] ", out["top"]), out["top"]


def test_true_idleness_is_left_out(out):
    # An emulated CPU spends a few percent on its ticks and on what the boot has left to write.
    assert Profile(out["idle.folded"]).total < 0.25 * 3 * 250
    assert Profile(out["all.folded"]).count(r"do_idle|^\[outside\]") == 0


def test_an_ordinary_user_does_not_see_softirqs(out):
    assert Profile(out["all.folded"]).count(SOFTIRQ) > 0
    assert out["user.folded"] == "" and "No samples" in out["user"]


def test_record_sees_softirqs(out):
    Profile(out["record.folded"]).assert_all(SOFTIRQ, 50)
    assert re.search(r'"frequency": ?499,\s*"samples": ?[1-9]', out["record.status"]), "its progress leaves them out"


def test_a_replay_has_the_softirqs_that_perf_finds_in_the_idle_task(out):
    idle_task = [sample for sample in out["perf-script"].split("\n\n") if sample.split()[:1] == ["0"]]
    in_softirq = [sample for sample in idle_task if re.search("handle_softirqs|__do_softirq|__softirqentry", sample)]
    profile = Profile(out["replay.folded"])
    assert 50 < len(in_softirq) < len(idle_task)
    assert profile.count(SOFTIRQ) == len(in_softirq) and profile.count("do_idle") == 0


def test_a_members_counts_are_not_dropped_with_idle_samples(out):
    assert Profile(out["faults.folded"]).total >= 0.9 * 40 * 1000
