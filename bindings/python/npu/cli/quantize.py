"""npu quantize."""

import argparse
import functools
import itertools
from pathlib import Path

from .._context import Context
from .._graph import Graph, load
from .._quantization import AccuracyError, Quantization
from .._quantization.judge import Prepared
from .._quantization.model import quantize_graph
from . import values
from .destinations import Destination, make_room
from .documents import print_json
from .failures import Exit, naming
from .inputs import as_inputs, find_inputs, read_sample
from .pictures import Keywords, add_picture_options, given_keywords
from .progress import progress
from .samples import Sample
from .text import note, show, table
from .wording import byte_size, counted, duration

SUMMARY = "writes an .onnx model in 8 bits, if it still gives the same answers"
USAGE = "MODEL SAMPLE... -o OUTPUT [options]"
EXAMPLES = """examples:
  npu quantize yolo11n.onnx photos/ -o yolo11n_int8.onnx
  npu quantize resnet18.onnx photos/ --scaling imagenet -o resnet18_int8.onnx"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a float .onnx model")
    parser.add_argument(
        "inputs", nargs="+", metavar="SAMPLE", help="pictures or arrays, as for npu run"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    parser.add_argument(
        "--min-agreement",
        type=values.fraction,
        metavar="X",
        help="on the samples held back (default: 0.9 of the objects, 0.95 of the top classes, "
        "or a likeness of 0.99)",
    )
    parser.add_argument(
        "--threads", type=values.positive_count, metavar="N", help="threads for one run"
    )
    add_picture_options(parser)


def _prepare(sample: Sample, graph: Graph, keywords: Keywords) -> Prepared:
    with naming(sample.name):
        _, contents = next(read_sample(sample, graph.inputs))
        inputs, picture = as_inputs(sample.sources, contents, graph.inputs, keywords)
    return Prepared(inputs, picture.transform if picture else None)


def _show(report: Quantization) -> None:
    before, after = report.before, report.after
    rows = [
        (
            "Size",
            byte_size(before.size),
            byte_size(after.size),
            f"{before.size / after.size:.1f} times smaller",
        ),
        (
            "Time",
            duration(before.seconds),
            duration(after.seconds),
            f"{before.seconds / after.seconds:.1f} times as fast",
        ),
        (f"Agreement of {report.measure}", "100%", f"{report.agreement:.1%}", report.detail),
    ]
    layers = counted(len(report.float_layers), "operator")
    show(
        *table(["", ">float", ">quantized", ""], rows),
        "",
        f"Calibrated on {report.calibrated:,} samples, and checked on {report.held_back:,} more.",
        f"Left in float: {layers}, with {report.float_share:.1%} of the work.",
    )


def execute(arguments: argparse.Namespace) -> Exit:
    context = Context(threads=arguments.threads)
    trials = progress(itertools.count(), None, "trial")
    with load(arguments.model, context=context) as graph:
        samples = find_inputs(graph.inputs, arguments)
        read = [source.path for each in samples for source in each.sources]
        make_room([Destination(arguments.output)], graph, read)
        keywords = given_keywords(arguments)
        preparers = [functools.partial(_prepare, each, graph, keywords) for each in samples]
        shortfall = None
        try:
            report = quantize_graph(
                graph,
                Path(arguments.model),
                preparers,
                arguments.output,
                arguments.min_agreement,
                on_trial=lambda: next(trials),
            )
        except AccuracyError as error:
            report, shortfall = error.report, str(error)
        finally:
            trials.close()
    if arguments.json:
        written = None if shortfall else str(arguments.output)
        print_json({"passed": not shortfall, "output": written} | vars(report))
    else:
        _show(report)
    if shortfall:
        note(shortfall)
    elif not arguments.json:
        show(f"Wrote {arguments.output}")
    return Exit.THRESHOLD if shortfall else Exit.SUCCESS
