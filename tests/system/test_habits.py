"""What any command is expected to do: help, suggestions, manual pages, completion and closed pipes."""

import os
import re
import shlex
import signal
import subprocess

import pytest
from rig import PROFCTL, PROFD, TOP, run, strings

COMMANDS = "top why dump timeline diff export record serve push explain status reload".split()


def help_of(*command):
    return run(*command, "--help").stdout


def options_in(text):
    return set(re.findall(r"^  (?:-.,|   ) (--[-a-z]+)", text, re.MULTILINE))


def manual(path):
    return re.sub(".\b", "", run("mandoc", "-T", "ascii", TOP / path).stdout)


def test_help_lists_the_commands():
    assert re.findall(r"^  (\w+) ", help_of(PROFCTL).split("Commands:")[1].split("\n\n")[0], re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_with_options_that_it_takes(command):
    text = help_of(PROFCTL, command)
    examples = re.findall(rf"^  profctl {command}\b(.*)", text.split("Examples:")[1], re.MULTILINE)
    used = {word for example in examples for word in shlex.split(example.split(" -- ")[0]) if word.startswith("--")}
    assert examples and used <= options_in(text)


def test_help_is_a_command_too():
    assert (
        run(PROFCTL, "help").stdout == help_of(PROFCTL) != run(PROFCTL, "help", "top").stdout == help_of(PROFCTL, "top")
    )


def test_a_mistyped_command_or_option_gets_a_suggestion():
    for typed, meant in (["tpo"], "top"), (["recrod"], "record"), (["dump", "--sicne", "1h"], "--since"):
        result = run(PROFCTL, *typed, check=False)
        assert result.returncode == 2 and re.search(f"Did you mean '?{meant}", result.stderr)
    assert "Did you mean" not in run(PROFCTL, "xylophone", check=False).stderr


def test_the_manual_pages_have_every_command_option_and_key():
    page = manual("client/profctl.1")
    for command in COMMANDS:
        assert f"\n   {command}\n" in page
        assert options_in(help_of(PROFCTL, command)) <= set(re.findall(r"--[-a-z]+", page))
    pages = manual("daemon/profd.8") + manual("conf/profd.conf.5")
    assert {"--frequency"} < options_in(help_of(PROFD)) <= set(re.findall(r"--[-a-z]+", pages))
    keys = set(re.findall(r"^#?(\w+=)", (TOP / "conf/profd.conf").read_text(), re.MULTILINE))
    assert {"Frequency="} < keys <= set(re.findall(r"\w+=", manual("conf/profd.conf.5")))


@pytest.fixture(params=["bash", "zsh"])
def shell(request, terminal, scratch):
    (scratch / "_profctl").symlink_to(TOP / "client/completion/profctl.zsh")
    start, setup = {
        "bash": (
            "bash --norc",
            f". /usr/share/bash-completion/bash_completion; . {TOP}/client/completion/profctl.bash",
        ),
        "zsh": ("zsh -f", f"fpath+={scratch}; autoload compinit; compinit -u -D"),
    }[request.param]
    terminal.type(f"HISTFILE= PATH={PROFCTL.parent}:$PATH {start}", "Enter")
    terminal.press(f"{setup}; PS1='ready> '; clear", "Enter", expect="^ready>")
    return terminal


def test_the_shell_completes_commands_options_and_values(shell, cgroup, scratch):
    (scratch / "flame graph.html").touch()
    os.symlink("/bin/sleep", scratch / "zq$(>ran)")
    cgroup.start(scratch / "zq$(>ran)", 600)
    for typed, completed in {
        "tim": "timeline",
        "--socket x du": "--socket x dump",
        "record --dur": "record --duration",
        "top --by con": "top --by container",
        "dump --format=ht": "dump --format=html",
        "dump -f p": "dump -f pprof",
        "diff -f j": "diff -f json",
        "dump -o fla": r"dump -o flame\ graph.html",
        "top --comm zq": r"top --comm zq\$\(\>ran\)",
        "record -- objdum": "record -- objdump",
    }.items():
        shell.press("C-u", f"profctl {typed}", "Tab", expect=f"ready> profctl {re.escape(completed)}=?\n")
    assert not (scratch / "ran").exists()


@pytest.mark.parametrize("ignored", [False, True])
def test_a_closed_pipe_is_met_with_silence(cgroup, profd, chain, ignored):
    cgroup.run(chain("alpha"), 50)
    dumps = [["dump", "--format", name] for name in ("text", "json", "pprof", "html")]
    for arguments in ["--help"], ["top"], ["status"], ["timeline"], *dumps:
        reader, writer = os.pipe()
        os.close(reader)
        command = strings([PROFCTL, "--socket", profd.socket, *arguments])
        # Python ignores SIGPIPE, as systemd does for its services.
        result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, restore_signals=not ignored)
        os.close(writer)
        assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")
