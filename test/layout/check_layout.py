#!/usr/bin/env python3
"""Checks that the tree shows the design: folders stay small, and their includes form no cycle."""

import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import PurePosixPath

MAX_FILES_IN_FOLDER = 30
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
# The public API knows operators and attributes by name. These folders must not.
BY_IDENTITY = re.compile(r"graph/(ir|ops|passes|builder)/|kernels/|executor/(?!nnapi)")
BY_SPELLING = re.compile(
    r'(\.|->)(Ints?|Bool|Floats?|String|Type|Find(<[\w:]+>)?)\("\w+"|FindOp\("\w+"'
    r"|op_name\(\)( [=!]=|\.\w+_with)"
)


def crowded_folders(sources: Mapping[str, str]) -> Iterator[str]:
    for folder, count in Counter(PurePosixPath(path).parent for path in sources).items():
        if count > MAX_FILES_IN_FOLDER:
            yield f"{folder}/ holds {count} files; split it by job (at most {MAX_FILES_IN_FOLDER})"


def include_cycle(sources: Mapping[str, str]) -> Iterator[str]:
    """Describes one cycle between folders, if there is any, with an include for each step."""
    # A public header is included by its path below include/.
    by_spelling = {path.rpartition("/include/")[2]: path for path in sources}
    uses: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in sources.items():
        for spelling in INCLUDE.findall(text):
            if spelling in by_spelling:
                user, used = folder_of(path), folder_of(by_spelling[spelling])
                if user != used:
                    uses[user][used] = f"{path} includes {spelling}"
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        steps = (uses[user][used] for user, used in pairwise(reversed(error.args[1])))
        yield "\n  ".join(["These folders depend on each other:", *steps])


def operators_by_spelling(sources: Mapping[str, str]) -> Iterator[str]:
    for path, text in sources.items():
        if BY_IDENTITY.match(path):
            for found in BY_SPELLING.finditer(text):
                yield f"{path}: use OpId, a trait or a key from attr:: in place of {found[0]}"


def folder_of(path: str) -> str:
    """The public headers of a layer count as one folder."""
    layer, is_public, _ = path.partition("/include/")
    return layer + is_public if is_public else str(PurePosixPath(path).parent)


def main() -> int:
    listing = subprocess.check_output(["git", "ls-files", "*.h", "*.c", "*.cc", "*.py"], text=True)
    sources = {}
    for path in listing.splitlines():
        with open(path, encoding="utf-8") as file:
            sources[path] = file.read()
    problems = [*crowded_folders(sources), *include_cycle(sources), *operators_by_spelling(sources)]
    print(*problems, sep="\n", end="\n" if problems else "", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
