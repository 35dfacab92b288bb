"""Command lines: what history keeps of them, and what answers show."""

import json

import pytest
from rig import PROFD, assert_one_message, run

ARGUMENTS = ["--password=hunter2", "--token", "t0ps3cret", "postgres://app:s3same@db/shop", "--port", "8080"]
MASKED = "--password=*** --token *** postgres://app:***@db/shop --port 8080"
SECRETS = "hunter2", "t0ps3cret", "s3same"


@pytest.fixture
def serve(cgroup, shapes):
    return lambda: cgroup.run(shapes, "tiny", *ARGUMENTS).pid


def command_line(daemon, pid):
    profile = json.loads(daemon.ask("dump", "--format", "json", "--since", "1m", "--pid", pid).stdout)
    (line,) = {task["command_line"] for task in profile["threads"] if task["process"] == "shapes"}
    return line


def test_secrets_are_in_no_answer_and_are_not_stored(profd, restart, serve, shapes):
    pid = serve()
    assert command_line(profd, pid) == f"{shapes} tiny {MASKED}"
    route = "curl", "-sS", "--unix-socket", profd.socket, "http://profd/v1/profile"
    answers = [profd.ask("dump", "--format", name).stdout for name in ("text", "json", "html")]
    answers += [profd.ask("top", "--by", "process").stdout, run(*route, errors="replace").stdout]
    assert all("--password=***" in answer for answer in (answers[0], answers[1], answers[-1]))
    assert not any(secret in answer for secret in SECRETS for answer in answers)
    assert command_line(restart(profd, "--command-lines", "full"), pid) == f"{shapes} tiny {MASKED}"


def test_history_that_has_whole_command_lines_is_masked_when_it_is_read(start_profd, restart, serve, shapes):
    profd = start_profd("--command-lines", "full")
    pid = serve()
    assert command_line(profd, pid) == " ".join([str(shapes), "tiny", *ARGUMENTS])
    profd = restart(profd)
    assert command_line(profd, pid) == f"{shapes} tiny {MASKED}"
    assert command_line(restart(profd, "--command-lines", "none"), pid) is None


def test_none_are_kept_if_that_is_the_setting(start_profd, restart, serve):
    profd = start_profd("--command-lines", "none")
    pid = serve()
    assert command_line(restart(profd, "--command-lines", "full"), pid) is None


def test_a_reload_masks_a_process_that_is_known_already(cgroup, start_profd, restart, scratch, build):
    config = scratch / "profd.conf"
    config.write_text("CommandLines=Full\n")
    profd = start_profd("--config", config)
    process = cgroup.start(build("chain.c", "shapes"), -300, "/bin/true", *ARGUMENTS)
    process.reached()
    profd.status()
    config.write_text("CommandLines=\n")
    profd.ask("reload")
    process.go_on()
    process.finish()
    config.write_text("CommandLines=full\n")
    profd = restart(profd, "--config", config)
    assert command_line(profd, process.pid).endswith(MASKED)


def test_an_unknown_setting_is_refused():
    assert_one_message(run(PROFD, "--command-lines", "some", check=False), 2, "'some'", "masked, full or none")
