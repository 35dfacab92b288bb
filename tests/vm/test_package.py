"""What the two ways to install put where."""

import json
import pathlib

from rig import PROFCTL, TOP, run


def test_lintian_has_no_errors_or_warnings(package):
    lintian = run("lintian", "--allow-root", "--fail-on", "error,warning", package, check=False, timeout=300)
    assert lintian.returncode == 0, lintian.stdout + lintian.stderr


def test_the_package_has_the_programs_version(package):
    assert run("dpkg-deb", "--field", package, "Version").stdout.strip() == run(PROFCTL, "--version").stdout.split()[1]


def test_with_a_prefix_everything_goes_under_it(scratch):
    run("meson", "setup", scratch, TOP, "--prefix", "/opt/profd", timeout=300)
    installed = json.loads(run("meson", "introspect", "--installed", scratch).stdout).values()
    assert {"/opt/profd/bin/profd", "/opt/profd/lib/systemd/system/profd.socket"} <= set(installed)
    assert all(pathlib.Path(path).is_relative_to("/opt/profd") for path in installed)
    assert "ExecStart=/opt/profd/bin/profd\n" in (scratch / "systemd/profd.service").read_text()
    assert "EnvironmentFile=-/opt/profd/etc/profd/fleet.conf" in (scratch / "systemd/profd-push.service").read_text()
