"""Generated code: its names by time, and stacks that cross it."""

import contextlib
import os
import pathlib
import re
import shutil
import time

import pytest
from files import in_namespace
from rig import ALICE, BOB, BUILD, IN_KERNEL, NOBODY, TO_MAIN, TO_THREAD, TOP, TRUNCATED, as_user, run, wait_until

WORKLOADS = TOP / "tests/workloads"
# The kernel's copy of a stack ends at the first page that is not there.
IN_PAGE_FAULT = r"(page_fault|do_mem_abort)_\[k\]"
UNNAMED = r"\[jit\]\+0x\w+_\[j\]"

# Each has a /tmp of its own, so that no map is left behind or met. The programs lie in the real one.
OWN_TMP = 'exec 9<"$1"; shift; mount -t tmpfs none /tmp; cd /tmp; exec "$@"'


def isolated(program, *arguments):
    return ["unshare", "--mount", "sh", "-ec", OWN_TMP, "sh", program, "/proc/self/fd/9", *arguments]


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize("kind", ["framed", "trampoline", "frameless", "pushing", "realigning", "memfd"])
def test_a_stack_crosses_a_stub(profd, rounds, build, kind, flag):
    jit = rounds(kind, build("toy-jit.c", "toy", flag))
    jit.announce("{:x} 10 a stub\n")
    jit.run()
    callees = "" if kind == "frameless" else ";even_outer;even_inner"
    assert profd.profile().count(rf"^toy;{TO_MAIN};rounds;run_stub;a stub_\[j\]{callees}") > 170
    assert profd.profile().having(r"_\[j\]").count(TRUNCATED) == 0


def test_the_unwind_records_of_a_jitdump_are_used(cgroup, profd, build, scratch):
    cgroup.run(build("toy-jit.c", "toy", "-fomit-frame-pointer"), "described", cwd=scratch)
    profd.profile().having("even_inner").assert_all(rf"^toy;{TO_MAIN};described;run_stub;described_\[j\];even_", 400)


@pytest.mark.parametrize("name", ["toy", "node_exporter", "chromatic"])
def test_a_caller_that_an_unknown_runtime_may_hide_is_marked_whatever_its_name(profd, rounds, build, name):
    jit = rounds("opaque", build("toy-jit.c", name, "-fno-omit-frame-pointer"))
    jit.run()
    profd.profile().having("even_inner").assert_all(rf"{TO_MAIN};rounds;\[unknown\];{UNNAMED};even_outer", 150)
    assert "Generated code lacks names" in profd.ask("explain", "--pid", jit.process.pid).stdout


@pytest.mark.parametrize(
    "export, callers",
    [
        ("v8dbg_off_fp_function", rf"{TO_MAIN};rounds"),
        ("ChromeMain", rf"{TO_MAIN};rounds"),
        ("GetCLRRuntimeHost", rf"{TO_MAIN};rounds"),
        ("gHotSpotVMStructs", r"\[truncated\]"),
    ],
    ids=["node", "chromium", "dotnet", "java"],
)
def test_a_runtime_is_known_by_what_it_exports_though_no_frame_is_in_it(profd, rounds, build, export, callers):
    """The opaque stub keeps no frame pointer, so run_stub is lost just where profd relies on the runtime."""
    library = build("toy-jit.c", "helper.so", f"-DEXPORT={export}")
    jit = rounds("opaque", build("toy-jit.c", "toy", "-fno-omit-frame-pointer"), ["env", f"LD_PRELOAD={library}"])
    jit.run()
    profd.profile().having("even_inner").assert_all(rf"^toy;{callers};{UNNAMED};even_outer", 150)


def test_a_forked_child_has_the_names_that_its_parent_had_at_the_fork(cgroup, profd, toy):
    parent = cgroup.start(toy, "forked")
    path = pathlib.Path(f"/tmp/perf-{parent.pid}.map")
    try:
        path.write_text(f"{parent.reached():x} 10 early\n")
        parent.go_on()
        late = parent.reached()
        profd.profile().having("even_inner").assert_all(r";run_stub;early_\[j\];even_outer", 150)
        with path.open("a") as file:
            file.write(f"{late:x} 10 the parent's own\n")
        parent.go_on()
        parent.finish()
        profd.profile().having("odd_inner").assert_all(rf";run_stub;{UNNAMED};odd_outer", 150)
    finally:
        path.unlink()


def test_a_map_that_grows_without_bound_is_given_up_on(profd, rounds):
    jit = rounds()
    jit.announce("{:x} 10 even\n")
    jit.run()
    profd.profile()
    os.truncate(jit.map, 2**40)
    jit.run()
    profd.profile().having("even_inner").assert_all(r";even_\[j\];", 150)
    profd.profile().having("odd_inner").assert_all(UNNAMED, 150)
    assert profd.status()["names_pending"] == 0
    assert f"process {jit.process.pid} grows faster" in profd.log()


def announce_many(jit, uid, n_mib):
    """Code that never runs, on both sides of the stub."""
    with jit.map.open("a") as file:
        starts = (jit.address + (i + 1) * 64 * (-1) ** i for i in range(n_mib * 512))
        file.writelines(f"{start:x} 20 {'x' * 2030}\n" for start in starts)
    os.chown(jit.map, uid, uid)


def profile_after_reading(profd, jit):
    """Of the process, once its map has been read, however long that takes."""
    wait_until(lambda: profd.status()["names_pending"] == profd.status()["samples_waiting"] == 0, "the map", 60)
    return profd.profile("--pid", jit.process.pid)


@pytest.mark.parametrize("line", ["first", "last"])
def test_a_map_beyond_the_bound_names_the_code_that_runs(profd, rounds, line):
    jit = rounds()
    jit.announce("{0:x} 10 stale\n{0:x} 10 stub\n" if line == "first" else "")
    announce_many(jit, 0, 100)
    jit.announce("{:x} 10 stub\n" if line == "last" else "")
    jit.run()
    profile_after_reading(profd, jit)
    jit.run()
    profile_after_reading(profd, jit).having("odd_inner").assert_all(r";run_stub;stub_\[j\];", 150)
    assert f"process {jit.process.pid}'s generated code have reached the bound of 32 MiB for a process" in profd.log()
    assert profd.status()["memory_bytes"] < 90 * 2**20 or BUILD.name == "sanitized"


@pytest.mark.parametrize(
    "users, bound", [([ALICE] * 5, "64 MiB for a user"), ([ALICE, BOB, NOBODY] * 2, "128 MiB for all users")]
)
def test_users_who_fill_the_memory_for_names_cost_root_none(profd, rounds, users, bound):
    for uid in users:
        jit = rounds(prefix=as_user(uid))
        announce_many(jit, uid, 28)
        jit.run()
        profile_after_reading(profd, jit)
    roots = rounds()
    announce_many(roots, 0, 10)
    roots.announce(f"{{:x}} 10 roots{'x' * 2030}\n")
    roots.run()
    profile_after_reading(profd, roots).having("even_inner").assert_all(r";run_stub;rootsx+_\[j\];", 150)
    assert bound in profd.log() and f"process {roots.process.pid}'s" not in profd.log()


@pytest.mark.parametrize(
    "text",
    [
        "0x0000{:x} 0x00000010 name with spaces\r\n",
        "junk\n\n10\n-5 10 x\nffffffffffffffff 10 wraps\n{0:x} 0 empty\n\0\0\n{0:X}\t10\tname with spaces  \n",
        "x" * 100000 + "\n{:x} 10 name with spaces\n",
    ],
    ids=["java-style", "bad-lines", "long-line"],
)
def test_a_bad_line_costs_only_itself(profd, rounds, text):
    jit = rounds()
    jit.announce(text)
    jit.run()
    profd.profile().having("even_inner").assert_all(r";run_stub;name with spaces_\[j\];", 150)


def test_a_name_stays_text(profd, rounds):
    jit = rounds()
    jit.announce("{:x} 10 a;b\x1b[2J\udcff\n")
    jit.run()
    profd.profile().having("even_inner").assert_all(r";run_stub;a:b\\x1b\[2J\\xff_\[j\];", 150)


@pytest.mark.parametrize("before", ["", "{:x} 10 cut o"], ids=["no-map", "cut-line"])
def test_a_late_line_names_the_samples_already_taken(profd, rounds, before):
    jit = rounds()
    if before:
        jit.announce(before)
    jit.run()
    profd.profile().having("even_inner").assert_all(rf";run_stub;\[jit\]\+{jit.address:#x}_\[j\];", 150)
    jit.announce("ff\n" if before else "{:x} 10 cut off\n")
    profd.profile().having("even_inner").assert_all(r";run_stub;cut off_\[j\];", 150)


def test_a_reused_address_takes_the_newest_name_in_little_memory(profd, rounds):
    jit = rounds()
    jit.announce("{:x} 10 even\n")
    jit.run()
    profd.profile()
    before = profd.status()["memory_bytes"]
    with jit.map.open("a") as file:
        file.writelines(f"{jit.address + i % 64:x} 20 passing function {i}\n" for i in range(1000000))
    jit.announce("{:x} 80 odd\n")
    # A file's time does not tell which came first within a few ticks.
    time.sleep(0.1)
    jit.run()
    wait_until(lambda: profd.profile().count(r";odd_\[j\]"), "the last line")
    profile = profd.profile()
    profile.having("even_inner").assert_all(r";even_\[j\];", 150)
    profile.having("odd_inner").assert_all(r";odd_\[j\];", 150)
    # The address sanitizer keeps what is freed.
    assert profd.status()["memory_bytes"] - before < 16 * 2**20 or BUILD.name == "sanitized"


def test_a_rewrite_that_keeps_the_size_and_the_end_is_noticed(profd, rounds):
    jit = rounds()
    jit.announce("{:x} 10 even\n" + "1000 10 other\n" * 100)
    jit.run()
    profd.profile()
    with jit.map.open("r+") as file:
        file.write(f"{jit.address:x} 10 odd!")
    jit.run()
    assert profd.profile().count(r";odd!_\[j\];odd_outer") > 120


def test_a_rewritten_map_is_read_again(profd, rounds):
    jit = rounds()
    jit.announce("1000 10 a long name for some other function\n")
    jit.run()
    profd.profile()
    jit.map.write_text(f"{jit.address:x} 10 written over the first line, and longer than it\n")
    profd.profile().having("even_inner").assert_all(";written over", 150)


TRULY_NAMED = r";(even_\[j\];even_outer|odd_\[j\];odd_outer);"


def churn(cgroup, profd, toy, source, ms):
    cgroup.run(*isolated(toy, "churn", source, ms))
    return profd.profile().having("_inner")


def test_a_jitdump_has_times_so_a_reused_address_is_always_named(cgroup, profd, toy):
    churn(cgroup, profd, toy, "dump", 20).assert_all(TRULY_NAMED, 500)


def test_a_map_names_a_reused_address_except_between_the_readings_around_a_change(cgroup, profd, toy):
    profile = churn(cgroup, profd, toy, "map", 300)
    profile.lacking(UNNAMED).assert_all(TRULY_NAMED, 450)
    # A line has no time of its own. The file's is up to a tick early, and only tells of its last line.
    assert profile.share(UNNAMED) < 0.1


@pytest.mark.parametrize("source", ["map", "buffered"])
def test_a_map_that_changes_faster_than_it_is_read_gives_no_wrong_name(cgroup, profd, toy, source):
    profile = churn(cgroup, profd, toy, source, 20)
    profile.assert_all(rf"{TRULY_NAMED}|;{UNNAMED};\w+_outer;", 500)
    # Both functions ran at that address, so a name that stayed would have been seen.
    assert min(profile.count("even_inner"), profile.count("odd_inner")) > 100


@pytest.mark.parametrize("append", ["early", "late"])
def test_the_map_of_the_program_before_an_exec_is_not_used(cgroup, profd, toy, append):
    cgroup.run("env", f"APPEND={append}", *isolated(toy, "reborn"))
    profd.profile().having("even_inner").assert_all(r";even_\[j\];", 150)
    profd.profile().having("odd_inner").assert_all(UNNAMED, 150)


@pytest.mark.parametrize("age_ms", [0, 200])
@pytest.mark.parametrize("append", ["early", "late"])
def test_an_old_map_that_profd_has_never_seen_is_not_used(cgroup, profd, toy, append, age_ms):
    cgroup.run("env", f"APPEND={append}", f"UNSEEN={age_ms}", *isolated(toy, "reborn"))
    profd.profile().having("odd_inner").assert_all(UNNAMED, 150)
    assert "may be older than its program" in profd.log()


@pytest.mark.parametrize("history", ["old", "old and read", "new"])
def test_a_map_from_an_overlays_lower_layer_is_not_used(cgroup, profd, mounts, toy, scratch, history):
    """Appending copies it up, and the copy is younger than the program."""
    layers = mounts.mount("tmpfs", scratch / "layers")
    for name in "lower", "upper", "work":
        mounts.seen(layers / name).mkdir()
    if history != "new":
        mounts.seen(layers / "lower/perf-1.map").write_text("0 7fffffffffff old\n")
    time.sleep(0.1)
    merged = mounts.mount(
        "overlay", scratch / "merged", f"lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work"
    )
    script = 'exec 9<"$1"; mount --bind "$2" /tmp; exec /proc/self/fd/9 rounds framed'
    process = cgroup.start(*mounts.enter, "unshare", "--pid", "--fork", *in_namespace(script, toy, merged))
    address = process.reached()
    with mounts.seen(merged / "perf-1.map").open("a") as file:
        file.write(f"{address:x} 10 new\n" if history == "new" else "1000 10 elsewhere\n")
    if history == "old and read":
        if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 6):
            pytest.skip("needs overlayfs's file handles, of Linux 6.6")
        mounts.seen(merged / "perf-1.map").read_text()
    run_phase(process)
    profd.profile().having("even_inner").assert_all(r";new_\[j\];" if history == "new" else UNNAMED, 150)


def after_old_map(line):
    """A prefix for a command, which finds that line in a map under its pid."""
    return ["sh", "-c", 'echo "$0" >/tmp/perf-$$.map; sleep 0.2; exec "$@"', line]


def test_lines_that_are_added_to_an_old_map_under_profds_eyes_are_used(profd, rounds):
    jit = rounds(prefix=after_old_map("0 7fffffffffff old"))
    jit.announce("1000 10 elsewhere\n")
    jit.run()
    profd.profile().having("even_inner").assert_all(UNNAMED, 150)
    jit.announce("{:x} 10 new\n")
    profd.profile().having("even_inner").assert_all(r";new_\[j\];", 150)


@pytest.mark.parametrize("fault", ["fifo", "symlink", "another-user", "leftover"])
def test_a_map_that_is_not_the_processs_own_is_ignored(profd, rounds, scratch, fault):
    jit = rounds()
    if fault == "fifo":
        os.mkfifo(jit.map)
    else:
        jit.announce("{:x} 10 forged\n")
    if fault == "symlink":
        jit.map.symlink_to(shutil.move(jit.map, scratch))
    if fault == "another-user":
        os.chown(jit.map, NOBODY, NOBODY)
    if fault == "leftover":
        os.utime(jit.map, (0, os.stat(jit.map).st_mtime - 60))
    jit.run()
    profd.profile().having("even_inner").assert_all(rf"{TO_MAIN};rounds;run_stub;{UNNAMED}", 150)


def test_an_ordinary_users_private_map_is_read(profd, rounds):
    jit = rounds(prefix=["setpriv", f"--reuid={NOBODY}"])
    jit.announce("{:x} 10 private\n")
    os.chown(jit.map, NOBODY, NOBODY)
    jit.map.chmod(0o600)
    jit.run()
    profd.profile().having("even_inner").assert_all(r";private_\[j\];", 150)


@pytest.fixture
def recorded(cgroup, scratch):
    """recorded(command...) records it in scratch/data, and returns the path of its map."""

    def record(*command):
        perf = ["perf", "record", "-qN", "-e", "cpu-clock", "--call-graph", "dwarf", "-F", 499, "-o", scratch / "data"]
        pid = cgroup.run(*perf, "sh", "-c", 'echo $$; exec "$@"', "sh", *command).output.strip()
        path = pathlib.Path(f"/tmp/perf-{pid}.map")
        cleanup.callback(path.unlink)
        return path

    with contextlib.ExitStack() as cleanup:
        yield record


def test_a_recording_is_named_from_the_map(recorded, daemons, toy, scratch):
    recorded(toy, "churn", "map", 600)
    profile = daemons("--replay", scratch / "data").profile()
    profile.having("even_inner").assert_all(rf"{TO_MAIN};churn;run_stub;even_\[j\];even_outer", 200)


def test_a_map_that_was_rewritten_after_its_recorded_process_ended_is_not_used(recorded, daemons, toy, scratch):
    path = recorded(toy, "churn", "map", 600)
    time.sleep(0.1)
    path.write_text("0 7fffffffffff successor\n")
    replay = daemons("--replay", scratch / "data")
    replay.profile().having("even_inner").assert_all(UNNAMED, 200)
    assert "was written after the recorded process had ended" in replay.log()


def test_a_map_that_was_copied_here_after_a_recording_is_used(recorded, daemons, toy, scratch):
    path = recorded(toy, "churn", "map", 600)
    time.sleep(0.1)
    text = path.read_text()
    path.unlink()
    path.write_text(text)
    daemons("--replay", scratch / "data").profile().having("even_inner").assert_all(r";even_\[j\];", 200)


def test_a_map_that_grew_after_a_recording_that_its_process_outlived_is_used(cgroup, rounds, daemons, scratch):
    jit = rounds("frameless")
    jit.announce("{:x} 10 stub\n")
    pid, output = jit.process.pid, jit.process.stdout.fileno()
    phase = f"echo >/proc/{pid}/fd/0; head -n 1 <&{output}"
    record_chains(cgroup, scratch / "data", "-p", pid, "--", "bash", "-c", phase, pass_fds=[output])
    time.sleep(0.1)
    jit.announce("1000 10 elsewhere\n")
    jit.process.kill()
    jit.process.wait()
    assert daemons("--replay", scratch / "data").profile().count(r";stub_\[j\]") > 50


def test_a_recorded_program_gets_no_names_from_the_one_before_its_exec(recorded, daemons, toy, scratch):
    recorded("env", "APPEND=early", toy, "reborn")
    profile = daemons("--replay", scratch / "data").profile()
    profile.having("even_inner").assert_all(r";even_\[j\];", 50)
    profile.having("odd_inner").assert_all(UNNAMED, 50)


def record_chains(cgroup, path, *command, **options):
    return cgroup.run("perf", "record", "-qN", "-e", "cpu-clock", "-F", 499, "-g", "-o", path, *command, **options)


def test_a_recorded_chain_is_not_followed_through_an_unknown_runtime(cgroup, daemons, build, scratch):
    toy = build("toy-jit.c", "toy", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")
    record_chains(cgroup, scratch / "data", "sh", "-c", 'echo | "$0" rounds trampoline || true', toy)
    profile = daemons("--replay", scratch / "data").profile()
    profile.having(UNNAMED).assert_all(rf"^toy{TRUNCATED};{UNNAMED}", 50)


def in_container(directory, *command):
    """Runs on a copy of the directory, which may lie in the real /tmp."""
    script = 'cd "$1"; shift; mount -t tmpfs none /tmp; cp -r . /tmp; cd /tmp; exec "$@"'
    return ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", script, "sh", directory, *command]


def run_phase(process):
    process.go_on()
    process.reached()


def start_node(cgroup, *flags):
    process = cgroup.start(*in_container(WORKLOADS, "node", *flags, "phases.js"))
    process.reached()
    return process


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node_in_a_container_has_whole_stacks_and_early_and_late_names(cgroup, profd_without_bpf, flag):
    profd = profd_without_bpf
    node = start_node(cgroup, flag, "--interpreted-frames-native-stack", "--no-turbo-inlining")
    run_phase(node)
    early = profd.profile().having(";deflate").lacking(IN_PAGE_FAULT)
    early.assert_all(r"^node;_start;.*earlyCompress [^;]+_\[j\];.*;deflate", 500)
    run_phase(node)
    node.stdin.close()
    node.finish()
    assert profd.profile().count(rf"^node;_start;.*lateSum [^;]+_\[j\]{IN_KERNEL}$") > 700
    # What is cut lies outside the hot code: in V8's builtins that have no frame, and beyond untouched pages of stack.
    cut = profd.profile().having(TRUNCATED)
    assert cut.lacking(IN_PAGE_FAULT).count("earlyCompress|lateSum") == 0
    assert profd.profile().share(TRUNCATED) < 0.02


@pytest.fixture
def renamed_node(scratch):
    return shutil.copy(shutil.which("node"), scratch / "shop")


def test_a_renamed_node_is_recognised(cgroup, profd_without_bpf, daemons, renamed_node, scratch):
    profd = profd_without_bpf
    script = "function spin() { for (let i = 0, s = 0; i < 1e8; i++) s = (s + i) % 7 } spin()"
    # Instructions can be read only from a process that is still there, so profd must not be busy with its large file.
    cgroup.run(renamed_node, "-e", "0")
    profd.profile()
    process = cgroup.run(renamed_node, "-e", script + "; setTimeout(() => {}, 500)")
    profile = profd.profile("--pid", process.pid).having(UNNAMED)
    assert profile.count("^shop;_start;") > max(100, 0.98 * profile.total) and profile.count(r"\[unknown\]") == 0
    assert "JavaScript functions lack names" in profd.ask("explain", "--pid", process.pid).stdout
    record_chains(cgroup, scratch / "data", renamed_node, "-e", script)
    entry = "(Builtins_JSEntry|v8::Script::Run)"  # a stripped libnode has no names for its builtins
    assert daemons("--replay", scratch / "data").profile().count(rf"{entry};.*{UNNAMED}") > 50


def test_node_has_all_its_names_though_it_found_an_old_map(cgroup, profd_without_bpf):
    profd = profd_without_bpf
    node = ["node", "--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining", "phases.js"]
    process = cgroup.start(*in_container(WORKLOADS, *after_old_map("0 7fffffffffff old"), *node))
    process.reached()
    run_phase(process)
    profile = profd.profile().having(";deflate").lacking(IN_PAGE_FAULT)
    profile.assert_all(r"Module\._load [^;]+_\[j\];.*earlyCompress ", 500)
    assert "older than" not in profd.log()


def test_node_with_a_map_beyond_the_bound_keeps_the_names_of_what_it_runs(cgroup, profd_without_bpf):
    profd = profd_without_bpf
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-opt", "--no-flush-bytecode"]
    node = cgroup.start(*in_container(WORKLOADS, "node", *flags, "many-functions.js"))
    node.reached()
    run_phase(node)
    wait_until(lambda: profd.profile().having(";deflate").share("made") > 0.98, "the names", 10, pause=0.5)
    made = profd.profile().having(r"made\d.*Work ")
    made.assert_all(r"made(0|\d*[02468]000)x+ [^;]+;[^;]*evenWork |made\d*[13579]000x+ [^;]+;[^;]*oddWork ", 500)
    assert made.count("made0x") > 0 and made.count("made30000x") > 0
    assert "have reached the bound of 32 MiB for a process" in profd.log()


def test_node_that_keeps_dropping_functions_gets_no_wrong_names(cgroup, profd_without_bpf):
    profd = profd_without_bpf
    flags = ["--interpreted-frames-native-stack", "--no-turbo-inlining", "--expose-gc"]
    node = start_node(cgroup, "--perf-basic-prof", *flags)
    for _ in range(2):
        run_phase(node)
    node.go_on()
    node.finish()
    # Most stay unnamed, since their address changed hands between two readings of the map.
    made = profd.profile().having(r"Made\d+ .*Helper ")
    made.assert_all(r"(evenMade\d+ [^;]+;[^;]*evenHelper|oddMade\d+ [^;]+;[^;]*oddHelper) ", 30)


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    run("javac", "-d", classes, WORKLOADS / "Phases.java")
    # A method and its caller are then compiled at the same call, whatever else the machine does.
    return ["-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Phases::*", "-cp", classes, "Phases"]


def disguise_java(cgroup):
    """Makes the tables of the cgroup's JVM look like those of a version that profd does not know."""
    pids = (cgroup.path / "cgroup.procs").read_text().split()
    (pid,) = (pid for pid in pids if pathlib.Path(f"/proc/{pid}/comm").read_text() == "java\n")
    start, library = re.search(
        r"^(\w+)-.* (/.*libjvm.so)$", pathlib.Path(f"/proc/{pid}/maps").read_text(), re.M
    ).groups()
    offset = re.search(r"(\w+) . gHotSpotVMStructEntryArrayStride", run("nm", "-D", library).stdout)[1]
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(start, 16) + int(offset, 16))
        memory.write(bytes([56]))


JAVA_ROOT = rf"^java;{TO_THREAD};.*JavaMain;.*"


def test_an_unknown_java_is_named_each_time_that_it_writes_its_map(cgroup, start_profd, java):
    process = cgroup.start("java", "-XX:+PreserveFramePointer", *java)
    process.reached()
    disguise_java(cgroup)
    profd = start_profd()
    try:
        run_phase(process)
        advice = profd.ask("explain", "--pid", process.pid).stdout
        assert f"layout of this build of Java. Run 'jcmd {process.pid} Compiler.perfmap'" in advice
        assert "snapshot" not in profd.ask("top", "--once").stdout
        run("jcmd", process.pid, "Compiler.perfmap")
        assert "which is a snapshot" in profd.ask("top", "--once").stdout
        early = profd.profile().having(";deflate")
        assert (
            early.count(rf"{JAVA_ROOT}Phases.middle\(int\)_\[j\];void Phases.earlyCompress\(\)_\[j\];.*;deflate") > 200
        )
        assert early.share(TRUNCATED) < 0.01, early.having(TRUNCATED)
        run_phase(process)
        run("jcmd", process.pid, "Compiler.perfmap")
        assert profd.profile().count(rf"{JAVA_ROOT};void Phases.lateSum\(\)_\[j\]") > 600
    finally:
        for leftover in f"perf-{process.pid}.map", f".java_pid{process.pid}", f"hsperfdata_root/{process.pid}":
            pathlib.Path("/tmp", leftover).unlink(missing_ok=True)


def test_an_unknown_java_in_a_container_is_named_by_the_map_that_it_writes_at_exit(cgroup, start_profd, java):
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", *java[:3], "Phases"]
    environment = {**os.environ, "JAVA_TOOL_OPTIONS": "-XX:+PreserveFramePointer"}
    process = cgroup.start(*in_container(java[4], "java", *flags), env=environment)
    process.reached()
    disguise_java(cgroup)
    profd = start_profd()
    run_phase(process)
    process.stdin.close()
    process.finish()
    assert profd.profile().count(rf"{JAVA_ROOT};void Phases.earlyCompress\(\)_\[j\];.*;deflate") > 200


@pytest.mark.parametrize("sign", "+-")
def test_a_recorded_chain_is_followed_through_a_running_java_only_with_its_flag(cgroup, daemons, java, scratch, sign):
    process = cgroup.start("java", "-XX:-UsePerfData", f"-XX:{sign}PreserveFramePointer", *java)
    process.reached()
    run_phase(process)
    # perf starts its command once it samples.
    phase = f"echo >/proc/{process.pid}/fd/0; head -n 1 <&{process.stdout.fileno()}"
    record_chains(
        cgroup, scratch / "data", "-p", process.pid, "--", "bash", "-c", phase, pass_fds=[process.stdout.fileno()]
    )
    assert_chains_cross_java(daemons("--replay", scratch / "data").profile(), sign == "+")


@pytest.mark.parametrize("sign", "+-")
def test_a_recorded_chain_is_followed_through_a_java_that_perf_started_only_with_its_flag(
    cgroup, daemons, java, scratch, sign
):
    (scratch / "input").write_text("\n\n")
    with (scratch / "input").open() as two_phases:
        command = ["java", "-XX:-UsePerfData", f"-XX:{sign}PreserveFramePointer", *java]
        record_chains(cgroup, scratch / "data", *command, stdin=two_phases)
    assert_chains_cross_java(daemons("--replay", scratch / "data").profile(), sign == "+")


def test_a_recording_says_that_javas_names_are_a_snapshot(cgroup, daemons, java, scratch):
    flags = ["-XX:-UsePerfData", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
    (scratch / "input").write_text("\n\n")
    with (scratch / "input").open() as two_phases:
        record_chains(cgroup, scratch / "data", "java", *flags, *java, stdin=two_phases)
    (pid,) = set(run("perf", "script", "-i", scratch / "data", "-G", "-F", "pid").stdout.split())
    try:
        replay = daemons("--replay", scratch / "data")
        assert replay.profile().count("Phases.lateSum") > 0
        for command in ["top", "--once"], ["dump"], ["explain", "--pid", pid]:
            assert "which is a snapshot" in replay.ask(*command).stdout
        assert "which is a snapshot" in replay.ask("dump", "--format", "folded").stderr
    finally:
        os.unlink(f"/tmp/perf-{pid}.map")


def assert_chains_cross_java(profile, do_cross):
    generated = profile.having(UNNAMED)
    assert generated.total > 200
    if do_cross:
        # The rest are in stubs that the VM calls itself, and in prologues, where the chain lacks the caller.
        assert generated.share(rf"JavaCalls::call_helper;{UNNAMED};{UNNAMED}") > 0.9
    else:
        generated.assert_all(rf"{TRUNCATED};{UNNAMED}(?!.*_\[j\])")


def test_an_unknown_java_without_frame_pointers_has_true_callers_or_a_marked_stop(cgroup, start_profd, java):
    flags = ["-XX:-UsePerfData", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
    process = cgroup.start("env", "JAVA_OPTS=-XX:+PreserveFramePointer", "java", *flags, *java)
    process.reached()
    disguise_java(cgroup)
    profd = start_profd()
    run_phase(process)
    run_phase(process)
    time.sleep(1 - time.time() % 1)
    steady_since = f"@{int(time.time())}"
    run_phase(process)
    process.stdin.close()
    process.finish()
    profile, advice = profd.profile().having("earlyCompress|lateSum"), profd.ask("explain", "--pid", process.pid).stdout
    os.unlink(f"/tmp/perf-{process.pid}.map")
    caller = r"(\[truncated\]|Interpreter_\[j\]|void Phases.middle\(int\)_\[j\])"
    profile.assert_all(rf";{caller};void Phases.(earlyCompress|lateSum)", 500)
    assert profile.share(r"Interpreter_\[j\];void Phases.(earlyCompress|lateSum)") < 0.2
    # middle() is interpreted at the start of the first two phases. After that, the interpreter can only seem to call
    # lateSum() if a frame is skipped.
    steady = profd.profile("--since", steady_since).having("lateSum")
    steady.assert_all(r"(?<!Interpreter_\[j\]);void Phases.lateSum", 500)
    assert "-XX:+PreserveFramePointer" in advice
