"""Other people's programs that read what profctl writes."""

import os
import re
import tempfile

from rig import TOP, run


def go_pprof(*arguments):
    # It keeps a copy of each profile that it fetches.
    with tempfile.TemporaryDirectory() as copies:
        settings = {"PPROF_TMPDIR": copies, "GOCACHE": str(TOP / "build/go-cache"), "no_proxy": "127.0.0.1"}
        return run("/usr/bin/go", "tool", "pprof", "-symbolize=none", *arguments, env=os.environ | settings).stdout


def go_pprof_total(source, sample_type):
    return int(re.search(r"of (\d+)\w* total", go_pprof("-top", "-unit=ns", f"-sample_index={sample_type}", source))[1])


def checked_metrics(text):
    """{series: value}, once promtool has found no fault."""
    run(TOP / "build/tools/usr/bin/promtool", "check", "metrics", input=text)
    lines = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(lines)) == len(lines)
    return {series: float(value) for series, value in lines}
