"""The files that a target makes its seeds from, written by the programs that write them in earnest."""

import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

SEED_PROGRAM = Path(__file__).parent / "seed-program.c"
SEED_SCOPES = Path(__file__).parent / "seed-scopes.cc"

# perf would otherwise record the environment, at the top of the stack.
BARE_ENVIRONMENT = {"PATH": "/usr/bin:/bin"}
SHELL_LOOP = ["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; /bin/true; :"]


def recordings(build, directory):
    """Of a shell that perf starts itself."""
    modes = {
        "chains": ["-g", "-e", "{cpu-clock,page-faults}:Su"],
        "copies": ["--call-graph=dwarf,64", "-e", "cpu-clock:u"],
        "leaves": ["--buildid-mmap", "--sample-cpu", "--all-cgroups", "-e", "cpu-clock"],
    }
    for name, options in modes.items():
        command = ["perf", "record", "-qN", "-F200", "--no-bpf-event", *options, "-o", directory / name, "--"]
        if subprocess.run(command + SHELL_LOOP, env=BARE_ENVIRONMENT).returncode == 0:
            yield directory / name
        else:
            print(f"perf may not record, so the seed '{name}' is left out. Run as root to have it.")


def recordings_of_all_forms(build, directory):
    yield from recordings(build, directory)
    command = ["perf", "record", "-qN", "-F200", "--no-bpf-event", "--call-graph=dwarf,256", "-e", "cpu-clock:u"]
    modes = {
        "compressed": ["-z", "-o", directory / "compressed"],
        "piped": ["-o", "-"],
        "piped-and-compressed": ["-z", "-o", "-"],
    }
    for name, options in modes.items():
        result = subprocess.run([*command, *options, "--", *SHELL_LOOP], env=BARE_ENVIRONMENT, stdout=subprocess.PIPE)
        if result.returncode != 0:
            print(f"perf may not record, so the seed '{name}' is left out. Run as root to have it.")
            continue
        if result.stdout:
            (directory / name).write_bytes(result.stdout)
        yield directory / name


def jit_files(build, directory):
    script = "function total(n) { let s = 0; while (n--) s += n; return s } for (let i = 0; i < 1e4; i++) total(1e3)"
    node = subprocess.Popen(["node", "--perf-prof", "--perf-basic-prof", "-e", script], cwd=directory)
    if node.wait() != 0:
        raise subprocess.CalledProcessError(node.returncode, node.args)
    return [shutil.move(f"/tmp/perf-{node.pid}.map", directory), directory / f"jit-{node.pid}.dump"]


def store(build, directory):
    subprocess.run([build / "tests/stores/make-sample", directory / "history.db"], check=True)
    return [directory / "history.db"]


def programs(build, directory):
    """Each is followed by the stack that it wrote, which is empty for arm64."""
    small = "-O2 -no-pie -fno-pie -Wl,-z,noseparate-code,-z,norelro".split()
    without_cfi = ["-fno-asynchronous-unwind-tables", "-s"]
    variants = [
        [],
        ["-fno-omit-frame-pointer", "-fcf-protection", "-Wl,-z,ibtplt", "-s"],
        ["-fno-omit-frame-pointer", *without_cfi],
        without_cfi,
        ["-fno-asynchronous-unwind-tables", "-g1", "-gz"],
        ["-m32", "-s"],
    ]
    for number, options in enumerate(variants):
        program, state = directory / f"program-{number}", directory / f"state-{number}"
        subprocess.run(["gcc", *small, *options, "-o", program, SEED_PROGRAM], check=True)
        state.write_bytes(subprocess.run([program], stdout=subprocess.PIPE, check=True).stdout)
        yield from (program, state)
    arm64 = "clang --target=aarch64-linux-gnu -O2 -ffreestanding -nostdlib -shared -fpic -fuse-ld=lld".split()
    variants = [
        ["-mbranch-protection=standard", "-fasynchronous-unwind-tables"],
        ["-mbranch-protection=standard", "-fno-unwind-tables", *without_cfi],
        ["-fomit-frame-pointer", "-fno-unwind-tables", *without_cfi],
    ]
    for number, options in enumerate(variants):
        program = directory / f"arm64-{number}"
        subprocess.run([*arm64, "-Wl,--image-base=0x400000,-e,main", *options, "-o", program, SEED_PROGRAM], check=True)
        yield from (program, os.devnull)


def libraries(build, directory):
    """With DWARF in several forms, and one whose symbols are only in its MiniDebugInfo."""
    small = "-O2 -shared -fpic -nostdlib -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,--build-id".split()
    small += [f"-ffile-prefix-map={SEED_SCOPES.parent}=.", SEED_SCOPES.name]
    variants = {
        "dwarf-5": ["g++", "-gdwarf-5"],
        "dwarf-4": ["clang++", "-gdwarf-4"],
        "zstd": ["g++", "-g1", "-Wl,--compress-debug-sections=zstd"],
        "embedded": ["g++", "-fvisibility=hidden"],
    }
    for name, command in variants.items():
        subprocess.run([*command, *small, "-o", directory / name], cwd=SEED_SCOPES.parent, check=True)
    (directory / "xz").write_bytes(
        lzma.compress((directory / "embedded").read_bytes(), check=lzma.CHECK_NONE, preset=0)
    )
    subprocess.run(["objcopy", "-S", "--add-section", ".gnu_debugdata=xz", "embedded"], cwd=directory, check=True)
    return [directory / name for name in variants] + [with_split_dwarf(directory, small, each) for each in (4, 5)]


def with_split_dwarf(directory, options, version):
    """One file with the sections of a library and of its package."""
    library, package = directory / f"split-{version}", directory / "package"
    compile = ["clang++", "-gsplit-dwarf", f"-gdwarf-{version}", "-c", "-w", *options, "-o", directory / "split.o"]
    subprocess.run(compile, cwd=SEED_SCOPES.parent, check=True)
    subprocess.run(["clang++", *options[:-1], directory / "split.o", "-o", library], check=True)
    source = directory / "split.dwo"
    if version == 4:
        subprocess.run(["dwp", source, "-o", package], check=True)
        source = package
    sections = subprocess.run(["readelf", "-SW", source], check=True, capture_output=True, text=True).stdout
    for name in re.findall(r"\.debug_\S+", sections):
        subprocess.run(["objcopy", "--dump-section", f"{name}=section", source, "copy"], cwd=directory, check=True)
        subprocess.run(["objcopy", "--add-section", f"{name}=section", library], cwd=directory, check=True)
    return library


def go_program(build, directory):
    return [shutil.which("gofmt")]


REPEATABLE = {"blocks": store, "unwinding": programs, "go": go_program, "symbols": libraries}
DIFFERENT_EACH_TIME = {"records": recordings, "recordings": recordings_of_all_forms, "jit": jit_files}


def make(target, build, directory, repeatably):
    maker = REPEATABLE.get(target) or (None if repeatably else DIFFERENT_EACH_TIME.get(target))
    return list(maker(build, directory)) if maker else []
