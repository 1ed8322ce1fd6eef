"""npu run."""

import argparse
from collections.abc import Sequence

from PIL import Image

from .._graph import Graph
from .._types import Array
from ..errors import invalid_argument
from . import options
from .answers import Answer, Interpreter, add_answer_options
from .batch import for_each
from .boxes import draw_boxes, draw_captions
from .destinations import Destination, choose_files, make_room, save_outputs, save_picture
from .documents import print_json
from .failures import Exit, Failure
from .inputs import SampleReader, find_inputs
from .pictures import Picture, add_picture_options, read_metadata
from .raster import draw_raster
from .results import Result, captions, result_document, result_lines
from .samples import Sample
from .tensors import real_values, spike_trains
from .text import indented, note, show
from .wording import counted

SUMMARY = "runs a model on pictures or arrays, and gives classes, boxes, spikes or values"
USAGE = "MODEL INPUT... [options]"
EXAMPLES = """examples:
  npu run mobilenet.tflite parrot.jpg --labels imagenet.txt
  npu run ssd.tflite photos/ --draw boxes/
  npu run vad.onnx input=audio.npy state=state.npy sr=rate.npy --save outputs.npz
  npu run braille.nir spikes.npy --draw raster.png"""

_DRAWING_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")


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
    parser.add_argument(
        "--overwrite", action="store_true", help="let --save and --draw replace files in a folder"
    )
    options.add_timeout(parser)
    add_answer_options(parser)
    add_picture_options(parser)
    options.add_load_options(parser)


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

    def _choose(
        self, option: str, path: str | None, suffixes: Sequence[str]
    ) -> dict[str, Destination]:
        if path is None:
            return {}
        files = choose_files(option, path, self.samples, suffixes, self._arguments.overwrite)
        return {sample.stem: file for sample, file in zip(self.samples, files, strict=True)}

    def _check_destinations(self) -> None:
        outputs = len(self._graph.outputs)
        if outputs != 1 and any(
            each.path.suffix.lower() == ".npy" for each in self._saves.values()
        ):
            raise invalid_argument(f"an .npy holds one array; save the {outputs} outputs as .npz")
        sources = [source for sample in self.samples for source in sample.sources]
        if self._drawings and not self._is_spiking and not any(s.is_picture for s in sources):
            raise invalid_argument("--draw needs a picture as an input, or a spiking network")
        read = filter(None, [self._arguments.labels, *(source.path for source in sources)])
        make_room([*self._saves.values(), *self._drawings.values()], self._graph, read)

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
            return draw_boxes(picture.pixels, answer.detections, captions(answer))
        if picture and answer.rankings:
            return draw_captions(picture.pixels, captions(answer))
        raise invalid_argument(
            "--draw needs a picture, and a classifier or an SSD or YOLOv8 detector; "
            "--save keeps any outputs"
        )

    def __call__(self, sample: Sample) -> Result:
        inputs, picture = self._reader.read(sample)
        outputs = self._graph.run(inputs, self._arguments.timeout)
        tensors = self._graph.outputs
        if saved := self._saves.get(sample.stem):
            kept = map(real_values, outputs, tensors) if self._arguments.dequantize else outputs
            save_outputs(saved, tensors, list(kept))
        answer = self._interpreter.answer(outputs, picture)
        if drawn := self._drawings.get(sample.stem):
            save_picture(drawn, self._draw([*inputs, *outputs], answer, picture))
        return Result(answer, saved.path if saved else None, drawn.path if drawn else None)


def execute(arguments: argparse.Namespace) -> Exit:
    documents, failed = [], 0
    with options.load_graph(arguments.model, arguments) as graph:
        runner = _Runner(graph, arguments)
        for sample, result in for_each(runner.samples, runner, is_printed=not arguments.json):
            failed += isinstance(result, Failure)
            if arguments.json:
                documents.append(result_document(sample, result))
            elif not isinstance(result, Failure):
                show(sample.name, *indented(result_lines(result)))
    if arguments.json:
        print_json({"model": arguments.model, "device": graph.device, "results": documents})
    if failed:
        note(f"{failed:,} of {counted(len(runner.samples), 'sample')} failed")
    return Exit.FAILURE if failed else Exit.SUCCESS
