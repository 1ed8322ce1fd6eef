"""Reads the manual's pages: their fenced blocks, their prose and their headings."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

BLOCK = re.compile(
    r"""
    ^<!--\ setup\ (?P<setup_language>\w+)\n (?P<setup>.*?) ^-->$
    | (?: ^\ *<!--\ (?P<mark>not\ run|from):\ (?P<argument>[^\n]+?)\ -->\n+ )?
      ^\ *```(?P<language>[^\n]*)\n (?P<code>.*?) ^\ *```$
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    page: Path
    line: int  # of its first line of code
    language: str
    code: str
    not_run: str | None = None  # why
    source: str | None = None  # the file that it is an excerpt of
    output: str | None = None

    @property
    def runs(self):
        return self.language != "text" and not self.not_run and not self.source

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def read_blocks(page):
    """The page's blocks. One of the language `output` becomes a field of the one before it."""
    text = page.read_text()
    blocks = []
    for match in BLOCK.finditer(text):
        body = "setup" if match["setup_language"] else "code"
        marks = {match["mark"]: match["argument"]}
        block = Block(
            page,
            line=text.count("\n", 0, match.start(body)) + 1,
            language=match["setup_language"] or match["language"],
            code=textwrap.dedent(match[body]),
            not_run=marks.get("not run"),
            source=marks.get("from"),
        )
        if block.language != "output":
            blocks.append(block)
        elif blocks and blocks[-1].runs and blocks[-1].output is None:
            blocks[-1].output = block.code
        else:
            raise ValueError(f"{block}: this output follows no block that runs")
    return blocks


def read_prose(page):
    return BLOCK.sub("", page.read_text())


def read_anchors(page):
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def matches(shown, printed):
    """Runs of white space are alike, and `...` stands for anything."""
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...")]
    return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


def is_excerpt(block):
    """Whether the file has the block's lines together, but for gaps where a line is `...`."""
    parts = re.split(r"^ *\.\.\.$", block.code, flags=re.MULTILINE)
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in parts)
    return re.search(pattern, " ".join((ROOT / block.source).read_text().split())) is not None
