"""npu run."""

import argparse
import contextlib
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from .._graph import Graph
from .._types import Array
from ..errors import invalid_argument
from . import options
from .answers import Answer, Interpreter, add_answer_options
from .batch import for_each
from .clips import ANIMATION_SUFFIXES, VIDEO_FORMATS, AddFrame, writing_animation, writing_video
from .destinations import Destination, add_outputs, choose_files, make_room, save_picture
from .documents import stream_json
from .drawing import draw_captions, draw_detections, draw_segments
from .failures import Exit, Failure
from .frames import has_frames
from .inputs import as_inputs, find_inputs, read_sample
from .pictures import Picture, add_picture_options, given_keywords
from .raster import draw_raster
from .results import Result, captions, result_document, result_lines
from .samples import Sample
from .tensors import real_values, spike_trains
from .text import indented, note, show
from .wording import counted

SUMMARY = "runs a model on pictures, videos or arrays, and gives its answers"
USAGE = "MODEL INPUT... [options]"
EXAMPLES = """examples:
  npu run mobilenet.tflite parrot.jpg --labels imagenet.txt
  npu run ssd.tflite photos/ --draw boxes/
  npu run yolo11n-pose.onnx street.mp4 --draw poses.mp4
  npu run vad.onnx input=audio.npy state=state.npy sr=rate.npy --save outputs.npz
  npu run braille.nir spikes.npy --draw raster.png"""

_DRAWING_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite, .onnx, .nir or .cix file")
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a picture, video, .npy, .npz, FILE.npz:ARRAY, raw .bin or .raw, or a folder of them; "
        "for a model with several inputs, one for each, in order or as NAME=INPUT",
    )
    parser.add_argument(
        "--save", metavar="PATH", help="write the outputs to an .npz, an .npy or a folder"
    )
    parser.add_argument(
        "--dequantize", action="store_true", help="save real values, and not quantized ones"
    )
    parser.add_argument(
        "--draw", metavar="PATH", help="draw the answers to a picture, a video or a folder"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="let --save and --draw replace files in a folder"
    )
    options.add_timeout(parser)
    add_answer_options(parser)
    add_picture_options(parser)
    options.add_load_options(parser)


def _saving_suffixes(sample: Sample) -> Sequence[str]:
    return [".npz"] if any(map(has_frames, sample.sources)) else [".npz", ".npy"]


def _drawing_suffixes(sample: Sample) -> Sequence[str]:
    """The first is for a folder."""
    if any(source.is_video for source in sample.sources):
        return [*VIDEO_FORMATS]
    animations = [source.suffix for source in sample.sources if has_frames(source)]
    if not animations:
        return _DRAWING_SUFFIXES
    alike = [suffix for suffix in animations if suffix in ANIMATION_SUFFIXES]
    return [*dict.fromkeys([*alike, *ANIMATION_SUFFIXES, *VIDEO_FORMATS])]


def _writing_clip(
    drawn: Destination, sample: Sample
) -> contextlib.AbstractContextManager[AddFrame]:
    if drawn.suffix not in VIDEO_FORMATS:
        return writing_animation(drawn)
    return writing_video(drawn, next(filter(has_frames, sample.sources)))


class _Runner:
    def __init__(self, graph: Graph, arguments: argparse.Namespace) -> None:
        self._graph = graph
        self._arguments = arguments
        self._keywords = given_keywords(arguments)
        self._interpreter = Interpreter(graph, arguments)
        self._is_spiking = any(tensor.is_spike_train for tensor in graph.outputs)
        self._has_explained = False
        self.samples = find_inputs(graph.inputs, arguments)
        self._saves = self._choose("--save", arguments.save, _saving_suffixes)
        self._drawings = self._choose("--draw", arguments.draw, _drawing_suffixes)
        self._check_destinations()

    def _choose(
        self, option: str, path: str | None, suffixes_for: Callable[[Sample], Sequence[str]]
    ) -> dict[str, Destination]:
        if path is None:
            return {}
        files = choose_files(option, path, self.samples, suffixes_for, self._arguments.overwrite)
        return {sample.stem: file for sample, file in zip(self.samples, files, strict=True)}

    def _check_destinations(self) -> None:
        outputs = len(self._graph.outputs)
        if outputs != 1 and any(each.suffix == ".npy" for each in self._saves.values()):
            raise invalid_argument(f"an .npy holds one array; save the {outputs} outputs as .npz")
        sources = [source for sample in self.samples for source in sample.sources]
        if self._drawings and not self._is_spiking and not any(s.is_picture for s in sources):
            raise invalid_argument("--draw needs a picture as an input, or a spiking network")
        read = filter(
            None,
            [self._arguments.labels, self._arguments.anchors, *(source.path for source in sources)],
        )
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
        found = answer.prediction
        if picture and answer.detections is not None:
            return draw_detections(picture.pixels, answer.detections, captions(answer))
        if picture and found and found.class_map is not None:
            return draw_segments(picture.pixels, found.class_map, found.segments, captions(answer))
        if picture and answer.rankings:
            return draw_captions(picture.pixels, captions(answer))
        cause = answer.reason or "--save keeps any outputs"
        raise invalid_argument(f"--draw needs a picture, and classes, objects or masks; {cause}")

    def __call__(self, sample: Sample) -> Iterator[Result]:
        graph, arguments = self._graph, self._arguments
        saved, drawn = self._saves.get(sample.stem), self._drawings.get(sample.stem)
        archive = add_frame = result = None
        # Files are opened once there is something to write, and stay open from frame to frame.
        with contextlib.ExitStack() as files:
            for moment, contents in read_sample(sample, graph.inputs):
                inputs, picture = as_inputs(sample.sources, contents, graph.inputs, self._keywords)
                outputs = graph.run(inputs, arguments.timeout)
                kept = (
                    list(map(real_values, outputs, graph.outputs))
                    if arguments.dequantize
                    else outputs
                )
                if saved and saved.suffix == ".npy":
                    np.save(files.enter_context(saved.open()), kept[0])
                elif saved:
                    archive = archive or files.enter_context(
                        zipfile.ZipFile(files.enter_context(saved.open()), "w")
                    )
                    add_outputs(archive, graph.outputs, kept, f"{moment.number}/" if moment else "")
                answer = self._interpreter.answer(outputs, picture)
                if drawn:
                    drawing = self._draw([*inputs, *outputs], answer, picture)
                    if moment:
                        add_frame = add_frame or files.enter_context(_writing_clip(drawn, sample))
                        add_frame(drawing, moment)
                    else:
                        save_picture(drawn, drawing)
                if answer.reason and not self._has_explained:
                    self._has_explained = True
                    note(f"giving raw values, as {answer.reason}")
                result = Result(
                    answer, moment, saved.path if saved else None, drawn.path if drawn else None
                )
                if moment:
                    yield result
        # A still picture's result waits for its files, which may yet fail to be written.
        if result and not result.moment:
            yield result
        if not arguments.json:
            show(*indented(f"wrote {each.path}" for each in (saved, drawn) if each))


def _show(results: Iterable[tuple[Sample, Result | Failure]]) -> None:
    for sample, result in results:
        if not isinstance(result, Failure):
            title = f"{sample.name}, {result.moment}" if result.moment else sample.name
            show(title, *indented(result_lines(result)))
            sys.stdout.flush()


def execute(arguments: argparse.Namespace) -> Exit:
    failed = 0

    def run_all(runner: _Runner) -> Iterator[tuple[Sample, Result | Failure]]:
        nonlocal failed
        for sample, result in for_each(runner.samples, runner):
            failed += isinstance(result, Failure)
            yield sample, result

    with options.load_graph(arguments.model, arguments) as graph:
        runner = _Runner(graph, arguments)
        if arguments.json:
            documents = (result_document(*each) for each in run_all(runner))
            stream_json({"model": arguments.model, "device": graph.device}, documents)
        else:
            _show(run_all(runner))
    if failed:
        note(f"{failed:,} of {counted(len(runner.samples), 'sample')} failed")
    return Exit.FAILURE if failed else Exit.SUCCESS
