"""Whole stacks wherever the code and its unwind tables lie, and whichever tool put them there."""

import collections
import os
import re

import pytest
from rig import TO_MAIN, TOP, Profile, run, wait_until

INLINED = r"(?:;[^;]+_\[i\])*"


def assert_whole_chain(profd, name):
    whole = rf"^\w+;{TO_MAIN}{INLINED};{name}_outer;{name}_inner(;|$)"
    profd.profile().having(f"{name}_inner").assert_all(whole, 100)


def address_of(function, program):
    return int(re.search(rf"(\w+) t {function}$", run("nm", program).stdout, re.M)[1], 16)


@pytest.mark.parametrize("kind", ["static", "static-pie"])
def test_a_static_program_has_whole_stacks(cgroup, profd, chain, kind):
    program = chain("alpha", f"-{kind}")
    assert ("GNU_EH_FRAME" in run("readelf", "-l", program).stdout) == (kind == "static-pie")
    cgroup.run(program, 150)
    assert_whole_chain(profd, "alpha")


@pytest.mark.parametrize("compression", ["none", "zlib"])
def test_debug_frame_serves_where_eh_frame_has_nothing(cgroup, profd, chain, compression):
    program = chain("alpha", "-g", f"-gz={compression}", "-fno-asynchronous-unwind-tables")
    assert ".debug_frame" in run("readelf", "-S", program).stdout
    cgroup.run(program, 150)
    assert_whole_chain(profd, "alpha")


@pytest.mark.parametrize("kind", ["pie", "no-pie"])
@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_distant_code_section_has_its_own_address_rule(cgroup, profd, build, linker, kind):
    program = build("distant.c", "distant", f"-fuse-ld={linker}", f"-{kind}", "-Wl,--section-start=distant=0x40000000")
    assert address_of("far_away", program) == 0x40000000
    cgroup.run(program)
    profile = profd.profile()
    profile.having("near_inner").assert_all(rf"^distant;{TO_MAIN};far_away;near_outer;near_inner", 60)
    profile.having(";far_away$").assert_all(rf"^distant;{TO_MAIN};far_away$", 60)


@pytest.mark.parametrize("kind", ["pie", "no-pie"])
def test_code_that_bolt_has_moved_has_whole_stacks(cgroup, profd, chain, scratch, kind):
    original, bolted = chain("alpha", f"-{kind}", "-Wl,--emit-relocs"), scratch / "bolted"
    run("llvm-bolt-16", original, "-o", bolted)
    assert address_of("alpha_inner", bolted) > address_of("alpha_inner", original) + 2**20
    cgroup.run(bolted, 150)
    assert_whole_chain(profd, "alpha")


@pytest.mark.parametrize("flags", ["-O0", "-O2 -g", "-O2 -g -fno-asynchronous-unwind-tables -fno-unwind-tables"])
def test_clangs_code_has_whole_stacks(cgroup, profd, scratch, flags):
    source = TOP / "tests/workloads/chain.c"
    run("clang", "-D_GNU_SOURCE", "-Dnoipa=noinline", *flags.split(), "-o", scratch / "app", source)
    cgroup.run(scratch / "app", 150)
    assert_whole_chain(profd, "chain")


BUSY_PYTHON = """
import collections, functools, itertools, json, re
def stay(_):
    print(0, flush=True)
    collections.deque(itertools.repeat(0), 0)
def encode(*_): json.dumps([{"key": [object()]}], default=stay)
def substitute(_): re.sub("a", encode, "a")
functools.reduce(lambda *_: sorted([1], key=substitute), [1, 2])
"""


def test_pythons_stack_is_the_one_that_eu_stack_finds(cgroup, start_profd):
    python = cgroup.start("/usr/bin/python3", "-c", BUSY_PYTHON)
    python.reached()
    profd = start_profd()
    wait_until(lambda: profd.status()["samples"] > 200, "samples")
    # eu-stack has only the native frames.
    lines = collections.Counter()
    for stack, n in profd.profile("--native").lines.items():
        lines[re.sub(r";[^;]+_\[j\]", "", stack)] += n
    profile = Profile("\n".join(f"{stack} {n}" for stack, n in lines.items()))
    trace = run("eu-stack", "--pid", python.pid, env={**os.environ, "DEBUGINFOD_URLS": ""}).stdout

    names = re.findall(r"^#\d+ +0x\w+ *([^@\s]*)", trace, re.M)
    # Only what the innermost Python function calls is in motion.
    steady = names[names.index("_PyEval_EvalFrameDefault") :][::-1]
    assert len(steady) > 20 and steady[0] == "_start"
    frames = "".join(rf";{re.escape(name)}(_impl)?{INLINED}" if name else r";[^;]+\+0x\w+" for name in steady)
    profile.assert_all(rf"^python3{frames}(?!.*_PyEval_EvalFrameDefault)", 200)
