"""Reads the files of a sample as a model's inputs."""

import argparse
import contextlib
from collections.abc import Generator, Sequence

import numpy as np

from .._descriptor import Descriptor
from .._types import Array
from ..errors import InvalidArgumentError, invalid_input
from .arrays import convert, read_numpy, read_raw, with_batch
from .failures import naming
from .frames import Moment, read_frames
from .pictures import Keywords, Picture, lacks_scaling, note_idle_options, prepare
from .samples import RAW_SUFFIXES, Sample, Source, find_samples, names_array


def without_pixel_mask(
    inputs: Sequence[Descriptor], arguments: argparse.Namespace
) -> Sequence[Descriptor]:
    """The inputs that need files. DETR's mask needs none, as with vision.predict."""
    has_mask = len(inputs) == 2 and inputs[1].name == "pixel_mask"
    is_given = any(names_array(w) or w.startswith("pixel_mask=") for w in arguments.inputs)
    return inputs[:1] if has_mask and len(inputs[1].shape or ()) == 3 and not is_given else inputs


def pixel_masks(tensors: Sequence[Descriptor], picture: Picture | None) -> list[Array]:
    """For the inputs that `without_pixel_mask` left out."""
    if not tensors:
        return []
    if picture is None:
        raise invalid_input('the input "pixel_mask" needs a file, unless the other is a picture')
    [mask] = tensors
    sizes = picture.batch, picture.transform.tensor_height, picture.transform.tensor_width
    shape = [own or size for own, size in zip(mask.shape or (), sizes, strict=True)]
    return [np.ones(shape, mask.dtype)]


def find_inputs(inputs: Sequence[Descriptor], arguments: argparse.Namespace) -> list[Sample]:
    samples = find_samples(arguments.inputs, without_pixel_mask(inputs, arguments))
    note_idle_options(samples, arguments)
    return samples


def read_sample(
    sample: Sample, inputs: Sequence[Descriptor]
) -> Generator[tuple[Moment | None, list[Array]], None, None]:
    """Each file's array or pixels, for each frame. A file with no frames serves them all."""
    contents, clips = [], {}
    moment = None
    with contextlib.ExitStack() as stack:
        for index, source in enumerate(sample.sources):
            with naming(source):
                if not source.is_picture:
                    read = read_raw if source.suffix in RAW_SUFFIXES else read_numpy
                    contents.append(read(source, inputs, index))
                    continue
                frames = stack.enter_context(contextlib.closing(read_frames(source)))
                first = next(frames)
            contents.append(first.pixels)
            if first.moment:
                clips[index] = frames
                moment = moment or first.moment
        yield moment, list(contents)
        while clips:
            following = {}
            for index, frames in clips.items():
                with naming(sample.sources[index]):
                    if frame := next(frames, None):
                        following[index] = frame
            if not following:
                return
            if len(following) < len(clips):
                raise invalid_input("the files have different numbers of frames")
            for index, frame in following.items():
                contents[index] = frame.pixels
            yield following[min(following)].moment, list(contents)


def _prepare(pixels: Array, tensor: Descriptor, keywords: Keywords, is_timed: bool) -> Picture:
    try:
        return prepare(pixels, tensor, keywords)
    except InvalidArgumentError as error:
        if not is_timed or not lacks_scaling(error, keywords):
            raise
    return prepare(pixels, tensor, keywords | {"scaling": "0..1"})


def as_inputs(
    sources: Sequence[Source],
    contents: Sequence[Array],
    inputs: Sequence[Descriptor],
    keywords: Keywords,
    *,
    is_timed: bool = False,
) -> tuple[list[Array], Picture | None]:
    """The arrays, and the first picture among them. Any scaling will do if the run `is_timed`."""
    arrays, pictures = [], []
    for index, (source, content) in enumerate(zip(sources, contents, strict=True)):
        with naming(source):
            if source.is_picture:
                pictures.append(_prepare(content, inputs[index], keywords, is_timed))
                arrays.append(pictures[-1].tensor)
            else:
                arrays.append(convert(with_batch(content, inputs[index]), inputs, index))
    picture = pictures[0] if pictures else None
    return arrays + pixel_masks(inputs[len(arrays) :], picture), picture
