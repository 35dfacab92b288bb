"""Drives tests/workloads/toy-jit.c."""

import pathlib


class Rounds:
    """The toy, whose map the test writes."""

    def __init__(self, cgroup, toy, kind, prefix):
        self.process = cgroup.start(*prefix, toy, "rounds", kind)
        self.address = self.process.reached()
        self.map = pathlib.Path(f"/tmp/perf-{self.process.pid}.map")

    def announce(self, text):
        with self.map.open("ab") as file:
            file.write(text.format(self.address).encode(errors="surrogateescape"))

    def run(self):
        self.process.go_on()
        self.process.reached()
