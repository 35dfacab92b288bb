"""Files as input: exports, pprof, folded lines and perf.data, with no daemon and no privileges."""

import gzip
import json
import os
import pathlib
import re
import socket
import subprocess
import time

import pytest
from rig import ALICE, NOBODY, PROFCTL, TO_MAIN, Profile, as_user, assert_one_message, counting_samples, run, wait_until

LINES = "app;main;parse;hash_[i] 30\napp;main;render;write_[k] 10\nworker;[truncated];libz.so.1+0x1a20 5\n"


@pytest.fixture
def offline(public_profctl, scratch):
    """offline(arguments...) runs profctl as nobody, where no daemon is."""

    def ask(*arguments, **options):
        variables = {**os.environ, "PROFD_SOCKET": "/nowhere"}
        return run(*as_user(NOBODY), public_profctl, *arguments, cwd=scratch, env=variables, **options)

    return ask


def next_second():
    time.sleep(1.01 - time.time() % 1)
    return int(time.time())


def unpacked(path):
    """All the zstd frames of an export."""
    frames = [b"\x28\xb5\x2f\xfd" + part for part in path.read_bytes().split(b"\x28\xb5\x2f\xfd")[1:]]
    return b"".join(subprocess.run(["zstd", "-dc"], input=frame, capture_output=True).stdout for frame in frames)


def rows(text):
    return sorted(text.split("\n\n")[1].splitlines())


def test_an_export_gives_the_daemons_answers_and_nothing_else(profd, unit, chain, scratch, offline, restart):
    shop, vault = unit("shop.service"), unit("vault.service")
    begin = next_second()
    shop.start("sleep", 60)
    shop.run(chain("alpha", "-g"), 300)
    vault.run(chain("secret", "-g"), 200)
    middle = next_second()
    profd = restart(profd)
    shop.run(chain("beta", "-g"), 400)
    time.sleep(1)
    end = next_second()
    time.sleep(1.2)
    period, chosen = ["--since", f"@{begin}", "--until", f"@{end}"], ["--unit", "shop"]
    profd.ask("export", *period, *chosen, "-o", scratch / "shop.profd")
    profd.ask("export", *period, "-o", scratch / "all.profd")

    for options in [], ["--event", "wall"], ["--event", "wait"], ["--focus", "beta"], ["--cpu", "0-1023"]:
        dump = ["dump", "--format", "folded", *options]
        assert offline(*dump, "shop.profd").stdout == profd.ask(*dump, *period, *chosen).stdout != ""
    for by in "function line process thread image unit user cpu cgroup parent".split():
        top = ["top", "--by", by, "-n", 1000]
        assert rows(offline(*top, "shop.profd").stdout) == rows(profd.ask(*top, *period, *chosen).stdout)
    diff = ["diff", "--before", f"@{begin}..@{middle}", "--after", f"@{middle}..@{end}", "-n", 1000]
    assert rows(offline(*diff, "shop.profd").stdout) == rows(profd.ask(*diff, *chosen).stdout)
    timelines = offline("timeline", "shop.profd", "-f", "json"), profd.ask("timeline", *period, *chosen, "-f", "json")
    ours, theirs = (json.loads(each.stdout) for each in timelines)
    assert [ours[key] for key in ("buckets", "peaks")] == [theirs[key] for key in ("buckets", "peaks")]

    text = offline("dump", "shop.profd").stdout
    assert f"Host:       {socket.gethostname()}\n" in text and "exported with --unit shop." in text
    assert "Gap: profd was not running" in text
    profd.ask("dump", *period, *chosen, "-o", scratch / "shop.pb.gz")
    assert rows(offline("top", "shop.pb.gz", "-n", 1000).stdout) == rows(
        offline("top", "shop.profd", "-n", 1000).stdout
    )
    assert all(word in unpacked(scratch / "all.profd") for word in (b"vault", b"secret_inner"))
    assert b"alpha_inner" in unpacked(scratch / "shop.profd")
    assert not re.search(b"vault|secret", unpacked(scratch / "shop.profd") + (scratch / "shop.profd").read_bytes())


def test_a_users_export_has_only_what_they_may_see(cgroup, profd, chain, scratch, ask_as, offline):
    cgroup.run(chain("secret"), 100)
    script = 'dd if=/dev/zero of=/dev/null bs=1k count=300000 2>&-; exec "$0" 60000 --password=hunter2'
    own = cgroup.start("sh", "-c", '"$@"; true', "sh", *as_user(ALICE), "sh", "-c", script, chain("alpha"))
    wait_until(lambda: "alpha_inner" in ask_as(as_user(ALICE), profd, "top", check=False).stdout, "alpha")
    scratch.chmod(0o777)
    ask_as(as_user(ALICE), profd, "export", "-o", scratch / "own.profd")

    profile = Profile(offline("dump", "own.profd", "-f", "folded").stdout)
    assert set(re.findall(r"[^;]*_\[k\]", " ".join(profile.lines))) == {"[kernel]_[k]"}
    assert not re.search(b"secret|hunter2|ksys_read", unpacked(scratch / "own.profd"))
    assert f" [{own.pid}]" in offline("top", "own.profd", "--by", "parent").stdout
    assert f" sh[{own.pid}]" in profd.ask("top", "--by", "parent").stdout
    assert profd.ask("top", "--focus", "ksys_read").stdout
    assert ask_as(as_user(ALICE), profd, "top", "--focus", "ksys_read", check=False).returncode == 1


@pytest.mark.parametrize("event", ["cpu-clock", "wait", "wall"])
def test_our_pprof_reads_back_whole(cgroup, profd, unit, chain, scratch, offline, event):
    shop = unit("shop.service")
    shop.start("sleep", 60)
    shop.run(chain("alpha", "-g"), 200)
    shop.run(chain("bare", "-s"), 200)
    time.sleep(2.2)
    period = ["--event", event, "--until", f"@{int(time.time()) - 1}"]
    profd.ask("dump", *period, "-o", scratch / "a.pb.gz")
    assert offline("dump", "a.pb.gz", "-f", "folded").stdout == profd.ask("dump", *period, "-f", "folded").stdout
    waits = [] if event == "cpu-clock" else ["--event", event, "--wait", "all"]
    for by in "line", "unit", "thread", "image":
        top = ["top", "--by", by, "-n", 1000]
        assert rows(offline(*top, "a.pb.gz", *waits).stdout) == rows(profd.ask(*top, *period, *waits[2:]).stdout)
    assert "[wait: sleep]" not in offline("top", "a.pb.gz", check=False).stdout
    assert_one_message(offline("timeline", "a.pb.gz", check=False), 1, "only totals")
    assert_one_message(offline("top", "a.pb.gz", "--since", "1s", check=False), 1, "only totals")


def test_gos_own_profiles_open_with_each_of_their_sample_types(scratch, offline):
    (scratch / "go.mod").write_text("module shop\n")
    (scratch / "shop_test.go").write_text(
        'package shop\nimport ("testing"; "time")\nvar kept []byte\n'
        "func fill() { kept = make([]byte, 1<<20) }\n"
        "func TestIt(*testing.T) { for t := time.Now(); time.Since(t) < time.Second/2; { fill() } }\n"
    )
    variables = {**os.environ, "GOCACHE": str(scratch / "cache"), "GOPATH": str(scratch / "go")}
    run("go", "test", "-vet=off", "-cpuprofile=cpu.prof", "-memprofile=mem.prof", cwd=scratch, env=variables)
    for name, event in ("cpu.prof", "cpu"), ("mem.prof", "alloc_space"), ("mem.prof", "alloc_objects"):
        raw = run("go", "tool", "pprof", "-raw", name, cwd=scratch, env=variables).stdout
        types, *samples = raw.split("Samples:\n")[1].split("Locations")[0].splitlines()
        column = [each.split("/")[0] for each in types.split()].index(event)
        total = sum(int(line.split(":")[0].split()[column]) for line in samples if re.match(r"[ \d]+:", line))
        assert json.loads(offline("top", name, "-e", event, "-f", "json").stdout)["weight"] == total > 0
    assert re.search(r"shop_test\.go:4 +shop\.fill", offline("top", "mem.prof", "--by", "line").stdout)
    assert_one_message(offline("top", "mem.prof", "-e", "cpu", check=False), 1, "It has alloc_objects, alloc_space")


def test_perf_data_opens(cgroup, chain, scratch, offline):
    record = "perf record -q -N -e cpu-clock -F 999 --call-graph dwarf -o".split()
    cgroup.run(*record, scratch / "perf.data", "--", chain("alpha"), 200)
    (scratch / "perf.data").chmod(0o644)
    profile = Profile(offline("dump", "perf.data", "-f", "folded").stdout)
    profile.having("alpha_inner").assert_all(f"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 100)
    assert f"Host:       {socket.gethostname()}\n" in offline("dump", "perf.data").stdout


@pytest.mark.parametrize(
    "saved",
    [
        LINES.encode(),
        LINES.replace("\n", "\r\n").encode("utf-8-sig"),
        ("# from perf\n\n" + LINES.replace("\n", "  \n\n").replace(" 30", "\t30.0").rstrip()).encode(),
        (LINES.replace(" 30", " 20") + "app;main;parse;hash_[i] 10\n").encode(),
        gzip.compress(LINES.encode()),
        ("#perf\n" + LINES).replace("\n", "\r").encode(),
    ],
    ids=["clean", "windows", "loose", "repeated", "gzip", "mac"],
)
def test_folded_lines_read_back_as_people_save_them(scratch, offline, saved):
    (scratch / "any name").write_bytes(saved)
    assert offline("dump", "any name", "-f", "folded").stdout == LINES
    top = offline("top", "any name").stdout
    assert re.search(r"\n +30 +66\.7% +66\.7% +hash \(inlined\) .* app\n", top), top
    assert "truncated 11.1%" in top


def test_folded_lines_come_through_a_pipe_and_need_no_process(offline):
    lines = "<module> (shop/cart.py:1);total (shop/cart.py:20) 7\n\x1b[2J;f 1\n"
    expected = "[unknown];<module> (shop/cart.py:1);total (shop/cart.py:20) 7\n[unknown];\\x1b[2J;f 1\n"
    padding = "# " + "." * 600 + "\n"
    assert offline("dump", "-", "-f", "folded", input=padding + lines).stdout == expected


def test_a_bad_file_gets_one_clear_message(scratch, offline):
    (scratch / "good").write_text(LINES)
    run(PROFCTL, "export", "good", "-o", "good.profd", cwd=scratch)
    run(PROFCTL, "dump", "good", "-o", "good.pb.gz", cwd=scratch)
    export, pprof = (scratch / "good.profd").read_bytes(), (scratch / "good.pb.gz").read_bytes()
    cases = [
        (b"", "empty"),
        (export[:-1], "cut short"),
        (export[:60], "cut short"),
        (export[:8] + b"\2" + export[9:], "A newer profd"),
        (export[:50] + bytes([export[50] ^ 1]) + export[51:], "damaged"),
        (export.replace(b"\r\n", b"\n"), "copied as text"),
        (pprof[:-9], "cut short"),
        (gzip.decompress(pprof)[:-3], "cut short or damaged"),
        (gzip.compress(bytes(257 << 20), 1), "over the limit of 256 MiB"),
        (b"PERFILE2" + bytes(20), "cut short or damaged"),
        (pathlib.Path("/bin/true").read_bytes(), "not a profile"),
        (b"<!doctype html>\n", "not a profile"),
        (LINES.encode("utf-16"), "UTF-16"),
        (LINES[:-4].encode(), "line 3 has no count"),
        (b"a;b 1\na;c\na;d 2\n", "Line 2 is not a stack and a count"),
        (b"a;b 1 2\na;c 3 0\n", "two counts"),
        (b"a;b 0\n", "no samples"),
        (b"a;b 2\na;c 0.4\n", "line 2 is not a whole number"),
        (b"a;b 9000000000000000000\n", "add up to more"),
    ]
    for content, message in cases:
        (scratch / "bad.file").write_bytes(content)
        assert_one_message(offline("top", "bad.file", check=False), 1, "Cannot read bad.file: ", message)
    os.truncate(scratch / "bad.file", 1 << 40)
    assert_one_message(offline("top", "bad.file", check=False), 1, "over the limit")
    assert_one_message(offline("top", "missing.profd", check=False), 1, "No such file")
    assert_one_message(offline("top", "/tmp", check=False), 1, "a directory")
    assert_one_message(offline("top", "nginx", check=False), 2, "--unit")


def test_an_odd_line_does_not_change_how_the_others_are_read(scratch, offline):
    (scratch / "plain").write_text(LINES)
    (scratch / "odd").write_text(LINES + "kworker/u8:2-events_unbound;work 1\nswapper 1\n")
    dump = ["dump", "-f", "folded", "--comm", "app,worker"]
    assert offline(*dump, "odd").stdout == offline(*dump, "plain").stdout == LINES


def test_a_file_is_not_written_over_by_what_is_read_from_it(scratch):
    (scratch / "a.folded").write_text(LINES)
    for command in ["dump"], ["export"], ["diff", "a.folded"]:
        result = run(PROFCTL, *command, "a.folded", "--focus", "parse", "-o", "./a.folded", cwd=scratch, check=False)
        assert_one_message(result, 2, "is the file that is read")
    assert (scratch / "a.folded").read_text() == LINES


def test_a_name_in_a_list_that_matches_nothing_is_pointed_out(scratch, offline):
    (scratch / "a.folded").write_text(LINES)
    assert (
        "matches 'wroker'. The nearest are: worker, app." in offline("top", "a.folded", "--comm", "app,wroker").stderr
    )
    assert "matches" not in offline("top", "a.folded", "--comm", "app,worker").stderr
    assert "'profctl top a.folded --by function'" in offline("top", "a.folded", "--focus", "xyz", check=False).stderr
    assert "'profctl top FILE --by function'" in offline("top", "-", "--focus", "xyz", input=LINES, check=False).stderr


def test_an_export_of_some_waits_says_so_and_one_of_wall_time_defaults_to_cpu_time(
    cgroup, profd, chain, scratch, offline
):
    cgroup.start("sleep", 60)
    cgroup.run(chain("alpha"), 200)
    time.sleep(2.2)
    profd.ask("export", "--wait", "sleep", "-o", scratch / "sleep.profd")
    profd.ask("export", "--event", "wall", "-o", scratch / "wall.profd")
    assert "exported with --wait sleep." in offline("top", "sleep.profd", "--wait", "lock", check=False).stderr
    assert "cores busy" in offline("top", "wall.profd").stdout
    assert "[wait: sleep]" in offline("dump", "wall.profd", "--event", "wall", "-f", "folded").stdout


def test_nothing_outlives_a_killed_profctl(scratch):
    (scratch / "many").write_text("".join(f"app;main;f{i} 1\n" for i in range(100000)))
    with subprocess.Popen([PROFCTL, "dump", "many", "-f", "folded"], cwd=scratch, stdout=subprocess.PIPE) as profctl:
        profctl.stdout.read(1)
        daemon = (
            pathlib.Path("/proc") / pathlib.Path(f"/proc/{profctl.pid}/task/{profctl.pid}/children").read_text().strip()
        )
        path = (daemon / "cmdline").read_text().split("\0")[2]
        assert path.startswith("/tmp/") and not os.path.exists(os.path.dirname(path))
        profctl.kill()
    wait_until(lambda: not run("cat", daemon / "cmdline", check=False).stdout, "the private daemon to end")


def test_a_limit_on_growth_makes_diff_a_gate(scratch, offline):
    files = {
        "old": "app;main;parse 6000\napp;main;render 4000\n",
        "slower": "app;main;parse 7000\napp;main;render 4000\n",
        "faster": "app;main;parse 1000\napp;main;render 6000\n",
        "shifted": "app;main;parse 4000\napp;main;render 6000\n",
        "renamed": "app;main;parse_all 6000\napp;main;render 4000\n",
    }
    for name, lines in files.items():
        (scratch / name).write_text(lines)

    def gate(name, limit, *options):
        return offline("diff", "old", name, "--fail-over", limit, *options, check=False)

    assert [gate("slower", limit).returncode for limit in (5, "9.9%", 10)] == [3, 3, 0]
    assert "grown by 10.0%" in gate("slower", 5).stderr and re.search(r"\+1000 .* parse", gate("slower", 5).stdout)
    assert [gate("slower", 5, "--focus", name).returncode for name in ("parse", "render")] == [3, 0]
    assert [gate(name, 5).returncode for name in ("old", "faster", "renamed", "shifted")] == [0, 0, 0, 3]
    assert "render has grown by 20.0% of the whole" in gate("shifted", 5).stderr
    assert_one_message(gate("slower", "lots"), 2, "not a percentage")


def test_two_runs_compare_by_their_totals_and_two_periods_by_their_rates(cgroup, profd, chain, scratch, offline):
    for name, milliseconds in ("old", 300), ("new", 600):
        record = [PROFCTL, "--socket", profd.socket, "record", "-q", "-o", scratch / f"{name}.pb.gz", "--"]
        cgroup.run(*record, chain("alpha"), milliseconds)
    runs = offline("diff", "old.pb.gz", "new.pb.gz", "--fail-over", 30, check=False)
    with counting_samples():
        assert runs.returncode == 3 and re.search(r"Change: \+0\.[23]\d\d seconds", runs.stdout), runs.stdout
    assert " cores " in offline("diff", "old.pb.gz", "new.pb.gz", "--compare", "rates").stdout
    profd.ask("export", "-o", scratch / "all.profd")
    assert " cores " in offline("diff", "all.profd", "new.pb.gz").stdout
    (scratch / "lines").write_text(LINES)
    assert_one_message(offline("diff", "lines", "new.pb.gz", check=False), 1, "cannot be compared")


def test_root_records_with_no_daemon(cgroup, chain, scratch):
    """It sees a /run without the service, and a configuration that samples only the test's cgroup."""
    (scratch / "etc/profd").mkdir(parents=True)
    (scratch / "etc/profd/profd.conf").write_text(f"Cgroup={cgroup.path}\n")
    mounts = f'mount -t tmpfs none /run && mount -t overlay -o lowerdir={scratch}/etc:/etc none /etc && exec "$@"'
    alone = ["env", "-u", "PROFD_SOCKET", "unshare", "--mount", "sh", "-c", mounts, "sh"]
    output = cgroup.run(*alone, PROFCTL, "record", "-f", "folded", "--", chain("alpha"), 300).output
    Profile(output).having("alpha_inner").assert_all(f"^alpha;{TO_MAIN};alpha_outer;alpha_inner", 200)
    wait_until(lambda: not (cgroup.path / "cgroup.procs").read_text(), "the private daemon to end")
