"""npu compare."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any

from .. import vision
from .._descriptor import Descriptor, is_quantized
from .._graph import Graph
from .._types import Array, spell, type_of
from ..errors import invalid_argument, invalid_input
from . import options, values
from .arrays import convert, with_batch
from .batch import for_each
from .differences import Difference, Summary, combine, measure, pair_up
from .documents import print_json
from .failures import Exit, Failure, naming
from .inputs import find_inputs, read_array
from .pictures import Preparer, add_picture_options, read_metadata
from .samples import Sample
from .tensors import fits, real_values, rearranged
from .text import note, show, show_section, table
from .wording import counted, number

SUMMARY = "runs two models, or one on two devices, and measures how their outputs differ"
USAGE = "A B INPUT... [options]"
EXAMPLES = """examples:
  npu compare int8.tflite float.tflite photos/ --min-top1 0.98
  npu compare model.cix model.onnx photos/ --mean 127.5 --std 127.5 --min-cosine 0.99
  npu compare model.tflite model.tflite photos/ --device-b delegate:libteflon.so"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a model")
    parser.add_argument("b", metavar="B", help="another model, or the same one")
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="as for npu run on A")
    parser.add_argument("--device-a", metavar="DEVICE", help="cpu, noe or delegate:PATH, for A")
    parser.add_argument("--device-b", metavar="DEVICE", help="the same for B")
    parser.add_argument(
        "--worst", type=values.count, default=5, metavar="N", help="files to list (default: 5)"
    )
    options.add_timeout(parser)
    group = parser.add_argument_group("thresholds", "The exit code is 3 if an output misses one.")
    group.add_argument(
        "--max-error", type=values.real, metavar="X", help="the largest absolute error"
    )
    group.add_argument(
        "--min-cosine", type=values.fraction, metavar="X", help="the least similarity of any file"
    )
    group.add_argument(
        "--min-top1", type=values.fraction, metavar="X", help="the least agreement, from 0 to 1"
    )
    add_picture_options(parser)
    options.add_load_options(parser, has_one_device=False)


def _share_array(array: Array, ports: Sequence[tuple[Graph, int]]) -> list[Array]:
    """Quantized values mean what they do to the first model that takes their type."""
    tensors = [graph.inputs[index] for graph, index in ports]
    for tensor in tensors:
        if fits(with_batch(array, tensor).shape, tensor.shape):
            array = with_batch(array, tensor)
            break
    owners = [each for each in tensors if is_quantized(each) and each.type == type_of(array.dtype)]

    def meaning(tensor: Descriptor) -> tuple[object, ...]:
        return tensor.type, tensor.scale, tensor.zero_point, tensor.axis_scales

    shared = []
    for (graph, index), tensor in zip(ports, tensors, strict=True):
        is_as_given = not owners or meaning(tensor) == meaning(owners[0])
        given = array if is_as_given else owners[0].dequantize(array)
        if not tensor.is_spike_train:
            given = rearranged(given, tensor.shape)
        shared.append(convert(given, graph.inputs, index))
    return shared


def _share_picture(
    pixels: Array, ports: Sequence[tuple[Graph, int]], preparer: Preparer
) -> list[Array]:
    tensors = [graph.inputs[index] for graph, index in ports]
    shaped = [tensor for tensor in tensors if tensor.shape is None or len(tensor.shape) > 1]
    if len(shaped) == 1:  # A .cix may know no shape, and then takes the other's.
        return _share_array(preparer.prepare(pixels, shaped[0])[0], ports)
    return [preparer.prepare(pixels, tensor)[0] for tensor in tensors]


class _Comparison:
    def __init__(self, a: Graph, b: Graph, arguments: argparse.Namespace) -> None:
        if len(a.inputs) != len(b.inputs):
            raise invalid_argument(
                f"A takes {counted(len(a.inputs), 'input')}, but B takes {len(b.inputs)}"
            )
        self._a, self._b, self._arguments = a, b, arguments
        self._input_pairs = pair_up(a.inputs, b.inputs)
        metadata = [
            read_metadata(*each, arguments) for each in ((a, arguments.a), (b, arguments.b))
        ]
        self._preparers = [
            Preparer([a.inputs[i], b.inputs[j]], metadata, arguments) for i, j in self._input_pairs
        ]
        self.output_pairs = pair_up(a.outputs, b.outputs)

    def _read(self, sample: Sample) -> tuple[list[Array], list[Array]]:
        for_a, for_b = [], {}
        for i, j in self._input_pairs:
            source, ports = sample.sources[i], [(self._a, i), (self._b, j)]
            with naming(source):
                if source.is_picture:
                    pixels = vision.open(source.path)
                    ours, for_b[j] = _share_picture(pixels, ports, self._preparers[i])
                else:
                    ours, for_b[j] = _share_array(read_array(source, self._a.inputs, i), ports)
            for_a.append(ours)
        return for_a, [for_b[j] for j in sorted(for_b)]

    def _run(self, name: str, graph: Graph, inputs: list[Array]) -> list[Array]:
        with naming(name):
            outputs = graph.run(inputs, self._arguments.timeout)
        return [real_values(*each) for each in zip(outputs, graph.outputs, strict=True)]

    def __call__(self, sample: Sample) -> list[Difference]:
        for_a, for_b = self._read(sample)
        from_a = self._run(self._arguments.a, self._a, for_a)
        from_b = self._run(self._arguments.b, self._b, for_b)
        differences = []
        for i, j in self.output_pairs:
            a, b = from_a[i], from_b[j]
            # A .cix may know no shape, and then the other's says what the values are.
            if a.ndim == 1:
                a = rearranged(a, b.shape)
            b = rearranged(b, a.shape)
            if a.shape != b.shape:
                raise invalid_input(
                    f'output "{self._a.outputs[i].name}" of A is {spell("", a.shape)}, '
                    f'but "{self._b.outputs[j].name}" of B is {spell("", b.shape)}'
                )
            differences.append(measure(a, b, self._a.outputs[i]))
        return differences


def _missed(outputs: Sequence[dict[str, Any]], arguments: argparse.Namespace) -> list[str]:
    limits = [
        ("max_error", "an error", "above --max-error", arguments.max_error, 1),
        ("min_cosine", "a cosine", "below --min-cosine", arguments.min_cosine, -1),
        ("top1_agreement", "a top-1 agreement", "below --min-top1", arguments.min_top1, -1),
    ]
    return [
        f'output "{output["a"]}" has {noun} of {output[key]:.7g}, {words} {limit:.7g}'
        for key, noun, words, limit, sign in limits
        for output in outputs
        if limit is not None and output[key] is not None and not sign * output[key] <= sign * limit
    ]


def _compare(a: Graph, b: Graph, arguments: argparse.Namespace) -> dict[str, Any]:
    comparison = _Comparison(a, b, arguments)
    pairs = comparison.output_pairs
    if not pairs:
        raise invalid_argument("a model has no output to compare")
    measured, failures = [], []
    for sample, result in for_each(find_inputs(a.inputs, arguments), comparison, is_printed=False):
        if isinstance(result, Failure):
            failures.append({"input": sample.name, "error": result})
        else:
            measured.append((sample.name, result))
    if not measured:
        raise invalid_input(f"none of the {len(failures)} samples could be compared")
    outputs = [
        {"a": a.outputs[i].name, "b": b.outputs[j].name}
        | dataclasses.asdict(combine([differences[column] for _, differences in measured]))
        for column, (i, j) in enumerate(pairs)
    ]
    if arguments.min_top1 is not None and all(each["top1_agreement"] is None for each in outputs):
        raise invalid_argument("--min-top1 needs an output with a score for each class")

    def badness(file: tuple[str, Summary]) -> tuple[float, float]:
        return file[1].min_cosine, -file[1].max_error

    files = sorted(((name, combine(differences)) for name, differences in measured), key=badness)
    missed = _missed(outputs, arguments)
    return {
        "a": {"model": arguments.a, "device": a.device},
        "b": {"model": arguments.b, "device": b.device},
        "samples": len(measured),
        "outputs": outputs,
        "unpaired": {
            side: [each.name for index, each in enumerate(graph.outputs) if index not in paired]
            for side, graph, paired in zip("ab", (a, b), zip(*pairs, strict=True), strict=True)
        },
        "worst": [
            {"input": name} | dataclasses.asdict(summary)
            for name, summary in files[: arguments.worst]
        ],
        "failures": failures,
        "missed": missed,
        "passed": not missed and not failures,
    }


def _figures(row: dict[str, Any]) -> tuple[str, ...]:
    top1 = "" if row["top1_agreement"] is None else f"{row['top1_agreement']:.1%}"
    return number(row["max_error"]), number(row["mean_error"]), f"{row['min_cosine']:.6f}", top1


def _show(result: dict[str, Any]) -> None:
    failed = f", and {len(result['failures']):,} that failed" * bool(result["failures"])
    rows = [(side.upper(), "{model} on {device}".format(**result[side])) for side in "ab"]
    rows.append(("Samples", f"{result['samples']:,}{failed}"))
    rows += [
        (f"Only in {side.upper()}", ", ".join(names))
        for side, names in result["unpaired"].items()
        if names
    ]
    show(*table(["", ""], rows))
    headings = [">max error", ">mean error", ">min cosine", ">same top-1"]
    outputs = [
        (row["a"], row["b"], *_figures(row), f"{row['mean_cosine']:.6f}")
        for row in result["outputs"]
    ]
    show_section("Outputs", table(["A", "B", *headings, ">mean cosine"], outputs))
    if result["samples"] > 1:
        worst = [(row["input"], *_figures(row)) for row in result["worst"]]
        show_section("Worst files", table(["file", *headings], worst))


def execute(arguments: argparse.Namespace) -> Exit:
    with (
        options.load_graph(arguments.a, arguments, device=arguments.device_a) as a,
        options.load_graph(arguments.b, arguments, device=arguments.device_b) as b,
    ):
        result = _compare(a, b, arguments)
    (print_json if arguments.json else _show)(result)
    if result["missed"]:
        more = len(result["missed"]) - 1
        note(result["missed"][0] + f" (and {more} more)" * (more > 0))
    if result["failures"]:
        return Exit.FAILURE
    return Exit.THRESHOLD if result["missed"] else Exit.SUCCESS
