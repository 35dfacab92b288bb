"""Measures profd beside perf. docs/performance.md explains the method and holds the figures."""

import argparse
import contextlib
import math
import os
import pathlib
import re
import statistics
import subprocess
import sys

from history import bench_history
from page import bench_page
from rig import PROFCTL, Cgroup, Daemon, reap, run, strings
from soak import bench_soak
from stacks import SECONDS, bench_stacks, perf_stacks, perf_whole_share, whole_share
from targets import missed, report
from workloads import WORKLOADS, Gcc

SAMPLES_NEEDED = 15000
SAMPLES_WANTED = 30000
LIVE_SAMPLES_WANTED = 6000
RECORDING_HZ = 999
RUNS = 5
SECTIONS = ("replay", "live", "stacks", "history", "page")


def cpu_seconds_of(command, output):
    with open(output, "w") as out:
        process = subprocess.Popen(strings(command), stdout=out, stderr=subprocess.DEVNULL)
        seconds = reap(process)
    assert process.returncode == 0, command
    return seconds


def spread(values, scale):
    return f"{statistics.median(values) * scale:.1f} ({min(values) * scale:.1f}-{max(values) * scale:.1f})"


def builds(gcc, samples, hz, seconds):
    """Enough builds for that many samples, or else to last that long."""
    cpu_seconds = seconds * os.cpu_count() if seconds else samples / hz
    return gcc.builds(math.ceil(cpu_seconds / gcc.round_cpu_seconds))


def replay_once(work, recording):
    """Returns the CPU seconds of profd, its helpers and profctl, from start to stop, and the status."""
    daemon = Daemon(work, "--replay", recording).wait_until_ready()
    client_seconds = cpu_seconds_of([PROFCTL, "--socket", daemon.socket, "dump", "--format", "folded"], work / "folded")
    status = daemon.status()
    return client_seconds + daemon.stop(), status


def bench_replay(gcc, seconds):
    work = gcc.directory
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
    run(*record, "--call-graph", "dwarf,65528", "--", *builds(gcc, SAMPLES_WANTED, RECORDING_HZ, seconds))

    ours, theirs = [], []
    for _ in range(RUNS):
        theirs.append(cpu_seconds_of(["perf", "script", "--no-inline", "-i", recording], work / "script"))
        cpu_seconds, status = replay_once(work, recording)
        ours.append(cpu_seconds)
    stacks = perf_stacks(recording)
    recording.unlink()
    ratio = statistics.median(theirs) / statistics.median(ours)

    print(f"Replay of a gcc build recorded with --call-graph dwarf,65528 (median and range of {RUNS} runs)")
    report("Samples, by perf script", len(stacks), f"{SAMPLES_NEEDED} or more", len(stacks) >= SAMPLES_NEEDED)
    report("Samples, by profd", status["samples"], "the same", status["samples"] == len(stacks))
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


def bench_live(gcc, seconds):
    command = builds(gcc, LIVE_SAMPLES_WANTED, 99, seconds)
    with contextlib.closing(Cgroup()) as cgroup:
        daemon = Daemon(gcc.directory, "--cgroup", cgroup.path).wait_until_ready()
        try:
            build = cgroup.run(*command)
            status = daemon.status()
        finally:
            daemon.stop()

    print("A gcc build, live, at default settings")
    report("Samples", status["samples"])
    report("Samples lost", status["samples_lost"])
    report("Whole stacks", f"{whole_share(status):.2%}", "99%", whole_share(status) >= 0.99)
    report("profd's CPU time over the build's, start-up included", f"{status['cpu_seconds'] / build.cpu_seconds:.2%}")
    report("Resident memory of all its processes, MiB", f"{status['memory_bytes'] / 2**20:.1f}")


def parse_arguments():
    parts = [*SECTIONS, "soak", *WORKLOADS]
    parser = argparse.ArgumentParser(prog="./dev bench", description="Measures profd beside perf.")
    choices = f"a section ({', '.join(SECTIONS)}) or one workload of stacks ({', '.join(WORKLOADS)}); default: all; or soak"
    parser.add_argument("parts", nargs="*", metavar="PART", default=SECTIONS, help=choices)
    parser.add_argument("--seconds", type=int, metavar="N", help="run each load for about N seconds, for a quick look")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in parts]:
        parser.error(f"unknown part {unknown[0]}; choose from {', '.join(parts)}")
    if arguments.seconds is not None and arguments.seconds < 1:
        parser.error("--seconds must be 1 or more")
    return arguments.parts, arguments.seconds


def main():
    parts, seconds = parse_arguments()
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())[1]
    print(f"{os.cpu_count()} x {model}, Linux {os.uname().release}, {run('perf', '--version').stdout.strip()}")
    if "replay" in parts or "live" in parts:
        with Gcc() as gcc:
            if "replay" in parts:
                bench_replay(gcc, seconds)
            if "live" in parts:
                bench_live(gcc, seconds)
    if names := [name for name in WORKLOADS if name in parts or "stacks" in parts]:
        bench_stacks(names, seconds or SECONDS)
    if "history" in parts:
        bench_history(seconds)
    if "page" in parts:
        bench_page()
    if "soak" in parts:
        bench_soak(seconds)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
