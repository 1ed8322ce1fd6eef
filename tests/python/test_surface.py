"""The public surface is frozen: surface.txt may gain lines, and never loses one."""

from pathlib import Path

import pytest
import surface
from command import npu_command

import npu

BASELINE = Path(__file__).with_name("surface.txt").read_text().splitlines()


def broken():
    found = set(surface.facts())
    return [promise for promise in BASELINE if promise not in found]


def test_every_promise_holds():
    assert broken() == []


def test_nothing_public_is_left_out_of_the_exports():
    for module in surface.MODULES:
        ours = {
            name
            for name, value in vars(module).items()
            if not name.startswith("_") and getattr(value, "__module__", "").startswith("npu")
        }
        assert ours == {name for name in module.__all__ if callable(getattr(module, name))}


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda operations, peak_tops, measured_seconds=None, more=1, *, most=2: None, False),
        (lambda operations, peak_tops, more=1, measured_seconds=None: None, True),
        (lambda operations, peak_tops, measured_seconds=None, *, more: None, True),
        (lambda operations, peak_tops, measured_seconds=0: None, True),
        (lambda operations, peak, measured_seconds=None: None, True),
        (lambda operations, peak_tops: None, True),
    ],
)
def test_an_addition_passes_and_a_change_fails(changed, breaks, monkeypatch):
    monkeypatch.setattr(npu, "cost", changed)
    assert bool(broken()) == breaks


@pytest.mark.parametrize("words", [["--vers"], ["devices", "--js"]])
def test_a_flag_has_no_abbreviations(words):
    assert npu_command(*words).code == 2
