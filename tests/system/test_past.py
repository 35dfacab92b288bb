"""Questions about the past: periods, clocks, timeline, diff, and names after the fact."""

import contextlib
import datetime
import math
import os
import pathlib
import re
import shutil
import time

import pytest
from files import build_id_path, split
from rig import NOBODY, PROFCTL, TO_MAIN, Cgroup, Profile, counting_samples, run

CONTAINER = "0123456789abcdef" * 4


def next_second():
    """Waits for a whole second, so that what follows shares none with what came before."""
    second = math.floor(time.time()) + 1
    time.sleep(second - time.time() + 0.01)
    return second


def between(begin, end):
    return "--since", f"@{begin}", "--until", f"@{end}"


def table(text):
    """The rows under the titles of top or diff, in any order."""
    return sorted(text.split("\n\n")[1].splitlines())


def test_every_filter_and_grouping_works_on_what_is_long_gone(cgroup, start_profd, restart, chain, scratch, two_cpus):
    profd = start_profd("--event", "cpu-clock", "--event", "page-faults/period=5/")
    programs = [shutil.copy(chain(name, "-g"), scratch) for name in ("alpha", "beta")]
    with contextlib.closing(Cgroup(cgroup.path / f"docker-{CONTAINER}.scope")) as container:
        alpha = container.run("taskset", "-c", two_cpus[1], "setpriv", f"--reuid={NOBODY}", programs[0], 200)
    parent = cgroup.run("taskset", "-c", two_cpus[0], "sh", "-c", '"$0" 200; true', programs[1])
    filters = [
        [],
        ["--pid", alpha.pid],
        ["--pid", parent.pid, "--children"],
        ["--tid", alpha.pid],
        ["--comm", "beta"],
        ["--unit", f"docker-{CONTAINER}.scope"],
        ["--cgroup", f"/{cgroup.path.name}/docker-{CONTAINER}.scope"],
        ["--container", CONTAINER[:12]],
        ["--user", NOBODY],
        ["--cpu", two_cpus[0]],
        ["--event", "page-faults"],
    ]

    def answers(daemon):
        groupings = "function line process thread image unit container user".split()
        tops = [daemon.ask("top", "--since", "1h", "--by", by, "-n", 1000).stdout for by in groupings]
        # The first column is a rate, and the period has grown.
        rows = [sorted(" ".join(row.split()[1:]) for row in table(top)) for top in tops]
        return [daemon.profile(*each).lines for each in filters], rows

    before = answers(profd)
    for program in programs:
        os.unlink(program)
    later = restart(profd, "--event", "cpu-clock", "--event", "page-faults/period=5/")
    assert answers(later) == before
    assert all(sum(lines.values()) > 5 for lines in before[0])
    assert "Whole stacks" in later.ask("explain", "--pid", alpha.pid, "--since", "1h").stdout


def test_a_period_has_just_its_samples_and_tells_its_gaps(cgroup, profd, restart, chain):
    alpha, beta = chain("alpha"), chain("beta")
    first = next_second()
    early = cgroup.run(alpha, 300)
    second = next_second()
    profd.stop()
    time.sleep(1)
    profd = restart(profd)
    third = next_second()
    cgroup.run(beta, 300)
    fourth = next_second()

    profd.profile(*between(first, second)).assert_all("^(alpha|sh);", 280)
    profd.profile(*between(second, fourth)).assert_all("^(beta|sh);", 280)
    text = profd.ask("dump", *between(first, fourth), env={"TZ": "Asia/Kolkata"}).stdout
    india = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    begin, end = (f"{datetime.datetime.fromtimestamp(at, india):%F %T}" for at in (first, fourth))
    assert text.startswith(f"Period:     {begin} to {end} IST ({fourth - first:.2f} s)\n"), text
    assert re.search(r"Gap: profd was not running from .* IST \(1\.\d\d s\)", text), text
    assert profd.ask("dump", "--since", begin, "--until", end, env={"TZ": "Asia/Kolkata"}).stdout == text

    elsewhere = profd.ask("dump", "--pid", early.pid, "--since", f"@{third}", check=False)
    assert (
        elsewhere.returncode == 1
        and f"ran as alpha from {datetime.datetime.fromtimestamp(first):%F %T}" in elsewhere.stderr
    )
    hint = re.search(r"Ask with (--since \S+ --until \S+)\.", elsewhere.stderr)[1]
    assert profd.profile("--pid", early.pid, *hint.split()).count("alpha_inner") > 280
    too_early = profd.ask("top", "--since", "3h", "--until", "2h", check=False)
    assert (
        too_early.returncode == 1
        and "nothing was recorded" in too_early.stderr
        and "History begins at" in too_early.stderr
    )


def test_a_process_stays_one_across_a_restart_and_a_reused_pid_is_two(cgroup, profd, restart, lives, chain):
    steady = cgroup.start(chain("steady"), 60000)
    reuser = cgroup.start(lives, "reuse_pid", chain("alpha"), chain("alpha"))
    pid = reuser.reached()
    profd = restart(profd)
    reuser.go_on()
    reuser.finish()
    rows = profd.ask("top", "--since", "1h", "--by", "process").stdout
    assert rows.count(f" {steady.pid}  steady ") == 1 and rows.count(f" {pid}  alpha ") == 2, rows


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["top", "--since", "soon"], "Write it like 90s"),
        (["dump", "--until", "1403"], "could be a span"),
        (["timeline", "--since", "2026-10-25 02:30"], "came twice. Write 2026-10-25T02:30:00+0200 or"),
        (["explain", "--pid", 1, "--since", "5m", "--until", "10m"], "--since must be before --until"),
        (["top", "--since", "5m", "--since", "6m"], "given twice"),
        (["diff", "--before", "10m..5m"], "Give both periods"),
        (["diff", "--before", "10m", "--after", "5m.."], "Write it like 14:00..14:05"),
        (["top", "--since", "\x1b[2J"], r"'\x1b[2J' is not a time"),
    ],
)
def test_a_bad_time_gets_an_example(scratch, arguments, message):
    result = run(PROFCTL, "--socket", scratch / "none", *arguments, check=False, env={"TZ": "Europe/Berlin"})
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1, result.stderr


def test_a_beginning_in_the_future_gets_an_example(profd):
    result = profd.ask("top", "--since", "tomorrow 12:00", check=False)
    assert result.returncode == 1 and "future" in result.stderr and "'yesterday 23:50'" in result.stderr


@pytest.mark.parametrize("step", [3600, -3600, 30 * 86400])
def test_a_stepped_clock_loses_neither_the_last_ten_seconds_nor_their_order(
    cgroup, start_profd, restart, shifted_clock, step
):
    prefix, shift = shifted_clock
    profd = start_profd(prefix=prefix)
    busy = "import time\nwhile time.process_time() < 0.3: pass"
    first = next_second()
    before = cgroup.run("/usr/bin/python3", "-c", busy)
    second = next_second()
    time.sleep(0.3)
    shift(step)
    after = cgroup.run("/usr/bin/python3", "-c", busy)

    for _ in range(2):
        top = profd.ask("top", "--by", "process").stdout
        assert f" {before.pid} " in top and f" {after.pid} " in top and "The clock was set from" in top, top
        assert float(re.match(r"Last ([\d.]+) s", top)[1]) < 10
        assert profd.profile(*between(first, second)).total == profd.profile("--pid", before.pid).total
        assert profd.profile("--since", f"@{second + step}").total == profd.profile("--pid", after.pid).total
        assert profd.ask("dump", *between(second + 60, second + 70), check=False).returncode == 1
        profd = restart(profd, prefix=prefix)


@pytest.mark.parametrize("error", [30 * 86400, -30 * 86400])
def test_runs_with_a_wrong_clock_neither_expire_nor_hide_history(
    cgroup, start_profd, restart, shifted_clock, chain, error
):
    prefix, shift = shifted_clock
    profd = start_profd(prefix=prefix)
    begin = math.floor(time.time())
    cgroup.run(chain("alpha"), 200)
    for seconds in error, error, 0:
        profd.stop()
        shift(seconds)
        profd = restart(profd, prefix=prefix)
        assert profd.profile("--since", "1h").count("alpha_inner") > 180
        assert profd.profile("--since", f"@{begin - 60}").count("alpha_inner") > 180
        assert profd.status()["history_seconds"] < 600


@pytest.mark.parametrize("offset", [1000000, -60])
def test_a_time_namespace_changes_nothing(cgroup, start_profd, restart, chain, offset):
    if not os.path.exists("/proc/self/ns/time"):
        pytest.skip("needs time namespaces")
    running = cgroup.start(chain("alpha"), -200)
    running.reached()
    profd = start_profd(prefix=["unshare", "--time", f"--monotonic={offset}", f"--boottime={2 * offset}"])
    assert (
        pathlib.Path(f"/proc/{profd.process.pid}/ns/time").readlink() != pathlib.Path("/proc/self/ns/time").readlink()
    )
    begin = math.floor(time.time())
    running.go_on()
    running.finish()
    cgroup.run(chain("beta"), 200)
    for _ in range(2):
        for period in ("--since", "10s"), between(begin, math.ceil(time.time())):
            for name in "alpha", "beta":
                assert profd.profile(*period).count(f"^{name};{TO_MAIN};{name}_outer;{name}_inner") > 180
        profd = restart(profd)


def test_the_timeline_blames_a_peak_on_what_rose_not_on_what_is_largest(cgroup, profd, restart, chain, two_cpus):
    steady, burst = chain("steady"), chain("burst")
    begin = next_second()
    cgroup.start("taskset", "-c", two_cpus[0], steady, 60000)
    time.sleep(2)
    at = next_second()
    process = cgroup.run("taskset", "-c", two_cpus[1], burst, 600)
    time.sleep(1)
    profd.stop()
    time.sleep(2)
    lines = restart(profd).ask("timeline", "--since", f"@{begin}").stdout.splitlines()

    assert max(map(len, (line for line in lines if not line.startswith("Gap")))) <= 80
    assert sum("█" in line for line in lines) >= 6 and sum("·" in line for line in lines) == 8
    peak = re.search(rf"\n +\d  (\S+) +(\S+) .* burst\[{process.pid}\] +burst_inner\n", "\n".join(lines))
    # Other programs on the machine can make the steady one vary, which widens the peak.
    assert peak and peak[1] <= f"{datetime.datetime.fromtimestamp(at):%T}" < peak[2], "\n".join(lines)


def test_diff_shows_a_doubled_service_as_doubled_across_a_redeploy(cgroup, profd, restart, chain, scratch):
    def phase(service, milliseconds):
        begin = next_second()
        cgroup.run(chain("steady"), 200)
        started = time.monotonic()
        cgroup.run(service, milliseconds)
        elapsed.append(time.monotonic() - started)
        time.sleep(max(begin + 2 - time.time(), 0))
        with counting_samples():
            assert time.time() < begin + 3, "some samples fall outside the period"
        time.sleep(max(begin + 2.9 - time.time(), 0))
        return f"@{begin}..@{begin + 3}"

    elapsed = []
    chain("steady")
    old, new = chain("service"), shutil.copy(chain("service", "-DPADDING", "-no-pie"), scratch / "service-v2")
    before = phase(old, 300)
    profd = restart(profd)
    after = phase(new, 600)
    next_second()

    text = profd.ask("diff", "--before", before, "--after", after).stdout
    first = text.split("\n\n")[1].splitlines()[1].split()
    assert first[0].startswith("+") and first[5] == "service_inner", text
    change, was, now, factor = (float(word.strip("x")) for word in first[:4])
    # Time that a hypervisor takes away is sampled, but is not part of the workload's CPU time.
    assert 0.085 < was < elapsed[0] / 3 * 1.15 and 0.17 < now < elapsed[1] / 3 * 1.15, text
    with counting_samples():
        assert factor == pytest.approx(2, rel=0.1), text
    assert (change, factor) == pytest.approx((now - was, now / was), rel=0.03), text
    assert re.search(r"\n[+-]0.00\d  ~ .* steady_inner ", text), text
    assert re.search(
        r"PROCESS\n-0.\d+ .* gone  service-v2\n", profd.ask("diff", "-b", after, "-a", before, "--by", "process").stdout
    )

    profd.ask("diff", "--before", before, "--after", after, "-o", scratch / "diff.folded")
    lines = [line.rsplit(" ", 2) for line in (scratch / "diff.folded").read_text().splitlines()]
    sides = [Profile("\n".join(f"{line[0]} {line[i]}" for line in lines if line[i] != "0")) for i in (1, 2)]
    assert sides[1].lines == profd.profile("--since", after.split("..")[0], "--until", after.split("..")[1]).lines
    assert sides[0].count("service_inner$") == pytest.approx(was * 3 * 997, rel=0.1)
    uncovered = profd.ask("diff", "--before", "3h..2h", "--after", after, check=False)
    assert uncovered.returncode == 1 and "--before: No samples: nothing was recorded" in uncovered.stderr


def test_a_debug_package_names_the_frames_of_a_program_that_has_gone(
    cgroup, mounts, start_profd, restart, chain, scratch
):
    stripped, debug = split(chain("alpha", "-g"), scratch)
    installed = mounts.seen(mounts.mount("tmpfs", pathlib.Path("/usr/lib/debug")) / build_id_path(stripped))
    profd = start_profd(prefix=mounts.enter)
    cgroup.run(stripped, 200)
    stripped.unlink()
    profd = restart(profd, prefix=mounts.enter)
    unnamed = profd.profile("--comm", "app")
    assert unnamed.count(r"(;app\+0x\w+){3}") > 180

    installed.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", chain("gamma", "-g", "-falign-functions=64"), installed)
    assert profd.profile("--comm", "app").lines == unnamed.lines
    shutil.copy(debug, installed)
    named = profd.profile("--comm", "app")
    assert named.total == unnamed.total and named.count(r";main;alpha_outer;alpha_inner;spin_\[i\]") > 180
    assert re.search(r"PROCESS\n.* workload.h:\d+ +spin", profd.ask("top", "--since", "1h", "--by", "line").stdout)

    installed.unlink()
    assert restart(profd, prefix=mounts.enter).profile("--comm", "app").lines == named.lines


def test_a_debug_link_names_what_is_still_in_memory_too(cgroup, profd, chain, scratch):
    stripped, debug = split(chain("alpha", "-Wl,--build-id=none"), scratch)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    hidden = debug.rename(scratch / "hidden")
    cgroup.run(stripped, 200)
    assert profd.profile().count("alpha_inner") == 0
    stripped.unlink()
    profd.wait_until_stored()
    hidden.rename(debug)
    assert profd.profile().count(";main;alpha_outer;alpha_inner") > 180
