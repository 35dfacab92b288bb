"""Python, PHP and Ruby under a real load: how many frames are named, the cost, and whether a peer agrees."""

import collections
import contextlib
import json
import pathlib
import re
import signal
import subprocess
import tempfile
import time

from cost import WARM_UP_SECONDS
from languages import measure_time_taken, report_agreement, report_stacks
from profilers import HZ, Profd, profiling
from rig import TOP, TRUNCATED, Cgroup, Profile
from shops import loaded_shop
from targets import report
from workloads import PROGRAMS

SECONDS = 60


class PySpy:
    name, cost_limit = "py-spy", 0.1
    program = TOP / "build/py-spy/bin/py-spy"
    options = ["--format", "raw", "--output"]

    @staticmethod
    def innermost(frames):
        return frames[-1].partition(" (")[0]


class Rbspy:
    name, cost_limit = "rbspy", 1
    program = TOP / "build/rbspy/bin/rbspy"
    options = ["--silent", "--on-cpu", "--raw-file", "/dev/null", "--format", "collapsed", "--file"]

    @staticmethod
    def innermost(frames):
        own = [frame for frame in frames if "[c function]" not in frame and "<internal:" not in frame]
        return (own or frames)[-1].partition(" - ")[0]


def key_of(name):
    """The peers give no class. rbspy does not say how deep a block is, and has no file for code from eval."""
    return re.sub(r"\(\d+ levels\) |\S+[.#]", "", name)


def innermost_functions(answer):
    counts = collections.Counter()
    for stack in answer["stacks"]:
        frames = (answer["frames"][index] for index in reversed(stack["frames"]))
        if own := next((frame for frame in frames if frame["kind"] == "jit" and frame["named"]), None):
            counts[key_of(own["function"])] += stack["samples"]
    return counts


def innermost_by_peer(peer, output):
    counts = collections.Counter()
    for stack, n in Profile(output.read_text()).lines.items():
        counts[key_of(peer.innermost(stack.rstrip(";").split(";")))] += n
    return counts


def measure_cpu(home, sampled, seconds):
    """As a share of the workload's."""
    ours, theirs = home.cpu_seconds(), sampled.cpu_seconds()
    time.sleep(seconds)
    return (home.cpu_seconds() - ours) / (sampled.cpu_seconds() - theirs)


def run_peer(peer, sampled, worker, seconds, output):
    with contextlib.closing(Cgroup()) as home:
        options = ["--pid", worker, "--rate", HZ, *peer.options, output]
        spy = home.start(peer.program, "record", *options, stderr=subprocess.DEVNULL)
        time.sleep(2)
        share = measure_cpu(home, sampled, seconds)
        spy.send_signal(signal.SIGINT)
        spy.finish()
    return share


def bench_shop(language, gaps, cost_limit, peer, seconds):
    if peer and not peer.program.exists():
        print(f"  {peer.name} is left out: ./dev fetches it only where micromamba is installed.")
        peer = None
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory = pathlib.Path(name)
        with profiling(Profd, directory) as profd:
            loaded_seconds = WARM_UP_SECONDS + seconds * (2 if peer else 1) + 10
            with loaded_shop(language, profd.sampled, directory, loaded_seconds) as worker:
                time.sleep(WARM_UP_SECONDS)
                profd.settle()
                our_cpu = measure_cpu(profd.home, profd.sampled, seconds)
                profile = profd.daemon.profile("--pid", worker, "--since", f"{seconds}s")
                report("profd's memory, MiB", f"{profd.memory_mib():.1f}")
                if peer:
                    their_cpu = run_peer(peer, profd.sampled, worker, seconds, directory / "theirs")
                    answer = profd.daemon.ask("dump", "--format", "json", "--pid", worker, "--since", f"{seconds}s")
        # FPM accepts, begins and ends each request with no function on its stack.
        if language == "PHP":
            in_evaluator = rf"{TRUNCATED}|;execute_ex|_\[j\]"
            report("Whole stacks outside the evaluator, which are left out", f"{1 - profile.share(in_evaluator):.2%}")
            profile = profile.having(in_evaluator)
        depth = report_stacks(profile, language)
        report("profd's CPU", f"{our_cpu:.3%}")
        cost = our_cpu + measure_time_taken(directory, depth, *gaps)
        report("Both, of the workload's CPU time", f"{cost:.3%}", f"{cost_limit:.1%}", cost <= cost_limit)
        if not peer:
            return
        report(f"{peer.name}'s CPU, without the time for which it stops the process", f"{their_cpu:.2%}")
        report(
            "profd's cost against that", f"{cost / their_cpu:.3f}", peer.cost_limit, cost <= peer.cost_limit * their_cpu
        )
        print(f"  The ten hottest functions, by profd / by {peer.name}")
        report_agreement(innermost_functions(json.loads(answer.stdout)), innermost_by_peer(peer, directory / "theirs"))


def bench_python(seconds):
    print("Flask under gunicorn, with profd and then as long with both profd and py-spy")
    bench_shop("Python", ["/usr/bin/python3", PROGRAMS / "gaps.py"], 0.006, PySpy, seconds or SECONDS)


def bench_php(seconds):
    print("Twig and CommonMark under PHP-FPM, behind nginx")
    bench_shop("PHP", ["php8.2", PROGRAMS / "gaps.php"], 0.006, None, seconds or SECONDS)


def bench_ruby(seconds):
    print("Sinatra under puma, with profd and then as long with both profd and rbspy")
    bench_shop("Ruby", ["ruby3.1", PROGRAMS / "gaps.rb"], 0.01, Rbspy, seconds or SECONDS)
