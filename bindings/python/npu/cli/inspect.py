"""npu inspect."""

import argparse
import collections
import contextlib
import os
from collections.abc import Iterable, Sequence
from typing import Any

from .. import nir, vision
from .._descriptor import Descriptor, is_quantized
from .._graph import Graph
from .._outline import Outline, read_outline
from .._reports import Step
from ..errors import DeviceError, Error, InvalidModelError, LimitError, UnsupportedError
from .documents import print_json
from .failures import Exit, describe_failure, with_flags
from .options import add_load_options, load_graph, load_options
from .structure import describe_structure, show_structure
from .tensors import spelled
from .text import show, show_section, table
from .wording import byte_size, counted, operator_names, quantity, shortened

SUMMARY = "describes a model, and says why if it cannot run"
USAGE = "MODEL [options]"
EXAMPLES = """examples:
  npu inspect model.tflite --plan
  npu inspect model.tflite --device delegate:libteflon.so --placement"""

# The library's words for a NIR file whose time constants the default step does not fit.
_LACKS_DT = 'give the option "dt"'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite, .onnx, .nir or .cix file")
    parser.add_argument("--plan", action="store_true", help="list every step of the plan")
    parser.add_argument("--placement", action="store_true", help="list every operator's device")
    add_load_options(parser)


def _count_operators(names: Iterable[str], steps: Sequence[Step] = ()) -> list[dict[str, Any]]:
    counts = collections.Counter(names)
    macs: collections.Counter[str] = collections.Counter()
    for step in steps:
        macs[step.op] += step.macs
    return [{"op": op, "count": count, "macs": macs[op]} for op, count in counts.most_common()]


def _describe_vision(model: Graph | Outline) -> dict[str, Any] | None:
    if not any(tensor.vision for tensor in model.inputs):
        return None
    known = vision.describe(model)
    return {
        "task": known.task,
        "head": known.head,
        "labels": known.labels,
        "facts": [fact._asdict() for fact in known.facts],
        "reason": known.reason and with_flags(known.reason),
        "problem": known.problem,
    }


def _describe_graph(graph: Graph, declared: Outline | None) -> dict[str, Any]:
    placement = graph.placement()
    facts: dict[str, Any] = {
        "device": graph.device,
        "fallback_reason": graph.fallback_reason,
        "signature": graph.signature,
        "signatures": graph.signatures,
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "weight_bytes": graph.memory().weights,
        "placement": placement,
        "vision": _describe_vision(graph),
    }
    steps: Sequence[Step] = ()
    try:
        plan = graph.plan()
    except Error as error:
        # The sizes that a model suggests for its dynamic dimensions need not work.
        facts["plan_error"] = describe_failure(error)
    else:
        steps = plan.steps
        facts |= {"macs": plan.macs, "arena_bytes": plan.arena_size}
        facts |= {"plan": steps, "plan_is_complete": plan.complete}
    # An outline also has the operators inside loops and branches.
    names = [row.op for row in (declared.operators if declared else placement)]
    return facts | {"operators": _count_operators(names, steps)}


def _try_outline(arguments: argparse.Namespace) -> Outline | None:
    try:
        return read_outline(arguments.model, load_options(arguments))
    except Error:
        return None


def _describe_outline(declared: Outline) -> dict[str, Any]:
    return {
        "signature": declared.signature,
        "signatures": declared.signatures,
        "inputs": declared.inputs,
        "outputs": declared.outputs,
        "weight_bytes": declared.constant_size,
        "vision": _describe_vision(declared),
        "operators": _count_operators(operator.op for operator in declared.operators),
    }


def _describe(arguments: argparse.Namespace) -> dict[str, Any]:
    """Fails only if nothing can be told of the file."""
    known: dict[str, Any] = {}
    refusal = None
    try:
        with load_graph(arguments.model, arguments) as graph:
            known = _describe_graph(graph, _try_outline(arguments))
    except Error as error:
        blames_model = isinstance(
            error, UnsupportedError | InvalidModelError | DeviceError | LimitError
        )
        if not blames_model and _LACKS_DT not in str(error):
            raise
        refusal = error
        if declared := _try_outline(arguments):
            known = _describe_outline(declared)
    if not known or any(tensor.is_spike_train for tensor in known["inputs"]):
        with contextlib.suppress(Error):
            known["nir"] = describe_structure(nir.read(arguments.model))
    if refusal and not known:
        raise refusal
    return {
        "model": arguments.model,
        "file_bytes": os.path.getsize(arguments.model) if os.path.isfile(arguments.model) else None,
        "can_run": refusal is None,
        "reason": refusal and describe_failure(refusal),
        **dict.fromkeys(["device", "fallback_reason", "signature", "weight_bytes", "arena_bytes"]),
        **dict.fromkeys(["macs", "plan", "plan_is_complete", "plan_error", "nir", "vision"]),
        **{name: [] for name in ("signatures", "inputs", "outputs", "operators", "placement")},
        **known,
    }


def _plan_summary(facts: dict[str, Any]) -> str:
    if facts["plan_error"]:
        return f"none until --shape gives the dynamic sizes ({facts['plan_error'].message})"
    if facts["plan"] is None:
        return ""
    text = f"{counted(len(facts['plan']), 'step')}, {quantity(facts['macs'])} MACs"
    text += " so far" * (not facts["plan_is_complete"])
    if any(tensor.shape is None or None in tensor.shape for tensor in facts["inputs"]):
        text += ", with dynamic sizes at their defaults (--shape sets them)"
    return text if facts["plan_is_complete"] else f"{text}; the rest depends on the data"


def _overview(facts: dict[str, Any]) -> list[str]:
    memory = [
        f"{byte_size(facts[key])} {use}"
        for key, use in (("weight_bytes", "of weights"), ("arena_bytes", "of arena for each job"))
        if facts[key]
    ]
    others = [name for name in facts["signatures"] if name != facts["signature"]]
    structure = facts["nir"]
    rows = {
        "Model": facts["model"],
        "File": "" if facts["file_bytes"] is None else byte_size(facts["file_bytes"]),
        "NIR": structure
        and f"version {structure['version'] or 'absent'}, "
        f"{counted(len(structure['nodes']), 'node')}, "
        f"{counted(structure['parameters'], 'parameter')}",
        "Signature": (facts["signature"] or "") + (f" (also {', '.join(others)})" * bool(others)),
        "Runs on": facts["device"],
        "Cannot run": facts["reason"] and facts["reason"].message,
        "Memory": ", ".join(memory),
        "Plan": _plan_summary(facts),
    }
    return table(["", ""], [row for row in rows.items() if row[1]])


def _tensor_table(tensors: Sequence[Descriptor]) -> list[str]:
    def quantization(tensor: Descriptor) -> tuple[object, object]:
        if tensor.axis is not None:
            return f"{len(tensor.axis_scales)} along axis {tensor.axis}", ""
        return (f"{tensor.scale:.6g}", tensor.zero_point) if is_quantized(tensor) else ("", "")

    rows = [
        (index, each.name, spelled(each), f"{each.size:,}" * (each.size > 0), *quantization(each))
        for index, each in enumerate(tensors)
    ]
    return table([">#", "name", "type", ">bytes", ">scale", ">zero point"], rows)


def _vision_table(known: dict[str, Any]) -> list[str]:
    def value(fact: dict[str, str]) -> str:
        if fact["name"] != "labels":
            return shortened(fact["value"])
        return shortened(f"{fact['value']}: {', '.join(known['labels'])}")

    rows = [(fact["name"], value(fact), fact["source"]) for fact in known["facts"]]
    remarks = {"Not recognized": known["reason"], "Passed over": known["problem"]}
    lines = table(["fact", "value", "from"], rows) if rows else []
    return lines + [f"{title}: {text}" for title, text in remarks.items() if text]


def _operator_table(operators: Sequence[dict[str, Any]], total: int) -> list[str]:
    rows = [
        (row["op"], row["count"])
        + ((quantity(row["macs"]), f"{row['macs'] / total:.1%}") if row["macs"] else ("", ""))
        for row in operators
    ]
    return table(["operator", ">count", ">MACs", ">share"], rows)


def _placement_table(facts: dict[str, Any], lists_all: bool) -> list[str]:
    if lists_all:
        rows = [
            (row.index, row.op, row.device, row.reason, shortened(row.name))
            for row in facts["placement"]
        ]
        return table([">#", "operator", "device", "reason", "output"], rows)
    groups = collections.Counter((row.device, row.reason) for row in facts["placement"])
    counts = [(device, count, reason) for (device, reason), count in groups.most_common()]
    return table(["device", ">operators", "reason"], counts)


def _plan_table(steps: Sequence[Step]) -> list[str]:
    rows = [
        (
            *(index, operator_names(step), step.kernel, step.device),
            *(quantity(step.macs) if step.macs else "", byte_size(step.bytes)),
            shortened(step.name),
        )
        for index, step in enumerate(steps)
    ]
    return table([">step", "operator", "kernel", "device", ">MACs", ">touches", "output"], rows)


def execute(arguments: argparse.Namespace) -> Exit:
    facts = _describe(arguments)
    if arguments.json:
        print_json(facts)
        return Exit.SUCCESS
    show(*_overview(facts))
    show_section("Inputs", _tensor_table(facts["inputs"]))
    show_section("Outputs", _tensor_table(facts["outputs"]))
    if facts["vision"]:
        show_section("Vision", _vision_table(facts["vision"]))
    if facts["nir"]:
        show_structure(facts["nir"])
    else:
        show_section("Operators", _operator_table(facts["operators"], facts["macs"]))
    show_section("Placement", _placement_table(facts, arguments.placement))
    if arguments.plan:
        show_section("Plan", _plan_table(facts["plan"] or ()))
    return Exit.SUCCESS
