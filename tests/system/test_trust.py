"""No user can have profd show a file that they cannot read, or change the names in someone else's profile."""

import os
import pathlib
import shutil

import pytest
from files import build_id_path, in_namespace, split
from rig import ALICE, BOB, as_user, run, wait_until


@pytest.fixture
def linked(chain, scratch):
    """A stripped program, and beside it the debug file that its link names."""
    stripped, debug = split(chain("alpha"), scratch)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    return stripped, debug


def forge(debug, path):
    run("objcopy", "--redefine-sym=alpha_inner=forged", debug, path)
    return path


def names(profd, process):
    profile = profd.profile("--pid", process.pid)
    assert profile.total > 100
    return {name for name in ("alpha_inner", "forged") if profile.count(name)}


@pytest.mark.parametrize("secret", [None, "mode", "directory", "another's", "another's directory"])
def test_a_debug_link_shows_nothing_that_the_user_cannot_read(cgroup, profd, linked, scratch, secret):
    stripped, link = linked
    (vault := scratch / "vault").mkdir()
    debug = pathlib.Path(shutil.move(link, vault))
    link.symlink_to(debug)
    os.chown(stripped, ALICE, ALICE)
    debug.chmod(0o600 if secret in ("mode", "another's") else 0o644)
    vault.chmod(0o700 if secret in ("directory", "another's directory") else 0o755)
    if secret and secret.startswith("another's"):
        os.chown(debug if secret == "another's" else vault, BOB, BOB)
    process = cgroup.run(*as_user(ALICE), stripped, 150)
    assert names(profd, process) == (set() if secret else {"alpha_inner"})


@pytest.mark.parametrize("owner", [0, ALICE])
def test_a_private_program_has_names_from_its_private_debug_file(cgroup, profd, linked, scratch, owner):
    (home := scratch / "home").mkdir(0o700)
    stripped, debug = (shutil.move(file, home) for file in linked)
    os.chmod(debug, 0o600)
    for path in home, stripped, debug:
        os.chown(path, owner, owner)
    assert names(profd, cgroup.run(*as_user(owner), stripped, 150)) == {"alpha_inner"}


def can_read(user, path):
    return run(*user, "head", "-c", 1, path, check=False, errors="ignore").returncode == 0


@pytest.mark.parametrize("target", ["file", "directory"])
@pytest.mark.parametrize("entry", [f"u:{ALICE}:-", f"g:{ALICE}:-", "g::-", f"u:{ALICE}:rx,m::w", f"u:{BOB}:rx"])
def test_a_debug_file_that_an_acl_denies_gives_no_names(cgroup, profd, linked, scratch, entry, target):
    stripped, link = linked
    (vault := scratch / ".debug").mkdir()
    debug = shutil.move(link, vault)
    guarded = debug if target == "file" else vault
    os.chown(guarded, 0, ALICE if entry == "g::-" else 0)
    run("setfacl", "-m", entry, guarded)
    is_denied = str(BOB) not in entry
    assert can_read(as_user(ALICE), debug) != is_denied
    assert names(profd, cgroup.run(*as_user(ALICE), stripped, 150)) == (set() if is_denied else {"alpha_inner"})


@pytest.mark.parametrize("admitted_to", ["program", "both", "their directory"])
def test_a_user_whom_an_acl_lets_run_a_program_needs_its_debug_file_too(cgroup, profd, linked, scratch, admitted_to):
    (home := scratch / "home").mkdir()
    stripped, debug = (shutil.move(file, home) for file in linked)
    closed = [home] if admitted_to == "their directory" else [stripped, debug]
    run("chmod", 750, *closed)
    run("setfacl", "-m", f"u:{ALICE}:rx", *([stripped] if admitted_to == "program" else closed))
    shown = {"alpha_inner"} if can_read(as_user(ALICE), debug) else set()
    assert bool(shown) == (admitted_to != "program")
    assert names(profd, cgroup.run(*as_user(ALICE), stripped, 150)) == shown


@pytest.mark.parametrize("fault", ["another's", "world-writable"])
def test_a_debug_file_that_another_may_have_written_is_ignored_also_in_history(cgroup, profd, restart, linked, fault):
    stripped, debug = linked
    forge(debug, debug)
    os.chown(debug, *[ALICE if fault == "another's" else 0] * 2)
    debug.chmod(0o644 if fault == "another's" else 0o666)
    process = cgroup.run(stripped, 150)
    assert names(profd, process) == set()
    past = restart(profd).profile("--since", "1m ago", "--comm", "app")
    assert past.total > 100 and past.count("forged") == 0


@pytest.mark.parametrize("copier", [ALICE, 0], ids=["a user's copy", "a container's copy"])
def test_a_forged_build_id_names_only_the_forgers_copy(cgroup, profd, chain, scratch, copier):
    (scratch / "bin").mkdir()
    stripped, debug = split(chain("alpha"), scratch)
    program, forged = shutil.copy(stripped, scratch / "bin"), forge(debug, scratch / "forged")
    script = """
        mount -t tmpfs none /usr/lib/debug; install -D -o "$5" "$3" "/usr/lib/debug/$4"
        mount -t tmpfs -o mode=755 none "${2%/*}"; install -o "$5" "$1" "$2"
        exec "$2" 300 "$2" -1"""
    forger = cgroup.start(*in_namespace(script, stripped, program, forged, build_id_path(stripped), copier))
    forger.reached()
    assert names(profd, forger) == {"forged"}
    assert names(profd, cgroup.run(program, 150)) == set()


def test_a_users_own_mounts_do_not_name_a_program_of_roots(cgroup, profd, chain, scratch):
    stripped, debug = split(chain("alpha"), scratch)
    script = 'mount -t tmpfs none /usr/lib/debug; install -D -o "$4" "$2" "/usr/lib/debug/$3"; exec "$1" 300 "$1" -1'
    forged = forge(debug, scratch / "forged")
    cgroup.start(*in_namespace(script, stripped, forged, build_id_path(stripped), ALICE)).reached()
    assert names(profd, cgroup.run(stripped, 150)) == set()


@pytest.mark.parametrize("acl, is_shown", [("o::r", True), ("g::-,o::-", False), (f"o::r,u:{ALICE}:-", False)])
def test_a_map_of_roots_is_shown_only_if_it_is_public(profd, rounds, acl, is_shown):
    jit = rounds(prefix=as_user(ALICE))
    jit.announce("{:x} 10 secret\n")
    run("setfacl", "-m", acl, jit.map)
    jit.run()
    profile = profd.profile().having("even_inner")
    assert profile.total > 100 and profile.count("secret") == profile.total * is_shown


@pytest.mark.waits
def test_a_mount_is_let_go_while_its_file_is_in_use_through_another(cgroup, mounts, start_profd, chain, scratch):
    program = shutil.copy(chain("alpha"), scratch)
    (bound := scratch / "bound").mkdir()
    mounts.run("mount", "--bind", scratch, bound)
    profd = start_profd(prefix=mounts.enter)
    first = cgroup.start(*mounts.enter, bound / "alpha", 200, bound / "alpha", -1)
    first.reached()
    cgroup.start(program, 30000)
    wait_until(lambda: profd.samples() > 400, "the second to be sampled")
    first.go_on()
    first.finish()
    wait_until(lambda: mounts.run("umount", bound, check=False).returncode == 0, "the unmount", 10, pause=0.2)
    assert profd.profile("--since", "1s ago").share("alpha_inner") > 0.9
