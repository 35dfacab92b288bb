"""profctl explain, and whose samples they are."""

import os
import pathlib
import re
import shutil

import pytest
from rig import NOBODY, run
from stand_in import TRUNCATED, sample, serving, tables, varint


def explain(profd, process):
    return profd.ask("explain", "--pid", process.pid).stdout


def test_a_good_profile_needs_nothing(cgroup, profd, chain):
    text = explain(profd, cgroup.run(chain("alpha", "-g"), 300))
    assert re.search(r"Whole stacks: (100|9\d)\.\d%.*\nNamed frames: (100|9\d)\.\d%", text), text
    assert re.search(r"(100|99)\.\d% +yes +0.0%  /.*/alpha\n", text) and text.endswith(
        "Nothing would improve it much.\n"
    ), text


def test_a_stripped_program_is_told_where_its_debug_file_goes(cgroup, profd, chain):
    program = chain("bare", "-s")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    text = explain(profd, cgroup.run(program, 300))
    assert re.search(r"[ <]0\.\d% +no +0.0%  /.*/bare\n", text), text
    assert f"{program} lacks names" in text and f".build-id/{build_id[:2]}/{build_id[2:]}.debug" in text


@pytest.mark.parametrize(
    "command, advice",
    [
        (["sh", "-c", "exec gzip -9 </usr/bin/python3 >/dev/null"], r"DebuginfodURLs=https://|install gzip-dbgsym=\d"),
        (["node", "-e", "for (let i = 0, s = 0; i < 2e8; i++) s = (s + i) % 7"], "--perf-basic-prof"),
    ],
    ids=["package", "node"],
)
def test_it_names_the_package_or_the_flag(cgroup, profd_without_bpf, command, advice):
    # node needs its flag only where there is no copier.
    profd = profd_without_bpf
    text = explain(profd, cgroup.run(*command))
    assert re.search(advice, text), text


@pytest.fixture
def apt_says(scratch):
    """apt_says(madison, list) gives an environment in which apt has those answers."""

    def answer(**outputs):
        for tool, output in ("apt-cache", outputs.get("madison", "")), ("apt", outputs.get("list", "")):
            (scratch / tool).write_text(f"#!/bin/sh\necho '{output}'\n")
            (scratch / tool).chmod(0o755)
        return {**os.environ, "PATH": f"{scratch}:{os.environ['PATH']}"}

    return answer


def test_advice_on_a_package_is_for_just_the_build_that_ran(cgroup, profd, apt_says, scratch):
    pid = cgroup.run("sh", "-c", "exec gzip -9 </usr/bin/python3 >/dev/null").pid
    version = run("dpkg-query", "-W", "-f", "${Version}", "gzip").stdout

    def advice(**outputs):
        return profd.ask("explain", "--pid", pid, env=apt_says(**outputs)).stdout

    assert f"\n    sudo apt install gzip-dbgsym={version}\n" in advice(madison=f"gzip-dbgsym | {version} | main")
    foreign = advice(list="gzip/stable 9.9 amd64 [installed]")
    assert "debuginfod" not in foreign and "dbgsym" not in foreign and "whoever built it" in foreign
    newer = advice(madison=f"gzip-dbgsym | {version}+1 | main")
    assert "dbgsym" not in newer

    (scratch / "profd.conf").write_text("[Daemon]\nFrequency=49")
    line = re.search(r"(printf .*) \| sudo tee -a /etc/profd/profd.conf\n +sudo systemctl reload profd", newer)[1]
    run("sh", "-c", f"{line} >>profd.conf", cwd=scratch)
    assert re.fullmatch(r"\[Daemon\]\nFrequency=49\nDebuginfodURLs=https://\S+\n", (scratch / "profd.conf").read_text())


def test_a_files_name_does_not_make_it_a_runtime(cgroup, profd, chain):
    assert "Python" not in explain(profd, cgroup.run(chain("python_like", "-g"), 100))


def test_it_says_where_stacks_are_cut(cgroup, profd, build):
    text = explain(profd, cgroup.run(build("bare.c", "bare"), "opaque"))
    assert re.search(r"truncated (9\d|100)\.\d%", text) and re.search(r"- Stacks end in /.*/bare\. ", text), text


def advice_on_kernel_stacks_cut_at(scratch, depth):
    profile, process = sample(b"\1" * depth + varint(TRUNCATED)) + tables(path="[kernel]"), b"{}"
    with serving(scratch / "socket", profile, process) as profctl:
        return run(*profctl, "explain", "--pid", 1234).stdout


def test_the_kernels_limit_on_frames_is_raised_while_profd_is_stopped(scratch):
    limit = int(pathlib.Path("/proc/sys/kernel/perf_event_max_stack").read_text())
    if limit >= 512:
        pytest.skip("this kernel's limit is raised already")
    commands = re.findall(r"^    (\w.*)", advice_on_kernel_stacks_cut_at(scratch, limit).split("To improve")[1], re.M)
    assert commands == [
        "echo kernel.perf_event_max_stack=512 | sudo tee /etc/sysctl.d/60-profd.conf",
        "sudo systemctl stop profd.socket profd.service",
        "sudo sysctl -p /etc/sysctl.d/60-profd.conf",
        "sudo systemctl start profd.service",
    ]


def test_no_limit_is_advised_that_profd_would_not_use(scratch):
    text = advice_on_kernel_stacks_cut_at(scratch, 512)
    assert "No setting raises that" in text and "perf_event_max_stack" not in text and "inferred" not in text


@pytest.mark.parametrize(
    "arguments, status, message",
    [([], 2, "Give one process"), (["--pid", "1,2"], 2, "Give one"), (["--pid", 4194300], 1, "unknown")],
)
def test_it_takes_one_process_that_has_samples(profd, arguments, status, message):
    result = profd.ask("explain", *arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


@pytest.fixture
def hears_of_users(profd):
    if "does not report changes of user" in profd.log():
        pytest.skip("needs the kernel's process connector")


def test_a_change_of_user_divides_a_process(cgroup, profd, chain, hears_of_users):
    cgroup.run(chain("alpha"), 200, shutil.which("setpriv"), f"--reuid={NOBODY}", chain("beta"), 200)
    profd.profile("--user", "root").having("_inner").assert_all("alpha_inner", 170)
    profd.profile("--user", "nobody").having("_inner").assert_all("beta_inner", 170)
    assert re.search(r" nobody\n", profd.ask("top", "--by", "user").stdout)


def test_short_processes_inherit_their_user(cgroup, profd, chain, hears_of_users):
    script = 'for i in $(seq 60); do "$0" 5; done'
    cgroup.run("setpriv", "--reuid=4242", "sh", "-c", script, chain("alpha"))
    assert profd.profile("--user", 4242).count("alpha_inner") == profd.profile().count("alpha_inner") > 200


def test_a_set_uid_program_runs_as_its_owner(cgroup, profd, chain, scratch, hears_of_users):
    if os.statvfs(scratch).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary directory is mounted nosuid")
    program = shutil.copy(chain("alpha"), scratch)
    os.chown(program, 4242, 0)
    os.chmod(program, 0o4700)
    cgroup.run(program, 200)
    assert profd.profile("--user", 4242).count("alpha_inner") > 170


@pytest.mark.parametrize("prefix", [[], ["unshare", "--net"]], ids=["with-notices", "without"])
def test_a_process_that_was_already_running_has_its_user(cgroup, start_profd, chain, prefix):
    process = cgroup.start("setpriv", f"--reuid={NOBODY}", chain("alpha"), -200)
    process.reached()
    profd = start_profd(prefix=prefix)
    process.go_on()
    process.finish()
    assert profd.profile("--user", "nobody").count("alpha_inner") > 170
    assert "--by user" in profd.ask("dump", "--user", "root", check=False).stderr


def test_an_unknown_user_is_wrong_usage(profd):
    result = profd.ask("top", "--user", "no such user", check=False)
    assert result.returncode == 2 and "There is no user 'no such user'" in result.stderr
