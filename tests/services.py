"""PHP-FPM for the tests and the benchmarks, on a Unix socket in the caller's directory."""

import os
import subprocess

from rig import TOP, run, wait_until


def fetched_package(path):
    """./dev unpacks these, since installing one would start a server."""
    return TOP / "build/tools" / path


class Fpm:
    def __init__(self, cgroup, directory, has_opcache=True, extensions=(), n_workers=2):
        self.socket = directory / "fpm.sock"
        configuration = directory / "fpm.conf"
        configuration.write_text(
            f"[global]\nerror_log = {directory}/fpm.log\n"
            f"[pool]\nuser = nobody\ngroup = nogroup\nlisten = {self.socket}\nlisten.mode = 0666\n"
            f"pm = static\npm.max_children = {n_workers}\n"
        )
        options = [f"-dextension={name}" for name in extensions]
        # A file that has only just been written is not cached by default.
        options += ["-dzend_extension=opcache", "-dopcache.file_update_protection=0"] * has_opcache
        program = fetched_package("usr/sbin/php-fpm8.2")
        self.process = cgroup.start(
            program, "--nodaemonize", "-n", "-y", configuration, *options, stdout=subprocess.DEVNULL
        )
        wait_until(self.socket.exists, "PHP-FPM")

    def request(self, script):
        variables = {"PATH": os.environ["PATH"], "REQUEST_METHOD": "GET", "SCRIPT_FILENAME": str(script)}
        answer = run("cgi-fcgi", "-bind", "-connect", self.socket, env=variables, input="").stdout
        assert "Status:" not in answer, answer
