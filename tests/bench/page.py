"""How soon the HTML flame graph of a large profile is on the screen."""

import contextlib
import statistics

from browser import start_browser
from rig import PROFCTL, TOP, Cgroup, Daemon, run
from targets import report
from workloads import Gcc

STACKS_WANTED = 100000
RUNS = 5

# The second frame begins once the first has been painted.
UNTIL_PAINTED = "requestAnimationFrame(() => requestAnimationFrame(() => arguments[0](performance.now())))"


def write_page(daemon, cgroup, command, path):
    """Repeats the command until there are enough distinct stacks, and returns their number."""
    stacks = 0
    while stacks < STACKS_WANTED:
        cgroup.run(*command)
        stacks = len(daemon.profile("--since", "1h").lines)
    run(PROFCTL, "--socket", daemon.socket, "dump", "--since", "1h", "-o", path)
    return stacks


def opening_ms(browser, path):
    browser.get("about:blank")
    browser.get(path.as_uri())
    milliseconds = browser.execute_async_script(UNTIL_PAINTED)
    assert "samples" in browser.find_element("id", "headline").text
    return milliseconds


def bench_page():
    with Gcc() as gcc:
        wander, pages = gcc.directory / "wander", {}
        run("gcc", "-O2", "-D_GNU_SOURCE", "-o", wander, TOP / "tests/workloads/wander.c")
        for name, command in {"gcc": gcc.builds(1), "random calls": [wander, 1000, 20]}.items():
            with contextlib.closing(Cgroup()) as cgroup:
                daemon = Daemon(gcc.directory, "--cgroup", cgroup.path, "--frequency", 2999).wait_until_ready()
                try:
                    path = gcc.directory / f"{name}.html"
                    pages[name] = path, write_page(daemon, cgroup, command, path)
                finally:
                    daemon.stop()

        print(f"The page in headless Chromium, from asking for the file to its first paint (median of {RUNS} runs)")
        with start_browser() as browser:
            for name, (path, stacks) in pages.items():
                milliseconds = statistics.median(opening_ms(browser, path) for _ in range(RUNS))
                label = f"{name}: {stacks} stacks, {path.stat().st_size / 2**20:.1f} MiB; ms"
                report(label, f"{milliseconds:.0f}", 1000, milliseconds < 1000)
