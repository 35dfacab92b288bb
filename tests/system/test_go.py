"""Go programs, which have tables of their own and switch stacks."""

import functools
import os

import pytest
from rig import BUILD, IN_KERNEL, TOP, TRUNCATED, counting_samples, run, wait_until

TO_REPEAT = r"^app;runtime\.goexit;main\.main\.func1;[^;]+(;main\.repeat(_\[i\])?)?"


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    @functools.cache
    def build(*flags, **settings):
        output = tmp_path_factory.mktemp("go") / "app"
        environment = {**os.environ, "CGO_ENABLED": "0", "GOCACHE": str(BUILD / "go-cache"), **settings}
        run("go", "build", "-buildvcs=false", "-o", output, *flags, cwd=TOP / "tests/workloads/go", env=environment)
        return output

    return build


@pytest.mark.parametrize(
    "flags, settings",
    [
        (["-ldflags=-s -w"], {}),
        (["-ldflags=-s -w", "-buildmode=pie"], {}),
        (["-ldflags=-s -w -linkmode=external"], {"CGO_ENABLED": "1"}),
        (["-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld", "-buildmode=pie"], {"CGO_ENABLED": "1"}),
        (["-ldflags=-s -w"], {"GOARCH": "386"}),
        ([], {}),
    ],
    ids=["plain", "pie", "external", "lld-pie", "32-bit", "unstripped"],
)
def test_go_has_names_and_whole_stacks(cgroup, profd, go, flags, settings):
    cgroup.run(go(*flags, **settings), "chain")
    profile = profd.profile().having(rf"main\.inner{IN_KERNEL}$")
    profile.assert_all(rf"{TO_REPEAT};main\.outer;main\.inner", 400)


def test_the_allocator_keeps_its_callers_across_the_switch_of_stacks(cgroup, profd, go):
    cgroup.run(go("-ldflags=-s -w"), "allocate")
    profile = profd.profile("--comm", "app")
    switched = profile.having(r"runtime\.systemstack;runtime\.\(\*mheap\)\.alloc")
    assert switched.count(TRUNCATED) == 0
    # The runtime's own goroutines allocate too.
    ours = switched.having(r"main\.repeat|main\.allocate")
    ours.assert_all(rf"{TO_REPEAT};main\.allocate;runtime\.makeslice;runtime\.mallocgc;", 5)
    assert ours.total > 0.8 * switched.lacking("runtime.(rt0_go|mstart|main);").total
    assert profile.having(r"main\.allocate").count(TRUNCATED) == 0
    assert profile.share(TRUNCATED) < 0.01


def test_a_deep_goroutine_is_followed_along_the_kernels_chain(cgroup, profd, go):
    cgroup.run(go("-ldflags=-s -w"), "deep")
    whole = r"^app;runtime\.goexit;main\.main\.func1;[^;]+(;main\.recurse){50};(main\.repeat;)?main\.outer;main\.inner$"
    profd.profile().having(r"main\.inner$").assert_all(whole, 400)


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_c_code_has_its_go_callers_or_a_marked_stop_without_bpf(cgroup, profd_without_bpf, go, flag):
    profd = profd_without_bpf
    cgroup.run(go(CGO_ENABLED="1", CGO_CFLAGS=f"-O2 {flag}"), "cgo")
    profile = profd.profile().having("c_inner")
    through = rf"{TO_REPEAT};main\.callC;main\._Cfunc_c_outer;(\[unknown\]|runtime\.cgocall)"
    callers = through if flag == "-fno-omit-frame-pointer" else rf"({through}|^app{TRUNCATED})"
    profile.assert_all(rf"{callers};runtime\.asmcgocall;([^;]+;)*c_outer;c_inner", 400)


def test_c_code_has_all_its_go_callers_after_the_first_samples(cgroup, start_profd, go):
    profd, program = start_profd("--frequency", 199), go(CGO_ENABLED="1")
    # The copier is then attached already, however long that takes.
    wait_until(lambda: cgroup.run(program, "cgo") and profd.status()["copier"]["is_attached"], "the copier")
    profile = profd.profile("--pid", cgroup.run(program, "cgo").pid).having("c_inner")
    through = rf"{TO_REPEAT};main\.callC;main\._Cfunc_c_outer;runtime\.cgocall"
    at_first = rf"^app{TRUNCATED}|;main\._Cfunc_c_outer;\[unknown\]"
    profile.assert_all(rf"({through}|{at_first});runtime\.asmcgocall;([^;]+;)*c_outer;c_inner", 50)
    with counting_samples():
        assert profile.count(through) > 20, profile


FROM_C = r"c_calls_back;c_middle;calledBack;crosscall2"
CALLBACK = r"runtime\.cgocallback;(runtime\.cgocallbackg1?;)+_cgoexp_\w+;main\.calledBack(_\[i\])?"
CALL_OUT = r"main\.callOut;main\._Cfunc_c_calls_back;runtime\.cgocall"
IN_CALLBACK = r"main\.secondCallback;main\.repeat(_\[i\])?;[^;]+"


def through_callbacks(c_frames):
    one = rf"{CALL_OUT};{c_frames};{CALLBACK}"
    return rf"^app;runtime\.goexit;main\.main\.func1;[^;]+;{one};main\.firstCallback;{one};{IN_CALLBACK}"


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_callbacks_from_c_have_all_their_callers_after_the_first_samples(cgroup, start_profd, go, flag):
    profd, program = start_profd("--frequency", 199), go(CGO_ENABLED="1", CGO_CFLAGS=f"-O2 {flag}")
    wholes = {
        "callback": through_callbacks(rf"runtime\.asmcgocall;{FROM_C}"),
        "c-thread": rf"^app;[^;]+;start_thread;c_thread;{FROM_C};{CALLBACK};{IN_CALLBACK}",
    }
    leaves = (
        r"main\.outer;main\.inner",
        r"main\.callC;main\._Cfunc_c_outer;runtime\.cgocall;runtime\.asmcgocall;c_outer",
    )
    wait_until(lambda: cgroup.run(program, "callback") and profd.status()["copier"]["is_attached"], "the copier")
    for scenario, whole in wholes.items():
        profile = profd.profile("--pid", cgroup.run(program, scenario).pid).having(r"(;main\.|;c_)inner$")
        profile.assert_all(rf"{whole};({'|'.join(leaves)})|{TRUNCATED}|;\[unknown\];", 50)
        with counting_samples():
            assert all(profile.count(f"{whole};{leaf}") > 5 for leaf in leaves), profile


def test_a_callback_has_its_go_callers_without_bpf(cgroup, profd_without_bpf, go):
    cgroup.run(go(CGO_ENABLED="1", CGO_CFLAGS="-O2 -fno-omit-frame-pointer"), "callback")
    profile = profd_without_bpf.profile().having(r"main\.inner$")
    profile.assert_all(through_callbacks(r"\[unknown\]") + r";main\.outer;main\.inner$", 100)
