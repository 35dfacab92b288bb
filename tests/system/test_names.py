"""Names that are hard to demangle, or that could break the folded format."""

import re
import shutil

import pytest
from rig import TO_MAIN, TOP, counting_samples, run
from runtimes import line_of


def is_frame(name):
    return rf";{re.escape(name)}(;|$)"


@pytest.mark.parametrize("lto", ["off", "fat"])
@pytest.mark.parametrize("mangling", ["legacy", "v0"])
def test_rust_names_are_demangled_without_hashes(cgroup, profd, scratch, mangling, lto):
    # Legacy is the default, and only a nightly compiler lets it be named.
    flags = ["-Csymbol-mangling-version=v0"] if mangling == "v0" else []
    flags += ["-O", f"-Clto={lto}", "-Cpanic=abort", "-Cforce-unwind-tables"]
    run("/usr/bin/rustc", *flags, "--out-dir", scratch, TOP / "tests/workloads/names.rs")
    cgroup.run(scratch / "names")
    profile = profd.profile("--comm", "names")

    generic, closure = {
        "legacy": ("names::Wrapper<T>::generic", "names::with_closure::{{closure}}"),
        "v0": (
            "<names::Wrapper<names::Wrapper<core::option::Option<u32>>>>::generic",
            "names::with_closure::{closure#0}",
        ),
    }[mangling]
    from_main = rf"^names;{TO_MAIN}"
    assert profile.count(from_main + is_frame(generic)) > 30
    assert profile.count(from_main + is_frame("<[u8: 4] as names::Busy>::on_array")) > 30
    assert profile.count(from_main + "(;names::with_closure)?" + is_frame(closure)) > 30
    assert profile.count(from_main + r";names(::a_module_\w+_kibibytes){50}::lengthy(;|$)") > 30
    assert profile.count(r";_ZN|;_R[A-Z]|\bh[0-9a-f]{16}|\[[0-9a-f]{8,}\]|\$LT\$|\.llvm\.") == 0


def test_cpp_lambdas_clones_and_long_templates_are_demangled(cgroup, profd, build):
    program = build("cpp-names.cc", "cpp")
    assert "splitEl.cold" in run("nm", program).stdout
    cgroup.run(program)
    profile = profd.profile("--comm", "cpp")

    numbers = ", ".join(map(str, range(1000)))
    for frames in [
        is_frame("(anonymous namespace)::hidden"),
        r";space::split(\.cold| \[clone \.cold\])?(;|$)",
        r";space::with_lambda" + is_frame("space::with_lambda(long)::{lambda(long)#1}::operator()"),
        r"(;std::_Function_handler<[^;]+>::_M_invoke)?" + is_frame("space::Target::operator()"),
        is_frame(f"space::lengthy<std::integer_sequence<int, {numbers}> >"),
    ]:
        assert profile.count(rf"^cpp;{TO_MAIN}{frames}") > 30


def test_a_std_function_is_one_frame_despite_its_spaces(cgroup, profd, build):
    cgroup.run(build("cpp-names.cc", "cpp", "-O0"))
    invoker = "std::_Function_handler<void (long, char const (&) [4]), space::Target>::_M_invoke"
    calls = rf"^cpp;{TO_MAIN};std::function<[^;]+;{re.escape(invoker)}(;std::__invoke[^;]+)+;space::Target::op"
    profd.profile().having(r";space::Target::operator\(\)").assert_all(calls, 30)


@pytest.mark.parametrize(
    "outer, inner, shown",
    [
        (b"_ZN5space99cut_shortE", b"_RNvC5crate99cut_short", "_ZN5space99cut_shortE;_RNvC5crate99cut_short"),
        (b"alpha_outer.llvm.123", b"_ZN5crate5inner17h0123456789abcdefE.llvm.456", "alpha_outer;crate::inner"),
        (b"semi;colon 1", b"new\nline\xff 2", r"semi:colon 1;new\x0aline\xff 2"),
    ],
    ids=["badly-mangled", "thin-lto", "separators"],
)
def test_an_odd_symbol_stays_one_recognisable_frame(cgroup, profd, renamed, outer, inner, shown):
    cgroup.run(renamed("app", outer, inner), 100)
    assert profd.profile().count(rf"^app;{TO_MAIN}{is_frame(shown)}") > 60


def test_odd_process_names_keep_their_own_lines_and_the_total(cgroup, profd, lives):
    names = {"a;b": "a:b", "a\nb 7": r"a\x0ab 7", "[pool] (1)": "[pool] (1)", "worker 12": "worker 12", "end ": "end "}
    for process in [cgroup.start(lives, "named", name) for name in names]:
        process.finish()
    profile = profd.profile()
    for shown in names.values():
        assert profile.count(rf"^{re.escape(shown)};{TO_MAIN};named;first_outer;first_inner") > 100
    assert profile.total == profd.periods()


def test_functions_of_one_name_are_told_apart_and_no_others_are_lengthened(cgroup, profd, build, scratch):
    shutil.copy(TOP / "tests/workloads/namesakes.cc", scratch / "second.cc")
    run("g++", "-O2", "-DSECOND", f"-I{TOP}/tests/workloads", "-c", "second.cc", cwd=scratch)
    cgroup.run(build("namesakes.cc", "namesakes", "-g", scratch / "second.o"))
    profile = profd.profile("--comm", "namesakes")

    first, second = (
        line_of(TOP / "tests/workloads/namesakes.cc", f"{name} = []() INLINED {{ spin(MS); }};")
        for name in ("first", "second")
    )
    for frames in [
        is_frame("parse(double, ...);parse(int, ...)"),
        is_frame("parse(double, ...);spin_[i]"),
        is_frame("unique"),
        is_frame("Shape::area()"),
        is_frame("Shape::area() const"),
        is_frame("helper (namesakes.cc)"),
        is_frame("second_file;helper (second.cc)"),
        is_frame("scale(int)_[i]"),
        is_frame("scale(float)_[i]"),
        rf";with_lambdas;with_lambdas::{{lambda at namesakes\.cc:{first}:\d+}}::operator\(\)_\[i\]",
        rf";with_lambdas;with_lambdas::{{lambda at namesakes\.cc:{second}:\d+}}::operator\(\)_\[i\]",
    ]:
        with counting_samples():
            assert 40 < profile.count(rf"^namesakes;{TO_MAIN}{frames}") < 80, (frames, profile)


def test_folded_code_shows_its_names(cgroup, profd, build):
    cgroup.run(build("folded.c", "folded", "-g", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"))
    profile = profd.profile().having("count_")
    profile.assert_all(rf"^folded;{TO_MAIN}" + is_frame("count_pears | count_apples"), 150)
    # What is inlined into one of them need not be in the other.
    assert profile.count(r";spin_\[i\]") == 0


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_file_without_section_headers_has_its_dynamic_symbols(cgroup, profd, chain, lives, scratch, linker):
    library = scratch / "headless.so"
    content = bytearray(chain("headless.so", f"-fuse-ld={linker}", "-s").read_bytes())
    # Where the section headers lie, their number, and which has their names.
    content[40:48], content[60:64] = bytes(8), bytes(4)
    library.write_bytes(content)
    cgroup.run(lives, "take_turns", 1, 150, library)
    profd.profile().having(r";headless\.so").assert_all(rf"{TO_MAIN};take_turns;even_turn;enter;headless\.so\+", 100)
