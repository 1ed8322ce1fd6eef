"""Holds npu to TensorFlow, on every instruction set that this build and this CPU have."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

import npu

from .reference import Reference
from .writer import Model, Tensor

# Room for float32 sums of a few hundred terms taken in another order.
FLOAT_TOLERANCE = 1e-5


@cache
def contexts() -> dict[str, npu.Context]:
    """One thread on each instruction set, and three on the fastest, by a label for messages."""
    settings = [(isa, 1) for isa in npu.isas()] + [(npu.isas()[-1], 3)]
    return {f"{isa} x{count}": npu.Context(isa=isa, threads=count) for isa, count in settings}


def graphs(content: bytes, **options: Any) -> Iterator[tuple[str, npu.Graph]]:
    """The model loaded on each of the contexts, with that context's label."""
    for label, context in contexts().items():
        with npu.load(content, context=context, **options) as graph:
            yield label, graph


def compare(
    actual: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    label: str = "",
    tolerance: float = FLOAT_TOLERANCE,
) -> None:
    """Types, shapes, integers and booleans must be equal.

    A float may be off by `tolerance` times the larger of 1 and the largest finite magnitude in its
    tensor, since a sum's error follows its terms, not its result. NaNs and infinities must agree.
    """
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        where = f"output {index} on {label}"
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        if theirs.dtype.kind in "fc":
            magnitude = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=1))
            np.testing.assert_allclose(ours, theirs, 0, tolerance * magnitude, err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=where)


def check_file(
    content: bytes,
    runs: Sequence[Sequence[np.ndarray]],
    expected: Sequence[Sequence[np.ndarray]],
    tolerance: float = FLOAT_TOLERANCE,
    **options: Any,
) -> None:
    """Loads a file with `options`, and feeds each of `runs` in turn to one job on each context.

    This is for an answer that does not come from running the same file on TensorFlow.
    """
    for label, graph in graphs(content, **options):
        job = graph.job()
        for number, (inputs, outputs) in enumerate(zip(runs, expected, strict=True)):
            compare(job.run(list(inputs)), outputs, f"{label}, run {number}", tolerance)


def check_unfused(model: Model, outputs: Sequence[Tensor]) -> None:
    """For uint8 RESIZE_BILINEAR and rescaling CONCATENATION, which work in float32.

    Builds of TensorFlow differ there by a step, as their compilers do or do not fuse products and
    sums. All our instruction sets must agree exactly, and be within that step of this build.
    """
    model.outputs = outputs
    content = model.serialize()
    ours = npu.load(content).run(model.samples)
    check_file(content, [model.samples], [ours])
    for actual, expected in zip(ours, Reference(content).run(model.samples), strict=True):
        np.testing.assert_allclose(actual.astype(int), expected.astype(int), 0, 1, strict=True)


def check(
    model: Model,
    outputs: Sequence[Tensor] | None = None,
    *,
    runs: Sequence[Sequence[np.ndarray]] | None = None,
    tolerance: float = FLOAT_TOLERANCE,
    builtin_kernels: bool = False,
) -> list[np.ndarray]:
    """Asserts that npu gives TensorFlow's answer, and returns that answer for the last run.

    outputs          become the model's outputs
    runs             several lists of inputs, fed in turn with the state carried on; by default
                     there is one run, on the inputs' samples
    tolerance        for floats, as `compare` describes; 0 demands equal values
    builtin_kernels  for an operator that TensorFlow's reference set lacks
    """
    if outputs is not None:
        model.outputs = outputs
    runs = runs or [model.samples]
    reference = Reference(model.serialize(), builtin_kernels)
    expected = [reference.run(inputs) for inputs in runs]
    # A converter stores every shape. With open inputs a run's shapes are not the ones to store.
    if all(tensor.table.shapeSignature is None for tensor in model.inputs):
        shapes = reference.shapes()
        for tensor in model.tensors:
            if tensor.table.shape is None and tensor.index in shapes:
                tensor.table.shape, tensor.table.hasRank = shapes[tensor.index], True
    check_file(model.serialize(), runs, expected, tolerance)
    return expected[-1]
