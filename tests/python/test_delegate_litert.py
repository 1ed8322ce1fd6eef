"""LiteRT hosts the same delegate, which shows that our structs and their contents are TFLite's."""

import json
import struct

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from delegates import Net, Out, all_same, library, load, run_on_litert
from helpers import BLOCK, BLOCK_INPUT, BLOCK_OUTPUT, SHARED
from test_models import recorded


@pytest.mark.parametrize("quirks", ["", "services", "handles"])
def test_litert_runs_the_test_delegate(quirks, tmp_path):
    options = {"ops": "conv,add", "quirks": quirks, "log": str(tmp_path / "calls")}
    all_same(run_on_litert(BLOCK.read_bytes(), [BLOCK_INPUT], options), [BLOCK_OUTPUT])
    assert (tmp_path / "calls").read_text().split().count("invoke") == 2


@pytest.mark.shared
def test_litert_and_the_test_delegate_match_mobilenet_v2s_recording(tmp_path):
    folder = SHARED / "models" / "mobilenet_v2_1.0_224_uint8_toco"
    model, options = (folder / "model.tflite").read_bytes(), {"log": str(tmp_path / "calls")}
    all_same(run_on_litert(model, recorded(folder, "input"), options), recorded(folder, "output"))
    assert "invoke" in (tmp_path / "calls").read_text()


def shown_by_both(model, tmp_path, parameter_bytes=0):
    path = tmp_path / "seen"
    options = {"ops": "", "dump": str(path), "dump_bytes": str(parameter_bytes)}
    litert.Interpreter(
        model_content=model, experimental_delegates=[litert.load_delegate(library(), options)]
    )
    theirs = json.loads(path.read_text())
    path.unlink()
    load(model, options, isolated=False)
    return json.loads(path.read_text()), theirs


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32])
def test_tensors_nodes_and_metadata_are_as_litert_shows_them(dtype, tmp_path):
    net = Net(dtype)
    x = net.conv(net.image(), per_channel=dtype == np.int8, version=3)
    net.giving(net.add(x, net.conv(x, depthwise=True, per_channel=dtype == np.int8)))
    net.buffers.append(b"\1\2\3")

    def add_metadata(root):
        root.metadata = [schema.MetadataT("OfflineMemoryAllocation", len(net.buffers) - 1)]

    ours, theirs = shown_by_both(net.serialize(add_metadata), tmp_path)
    # LiteRT has added its kernels' temporaries.
    del theirs["tensors"][len(net.tensors) :]
    assert ours == theirs
    assert ours["metadata"] == [1, 2, 3]


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
)
def test_types_are_numbered_as_in_litert(dtype, tmp_path):
    net = Net(np.float32)
    x = net.input(np.zeros(3, dtype))
    net.giving(net.op("RESHAPE", [x, net.constant([3, 1])], Out(dtype, shape=[3, 1])))
    ours, theirs = shown_by_both(net.serialize(), tmp_path)
    assert ours["tensors"] == theirs["tensors"]


F4 = np.float32
IMAGE = "image"
WINDOW = {"filter_width": 3, "filter_height": 2, "stride_w": 2, "stride_h": 1, "padding": "VALID"}
SLIDE = {"stride_w": 2, "stride_h": 2, "dilation_w_factor": 2, "dilation_h_factor": 3, "version": 2}
RELU6 = {"fused_activation_function": "RELU6"}
KEEP = ("?", [IMAGE, [1]], {"keep_dims": True})


def ones(*shape):
    return np.ones(shape, F4)


# Each operator's struct in the notation of `struct`, its inputs, options and output types.
PARAMETERS = {
    "CONV_2D": ("7i", [IMAGE, ones(2, 1, 1, 4), ones(2)], SLIDE | RELU6),
    "DEPTHWISE_CONV_2D": (
        "7i",
        [IMAGE, ones(1, 1, 1, 12), ones(12)],
        SLIDE | {"depth_multiplier": 3, "padding": "VALID", "fused_activation_function": "RELU"},
    ),
    "TRANSPOSE_CONV": (
        "5i",
        [[1, 6, 12, 2], ones(2, 1, 2, 4), IMAGE],
        {"stride_w": 2, "stride_h": 1} | RELU6,
    ),
    "FULLY_CONNECTED": ("2i2?i", [IMAGE, ones(2, 4), ones(2)], {"keep_num_dims": True}),
    "BATCH_MATMUL": ("3?", [IMAGE, IMAGE], {"adj_y": True}),
    "AVERAGE_POOL_2D": ("10i", [IMAGE], WINDOW),
    "MAX_POOL_2D": ("10i", [IMAGE], WINDOW),
    "L2_POOL_2D": ("10i", [IMAGE], WINDOW),
    "ADD": ("i?", [IMAGE, IMAGE], {}),
    "SUB": ("i?", [IMAGE, IMAGE], {"pot_scale_int16": False}),
    "MUL": ("i", [IMAGE, IMAGE], {}),
    "DIV": ("i", [IMAGE, IMAGE], RELU6),
    "LEAKY_RELU": ("f", [IMAGE], {"alpha": 0.3}),
    "GELU": ("?", [IMAGE], {"approximate": True}),
    "CAST": ("2i", [IMAGE], {"in_data_type": F4, "out_data_type": np.int8}, np.int8),
    "FAKE_QUANT": ("2fi?", [IMAGE], {"min": -1.0, "max": 2.0, "num_bits": 7}),
    "SOFTMAX": ("f", [IMAGE], {"beta": 0.7}),
    "L2_NORMALIZATION": ("i", [IMAGE], {}),
    "LOCAL_RESPONSE_NORMALIZATION": (
        "i3f",
        [IMAGE],
        {"radius": 2, "bias": 1.0, "alpha": 0.5, "beta": 0.25},
    ),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"], KEEP),
    "ARG_MAX": ("i", [IMAGE, 1], {"output_type": np.int64}, np.int64),
    "ARG_MIN": ("i", [IMAGE, 1], {"output_type": np.int32}, np.int32),
    "CUMSUM": ("2?", [IMAGE, 1], {"reverse": True}),
    "RESIZE_BILINEAR": ("2?", [IMAGE, [3, 3]], {"half_pixel_centers": True}),
    "RESIZE_NEAREST_NEIGHBOR": ("2?", [IMAGE, [3, 3]], {"align_corners": True}),
    "PACK": ("2i", ["row", "row"], {"values_count": 2, "axis": 1}),
    "UNPACK": ("2i", [IMAGE], {"num": 4, "axis": 3}, F4, F4, F4, F4),
    "RESHAPE": ("9i", [IMAGE, [4, 36]], {"new_shape": [4, 36]}),
    "SQUEEZE": ("9i", [IMAGE], {"squeeze_dims": [-4]}),
    "SPLIT": ("i", [3, IMAGE], {"num_splits": 2}, F4, F4),
    "SPLIT_V": ("i", [IMAGE, [1, 3], 3], {"num_splits": 2}, F4, F4),
    "SPACE_TO_DEPTH": ("i", [IMAGE], {"block_size": 3}),
    "DEPTH_TO_SPACE": ("i", [IMAGE], {"block_size": 2}),
    "ONE_HOT": ("i", ["indices", 3, 1.0, 0.0], {"axis": -1}),
    "MIRROR_PAD": ("i", ["row", [[1, 1]]], {"mode": "SYMMETRIC"}),
    "CONCATENATION": ("2i", [IMAGE, IMAGE], {"axis": 2}),
    "GATHER": ("2i", [IMAGE, "indices"], {"axis": 2}),
    "REVERSE_SEQUENCE": ("2i", [IMAGE, [2]], {"seq_dim": 2, "batch_dim": 0}),
    "STRIDED_SLICE": ("5i?", ["row", [1], [3], [1]], {}),
}


@pytest.mark.parametrize("op", PARAMETERS)
def test_an_operators_options_are_as_litert_shows_them(op, tmp_path):
    layout, operands, options, *types = PARAMETERS[op]
    net = Net(F4)
    samples = {IMAGE: ones(1, 6, 6, 4), "row": ones(5), "indices": np.int32([0, 1])}
    inputs = [
        net.input(samples[operand]) if isinstance(operand, str) else net.constant(operand)
        for operand in operands
    ]
    net.giving(*net.op(op, inputs, [Out(kind) for kind in types or [F4]], **options))
    shown = shown_by_both(net.serialize(), tmp_path, struct.calcsize(layout))
    [ours], [theirs] = (view["nodes"] for view in shown)
    for node in (ours, theirs):
        node["parameters"] = struct.unpack(layout, bytes(node["parameters"]))
    assert ours == theirs
