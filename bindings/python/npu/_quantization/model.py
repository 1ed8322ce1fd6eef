"""npu.quantize_model."""

import dataclasses
import functools
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .. import _arguments, vision
from .._context import Context
from .._folders import PICTURE_SUFFIXES, files_in
from .._graph import Graph, load
from .._inputs import Slot, convert
from ..errors import Error, UnsupportedError, invalid_argument, invalid_input
from .judge import Judge, Prepared, Verdict
from .quantizer import Layer, Quantizer
from .search import find_float_layers

# Samples are prepared when they are needed, since together they may not fit in memory.
Preparer: TypeAlias = Callable[[], Prepared]

_LEAST_SAMPLES = 4
_MOST_CALIBRATED = 300
# The search keeps its samples in memory: as many as fit in these bytes, within these bounds.
_SEARCHED_BYTES, _LEAST_SEARCHED, _MOST_SEARCHED = 100e6, 32, 128
_MOST_HELD_BACK = 300
_USUAL_AGREEMENT = {"objects": 0.9, "top class": 0.95, "values": 0.99}


@dataclasses.dataclass(frozen=True)
class ModelFigures:
    """A model's bytes, with any external data, and the median seconds of a run on this CPU."""

    size: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class Quantization:
    """What `quantize_model` did.

    Attributes:
        measure: What `agreement` is of: "objects", "top class" or "values".
        agreement: With the float model, on the samples that were held back, from 0 to 1.
        detail: The counts behind it.
        float_layers: The names of the nodes that were left in float.
        float_share: Their share of the multiply-accumulates.
    """

    before: ModelFigures
    after: ModelFigures
    measure: str
    agreement: float
    min_agreement: float
    detail: str
    calibrated: int
    held_back: int
    float_layers: list[str]
    float_share: float


class AccuracyError(Error, RuntimeError):
    """A quantized model fell short of the agreement asked for. `report` has its figures."""

    report: Quantization


def _median_seconds(graphs: Sequence[Graph], sample: Prepared) -> list[float]:
    """They take turns, so that a busy spell falls on both."""
    times: list[list[float]] = [[] for _ in graphs]
    end = time.perf_counter() + 1
    while len(times[0]) < 3 or (time.perf_counter() < end and len(times[0]) < 200):
        for graph, own in zip(graphs, times, strict=True):
            graph.run(sample.inputs)
            start = time.perf_counter()
            graph.run(sample.inputs)
            own.append(time.perf_counter() - start)
    return [statistics.median(each) for each in times]


def _write_whole(path: Path, data: bytes) -> None:
    """A failure leaves what was there."""
    path = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".npu-") as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        draft.replace(path)


def _files_of(graph: Graph, model: Path, output: Path) -> list[bytes]:
    """Those that the model was read from. It also checks what can be checked before the work."""
    assert graph._recipe is not None
    with model.open("rb") as file:
        if file.read(1) != b"\x08":
            raise UnsupportedError(f'unsupported: "{model}" is not an .onnx model')
    files = list(graph._recipe.files.paths())
    if output.exists() and any(os.path.samefile(output, each) for each in files):
        raise invalid_argument(f'writing "{output}" would replace the model that is being read')
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise invalid_argument(f'"{output}" is a folder, or is not in one that exists')
    return files


def _cheap_head(layers: list[Layer]) -> list[Layer]:
    """A classifier's last layer, unless it is much of the work.

    A surer picture than any sample would have its scores cut off, which no sample can show.
    """
    last = max(index for index, each in enumerate(layers) if each.work)
    return layers[last:] if layers[last].work < 0.02 * sum(each.work for each in layers) else []


def quantize_graph(
    graph: Graph,
    model: Path,
    samples: Sequence[Preparer],
    output: Path,
    min_agreement: float | None,
    on_trial: Callable[[], object] = lambda: None,
) -> Quantization:
    """`graph` is the model, loaded."""
    assert graph._recipe is not None
    files, context = _files_of(graph, model, output), graph._recipe.context
    if len(samples) < _LEAST_SAMPLES:
        raise invalid_input(
            f"it needs at least {_LEAST_SAMPLES} samples, and 100 or more are better; "
            f"got {len(samples)}"
        )
    shuffled = random.Random(0).sample(samples, len(samples))
    count = min(len(samples) // 4, _MOST_HELD_BACK)
    held_back, calibrated = shuffled[:count], shuffled[count : count + _MOST_CALIBRATED]
    judge = Judge(graph)
    fitting = int(_SEARCHED_BYTES / (1 + sum(each.nbytes for each in calibrated[0]().inputs)))
    searching = calibrated[: min(max(fitting, _LEAST_SEARCHED), _MOST_SEARCHED)]
    searched = list(judge.with_answers(each() for each in searching))
    itself = judge(graph, searched)
    if not itself.count:
        raise invalid_input("the model finds no object in the samples, so they cannot test it")
    least = _USUAL_AGREEMENT[itself.measure] if min_agreement is None else min_agreement

    def is_enough(verdict: Verdict) -> bool:
        # The search aims higher, since other samples will do worse than those that it has seen.
        return verdict.strict_agreement >= least + (1 - least) / 3

    with tempfile.TemporaryDirectory() as folder:
        names = [each.name for each in graph.inputs]
        quantizer = Quantizer(
            model,
            Path(folder),
            lambda: (dict(zip(names, each().inputs, strict=True)) for each in calibrated),
        )

        def judge_quantized(layers: Sequence[Layer]) -> Verdict:
            on_trial()
            with load(quantizer.quantize(layers), context=context) as trial:
                return judge(trial, searched)

        head = _cheap_head(quantizer.layers) if itself.measure == "top class" else []
        body = quantizer.layers[: len(quantizer.layers) - len(head)]
        floats = find_float_layers(body, judge_quantized, is_enough) + head
        data = quantizer.quantize(each for each in quantizer.layers if each not in floats)
    with load(data, context=context) as quantized:
        verdict = judge(quantized, judge.with_answers(each() for each in held_back))
        seconds = _median_seconds([graph, quantized], searched[0][0])
    if not verdict.count:
        raise invalid_input("the model finds no object in the held-back samples; give more")
    report = Quantization(
        before=ModelFigures(sum(map(os.path.getsize, files)), seconds[0]),
        after=ModelFigures(len(data), seconds[1]),
        measure=verdict.measure,
        agreement=verdict.agreement,
        min_agreement=least,
        detail=verdict.detail,
        calibrated=len(calibrated),
        held_back=len(held_back),
        float_layers=[each.name for each in floats],
        float_share=sum(each.work for each in floats) / sum(each.work for each in quantizer.layers),
    )
    if not verdict.agreement >= least:
        error = AccuracyError(
            f"accuracy: the quantized model agrees on {verdict.agreement:.1%} ({verdict.detail}), "
            f"which is below {least:.1%}, so nothing was written"
        )
        error.report = report
        raise error
    _write_whole(output, data)
    return report


def _prepare(sample: Any, graph: Graph, picture_options: Mapping[str, Any]) -> Prepared:
    if isinstance(sample, Mapping):
        if missing := [each.name for each in graph.inputs if each.name not in sample]:
            raise invalid_input(f'a sample lacks the input "{missing[0]}"')
        sample = [sample[each.name] for each in graph.inputs]
    # Pixels are bytes, so any other array is the input itself.
    if isinstance(sample, np.ndarray) and sample.dtype != np.uint8 and not picture_options:
        sample = [sample]
    if isinstance(sample, list | tuple) and not isinstance(sample, vision.Frame):
        if len(sample) != len(graph.inputs):
            raise invalid_input(f"the model takes {len(graph.inputs)} inputs, got {len(sample)}")
        slots = [Slot(f'input "{each.name}"', each.type, each.shape) for each in graph.inputs]
        return Prepared(list(map(convert, sample, slots)), None)
    if len(graph.inputs) != 1:
        raise invalid_input("the model has several inputs, so each sample is a list of arrays")
    tensor, transform = vision.prepare(sample, graph.inputs[0], **picture_options)
    return Prepared([tensor], transform)


def _pictures_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise invalid_argument(f"samples is no folder: {_arguments.shown(str(folder))}")
    return [path for path in files_in(folder) if path.suffix.lower() in PICTURE_SUFFIXES]


def quantize_model(
    model: _arguments.Path,
    samples: _arguments.Path | Iterable[Any],
    output: _arguments.Path,
    *,
    min_agreement: float | None = None,
    context: Context | None = None,
    **picture_options: Any,
) -> Quantization:
    """Writes an .onnx model in 8 bits, in the standard QDQ form. It needs the extra "quantize".

    Layers that are measured to spoil its answers stay in float. A quarter of the samples are held
    back, and if the result falls short on those, this raises AccuracyError and writes nothing.

    Args:
        samples: A folder of pictures, or a list of what `vision.prepare` takes. For any other
            model, each sample is a list or a dict of arrays, as `Graph.run` takes. A bare
            array is a picture if it is of uint8, and otherwise the only input.
        min_agreement: From 0 to 1. By default 0.9 of the objects, 0.95 of the top classes, or a
            likeness of 0.99 for other values.
        **picture_options: For `vision.prepare`, such as `scaling`.
    """
    source, target = (
        Path(os.fsdecode(_arguments.file_path(name, path)))
        for name, path in (("model", model), ("output", output))
    )
    if min_agreement is not None and not 0 <= _arguments.real("min_agreement", min_agreement) <= 1:
        raise invalid_argument(f"min_agreement is from 0 to 1, got {min_agreement}")
    if isinstance(samples, str | os.PathLike):
        samples = _pictures_in(Path(os.fsdecode(_arguments.file_path("samples", samples))))
    listed = _arguments.items("samples", samples, "a folder, or a list of pictures or inputs")
    with load(source, context=context) as graph:
        preparers = [functools.partial(_prepare, each, graph, picture_options) for each in listed]
        return quantize_graph(graph, source, preparers, target, min_agreement)
