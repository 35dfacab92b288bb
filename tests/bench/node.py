"""JavaScript's own functions while TypeScript's compiler translates its own code: how many are named, the cost, and whether
node's --cpu-prof agrees."""

import collections
import json
import pathlib
import tempfile

from languages import measure_time_taken, report_agreement, report_stacks
from profilers import Profd, profiling
from targets import report
from workloads import PROGRAMS

TYPESCRIPT = pathlib.Path("/usr/share/nodejs/typescript/lib")


def translate(cgroup, directory, *options):
    output = ["--target", "es2020", "--sourceMap", "--outFile", directory / "out.js"]
    cgroup.run("node", *options, TYPESCRIPT / "tsc.js", "--allowJs", *output, TYPESCRIPT / "typescript.js")


def innermost_functions(profile):
    counts = collections.Counter()
    for stack, n in profile.lacking("CollectGarbage").lines.items():
        if name := next((name for name in reversed(stack.split(";")) if name.endswith("_[j]")), None):
            counts[name.removesuffix("_[j]").rsplit(".", 1)[-1], "tsc.js"] += n
    return collections.Counter({key: n for key, n in counts.items() if key[0][0] not in "[("})


def innermost_by_cpu_prof(path):
    answer = json.loads(path.read_text())
    frames = {node["id"]: node["callFrame"] for node in answer["nodes"]}
    names = (frames[sample]["functionName"] for sample in answer["samples"] if frames[sample]["url"])
    return collections.Counter((name.rsplit(".", 1)[-1], "tsc.js") for name in names if name)


def bench_node():
    print("tsc translates typescript.js: once to warm up, once with no flags, and once with --cpu-prof")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory = pathlib.Path(name)
        with profiling(Profd, directory) as profd:
            translate(profd.sampled, directory)
            profd.settle()
            ours, theirs = profd.home.cpu_seconds(), profd.sampled.cpu_seconds()
            translate(profd.sampled, directory)
            our_cpu = (profd.home.cpu_seconds() - ours) / (profd.sampled.cpu_seconds() - theirs)
            # The collector and the compilers also have threads of their own.
            depth = report_stacks(profd.daemon.profile().having(r"node::Start|_\[j\]"), "JavaScript")
            report("profd's memory, MiB", f"{profd.memory_mib():.1f}")
        report("profd's CPU", f"{our_cpu:.3%}")
        cost = our_cpu + measure_time_taken(directory, depth, "node", PROGRAMS / "gaps.js")
        report("Both, of the workload's CPU time", f"{cost:.3%}", "1%", cost <= 0.01)

        options = ["--cpu-prof", "--cpu-prof-interval=10101", f"--cpu-prof-dir={directory}", "--cpu-prof-name=theirs"]
        with profiling(Profd, directory) as profd:
            translate(profd.sampled, directory, *options)
            profile = profd.daemon.profile()
        print("  The ten hottest functions, by profd / by --cpu-prof")
        report_agreement(innermost_functions(profile), innermost_by_cpu_prof(directory / "theirs"))
