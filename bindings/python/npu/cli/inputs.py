"""Reads the files of a sample as a model's inputs."""

import argparse
from collections.abc import Sequence

from .. import vision
from .._descriptor import Descriptor
from .._graph import Graph
from .._types import Array
from .arrays import convert, read_numpy, read_raw, with_batch
from .failures import naming
from .pictures import Picture, Preparer, note_idle_options
from .samples import RAW_SUFFIXES, Sample, Source, find_samples


def find_inputs(inputs: Sequence[Descriptor], arguments: argparse.Namespace) -> list[Sample]:
    samples = find_samples(arguments.inputs, inputs)
    note_idle_options(samples, arguments)
    return samples


def read_array(source: Source, inputs: Sequence[Descriptor], index: int) -> Array:
    return (read_raw if source.suffix in RAW_SUFFIXES else read_numpy)(source, inputs, index)


class SampleReader:
    def __init__(
        self, graph: Graph, metadata: vision.Metadata, arguments: argparse.Namespace
    ) -> None:
        self._inputs = graph.inputs
        self._preparers = [Preparer([each], [metadata], arguments) for each in graph.inputs]

    def read(self, sample: Sample) -> tuple[list[Array], Picture | None]:
        """The arrays, and the first picture among the files."""
        arrays, pictures = [], []
        for index, (source, tensor) in enumerate(zip(sample.sources, self._inputs, strict=True)):
            with naming(source):
                if source.is_picture:
                    array, picture = self._preparers[index].prepare(
                        vision.open(source.path), tensor
                    )
                    pictures.append(picture)
                else:
                    array = with_batch(read_array(source, self._inputs, index), tensor)
                    array = convert(array, self._inputs, index)
            arrays.append(array)
        return arrays, pictures[0] if pictures else None
