"""The right file and all of its names, for programs as they ship."""

import concurrent.futures
import itertools
import os
import pathlib
import select
import shlex
import shutil
import stat
import time
import types

import pytest
from files import build_id_path, in_namespace, split
from rig import TO_MAIN, run, stopped, wait_until
from stalls import frozen

NO_BUILD_ID = "-Wl,--build-id=none"
PROFD_FIRST = pytest.mark.parametrize("profd_first", [True, False], ids=["profd-first", "workload-first"])


def whole_chain(name):
    return rf";{TO_MAIN};{name}_outer;{name}_inner(;|$)"


def too_late(profd):
    """Whatever runs in this context has ended before profd opens its files."""
    return frozen(profd.helper("profd-opener"))


@pytest.fixture
def crowd(build):
    return build("crowd.c", "crowd")


@pytest.fixture
def libraries(chain):
    return [chain(f"lib{i}.so") for i in range(20)]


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


@pytest.mark.parametrize("source", ["alpha", "gamma"], ids=["same-build", "other-build"])
def test_the_hosts_build_id_directory_serves_only_the_same_build(cgroup, mounts, start_profd, chain, scratch, source):
    stripped, _ = split(chain("alpha"), scratch)
    debug = mounts.seen(mounts.mount("tmpfs", pathlib.Path("/usr/lib/debug")) / build_id_path(stripped))
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", chain(source, *([] if source == "alpha" else ["-falign-functions=64"])), debug)
    profd = start_profd(prefix=mounts.enter)
    cgroup.run(stripped, 150)

    profile = profd.profile("--comm", "app")
    assert profile.count(whole_chain("alpha") if source == "alpha" else r"(;app\+0x\w+){3}") > 100
    assert profile.count("gamma") == 0


@pytest.mark.parametrize("container", ["running", "gone"])
def test_a_debug_link_is_followed_inside_a_container(cgroup, profd, chain, scratch, container):
    stripped, debug = split(chain("alpha", NO_BUILD_ID), scratch)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    (scratch / "bin").mkdir()
    script = 'mount -t tmpfs none "$1"; mv "$2" "$3" "$1"; exec "$1/app" 500 "$1/app" -1'
    process = cgroup.start(*in_namespace(script, scratch / "bin", stripped, debug))
    process.reached()
    if container == "gone":
        process.go_on()
        process.finish()
    assert profd.profile().count(whole_chain("alpha")) > 400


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


def test_a_label_without_a_size_does_not_name_the_code_after_it(cgroup, profd, build, lives):
    cgroup.run(lives, "take_turns", 1, 150, build("sizeless.c", "bare.so", "-s", "-fno-toplevel-reorder"))
    profile = profd.profile()
    assert profile.count(r";enter;bare\.so\+0x\w+;bare\.so\+0x\w+") > 100 and profile.count("_label") == 0


@pytest.mark.parametrize("outside", ["program", "fifo", "device"])
def test_a_containers_path_is_never_opened_on_the_host(cgroup, profd, chain, scratch, outside):
    (scratch / "bin").mkdir()
    path = scratch / "bin/app"
    if outside == "program":
        shutil.copy(chain("gamma"), path)
    else:
        os.mknod(path, 0o600 | (stat.S_IFIFO if outside == "fifo" else stat.S_IFCHR), os.stat("/dev/zero").st_rdev)
    script = 'mount -t tmpfs none "${1%/*}"; cp "$2" "$1"; exec "$1" "$3"'
    for name in "alpha", "beta":
        lasting = cgroup.run(*in_namespace(script, path, chain(name), 500))
        cgroup.run(*in_namespace(script, path, chain(name), 5))
        assert profd.profile("--pid", lasting.pid).count(whole_chain(name)) > 400
    assert profd.profile().count("gamma") == 0


def test_a_container_that_went_unseen_gets_no_names_from_the_host(cgroup, profd, chain, scratch):
    (scratch / "bin").mkdir()
    path = shutil.copy(chain("gamma"), scratch / "bin/app")
    command = in_namespace('mount -t tmpfs none "${1%/*}"; cp "$2" "$1"; exec "$1" 100', path, chain("alpha"))
    with too_late(profd):
        cgroup.run(*command)
    profile = profd.profile("--comm", "app")
    assert profile.count(r";app\+0x\w+") > 60 and profile.count("gamma") == 0


@PROFD_FIRST
def test_a_chrooted_program_has_its_own_names(cgroup, start_profd, chain, scratch, profd_first):
    profd = start_profd() if profd_first else None
    path = shutil.copy(chain("gamma", "-static"), scratch / "app")
    run("install", "-D", chain("alpha", "-static"), f"{scratch}/root{path}")
    process = cgroup.start("chroot", scratch / "root", path, -150, path, -1)
    process.reached()
    profd = profd or start_profd()
    process.go_on()
    process.reached()
    profd.profile().having("_inner").assert_all(whole_chain("alpha"), 100)


@PROFD_FIRST
def test_a_deleted_program_and_library_keep_their_names(cgroup, start_profd, chain, crowd, scratch, profd_first):
    profd = start_profd() if profd_first else None
    program, library = shutil.copy(crowd, scratch), shutil.copy(chain("plugin.so", NO_BUILD_ID), scratch)
    process = cgroup.start(program, 1, 150, library)
    process.reached()
    os.unlink(program)
    os.unlink(library)
    profd = profd or start_profd()
    process.go_on()
    process.reached()
    profd.profile().having("_inner").assert_all(rf"^crowd;{TO_MAIN};member;enter;plugin_outer;plugin_inner", 100)


@PROFD_FIRST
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
        opener = profd.helper("profd-opener")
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


def test_300_processes_share_the_descriptors_of_20_libraries(cgroup, start_profd, crowd, libraries):
    profd = start_profd(prefix=["prlimit", "--nofile=256"])
    process = cgroup.start(crowd, 300, 4, *libraries)
    process.reached()
    process.go_on()
    process.reached()
    profile, status = profd.profile(), profd.status()
    assert status["processes"] > 300 and status["files_held"] < 40
    for i in range(20):
        profile.having(f"lib{i}_inner").assert_all(rf"^crowd;{TO_MAIN};member;enter;lib{i}_outer;lib{i}_inner", 20)
    assert profile.count(r";lib\d+\.so\+0x\w+$") < profile.count("_inner") / 20


def on_overlay(mounts, scratch, alpha, beta, layers):
    lower, top = layers
    for directory in lower / "lower", top / "upper", top / "work":
        mounts.seen(directory).mkdir()
    shutil.copy(alpha, mounts.seen(lower / "lower/alpha"))
    options = f"lowerdir={lower}/lower,upperdir={top}/upper,workdir={top}/work,xino=off"
    shutil.copy(beta, mounts.seen(top / "upper/beta"))
    merged = mounts.mount("overlay", scratch / "merged", options)
    return merged / "alpha", merged / "beta"


def on_one_filesystems_overlay(mounts, scratch, alpha, beta):
    return on_overlay(mounts, scratch, alpha, beta, [mounts.mount("tmpfs", scratch / "layers")] * 2)


def on_two_filesystems_overlay(mounts, scratch, alpha, beta):
    layers = [mounts.mount("tmpfs", scratch / name) for name in ("one", "two")]
    # The upper one has a directory more, and this evens out the inode numbers.
    mounts.seen(layers[0] / "filler").touch()
    paths = on_overlay(mounts, scratch, alpha, beta, layers)
    assert len({mounts.seen(path).stat().st_ino for path in paths}) == 1
    return paths


def on_btrfs_subvolumes(mounts, scratch, alpha, beta):
    """The second is a snapshot of the first, so the two files have the same inode number and generation.
    Without `beta` they have the same content too."""
    if not os.path.exists("/dev/loop-control"):
        pytest.skip("needs loop devices")
    image = scratch / "image"
    run("truncate", "--size=32M", image)
    run("mkfs.btrfs", "--mixed", image)
    top = mounts.mount("btrfs", scratch / "btrfs", "loop", image)
    mounts.run("btrfs", "subvolume", "create", top / "one")
    shutil.copy(alpha, mounts.seen(top / "one/app"))
    mounts.run("btrfs", "subvolume", "snapshot", top / "one", top / "two")
    if beta:
        shutil.copy(beta, mounts.seen(top / "two/app"))
    assert mounts.seen(top / "one/app").stat().st_ino == mounts.seen(top / "two/app").stat().st_ino
    return top / "one/app", top / "two/app"


def run_from(shell, path):
    shell.stdin.write(f"{path} 100 & wait; echo $!\n".encode())
    return types.SimpleNamespace(pid=shell.reached())


@pytest.mark.parametrize(
    "place, when",
    [
        *itertools.product([on_one_filesystems_overlay, on_two_filesystems_overlay], ["running", "ended"]),
        (on_btrfs_subvolumes, "running"),
    ],
)
def test_files_are_found_where_device_and_inode_mislead(cgroup, mounts, start_profd, chain, scratch, place, when):
    paths = place(mounts, scratch, chain("alpha", NO_BUILD_ID), chain("beta", NO_BUILD_ID))
    if when == "running":
        profd = start_profd()
        processes = [cgroup.start(*mounts.enter, path, 100, path, -1) for path in paths]
        for process in processes:
            process.reached()
    else:
        profd = start_profd(prefix=mounts.enter)
        with too_late(profd):
            processes = [cgroup.run(*mounts.enter, path, 100) for path in paths]
    for name, process in zip(["alpha", "beta"], processes):
        profd.profile("--pid", process.pid).having("_inner").assert_all(whole_chain(name), 60)


@pytest.mark.parametrize("root", ["parent's", "profd's"])
def test_an_ended_program_is_named_if_all_snapshots_agree_on_it(cgroup, mounts, start_profd, chain, scratch, root):
    paths = on_btrfs_subvolumes(mounts, scratch, chain("alpha", NO_BUILD_ID), None)
    profd = start_profd(prefix=mounts.enter if root == "profd's" else ())
    parent = cgroup.start(*mounts.enter, "sh") if root == "parent's" else None
    with too_late(profd):
        processes = [run_from(parent, path) if parent else cgroup.run(*mounts.enter, path, 100) for path in paths]
    for process in processes:
        profd.profile("--pid", process.pid).having("_inner").assert_all(whole_chain("alpha"), 60)


@pytest.mark.parametrize("other", ["idle", "unrelated", "busy elsewhere", "pruned"])
def test_a_subvolume_that_lacks_a_file_costs_its_names_only_if_it_may_just_have_lost_it(
    cgroup, mounts, start_profd, chain, scratch, other
):
    one, two = (path.parent for path in on_btrfs_subvolumes(mounts, scratch, chain("alpha", NO_BUILD_ID), None))
    mounts.run("mkdir", "-p", one / "usr/bin", one / "var")
    shutil.copy(chain("beta", NO_BUILD_ID), mounts.seen(one / "usr/bin/app"))
    three = two.with_name("three")
    mounts.run("btrfs", "subvolume", *(["create"] if other == "unrelated" else ["snapshot", one]), three)
    if other in ("idle", "busy elsewhere"):
        mounts.seen(three / "usr/bin/app").unlink()
    profd = start_profd(prefix=mounts.enter)
    time.sleep(0.1)
    with too_late(profd):
        cgroup.run(*mounts.enter, one / "usr/bin/app", 100)
        if other == "pruned":
            shutil.rmtree(mounts.seen(three / "usr/bin"))
        elif other != "idle":
            mounts.run("mkdir", "-p", three / "var/new")
    profile = profd.profile("--comm", "app")
    assert profile.count(r";app\+0x\w+" if other == "pruned" else whole_chain("beta")) > 60


@pytest.mark.parametrize("root", ["parent's", "profd's"])
@pytest.mark.parametrize("snapshot", ["kept", "deleted", "emptied"])
def test_another_snapshots_file_gives_no_names(cgroup, mounts, start_profd, chain, scratch, root, snapshot):
    hosts, own = on_btrfs_subvolumes(mounts, scratch, chain("alpha", NO_BUILD_ID), chain("beta", NO_BUILD_ID))
    command = in_namespace('mount --bind "${1%/*}" "${2%/*}"; exec "$2" "$3"', own, hosts)
    profd = start_profd(prefix=mounts.enter if root == "profd's" else ())
    parent = cgroup.start(*mounts.enter, "sh") if root == "parent's" else None
    with too_late(profd):
        if parent:
            run_from(parent, shlex.join(map(str, command)))
        else:
            cgroup.run(*mounts.enter, *command, 100)
        if snapshot == "deleted":
            mounts.run("btrfs", "subvolume", "delete", own.parent)
        if snapshot == "emptied":
            mounts.seen(own).unlink()
    profile = profd.profile("--comm", "app")
    assert profile.count(r";app\+0x\w+") > 60 and profile.count("alpha") == 0


def test_space_and_the_mount_are_free_soon_after_a_program_ends(cgroup, mounts, start_profd, chain, scratch):
    def is_free():
        return shutil.disk_usage(mounts.seen(small)).used == 0 and not mounts.run("umount", small, check=False).stderr

    small = mounts.mount("tmpfs", scratch / "small", "size=8M")
    copy = shutil.copy(chain("alpha", "-DPADDING"), mounts.seen(small))
    profd = start_profd(prefix=mounts.enter)
    cgroup.run(*mounts.enter, small / "alpha", 300)
    os.unlink(copy)
    wait_until(is_free, "the space to return and the unmount to succeed", 10)
    assert profd.profile().count(whole_chain("alpha")) > 240


@pytest.mark.parametrize("target", ["app", "app.debug"], ids=["library", "debug-file"])
def test_a_file_rewritten_under_queries_costs_only_its_own_names(cgroup, profd, chain, crowd, scratch, target):
    def rewrite(path, original):
        while not queries.done():
            for content in b"", usurper, original[: len(original) // 2], original:
                path.write_bytes(content)

    usurper, bystander = chain("gamma.so", "-falign-functions=64").read_bytes(), chain("beta")
    for turn in range(8):
        directory = scratch / str(turn)
        directory.mkdir()
        library, debug = split(chain("plugin.so", "-g"), directory)
        run("objcopy", f"--add-gnu-debuglink={debug}", library)
        process = cgroup.start(crowd, 1, 30, library)
        process.reached()
        process.go_on()
        process.reached()
        # Half of the files have been read by the time they change.
        if turn % 2:
            wait_until(lambda: profd.status()["samples_waiting"] == 0, "the library's unwind tables")
        with concurrent.futures.ThreadPoolExecutor() as pool:
            queries = pool.submit(lambda: [profd.profile() for _ in range(3)])
            rewrite(directory / target, (directory / target).read_bytes())
        queries.result()
    cgroup.run(bystander, 100)

    profile = profd.profile()
    assert profile.count("gamma") == 0 and "worker" not in profd.log()
    assert profile.count(rf"^crowd;{TO_MAIN};member;[^;]+;[^;]+;") > 80
    assert profile.count(whole_chain("beta")) > 60


@PROFD_FIRST
def test_a_hung_mount_costs_no_other_programs_names(
    cgroup, mounts, fuse, start_profd, chain, crowd, libraries, profd_first
):
    server, served, mounted = fuse
    for path in crowd, *libraries[:5]:
        shutil.copy(path, served)
    fresh = chain("alpha")
    profd = start_profd() if profd_first else None
    process = cgroup.start(*mounts.enter, mounted / "crowd", 60, 5, *(mounted / path.name for path in libraries[:5]))
    process.reached()
    with stopped(server):
        profd = profd or start_profd()
        process.go_on()
        wait_until(lambda: select.select([process.stdout], [], [], 0)[0], "the crowd to have run")
        bystander = cgroup.run(fresh, 200)
        assert profd.status()["samples_lost"] == 0
        # A worker that is lost to the mount takes a moment to be found out, but far less than its time limit.
        wait_until(lambda: profd.profile("--pid", bystander.pid).count(whole_chain("alpha")) > 150, "the names", 12)
