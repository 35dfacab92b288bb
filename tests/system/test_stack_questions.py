"""Questions about stacks and names on the command line."""

import json
import re
import time

import pytest
from rig import PROFCTL, Profile, assert_one_message, run

LINES = """\
app;main;load;parse(int);copy_[i];malloc 40
app;main;load;read_[k];copy_page_[k] 30
app;main;render;malloc;malloc 20
app;main;render;operator[] 6
app;[truncated];malloc 3
app;malloc 1
"""


@pytest.fixture
def ask(scratch):
    (scratch / "lines").write_text(LINES)
    return lambda command, *options, **keywords: run(PROFCTL, command, scratch / "lines", *options, **keywords)


def folded(ask, *options):
    return dict(Profile(ask("dump", "-f", "folded", *options).stdout).lines)


def top(ask, *options):
    rows = json.loads(ask("top", "-f", "json", *options).stdout)["rows"]
    return [(row["name"], row["self_weight"], row["total_weight"]) for row in rows]


@pytest.mark.parametrize(
    "options, total",
    [
        (["--focus", "malloc"], 64),
        (["--focus", "^copy$"], 40),
        (["--focus", "parse(int)"], 40),
        (["--focus", r"_\[k\]$"], 30),
        (["--focus", "[truncated]"], 3),
        (["--focus", "[truncated]", "--focus", "render"], 29),
        (["--ignore", "malloc|read"], 6),
        (["--focus", "malloc", "--ignore", "load"], 24),
        (["--focus", "malloc", "--hide", "malloc"], 64),
    ],
)
def test_focus_and_ignore_select_whole_stacks(ask, options, total):
    assert sum(folded(ask, *options).values()) == total


def test_a_hidden_functions_time_is_its_callers(ask):
    assert folded(ask, "--hide", "malloc|parse", "--hide", r"_\[k\]") == {
        "app;main;load;copy": 40,
        "app;main;load": 30,
        "app;main;render": 20,
        "app;main;render;operator[]": 6,
        "app;[truncated];[hidden]": 3,
        "app;[hidden]": 1,
    }


def test_callers_and_totals(ask):
    direct = [row[:2] for row in top(ask, "--callers", "malloc") if row[1]]
    assert direct == [("copy", 40), ("render", 20), ("[unknown]", 3), ("[no caller]", 1)]
    assert ("main", 0, 60) in top(ask, "--callers", "malloc")
    assert top(ask, "--sort", "total", "-n", 3) == [("main", 0, 96), ("load", 0, 70), ("malloc", 64, 64)]


@pytest.mark.parametrize(
    "options, message",
    [
        (["--focus", "operator[]x["], "not a regular expression"),
        (["--hide", ""], "empty"),
        (["--ignore", "(a{99}){99}"], "may multiply to"),
        (["--focus", r"(a*)*\1"], "back-references"),
        (["--callers", "a", "--by", "unit"], "--by function"),
        (["--sort", "name"], "self or total"),
    ],
)
def test_a_bad_pattern_is_wrong_usage(ask, options, message):
    assert_one_message(ask("top", *options, check=False), 2, message)


def test_a_handful_of_samples_is_too_few_to_judge(ask):
    text = ask("top", "--focus", "operator").stdout
    assert "too few samples to judge" in text and "operator[]" in text and "main" not in text
    assert "too few to judge" in ask("dump", "--focus", "operator").stdout
    assert "too few" not in ask("top").stdout and "main" in ask("top").stdout


def test_names_are_lists_and_globs_and_a_wrong_one_gets_the_nearest(profd, unit, chain):
    for name, program in ("postgresql@15-main.service", "alpha"), ("nginx.service", "beta"), ("cron.service", "gamma"):
        unit(name).run(chain(program), 60)

    def programs(*options):
        return {line.split(";")[0] for line in profd.profile(*options).having("_inner").lines}

    assert programs("--unit", "postgresql") == programs("--unit", "postgres*") == {"alpha"}
    assert programs("--unit", "nginx,cron") == programs("--unit", "nginx", "--unit", "c???") == {"beta", "gamma"}
    assert programs("--comm", "*ta,gamma") == {"beta", "gamma"}
    for option, typed, nearest in ("--unit", "postgres", "postgresql@15-main"), ("--unit", "ngnix", "nginx"):
        assert_one_message(profd.ask("dump", option, typed, check=False), 1, f"The nearest are: {nearest}.service")
    assert_one_message(profd.ask("dump", "--comm", "Gama", check=False), 1, "The nearest are: gamma")
    assert_one_message(profd.ask("dump", "--unit", "cron", "--comm", "beta", check=False), 1, "match the filter")


def test_a_process_shows_its_parents_and_a_dump_its_filter(cgroup, profd, chain, restart):
    first = cgroup.run("bash", "-c", """sh -c '"$0" 200; true' "$0"; true""", chain("alpha"))
    chain_of_parents = rf"sh\[\d+\] < bash\[{first.pid}\]"
    for daemon in profd, None:
        daemon = daemon or restart(profd)
        text = daemon.ask("dump", "--comm", "alpha", "--focus", "inner").stdout
        assert re.search(rf"\nParents: +{chain_of_parents}", text), text
        assert "\nFilter:     Name alpha, stacks with inner\n" in text
        rows = json.loads(daemon.ask("top", "--since", "1h", "--by", "process", "-f", "json").stdout)["rows"]
        assert rows[0]["name"] == "alpha" and re.match(chain_of_parents, rows[0]["parents"])


def test_a_timeline_can_follow_one_function(cgroup, profd, chain):
    cgroup.run(chain("alpha"), 200)
    time.sleep(1)
    cgroup.run(chain("beta"), 200)
    buckets = json.loads(profd.ask("timeline", "--focus", "beta_inner", "-f", "json").stdout)["buckets"]
    assert buckets[0]["samples"] == 0
    assert sum(bucket["samples"] for bucket in buckets) == profd.samples("--focus", "beta_inner") > 0
