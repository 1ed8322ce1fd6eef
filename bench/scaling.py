"""How the time to load grows with the count of nodes. `python -m bench.scaling` runs it alone."""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from tests.oracle import writer

import npu
from npu import nir

from .measure import print_table

_COUNTS = (1_000, 10_000)
_SHAPE = (1, 4, 4, 4)
_AXES = (0, 2, 3, 1)
_SCALE = 1 / 64
_ROUNDS = 3

Load = Callable[[], npu.Graph]


class Maker(Protocol):
    """Writes a graph in one format."""

    def input(self) -> Any: ...
    def tanh(self, x: Any) -> Any: ...
    def add(self, x: Any, y: Any) -> Any: ...
    def transpose(self, x: Any) -> Any: ...
    def requantize(self, x: Any) -> Any: ...
    def finish(self, outputs: Sequence[Any]) -> Load: ...


class Tflite:
    def __init__(self) -> None:
        self.model = writer.Model()
        self.axes = self.model.constant(list(_AXES))

    def input(self) -> Any:
        return self.model.input(np.zeros(_SHAPE, np.float32))

    def tanh(self, x: Any) -> Any:
        return self.model.op("TANH", [x])

    def add(self, x: Any, y: Any) -> Any:
        return self.model.op("ADD", [x, y])

    def transpose(self, x: Any) -> Any:
        return self.model.op("TRANSPOSE", [x, self.axes])

    def requantize(self, x: Any) -> Any:
        levels = self.model.op("QUANTIZE", [x], writer.Out(np.int8, writer.Quant(_SCALE)))
        return self.model.op("DEQUANTIZE", [levels], writer.Out(np.float32))

    def finish(self, outputs: Sequence[Any]) -> Load:
        self.model.outputs = outputs
        file = self.model.serialize()
        return lambda: npu.load(file)


class Onnx:
    def __init__(self) -> None:
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []

    def _node(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def input(self) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, _SHAPE))
        return name

    def tanh(self, x: str) -> str:
        return self._node("Tanh", x)

    def add(self, x: str, y: str) -> str:
        return self._node("Add", x, y)

    def transpose(self, x: str) -> str:
        return self._node("Transpose", x, perm=_AXES)

    def requantize(self, x: str) -> str:
        return self._node("DequantizeLinear", self._node("QuantizeLinear", x, "scale"), "scale")

    def finish(self, outputs: Sequence[str]) -> Load:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        scale = numpy_helper.from_array(np.array(_SCALE, np.float32), "scale")
        graph = helper.make_graph(self.nodes, "scaling", self.inputs, results, [scale])
        file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
        contents = file.SerializeToString()
        return lambda: npu.load(contents)


class Built:
    def __init__(self) -> None:
        self.builder = npu.Builder()

    def input(self) -> Any:
        return self.builder.input("f32", _SHAPE)

    def tanh(self, x: Any) -> Any:
        return self.builder.tanh(x)

    def add(self, x: Any, y: Any) -> Any:
        return self.builder.add(x, y)

    def transpose(self, x: Any) -> Any:
        return self.builder.transpose(x, _AXES)

    def requantize(self, x: Any) -> Any:
        return self.builder.dequantize(self.builder.quantize(x, type="s8", scale=_SCALE))

    def finish(self, outputs: Sequence[Any]) -> Load:
        return lambda: self.builder.build(outputs)


def chain(make: Maker, nodes: int) -> list[Any]:
    x = make.input()
    for _ in range(nodes // 2):
        x = make.add(x, make.tanh(x))
    return [x]


def fan(make: Maker, nodes: int) -> list[Any]:
    """Half of the values are alive at once."""
    total = x = make.input()
    for branch in [make.tanh(x) for _ in range(nodes // 2)]:
        total = make.add(total, branch)
    return [total]


def ports(make: Maker, nodes: int) -> list[Any]:
    return [make.tanh(make.input()) for _ in range(nodes)]


def transposes(make: Maker, nodes: int) -> list[Any]:
    x = make.input()
    for _ in range(nodes // 4):
        x = make.transpose(make.add(x, make.tanh(make.transpose(x))))
    return [x]


def quantized_pairs(make: Maker, nodes: int) -> list[Any]:
    x = make.requantize(make.input())
    for _ in range(nodes // 6):
        x = make.requantize(make.add(x, make.requantize(make.transpose(x))))
    return [x]


def _neurons(count: int) -> dict[str, Any]:
    cells = np.ones(4, np.float32)
    return {f"n{number}": nir.IF(r=cells, v_threshold=cells) for number in range(count)}


def spiking_chain(nodes: int) -> nir.Graph:
    row = {"input": nir.Input([4]), **_neurons(nodes), "output": nir.Output([4])}
    return nir.Graph(row, itertools.pairwise(row))


def spiking_fan(nodes: int) -> nir.Graph:
    branches = _neurons(nodes)
    edges = [edge for name in branches for edge in (("input", name), (name, "output"))]
    return nir.Graph({"input": nir.Input([4]), **branches, "output": nir.Output([4])}, edges)


def spiking_ring(nodes: int) -> nir.Graph:
    row = {"input": nir.Input([4]), **_neurons(nodes), "output": nir.Output([4])}
    return nir.Graph(row, [*itertools.pairwise(row), (f"n{nodes - 1}", "n0")])


def _seconds(load: Load) -> float:
    """The least CPU time of a few loads."""
    times = []
    for _ in range(_ROUNDS):
        start = time.process_time()
        graph = load()
        times.append(time.process_time() - start)
        graph.close()
    return min(times)


def _row(name: str, loads: Sequence[Load]) -> list[str]:
    few, many = map(_seconds, loads)
    return [name, f"{few * 1e3:.1f}", f"{many * 1e3:.1f}", f"{many / few:.1f}"]


def _made(make: Maker, pattern: Callable[[Maker, int], list[Any]], nodes: int) -> Load:
    return make.finish(pattern(make, nodes))


def _saved(network: nir.Graph, path: Path) -> Load:
    nir.write(path, network)
    return lambda: npu.load(path)


def _rows(wanted: str) -> Iterator[list[str]]:
    makers: dict[str, Callable[[], Maker]] = {"tflite": Tflite, "onnx": Onnx, "builder": Built}
    patterns = (chain, fan, ports, transposes, quantized_pairs)
    for (kind, maker), pattern in itertools.product(makers.items(), patterns):
        if wanted in (name := f"scaling {kind} {pattern.__name__}"):
            yield _row(name, [_made(maker(), pattern, nodes) for nodes in _COUNTS])
    with tempfile.TemporaryDirectory() as folder:
        for network in (spiking_chain, spiking_fan, spiking_ring):
            if wanted in (name := f"scaling nir {network.__name__}"):
                loads = [_saved(network(nodes), Path(folder, f"{nodes}.nir")) for nodes in _COUNTS]
                yield _row(name, loads)


def report(wanted: str) -> None:
    """Prints the cases that have `wanted` in their names. A ratio of 10 is linear."""
    rows = _rows(wanted)
    if first := next(rows, None):
        header = ["Case", *(f"{nodes:,} nodes" for nodes in _COUNTS), "Ratio"]
        print_table("CPU time of a load, in ms", header, itertools.chain([first], rows))


if __name__ == "__main__":
    report(sys.argv[1] if sys.argv[1:] else "")
