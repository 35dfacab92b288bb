"""JavaScript's own functions while TypeScript's compiler runs: how many are named, the cost, and whether node's
--cpu-prof agrees."""

import collections
import json
import pathlib
import tempfile

from languages import measure_time_taken, report_agreement, report_stacks
from profilers import Profd, profiling
from targets import report
from workloads import PROGRAMS

TYPESCRIPT = pathlib.Path("/usr/share/nodejs/typescript/lib")

# One process, as in an editor or a watch: the compiler checks its own declarations, and those of the DOM, for 30 s.
CHECK = f"""
const ts = require("{TYPESCRIPT}/typescript.js");
while (process.uptime() < 30)
    ts.getPreEmitDiagnostics(ts.createProgram(["{TYPESCRIPT}/typescript.d.ts"], {{ types: [], target: 7 }}));
"""


def innermost_functions(profile):
    counts = collections.Counter()
    for stack, n in profile.having("createProgram|getPreEmitDiagnostics").lacking("CollectGarbage").lines.items():
        name = next(name for name in reversed(stack.split(";")) if name.endswith("_[j]"))
        if name[0] not in "[(":
            counts[name.removesuffix("_[j]").rsplit(".", 1)[-1]] += n
    return counts


def innermost_by_cpu_prof(path):
    answer = json.loads(path.read_text())
    frames = {node["id"]: node["callFrame"] for node in answer["nodes"]}
    names = (frames[sample]["functionName"] for sample in answer["samples"] if frames[sample]["url"])
    return collections.Counter(name.rsplit(".", 1)[-1] for name in names if name)


def compare_with_cpu_prof(directory, *options):
    profiler = ["--cpu-prof", "--cpu-prof-interval=9000", f"--cpu-prof-dir={directory}", "--cpu-prof-name=theirs"]
    with profiling(Profd, directory) as profd:
        profd.sampled.run("node", *profiler, *options, "-e", CHECK)
        profile = profd.daemon.profile()
    report_agreement(innermost_functions(profile), innermost_by_cpu_prof(directory / "theirs"))


def bench_node():
    print("TypeScript checks declarations: once with no flags, and twice with --cpu-prof")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory = pathlib.Path(name)
        with profiling(Profd, directory) as profd:
            profd.sampled.run("node", "-e", "while (process.uptime() < 1);")
            profd.settle()
            ours, theirs = profd.home.cpu_seconds(), profd.sampled.cpu_seconds()
            process = profd.sampled.run("node", "-e", CHECK)
            our_cpu = (profd.home.cpu_seconds() - ours) / (profd.sampled.cpu_seconds() - theirs)
            # The collector and the compilers also have threads of their own.
            depth = report_stacks(profd.daemon.profile("--tid", process.pid), "JavaScript")
            report("profd's memory, MiB", f"{profd.memory_mib():.1f}")
        report("profd's CPU", f"{our_cpu:.3%}")
        cost = our_cpu + measure_time_taken(directory, depth, "node", PROGRAMS / "gaps.js")
        report("Both, of the workload's CPU time", f"{cost:.3%}", "1%", cost <= 0.01)

        print("  The ten hottest functions, by profd / by --cpu-prof")
        compare_with_cpu_prof(directory)
        print("  The same without inlining")
        compare_with_cpu_prof(directory, "--no-turbo-inlining")
