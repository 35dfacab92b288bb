"""What the tests of the languages share. Each has a workload whose cases it repeats on request, in several versions."""

import json
import re

import pytest
from rig import TOP, wait_until


def parametrize_versions(metafunc, usual, further):
    if "version" in metafunc.fixturenames:
        metafunc.parametrize("version", usual + further * metafunc.config.getoption("--all"))


def fetched_program(folder, version, name):
    """./dev fetches these from conda-forge."""
    path = TOP / "build" / folder / version / "bin" / name
    if not path.exists():
        pytest.skip(f"needs {name} {version}, which ./dev fetches where micromamba is installed")
    return path


class Repeater:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        process.reached()

    def repeat(self, case, seconds):
        self.process.stdin.write(f"{case} {seconds}\n".encode())
        self.process.reached()
        return self

    def wait_until_followed(self, daemon):
        def is_followed():
            self.repeat("compute", 0.02)
            return daemon.profile("--pid", self.pid).count(r"compute_\[j\];[^;]*spin_\[j\]")

        wait_until(is_followed, "the first of the language's frames")
        return self

    def end(self):
        self.process.stdin.close()
        self.process.finish()


def line_of(source, text):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if line.endswith(text))


def frames_of(daemon):
    return json.loads(daemon.ask("dump", "--format", "json").stdout)["frames"]


def lines_in_top(daemon, function):
    """The heaviest first."""
    rows = daemon.ask("top", "--once", "--by", "line").stdout
    return [int(line) for line in re.findall(rf":(\d+) +{re.escape(function)} ", rows)]
