"""Starting, configuring and stopping profd, its roles, and what it says to bad input."""

import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess

import pytest
from rig import BUILD, NOBODY, PROFCTL, PROFD, TO_MAIN, TOP, assert_one_message, counting_samples, run, wait_until
from stalls import frozen

CLEAN = "[Daemon]\nFrequency=250\nEvent=cpu-clock\nEvent=page-faults/period=50/\n"


@pytest.fixture
def fail_profd(cgroup, scratch):
    """Runs a daemon that should refuse to start. Should it start after all, it samples only the test's cgroup."""

    def fail(*options, program=PROFD, **keywords):
        common = [
            "--config",
            "/dev/null",
            "--socket",
            scratch / "sock",
            "--cgroup",
            cgroup.path,
            "--state-dir",
            scratch / "state",
        ]
        return run(program, *common, *options, check=False, timeout=10, **keywords)

    return fail


def test_no_daemon(scratch):
    for command in "top", "dump", "status":
        assert_one_message(run(PROFCTL, "--socket", scratch / "s", command, check=False), 1, "not running", "Start it")


def test_a_stale_socket_is_explained_and_then_replaced(start_profd):
    dead = start_profd()
    helpers = dead.helpers()
    dead.process.kill()
    dead.process.wait()
    assert_one_message(dead.ask("status", check=False), 1, "stale socket", "Start it")
    wait_until(lambda: not any(os.path.exists(f"/proc/{pid}/exe") for pid in helpers), "the helpers to follow")

    successor = start_profd("--socket", dead.socket)
    assert dead.status()["pid"] == successor.process.pid


def test_a_removed_cgroup_is_reported_and_sampled_again_when_it_returns(cgroup, daemons, unit, chain):
    (cgroup.path / "service").mkdir()
    try:
        profd = daemons("--cgroup", cgroup.path / "service")
    finally:
        (cgroup.path / "service").rmdir()
    assert_one_message(profd.ask("top", check=False), 1, "cgroup has been removed", "created again")
    wait_until(lambda: "has been removed" in profd.log(), "the warning")

    unit("service").start(chain("alpha"), 30000)
    wait_until(lambda: profd.status()["samples"] > 10, "samples")
    assert profd.profile().share(rf"^alpha;{TO_MAIN};alpha_outer;alpha_inner") > 0.8
    assert profd.log().count("has been removed") == 1


def test_a_second_daemon_leaves_the_first_alone(profd, fail_profd):
    assert_one_message(fail_profd("--socket", profd.socket), 1, "already running", "--socket")
    assert profd.status()["pid"] == profd.process.pid


def test_a_file_in_the_sockets_place_is_not_removed(fail_profd, scratch):
    (scratch / "sock").write_text("precious")
    assert_one_message(fail_profd(), 1, "is not a socket")
    assert (scratch / "sock").read_text() == "precious"


def test_a_clean_stop_removes_the_socket(profd):
    profd.stop()
    assert not profd.socket.exists()


def test_sampling_without_permission(fail_profd, scratch):
    if int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 0:
        pytest.skip("this machine lets anyone sample")
    scratch.chmod(0o777)
    result = fail_profd(program=shutil.copy(PROFD, scratch), user=NOBODY)
    assert_one_message(result, 1, "perf_event_paranoid is", "systemctl start profd")
    assert not (scratch / "sock").exists()


@pytest.mark.parametrize(
    "options, status, part",
    [
        (["--colour"], 2, "Unknown option '--colour'"),
        (["start"], 2, "Unexpected argument 'start'"),
        (["--frequency"], 2, "needs a value"),
        (["--frequency", "0"], 2, "'0' is not a frequency"),
        (["--event", "cylces"], 2, "Unknown event 'cylces'"),
        (["--event", "cpu-clock/cpus=8000/"], 2, "no CPU to run on"),
        (["--ring-size", "300K"], 2, "power of two"),
        (["--replay", "perf.data"], 2, "--replay takes no"),
        (["--cgroup", "/no/such"], 1, "Cannot use the cgroup /no/such"),
        (["--cgroup", "/usr"], 1, "not a cgroup v2 directory"),
        (["--config", "/no/such"], 1, "Cannot read the configuration /no/such"),
        (["--config", "/dev/zero"], 1, "larger than"),
        (["--socket", "/no/such/sock"], 1, "Cannot listen on /no/such/sock"),
        (["--socket", "/" + "x" * 200], 1, "must have 1 to 107 bytes"),
    ],
)
def test_bad_flags_for_profd(fail_profd, options, status, part):
    assert_one_message(fail_profd(*options), status, part)


@pytest.mark.parametrize(
    "arguments, part",
    [
        ([], "Say what to do"),
        (["tpo"], "Unknown command 'tpo'"),
        (["top", "--colour"], "Unknown option '--colour'. See 'profctl top --help'"),
        (["top", "--by", "colour"], "Cannot group by 'colour'"),
        (["top", "-n", "0"], "not a number of rows"),
        (["dump", "1234"], "Unexpected argument '1234'"),
        (["dump", "--pid", "java"], "'java' is not a process id"),
        (["dump", "--pid", ""], "is empty"),
        (["dump", "--since", "1m", "--since", "2m"], "given twice"),
        (["dump", "--children"], "needs --pid"),
        (["dump", "--cpu", "3-1"], "not a list of CPUs"),
        (["dump", "--format", "\033[2J"], "Unknown format '\\x1b[2J'"),
    ],
)
def test_wrong_usage_of_profctl(scratch, arguments, part):
    assert_one_message(run(PROFCTL, "--socket", scratch / "s", *arguments, check=False), 2, part)


def test_an_event_or_a_cpu_that_is_not_sampled(profd):
    assert_one_message(profd.ask("top", "--cpu", 8000, check=False), 1, "does not sample CPU 8000")
    assert_one_message(profd.ask("top", "--event", "cycles", check=False), 1, "'cycles'", "Choose from cpu-clock")


@pytest.mark.parametrize("command", [[PROFD], [PROFCTL], [PROFCTL, "top"], [PROFCTL, "dump"], [PROFCTL, "status"]])
def test_help(command):
    assert "--socket PATH" in run(*command, "--help").stdout


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\ufeff# " + "long " * 100 + "\n" + CLEAN,
        CLEAN.replace("y=", "y = ").replace("t=", "t\t=\t"),
        CLEAN.replace("Daemon", "daemon").replace("Frequency", "FREQUENCY").replace("Event", "event"),
        CLEAN.replace("\n", "  \n\n    "),
        CLEAN.replace("[Daemon]\n", "").strip(),
        CLEAN.replace("=250", '="250"  # low').replace("=cpu-clock", "='cpu-clock' ; first"),
        "Event=cycles\nEvent=\n; gone\nFrequency=1\n" + CLEAN,
    ],
    ids=["clean", "crlf", "cr", "bom", "bom-comment", "spaces", "case", "indented", "bare", "quoted", "reset"],
)
def test_a_configuration_reads_the_same_however_it_was_saved(cgroup, daemons, scratch, text):
    (scratch / "conf").write_bytes(text.encode())
    events = daemons("--cgroup", cgroup.path, "--config", scratch / "conf").status()["events"]
    assert [(e["name"], e["frequency"], e["period"]) for e in events] == [
        ("cpu-clock", 250, None),
        ("page-faults", None, 50),
    ]


@pytest.mark.parametrize(
    "text, part",
    [
        (b"[Daemon]\n\nFrequncy=99\n", ":3: Unknown key 'Frequncy'. The keys are Frequency, "),
        (b"# comment\r\nFrequency=fast\r\n", ":2: 'fast' is not a frequency"),
        (b"[Daemon]\nFrequency 99\n", ":2: This line is not Key=value"),
        (b"[Service]\nFrequency=99\n", ":2: 'Frequency' is in the unknown section [Service]"),
        (b"Event=cpu-clock\nEvent=cylces\n", ":2: Unknown event 'cylces'"),
        (b"Socket=run/x\n", ":1: 'run/x' is not an absolute path"),
        (b"Event=" + b"x" * 500, ":1: The line is longer"),
        (CLEAN.encode("utf-16"), " holds NUL bytes, as a file saved in UTF-16 does"),
    ],
)
def test_a_bad_configuration_names_its_line(fail_profd, scratch, text, part):
    (scratch / "conf").write_bytes(text)
    assert_one_message(fail_profd("--config", scratch / "conf"), 1, f"{scratch}/conf{part}")


def test_flags_override_the_file(start_profd, scratch):
    (scratch / "conf").write_text(CLEAN)
    events = start_profd("--config", scratch / "conf", "--event", "task-clock").status()["events"]
    assert [(event["name"], event["frequency"]) for event in events] == [("task-clock", 997)]


def test_the_shipped_configuration_shows_the_true_defaults(cgroup, daemons, scratch):
    lines = (TOP / "conf/profd.conf").read_text().splitlines()
    (scratch / "conf").write_text(
        "\n".join(line[1:] if line[1:2].isupper() and line[0] == "#" else line for line in lines)
    )
    spelled_out = daemons("--cgroup", cgroup.path, "--config", scratch / "conf").status()
    default = daemons("--cgroup", cgroup.path).status()
    assert (spelled_out["events"], spelled_out["ring_bytes"]) == (default["events"], default["ring_bytes"])


def process_status(pid):
    return dict(line.split(":\t", 1) for line in pathlib.Path(f"/proc/{pid}/status").read_text().splitlines())


def test_only_the_opener_has_capabilities_and_files(cgroup, profd, chain):
    program = chain("alpha")
    cgroup.run(program, 100)
    profd.profile()
    roles = {profd.process.pid: "profd", **profd.helpers()}
    assert set(roles.values()) == {"profd", "profd-opener", "profd-symbols", "profd-store"}
    for pid, role in roles.items():
        status = process_status(pid)
        files = {os.readlink(link) for link in pathlib.Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
        assert (int(status["CapPrm"], 16) != 0) == (str(program) in files) == (role == "profd-opener")
        assert role != "profd-symbols" or status["Seccomp"] == "2"


def test_a_stuck_opener_stalls_neither_sampling_nor_answers(cgroup, start_profd, chain):
    profd = start_profd("--frequency", 199)
    # profd would continue one that is only stopped.
    with frozen(profd.helper("profd-opener")):
        cgroup.run(chain("alpha"), 500)
        status, top = profd.status(), profd.ask("top").stdout
    assert status["samples_waiting"] > 80 and status["samples_lost"] == 0
    assert "still reading names" in top and "alpha+0x" in top
    profd.profile().having("alpha_inner").assert_all(rf"^alpha;{TO_MAIN};alpha_outer", 80)


def test_a_dead_worker_is_replaced(cgroup, profd, chain):
    cgroup.run(chain("alpha"), 100)
    profd.profile()
    for pid, role in profd.helpers().items():
        if role == "profd-symbols":
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: "profd-symbols" not in profd.helpers().values(), "the workers to be reaped")
    cgroup.run(chain("beta"), 100)
    profd.profile().having("beta_inner").assert_all(rf"^beta;{TO_MAIN};beta_outer", 50)


def test_without_its_opener_profd_fails(profd):
    opener = profd.helper("profd-opener")
    os.kill(opener, signal.SIGKILL)
    assert profd.process.wait(10) == 1
    assert profd.log().count("opener process has died") == 1


def test_silent_rude_and_vanishing_clients_do_no_harm(cgroup, profd, chain):
    cgroup.run(chain("alpha"), 100)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.connect(str(profd.socket))
        for request in [b"\xff" * 999 + b"\r\n\r\n", b"GET /v1/profile HTTP/1.1\r\n\r\n"] * 10:
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(profd.socket))
                client.sendall(request)
        assert profd.profile().count("alpha_inner") > 50


def test_dev_run_shows_top_and_cleans_up(cgroup, chain):
    cgroup.start(chain("alpha"), 60000)
    before = set(os.listdir("/tmp"))
    result = run(TOP / "dev", "run", "--no-demo", "--cgroup", cgroup.path, stdin=subprocess.DEVNULL)
    assert "alpha_inner" in result.stdout and "shop" not in result.stdout
    assert not [name for name in set(os.listdir("/tmp")) - before if os.path.exists(f"/tmp/{name}/socket")]
    assert run("pgrep", "-f", f"{PROFD}.*{cgroup.path}", check=False).stdout == ""
    assert run(TOP / "dev", "run", "--colour", check=False).returncode == 2


@pytest.mark.waits
def test_dev_run_plants_an_incident_that_why_finds(cgroup):
    why = run(TOP / "dev", "run", "--cgroup", cgroup.path, stdin=subprocess.DEVNULL).stdout
    with counting_samples():
        assert re.search(r"\n1\. shop: CPU use.* in find_coupon", why), why
    assert re.search(r"price_cart > find_coupon \(shop\.c:\d+\)", why), why
    assert (cgroup.path / "cgroup.procs").read_text() == ""


def test_a_second_install_keeps_the_configuration(scratch):
    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", scratch]
    run(*install)
    (scratch / "etc/profd/profd.conf").write_text("Frequency=5\n")
    run(*install)
    assert (scratch / "etc/profd/profd.conf").read_text() == "Frequency=5\n"
