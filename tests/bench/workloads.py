"""Programs as they ship, under load. Preparation and load generators stay outside the cgroup that is sampled."""

import contextlib
import functools
import os
import pathlib
import signal
import subprocess
import tempfile
import time

import dotnet
from rig import NOBODY, TOP, reap, run, strings, wait_until

PROGRAMS = pathlib.Path(__file__).resolve().parent / "programs"


def repeat_for(seconds, action):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        action()


def run_for(cgroup, seconds, command):
    cgroup.run("sh", "-c", 'timeout "$@"; [ $? = 124 ]', "sh", seconds, *command)


@contextlib.contextmanager
def serving(server, is_ready):
    """Waits for a server to answer, and shuts it down in good order afterwards."""
    try:
        wait_until(lambda: server.poll() is not None or is_ready(), f"{server.args} to answer")
        assert server.poll() is None, f"{server.args} exited with {server.returncode}"
        yield
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


class Load:
    """Entering prepares it, and run() may then be called repeatedly. Its files, perf maps too, stay until the exit."""

    def __enter__(self):
        with contextlib.ExitStack() as self.cleanup:
            # Recordings take gigabytes, which /tmp may not have.
            self.directory = pathlib.Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            self.prepare()
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def prepare(self):
        pass

    def run(self, cgroup, seconds):
        cgroup.run(*self.command, seconds, cwd=self.directory)

    def nameless_functions(self):
        """(path, range of file offsets, name) for functions that the shipped program has no symbols for."""
        return []


class Gcc(Load):
    def prepare(self):
        run("meson", "setup", self.directory / "build", TOP)

    def builds(self, rounds):
        """A command that builds profd from clean, on every CPU."""
        ninja = f"ninja -C {self.directory}/build"
        one_round = f"{ninja} -t clean; {ninja} -j {os.cpu_count()}"
        return ["sh", "-ec", "exec >/dev/null; " + "; ".join([one_round] * rounds)]

    @functools.cached_property
    def round_cpu_seconds(self):
        build = subprocess.Popen(self.builds(1))
        seconds = reap(build)
        assert build.returncode == 0, build.args
        return seconds

    def run(self, cgroup, seconds):
        run_for(cgroup, seconds, self.builds(100))


class ExecStorm(Load):
    def command(self, n_execs):
        """A shell on each CPU runs /bin/true so often."""
        loop = f"i=0; while [ $((i += 1)) -le {n_execs} ]; do /bin/true; done & "
        return ["env", "-i", "sh", "-c", loop * os.cpu_count() + "wait"]

    def run(self, cgroup, seconds):
        run_for(cgroup, seconds, self.command(10**9))


class Idle(Load):
    def run(self, cgroup, seconds):
        cgroup.run("sh", "-c", f"for i in $(seq 200); do sleep {seconds} & done; wait")


class PostgreSQL(Load):
    def tool(self, name, *arguments):
        # The caller's PG* variables could lead to another server.
        environment = ["env", "-i", "LANG=C.UTF-8", f"PGHOST={self.directory}", f"PGDATA={self.directory}/data"]
        unprivileged = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        program = f"/usr/lib/postgresql/15/bin/{name}"
        return [*unprivileged, *environment, "PGDATABASE=postgres", program, *arguments]

    def server(self, start):
        # With fsync it would wait for the disk, and give few samples.
        settings = ["--listen_addresses=", "--fsync=off", "--log_min_messages=panic"]
        process = start(*self.tool("postgres", "-k", self.directory, *settings), cwd=self.directory)
        return serving(process, lambda: run(*self.tool("pg_isready"), check=False, cwd=self.directory).returncode == 0)

    def prepare(self):
        os.chown(self.directory, NOBODY, NOBODY)
        run(*self.tool("initdb", "--no-sync", "--auth=peer"), cwd=self.directory)
        with self.server(lambda *command, **options: subprocess.Popen(strings(command), **options)):
            run(*self.tool("pgbench", "--initialize", "--scale=8"), cwd=self.directory)

    def run(self, cgroup, seconds):
        with self.server(cgroup.start):
            run(*self.tool("pgbench", "--client=8", f"--time={seconds}"), cwd=self.directory, timeout=seconds + 60)


class Redis(Load):
    def run(self, cgroup, seconds):
        socket = self.directory / "redis.sock"
        settings = ["--port", 0, "--unixsocket", socket, "--save", "", "--logfile", "redis.log"]
        tests = "set,get,incr,lpush,lpop,sadd,hset,zadd,lrange_100,mset"
        client = ["redis-benchmark", "-s", socket, "-t", tests, "-n", 20000, "-r", 100000, "-P", 8]
        with serving(cgroup.start("redis-server", *settings, cwd=self.directory), socket.exists):
            repeat_for(seconds, lambda: run(*client))


class Python(Load):
    command = ["/usr/bin/python3", PROGRAMS / "orders.py"]


class Go(Load):
    SOURCE = "orders.go"

    def go(self, *arguments):
        environment = {"PATH": "/usr/bin:/bin", "GOCACHE": self.directory / "cache", "GOPATH": self.directory / "path"}
        return run("/usr/bin/go", *arguments, cwd=self.directory, env=environment).stdout

    def prepare(self):
        self.command = [self.directory / "orders"]
        self.go("build", "-ldflags=-s -w", "-o", "orders", PROGRAMS / self.SOURCE)

    def nameless_functions(self):
        """From a second link that keeps its symbols. The code lies at the same addresses in both."""
        self.go("build", "-o", "twin", PROGRAMS / self.SOURCE)
        segment, twin_segment = (self.code_segment(name) for name in ("orders", "twin"))
        assert segment == twin_segment
        offset, address, _ = segment
        for fields in (line.split(None, 3) for line in self.go("tool", "nm", "-size", "twin").splitlines()):
            if len(fields) == 4 and fields[2] in "Tt":
                start = int(fields[0], 16) - address + offset
                yield str(self.command[0]), range(start, start + int(fields[1])), fields[3].removesuffix(".abi0")

    def code_segment(self, name):
        """Its file offset, address and size."""
        headers = run("readelf", "--segments", "--wide", self.directory / name).stdout.splitlines()
        fields = next(line for line in headers if " R E " in line).split()
        return [int(fields[i], 16) for i in (1, 2, 4)]


class Rust(Load):
    def prepare(self):
        self.command = [self.directory / "orders"]
        run("/usr/bin/rustc", "--edition=2021", "-O", "-o", *self.command, PROGRAMS / "orders.rs")


class Jit(Load):
    def run(self, cgroup, seconds):
        process = cgroup.start(*self.command, seconds, cwd=self.directory)
        self.cleanup.callback(pathlib.Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
        process.finish()


class Node(Jit):
    command = ["node", "--perf-basic-prof", PROGRAMS / "orders.js"]


class Java(Jit):
    def prepare(self):
        run("javac", "-d", self.directory, PROGRAMS / "Orders.java")
        flags = ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
        self.command = ["java", *flags, "-cp", self.directory, "Orders"]


class Chromium(Load):
    def run(self, cgroup, seconds):
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
        options = ["--headless", "--disable-gpu", f"--user-data-dir={self.directory}", *offline]
        # With a port for a debugger, it stays. It refuses to run as root in its sandbox.
        options += ["--remote-debugging-port=0"] + ["--no-sandbox"] * (os.geteuid() == 0)
        quietly = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]
        run_for(cgroup, seconds, [*quietly, "chromium", *options, PROGRAMS / "page.html"])


class Numpy(Load):
    command = ["env", "OPENBLAS_NUM_THREADS=1", "/usr/bin/python3", PROGRAMS / "matrices.py"]


class X264(Load):
    def prepare(self):
        source = ["-f", "lavfi", "-i", "testsrc2=size=640x360:duration=4,noise=alls=12:allf=t"]
        run("ffmpeg", *source, "-pix_fmt", "yuv420p", self.directory / "video.y4m")

    def run(self, cgroup, seconds):
        script = f"cd {self.directory}; (cat video.y4m; while tail -n +2 video.y4m; do :; done) | "
        script += "x264 --quiet --no-progress --threads 1 --demuxer y4m -o /dev/null -"
        run_for(cgroup, seconds, ["sh", "-c", script])


class PostgreSQLJit(PostgreSQL):
    QUERY = """set jit_above_cost = 0; set jit_inline_above_cost = 0; set jit_optimize_above_cost = 0;
        set max_parallel_workers_per_gather = 0;
        select sum((aid * 3 + tid) % 7 + (abalance + aid) % 11), count(*) filter (where (aid + tid) % 13 > 4)
        from pgbench_accounts, pgbench_tellers where tid <= 10"""

    def run(self, cgroup, seconds):
        with self.server(cgroup.start):
            repeat_for(seconds, lambda: run(*self.tool("psql", "-c", self.QUERY), cwd=self.directory))


class Cgo(Go):
    SOURCE = "archive.go"


class Dotnet(Load):
    def prepare(self):
        self.command = dotnet.with_names(dotnet.compile_phases(self.directory))

    def run(self, cgroup, seconds):
        process = cgroup.start("env", *self.command, seconds)
        for path in dotnet.files_of(process.pid):
            self.cleanup.callback(pathlib.Path(path).unlink, missing_ok=True)
        process.finish()


WORKLOADS = {
    load.__name__.lower(): load
    for load in (Gcc, PostgreSQL, Redis, Python, Go, Rust, Node, Java)
    + (Chromium, Numpy, X264, PostgreSQLJit, Cgo, Dotnet)
}
