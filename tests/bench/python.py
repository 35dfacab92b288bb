"""Python's own functions under a real load, beside py-spy: how many are named, whether both agree, and the cost."""

import collections
import concurrent.futures
import contextlib
import json
import pathlib
import signal
import socket
import subprocess
import tempfile
import time

from cost import WARM_UP_SECONDS
from languages import measure_time_taken, report_agreement, report_stacks
from profilers import HZ, Profd, profiling
from rig import TOP, Cgroup, Profile, run
from targets import report
from workloads import PROGRAMS, serving

PY_SPY = TOP / "build/py-spy/bin/py-spy"
SECONDS = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def loaded_shop(cgroup, seconds):
    """Gives the pid of gunicorn's one worker. The load generator is outside the cgroup."""
    address = f"127.0.0.1:{free_port()}"
    options = ["--bind", address, "--chdir", PROGRAMS, "--log-level", "error"]
    server = cgroup.start("/usr/bin/python3", "-B", "-m", "gunicorn", *options, "shop:app")
    url = f"http://{address}/cart/1"
    with serving(server, lambda: run("curl", "-sf", url, check=False).returncode == 0):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            load = pool.submit(run, "wrk", "-t1", "-c2", f"-d{seconds}", url, timeout=seconds + 60)
            yield int(pathlib.Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text())
            load.result()


def innermost_functions(answer):
    """By (name, file's name). py-spy gives no class."""
    counts = collections.Counter()
    for stack in answer["stacks"]:
        frames = (answer["frames"][index] for index in reversed(stack["frames"]))
        if own := next((frame for frame in frames if frame["kind"] == "jit" and frame["named"]), None):
            counts[own["function"].split(".")[-1], pathlib.Path(own["file"]).name] += stack["samples"]
    return counts


def innermost_by_py_spy(text):
    counts = collections.Counter()
    for stack, n in Profile(text).lines.items():
        name, _, place = stack.split(";")[-1].partition(" (")
        counts[name, pathlib.Path(place.rstrip(")").rsplit(":", 1)[0]).name] += n
    return counts


def measure_cpu(home, sampled, seconds):
    """As a share of the workload's."""
    ours, theirs = home.cpu_seconds(), sampled.cpu_seconds()
    time.sleep(seconds)
    return (home.cpu_seconds() - ours) / (sampled.cpu_seconds() - theirs)


def run_py_spy(sampled, worker, seconds, output):
    with contextlib.closing(Cgroup()) as home:
        options = ["--pid", worker, "--rate", HZ, "--format", "raw", "--output", output]
        spy = home.start(PY_SPY, "record", *options, stderr=subprocess.DEVNULL)
        time.sleep(2)
        share = measure_cpu(home, sampled, seconds)
        spy.send_signal(signal.SIGINT)
        spy.finish()
    return share


def bench_python(seconds):
    seconds = seconds or SECONDS
    print(f"Flask under gunicorn, for {seconds} s with profd and then as long with py-spy")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory, their_cpu = pathlib.Path(name), None
        with profiling(Profd, directory) as profd:
            with loaded_shop(profd.sampled, WARM_UP_SECONDS + 2 * seconds + 10) as worker:
                time.sleep(WARM_UP_SECONDS)
                profd.settle()
                our_cpu = measure_cpu(profd.home, profd.sampled, seconds)
                selection = ["--pid", worker, "--since", f"{seconds}s"]
                profile = profd.daemon.profile(*selection)
                answer = json.loads(profd.daemon.ask("dump", "--format", "json", *selection).stdout)
                report("profd's memory, MiB", f"{profd.memory_mib():.1f}")
                profd.daemon.stop()
                if PY_SPY.exists():
                    their_cpu = run_py_spy(profd.sampled, worker, seconds, directory / "py-spy")
        depth = report_stacks(profile, "Python")
        report("profd's CPU", f"{our_cpu:.3%}")
        cost = our_cpu + measure_time_taken(directory, depth, "/usr/bin/python3", PROGRAMS / "gaps.py")
        report("Both, of the workload's CPU time", f"{cost:.3%}", "0.6%", cost <= 0.006)
        if their_cpu is None:
            print("  py-spy is left out: ./dev fetches it only where micromamba is installed.")
            return
        report("py-spy's CPU, without the time for which it stops the process", f"{their_cpu:.2%}")
        report("profd's cost against that", f"{cost / their_cpu:.3f}", 0.1, cost <= 0.1 * their_cpu)
        print("  The ten hottest functions, by profd / by py-spy")
        report_agreement(innermost_functions(answer), innermost_by_py_spy((directory / "py-spy").read_text()))
