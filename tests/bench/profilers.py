"""profd and its peers. Each samples one cgroup at 99 Hz, and runs in another, which counts all that it uses."""

import contextlib
import signal
import subprocess
import time

from rig import BUILD, Cgroup, Daemon, cgroup_root, wait_until
from usage import pss_mib

HZ = 99


class Profiler:
    """It samples from its creation. finish() ends that, and makes its report."""

    def __init__(self, sampled, directory):
        self.sampled, self.directory, self.home = sampled, directory, Cgroup()
        self.perf_event = ["-a", "-e", "cpu-clock", "-F", HZ, "-G", sampled.path.relative_to(cgroup_root())]
        try:
            self.begin()
        except BaseException:
            self.close()
            raise

    def begin(self):
        pass

    def settle(self):
        """Has it do now what it does only once for a program."""

    def finish(self):
        pass

    def close(self):
        self.home.close()

    def memory_mib(self):
        return pss_mib((self.home.path / "cgroup.procs").read_text().split())


class Floor(Profiler):
    mode = "all"

    def begin(self):
        self.home.start(BUILD / "tests/bench/floor", self.mode, self.sampled.path).reached()


class OnlyIp(Floor):
    mode = "ip"


class Profd(Profiler):
    def begin(self):
        self.daemon = Daemon(self.directory, "--cgroup", self.sampled.path, prefix=self.home.inside())
        self.daemon.wait_until_ready()

    def settle(self):
        self.daemon.ask("dump", "-o", "/dev/null")

    def finish(self):
        self.status = self.daemon.status()
        assert self.status["rate_divisor"] == 1, self.daemon.log()
        if self.status["samples"] > 0:
            self.home.run(BUILD / "client/profctl", "--socket", self.daemon.socket, "dump", "-o", "/dev/null")
        self.daemon.stop()


class PerfRecord(Profiler):
    options = ["-g"]

    def begin(self):
        self.recording = self.directory / "perf.data"
        record = ["perf", "record", "--quiet", "--no-buildid-cache", "--synth=no", "-o", self.recording]
        # perf starts its command once it is sampling, and stops when that ends.
        self.perf = self.home.start(*record, *self.perf_event, *self.options, "--", "sh", "-c", "echo 0; exec cat")
        self.perf.reached()

    def finish(self):
        self.perf.stdin.close()
        self.perf.finish()
        report = ["perf", "report", "--stdio", "--no-inline", "-i", self.recording]
        self.home.run(*report, stderr=subprocess.DEVNULL)
        self.recording.unlink()


class PerfRecordDwarf(PerfRecord):
    options = ["--call-graph", "dwarf"]


class PerfTop(Profiler):
    def begin(self):
        screens = self.directory / "screens"
        with screens.open("w") as out:
            self.perf = self.home.start("perf", "top", "--stdio", "-g", *self.perf_event, stdout=out, stderr=out)
        wait_until(lambda: b"PerfTop" in screens.read_bytes(), "perf top to start", 60)

    def finish(self):
        assert self.perf.poll() is None


class Bpftrace(Profiler):
    def begin(self):
        program = f'profile:hz:{HZ} /cgroup == cgroupid("{self.sampled.path}")/ {{ @[comm, kstack, ustack] = count() }}'
        command = ["env", "BPFTRACE_MAP_KEYS_MAX=65536", "bpftrace", "-B", "line", "-e", program]
        # It complains of each stack that it has lost.
        self.bpftrace = self.home.start(*command, stderr=subprocess.DEVNULL)
        assert self.bpftrace.stdout.readline().startswith(b"Attaching")
        # It says so before it has.
        time.sleep(1)

    def finish(self):
        self.bpftrace.send_signal(signal.SIGINT)
        self.bpftrace.finish()


PEERS = {
    "profd": Profd,
    "perf record -g": PerfRecord,
    "perf record dwarf": PerfRecordDwarf,
    "perf top -g": PerfTop,
    "bpftrace": Bpftrace,
}


@contextlib.contextmanager
def profiling(kind, directory):
    """Gives a profiler of that kind, whose `sampled` is a new cgroup."""
    with contextlib.closing(Cgroup()) as sampled, contextlib.closing(kind(sampled, directory)) as profiler:
        yield profiler
