"""npu bench. What it measures is checked for consistency, and never for speed."""

import dataclasses
import json
import shutil

import pytest
from command import ADD, DIGITS, EXAMPLES, as_json, refusal, saved, succeed
from helpers import BLOCK, DATA
from stand_in import CIX

import npu
from npu.cli.bench import _slowest_steps
from npu.cli.trace import ProfiledRun, write_trace


@pytest.mark.parametrize("concurrency", [1, 3])
def test_latency_throughput_and_steps(concurrency):
    result = as_json("bench", BLOCK, "--runs", 12, "--concurrency", concurrency, "--threads", 1)
    assert (result["runs"], result["concurrency"], result["threads"]) == (12, concurrency, 1)
    latency = result["latency_seconds"]
    ordered = [latency[name] for name in ("min", "p50", "p90", "p99", "max")]
    assert ordered == sorted(ordered)
    assert 0 < result["runs_per_second"] * latency["mean"] <= concurrency
    assert result["gops"] == pytest.approx(2 * result["macs"] * result["runs_per_second"] / 1e9)
    steps = result["slowest_steps"]
    assert sorted(step["step"] for step in steps) == list(range(len(npu.load(BLOCK).plan())))
    assert steps == sorted(steps, key=lambda step: -step["seconds"])
    assert sum(step["share"] for step in steps) == pytest.approx(1)


def test_the_table():
    outcome = succeed("bench", BLOCK, "--seconds", 1e-9, "--top", 2)
    assert ["Inputs", "u8[1,9,7,8]", "(random)"] in outcome.rows
    assert ["Timed", "1", "run,", "1", "at", "a", "time"] in outcome.rows
    assert outcome.rows[-4] == ["Slowest", "steps"]


def test_each_run_of_a_trace_holds_its_steps_in_order(tmp_path):
    trace = tmp_path / "new" / "trace.json"
    succeed("bench", BLOCK, "--runs", 3, "--trace", trace)
    slices = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    kernels = [step.kernel for step in npu.load(BLOCK).plan()]
    assert [event["args"].get("kernel") for event in slices] == [None, *kernels] * 3
    run_end = 0
    for event in slices:
        start, length = round(event["ts"] * 1000), round(event["dur"] * 1000)
        if event["name"] == "run":
            assert start >= run_end
            step_end, run_end = start, start + length
        else:
            assert step_end <= start <= start + length <= run_end
            step_end = start + length


def test_rows_are_matched_by_what_they_are(tmp_path):
    plan = npu.load(BLOCK).plan()

    def run(**seconds):
        kinds = {name: "plan" if name == "planning" else "compute" for name in seconds}
        steps = [
            dataclasses.replace(plan[0], name=name, kind=kinds[name], seconds=seconds[name])
            for name in seconds
        ]
        return ProfiledRun(0, 10**11, dataclasses.replace(plan, steps=tuple(steps)))

    runs = [run(planning=9, a=1, b=4), run(a=2, rare=9, b=5), run(planning=7, a=3, b=6)]
    rows = [(row["step"], row["name"], row["seconds"]) for row in _slowest_steps(runs)]
    assert rows == [(None, "planning", 7), (1, "b", 5), (0, "a", 2)]
    write_trace(tmp_path / "t.json", "model", runs)
    details = [
        each["args"] for each in json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    ]
    assert [each["step"] for each in details if each.get("output") == "b"] == [1, 1, 1]


def test_the_steps_inside_a_branch_are_listed_and_counted(tmp_path):
    import onnx

    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        g (bool c, float[1, 8] x, float[8, 8] w) => (float[1, 8] y) {
            y = If<then_branch = a () => (float[1, 8] p) { p = Neg(x) },
                   else_branch = b () => (float[1, 8] q) { q = MatMul(x, w) }>(c)
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    result = as_json("bench", tmp_path / "m.onnx", "--runs", 1)
    assert {step["op"]: step["macs"] for step in result["slowest_steps"]} == {"If": 0, "MatMul": 64}
    assert result["macs"] == 64


def test_a_trace_never_replaces_the_model(tmp_path):
    model = shutil.copy(ADD, tmp_path)
    assert "would replace" in refusal("bench", model, "--trace", model)


@pytest.mark.parametrize(
    ("words", "shape"),
    [
        ([DATA / "signatures.tflite"], [1, 3]),
        ([DATA / "signatures.tflite", "--shape", "x=5,3"], [5, 3]),
        ([EXAMPLES / "nir_sample.nir"], [100, 1, 4]),
        ([DIGITS, EXAMPLES / "digits" / "3.pgm"], [1, 8, 8, 1]),
    ],
)
def test_the_shape_that_was_timed_is_reported(words, shape):
    assert as_json("bench", *words, "--runs", 1)["inputs"][0]["shape"] == shape


def test_given_inputs_are_used_and_a_timeout_holds(tmp_path):
    endless = DATA / "endless.tflite"
    result = as_json("bench", endless, saved(tmp_path / "x.npy", [-1]), "--runs", 2)
    assert not result["inputs_are_random"]
    message = refusal("bench", endless, "--timeout", 0.01)
    assert message.startswith("timeout: ")
    assert "the inputs were made up" in message
    assert "one sample, got 10" in refusal("bench", DIGITS, EXAMPLES / "digits")


def test_a_cix(noe):
    result = as_json("bench", CIX, "--runs", 2)
    assert (result["device"], result["slowest_steps"][0]["device"]) == ("noe", "noe")
