"""What a person sees: top, dump and status, and the socket behind them."""

import contextlib
import json
import os
import re
import time

import pytest
from rig import PROFCTL, Cgroup, Profile, run
from stand_in import sample, serving, tables


@pytest.fixture
def alpha(cgroup, profd, chain):
    return cgroup.run(chain("alpha"), 300)


def test_top_prints_once_without_a_terminal(profd, alpha):
    text = profd.ask("top", "-n", 3).stdout
    header, _, _, titles, first, *rest = text.splitlines()
    seconds, cores = map(
        float, re.match(r"Last ([\d.]+) s: ([\d.]+) cores busy, \d+ samples of cpu-c", header).groups()
    )
    assert seconds * cores == pytest.approx(alpha.cpu_seconds, rel=0.15)
    assert titles.split() == ["CORES", "SELF", "TOTAL", "FUNCTION", "IMAGE", "PROCESS"]
    assert first.split()[3:] == ["alpha_inner", "alpha", f"alpha[{alpha.pid}]"]
    assert float(first.split()[0]) == pytest.approx(cores, rel=0.15)
    assert len(rest) == 2 and "\033" not in text


@pytest.mark.waits
def test_top_covers_ten_seconds_and_dump_more(profd, alpha):
    time.sleep(11.2)
    assert "in the last 1" in profd.ask("top", check=False).stderr
    assert "alpha_inner" in profd.ask("dump").stdout


def test_a_text_dump_has_a_header_the_hottest_functions_and_the_tree(profd, alpha):
    text = profd.ask("dump", "--pid", alpha.pid).stdout
    assert re.match(r"Period: +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d to .*\(\d\.\d\d s\)\n", text)
    assert int(re.search(r"Samples: +(\d+) of cpu-clock", text)[1]) == profd.samples("--pid", alpha.pid)
    assert float(re.search(r"CPU time: +([\d.]+) s", text)[1]) == pytest.approx(alpha.cpu_seconds, rel=0.15)
    assert re.search(r"Lost: +0\.0%.*\nTruncated: +[\d.]+%.*\nUnnamed: +[\d.]+%", text)
    assert re.search(r"Hottest functions\n.*\n.*%  alpha_inner +alpha ", text)
    assert re.search(r"Call tree(.*\n)+.* main\n.* alpha_outer\n *\d+\.\d% +\d+\.\d% .* alpha_inner\n", text)


def test_the_output_files_name_picks_the_format(profd, alpha, scratch):
    for name in "out.txt", "out.folded":
        assert profd.ask("dump", "-o", scratch / name).stdout == ""
    assert (scratch / "out.txt").read_text().startswith("Period:")
    assert Profile((scratch / "out.folded").read_text()).lines == profd.profile().lines


def test_dump_asks_again_about_the_same_period_until_its_names_are_read(scratch):
    answers = [sample(bytes([n])) + tables(frames_pending=pending) for n, pending in [(1, 7), (2, 3), (3, 0)]]
    requests = []
    with serving(scratch / "socket", *answers, requests=requests) as profctl:
        result = run(*profctl, "dump", "-f", "folded")
    assert result.stdout == "app;f3 1\n"
    assert result.stderr == "profctl: Waiting up to 60 s for the names of 7 addresses, which profd is still reading.\n"
    assert ["since=@1000000000.000&until=@1000000010.000&" in request for request in requests] == [False, True, True]


def test_a_dump_without_samples_leaves_the_old_file(profd, alpha, scratch):
    target = scratch / "good.txt"
    target.write_text("good")
    assert profd.ask("dump", "--comm", "nothing", "-o", target, check=False).returncode == 1
    assert target.read_text() == "good"


def test_a_pid_without_samples_is_idle_gone_or_unknown(cgroup, start_profd, chain):
    idle, gone = cgroup.start(chain("sleeper"), -1), cgroup.start(chain("leaver"), -1)
    idle.reached()
    gone.reached()
    profd = start_profd("--event", "cpu-clock/period=100000000000/")
    gone.go_on()
    gone.finish()

    expectations = {
        idle.pid: r"\(sleeper\) is idle",
        gone.pid: r"\(leaver\) is gone: it exited [\d.]+ s ago",
        os.getpid(): "is idle, or outside the cgroup",
        4194303: "is unknown",
    }
    for pid, expected in expectations.items():
        result = profd.ask("dump", "--pid", pid, check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert re.fullmatch(rf"profctl: Process {pid} {expected}.*\n", result.stderr)


def test_pasted_times_select_the_period_that_they_name(cgroup, profd, chain):
    time.sleep(1 - time.time() % 1)
    begin = int(time.time())
    cgroup.run(chain("alpha"), 50)
    time.sleep(1 - time.time() % 1)
    end = int(time.time())
    # In this zone the period ends at midnight.
    west = end % 86400
    zone = {"TZ": f"ZZZ{west // 3600}:{west // 60 % 60}:{west % 60}"}

    def printed(moment, *style):
        return run("date", "-d", f"@{moment}", *style, env=zone).stdout

    def covered(*period):
        coverage = json.loads(profd.ask("dump", "-f", "json", *period, env=zone).stdout)["coverage"]
        return coverage["begin_ns"] / 1e9, coverage["end_ns"] / 1e9

    first = printed(begin, "+%T").strip()
    assert covered("--since", first, "--until", "00:00") == (begin, end)
    assert covered("--since", f"{first}-00:00:00") == covered("--since", f"yesterday {first}..12am") == (begin, end)
    assert covered("--since", printed(begin, "+%b %e %T"), "--until", printed(end)) == (begin, end)
    assert covered("--since", printed(begin, "-uR"), "--until", f"{end}000") == (begin, end)
    assert covered("--since", "now-1h")[0] <= begin


def test_filters_combine(cgroup, profd, chain, lives):
    alpha, beta = cgroup.run(chain("alpha"), 100), cgroup.run(chain("beta"), 100)
    parent = cgroup.run(lives, "repeat", 1, lives, "repeat", 1, chain("gamma"), 100)

    def chains(*filters):
        return {name for name in ("alpha", "beta", "gamma") if profd.profile(*filters).count(f"{name}_inner")}

    assert chains("--pid", f"{alpha.pid},{beta.pid}") == chains("--pid", f"{alpha.pid} {beta.pid}") == {"alpha", "beta"}
    assert chains("--pid", parent.pid, "--children") == {"gamma"}
    assert chains("--tid", beta.pid) == chains("--comm", "beta") == {"beta"}
    result = profd.ask("dump", "--pid", alpha.pid, "--comm", "beta", check=False)
    assert result.returncode == 1 and "match the filter" in result.stderr


def test_samples_know_their_unit_and_container_after_those_have_gone(cgroup, profd, chain):
    container = "c0ffee" + "1" * 58
    for name, directory in ("alpha", "web.service"), ("beta", f"docker-{container}.scope"):
        with contextlib.closing(Cgroup(cgroup.path / directory)) as inner:
            inner.run(chain(name), 400)

    profd.profile("--unit", "web").having("_inner").assert_all("alpha_inner", 300)
    profd.profile("--cgroup", cgroup.path / "web.service").having("_inner").assert_all("alpha_inner", 300)
    profd.profile("--container", "c0ffee").having("_inner").assert_all("beta_inner", 300)
    assert profd.profile("--cgroup", cgroup.path.name).total == profd.profile().total
    assert re.search(r"UNIT\n(.*\n)*.*% +1  web\.service\n", profd.ask("top", "--by", "unit").stdout)
    assert re.search(rf"% +1  {container}\n", profd.ask("top", "--by", "container").stdout)
    assert "The nearest are: web.service" in profd.ask("dump", "--unit", "db", check=False).stderr


def test_children_of_a_process_older_than_profd_are_found(cgroup, start_profd, chain, lives):
    parent = cgroup.start(lives, "repeat", 1, lives, "repeat", 1, chain("gamma"), -100)
    parent.reached()
    profd = start_profd()
    parent.go_on()
    parent.finish()
    assert profd.profile("--pid", parent.pid, "--children").count("gamma_inner") > 50


def test_hostile_names_stay_text(cgroup, profd, lives):
    name = b"\033[2J;a\n&=% \xe6\xbc"
    cgroup.run(lives, "named", name)
    for arguments in ["top"], ["top", "--by", "thread"], ["top", "--by", "process"], ["dump"]:
        assert "\\x1b[2J;a\\x0a&=% \\xe6\\xbc" in profd.ask(*arguments).stdout
    profd.profile("--comm", name).assert_all(r"^\\x1b\[2J:a\\x0a&=% \\xe6\\xbc;", 100)


def test_status_shows_events_counts_and_its_own_cost(profd, alpha):
    status, text = profd.status(), profd.ask("status").stdout
    assert status["samples"] == profd.samples() and status["samples_lost"] == 0
    assert 0 < status["cpu_seconds"] < 2 * status["uptime_seconds"] and status["memory_bytes"] > 2**20
    assert re.search(r"Events: +cpu-clock at 997 Hz on CPUs? 0", text)
    assert re.search(rf"Samples: +{status['samples']} taken, 0 lost", text)
    assert re.search(r"Uptime: +[\d.]+ s\n(.*\n)+Own CPU: +[\d.]+ s .*\nMemory: +[\d.]+ MiB", text)


def test_curl_is_a_second_client(profd, alpha):
    def get(target):
        body, code = run(
            "curl", "-s", "-w", "\n%{http_code}", "--unix-socket", profd.socket, f"http://p{target}"
        ).stdout.rsplit("\n", 1)
        return int(code), json.loads(body)

    assert get("/v1/status")[1]["samples"] > 200
    assert get(f"/v1/process?pid={alpha.pid}")[1]["state"] == "exited"
    assert get("/v2/status")[0] == 404
    for query in "pid=x", "colour=red", "children=1", "children=0&pid=1", "last=0", "pid":
        code, body = get(f"/v1/profile?{query}")
        assert code == 400 and body["error"]


def test_the_socket_comes_from_the_environment(profd):
    assert "Uptime" in run(PROFCTL, "status", env={"PROFD_SOCKET": profd.socket}).stdout
