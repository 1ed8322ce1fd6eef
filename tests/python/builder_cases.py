"""A call of each of the builder's operators, with its result."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

rng = np.random.default_rng(0)
IMAGE = rng.normal(0, 3, (1, 4, 6, 4)).astype(np.float32)
KERNEL = rng.normal(0, 1, (5, 2, 2, 4)).astype(np.float32)
MATRIX = rng.normal(0, 1, (5, 4)).astype(np.float32)
BIAS = rng.normal(0, 1, 5).astype(np.float32)
WINDOWS = sliding_window_view(IMAGE, (2, 2), (1, 2))
BLOCKS = IMAGE.reshape(1, 2, 2, 3, 2, 4).swapaxes(2, 3)
PADDED = np.pad(IMAGE, [(0, 0), (1, 0), (0, 2), (0, 0)])
EXP = np.exp(2 * IMAGE.astype(np.float64))

# Each operator's other arguments, and what NumPy makes of IMAGE.
OPERATORS = {
    "conv2d": (
        {"weights": KERNEL, "bias": BIAS, "stride": (1, 2), "activation": "relu"},
        np.maximum(np.einsum("nyxchw,ohwc->nyxo", WINDOWS[:, :, ::2], KERNEL) + BIAS, 0),
    ),
    "depthwise_conv2d": (
        {"weights": KERNEL[:1], "padding": (1, 0, 0, 2), "dilation": 2},
        np.einsum(
            "nyxchw,hwc->nyxc",
            sliding_window_view(PADDED, (3, 3), (1, 2))[..., ::2, ::2],
            KERNEL[0],
        ),
    ),
    "transposed_conv2d": (
        {"weights": KERNEL, "stride": 2},
        np.einsum("nyxc,ohwc->nyhxwo", IMAGE, KERNEL).reshape(1, 8, 12, 5),
    ),
    "fully_connected": ({"weights": MATRIX, "bias": BIAS}, IMAGE @ MATRIX.T + BIAS),
    "matmul": ({"b": MATRIX, "transpose_b": True}, IMAGE @ MATRIX.T),
    "add": ({"b": MATRIX[0], "activation": "relu6"}, np.clip(IMAGE + MATRIX[0], 0, 6)),
    "sub": ({"b": MATRIX[0]}, IMAGE - MATRIX[0]),
    "mul": ({"b": 2.5}, IMAGE * 2.5),
    "average_pool2d": ({"window": 2}, BLOCKS.mean((3, 4))),
    "max_pool2d": ({"window": 2, "stride": 1}, WINDOWS.max((4, 5))),
    "mean": ({"axes": (1, 2), "keep_dims": True}, IMAGE.mean((1, 2), keepdims=True)),
    "softmax": ({"beta": 2}, EXP / EXP.sum(-1, keepdims=True)),
    "relu": ({}, np.maximum(IMAGE, 0)),
    "relu6": ({}, np.clip(IMAGE, 0, 6)),
    "logistic": ({}, 1 / (1 + np.exp(-IMAGE))),
    "tanh": ({}, np.tanh(IMAGE)),
    "hard_swish": ({}, IMAGE * np.clip(IMAGE + 3, 0, 6) / 6),
    "quantize": ({"type": np.int8, "scale": 0.25, "zero_point": 3}, np.round(IMAGE * 4) + 3),
    "reshape": ({"shape": (-1, 8)}, IMAGE.reshape(-1, 8)),
    "transpose": ({"permutation": (0, 3, 1, 2)}, IMAGE.transpose(0, 3, 1, 2)),
    "pad": ({"before": (0, 1, 0, 0), "after": (0, 0, 2, 0)}, PADDED),
    "slice": ({"begin": (0, 1, 2, 0), "size": (1, 2, -1, 3)}, IMAGE[:, 1:3, 2:, :3]),
    "space_to_depth": ({"block": 2}, BLOCKS.reshape(1, 2, 3, 16)),
    "depth_to_space": ({"block": 2}, IMAGE.reshape(4, 6, 2, 2).swapaxes(1, 2).reshape(1, 8, 12, 1)),
    "resize_bilinear": ({"size": (2, 3), "half_pixel_centers": True}, BLOCKS.mean((3, 4))),
    "resize_nearest": ({"size": (2, 2), "align_corners": True}, IMAGE[:, ::3, ::5]),
    "arg_max": ({"axis": -1}, IMAGE.argmax(-1)),
}
