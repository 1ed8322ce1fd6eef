"""Random networks, for what one operator cannot show: fusion, views and the reuse of memory."""

import numpy as np
import pytest

from .generate import between, pick, values
from .harness import check, check_file
from .layers import SCHEMES, parameters
from .reference import Reference
from .writer import Model, Out, Quant

pytestmark = pytest.mark.parametrize("scheme", SCHEMES, ids=str)


class Network:
    """Layers that all keep one shape, so that each may read any of the tensors before it."""

    def __init__(self, rng, scheme, open_axes=()):
        self.rng, self.scheme, self.model = rng, scheme, Model()
        self.side, self.depth = between(rng, 3, 9), pick(rng, [3, 8, 17])
        self.tensors = [self.model.input(self.batch(2), self.centred(0.05), None, open_axes)]
        layers = [self.conv, self.padded, self.add, self.add, self.relu, self.moved, self.joined]
        for _ in range(12):
            self.tensors.append(pick(rng, layers)(pick(rng, self.tensors[-2:])))

    def batch(self, size):
        return values(self.rng, self.scheme.dtype, [size, self.side, self.side, self.depth])

    def centred(self, scale):
        """Zero points at the ends would soon leave a chain of layers with one value."""
        return Quant(scale, np.iinfo(self.scheme.dtype).min + between(self.rng, 90, 160))

    def activation(self):
        return {"fused_activation_function": pick(self.rng, ["NONE", "NONE", "RELU"])}

    def layer(self, op, x, shape, axis, padding):
        weights, bias, out = parameters(self.rng, self.model, self.scheme, x, shape, axis)
        options = {"padding": padding, "stride_h": 1, "stride_w": 1} | self.activation()
        out = Out(x.dtype, self.centred(out.quant.scale / 2))
        return self.model.op(op, [x, weights, bias], out, **options)

    def conv(self, x, parts=1):
        size = pick(self.rng, [1, 1, 3])
        return self.layer("CONV_2D", x, [self.depth, size, size, parts * self.depth], 0, "SAME")

    def padded(self, x):
        rows, columns = (pick(self.rng, [[1, 1], [0, 2], [2, 0]]) for _ in range(2))
        x = self.model.op("PAD", [x, self.model.constant([[0, 0], rows, columns, [0, 0]])])
        return self.layer("DEPTHWISE_CONV_2D", x, [1, 3, 3, self.depth], 3, "VALID")

    def add(self, x):
        other = pick(self.rng, self.tensors)
        scale = max(x.quant.scale, other.quant.scale)
        out = Out(x.dtype, self.centred(scale * self.rng.uniform(1, 1.5)))
        return self.model.op(pick(self.rng, ["ADD", "SUB"]), [x, other], out, **self.activation())

    def relu(self, x):
        rescaled = Quant(x.quant.scale * 0.7, np.iinfo(x.dtype).min)
        out = Out(x.dtype, pick(self.rng, [x.quant, rescaled]))
        return self.model.op(pick(self.rng, ["RELU", "RELU", "RELU6"]), [x], out)

    def moved(self, x):
        model = self.model
        x = model.op("RESHAPE", [x, model.constant([-1, self.side**2, self.depth])])
        x = model.op("TRANSPOSE", [x, model.constant([0, 2, 1])])
        return model.op("RESHAPE", [x, model.constant([-1, self.side, self.side, self.depth])])

    def joined(self, x):
        size = {"filter_height": 2, "filter_width": 2, "stride_h": 1, "stride_w": 1}
        pooled = self.model.op(pick(self.rng, ["MAX_POOL_2D", "AVERAGE_POOL_2D"]), [x], **size)
        return self.conv(self.model.op("CONCATENATION", [x, pooled], axis=3), parts=2)

    def some_tensors(self):
        inner = self.rng.permutation(self.tensors[1:-1])[:3]
        return [*inner, self.tensors[-1]]


@pytest.mark.parametrize("case", range(12))
def test_network(rng, scheme, case):
    network = Network(rng, scheme)
    runs = [[network.batch(2)], [network.batch(2)]]
    check(network.model, network.some_tensors() if case % 2 else network.tensors[-1:], runs=runs)


@pytest.mark.parametrize("case", range(3))
def test_open_batch_changes_between_runs(rng, scheme, case):
    network = Network(rng, scheme, open_axes=[0])
    runs = [[network.batch(size)] for size in [3, 1, 8, 3]]
    check(network.model, network.some_tensors(), runs=runs)


@pytest.mark.parametrize("case", range(6))
def test_outputs_option_returns_inner_tensors_in_order(rng, scheme, case):
    model = (network := Network(rng, scheme)).model
    computed = [model.tensors[operator.outputs[0]] for operator in model.operators]
    model.outputs = chosen = list(rng.permutation(computed)[:4])
    expected = Reference(model.serialize()).run(model.samples)
    model.outputs = network.tensors[-1:]
    names = [tensor.name for tensor in chosen]
    check_file(model.serialize(), [model.samples], [expected], outputs=names)
