#!/usr/bin/python3
"""Checks that the C code calls only downward.

No program includes another's headers, no call cycle spans folders, and where LAYERS orders a program's folders, none calls
one before it. It reads the sources as clang-format lays them out, so it needs no build.
"""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
# From the top down. "." is the program's own folder.
LAYERS = {
    "service": [".", "bus", "ops", "lifecycle", "net", "secrets", "storage", "audit", "policy", "backend", "model"],
    "helpers/gateway": [".", "serve", "inspect", "reach", "passage", "base"],
    "helpers/init": [".", "confine", "vm", "session"],
    "common": ["patch", "trees", "certificate", "client", "guest", "spawn", "system", "protocol", "rules", "base"],
}
LIBRARIES = ("common", "nft", "units")

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
FUNCTION = re.compile(r"^(\w[^\n(;=]*[ *])(\w+)\([^;{]*\) \{$", re.MULTILINE)
VARIABLE = re.compile(r"^(\w[^\n(;=]*[ *])(\w+)(?:\[\w*\])? =", re.MULTILINE)
NAME = re.compile(r"(?<![\w.])(?<!->)\w+")

# For each file, the files that it uses, each with one name as an example.
Graph = dict[Path, dict[Path, str]]


def graph_of(program: Path) -> Graph:
    code = {file: COMMENT_OR_LITERAL.sub(" ", file.read_text()) for file in sorted(program.rglob("*.c"))}
    defined = {file: FUNCTION.findall(text) + VARIABLE.findall(text) for file, text in code.items()}
    homes = {name: file for file, found in defined.items() for prefix, name in found
             if not prefix.startswith("static") and name != "main"}
    graph: Graph = {}
    for file, text in code.items():
        foreign = set(NAME.findall(text)) - {name for _, name in defined[file]}
        graph[file] = {homes[name]: name for name in sorted(foreign & homes.keys())}
    return graph


def reached_from(graph: Graph, start: Path) -> set[Path]:
    reached: set[Path] = set()
    waiting = [start]
    while waiting:
        for used in graph[waiting.pop()].keys() - reached:
            reached.add(used)
            waiting.append(used)
    return reached


def layer_of(program: Path, file: Path) -> int:
    parts = file.relative_to(program).parts
    return LAYERS[str(program.relative_to(SOURCE))].index(parts[0] if len(parts) > 1 else ".")


def call_faults(program: Path) -> Iterator[tuple[Path, str]]:
    graph = graph_of(program)
    for file, uses in graph.items():
        for used, name in uses.items():
            if str(program.relative_to(SOURCE)) in LAYERS and layer_of(program, used) < layer_of(program, file):
                yield file, f"uses {name} of {used.relative_to(SOURCE)}, which is in a higher layer"
            elif used.parent != file.parent and file in reached_from(graph, used):
                yield file, f"uses {name} of {used.relative_to(SOURCE)}, which leads back to it from another folder"


def include_faults(program: Path) -> Iterator[tuple[Path, str]]:
    allowed = (f"{program.relative_to(SOURCE)}/", *(f"{library}/" for library in LIBRARIES))
    for file in sorted(program.rglob("*.[ch]")):
        for header in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
            if not header.startswith(allowed):
                yield file, f"includes {header}, which is another program's: move what they share to common/"


def main() -> int:
    programs = [SOURCE / name for name in ("cli", "service", *LIBRARIES)]
    programs += sorted(folder for folder in (SOURCE / "helpers").iterdir() if folder.is_dir())
    faults = [fault for program in programs for check in (call_faults, include_faults) for fault in check(program)]
    for file, text in faults:
        print(f"{file.relative_to(SOURCE)}: {text}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
