"""Checks that what the pages point at exists."""

import re

import pytest

from .pages import PAGES, ROOT, read_anchors, read_prose

READMES = [ROOT / "examples/README.md", *sorted(ROOT.glob("tests/*/README.md"))]
# A code span that opens with one of these is a path from the root.
FOLDERS = "bench|bindings|capi|cmake|core|docs|examples|scripts|tests"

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
        assert path.exists()
        assert not anchor or anchor in read_anchors(path), f"{path} has no heading {anchor}"


@each_page
def test_paths_exist(page):
    paths = re.findall(rf"`((?:{FOLDERS})/[\w./*-]*)`", read_prose(page))
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {path for path, _ in links(readme)} == set()
