"""The history on disk through stops, crashes, and disks that are full, slow or damaged."""

import contextlib
import datetime
import errno
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import time

import pytest
from rig import BUILD, PROFCTL, TOP, Daemon, Profile, run, stopped, wait_until

pytestmark = pytest.mark.waits


def store_of(profd):
    return profd.status()["store"]


def stored_samples(profd):
    result = profd.ask("dump", "--format", "folded", "--since", "1d", check=False)
    assert result.returncode == 0 or "No samples" in result.stderr, result.stderr
    assert "left out" not in result.stderr
    return sum(int(line.rsplit(" ", 1)[1]) for line in result.stdout.splitlines())


def contents(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


def test_a_clean_stop_loses_nothing_not_even_the_last_names(cgroup, profd, restart, chain):
    cgroup.run(chain("alpha"), 300)
    before, samples = profd.profile(), profd.status()["samples"]
    profd = restart(profd)
    assert profd.profile().lines == before.lines and before.total == samples

    cgroup.run(chain("beta"), 100)
    profd = restart(profd)
    assert profd.profile().count(";main;beta_outer;beta_inner") > 90
    assert [stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (profd.state, *profd.state.iterdir())] == [0] * 4
    assert f"in {profd.state}; keeps up to 7 days within 1.0 GiB" in profd.ask("status").stdout


def test_a_kill_or_a_power_cut_loses_at_most_ten_seconds(cgroup, mounts, start_profd, chain, scratch):
    """What has not reached the loop device's file is what a power cut would lose."""
    image, cut_image = scratch / "disk.img", scratch / "cut.img"
    run("mke2fs", "-q", "-t", "ext4", image, "32M")
    state = mounts.mount("ext4", scratch / "disk", "loop,commit=600", image) / "state"
    profd = start_profd("--frequency", 99, prefix=mounts.enter, state=state)
    cgroup.start(chain("alpha"), 60000)
    began = time.monotonic()
    while time.monotonic() < began + 12:
        assert store_of(profd)["unwritten_seconds"] < 10
        time.sleep(0.2)
    wait_until(lambda: store_of(profd)["unwritten_seconds"] > 4, "the worst moment")
    promised = profd.profile("--until", "10s").total
    profd.kill()
    run("cp", image, cut_image)
    cgroup.workloads[0].kill()

    for survivor in state, mounts.mount("ext4", scratch / "cut", "loop", cut_image) / "state":
        profd = start_profd("--frequency", 99, prefix=mounts.enter, state=survivor)
        assert stored_samples(profd) >= promised > 20 and store_of(profd)["set_aside"] is None


def test_200_kills_at_random_moments_each_leave_a_store_that_opens(cgroup, start_profd, chain, scratch):
    """The daemon writes as it starts and as it stops, so most of the kills come then."""
    chance, state = random.Random(200), scratch / "state"
    cgroup.start(chain("alpha"), 600000)
    most_stored = 0
    for _ in range(200):
        profd = Daemon(scratch, "--cgroup", cgroup.path, "--frequency", 997, state=state)
        try:
            if chance.random() < 0.6:
                profd.wait_until_ready().process.send_signal(signal.SIGTERM)
                wait_until(
                    lambda: profd.process.poll() is not None or has_grown(state, time.time()), "the last write", pause=0
                )
                time.sleep(chance.random() ** 3 / 200)
            else:
                time.sleep(chance.random() / 30)
        finally:
            profd.kill()
        assert "damaged" not in profd.log() and "Cannot write" not in profd.log(), profd.log()
        stored = check_database(state)
        assert stored >= most_stored
        most_stored = stored

    cgroup.workloads[0].kill()
    cgroup.workloads[0].wait()
    profd = start_profd(state=state)
    assert stored_samples(profd) == most_stored > 200
    assert not list(state.glob("*damaged*"))


def has_grown(state, now):
    with contextlib.suppress(FileNotFoundError):
        return now - (state / "history.db-wal").stat().st_mtime < 0.005
    return False


def check_database(state):
    """Returns its samples. It leaves the log as it is, for profd to recover."""
    if not (state / "history.db").exists():
        return 0
    copy = state.with_name("copy")
    run("sh", "-c", 'rm -rf "$1" && cp -r "$0" "$1"', state, copy)
    with contextlib.closing(sqlite3.connect(copy / "history.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if database.execute("PRAGMA user_version").fetchone() == (0,):
            return 0
        return database.execute("SELECT total(samples) FROM blocks").fetchone()[0]


def test_on_a_full_disk_sampling_goes_on_and_writing_resumes(cgroup, mounts, start_profd, restart, chain, scratch):
    disk = mounts.mount("tmpfs", scratch / "disk", "size=1m")
    profd = start_profd(prefix=mounts.enter, state=disk / "state")
    cgroup.run(chain("alpha"), 200)
    profd = restart(profd, prefix=mounts.enter)
    with pytest.raises(OSError) as failure:
        mounts.seen(disk / "filler").write_bytes(bytes(2**21))
    assert failure.value.errno == errno.ENOSPC
    cgroup.run(chain("beta"), 200)
    wait_until(lambda: store_of(profd)["state"] == "failing", "a write to fail")

    cgroup.run(chain("gamma"), 200)
    assert "Not being written: the disk is full." in profd.ask("status").stdout
    meanwhile = profd.profile()
    assert all(meanwhile.count(f"{name}_inner") > 180 for name in ("alpha", "beta", "gamma"))
    mounts.seen(disk / "filler").unlink()
    profd.wait_until_stored()
    assert store_of(profd)["state"] == "writing" and profd.status()["samples_lost"] == 0
    assert profd.log().count("the disk is full") == 1 and "being written" in profd.log()
    profd.kill()
    assert restart(profd, prefix=mounts.enter).profile().lines == meanwhile.lines


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_disk_that_fails_from_the_start_can_still_be_read(
    cgroup, mounts, start_profd, restart, chain, scratch, fault
):
    disk = mounts.mount("tmpfs", scratch / "disk", "size=1m")
    profd = start_profd(prefix=mounts.enter, state=disk / "state")
    cgroup.run(chain("alpha"), 200)
    profd.stop()
    mounts.run("mount", "-o", "remount,ro" if fault == "read-only" else "remount,rw", disk)
    mounts.run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k", check=False)
    profd = restart(profd, prefix=mounts.enter)
    cgroup.run(chain("beta"), 200)
    assert fault in store_of(profd)["problem"]
    assert profd.profile().count("alpha_inner") > 180 and profd.profile().count("beta_inner") > 180

    mounts.run("mount", "-o", "remount,rw,size=4m", disk)
    wait_until(lambda: store_of(profd)["state"] == "writing", "writing to resume")
    assert restart(profd, prefix=mounts.enter).profile().count("(alpha|beta)_inner") > 360


def test_a_hung_disk_and_queries_that_wait_for_it_cost_no_samples_and_no_recent_answers(
    cgroup, mounts, fuse, start_profd, restart, chain
):
    server, _, mounted = fuse
    profd = start_profd(prefix=mounts.enter, state=mounted / "state")
    cgroup.run(chain("beta"), 20)
    with stopped(server):
        waiting = [
            subprocess.Popen([PROFCTL, "--socket", profd.socket, "dump", "-S", "1d", "-o", "/dev/null"])
            for _ in range(3)
        ]
        cgroup.run(chain("alpha"), 300)
        wait_until(lambda: store_of(profd)["state"] == "slow", "the status to notice")
        assert "alpha_inner" in profd.ask("top", "--since", "13s", "--comm", "alpha", timeout=5).stdout
        meanwhile = profd.profile()
        assert profd.status()["samples_lost"] == 0 and meanwhile.count("alpha_inner") > 280
        assert [query.poll() for query in waiting] == [None] * 3
    assert [query.wait() for query in waiting] == [0] * 3
    assert restart(profd, prefix=mounts.enter).profile().lines == meanwhile.lines


def test_a_writer_that_dies_is_replaced(cgroup, profd, restart, chain):
    cgroup.run(chain("alpha"), 200)
    os.kill(profd.helper("profd-store"), signal.SIGKILL)
    wait_until(lambda: "has died" in profd.log(), "the death to be noticed")
    assert restart(profd).profile().count("alpha_inner") > 180


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


DAMAGES = {
    "middle": lambda path: overwrite(path, 2048, bytes(range(256)) * 24),
    "cut": lambda path: os.truncate(path, 5000),
    "table-gone": lambda path: run("sqlite3", path, "DROP TABLE counts"),
    "someone-elses": lambda path: (path.unlink(), run("sqlite3", path, "CREATE TABLE notes(text)")),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_ruined_store_is_set_aside_whole_and_profd_starts(cgroup, profd, restart, chain, damage):
    cgroup.run(chain("alpha"), 100)
    profd.stop()
    DAMAGES[damage](profd.state / "history.db")
    damaged = (profd.state / "history.db").read_bytes()
    profd = restart(profd)
    name = store_of(profd)["set_aside"]
    assert (profd.state / name).read_bytes() == damaged and name in profd.log() and name in profd.ask("status").stdout
    cgroup.run(chain("beta"), 100)
    assert restart(profd).profile().count("beta_inner") > 90


def test_a_store_that_a_query_cannot_read_is_told_and_then_replaced(cgroup, profd, restart, chain):
    cgroup.run(chain("alpha"), 100)
    profd = restart(profd)
    cgroup.run(chain("beta"), 100)
    profd.wait_until_stored()
    run("sqlite3", "-cmd", ".timeout 5000", profd.state / "history.db", "ALTER TABLE blocks RENAME tier TO tear")
    text = profd.ask("dump").stdout
    assert "The history on disk is left out: it is damaged, and profd is repairing it." in text and "beta_inner" in text
    wait_until(lambda: store_of(profd)["set_aside"], "the store to be set aside")
    assert restart(profd).profile().count("(alpha|beta)_inner") > 180


def test_a_store_that_is_deleted_begins_again_with_what_memory_has(cgroup, profd, restart, chain):
    cgroup.run(chain("alpha"), 100)
    run("rm", "-r", profd.state)
    assert restart(profd).profile().count("alpha_inner") > 90


def test_a_store_from_a_newer_release_is_refused_and_left_untouched(cgroup, profd, restart, chain):
    profd.stop()
    run("sqlite3", profd.state / "history.db", "PRAGMA user_version = 1000")
    before = contents(profd.state)
    profd = restart(profd)
    cgroup.run(chain("alpha"), 100)
    text = profd.ask("dump").stdout
    assert "alpha_inner" in text and "left out: the store is from a newer release" in text
    assert "newer release" in profd.ask("status").stdout and "left untouched" in profd.log()
    profd.stop()
    assert contents(profd.state) == before


def test_two_daemons_never_share_a_store(cgroup, profd, start_profd, restart, chain):
    cgroup.run(chain("alpha"), 100)
    profd = restart(profd)
    second = start_profd(state=profd.state)
    cgroup.run(chain("beta"), 100)
    assert store_of(second)["problem"] == "another profd is using it" and second.profile().count("alpha") == 0
    profd.stop()
    wait_until(lambda: store_of(second)["state"] == "writing", "the second to take over")
    profile = second.profile()
    assert restart(second).profile().lines == profile.lines
    assert 90 < profile.count("alpha_inner") < 130 and 90 < profile.count("beta_inner") < 130


def test_a_write_error_that_passes_costs_nothing(cgroup, profd, restart, chain):
    cgroup.run(chain("alpha"), 100)
    profd.wait_until_stored()
    writer = profd.helper("profd-store")
    resource.prlimit(writer, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    cgroup.run(chain("beta"), 100)
    wait_until(lambda: store_of(profd)["state"] == "failing", "a write to fail")
    time.sleep(3)
    resource.prlimit(writer, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    samples = profd.status()["samples"]
    profd = restart(profd)
    assert stored_samples(profd) == samples and not list(profd.state.glob("*damaged*"))


@pytest.mark.parametrize(
    "text, store",
    [
        ("HistoryAge=36h\nHistorySize=200M", {"max_age_seconds": 36 * 3600, "max_bytes": 200 * 2**20}),
        ("historyage = 2 weeks\nHistorySize=5GiB\nHistorySize=", {"max_age_seconds": 14 * 86400, "max_bytes": 2**30}),
        ("HistoryAge=off", None),
        ("HistorySize=0", None),
    ],
)
def test_the_limits_are_configurable(start_profd, scratch, text, store):
    (scratch / "profd.conf").write_text(text)
    profd = start_profd("--config", scratch / "profd.conf")
    assert (store_of(profd) and {key: store_of(profd)[key] for key in store}) == store
    assert profd.state.exists() == bool(store)


def test_the_routes_of_the_past_answer_curl(cgroup, profd, chain):
    process = cgroup.run(chain("alpha"), 200)

    def get(target):
        return json.loads(run("curl", "-s", "--unix-socket", profd.socket, f"http://profd/v1/{target}").stdout)

    buckets = get("timeline?since=1h%20ago&buckets=10")["buckets"]
    assert sum(bucket["samples"] for bucket in buckets) == profd.status()["samples"]
    assert [(each["pid"], each["name"]) for each in get("sightings")["processes"]] == [(process.pid, "alpha")]
    assert "Write it like" in get("profile?since=soon")["error"] and "position" in get("profile?position=2-1")["error"]


SCENE = {
    "server;f1;f2;hash_[i]": 70,
    "cc;[truncated];f3": 5,
    "server;[inferred];[unknown];schedule_[k]": 1,
    "server;[inferred];[unknown];Orders.total()_[j]": 1,
    "server;[inferred];[unknown];unread.so+0x40": 1,
    "server;[inferred];[unknown];named_late": 1,
}
COARSE, MIDDLE, FINE = "2026-01-05T00:00Z", "2026-01-07T00:00Z", "2026-01-07T01:00Z"


@pytest.mark.parametrize("version", ["1", "2", "today"])
def test_the_sample_store_of_every_version_opens_whole(start_profd, shifted_clock, scratch, version):
    """The samples are from tests/stores/make-sample.c: one scene at each of three ages."""
    state = scratch / "state"
    state.mkdir()
    if version == "today":
        run(BUILD / "tests/stores/make-sample", state / "history.db")
    else:
        shutil.copyfile(TOP / f"tests/stores/version-{version}.db", state / "history.db")
    # Its clock is what it was then, so that the periods below are in the past.
    prefix, shift = shifted_clock
    shift(int(datetime.datetime.fromisoformat("2026-01-07T01:02Z").timestamp() - time.time()))
    profd = start_profd("--frequency", 100, state=state, prefix=prefix)

    def total(since, *filters):
        result = profd.ask("dump", "-f", "folded", "--since", since, *filters, check=False)
        return Profile(result.stdout).total

    # Only history of version 1 has that mark.
    scene = SCENE if version == "1" else {stack.replace("[inferred];", ""): count for stack, count in SCENE.items()}
    assert profd.profile("--since", COARSE).lines == {stack: 3 * count for stack, count in scene.items()}
    assert total(COARSE, "--unit", "web") == 210 and total(COARSE, "--container", "c0ffee") == 15
    assert total(COARSE, "--user", 1001) == total(COARSE, "--pid", 200, "--children") == 15
    assert total(COARSE, "--pid", 100) == 222 and total(COARSE, "--pid", 302) == 2
    assert total(COARSE, "--tid", 101) == total(COARSE, "--comm", "worker") == total(COARSE, "--cpu", 1) == 70
    assert (
        total(MIDDLE, "--until", "2026-01-07T00:00:03Z") == 15 and total(FINE, "--until", "2026-01-07T01:00:03Z") == 6
    )

    text = profd.ask("dump", "--since", COARSE, "--event", "cycles", env={"TZ": "UTC"}).stdout
    assert f"Events:     {3 * sum(range(1000, 1070))} " in text and "/bin/server --id 100" in text
    assert "Period:     2026-01-05 00:00:00 to 2026-01-07 01:01:11 UTC" in text and "Lost:       3.7%" in text
    assert "Gap: profd was not running from 2026-01-05 00:01:11 to 2026-01-07 00:00:00" in text
    assert " app.c:20 " in profd.ask("top", "--since", COARSE, "--by", "line").stdout
    within = profd.ask(
        "diff", "-b", f"{COARSE}..00:00:30Z", "-a", "2026-01-05T00:00:30Z..00:01Z", check=False, env={"TZ": "UTC"}
    )
    assert within.returncode == 1 and "coarser than these periods" in within.stderr
    assert store_of(profd)["set_aside"] is None
