"""npu compare."""

import argparse
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

from .._descriptor import Descriptor, is_quantized
from .._graph import Graph
from .._types import Array, spell, type_of
from ..errors import invalid_argument, invalid_input
from . import options, values
from .arrays import convert, with_batch
from .batch import for_each
from .differences import Difference, Summary, combine, measure
from .documents import print_json
from .failures import Exit, Failure, naming
from .inputs import find_inputs, pixel_masks, read_sample, without_pixel_mask
from .pairing import label, pair_up
from .pictures import Picture, TwinPreparer, add_picture_options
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
    parser.add_argument(
        "--pair",
        type=values.pair,
        action="append",
        metavar="A=B",
        help="an input or output of A, and the one of B that stands for it; repeat for each",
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
    pixels: Array, ports: Sequence[tuple[Graph, int]], preparer: TwinPreparer
) -> tuple[list[Array], list[Picture]]:
    shapes = [graph.inputs[index].shape for graph, index in ports]
    shaped = [side for side, shape in enumerate(shapes) if shape is None or len(shape) > 1]
    if len(shaped) == 1:  # A .cix may know no shape, and then takes the other's.
        picture = preparer.prepare_one(shaped[0], pixels)
        return _share_array(picture.tensor, ports), [picture, picture]
    pictures = preparer.prepare_both(pixels)
    return [each.tensor for each in pictures], pictures


def _pair_all(
    a: Graph, b: Graph, arguments: argparse.Namespace
) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The inputs that files are given for, and the outputs."""
    inputs = without_pixel_mask(a.inputs, arguments), without_pixel_mask(b.inputs, arguments)
    if len(inputs[0]) != len(inputs[1]):
        raise invalid_argument(
            f"A takes {counted(len(a.inputs), 'input')}, but B takes {len(b.inputs)}"
        )
    kinds = {"input": inputs, "output": (a.outputs, b.outputs)}
    given = arguments.pair or []
    is_one_file = os.path.realpath(arguments.a) == os.path.realpath(arguments.b)
    pairs, made = [], set()
    for noun, (ours, theirs) in kinds.items():
        alike = [(label(ours, i),) * 2 for i in range(len(ours))] if is_one_file else []
        pairs.append(pair_up(ours, theirs, noun, [*given, *alike]))
        made |= {(label(ours, i), label(theirs, j)) for i, j in pairs[-1]}
    if unused := [each for each in given if each not in made]:
        raise invalid_argument(
            f"--pair {'='.join(unused[0])} names no two free inputs or outputs of A and B"
        )
    return pairs[0], pairs[1]


class _Comparison:
    def __init__(self, a: Graph, b: Graph, arguments: argparse.Namespace) -> None:
        self._a, self._b, self._arguments = a, b, arguments
        self._input_pairs, self.output_pairs = _pair_all(a, b, arguments)
        self._preparers = [TwinPreparer([(a, i), (b, j)], arguments) for i, j in self._input_pairs]

    def _share(self, sample: Sample, contents: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        for_a, for_b = [], {}
        pictures: Sequence[Picture | None] = [None, None]
        for i, j in self._input_pairs:
            source, ports = sample.sources[i], [(self._a, i), (self._b, j)]
            with naming(source):
                if source.is_picture:
                    arrays, pictures = _share_picture(contents[i], ports, self._preparers[i])
                else:
                    arrays = _share_array(contents[i], ports)
            for_a.append(arrays[0])
            for_b[j] = arrays[1]
        count = len(for_a)
        return (
            for_a + pixel_masks(self._a.inputs[count:], pictures[0]),
            [for_b[j] for j in sorted(for_b)] + pixel_masks(self._b.inputs[count:], pictures[1]),
        )

    def _run(self, name: str, graph: Graph, inputs: list[Array]) -> list[Array]:
        with naming(name):
            outputs = graph.run(inputs, self._arguments.timeout)
        return [real_values(*each) for each in zip(outputs, graph.outputs, strict=True)]

    def __call__(self, sample: Sample) -> Iterator[tuple[str, list[Difference]]]:
        for moment, contents in read_sample(sample, self._a.inputs):
            name = f"{sample.name}, {moment}" if moment else sample.name
            yield name, self._measure(*self._share(sample, contents))

    def _measure(self, for_a: list[Array], for_b: list[Array]) -> list[Difference]:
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
    for sample, result in for_each(find_inputs(a.inputs, arguments), comparison):
        if isinstance(result, Failure):
            failures.append({"input": sample.name, "error": result})
        else:
            measured.append(result)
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
