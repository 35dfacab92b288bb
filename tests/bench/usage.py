"""What a process and its descendants use, read from outside. One that has just ended counts for nothing."""

import contextlib
import os
import pathlib
import re


def read(path):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return pathlib.Path(path).read_text()
    return ""


def entries(path):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return os.listdir(path)
    return []


def family(pid):
    tids = entries(f"/proc/{pid}/task")
    children = [int(child) for tid in tids for child in read(f"/proc/{pid}/task/{tid}/children").split()]
    return [pid, *(member for child in children for member in family(child))]


def pss_mib(pids):
    rollups = "".join(read(f"/proc/{pid}/smaps_rollup") for pid in pids)
    return sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE))) / 1024


def descriptors(pids):
    return sum(len(entries(f"/proc/{pid}/fd")) for pid in pids)
