"""Recurrent and stateful models as TensorFlow's own converter writes them."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import npu

from .generate import values
from .harness import check_file
from .reference import Reference


def convert(function, specs, owner=None):
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], owner or tf.Module())
    return converter.convert()


def check_converted(content, runs, operators):
    reference = Reference(content)
    expected = [reference.run(inputs) for inputs in runs]
    used = {op["op_name"] for op in reference.interpreter._get_ops_details()}
    assert used >= operators
    check_file(content, runs, expected)


@pytest.mark.parametrize(
    "make_layer",
    [
        lambda: keras.layers.LSTM(12, return_sequences=True),
        lambda: keras.layers.GRU(12),
        lambda: keras.layers.Bidirectional(keras.layers.SimpleRNN(12, return_sequences=True)),
    ],
    ids=["lstm", "gru", "bidirectional"],
)
def test_keras_recurrent_layer(rng, make_layer):
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input(batch_shape=[2, 20, 7]), make_layer()])
    content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    check_converted(content, [[values(rng, np.float32, [2, 20, 7])] for _ in range(2)], {"WHILE"})
    assert tuple(npu.load(content).outputs[0].shape) == model.output_shape


def test_while_loop_that_collects_rows(rng):
    def powers(x, count):
        def step(turn, power, rows):
            return turn + 1, power * x, tf.concat([rows, power[None]], 0)

        return tf.while_loop(
            lambda turn, *_: turn < count,
            step,
            [0, x, x[None]],
            [tf.TensorShape([]), x.shape, tf.TensorShape([None, 4])],
        )[2]

    content = convert(powers, [tf.TensorSpec([4]), tf.TensorSpec([], tf.int32)])
    runs = [[values(rng, np.float32, [4]), np.array(count, np.int32)] for count in [3, 0, 6]]
    check_converted(content, runs, {"WHILE"})


def test_cond(rng):
    def either(x):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: x @ tf.tanh(x), lambda: tf.exp(x[:1]))

    x = values(rng, np.float32, [3, 3])
    check_converted(convert(either, [tf.TensorSpec([3, 3])]), [[x], [-x], [x]], {"IF"})


def test_variables_in_a_loop_and_a_branch(rng):
    owner = tf.Module()
    owner.window = tf.Variable(tf.ones([4, 3]))
    owner.total = tf.Variable([0.5, 1.5, 2.5])

    def stream(x):
        def step(turn):
            owner.total.assign_add(owner.window[turn])
            return [turn + 1]

        owner.window.assign(tf.concat([owner.window[1:], x[None]], 0))
        tf.while_loop(lambda turn: turn < 4, step, [0])
        tf.cond(x[0] > 0, lambda: owner.total.assign(owner.total * 0.5), owner.total.read_value)
        return owner.total + 0

    content = convert(stream, [tf.TensorSpec([3])], owner)
    runs = [[values(rng, np.float32, [3])] for _ in range(6)]
    check_converted(content, runs, {"CALL_ONCE", "ASSIGN_VARIABLE", "WHILE", "IF"})
