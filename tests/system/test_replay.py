"""profd --replay on what the real perf writes."""

import collections
import functools
import os
import random
import re
import shutil
import struct
import subprocess

import pprof
import pytest
import rig
from rig import NOBODY, PROFCTL, PROFD, TO_MAIN, TOP, TRUNCATED, perf_script_stacks, run, wait_until

DWARF = ["--call-graph", "dwarf,65528", "-m", "32M"]
COMM_RECORD, COMM_EXEC_IN_RECORD, COMM_EXEC_IN_ATTR = 3, 1 << 13, 1 << 24


@pytest.fixture
def record(cgroup, scratch):
    """record(perf options..., "--", command...) returns the recording's path."""

    def record(*arguments):
        path = scratch / f"perf-{next(rig.serials)}.data"
        run("perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", 997, "-o", path, *arguments)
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
    data = bytearray(path.read_bytes())
    attr_size, attrs, attrs_size, offset, data_size = struct.unpack_from("5Q", data, 16)
    for flags in range(attrs + 40, attrs + attrs_size, attr_size):
        struct.pack_into("Q", data, flags, struct.unpack_from("Q", data, flags)[0] & ~COMM_EXEC_IN_ATTR)
    end = offset + data_size
    while offset < end:
        kind, misc, size = struct.unpack_from("IHH", data, offset)
        if kind == COMM_RECORD:
            struct.pack_into("H", data, offset + 4, misc & ~COMM_EXEC_IN_RECORD)
        offset += size
    path.write_bytes(data)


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


@functools.cache
def load_bias(image):
    """What turns perf's file offsets into the addresses that the file itself uses."""
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E ", run("readelf", "-lW", image).stdout).groups()
    return int(address, 16) - int(offset, 16)


def user_frames(frames):
    return tuple((image, address) for image, address in frames if image.startswith("/"))


def test_our_frames_are_perfs_as_far_as_perf_gets(record, daemons, shapes):
    compile_once = f"gcc -O2 -D_GNU_SOURCE -c -o /dev/null {TOP}/tests/workloads/lives.c"
    path = record(*DWARF, "--", "sh", "-c", f"{shapes} sort; {shapes} open_close; {compile_once}; {compile_once}")
    script = run("perf", "script", "--no-inline", "--max-stack", 4096, "-i", path, "-F", "tid,ip,sym,dso").stdout
    theirs, their_names = [], {}
    for tid, frames in perf_script_stacks(script):
        in_files = (frame for frame in frames if os.path.isfile(frame[2]))
        placed = [(image, int(offset, 16) + load_bias(image), name) for offset, name, image in in_files]
        theirs.append((tid, tuple(frame[:2] for frame in placed)))
        their_names.update({frame[:2]: frame[2] for frame in placed})

    ours, our_names = collections.Counter(), {}
    for sample in pprof.samples(daemons("--replay", path).socket):
        ours[sample.tid, user_frames(frame[:2] for frame in sample.frames)] += sample.count
        our_names.update({frame[:2]: frame.name for frame in sample.frames})
    assert ours.total() == len(theirs)
    assert sum(len(frames) for _, frames in theirs) > 3 * len(theirs) > 3000

    # Each of perf's samples claims one of ours. The longest go first, since a short one fits many.
    misses = []
    for tid, frames in sorted(theirs, key=lambda sample: -len(sample[1])):
        fits = (key for key, count in ours.items() if count and key[0] == tid and key[1][: len(frames)] == frames)
        if key := next(fits, None):
            ours[key] -= 1
        else:
            misses.append(frames)
    # In up to 1% of samples, mostly early in a process, perf skips or invents callers.
    assert len(misses) <= 0.03 * len(theirs), misses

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
    data, n_samples = bytearray(path.read_bytes()), 0
    offset, size = struct.unpack_from("QQ", data, 40)
    end = offset + size
    while offset < end:
        kind, _, size = struct.unpack_from("IHH", data, offset)
        if kind < 64:
            struct.pack_into("Q", data, offset + (24 if kind == 9 else size - 8), 10**9 if kind == 9 else 1)
        n_samples += kind == 9
        offset += size
    path.write_bytes(data)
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
            wait_until(lambda: "Query it with" in profd.log() or profd.process.poll() is not None, "a verdict")
            if profd.process.poll() is None:
                result = profd.ask("dump", check=False)
                assert result.returncode == 0 or "No samples" in result.stderr, result.stderr
        finally:
            profd.stop()
        assert profd.process.returncode == 0 or "Cannot replay" in profd.log(), profd.log()
        outcomes[profd.process.returncode] += 1
    assert set(outcomes) == {0, 1}


def test_an_unsupported_recording_is_refused(record, chain, scratch):
    alpha = chain("alpha")
    run("sh", "-c", f"perf record -e cpu-clock -o - {alpha} 10 >{scratch}/piped")
    (scratch / "text").write_text("alpha 1234 cpu-clock\n")
    (scratch / "empty").touch()
    os.mkfifo(scratch / "fifo")
    assert "written to a pipe" in refusal(scratch / "piped", scratch)
    assert "without -z" in refusal(record("-z", "--", alpha, 10), scratch)
    assert "--threads" in refusal(record("--threads", "--", alpha, 10), scratch)
    assert "not a perf.data file" in refusal(scratch / "text", scratch)
    assert "empty" in refusal(scratch / "empty", scratch)
    assert "not a regular file" in refusal(scratch / "fifo", scratch)
    assert "No such file" in refusal(scratch / "missing", scratch)


def test_a_replay_keeps_off_the_services_socket(record, chain, scratch):
    path = record("--", chain("alpha"), 50)
    process = subprocess.Popen([PROFD, "--replay", path], env={"XDG_RUNTIME_DIR": scratch})
    try:
        socket = scratch / f"profd-replay-{process.pid}.sock"
        wait_until(socket.exists, "the replay's own socket")
        assert f"Recording: {path}" in run(PROFCTL, "--socket", socket, "status").stdout
    finally:
        process.terminate()
        process.wait()
