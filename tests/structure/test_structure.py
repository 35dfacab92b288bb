"""The tree is cut as docs/architecture.md says."""

import ast
import os

import pytest
from graph import calls, circles, folder_of, folder_uses, includes, libraries_in_order, listed, our_includes, reachable
from graph import sources

# The start of a header's name, and the variable for its library in meson.build.
LIBRARIES = {
    "bpf/libbpf.h": "libbpf",
    "curl/": "libcurl",
    "curses.h": "libncurses",
    "ncurses": "libncurses",
    "elfutils/debuginfod": "libdebuginfod",
    "elfutils/libdw": "libdw",
    "gelf.h": "libelf",
    "libelf.h": "libelf",
    "ini.h": "libinih",
    "libiberty/": "libiberty",
    "lzma.h": "liblzma",
    "math.h": "libm",
    "pthread.h": "threads",
    "seccomp.h": "libseccomp",
    "sqlite3.h": "libsqlite",
    "systemd/": "libsystemd",
    "zlib.h": "libz",
    "zstd.h": "libzstd",
}


@pytest.fixture(scope="module")
def uses():
    return folder_uses()


def within(path, *folders):
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def test_each_library_lists_just_the_folders_that_it_uses(uses):
    declared = {folder: set(ast.literal_eval(f"[{listed(folder, 'uses')}]")) for folder in libraries_in_order()}
    assert declared == {folder: set(used) for folder, used in uses.items() if os.path.dirname(folder)}


def test_each_library_lists_just_the_outside_libraries_that_it_includes():
    declared, included = {}, {folder: set() for folder in libraries_in_order()}
    for folder in included:
        declared[folder] = set(listed(folder, "libraries").replace(",", " ").split())
    for path in sources():
        for header in includes(path, "<>"):
            found = {library for start, library in LIBRARIES.items() if header.startswith(start)}
            included.get(folder_of(path), set()).update(found)
    assert declared == included


def test_no_files_call_each_other_in_a_circle():
    graph = calls()
    assert "daemon/daemon.c" in graph["daemon/main.c"]
    assert circles(graph) == []


def test_no_headers_include_each_other_in_a_circle():
    assert circles(our_includes()) == []


def test_a_circle_would_be_found():
    assert circles({"a": "b", "b": "c", "c": "ad", "d": ""}) == [("a", "b", "c")]


@pytest.mark.parametrize(
    "folders, forbidden",
    [
        (("history", "store", "query"), ("catalog", "unwind", "symbols")),
        (("opener",), ("serve", "pipeline", "catalog", "unwind", "symbols", "store")),
        (("pipeline", "serve", "catalog", "machine", "unwind"), ("opener", "symbols/elf", "symbols/dwarf")),
    ],
    ids=["history", "opener", "loop"],
)
def test_a_part_reaches_nothing_that_it_must_not_know(uses, folders, forbidden):
    starts = [folder for folder in uses if within(folder, *(f"daemon/{name}" for name in folders))]
    reached = {used for start in starts for used in reachable(uses, start)}
    assert "common" in reached
    assert [used for used in reached if within(used, *(f"daemon/{name}" for name in forbidden))] == []


def test_only_main_uses_the_code_that_has_capabilities(uses):
    users = {edge.split()[0] for used in uses.values() for edge in used.get("daemon/opener", ())}
    assert users == {"daemon/main.c"}
