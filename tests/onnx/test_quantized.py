"""Quantized models in their three forms, held to ONNX Runtime's very bytes."""

import numpy as np
import pytest

import npu

from .harness import build, check_model, contexts, floats, ints, node, run

MICROSOFT = "com.microsoft"
U8, S8 = np.uint8, np.int8
# The pairs of input and weights that ONNX Runtime has kernels for.
TYPES = [(U8, U8), (U8, S8), (S8, S8)]


class Model:
    """Collects nodes. An operand is a name, None if absent, or an array that becomes a constant."""

    def __init__(self, rng, fed=False):
        """With `fed`, scales and zero points arrive with the run."""
        self.rng, self.fed = rng, fed
        self.nodes, self.inputs, self.constants, self.shapes = [], {}, {}, {}

    def input(self, array, shape=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(array)
        self.shapes[name] = shape or np.shape(array)
        return name

    def add(self, op, *operands, outputs=1, **attributes):
        names = [self._name(operand) for operand in operands]
        results = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(node(op, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"c{len(self.constants)}"
        self.constants[name] = operand
        return name

    def stored(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def weights(self, dtype, *shape):
        """ONNX Runtime's u8 by s8 kernels saturate past 7 bits, unless it rewrites a QDQ model."""
        return self.stored(dtype, *shape) // (2 if dtype == S8 else 1)

    def grid(self, dtype, scale, channels=(), centred=False):
        """A scale near `scale`, and a zero point near the middle of the type."""
        scales = np.asarray(self.rng.uniform(0.7, 1.4, channels) * scale, np.float32)
        offsets = 0 if centred else self.rng.integers(-20, 20, channels)
        zero_points = np.full(
            channels, (np.iinfo(dtype).min + np.iinfo(dtype).max + 1) // 2 + offsets
        )
        pair = scales, zero_points.astype(dtype)
        return tuple(map(self.input, pair)) if self.fed else pair

    def real_input(self, dtype, *shape, scale=0.05):
        return self.add(
            "DequantizeLinear", self.input(self.stored(dtype, *shape)), *self.grid(dtype, scale)
        )

    def build(self):
        return build(self.nodes, self.inputs, self.constants, shapes=self.shapes, opset=21)

    def check(self, optimize=False, **tolerances):
        tolerances = {"rtol": 0, "atol": 0, **tolerances}
        return check_model(self.build(), self.inputs, optimize=optimize, **tolerances)

    def kernels(self):
        """The first word of each kernel that computes, in order."""
        with npu.load(self.build(), context=contexts()["portable"]) as graph:
            plan = graph.plan({name: x.shape for name, x in self.inputs.items()})
        return [step.kernel.split("_")[0] for step in plan if step.kind == "compute"]


@pytest.fixture(params=["constant", "fed"])
def model(request, rng):
    return Model(rng, fed=request.param == "fed")


@pytest.fixture
def fixed(rng):
    return Model(rng)


@pytest.mark.parametrize("dtype", [U8, S8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("scales", "attributes"),
    [
        ((), {}),
        ((6,), {}),
        ((35,), {"axis": -1}),
        ((2, 2, 35), {"block_size": 3}),
        ((2, 6, 5), {"axis": 2, "block_size": 8}),
    ],
)
def test_quantize_and_dequantize(model, dtype, scales, attributes):
    grid = model.grid(dtype, 0.02, scales)
    stored = model.add(
        "QuantizeLinear", model.input(floats(model.rng, 2, 6, 35)), *grid, **attributes
    )
    model.add("DequantizeLinear", stored, *grid, **attributes)
    model.check()


@pytest.mark.parametrize("offset", [-9, 0, 9, None])
def test_dynamic_quantize(fixed, offset):
    x = np.zeros((3, 50), np.float32) if offset is None else floats(fixed.rng, 3, 5000) + offset
    fixed.add("DynamicQuantizeLinear", fixed.input(x), outputs=3)
    fixed.check()


@pytest.mark.parametrize(("dtype", "weight_type"), TYPES)
@pytest.mark.parametrize(
    ("shape", "weights", "attributes"),
    [
        ((2, 5, 9, 8), (37, 5, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 20, 7, 7), (20, 1, 3, 3), {"group": 20, "auto_pad": "SAME_UPPER"}),
        ((1, 6, 30), (8, 3, 5), {"group": 2, "dilations": [2], "pads": [3, 3]}),
        ((1, 3, 4, 5, 6), (4, 3, 2, 3, 3), {"pads": [1] * 6}),
        ((1, 4, 2, 2), (1100, 4, 1, 1), {}),
    ],
)
def test_qlinear_conv(model, dtype, weight_type, shape, weights, attributes):
    model.add(
        "QLinearConv",
        model.input(model.stored(dtype, *shape)),
        *model.grid(dtype, 0.05),
        model.weights(weight_type, *weights),
        *model.grid(weight_type, 0.002, weights[:1], centred=True),
        *model.grid(dtype, 0.05),
        model.rng.integers(-9000, 9000, weights[0], np.int32),
        **attributes,
    )
    model.check()


@pytest.mark.parametrize(
    ("op", "shape", "weights"),
    [("ConvInteger", (1, 3, 6, 6), (4, 3, 3, 3)), ("MatMulInteger", (5, 9), (9, 8))],
)
def test_integer_sums_are_clamped(model, op, shape, weights):
    x, middle = model.input(model.stored(U8, *shape)), np.array(128, U8)
    model.add("Relu", model.add(op, x, model.stored(U8, *weights), middle, middle))
    model.check()


def test_conv_integer_pads_with_its_zero_point_after_a_pad_of_zeros(model):
    x = model.add("Pad", model.input(model.stored(U8, 1, 3, 6, 6)), ints(0, 0, 1, 1, 0, 0, 1, 1))
    zero_points = model.grid(U8, 1)[1], model.grid(U8, 1)[1]
    model.add("ConvInteger", x, model.stored(U8, 4, 3, 3, 3), *zero_points, pads=[1] * 4)
    model.check()


@pytest.mark.parametrize(("dtype", "weight_type"), TYPES)
@pytest.mark.parametrize(
    ("a", "b"), [((2, 9, 33), (33, 40)), ((2, 3, 5, 7), (3, 7, 4)), ((7,), (7, 3))]
)
def test_integer_matmuls(model, dtype, weight_type, a, b):
    per_column = b[1:] if len(b) == 2 else ()
    a, b = model.input(model.stored(dtype, *a)), model.weights(weight_type, *b)
    a_grid, b_grid = model.grid(dtype, 0.05), model.grid(weight_type, 0.002, per_column)
    model.add("MatMulInteger", a, b, a_grid[1], b_grid[1])
    model.check()
    model.add("QLinearMatMul", a, *a_grid, b, *b_grid, *model.grid(dtype, 0.05))
    model.check()
    model.add(
        "MatMulIntegerToFloat", a, b, a_grid[0], b_grid[0], a_grid[1], b_grid[1], domain=MICROSOFT
    )
    model.check(rtol=1e-6)


@pytest.mark.parametrize("gives_reals", [False, True])
@pytest.mark.parametrize(
    ("transposes", "addend"), [(0, (12,)), (1, (12,)), (0, (5, 12)), (1, None)]
)
def test_qgemm(model, gives_reals, transposes, addend):
    model.add(
        "QGemm",
        model.input(model.stored(U8, *((20, 5) if transposes else (5, 20)))),
        *model.grid(U8, 0.05),
        model.weights(S8, *((12, 20) if transposes else (20, 12))),
        *model.grid(S8, 0.002, (12,)),
        addend and model.rng.integers(-9000, 9000, addend, np.int32),
        *(() if gives_reals else model.grid(U8, 0.05)),
        alpha=0.5 if transposes else 1.0,
        transA=transposes,
        transB=transposes,
        domain=MICROSOFT,
    )
    model.check()


@pytest.mark.parametrize("dtype", [U8, S8])
@pytest.mark.parametrize(("op", "scale"), [("QLinearAdd", 0.08), ("QLinearMul", 0.2)])
@pytest.mark.parametrize("trial", range(4))
def test_qlinear_binary_on_every_pair(fixed, dtype, op, scale, trial):
    a, b = (fixed.input(x.astype(dtype)) for x in np.indices((256, 256)))
    grids = [fixed.grid(dtype, each) for each in (0.05, 0.05, scale)]
    fixed.add(op, a, *grids[0], b, *grids[1], *grids[2], domain=MICROSOFT)
    fixed.check()
    assert len(fixed.kernels()) == 1


@pytest.mark.parametrize("dtype", [U8, S8])
@pytest.mark.parametrize(
    ("op", "scale", "attributes"),
    [
        ("QLinearSigmoid", 0.01, {}),
        ("QLinearLeakyRelu", 0.05, {"alpha": 0.2}),
        ("QLinearGlobalAveragePool", 0.01, {}),
        ("QLinearGlobalAveragePool", 0.01, {"channels_last": 1}),
        ("QLinearAveragePool", 0.03, {"kernel_shape": [3, 3], "pads": [1] * 4}),
        ("QLinearAveragePool", 0.03, {"kernel_shape": [2, 2], "channels_last": 1}),
    ],
)
def test_qlinear_unary(model, dtype, op, scale, attributes):
    x = model.input(model.stored(dtype, 2, 9, 7, 6))
    model.add(
        op, x, *model.grid(dtype, 0.05), *model.grid(dtype, scale), domain=MICROSOFT, **attributes
    )
    model.check()


@pytest.mark.parametrize(("opset", "axis"), [(13, -1), (13, 1), (11, 1)])
def test_qlinear_softmax(fixed, opset, axis):
    x = fixed.input(fixed.stored(U8, 2, 5, 7))
    grids = *fixed.grid(U8, 0.02), np.float32(1 / 256), U8(0)
    fixed.add("QLinearSoftmax", x, *grids, opset=opset, axis=axis, domain=MICROSOFT)
    fixed.check(steps=1)


def test_qlinear_concat_and_where(model):
    def operand():
        return model.input(model.stored(U8, 3, 40)), *model.grid(U8, 0.05)

    condition = model.input(model.rng.random((3, 40)) < 0.5)
    grid = model.grid(U8, 0.06)
    picked = model.add("QLinearWhere", condition, *operand(), *operand(), *grid, domain=MICROSOFT)
    model.add("QLinearConcat", *grid, picked, *grid, *operand(), axis=-1, domain=MICROSOFT)
    model.check()


def real_weights(model, dtype, shape, axis, input_scale=None, centred=True):
    """Dequantized weights, with a scale for each index of `axis` if given, and their bias."""
    channels = () if axis is None else (shape[axis],)
    scales, zero_points = model.grid(dtype, 0.002, channels, centred)
    weights = model.add(
        "DequantizeLinear", model.stored(dtype, *shape), scales, zero_points, axis=axis
    )
    if input_scale is None:
        return (weights,)
    bias = model.rng.integers(-9000, 9000, shape[axis or 0], np.int32)
    return weights, model.add("DequantizeLinear", bias, np.asarray(scales * input_scale), axis=0)


@pytest.mark.parametrize(("dtype", "weight_type"), TYPES[:2])
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("shape", [None, (None, 8, None, None)])
def test_qdq_network_runs_in_integers(fixed, dtype, weight_type, axis, shape):
    def quantized(x, grid=None):
        grid = grid or fixed.grid(dtype, 0.05)
        return fixed.add("DequantizeLinear", fixed.add("QuantizeLinear", x, *grid), *grid), grid

    def weights(grid, *sizes):
        return real_weights(fixed, weight_type, sizes, axis, grid[0])

    x, grid = quantized(fixed.input(2 * floats(fixed.rng, 1, 8, 12, 12), shape))
    x, grid = quantized(fixed.add("Conv", x, *weights(grid, 16, 8, 3, 3), pads=[1] * 4))
    x, grid = quantized(fixed.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), grid)
    y, _ = quantized(fixed.add("Conv", x, *weights(grid, 16, 1, 3, 3), group=16, pads=[1] * 4))
    y, _ = quantized(fixed.add("Sigmoid", y))
    x, _ = quantized(fixed.add("Add", x, y))
    x, grid = quantized(fixed.add("GlobalAveragePool", x))
    x, grid = quantized(fixed.add("Flatten", x), grid)
    quantized(fixed.add("Gemm", x, *weights(grid, 10, 16), transB=1))
    fixed.check(optimize=True)
    kernels = fixed.kernels()
    assert kernels[:6] == ["quantize", "gemm", "max", "depthwise", "look", "add"]
    assert kernels[-2:] == ["gemm", "dequantize"]


@pytest.mark.parametrize("dtype", [U8, S8])
@pytest.mark.parametrize("bounds", [(0, None), (-0.5, 2), (3, 1)])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MatMul", "Add"])
def test_qdq_absorbs_a_clip(fixed, dtype, bounds, op):
    """ONNX Runtime works these in floats, so it may be a step away."""
    x = fixed.real_input(dtype, 1, 6, 5, 6)
    if op == "Add":
        others = [fixed.real_input(dtype, 6, 1, 1)]
    elif op == "MatMul":
        others = real_weights(fixed, U8, (6, 9), 1, centred=False)
    else:
        weights = real_weights(fixed, U8, (6, 6, 3, 3), int(op != "Conv"), centred=False)
        others = [*weights, floats(fixed.rng, 6)]
    limits = [None if bound is None else np.float32(bound) for bound in bounds]
    fixed.add(
        "QuantizeLinear",
        fixed.add("Clip", fixed.add(op, x, *others), *limits),
        *fixed.grid(dtype, 0.05),
    )
    fixed.check(steps=1)
    assert fixed.kernels() == ["add" if op == "Add" else "gemm"]


def test_qdq_bias_at_the_top_of_32_bits_does_not_wrap_round(fixed):
    """ONNX Runtime's quantizer writes these for dead channels, and its fused kernel overflows."""
    scale = np.float32(2**-15)
    x = fixed.add("DequantizeLinear", fixed.input(np.full((1, 1, 2, 2), 255, U8)), scale)
    weights = fixed.add("DequantizeLinear", np.full((1, 1, 1, 1), 127, S8), scale)
    bias = fixed.add("DequantizeLinear", np.int32([2**31 - 100]), scale * scale)
    fixed.add("QuantizeLinear", fixed.add("Conv", x, weights, bias), np.float32(0.1))
    fixed.check(expected=[np.full((1, 1, 2, 2), 20, U8)])


def test_qdq_moves_integers_and_not_floats(fixed):
    halves = fixed.add("Split", fixed.real_input(S8, 1, 4, 5, 6), outputs=2, axis=1, num_outputs=2)
    padded = fixed.add("Pad", halves[0], ints(0, 1, 0, 0, 0, 0, 0, 0))
    x = fixed.add("Concat", padded, fixed.real_input(U8, 1, 2, 5, 6), halves[1], axis=1)
    x = fixed.add("Pad", x, ints(0, 0, 1, 0, 0, 0, 0, 2), np.float32(0.77))
    x = fixed.add("Slice", fixed.add("Transpose", x, perm=[0, 2, 3, 1]), ints(1), ints(5), ints(2))
    x = fixed.add("Resize", x, None, np.float32([1, 2, 2, 1]), mode="nearest")
    fixed.add(
        "QuantizeLinear", fixed.add("Gather", x, ints(3, -1, 0), axis=1), *fixed.grid(U8, 0.06)
    )
    fixed.check()
    assert not {"quantize", "dequantize"} & set(fixed.kernels())


def test_a_chain_of_float_functions_becomes_one_table(fixed):
    x = fixed.real_input(S8, 4, 256)
    swish = fixed.add("Mul", x, fixed.add("HardSigmoid", x))
    fixed.add("QuantizeLinear", swish, *fixed.grid(U8, 0.03))
    fixed.check()
    assert fixed.kernels() == ["look"]


def test_scales_along_the_depth_stay_in_floats(fixed):
    fixed.add("MatMul", fixed.real_input(U8, 3, 6), *real_weights(fixed, S8, (6, 6), 0))
    fixed.check(rtol=1e-5, atol=1e-5)


def test_a_product_that_is_not_quantized_gives_floats(fixed):
    fixed.add(
        "Conv",
        fixed.real_input(U8, 1, 4, 5, 5),
        *real_weights(fixed, S8, (6, 4, 3, 3), 0, np.float32(0.03)),
    )
    fixed.check(rtol=1e-5, atol=1e-5)
    assert fixed.kernels() == ["gemm"]


@pytest.mark.parametrize("weight_type", [U8, S8])
@pytest.mark.parametrize("channels", [(), (40,)])
@pytest.mark.parametrize("shape", [None, (None, None, 33)])
def test_dynamic_matmul_is_one_step(fixed, weight_type, channels, shape):
    x = fixed.input(floats(fixed.rng, 2, 9, 33), shape)
    weights, bias = fixed.weights(weight_type, 33, 40), floats(fixed.rng, 40)
    weight_scale, weight_zero_point = fixed.grid(weight_type, 0.002, channels)
    fixed.add(
        "DynamicQuantizeMatMul", x, weights, weight_scale, weight_zero_point, bias, domain=MICROSOFT
    )
    fixed.check(atol=1e-6)
    assert fixed.kernels() == ["gemm"]

    stored, scale, zero_point = fixed.add("DynamicQuantizeLinear", x, outputs=3)
    sums = fixed.add("MatMulInteger", stored, weights, zero_point, weight_zero_point)
    reals = fixed.add("Mul", fixed.add("Cast", sums, to=1), fixed.add("Mul", scale, weight_scale))
    fixed.add("Add", bias, reals)
    fixed.check()
    assert fixed.kernels() == ["gemm"]


@pytest.mark.parametrize("shape", [(2, 4, 9), (2, 4, 9, 8)])
def test_dynamic_convolution_is_one_step(fixed, shape):
    space = len(shape) - 2
    x = fixed.input(floats(fixed.rng, *shape))
    stored, scale, zero_point = fixed.add("DynamicQuantizeLinear", x, outputs=3)
    weight_scale, weight_zero_point = fixed.grid(U8, 0.002)
    weights = fixed.stored(U8, 6, 4, *[3] * space)
    sums = fixed.add(
        "ConvInteger", stored, weights, zero_point, weight_zero_point, pads=[1, 1] * space
    )
    fixed.add("Mul", fixed.add("Cast", sums, to=1), fixed.add("Mul", scale, weight_scale))
    fixed.check()
    assert fixed.kernels() == ["gemm"]


@pytest.mark.parametrize(
    ("bits", "depth", "has_zero_points"), [(4, 64, False), (4, 80, True), (8, 40, True)]
)
def test_matmul_n_bits(fixed, bits, depth, has_zero_points):
    blocks = -(-depth // 32)
    fixed.add(
        "MatMulNBits",
        fixed.input(floats(fixed.rng, 2, 3, depth)),
        fixed.stored(U8, 5, blocks, 4 * bits),
        floats(fixed.rng, 5 * blocks) / 100,
        fixed.stored(U8, 5 * -(-blocks * bits // 8)) if has_zero_points else None,
        K=depth,
        N=5,
        bits=bits,
        block_size=32,
        domain=MICROSOFT,
    )
    fixed.check(rtol=1e-4, atol=1e-4)


def test_ports_show_their_scales_while_plain_operators_ignore_them():
    nodes = [
        node("DequantizeLinear", ["x", "coarse", "zero"], "real"),
        node("QuantizeLinear", ["real", "fine", "zero"], "y"),
        node("Add", ["x", "y"], "sum"),
    ]
    inputs = {"x": np.arange(0, 250, 25, U8)}
    constants = {"coarse": np.float32(0.5), "fine": np.float32(0.25), "zero": U8(100)}
    model = build(nodes, inputs, constants, outputs=["y", "sum"])
    check_model(model, inputs)
    with npu.load(model) as graph:
        ports = [(port.scale, port.zero_point) for port in (*graph.inputs, *graph.outputs)]
        assert ports == [(0.5, 100), (0.25, 100), (1, 0)]
        assert graph.run([np.full(10, 1.5, np.float32)], quantize=True)[0].tolist() == [1.5] * 10


def test_an_input_with_two_scales_shows_neither(fixed):
    x = fixed.input(fixed.stored(U8, 5))
    fixed.add("Sub", *(fixed.add("DequantizeLinear", x, *fixed.grid(U8, 0.1)) for _ in range(2)))
    fixed.check()
    with npu.load(fixed.build()) as graph:
        assert (graph.inputs[0].scale, graph.inputs[0].zero_point) == (1, 0)


@pytest.mark.parametrize("scale", [0, -0.5, np.inf, np.nan, 1e-42])
def test_absurd_scales_give_one_answer_everywhere(fixed, scale):
    grid = np.float32(scale), U8(3)
    x = fixed.add("QuantizeLinear", fixed.input(floats(fixed.rng, 3, 20)), *grid)
    x = fixed.add("QLinearMatMul", x, *grid, fixed.stored(U8, 20, 4), *grid, *grid)
    fixed.add("QLinearAdd", x, *grid, x, *grid, *grid, domain=MICROSOFT)
    fixed.check(expected=run(fixed.build(), fixed.inputs, context=contexts()["reference"]))


@pytest.mark.parametrize(
    ("op", "operands", "complaint"),
    [
        ("DequantizeLinear", [np.ones(3, np.float32)], r"must have the shape \[4\]"),
        ("DequantizeLinear", [np.float32(1), S8(0)], "its zero point is s8, not u8"),
        (
            "QLinearMatMul",
            [
                np.float32(1),
                U8(0),
                np.ones((4, 5), U8),
                np.ones(3, np.float32),
                U8(0),
                np.float32(1),
                U8(0),
            ],
            "5 output channels and 3 scales",
        ),
    ],
)
def test_parameters_that_do_not_fit_are_refused(fixed, op, operands, complaint):
    fixed.add(op, fixed.input(fixed.stored(U8, 2, 4)), *operands)
    with pytest.raises(npu.InvalidModelError, match=complaint):
        npu.load(fixed.build())


def test_a_division_in_another_precision_is_refused(rng):
    inputs, constants = {"x": floats(rng, 4)}, {"s": np.float32(0.1)}
    model = build([node("QuantizeLinear", ["x", "s"], precision=10)], inputs, constants, opset=23)
    with pytest.raises(npu.UnsupportedError, match="it divides in f16"):
        npu.load(model)
