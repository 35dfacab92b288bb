"""A service is restarted with one line made slower. Does the first row of `profctl diff` lead to it?"""

import pathlib
import re
import tempfile
import time

from profilers import Profd, profiling
from shops import SHOPS, loaded_shop
from targets import report
from workloads import PROGRAMS

SECONDS = 15
WARM_UP_SECONDS = 3

# The function, and what takes the place of its line that ends in "the check". Each compares every pair of items.
PLANTS = {
    "Python": (
        "check_stock",
        "    for a in items * 3:\n        for b in items: a.count = a.count if a.name + '!' != b.name + '?' else 0",
    ),
    "PHP": (
        r"Shop\check_stock",
        "    for ($i = 0; $i < 8000; $i++) "
        "{ $ok = $items[$i % 40]->name != $items[intdiv($i, 40) % 40]->name; } return $ok;",
    ),
    "JavaScript": (
        "checkStock",
        "\tlet k = 0; for (let i = 0; i < 3200; i++) "
        "k += items[i % n].cents % items[(i / n | 0) % n].count; return k > 0;",
    ),
}


def spend(language, profd, directory, seconds, edit):
    with loaded_shop(language, profd.sampled, directory, WARM_UP_SECONDS + seconds + 2, edit):
        time.sleep(WARM_UP_SECONDS)
        began = int(time.time()) + 1
        time.sleep(seconds + 1)
    return f"@{began}..@{began + seconds}"


def first_row(profd, *options):
    return " ".join(re.search(r"CHANGE.*\n(.*)", profd.daemon.ask("diff", *options).stdout)[1].split())


def plant(language, seconds):
    function, slow = PLANTS[language]
    name = SHOPS[language][0]
    before, _ = re.split(r"(?m)^.*the check$", (PROGRAMS / name).read_text())
    place = f"{name}:{(before + slow).count(chr(10)) + 1}"
    edits = [lambda text: text, lambda text: re.sub(r"(?m)^.*the check$", lambda _: slow, text)]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory, profiling(Profd, pathlib.Path(directory)) as profd:
        periods = [spend(language, profd, pathlib.Path(directory), seconds, edit) for edit in edits]
        options = ["--before", periods[0], "--after", periods[1]]
        by_function, by_line = first_row(profd, *options), first_row(profd, "--by", "line", *options)
    report(f"{language}, the first row", by_function, function, f" {function} " in by_function)
    report("  With --by line", by_line, place, f" {place} " in by_line)


def bench_regressions(seconds):
    print("A slower line in each of three services")
    for language in PLANTS:
        plant(language, seconds or SECONDS)
