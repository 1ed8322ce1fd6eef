"""Transposes cancel, and no result changes when they do."""

import numpy as np
import pytest
from onnx import TensorProto

import npu

from .harness import build, check_model, floats, ints, node


def transposes(model):
    return sum("transpose" in step.kernel for step in npu.load(model).plan())


class Network:
    """Grows a graph at random. Each value has a stand-in array that tells its shape."""

    def __init__(self, rng, shape):
        self.rng, self.nodes, self.constants = rng, [], {}
        self.values = {"x": np.empty(shape)}

    def stored(self, array):
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def add(self, op, inputs, like, **attributes):
        self.values[name := f"v{len(self.values)}"] = np.asarray(like)
        self.nodes.append(node(op, inputs, name, **attributes))
        return name

    def grow(self):
        names = list(self.values)
        name = names[-1] if self.rng.random() < 0.7 else self.rng.choice(names)
        x = self.values[name]
        if x.ndim < 2:
            return self.unsqueeze(name, x, 0)
        ways = "transpose convolve convolve combine scale concat split pad slice gather reduce"
        ways += " arg_max divide_axis join_axes unsqueeze squeeze tile softmax like_itself"
        axis = self.rng.integers(-x.ndim, x.ndim).item()
        return getattr(self, self.rng.choice(ways.split()))(name, x, axis)

    def transpose(self, name, x, axis):
        order = self.rng.permutation(x.ndim).tolist()
        self.add("Transpose", [name], x.transpose(order), perm=order)

    def convolve(self, name, x, axis):
        if x.ndim in (3, 4):
            weights = floats(self.rng, 4, x.shape[1], *[1] * (x.ndim - 2)) / x.shape[1]
            self.add("Conv", [name, self.stored(weights)], np.empty((len(x), 4, *x.shape[2:])))

    def combine(self, name, x, axis):
        def fits(other):
            pairs = zip(other.shape[::-1], x.shape[::-1], strict=False)
            return other.ndim <= x.ndim and all(a in (1, b) for a, b in pairs)

        other = self.rng.choice([n for n, value in self.values.items() if fits(value)])
        self.add("Sub", self.rng.permutation([name, other]).tolist(), x)

    def scale(self, name, x, axis):
        shape = [size if self.rng.random() < 0.4 else 1 for size in x.shape[axis:]]
        op = self.rng.choice(["Mul", "Add", "Sub", "PRelu"])
        self.add(op, [name, self.stored(floats(self.rng, *shape))], x)

    def concat(self, name, x, axis):
        other = self.rng.choice([n for n, value in self.values.items() if value.shape == x.shape])
        self.add("Concat", [other, name], np.concatenate([x, x], axis), axis=axis)

    def split(self, name, x, axis):
        if x.shape[axis] % 2 == 0:
            half = self.add("Split", [name], np.split(x, 2, axis)[0], axis=axis, num_outputs=2)
            self.nodes[-1].output.insert(0, f"{half}_first")

    def pad(self, name, x, axis):
        margins = self.rng.integers(2, size=(x.ndim, 2))
        self.add("Pad", [name, self.stored(margins.T.ravel())], np.pad(x, margins))

    def slice(self, name, x, axis):
        step = self.rng.choice([-2, -1, 2]).item()
        bounds = (-1, -99) if step < 0 else (0, 99)
        operands = [self.stored(ints(number)) for number in (*bounds, axis, step)]
        self.add("Slice", [name, *operands], x.take(np.arange(x.shape[axis])[::step], axis))

    def gather(self, name, x, axis):
        shape = [(), (), (2,), (1, 2)][self.rng.integers(4 if x.ndim < 5 else 3)]
        indices = self.rng.integers(-x.shape[axis], x.shape[axis], shape)
        self.add("Gather", [name, self.stored(indices)], x.take(indices, axis), axis=axis)

    def reduce(self, name, x, axis):
        axes, keeps = sorted({axis % x.ndim, self.rng.integers(x.ndim)}), self.rng.integers(2)
        like = np.zeros_like(x).sum(tuple(axes), keepdims=bool(keeps))
        op = self.rng.choice(["ReduceMean", "ReduceMax"])
        self.add(op, [name, self.stored(ints(*axes))], like, keepdims=keeps)

    def arg_max(self, name, x, axis):
        # Rounding keeps a difference in the last bits from changing the winner.
        self.nodes.append(node("Round", [name], rounded := f"r{len(self.nodes)}"))
        self.nodes.append(node("ArgMax", [rounded], f"i{rounded}", axis=axis, keepdims=0))
        self.add("Cast", [f"i{rounded}"], x.take(0, axis), to=1)

    def reshape(self, name, x, sizes):
        like = x.reshape(sizes)
        sizes[self.rng.integers(len(sizes))] = -1
        self.add("Reshape", [name, self.stored(ints(*sizes))], like)

    def divide_axis(self, name, x, axis):
        axis %= x.ndim
        if x.shape[axis] % 2 == 0 and x.ndim < 6:
            self.reshape(name, x, [*x.shape[:axis], 2, x.shape[axis] // 2, *x.shape[axis + 1 :]])

    def join_axes(self, name, x, axis):
        axis %= x.ndim - 1
        joined = x.shape[axis] * x.shape[axis + 1]
        self.reshape(name, x, [*x.shape[:axis], joined, *x.shape[axis + 2 :]])

    def unsqueeze(self, name, x, axis):
        if x.ndim < 6:
            self.add("Unsqueeze", [name, self.stored(ints(axis))], np.expand_dims(x, axis))

    def squeeze(self, name, x, axis):
        if 1 in x.shape:
            axis = x.shape.index(1)
            self.add("Squeeze", [name, self.stored(ints(axis))], x.squeeze(axis))

    def tile(self, name, x, axis):
        counts = np.ones(x.ndim, np.int64)
        counts[axis] = 2
        self.add("Tile", [name, self.stored(counts)], np.tile(x, counts))

    def softmax(self, name, x, axis):
        self.add("Softmax", [name], x, axis=axis)

    def like_itself(self, name, x, axis):
        self.nodes.append(node("Shape", [name], shape := f"s{len(self.nodes)}"))
        self.add("Reshape", [name, shape], x)


@pytest.mark.parametrize("seed", range(300))
def test_random_networks_agree_with_onnx_runtime(rng, seed):
    shape = [rng.choice([1, 2]).item(), 4, *rng.choice([1, 2, 3, 4], rng.integers(1, 3)).tolist()]
    network = Network(rng, shape)
    network.convolve("x", network.values["x"], 0)
    for _ in range(10):
        network.grow()
    names = list(network.values)[1:]
    outputs = list(dict.fromkeys([names[-1], rng.choice(names).item()]))
    declared = [None if rng.random() < 0.25 else size for size in shape]
    inputs = {"x": floats(rng, *shape)}
    model = build(network.nodes, inputs, network.constants, outputs=outputs, shapes={"x": declared})
    check_model(model, inputs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("batch", [2, None])
def test_a_network_changes_layout_at_its_ends_and_shuffles_channels_in_place(rng, batch):
    nodes = [
        node("Conv", ["x", "w"], "a"),
        node("BatchNormalization", ["a", "scale", "scale", "scale", "scale"], "b"),
        node("Relu", ["b"], "c"),
        node("MaxPool", ["c"], "d", kernel_shape=[2, 2]),
        node("Split", ["d"], ["e", "f"], axis=1, num_outputs=2),
        node("Concat", ["f", "e"], "g", axis=1),
        node("Reshape", ["g", "grouped"], "h"),
        node("Transpose", ["h"], "i", perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["i", "joined"], "j"),
        node("GlobalAveragePool", ["j"], "k"),
        node("Mul", ["j", "k"], "l"),
        node("Conv", ["l", "w"], "m"),
        node("Add", ["m", "d"]),
    ]
    constants = {
        "w": floats(rng, 6, 6, 1, 1),
        "scale": floats(rng, 6) ** 2 + 1,
        "grouped": ints(0, 2, 3, 4, 7),
        "joined": ints(0, 6, 4, 7),
    }
    inputs = {"x": floats(rng, 2, 6, 5, 8)}
    model = build(nodes, inputs, constants, shapes={"x": [batch, 6, 5, 8]})
    check_model(model, inputs, rtol=1e-4, atol=1e-4)
    assert transposes(model) == 3


def test_a_convolution_into_four_bits(rng):
    nodes = [
        node("Conv", ["x", "w"], "a"),
        node("QuantizeLinear", ["a", "one"], output_dtype=TensorProto.INT4),
    ]
    x = np.rint(2 * floats(rng, 1, 2, 3, 3))
    weights = np.eye(2, dtype=np.float32).reshape(2, 2, 1, 1)
    [y] = npu.load(build(nodes, {"x": x}, {"w": weights, "one": np.float32(1)})).run([x])
    np.testing.assert_array_equal(y.astype(np.float32), x.clip(-8, 7))
