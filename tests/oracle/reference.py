"""Runs a .tflite file on TensorFlow's reference kernels."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

_RESOLVERS = tf.lite.experimental.OpResolverType


class Reference:
    """One interpreter, whose state carries from run to run.

    `builtin_kernels` is for the operators that the reference set lacks, such as RFFT2D.
    """

    def __init__(self, content: bytes, builtin_kernels: bool = False) -> None:
        self.interpreter = tf.lite.Interpreter(
            model_content=content,
            num_threads=1,
            experimental_op_resolver_type=_RESOLVERS.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            if builtin_kernels
            else _RESOLVERS.BUILTIN_REF,
        )
        self._allocated = False

    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        interpreter = self.interpreter
        details = interpreter.get_input_details()
        for detail, data in zip(details, inputs, strict=True):
            if tuple(detail["shape"]) != data.shape:
                interpreter.resize_tensor_input(detail["index"], data.shape, strict=True)
                self._allocated = False
        if not self._allocated:  # Allocating again would reset the state.
            interpreter.allocate_tensors()
            self._allocated = True
        for detail, data in zip(details, inputs, strict=True):
            interpreter.set_tensor(detail["index"], data)
        interpreter.invoke()
        return [self._read(detail) for detail in interpreter.get_output_details()]

    def shapes(self) -> dict[int, list[int]]:
        """The shapes of the first subgraph's tensors in the last run, by index."""
        details = self.interpreter.get_tensor_details()
        return {detail["index"]: detail["shape"].tolist() for detail in details}

    def _read(self, detail: dict) -> np.ndarray:
        if 0 in detail["shape"]:  # The interpreter refuses to return an empty tensor.
            return np.empty(detail["shape"], detail["dtype"])
        return np.asarray(self.interpreter.get_tensor(detail["index"]))
