"""npu eval."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import vision
from .._extras import import_extra
from .._graph import Graph
from ..errors import UnsupportedError, invalid_argument, invalid_input
from . import options, values
from .answers import Interpreter, add_answer_options
from .batch import for_each
from .datasets import Example, read_class_folders, read_coco, read_yolo
from .destinations import Destination, make_room
from .documents import print_json
from .failures import Exit, Failure
from .inputs import as_inputs, read_sample
from .pictures import add_picture_options, given_keywords
from .plots import PLOT_SUFFIXES, save_plot
from .samples import Sample
from .scoring import ClassScorer, Document, ObjectScorer
from .text import show, show_section, table

SUMMARY = "measures a classifier's accuracy, or a detector's mAP, on labelled pictures"
USAGE = "MODEL DATA [options]"
EXAMPLES = """examples:
  npu eval classifier.tflite val/ --labels labels.txt
  npu eval yolo11n.onnx annotations/instances_val2017.json --plot classes.png
  npu eval yolo11n.onnx dataset/images/val/"""

_TITLES = {"top1": "top-1", "top5": "top-5", "map": "mAP 50-95", "map50": "mAP 50"}
_TITLES |= {"map75": "mAP 75", "mask_map": "mask mAP 50-95", "mask_map50": "mask mAP 50"}
_TITLES |= {"keypoint_map": "keypoint mAP 50-95", "keypoint_map50": "keypoint mAP 50"}
_SHOWN_CLASSES = 20
# The curve of precision needs the doubtful boxes too.
_LEAST_SCORE = 0.001


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="a folder of class folders, a COCO .json, or a folder of pictures with YOLO's labels",
    )
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="where the pictures of a COCO .json are"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="write a .png, .svg or .pdf")
    parser.add_argument(
        "--worst", type=values.count, default=5, metavar="N", help="files to list (default: 5)"
    )
    options.add_timeout(parser)
    add_answer_options(parser)
    add_picture_options(parser)
    options.add_load_options(parser)


def _read_data(task: str, labels: Sequence[str], arguments: argparse.Namespace) -> list[Example]:
    arguments.data.stat()
    if task == "classify":
        return read_class_folders(arguments.data, labels)
    if task not in ("detect", "segment", "pose"):
        raise UnsupportedError(
            f'unsupported: npu eval measures classes and upright boxes, and the task is "{task}"'
        )
    if arguments.data.is_dir():
        return read_yolo(arguments.data, labels, has_keypoints=task == "pose")
    return read_coco(arguments.data, labels, arguments.images)


def _check_plot(graph: Graph, examples: Sequence[Example], arguments: argparse.Namespace) -> None:
    if arguments.plot.suffix.lower() not in PLOT_SUFFIXES:
        raise invalid_argument(f'--plot writes {", ".join(PLOT_SUFFIXES)}, got "{arguments.plot}"')
    import_extra("matplotlib", "eval")
    read = [source.path for each in examples for source in each.sample.sources]
    make_room([Destination(arguments.plot)], graph, read)


def _evaluate(graph: Graph, arguments: argparse.Namespace) -> Document:
    model = vision.describe(graph)
    labels = vision.labels(arguments.labels) if arguments.labels else model.labels
    is_told_of_boxes = arguments.head not in (None, "classes")
    guess = "detect" if is_told_of_boxes or arguments.data.is_file() else "classify"
    task = (model.task or guess) if arguments.task == "auto" else arguments.task
    examples = _read_data(task, labels, arguments)
    if arguments.plot:
        _check_plot(graph, examples, arguments)

    classifies = task == "classify"
    defaults = {"task": task, "top": 5} if classifies else {"threshold": _LEAST_SCORE, "top": 100}
    chosen = {
        key: value for key, value in defaults.items() if classifies or vars(arguments)[key] is None
    }
    interpreter = Interpreter(graph, argparse.Namespace(**vars(arguments) | chosen))
    scorer = ClassScorer(labels) if classifies else ObjectScorer(labels)
    by_sample = {id(each.sample): each for each in examples}

    def score(sample: Sample) -> Iterator[None]:
        _, contents = next(read_sample(sample, graph.inputs))
        inputs, picture = as_inputs(
            sample.sources, contents, graph.inputs, given_keywords(arguments)
        )
        answer = interpreter.answer(graph.run(inputs, arguments.timeout), picture)
        scorer.add(by_sample[id(sample)], answer, picture)
        yield None

    failures = [
        {"input": sample.name, "error": result}
        for sample, result in for_each([each.sample for each in examples], score)
        if isinstance(result, Failure)
    ]
    if len(failures) == len(examples):
        raise invalid_input(f"none of the {len(examples)} samples could be run")
    result = scorer.finish()
    counts = {"samples": len(examples) - len(failures), "failures": failures}
    about = {"model": arguments.model, "device": graph.device, "task": task}
    return about | counts | result | {"worst": result["worst"][: arguments.worst]}


def _show(result: Document) -> None:
    failed = f", and {len(result['failures']):,} that failed" * bool(result["failures"])
    rows = [
        ("Model", "{model} on {device}".format(**result)),
        ("Samples", f"{result['samples']:,}{failed}"),
    ]
    rows += [(_TITLES[key], f"{value:.1%}") for key, value in result["metrics"].items()]
    show(*table(["", ""], rows))
    keys = list(result["metrics"])[:2]
    classes = sorted(result["classes"], key=lambda row: row[keys[0]])
    lines = [
        (row["label"], f"{row['count']:,}", *(f"{row[key]:.1%}" for key in keys)) for row in classes
    ]
    more = f" ({_SHOWN_CLASSES} of {len(lines):,})" * (len(lines) > _SHOWN_CLASSES)
    headings = ["class", ">count", *(f">{_TITLES[key]}" for key in keys)]
    show_section(f"Classes, weakest first{more}", table(headings, lines[:_SHOWN_CLASSES]))
    if not result["worst"]:
        return
    if result["task"] == "classify":
        headings = ["file", "expected", "got", ">score"]
        worst = [(*list(row.values())[:3], f"{row['score']:.3g}") for row in result["worst"]]
    else:
        headings, worst = (
            ["file", ">missed", ">false"],
            [tuple(row.values()) for row in result["worst"]],
        )
    show_section("Worst files", table(headings, worst))


def execute(arguments: argparse.Namespace) -> Exit:
    with options.load_graph(arguments.model, arguments) as graph:
        result = _evaluate(graph, arguments)
    if arguments.plot:
        measure = next(iter(result["metrics"]))
        save_plot(Destination(arguments.plot), result, measure, _TITLES[measure])
    (print_json if arguments.json else _show)(result)
    return Exit.FAILURE if result["failures"] else Exit.SUCCESS
