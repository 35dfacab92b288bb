"""Private mounts, and programs apart from their debug files."""

import pathlib
import re

import pytest
from rig import run


def in_namespace(script, *arguments):
    """A command that runs a script with mounts of its own."""
    return ["unshare", "--mount", "sh", "-ec", script, "sh", *arguments]


def split(program, directory):
    """Returns a stripped copy of the program, named app, and its debug file."""
    stripped, debug = directory / "app", directory / "app.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    run("strip", "-o", stripped, program)
    return stripped, debug


def build_id_path(program):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    return f".build-id/{build_id[:2]}/{build_id[2:]}.debug"


class Mounts:
    """A private mount namespace that lasts as long as the process that holds it."""

    def __init__(self, pid):
        self.enter = ["nsenter", f"--mount=/proc/{pid}/ns/mnt"]
        self.root = pathlib.Path(f"/proc/{pid}/root")

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def seen(self, path):
        """How the test reaches a path inside."""
        return self.root / path.relative_to("/")

    def mount(self, kind, target, options="rw", source="none"):
        require_filesystem(kind)
        self.seen(target).mkdir(exist_ok=True)
        self.run("mount", "-t", kind, "-o", options, source, target)
        return target


def require_filesystem(kind):
    if kind not in pathlib.Path("/proc/filesystems").read_text().split():
        pytest.skip(f"needs {kind} in the kernel")
