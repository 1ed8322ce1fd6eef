"""Random quantized weights, biases and output scales for convolutions and matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .generate import between, log_uniform, pick, quant, values, zero_point
from .writer import Out, Quant, Subgraph, Tensor


@dataclass(frozen=True)
class Scheme:
    dtype: type
    per_channel: bool

    def __str__(self) -> str:
        return np.dtype(self.dtype).name + ("_per_channel" if self.per_channel else "")


SCHEMES = [Scheme(np.uint8, False), Scheme(np.int8, False), Scheme(np.int8, True)]


def parameters(
    rng: Generator,
    graph: Subgraph,
    scheme: Scheme,
    x: Tensor,
    shape: Sequence[int],
    axis: int = 0,
) -> tuple[Tensor, Tensor, Out]:
    """Weights of `shape` with output channels along `axis`, a bias, and the result's description.

    The output's scale is fitted to the sums' likely size, since saturated results would hide
    rounding errors.
    """
    channels = shape[axis]
    weights = values(rng, scheme.dtype, shape)
    offset = zero_point(rng, np.uint8) if scheme.dtype == np.uint8 else 0
    scale = quant(rng, scheme.dtype, 1e-4, 0.1).scale
    scales = np.float32(scale * rng.uniform(0.3, 1, channels) if scheme.per_channel else scale)

    terms = weights.size // channels
    x_mean = np.iinfo(scheme.dtype).min + 127.5 - x.quant.zero_point
    w_mean = weights.mean() - offset
    noise = np.sqrt(terms * (80**2 + x_mean**2) * (80**2 + w_mean**2))
    # The bias takes away the sums' mean, as a trained one roughly does.
    centre = -x_mean * w_mean * terms * pick(rng, [1, 1, 0.5])
    bias = np.round(centre + noise * rng.uniform(-0.5, 0.5, channels)).astype(np.int32)

    product = np.float32(x.quant.scale) * scales
    step = (noise + abs(centre) / 8) / 64 * log_uniform(rng, 0.5, 2)
    if between(rng, 0, 4) == 0:  # A ratio that is a power of two makes ties common.
        step = 2.0 ** round(np.log2(step))
    return (
        graph.constant(weights, Quant(scales, offset, axis if scheme.per_channel else 0)),
        graph.constant(bias, Quant(product)),
        Out(scheme.dtype, Quant(x.quant.scale * scale * step, zero_point(rng, scheme.dtype))),
    )


def window(rng: Generator, dilated: bool = True) -> tuple[list[int], list[int], dict]:
    """An image size, a kernel size that fits it, and the options for any stride and padding."""
    options = {"padding": pick(rng, ["SAME", "VALID"])}
    image, kernel = [], []
    for axis in "hw":
        size = pick(rng, [1, 2, 3, 3, 3, 4, 5, 7])
        dilation = pick(rng, [1, 1, 2, 3]) if dilated else 1
        reach = (size - 1) * dilation + 1
        kernel.append(size)
        image.append(between(rng, reach if options["padding"] == "VALID" else 1, reach + 12))
        options[f"stride_{axis}"] = pick(rng, [1, 1, 2, 2, 3, 4])
        if dilated:
            options[f"dilation_{axis}_factor"] = dilation
    return image, kernel, options
