"""Measures profd beside perf on a gcc build. docs/performance.md explains the method and holds the figures."""

import contextlib
import math
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile

from rig import PROFCTL, TOP, Cgroup, Daemon, Profile, perf_script_stacks, reap, run, strings

SAMPLES_NEEDED = 15000
SAMPLES_WANTED = 30000
LIVE_SAMPLES_WANTED = 6000
RECORDING_HZ = 999
RUNS = 5

missed = []


def report(label, value, target=None, met=True):
    print(f"  {label:<58}{value:>22}" + (f"   target {target}: {'met' if met else 'MISSED'}" if target else ""))
    if not met:
        missed.append(label)


def gcc_build(work, rounds):
    """Builds profd from clean, on every CPU."""
    one_round = f"ninja -C {work}/build -t clean; ninja -C {work}/build -j {os.cpu_count()}"
    return ["sh", "-ec", "exec >/dev/null; " + "; ".join([one_round] * rounds)]


def cpu_seconds_of(command, output):
    with open(output, "w") as out:
        process = subprocess.Popen(strings(command), stdout=out, stderr=subprocess.DEVNULL)
        seconds = reap(process)
    assert process.returncode == 0, command
    return seconds


def spread(values, scale):
    return f"{statistics.median(values) * scale:.1f} ({min(values) * scale:.1f}-{max(values) * scale:.1f})"


def whole_share(status):
    """Of the samples that have user frames, those that reach their entry point for certain."""
    return 1 - (status["samples_truncated"] + status["samples_inferred"]) / status["samples_with_user_frames"]


def perf_whole_share(stacks):
    """perf marks nothing and often stops in libc's start-up code, so a stack counts if it gets that far."""
    with_user_frames = [frames for _, frames in stacks if any("kernel.kallsyms" not in frame[2] for frame in frames)]
    start_up = re.compile(r"main|__libc_start.*|_start|_dl_start.*")
    whole = [frames for frames in with_user_frames if any(start_up.fullmatch(frame[1]) for frame in frames[-4:])]
    return len(whole) / len(with_user_frames)


def replay_once(work, recording):
    """Returns the CPU seconds of profd, its helpers and profctl, from start to stop; the profile; and the status."""
    daemon = Daemon(work, "--replay", recording).wait_until_ready()
    client_seconds = cpu_seconds_of([PROFCTL, "--socket", daemon.socket, "dump", "--format", "folded"], work / "folded")
    status = daemon.status()
    return client_seconds + daemon.stop(), Profile((work / "folded").read_text()), status


def bench_replay(work, round_seconds):
    recording = work / "perf.data"
    record = [
        "perf",
        "record",
        "--no-buildid-cache",
        "-e",
        "cpu-clock",
        "-F",
        RECORDING_HZ,
        "-m",
        "32M",
        "-o",
        recording,
    ]
    rounds = math.ceil(SAMPLES_WANTED / RECORDING_HZ / round_seconds)
    run(*record, "--call-graph", "dwarf,65528", "--", *gcc_build(work, rounds))

    ours, theirs = [], []
    for _ in range(RUNS):
        theirs.append(cpu_seconds_of(["perf", "script", "--no-inline", "-i", recording], work / "script"))
        seconds, profile, status = replay_once(work, recording)
        ours.append(seconds)
    script = run("perf", "script", "--no-inline", "--max-stack", 4096, "-i", recording, "-F", "tid,ip,sym,dso")
    stacks = list(perf_script_stacks(script.stdout))
    recording.unlink()
    ratio = statistics.median(theirs) / statistics.median(ours)

    print(f"Replay of a gcc build recorded with --call-graph dwarf,65528 (median and range of {RUNS} runs)")
    report("Samples, by perf script", len(stacks), f"{SAMPLES_NEEDED} or more", len(stacks) >= SAMPLES_NEEDED)
    report("Samples, by profd", profile.total, "the same", profile.total == len(stacks))
    report("CPU us a sample, perf script --no-inline", spread(theirs, 1e6 / len(stacks)))
    report("CPU us a sample, profd --replay and a folded dump", spread(ours, 1e6 / len(stacks)))
    report(
        "perf's CPU time over profd's",
        f"{ratio:.1f}",
        "10 or more",
        ratio >= 10,
    )
    report("Stacks that reach main or start-up code, perf", f"{perf_whole_share(stacks):.2%}")
    report("Whole stacks, profd", f"{whole_share(status):.2%}", "99%", whole_share(status) >= 0.99)


def bench_live(work, round_seconds):
    with contextlib.closing(Cgroup()) as cgroup:
        daemon = Daemon(work, "--cgroup", cgroup.path).wait_until_ready()
        try:
            build = cgroup.run(*gcc_build(work, int(LIVE_SAMPLES_WANTED / 99 / round_seconds) + 1))
            status = daemon.status()
        finally:
            daemon.stop()

    print("The same build, live, at default settings")
    report("Samples", status["samples"])
    report("Samples lost", status["samples_lost"])
    report("Whole stacks", f"{whole_share(status):.2%}", "99%", whole_share(status) >= 0.99)
    report("profd's CPU time over the build's, start-up included", f"{status['cpu_seconds'] / build.cpu_seconds:.2%}")
    report("Resident memory of all its processes, MiB", f"{status['memory_bytes'] / 2**20:.1f}")


def main():
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())[1]
    print(f"{os.cpu_count()} x {model}, Linux {os.uname().release}, {run('perf', '--version').stdout.strip()}")
    # The recording takes gigabytes, which /tmp may not have.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        work = pathlib.Path(name)
        run("meson", "setup", work / "build", TOP)
        round_seconds = cpu_seconds_of(gcc_build(work, 1), "/dev/null")
        bench_replay(work, round_seconds)
        bench_live(work, round_seconds)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
