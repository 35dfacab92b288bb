"""The right file and all of its names, for programs as they ship."""

import os
import pathlib
import re
import shutil

import pytest
from rig import TO_MAIN, run, wait_until

NO_BUILD_ID = "-Wl,--build-id=none"


def whole_chain(name):
    return rf";{TO_MAIN};{name}_outer;{name}_inner(;|$)"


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


@pytest.mark.parametrize("flags", [[], [NO_BUILD_ID]], ids=["build-id", "checksum"])
@pytest.mark.parametrize("place", [".", ".debug"])
@pytest.mark.parametrize("source", ["alpha", "gamma"], ids=["same-build", "other-build"])
def test_a_debug_link_is_followed_only_to_the_same_build(cgroup, profd, chain, scratch, flags, place, source):
    stripped, debug = split(chain("alpha", *flags), scratch)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    debug.unlink()
    other_code = [] if source == "alpha" else ["-falign-functions=64"]
    (scratch / place).mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", chain(source, *flags, *other_code), scratch / place / debug.name)
    cgroup.run(stripped, 150)

    profile = profd.profile("--comm", "app")
    assert profile.count(whole_chain("alpha") if source == "alpha" else r"(;app\+0x\w+){3}") > 100
    assert profile.count("gamma") == 0


def test_a_debug_file_is_found_by_build_id_inside_a_container(cgroup, profd, chain, scratch):
    stripped, debug = split(chain("alpha"), scratch)
    script = 'mount -t tmpfs none /usr/lib/debug; install -D "$2" "/usr/lib/debug/$3"; exec "$1" -200'
    process = cgroup.start(*in_namespace(script, stripped, debug, build_id_path(stripped)))
    process.reached()
    process.go_on()
    wait_until(lambda: "alpha_inner" in profd.ask("dump", check=False).stdout, "a name from the debug file")
    process.finish()
    profd.profile().having("alpha_inner").assert_all(whole_chain("alpha"), 100)


def test_embedded_and_dynamic_symbols_are_merged(cgroup, profd, chain, lives, scratch):
    library, embedded = split(chain("plugin.so"), scratch)
    run("objcopy", "--strip-all", "--keep-symbol=plugin_outer", "--keep-symbol=plugin_inner", embedded)
    run("xz", embedded)
    run("objcopy", "--add-section", f".gnu_debugdata={embedded}.xz", library)
    cgroup.run(lives, "take_turns", 1, 150, library)
    assert profd.profile().count(";even_turn;enter;plugin_outer;plugin_inner") > 100


def test_libc_has_its_static_functions_with_its_debug_package(cgroup, profd, shapes):
    cgroup.run(shapes, "sort")
    assert profd.profile().count(r";__libc_start_call_main;main;sort;qsort\w*;msort_with_tmp") > 200


def test_stripped_code_is_not_given_its_neighbours_name(cgroup, profd, chain, lives):
    cgroup.run(lives, "take_turns", 1, 150, chain("bare.so", "-s", "-fno-toplevel-reorder"))
    profile = profd.profile().having(";even_turn;enter")
    assert profile.count(r";enter;bare\.so\+0x\w+;bare\.so\+0x\w+") > 100 and profile.count("enter;enter") == 0


@pytest.mark.parametrize("outside", ["program", "fifo"])
def test_a_containers_path_is_never_opened_on_the_host(cgroup, profd, chain, scratch, outside):
    (scratch / "bin").mkdir()
    path = scratch / "bin/app"
    shutil.copy(chain("gamma"), path) if outside == "program" else os.mkfifo(path)
    script = 'mount -t tmpfs none "${1%/*}"; cp "$2" "$1"; exec "$1" "$3"'
    for name in "alpha", "beta":
        lasting = cgroup.run(*in_namespace(script, path, chain(name), 500))
        cgroup.run(*in_namespace(script, path, chain(name), 5))
        assert profd.profile("--pid", lasting.pid).count(whole_chain(name)) > 400
    assert profd.profile().count("gamma") == 0


@pytest.mark.parametrize("profd_first", [True, False], ids=["profd-first", "workload-first"])
def test_a_replaced_binary_keeps_its_own_names(cgroup, start_profd, chain, scratch, profd_first):
    profd = start_profd() if profd_first else None
    path = shutil.copy(chain("alpha", NO_BUILD_ID), scratch / "app")
    old = cgroup.start(path, -500)
    old.reached()
    os.rename(shutil.copy(chain("beta", NO_BUILD_ID), scratch / "next"), path)
    profd = profd or start_profd()
    old.go_on()
    old.finish()
    new = cgroup.run(path, 200)
    profd.profile("--pid", old.pid).having("_inner").assert_all(whole_chain("alpha"), 400)
    profd.profile("--pid", new.pid).having("_inner").assert_all(whole_chain("beta"), 150)


def test_a_file_is_let_go_soon_after_its_process_and_keeps_its_names(cgroup, profd, chain, scratch):
    def opener_holds_it():
        (opener,) = (pid for pid, role in profd.helpers().items() if role == "profd-opener")
        return str(path) in run("ls", "-l", f"/proc/{opener}/fd", check=False).stdout

    path = pathlib.Path(shutil.copy(chain("alpha"), scratch))
    cgroup.run(path, 500)
    path.unlink()
    assert opener_holds_it()
    wait_until(lambda: not opener_holds_it(), "the file to be closed", 10)
    assert profd.profile().count(whole_chain("alpha")) > 400


def test_descriptors_are_bounded_under_many_distinct_binaries(cgroup, start_profd, chain, scratch):
    profd = start_profd(prefix=["prlimit", "--nofile=256"])
    copies = [shutil.copy(chain("alpha"), scratch / f"app{i}") for i in range(600)]
    cgroup.run("sh", "-c", 'for program; do "$program" 3; done', "sh", *copies)
    cgroup.run(chain("beta"), 150)
    assert profd.status()["files_held"] <= 128
    profile = profd.profile()
    assert profile.count(whole_chain("beta")) > 100
    assert profile.count(whole_chain("alpha")) > 10 * profile.count(r";app\d+\+0x\w+$") + 1000
