"""Checks that the pages, files and names that the manual mentions exist."""

import pkgutil
import re

import pytest

from .pages import PAGES, ROOT, read_anchors, read_prose

READMES = [
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    ROOT / "examples/README.md",
    *sorted(ROOT.glob("tests/*/README.md")),
]
FOLDERS = ["bench", "bindings", "capi", "cmake", "core", "docs", "examples", "scripts", "tests"]
TREE = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*")]

each_page = pytest.mark.parametrize(
    "page", PAGES + READMES, ids=lambda page: str(page.relative_to(ROOT))
)


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists(), f"there is no {path}"
        assert not anchor or anchor in read_anchors(path), f"{path} has no heading {anchor}"


def spans(page, pattern):
    """What the pattern finds at the start of the page's code spans."""
    found = (re.match(pattern, span) for span in re.findall(r"`([^`]+)`", read_prose(page)))
    return {match[0] for match in found if match}


def words_in(*patterns):
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    return {word for path in paths for word in re.findall(r"\w+", path.read_text())}


@each_page
def test_paths_exist(page):
    for path in spans(page, rf"({'|'.join(FOLDERS)})/[\w./*-]*$"):
        assert any(ROOT.glob(path.rstrip("/"))), path
    for tail in spans(page, r"[\w/]+/\w+\.(cc|h|inc)$"):
        assert any(path.match(tail) for path in TREE), tail


def test_names_exist():
    in_c = words_in("capi/include/npu.h", "cmake/*.cmake", "core/CMakeLists.txt")
    in_elixir = words_in("bindings/elixir/lib/**/*.ex")
    for page in PAGES:
        assert spans(page, r"npu_\w*[a-z]\b(?![-*])") <= in_c, page
        for call in spans(page, r"(CixP1\.)?([A-Z]\w+\.)*\w+[?!]?(?=/\d)"):
            assert set(re.findall(r"\w+", call)) <= in_elixir, f"{page}: {call}"
        for name in spans(page, r"npu(\.\w+)+") - {"npu.h"}:
            pkgutil.resolve_name(name)


@each_page
def test_no_block_escapes_the_runner(page):
    assert not re.search(r"^[ >]*(```|~~~)", read_prose(page), re.MULTILINE)


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {path for path, _ in links(readme)} == set()
