"""Java's own methods while javac compiles a part of the JDK: how many are named, the cost, and whether Flight Recorder
agrees."""

import collections
import json
import pathlib
import re
import statistics
import tempfile
import zipfile

from cost import in_turns, sample_microseconds
from languages import report_agreement, report_stacks
from profilers import HZ, Profd, profiling
from rig import TOP, run
from targets import report, spread

SOURCES = "/usr/lib/jvm/openjdk-17/src.zip"
MODULE = "java.desktop"


def unpack_sources(directory):
    with zipfile.ZipFile(SOURCES) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(rf"{MODULE}/.*/.*\.java", name)]
        archive.extractall(directory, names)
    (directory / "files").write_text("\n".join(names))


def compile_module(cgroup, directory, *options):
    command = ["javac", *options, "-nowarn", "-Xlint:none", "--patch-module", f"{MODULE}={MODULE}", "-d", "classes"]
    cgroup.run(*command, "@files", cwd=directory, stderr=(directory / "messages").open("w"))


def function_key(name):
    """Without the number of a lambda's class."""
    class_name, method = name.rsplit(".", 1)
    return re.sub(r"(?<=\$\$Lambda).*", "", class_name).rsplit(".", 1)[-1] + "." + method


def innermost_methods(profile):
    """Flight Recorder leaves out the time in native code, and that in the JVM."""
    counts = collections.Counter()
    for stack, n in profile.having(r";[^[;][^;]*_\[j\]$").lines.items():
        counts[function_key(stack.split(";")[-1].removesuffix("_[j]"))] += n
    return counts


def innermost_by_flight_recorder(recording):
    text = run("jfr", "print", "--json", "--events", "jdk.ExecutionSample", "--stack-depth", 1, recording).stdout
    stacks = (event["values"]["stackTrace"] for event in json.loads(text)["recording"]["events"])
    methods = (stack["frames"][0]["method"] for stack in stacks if stack)
    return collections.Counter(function_key(f"{it['type']['name'].replace('/', '.')}.{it['name']}") for it in methods)


def measure_time_taken(directory):
    """Java needs no copier, so a sample takes as long as from any program."""
    gaps = directory / "gaps"
    run("gcc", "-O2", "-o", gaps, TOP / "tests/bench/programs/gaps.c")
    figures = in_turns({"profd": Profd}, directory, 5, lambda it: sample_microseconds(it.sampled.run(gaps, 3).output))
    report("Time taken from a thread with 10 KiB of stack, us a sample", spread(figures["profd"]))
    return statistics.median(figures["profd"]) * HZ / 1e6


def compare_with_flight_recorder(directory, *options):
    recording = directory / "javac.jfr"
    with profiling(Profd, directory) as profd:
        start = f"-J-XX:StartFlightRecording=settings=profile,filename={recording}"
        compile_module(profd.sampled, directory, start, *options)
        profile = profd.daemon.profile("--native")
    report_agreement(innermost_methods(profile), innermost_by_flight_recorder(recording))


def bench_java():
    print(f"javac compiles {MODULE}: once to warm up, once with no flags, and twice with Flight Recorder")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        directory = pathlib.Path(name)
        unpack_sources(directory)
        with profiling(Profd, directory) as profd:
            compile_module(profd.sampled, directory)
            profd.settle()
            ours, theirs = profd.home.cpu_seconds(), profd.sampled.cpu_seconds()
            compile_module(profd.sampled, directory)
            our_cpu = (profd.home.cpu_seconds() - ours) / (profd.sampled.cpu_seconds() - theirs)
            # The collector and the compilers have threads of their own, which call some generated stubs too.
            in_java = profd.daemon.profile().having(r"JavaMain|_\[j\]").lacking("compiler_thread_loop|sweeper_loop")
            report_stacks(in_java, "Java")
            report("profd's memory, MiB", f"{profd.memory_mib():.1f}")
        report("profd's CPU", f"{our_cpu:.3%}")
        cost = our_cpu + measure_time_taken(directory)
        report("Both, of the workload's CPU time", f"{cost:.3%}", "0.6%", cost <= 0.006)

        print("  The ten hottest methods, by profd / by Flight Recorder")
        compare_with_flight_recorder(directory)
        print("  The same with -XX:+DebugNonSafepoints, where the JVM tells both which inlined method runs")
        compare_with_flight_recorder(directory, "-J-XX:+UnlockDiagnosticVMOptions", "-J-XX:+DebugNonSafepoints")
