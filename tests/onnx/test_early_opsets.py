"""Opsets before 7, which ONNX Runtime mostly refuses."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import npu

from .harness import Const, assert_same, check_op, floats, ints, run_op

# Later releases of the onnx package leave these out, so ./dev fetches an earlier one.
DATA = Path(__file__).parents[2] / "build/downloads/onnx-1.20/onnx/backend/test/data"
EXPORTS = sorted(DATA.glob("pytorch-*/*/model.onnx"))


def read_tensors(folder, role):
    count = len(list(folder.glob(f"{role}_*.pb")))
    paths = (folder / f"{role}_{n}.pb" for n in range(count))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.parent.name)
def test_pytorchs_exports_of_opset_6(path):
    recording = path.parent / "test_data_set_0"
    with npu.load(path) as graph:
        outputs = graph.run(read_tensors(recording, "input"))
    assert_same(outputs, read_tensors(recording, "output"), rtol=1e-3)


@pytest.mark.parametrize("opset", [1, 6])
def test_slopes_and_second_operands_line_up_with_their_axis(rng, opset):
    x, row = floats(rng, 3, 3, 3, 3), floats(rng, 3)
    sloped = np.where(x < 0, x * row.reshape(3, 1, 1), x)
    check_op("PRelu", x, Const(row), opset=opset, expected=[sloped])
    for axis in range(4):
        expected = [x - row.reshape(3, *[1] * (3 - axis))]
        check_op("Sub", x, row, broadcast=1, axis=axis, opset=opset, expected=expected)
    check_op("Less", x, row, broadcast=1, opset=opset, expected=[x < row])


@pytest.mark.parametrize("opset", [6, 7, 8])
@pytest.mark.parametrize(
    "shape, lined_up", [((4,), (4, 1, 1)), ((4, 4, 4),) * 2, ((64,), (4, 4, 4))]
)
def test_batch_normalization_that_is_not_spatial(rng, opset, shape, lined_up):
    x, parameters = floats(rng, 2, 4, 4, 4), np.abs(floats(rng, 4, *shape))
    scale, bias, mean, variance = parameters.reshape(4, *lined_up)
    expected = [(x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias]
    operands = x, *map(Const, parameters)
    check_op("BatchNormalization", *operands, spatial=0, opset=opset, expected=expected, rtol=1e-4)


def test_the_first_forms_of_operators(rng):
    x = floats(rng, 1, 2, 3, 4)

    def check_first(op, *operands, expected, **attributes):
        check_op(op, *operands, opset=1, expected=[expected], **attributes)

    check_first("Cast", x, to="INT32", expected=x.astype(np.int32))
    check_first("Concat", x, x, expected=np.concatenate([x, x], 1))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 3), (2, 0)])
    check_first("Pad", x, paddings=[0, 0, 1, 2, 0, 0, 3, 0], expected=padded)
    check_first("Relu", x, consumed_inputs=[1], expected=np.maximum(x, 0))
    check_first("Reshape", x, shape=[0, -1], expected=x.reshape(1, -1))
    check_first("Tile", x, Const(ints(3)), Const(ints(2)), expected=np.tile(x, (1, 1, 3, 1)))
    larger = x.repeat(2, 2).repeat(3, 3)
    check_first("Upsample", x, height_scale=2.0, width_scale=3.0, expected=larger)
    check_first("GlobalLpPool", x, p=1.0, expected=np.abs(x).sum((2, 3), keepdims=True))


def test_dropout_in_training_mode_is_refused(rng):
    with pytest.raises(npu.UnsupportedError, match="training mode"):
        run_op("Dropout", floats(rng, 3), is_test=0, opset=6)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [3, 2]}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
    ],
)
def test_experimental_operators(rng, op, attributes):
    check_op(op, floats(rng, 2, 3, 6, 5), opset=8, **attributes)
