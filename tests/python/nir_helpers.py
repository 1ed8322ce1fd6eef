"""What the tests of NIR share: small graphs, a plain simulator, and h5py's view of a file."""

import itertools
from pathlib import Path

import h5py
import numpy as np
from helpers import SHARED

import npu
from npu import nir

FILES = None if SHARED is None else SHARED / "nir"
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SAMPLE = EXAMPLES / "nir_sample.nir"
RESETS = ("value", "subtract", "snntorch", "snntorch_immediate")
DT = 1e-4


def chain(shape, **nodes):
    """The nodes in a row. The Output's shape is left empty, as exporters often leave it."""
    nodes = {"input": nir.Input(shape), **nodes, "output": nir.Output([])}
    return nir.Graph(nodes, itertools.pairwise(nodes))


def lif(**changes):
    return nir.LIF(**{"tau": 4 * DT, "r": 4.0, "v_leak": 0.0, "v_threshold": 1.0} | changes)


def run(graph, x, **options):
    [y] = npu.load(graph, **options).run([x])
    return y


def spikes(seed, *shape, rate=0.3):
    return (np.random.default_rng(seed).random(shape) < rate).astype(np.float32)


def eighths(rng, *shape):
    """Numbers whose sums are exact in any order, so that a last bit cannot move a spike."""
    return (rng.integers(-6, 9, shape) / 8).astype(np.float32)


def contents(path):
    """Every group and dataset, with its dtype, shape and bits."""
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Group):
            found[name] = "group"
        else:
            value = np.asarray(item[()], item.dtype)
            bits = value.tolist() if item.dtype.hasobject else value.tobytes()
            found[name] = (item.dtype, item.shape, bits)

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def damaged_copies(original, count, seed):
    rng = np.random.default_rng(seed)
    # Most of a small file is unused zeros, where damage would test nothing.
    used = np.flatnonzero(np.frombuffer(original, np.uint8))
    for _ in range(count):
        copy = bytearray(original)
        for place in rng.choice(used, rng.choice([1, 2, 8])):
            copy[min(place + rng.integers(4), len(copy) - 1)] = rng.integers(256)
        yield bytes(copy[: rng.integers(len(copy))] if rng.random() < 0.05 else copy)


def survive(file):
    """Reads and runs a file as far as it goes. Returns "ran", or the class of the refusal."""
    try:
        graph = npu.load(nir.read(file))
        graph.run([np.ones((2, 1, *port.shape[2:]), np.float32) for port in graph.inputs])
    except (npu.InvalidModelError, npu.UnsupportedError, npu.LimitError) as error:
        return type(error)
    except npu.InvalidArgumentError as error:
        # A damaged time constant may be too short for the default step.
        if 'give the option "dt"' not in str(error):
            raise
        return type(error)
    return "ran"


def windows(x, kernel, stride, padding, dilation):
    """[..., rows, columns] as [..., output rows, output columns, kernel rows, kernel columns]."""
    spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True)]
    if isinstance(padding, str):
        margins = [((n - 1) // 2, n // 2) if padding == "same" else (0, 0) for n in spans]
    else:
        margins = [(p, p) for p in padding]
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + margins)
    view = np.lib.stride_tricks.sliding_window_view(x, spans, (-2, -1))
    return view[..., :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def _convolve(node, x):
    is_line = node.type == "Conv1d"

    def pair(value, first):
        if isinstance(value, str):
            return value
        return (first, int(value)) if is_line else np.broadcast_to(value, 2)

    weight = node.weight[:, :, None] if is_line else node.weight
    view = windows(
        x[:, :, None] if is_line else x,
        weight.shape[2:],
        pair(node.stride, 1),
        pair(node.padding, 0),
        pair(node.dilation, 1),
    )
    groups = int(node.groups)
    parts = zip(np.split(view, groups, 1), np.split(weight, groups), strict=True)
    y = np.concatenate([np.einsum("bcyxij,ocij->boyx", *part) for part in parts], 1)
    y = y + node.bias[:, None, None]
    return y[:, :, 0] if is_line else y


def _neuron(node, x, state, reset):
    def field(name, default=None):
        return np.asarray(node.fields.get(name, default), np.float32)

    before = state.get("v", np.zeros_like(x))
    if node.type.startswith("Cuba"):
        i = state.get("i", 0)
        x = state["i"] = i + (DT / node.tau_syn.astype(float)).astype(np.float32) * (
            field("w_in", 1) * x - i
        )
    if node.type in ("I", "IF"):
        v = before + field("r") * x
    else:
        rate = (DT / node.fields.get("tau", node.fields.get("tau_mem")).astype(float)).astype(
            np.float32
        )
        v = before + rate * (field("v_leak") - before + field("r") * x)
    if not node.type.endswith("F"):
        state["v"] = v
        return v
    threshold = field("v_threshold")
    owed = np.float32(before > threshold) if reset.startswith("snntorch") else np.float32(0)
    v = v - owed * threshold
    fired = np.float32(v > threshold)
    if reset == "value":
        v = np.where(fired, field("v_reset", 0), v)
    elif reset != "snntorch":
        v = v - (fired - owed) * threshold
    state["v"] = v
    return fired


def _step(node, x, state, reset):
    match node.type:
        case "Input" | "Output":
            return x
        case "Linear" | "Affine":
            return (node.weight @ x[..., None])[..., 0] + node.fields.get("bias", 0)
        case "Conv1d" | "Conv2d":
            return _convolve(node, x)
        case "SumPool2d" | "AvgPool2d":
            sizes = (np.broadcast_to(n, 2) for n in (node.kernel_size, node.stride, node.padding))
            view = windows(x, *sizes, (1, 1))
            return view.sum((-2, -1)) if node.type == "SumPool2d" else view.mean((-2, -1))
        case "Flatten":
            first, last = (int(n) % (x.ndim - 1) + 1 for n in (node.start_dim, node.end_dim))
            return x.reshape(*x.shape[:first], -1, *x.shape[last + 1 :])
        case "Scale":
            return x * np.float32(node.scale)
        case "Threshold":
            return x > np.float32(node.threshold)
        case "Delay":
            state.setdefault("past", []).insert(0, x)
            lags = np.rint(node.delay / DT)
            return sum(past * (lags == lag) for lag, past in enumerate(state["past"]))
    return _neuron(node, x, state, reset)


def simulate(graph, x, reset="value", delayed=None):
    """Each node's output and voltage, by the definition, for a flat graph whose nodes are in order.

    `delayed` has the edges that carry the step before, each with its shape.
    """
    states = {name: {} for name in graph.nodes}
    record = {}
    delayed = delayed or {}
    now = {edge[0]: np.zeros((x.shape[1], *shape), np.float32) for edge, shape in delayed.items()}
    for frame in x:
        before, now = now, {}
        for name, node in graph.nodes.items():
            terms = [
                before[source] if (source, target) in delayed else now[source]
                for source, target in graph.edges
                if target == name
            ]
            total = sum(terms) if terms else frame
            now[name] = np.float32(_step(node, total, states[name], reset))
            record.setdefault(name, []).append(now[name])
            if "v" in states[name]:
                record.setdefault(f"{name}:v", []).append(states[name]["v"])
    return {name: np.array(steps, np.float32) for name, steps in record.items()}
