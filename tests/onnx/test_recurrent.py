"""LSTM, GRU and RNN, with packed weights and with weights that a run gives."""

import numpy as np
import pytest

import npu

from .harness import Const, Open, check_op, floats, run_op

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
FORMS = [("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("RNN", {})]


def layer(rng, op, cells, directions=1, batch=3):
    """Every operand, in order."""
    rows = GATES[op] * cells
    operands = [
        floats(rng, 6, batch, 10),
        floats(rng, directions, rows, 10) / 3,
        floats(rng, directions, rows, cells) / cells**0.5,
        floats(rng, directions, 2 * rows),
        np.int32([6, 0, 4, 1, 5][:batch]),
        floats(rng, directions, batch, cells),
    ]
    if op == "LSTM":
        operands += [floats(rng, directions, batch, cells), floats(rng, directions, 3 * cells)]
    return [np.float32(x) if x.dtype == np.float64 else x for x in operands]


def check_layer(op, operands, cells, stored=True, **options):
    operands = [Const(x) if stored and n in (1, 2) else x for n, x in enumerate(operands)]
    return check_op(op, *operands, hidden_size=cells, outputs=2 + (op == "LSTM"), **options)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op, attributes", FORMS)
def test_every_operand(rng, op, attributes, direction, stored):
    for cells, batch in [(1, 1), (19, 5), (64, 3)]:
        operands = layer(rng, op, cells, 1 + (direction == "bidirectional"), batch)
        check_layer(op, operands, cells, stored, direction=direction, **attributes)


@pytest.mark.parametrize("op, attributes", FORMS)
def test_only_weights_and_a_sequence_of_unknown_rank(rng, op, attributes):
    x, *weights = layer(rng, op, 32)[:3]
    check_layer(op, [Open(x, ranked=False), *weights], 32, **attributes)


@pytest.mark.parametrize("op, attributes", [*FORMS, ("LSTM", {"input_forget": 1})])
def test_clip(rng, op, attributes):
    check_layer(op, layer(rng, op, 9)[:7], 9, clip=0.7, **attributes)


@pytest.mark.parametrize(
    "activations, alphas, betas",
    [
        (["HardSigmoid", "Softsign", "Relu"], [0.3], [0.4]),
        (["Sigmoid", "ScaledTanh", "Affine"], [0.9, 0.5], [1.1, 0.1]),
        (["Sigmoid", "LeakyRelu", "Elu"], [0.2, 0.7], None),
        (["Sigmoid", "Softplus", "ThresholdedRelu"], [0.1], None),
    ],
)
def test_activations(rng, activations, alphas, betas):
    how = {"activations": activations, "activation_alpha": alphas, "activation_beta": betas}
    check_layer("LSTM", layer(rng, "LSTM", 9)[:7], 9, atol=1e-4, **how)


@pytest.mark.parametrize("op", GATES)
def test_batch_first(rng, op):
    operands = layer(rng, op, 9, directions=2)
    y, *last = check_layer(op, operands, 9, direction="bidirectional")
    swapped = [x.swapaxes(0, 1) if n in (0, 5, 6) else x for n, x in enumerate(operands)]
    expected = [np.moveaxis(y, 2, 0), *(state.swapaxes(0, 1) for state in last)]
    check_layer(op, swapped, 9, direction="bidirectional", layout=1, expected=expected)


def test_bad_layers(rng):
    x, w, r, b = layer(rng, "GRU", 4)[:4]
    with pytest.raises(npu.InvalidInputError, match="length of sample 1 is 7, not between 0 and 6"):
        run_op("GRU", x, w, r, b, np.int32([1, 7, 1]))
    with pytest.raises(npu.InvalidInputError, match=r"its input must have the shape \[\?,\?,10\]"):
        run_op("GRU", Open(x[..., :9]), Const(w), Const(r))
    with pytest.raises(npu.InvalidModelError, match=r"weights must have the shape \[1,16,4\]"):
        run_op("LSTM", Open(x, ranked=False), Const(w), Const(r))
    with pytest.raises(npu.InvalidModelError, match="hidden_size is 5"):
        run_op("GRU", x, w, r, hidden_size=5)
    with pytest.raises(npu.InvalidModelError, match="needs 2 activations, got 1"):
        run_op("GRU", x, w, r, activations=["Tanh"])
