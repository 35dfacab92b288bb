"""The real daemon on a simulated machine: see simulation/crowd.c."""

import contextlib
import os
import pathlib
import shutil
import tempfile
import time

from rig import BUILD, Cgroup, Daemon, run
from targets import report
from usage import family, pss_mib

WARM_UP_SECONDS = 30
SECONDS = 60

# Threads and maps are for each process, and stacks for each image.
CROWD = dict(cpus=256, processes=2000, threads=10, maps=20, images=2000, stacks=50)
CHANGES = {
    "Ten times the processes": dict(processes=20000),
    "Ten times the maps": dict(maps=200),
    "Ten times the distinct stacks": dict(stacks=500),
    "A tenth of the images, with as many stacks": dict(images=200, stacks=500),
}


def start_daemon(directory, state, empty, home, n_cpus):
    (directory / "online").write_text(f"0-{n_cpus - 1}\n")
    script = 'mount --bind "$CROWD/online" /sys/devices/system/cpu/online && LD_PRELOAD=$0 exec "$@"'
    prefix = home.inside("unshare", "--mount", "sh", "-c", script, BUILD / "tests/bench/libfake-perf.so")
    return Daemon(state, "--cgroup", empty.path, "--cpu-budget", "off", prefix=prefix).wait_until_ready()


def measure(sizes, seconds):
    """Returns the cores used, the microseconds a sample, the share of samples lost, and the MiB used."""
    with contextlib.ExitStack() as cleanup:
        directory = pathlib.Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        state = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        empty, home, kernel = (cleanup.enter_context(contextlib.closing(Cgroup())) for _ in range(3))
        os.environ["CROWD"] = str(directory)
        program = directory / "crowd"
        run("strip", "--strip-debug", "-o", program, BUILD / "tests/bench/crowd")
        for number in range(sizes["images"]):
            shutil.copy(program, directory / f"image-{number}")
        daemon = start_daemon(directory, state, empty, home, sizes["cpus"])
        cleanup.callback(daemon.stop)
        crowd = kernel.start(program, *sizes.values())

        def reading(after_seconds):
            n_lost = [crowd.reached() for _ in range(after_seconds)][-1]
            status = daemon.status()
            return home.cpu_seconds(), time.monotonic(), status["samples"], status["samples_truncated"], n_lost

        before = reading(WARM_UP_SECONDS)
        cpu_seconds, span, n_samples, n_cut, n_lost = (now - then for now, then in zip(reading(seconds), before))
        status, rings = daemon.status(), sum(path.stat().st_blocks for path in directory.glob("s*-*")) / 2048
        assert n_cut < 0.01 * n_samples and status["images"] >= sizes["images"], status
        assert status["store"]["unwritten_seconds"] < 15, status
        crowd.kill()
        crowd.wait()
        memory = pss_mib(family(daemon.process.pid)) - rings
        return cpu_seconds / span, 1e6 * cpu_seconds / n_samples, n_lost / (n_samples + n_lost), memory


def bench_crowd(seconds):
    print("256 busy CPUs, 20,000 threads, 2,000 images and 100,000 distinct stacks, simulated")
    cores, cost, lost, memory = measure(CROWD, seconds or SECONDS)
    report("Cores used", f"{cores:.2f}", "under 0.5", cores < 0.5)
    report("Samples lost", f"{lost:.2%}", "none", lost == 0)
    report("CPU us a sample", f"{cost:.1f}")
    report("Memory (PSS) without the rings, MiB", f"{memory:.0f}")
    for name, change in CHANGES.items():
        _, other_cost, lost, _ = measure(CROWD | change, seconds or SECONDS)
        ratio = other_cost / cost
        report(f"{name}: cost of a sample", f"{ratio:.2f}x, {lost:.1%} lost", "within 1.5x", 1 / 1.5 < ratio < 1.5)
