"""Whole stacks and named frames under profd and both of perf's modes, which all sample the same run of a workload."""

import collections
import contextlib
import math
import re
import statistics
import subprocess

from rig import Cgroup, Daemon, cgroup_root, perf_script_stacks, run, strings
from targets import report
from workloads import WORKLOADS

SECONDS = 30
STANDARD_ERRORS_ALLOWED = 3
PERF_MODES = {"perf -g": ["-g"], "perf --call-graph dwarf": ["--call-graph", "dwarf"]}

PERF_ROOT = re.compile(
    r"main|__libc_start.*|_start|_dl_start.*|start_thread|_*(GI_*)?clone3?"
    r"|runtime\.(main|goexit|mstart[01]?|mcall|morestack|rt0_go|clone)"
)
PROFD_UNNAMED = re.compile(r"(.*\+0x[0-9a-f]+|\[unknown\]|\[kernel\])(_\[[jk]\])?")
BROKEN = r";\[(truncated|unknown)\]"

Frame = collections.namedtuple("Frame", "user named")


class Figures:
    """From stacks of Frames, one for each sample that has user frames."""

    def __init__(self, stacks, whole):
        self.samples, self.whole = len(stacks), whole
        self.named_share = statistics.fmean(frame.named for stack in stacks for frame in stack)
        counts = [sum(frame.user and frame.named for frame in stack) for stack in stacks]
        self.names = statistics.fmean(counts)
        self.names_error = statistics.stdev(counts) / math.sqrt(len(counts))


def whole_share(status):
    """Of the samples that have user frames, those that reach their entry point for certain."""
    return 1 - status["samples_truncated"] / status["samples_with_user_frames"]


def has_user_frames(line):
    return any(not name.endswith("_[k]") for name in line.split(";")[1:])


def unbroken_share(profile):
    """The same, without those that have an unknown caller."""
    counts = {line: count for line, count in profile.lines.items() if has_user_frames(line)}
    return 1 - sum(count for line, count in counts.items() if re.search(BROKEN, line)) / sum(counts.values())


def profd_figures(profile):
    stacks = []
    for line, count in profile.lines.items():
        names = [name for name in line.split(";")[1:] if name != "[truncated]" and not name.endswith("_[i]")]
        stack = [Frame(not name.endswith("_[k]"), not PROFD_UNNAMED.fullmatch(name)) for name in names]
        if any(frame.user for frame in stack):
            stacks += [stack] * count
    return Figures(stacks, unbroken_share(profile))


def in_kernel(frame):
    address, _, image = frame
    return (int(address, 16) >= 1 << 63 and image != "[unknown]") or bool(re.search(r"\.ko(\.\w+)?$", image))


def perf_stacks(recording):
    script = run("perf", "script", "--no-inline", "--max-stack", 4096, "-i", recording, "-F", "tid,ip,sym,dso")
    # The address -1 is where perf's unwinder gave up, and is not a frame.
    return [[frame for frame in frames if frame[0] != "f" * 16] for _, frames in perf_script_stacks(script.stdout)]


def with_user_frames(stacks):
    """An empty stack is a sample in user code of which perf could not unwind even the first frame."""
    return [stack for stack in stacks if not stack or not all(map(in_kernel, stack))]


def perf_whole_share(stacks, nameless_functions=()):
    """perf marks nothing and often stops in libc's start-up code, so a stack counts if it gets that far."""
    nameless_roots = [(path, offsets) for path, offsets, name in nameless_functions if PERF_ROOT.fullmatch(name)]

    def is_root(address, symbol, image):
        at_nameless_root = (image == path and int(address, 16) in offsets for path, offsets in nameless_roots)
        return PERF_ROOT.fullmatch(symbol) or any(at_nameless_root)

    return statistics.fmean(any(is_root(*frame) for frame in stack) for stack in with_user_frames(stacks))


def perf_figures(recording, nameless_functions):
    stacks = with_user_frames(perf_stacks(recording))
    frames = [[Frame(not in_kernel(frame), frame[1] != "[unknown]") for frame in stack] for stack in stacks]
    return Figures(frames, perf_whole_share(stacks, nameless_functions))


@contextlib.contextmanager
def perf_recording(cgroup, options, recording):
    events = ["-a", "-e", "cpu-clock", "-F", 99, "-G", cgroup.path.relative_to(cgroup_root())]
    # The cgroup is still empty, so there is nothing to learn from /proc.
    command = ["perf", "record", "--no-buildid-cache", "--synth=no", "-m", "8M", *events, *options, "-o", recording]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    # perf starts its command once it is sampling, and stops when that ends.
    with subprocess.Popen(strings([*command, "--", "sh", "-c", "echo; exec cat"]), text=True, **pipes) as perf:
        assert perf.stdout.readline(), perf.stderr.read()
        yield
        errors = perf.communicate()[1]
        assert perf.returncode == 0, errors


def measure(load, seconds):
    """Returns {profiler: Figures}, and profd's profile."""
    recordings = {mode: load.directory / f"perf-{i}.data" for i, mode in enumerate(PERF_MODES)}
    with contextlib.closing(Cgroup()) as cgroup, contextlib.ExitStack() as samplers:
        daemon = Daemon(load.directory, "--cgroup", cgroup.path)
        samplers.callback(daemon.stop)
        daemon.wait_until_ready()
        for mode, options in PERF_MODES.items():
            samplers.enter_context(perf_recording(cgroup, options, recordings[mode]))
        load.run(cgroup, seconds)
        profile = daemon.profile("--native")
        figures = {"profd": profd_figures(profile)}
    nameless_functions = list(load.nameless_functions())
    return figures | {mode: perf_figures(path, nameless_functions) for mode, path in recordings.items()}, profile


def print_row(workload, profiler, *cells):
    print(f"  {workload:<15}{profiler:<24}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


def print_truncated(profile):
    """Grouped by the outermost frames, since that is where unwinding stopped."""
    ends = collections.Counter()
    for line, count in profile.having(BROKEN).lines.items():
        names = [name for name in line.split(";") if not name.endswith(("_[i]", "_[k]"))]
        ends[";".join(name[:70] for name in names[:4]) + (";..." if names[4:] else "")] += count
    for end, count in ends.most_common(8):
        print(f"    {count:>6} {end}")


def check_targets(name, figures, profile):
    ours = figures["profd"]
    theirs = max((figures[mode] for mode in PERF_MODES), key=lambda perf: perf.names)
    noise = STANDARD_ERRORS_ALLOWED * math.hypot(ours.names_error, theirs.names_error)
    perfs = max(figures[mode].whole for mode in PERF_MODES)
    whole, named = ours.whole >= 0.99, ours.names >= theirs.names - noise
    report(f"{name}: whole stacks", f"{ours.whole:.2%}", "99%", whole)
    report(f"{name}: the same against perf's better mode", f"{ours.whole:.2%}", f"{perfs:.2%}", ours.whole >= perfs)
    report(f"{name}: names a sample", f"{ours.names:.2f}", f"{theirs.names:.2f} less {noise:.2f}", named)
    if not (whole and named):
        print_truncated(profile)


def bench_stacks(names, seconds):
    print(f"Stacks and names, live at 99 Hz for {seconds} s, in the samples that have user frames")
    print_row("", "", "Samples", "Whole stacks", "Named frames", "Names/sample")
    results = {}
    for name in names:
        with WORKLOADS[name]() as load:
            results[name] = measure(load, seconds)
        for profiler, row in results[name][0].items():
            cells = row.samples, f"{row.whole:.2%}", f"{row.named_share:.1%}", f"{row.names:.2f}"
            print_row(name if profiler == "profd" else "", profiler, *cells)
    print("  Names/sample counts named user frames. Inlined frames are left out throughout.")
    if "go" in names:
        print("  perf names nothing in stripped Go, so its roots are found by address, from an unstripped link.")
    print(f"profd's targets: for names, perf's better mode less {STANDARD_ERRORS_ALLOWED} standard errors of the gap")
    for name, result in results.items():
        check_targets(name, *result)
