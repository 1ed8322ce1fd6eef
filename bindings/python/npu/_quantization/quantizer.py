"""ONNX Runtime's quantizer, set up to be run many times on one calibration."""

import collections
import contextlib
import dataclasses
import io
import itertools
import logging
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import import_extra
from .._graph import load
from .._types import Array
from ..errors import Error, UnsupportedError
from .calibration import FilterRounder, Histogram
from .equalization import channel_peaks, equalize, find_groups, rename

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# A scale for each channel needs this one.
_LEAST_OPSET = 13
_MOST_REFINING_SAMPLES = 64


@dataclasses.dataclass(frozen=True)
class Layer:
    """A node. `work` is its multiply-accumulates by weights, on the first sample."""

    name: str
    op: str
    work: int


@contextlib.contextmanager
def _calling_onnxruntime() -> Iterator[None]:
    """It warns through the root logger and prints, and its errors are of any class."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    # Without a handler there, its first warning would set the caller's logging up.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    except (Error, OSError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UnsupportedError(f"unsupported: ONNX Runtime cannot quantize it: {cause}") from error
    finally:
        logging.root.removeHandler(silence)
        logging.disable(before)


def _rectified_terms(graph: Any, among: Collection[str]) -> dict[str, str]:
    """Maps each tensor whose only use is in Relu(it + other) to the other.

    Any value below minus the other gives zero, so such values need no room in its range.
    """
    readers = collections.defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node.op_type)
    for each in graph.output:
        readers[each.name].append("")
    return {
        term: other
        for node in graph.node
        if node.op_type == "Add" and readers[node.output[0]] == ["Relu"]
        for term, other in itertools.permutations(node.input)
        if readers[term] == ["Add"] and other in among
    }


class _Feeds:
    """What the quantizer reads its samples from."""

    def __init__(self, samples: Iterable[Mapping[str, Array]]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Mapping[str, Array] | None:
        return next(self._samples, None)


class Quantizer:
    def __init__(
        self, model: Path, folder: Path, samples: Callable[[], Iterable[Mapping[str, Array]]]
    ) -> None:
        """Calibrates on the samples. Its files go in `folder`."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        self._onnx = import_extra("onnx", "quantize")
        import_extra("onnxruntime", "quantize").disable_telemetry_events()
        self._tools = import_extra("onnxruntime.quantization", "quantize")
        self._folder = folder
        self._rounders: dict[str, FilterRounder] = {}
        self._rounded: dict[tuple[str, bytes], Array] = {}
        with _calling_onnxruntime():
            self._original = self._onnx.load(model)
            self._prepare()
            self.layers = self._measure_layers(next(iter(samples())))
            self._equalize(itertools.islice(samples(), _MOST_REFINING_SAMPLES))
            self._write(set(self.layers), _Feeds(samples()))
            self._refine(itertools.islice(samples(), _MOST_REFINING_SAMPLES))

    def _prepare(self) -> None:
        """Folds constants and batch normalization, and gives each node a name of its own."""
        model, path = self._original, self._folder / "prepared.onnx"
        operators = {node.op_type for node in model.graph.node}
        if operators & {
            "QuantizeLinear",
            "DequantizeLinear",
            "DynamicQuantizeLinear",
            "MatMulNBits",
        }:
            raise UnsupportedError("unsupported: the model is quantized already")
        if any(
            each.domain in ("", "ai.onnx") and each.version < _LEAST_OPSET
            for each in model.opset_import
        ):
            model = self._onnx.version_converter.convert_version(model, _LEAST_OPSET)
            # Older files list their weights among the inputs, which keeps them from being folded.
            model.ir_version = max(model.ir_version, 7)
        weights = {each.name for each in model.graph.initializer}
        inputs = [each for each in model.graph.input if each.name not in weights]
        del model.graph.input[:]
        model.graph.input.extend(inputs)
        self._onnx.save(model, self._folder / "float.onnx")
        self._tools.quant_pre_process(self._folder / "float.onnx", path, skip_symbolic_shape=True)

        model = self._onnx.load(path)
        names: set[str] = set()
        for node in model.graph.node:
            while not node.name or node.name in names:
                node.name = f"{node.name or node.op_type}_{len(names)}"
            names.add(node.name)
        self._onnx.save(model, path)

    def _measure_layers(self, sample: Mapping[str, Array]) -> list[Layer]:
        """The sizes come from a run, since a file may leave them open."""
        path = self._folder / "prepared.onnx"
        graph = self._onnx.load(path).graph
        sizes = {e.name: math.prod(e.dims) for e in graph.initializer if e.data_type == 1}
        weighted = [e for e in graph.node if e.op_type in _WEIGHTED and e.input[1] in sizes]
        if not weighted:
            raise UnsupportedError("unsupported: the model has no layer with float32 weights")
        with load(path, outputs=[node.output[0] for node in weighted]) as opened:
            results = opened.run(sample)
        work = {}
        for node, result in zip(weighted, results, strict=True):
            positions = list(result.shape or [1])
            del positions[1 if "Conv" in node.op_type else -1]
            work[node.name] = sizes[node.input[1]] * max(math.prod(positions), 1)
        return [Layer(node.name, node.op_type, work.get(node.name, 0)) for node in graph.node]

    def _equalize(self, samples: Iterable[Mapping[str, Array]]) -> None:
        path = self._folder / "prepared.onnx"
        model, arrays = self._onnx.load(path), self._onnx.numpy_helper
        groups = find_groups(model.graph)
        names = sorted({name for group in groups for name in group.ranged})
        if not names:
            return
        with load(path, outputs=names) as opened:
            found = [list(map(channel_peaks, opened.run(sample))) for sample in samples]
        peaks = {
            name: np.max(own, axis=0) if all(map(len, own)) else np.zeros(0)
            for name, *own in zip(names, *found, strict=True)
        }
        weights = {each.name: arrays.to_array(each) for each in model.graph.initializer}
        changed = {
            name for each in groups if equalize(each, peaks, weights) for name in each.tensors
        }
        if not changed:
            return
        for each in model.graph.initializer:
            each.CopyFrom(arrays.from_array(weights[each.name], each.name))
        rename(model.graph, changed)
        self._onnx.save(model, path)

    def _refine(self, samples: Iterable[Mapping[str, Array]]) -> None:
        """Sees what the inner tensors hold, to tighten their ranges and to round the weights by."""
        graph = self._onnx.load(self._folder / "prepared.onnx").graph
        ranges = self._tools.calibrate.load_tensors_data(self._folder / "ranges.json")
        constants = {each.name: each for each in graph.initializer}
        histograms, readers = {}, []
        # After the last weights the rare values are the answers, so those ranges stay whole.
        before_weights: set[str] = set()
        for node, layer in zip(reversed(graph.node), reversed(self.layers), strict=True):
            for name in before_weights.intersection(node.output):
                low, high = (
                    map(float, np.ravel(ranges[name].range_value)) if name in ranges else (0, 0)
                )
                if low < high < math.inf and low > -math.inf:
                    histograms[name] = Histogram(low, high)
            if layer.work or before_weights.intersection(node.output):
                before_weights.update(node.input)
            if layer.work and node.op_type == "Conv" and node.input[0] not in constants:
                given = {
                    each.name: self._onnx.helper.get_attribute_value(each)
                    for each in node.attribute
                }
                weights = self._onnx.numpy_helper.to_array(constants[node.input[1]])
                rounder = FilterRounder(weights, given.get("group", 1), given.get("dilations", []))
                readers.append((node.input[0], self._rounders.setdefault(node.input[1], rounder)))
        watchers: list[tuple[str, Histogram | FilterRounder]] = [*histograms.items(), *readers]
        partners = _rectified_terms(graph, histograms)
        names = sorted({name for name, _ in watchers})
        if not names:
            return
        random = np.random.default_rng(0)
        with load(self._folder / "prepared.onnx", outputs=names) as opened:
            for sample in samples:
                tensors = dict(zip(names, opened.run(sample), strict=True))
                for name, watcher in watchers:
                    tensor = tensors[name]
                    if name in partners and isinstance(watcher, Histogram):
                        tensor = np.maximum(tensor, -np.maximum(tensors[partners[name]], 0))
                    watcher.add(tensor, random)
        for name, histogram in histograms.items():
            (lower, upper), found = map(np.float32, histogram.best_shares()), ranges[name]
            found.lowest, found.highest = found.lowest * lower, found.highest * upper
        self._tools.calibrate.save_tensors_data(ranges, self._folder / "ranges.json")

    def _write(self, layers: Collection[Layer], samples: _Feeds | None = None) -> Any:
        # With nothing in 8 bits between the products, rounding their results would gain no speed.
        float_results = ["MatMul", "Gemm"] if all(each.work for each in layers) else []
        self._tools.quantize_static(
            self._folder / "prepared.onnx",
            self._folder / "quantized.onnx",
            samples,
            per_channel=True,
            activation_type=self._tools.QuantType.QUInt8,
            weight_type=self._tools.QuantType.QInt8,
            nodes_to_exclude=[each.name for each in self.layers if each not in layers],
            extra_options={"OpTypesToExcludeOutputQuantization": float_results},
            calibration_cache_path=self._folder / "ranges.json",
        )
        return self._onnx.load(self._folder / "quantized.onnx")

    def _round_again(self, model: Any) -> None:
        arrays = self._onnx.numpy_helper
        constants = {each.name: each for each in model.graph.initializer}
        for name, rounder in self._rounders.items():
            if stored := constants.get(f"{name}_quantized"):
                scales = arrays.to_array(constants[f"{name}_scale"])
                key = name, scales.tobytes()
                if key not in self._rounded:
                    self._rounded[key] = rounder.round(scales)
                stored.CopyFrom(arrays.from_array(self._rounded[key], stored.name))

    def quantize(self, layers: Iterable[Layer]) -> bytes:
        """The model, with these in 8 bits and the rest in float."""
        with _calling_onnxruntime():
            model = self._write(set(layers))
        self._round_again(model)
        del model.metadata_props[:]
        model.metadata_props.extend(self._original.metadata_props)
        for field in ("producer_name", "producer_version", "domain", "model_version", "doc_string"):
            setattr(model, field, getattr(self._original, field))
        # The optimizer lists every domain that it knows.
        used = {node.domain for node in model.graph.node}
        used |= {each.domain for each in self._original.opset_import}
        imports = [each for each in model.opset_import if each.domain in used]
        del model.opset_import[:]
        model.opset_import.extend(imports)
        return bytes(model.SerializeToString())
