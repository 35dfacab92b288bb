"""Events that compete for a PMU, on the emulated one of the arm64 guest."""

import json
import re
import shutil
import statistics

import pytest
from arm64_guest import cross_build, cross_compile, run_job
from rig import TOP


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "bin").mkdir()
    for program in cross_build("daemon/profd", "client/profctl"):
        shutil.copy(program, root / "bin")
    cross_compile("-O2", "-D_GNU_SOURCE", "-o", root / "bin/pmu-hog", TOP / "tests/workloads/pmu-hog.c")
    shutil.copy(TOP / "tests/vm/pmu.sh", root / "run.sh")
    return run_job(root, tmp_path_factory.mktemp("work"))


def test_multiplexed_events_are_scaled_to_their_true_total(out):
    alone = json.loads(out["alone.json"])["weight"] / 10
    scaled = [json.loads(out[f"counter{number}.json"])["weight"] for number in range(1, 13)]
    print(f"{scaled} instructions, and {alone} with the PMU to itself")
    # Each is an estimate from half of the time, and would be half of the total if it were not scaled.
    assert statistics.fmean(scaled) == pytest.approx(alone, rel=0.15)
    assert scaled == pytest.approx([alone] * len(scaled), rel=1 / 3)


def test_a_multiplexed_event_is_reported(out):
    assert out["multiplexed.log"].count("'counter12' is on the PMU for") == 1
    assert 30 < int(re.search(r"counter12 is on the PMU for (\d+)%", out["multiplexed.status"])[1]) < 70
    assert "cpu-clock is on" not in out["multiplexed.status"]


def test_a_group_that_never_runs_is_reported(out):
    assert out["starved.log"].count("The group of 'cycles' takes no samples on CPU 0") == 1
    assert "cycles takes no samples" in out["starved.status"]
    assert re.search("reduced +Counters +The group of 'cycles' takes no samples", out["check"])


def test_a_host_without_guests_has_no_samples_of_them(out):
    assert json.loads(out["host.json"])["samples"] > 100 and out["guest.json"] == ""
