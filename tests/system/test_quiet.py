"""What profd leaves undone to save time costs no samples and no names."""

import mmap
import os
import pathlib
import re
import shutil
import tempfile
import time

import pytest
from rig import TO_MAIN, wait_until


def sleeps(pid):
    statuses = (path.read_text() for path in pathlib.Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.MULTILINE)[1]) for status in statuses)


def wait_until_it_backs_off(daemon):
    def sleeps_through_five_beats():
        before = sleeps(daemon.process.pid)
        time.sleep(0.5)
        return sleeps(daemon.process.pid) == before

    wait_until(sleeps_through_five_beats, "profd to back off")


@pytest.mark.waits
def test_an_exec_wakes_it_in_time_for_a_program_that_is_deleted(cgroup, start_profd, chain, scratch):
    profd = start_profd("--frequency", 49)
    for name in "alpha", "beta", "gamma":
        program = shutil.copy(chain(name), scratch)
        wait_until_it_backs_off(profd)
        # Too few samples for their ring to signal.
        cgroup.run(program, 150)
        os.unlink(program)
    for name in "alpha", "beta", "gamma":
        assert profd.profile().count(f"^{name};{TO_MAIN};{name}_outer;{name}_inner") >= 3


@pytest.mark.waits
def test_samples_wake_it_before_their_ring_is_full(cgroup, start_profd, chain):
    profd, process = start_profd("--frequency", 99), cgroup.start(chain("alpha"), -1500)
    process.reached()
    wait_until_it_backs_off(profd)
    process.go_on()
    process.finish()
    assert profd.status()["samples_lost"] == 0 and profd.profile().count("alpha_inner") > 100


def watches(pid):
    return sum(path.read_text().count("inotify wd") for path in pathlib.Path(f"/proc/{pid}/fdinfo").glob("?"))


def descriptors_of(pid, program):
    return {path.name for path in pathlib.Path(f"/proc/{pid}/fd").iterdir() if os.path.realpath(path) == str(program)}


def test_a_program_that_keeps_running_briefly_is_opened_once(cgroup, profd, chain, scratch):
    program, opener = pathlib.Path(shutil.copy(chain("alpha"), scratch)), profd.helper("profd-opener")
    if any(os.path.ismount(directory) for directory in program.parents[:-1]):
        pytest.skip("the scratch directory is not on the root's mount")
    cgroup.run(program, 300)
    wait_until(lambda: profd.profile().count("alpha_inner"), "its names")
    descriptors = []
    for _ in range(20):
        cgroup.run(program, 300)
        descriptors.append(descriptors_of(opener, program))
    # A job has a copy for a moment.
    assert set.intersection(*descriptors)


def write_through_a_mapping(source, target):
    data = source.read_bytes()
    with open(target, "r+b") as file, mmap.mmap(file.fileno(), len(data)) as view:
        view[:] = data


@pytest.mark.parametrize("overwrite", [shutil.copyfile, write_through_a_mapping])
def test_a_watched_program_that_is_overwritten_gets_its_new_names(cgroup, profd, chain, overwrite):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        program = shutil.copy(chain("alpha"), f"{directory}/program")
        if os.statvfs(directory).f_flag & os.ST_NOEXEC:
            pytest.skip("/dev/shm is mounted noexec")
        for _ in range(2):
            cgroup.run(program, 200)
        assert profd.profile().count("alpha_inner") > 200 and watches(profd.helper("profd-opener")) > 0
        overwrite(chain("gamma"), program)
        later = cgroup.run(program, 200)
        profd.profile("--pid", later.pid).having("_inner").assert_all("gamma_outer;gamma_inner", 100)
