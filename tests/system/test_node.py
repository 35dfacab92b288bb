"""JavaScript's own functions, with no flags. Each case of the workload is built so that its true stack is known."""

import pathlib
import platform
import re
import shutil

import pytest
from rig import ALICE, BOB, TOP, TRUNCATED, as_user, counting_samples, run, wait_until
from runtimes import Repeater, fetched_program, frames_of, line_of, parametrize_versions

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="profd knows V8's frames only on x86-64")

SHAPES = TOP / "tests/workloads/shapes.js"

USUAL_VERSIONS = ["installed", "18", "26"]
FURTHER_VERSIONS = ["20", "22", "24"]

# The options choose what runs the functions. None of them is for profd.
MODES = {
    "interpreted": ["--no-opt", "--no-maglev", "--no-sparkplug"],
    "baseline": ["--no-opt", "--no-maglev", "--always-sparkplug"],
    "inlined": ["--no-maglev", "--no-concurrent-recompilation"],
    "apart": ["--no-maglev", "--no-turbo-inlining"],
}

UNNAMED = r";\[javascript code\]_\[j\]"
NO_MORE_FUNCTIONS = r"(?!.*_\[j\])"


def pytest_generate_tests(metafunc):
    parametrize_versions(metafunc, USUAL_VERSIONS, FURTHER_VERSIONS)


def calls(*names):
    return "".join(rf";{name}_\[j\]" for name in names)


TO_REPEAT = r"^[^;]+;_start;.*" + calls(r"Module\._compile", r"\(anonymous:1\)", "main", "repeat")


def node_of(version):
    return "node" if version == "installed" else fetched_program("nodes", version, "node")


class Script(Repeater):
    def wait_until_followed(self, daemon):
        wait_until(lambda: self.repeat("compute", 0.02) and daemon.profile().count(calls("compute")), "its frames", 60)
        return self


@pytest.fixture
def start_script(cgroup, scratch):
    # Anyone may read this copy, wherever the tree is.
    script = shutil.copy(SHAPES, scratch)

    def start(daemon, *options, version="installed", prefix=()):
        # Before node 20 there is no such compiler.
        if run(node_of(version), "--no-maglev", "-e", "0", check=False).returncode != 0:
            options = [option for option in options if option != "--no-maglev"]
        started = Script(cgroup.start(*prefix, node_of(version), *options, script))
        return started.wait_until_followed(daemon) if daemon else started

    return start


@pytest.mark.parametrize("mode", ["interpreted", "baseline", "inlined"])
def test_shares_are_true_in_turns_of_under_a_millisecond(profd, start_script, version, mode):
    start_script(profd, *MODES[mode], version=version).repeat("shares", 0.8)
    spinning = profd.profile().having(calls("shares")).having(calls("spin")).unmarked()
    spinning.assert_all(rf"{TO_REPEAT}{calls('shares', '(total|tax)', 'spin')}{NO_MORE_FUNCTIONS}", 500)
    assert spinning.share(calls("total")) == pytest.approx(0.75, abs=0.1)
    table = profd.ask("top", "--once", "--rows", 500).stdout
    assert len(re.findall(r" spin +\S*shapes\.js", table)) == 1 and "(inlined)" not in table.split(" spin ")[0]


def test_optimized_code_has_its_lines(profd, start_script, version):
    start_script(profd, *MODES["inlined"], version=version).repeat("lines", 1).repeat("callback", 0.5)
    rows = [
        int(row) for row in re.findall(r"shapes\.js:(\d+) +lines ", profd.ask("top", "--once", "--by", "line").stdout)
    ]
    # A loop's test is on the line before.
    assert line_of(SHAPES, "the heavy line") - rows[0] in (0, 1) and line_of(SHAPES, "the light line") in rows
    assert line_of(SHAPES, "the call in compare") in {
        frame["line"] for frame in frames_of(profd) if frame["function"] == "compare"
    }


def test_callbacks_libraries_threads_and_children_have_their_callers(profd, start_script, version):
    script = start_script(profd, *MODES["inlined"], version=version)
    for case in "callback", "compress", "größe_計算", "deep":
        script.repeat(case, 0.4)
    script.repeat("spawn", 0.05).repeat("threads", 0)
    profile = profd.profile("--pid", script.pid).unmarked(0.05)
    profile.having(calls("revive")).assert_all(TO_REPEAT + calls("callback", "revive"), 10)
    profile.having(calls("compare")).assert_all(TO_REPEAT + calls("callback", "compare"), 50)
    profile.having(calls("compress")).assert_all(TO_REPEAT + calls("compress"), 100)
    profile.having("größe").assert_all(TO_REPEAT + calls("größe_計算"), 200)
    profile.having(calls("recurse", "spin")).assert_all(
        rf"{TO_REPEAT}{calls('deep')}({calls('recurse')}){{101}};spin", 200
    )
    profile.having(calls("total")).assert_all(calls("inWorker", "repeat", "shares", "total"), 100)
    profile.having(calls("execFileSync")).assert_all(TO_REPEAT + calls("spawn"))


def test_no_name_is_wrong_while_closures_move_and_functions_are_dropped(start_profd, start_script, version):
    profd = start_profd("--frequency", 10000)
    script = start_script(profd, "--expose-gc", "--no-compilation-cache", *MODES["apart"], version=version).repeat(
        "closures", 1
    )
    while profd.status()["samples"] < 100_000:
        script.repeat("churn", 1)
    profile = profd.profile().having(calls(r"callee\d")).lacking(TRUNCATED)
    profile.having(calls("closures")).lacking(UNNAMED).assert_all(
        f"{calls('even', 'callee0')}|{calls('odd', 'callee1')}", 1000
    )
    named = profile.having(calls("churn")).lacking(UNNAMED)
    named.assert_all(rf"{calls('churn')};made(\d)_\[j\];callee\1_", 1000)
    for frame in frames_of(profd):
        if frame["function"].startswith("made"):
            n = int(frame["function"][-1])
            assert frame["file"] == f"/made/{n}.js" and frame["line"] in (None, n + 1)


def test_by_default_no_caller_is_skipped_without_a_mark(profd, start_script, version):
    script = start_script(profd, version=version).repeat("shares", 0.8)
    spinning = profd.profile().having(calls("shares")).having(calls("spin"))
    spinning.assert_all(rf"{calls('shares')}({calls('(total|tax)')}|{UNNAMED})+;spin", 50)
    assert profd.profile().count(calls("shares")) > 500
    script.repeat("invalidate", 0).repeat("fromData", 0.2)
    invalidating = profd.profile().having(calls("invalidating", "repeat"))
    invalidating.assert_all(rf"({calls('first')}|{UNNAMED});invalidating", 300)
    assert {frame["file"] for frame in frames_of(profd) if frame["function"] == "hidden"} == {"data:"}


def test_the_engines_c_frames_are_folded_away_but_for_its_collector(profd, start_script):
    start_script(profd, "--expose-gc").repeat("callback", 0.3).repeat("collect", 0.5)
    folded, native = (profd.profile(*option).having(calls("revive")).unmarked(0.1) for option in ([], ["--native"]))
    native.assert_all(rf"{calls('callback')};[^;]+;.*{calls('revive')}", folded.total)
    collecting = profd.profile().having(calls("collect")).having("CollectGarbage").lacking(TRUNCATED)
    collecting.assert_all(calls("collect") + r".*;v8::internal::Heap::CollectGarbage(?!.*v8::)", 30)


def test_a_script_that_was_there_first_is_followed_and_keeps_its_names_in_history(start_profd, start_script, restart):
    script = start_script(None, *MODES["inlined"])
    profd = start_profd()
    script.wait_until_followed(profd).repeat("shares", 0.7)
    before = profd.profile().having(calls("total")).unmarked()
    script.end()
    after = restart(profd).profile().having(calls("total")).unmarked()
    after.assert_all(TO_REPEAT + calls("shares", "total"), 300)
    assert after.lines == before.lines


def test_a_user_in_a_container_sees_only_their_own_functions(profd, start_script, ask_as):
    prefix = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", *as_user(ALICE)]
    start_script(profd, prefix=prefix).repeat("größe_計算", 0.3)
    assert "größe_計算" in ask_as(as_user(ALICE), profd, "dump").stdout
    assert "größe_計算" not in ask_as(as_user(BOB), profd, "dump", check=False).stdout


def test_functions_from_a_perf_map_are_not_there_twice_and_explain_asks_for_none(profd, start_script, scratch):
    script = start_script(profd, "--perf-basic-prof", f"--logfile={scratch}/log", "--no-logfile-per-isolate")
    try:
        script.repeat("größe_計算", 0.5)
        with counting_samples():
            assert profd.profile().count(TO_REPEAT + calls("größe_計算")) > 300
    finally:
        pathlib.Path(f"/tmp/perf-{script.pid}.map").unlink()
    assert "--perf-basic-prof" not in profd.ask("explain", "--pid", script.pid).stdout
