"""npu compare."""

import argparse
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

from .._agreement import Channels, Matches
from .._descriptor import Descriptor, is_quantized
from .._graph import Graph
from .._types import Array, spell, type_of
from ..errors import invalid_argument, invalid_input
from . import options, values
from .answers import add_answer_options
from .arrays import convert, with_batch
from .batch import for_each
from .differences import Difference, combine, measure
from .documents import print_json
from .failures import Exit, Failure, naming
from .inputs import find_inputs, pixel_masks, read_sample, without_pixel_mask
from .layers import Layers, show_layers
from .objects import ObjectMatcher
from .pairing import label, pair_up
from .pictures import Picture, TwinPreparer, add_picture_options
from .samples import Sample
from .tensors import fits, in_one_shape, real_values, rearranged
from .text import note, show, show_section, table
from .wording import counted, number

SUMMARY = "runs two models, or one on two devices, and judges whether their answers differ"
USAGE = "A B INPUT... [options]"
EXAMPLES = """examples:
  npu compare int8.tflite float.tflite photos/ --min-top1 0.98
  npu compare float.onnx int8.onnx photos/ --layers
  npu compare model.cix model.onnx photos/ --mean 127.5 --std 127.5 --min-top1 0.95
  npu compare model.tflite model.tflite photos/ --device-b delegate:libteflon.so"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a model")
    parser.add_argument("b", metavar="B", help="another model, or the same one")
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="as for npu run on A")
    parser.add_argument("--device-a", metavar="DEVICE", help="as --device, for A")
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
    parser.add_argument(
        "--layers", action="store_true", help="give the error at each tensor that both models name"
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
    group.add_argument(
        "--min-kept",
        type=values.fraction,
        default=0.9,
        metavar="X",
        help="the least share of objects that both find (default: 0.9)",
    )
    group.add_argument(
        "--min-channel",
        type=values.real,
        default=0.25,
        metavar="X",
        help="the least likeness of any channel, from -1 to 1 (default: 0.25)",
    )
    add_answer_options(parser)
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


@dataclasses.dataclass(frozen=True)
class _Measured:
    """One sample. Outputs that list the objects found may differ in shape, and have no entry."""

    name: str
    differences: dict[int, Difference]
    matches: Matches | None

    def badness(self) -> tuple[float, ...]:
        summary = combine(list(self.differences.values()))
        missed = self.matches.count - self.matches.kept if self.matches else 0
        return -missed, summary.min_cosine, -summary.max_error


class _Comparison:
    def __init__(self, a: Graph, b: Graph, arguments: argparse.Namespace) -> None:
        self._a, self._b, self._arguments = a, b, arguments
        self._input_pairs, self.output_pairs = _pair_all(a, b, arguments)
        self._preparers = [TwinPreparer([(a, i), (b, j)], arguments) for i, j in self._input_pairs]
        self._objects = ObjectMatcher(a, b, self.output_pairs, arguments)
        self.channels = [Channels() for _ in self.output_pairs]
        self.layers = Layers(a, b, arguments) if arguments.layers else None

    def _share(
        self, sample: Sample, contents: Sequence[Array]
    ) -> tuple[list[Array], list[Array], Sequence[Picture | None]]:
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
            pictures,
        )

    def _run(self, name: str, graph: Graph, inputs: list[Array]) -> list[Array]:
        with naming(name):
            return graph.run(inputs, self._arguments.timeout)

    def __call__(self, sample: Sample) -> Iterator[_Measured]:
        for moment, contents in read_sample(sample, self._a.inputs):
            for_a, for_b, pictures = self._share(sample, contents)
            from_a = self._run(self._arguments.a, self._a, for_a)
            from_b = self._run(self._arguments.b, self._b, for_b)
            matches = self._objects.match(from_a, from_b, pictures)
            differences = self._measure(from_a, from_b, has_objects=matches is not None)
            if self.layers:
                self.layers.add(for_a, for_b)
            name = f"{sample.name}, {moment}" if moment else sample.name
            yield _Measured(name, differences, matches)

    def _measure(
        self, from_a: list[Array], from_b: list[Array], has_objects: bool
    ) -> dict[int, Difference]:
        differences = {}
        for column, (i, j) in enumerate(self.output_pairs):
            ours, theirs = self._a.outputs[i], self._b.outputs[j]
            a, b = in_one_shape(real_values(from_a[i], ours), real_values(from_b[j], theirs))
            if a.shape == b.shape:
                differences[column] = measure(a, b, ours)
                if not has_objects and not self._objects.classifies and not ours.is_spike_train:
                    self.channels[column].add(a, b)
            elif not has_objects:
                raise invalid_input(
                    f'output "{ours.name}" of A is {spell("", a.shape)}, '
                    f'but "{theirs.name}" of B is {spell("", b.shape)}'
                )
        return differences


def _missed(
    outputs: Sequence[dict[str, Any]], objects: Matches | None, arguments: argparse.Namespace
) -> list[str]:
    limits = [
        ("max_error", "an error", "above --max-error", arguments.max_error, 1),
        ("min_cosine", "a cosine", "below --min-cosine", arguments.min_cosine, -1),
        ("top1_agreement", "a top-1 agreement", "below --min-top1", arguments.min_top1, -1),
    ]
    missed = []
    if objects and objects.agreement < arguments.min_kept:
        share = f"{objects.agreement:.1%}, below --min-kept {arguments.min_kept:g}"
        missed.append(f"B's objects differ from A's: {objects}, which is {share}")
    missed += [
        f'output "{output["a"]}" has {noun} of {output[key]:.7g}, {words} {limit:.7g}'
        for key, noun, words, limit, sign in limits
        for output in outputs
        if limit is not None and output[key] is not None and not sign * output[key] <= sign * limit
    ]
    return missed + [
        f'channel {worst["index"]} on axis {worst["axis"]} of output "{output["a"]}" has a '
        f"likeness of {worst['likeness']:.3g}, below --min-channel {arguments.min_channel:g}"
        for output in outputs
        if (worst := output["worst_channel"]) and worst["likeness"] < arguments.min_channel
    ]


def _worst_channel(channels: Channels) -> dict[str, Any] | None:
    worst = channels.worst()
    return worst and {"axis": channels.axis, "index": worst[0], "likeness": worst[1]}


def _counts(matches: Matches | None) -> dict[str, Any] | None:
    names = ("kept", "changed", "lost", "gained", "agreement")
    return {name: getattr(matches, name) for name in names} if matches else None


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
        | dataclasses.asdict(
            combine([each.differences[column] for each in measured if column in each.differences])
        )
        | {"worst_channel": _worst_channel(comparison.channels[column])}
        for column, (i, j) in enumerate(pairs)
    ]
    if arguments.min_top1 is not None and all(each["top1_agreement"] is None for each in outputs):
        raise invalid_argument("--min-top1 needs an output with a score for each class")

    matched = [each.matches for each in measured if each.matches]
    objects = sum(matched, Matches()) if matched else None
    if objects and not objects.count:
        note("neither model is sure of any object in these samples, so they prove little")
    missed = _missed(outputs, objects, arguments)
    return {
        "a": {"model": arguments.a, "device": a.device},
        "b": {"model": arguments.b, "device": b.device},
        "samples": len(measured),
        "objects": _counts(objects),
        "outputs": outputs,
        "layers": comparison.layers and comparison.layers.rows(),
        "unpaired": {
            side: [each.name for index, each in enumerate(graph.outputs) if index not in paired]
            for side, graph, paired in zip("ab", (a, b), zip(*pairs, strict=True), strict=True)
        },
        "worst": [
            {"input": each.name, "objects": _counts(each.matches)}
            | dataclasses.asdict(combine(list(each.differences.values())))
            for each in sorted(measured, key=_Measured.badness)[: arguments.worst]
        ],
        "failures": failures,
        "missed": missed,
        "passed": not missed and not failures,
    }


def _figures(row: dict[str, Any]) -> tuple[str, ...]:
    top1 = "" if row["top1_agreement"] is None else f"{row['top1_agreement']:.1%}"
    return number(row["max_error"]), number(row["mean_error"]), f"{row['min_cosine']:.6f}", top1


def _objects(row: dict[str, Any]) -> str:
    counts = row["objects"]
    return str(Matches(*list(counts.values())[:4])) if counts else ""


def _channel(row: dict[str, Any]) -> str:
    return "{index}: {likeness:.4f}".format(**row["worst_channel"]) if row["worst_channel"] else ""


def _show(result: dict[str, Any]) -> None:
    failed = f", and {len(result['failures']):,} that failed" * bool(result["failures"])
    rows = [(side.upper(), "{model} on {device}".format(**result[side])) for side in "ab"]
    rows.append(("Samples", f"{result['samples']:,}{failed}"))
    if result["objects"]:
        rows.append(("Objects", f"{_objects(result)}: {result['objects']['agreement']:.1%} agree"))
    rows += [
        (f"Only in {side.upper()}", ", ".join(names))
        for side, names in result["unpaired"].items()
        if names
    ]
    show(*table(["", ""], rows))
    headings = [">max error", ">mean error", ">min cosine", ">same top-1"]
    outputs = [
        (row["a"], row["b"], *_figures(row), f"{row['mean_cosine']:.6f}", _channel(row))
        for row in result["outputs"]
    ]
    show_section("Outputs", table(["A", "B", *headings, ">mean cosine", ">worst channel"], outputs))
    if result["samples"] > 1:
        worst = [(row["input"], *_figures(row), _objects(row)) for row in result["worst"]]
        show_section("Worst files", table(["file", *headings, "objects"], worst))
    show_layers(result["layers"] or [])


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
