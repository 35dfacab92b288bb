"""profd --replay on what the real perf writes."""

import collections
import json
import os
import platform
import random
import re
import shutil
import signal
import subprocess

import pprof
import pytest
import rig
from perf_data import ATTR_FLAGS, COMM_RECORD, FIRST_TOOL_RECORD, SAMPLE_RECORD, PerfData
from referee import Referee, load_bias
from rig import NOBODY, PROFCTL, PROFD, TO_MAIN, TOP, TRUNCATED, perf_script_stacks, run, wait_until

DWARF = ["--call-graph", "dwarf,65528", "-m", "32M"]
COMM_EXEC_IN_RECORD, COMM_EXEC_IN_ATTR = 1 << 13, 1 << 24
PERF_RECORD = ["perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", "997"]


@pytest.fixture
def record(cgroup, scratch):
    """record(perf options..., "--", command...) returns the recording's path."""

    def record(*arguments):
        path = scratch / f"perf-{next(rig.serials)}.data"
        run(*PERF_RECORD, "-o", path, *arguments)
        return path

    return record


def count_samples(path):
    return len(run("perf", "script", "-i", path, "-G", "-F", "tid").stdout.splitlines())


def test_a_dwarf_recording_needs_no_privileges(record, daemons, chain, scratch, monkeypatch):
    path = record(*DWARF, "--", chain("alpha"), 200, chain("beta"), 200)
    path.chmod(0o644)
    scratch.chmod(0o777)
    monkeypatch.setattr(rig, "PROFD", shutil.copy(PROFD, scratch))
    profd = daemons("--replay", path, user=NOBODY)

    profile = profd.profile()
    assert profd.samples() == profd.status()["samples"] == count_samples(path) and profile.total == profd.periods()
    for name in "alpha", "beta":
        profile.having(f"{name}_inner").assert_all(rf"^{name};{TO_MAIN};{name}_outer;{name}_inner", 150)
    top = run(shutil.copy(PROFCTL, scratch), "--socket", profd.socket, "top", user=NOBODY).stdout
    assert top.startswith("Recording of 0.") and f"{profd.samples()} samples" in top


def test_a_recording_is_divided_by_spans_from_its_end_and_stores_nothing(record, daemons, chain):
    path = record(*DWARF, "--", "sh", "-c", '"$0" 200; sleep 2; exec "$1" 200', chain("alpha"), chain("beta"))
    profd = daemons("--replay", path)
    early, late = profd.profile("--until", "1s"), profd.profile("--since", "1s")
    assert early.count("alpha_inner") > 150 and late.count("beta_inner") > 150
    assert early.total + late.total == count_samples(path) and early.count("beta") + late.count("alpha") == 0
    assert re.search("(alpha|beta)_inner", profd.ask("timeline").stdout)
    assert "A recording has no dates" in profd.ask("top", "--since", "yesterday", check=False).stderr
    assert not profd.state.exists()


def test_the_first_answer_has_all_names_however_long_they_take(record, daemons, chain, scratch):
    # Without a build id, all of the debug file is read for its checksum.
    program, app, debug = chain("alpha", "-Wl,--build-id=none"), scratch / "app", scratch / "app.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    os.truncate(debug, 400 * 2**20)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, app)
    profd = daemons("--replay", record(*DWARF, "--", app, 200))
    assert profd.status()["names_pending"] == 0
    assert profd.profile().count(";main;alpha_outer;alpha_inner") > 150


def test_a_frame_pointer_recording_keeps_only_true_callers(record, daemons, chain):
    path = record("-g", "--", chain("kept", "-fno-omit-frame-pointer"), 200, chain("omitted"), 200)
    profile = daemons("--replay", path).profile()
    assert profile.total == count_samples(path)
    profile.having("kept_inner$").assert_all(";main;kept_outer;kept_inner$", 150)
    profile.having("omitted_inner$").assert_all(rf"^omitted{TRUNCATED};omitted_inner$", 150)


def test_a_leaf_without_a_frame_hides_its_caller_behind_a_mark(record, daemons, build):
    path = record("-g", "--", build("shapes.c", "shapes", "-fno-omit-frame-pointer"), "tiny")
    in_leaf = daemons("--replay", path).profile().having("tiny_leaf$")
    in_leaf.assert_all(r";main;tiny;(tiny_caller|\[unknown\]);tiny_leaf$", 50)


def test_a_recording_without_call_graphs_has_its_leaves(record, daemons, chain):
    profile = daemons("--replay", record("--", chain("alpha"), 200)).profile()
    assert profile.count(rf"^alpha{TRUNCATED};alpha_inner$") > 150


def test_a_recording_of_all_cpus_knows_what_already_ran(record, daemons, cgroup, chain, two_cpus):
    process = cgroup.start("taskset", "-c", two_cpus[1], chain("older"), -60000)
    process.reached()
    process.go_on()
    path = record("-a", "-G", cgroup.path.name, *DWARF, "--", "sleep", 0.4)
    profd = daemons("--replay", path)
    profile = profd.profile("--pid", process.pid, "--cpu", two_cpus[1])
    profile.having("older_inner").assert_all(rf"^older;{TO_MAIN};older_outer;older_inner", 100)
    assert profd.status()["samples"] == count_samples(path)


def test_a_recording_with_cgroups_can_be_filtered_by_them(record, daemons, cgroup, chain):
    path = record(
        "--all-cgroups",
        "--call-graph",
        "dwarf",
        "--",
        chain("alpha"),
        100,
        "/usr/bin/env",
        *cgroup.inside(chain("beta"), 100),
    )
    daemons("--replay", path).profile("--cgroup", cgroup.path.name).having("_inner").assert_all("beta_inner", 70)


def test_several_events_are_told_apart(record, daemons, shapes):
    profd = daemons("--replay", record("-e", "page-faults/period=50/", *DWARF, "--", shapes, "faults", 10000))
    assert [event["name"] for event in profd.status()["events"]] == ["cpu-clock", "page-faults"]
    assert profd.profile("--event", "page-faults").count(";main;faults$") == pytest.approx(200, abs=4)


def clear_exec_flags(path):
    """Makes a recording look like one from before the kernel had the flag."""
    with PerfData(path) as data:
        for attr in data.attrs():
            data.set("Q", attr + ATTR_FLAGS, data.get("Q", attr + ATTR_FLAGS) & ~COMM_EXEC_IN_ATTR)
        for offset, kind, misc, _ in data.records():
            if kind == COMM_RECORD:
                data.set("H", offset + 4, misc & ~COMM_EXEC_IN_RECORD)


def test_without_the_exec_flag_a_rename_of_the_main_thread_stands_in(record, daemons, chain, lives):
    path = record("--call-graph", "dwarf", "--", chain("alpha"), 100, lives, "named", "renamed")
    assert daemons("--replay", path).profile("--comm", "renamed").count("first_inner") > 100

    clear_exec_flags(path)
    profd = daemons("--replay", path)
    profd.profile().having("alpha_inner").assert_all(rf"^alpha;{TO_MAIN};alpha_outer", 70)
    flushed = profd.profile("--comm", "renamed")
    assert flushed.count("first_inner") == 0 and flushed.count(rf"{TRUNCATED};\[unknown\]") > 100


@pytest.mark.parametrize("options", [[], ["--no-buildid"], ["--buildid-mmap"]], ids=["table", "none", "in-records"])
@pytest.mark.parametrize("when", ["during", "after"])
def test_a_replaced_binary_gives_no_names_instead_of_wrong_ones(record, daemons, chain, scratch, options, when):
    program, successor = shutil.copy(chain("alpha"), scratch / "app"), shutil.copy(chain("beta"), scratch / "next")
    replace = ["/bin/mv", successor, program]
    path = record(*options, "--call-graph", "dwarf", "--", program, 150, *(replace if when == "during" else []))
    if when == "after":
        run(*replace)
    profd = daemons("--replay", path)
    assert profd.log().count(f"{program} is missing, unreadable, or not the file that was recorded") == 1
    profile = profd.profile("--comm", "app")
    assert profile.count("beta") == 0 and profile.count(rf"{TRUNCATED};app\+0x") > 100


def record_running(record, process, *options):
    process.reached()
    process.go_on()
    return record(*options, "-p", process.pid, "--", "sleep", 0.4)


def test_what_was_mapped_before_a_recording_with_build_ids_and_a_tracking_event_has_names(
    record, daemons, cgroup, chain
):
    path = record_running(record, cgroup.start(chain("older"), -60000), "--buildid-mmap", "-D", 10, *DWARF)
    assert "dummy" in run("perf", "evlist", "-i", path).stdout
    profd = daemons("--replay", path)
    profd.profile().having("older_inner").assert_all(rf"^older;{TO_MAIN};older_outer;older_inner", 10)
    assert profd.profile().share("older_inner") > 0.9 and "not the file" not in profd.log()


@pytest.mark.parametrize("mapped, new_name", [("plugin.so", ["worker"]), ("other-program", [])])
def test_the_command_of_a_process_that_already_ran_is_not_what_it_mapped_lowest(
    record, daemons, cgroup, build, chain, scratch, mapped, new_name
):
    program = build("low-code.c", "low-code-with-a-long-name", "-UNAME")
    process = cgroup.start(program, shutil.copy(chain("alpha"), scratch / mapped), *new_name)
    table = daemons("--replay", record_running(record, process)).ask("top", "--by", "process").stdout
    assert str(program) in table and "//anon" not in table and mapped not in table


def perf_totals(path):
    """{event: its total weight}, as perf has it."""
    totals = collections.Counter()
    for line in run("perf", "script", "-i", path, "-G", "-F", "event,period").stdout.splitlines():
        period, event = line.split()
        totals[event.split(":")[0]] += int(period)
    return totals


def weight(profd, *filters):
    return json.loads(profd.ask("dump", "--format", "json", *filters).stdout)["weight"]


def test_a_group_that_threads_inherit_counts_what_perf_counts(cgroup, daemons, shapes, scratch):
    path, workload = scratch / "group.data", " ".join(f"{shapes} faults {n} &" for n in (3000, 6000, 9000)) + " wait"
    run("perf", "record", "-N", "-e", "{cpu-clock,page-faults}:S", "-o", path, "--", "sh", "-c", workload)
    if "inherit: 1" not in run("perf", "evlist", "-v", "-i", path).stdout:
        pytest.skip("needs perf and Linux 6.12, where a group's counts can be inherited")
    total = weight(daemons("--replay", path), "--event", "page-faults")
    assert total == perf_totals(path)["page-faults"] == pytest.approx(18000, rel=0.05)


def test_user_chains_that_the_kernel_deferred_are_joined_to_their_samples(cgroup, daemons, build, scratch):
    path, program = scratch / "deferred.data", build("shapes.c", "shapes", "-fno-omit-frame-pointer")
    run(*PERF_RECORD, "--call-graph", "fp,defer", "-o", path, "--", program, "faults", 9000)
    if "CALLCHAIN_DEFERRED" not in run("perf", "report", "--stats", "-i", path).stdout:
        pytest.skip("needs perf and Linux 6.19, which can defer user chains")
    profd = daemons("--replay", path)
    assert profd.samples() == count_samples(path) and profd.profile().share(";main;faults") > 0.7
    assert profd.profile().count(r";main;faults;.*_\[k\]$") > 0


def test_an_event_that_perf_split_by_kind_of_core_is_one(cgroup, daemons, chain, scratch):
    path, names = scratch / "hybrid.data", {"C" * 17: "cpu_core/cycles/P", "A" * 17: "cpu_atom/cycles/P"}
    events = ",".join(f"cpu-clock/name={name}/" for name in names)
    run("perf", "record", "-N", "-F", 499, "-e", events, "-o", path, "--", chain("alpha"), 100)
    n_samples = count_samples(path)
    with PerfData(path) as data:
        for attr, pmu in zip(data.attrs(), (4, 10)):
            data.set("I4xQ", attr, 0, pmu << 32)
        for placeholder, name in names.items():
            data.bytes = data.bytes.replace(placeholder.encode(), name.encode())
    profd = daemons("--replay", path)
    assert [event["name"] for event in profd.status()["events"]] == ["cycles"]
    assert profd.samples() == n_samples > 50


KERNEL_MODE, EXACT_IP, PRECISE_IP_2 = 1, 1 << 14, 2 << 15
ZEN_3, SKYLAKE, ICE_LAKE = "AuthenticAMD,25,1,1", "GenuineIntel,6,85,4", "GenuineIntel,6,106,6"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has precise samples")


def make_precise(path, cpu_id, event_address):
    """Turns cpu-clock into cycles:pp. event_address(is in kernel, the chain's addresses) says where the event was."""
    with PerfData(path) as data:
        data.set_cpu_id(cpu_id)
        (attr,) = data.attrs()
        data.set("I", attr, 0)
        data.set("Q", attr + ATTR_FLAGS, data.get("Q", attr + ATTR_FLAGS) | PRECISE_IP_2)
        for offset, kind, misc, _ in data.records():
            if kind == SAMPLE_RECORD:
                ip, chain = data.ip_and_chain(attr, offset)
                data.set("H", offset + 4, misc | EXACT_IP)
                data.set("Q", ip, event_address(misc & 7 == KERNEL_MODE, chain) or data.get("Q", ip))


def replay_precise(daemons, original, *arguments):
    path = original.with_suffix(f".{next(rig.serials)}")
    shutil.copy(original, path)
    make_precise(path, *arguments)
    return daemons("--replay", path)


@on_x86
def test_a_precise_kernel_sample_has_the_events_leaf_and_only_its_callers(record, daemons):
    path = record("--call-graph", "dwarf", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=50")
    with open("/proc/kallsyms") as symbols:
        elsewhere = next(int(line.split()[0], 16) for line in symbols if line.endswith(" T kernel_power_off\n"))

    def stacks(event_address):
        profd = replay_precise(daemons, path, ICE_LAKE, event_address)
        return [[frame.name for frame in sample.frames] for sample in pprof.samples(profd.socket)]

    def reading(stacks, depth):
        return {tuple(stack[depth:]) for stack in stacks if "vfs_read" in stack[depth:]}

    plain = stacks(lambda in_kernel, chain: None)
    # The interrupt came in a function that was called after the event.
    before_call = stacks(lambda in_kernel, chain: in_kernel and len(chain) > 1 and max(chain[1] - 1, 0))
    assert reading(before_call, 0) == reading(plain, 1) != reading(plain, 0)
    # The event's function had returned.
    moved = stacks(lambda in_kernel, chain: in_kernel and elsewhere + 1)
    # Newer glibc makes the system call from helpers below read().
    moved = [[name for name in stack if not name.endswith("syscall_cancel")] for stack in moved]
    returned = [stack for stack in moved if "read" in stack[1:]]
    assert returned and all(stack[:3] == ["kernel_power_off", "[unknown]", "read"] for stack in returned)


@on_x86
def test_a_precise_user_sample_has_the_events_leaf_and_only_its_callers(record, daemons, chain):
    program = chain("kept", "-fno-omit-frame-pointer", "-no-pie")
    path = record("-g", "--all-user", "--", program, 200)
    uncalled = int(re.search(r"(\w+) T enter\n", run("nm", program).stdout)[1], 16)
    n_inner = daemons("--replay", path).profile().count("kept_inner$")

    before_call = replay_precise(daemons, path, ZEN_3, lambda in_kernel, chain: len(chain) > 1 and max(chain[1] - 1, 0))
    assert (
        sum(
            s.count
            for s in pprof.samples(before_call.socket)
            if [f.name for f in s.frames[:2]] == ["kept_outer", "main"]
        )
        > 0.9 * n_inner
        > 100
    )
    returned = replay_precise(daemons, path, ZEN_3, lambda in_kernel, chain: uncalled)
    returned.profile().having("enter").assert_all(rf"^kept{TRUNCATED};enter$", 100)


@on_x86
def test_registers_that_the_cpu_may_have_mixed_give_no_callers(record, daemons, chain):
    path = record("--call-graph", "dwarf", "--all-user", "--", chain("alpha"), 200)
    whole = replay_precise(daemons, path, ICE_LAKE, lambda *sample: None)
    whole.profile().having("alpha_inner").assert_all(rf"^alpha;{TO_MAIN};alpha_outer", 100)
    for cpu_id in ZEN_3, SKYLAKE:
        profd = replay_precise(daemons, path, cpu_id, lambda *sample: None)
        profd.profile().having("alpha_inner").assert_all(rf"^alpha{TRUNCATED};alpha_inner$", 100)
        assert "Record an event without :p" in profd.log()


def record_piped(scratch, *arguments):
    path = scratch / f"piped-{next(rig.serials)}.data"
    with path.open("wb") as output:
        # perf's own clock may have drifted from the one by which profd dates a recording from a pipe.
        command = [*PERF_RECORD, "-q", "--clockid", "monotonic", "-o", "-", *arguments]
        subprocess.run(rig.strings(command), stdout=output, check=True)
    return path


def assert_whole(profd, path):
    assert profd.samples() == count_samples(path) and "malformed" not in profd.log()
    profd.profile().having("alpha_inner").assert_all(rf"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 150)


@pytest.mark.parametrize("form", ["compressed", "piped", "piped-and-compressed"])
def test_a_compressed_or_piped_recording_is_read_from_a_file_and_through_a_pipe(record, daemons, chain, scratch, form):
    arguments = [*(["-z"] if "compressed" in form else []), *DWARF, "--", chain("alpha"), 200]
    path = record_piped(scratch, *arguments) if "piped" in form else record(*arguments)
    from_file = daemons("--replay", path)
    assert_whole(from_file, path)
    with subprocess.Popen(["dd", f"if={path}", "bs=1021", "status=none"], stdout=subprocess.PIPE) as writer:
        assert daemons("--replay", "-", stdin=writer.stdout).profile().lines == from_file.profile().lines


def test_a_binary_overwritten_before_an_older_recording_came_through_a_pipe_gives_no_names(
    cgroup, daemons, chain, scratch
):
    program = shutil.copy(chain("alpha", "-Wl,--build-id=none"), scratch / "app")
    path = record_piped(scratch, "--", program, 1000)
    shutil.copy(chain("beta", "-Wl,--build-id=none"), program)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as writer:
        profile = daemons("--replay", "-", stdin=writer.stdout).profile()
    assert profile.count("beta") == 0 and profile.count(rf"{TRUNCATED};app\+0x") > 100


def test_a_recording_is_read_while_perf_writes_it_to_a_pipe(cgroup, daemons, chain):
    command = rig.strings([*PERF_RECORD, "-q", *DWARF, "-o", "-", "--", chain("alpha"), 200])
    with subprocess.Popen(command, stdout=subprocess.PIPE) as perf:
        profile = daemons("--replay", "-", stdin=perf.stdout).profile()
    profile.having("alpha_inner").assert_all(rf"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 150)


def test_a_piped_recording_has_its_events_names_and_may_have_tracepoints(cgroup, daemons, chain, scratch):
    if "sched:sched_process_exec" not in run("perf", "list", "tracepoint").stdout:
        pytest.skip("needs tracefs")
    path = record_piped(scratch, "-e", "sched:sched_process_exec", "--", chain("alpha"), 20, chain("beta"), 20)
    profd = daemons("--replay", path)
    assert [event["name"] for event in profd.status()["events"]] == ["cpu-clock", "sched:sched_process_exec"]
    assert 0 < profd.samples("--event", "sched:sched_process_exec") == count_samples(path) - profd.samples()


def test_a_replay_waits_for_the_writer_of_a_fifo_and_leaves_it_the_first_ctrl_c(cgroup, chain, scratch):
    path, fifo = record_piped(scratch, *DWARF, "--", chain("alpha"), 200), scratch / "fifo"
    os.mkfifo(fifo)
    profd = rig.Daemon(scratch, "--replay", fifo, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    try:
        wait_until(lambda: profd.log(), "profd to open the FIFO")
        assert "until its pipe is closed" in profd.log()
        profd.process.send_signal(signal.SIGINT)
        fifo.write_bytes(path.read_bytes())
        assert_whole(profd.wait_until_ready(), path)
        profd.process.send_signal(signal.SIGINT)
        assert profd.process.wait(10) == 0
    finally:
        profd.stop()


def test_a_pipe_that_is_cut_or_has_something_else_is_refused(cgroup, chain, scratch):
    whole = record_piped(scratch, "--", chain("alpha"), 20).read_bytes()
    for data, message in (
        (whole[:-4], "cut short"),
        (b"", "Nothing came"),
        (b"alpha 1234 cpu-clock\n", "not a perf.data"),
    ):
        result = subprocess.run([PROFD, "--replay", "-", "--socket", scratch / "sock"], input=data, capture_output=True)
        assert result.returncode == 1 and message.encode() in result.stderr and not (scratch / "sock").exists()


def user_frames(frames):
    return tuple((image, address) for image, address in frames if image.startswith("/"))


def stacks_with_file_offsets(path):
    """Older versions of perf show those as the addresses. Newer ones show them after the image, if asked."""
    command = ["perf", "script", "--no-inline", "--max-stack", 4096, "-i", path, "-F"]
    newer = run(*command, "tid,ip,sym,dso,dsoff", check=False)
    if newer.returncode != 0:
        return perf_script_stacks(run(*command, "tid,ip,sym,dso").stdout)
    return perf_script_stacks(re.sub(r"(?m)^\t *\w+ (.*)\+0x(\w+)\)$", r"\2 \1)", newer.stdout))


def begins_with(frames, start):
    return frames[: len(start)] == start


def test_our_frames_are_perfs_unless_a_third_unwinder_says_otherwise(record, daemons, shapes, scratch):
    if platform.machine() != "x86_64":
        pytest.skip("the third unwinder knows only x86-64")
    compile_once = f"gcc -O2 -D_GNU_SOURCE -c -o /dev/null {TOP}/tests/workloads/lives.c"
    # The shapes run for 0.8 s of CPU time in each round, so two give enough samples however fast the compiler is.
    one_round = f"{shapes} sort; {shapes} open_close; {compile_once}; {compile_once}"
    path = record(*DWARF, "--", "sh", "-c", f"{one_round}; {one_round}")
    expected, their_names, n_overruled = [], {}, 0
    for (tid, frames), ruling in zip(stacks_with_file_offsets(path), Referee(scratch).stacks(path), strict=True):
        in_files = (frame for frame in frames if os.path.isfile(frame[2]))
        placed = [(image, int(offset, 16) + load_bias(image), name) for offset, name, image in in_files]
        their_names.update({frame[:2]: frame[2] for frame in placed})
        theirs, ruled = tuple(frame[:2] for frame in placed), user_frames(ruling.frames)
        assert tid == ruling.tid
        # perf skips or invents callers in about one sample of 200, mostly early in a process.
        n_overruled += not begins_with(ruled, theirs)
        # perf has no user frames where the kernel copied no stack, as in an exit.
        expected.append((tid, ruled if theirs else ()))

    ours, our_names = collections.Counter(), {}
    for sample in pprof.samples(daemons("--replay", path).socket):
        ours[sample.tid, user_frames(frame[:2] for frame in sample.frames)] += sample.count
        our_names.update({frame[:2]: frame.name for frame in sample.frames})
    assert ours.total() == len(expected)
    assert sum(len(frames) for _, frames in expected) > 3 * len(expected) > 3000
    # The two others are independent, so neither can be far off.
    assert n_overruled < 0.1 * len(expected)

    # Each expected sample claims one of ours. The longest go first, since a short one fits many.
    misses = []
    for tid, frames in sorted(expected, key=lambda sample: -len(sample[1])):
        fits = (key for key, count in ours.items() if count and key[0] == tid and begins_with(key[1], frames))
        if key := next(fits, None):
            ours[key] -= 1
        else:
            misses.append(frames)
    assert misses == []

    in_workload = [
        place for place in their_names if place[0] == str(shapes) and "@plt" not in our_names.get(place, "@plt")
    ]
    assert in_workload and all(our_names[place] == their_names[place] for place in in_workload)


def refusal(path, scratch):
    result = run(PROFD, "--replay", path, "--socket", scratch / "sock", check=False, timeout=10)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert f"Cannot replay {path}: " in result.stderr and not (scratch / "sock").exists()
    return result.stderr


def test_a_cut_recording_is_refused(record, chain, scratch):
    data = record("-g", "--", chain("alpha"), 100).read_bytes()
    for length in 20, 104, 300, len(data) // 2, len(data) - 100:
        (scratch / "cut").write_bytes(data[:length])
        assert "cut short" in refusal(scratch / "cut", scratch)
    (scratch / "killed").write_bytes(data[:48] + bytes(8) + data[56:])
    assert "still running or was killed" in refusal(scratch / "killed", scratch)


def test_a_recording_from_long_ago_whose_samples_share_one_moment_is_answered(record, daemons, chain):
    path = record("--", chain("alpha"), 50)
    n_samples = count_samples(path)
    with PerfData(path) as data:
        for offset, kind, _, size in data.records():
            if kind == SAMPLE_RECORD:
                data.set("Q", offset + 24, 10**9)
            elif kind < FIRST_TOOL_RECORD:
                data.set("Q", offset + size - 8, 1)
    assert daemons("--replay", path).samples() == n_samples > 30


def test_a_damaged_recording_is_read_or_refused(record, chain, scratch):
    original = record(
        "-e", "{task-clock,page-faults}:S", "--call-graph", "dwarf,512", "--", chain("alpha"), 20
    ).read_bytes()
    generator, outcomes = random.Random(1), collections.Counter()
    for attempt in range(30):
        damaged = bytearray(original)
        for _ in range(4):
            damaged[generator.randrange(1500 if attempt % 2 else len(damaged))] = generator.choice([0, 1, 128, 255])
        (scratch / "damaged").write_bytes(damaged)
        profd = rig.Daemon(scratch, "--replay", scratch / "damaged")
        try:
            wait_until(lambda: "Query it with" in profd.log() or profd.has_ended(), "a verdict")
            if "Query it with" in profd.log():
                result = profd.ask("dump", check=False)
                assert result.returncode == 0 or "No samples" in result.stderr, result.stderr
        finally:
            profd.stop()
        assert profd.process.returncode == (1 if "Cannot replay" in profd.log() else 0), profd.log()
        outcomes[profd.process.returncode] += 1
    assert set(outcomes) == {0, 1}


def test_an_unsupported_recording_is_refused(record, chain, scratch):
    alpha = chain("alpha")
    (scratch / "text").write_text("alpha 1234 cpu-clock\n")
    (scratch / "empty").touch()
    assert "--threads" in refusal(record("--threads", "--", alpha, 10), scratch)
    assert "not a profile" in refusal(scratch / "text", scratch)
    assert "empty" in refusal(scratch / "empty", scratch)
    assert "neither a file nor a pipe" in refusal("/dev/null", scratch)
    assert "No such file" in refusal(scratch / "missing", scratch)


def test_a_replay_keeps_off_the_services_socket(record, chain, scratch):
    path = record("--", chain("alpha"), 50)
    process = subprocess.Popen([PROFD, "--replay", path], env={"XDG_RUNTIME_DIR": scratch})
    try:
        socket = scratch / f"profd-replay-{process.pid}.sock"
        status = wait_until(lambda: run(PROFCTL, "--socket", socket, "status", check=False).stdout, "its own socket")
        assert f"Recording: {path}" in status
    finally:
        process.terminate()
        status = process.wait()
    assert status == 0
