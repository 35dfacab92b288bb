"""profd and perf script on one recording."""

import math
import os
import statistics
import subprocess

from rig import PROFCTL, Daemon, reap, run, strings
from stacks import perf_stacks, perf_whole_share, whole_share
from targets import report, spread
from workloads import Gcc

SAMPLES = 100000
HZ = 999
RUNS = 5


def cpu_seconds_of(command, output):
    with open(output, "w") as out:
        process = subprocess.Popen(strings(command), stdout=out, stderr=subprocess.DEVNULL)
        seconds = reap(process)
    assert process.returncode == 0, command
    return seconds


def replay_once(work, recording):
    """Returns the CPU seconds of profd, its helpers and profctl, from start to stop, and the status."""
    daemon = Daemon(work, "--replay", recording).wait_until_ready()
    client_seconds = cpu_seconds_of([PROFCTL, "--socket", daemon.socket, "dump", "--format", "folded"], work / "folded")
    status = daemon.status()
    return client_seconds + daemon.stop(), status


def record(gcc, recording, seconds):
    options = ["--no-buildid-cache", "-e", "cpu-clock", "-F", HZ, "-m", "32M", "--call-graph", "dwarf,65528"]
    rounds = math.ceil((seconds * os.cpu_count() if seconds else SAMPLES / HZ) / gcc.round_cpu_seconds)
    run("perf", "record", *options, "-o", recording, "--", *gcc.builds(rounds), timeout=None)


def bench_replay(seconds):
    with Gcc() as gcc:
        work, recording = gcc.directory, gcc.directory / "perf.data"
        record(gcc, recording, seconds)
        ours, theirs = [], []
        for _ in range(RUNS):
            theirs.append(cpu_seconds_of(["perf", "script", "--no-inline", "-i", recording], work / "script"))
            cpu_seconds, status = replay_once(work, recording)
            ours.append(cpu_seconds)
        stacks = perf_stacks(recording)
    ratio = statistics.median(theirs) / statistics.median(ours)

    print(f"Replay of a gcc build recorded with --call-graph dwarf,65528 (median and range of {RUNS} runs)")
    report("Samples, by perf script", len(stacks))
    report("Samples, by profd", status["samples"], "the same", status["samples"] == len(stacks))
    report("CPU us a sample, perf script --no-inline", spread(theirs, 1e6 / len(stacks)))
    report("CPU us a sample, profd --replay and a folded dump", spread(ours, 1e6 / len(stacks)))
    report("perf's CPU time over profd's", f"{ratio:.1f}", "20 or more", ratio >= 20)
    report("Stacks that reach main or start-up code, perf", f"{perf_whole_share(stacks):.2%}")
    report("Whole stacks, profd", f"{whole_share(status):.2%}", "99%", whole_share(status) >= 0.99)
