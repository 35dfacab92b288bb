"""Whole stacks and true names, from real compilers' and linkers' output."""

import json
import re
import subprocess

import pytest
from rig import IN_KERNEL, LIBC, TO_MAIN, TOP, TRUNCATED, run

FRAME_POINTERS = pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
LIBC_FRAMES = r"(?:[^;]+;)*"


@FRAME_POINTERS
def test_a_comparator_has_libc_and_then_its_true_callers(cgroup, profd, build, flag):
    cgroup.run(build("shapes.c", "shapes", flag), "sort")
    profd.profile().having(";compare").assert_all(rf"^shapes;{TO_MAIN};sort;qsort\w*;{LIBC_FRAMES}compare", 200)


@FRAME_POINTERS
def test_a_system_call_has_kernel_and_user_frames_in_one_stack(cgroup, profd, build, flag):
    cgroup.run(build("shapes.c", "shapes", flag), "open_close")
    opening = profd.profile("--comm", "shapes").having(r";do_sys_openat2_\[k\]").lacking(";ld-linux")
    in_libc = r"open(64)?(;\w*syscall_cancel)*"
    opening.assert_all(rf"^shapes;{TO_MAIN};open_close;{in_libc};entry_SYSCALL\w+_\[k\](;[^;]+_\[k\])+$", 30)


@FRAME_POINTERS
def test_a_tiny_leaf_never_loses_its_caller(cgroup, profd, build, flag):
    cgroup.run(build("shapes.c", "shapes", flag), "tiny")
    profile = profd.profile().having(";tiny_")
    profile.assert_all(rf"^shapes;{TO_MAIN};tiny;tiny_caller(;tiny_leaf)?(;[^;]+_\[k\])*$", 200)
    assert profile.count("tiny_leaf") > 50


def test_python_reaches_its_entry_point(cgroup, profd):
    script = "import time\nwhile time.process_time() < 0.6: sorted(str(i) for i in range(9999))"
    cgroup.run("/usr/bin/python3", "-c", script)
    profile = profd.profile("--comm", "python3")
    assert profile.share(r"^python3;_start;__libc_start_main.*;Py_RunMain;.*;_PyEval_EvalFrameDefault") > 0.9
    assert profile.share(TRUNCATED) < 0.01


@pytest.mark.parametrize("size", ["-DTINY", "-DPADDING"])
@pytest.mark.parametrize("kind", ["pie", "no-pie", "shared"])
@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_every_linker_layout_gives_the_same_stack(cgroup, profd, chain, lives, linker, kind, size):
    if kind == "shared":
        cgroup.run(lives, "take_turns", 1, 150, chain("laid.so", f"-fuse-ld={linker}", size))
        callers = "take_turns;even_turn;enter;"
    else:
        cgroup.run(chain("laid", f"-fuse-ld={linker}", f"-{kind}", size), 150)
        callers = ""
    profd.profile().having("laid_").assert_all(rf"^\w+;{TO_MAIN};{callers}laid_outer;laid_inner(;|$)", 100)


def test_the_vdso_is_unwound(cgroup, profd, shapes):
    cgroup.run(shapes, "vdso")
    in_vdso = profd.profile().having(r";(\[vdso\]\+0x|__vdso_|clock_gettime;clock_gettime)")
    in_vdso.assert_all(rf"^shapes;{TO_MAIN};vdso;clock_gettime;", 100)
    assert re.search(r"%  \[vdso\] ", profd.ask("top", "--by", "image").stdout)


def test_a_32_bit_process_is_unwound_through_its_own_vdso(cgroup, profd, build):
    cgroup.run(build("shapes.c", "shapes", "-m32"), "vdso")
    profile = profd.profile("--comm", "shapes").having(r"\[vdso\]|__vdso|__kernel_vsyscall").lacking("ld-linux")
    assert profile.count(rf"^shapes;{TO_MAIN};vdso;[^;]*clock_gettime") > max(100, 0.95 * profile.total)


def test_a_signal_frame_is_crossed(cgroup, profd, shapes):
    cgroup.run(shapes, "signalled")
    through_signal = rf"^shapes;{TO_MAIN};signalled;raise;{LIBC_FRAMES}handler;shapes_outer;shapes_inner"
    profd.profile().having("shapes_inner").assert_all(through_signal, 200)


def test_a_realigned_frame_is_crossed(cgroup, profd, shapes):
    cgroup.run(shapes, "realigned")
    profd.profile().having("shapes_inner").assert_all(rf"^shapes;{TO_MAIN};realigned;shapes_outer;shapes_inner", 200)


def test_vfork_keeps_its_return_address_in_a_register(cgroup, profd, build):
    parent = cgroup.run(build("shapes.c", "shapes", "-fno-omit-frame-pointer"), "vforking")
    profd.profile("--pid", parent.pid).having(r";_*vfork;").assert_all(rf"^shapes;{TO_MAIN};vforking;_*vfork;", 50)


@pytest.mark.parametrize("algorithm", ["sha512", "rsa2048"])
def test_openssl_assembly_reaches_main(cgroup, profd, algorithm):
    sizes = ["-bytes", 16384] if algorithm == "sha512" else []
    cgroup.run("openssl", "speed", "-seconds", 1, *sizes, algorithm, stderr=subprocess.DEVNULL)
    profile = profd.profile("--comm", "openssl").having("libcrypto")
    reaches_main = r"^openssl;[^;]+;__libc_start_main"
    assert profile.share(TRUNCATED) < 0.01, profile.having(TRUNCATED)
    profile.lacking(TRUNCATED).lacking("^openssl;(ld-linux|_start;_dl)").assert_all(reaches_main, 300)
    if algorithm == "sha512":
        assert profile.share(rf";SHA512_(Update|Final);[^;]+{IN_KERNEL}$") > 0.9, profile


@pytest.mark.parametrize("ibt", [False, True], ids=["plain", "ibt"])
@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_plt_stub_is_named_and_has_its_true_caller(cgroup, profd, build, linker, binding, ibt):
    library = build("plt.c", "libempty.so", "-DLIBRARY")
    flags = ["-fcf-protection", "-Wl,-z,ibtplt" if linker == "bfd" else "-Wl,-z,force-ibt"] if ibt else []
    cgroup.run(build("plt.c", "plt", f"-fuse-ld={linker}", f"-Wl,-z,{binding}", *flags, library))
    profile = profd.profile("--comm", "plt")
    profile.having("empty@plt").assert_all(rf"^plt;{TO_MAIN};caller;empty@plt(;[^;]+_\[k\])*$", 3)
    assert profile.count(r";plt\+0x") <= 2


def test_cpp_names_are_demangled(cgroup, profd, build):
    cgroup.run(build("mangled.cc", "mangled"))
    profd.profile().having("draw").assert_all(rf"^mangled;{TO_MAIN};space::Widget<long>::draw(;|$)", 200)


def test_stripped_code_is_one_row_at_its_functions_start(cgroup, profd, chain):
    cgroup.run(chain("bare", "-s"), 300)
    stack, count = profd.profile("--comm", "bare").lines.most_common(1)[0]
    assert re.fullmatch(r"bare;bare\+0x\w+;__libc_start_main\w*;[^;]+(;bare\+0x\w+){3}", stack) and count > 250


@pytest.mark.parametrize("flags", [["-fomit-frame-pointer"], ["-fno-omit-frame-pointer"], ["-DFAR"]], ids=str)
@pytest.mark.parametrize("leaf", ["plain", "pushing", "framed", "moved", "spilled", "tabled", "helped", "opaque"])
def test_assembly_without_cfi_has_its_true_callers_or_a_marked_stop(cgroup, profd, build, flags, leaf):
    cgroup.run(build("bare.c", "bare", *flags), leaf)
    profile, whole = profd.profile().having(";leaf_"), rf"{TO_MAIN};{leaf};middle"
    callers = rf"({whole}|\[truncated\])" if leaf == "opaque" else whole
    helper = "(;leaf_plain)?" if leaf == "helped" else ""
    profile.assert_all(rf"^bare;{callers};leaf_{leaf}{helper}{IN_KERNEL}$", 150)


@pytest.mark.parametrize("flags", [[], ["-DFAR"]], ids=str)
@pytest.mark.parametrize("leaf", ["moved", "spilled", "tabled"])
def test_assembly_without_a_symbol_is_one_row_at_its_start(cgroup, profd, build, scratch, flags, leaf):
    program = build("bare.c", "bare", *flags)
    start = re.search(rf"0*(\w+) t leaf_{leaf}$", run("nm", program).stdout, re.M)[1]
    run("strip", "-o", scratch / "bare", program)
    cgroup.run(scratch / "bare", leaf)
    assert profd.profile().count(rf"^bare;[^[].*;bare\+0x{start}{IN_KERNEL}$") > 170


@FRAME_POINTERS
def test_a_large_program_without_cfi_is_unwound_wherever_its_code_lies(cgroup, profd, build, flag):
    flags = ["-DFAR", "-fno-asynchronous-unwind-tables", "-fno-toplevel-reorder", flag]
    cgroup.run(build("bare.c", "bare", *flags), "littered")
    profd.profile().having(";over_litter").assert_all(rf"^bare;{TO_MAIN};littered;over_litter", 150)


@pytest.mark.parametrize("flags", [[], ["-fno-omit-frame-pointer"], ["-s"]], ids=str)
def test_a_program_without_any_unwind_tables_is_unwound(cgroup, profd, chain, flags):
    cgroup.run(chain("alpha", "-fno-asynchronous-unwind-tables", *flags), 200)
    whole = (
        r"^alpha;[^;]+;__libc_start_main;[^;]+(;alpha\+0x\w+){3}$"
        if "-s" in flags
        else rf"{TO_MAIN};alpha_outer;alpha_inner"
    )
    assert profd.profile().count(whole) > 170


def test_32_bit_code_without_tables_is_followed_to_a_main_that_realigns_its_stack(cgroup, profd, chain):
    cgroup.run(chain("alpha", "-fno-asynchronous-unwind-tables", "-m32"), 200)
    assert profd.profile().count(rf"^alpha({TRUNCATED};main|;{TO_MAIN});alpha_outer;alpha_inner") > 170


@pytest.mark.parametrize("linking", [[], ["-static"]], ids=["shared", "static"])
@pytest.mark.parametrize(
    "scenario, stack",
    [
        ("sort", r"_start;[^;]+;main;sort;[^;]*qsort[^;]*(;[^;]+)+;compare"),
        ("signalled", r"_start;[^;]+;main;signalled;raise(;[^;]+)+;handler;shapes_outer;shapes_inner"),
        ("threaded", r"[^[;]+;[^;]+;in_thread;shapes_outer;shapes_inner"),
    ],
    ids=["sort", "signalled", "threaded"],
)
def test_musl_is_crossed_though_it_has_neither_cfi_nor_frame_pointers(cgroup, profd, scratch, linking, scenario, stack):
    run("musl-gcc", "-O2", "-D_GNU_SOURCE", *linking, "-o", scratch / "shapes", TOP / "tests/workloads/shapes.c")
    cgroup.run(scratch / "shapes", scenario)
    profd.profile().having(";(compare|shapes_inner)").assert_all(rf"^shapes;{stack}", 200)


@FRAME_POINTERS
@pytest.mark.parametrize("depth", [50, 200])
def test_a_deep_stack_within_the_copy_reaches_its_root(cgroup, profd, build, flag, depth):
    cgroup.run(build("shapes.c", "shapes", flag), "deep", depth)
    profile = profd.profile().having("shapes_inner")
    profile.lacking(TRUNCATED).assert_all(rf"^shapes;{TO_MAIN};deep(;recurse){{{depth}}};shapes_outer", 200)


@FRAME_POINTERS
def test_a_stack_deeper_than_the_copy_is_cut_marked_and_counted(cgroup, profd_without_bpf, build, flag):
    profd = profd_without_bpf
    cgroup.run(build("shapes.c", "shapes", flag), "deep", 2000)
    profile, status = profd.profile(), profd.status()
    profile.having("shapes_inner").assert_all(rf"^shapes{TRUNCATED}(;recurse){{200,}};shapes_outer", 200)
    assert status["samples_truncated"] == json.loads(profd.ask("dump", "--format", "json").stdout)["samples_truncated"]
    assert status["samples_truncated"] > 200 and status["samples_inferred"] == 0


@FRAME_POINTERS
@pytest.mark.parametrize("kind", ["touched", "untouched", "leaf"])
def test_a_frame_larger_than_the_copy_has_the_callers_that_the_kernels_chain_proves(
    cgroup, profd_without_bpf, build, flag, kind
):
    profd = profd_without_bpf
    cgroup.run(build("shapes.c", "shapes", flag), "large_frame", kind)
    profile = profd.profile().having(";large_frame$" if kind == "leaf" else ";large_frame;shapes_outer;shapes_inner$")
    callers = f";{LIBC};main" if flag == "-fno-omit-frame-pointer" else ""
    profile.assert_all(rf"^shapes{TRUNCATED}{callers};large_frame", 200)


@pytest.mark.parametrize("turn_ms", [1, 45, 50])
def test_a_deep_stack_under_two_callers_in_turn_never_has_the_wrong_one(cgroup, start_profd, shapes, turn_ms):
    profd = start_profd("--frequency", 199)
    cgroup.run(shapes, "taking_turns", turn_ms)
    profile = profd.profile().having(r";shared;\w+_outer")
    whole = rf"{TO_MAIN};taking_turns;(left|right)_top(;shared){{400}};\1_outer"
    profile.assert_all(rf"^shapes(?:;{whole}|{TRUNCATED}(;shared)+;(left|right)_outer)", 150)
    assert profile.share(TRUNCATED) < 0.6


def test_a_coroutine_has_a_root_of_its_own(cgroup, profd, shapes):
    cgroup.run(shapes, "switched")
    profd.profile().having("shapes_inner").assert_all(r"^shapes;coroutine;shapes_outer;shapes_inner", 200)
