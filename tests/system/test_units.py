"""Units and containers, as they are read from cgroups' paths."""

import json
import pathlib
import re
import sys

import pytest

NSPAWN = "machine.slice/systemd-nspawn@web.service"

# Prints the innermost unit that libsystemd finds for its own process.
ASK_SYSTEMD = """
import ctypes
systemd, name = ctypes.CDLL("libsystemd.so.0"), ctypes.c_char_p()
if systemd.sd_pid_get_user_unit(0, ctypes.byref(name)) >= 0 or systemd.sd_pid_get_unit(0, ctypes.byref(name)) >= 0:
    print(name.value.decode(), end="")
"""


@pytest.fixture
def nested(unit):
    """nested(path) is a cgroup at any depth."""
    made = {}

    def make(path):
        for level in [*reversed(pathlib.PurePath(path).parents), pathlib.PurePath(path)][1:]:
            if level not in made:
                made[level] = unit(level)
        return made[pathlib.PurePath(path)]

    return make


def test_units_are_those_that_libsystemd_finds(cgroup, profd, nested):
    paths = [
        "init.scope",
        "dev-mqueue.mount",
        r"system.slice/mnt-my\x2ddisk.mount",
        "system.slice/ssh.socket",
        "system.slice/dev-sda2.swap",
        "system.slice/_memory.service",
        "system.slice/system-getty.slice/getty@tty1.service",
        "system.slice/app.service/workers.scope",
        "system.slice/getty@.service",
        "system.slice/no name.service",
        "user.slice/user-1000.slice/session-3.scope",
        "user.slice/user-1000.slice/user@1000.service/app.slice/sync.service",
        f"{NSPAWN}/supervisor",
    ]
    expected = {}
    for path in paths:
        # In a cgroup namespace, the test's cgroup is the root of the tree. With its own /proc, so is that of PID 1.
        isolated = "unshare", "--cgroup", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; true', "sh"
        asked = cgroup.run(*isolated, *nested(path).inside(sys.executable, "-c", ASK_SYSTEMD))
        worker = nested(path).run(sys.executable, "-c", "sum(range(3000000))")
        expected[worker.pid] = asked.output or None
    threads = json.loads(profd.ask("dump", "--format", "json").stdout)["threads"]
    found = {thread["pid"]: thread["unit"] for thread in threads if thread["process"].startswith("python")}
    assert {pid: found[pid] for pid in expected} == expected and list(expected.values()).count(None) == 2


def test_a_containers_units_stay_apart_from_the_hosts(profd, nested, chain):
    nested("system.slice/nginx.service").run(chain("alpha"), 100)
    nested(f"{NSPAWN}/payload/system.slice/nginx.service").run(chain("beta"), 100)
    nested(r"machine.slice/machine-db\x2d1.scope/payload/system.slice/nginx.service").run(chain("gamma"), 100)

    def programs(*filters):
        return set(re.findall(r"(\w+)_inner", " ".join(profd.profile(*filters).lines)))

    assert programs("--unit", "nginx") == programs("--unit", "system.slice") == {"alpha"}
    assert programs("--unit", "web/nginx") == programs("--unit", "systemd-nspawn@web") == {"beta"}
    assert programs("--container", "db-1") == programs("--container", "db-1", "--unit", "nginx") == {"gamma"}
    rows = re.findall(r"\S*nginx\.service", profd.ask("top", "--once", "--by", "unit").stdout)
    assert sorted(rows) == ["db-1/nginx.service", "nginx.service", "web/nginx.service"]
