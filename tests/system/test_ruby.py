"""Ruby's own methods, with no flags. Each method of the workload is built so that its true stack is known."""

import pathlib
import re

import pytest
from rig import TOP, TRUNCATED, counting_samples, run, wait_until
from runtimes import Repeater, fetched_program, frames_of, line_of, lines_in_top, parametrize_versions

SHAPES = TOP / "tests/workloads/shapes.rb"
DEBIANS = "/usr/bin/ruby3.1"

# Each of 3.1, 3.2 and the later ones keeps a class's name in another way.
USUAL_VERSIONS = ["debian", "3.2", "4.0"]
FURTHER_VERSIONS = ["3.3", "3.4"]

TO_REPEAT = r";__libc_start_main[^[]*;<main>_\[j\];Object#main_\[j\];Object#repeat_\[j\]"
NO_MORE_FUNCTIONS = r"(?!.*_\[j\])"


def pytest_generate_tests(metafunc):
    parametrize_versions(metafunc, USUAL_VERSIONS, FURTHER_VERSIONS)


@pytest.fixture
def ruby(version):
    return DEBIANS if version == "debian" else fetched_program("rubies", version, "ruby")


def calls(*names):
    """A plain name is a method at the top level."""
    return "".join(rf";{'Object#' if name.isidentifier() else ''}{name}_\[j\]" for name in names)


@pytest.fixture
def start(cgroup, profd):
    return lambda *command: Repeater(cgroup.start(*command, SHAPES)).wait_until_followed(profd)


@pytest.fixture
def script(start, ruby):
    return start(ruby)


def assert_shares(profile):
    spinning = profile.having(calls("shares")).having(calls("spin"))
    method = r"Shop::Cart(#total|\.tax)"
    spinning.assert_all(rf"{TO_REPEAT}{calls('shares', method, 'spin')}{NO_MORE_FUNCTIONS}", 700)
    assert spinning.share("#total") == pytest.approx(0.75, abs=0.1)


def test_shares_and_lines_are_true_in_turns_of_under_a_millisecond(profd, script):
    script.repeat("shares", 1).repeat("lines", 0.7).end()
    assert_shares(profd.profile())
    heavy, light = line_of(SHAPES, "the heavy line"), line_of(SHAPES, "the light line")
    assert lines_in_top(profd, "Object#lines")[:2] == [heavy, light]
    assert line_of(SHAPES, "the line that never runs") not in {
        frame["line"] for frame in frames_of(profd) if frame["function"] == "Object#lines"
    }


def test_blocks_and_methods_have_the_names_of_their_classes_and_no_other(profd, script):
    for method in "blocks", "long_name", "nameless", "copied":
        script.repeat(method, 0.25)
    profile = profd.profile().having(calls("spin"))
    method = "Shop::Discounts#discount"
    blocks = calls("blocks", method, f"block in {method}", rf"block \(2 levels\) in {method}", "spin")
    profile.having(calls("blocks")).assert_all(TO_REPEAT + blocks, 150)
    profile.having(calls("long_name")).assert_all(calls(r"Shop::Cart#a_method_\w+_string_größe", "spin"), 150)
    profile.having(calls("nameless")).assert_all(calls("nameless", "(work)", "spin"), 150)
    profile.having(calls("copied")).assert_all(calls("copied", "(Copy#)?total", "spin"), 150)


def test_a_callback_from_c_has_the_c_frames_above_it(profd, script):
    script.repeat("callback", 0.4)
    profile = profd.profile().having(calls("Item#to_json", "spin"))
    extension = r"(generator\.so\+\w+|generate_json\w*)"
    profile.assert_all(rf"{TO_REPEAT}{calls('callback')};.*;{extension}{calls('Item#to_json', 'spin')}", 250)


def test_no_caller_is_wrong_while_the_evaluator_is_entered_and_left(cgroup, start_profd, ruby):
    profd = start_profd("--frequency", 5000)
    Repeater(cgroup.start(ruby, SHAPES)).wait_until_followed(profd).repeat("keys", 2)
    profile = profd.profile().having(calls("Object#(first|second)_key"))
    first = calls("sort_by_first", "block in Object#sort_by_first", "first_key")
    second = calls("sort_by_second", "block in Object#sort_by_second", r"block \(2 levels\) in [^;]+", "second_key")
    profile.assert_all(f"{TO_REPEAT}{calls('keys', 'block in Object#keys')}({first}|{second})", 30)


def test_each_thread_and_fiber_has_its_own_frames_also_without_the_lock(profd, script):
    script.repeat("threads", 0).repeat("fibers", 0.3)
    thread = "^[^[]*" + calls(r"block \(2 levels\) in (Object#)?threads", "repeat")
    # The kernel copies no stack from a page that a new thread is only just touching.
    profile = profd.profile().lacking("page_fault")
    profile.having(";deflate;").assert_all(rf"{thread}{calls('compress')};.*deflate", 100)
    profile.having("in (Object#)?threads").having(calls("spin")).assert_all(thread + calls("compute", "spin"), 100)
    profile.having(calls("in_fiber", "spin")).assert_all("^[^[]*" + calls("block in fibers", "in_fiber", "spin"), 150)


def test_code_from_yjit_has_the_same_stacks(profd, start, ruby):
    if "+YJIT" not in run(ruby, "--yjit", "-v").stdout:
        pytest.skip("this build has no YJIT")
    start(ruby, "--yjit").repeat("shares", 1).repeat("fibers", 0.3)
    assert profd.profile("--native").having(calls("shares")).share(r"\[jit\]") > 0.5
    profile = profd.profile().having(calls("spin")).unmarked()
    assert_shares(profile)
    profile.having(calls("in_fiber")).assert_all("^[^[]*" + calls("block in fibers", "in_fiber", "spin"), 150)
    assert re.search(r"FUNCTION.*\n.* Object#spin ", profd.ask("top", "--once").stdout)


def test_a_deep_stack_is_whole_or_marked(profd, start):
    script = start(DEBIANS).repeat("deep", 0.2)
    whole = rf"{TO_REPEAT}{calls('deep')}({calls('recurse')}){{41}}{calls('spin')}"
    profd.profile().having(calls("recurse", "spin")).assert_all(whole, 100)
    script.repeat("too_deep", 0.3)
    cut = profd.profile().having(calls("recurse", "spin")).lacking(calls("deep")).lacking(r"\[ruby code\]")
    cut.assert_all(rf"^[^;]+{TRUNCATED}({calls('recurse')}){{100}}", 100)


def test_forked_children_have_their_own_classes(profd, script):
    script.repeat("forks", 0)
    profile = profd.profile().having(calls(r"Object#callee_\d"))
    profile.assert_all(rf"{calls('repeat')};Made(\d)#made_\1_\[j\];Object#callee_\1_", 500)
    assert min(profile.count("callee_0"), profile.count("callee_1")) > 100


def test_no_name_or_line_is_wrong_while_classes_are_made_moved_and_dropped(cgroup, start_profd, ruby):
    profd = start_profd("--frequency", 10000)
    script = Repeater(cgroup.start(ruby, SHAPES)).wait_until_followed(profd)
    while profd.status()["samples"] < 100_000:
        script.repeat("churn", 2)
    profile = profd.profile().having(calls(r"Object#callee_\d")).unmarked(0.2)
    profile.assert_all(rf"{TO_REPEAT}{calls('churn', 'repeat')};Made(\d)#made_\1_\[j\];Object#callee_\1_", 5000)
    made = [frame for frame in frames_of(profd) if "#made_" in frame["function"]]
    assert len(made) >= 10
    for frame in made:
        n = int(frame["function"][-1])
        assert frame["file"] == f"made-{n}.rb" and frame["line"] in (None, 1, n + 2)


def test_a_script_in_a_container_that_was_there_first_keeps_its_names_in_history(cgroup, start_profd, restart):
    script = Repeater(cgroup.start("unshare", "--mount", "--pid", "--fork", "--mount-proc", DEBIANS, SHAPES))
    profd = start_profd()
    script.repeat("shares", 1.5).end()
    with counting_samples():
        assert restart(profd).profile().count(TO_REPEAT + calls("shares", "Shop::Cart#total", "spin")) > 300


def test_a_version_that_is_not_known_has_c_frames_and_explain_says_so(cgroup, start_profd):
    # Ruby checks its own version as it starts, so this changes it afterwards.
    script = Repeater(cgroup.start(DEBIANS, SHAPES))
    base, library = re.search(
        r"(\w+)-.* (/\S*libruby\S*)", pathlib.Path(f"/proc/{script.pid}/maps").read_text()
    ).groups()
    with open(f"/proc/{script.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(base, 16) + int(re.search(r"(\w+) R ruby_api_version", run("nm", "-D", library).stdout)[1], 16))
        memory.write(bytes([3, 0, 0, 0, 99]))
    profd = start_profd()
    script.repeat("shares", 0.7)
    wait_until(lambda: "layout of this build of Ruby 3.99" in profd.ask("explain", "--pid", script.pid).stdout, "it")
    assert profd.profile().count(r"_\[j\]") == 0


def test_explain_asks_for_nothing_that_would_not_help(profd, start):
    script = start(DEBIANS).repeat("shares", 3)
    advice = profd.ask("explain", "--pid", script.pid).stdout
    assert "[ruby code]" in advice and not re.search(r"libruby\S* lacks|Stacks end", advice)
