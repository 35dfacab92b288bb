"""Python's own functions, with no flags. Each function of the workload is built so that its true stack is known."""

import json
import os
import pathlib
import re
import time

import pytest
from rig import ALICE, BOB, TO_THREAD, TOP, TRUNCATED, as_user, counting_samples, run, stopped, wait_until
from runtimes import Repeater, fetched_program, line_of, lines_in_top, parametrize_versions
from stalls import frozen

SHAPES = TOP / "tests/workloads/shapes.py"
DEBIANS = pathlib.Path("/usr/bin/python3")

# A "t" is for a free-threaded build.
USUAL_VERSIONS = ["debian", "3.9", "3.15"]
FURTHER_VERSIONS = ["3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t"]

TO_REPEAT = r"_start;.*;<module>_\[j\];main_\[j\];repeat_\[j\]"

# Below a function, there may be the kernel, or a library that the interpreter calls, such as libc's malloc().
NO_MORE_FUNCTIONS = r"(?!.*_\[j\])"


def pytest_generate_tests(metafunc):
    parametrize_versions(metafunc, USUAL_VERSIONS, FURTHER_VERSIONS)


def fetched(version):
    return fetched_program("pythons", version, "python")


@pytest.fixture
def python(version):
    return DEBIANS if version == "debian" else fetched(version)


def calls(*names):
    """Of a class's name, Python 3.9 and 3.10 keep nothing in a function's code."""
    return "".join(rf";(?:\w+\.)?{name}_\[j\]" for name in names)


class Script(Repeater):
    def __init__(self, cgroup, *command):
        # Anyone may read the script, wherever the tree is.
        super().__init__(cgroup.start(*command, "-c", SHAPES.read_text()))


@pytest.fixture
def script(cgroup, profd, python):
    return Script(cgroup, python).wait_until_followed(profd)


@pytest.fixture
def debians_script(cgroup, profd):
    return Script(cgroup, DEBIANS).wait_until_followed(profd)


def test_shares_and_lines_are_true_in_turns_of_under_a_millisecond(profd, script, version):
    script.repeat("shares", 1)
    script.repeat("lines", 0.7)
    script.end()
    spinning = profd.profile().having(calls("shares")).having(calls("spin"))
    spinning.assert_all(rf"{TO_REPEAT}{calls('shares', '(total|tax)', 'spin')}{NO_MORE_FUNCTIONS}", 700)
    assert spinning.share(calls("total")) == pytest.approx(0.75, abs=0.1)
    # Nothing that the compiler has inlined into the evaluator passes for a caller.
    spinning.assert_all(r";_PyEval_EvalFrameDefault;<module>")
    assert version in ("3.9", "3.10") or spinning.count(r";Cart\.total_\[j\];") > 0
    assert lines_in_top(profd, "lines")[:2] == [line_of(SHAPES, "the heavy line"), line_of(SHAPES, "the light line")]


def test_a_callback_from_c_has_the_c_frames_above_it(profd, script):
    script.repeat("callback", 0.5)
    profile = profd.profile().having(calls("compare", "spin"))
    profile.assert_all(rf"{TO_REPEAT}{calls('callback')};.*;ffi_call;.*qsort.*{calls('compare', 'spin')}", 300)


def test_no_caller_is_wrong_while_the_evaluator_is_entered_and_left(cgroup, start_profd, python):
    profd = start_profd("--frequency", 5000)
    Script(cgroup, python).wait_until_followed(profd).repeat("keys", 1.5)
    profile = profd.profile().having(calls("(first|second)_key"))
    profile.assert_all(
        f"{calls('keys')}({calls('sort_by_first', 'first_key')}|{calls('sort_by_second', 'second_key')})", 300
    )


def test_each_thread_has_its_own_frames_also_without_the_gil(profd, script):
    script.repeat("threads", 0.7)
    thread = rf"{TO_THREAD};.*{calls('_bootstrap', '_bootstrap_inner', 'run', 'repeat')}"
    # The kernel copies no stack from a page that a new thread is only just touching.
    profile = profd.profile().lacking("page_fault")
    deflating = profile.having(";deflate;")
    deflating.assert_all(rf"{thread}{calls('compress')};{NO_MORE_FUNCTIONS}", 200)
    in_threads = profile.having(calls("_bootstrap")).having(calls("spin"))
    in_threads.assert_all(rf"{thread}{calls('compute', 'spin')}", 200)


def test_generators_coroutines_and_constructors_are_under_what_runs_them(profd, script):
    for function in "consume", "coroutines", "construct", "größe_計算":
        script.repeat(function, 0.3)
    profile = profd.profile().having(calls("spin"))
    profile.having(calls("produce")).assert_all(TO_REPEAT + calls("consume", "produce", "spin"), 150)
    profile.having(calls("handle")).assert_all(
        rf"{TO_REPEAT}{calls('coroutines')};.*{calls('_run_once', '_run')}.*{calls('handle', 'spin')}", 150
    )
    profile.having(calls("construct")).assert_all(TO_REPEAT + calls("construct", "__init__", "spin"), 150)
    profile.having("größe").assert_all(TO_REPEAT + calls("größe_計算", "spin"), 150)


def test_a_deep_stack_is_whole_or_marked(profd, script):
    script.repeat("deep", 0.2)
    whole = rf"{TO_REPEAT}{calls('deep')}({calls('recurse')}){{41}}{calls('spin')}"
    profd.profile().having(calls("recurse", "spin")).assert_all(whole, 100)
    # Up to 3.10 a sample then has half a megabyte of native stack, and at this rate the rings lose many.
    script.repeat("too_deep", 1)
    cut = profd.profile().having(calls("recurse", "spin")).lacking(whole)
    cut.assert_all(rf"^[^;]+{TRUNCATED}({calls('recurse')}){{100}}", 100)


def test_forked_children_have_their_own_functions(profd, script):
    script.repeat("fork", 0.01)
    profile = profd.profile().having(calls(r"callee_\d"))
    profile.assert_all(rf"{calls('fork', 'in_child', 'repeat')};only_in_child_(\d)_\[j\];callee_\1_", 500)
    assert min(profile.count("callee_0"), profile.count("callee_1")) > 100


def test_a_child_that_changes_its_user_keeps_its_frames(profd, debians_script):
    debians_script.repeat("become_nobody", 0.01)
    profile = profd.profile("--user", "65534").having(calls("spin"))
    profile.assert_all(calls("become_nobody", "repeat", "shares", "(total|tax)", "spin"), 300)


def test_no_name_or_line_is_wrong_while_functions_are_compiled_and_dropped(cgroup, start_profd, python, version):
    profd = start_profd("--frequency", 10000)
    script = Script(cgroup, python).wait_until_followed(profd)
    while profd.status()["samples"] < 100_000:
        script.repeat("churn", 2)
    profile = profd.profile().having(calls(r"callee_\d"))
    named = profile.lacking(r"repeat_\[j\];\[python code\]_\[j\];callee")
    named.assert_all(rf"{TO_REPEAT}{calls('churn', 'repeat')};made_(\d)_\[j\];callee_\1_", 5000)
    # Most have gone by the time that they are looked up, so addresses have been used again. A free-threaded build
    # never frees a function's strings.
    assert profile.count(r"\[python code\]_\[j\];callee") > 0 or version.endswith("t")

    answer = json.loads(profd.ask("dump", "--format", "json").stdout)
    made = [frame for frame in answer["frames"] if frame["function"].startswith("made_")]
    assert len(made) >= 10
    for frame in made:
        n = int(frame["function"][-1])
        assert frame["file"] == f"<made {n}>" and frame["line"] in (None, 1, n + 2)


def test_a_script_that_was_there_first_is_followed_and_keeps_its_names_in_history(cgroup, start_profd, restart):
    script = Script(cgroup, DEBIANS)
    profd = start_profd()
    script.wait_until_followed(profd).repeat("twins", 0.5)
    script.end()
    profd = restart(profd)
    profd.profile().having(calls("work", "spin")).assert_all(TO_REPEAT + calls("twins", "work", "spin"), 300)
    functions = json.loads(profd.ask("dump", "--format", "json").stdout)["frames"]
    assert {f["file"] for f in functions if f["function"] == "work"} == {"/srv/shop/views.py", "/srv/blog/views.py"}


def test_a_script_in_a_container_is_followed(cgroup, profd):
    Script(cgroup, "unshare", "--mount", "--pid", "--fork", "--mount-proc", DEBIANS).repeat("shares", 1.5)
    with counting_samples():
        assert profd.profile().count(TO_REPEAT + calls("shares", "total", "spin")) > 300


def test_functions_of_one_name_in_two_files_are_two_rows(profd, debians_script):
    debians_script.repeat("twins", 0.5)
    rows = re.findall(r" work +(\S+)", profd.ask("top", "--once", "--rows", 500).stdout)
    assert sorted(rows) == ["blog/views.py", "shop/views.py"]


def test_the_interpreters_c_frames_are_folded_away_unless_asked_for(profd, debians_script):
    debians_script.repeat("keys", 0.5)
    folded, native = (profd.profile(*option).having(calls("first_key")) for option in ([], ["--native"]))
    folded.assert_all(calls("keys", "sort_by_first", "first_key"), 10)
    native.assert_all(rf"{calls('sort_by_first')};.*;_PyEval_EvalFrameDefault{calls('first_key')}", folded.total)


def test_the_collector_stays_as_one_frame(cgroup, profd):
    Script(cgroup, fetched("3.15")).wait_until_followed(profd).repeat("collect", 0.3)
    collector = r"(_PyGC_Collect|gc_collect_\w+)[^;]*"
    profile = profd.profile().having(f"{calls('collect')};.*{collector}")
    # Extensions have functions of their own that it calls.
    profile.assert_all(rf"{calls('collect')};{collector}(?!.*{collector})", 200)
    assert profile.share(f"{collector}$") > 0.3


def test_functions_from_a_perf_map_are_not_there_twice(cgroup, profd):
    script = Script(cgroup, fetched("3.15"), "-X", "perf")
    try:
        script.wait_until_followed(profd).repeat("shares", 0.3)
        assert "py::spin" in pathlib.Path(f"/tmp/perf-{script.pid}.map").read_text()
        profile = profd.profile().having(calls("total", "spin"))
    finally:
        os.unlink(f"/tmp/perf-{script.pid}.map")
    assert profile.total > 100 and profile.count("py::") == 0


LATE_MAP = """
import ctypes, mmap, os, time
code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
code.write(bytes.fromhex("b9 400d0300 ffc9 75fc c3"))  # mov $200000, %ecx; 1: dec %ecx; jnz 1b; ret
address = ctypes.addressof(ctypes.c_char.from_buffer(code))
while time.process_time() < 1.5:
    ctypes.CFUNCTYPE(None)(address)()
with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
    print(f"{address:x} a countdown", file=file)
while time.process_time() < 1.7:
    ctypes.CFUNCTYPE(None)(address)()
"""


def test_a_perf_map_that_comes_late_names_the_code_that_ran_without_one(cgroup, profd, x86_64):
    script = cgroup.run(DEBIANS, "-c", LATE_MAP)
    try:
        profile = profd.profile()
    finally:
        os.unlink(f"/tmp/perf-{script.pid}.map")
    assert profile.count(r"<module>_\[j\];.*;countdown_\[j\]") > 1000 and profile.count(r"\[jit\]") == 0


def test_a_recording_session_has_them_too(profd, debians_script):
    debians_script.process.stdin.write(b"shares 2\n")
    folded = profd.ask("record", "--pid", debians_script.pid, "--duration", "1s", "--format", "folded").stdout
    counts = {line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in folded.splitlines()}
    with counting_samples():
        assert sum(n for stack, n in counts.items() if "Cart.total_[j];spin_[j]" in stack) > 0.4 * sum(counts.values())


def test_they_go_on_after_a_reload(profd, debians_script):
    profd.ask("reload")
    wait_until(lambda: profd.status()["copier"]["is_attached"], "the new counters to get the copier")
    debians_script.repeat("shares", 0.3)
    profd.profile().having(calls("spin")).lacking("compute").assert_all(calls("shares", "(total|tax)", "spin"), 200)


def test_a_slower_function_and_its_line_are_the_first_row_of_a_diff(profd, debians_script):
    def spend(function, seconds):
        time.sleep(1 - time.time() % 1)
        began = int(time.time())
        debians_script.repeat(function, seconds)
        time.sleep(1 - time.time() % 1)
        return f"@{began}..@{int(time.time())}"

    periods = ["--before", spend("keys", 0.3), "--after", spend("lines", 1)]
    first_row = r"CHANGE.*\n(.*)"
    assert " lines (<string>) " in re.search(first_row, profd.ask("diff", *periods).stdout)[1]
    by_line = re.search(first_row, profd.ask("diff", "--by", "line", *periods).stdout)[1]
    assert f" <string>:{line_of(SHAPES, 'the heavy line')} lines " in by_line


def test_a_user_sees_only_their_own_functions(cgroup, profd, ask_as):
    script = Script(cgroup, *as_user(ALICE), DEBIANS).wait_until_followed(profd)
    script.repeat("shares", 0.3)
    assert "Cart.total" in ask_as(as_user(ALICE), profd, "dump").stdout
    assert "Cart.total" not in ask_as(as_user(BOB), profd, "dump", check=False).stdout


def test_the_reader_is_confined_and_is_replaced_if_it_dies(profd, debians_script):
    reader = profd.helper("profd-reader")
    status = pathlib.Path(f"/proc/{reader}/status").read_text()
    assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status
    os.kill(reader, 9)
    debians_script.repeat("shares", 1)
    assert profd.profile().count(calls("shares", "total", "spin")) > 300


@pytest.mark.parametrize("helper", ["profd-opener", "profd-reader"])
def test_a_program_that_has_taken_an_interpreters_place_is_not_read(cgroup, profd, helper):
    """Its strings are where they were, since the program is the same and neither has ASLR."""
    script = Script(cgroup, "setarch", "-R", DEBIANS).wait_until_followed(profd)
    if helper == "profd-opener":
        # The reader needs no opener for the process that it has read last.
        Script(cgroup, DEBIANS).wait_until_followed(profd)
    with frozen(profd.helper(helper)):
        script.repeat("shares", 0.3)
        profd.status()
        script.repeat("execute_as_nobody", 0.01)
    profile = profd.profile("--pid", script.pid)
    assert profile.count(r"\[python code\]") > 100 and profile.count("Cart.total") == 0


def test_samples_that_a_full_ring_loses_are_counted_once(profd, debians_script, cgroup):
    before, used_before = profd.status(), cgroup.cpu_seconds()
    began = time.monotonic()
    with stopped(profd.process.pid):
        debians_script.repeat("shares", 1.5)
    elapsed = time.monotonic() - began
    debians_script.repeat("compute", 0.01)
    after = profd.status()
    n_lost, n_taken = (after[key] - before[key] for key in ("samples_lost", "samples"))
    assert n_lost > 500
    with counting_samples():
        assert 0.9 * (cgroup.cpu_seconds() - used_before) < (n_lost + n_taken) / 1000 < 1.1 * elapsed


def test_samples_that_the_kernel_drops_during_other_bpf_work_are_counted(cgroup, profd, debians_script, build):
    before = profd.status()
    process = cgroup.run(build("bpf-updates.c", "bpf-updates"), 1000)
    after = profd.status()
    n_dropped = after["copier"]["samples_dropped"] - before["copier"]["samples_dropped"]
    assert after["samples_lost"] - before["samples_lost"] >= n_dropped
    n_taken = profd.samples("--pid", process.pid)
    if n_taken > 970 * process.cpu_seconds:
        pytest.skip("this kernel drops no samples for that")
    with counting_samples():
        assert n_taken + n_dropped > 930 * process.cpu_seconds


def test_a_machine_without_an_interpreter_has_no_copier(cgroup, start_profd, chain):
    # The visits have a BPF program of their own.
    profd = start_profd("--wait-frequency", "off")
    cgroup.run(chain("alpha"), 200)
    assert profd.status()["copier"] == {"is_attached": False, "processes": 0, "samples_dropped": 0, "problem": None}
    assert "profd-reader" not in profd.helpers().values()
    assert "bpf" not in run("ls", "-l", f"/proc/{profd.helper('profd-opener')}/fd").stdout


@pytest.mark.waits
def test_the_copier_goes_some_time_after_the_last_interpreter(profd, debians_script):
    debians_script.end()
    assert profd.status()["copier"]["processes"] == 0
    wait_until(lambda: not profd.status()["copier"]["is_attached"], "new counters", 60, pause=1)


def test_without_bpf_there_are_c_frames_and_explain_says_why(cgroup, profd_without_bpf):
    profd = profd_without_bpf
    script = Script(cgroup, DEBIANS)
    script.repeat("shares", 0.5)
    wait_until(lambda: profd.status()["copier"]["problem"], "the refusal")
    assert profd.profile().count(r"_\[j\]") == 0 and profd.profile().count("_PyEval_EvalFrameDefault") > 300
    advice = profd.ask("explain", "--pid", script.pid).stdout
    assert "Python's own functions are not shown. The kernel refuses the BPF program" in advice
    assert profd.log().count("The kernel refuses the BPF program that reads their frames") == 1


def test_a_version_that_is_not_known_has_c_frames_and_explain_says_so(cgroup, profd, scratch):
    # Py_Version is the only thing that tells 3.11 from the others.
    version = int(run(DEBIANS, "-c", "import sys; print(sys.hexversion)").stdout)
    address = int(re.search(r"(\w+) R Py_Version", run("nm", "-D", DEBIANS).stdout)[1], 16)
    first_address = int(re.search(r"LOAD +0x0+ (\w+)", run("readelf", "-lW", DEBIANS).stdout)[1], 16)
    program = bytearray(DEBIANS.read_bytes())
    assert int.from_bytes(program[address - first_address :][:8], "little") == version
    program[address - first_address + 2] = 99
    (scratch / "python").write_bytes(program)
    (scratch / "python").chmod(0o755)

    script = Script(cgroup, "env", "PYTHONHOME=/usr", scratch / "python")
    script.repeat("shares", 0.7)
    wait_until(lambda: "layout of this build of Python 3.99" in profd.ask("explain", "--pid", script.pid).stdout, "it")
    assert profd.profile().count(r"_\[j\]") == 0


def test_explain_asks_for_nothing_that_would_not_help(profd, debians_script):
    debians_script.repeat("shares", 3)
    advice = profd.ask("explain", "--pid", debians_script.pid).stdout
    assert "[python code]" in advice and "-X perf" not in advice and not re.search(r"python3[.\d]* lacks", advice)


@pytest.mark.parametrize("place", ["key", "variable"])
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_the_place_of_a_threads_state_is_found_with_each_c_library(scratch, compiler, place):
    sources = ["tests/workloads/thread-slot.c", "daemon/runtime/thread-slot.c", "daemon/runtime/recipe-builder.c"]
    multiarch = run("gcc", "-print-multiarch").stdout.strip()
    # musl brings none of the kernel's headers.
    headers = ["-I.", "-idirafter", "/usr/include", "-idirafter", f"/usr/include/{multiarch}"]
    run(compiler, "-O2", "-D_GNU_SOURCE", "-pthread", *headers, "-o", scratch / "probe", *sources, cwd=TOP)
    assert run(scratch / "probe", place).stdout == "its own\n"
