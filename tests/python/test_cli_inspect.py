"""npu inspect, and the outlines behind it."""

import numpy as np
import pytest
from command import ADD, EXAMPLES, as_json, onnx_model, refusal, succeed
from delegates import library
from helpers import BLOCK, DATA, SHARED, block_tensors
from stand_in import CIX, ONNX

import npu
from npu import nir


def counts(facts):
    return {row["op"]: row["count"] for row in facts["operators"]}


def test_descriptors_operators_macs_and_memory():
    facts = as_json("inspect", BLOCK)
    assert (facts["can_run"], facts["reason"], facts["device"]) == (True, None, "cpu")
    [image] = facts["inputs"]
    assert (image["name"], image["type"], image["shape"]) == ("input", "u8", [1, 9, 7, 8])
    assert counts(facts) == {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 1, "ADD": 1}
    # At a stride of 1, each weight is used once for each of the 9 by 7 pixels.
    weights = sum(array.size for name, (array, _) in block_tensors().items() if "weights" in name)
    assert facts["macs"] == sum(row["macs"] for row in facts["operators"]) == 63 * weights
    assert facts["weight_bytes"] >= weights
    assert facts["arena_bytes"] > 0
    assert facts["file_bytes"] == BLOCK.stat().st_size


def test_tables():
    brief = succeed("inspect", BLOCK)
    assert ["0", "input", "u8[1,9,7,8]", "504", "0.05", "121"] in brief.rows
    assert ["cpu", "4"] in [row[:2] for row in brief.rows]
    assert "kernel" not in brief.out
    whole = succeed("inspect", "--plan", BLOCK, "--placement")
    assert npu.load(BLOCK).plan()[0].kernel in whole.out
    assert ["3", "ADD", "cpu"] in [row[:3] for row in whole.rows]


def test_signatures_and_shapes():
    model = DATA / "signatures.tflite"
    assert "affine (also combine)" in succeed("inspect", model).out
    assert len(as_json("inspect", model, "--signature", "combine")["outputs"]) == 2
    assert as_json("inspect", model, "--shape", "x=10,3")["macs"] == 10 * 3 * 2
    assert "sideways" in refusal("inspect", model, "--signature", "sideways")


def test_operators_inside_a_loop_are_counted():
    facts = as_json("inspect", DATA / "endless.tflite")
    assert counts(facts).keys() >= {"WHILE", "ADD", "GREATER"}
    assert facts["plan_is_complete"] is False


def test_a_model_that_cannot_run():
    facts = as_json("inspect", DATA / "unsupported.tflite")
    assert (facts["can_run"], facts["reason"]["kind"], facts["plan"]) == (
        False,
        "unsupported",
        None,
    )
    assert "MysteryOp (an unknown custom operator)" in facts["reason"]["message"]
    assert counts(facts) == {"FlexErf": 1, "MysteryOp": 1, "STABLEHLO_CBRT": 1, "ADD": 1}
    assert facts.keys() == as_json("inspect", ADD).keys()
    outcome = succeed("inspect", DATA / "unsupported.tflite")
    assert "Cannot run  unsupported: " in outcome.out
    assert ["0", "y", "f32[4]", "16"] in outcome.rows


def test_an_onnx_model_that_cannot_run_keeps_its_declared_shapes(tmp_path):
    nodes = [("Mul", ["x", "w"], "h"), ("Mystery", ["h"], "y")]
    weights = {"w": np.ones(3, np.float32)}
    model = onnx_model(tmp_path / "m.onnx", nodes, {"x": ["N", 3]}, {"y": ["N", 5]}, weights)
    declared = npu.outline(model)
    assert [each.shape for each in declared.inputs + declared.outputs] == [(None, 3), (None, 5)]
    assert declared.operators == [npu.Operator(0, "Mul", "h"), npu.Operator(1, "Mystery", "y")]
    assert declared.constant_size == 12
    assert "Mystery" in as_json("inspect", model)["reason"]["message"]


def test_an_absent_device_is_the_reason():
    facts = as_json("inspect", BLOCK, "--device", "delegate:libabsent.so")
    assert (facts["reason"]["kind"], len(facts["inputs"])) == ("device", 1)


def test_placement_on_a_delegate():
    words = ["--device", f"delegate:{library()}", "--delegate-option", "ops=conv"]
    devices = [row["device"] for row in as_json("inspect", BLOCK, *words)["placement"]]
    assert devices == ["delegate", "cpu", "delegate", "cpu"]


def test_a_cix(noe):
    facts = as_json("inspect", CIX)
    assert (facts["device"], facts["inputs"][0]["raw_scale"]) == ("noe", 16)
    assert ["Runs", "on", "noe"] in succeed("inspect", CIX).rows


def test_a_cix_without_an_npu(monkeypatch):
    if npu.devices()[1].usable:
        pytest.skip("this machine has the NPU")
    assert refusal("inspect", CIX).startswith("device: ")
    outcome = succeed("inspect", CIX, "--fallback", ONNX, "--json")
    assert outcome.json["device"] == "cpu"
    assert "running on the CPU, as" in outcome.err


def test_nir_structure_and_parameters(tmp_path):
    inner = nir.Graph(
        {"in": nir.Input([2]), "cell": nir.IF(r=[1.0, 3.0], v_threshold=1.0), "a": nir.Output([2])},
        [("cell", "a"), ("in", "cell")],
    )
    nodes = {"z": nir.Input([3]), "w": nir.Linear(np.ones((2, 3))), "g": inner}
    edges = [("g", "out"), ("w", "g"), ("z", "w")]
    nir.write(tmp_path / "net.nir", nir.Graph(nodes | {"out": nir.Output([2])}, edges))
    facts = as_json("inspect", tmp_path / "net.nir")
    structure = facts["nir"]
    names = [node["name"] for node in structure["nodes"]]
    assert names == ["z", "w", "g", "g/in", "g/cell", "g/a", "out"]
    assert structure["edges"][:4] == [["z", "w"], ["w", "g"], ["g", "out"], ["g/in", "g/cell"]]
    assert (facts["can_run"], structure["parameters"]) == (True, 6 + 2 + 1)
    assert "f64[2]    1 to 3, mean 2" in succeed("inspect", tmp_path / "net.nir").out


def test_a_broken_nir_graph_is_still_shown(tmp_path):
    graph = nir.read(EXAMPLES / "nir_sample.nir")
    graph.edges.append(("input", "nowhere"))
    nir.write(tmp_path / "broken.nir", graph, validate=False)
    outcome = succeed("inspect", tmp_path / "broken.nir")
    assert "Cannot run  invalid model: " in outcome.out
    assert "input -> nowhere" in outcome.out


@pytest.mark.shared
def test_a_model_for_the_edge_tpu():
    facts = as_json("inspect", SHARED / "refused" / "edgetpu_compiled.tflite")
    assert "compiled for an Edge TPU" in facts["reason"]["message"]
    assert facts["inputs"][0]["shape"] == [1, 128, 128, 3]


@pytest.mark.shared
def test_mobilenet_v2_has_its_published_300_million_macs():
    model = SHARED / "models" / "mobilenet_v2_1.0_224_uint8_toco" / "model.tflite"
    assert as_json("inspect", model)["macs"] == pytest.approx(300e6, rel=0.01)
