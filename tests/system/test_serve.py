"""profctl serve, for go tool pprof, Parca and Prometheus."""

import base64
import concurrent.futures
import contextlib
import grp
import gzip
import http.client
import json
import os
import re
import socket
import subprocess
import time

import pprof
import pytest
from readers import checked_metrics, go_pprof
from rig import NOBODY, PROFCTL, TOP, as_user, assert_one_message, counting_samples, run, strings, wait_until
from server_rules import DEPTH_MAX, SAMPLES_MAX, over_pyroscope_limits, parca_faults, pyroscope_faults

pytestmark = pytest.mark.waits


@pytest.fixture(autouse=True)
def token_path(scratch, monkeypatch):
    """Where a server makes its token, whichever user it runs as."""
    (scratch / "state").mkdir()
    (scratch / "state").chmod(0o1777)
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch / "state"))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    return scratch / "state/profd/serve-token"


class Server:
    def __init__(self, daemon, *options, prefix=(), token_path):
        command = [*prefix, PROFCTL, "--socket", daemon.socket, "serve", "--listen", 0, *options]
        self.process = subprocess.Popen(strings(command), stderr=subprocess.PIPE, text=True)
        self.host, port = re.search(r"at http://(.*):(\d+)", self.process.stderr.readline()).groups()
        self.port, self.token_path = int(port), token_path
        self.token = token_path.read_text().strip() if token_path.exists() else ""

    def get(self, target, method="GET", headers=None):
        """With the token, unless the headers are given."""
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, target, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()

    def scrape(self, query):
        status, body = self.get(f"/debug/pprof/profile?{query}")
        assert status == 200, body
        return gzip.decompress(body)

    def profile(self, query):
        """One that both servers would take."""
        plain = self.scrape(query)
        assert parca_faults(plain) + pyroscope_faults(plain) + over_pyroscope_limits(plain, {}) == []
        return pprof.Whole(plain)

    def metrics(self):
        return checked_metrics(self.get("/metrics")[1].decode())

    def close(self):
        self.process.terminate()
        assert self.process.wait() == 0


@pytest.fixture
def serve(token_path):
    with contextlib.ExitStack() as cleanup:

        def start(*options, **keywords):
            server = Server(*options, **{"token_path": token_path} | keywords)
            return cleanup.enter_context(contextlib.closing(server))

        yield start


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def period_of(profile):
    begin, end = round(profile.time_ns / 1e9), round((profile.time_ns + profile.duration_ns) / 1e9)
    return "--since", f"@{begin}", "--until", f"@{end}"


def processes_in(profile):
    """Between entering the cgroup and its exec, a workload is the rig's shell, or has no name yet."""
    return {stack[1] for stack, _, _ in profile.samples} - {"sh", "[unknown]"}


def test_go_tool_pprof_fetches_the_next_seconds_from_loopback(cgroup, profd, chain, serve):
    cgroup.run(chain("earlier"), 100)
    server = serve(profd)
    time.sleep(1)
    cgroup.start(chain("alpha"), 60000)
    top = go_pprof("-top", "-seconds=1", f"http://profd:{server.token}@127.0.0.1:{server.port}/debug/pprof/profile")
    assert server.host == "127.0.0.1" and "earlier" not in top
    assert "Duration: 1s" in top and re.search(r"cum%\n.* alpha_inner\n", top)


def test_go_tool_pprof_can_take_the_token_from_its_environment(cgroup, profd, chain, serve, monkeypatch):
    server = serve(profd)
    cgroup.start(chain("alpha"), 60000)
    for name in "HTTP_PROXY", "http_proxy":
        monkeypatch.setenv(name, f"http://profd:{server.token}@127.0.0.1:{server.port}")
    monkeypatch.delenv("NO_PROXY", raising=False)
    assert re.search(r"cum%\n.* alpha_inner\n", go_pprof("-top", "http://profd/debug/pprof/profile?seconds=1"))


@pytest.mark.parametrize("kind", ["authorization", "basic_auth"])
def test_prometheus_presents_the_token(profd, serve, scratch, kind):
    """Parca and Alloy build their clients with the same library, from the same settings."""
    server, path = serve(profd), scratch / "prometheus.json"
    logins = {
        "authorization": {"credentials_file": str(server.token_path)},
        "basic_auth": {"username": "profd", "password_file": str(server.token_path)},
    }
    job = {"scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
    path.write_text(
        json.dumps({"scrape_configs": [job | {"job_name": "with", kind: logins[kind]}, job | {"job_name": "without"}]})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "127.0.0.1", free.getsockname()[1]

    def outcomes():
        with contextlib.closing(http.client.HTTPConnection(*address)) as connection, contextlib.suppress(OSError):
            connection.request("GET", "/api/v1/targets")
            response = connection.getresponse()
            targets = json.load(response)["data"]["activeTargets"] if response.status == 200 else []
            found = {t["scrapePool"]: (t["health"], t["lastError"]) for t in targets if t["health"] != "unknown"}
            return len(found) == 2 and found

    options = f"--config.file={path}", f"--storage.tsdb.path={scratch}/tsdb", "--web.listen-address=%s:%d" % address
    with subprocess.Popen([TOP / "build/tools/usr/bin/prometheus", *options, "--log.level=error"]) as prometheus:
        try:
            found = wait_until(outcomes, "both scrapes", 60, 0.2)
        finally:
            prometheus.kill()
    assert found["with"] == ("up", "") and found["without"][0] == "down" and "401" in found["without"][1]


def test_a_client_without_the_token_gets_nothing(cgroup, profd, chain, serve):
    cgroup.start(chain("alpha"), 60000)
    server = serve(profd)
    token = server.token
    wrong = [f"Bearer {guess}" for guess in ("", token[:-1], token + "0", token.upper(), "0" * len(token))]
    wrong += [token, f"Basic {token}", f"Bearer{token}", basic("profd:"), basic(f"{token}:")]
    for headers in {}, *({name: value} for name in ("Authorization", "Proxy-Authorization") for value in wrong):
        for target in "/metrics", "/debug/pprof/profile?seconds=1", f"/metrics?token={token}", "/":
            status, body = server.get(target, headers=headers)
            assert status == 401 and b"alpha" not in body and token.encode() not in body
    for value in f"bearer  {token}", basic(f"profd:{token}"):
        assert b'process="alpha"' in server.get("/metrics", headers={"Authorization": value})[1]


def test_the_token_is_random_private_lasting_and_in_no_log(profd, serve, token_path, scratch):
    first, again = serve(profd), serve(profd)
    service = serve(profd, prefix=["env", f"STATE_DIRECTORY={scratch}"], token_path=scratch / "token")
    assert re.fullmatch("[0-9a-f]{48}", first.token) and first.token == again.token != service.token
    assert token_path.stat().st_mode & 0o777 == 0o600 and os.listdir(token_path.parent) == [token_path.name]
    assert [server.get("/")[0] for server in (first, again, service)] == [200] * 3
    first.close()
    log = first.process.stderr.read()
    assert str(token_path) in log and first.token not in log


@pytest.mark.parametrize("length", [16, 17, 18])
def test_a_fleet_can_share_a_token(profd, serve, scratch, length):
    path, token = scratch / "shared", "one+for/all~hosts="[:length]
    path.write_text(f"{token}\r\n")
    path.chmod(0o640)
    server = serve(profd, "--token-file", path)
    assert server.get("/", headers={"Authorization": basic(f"profd:{token}")})[0] == 200


@pytest.mark.parametrize(
    "content, mode, message",
    [
        ("hunter2" * 3, 0o644, "chmod o="),
        ("hunter2", 0o600, "at least 16"),
        ("hunter2 " * 3, 0o600, "nothing else"),
        ("", 0o600, "one line"),
    ],
)
def test_a_token_that_protects_nothing_is_refused(scratch, content, mode, message):
    (scratch / "token").write_text(content)
    (scratch / "token").chmod(mode)
    options = "--listen", 0, "--token-file", scratch / "token"
    result = run(PROFCTL, "--socket", scratch / "none", "serve", *options, check=False, timeout=20)
    assert_one_message(result, 1, message)
    assert "hunter2" not in result.stderr and (scratch / "token").read_text() == content


def test_a_foreign_host_is_refused(profd, serve):
    server = serve(profd)
    for login in {}, {"Authorization": f"Bearer {server.token}"}:
        for host in "other.example", f"other.example:{server.port}", "127.0.0.1.example", "localhost.example":
            status, body = server.get("/metrics", headers=login | {"Host": host})
            assert status == 421 and b"--allow-host" in body
    for host in "LOCALHOST", f"localhost:{server.port}", f"[::1]:{server.port}", "10.0.0.5", os.uname().nodename:
        assert server.get("/", headers=login | {"Host": host})[0] == 200


def test_no_token_opens_the_port_to_known_names_only(profd, serve, token_path):
    server = serve(profd, "--no-token", "--allow-host", "web1.example")
    statuses = [server.get("/metrics", headers={"Host": host})[0] for host in ("127.0.0.1", "web1.example", "web2")]
    assert statuses == [200, 200, 421] and not token_path.exists()
    assert "anyone who can reach" in server.process.stderr.readline()
    for options in ["--no-token", "--token-file", token_path], ["--allow-host", "web1:6061"]:
        assert profd.ask("serve", *options, check=False).returncode == 2


def test_on_a_network_the_token_is_enough_under_any_name(profd, serve):
    # In a network namespace of its own, so that nothing else can reach it.
    server = serve(profd, "--listen", "0.0.0.0:6061", prefix=["unshare", "--net"])
    inside = "nsenter", f"--net=/proc/{server.process.pid}/ns/net"
    run(*inside, "ip", "link", "set", "lo", "up")
    curl = *inside, "curl", "-s", "--noproxy", "*", "-w", "%{http_code}", "-H", "Host: web1.example", "127.0.0.1:6061"
    assert run(*curl, "-H", f"Authorization: Bearer {server.token}").stdout.endswith("200")
    assert run(*curl).stdout.endswith("421")


def test_scrapes_in_a_row_share_no_samples_and_an_idle_one_has_a_body(cgroup, profd, chain, serve):
    server = serve(profd)
    idle = server.profile("seconds=1")
    assert (idle.total, idle.types) == (0, ["samples/count", "cpu/nanoseconds"])
    cgroup.start(chain("alpha"), 60000)
    first, second = server.profile("seconds=1"), server.profile("seconds=1")
    assert first.time_ns + first.duration_ns <= second.time_ns + 10**6
    assert second.total == profd.samples(*period_of(second)) > 0


def test_frames_tell_services_apart_and_labels_come_on_request(profd, unit, chain, serve):
    for service in "web.service", "db@1.service":
        unit(service).start(chain("alpha"), 60000)
    server = serve(profd)
    profile = server.profile("seconds=1")
    roots = {stack[:3] for stack, _, _ in profile.samples if stack[-1] == "alpha_inner"}
    assert roots == {("[service web]", "alpha", "_start"), ("[service db]", "alpha", "_start")}
    assert not any(labels for _, _, labels in profile.samples)
    full = pprof.Whole(server.scrape("seconds=1&full=1"))
    assert {labels["unit"] for _, _, labels in full.samples} == {"web.service", "db@1.service"}


def test_a_large_scrape_fits_pyroscopes_limits_with_the_true_total(daemons, build, serve, scratch):
    """From a recording, whose size does not depend on how busy the machine is."""
    wander = build("wander.c", "wander", "-fno-omit-frame-pointer")
    recording = "perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", 9973, "-g", "-m", "8M"
    run(*recording, "-o", scratch / "perf.data", "--", wander, 2500, 8)
    profd = daemons("--replay", scratch / "perf.data")
    server = serve(profd)
    profile, full = server.profile("seconds=1"), pprof.Whole(server.scrape("seconds=1&full=1"))
    assert len(full.samples) > SAMPLES_MAX
    assert profile.total == profd.samples() and len(profile.samples) > SAMPLES_MAX / 4
    assert {stack[2:] for stack, _, _ in profile.samples} < {stack for stack, _, _ in full.samples}


def test_a_deep_stack_is_cut_and_marked_before_pyroscope_would_drop_its_leaf(start_profd, cgroup, build, serve):
    server = serve(start_profd("--frequency", 99))
    cgroup.start(build("wander.c", "wander"), 60000, DEPTH_MAX)
    deepest = max((stack for stack, _, _ in server.profile("seconds=2").samples), key=len)
    assert len(deepest) == DEPTH_MAX and deepest[:3] == ("[service other]", "wander", "[truncated]")


@pytest.mark.parametrize("event", ["cpu-clock", "page-faults/period=1/"])
def test_dump_and_serve_keep_parcas_and_pyroscopes_rules(start_profd, cgroup, renamed, serve, scratch, event):
    profd = start_profd("--event", event)
    server = serve(profd)
    program = renamed("odd", b"not-utf8-\xff", "with space")
    cgroup.start("sh", "-c", f"while :; do {program} 20; done")
    assert server.profile("seconds=1").total > 0
    for filters in [], ["--comm", "odd"]:
        profd.ask("dump", "-o", scratch / "out.pb.gz", *filters)
        plain = gzip.decompress((scratch / "out.pb.gz").read_bytes())
        assert parca_faults(plain) + pyroscope_faults(plain) == [] and len(pprof.fields(plain)[3]) > 1
    assert server.profile("seconds=1&comm=%ff").total == 0


def test_promtool_accepts_the_metrics_whatever_the_names(cgroup, profd, unit, chain, lives, serve):
    web = unit("web.service").run(chain("alpha"), 300)
    cgroup.run(lives, "named", b'a"} 1\nb\\\xff')
    metrics = serve(profd).metrics()
    assert metrics["profd_up"] == 1 and metrics["profd_samples_total"] == profd.status()["samples"]
    seconds = metrics['profd_unit_busy_cores{unit="web.service"}'] * metrics["profd_uptime_seconds"]
    with counting_samples():
        assert seconds == pytest.approx(web.cpu_seconds, rel=0.3)
    assert metrics[r'profd_process_busy_cores{process="a\"} 1\\x0ab\\\\xff"}'] > 0


def test_a_query_can_narrow_the_servers_filter_and_not_widen_it(cgroup, profd, chain, serve):
    alpha, beta, gamma = (cgroup.start(chain(name), 60000) for name in ("alpha", "beta", "gamma"))
    server = serve(profd, "--pid", f"{alpha.pid},{beta.pid}")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        both, narrowed = pool.map(server.profile, ["seconds=2", "seconds=2&comm=beta"])
    assert processes_in(both) == {"alpha", "beta"} and processes_in(narrowed) == {"beta"}
    for query in f"pid={gamma.pid}", "children=1", "since=1h":
        assert server.get(f"/debug/pprof/profile?seconds=1&{query}")[0] == 400
    assert not any("gamma" in series for series in server.metrics())
    assert serve(profd, "--unit", "nginx").get("/metrics?container=web")[0] == 400


def test_bad_requests_are_refused_with_the_reason(profd, serve):
    server = serve(profd)
    for query in "seconds=0", "seconds=301", "seconds=x", "seconds=-1", "colour=%1b[2J":
        status, body = server.get(f"/debug/pprof/profile?{query}")
        assert status == 400 and len(body) > 20 and b"\033" not in body
    for route in "/debug/pprof/profile?seconds=1&", "/metrics?":
        status, body = server.get(f"{route}event=none")
        assert status == 400 and b"no event named" in body
    assert server.get("/debug/pprof/allocs")[0] == 404 and b"Switch off" in server.get("/debug/pprof/mutex")[1]
    assert server.get("/metrics", "POST")[0] >= 400 and b"/metrics" in server.get("/")[1]


def test_waiting_scrapes_are_bounded_and_those_that_leave_free_their_places(profd, serve):
    server = serve(profd)
    server.get("/")
    descriptors = len(os.listdir(f"/proc/{server.process.pid}/fd"))
    with contextlib.ExitStack() as scrapers:
        for _ in range(70):
            scraper = scrapers.enter_context(socket.create_connection((server.host, server.port)))
            headers = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\n"
            scraper.sendall(f"GET /debug/pprof/profile?seconds=300 HTTP/1.1\r\n{headers}\r\n".encode())
        wait_until(lambda: server.get("/")[0] == 503, "a refusal")
    wait_until(lambda: len(os.listdir(f"/proc/{server.process.pid}/fd")) <= descriptors, "the places")
    assert server.metrics()["profd_up"] == 1


def test_it_outlasts_the_daemon(profd, restart, serve):
    server = serve(profd)
    profd.stop()
    assert server.metrics() == {"profd_up": 0}
    status, body = server.get("/debug/pprof/profile?seconds=1")
    assert status == 503 and b"profd" in body
    restart(profd, "--socket", profd.socket)
    assert server.metrics()["profd_up"] == 1


def test_a_member_of_profds_group_needs_no_other_privilege(cgroup, start_profd, serve, chain):
    profd = start_profd("--group", grp.getgrgid(1).gr_name)
    cgroup.start(chain("alpha"), 60000)
    member, outsider = (serve(profd, prefix=as_user(NOBODY, groups=groups)) for groups in ([1], []))
    assert processes_in(member.profile("seconds=1")) == {"alpha"} and outsider.profile("seconds=1").total == 0


def test_an_unclear_or_taken_address_and_an_unknown_event_are_refused(profd, serve):
    for address in ":6061", "65536", "::1:6061", "localhost", "":
        assert "not an address" in profd.ask("serve", "--listen", address, check=False).stderr
    assert "no event named" in profd.ask("serve", "--listen", 0, "--event", "none", check=False).stderr
    taken = profd.ask("serve", "--listen", serve(profd).port, check=False)
    assert taken.returncode == 1 and "already in use" in taken.stderr


def test_a_scrape_can_ask_for_waits_but_not_for_more_than_the_server_allows(profd, cgroup, build, serve):
    cgroup.start(build("waits.c", "waits", "-pthread"), "every").reached()
    time.sleep(1.2)
    profile = serve(profd).profile("seconds=2&event=wait")
    assert "off_cpu/nanoseconds" in profile.types
    assert sum(values[1] for stack, values, _ in profile.samples if stack[-1] == "[wait: lock]") == 3 * 2e9

    limited = serve(profd, "--wait", "network")
    assert {stack[-1] for stack, _, _ in limited.profile("seconds=1").samples} == {"[wait: network]"}
    assert limited.get("/debug/pprof/profile?seconds=1&wait=lock")[0] == 400
