"""A file that is huge, or over which a symbol worker dies or hangs, costs no samples and no other file's names."""

import contextlib
import os
import pathlib
import signal
import time

import pytest
from rig import TO_MAIN, run, wait_until
from stalls import frozen

INLINED = r"(?:;[^;]+_\[i\])*"


def whole_chain(name):
    return rf"^{name};{TO_MAIN};{name}_outer;{name}_inner(;|$)"


def assemble_bulk(directory, count):
    """A compiler would take minutes. The assembler, too, describes each function and line in DWARF."""
    names = [f"_ZN4bulk14function{i:06}Ev" for i in range(count)]
    code = "".join(
        f".type {n},%function\n{n}:\n.cfi_startproc\nnop\nret\n.cfi_endproc\n.size {n},.-{n}\n" for n in names
    )
    table = "".join(f".quad {name}\n" for name in names)
    source = directory / "bulk.s"
    source.write_text(f"{code}.data\n.globl bulk_begin, bulk_end\nbulk_begin:\n{table}bulk_end:\n")
    run("as", "--gdwarf-5", "--noexecstack", "-o", directory / "bulk.o", source)
    return directory / "bulk.o"


def test_the_first_sight_of_200000_functions_loses_no_samples(cgroup, start_profd, build, chain, scratch):
    program, small = build("huge.cc", "huge", "-g", assemble_bulk(scratch, 200_000)), chain("alpha")
    profd = start_profd()
    running = [cgroup.start(small, 1500), cgroup.start(program)]
    wait_until(lambda: "huge::hot" in profd.ask("top", "-n", 999, check=False).stdout, "the hot function's name", 60)
    for process in running:
        process.finish()
    wait_until(lambda: profd.status()["names_pending"] == 0, "the remaining names", 60)

    profile = profd.profile()
    profile.having("alpha_inner").assert_all(whole_chain("alpha"), 1200)
    profile.having("huge::hot").assert_all(rf"^huge;{TO_MAIN};(.*;)?huge::hot(;|$)", 400)
    in_bulk = profile.having("bulk::")
    in_bulk.assert_all(rf"^huge;{TO_MAIN};(.*;)?huge::sweep{INLINED};bulk::function\d{{6}}(;|$)", 30)
    assert len(in_bulk.lines) > 20
    assert profd.status()["samples_lost"] == 0 and "worker" not in profd.log()


def has_open(pid, path):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return any(os.readlink(link) == str(path) for link in pathlib.Path(f"/proc/{pid}/fd").iterdir())


def stop_its_reader(profd, path):
    """Returns the pid of a worker that is stopped with the file open, or None if it was too quick."""
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for pid, role in profd.helpers().items():
                if role == "profd-symbols" and has_open(pid, path):
                    os.kill(pid, signal.SIGSTOP)
                    wait_until(lambda: ") T " in pathlib.Path(f"/proc/{pid}/stat").read_text(), "the worker to stop")
                    if has_open(pid, path):
                        return pid
                    os.kill(pid, signal.SIGCONT)
        time.sleep(0.002)


@pytest.fixture
def hang():
    """hang(pid) keeps a stopped worker from running, although profd would continue it."""
    with contextlib.ExitStack() as cleanup:

        def freeze(pid):
            cleanup.enter_context(frozen(pid))
            os.kill(pid, signal.SIGCONT)

        yield freeze


def catch_worker(cgroup, profd, program, scratch, slow_file, hang):
    """Runs a copy of the program with one of its files padded, so that reading it takes a while."""
    for attempt in range(5):
        app, debug = scratch / f"victim{attempt}", scratch / f"victim{attempt}.debug"
        run("objcopy", "--only-keep-debug", program, debug)
        if slow_file == "debug-file":
            os.truncate(debug, 100 * 2**20)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, app)
        if slow_file == "program":
            os.truncate(app, 100 * 2**20)
        victim = cgroup.start(app, 300)
        if worker := stop_its_reader(profd, app if slow_file == "program" else debug):
            hang(worker)
            return worker, victim.finish(), app
    pytest.fail("No worker was seen with the file open")


@pytest.mark.parametrize("fate, slow_file", [("killed", "program"), ("killed", "debug-file"), ("hung", "program")])
def test_a_worker_lost_in_a_job_costs_only_that_files_names(cgroup, profd, chain, scratch, hang, fate, slow_file):
    # Without a build id, all of the debug file is read for its checksum.
    program, bystander = chain("alpha", "-Wl,--build-id=none"), chain("beta")
    # A load that holds up others would only be put back, so these are loaded first.
    cgroup.run("sh", "-c", 'for i in $(seq 200); do "$0" 1; done', bystander)
    profd.profile()
    for attempt in "abc":
        (scratch / attempt).mkdir()
        worker, victim, path = catch_worker(cgroup, profd, program, scratch / attempt, slow_file, hang)
        if fate == "killed":
            cgroup.run(bystander, 150)
            os.kill(worker, signal.SIGKILL)
        wait_until(lambda: profd.status() and worker not in profd.helpers(), "the worker to go", 60)
        # A first sample in yet another file still has a hung load put back, and it then succeeds.
        if fate == "killed" or profd.profile("--pid", victim.pid).count("alpha_inner") == 0:
            break
    cgroup.run(path, 50, bystander, 150)

    assert profd.profile("--pid", victim.pid).count(rf";{path.name}\+0x\w+") > 240
    assert profd.status()["samples_lost"] == 0
    assert profd.log().count("symbol worker") == profd.log().count(str(path)) == 1
    assert profd.profile("--comm", "beta").count(whole_chain("beta")) > 100


@pytest.mark.parametrize("blocked_on", ["program", "debug-file"])
def test_a_slow_job_makes_way_for_other_files(cgroup, profd, chain, scratch, hang, blocked_on):
    program, bystander = chain("alpha", "-Wl,--build-id=none"), chain("beta")
    _, victim, _ = catch_worker(cgroup, profd, program, scratch, blocked_on, hang)
    cgroup.run(bystander, 150)
    assert profd.profile("--comm", "beta").count(whole_chain("beta")) > 100
    assert profd.profile("--pid", victim.pid).count(";main;alpha_outer;alpha_inner") > 240
