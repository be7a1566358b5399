"""Fails if the C files of the given folders call each other in a circle. `make lint` runs it.

A file calls another if one of its functions names a function of the other, directly or through a header's inline
function or macro. A constant table of functions, such as a class, is not a call. The sources must be formatted.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

# Files that may call each other, because what they work on is recursive. A circle must lie within one group.
RECURSIVE_GROUPS = [
    # Queries, relations and expressions hold each other.
    r"sql/parser/(calls|expressions|match|pipes|pivot|primaries|queries|relations)\.c",
    r"sql/analyzer/\w+\.c",
    # A variant holds values of any type, which are cast as any others are.
    r"expr/(variant/)?cast\.c",
    # A job's joined tables are loaded by jobs, whose graphs may join tables too.
    r"rt/(job|tables/side_tables)\.c",
]

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
FUNCTION = re.compile(r"^(\w[^;{}#=]*)\n\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
FUNCTION_NAME = re.compile(r"\b([a-z]\w*)\((?![(*])")
MACRO = re.compile(r"^#define (\w+)((?:.*\\\n)*.*)", re.MULTILINE)
TABLE = re.compile(r"^ +static const [^;]*= \{[^;]*;", re.MULTILINE)
SHARED_NAME = re.compile(r"\b(?:mr|MR|millrace)_\w+")

Node = TypeVar("Node")
Calls = dict[Path, dict[Path, set[str]]]  # The functions that each file calls in each other file.


def read_calls(paths: list[Path]) -> Calls:
    homes: dict[str, Path] = {}
    inlined: dict[str, set[str]] = {}
    named: dict[Path, set[str]] = {path: set() for path in paths if path.suffix != ".h"}
    for path in paths:
        text = COMMENT_OR_LITERAL.sub("", path.read_text())
        definitions = MACRO.findall(text)
        for head, body in FUNCTION.findall(TABLE.sub("", MACRO.sub("", text))):
            name = found[1] if (found := FUNCTION_NAME.search(head)) else ""
            definitions.append((name, body))
            if path in named and "static" not in head.split():
                homes[name] = path
        for name, body in definitions:
            (named[path] if path in named else inlined.setdefault(name, set())).update(SHARED_NAME.findall(body))

    calls: Calls = {path: {} for path in named}
    for path, names in named.items():
        for name in reachable(inlined, names):
            if homes.get(name, path) != path:
                calls[path].setdefault(homes[name], set()).add(name)
    return calls


def reachable(edges: Mapping[Node, Iterable[Node]], starts: Iterable[Node]) -> set[Node]:
    seen = set(starts)
    pending = list(seen)
    while pending:
        for node in edges.get(pending.pop(), ()):
            if node not in seen:
                seen.add(node)
                pending.append(node)
    return seen


def circles(calls: Calls) -> Iterator[list[Path]]:
    reach = {path: reachable(calls, callees) for path, callees in calls.items()}
    for path in sorted(calls):
        circle = sorted(other for other in reach[path] if path in reach[other])
        if circle and circle[0] == path:
            yield circle


def main() -> int:
    paths = [path for folder in sys.argv[1:] for path in Path(folder).rglob("*") if path.suffix in (".c", ".cpp", ".h")]
    calls = read_calls(paths)
    status = 0
    for circle in circles(calls):
        if any(all(re.fullmatch(group, str(path)) for path in circle) for group in RECURSIVE_GROUPS):
            continue
        print("error: these files call each other in a circle; give them one direction", file=sys.stderr)
        for caller in circle:
            for callee in circle:
                if callee in calls[caller]:
                    print(f"  {caller} -> {callee}: {', '.join(sorted(calls[caller][callee]))}", file=sys.stderr)
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
