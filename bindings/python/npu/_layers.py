"""The builder's operators as methods. docs/builder.md describes each."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict, Unpack

from numpy.typing import DTypeLike

from ._descriptor import Descriptor
from ._types import Array


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Operand(Descriptor):
    """A tensor of a `Builder`, with the type and shape that were worked out for it."""

    _owner: object = None


class Result(TypedDict, total=False):
    """What may be declared of an operator's result."""

    name: str
    type: DTypeLike
    scale: float
    zero_point: int


# An array stands for a constant that is not quantized.
In: TypeAlias = Operand | Array
Pair: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Literal["same", "valid"] | Sequence[int]
Activation: TypeAlias = Literal["none", "relu", "relu6"] | None


class Layers(abc.ABC):
    """Each method also takes the result's `name`, `type`, `scale` and `zero_point`."""

    @abc.abstractmethod
    def op(
        self,
        op: str,
        inputs: Sequence[In | None],
        attributes: Mapping[str, object] | None = None,
        **result: Unpack[Result],
    ) -> Operand: ...

    def conv2d(
        self,
        x: In,
        weights: In,
        bias: In | None = None,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = "valid",
        activation: Activation = None,
        **result: Unpack[Result],
    ) -> Operand:
        """A convolution with weights of the shape [out, kh, kw, in]."""
        window = {"stride": stride, "dilation": dilation, "padding": padding}
        return self.op("conv2d", [x, weights, bias], window | {"activation": activation}, **result)

    def depthwise_conv2d(
        self,
        x: In,
        weights: In,
        bias: In | None = None,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = "valid",
        activation: Activation = None,
        **result: Unpack[Result],
    ) -> Operand:
        """A convolution of each channel alone, with weights of the shape [1, kh, kw, out]."""
        window = {"stride": stride, "dilation": dilation, "padding": padding}
        return self.op(
            "depthwise_conv2d", [x, weights, bias], window | {"activation": activation}, **result
        )

    def transposed_conv2d(
        self,
        x: In,
        weights: In,
        bias: In | None = None,
        *,
        stride: Pair = 1,
        padding: Padding = "valid",
        activation: Activation = None,
        **result: Unpack[Result],
    ) -> Operand:
        """An upsampling convolution with weights of the shape [out, kh, kw, in]."""
        attributes = {"stride": stride, "padding": padding, "activation": activation}
        return self.op("transposed_conv2d", [x, weights, bias], attributes, **result)

    def fully_connected(
        self,
        x: In,
        weights: In,
        bias: In | None = None,
        *,
        activation: Activation = None,
        **result: Unpack[Result],
    ) -> Operand:
        """[..., in] by weights of the shape [out, in] gives [..., out]."""
        attributes = {"activation": activation}
        return self.op("fully_connected", [x, weights, bias], attributes, **result)

    def matmul(
        self,
        a: In,
        b: In,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        **result: Unpack[Result],
    ) -> Operand:
        """A matrix product that broadcasts leading dimensions."""
        attributes = {"transpose_a": transpose_a, "transpose_b": transpose_b}
        return self.op("matmul", [a, b], attributes, **result)

    def add(
        self, a: In, b: In, *, activation: Activation = None, **result: Unpack[Result]
    ) -> Operand:
        """a + b, with broadcasting."""
        return self.op("add", [a, b], {"activation": activation}, **result)

    def sub(
        self, a: In, b: In, *, activation: Activation = None, **result: Unpack[Result]
    ) -> Operand:
        """a - b, with broadcasting."""
        return self.op("sub", [a, b], {"activation": activation}, **result)

    def mul(
        self, a: In, b: In, *, activation: Activation = None, **result: Unpack[Result]
    ) -> Operand:
        """a * b, with broadcasting."""
        return self.op("mul", [a, b], {"activation": activation}, **result)

    def average_pool2d(
        self,
        x: In,
        window: Pair,
        *,
        stride: Pair | None = None,
        padding: Padding = "valid",
        activation: Activation = None,
        **result: Unpack[Result],
    ) -> Operand:
        """The mean of each window. The stride defaults to the window."""
        attributes = {
            "window": window,
            "stride": stride,
            "padding": padding,
            "activation": activation,
        }
        return self.op("average_pool2d", [x], attributes, **result)

    def max_pool2d(
        self,
        x: In,
        window: Pair,
        *,
        stride: Pair | None = None,
        padding: Padding = "valid",
        activation: Activation = None,
        **result: Unpack[Result],
    ) -> Operand:
        """The largest value of each window. The stride defaults to the window."""
        attributes = {
            "window": window,
            "stride": stride,
            "padding": padding,
            "activation": activation,
        }
        return self.op("max_pool2d", [x], attributes, **result)

    def mean(
        self, x: In, axes: int | Sequence[int], *, keep_dims: bool = False, **result: Unpack[Result]
    ) -> Operand:
        """The mean over `axes`."""
        return self.op("mean", [x], {"axes": axes, "keep_dims": keep_dims}, **result)

    def softmax(self, x: In, *, beta: float = 1.0, **result: Unpack[Result]) -> Operand:
        """The softmax of beta * x over the last axis."""
        return self.op("softmax", [x], {"beta": beta}, **result)

    def relu(self, x: In, **result: Unpack[Result]) -> Operand:
        """max(x, 0)."""
        return self.op("relu", [x], **result)

    def relu6(self, x: In, **result: Unpack[Result]) -> Operand:
        """x, kept between 0 and 6."""
        return self.op("relu6", [x], **result)

    def logistic(self, x: In, **result: Unpack[Result]) -> Operand:
        """1 / (1 + exp(-x))."""
        return self.op("logistic", [x], **result)

    def tanh(self, x: In, **result: Unpack[Result]) -> Operand:
        """The hyperbolic tangent."""
        return self.op("tanh", [x], **result)

    def hard_swish(self, x: In, **result: Unpack[Result]) -> Operand:
        """x * relu6(x + 3) / 6."""
        return self.op("hard_swish", [x], **result)

    def quantize(self, x: In, **result: Unpack[Result]) -> Operand:
        """From f32 or an integer type to the result's `type`, `scale` and `zero_point`."""
        return self.op("quantize", [x], **result)

    def dequantize(self, x: In, **result: Unpack[Result]) -> Operand:
        """The real values, as f32."""
        return self.op("dequantize", [x], **result)

    def reshape(self, x: In, shape: Sequence[int], **result: Unpack[Result]) -> Operand:
        """The same elements in another shape, in which one -1 is worked out."""
        return self.op("reshape", [x], {"shape": shape}, **result)

    def transpose(self, x: In, permutation: Sequence[int], **result: Unpack[Result]) -> Operand:
        """Axis i of the result is axis permutation[i] of x."""
        return self.op("transpose", [x], {"permutation": permutation}, **result)

    def concatenate(self, inputs: Sequence[In], axis: int, **result: Unpack[Result]) -> Operand:
        """Joins tensors along `axis`."""
        return self.op("concatenate", inputs, {"axis": axis}, **result)

    def pad(
        self, x: In, before: Sequence[int], after: Sequence[int], **result: Unpack[Result]
    ) -> Operand:
        """Adds real zeros, by a count for each axis."""
        return self.op("pad", [x], {"before": before, "after": after}, **result)

    def slice(
        self, x: In, begin: Sequence[int], size: Sequence[int], **result: Unpack[Result]
    ) -> Operand:
        """A part of x. A size of -1 runs to the end."""
        return self.op("slice", [x], {"begin": begin, "size": size}, **result)

    def space_to_depth(self, x: In, block: int, **result: Unpack[Result]) -> Operand:
        """Moves each square of block by block pixels into the channels."""
        return self.op("space_to_depth", [x], {"block": block}, **result)

    def depth_to_space(self, x: In, block: int, **result: Unpack[Result]) -> Operand:
        """The inverse of `space_to_depth`."""
        return self.op("depth_to_space", [x], {"block": block}, **result)

    def resize_bilinear(
        self,
        x: In,
        size: Sequence[int],
        *,
        align_corners: bool = False,
        half_pixel_centers: bool = False,
        **result: Unpack[Result],
    ) -> Operand:
        """Resizes to (rows, columns) by interpolation."""
        attributes = {
            "size": size,
            "align_corners": align_corners,
            "half_pixel_centers": half_pixel_centers,
        }
        return self.op("resize_bilinear", [x], attributes, **result)

    def resize_nearest(
        self,
        x: In,
        size: Sequence[int],
        *,
        align_corners: bool = False,
        half_pixel_centers: bool = False,
        **result: Unpack[Result],
    ) -> Operand:
        """Resizes to (rows, columns) by the nearest pixel."""
        attributes = {
            "size": size,
            "align_corners": align_corners,
            "half_pixel_centers": half_pixel_centers,
        }
        return self.op("resize_nearest", [x], attributes, **result)

    def arg_max(self, x: In, axis: int, **result: Unpack[Result]) -> Operand:
        """The index of the largest value along `axis`, as s32 unless `type` is s64."""
        return self.op("arg_max", [x], {"axis": axis}, **result)
