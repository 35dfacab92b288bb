"""Headless Chromium and Firefox, with no network."""

import contextlib
import json
import os
import signal
import socket
import subprocess

from rig import strings, wait_until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def start_browser():
    options = webdriver.ChromeOptions()
    for flag in (
        "--headless",
        "--window-size=1280,800",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(flag)
    # Chromium does not start as root with its sandbox.
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)


FIREFOX_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Marionette:
    """Firefox's own remote protocol, since Debian has no geckodriver. A message is its length, a colon and JSON."""

    def __init__(self, stream):
        self.stream = stream
        self.receive()
        self.ask("NewSession")

    def receive(self):
        length = b""
        while (byte := self.stream.read(1)) != b":":
            assert byte, "Firefox has closed the connection"
            length += byte
        return json.loads(self.stream.read(int(length)))

    def ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def evaluate(self, expression):
        return self.ask("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def press(self, keys):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.ask("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])


@contextlib.contextmanager
def start_firefox(home):
    """All that it writes goes to `home`, a directory that is yet to be made."""
    home.mkdir()
    preferences = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in FIREFOX_PREFERENCES.items())
    (home / "user.js").write_text("".join(preferences))
    command = strings(["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", home])
    environment, port = {"PATH": os.environ["PATH"], "HOME": str(home)}, home / "MarionetteActivePort"
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True) as firefox:
        try:
            number = int(wait_until(lambda: port.exists() and port.read_text(), "Firefox to start", 120))
            with socket.create_connection(("127.0.0.1", number), 120) as connection:
                with connection.makefile("rwb") as stream:
                    yield Marionette(stream)
        finally:
            os.killpg(firefox.pid, signal.SIGKILL)
