"""The interactive top, driven in tmux."""

import gzip
import json
import os
import pathlib
import re
import signal
import time
import unicodedata

import pprof
import pytest
from rig import Profile, counting_samples, run, stopped

pytestmark = pytest.mark.waits

COLOUR = r"\033\[([\d;]*;)?(3[0-8]|4[0-8]|9[0-7])[;m]"


@pytest.fixture
def top(profd, unit, chain, terminal):
    """On two services that have ended, with a period long enough for any test."""
    terminal.web = unit("web.service").run(chain("alpha"), 300)
    unit("db.service").run(chain("beta"), 100)
    profd.profile()
    terminal.start(profd, "top", "--since", "5m")
    terminal.wait_for("PROCESS\n.*alpha_inner")
    return terminal


def columns(text):
    return sum(2 if unicodedata.east_asian_width(character) == "W" else 1 for character in text)


def profctl_pid(terminal):
    shell = terminal.state("#{pane_pid}")
    return int(pathlib.Path(f"/proc/{shell}/task/{shell}/children").read_text())


def test_it_waits_for_samples_and_refreshes(cgroup, profd, chain, terminal):
    terminal.start(profd, "top")
    terminal.wait_for("Waiting for samples")
    alpha = cgroup.run(chain("alpha"), 200)
    lines = terminal.wait_for(rf"PROCESS\n.* alpha_inner +alpha +alpha\[{alpha.pid}\]\n").splitlines()
    assert re.fullmatch(r"Last [\d.]+ s: [\d.]+ cores busy, \d+ samples? of cpu-clock +LIVE", lines[0])
    assert re.search("[▁-█]", lines[3]) and lines[4].endswith("━")
    assert len(lines) == 24 and re.fullmatch(r"Enter Open .* \? Help q Quit", lines[-1])


@pytest.mark.parametrize("way, status", [("q", 0), ("C-c", 0), (signal.SIGTERM, 143), (signal.SIGABRT, 134)])
def test_the_terminal_is_restored_however_it_ends(profd, terminal, way, status):
    terminal.start(profd, "top", prefix="ulimit -c 0;")
    terminal.wait_for("q Quit")
    assert terminal.state("#{alternate_on} #{cursor_flag}") == "1 0"
    terminal.type(way) if isinstance(way, str) else os.kill(profctl_pid(terminal), way)
    assert "Quit" not in terminal.wait_for(f"status={status} same=yes")
    assert terminal.state("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}") == "0 1 0"


def test_it_can_be_suspended_and_resumed(top):
    top.press("C-z", expect="same=yes")
    assert top.state("#{alternate_on}") == "0"
    top.press("fg", "Enter", expect="alpha_inner")
    top.press("1", expect="UNIT\n")


def test_drilling_goes_from_a_unit_to_callers_and_callees_and_back(top):
    pid = top.web.pid
    top.press("1", expect=r"UNIT\n.* web.service\n.* db.service\n")
    assert "beta" not in top.press("Enter", expect=rf"\nweb.service: .*\n.*COMMAND\n.* {pid}  alpha ")
    top.press("Enter", expect=rf"\nweb.service > alpha\[{pid}\]: .*\n.*THREAD")
    top.press("Enter", expect=rf"> alpha \(thread {pid}\): .*\n.*\n.* (9\d\.\d|100\.0)% .* alpha_inner ")
    top.press("Enter", expect=r"CALLED BY.*\n.* 100.0%  alpha_outer .*\n.*CALLS.*\n.*\(its own code\)")
    top.press("Enter", expect=r"> alpha_outer: .*\n.*CALLED BY.*\n.* 100.0%  main .*\n.*CALLS.*\n.*%  alpha_inner ")
    top.press("Left", expect=r"> alpha_inner: ")
    top.press(*["BSpace"] * 4, expect=r"All processes\n.*UNIT\n")
    assert "alpha" not in top.press("Down", "Right", "4", expect=r"\ndb.service: (.*\n){2}.* beta_inner ")


def test_rows_are_searched_and_sorted(top):
    assert "alpha" not in top.press("/", "BETA_", "Enter", expect=r"/BETA_: 2 found\n.*SELF▼.*\n.*beta_inner")
    top.press("/", "_outer", "Enter", "s", expect=r"TOTAL▼.*\n.*alpha_outer.*\n.*beta_outer")
    top.press("/", "a_", "Enter", "s", expect=r"FUNCTION▲(.*\n)+.*alpha_inner.*\n.*alpha_outer.*\n.*beta_inner")
    top.press("/", "nothing", "Enter", "Enter", "End", "i", "x", expect="0 found")
    top.press("Escape", expect=r"All processes\n")
    assert re.search(r"\n(\d+)/\1  ", top.press("End", expect=r"\n\d\d+/\d+  "))


def test_the_flame_graph_has_true_widths_and_zooms(top):
    screen = top.press("f", expect="▏all\n")
    row = re.search(r"^.*▏alpha .*▏beta.*$", screen, re.M)[0]
    with counting_samples():
        assert row.index("▏beta") - row.index("▏alpha") == pytest.approx(60, abs=5)
    assert re.search(r"▏alpha_outer +.*▏beta_outer.*\n.*▏alpha_inner +.*▏beta_inner", screen)
    share = top.press("/", "beta_in", "Enter", expect="/beta_in: ")
    with counting_samples():
        assert float(re.search(r"/beta_in: ([\d.]+)%", share)[1]) == pytest.approx(25, abs=5)
    assert "alpha" not in top.press("Down", "Right", "Enter", expect=r"\n▏beta\n(.*\n)+[\d.]+  2\d\.\d%  beta")
    top.press("BSpace", "BSpace", expect="▏alpha_inner")
    top.press("v", expect=r"▏all\n.*▏alpha_inner.*\n.*▏alpha_outer")


def test_pause_holds_the_view_and_history_is_stepped_through(cgroup, profd, chain, terminal):
    time.sleep(1.1 - time.time() % 1)
    began = int(time.time())
    cgroup.run(chain("alpha"), 200)
    terminal.start(profd, "top")
    terminal.wait_for("alpha_inner")
    terminal.press("p", expect=r"^\d\d:\d\d:\d\d to .*PAUSED")
    time.sleep(2)
    cgroup.run(chain("beta"), 200)
    time.sleep(2.5)
    assert "beta" not in terminal.screen()
    terminal.press("p", expect=r"LIVE(.*\n)+.*beta_inner")

    def clock(seconds):
        return time.strftime("%T", time.localtime(began + seconds))

    terminal.press("-", "-", "-", expect=r"^Last [12]\.\d+ s.*LIVE")
    assert "beta" not in terminal.press(
        "t", f"@{began}", "Enter", expect=rf"to {clock(1)}.*HISTORY(.*\n)+.*alpha_inner"
    )
    terminal.press("]", expect=rf"^{clock(1)} to {clock(2)}.*HISTORY")
    terminal.press(*"[" * 9, expect="History begins here")
    terminal.press("t", "25:61", "Enter", expect=r"25:61.*\n.*\nGo to")
    terminal.press("C-u", f"@{began}..", "Enter", expect=r"HISTORY(.*\n)+.*beta_inner")
    terminal.press(*"]" * 9, expect="LIVE")


def test_a_recording_is_stepped_through(cgroup, daemons, chain, scratch, terminal):
    run(
        "perf",
        "record",
        "-N",
        "-e",
        "cpu-clock",
        "-F",
        99,
        "-o",
        scratch / "data",
        chain("alpha"),
        1500,
        chain("beta"),
        2200,
    )
    terminal.start(daemons("--replay", scratch / "data"), "top")
    terminal.wait_for(r"RECORDING(.*\n)+.*beta_inner(.*\n)+.*alpha_inner")
    terminal.type(*"-" * 4)
    assert "alpha" not in terminal.wait_for(r"^From [\d.]+ s to [\d.]+ s.*RECORDING(.*\n)+.*beta_inner")
    assert "beta" not in terminal.press(*"[" * 30, expect=r"^From 0.0 s to 1.0 s.*RECORDING(.*\n)+.*alpha_inner")


def test_an_export_is_shown_as_a_file_with_its_date(cgroup, profd, chain, scratch, terminal):
    cgroup.run(chain("alpha"), 500)
    profd.ask("export", "-o", scratch / "a.profd")
    terminal.start(profd, "top", scratch / "a.profd")
    terminal.wait_for(r"^[A-Z][a-z]{2} \d\d [\d:]{8} to [\d:]{8}.*FILE(.*\n)+.*alpha_inner")


def test_what_is_open_is_saved(top, profd, scratch):
    top.press("1", "Enter", "4", expect=r"web.service: (.*\n){2}.*alpha_inner")
    for name in "view.txt", "web.folded", "web.json", "web.pb.gz":
        top.press("w", name, "Enter", expect=f"Saved {name}")
    text, total = (scratch / "view.txt").read_text(), profd.profile("--unit", "web").total
    assert re.match(r"Period: \d{4}(.*\n)+Within: web.service\nCORES +SELF +TOTAL.*\n.* alpha_inner ", text)
    assert Profile((scratch / "web.folded").read_text()).total == total
    samples = profd.samples("--unit", "web")
    assert json.loads((scratch / "web.json").read_text())["samples"] == samples
    assert pprof.Whole(gzip.decompress((scratch / "web.pb.gz").read_bytes())).total == samples

    top.press("1", "w", "view.txt", "Enter", expect="It exists")
    assert (scratch / "view.txt").read_text() == text
    top.press("Enter", expect="Saved view.txt")
    assert "UNIT" in (scratch / "view.txt").read_text()
    top.press("w", "no/such.txt", "Enter", expect="Cannot write no/such.txt")


def test_odd_names_stay_text_and_in_their_columns_at_any_size(cgroup, profd, renamed, terminal):
    long_name = "space::lengthy<" + ", ".join(map(str, range(150))) + ">::end"
    cgroup.run(renamed("日本語", "outer", "関数" * 40), 300)
    cgroup.run(renamed("long", "outer", long_name), 200)
    cgroup.run(renamed("a\033]2;x\a", "outer", "\033[2J\n\u202e%s%n"), 100)
    title = terminal.state("#{pane_title}")
    terminal.start(profd, "top", "--since", "5m", prefix="LC_ALL=C")
    for width, height in (80, 24), (61, 13), (9, 4), (1, 1), (133, 40):
        terminal.tmux("resize-window", "-x", width, "-y", height)
        if width < 10:
            terminal.type("f", "Down", "?", "x", "/", "a", "BSpace", "Enter", "f")
            time.sleep(0.2)
            continue
        screen = terminal.wait_for(rf"^.{{{width - 5}}}LIVE\n(.*\n)+.*PROCESS\n.*関数.*\.\.\..*関数 .*\n(.*\n)+.*q Quit\n$")
        titles, wide, long, hostile = re.search(r"CORES.*\n.*\n.*\n.*", screen)[0].splitlines()
        assert columns(wide[: wide.index("日本語")]) == long.index("long") == titles.index("IMAGE")
        assert re.search(r"space::.*\.\.\..*::end ", long) and r"\x1b[2J" in hostile
    assert r"\x1b[2J\x0a\xe2\x80\xae%s%n" in screen and terminal.state("#{pane_title}") == title
    details = terminal.press("Down", "i", expect="Build id")
    assert long_name.replace(" ", "") in re.sub(r"\s", "", details)
    terminal.press("x", "/", "関", "Enter", expect="/関: 1 found")


def test_no_color_leaves_the_selection_visible(top, profd):
    assert re.search(COLOUR, top.screen("-e"))
    top.press("q", expect="same=yes")
    top.start(profd, "top", "--since", "5m", prefix="NO_COLOR=1")
    assert not re.search(COLOUR, top.wait_for(r"\033\[(0;)?7m[^\n]*alpha_inner", "-e"))
    top.press("f", expect="▏all")
    assert not re.search(COLOUR, top.screen("-e"))


def test_help_fits_the_screen(top):
    top.press("?", expect=r"^Up Down(.*\n)+q, Ctrl-C +Quit\n(.*\n)+Any key goes back")
    top.press("q", expect="alpha_inner")


def test_it_survives_a_restart_of_the_daemon_and_one_that_hangs(top, cgroup, profd, restart, chain):
    profd.stop()
    top.wait_for(r"NO ANSWER(.*\n)+.*alpha_inner(.*\n)+profd is not running")
    second = restart(profd, "--socket", profd.socket)
    cgroup.run(chain("gamma"), 400)
    top.wait_for(r"LIVE(.*\n)+.*gamma_inner.*\n.*alpha_inner")
    with stopped(second.process.pid):
        time.sleep(1.5)
        top.press("1", expect="web.service")
        top.press("q", expect="status=0 same=yes")


def test_an_unknown_terminal_and_a_missing_daemon(profd, terminal):
    # ncurses leaks a screen when it does not know the terminal.
    terminal.start(profd, "top", prefix="TERM=unheard-of ASAN_OPTIONS=detect_leaks=0")
    terminal.wait_for("q Quit")
    terminal.press("q", expect="status=0 same=yes")
    profd.stop()
    terminal.start(profd, "top")
    terminal.wait_for(r"profd is not running(.*\n)+status=1 same=yes")


def test_figures_keep_their_own_period_while_another_is_loading(top, profd):
    headline = top.press("p", expect="PAUSED").split("  ")[0]
    with stopped(profd.process.pid):
        assert top.press("t", "2h", "Enter", expect="LOADING").startswith(headline)


def test_a_save_that_waits_for_the_daemon_can_be_interrupted(top, profd):
    with stopped(profd.process.pid):
        top.press("w", "out.json", "Enter", expect="Saving")
        top.press("C-c", expect="status=0 same=yes")


def test_a_long_period_has_a_bar_and_dates_and_a_long_message_is_whole(top):
    lines = top.press(*"++++", expect=r"\n.*[▁-█](.*\n)+.*└\w{3} \d\d(.*\n)+The period is 1 d").splitlines()
    assert "00:00" not in lines[4]
    screen = top.press("t", "banana", "Enter", expect=r"'banana' is not a time.*\n.*@\d+")
    assert "..." not in screen.partition("'banana' is not a time")[2]


def test_keys_come_from_the_terminal_if_the_input_does_not(profd, terminal):
    terminal.start(profd, "top", "--unit", "web", prefix="</dev/null")
    terminal.wait_for("\nUnit web\n")
    terminal.press("q", expect="status=0 same=yes")
