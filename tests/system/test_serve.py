"""profctl serve, for go tool pprof, Parca and Prometheus."""

import concurrent.futures
import contextlib
import grp
import gzip
import http.client
import os
import re
import socket
import subprocess
import time

import pprof
import pytest
from readers import checked_metrics, go_pprof
from rig import NOBODY, PROFCTL, as_user, strings, wait_until

pytestmark = pytest.mark.waits


class Server:
    def __init__(self, daemon, *options, prefix=()):
        command = [*prefix, PROFCTL, "--socket", daemon.socket, "serve", "--listen", 0, *options]
        self.process = subprocess.Popen(strings(command), stderr=subprocess.PIPE, text=True)
        self.host, port = re.search(r"at http://(.*):(\d+)", self.process.stderr.readline()).groups()
        self.port = int(port)

    def get(self, target, method="GET"):
        with contextlib.closing(http.client.HTTPConnection(self.host, self.port, timeout=20)) as connection:
            connection.request(method, target)
            response = connection.getresponse()
            return response.status, response.read()

    def profile(self, query):
        status, body = self.get(f"/debug/pprof/profile?{query}")
        assert status == 200, body
        return pprof.Whole(gzip.decompress(body))

    def metrics(self):
        return checked_metrics(self.get("/metrics")[1].decode())

    def close(self):
        self.process.terminate()
        assert self.process.wait() == 0


@pytest.fixture
def serve():
    with contextlib.ExitStack() as cleanup:
        yield lambda *options, **keywords: cleanup.enter_context(contextlib.closing(Server(*options, **keywords)))


def processes_in(profile):
    """Between entering the cgroup and its exec, a workload is the rig's shell, or has no name yet."""
    return {labels["process"] for _, _, labels in profile.samples} - {"sh", "[unknown]"}


def test_go_tool_pprof_fetches_the_next_seconds_from_loopback(cgroup, profd, chain, serve):
    cgroup.run(chain("earlier"), 100)
    server = serve(profd)
    time.sleep(1)
    cgroup.start(chain("alpha"), 60000)
    top = go_pprof("-top", "-seconds=1", f"http://127.0.0.1:{server.port}/debug/pprof/profile")
    assert server.host == "127.0.0.1" and "earlier" not in top
    assert "Duration: 1s" in top and re.search(r"cum%\n.* alpha_inner\n", top)


def test_scrapes_in_a_row_share_no_samples_and_an_idle_one_has_a_body(cgroup, profd, chain, serve):
    server = serve(profd)
    idle = server.profile("seconds=1")
    assert (idle.total, idle.types) == (0, ["samples/count", "cpu/nanoseconds"])
    cgroup.start(chain("alpha"), 60000)
    first, second = server.profile("seconds=1"), server.profile("seconds=1")
    assert first.time_ns + first.duration_ns <= second.time_ns + 10**6
    seconds = [f"@{round(second.time_ns / 1e9) + step}" for step in (0, 1)]
    assert second.total == profd.samples("--since", seconds[0], "--until", seconds[1]) > 0


def test_promtool_accepts_the_metrics_whatever_the_names(cgroup, profd, unit, chain, lives, serve):
    web = unit("web.service").run(chain("alpha"), 300)
    cgroup.run(lives, "named", b'a"} 1\nb\\\xff')
    metrics = serve(profd).metrics()
    assert metrics["profd_up"] == 1 and metrics["profd_samples_total"] == profd.status()["samples"]
    seconds = metrics['profd_unit_busy_cores{unit="web.service"}'] * metrics["profd_uptime_seconds"]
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
            scraper.sendall(b"GET /debug/pprof/profile?seconds=300 HTTP/1.1\r\nHost: x\r\n\r\n")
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
