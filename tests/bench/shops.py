"""One small web shop in each language, under a real server. Each runs a copy of its source in the caller's directory,
and has one worker. The load generator and nginx are outside the cgroup."""

import concurrent.futures
import contextlib
import pathlib
import socket
import subprocess

from rig import run, strings
from services import Fpm, fetched_package
from workloads import PROGRAMS, serving


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def only_child(pid):
    return int(pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text())


def url_of(port):
    return f"http://127.0.0.1:{port}/cart/1"


def answering(server, port):
    return serving(server, lambda: run("curl", "-sf", url_of(port), check=False).returncode == 0)


# These give the pid of the worker.


@contextlib.contextmanager
def gunicorn(cgroup, source, port):
    options = ["--bind", f"127.0.0.1:{port}", "--chdir", source.parent, "--log-level", "error"]
    server = cgroup.start("/usr/bin/python3", "-B", "-m", "gunicorn", *options, "shop:app")
    with answering(server, port):
        yield only_child(server.pid)


@contextlib.contextmanager
def node(cgroup, source, port):
    server = cgroup.start("node", source, port)
    with answering(server, port):
        yield server.pid


@contextlib.contextmanager
def puma(cgroup, source, port):
    server = cgroup.start("puma", "--silent", "-e", "production", "-t", "2:2", "-b", f"tcp://127.0.0.1:{port}", source)
    with answering(server, port):
        yield server.pid


@contextlib.contextmanager
def fpm_behind_nginx(cgroup, source, port):
    directory = source.parent
    # The worker is another user's, and keeps Twig's compiled templates there.
    directory.chmod(0o777)
    fpm = Fpm(cgroup, directory, extensions=["ctype", "mbstring"], n_workers=1)
    temporaries = "".join(
        f"{kind}_temp_path {directory};" for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
    )
    script = f"fastcgi_param SCRIPT_FILENAME {source}; fastcgi_param REQUEST_METHOD GET;"
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {directory}/nginx.pid; events {{}} http {{ access_log off; {temporaries}"
        f"server {{ listen 127.0.0.1:{port}; location / {{ fastcgi_pass unix:{fpm.socket}; {script} }} }} }}"
    )
    nginx = [fetched_package("usr/sbin/nginx"), "-e", directory / "nginx.log", "-c", directory / "nginx.conf"]
    with serving(fpm.process, lambda: True), answering(subprocess.Popen(strings(nginx)), port):
        yield only_child(fpm.process.pid)


SHOPS = {
    "Python": ("shop.py", gunicorn),
    "PHP": ("shop.php", fpm_behind_nginx),
    "JavaScript": ("shop.js", node),
    "Ruby": ("shop.ru", puma),
}


@contextlib.contextmanager
def loaded_shop(language, cgroup, directory, seconds, edit=lambda text: text):
    """Gives the pid of the worker."""
    name, server = SHOPS[language]
    source, port = directory / name, free_port()
    source.write_text(edit((PROGRAMS / name).read_text()))
    with server(cgroup, source, port) as worker, concurrent.futures.ThreadPoolExecutor() as pool:
        load = pool.submit(run, "wrk", "-t1", "-c2", f"-d{seconds}", url_of(port), timeout=seconds + 60)
        yield worker
        assert "Non-2xx" not in load.result().stdout
