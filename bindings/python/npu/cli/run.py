"""npu run."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from .. import vision
from .._graph import Graph
from .._types import Array, spell
from ..errors import invalid_argument
from . import options
from .answers import Answer, Interpreter, Ranking, add_answer_options
from .batch import for_each
from .boxes import draw_boxes, draw_captions
from .destinations import choose_files, make_room, save_outputs
from .failures import Exit, Failure
from .inputs import SampleReader, find_inputs
from .pictures import Picture, add_picture_options, read_metadata
from .raster import draw_raster
from .samples import Sample
from .tensors import as_doubles, real_values, spike_trains
from .text import counted, indented, note, number, print_json, show, table

SUMMARY = "runs a model on pictures or arrays, and gives classes, boxes, spikes or values"
USAGE = "MODEL INPUT... [options]"
EXAMPLES = """examples:
  npu run mobilenet.tflite parrot.jpg --labels imagenet.txt
  npu run ssd.tflite photos/ --draw boxes/
  npu run vad.onnx input=audio.npy state=state.npy sr=rate.npy --save outputs.npz
  npu run braille.nir spikes.npy --draw raster.png"""

_DRAWING_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_SHOWN_VALUES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite, .onnx, .nir or .cix file")
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a picture, .npy, .npz, FILE.npz:ARRAY, raw .bin or .raw, or a folder of them; "
        "for a model with several inputs, one for each, in order or as NAME=INPUT",
    )
    parser.add_argument(
        "--save", metavar="PATH", help="write the outputs to an .npz, an .npy or a folder"
    )
    parser.add_argument(
        "--dequantize", action="store_true", help="save real values, and not quantized ones"
    )
    parser.add_argument(
        "--draw", metavar="PATH", help="draw boxes, classes or spikes to a picture or a folder"
    )
    options.add_timeout(parser)
    add_answer_options(parser)
    add_picture_options(parser)
    options.add_load_options(parser)


@dataclasses.dataclass(frozen=True)
class _Result:
    answer: Answer
    saved: Path | None
    drawn: Path | None


def _name(found: vision.Class | vision.Detection) -> str:
    return found.label or f"class {found.index}"


def _scores(ranking: Ranking) -> list[str]:
    scores = [each.score for each in ranking.classes]
    if ranking.counts_spikes:
        return [counted(round(score), "spike") for score in scores]
    are_fractions = all(0 <= score <= 1 for score in scores)
    return [f"{score:.1%}" if are_fractions else number(score) for score in scores]


def _captions(answer: Answer) -> list[str]:
    if answer.detections is not None:
        return [f"{_name(each)} {each.score:.0%}" for each in answer.detections]
    return [
        f"{_name(each)} {score}"
        for ranking in answer.rankings
        for each, score in zip(ranking.classes, _scores(ranking), strict=True)
    ]


class _Runner:
    def __init__(self, graph: Graph, arguments: argparse.Namespace) -> None:
        metadata = read_metadata(graph, arguments.model, arguments)
        self._graph = graph
        self._arguments = arguments
        self._reader = SampleReader(graph, metadata, arguments)
        self._interpreter = Interpreter(graph.outputs, metadata.labels, arguments)
        self._is_spiking = any(tensor.is_spike_train for tensor in graph.outputs)
        self.samples = find_inputs(graph.inputs, arguments)
        self._saves = self._choose("--save", arguments.save, (".npz", ".npy"))
        self._drawings = self._choose("--draw", arguments.draw, _DRAWING_SUFFIXES)
        self._check_destinations()

    def _choose(self, option: str, path: str | None, suffixes: Sequence[str]) -> dict[str, Path]:
        if path is None:
            return {}
        files = choose_files(option, path, self.samples, suffixes)
        return {sample.stem: file for sample, file in zip(self.samples, files, strict=True)}

    def _check_destinations(self) -> None:
        outputs = len(self._graph.outputs)
        if outputs != 1 and any(path.suffix.lower() == ".npy" for path in self._saves.values()):
            raise invalid_argument(f"an .npy holds one array; save the {outputs} outputs as .npz")
        sources = [source for sample in self.samples for source in sample.sources]
        if self._drawings and not self._is_spiking and not any(s.is_picture for s in sources):
            raise invalid_argument("--draw needs a picture as an input, or a spiking network")
        read = [self._arguments.model, *(source.path for source in sources)]
        make_room([*self._saves.values(), *self._drawings.values()], read)

    def _draw(
        self, arrays: Sequence[Array], answer: Answer, picture: Picture | None
    ) -> Image.Image:
        """`arrays` holds the inputs and then the outputs."""
        if self._is_spiking:
            tensors = [*self._graph.inputs, *self._graph.outputs]
            trains = [spike_trains(*each) for each in zip(arrays, tensors, strict=True)]
            return draw_raster(
                [
                    (tensor.name + f" (first of {len(batch)})" * (len(batch) > 1), batch[0])
                    for tensor, batch in zip(tensors, trains, strict=True)
                    if len(batch)
                ]
            )
        if picture and answer.detections is not None:
            return draw_boxes(picture.pixels, answer.detections, _captions(answer))
        if picture and answer.rankings:
            return draw_captions(picture.pixels, _captions(answer))
        raise invalid_argument(
            "--draw needs a picture, and a classifier or an SSD or YOLOv8 detector; "
            "--save keeps any outputs"
        )

    def __call__(self, sample: Sample) -> _Result:
        inputs, picture = self._reader.read(sample)
        outputs = self._graph.run(inputs, self._arguments.timeout)
        tensors = self._graph.outputs
        if saved := self._saves.get(sample.stem):
            kept = map(real_values, outputs, tensors) if self._arguments.dequantize else outputs
            save_outputs(saved, tensors, list(kept))
        answer = self._interpreter.answer(outputs, picture)
        if drawn := self._drawings.get(sample.stem):
            self._draw([*inputs, *outputs], answer, picture).save(drawn)
        return _Result(answer, saved, drawn)


def _value_table(outputs: Sequence[dict[str, Any]]) -> list[str]:
    def row(output: dict[str, Any]) -> list[str]:
        values = as_doubles(output["values"])
        first = " ".join(number(value) for value in values[:_SHOWN_VALUES])
        return [
            output["name"],
            spell(output["type"], output["shape"]),
            *(number(output[key]) for key in ("min", "max", "mean")),
            "" if output["argmax"] is None else str(output["argmax"]),
            f"{output['not_finite']:,}" * (output["not_finite"] > 0),
            first + " ..." * (len(values) > _SHOWN_VALUES),
        ]

    headings = ["output", "type", ">min", ">max", ">mean", ">argmax", ">not finite", "values"]
    return table(headings, map(row, outputs))


def _ranking_table(rankings: Sequence[Ranking]) -> list[str]:
    has_outputs = len({ranking.output for ranking in rankings}) > 1
    has_rows = any(ranking.row for ranking in rankings)
    rows = [
        (
            ranking.output * has_outputs,
            str(ranking.row) * has_rows,
            score,
            each.index,
            each.label or "",
        )
        for ranking in rankings
        for each, score in zip(ranking.classes, _scores(ranking), strict=True)
    ]
    kind = ">neuron" if rankings[0].counts_spikes else ">class"
    return table(["output", ">row", ">score", kind, "label"], rows) if rows else []


def _detection_table(detections: Sequence[vision.Detection]) -> list[str]:
    rows = [
        (f"{each.score:.1%}", each.index, each.label or "", *(round(side) for side in each.box))
        for each in detections
    ]
    headings = [">score", ">class", "label", ">left", ">top", ">right", ">bottom"]
    return table(headings, rows) if rows else ["nothing found"]


def _details(result: _Result) -> list[str]:
    answer = result.answer
    lines, explained = [], set()
    if answer.detections is not None:
        lines = _detection_table(answer.detections)
        explained = {output["name"] for output in answer.outputs}
    elif answer.rankings:
        lines = _ranking_table(answer.rankings)
        explained = {ranking.output for ranking in answer.rankings if ranking.classes}
    rest = [each for each in answer.outputs if each["name"] not in explained or each["not_finite"]]
    if rest:
        lines += _value_table(rest)
    return lines + [f"wrote {path}" for path in (result.saved, result.drawn) if path]


def _as_json(sample: Sample, result: _Result | Failure) -> dict[str, Any]:
    if isinstance(result, Failure):
        return {"input": sample.name, "error": result}
    answer = result.answer
    return {
        "input": sample.name,
        "classes": [
            {"output": ranking.output, "row": ranking.row} | each._asdict()
            for ranking in answer.rankings
            for each in ranking.classes
        ],
        "detections": answer.detections and [each._asdict() for each in answer.detections],
        "outputs": answer.outputs,
        "saved": result.saved and str(result.saved),
        "drawn": result.drawn and str(result.drawn),
    }


def execute(arguments: argparse.Namespace) -> Exit:
    documents, failed = [], 0
    with options.load_graph(arguments.model, arguments) as graph:
        runner = _Runner(graph, arguments)
        for sample, result in for_each(runner.samples, runner, is_printed=not arguments.json):
            failed += isinstance(result, Failure)
            if arguments.json:
                documents.append(_as_json(sample, result))
            elif not isinstance(result, Failure):
                show(sample.name, *indented(_details(result)))
    if arguments.json:
        print_json({"model": arguments.model, "device": graph.device, "results": documents})
    if failed:
        note(f"{failed:,} of {counted(len(runner.samples), 'sample')} failed")
    return Exit.FAILURE if failed else Exit.SUCCESS
