"""Patterns that exporters spell out become one step, and near misses do not."""

import numpy as np
import pytest

import npu

from .harness import build, check_model, floats, ints, node


class Formula:
    """Writes nodes from calls such as `f.Mul("x", 0.5)`."""

    def __init__(self):
        self.nodes, self.constants = [], {}

    def __getattr__(self, op):
        def call(*operands, **attributes):
            names = [self._name(operand) for operand in operands]
            self.nodes.append(node(op, names, f"v{len(self.nodes)}", **attributes))
            return self.nodes[-1].output[0]

        return call

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"c{len(self.constants)}"
        self.constants[name] = operand if isinstance(operand, np.ndarray) else np.float32(operand)
        return name


def kernels(write, inputs, shapes=None):
    """Checks the results, and returns the kernels of the steps that do something."""
    formula = Formula()
    write(formula)
    model = build(formula.nodes, inputs, formula.constants, shapes=shapes)
    check_model(model, inputs, rtol=1e-4, atol=1e-4)
    steps = npu.load(model).plan(shapes={n: x.shape for n, x in inputs.items()})
    return [step.kernel for step in steps if step.kernel != "view"]


def erf_gate(f, root=2**0.5):
    return f.Add(f.Erf(f.Div("x", root)), 1)


def tanh_gate(f, cube):
    return f.Add(1, f.Tanh(f.Mul(f.Add("x", f.Mul(cube, 0.044715)), 0.7978846)))


ACTIVATIONS = {
    "silu": lambda f: f.Mul(f.Sigmoid("x"), "x"),
    "hard_swish": lambda f: f.Mul("x", f.HardSigmoid("x", alpha=1 / 6)),
    "hard_swish by relu6": lambda f: f.Div(f.Mul("x", f.Clip(f.Add("x", 3), 0, 6)), 6),
    "gelu": lambda f: f.Mul(f.Mul("x", erf_gate(f)), 0.5),
    "gelu halved first": lambda f: f.Mul(f.Mul("x", 0.5), erf_gate(f)),
    "gelu with a halved gate": lambda f: f.Mul("x", f.Mul(0.5, erf_gate(f))),
    "gelu_tanh": lambda f: f.Mul(f.Mul(0.5, "x"), tanh_gate(f, f.Pow("x", 3))),
    "gelu_tanh by products": lambda f: f.Mul(
        0.5, f.Mul("x", tanh_gate(f, f.Mul("x", f.Mul("x", "x"))))
    ),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(rng, name):
    [kernel] = kernels(ACTIVATIONS[name], {"x": 3 * floats(rng, 5, 9)}, {"x": [None, 9]})
    assert kernel.startswith(name.split()[0])


NEAR_MISSES = {
    "another slope": lambda f: f.Mul("x", f.HardSigmoid("x")),
    "another root": lambda f: f.Mul(f.Mul("x", erf_gate(f, 1.4)), 0.5),
    "another factor": lambda f: f.Mul(f.Mul("x", erf_gate(f)), 0.51),
    "another gate": lambda f: f.Mul(f.Sigmoid(f.Neg("x")), "x"),
    "a factor with more axes": lambda f: f.Mul(
        f.Mul("x", erf_gate(f)), np.full((1, 1, 1), 0.5, np.float32)
    ),
    "a mean over the first axis": lambda f: normalized(f, axis=0),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_keep_their_own_results(rng, name):
    assert len(kernels(NEAR_MISSES[name], {"x": 3 * floats(rng, 5, 9)})) > 1


def normalized(f, axis=-1, centres=True, by_reciprocal=False):
    x = f.Sub("x", f.ReduceMean("x", ints(axis))) if centres else "x"
    root = f.Sqrt(f.Add(f.ReduceMean(f.Pow(x, 2), ints(axis)), 1e-5))
    return f.Mul(x, f.Reciprocal(root)) if by_reciprocal else f.Div(x, root)


@pytest.mark.parametrize("centres", [False, True])
@pytest.mark.parametrize("by_reciprocal", [False, True])
def test_layer_normalization_with_its_scale_and_bias(rng, centres, by_reciprocal):
    def write(f):
        f.Add(f.Mul(floats(rng, 24), normalized(f, 2, centres, by_reciprocal)), floats(rng, 24))

    [kernel] = kernels(write, {"x": floats(rng, 2, 5, 24) + 1}, {"x": [None, None, 24]})
    assert "norm" in kernel


@pytest.mark.parametrize(
    ("op", "x", "weights", "options"),
    [
        ("Conv", (2, 3, 5, 5), (4, 3, 3, 3), {}),
        ("Conv", (2, 4, 5, 5), (4, 1, 3, 3), {"group": 4}),
        ("Conv", (2, 3, 9), (4, 3, 3), {}),
        ("ConvTranspose", (2, 3, 5, 5), (3, 4, 2, 2), {"strides": [2, 2]}),
        ("Gemm", (2, 3), (4, 3), {"transB": 1}),
        ("MatMul", (2, 3), (3, 4), {}),
    ],
)
def test_batch_normalization_and_relu_fold_into_the_layer(rng, op, x, weights, options):
    def write(f):
        layer = getattr(f, op)("x", floats(rng, *weights), **options)
        statistics = *(floats(rng, 4) for _ in range(3)), floats(rng, 4) ** 2 + 0.1
        f.Relu(f.BatchNormalization(layer, *statistics))

    found = kernels(write, {"x": floats(rng, *x)})
    assert len([kernel for kernel in found if "transpose" not in kernel]) == 1


def heads(f, name, order):
    return f.Transpose(f.Reshape(name, ints(0, 0, 3, -1)), perm=order)


@pytest.mark.parametrize("mask", [None, (1,), (2, 1, 1, -1), (-2, -1), (2, 3, -2, 1)])
@pytest.mark.parametrize(
    ("rows", "length", "depth"), [(1, 1, 1), (1, 70, 8), (7, 7, 32), (53, 130, 17)]
)
@pytest.mark.parametrize("scales_operands", [False, True])
def test_attention(rng, mask, rows, length, depth, scales_operands):
    def write(f):
        q, k = heads(f, "q", [0, 2, 1, 3]), heads(f, "k", [0, 2, 3, 1])
        if scales_operands:
            scores = f.MatMul(f.Mul(q, 0.5), f.Mul(k, 0.7))
        else:
            scores = f.Div(f.MatMul(q, k), 3)
        weights = f.Softmax(f.Add(scores, "mask") if mask else scores)
        f.Transpose(f.MatMul(weights, heads(f, "v", [0, 2, 1, 3])), perm=[0, 2, 1, 3])

    inputs = {
        "q": floats(rng, 2, rows, 3 * depth),
        "k": floats(rng, 2, length, 3 * depth),
        "v": floats(rng, 2, length, 3 * (depth + 1)),
    }
    shapes = {name: [None, None, x.shape[2]] for name, x in inputs.items()}
    if mask:
        inputs["mask"] = floats(rng, *({-2: rows, -1: length}.get(size, size) for size in mask))
    [kernel] = kernels(write, inputs, shapes)
    assert kernel.startswith("attention")


def test_attention_clears_rows_that_are_masked_whole(rng):
    def write(f):
        weights = f.Softmax(f.Add(f.MatMul("q", "k"), "mask"))
        f.MatMul(f.Where(f.IsNaN(weights), 0, weights), "v")

    mask = np.triu(np.full((5, 5), -np.inf, np.float32))
    inputs = {"q": floats(rng, 5, 4), "k": floats(rng, 4, 5), "v": floats(rng, 5, 3), "mask": mask}
    [kernel] = kernels(write, inputs)
    assert kernel.startswith("attention")


def test_a_scale_that_would_overflow_the_weights_stays_outside():
    def write(f):
        f.Mul(f.MatMul("x", np.float32([[2], [0.5]])), -3e38)

    assert len(kernels(write, {"x": np.float32([[0, 1]])})) == 2


@pytest.mark.parametrize("op", ["MatMul", "Gemm", "Conv"])
def test_layers_that_share_weights_hold_them_once(rng, op):
    trailing = (1, 1) if op == "Conv" else ()
    weights = floats(rng, 192, 192, *trailing) / 16
    f, x = Formula(), "x"
    f.constants["w"] = weights
    for layer in range(12):
        scale = floats(rng, 192, *trailing)
        x = getattr(f, "Add" if layer % 2 else "Mul")(getattr(f, op)(x, "w"), scale)
        x = f.Tanh(x)
    inputs = {"x": floats(rng, 2, 192, *trailing)}
    model = build(f.nodes, inputs, f.constants)
    check_model(model, inputs, rtol=1e-4, atol=1e-4)
    # With a bias and without one, a product may be packed in two ways.
    assert npu.load(model).memory().weights < 3 * weights.nbytes
