"""Prints a header with its ordinary comments as Doxygen's, so that the headers need no markup.

A comment documents the declaration below it, or the one on its own line. One at the top documents
the file. One that a blank line follows is about several declarations, and goes with the first.
"""

import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Such as "Sources.", which only divides the header.
LONGEST_HEADING = 3


def escape(text: str) -> str:
    """Keeps all that Doxygen would take for markup as text, except `code`."""
    return re.sub(r'(`[^`]*`)|[\\@<>#%&"]', lambda found: found[1] or "\\" + found[0], text)


def markup(lines: list[str]) -> Iterator[str]:
    """Indented lines are examples or tables, and keep their layout."""
    for is_indented, group in itertools.groupby(lines, lambda line: line.startswith(" ")):
        text = "\n".join(group)
        yield f"\\verbatim\n{text}\n\\endverbatim" if is_indented else escape(text)


def document(lines: list[str], command: str = "") -> str:
    return "\n".join([f"/** {command}", *markup(lines), "*/"])


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("//")


def convert(header: str) -> Iterator[str]:
    comment: list[str] = []
    remark: list[str] = []
    for line in header.splitlines():
        if is_comment(line):
            comment.append(line.lstrip()[len("// ") :])
        elif not line:
            if len(" ".join(comment).split()) > LONGEST_HEADING:
                remark = ["", *comment]
            comment = []
        else:
            if line.startswith("#ifndef"):
                yield document(comment, "\\file")
            elif comment or remark:
                yield document(comment + remark)
            comment, remark = [], []
            code, _, trailing = line.partition("  // ")
            is_about_code = trailing and not re.match("#endif|}$", code)
            yield f"{code} ///< {escape(trailing)}" if is_about_code else code


if __name__ == "__main__":
    print("\n".join(convert(Path(sys.argv[1]).read_text(encoding="utf-8"))))
