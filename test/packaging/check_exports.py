#!/usr/bin/env python3
"""check_exports.py LIBRARY FOLDER...

The library exports each function that the folders' headers declare and do not define, and no more.
"""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

NOT_CODE = re.compile(r'//.*|/\*.*?\*/|^#.*|"[^"\n]*"|\[\[.*?\]\]', re.MULTILINE)
SCOPE = re.compile(r"\b(?:namespace|class|struct) ([\w:]*\w)(?: final)?(?: : .*)?$")
FUNCTION = re.compile(r"^[^=(]*?(~?\w+|operator[^\w(]+|operator\(\))\(")
NOT_IN_LIBRARY = re.compile(r"^(alignas|static_assert|template|using)\b|= (default|delete|0)$")


def without_template_arguments(text: str) -> str:
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return text


def declared_functions(header: str) -> Iterator[str]:
    """Their qualified names, once for each overload. It relies on the project's formatting."""
    scopes: list[str | None] = []  # None for a function's body or an initialiser.
    code = re.sub(r"\b(public|protected|private):|= {}", "", NOT_CODE.sub("", header))
    for text, end in re.findall(r"([^{};]*)([{};])", code):
        statement = without_template_arguments(" ".join(text.split()))
        if end == "{":
            scope = SCOPE.search(statement)
            scopes.append(scope[1] if scope else None)
        elif end == "}":
            scopes.pop()
        elif None not in scopes and not NOT_IN_LIBRARY.search(statement):
            function = FUNCTION.search(statement)
            if function:
                owners = scopes[:-1] if statement.startswith("friend ") else scopes
                yield "::".join(filter(None, [*owners, function[1]]))


def exported_symbols(library: str) -> Iterator[tuple[str, str]]:
    """The kind, as nm gives it, and the qualified name of each."""
    command = ["nm", "--dynamic", "--defined-only", "--demangle", library]
    lines = subprocess.check_output(command, text=True).splitlines()
    # A constructor has several symbols of one signature.
    for kind, signature in {tuple(line.split(" ", 2)[1:]) for line in lines}:
        yield kind, re.split(r"(?<!operator)\(|\[abi:", without_template_arguments(signature))[0]


def main(library: str, *folders: str) -> int:
    headers = [header for folder in folders for header in Path(folder).rglob("*.h")]
    declared = Counter(name for path in headers for name in declared_functions(path.read_text()))
    # A pattern cannot tell a function from its inline overloads, which are weak symbols.
    exported = Counter(
        name for kind, name in exported_symbols(library) if kind != "W" or name not in declared
    )
    for name in sorted(declared - exported):
        print(f"{name} is public, but cmake/exports.map does not export it")
    for name in sorted(exported - declared):
        print(f"{name} is exported, but no public header declares it")
    return 0 if declared and declared == exported else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
