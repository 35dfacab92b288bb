"""Usage: gaps.py DEPTH SECONDS. As gaps.c, below so many Python frames, each of another function."""

import sys
import time


def watch(seconds):
    gaps, last = [], time.monotonic_ns()
    end = last + int(seconds * 1e9)
    while last < end:
        now = time.monotonic_ns()
        if now - last > 2000:
            gaps.append((last, now - last))
        last = now
    return gaps


function = watch
for level in range(int(sys.argv[1])):
    scope = {"callee": function}
    source = f"def function_{level}(seconds):\n" + "    seconds = abs(seconds)\n" * 10 + "    return callee(seconds)"
    exec(compile(source, f"/srv/application/lib/python3.11/site-packages/module_{level}.py", "exec"), scope)
    function = scope[f"function_{level}"]
function(0.5)
for gap in function(float(sys.argv[2])):
    print(*gap)
