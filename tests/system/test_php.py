"""PHP's own functions, with no flags. Each function of the workload is built so that its true stack is known."""

import re

import pytest
from rig import TOP, TRUNCATED, counting_samples, run, wait_until
from runtimes import Repeater, fetched_program, frames_of, line_of, lines_in_top, parametrize_versions
from services import Fpm

SHAPES = TOP / "tests/workloads/shapes.php"
DEBIANS = "/usr/bin/php8.2"

USUAL_VERSIONS = ["debian", "7.4", "8.5"]
FURTHER_VERSIONS = ["8.0", "8.1"]

JIT = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=32M", "-dopcache.jit=tracing"]

TO_REPEAT = r";__libc_start_main[^[]*;zend_execute;execute_ex;\{main\}_\[j\];Shop\\main_\[j\];Shop\\repeat_\[j\]"
NO_MORE_FUNCTIONS = r"(?!.*_\[j\])"


def pytest_generate_tests(metafunc):
    parametrize_versions(metafunc, USUAL_VERSIONS, FURTHER_VERSIONS)


@pytest.fixture
def php(version):
    return DEBIANS if version == "debian" else fetched_program("phps", version, "php")


def calls(*names):
    return "".join(rf";Shop\\{name}_\[j\]" for name in names)


@pytest.fixture
def start(cgroup, profd):
    return lambda *command: Repeater(cgroup.start(*command, SHAPES)).wait_until_followed(profd)


@pytest.fixture
def script(start, php):
    return start(php)


def assert_shares(profd):
    spinning = profd.profile().having(calls("shares")).having(calls("spin")).unmarked()
    spinning.assert_all(rf"{TO_REPEAT}{calls('shares', 'Cart::(total|tax)', 'spin')}{NO_MORE_FUNCTIONS}", 700)
    assert spinning.share(calls("Cart::total")) == pytest.approx(0.75, abs=0.1)


def test_shares_and_lines_are_true_in_turns_of_under_a_millisecond(profd, script):
    script.repeat("shares", 1).repeat("lines", 0.7).end()
    assert_shares(profd)
    assert profd.profile().having(calls("spin")).share(TRUNCATED) < 0.002
    heavy, light = line_of(SHAPES, "the heavy line"), line_of(SHAPES, "the light line")
    assert lines_in_top(profd, r"Shop\lines")[0] == heavy and light in lines_in_top(profd, r"Shop\lines")


def test_closures_generators_and_magic_methods_are_under_what_runs_them(profd, script):
    for function in "closure", "consume", "magic", "destruct":
        script.repeat(function, 0.25)
    line = line_of(SHAPES, "the closure")
    # From 8.4, PHP says itself where a closure is.
    closure = rf";(Shop\\Cart::\{{closure:{line}\}}|\{{closure:Shop\\Cart::discount\(\):{line}\}})_\[j\]"
    profile = profd.profile().having(calls("spin"))
    profile.having(calls("closure")).assert_all(TO_REPEAT + calls("closure") + closure + calls("spin"), 150)
    profile.having(calls("produce")).assert_all(TO_REPEAT + calls("consume", "produce", "spin"), 150)
    profile.having("__get").assert_all(TO_REPEAT + calls("magic", "Cart::__get", "spin"), 150)
    profile.having("__destruct").assert_all(TO_REPEAT + calls("destruct", "Receipt::__destruct", "spin"), 150)


def test_handlers_of_warnings_and_generators_that_delegate_skip_no_caller(profd, script):
    script.repeat("warning", 0.3).repeat("delegation", 0.4)
    profile = profd.profile().having(calls("spin")).lacking(calls("compute"))
    profile.lacking(calls("produce")).assert_all(TO_REPEAT + calls("warning", "handle_warning", "spin"), 200)
    delegates = calls("delegate") + "|" + calls("delegate_twice") + r";\[php code\]_\[j\]"
    profile.having(calls("produce")).assert_all(f"{calls('delegation')}({delegates}){calls('produce', 'spin')}", 200)


def test_no_caller_is_wrong_while_the_evaluator_is_entered_and_left(cgroup, start_profd, php):
    profd = start_profd("--frequency", 5000)
    Repeater(cgroup.start(php, SHAPES)).wait_until_followed(profd).repeat("keys", 1.5)
    profile = profd.profile().having(calls("(first_key|second_key|first_values)"))
    first, second = calls("map_by_first", "first_(key|values)"), calls("map_by_second", "second_key")
    profile.assert_all(f"{TO_REPEAT}{calls('keys')}({first}|{second}){NO_MORE_FUNCTIONS}", 300)


def test_a_callback_from_c_has_the_c_frames_above_it(profd, start):
    start(DEBIANS).repeat("callback", 0.5)
    profile = profd.profile().having(calls("compare", "spin"))
    profile.assert_all(rf"{TO_REPEAT}{calls('callback')};.*;ffi_call;.*qsort.*{calls('compare', 'spin')}", 300)


@pytest.mark.parametrize("options", [[], JIT])
def test_a_fiber_is_whole_from_its_own_start(profd, start, options):
    start(DEBIANS, *options).repeat("fibers", 0.4)
    profile = profd.profile().having(calls("in_fiber", "spin")).unmarked()
    profile.assert_all(rf"^[^[]*;zend_call_function;execute_ex{calls('in_fiber', 'spin')}", 200)


def test_a_builtin_function_is_folded_into_its_caller_unless_asked_for(profd, start):
    start(DEBIANS).repeat("hashing", 0.4)
    assert lines_in_top(profd, r"Shop\hashing")[0] == line_of(SHAPES, "the builtin's line")
    assert profd.profile().count("md5") == 0
    with counting_samples():
        assert profd.profile("--native").count(calls("hashing") + r";md5_\[j\];") > 200


@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_code_from_the_jit_has_the_same_stacks(profd, start, php, version, mode):
    if version == "7.4":
        pytest.skip("the JIT came with 8.0")
    options = ["-dzend_extension=opcache"] * (version in ("8.0", "8.1"))
    options += [*JIT, f"-dopcache.jit={mode}"]
    assert run(php, *options, "-r", "echo opcache_get_status()['jit']['on'];").stdout == "1"
    start(php, *options).repeat("shares", 1).repeat("keys", 0.5).repeat("lines", 0.3)
    assert_shares(profd)
    profile = profd.profile().having(calls("first_values")).unmarked(0.2)
    profile.assert_all(TO_REPEAT + calls("keys", "map_by_first", "first_values"))
    # It does not say where it is, and the frame's own instruction is one from long before.
    assert re.search(r"(?m)^.*Shop\\lines ", profd.ask("top", "--once", "--by", "line").stdout)[0].split()[3] == "-"


def test_a_deep_stack_is_whole_or_marked(profd, start):
    script = start(DEBIANS).repeat("deep", 0.2)
    whole = rf"{TO_REPEAT}{calls('deep')}({calls('recurse')}){{41}}{calls('spin')}"
    profd.profile().having(calls("recurse", "spin")).assert_all(whole, 100)
    script.repeat("too_deep", 0.2)
    cut = profd.profile().having(calls("recurse", "spin")).lacking(calls("deep")).lacking(r"\[php code\]")
    cut.assert_all(rf"^[^;]+{TRUNCATED}({calls('recurse')}){{100}}", 100)


def test_forked_children_have_their_own_functions(profd, start):
    start(DEBIANS).repeat("fork", 0)
    profile = profd.profile().having(calls(r"callee_\d"))
    profile.assert_all(rf"{calls('fork', 'repeat')};only_in_child_(\d)_\[j\];Shop\\callee_\1_", 500)
    assert min(profile.count("callee_0"), profile.count("callee_1")) > 100


def test_no_name_or_line_is_wrong_while_functions_are_compiled_and_dropped(cgroup, start_profd, php):
    profd = start_profd("--frequency", 10000)
    script = Repeater(cgroup.start(php, SHAPES)).wait_until_followed(profd)
    while profd.status()["samples"] < 100_000:
        script.repeat("churn", 2)
    profile = profd.profile().having(calls(r"callee_\d")).unmarked(0.2)
    made = "|".join(rf"(Made{n}\\\{{closure|\{{closure:[^;]*):{n + 1}\}}_\[j\];Shop\\callee_{n}_" for n in range(10))
    profile.assert_all(rf"{TO_REPEAT}{calls('churn', 'repeat')};({made})", 5000)
    for frame in frames_of(profd):
        if closure := re.search(r"closure.*:(\d+)\}", frame["function"]):
            assert frame["file"].endswith("eval()'d code") and frame["line"] in (None, int(closure[1]))


def test_a_script_in_a_container_that_was_there_first_keeps_its_names_in_history(cgroup, start_profd, restart):
    script = Repeater(cgroup.start("unshare", "--mount", "--pid", "--fork", "--mount-proc", DEBIANS, SHAPES))
    profd = start_profd()
    script.repeat("shares", 1.5).end()
    with counting_samples():
        assert restart(profd).profile().count(TO_REPEAT + calls("shares", "Cart::total", "spin")) > 300


@pytest.mark.parametrize("has_opcache", [True, False])
def test_the_workers_of_fpm_have_the_functions_of_each_request(cgroup, profd, scratch, has_opcache):
    """Without opcache, each request has its functions where the one before had others."""
    for n in range(3):
        body = f"function page_{n}() {{ for ($i = 0; $i < 200000; $i++) {{ leaf_{n}(); }} }} function leaf_{n}() {{}}"
        (scratch / f"page{n}.php").write_text(f"<?php {body} page_{n}();")
    server = Fpm(cgroup, scratch, has_opcache)

    def serve():
        for n in range(30):
            server.request(scratch / f"page{n % 3}.php")
        return min(profd.profile().count(rf"page_{n}_\[j\]") for n in range(3)) > 150

    wait_until(serve, "samples of each page", 60)
    profile = profd.profile().having(r"leaf_\d|page_\d").lacking(r"\[php code\]")
    profile.assert_all(r";zend_execute;execute_ex;\{main\}_\[j\];page_(\d)_\[j\](;leaf_\1_\[j\])?" + NO_MORE_FUNCTIONS)
    for frame in frames_of(profd):
        if page := re.fullmatch(r"(?:page|leaf)_(\d)", frame["function"]):
            assert frame["file"] == f"{scratch}/page{page[1]}.php"


def test_a_version_that_is_not_known_has_c_frames_and_explain_says_so(cgroup, profd, scratch):
    # Each module's entry has the number, and PHP itself compares them with a copy.
    known, other = ((number).to_bytes(4, "little") for number in (20220829, 20990101))
    with open(DEBIANS, "rb") as original:
        (scratch / "php").write_bytes(original.read().replace(known, other))
    (scratch / "php").chmod(0o755)
    script = Repeater(cgroup.start(scratch / "php", "-n", SHAPES)).repeat("shares", 0.7)
    wait_until(lambda: "this build of PHP with API 20990101" in profd.ask("explain", "--pid", script.pid).stdout, "it")
    assert profd.profile().count(r"_\[j\]") == 0


def test_explain_asks_for_nothing_that_would_not_help(profd, start):
    script = start(DEBIANS).repeat("shares", 3)
    advice = profd.ask("explain", "--pid", script.pid).stdout
    assert "[php code]" in advice and not re.search(r"php8\.2 lacks|Stacks end", advice)
