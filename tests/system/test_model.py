"""Processes, threads and maps as the real kernel reports them."""

import pathlib
import re
import shutil
import signal

import pytest
from rig import TOP, TO_MAIN, TO_THREAD, TRUNCATED, counting_samples, wait_until

START = pytest.mark.parametrize("profd_first", [True, False], ids=["profd-first", "workload-first"])


def whole_chain(process, name):
    return rf"^{process};{TO_MAIN};{name}_outer;{name}_inner(;|$)"


def wait_until_all_are_freed(profd):
    wait_until(lambda: profd.status()["processes_tracked"] == 0, "the dead to be freed")


def test_processes_that_have_gone_keep_their_stacks_and_their_time(cgroup, start_profd, lives, chain):
    profd = start_profd("--frequency", 499)
    loop = cgroup.run(lives, "repeat", 500, chain("brief"), 20)
    profile = profd.profile()
    profile.having("brief_inner").assert_all(whole_chain("brief", "brief"), 4500)
    with counting_samples():
        assert profile.total / 499 == pytest.approx(loop.cpu_seconds, rel=0.1)
    wait_until_all_are_freed(profd)


def test_processes_that_live_for_a_millisecond(cgroup, profd, lives, chain):
    cgroup.run(lives, "repeat", 1000, chain("blink"), 1)
    profile = profd.profile("--comm", "blink")
    profile.having("blink_inner").assert_all(whole_chain("blink", "blink"), 700)
    assert profile.count(r"\[unknown\]|blink\+0x") < 0.01 * profile.total
    assert profile.count("repeat") == 0
    # Only while its memory is being set up or taken apart does a process have no user frames.
    without_user_frames = profile.having(r"^blink;[^;]+_\[k\]")
    assert without_user_frames.share(r"execve|exit|ret_from_fork") > 0.95, without_user_frames.lacking("execve|exit")


def test_threads_unwind_from_their_first_sample(cgroup, profd, lives):
    profile = profd.profile("--pid", cgroup.run(lives, "thread_churn").pid)
    creating = profile.having(r"sys_clone3?_\[k\]")
    creating.assert_all(rf"^lives;{TO_MAIN};thread_churn;(start_thread;)?pthread_create;", 30)
    assert profile.share(TRUNCATED) < 0.02, profile.having(TRUNCATED)


def test_small_compiles_reach_their_entry_points(cgroup, profd, lives):
    cgroup.run(lives, "repeat", 20, "gcc", "-O2", "-c", "-o", "/dev/null", TOP / "tests/workloads/chain.c")
    compiler = profd.profile("--comm", "cc1")
    assert compiler.share(rf"^cc1;{TO_MAIN};toplev::main") > 0.7
    assert compiler.share(TRUNCATED) < 0.02, compiler.having(TRUNCATED)


@pytest.mark.parametrize("link", ["-no-pie", "-static"])
def test_an_exec_divides_two_programs_at_the_same_addresses(cgroup, profd, chain, link):
    alpha, beta = chain("alpha", link), chain("beta", link)
    process = cgroup.run(*[alpha, 3, beta, 3] * 60)
    profile = profd.profile("--pid", process.pid)
    for own, other in ("alpha", "beta"), ("beta", "alpha"):
        profile.having(f"{own}_inner").assert_all(rf"^{own};_start;.*;main;{own}_outer;{own}_inner", 100)
        assert profile.having(f"^{own};").count(other) == 0


def test_an_exec_from_a_second_thread(cgroup, profd, lives, chain):
    profile = profd.profile("--pid", cgroup.run(lives, "exec_from_thread", chain("beta"), 150).pid)
    profile.having("first_inner").assert_all(rf"^lives;{TO_THREAD};exec_arguments;first_outer;first_inner", 100)
    profile.having("beta_inner").assert_all(whole_chain("beta", "beta"), 100)
    wait_until_all_are_freed(profd)


def test_a_failed_exec_changes_nothing(cgroup, profd, lives):
    cgroup.run(lives, "failed_exec")
    profd.profile().having("second_inner").assert_all(rf"^lives;{TO_MAIN};failed_exec;second_outer;second_inner", 100)


def test_a_shell_wrapper_and_a_self_exec(cgroup, profd, chain):
    script = 'i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; exec "$0" 100 "$0" 100'
    profile = profd.profile("--pid", cgroup.run("sh", "-c", script, chain("beta")).pid)
    assert profile.count("^sh;") > 30 and profile.count("^sh;.*beta") == 0
    profile.having("beta_inner").assert_all(whole_chain("beta", "beta"), 150)


def test_forked_workers_outlive_their_parent(cgroup, profd, lives, chain):
    parent = cgroup.run(lives, "workers", chain("plugin.so"))
    workers = dict(line.split() for line in parent.output.splitlines())
    assert len(workers) == 4
    for number, pid in workers.items():
        profile = profd.profile("--pid", pid)
        profile.having("first_inner").assert_all(rf"^lives;{TO_MAIN};workers;first_outer;first_inner", 100)
        assert (profile.count(rf"{TO_MAIN};workers;enter;plugin_outer;plugin_inner") > 100) == (number == "0")
    assert profd.profile("--pid", parent.pid, "--children").count("first_inner") > 500


def test_a_python_pool_has_whole_stacks_in_each_child(cgroup, profd):
    script = "import multiprocessing as m\nwith m.Pool(3) as pool: pool.map(sum, [range(10**7)] * 6, 1)"
    parent = cgroup.run("/usr/bin/python3", "-c", script)
    family = profd.profile("--pid", parent.pid, "--children")
    assert family.total > 2 * profd.profile("--pid", parent.pid).total
    assert family.share(TRUNCATED) < 0.02, family.having(TRUNCATED)


def test_records_from_different_cpus_are_put_in_order(cgroup, start_profd, build, chain, two_cpus):
    parent, child = build("lives.c", "parent", "-no-pie"), build("lives.c", "child", "-no-pie", "-O1")
    unknown_shares = []
    for cpus in two_cpus, two_cpus[:1] * 2:
        loop = cgroup.start(parent, "migrate", 2000, *cpus, child, chain("plugin.so"))
        # A child that began before profd, and ended before /proc was read, would have no maps.
        loop.reached()
        profd = start_profd()
        loop.go_on()
        loop.finish()
        profile = profd.profile("--comm", "child")
        profile.having("plugin_inner").assert_all(rf"^child;{TO_MAIN};migrated;enter;plugin_outer;plugin_inner", 1000)
        assert profile.count(";migrate(;|$)") == 0
        unknown_shares.append(profile.share(r"\[unknown\]"))
        profd.stop()
    assert max(unknown_shares) < 0.005


def test_threads_have_the_name_of_the_moment(cgroup, start_profd, lives):
    process = cgroup.start(lives, "renames")
    process.reached()
    profd = start_profd()
    process.go_on()
    process.finish()

    for name in "by-itself", "by-sibling":
        profd.profile("--comm", name).having("_inner").assert_all(rf"^lives;{TO_THREAD};spin_twice;second_outer", 100)
    assert profd.profile("--pid", process.pid).count(rf"^lives;{TO_THREAD};spin_twice;first_outer") > 350
    renamed = profd.profile("--comm", "new-main").having("_inner")
    renamed.assert_all(rf"^new-main;{TO_MAIN};renames;second_outer;second_inner", 100)

    tid = re.search(r"(\d+) +by-itself +lives\[", profd.ask("top", "--by", "thread").stdout)[1]
    thread = profd.profile("--tid", tid)
    with counting_samples():
        assert 100 < thread.count("first_inner") < 200 and 100 < thread.count("second_inner") < 200


@pytest.mark.parametrize("turns, ms", [(3, 150), (200, 2)])
def test_libraries_that_take_turns_at_one_address(cgroup, profd, lives, chain, turns, ms):
    cgroup.run(lives, "take_turns", turns, ms, chain("even.so"), chain("odds.so"))
    profile = profd.profile()
    profile.having("even_inner").assert_all(";take_turns;even_turn;enter;even_outer;even_inner", 100)
    profile.having("odds_inner").assert_all(";take_turns;odd_turn;even_turn;enter;odds_outer;odds_inner", 100)


def test_a_mapping_over_the_middle_of_code_leaves_its_ends_right(cgroup, profd, lives, chain):
    cgroup.run(lives, "map_over", chain("halved.so", "-DPADDING"))
    profd.profile().having("halved_").assert_all(rf"^lives;{TO_MAIN};map_over;enter;halved_outer;halved_inner", 100)


def test_a_reused_pid_is_two_processes(cgroup, profd, lives, chain):
    process = cgroup.start(lives, "reuse_pid", chain("alpha", "-no-pie"), chain("beta", "-no-pie"))
    pid = process.reached()
    leftover = pathlib.Path(f"/tmp/perf-{pid}.map")
    leftover.write_text("0 7fffffffffff alpha_leftover\n")
    try:
        process.go_on()
        process.finish()
        profile = profd.profile("--pid", pid)
    finally:
        leftover.unlink()
    profile.having("alpha_inner").assert_all(whole_chain("alpha", "alpha"), 100)
    profile.having("beta_inner").assert_all(whole_chain("beta", "beta"), 100)
    assert profile.count("^beta;.*alpha") == 0
    assert {"alpha", "beta"} <= set(re.findall(rf" {pid}  (\w+)", profd.ask("top", "--by", "process").stdout))


@START
def test_the_main_thread_exits_first(cgroup, start_profd, lives, chain, profd_first):
    profd = start_profd() if profd_first else None
    process = cgroup.start(lives, "main_exits", chain("plugin.so"))
    process.reached()
    profd = profd or start_profd()
    process.go_on()
    process.reached()

    profile = profd.profile("--pid", process.pid)
    profile.having("first_inner").assert_all(rf"^lives;{TO_THREAD};outlive_main;first_outer;first_inner", 100)
    profile.having("plugin_inner").assert_all(rf"^lives;{TO_THREAD};outlive_main;enter;plugin_outer", 100)
    assert profd.status()["processes"] == 1
    process.go_on()
    process.finish()
    assert profd.status()["processes"] == 0
    wait_until_all_are_freed(profd)


@START
def test_processes_of_one_name_are_told_apart(cgroup, start_profd, chain, scratch, profd_first):
    (scratch / "a dir").mkdir()
    program = shutil.copy(chain("java"), scratch / "a dir")
    profd = start_profd() if profd_first else None
    processes = [cgroup.start(program, -200 - i) for i in range(5)]
    for process in processes:
        process.reached()
    profd = profd or start_profd()
    for process in processes:
        process.go_on()
    for process in processes:
        process.finish()

    table = profd.ask("top", "--by", "process").stdout
    for i, process in enumerate(processes):
        assert re.search(rf" {process.pid}  java +{program} {-200 - i}\n", table), table
    profd.profile().having("java_inner").assert_all(whole_chain("java", "java"), 800)


def test_lost_records_are_counted_and_the_model_is_rebuilt(cgroup, start_profd, lives, chain):
    profd = start_profd("--ring-size", "128K", "--stack-size", "4K", "--frequency", 199)
    execing = cgroup.start(chain("alpha", "-no-pie"), -1, chain("beta", "-no-pie"), -400)
    loading = cgroup.start(lives, "load_on_cue", chain("plugin.so"))
    exiting = cgroup.start(chain("gamma"), -1)
    for process in execing, loading, exiting:
        process.reached()
    assert profd.status()["processes"] == 3

    profd.process.send_signal(signal.SIGSTOP)
    cgroup.run(chain("filler"), 1000)
    cgroup.run(lives, "flood")
    for process in execing, loading, exiting:
        process.go_on()
    execing.reached()
    loading.reached()
    exiting.finish()
    profd.process.send_signal(signal.SIGCONT)

    wait_until(lambda: profd.status()["processes"] == 2, "the exit to be noticed")
    for process in execing, loading:
        process.go_on()
    execing.finish()
    loading.reached()

    status, profile = profd.status(), profd.profile()
    assert status["model_gaps"] >= 1 and status["records_lost"] > 0 and status["samples_lost"] > 100
    assert re.search(r"Lost: +[1-9]\d\.\d%", profd.ask("dump").stdout)
    profile.having("beta_inner").assert_all(whole_chain("beta", "beta"), 40)
    profile.having("plugin_inner").assert_all(rf"^lives;{TO_MAIN};load_on_cue;enter;plugin_outer", 15)
    assert profile.count("alpha_inner") <= 1
    wait_until(lambda: profd.status()["processes_tracked"] == 1, "the dead to be freed")
