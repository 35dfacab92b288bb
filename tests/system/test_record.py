"""profctl record: a close look at a higher rate, outside the history."""

import os
import pathlib
import re
import select
import signal
import subprocess
import time

import pytest
from rig import PROFCTL, TO_MAIN, Profile, assert_one_message, counting_samples, run, wait_until
from stalls import frozen


@pytest.fixture
def profd(start_profd):
    return start_profd("--frequency", 99)


@pytest.fixture
def record(cgroup, profd):
    """Starts it inside the sampled cgroup."""
    return lambda *arguments: cgroup.start(
        PROFCTL, "--socket", profd.socket, "record", "-f", "folded", *arguments, stderr=subprocess.PIPE
    )


@pytest.fixture(autouse=True)
def interruptible():
    """A suite that was started in the background ignores SIGINT, and would pass that on."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def outcome(process):
    output, errors = process.communicate(timeout=120)
    return process.returncode, output.decode(), errors.decode()


def next_message(process):
    assert select.select([process.stderr], [], [], 20)[0], "profctl says nothing"
    return process.stderr.readline()


def perf_resources(profd):
    count = 0
    for pid in profd.process.pid, *profd.helpers():
        count += run("ls", "-l", f"/proc/{pid}/fd", check=False).stdout.count("perf_event")
        count += run("cat", f"/proc/{pid}/maps", check=False).stdout.count("perf_event")
    return count


def test_a_command_is_recorded_with_its_children_at_its_own_rate(cgroup, profd, record, chain, lives):
    other = cgroup.start(chain("other"), 400)
    status, output, _ = outcome(record("--", lives, "repeat", 2, chain("alpha"), 200))
    other.finish()
    profile = Profile(output)
    assert status == 0 and profile.count("other") == 0
    with counting_samples():
        assert profile.count("alpha_inner") == pytest.approx(400, rel=0.2)
    profile.having("alpha_inner").assert_all(rf"^alpha;{TO_MAIN};alpha_outer;alpha_inner")
    with counting_samples():
        assert profd.profile().count("alpha_inner") == pytest.approx(40, rel=0.5)
    assert profd.status()["samples"] == profd.samples()


def test_a_filter_is_recorded_for_a_duration(profd, unit, chain, scratch):
    unit("web.service").start(chain("alpha"), 60000)
    unit("db.service").start(chain("beta"), 60000)
    result = profd.ask("record", "--unit", "web", "--duration", "1s", "-F", 1999, "-o", scratch / "out.txt")
    text = (scratch / "out.txt").read_text()
    samples = int(re.search(r"Wrote (\d+) samples", result.stderr)[1])
    assert re.search(r"Period: .*\(1\.\d+ s\)", text) and f" {samples} of cpu-clock" in text
    with counting_samples():
        assert float(re.search(r"CPU time: +([\d.]+) s", text)[1]) == pytest.approx(samples / 1999, rel=0.05)
    assert samples > 200 and "alpha_inner" in text and "beta" not in text


@pytest.mark.parametrize(
    "command, expected",
    [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -TERM $$"], 143), (["no-such-program"], 127), (["/"], 126)],
)
def test_the_commands_status_is_passed_on(record, command, expected):
    assert outcome(record("--", *command))[0] == expected


def test_the_command_keeps_its_input_output_and_options(record, scratch):
    process = record("-o", scratch / "out", "sh", "-c", 'read line; echo "$line $1"; ls /proc/self/fd', "sh", "-o")
    assert process.communicate(b"typed\n")[0].split() == b"typed -o 0 1 2 3".split()


def test_a_bad_output_path_is_found_before_the_command_runs(record, scratch):
    status, _, errors = outcome(record("-o", scratch / "missing/out", "--", "touch", scratch / "ran"))
    assert status == 1 and "Cannot write" in errors and not (scratch / "ran").exists()


@pytest.mark.parametrize("command", [["--duration", "1h"], ["--", "sleep", "600"]])
def test_the_event_is_closed_when_the_client_is_killed(profd, record, command):
    before = perf_resources(profd)
    process = record(*command)
    wait_until(lambda: perf_resources(profd) > before, "the event to open")
    wait_until(lambda: [entry["client"] for entry in profd.status()["closeups"]] == [process.pid], "the status")
    process.kill()
    wait_until(lambda: perf_resources(profd) == before, "the event to close", 5)
    assert profd.status()["closeups"] == []


def test_a_signal_ends_a_duration_early_and_keeps_the_profile(cgroup, profd, record, chain):
    process = record("--duration", "1h")
    wait_until(lambda: profd.status()["closeups"], "the recording")
    cgroup.run(chain("alpha"), 100)
    process.send_signal(signal.SIGINT)
    status, output, _ = outcome(process)
    assert status == 0 and Profile(output).count("alpha_inner") > 70


def test_an_id_that_can_have_no_samples_is_refused_at_once(cgroup, profd, chain):
    def refusal(*ids):
        return profd.ask("record", *ids, "--duration", "1h", check=False, timeout=20)

    ended = cgroup.run(chain("alpha"), 1)
    script = "import threading; t = threading.Thread(target=input); t.start(); print(t.native_id, flush=True)"
    threaded = cgroup.start("/usr/bin/python3", "-c", script)
    tid = threaded.reached()
    assert_one_message(refusal("--pid", 4194300), 1, "Process 4194300 is not running")
    assert_one_message(refusal("--pid", 4194300, "--children"), 1, "Process 4194300 is not running")
    assert_one_message(refusal("--pid", threaded.pid, "--tid", 4194300), 1, "Thread 4194300 is not running")
    assert_one_message(refusal("--pid", ended.pid), 1, "(alpha) exited", f"profctl dump --pid {ended.pid}")
    assert_one_message(refusal("--pid", tid), 1, f"Use --tid {tid}, or --pid {threaded.pid}")
    assert_one_message(refusal("--pid", os.getpid()), 1, f"is outside {cgroup.path}")
    assert profd.status()["closeups"] == []


@pytest.mark.parametrize("option", ["--pid", "--tid"])
def test_a_recording_ends_with_the_last_of_its_processes(unit, profd, record, chain, option):
    below = unit("web.service")
    first, last = below.start(chain("alpha"), -100), below.start(chain("beta"), -100)
    first.reached(), last.reached()
    process = record(option, f"{last.pid},4194300,{first.pid}", "--duration", "1h")
    assert b"4194300 is not running" in next_message(process)
    for workload in first, last:
        # Longer than profctl takes to notice an end.
        time.sleep(0.7)
        workload.go_on()
        workload.finish()
    output, errors = process.communicate(timeout=20)
    profile = Profile(output.decode())
    assert process.returncode == 0 and b"has ended" in errors
    assert profile.count("alpha_inner") > 70 and profile.count("beta_inner") > 70


def held_command(program):
    """Waits for a line, and only then runs a program that profd has never seen."""
    return "--", "sh", "-c", 'echo 1; read line; exec "$0" 300', program


@pytest.mark.waits
def test_it_waits_for_a_file_that_is_slow_to_load(profd, record, chain):
    process = record(*held_command(chain("alpha")))
    process.reached()
    with frozen(profd.helper("profd-opener")):
        process.go_on()
        assert re.search(rb"Waiting up to 60 s for the callers of \d+ samples", next_message(process))
        # Well past the time for which history's samples wait.
        time.sleep(1.5)
    status, output, errors = outcome(process)
    assert status == 0 and "lacks" not in errors and "truncated" not in errors
    Profile(output).having("alpha_inner").assert_all(rf"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 200)


@pytest.mark.waits
def test_the_wait_shows_progress_and_ctrl_c_keeps_the_profile(cgroup, profd, terminal, chain, scratch):
    program = chain("alpha")
    terminal.start(profd, "record", "--duration", "1h", "-o", scratch / "out.folded")
    terminal.wait_for("Recording at")
    with frozen(profd.helper("profd-opener")):
        cgroup.run(program, 300)
        terminal.press("C-c", expect=r"Waiting for the callers of \d+ samples.*: \d+ s")
        terminal.press("C-c", expect=r"The profile lacks the callers of \d+ samples(.|\n)*Wrote (.|\n)*status=0")
    assert Profile((scratch / "out.folded").read_text()).count("^alpha;") > 200


def test_it_says_what_the_profile_lacks(profd, record, build, scratch):
    program = build("bare.c", "bare")
    five_times = ["sh", "-c", 'for i in 1 2 3 4 5; do "$0" opaque; done', program]
    _, _, errors = outcome(record("-o", scratch / "out.folded", "--", *five_times))
    dumped = profd.ask("dump", "-o", scratch / "out.html").stderr
    for text in errors, dumped:
        told = re.search(rf"([\d.]+)% of stacks are truncated, most often in {program}\.\n", text)
        assert told, text
        # The rest are the few samples of its start.
        with counting_samples():
            assert float(told[1]) > 80, text
    share = Profile((scratch / "out.folded").read_text()).share(r";\[truncated\]")
    assert float(re.search(r"([\d.]+)% of stacks", errors)[1]) == pytest.approx(100 * share, abs=0.2)


def test_the_command_runs_to_its_end_if_profd_stops(profd, record, scratch):
    process = record("--", "sh", "-c", "echo 1; read line; echo done")
    process.reached()
    profd.stop()
    assert b"profd has stopped" in process.stderr.readline()
    assert process.communicate(b"\n")[0] == b"done\n" and process.returncode == 1


def test_a_fifth_recording_and_too_high_a_rate_are_refused(profd, record):
    limit = int(pathlib.Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    status, _, errors = outcome(record("-F", limit + 1, "-d", "1s"))
    assert status != 0 and re.search("at most|from 1 to", errors)
    for _ in range(4):
        record("--duration", "1h")
    wait_until(lambda: len(profd.status()["closeups"]) == 4, "the recordings")
    status, _, errors = outcome(record("--duration", "1h"))
    assert status == 1 and "4 others are recording" in errors


def test_progress_has_the_last_row_of_a_terminal_and_gives_it_back(cgroup, profd, terminal, scratch):
    script = "seq 100; read line; exit 3"
    terminal.start(profd, "record", "-o", scratch / "out.txt", "--", "sh", "-c", script)
    terminal.wait_for(r"\n99\n100\n\nRecording at 999 Hz: [\d.]+ m?s, \d+ samples?, 0 lost\n$")
    assert "Recording" not in terminal.press("Enter", expect="100\n(.*\n)+status=3 same=yes")
    assert terminal.state("#{scroll_region_upper} #{scroll_region_lower}") == "0 23"


def test_the_terminal_is_given_back_after_kill_9(profd, terminal):
    terminal.start(profd, "record", "--duration", "1h")
    terminal.wait_for("Recording at")
    os.kill(profd.status()["closeups"][0]["client"], signal.SIGKILL)
    wait_until(lambda: terminal.state("#{scroll_region_lower}") == "23", "the last row")
    wait_until(lambda: "Recording" not in terminal.screen() and not profd.status()["closeups"], "the end")


@pytest.mark.parametrize("ignored", ["USR1", "PIPE,XFSZ,CHLD,HUP"])
def test_the_command_inherits_the_signals_that_were_ignored(profd, ignored):
    prefix, command = ["env", f"--ignore-signal={ignored}"], ["grep", "^Sig[IB]", "/proc/self/status"]
    recorded = run(*prefix, PROFCTL, "--socket", profd.socket, "record", "-f", "folded", "--", *command)
    assert recorded.stdout == run(*prefix, *command).stdout


@pytest.mark.waits
def test_a_recording_outlasts_the_timeout_for_idle_clients(record, chain):
    process = record("--", "sh", "-c", '"$0" 100; sleep 62; "$0" 100', chain("alpha"))
    status, output, _ = outcome(process)
    assert status == 0 and Profile(output).count("alpha_inner") > 150
