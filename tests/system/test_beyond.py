"""What the copier adds to a stack: more than the kernel copies, and the other side of a switch."""

import pytest
from rig import TO_MAIN, TO_THREAD, TRUNCATED, wait_until

pytestmark = pytest.mark.usefixtures("x86_64")


@pytest.fixture
def profd(start_profd):
    return start_profd("--frequency", 199)


@pytest.fixture
def start_beyond(cgroup, build):
    def start(*arguments):
        process = cgroup.start(build("beyond.c", "beyond", "-pthread"), *arguments)
        process.reached()
        return process

    return start


def warm_up_until(process, condition):
    def has_come():
        process.stdin.write(b"w")
        process.reached()
        return condition()

    wait_until(has_come, "the copier")


def last_round(profd, process):
    process.go_on()
    process.finish()
    return profd.profile("--pid", process.pid).having(";last_inner")


@pytest.mark.parametrize(
    "arguments, callers",
    [
        (["deep", 100], rf"{TO_MAIN};deep(;recurse){{100}}"),
        (["deep", 450], rf"{TO_MAIN};deep(;recurse){{450}}"),
        (["threaded", 200], rf"{TO_THREAD};in_thread;deep(;recurse){{200}}"),
        (["untouched"], rf"{TO_MAIN};untouched"),
        (["signalled"], rf"{TO_MAIN};signalled;raise(;[^;]+)+;handler"),
    ],
    ids=["deep", "deeper", "threaded", "untouched", "signalled"],
)
def test_a_stack_is_whole_once_the_first_few_samples_have_lacked_it(profd, start_beyond, arguments, callers):
    process = start_beyond(*arguments)
    warm_up_until(process, lambda: profd.profile().having(";warm_inner").lacking(TRUNCATED).total)
    last_round(profd, process).assert_all(rf"^beyond;{callers};rounds;last_outer;last_inner", 10)


def test_a_stack_beyond_the_copiers_bound_is_cut_and_marked(profd, start_beyond):
    process = start_beyond("deep", 800)
    warm_up_until(process, lambda: profd.profile().count(r"(;recurse){100}"))
    last_round(profd, process).assert_all(rf"^beyond{TRUNCATED}(;recurse){{450,520}};rounds;last_outer", 10)


def test_a_process_that_lacks_nothing_has_no_copier_attached(profd, start_beyond):
    last_round(profd, start_beyond("deep", 20)).assert_all(rf"^beyond;{TO_MAIN};deep(;recurse){{20}}", 10)
    assert not profd.status()["copier"]["is_attached"]


def test_a_smaller_copy_by_choice_is_not_extended(start_profd, start_beyond):
    profd = start_profd("--stack-size", "16K")
    process = start_beyond("deep", 100)
    warm_up_until(process, lambda: profd.profile().count(TRUNCATED) > 300)
    last_round(profd, process).assert_all(rf"^beyond{TRUNCATED}", 100)
