"""Reads an input from a .npy, .npz or raw file, and gives it the type that the model takes."""

import math
import zipfile
from collections.abc import Callable, Sequence
from typing import IO

import numpy as np

from .._descriptor import Descriptor, is_quantized
from .._native import encode
from .._types import Array, spell, type_of, unpack
from ..errors import InvalidInputError, invalid_input
from .samples import Source
from .tensors import fits, spelled
from .wording import counted

# Not np.load, which takes a file of any other kind for a pickle.
_read_npy: Callable[[IO[bytes]], Array] = np.lib.format.read_array


def _refusal(inputs: Sequence[Descriptor], index: int, got: str) -> InvalidInputError:
    tensor = inputs[index]
    return invalid_input(f'input {index} "{tensor.name}" takes {spelled(tensor)}, got {got}')


def _choose_key(source: Source, keys: list[str], inputs: Sequence[Descriptor], index: int) -> str:
    wanted = inputs[index].name if source.key is None else source.key
    if wanted in keys:
        return wanted
    if source.key is None:
        if len(keys) == len(inputs) and f"arr_{index}" in keys:
            return f"arr_{index}"
        if (
            len(keys) == 1
            and keys[0] not in (tensor.name for tensor in inputs)
            and len(inputs) == 1
        ):
            return keys[0]
    held = ", ".join(f'"{key}"' for key in keys) or "none"
    raise invalid_input(f'it has no array "{wanted}"; it has {held}; FILE.npz:NAME chooses one')


def read_numpy(source: Source, inputs: Sequence[Descriptor], index: int) -> Array:
    with source.path.open("rb") as file:
        try:
            if source.suffix == ".npy":
                array = _read_npy(file)
            else:
                with zipfile.ZipFile(file) as archive:
                    names = [name for name in archive.namelist() if name.endswith(".npy")]
                    keys = [name.removesuffix(".npy") for name in names]
                    with archive.open(f"{_choose_key(source, keys, inputs, index)}.npy") as member:
                        array = _read_npy(member)
        except (InvalidInputError, MemoryError):
            raise
        except Exception as error:  # Damage shows as any of a dozen kinds.
            raise invalid_input(f"NumPy cannot read it as a {source.suffix}: {error}") from error
    if type_of(array.dtype) is None:
        raise _refusal(inputs, index, f"an array of {array.dtype}")
    return array


def read_raw(source: Source, inputs: Sequence[Descriptor], index: int) -> Array:
    """The size of the file settles one dynamic dimension."""
    tensor = inputs[index]
    data = np.frombuffer(source.path.read_bytes(), np.uint8)
    if tensor.type is None:
        return data
    got = counted(data.size, "raw byte")
    if tensor.shape is None or tensor.shape.count(None) > 1:
        raise _refusal(inputs, index, f"{got} with no shape; give it with --shape")
    unit = tensor.typespec.to_shape(1 if size is None else size for size in tensor.shape).byte_size
    open_size = data.size // max(unit, 1) if None in tensor.shape else 1
    if data.size != unit * max(open_size, 1):
        multiple = "a multiple of " * (None in tensor.shape)
        raise _refusal(inputs, index, f"{got}, and not {multiple}{unit:,}")
    shape = [open_size if size is None else size for size in tensor.shape]
    return unpack(encode(data, tensor.type, shape))


def with_batch(array: Array, tensor: Descriptor) -> Array:
    """Adds a batch of 1, if that is all that the array lacks."""
    if tensor.is_spike_train or fits(array.shape, tensor.shape):
        return array
    if tensor.raw_scale is not None and tensor.shape == (math.prod(array.shape),):
        return array.reshape(-1)
    return array[None] if fits((1, *array.shape), tensor.shape) else array


def convert(array: Array, inputs: Sequence[Descriptor], index: int) -> Array:
    """Floats are real values, which are quantized or rounded as need be. Integers must fit."""
    tensor = inputs[index]
    given = type_of(array.dtype)
    if given == tensor.type or tensor.type is None or tensor.is_spike_train:
        return array
    got = spell(given, array.shape)
    is_real = str(given).startswith(("f", "bf"))
    if is_real and tensor.real_type != tensor.type:
        return tensor.quantize(array)
    if is_quantized(tensor):
        raise _refusal(inputs, index, f"{got}; save it in that type, or as floats of real values")
    if array.dtype.kind == "c" and tensor.dtype.kind != "c":
        raise _refusal(inputs, index, got)
    converted = array.astype(tensor.dtype)
    may_round = array.dtype.kind in "fc" and tensor.dtype.kind in "fc"
    if not may_round and not np.array_equal(converted, array):
        raise _refusal(inputs, index, f"{got}, whose values do not all fit")
    return converted
