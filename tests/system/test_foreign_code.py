"""Stacks through code that no compiler has described: numerical kernels, other JITs, fibers and exceptions."""

import contextlib
import pathlib
import time

import dotnet
import pytest
from rig import IN_KERNEL, TO_MAIN, TRUNCATED, run, wait_until

pytestmark = pytest.mark.usefixtures("x86_64")

GENERATED = r"\[jit\]\+0x\w+_\[j\]"


@pytest.fixture
def settled_profile(cgroup, profd, build):
    """Both libraries have frames with untouched pages, so this leaves out the samples from before the copier."""

    def profile_of(scenario, leaf, *environment):
        program = build("libraries.c", "libraries", "-lopenblas", "-lpcre2-8")
        process = cgroup.start("env", "OPENBLAS_NUM_THREADS=1", *environment, program, scenario)
        process.reached()

        def repeat(ms):
            process.stdin.write(b"%d\n" % ms)
            process.reached()
            return profd.profile().having(leaf).lacking(TRUNCATED).total

        wait_until(lambda: repeat(100), "a whole stack")
        second = int(time.time()) + 1
        time.sleep(second + 0.05 - time.time())
        repeat(400)
        return profd.profile("--since", f"@{second}").having(leaf)

    return profile_of


def test_a_blas_kernel_that_realigns_its_stack_has_its_callers(settled_profile):
    if " avx2 " not in pathlib.Path("/proc/cpuinfo").read_text():
        pytest.skip("needs AVX2")
    profile = settled_profile("multiply", ";dgemm_kernel", "OPENBLAS_CORETYPE=Haswell")
    profile.assert_all(rf"^libraries;{TO_MAIN};multiply;cblas_dgemm;dgemm_nt;dgemm_kernel_HASWELL{IN_KERNEL}$", 150)


def test_a_regular_expression_has_its_callers(settled_profile):
    profile = settled_profile("match", GENERATED)
    whole = (
        rf"^libraries;{TO_MAIN};match;pcre2_match_8;pcre2_jit_match_8(;libpcre2[^;]+)?(;{GENERATED}){{1,2}}{IN_KERNEL}$"
    )
    profile.unmarked(0.01).assert_all(whole, 200)


def test_luajits_traces_have_their_callers(cgroup, profd):
    script = "local sum = 0 while os.clock() < 0.5 do for i = 1, 1e6 do sum = (sum * 3 + i) % 1009 end end"
    cgroup.run("luajit", "-e", script)
    profd.profile().having(GENERATED).assert_all(rf"^luajit;{TO_MAIN};lua_cpcall;.*;lua_pcall;{GENERATED}", 200)


@pytest.fixture
def fibers(build):
    return build("fibers.cc", "fibers", "-lboost_context")


@pytest.mark.parametrize("kind, root", [("boost", r"make_fcontext;[^;]*fiber_entry.*"), ("bare", "bare_entry")])
def test_a_fibers_entry_is_a_root(cgroup, profd, fibers, kind, root):
    cgroup.run(fibers, kind)
    profd.profile().having(";in_fiber").assert_all(rf"^fibers;{root};in_fiber", 150)


def test_no_sample_shows_a_call_that_an_exception_only_seems_to_make(cgroup, profd, fibers):
    cgroup.run(fibers, "throw")
    profile = profd.profile().having(";_Unwind_(Resume|RaiseException)(;|$)")
    passer, thrower = (rf"{name}(\.cold| \[clone \.cold\])?" for name in ("passer", "thrower"))
    raising, resuming = rf";{thrower};__cxa_throw;_Unwind_RaiseException", rf"(;{thrower})?;_Unwind_Resume"
    true_calls = rf";{TO_MAIN};catcher;{passer}({raising}|{resuming})"
    profile.assert_all(rf"^fibers({true_calls}|{TRUNCATED};_Unwind_(Resume|RaiseException))(;|$)", 1000)
    assert profile.share(TRUNCATED) < 0.15


@pytest.mark.parametrize("started", ["before", "after"])
@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("how", [("whole", "mmap"), ("part", "mmap"), ("part", "mremap")], ids="-".join)
def test_text_that_is_moved_to_anonymous_memory_keeps_its_names(cgroup, start_profd, build, how, linker, started):
    mover = build("moved-text.c", "libmover.so", "-DMOVER")
    program = build("moved-text.c", "moved", f"-fuse-ld={linker}", "-fno-toplevel-reorder", mover)
    profd = start_profd() if started == "before" else None
    process = cgroup.start(program, *how)
    process.reached()
    profd = profd or start_profd()
    process.go_on()
    process.finish()
    assert profd.profile().count(rf"^moved;{TO_MAIN};moved_outer;moved_inner") > 170


def test_generated_code_in_the_place_of_a_small_library_does_not_get_its_names(cgroup, profd, build, chain):
    cgroup.run(build("after-plugin.c", "after-plugin"), chain("plugin.so"))
    profile = profd.profile()
    assert profile.count(r"\[jit\]") > 150 and profile.count(";enter(;|$)") == 0, profile


@pytest.fixture
def run_dotnet(cgroup, scratch):
    if not dotnet.ROOT.exists():
        pytest.skip("needs .NET 10, which ./dev fetches where micromamba is installed")
    command = dotnet.compile_phases(scratch)

    def run_with(change):
        process = cgroup.start("env", "DOTNET_TieredCompilation=0", *change(command), 1)
        for path in dotnet.files_of(process.pid):
            cleanup.callback(run, "rm", "-f", path)
        return process.finish()

    with contextlib.ExitStack() as cleanup:
        yield run_with


def test_dotnet_is_whole_and_named_in_precompiled_code_too(profd, run_dotnet):
    run_dotnet(dotnet.with_names)
    profile = profd.profile()
    to_main = r"^dotnet;[^[].*;[^;]*Phases::Main[^;]*"
    profile.having("Phases::Inner").assert_all(rf"{to_main};[^;]*Phases::Outer[^;]*;[^;]*Phases::Inner", 200)
    formatting = profile.having("Phases::Format")
    formatting.unmarked(0.01).assert_all(rf"{to_main};[^;]*Phases::Format", 200)
    assert formatting.share(r"System\.Number::[^;]*PreJIT") > 0.5, formatting
    assert formatting.share(rf";{GENERATED};") < 0.02, formatting.having(GENERATED)


def test_dotnet_without_a_map_is_whole_and_explain_gives_the_variable(profd, run_dotnet):
    process = run_dotnet(list)
    assert profd.profile().having(GENERATED).share(TRUNCATED) < 0.01
    assert "DOTNET_PerfMapEnabled=1" in profd.ask("explain", "--pid", process.pid).stdout
