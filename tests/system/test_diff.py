"""profctl diff: the unit of its figures, and verdicts that hold for the periods that were asked for."""

import json
import re
import time

import pytest


def next_second():
    time.sleep(1 - time.time() % 1)
    return int(time.time())


def rows_of(profd, before, after):
    diff = json.loads(profd.ask("diff", "-b", before, "-a", after, "-f", "json").stdout)
    return diff, {row["name"]: row for row in diff["changes"]}


def test_json_is_in_cores_and_a_caller_that_grew_is_not_noise(cgroup, profd, chain):
    program, periods = chain("alpha"), []
    for milliseconds in 10, 400:
        begin = next_second()
        used = cgroup.run(program, milliseconds).cpu_seconds
        end = next_second()
        periods.append(f"@{begin}..@{end}")
    diff, rows = rows_of(profd, *periods)
    assert sum(row["after"] for row in rows.values()) == pytest.approx(diff["after"]["weight"] / 1e9 / (end - begin))
    assert rows["main"]["total_after"] == pytest.approx(used / (end - begin), rel=0.3)
    assert [rows["main"][key] for key in ("within_noise", "verdict", "total_verdict")] == [False, "noise", "grew"]


def test_a_burst_in_a_step_that_is_only_partly_asked_for_decides_nothing(cgroup, profd, chain):
    alpha, beta = chain("alpha"), chain("beta")
    first = next_second()
    second = next_second()
    # It is stopped within the step, however busy the machine is.
    burst = cgroup.start(alpha, 60000)
    time.sleep(0.5)
    burst.kill()
    next_second()
    cgroup.run(beta, 200)
    end = next_second()
    before, after = f"@{first}..@{second}", f"@{second}.25..@{end}"
    _, rows = rows_of(profd, before, after)
    assert rows["beta_inner"]["verdict"] == "grew"

    row = rows["alpha_inner"]
    assert (row["verdict"], row["within_noise"]) == ("undecided", None)
    assert row["change_range"] == pytest.approx([0, row["after"] * (end - second) / (end - second - 0.25)])
    text = profd.ask("diff", "-b", before, "-a", after).stdout
    assert re.search(r"\n\+0\.000\.\.\+0\.\d+ +\? +0\.000 +0\.\d+ +\? .* alpha_inner ", text), text
    assert "Whole steps add 0.25 s" in text
    remedy = re.search(r"--before (\S+) --after (\S+)", text).groups()
    assert rows_of(profd, *remedy)[1]["alpha_inner"]["verdict"] == "grew"
