"""The odd ways in which real .tflite files say things."""

import io
import zipfile

import numpy as np
import pytest

import npu

from .generate import quant, values
from .harness import check, check_file
from .layers import Scheme, parameters
from .reference import Reference
from .writer import Model, Out, Quant

UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}


def depthwise(rng, **options):
    """A model of one layer with a depth multiplier of 2."""
    model = Model()
    x = model.input(values(rng, np.int8, [1, 6, 5, 3]), quant(rng, np.int8))
    weights, bias, out = parameters(rng, model, Scheme(np.int8, True), x, [1, 3, 2, 6], 3)
    options = {"depth_multiplier": 2} | UNIT_STRIDES | options
    model.outputs = [model.op("DEPTHWISE_CONV_2D", [x, weights, bias], out, **options)]
    return model


def answer(model):
    return Reference(model.serialize()).run(model.samples)


def check_bytes(model, content):
    check_file(content, [model.samples], [Reference(content).run(model.samples)])


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_opcode_field_names_the_operator(rng, unset):
    model = depthwise(rng)
    check_bytes(model, model.serialize(lambda root: setattr(root.operatorCodes[0], unset, 0)))


def test_opcode_above_127_is_read_from_the_wide_field():
    model = Model()
    model.outputs = [model.op("HASHTABLE_SIZE", [model.input(np.int32(0))], Out(np.int64))]
    with pytest.raises(npu.Error, match=r"^unsupported.*HASHTABLE_SIZE"):
        npu.load(model.serialize())


def test_unused_opcode_is_no_reason_to_refuse(rng):
    model = depthwise(rng)
    expected = answer(model)
    model.opcode(32, 1, "NeverCalled")
    check_file(model.serialize(), [model.samples], [expected])


def test_bytes_in_buffer_zero_make_nothing_constant(rng):
    model = depthwise(rng)
    expected = answer(model)
    model.buffers[0] = bytes(range(90))  # The input's size.
    check_file(model.serialize(), [model.samples], [expected])


def test_tensors_may_have_empty_buffers_of_their_own(rng):
    model = depthwise(rng)
    for tensor in [*model.inputs, *model.outputs]:
        tensor.table.buffer = len(model.buffers)
        model.buffers.append(b"")
    check(model)


def with_buffers_appended(model, overrun=0):
    start, room = 4096, 256

    def move(root):
        for index, buffer in enumerate(root.buffers[1:]):
            buffer.offset, buffer.size = start + index * room + overrun, len(buffer.data)
            buffer.data = None

    tail = b"".join(data.ljust(room, b"\0") for data in model.buffers[1:])
    return model.serialize(move).ljust(start, b"\0") + tail


def test_buffers_may_follow_the_flatbuffer(rng):
    model = depthwise(rng)
    check_file(with_buffers_appended(model), [model.samples], [answer(model)])


@pytest.mark.parametrize("overrun", [250, 2**40, 2**64 - 4096 - 260])
def test_buffer_past_the_end_of_the_file_is_refused(rng, overrun):
    with pytest.raises(npu.Error, match=r"^invalid model"):
        npu.load(with_buffers_appended(depthwise(rng), overrun))


def test_buffer_offset_of_one_means_unused(rng):
    def mark(root):
        for buffer in root.buffers:
            buffer.offset = 1

    model = depthwise(rng)
    check_bytes(model, model.serialize(mark))


def test_metadata_zip_may_be_appended(rng):
    model = depthwise(rng)
    file = io.BytesIO(model.serialize())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    check_bytes(model, file.getvalue())


@pytest.mark.parametrize(
    ("size", "second_input", "option", "expected"),
    [
        (12, np.array([3, 4], np.int32), None, (3, 4)),
        (12, None, [2, -1], (2, 6)),
        (12, np.array([3, 4], np.int32), [2, 6], (3, 4)),
        (12, np.array([[3, 4]], np.int32), [2, 6], (2, 6)),
        (12, np.array([3, 4], np.int64), [2, 6], (2, 6)),
        (1, None, [0], ()),
        (1, None, None, ()),
    ],
)
def test_where_reshape_finds_its_shape(rng, size, second_input, option, expected):
    model = Model()
    inputs = [model.input(values(rng, np.uint8, [size]), Quant(0.1))]
    if second_input is not None:
        inputs.append(model.constant(second_input))
    [y] = check(model, [model.op("RESHAPE", inputs, new_shape=option)])
    assert y.shape == expected


@pytest.mark.parametrize("stated", [0, 1, 7])
def test_depth_multiplier_comes_from_the_shapes(rng, stated):
    check(depthwise(rng, depth_multiplier=stated))


@pytest.mark.parametrize("stored", [[], [1, 1, 1, 6], [9, 9]])
def test_stored_output_shape_is_ignored(rng, stored):
    model = depthwise(rng)
    model.outputs[0].table.shape = stored
    check(model)
    assert tuple(npu.load(model.serialize()).outputs[0].shape) == (1, 6, 5, 6)


def test_shape_signature_opens_an_axis(rng):
    model = depthwise(rng)
    model.inputs[0].table.shapeSignature = [-1, 6, 5, 3]
    check(model, runs=[model.samples, [values(rng, np.int8, [4, 6, 5, 3])]])
    assert tuple(npu.load(model.serialize()).inputs[0].shape) == (None, 6, 5, 3)


def test_quantized_dimension_past_the_rank_of_a_bias(rng):
    model = depthwise(rng)
    expected = answer(model)
    model.tensors[model.operators[0].inputs[2]].table.quantization.quantizedDimension = 3
    check_file(model.serialize(), [model.samples], [expected])


def test_omitted_padding_is_same_and_omitted_dilation_is_one(rng):
    [y] = check(depthwise(rng))
    assert y.shape == (1, 6, 5, 6)


def test_omitted_stride_is_zero_and_refused(rng):
    with pytest.raises(npu.Error, match=r"^invalid model.*stride"):
        npu.load(depthwise(rng, stride_w=0).serialize())


def test_omitted_softmax_beta_is_zero(rng):
    model = Model()
    [y] = check(model, [model.op("SOFTMAX", [model.input(values(rng, np.float32, [2, 4]))])])
    assert (y == 0.25).all()


def test_operator_may_lack_its_options_table(rng):
    model = Model()
    a, b = (model.input(values(rng, np.uint8, [9]), Quant(0.1, 128)) for _ in range(2))
    model.outputs = [model.op("ADD", [a, b])]
    model.operators[0].builtinOptionsType, model.operators[0].builtinOptions = 0, None
    check(model)


def test_tensors_may_lack_names(rng):
    model = depthwise(rng)
    for tensor in model.tensors:
        tensor.table.name = None
    check(model)


def test_output_may_be_an_input_a_constant_or_a_repeat(rng):
    model = depthwise(rng)
    check(model, [*model.outputs, *model.inputs, model.constant([4, 5]), *model.outputs])


def test_input_may_go_unread(rng):
    model = depthwise(rng)
    model.input(values(rng, np.float32, [3]))
    check(model)


def test_a_signature_that_names_a_missing_tensor_is_passed_over():
    model = Model()
    x = model.input(np.float32([1, -2]), name="x")
    model.outputs = [model.op("RELU", [x])]
    model.signature("serve", {"in": x}, {"out": model.outputs[0]})

    def renumber(root):
        root.signatureDefs[0].inputs[0].tensorIndex = 703

    graph = npu.load(model.serialize(renumber))
    assert (graph.inputs[0].name, graph.outputs[0].name) == ("x", "out")
    assert graph.run([np.float32([1, -2])])[0].tolist() == [1, 0]


def test_a_variable_needs_a_shape_to_start_from():
    model = Model()
    kept = model.tensor(np.float32, shape=[5, -1], name="h", variable=True)
    model.outputs = [model.op("ADD", [model.input(np.float32([1])), kept])]
    with pytest.raises(npu.InvalidModelError, match=r'"h" starts as zeros.*open shape \[5,\?\]'):
        npu.load(model.serialize())


class NewerTable:
    """Stands for a table of the schema's, with one field that is set: a byte, or a list of them."""

    def __init__(self, field, value):
        self.field, self.value = field, value

    def Pack(self, builder):
        vector = builder.CreateByteVector(self.value) if isinstance(self.value, bytes) else None
        builder.StartObject(self.field + 1)
        if vector is None:
            builder.PrependUint8Slot(self.field, self.value, 0)
        else:
            builder.PrependUOffsetTRelativeSlot(self.field, vector, 0)
        return builder.EndObject()


def with_options(op, table):
    model = Model()
    x = model.input(np.ones((2, 2), np.float32))
    operands = [x, model.constant(np.ones((2, 2), np.float32)), None]
    model.outputs = [model.op(op, operands if op == "FULLY_CONNECTED" else [x], Out(np.float32))]
    return model.serialize(
        lambda root: setattr(root.subgraphs[0].operators[0], "builtinOptions", table)
    )


@pytest.mark.parametrize(
    "op, field, value, reason",
    [
        ("FULLY_CONNECTED", 5, b"spec", "quant_spec"),
        ("FULLY_CONNECTED", 6, 1, "field 6 of its options"),
        ("SOFTMAX", 1, 1, "field 1 of its options"),
        ("CAST", 2, 1, "field 2 of its options"),
        ("EXP", 0, 1, "field 0 of its options"),
    ],
)
def test_an_option_that_we_do_not_read_is_refused(op, field, value, reason):
    with pytest.raises(npu.UnsupportedError, match=f"{op}.*{reason}"):
        npu.load(with_options(op, NewerTable(field, value)))
    # At its default, a field says nothing.
    npu.load(with_options(op, NewerTable(field, type(value)())))


def test_a_field_of_quantization_that_we_do_not_read_is_refused(rng):
    def edit(root):
        root.subgraphs[0].tensors[0].quantization = NewerTable(7, 1)

    with pytest.raises(npu.UnsupportedError, match="field 7 of its quantization"):
        npu.load(depthwise(rng).serialize(edit))
