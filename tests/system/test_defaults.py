"""The daemon as users get it. Most other tests raise its rate and lift its CPU budget, to be quick."""

import json
import shutil

import pytest
from rig import TO_MAIN, TO_THREAD, TRUNCATED, counting_samples

pytestmark = pytest.mark.waits


def assert_time_is_true(profd, seconds, *filters):
    profile = json.loads(profd.ask("dump", "--format", "json", *filters).stdout)
    with counting_samples():
        assert profile["weight"] / 1e9 == pytest.approx(seconds, rel=0.15)


def test_a_program_has_whole_stacks_and_its_true_time(cgroup, default_profd, chain):
    process = cgroup.run(chain("alpha"), 2000)
    default_profd.profile().having("alpha_inner").assert_all(f"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 20)
    assert_time_is_true(default_profd, process.cpu_seconds)
    status = default_profd.status()
    assert status["events"][0]["frequency"] == 99 and status["cpu_budget_cores"] > 0


def test_programs_that_live_for_two_periods_keep_their_names(cgroup, default_profd, lives, chain):
    cgroup.run(lives, "repeat", 100, chain("brief"), 20)
    profile = default_profd.profile("--comm", "brief")
    profile.having("brief_inner").assert_all(f"^brief;{TO_MAIN};brief_outer;brief_inner", 20)
    assert profile.count(r"brief\+0x") == 0


def test_a_program_that_is_deleted_as_it_ends_keeps_its_names(cgroup, default_profd, chain, scratch):
    cgroup.run("sh", "-c", '"$0" 1000; rm "$0"', shutil.copy(chain("alpha"), scratch))
    profile = default_profd.profile("--comm", "alpha")
    profile.having("_inner").assert_all(f"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 10)
    assert profile.count(r"alpha\+0x") == 0


def test_a_thread_and_the_program_that_it_executes_are_told_apart(cgroup, default_profd, lives, chain):
    for _ in range(5):
        cgroup.run(lives, "exec_from_thread", chain("beta"), 150)
    profile = default_profd.profile()
    profile.having("first_inner").assert_all(f"^lives;{TO_THREAD};exec_arguments;first_outer;first_inner", 10)
    profile.having("beta_inner").assert_all(f"^beta;{TO_MAIN};beta_outer;beta_inner", 10)


def test_generated_code_is_named_and_crossed(default_profd, rounds):
    jit = rounds()
    jit.announce("{:x} 10 a stub\n")
    for _ in range(5):
        jit.run()
    profile = default_profd.profile()
    profile.having("even_inner").assert_all(rf"^toy;{TO_MAIN};rounds;run_stub;a stub_\[j\];even_outer;even_inner", 10)
    assert profile.having(r"_\[j\]").count(TRUNCATED) == 0


def test_history_is_the_same_after_a_restart(cgroup, daemons, default_profd, chain):
    cgroup.run(chain("alpha"), 1000)
    before = default_profd.profile("--comm", "alpha")
    before.having("alpha_inner").assert_all(f"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 10)
    default_profd.stop()
    after = daemons("--cgroup", cgroup.path, state=default_profd.state).profile("--comm", "alpha")
    assert after.lines == before.lines
