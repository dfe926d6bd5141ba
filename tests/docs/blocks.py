"""Finds the code in the README and the docs."""

import dataclasses
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

CHECKED = {"c", "cpp", "python"}
# Any other language is an error, so that a block marked "c++" or "py", or not at all, is not passed over.
UNCHECKED = {"cmake", "ini", "json", "meson", "sh", "text"}
# Code that another test runs, by page and language.
ELSEWHERE = {
    ("docs/c.md", "c"): "tests/bindings/guide_test.c",
    ("docs/remote.md", "python"): "tests/ray/test_examples.py",
}


@dataclasses.dataclass(frozen=True)
class Block:
    page: str
    heading: str
    line: int  # Of the code's first line.
    language: str
    code: str

    @property
    def section(self):
        """What contexts go by. Unlike a line's number, it survives edits to the page."""
        return f"{self.page}: {self.heading}"

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks_of(page, text):
    heading = ""
    lines = enumerate(text.splitlines(keepends=True), 1)
    for number, line in lines:
        if line.startswith("#"):
            heading = line.strip("# \n")
        elif opening := re.fullmatch(r"[\s>*-]*(`{3,}|~{3,})\s*([^`]*?)\s*", line):
            fence, language = opening.groups()
            if language not in CHECKED | UNCHECKED:
                raise ValueError(f"{page}:{number}: {language!r} is not among the languages in {__file__}")
            code = ""
            for _, inside in lines:
                if inside.strip() == fence:
                    break
                code += inside
            else:
                raise ValueError(f"{page}:{number}: the block is never closed")
            yield Block(page, heading, number + 1, language, textwrap.dedent(code))


def blocks_in(*languages):
    pages = [str(path.relative_to(ROOT)) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))]
    return [
        block
        for page in pages
        for block in blocks_of(page, (ROOT / page).read_text())
        if block.language in languages and (page, block.language) not in ELSEWHERE
    ]
