"""The forms that an input may take, and the rules for dtypes."""

import array
import re

import numpy as np
import pytest
from helpers import BLOCK_INPUT, BLOCK_OUTPUT, floats, same

import npu


class OnlyDlpack:
    def __init__(self, source):
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


class OnlyArray:
    def __init__(self, source):
        self.__array__ = source.__array__


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": unaligned,
    "memoryview": memoryview,
    "bytes": lambda x: x.tobytes(),
    "bytearray": lambda x: bytearray(x.tobytes()),
    "unaligned bytes": lambda x: memoryview(b"\0" + x.tobytes())[1:],
    "array.array": lambda x: array.array(x.dtype.char, x.tobytes()),
    "dlpack": lambda x: OnlyDlpack(x.copy()),
    "__array__": OnlyArray,
    "list": lambda x: x.tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_quantized_input(block, form):
    same(block.run([form(BLOCK_INPUT)])[0], BLOCK_OUTPUT)
    same(block.job().run({"input": form(BLOCK_INPUT)})[0], BLOCK_OUTPUT)
    same(block.submit((form(BLOCK_INPUT),)).result()[0], BLOCK_OUTPUT)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_float_input(add, form):
    same(add.run([form(floats(1, 2, 3, 4.5)), floats(10, 20, 30, 40)])[0], floats(11, 22, 33, 44.5))


def test_float64_and_python_numbers_suit_a_float_input(add):
    [total] = add.run({"b": np.array([0.5, 1, 2, np.inf]), "a": [1, 2, 3, 4]})
    same(total, floats(1.5, 3, 5, np.inf))


def test_a_bare_number_fills_an_input_of_one_element(endless):
    same(endless.run([-2])[0], floats(-2))


def test_each_run_returns_arrays_of_its_own(block):
    [first] = block.run([BLOCK_INPUT])
    block.run([np.zeros_like(BLOCK_INPUT)])
    same(first, BLOCK_OUTPUT)
    assert first.flags.writeable


def filled(value):
    return np.full(BLOCK_INPUT.shape, value, object).tolist()


BAD_INPUTS = {
    "none": ([], "1 input"),
    "too many": ([BLOCK_INPUT] * 2, "1 input"),
    "no list": (BLOCK_INPUT, "run([x])"),
    "short": ([bytes(503)], 'input 0 "input" takes u8[1,9,7,8] (504 bytes), got 503 bytes'),
    "transposed": ([BLOCK_INPUT.reshape(1, 7, 9, 8)], "u8[1,7,9,8]"),
    "no batch": ([BLOCK_INPUT[0]], "u8[9,7,8]"),
    "signed": ([BLOCK_INPUT.view(np.int8)], ".astype(numpy.uint8)"),
    "signed buffer": ([array.array("b", bytes(504))], ".astype(numpy.uint8)"),
    "int64": ([BLOCK_INPUT.astype(np.int64)], ".astype(numpy.uint8)"),
    "float32": ([BLOCK_INPUT.astype(np.float32)], "quantize=True"),
    "float64": ([BLOCK_INPUT.astype(np.float64)], "quantize=True"),
    "python floats": ([filled(1.0)], "quantize=True"),
    "too large": ([filled(256)], "256, which does not fit"),
    "negative": ([filled(-1)], "-1, which does not fit"),
    "huge": ([filled(2**70)], "64 bits"),
    "ragged": ([[[1, 2], [3]]], "cannot read"),
    "text": (["image.png"], "got str"),
    "nothing": ([None], "got NoneType"),
    "objects": ([BLOCK_INPUT.astype(object)], "array of object"),
    "missing name": ({}, '"input" is missing'),
}


@pytest.mark.parametrize(("inputs", "cause"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_bad_inputs_leave_every_handle_usable(block, inputs, cause):
    job = block.job()
    for run in (block.run, job.run, block.submit):
        with pytest.raises(npu.InvalidInputError, match=f"^invalid input: .*{re.escape(cause)}"):
            run(inputs)
    same(block.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
    same(job.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


def test_an_unknown_name_lists_the_real_ones(block):
    with pytest.raises(ValueError, match=r"picture.*input"):
        block.run({"picture": BLOCK_INPUT})


@pytest.mark.parametrize(
    "value", [np.ones(4, np.int32), np.ones(4, np.float16), [1e39] * 4, [1j] * 4], ids=repr
)
def test_a_float_input_casts_nothing_else(add, value):
    with pytest.raises(npu.InvalidInputError, match='input 1 "b" takes f32'):
        add.run([floats(1, 2, 3, 4), value])


def test_quantize_takes_and_gives_real_values(block):
    real = (BLOCK_INPUT - 121.0) * 0.05
    expected = (BLOCK_OUTPUT - np.float32(125)) * np.float32(0.08)
    for inputs in ([real], [real.astype(np.float32)], [real.tolist()]):
        same(block.run(inputs, quantize=True)[0], expected)
    same(block.submit([real], quantize=True).result()[0], expected)
    same(block.job(quantize=True).run([real])[0], expected)
    job = block.job()
    same(job.run([real], quantize=True)[0], expected)
    same(job.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
    same(block.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
    with pytest.raises(npu.InvalidInputError, match=r"with quantize=True, input 0 .* takes f32"):
        block.run([BLOCK_INPUT], quantize=True)


def test_quantize_changes_nothing_for_a_float_model(add):
    x = floats(1, 2, 3, 4.5)
    same(add.run([x, x], quantize=True)[0], 2 * x)
