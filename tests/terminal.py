"""A shell in tmux, at 80x24."""

import re
import shlex
import time

from rig import PROFCTL, run


class Terminal:
    def __init__(self, directory):
        self.socket = directory / "tmux"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "-c", directory, "sh")

    def tmux(self, *arguments):
        return run("tmux", "-u", "-S", self.socket, "-f", "/dev/null", *arguments).stdout

    def close(self):
        self.tmux("kill-server")

    def type(self, *keys):
        self.tmux("send-keys", "--", *keys)

    def start(self, daemon, *arguments, prefix=""):
        """Runs profctl. Once it ends, the shell tells its status and whether the terminal's modes are as before."""
        command = shlex.join(map(str, [PROFCTL, "--socket", daemon.socket, *arguments]))
        verdict = 'echo "status=$? same=$([ $before = $(stty -g) ] && echo yes)"'
        self.type(f"clear; before=$(stty -g); {prefix} {command}; {verdict}", "Enter")

    def state(self, template):
        return self.tmux("display-message", "-p", template).strip()

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def wait_for(self, pattern, *options):
        """Returns the screen, once it matches and has been drawn to its end."""
        deadline, previous = time.monotonic() + 20, None
        while (screen := self.screen(*options)) != previous or not re.search(pattern, screen):
            assert time.monotonic() < deadline, f"The screen does not match {pattern}:\n{screen}"
            previous = screen
            time.sleep(0.02)
        return screen

    def press(self, *keys, expect):
        self.type(*keys)
        return self.wait_for(expect)
