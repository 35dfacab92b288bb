"""What uses what in the source tree, read from its #include lines and from a build's object files."""

import ast
import json
import os
import pathlib
import re
import subprocess

TOP = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("PROFD_BUILD", TOP / "build/release"))
PROGRAMS = "daemon", "client"


def folder_of(path):
    return os.path.dirname(path)


def sources():
    found = (path for top in ("common", *PROGRAMS) for path in (TOP / top).rglob("*.[ch]"))
    return sorted(str(path.relative_to(TOP)) for path in found)


def includes(path, brackets='""'):
    return re.findall(rf"^#include {brackets[0]}(.+){brackets[1]}", (TOP / path).read_text(), re.MULTILINE)


def our_includes():
    """For each file, the files of ours that it names. Generated ones are left out."""
    known = set(sources())
    return {path: known & set(includes(path)) for path in known}


def calls():
    """For each .c file, the files whose functions or data it refers to, and which those are."""
    known, objects = set(sources()), {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = os.path.relpath((BUILD / entry["file"]).resolve(), TOP)
        if source in known:
            objects[entry["output"]] = source
    listing = subprocess.check_output(["nm", "--extern-only", "--portability", "-A", *objects], cwd=BUILD, text=True)
    defined, wanted = {}, []
    for line in listing.splitlines():
        output, symbol, kind = line.split()[:3]
        source = objects[output.rstrip(":")]
        if kind == "U":
            wanted.append((source, symbol))
        else:
            defined.setdefault(symbol, []).append(source)
    graph = {source: {} for source in objects.values()}
    for source, symbol in wanted:
        for definer in defined.get(symbol, []):
            # The two programs may each have a function of one name.
            if definer.split("/")[0] in ("common", source.split("/")[0]):
                graph[source].setdefault(definer, []).append(symbol)
    return graph


def reachable(graph, start):
    seen, queue = set(), [start]
    while queue:
        fresh = set(graph.get(queue.pop(), ())) - seen
        seen |= fresh
        queue += fresh
    return seen


def circles(graph):
    reach = {node: reachable(graph, node) for node in graph}
    groups = {tuple(sorted(other for other in reach[node] if node in reach.get(other, ()))) for node in graph}
    return sorted(group for group in groups if len(group) > 1)


def folder_uses():
    """For each folder, the others that it includes or calls, each with the files that do."""
    uses = {}
    for graph in our_includes(), calls():
        for path, targets in graph.items():
            used = uses.setdefault(folder_of(path), {})
            for target in targets:
                if folder_of(target) != folder_of(path):
                    used.setdefault(folder_of(target), set()).add(f"{path} -> {target}")
    return uses


def listed(folder, variable):
    """The inside of a list in a folder's meson.build."""
    return re.search(rf"{variable} [=:] \[(.*?)\]", (TOP / folder / "meson.build").read_text(), re.DOTALL)[1]


def libraries_in_order():
    return [f"{top}/{name}" for top in PROGRAMS for name in ast.literal_eval(f"[{listed(top, 'foreach folder')}]")]
