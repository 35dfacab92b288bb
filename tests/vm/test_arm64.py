"""A cross-built profd on Debian's arm64 kernel. All workloads run in one boot, each under a process name of its own."""

import json
import os
import re
import shutil

import pytest
from arm64_guest import cross_build, cross_compile, run_job, sysroot
from rig import BUILD, IN_KERNEL, LIBC, TO_MAIN, TO_THREAD, TOP, TRUNCATED, Profile, run

WORKLOADS = TOP / "tests/workloads"
OMIT = "-fomit-frame-pointer"
SIGN = "-mbranch-protection=pac-ret"
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]

# program: source and flags
PROGRAMS = {
    "plain": ["shapes.c", OMIT],
    "signed": ["shapes.c", OMIT, f"{SIGN}+leaf+b-key"],
    "debug": ["shapes.c", OMIT, SIGN, "-g", *NO_TABLES],
    "bare": ["shapes.c", OMIT, SIGN, *NO_TABLES],
    "framed": ["shapes.c", SIGN],
    "asm": ["arm64.c", OMIT],
    "asm-framed": ["arm64.c", SIGN],
    "libempty.so": ["plt.c", "-DLIBRARY", "-shared", "-fPIC"],
    "plt": ["plt.c", OMIT, "-lempty"],
    "plt-bti": ["plt.c", OMIT, "-lempty", "-no-pie", "-mbranch-protection=standard", "-Wl,-z,force-bti"],
}

ANY = r"(?:;[^;]+)*"
CHAIN = "shapes_outer;shapes_inner"
CALLED = "called_outer;called_inner"
COPY = r"copy_\[j\]"
MUSL_MAIN = "libc_start_main_stage2;main"
GOROUTINE = r"runtime\.goexit;main\.main\.func1;[^;]+"

# process name: its command, and the whole stack of every sample that has the last of these frames
CASES = {
    "sort": ("plain sort", rf"{TO_MAIN};sort;qsort\w*{ANY};compare"),
    "system-call": ("plain open_close", rf"{TO_MAIN};open_close;open(64)?;el0t?_\w+_\[k\]{ANY};do_sys_openat2_\[k\]"),
    "leaf": ("plain tiny", f"{TO_MAIN};tiny;tiny_caller;tiny_leaf"),
    "leaf-signed": ("signed tiny", f"{TO_MAIN};tiny;tiny_caller;tiny_leaf"),
    "leaf-debug": ("debug tiny", f"{TO_MAIN};tiny;tiny_caller;tiny_leaf"),
    "leaf-bare": ("bare tiny", f"{TO_MAIN};tiny;tiny_caller;tiny_leaf"),
    "vdso": ("plain vdso", f"{TO_MAIN};vdso;clock_gettime;__kernel_clock_gettime"),
    "signal": ("signed signalled", f"{TO_MAIN};signalled;raise;[^;]+;__kernel_rt_sigreturn;handler;{CHAIN}"),
    "thread": ("plain threaded", f"{TO_THREAD};in_thread;{CHAIN}"),
    "coroutine": ("plain switched", f"coroutine;{CHAIN}"),
    "vfork": ("plain vforking", f"{TO_MAIN};vforking;vfork"),
    "realigned": ("plain realigned", f"{TO_MAIN};realigned;{CHAIN}"),
    "realigned-bare": ("bare realigned", f"{TO_MAIN};realigned;{CHAIN}"),
    "records": ("framed large_frame untouched", f"{TO_MAIN};large_frame;{CHAIN}"),
    "musl-sort": ("musl sort", rf"{MUSL_MAIN};sort;qsort\w*{ANY};compare"),
    "musl-signal": ("musl signalled", f"{MUSL_MAIN};signalled;raise;[^;]+;__restore(_rt)?;handler;{CHAIN}"),
    "musl-thread": ("musl threaded", f"[^[;]+;start;in_thread;{CHAIN}"),
    "plt": ("plt", f"{TO_MAIN};caller;empty@plt"),
    "plt-bti": ("plt-bti", f"{TO_MAIN};caller;empty@plt"),
    "plt-llvm": ("plt-llvm", f"{TO_MAIN};caller;empty@plt"),
    "asm-data": ("asm in_file data", f"{TO_MAIN};in_file;middle;asm_data"),
    "asm-scratch": ("asm in_file scratch", f"{TO_MAIN};in_file;middle;asm_scratch"),
    "asm-aligned": ("asm in_file aligned", f"{TO_MAIN};in_file;middle;asm_aligned;{CALLED}"),
    "jit-leaf": ("asm generated plain", f"{TO_MAIN};generated;middle;{COPY}"),
    "jit-trampoline": ("asm generated trampoline", f"{TO_MAIN};generated;middle;{COPY};{CALLED}"),
    "jit-record": ("asm-framed generated opaque", f"{TO_MAIN};generated;middle;{COPY};{CALLED}"),
    "go": ("go chain", rf"{GOROUTINE};main\.repeat;main\.outer;main\.inner"),
}

COMMANDS = {
    "signs": "asm-framed signs",
    **{name: command for name, (command, _) in CASES.items()},
    "jit-opaque": "asm generated opaque",
    "spawning": "asm spawning",
    "lazy": "plt",
    "deep": "plain deep 500",
    "go-deep": "go deep",
    "go-allocate": "go allocate",
    "python": "python3.11 -S /threads.py 2.5",
}

# The loader then resolves a function anew for every call.
ENVIRONMENTS = {"lazy": "LD_BIND_NOT=1"}


def build_workloads(folder):
    common = ["-O2", "-D_GNU_SOURCE", f"-L{folder}"]
    for name, (source, *flags) in PROGRAMS.items():
        cross_compile(*common, "-o", folder / name, WORKLOADS / source, *flags)

    cross_compile(*common, "-o", folder / "waits", WORKLOADS / "waits.c")

    musl, musl_headers = sysroot() / "usr/lib/aarch64-linux-musl", sysroot() / "usr/include/aarch64-linux-musl"
    with_musl = ["-nostdinc", f"-I{musl_headers}", "-static", "-nostdlib", musl / "crt1.o", musl / "libc.a", "-lgcc"]
    cross_compile(*common, "-o", folder / "musl", WORKLOADS / "shapes.c", *with_musl, musl / "libc.a")

    slot = [
        WORKLOADS / "thread-slot.c",
        *(TOP / f"daemon/runtime/{name}.c" for name in ("thread-slot", "recipe-builder")),
    ]
    # musl brings none of the kernel's headers.
    headers = [f"-I{TOP}", "-idirafter=/usr/include", "-idirafter=/usr/include/aarch64-linux-gnu"]
    cross_compile(*common, *headers, "-o", folder / "slot", *slot)
    cross_compile(*common, *headers, "-o", folder / "musl-slot", *slot, *with_musl, musl / "libc.a")

    clang = ["clang", "--target=aarch64-linux-gnu", f"--sysroot={sysroot()}", "-fuse-ld=lld", "-Dnoipa=noinline"]
    run(*clang, *common, OMIT, SIGN, "-o", folder / "plt-llvm", WORKLOADS / "plt.c", "-lempty")

    # Go has to compile its runtime first, which is cheaper on one thread, with few collections and no DWARF.
    go = ["go", "build", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-ldflags=-s -w"]
    settings = dict(CGO_ENABLED="0", GOARCH="arm64", GOCACHE=str(BUILD / "go-cache"), GOGC="800", GOMAXPROCS="1")
    run(*go, "-o", folder / "go", cwd=WORKLOADS / "go", env={**os.environ, **settings})


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root, work = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("work")
    for folder in "bin", "named":
        (root / folder).mkdir()
    for program in cross_build("daemon/profd", "client/profctl"):
        shutil.copy(program, root / "bin")
    build_workloads(root / "bin")
    shutil.copy(sysroot() / "usr/bin/python3.11", root / "bin")
    shutil.copytree(sysroot() / "usr/lib/python3.11", root / "usr/lib/python3.11", symlinks=True)
    shutil.copy(WORKLOADS / "threads.py", root)
    with (root / "commands").open("w") as script:
        print("export LD_LIBRARY_PATH=/bin", file=script)
        for name, command in COMMANDS.items():
            program, *arguments = command.split()
            (root / "named" / name).symlink_to(f"/bin/{program}")
            print(ENVIRONMENTS.get(name, ""), f"/named/{name}", *arguments, file=script)
    shutil.copy(TOP / "tests/vm/arm64.sh", root / "run.sh")
    return run_job(root, work)


@pytest.fixture(scope="module")
def cycles(out):
    return Profile(out["cycles.folded"])


def test_the_emulated_cpu_signs_return_addresses(out):
    assert "signed" in out["workloads.log"].split()


@pytest.mark.parametrize("name", CASES)
def test_the_stack_is_whole(cycles, name):
    stack = CASES[name][1]
    profile = cycles.having(f"^{name};")
    # The loader opens files too.
    after_loading = profile.lacking(f"^{name};ld-linux")
    # A return from the signal with which Go preempts leads into a frame that is not built yet. That stack is marked.
    after_loading = after_loading.lacking(rf"^go{TRUNCATED};.*asyncPreempt;.*sys_rt_sigreturn")
    after_loading.having(f";{stack.rsplit(';', 1)[1]}(;|$)").assert_all(f"^{name};{stack}(;|$)", 10)
    assert profile.share(TRUNCATED) < 0.05, profile.having(TRUNCATED)


@pytest.mark.parametrize("name", ["leaf", "leaf-signed", "leaf-debug", "leaf-bare"])
def test_prologues_and_epilogues_keep_their_caller(cycles, name):
    profile = cycles.having(f"^{name};.*tiny_caller{IN_KERNEL}$")
    profile.assert_all(f"^{name};{TO_MAIN};tiny;tiny_caller{IN_KERNEL}$", 10)


def test_a_new_thread_does_not_get_its_parents_callers(cycles):
    profile = cycles.having("^spawning;")
    profile.having("ret_from_fork").assert_all(f"^spawning;{LIBC};ret_from_fork", 3)
    profile.having("sys_clone").assert_all(f"^spawning;{TO_MAIN};spawning;pthread_create;", 10)


def test_the_loaders_resolver_has_its_true_callers(cycles):
    profile = cycles.having("^lazy;")
    profile.having(";caller;ld-linux").assert_all(f"^lazy;{TO_MAIN};caller;ld-linux", 100)
    assert profile.share(f"^lazy;{TO_MAIN};caller") > 0.9 and profile.share(TRUNCATED) < 0.01


def test_mapping_symbols_are_not_names(cycles):
    assert cycles.count("^asm-data;.*;asm_data") > 0 and cycles.count(r";\$[xd]") == 0


def test_a_caller_without_a_record_above_a_frame_of_unknown_size_is_a_marked_stop(cycles):
    cycles.having("^jit-opaque;.*called_inner").assert_all(f"^jit-opaque{TRUNCATED};middle;{COPY};{CALLED}", 50)


def test_a_stack_deeper_than_the_copy_is_a_marked_stop(cycles):
    cycles.having("^deep;.*inner").assert_all(f"^deep{TRUNCATED}(;recurse){{100,}};{CHAIN}", 50)


def test_a_goroutine_deeper_than_the_copy_is_a_marked_stop_in_go_before_1_21(cycles):
    callers = rf"{TRUNCATED}(;main\.recurse)+"
    cycles.having("^go-deep;.*inner").assert_all(rf"^go-deep{callers};main\.repeat;main\.outer;main\.inner", 50)


def test_go_has_its_true_callers_or_a_marked_stop_where_it_switches_stacks(cycles):
    profile = cycles.having("^go-allocate;")
    allocator = rf"{GOROUTINE};main\.repeat;main\.allocate;runtime\.makeslice;runtime\.mallocgc"
    profile.having(r"makeslice;runtime\.mallocgc").having(r"main\.allocate").assert_all(f"^go-allocate;{allocator}", 20)
    switched = profile.having(r"runtime\.systemstack;runtime\.gcAssistAlloc")
    switched.assert_all(rf"^go-allocate({TRUNCATED}|;{GOROUTINE}{ANY};runtime\.gcAssistAlloc);runtime\.systemstack", 5)


def test_python_has_its_own_functions_in_each_thread(cycles):
    profile = cycles.having(r"^python;.*;spin_\[j\]")
    calls = r"repeat_\[j\];Cart\.total_\[j\];spin_\[j\]"
    profile.having("_bootstrap").assert_all(rf"^python;{TO_THREAD};.*;Thread\.run_\[j\];{calls}", 100)
    profile.lacking("_bootstrap").assert_all(rf"^python;_start;.*;<module>_\[j\];{calls}", 100)


def test_the_place_of_a_threads_state_is_found_with_each_c_library(out):
    assert out["slots"] == "its own\n" * 4


def test_nearly_all_other_stacks_are_whole(out, cycles):
    assert cycles.lacking("^(jit-opaque|go-allocate|deep|go-deep);").share(TRUNCATED) < 0.005
    status = json.loads(out["status.json"])
    # While Python has the copier attached, a sample that the kernel skips counts as lost too.
    skipped = status["copier"]["samples_dropped"]
    assert (status["samples_lost"] - skipped, status["records_lost"], status["records_malformed"]) == (0, 0, 0)
    assert skipped < 0.005 * status["samples"]


def test_a_group_counts_instructions_on_the_stacks_of_its_leader(out, cycles):
    events = json.loads(out["status.json"])["events"]
    assert [(event["name"], event["leader"]) for event in events] == [("cycles", None), ("instructions", "cycles")]
    instructions = Profile(out["instructions.folded"])
    for frames in "tiny", "tiny;tiny_caller", "tiny;tiny_caller;tiny_leaf":
        stack = f"^leaf;{TO_MAIN};{frames}$"
        assert instructions.count(stack) > 0
        assert instructions.share(stack) == pytest.approx(cycles.having("^leaf;").share(stack), abs=0.03)
    # QEMU is told to take eight cycles for every instruction.
    n_cycles, n_instructions = (json.loads(out[f"{event['name']}.json"])["weight"] for event in events)
    assert n_cycles / n_instructions == pytest.approx(8, rel=0.02)


def test_waits_have_whole_stacks_and_the_reasons_that_their_threads_are_named_after(out):
    threads = json.loads(out["waits.json"])["threads"]
    named = {thread["thread"]: thread["wait"] for thread in threads if "-" in thread["thread"]}
    assert len(named) == 16 and all(name.startswith(reason) for name, reason in named.items()), named
    profile = Profile(out["waits.folded"])
    profile.having("^waits").assert_all(r"^waits;[^[].*_\[k\];\[wait: \w+\]$", 18)
    profile.having("^python").assert_all(r";<module>_\[j\];charge_\[j\];.*\[wait: lock\]$")


def test_the_symbol_workers_have_their_seccomp_filter(out):
    assert set(re.findall(r"Name:\tprofd-symbols\nSeccomp:\t(\d)", out["confinement"])) == {"2"}
