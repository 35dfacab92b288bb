"""profctl push, against a mock of Pyroscope."""

import base64
import contextlib
import os
import re
import signal
import socket
import ssl
import subprocess
import time
import types

import pytest
from mock_pyroscope import OUTAGE, OVER_THE_RATE, Pyroscope
from rig import PROFCTL, run, strings, wait_until
from server_rules import DEPTH_MAX, parca_faults
from stand_in import sample, serving, tables

pytestmark = pytest.mark.waits


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with contextlib.closing(Pyroscope()) as mock:
        yield mock


@pytest.fixture
def past(start_profd, shifted_clock):
    """with past(options...) as profd: what runs in there ran about two minutes ago, so push need not wait for it."""
    prefix, shift = shifted_clock

    @contextlib.contextmanager
    def earlier(*options):
        shift(-120 - int(time.time()) % 10)
        daemon = start_profd(*options, prefix=prefix)
        yield daemon
        # A step of the clock counts from the beginning of its second.
        time.sleep(1.01 - time.time() % 1)
        daemon.total = daemon.samples()
        shift(0)

    return earlier


@pytest.fixture
def profd(past, unit, chain):
    with past() as daemon:
        for service, name in ("web.service", "alpha"), ("db@1.service", "beta"), ("mail.service", "gamma"):
            unit(service).run(chain(name), 50)
    return daemon


@pytest.fixture
def pusher(server):
    """Starts one that goes on until the test ends."""
    with contextlib.ExitStack() as cleanup:

        def start(daemon, *options):
            command = [PROFCTL, "--socket", daemon.socket, "push", "--url", server.url, *options]
            process = cleanup.enter_context(subprocess.Popen(strings(command), stderr=subprocess.PIPE, text=True))
            cleanup.callback(process.kill)
            return process

        yield start


def push_once(profd, server, *options, check=True):
    return profd.ask("push", "--url", server.url, "--since", "3m", "--once", *options, check=check)


def test_each_service_is_a_series_with_the_labels_and_the_tenant(profd, server):
    push_once(profd, server, "--label", "region=eu west&x", "--tenant", "team-1")
    assert server.total() == profd.total and server.total("web") == profd.samples("--unit", "web") > 30
    assert {"web", "db", "mail"} <= {push.service for push in server.pushes} <= {"web", "db", "mail", "other", "kernel"}
    for push in server.pushes:
        assert push.labels == {"host": os.uname().nodename, "region": "eu west&x"}
        assert push.headers["X-Scope-OrgID"] == "team-1" and "cpu/nanoseconds" in push.profile.types
        assert parca_faults(push.plain) == []
    stacks = [stack for push in server.pushes if push.service == "db" for stack, _, _ in push.profile.samples]
    assert ("beta", "_start", "beta_inner") in {(*stack[:2], stack[-1]) for stack in stacks if len(stack) > 2}


def test_a_containers_unit_and_a_mount_have_series_of_their_own(past, unit, chain, server):
    with past() as profd:
        for name in "systemd-nspawn@box.service", "systemd-nspawn@box.service/payload":
            unit(name)
        for name in "web.service", "systemd-nspawn@box.service/payload/web.service", r"my\x2ddisk.mount":
            unit(name).run(chain("alpha"), 50)
    push_once(profd, server)
    assert {push.service for push in server.pushes} - {"other", "kernel"} == {"web", "container-box", "my-disk.mount"}


def test_it_follows_the_present(start_profd, cgroup, chain, server, pusher):
    live = start_profd()
    assert "Pushing from" in pusher(live).stderr.readline()
    cgroup.run(chain("alpha"), 100)
    total = live.samples()
    wait_until(lambda: server.total() == total, "the window", 40)
    server.assert_no_duplicates()


@pytest.mark.parametrize("since, answers, pushed", [("25s", [7, 3, 0], "f3"), ("2m", [7], "f1")])
def test_a_window_waits_for_its_names_unless_it_is_a_minute_old(scratch, server, pusher, since, answers, pushed):
    begin_ns = time.time_ns() - 30 * 10**9
    bodies = [sample(bytes([n])) + tables(frames_pending=left, begin_ns=begin_ns) for n, left in enumerate(answers, 1)]
    requests = []
    with serving(scratch / "socket", *bodies, requests=requests):
        pusher(types.SimpleNamespace(socket=scratch / "socket"), "--since", since)
        wait_until(lambda: server.pushes, "the window")
    assert [tuple(stack) for push in server.pushes for stack, _, _ in push.profile.samples] == [("app", pushed)]
    assert len(requests) == len(answers) and len(set(requests)) == 1


def test_a_large_profile_is_split_to_the_servers_limits(past, unit, build, server):
    wander = build("wander.c", "wander")
    with past("--frequency", 9973, "--stack-size", "16K") as profd:
        services = unit("wide.service"), unit("deep.service")
        for process in services[0].start(wander, 3000, 8), services[1].start(wander, 50, DEPTH_MAX):
            process.finish()
    push_once(profd, server)
    assert server.total() == profd.total and set(server.statuses) == {200}
    assert sum(len(push.profile.samples) for push in server.pushes if push.service == "wide") > 16000
    assert max(len(stack) for push in server.pushes for stack, _, _ in push.profile.samples) > DEPTH_MAX - 5
    server.assert_no_duplicates()


@pytest.mark.parametrize("limit, value", [("body_max", 6000), ("bytes_max", 6000), ("samples_max", 40)])
def test_a_server_with_a_lower_limit_gets_smaller_parts(past, cgroup, build, server, limit, value):
    with past() as profd:
        cgroup.run(build("wander.c", "wander"), 300, 8)
    if limit == "body_max":
        server.body_max = value
    else:
        server.limits[limit] = value
    push_once(profd, server)
    assert server.total() == profd.total
    server.assert_no_duplicates()


def test_it_catches_up_after_an_outage_without_duplicates(profd, server, pusher):
    server.mood = "hanging up"
    server.faults = [None, 429, None, 503]
    process = pusher(profd, "--since", "3m")
    wait_until(lambda: server.attempts >= 2, "two attempts")
    server.mood = "well"
    wait_until(lambda: server.total() == profd.total, "the rest")
    server.assert_no_duplicates()
    process.terminate()
    log = process.stderr.read()
    assert log.count("Cannot push for now") == 1 and "Pushing again" in log


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_goes_on_in_the_middle_of_a_window(profd, restart, server, pusher, scratch, stop):
    server.faults = [None] + [503] * 100
    process = pusher(profd, "--since", "3m", "--state-dir", scratch / "push")
    assert any("Cannot push" in line for line in process.stderr)
    assert "Another profctl push" in push_once(profd, server, "--state-dir", scratch / "push", check=False).stderr
    process.send_signal(stop)
    process.wait()
    server.faults = []
    again = restart(profd)
    for _ in range(2):
        push_once(again, server, "--state-dir", scratch / "push")
        assert server.total() == profd.total
    server.assert_no_duplicates()


@pytest.mark.parametrize("fault", [OUTAGE, OVER_THE_RATE, "context deadline exceeded", 422, 500, 504])
def test_the_servers_own_failures_lose_nothing(profd, server, fault):
    server.faults = [fault, None, fault]
    push_once(profd, server)
    assert server.total() == profd.total
    server.assert_no_duplicates()


@pytest.mark.parametrize("fault", ["no answer", "late answer"])
def test_a_part_whose_answer_was_lost_is_sent_again_as_a_true_copy(profd, server, fault):
    server.faults = [fault]
    push_once(profd, server)
    assert server.total() == profd.total
    server.assert_no_duplicates(copies=1)
    assert server.copies[0].profile.samples == server.pushes[0].profile.samples


def test_a_kill_while_a_part_is_on_its_way_loses_nothing(profd, server, scratch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = ["--url", f"http://127.0.0.1:{silent.getsockname()[1]}", "--state-dir", scratch / "push"]
        command = [PROFCTL, "--socket", profd.socket, "push", "--since", "3m", *options]
        silent.settimeout(20)
        with subprocess.Popen(strings(command)) as process:
            try:
                connection, _ = silent.accept()
                assert connection.recv(4) == b"POST"
            finally:
                process.kill()
    push_once(profd, server, "--state-dir", scratch / "push")
    assert server.total() == profd.total


def test_a_restart_during_an_outage_loses_nothing_that_was_set_aside(profd, server, pusher, scratch):
    server.faults = [None] + [OUTAGE] * 100
    process = pusher(profd, "--since", "3m", "--state-dir", scratch / "push")
    wait_until(lambda: server.statuses[422] >= 2, "two failures")
    process.kill()
    process.wait()
    server.faults = []
    push_once(profd, server, "--state-dir", scratch / "push")
    assert server.total() == profd.total
    server.assert_no_duplicates()


def test_a_profile_that_fails_like_an_outage_holds_up_no_other_and_is_tried_again(profd, server, pusher):
    server.failing_services = {"db"}
    pusher(profd, "--since", "3m")
    rest = profd.total - profd.samples("--unit", "db@1")
    wait_until(lambda: server.total() == rest, "the other services")
    server.failing_services = set()
    wait_until(lambda: server.total() == profd.total, "the one that failed", 90)
    server.assert_no_duplicates()


def test_a_single_run_gives_up_such_a_profile_so_that_the_next_starts_after_it(profd, server, scratch):
    server.failing_services = {"db"}
    result = push_once(profd, server, "--state-dir", scratch / "push", check=False)
    assert result.returncode == 1 and re.search("of db at .* is left out", result.stderr)
    push_once(profd, server, "--state-dir", scratch / "push")
    assert server.total() == profd.total - profd.samples("--unit", "db@1")
    server.assert_no_duplicates()


def test_a_profile_that_the_server_calls_invalid_is_told_and_left_out(profd, server):
    server.faults = ["invalid_argument: function id is 0"]
    result = push_once(profd, server, check=False)
    assert result.returncode == 1 and re.search("is left out.*function id is 0", result.stderr)
    assert server.total("web") > 30 and server.total() < profd.total and server.statuses[422] == 1


def test_a_servers_message_stays_text(profd, server):
    server.faults = [400]
    result = push_once(profd, server, check=False)
    assert "as planned" in result.stderr and "\033" not in result.stderr


@pytest.mark.parametrize(
    "option, content, header",
    [
        ("--auth-file", "me:pass wörd\n".encode(), "Basic " + base64.b64encode("me:pass wörd".encode()).decode()),
        ("--token-file", b"\xef\xbb\xbfsecret \r\n\r\n", "Bearer secret"),
    ],
)
def test_it_logs_in_with_a_file(profd, server, scratch, option, content, header):
    server.authorization = header
    assert "answered 401" in push_once(profd, server, check=False).stderr
    (scratch / "secret").write_bytes(content)
    push_once(profd, server, option, scratch / "secret")
    assert server.total() == profd.total


def test_tls_checks_the_server_and_shows_a_certificate(profd, scratch):
    key, certificate = scratch / "key.pem", scratch / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock".split()
    run(*request, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    identity = ["--cert-file", certificate, "--key-file", key]
    with contextlib.closing(Pyroscope(tls)) as server:
        assert "certificate" in push_once(profd, server, *identity, check=False).stderr
        assert push_once(profd, server, "--ca-file", certificate, check=False).returncode == 1 and not server.pushes
        push_once(profd, server, "--ca-file", certificate, *identity)
        assert server.total() == profd.total


@pytest.mark.parametrize(
    "options, message",
    [
        (["--url", "127.0.0.1:1"], "as in http://"),
        (["--url", "http://me:secret@127.0.0.1:1"], "--auth-file"),
        (["--once"], "--since or --state-dir"),
        (["--label", "a=b,c=d"], "none of"),
        (["--label", "service_name=x"], "is taken"),
        (["--tenant", "a\r\nX-Other: b"], "letters, digits"),
        (["--token-file", "/dev/null"], "one line"),
        (["--token-file", "/dev/zero"], "Cannot read"),
    ],
)
def test_bad_options_are_refused_before_anything_is_sent(server, scratch, options, message):
    url = [] if "--url" in options else ["--url", server.url]
    result = run(PROFCTL, "--socket", scratch / "none", "push", *url, *options, check=False)
    assert result.returncode == 2 and message in result.stderr and "secret" not in result.stderr


def test_a_gateway_that_times_out_does_not_use_up_what_is_waiting(profd, server, pusher):
    server.faults = [504] * 100
    process = pusher(profd, "--since", "3m")
    assert any("Cannot push for now" in line for line in process.stderr)
    server.faults = []
    wait_until(lambda: server.total() == profd.total, "all of it")


def test_windows_are_not_skipped_while_profd_cannot_read_its_store(profd, restart, server, scratch):
    again = restart(profd)
    wait_until(lambda: again.ask("dump", check=False).returncode == 0, "the store")
    (profd.state / "history.db").rename(scratch / "away")
    result = push_once(again, server, "--state-dir", scratch / "push", check=False)
    (scratch / "away").rename(profd.state / "history.db")
    assert result.returncode == 1 and "cannot read its history" in result.stderr
    push_once(again, server, "--state-dir", scratch / "push")
    assert server.total() == profd.total


def test_waits_are_pushed_under_a_type_of_their_own(past, unit, build, chain, server):
    with past() as profd:
        unit("web.service").start(build("waits.c", "waits", "-pthread"), "every").reached()
        unit("db.service").run(chain("alpha"), 50)
        time.sleep(2)
    push_once(profd, server, "--wait", "lock")
    pushes = [push for push in server.pushes if push.service == "web"]
    assert pushes and all("off_cpu/nanoseconds" in push.profile.types for push in pushes)
    assert {stack[-1] for push in pushes for stack, _, _ in push.profile.samples} == {"[wait: lock]"}
