"""profctl with answers that would take a busy machine days to gather. A stand-in for profd sends them."""

import os
import random
import subprocess
import time

import pytest
from rig import BUILD, Profile, assert_one_message, run, stopped, strings
from stand_in import FUNCTIONS, field, sample, serving, tables, varint

MIB = 2**20


def distinct_samples(n_roots, n_leaves):
    """Each has 20 outer frames that it shares with some, and 10 inner ones that make its own branch of the tree."""
    choose = random.Random(1).choices
    ids = [varint(n) for n in range(128, FUNCTIONS + 1)]
    roots = [b"".join(choose(ids, k=20)) for _ in range(n_roots)]
    leaves = [b"".join(choose(ids, k=10)) for _ in range(n_leaves)]
    head, tail = sample(b"\xff" * 60).split(b"\xff" * 60)
    return b"".join(head + (root + tail + head).join(leaves) + root + tail for root in roots)


@pytest.fixture(scope="module")
def large():
    return distinct_samples(780, 1000) + tables()


@pytest.mark.parametrize("format", ["text", "folded", "html"])
def test_780000_stacks_take_little_more_memory_than_their_frames(scratch, large, format):
    if BUILD.name == "sanitized":
        pytest.skip("the sanitizer has memory of its own")
    with serving(scratch / "socket", large) as profctl:
        # time(1) forks it, so that the peak is not this large process's, which a child of it would inherit.
        command = ["/usr/bin/time", "-f", "%M", *profctl, "dump", "-f", format]
        result = subprocess.run(strings(command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    assert int(result.stderr.split()[-1]) < 200 * 1024


def test_samples_may_come_before_their_locations_and_grow_by_inlined_frames(scratch):
    with serving(scratch / "socket", sample(bytes([1, 2])) + sample(bytes([3])) * 2 + tables(inlined=1)) as profctl:
        lines = Profile(run(*profctl, "dump", "-f", "folded").stdout).lines
    assert lines == {"app;f2;f2_[i];f1;f1_[i]": 1, "app;f3;f3_[i]": 2}


def test_ctrl_z_in_the_middle_of_an_answer_loses_nothing(scratch):
    def suspend(pid):
        time.sleep(0.2)
        with stopped(pid):
            time.sleep(0.1)
        time.sleep(0.1)

    with serving(scratch / "socket", sample(b"\1") + tables(), halfway=suspend) as profctl:
        assert run(*profctl, "dump", "-f", "folded").stdout == "app;f1 1\n"


@pytest.mark.parametrize(
    "body, length",
    [
        (lambda: b"", 300 * MIB),
        (lambda: field(2, field(1, b"\1") + field(2, b"\1\1")) * (2 * MIB + 1), 200 * MIB),
        (lambda: sample(b"\1" * 4000) * 300 + tables(inlined=63), None),
    ],
    ids=["bytes", "stacks", "inlined-frames"],
)
def test_an_answer_beyond_the_limits_is_refused_without_waiting_for_its_end(scratch, body, length):
    with serving(scratch / "socket", body(), length=length) as profctl:
        result = run(*profctl, "dump", "-o", scratch / "out.json", check=False, timeout=50)
    assert_one_message(result, 1, "too large", "Narrow the query")
    assert not os.path.exists(scratch / "out.json")
