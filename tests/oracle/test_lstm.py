"""UNIDIRECTIONAL_SEQUENCE_LSTM in each of its forms, with state carried from run to run."""

import numpy as np
import pytest

import npu

from .generate import EDGE_SIZES, between, pick, values, zero_point
from .harness import check
from .writer import Model, Out, Quant

FEATURES = ["plain", "coupled", "peephole", "projection", "coupled peephole projection clips"]


def lstm(rng, form, features, depth=None, **options):
    """A model and three runs for it. `form` is float, hybrid or int8."""
    model, is_integer = Model(), form == "int8"
    batch, times, cells = between(rng, 1, 5), between(rng, 1, 6), pick(rng, EDGE_SIZES)
    depth = depth or pick(rng, EDGE_SIZES)
    # TensorFlow's int8 peepholes take the number of outputs for the number of cells.
    may_differ = "projection" in features and not (is_integer and "peephole" in features)
    outputs = pick(rng, EDGE_SIZES) if may_differ else cells
    time_major = pick(rng, [False, True])
    dtype = np.int8 if is_integer else np.float32

    def weights(*sizes, stored=np.int8):
        reach = 1.5 / np.sqrt(sizes[-1])
        if form == "float":
            return model.constant(rng.uniform(-reach, reach, sizes).astype(np.float32))
        scale = reach * rng.uniform(0.5, 1) / np.iinfo(stored).max
        return model.constant(
            np.maximum(values(rng, stored, sizes), -np.iinfo(stored).max), Quant(scale)
        )

    def vector(size):
        numbers = rng.integers(-5000, 5000, size, np.int32)
        return model.constant(numbers if is_integer else np.float32(numbers / 5000))

    def gates(make, present=True, count=4):
        first = 1 if "coupled" in features else 0
        return [make() if present and gate >= first else None for gate in range(count)]

    def quant(scale):
        return (
            Quant(scale * rng.uniform(1, 2), zero_point(rng, np.int8) // 4) if is_integer else None
        )

    sizes = [times, batch, depth] if time_major else [batch, times, depth]
    runs = [[values(rng, dtype, sizes)] for _ in range(3)]
    state_quant = quant(1 / 128)
    cell_quant = Quant(2.0 ** between(rng, -15, -9)) if is_integer else None
    peephole_type = np.int16 if is_integer else np.int8
    inputs = [
        model.input(runs[0][0], quant(1 / 64)),
        *gates(lambda: weights(cells, depth)),
        *gates(lambda: weights(cells, outputs)),
        *gates(lambda: weights(cells, stored=peephole_type), "peephole" in features, 3),
        *gates(lambda: vector(cells)),
        *([weights(outputs, cells), vector(outputs)] if "projection" in features else [None] * 2),
        model.tensor(dtype, state_quant, [batch, outputs], "h", variable=True),
        model.tensor(
            np.int16 if is_integer else dtype, cell_quant, [batch, cells], "c", variable=True
        ),
        *gates(lambda: vector(cells), "norm" in features),
    ]
    hidden = quant(1 / 128) if "projection" in features else state_quant
    inner = [model.tensor(np.int8, hidden, [0]) for _ in range(5 if is_integer else 0)]
    clips = {"cell_clip": 0.8, "proj_clip": 0.4} if "clips" in features else {}
    y = model.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        Out(dtype, state_quant),
        intermediates=inner,
        time_major=time_major,
        **{"fused_activation_function": "TANH"} | clips | options,
    )
    model.outputs = [y, *inputs[18:20]]
    return model, runs


@pytest.mark.parametrize("features", [*FEATURES, "clips", "norm", "norm coupled peephole"])
def test_float(rng, features):
    for _ in range(4):
        model, runs = lstm(rng, "float", features)
        # Normalizing a few nearly equal sums magnifies their rounding.
        check(model, runs=runs, tolerance=1e-4 if "norm" in features else 1e-5)


# For NONE, TensorFlow reads memory that it has not written.
@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
def test_other_activations(rng, activation):
    model, runs = lstm(rng, "float", "peephole", fused_activation_function=activation)
    check(model, runs=runs)


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("features", [*FEATURES, "norm"])
def test_hybrid(rng, features, asymmetric):
    model, runs = lstm(rng, "hybrid", features, asymmetric_quantize_inputs=asymmetric)
    check(model, runs=runs)


@pytest.mark.parametrize("features", [*FEATURES, "clips"])
def test_int8(rng, features):
    for _ in range(6):
        model, runs = lstm(rng, "int8", features)
        check(model, runs=runs)


def test_int8_with_sums_past_what_a_float_holds(rng):
    model, runs = lstm(rng, "int8", "plain", depth=1500)
    check(model, runs=runs)


def test_each_job_has_its_own_state_until_it_is_reset(rng):
    model, runs = lstm(rng, "int8", "plain")
    graph = npu.load(model.serialize())
    job = graph.job()
    first = job.run(runs[0])[2]
    assert not np.array_equal(job.run(runs[0])[2], first)
    np.testing.assert_array_equal(graph.run(runs[0])[2], first)
    job.reset()
    np.testing.assert_array_equal(job.run(runs[0])[2], first)


@pytest.mark.parametrize(
    ("form", "position", "replacement", "message"),
    [
        ("float", 2, None, "^invalid model.*input 2 is missing"),
        ("float", 1, None, "^invalid model.*input 5 does not go with"),
        ("float", 3, np.ones([99, 99], np.float32), "^invalid model.*input 3 must have the shape"),
        ("float", 13, np.ones([99], np.float32), "^invalid model.*input 13 must have the shape"),
        ("float", 18, np.ones([1, 1], np.float32), "^invalid model.*input 18 is not a variable"),
        ("hybrid", 8, np.ones([1, 1], np.float32), "^(unsupported|invalid model).*LSTM"),
    ],
)
def test_bad_operand_is_refused(rng, form, position, replacement, message):
    model, _ = lstm(rng, form, "plain")
    index = -1 if replacement is None else model.constant(replacement).index
    model.operators[0].inputs[position] = index
    with pytest.raises(npu.Error, match=message):
        npu.load(model.serialize())


def test_state_of_the_wrong_size_is_refused(rng):
    model, _ = lstm(rng, "float", "plain")
    model.outputs[2].table.shape[0] += 1
    with pytest.raises(npu.Error, match=r"^invalid model.*needs a state of shape"):
        npu.load(model.serialize())


def test_int8_layer_normalization_is_refused(rng):
    model, _ = lstm(rng, "int8", "norm")
    with pytest.raises(npu.Error, match=r"^unsupported.*layer normalization"):
        npu.load(model.serialize())
