"""The manual's pages, and their fenced blocks.

A comment on the line before a block, such as `<!-- sample: needs a GPU -->`, is its note.
"""

import os
import re
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

from nonlin import _core

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(_core.__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- sample: (?P<note>[^\n]*) -->\n)? *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n"
    r"(?P<code>.*?)^ *(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    note: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks_of(page, text):
    for match in _BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("code")) + 1
        code = textwrap.dedent(match["code"])
        yield Block(page, line, match["language"], match["note"] or "", code)


def prose_of(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


BLOCKS = [
    block
    for page in PAGES
    for block in blocks_of(str(page.relative_to(ROOT)), page.read_text(encoding="utf-8"))
]


def run(*command, cwd, **variables):
    """The output of a command, which must succeed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def setting(name):
    """A variable of the build's CMake cache."""
    cache = (BUILD / "CMakeCache.txt").read_text(encoding="utf-8")
    return re.search(rf"^{name}:\w+=(.*)", cache, re.MULTILINE)[1]
