"""Runs the examples in the README and docs/. docs/testing.md gives the rules that pages follow."""

import os
import shutil
import subprocess
import sys

import pytest

from .pages import PAGES, ROOT, is_excerpt, matches, read_blocks
from .runners import RUNNERS
from .samples import write_samples

BLOCKS = [block for page in PAGES for block in read_blocks(page)]
EXAMPLES = {}
for block in BLOCKS:
    if block.runs:
        EXAMPLES.setdefault(f"{block.page.name}-{block.language}", []).append(block)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    return folder


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The commands that pages use, and the stand-in for libnoe."""
    folder = tmp_path_factory.mktemp("tools")
    for name, arguments in {"python": "", "python3": "", "npu": "-m npu"}.items():
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (folder / name).chmod(0o755)
    subprocess.run([ROOT / "tests/noe/build.sh", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def delegate(tmp_path_factory):
    library = tmp_path_factory.mktemp("delegate") / "libteflon.so"
    subprocess.run([ROOT / "tests/delegate/build.sh", library], check=True)
    return library


@pytest.fixture
def folder(samples, tools, tmp_path, monkeypatch):
    prefix = os.environ["NPU_PREFIX"]
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{prefix}/lib")
    monkeypatch.setenv("PKG_CONFIG_PATH", f"{prefix}/lib/pkgconfig")
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(tools / "libnoe-3.1.so"))
    monkeypatch.setenv("NOE_STAND_IN_FOLDER", str(tmp_path))
    return shutil.copytree(samples, tmp_path, dirs_exist_ok=True)


def check(blocks, folder):
    first = blocks[0]
    assert first.language in RUNNERS, f"{first}: give it a language that runs, or mark it"
    for block, printed in zip(blocks, RUNNERS[first.language](blocks, folder), strict=True):
        assert block.output is None or matches(block.output, printed), f"{block} printed\n{printed}"


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name, folder, request):
    # It takes longer to compile than most pages take to run.
    if any("teflon" in block.code for block in EXAMPLES[name]):
        shutil.copy(request.getfixturevalue("delegate"), folder)
    check(EXAMPLES[name], folder)


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.source], ids=str)
def test_excerpts(block):
    assert is_excerpt(block), f"{block.source} no longer has these lines"


def test_few_blocks_are_marked_as_not_run():
    marked = [f"{block}: {block.not_run}" for block in BLOCKS if block.not_run]
    assert len(marked) <= 12, marked


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```\nls\n```", "give it a language"),
        ("```sh\nfalse\ntrue\n```", "failed: false"),
        ("```sh\nexit\n```", "ended the program"),
        ("```sh\necho 12\n```\n```output\n1\n```", "printed\n12"),
        ("```python\n1 / 0\n```", "ZeroDivisionError"),
        ("```elixir\nCixP1.Context.new(threads: -1)\n:ok\n```", "gave {:error"),
        ("```c\nnpu_job_reset(NULL);\n```", "invalid argument"),
    ],
)
def test_a_wrong_example_fails(page, complaint, folder):
    (folder / "page.md").write_text(page)
    with pytest.raises(AssertionError, match=complaint.replace("\n", r"\s+")):
        check(read_blocks(folder / "page.md"), folder)
