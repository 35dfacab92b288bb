#!/usr/bin/python3
"""Runs fuzz targets one after the other, and prints a line for each. Fails if any finds something."""

import argparse
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

sys.dont_write_bytecode = True
import real_inputs  # noqa: E402

TARGETS = sorted(path.stem.removeprefix("fuzz-") for path in Path(__file__).parent.glob("fuzz-*.c"))

# No input needs more than this, so it finds what has no bound.
LIMITS = ["-malloc_limit_mb=1100", "-rss_limit_mb=2048", "-timeout=25"]

# Values seen in comparisons include addresses, which differ from run to run.
REPEATABLY = ["-seed=1", "-use_cmp=0", "-reload=0", "-timeout=100"]


def fresh_directory(path):
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True, mode=0o700)
    return path


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def last_match(pattern, text):
    return (re.findall(pattern, text, re.MULTILINE) or [None])[-1]


def fuzz(build, target, seconds, runs):
    """Says whether all was well."""
    program = build / "tests/fuzz" / f"fuzz-{target}"
    home = program.parent / ("brief" if runs else "long") / target
    seeds, cpu_before = fresh_directory(home / "seeds"), cpu_seconds()
    files = real_inputs.make(target, build, fresh_directory(home / "inputs"), repeatably=bool(runs))
    if subprocess.run([program, "--seeds", seeds, *files]).returncode != 0:
        print(f"{target:12} failed on its seeds")
        return False

    command = [program, *LIMITS, "-print_final_stats=1", f"-artifact_prefix={home}/"]
    if runs:
        # The order of a directory is the file system's choice.
        command += [*REPEATABLY, f"-runs={runs}", "-seed_inputs=" + ",".join(sorted(p.name for p in seeds.iterdir()))]
    else:
        (home / "corpus").mkdir(exist_ok=True, mode=0o700)
        command += [f"-max_total_time={seconds}", "-entropic_scale_per_exec_time=1", home / "corpus", seeds]
    with open(home / "log", "w") as log:
        status = subprocess.run(command, cwd=seeds, stderr=log).returncode
    output = (home / "log").read_text(errors="replace")

    n_runs = int(last_match(r"number_of_executed_units: (\d+)", output) or last_match(r"^#(\d+)", output) or 0)
    edges = int(last_match(r" cov: (\d+)", output) or 0)
    verdict = "no findings" if status == 0 else "a finding"
    print(f"{target:12} {n_runs:>11,} runs {edges:>6,} edges {cpu_seconds() - cpu_before:6.1f} s of CPU, {verdict}")
    if status != 0:
        print(*[line for line in output.splitlines() if not re.match(r"#\d+\t", line)], sep="\n", file=sys.stderr)
    if status != 0 and (finding := last_match(r"Test unit written to (\S+/(?!slow-unit)[^/\s]+)$", output)):
        print(f"To see it again: {program} {' '.join(LIMITS)} {finding}", file=sys.stderr)
    return status == 0


def main():
    parser = argparse.ArgumentParser(usage="./dev fuzz [TARGET]... [SECONDS]", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("words", metavar="TARGET, SECONDS", nargs="*", help=f"all of {', '.join(TARGETS)}; 600")
    parser.add_argument("--runs", metavar="N", type=int, help="instead, try so many inputs, the same ones each time")
    arguments = parser.parse_intermixed_args()
    words = arguments.words
    seconds = int(words.pop()) if words and words[-1].isdigit() else 600
    for word in words:
        if word not in TARGETS:
            parser.error(f"there is no target '{word}'. Choose from {', '.join(TARGETS)}.")
    if seconds == 0:
        parser.error("give at least 1 second.")
    sys.stdout.reconfigure(line_buffering=True)
    results = [fuzz(arguments.build.resolve(), target, seconds, arguments.runs) for target in words or TARGETS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
