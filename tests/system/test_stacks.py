"""Whole stacks and true names, from real compilers' and linkers' output."""

import re
import subprocess

import pytest
from rig import TO_MAIN, TRUNCATED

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
    opening.assert_all(rf"^shapes;{TO_MAIN};open_close;open(64)?;entry_SYSCALL\w+_\[k\](;[^;]+_\[k\])+$", 30)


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


def test_a_32_bit_process_never_gets_the_64_bit_vdso(cgroup, profd, build):
    cgroup.run(build("shapes.c", "shapes", "-m32"), "vdso")
    profile = profd.profile("--comm", "shapes")
    whole_or_marked = rf"^shapes(;{TO_MAIN};vdso;[^;]*clock_gettime|{TRUNCATED});"
    profile.having(r"\[vdso\]|__vdso|__kernel_vsyscall").lacking("ld-linux").assert_all(whole_or_marked, 100)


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
    reaches_main = r"^openssl;(\[inferred\];)?[^;]+;__libc_start_main"
    profile.lacking(TRUNCATED).lacking("^openssl;(ld-linux|_start;_dl)").assert_all(reaches_main, 300)
    profile.having(r"\[inferred\]").assert_all(r";SHA512_(Update|Final);[^;]+(;[^;]+_\[k\])*$", 0)
    assert profile.share(TRUNCATED) < 0.01, profile.having(TRUNCATED)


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


def test_a_stack_deeper_than_the_copy_is_marked_and_counted(cgroup, start_profd, shapes):
    profd = start_profd("--stack-size", "8K")
    shallow = cgroup.run(shapes, "deep", 20)
    profd.profile("--pid", shallow.pid).having("shapes_inner").assert_all(rf"{TO_MAIN};deep(;recurse){{20}};shapes_o")

    deep = cgroup.run(shapes, "deep", 200)
    profile = profd.profile("--pid", deep.pid).having("shapes_inner")
    assert profile.count(TRUNCATED) == profile.count(rf"^shapes{TRUNCATED}(;recurse)+;shapes_outer") > 200
    assert profd.status()["samples_truncated"] == profd.profile().count(TRUNCATED)
