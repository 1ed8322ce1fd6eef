"""The ways in which ONNX files are saved, whole and damaged."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import npu

from .harness import build, check_model, floats, ints, node

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
Y = np.maximum(X @ W, 0)


def layer(**options):
    nodes = [node("MatMul", ["x", "w"], "product"), node("Relu", ["product"])]
    return onnx.load_from_string(build(nodes, {"x": X}, {"w": W}, **options))


def load(model, **options):
    return npu.load(model.SerializeToString(), **options)


def gives_y(graph):
    np.testing.assert_array_equal(graph.run([X])[0], Y, strict=True)


def test_symbolic_dimensions_are_open_and_the_option_fixes_them():
    model = layer(shapes={"x": ["batch", 3]})
    graph = load(model)
    assert (graph.inputs[0].shape, graph.outputs[0].shape) == ((None, 3), (None, 4))
    gives_y(graph)
    assert load(model, shapes={"x": [5, 3]}).outputs[0].shape == (5, 4)
    with pytest.raises(npu.InvalidArgumentError, match="cannot make it"):
        load(model, shapes={"x": [5, 2]})


def test_inner_tensors_can_be_outputs():
    [product] = load(layer(), outputs=["product"]).run([X])
    np.testing.assert_array_equal(product, X @ W)


def test_initializers_listed_as_inputs_are_not_inputs():
    model = layer()
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    graph = load(model)
    assert [port.name for port in graph.inputs] == ["x"]
    gives_y(graph)


def test_nodes_out_of_order_and_the_long_name_of_the_domain():
    model = layer()
    model.graph.node.reverse()
    model.graph.node[0].domain = model.opset_import[0].domain = "ai.onnx"
    gives_y(load(model))
    model.graph.node[1].input[0] = "y"
    with pytest.raises(npu.InvalidModelError, match="cycle"):
        load(model)


@pytest.mark.parametrize(
    "dtype", ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8"]
)
def test_elements_stored_as_a_list_of_numbers(dtype):
    wanted = np.array([-3, 0, 100]).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(wanted.dtype)
    stored = helper.make_tensor("c", code, wanted.shape, wanted.tolist())
    assert not stored.raw_data
    [got] = npu.load(build([node("Constant", [], value=stored)], {})).run([])
    np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("flat", [False, True])
def test_sparse_initializers(flat):
    model = layer()
    del model.graph.initializer[:]
    places = np.flatnonzero(W) if flat else np.argwhere(W)
    parts = numpy_helper.from_array(W[W != 0], "w"), numpy_helper.from_array(places)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, W.shape))
    gives_y(load(model))


def test_float16_computes_in_float32_between_float16_ends():
    # The sum passes through 70,000, which float16 cannot hold.
    x = np.array([35000], np.float16)
    nodes = [node("Add", ["x", "x"], "t"), node("Sub", ["t", "x"])]
    check_model(build(nodes, {"x": x}), {"x": x}, expected=[x])


def test_the_state_option_feeds_an_output_back():
    nodes = [node("Add", ["x", "sum"], "next"), node("Neg", ["next"])]
    model = build(nodes, {"x": X, "sum": X}, outputs=["y", "next"], shapes={"sum": ["n", 3]})
    job = npu.load(model, state={"sum": "next"}).job()
    for turn in (1, 2, 3):
        np.testing.assert_array_equal(job.run([X]), [-turn * X])


def save_external(folder, location="weights.bin", offset=8):
    model = layer()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, offset)
    model.graph.initializer[0].ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


STORED = bytes(8) + W.tobytes()


def test_external_data(tmp_path, monkeypatch):
    path = tmp_path / "model.onnx"
    onnx.save(layer(), path, save_as_external_data=True, size_threshold=0, location="w.data")
    gives_y(npu.load(path))
    gives_y(npu.load(path, isolated=True))
    monkeypatch.chdir(tmp_path)
    graph = npu.load("model.onnx")
    monkeypatch.chdir("/")
    gives_y(pickle.loads(pickle.dumps(graph)))
    with pytest.raises(npu.InvalidModelError, match=r"w\.data.*load the model by its path"):
        npu.load(path.read_bytes())


def test_external_data_in_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blob = save_external(blobs)
    (blobs / "abc").write_bytes(STORED)
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "weights.bin").symlink_to(blobs / "abc")
    gives_y(npu.load(snapshot / "model.onnx"))


@pytest.mark.parametrize("location", ["../other.bin", "a/../../other.bin", "absolute", "link"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    other = tmp_path / "other.bin"
    other.write_bytes(STORED)
    path = save_external(tmp_path / "model", str(other) if location == "absolute" else location)
    (path.parent / "link").symlink_to(other)
    with pytest.raises(npu.InvalidModelError, match="outside the model's folder"):
        npu.load(path)


def test_external_data_that_is_missing_or_short(tmp_path):
    path = save_external(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"external data.*weights\.bin"):
        npu.load(path)
    (tmp_path / "weights.bin").write_bytes(STORED[:-1])
    with pytest.raises(npu.InvalidModelError, match="ends sooner"):
        npu.load(path)


def test_every_refusal_is_listed_once_and_unneeded_ones_are_ignored():
    nodes = [
        node("Neg", ["x"], "fine"),
        node("StringNormalizer", ["fine"], "a"),
        node("Relu", ["a"], "b"),
        node("Relu", ["x"], "c", novel=1),
        node("Mystery", ["b", "c"], domain="com.example"),
    ]
    model = build(nodes, {"x": X})
    with pytest.raises(npu.UnsupportedError) as caught:
        npu.load(model)
    assert str(caught.value).endswith(
        'cannot run Relu (it has the attribute "novel"); StringNormalizer (it is not implemented); '
        "com.example.Mystery (it is not implemented)"
    )
    np.testing.assert_array_equal(npu.load(model, outputs=["fine"]).run([X]), [-X])


def test_an_opset_from_the_future_is_refused():
    with pytest.raises(npu.UnsupportedError, match="opset 99"):
        load(layer(opset=99))


def test_every_truncation_is_an_invalid_model():
    whole = layer().SerializeToString()
    for size in range(len(whole)):
        with pytest.raises(npu.InvalidModelError):
            npu.load(whole[:size])


def test_changed_bytes_give_an_error_or_a_graph(rng):
    nodes = [
        node("Conv", ["x", "w"], "a", pads=[1, 1, 1, 1], strides=[2, 1]),
        node("MaxPool", ["a"], "b", kernel_shape=[2, 2]),
        node("Reshape", ["b", "shape"], "c"),
        node("Softmax", ["c"], axis=1),
    ]
    x = floats(rng, 1, 2, 6, 6)
    whole = build(nodes, {"x": x}, {"w": floats(rng, 2, 2, 1, 1), "shape": ints(0, 2, -1)})
    kinds = set()
    for _ in range(2000):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(24, size=2)
        try:
            npu.load(damaged.tobytes()).run([x])
            kinds.add(None)
        except npu.Error as error:
            kinds.add(type(error))
    assert kinds >= {None, npu.InvalidModelError} and npu.InternalError not in kinds
