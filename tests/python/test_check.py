"""npu.check and npu check, on devices that work and on ones that do not."""

import pytest
from command import npu_command, onnx_model, succeed
from delegates import library
from helpers import BLOCK
from stand_in import CIX, ONNX

import npu

STEPS = ["versions", "device", "load", "placement", "runs", "comparison", "timeout", "restart"]


def on_delegate(**options):
    return npu.check(BLOCK, device=f"delegate:{library()}", delegate_options=options)


def steps_that(outcome, check):
    return [step.name for step in check.steps if step.outcome == outcome]


def test_a_sound_delegate_passes_every_step():
    check = on_delegate(ops="conv")
    assert check.passed and steps_that("passed", check) == STEPS
    for part in (npu.__version__, "2 operators on delegate", "ADD, as the delegate did not claim"):
        assert part in str(check)


def test_the_cpu_has_nothing_to_compare_or_restart():
    check = npu.check(BLOCK)
    assert check.passed and steps_that("skipped", check) == ["comparison", "restart"]


def test_a_model_that_draws_random_numbers_is_sound(tmp_path):
    model = onnx_model(
        tmp_path / "m.onnx", [("RandomUniformLike", ["x"], "y")], {"x": [64]}, {"y": [64]}
    )
    assert npu.check(model, isolated=True).passed


@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        ("no_device", ["device", "load"]),
        ("invoke", ["runs"]),
        ("invoke_crash", ["runs"]),
        ("invoke_silent", ["comparison"]),
    ],
)
def test_a_fault_fails_its_step_with_a_likely_cause(fault, failed):
    check = on_delegate(fault=fault)
    assert not check.passed and steps_that("failed", check) == failed
    assert [step.name for step in check.steps if step.cause] == failed


def test_a_cix_is_compared_with_its_fallback(noe):
    assert steps_that("passed", npu.check(CIX, fallback=ONNX)) == STEPS
    assert steps_that("skipped", npu.check(CIX)) == ["comparison"]
    flipped = noe.cix("input 7 3 12 16 12", "output 9 3 12 -8 100")
    assert not npu.check(flipped, fallback=ONNX).passed


def test_a_fallback_does_not_hide_an_absent_device(noe, monkeypatch):
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(noe.folder / "absent.so"))
    assert steps_that("failed", npu.check(CIX, fallback=ONNX)) == ["device", "load"]


def test_the_command_fails_if_a_step_does():
    device = ["--device", f"delegate:{library()}"]
    assert [row[:2] for row in succeed("check", BLOCK, *device).rows] == [[s, "ok"] for s in STEPS]
    outcome = npu_command("check", BLOCK, *device, "--delegate-option", "fault=invoke", "--json")
    assert (outcome.code, outcome.json["passed"]) == (1, False)
    assert "job 7 timed out" in outcome.json["steps"][4]["detail"]
