"""Inlined frames and lines, and debug files that arrive later."""

import contextlib
import functools
import http.server
import os
import re
import select
import shutil
import socket
import threading

import pprof
import pytest
from rig import IN_KERNEL, TO_MAIN, TOP, run, wait_until

SOURCE = TOP / "tests/workloads/inlined.c"
INLINED = rf"^app;{TO_MAIN};host;between_\[i\];innermost_\[i\]{IN_KERNEL}$"


def line_of(marker):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if f"/* {marker} */" in line)


def compile_app(directory, hot="gcc", main="gcc", flags=(), name="app"):
    for compiler, part in (hot, "HOT"), (main, "MAIN"):
        run(compiler, "-O2", "-g", *flags, f"-D{part}_PART", "-c", "-o", directory / f"{part}.o", SOURCE)
    run("gcc", *flags, "-o", directory / name, directory / "HOT.o", directory / "MAIN.o")
    return directory / name


def assert_has_inlined_frames_and_lines(profd):
    assert profd.profile().count(INLINED) > 170
    table = profd.ask("top", "--by", "line", "-n", 100).stdout
    assert re.search(rf"PROCESS\n.* inlined.c:{line_of('hot line')} +innermost \(inlined\) +app\[", table), table
    for marker, function in ("inner call", "between"), ("outer call", "host"), ("real call", "main"):
        assert re.search(rf" inlined.c:{line_of(marker)} +{function} ", table), table


@pytest.mark.parametrize(
    "hot, main, flags",
    [
        ("gcc", "gcc", []),
        ("clang", "clang", []),
        ("clang", "gcc", []),
        ("gcc", "clang", []),
        ("gcc", "gcc", ["-gdwarf-4", "-gz"]),
        ("gcc", "gcc", ["-Wl,--compress-debug-sections=zstd"]),
        ("gcc", "gcc", ["-m32"]),
    ],
)
def test_inlined_frames_and_lines_are_the_same_from_every_compiler(cgroup, profd, scratch, hot, main, flags):
    cgroup.run(compile_app(scratch, hot, main, flags), 200)
    assert_has_inlined_frames_and_lines(profd)


@pytest.mark.parametrize(
    "compiler, version, place",
    # Neither dwp nor llvm-dwp 14 can package gcc's DWARF 5.
    [("gcc", 4, "built"), ("gcc", 5, "built"), ("gcc", 5, "moved"), ("gcc", 4, "package")]
    + [("clang", 4, "built"), ("clang", 5, "built"), ("clang", 4, "package"), ("clang", 5, "package")],
)
def test_split_dwarf_is_read(cgroup, profd, scratch, compiler, version, place):
    (scratch / "objects").mkdir()
    program = compile_app(scratch / "objects", compiler, compiler, ["-gsplit-dwarf", f"-gdwarf-{version}"])
    program = program.rename(scratch / "app")
    parts = list(scratch.glob("objects/*.dwo"))
    assert len(parts) == 2
    if place == "package":
        run("dwp" if version == 4 else "llvm-dwp", *parts, "-o", scratch / "app.dwp")
    elif place == "moved":
        run("cp", *parts, scratch)
    if place != "built":
        shutil.rmtree(scratch / "objects")
    cgroup.run(program, 200)
    assert_has_inlined_frames_and_lines(profd)


def test_split_dwarf_of_another_build_is_not_read(cgroup, profd, scratch):
    program = compile_app(scratch, flags=["-gsplit-dwarf"])
    compile_app(scratch, flags=["-gsplit-dwarf", "-Dbetween=another"], name="other")
    cgroup.run(program, 200)
    assert profd.profile().count(rf"^app;{TO_MAIN};host{IN_KERNEL}$") > 170
    assert f" inlined.c:{line_of('hot line')} " in profd.ask("top", "--by", "line").stdout


@pytest.mark.parametrize("flags", [["g++", "-gdwarf-4"], ["g++", "-gdwarf-5"], ["clang++", "-gdwarf-5"]], ids="".join)
def test_many_split_units_give_the_frames_of_whole_ones(cgroup, profd, scratch, flags):
    """Each unit has an inlined function in several pieces, and there are more units than one job gets files for."""
    units = range(20)
    for n in units:
        (scratch / f"{n}.cc").write_text(
            f"""static volatile int sink;
            static inline int mix{n}(int x) {{ if (__builtin_expect(x < 0, 0)) sink = x / 7; return sink * x / 3; }}
            int run{n}() {{ int sum = 0; for (int i = sink; i < 2e7; i++) sum += mix{n}(i); return sum; }}"""
        )
    (scratch / "main.cc").write_text("int main() {" + "".join(f"int run{n}(); run{n}();" for n in units) + "}")
    run(*flags, "-O2", "-gsplit-dwarf", "-c", *scratch.glob("*.cc"), cwd=scratch)
    run("g++", "-o", scratch / "app", *scratch.glob("*.o"))
    cgroup.run(scratch / "app")
    pairs = re.findall(r";run(\d+);mix(\d+)_\[i\]", " ".join(profd.profile().lines))
    assert set(pairs) == {(str(n), str(n)) for n in units}


@pytest.mark.parametrize("flags", [[], ["-gsplit-dwarf"], ["-gsplit-dwarf", "-gdwarf-4"]], ids="".join)
def test_inlined_cpp_agrees_with_addr2line(cgroup, profd, build, flags):
    program = build("cpp-names.cc", "app", "-g", "-no-pie", *flags)
    whole = build("cpp-names.cc", "whole", "-g", "-no-pie")
    cgroup.run(program)
    frames = (frame for sample in pprof.samples(profd.socket) for frame in sample.frames)
    locations = {
        frame.address: list(frame.lines)
        for frame in frames
        if frame.image == str(program) and frame.name != "_start" and "plt" not in frame.name
    }
    assert len(locations) > 5 and any(len(lines) > 1 for lines in locations.values())
    for address, lines in locations.items():
        theirs = run("addr2line", "-i", "-e", whole, hex(address)).stdout
        assert lines == [int(line) for line in re.findall(r":(\d+)", theirs)] or not any(lines) and ":?" in theirs, hex(
            address
        )


def test_an_inlined_function_without_a_mangled_name_has_its_scope(cgroup, profd, scratch):
    source = """namespace { struct Mixer { static void mix() { for (volatile int i = 0; i < 2e8; i++); } }; }
        int main() { [] { Mixer::mix(); }(); }"""
    (scratch / "app.cc").write_text(source)
    run("g++", "-O2", "-g", "-o", scratch / "app", scratch / "app.cc")
    cgroup.run(scratch / "app")
    scoped = r";main;main::[^;]+::operator\(\)_\[i\];\(anonymous namespace\)::Mixer::mix_\[i\]"
    profd.profile().having("mix_").assert_all(scoped, 20)


@pytest.mark.parametrize("link", ["absolute", "relative", "missing"])
def test_dwz_shares_a_file_without_which_the_symbols_remain(cgroup, profd, scratch, link):
    programs = [compile_app(scratch, name=name) for name in ("app", "twin")]
    run("dwz", "-m", scratch / "shared.debug", *(["-r"] if link == "relative" else []), *programs)
    assert ".gnu_debugaltlink" in run("readelf", "-SW", programs[0]).stdout
    if link == "missing":
        (scratch / "shared.debug").unlink()
    cgroup.run(programs[0], 200)
    if link == "missing":
        assert profd.profile().count(rf"^app;{TO_MAIN};host$") > 170 and profd.profile().count(r";;|;_\[i\]") == 0
        assert profd.status()["names_pending"] == 0
    else:
        assert_has_inlined_frames_and_lines(profd)


def test_lines_of_a_function_that_the_linker_dropped_are_not_shown(cgroup, profd, scratch):
    dropped = "void dropped(volatile int *p) {\n" + "++*p;\n" * 3000 + "}\n"
    hot = "int main(void) { for (volatile int i = 0, j = 0; i < 1e8; i++) j += i / 3; }\n"
    (scratch / "app.c").write_text(dropped + hot)
    run("gcc", "-O1", "-g", "-ffunction-sections", "-Wl,--gc-sections", "-o", scratch / "app", scratch / "app.c")
    cgroup.run(scratch / "app")
    lines = {frame.lines for sample in pprof.samples(profd.socket) for frame in sample.frames if frame.name == "main"}
    assert lines and lines <= {(0,), (3003,)}


def test_damaged_dwarf_costs_no_names(cgroup, profd, scratch):
    program = compile_app(scratch)
    (scratch / "junk").write_bytes(bytes(range(256)) * 4)
    run("objcopy", "--update-section", f".debug_info={scratch / 'junk'}", program)
    cgroup.run(program, 200)
    assert profd.profile().count(rf"^app;{TO_MAIN};host$") > 170


@pytest.fixture
def stripped(scratch):
    """A stripped program. Its debug file lies where a debuginfod server in scratch would have it."""
    program = compile_app(scratch)
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    debug = scratch / f"buildid/{build_id}/debuginfo"
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    return program, debug


def test_a_debug_file_that_turns_up_later_names_earlier_samples(cgroup, profd, stripped):
    program, debug = stripped
    process = cgroup.start(program, 60000)
    wait_until(lambda: profd.status()["samples"] > 300 and profd.profile().count(r";app\+0x\w+$") > 200, "samples")
    shutil.copy(debug, program.parent)
    wait_until(lambda: profd.profile().count(INLINED) > 200, "the names")
    process.kill()
    assert profd.profile().count(r";app\+0x") < 3


def test_a_debug_file_names_stored_samples_and_newer_ones_at_once(cgroup, profd, scratch):
    (scratch / "app.c").write_text(
        """#include <unistd.h>
        void first(void) { for (volatile int i = 0; i < 1e8; i++); }
        void second(void) { for (volatile int i = 0; i < 1e8; i++); }
        void rest(void) { char c; write(1, "\\n", 1); read(0, &c, 1); }
        int main(void) { first(); rest(); second(); rest(); }"""
    )
    program, debug = scratch / "app", scratch / "aside/app.debug"
    debug.parent.mkdir()
    run("gcc", "-g", "-o", program, scratch / "app.c")
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    process = cgroup.start(program)
    process.stdout.readline()
    profd.wait_until_stored()
    process.stdin.write(b"\n")
    process.stdout.readline()
    assert profd.profile().count(";first|;second") == 0
    shutil.copy(debug, scratch)
    profile = profd.profile()
    assert profile.count(";main;first") > 20 and profile.count(";main;second") > 20, profile


def without_proxies(**settings):
    return {**{key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}, **settings}


def test_debuginfod_names_a_program_that_has_ended(cgroup, start_profd, stripped, scratch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=scratch)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        profd = start_profd("--debuginfod", url, "--state-dir", scratch / "state", env=without_proxies())
        cgroup.run(stripped[0], 200)
        wait_until(lambda: profd.profile().count(INLINED), "the fetched names")
        server.shutdown()
    assert_has_inlined_frames_and_lines(profd)


@pytest.mark.parametrize("configured", [False, True])
def test_a_silent_debuginfod_is_asked_only_if_configured_and_delays_nothing(
    cgroup, start_profd, stripped, scratch, configured
):
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = ["--debuginfod", url] if configured else []
        profd = start_profd(*options, "--state-dir", scratch / "state", env=without_proxies(DEBUGINFOD_URLS=url))
        cgroup.run(stripped[0], 200)
        assert profd.profile().count(r";app\+0x\w+$") > 170 and profd.status()["names_pending"] == 0
        assert bool(select.select([listener], [], [], 20 if configured else 0.5)[0]) == configured
        assert ("profd-download" in profd.helpers().values()) == configured
