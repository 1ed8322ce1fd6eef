"""Resizing, sampling, suppression, and the operators that move blocks of an image."""

import math
from fractions import Fraction

import numpy as np
import pytest

import npu

from .harness import Const, Open, check, check_op, floats, ints, node, run_op

HALF = Fraction(1, 2)
PLACEMENTS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
ROUNDINGS = {
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
FILTERS = [
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
]


def reals(*numbers):
    return np.float32(numbers)


@pytest.mark.parametrize("placement", [*PLACEMENTS, "align_corners"])
@pytest.mark.parametrize("how", FILTERS)
def test_resize(rng, placement, how):
    options = {"coordinate_transformation_mode": placement, "atol": 1e-4, **how}
    for channels, scales in [(1, (2, 2)), (3, (0.6, 1.7)), (19, (1, 3)), (300, (0.4, 1))]:
        x = floats(rng, 2, channels, 9, 11)
        check_op("Resize", Open(x), None, Const(reals(1, 1, *scales)), **options)
    check_op("Resize", floats(rng, 1, 3, 9, 11), None, None, ints(1, 3, 13, 5), **options)


def nearest_cells(size, count, scale, placement, rounding):
    """By the specification, in exact arithmetic. ONNX Runtime's floats miss some ties."""

    def place(cell):
        centre = (cell + HALF) / scale - HALF
        return {
            "half_pixel": centre,
            "half_pixel_symmetric": centre + (size - count / scale) / 2,
            "pytorch_half_pixel": centre if count > 1 else 0,
            "asymmetric": cell / scale,
            "align_corners": Fraction(cell * (size - 1), max(count - 1, 1)),
        }[placement]

    return np.clip([ROUNDINGS[rounding](place(cell)) for cell in range(count)], 0, size - 1)


@pytest.mark.parametrize("placement", [*PLACEMENTS, "align_corners"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_resize(rng, placement, rounding):
    options = {"coordinate_transformation_mode": placement, "nearest_mode": rounding}

    def check_exactly(x, scales, *operands):
        counts = [int(size * scale) for size, scale in zip(x.shape[2:], scales, strict=True)]
        rows, columns = (
            nearest_cells(*axis, placement, rounding)
            for axis in zip(x.shape[2:], counts, scales, strict=True)
        )
        check_op("Resize", Open(x), *operands, expected=[x[:, :, rows][..., columns]], **options)

    # Floats are exact at these scales.
    for channels, scales in [(1, (2, 2)), (3, (0.5, 1.5)), (19, (1, 4)), (300, (0.25, 1))]:
        x = floats(rng, 2, channels, 8, 12)
        check_op("Resize", Open(x), None, Const(reals(1, 1, *scales)), **options)
    for scales in [("0.6", "1.7"), ("1.2", "1.3"), ("0.4", "3"), ("2/3", "1/3")]:
        scales = [Fraction(scale) for scale in scales]
        check_exactly(floats(rng, 2, 3, 19, 11), scales, None, Const(reals(1, 1, *scales)))
    for before, after in [((9, 11), (13, 5)), ((20, 14), (26, 4)), ((7, 18), (1, 39))]:
        scales = list(map(Fraction, after, before))
        check_exactly(floats(rng, 1, 3, *before), scales, None, None, ints(1, 3, *after))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("size", [(7, 9), (50, 13), (3, 4)])
def test_resize_with_antialiasing(rng, mode, size):
    x, sizes = floats(rng, 1, 3, 40, 37), Const(ints(1, 3, *size))
    check_op("Resize", x, None, None, sizes, mode=mode, antialias=1, exclude_outside=1, atol=1e-4)


@pytest.mark.parametrize(
    "mode, shape, scales",
    [
        ("linear", (5, 7), (2, 1.5)),
        ("linear", (2, 20, 9), (1, 1, 2.5)),
        ("linear", (1, 3, 4, 5, 6), (1, 1, 2, 0.5, 1.5)),
        ("linear", (1, 6, 7, 3), (1, 2, 2, 1)),
        ("nearest", (7,), (3,)),
        ("nearest", (2, 3, 4, 5), (2, 2, 0.5, 3)),
        ("nearest", (1, 2, 3, 4, 5), (1, 1, 2, 2, 2)),
        ("nearest", (1, 2, 3, 4), (1, 1, 1, 1)),
    ],
)
def test_resize_any_axes(rng, mode, shape, scales):
    check_op("Resize", Open(floats(rng, *shape)), None, reals(*scales), mode=mode)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_resize_integers(rng, dtype):
    x = rng.integers(0, 100, (1, 3, 4, 5, 6)).astype(dtype)
    check_op("Resize", x, None, Const(reals(1, 1, 2, 2, 2)))
    if dtype != np.int32:
        check_op("Resize", x[0], None, Const(reals(1, 1, 2, 2)), mode="linear", steps=1)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_resizes(rng, mode):
    x = floats(rng, 1, 3, 8, 9)
    check_op("Upsample", x, scales=[1.0, 1.0, 2.0, 3.0], mode=mode, opset=7)
    check_op("Upsample", x, Const(reals(1, 1, 1.5, 2)), mode=mode, opset=9)
    check_op("Resize", x, Const(reals(1, 1, 0.6, 1.5)), mode=mode, opset=10)
    check_op("Resize", x, Const(reals()), Const(reals()), ints(1, 3, 5, 20), mode=mode, opset=11)
    check_op("Resize", x, reals(), Open(reals()), ints(1, 3, 5, 20), mode=mode, opset=11)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_crop(rng, mode):
    x, region = floats(rng, 2, 3, 8, 9), reals(0, 0, -0.2, 0.9, 1, 1, 0.7, 0.15)
    how = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    (y,) = check_op("Resize", x, region, None, ints(2, 3, 6, 5), mode=mode, **how)
    assert (y[:, :, 0] == 7).all()


def test_resize_to_the_size_of_another_image(rng):
    nodes = [
        node("Shape", ["x"], "outer", end=2),
        node("Shape", ["like"], "inner", start=2),
        node("Concat", ["outer", "inner"], "sizes", axis=0),
        node("Resize", ["x", "", "", "sizes"], mode="linear"),
    ]
    inputs = {"x": floats(rng, 1, 4, 5, 6), "like": floats(rng, 1, 1, 11, 13)}
    check(nodes, inputs, shapes={"x": [None, 4, None, None], "like": [None] * 4})


def test_resize_to_nothing(rng):
    (y,) = run_op("Resize", floats(rng, 1, 1, 4, 4), None, reals(1, 1, 0.1, 2), mode="cubic")
    assert y.shape == (1, 1, 0, 8)


@pytest.mark.parametrize(
    "scales, message",
    [((1, 0), "scale on axis 1 is 0"), ((1, np.nan), "nan"), ((1, 1e30), "longer than")],
)
def test_bad_scales(rng, scales, message):
    with pytest.raises(npu.InvalidInputError, match=message):
        run_op("Resize", floats(rng, 4, 4), None, reals(*scales))
    with pytest.raises(npu.InvalidModelError, match=message):
        run_op("Resize", floats(rng, 4, 4), None, Const(reals(*scales)))


def test_bad_resizes(rng):
    x = floats(rng, 4, 4)
    with pytest.raises(npu.InvalidModelError, match="either 2 scales or 2 sizes, got 3 and 0"):
        run_op("Resize", x, None, reals(1, 1, 1))
    with pytest.raises(npu.InvalidModelError, match='mode is "area", not one of nearest'):
        run_op("Resize", x, None, reals(1, 1), mode="area")
    with pytest.raises(npu.InvalidInputError, match="no cells to sample"):
        run_op("Resize", floats(rng, 0, 4), None, None, ints(2, 2))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(rng, mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    grid = floats(rng, 2, 6, 7, 2)
    check_op("GridSample", Open(floats(rng, 2, 21, 5, 8)), grid, atol=1e-4, **options)
    if mode != "cubic":
        grid = floats(rng, 1, 3, 4, 5, 3)
        check_op("GridSample", floats(rng, 1, 2, 4, 5, 6), grid, atol=1e-4, **options)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_wild_places_stay_in_the_image(mode, padding_mode):
    grid = reals(np.nan, 0, np.inf, 0, 0, -np.inf, 3e38, -1e20).reshape(1, 1, 4, 2)
    x = np.ones((1, 1, 3, 3), np.float32)
    (y,) = run_op("GridSample", x, grid, mode=mode, padding_mode=padding_mode)
    assert np.isin(y.round(5), [0] if padding_mode == "zeros" else [0, 1]).all()


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 5, 6), (2, 1, 3, 4, 5)])
def test_affine_grid(rng, size, align_corners):
    theta = floats(rng, 2, len(size) - 2, len(size) - 1)
    check_op("AffineGrid", Open(theta), Const(ints(*size)), align_corners=align_corners, opset=20)


@pytest.mark.parametrize("sampling_ratio", [0, 2, 5])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(rng, opset, mode, sampling_ratio):
    corners = rng.uniform(-8, 40, (9, 2))
    regions = np.float32(np.hstack([corners, corners + rng.uniform(0.1, 50, (9, 2))]))
    check_op(
        "RoiAlign",
        Open(floats(rng, 2, 19, 20, 24)),
        Open(regions),
        Open(rng.integers(0, 2, 9)),
        output_height=3,
        output_width=4,
        spatial_scale=0.5,
        sampling_ratio=sampling_ratio,
        mode=mode,
        opset=opset,
    )


def test_bad_regions(rng):
    x = floats(rng, 1, 2, 4, 4)
    with pytest.raises(npu.InvalidInputError, match="region 0 is in sample 1, and the batch has 1"):
        run_op("RoiAlign", x, reals([0, 0, 2, 2]), ints(1))
    for size in [1e9, np.inf, np.nan]:
        with pytest.raises(npu.InvalidInputError, match="samples in a bin"):
            run_op("RoiAlign", x, reals([0, 0, size, size]), ints(0))


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("limits", [[], [5], [2**63 - 1, 0.3], [40, 0.5, 0.6], [3, 0.5, 2.0]])
def test_non_max_suppression(rng, centred, limits):
    boxes, scores = rng.random((2, 300, 4), np.float32), rng.random((2, 3, 300), np.float32)
    limits = [ints(n) if isinstance(n, int) else reals(n) for n in limits]
    check_op("NonMaxSuppression", Open(boxes), Open(scores), *limits, center_point_box=centred)


def test_suppression_of_no_boxes(rng):
    check_op("NonMaxSuppression", Open(floats(rng, 1, 0, 4)), Open(floats(rng, 1, 2, 0)), ints(5))


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks(rng, mode):
    x = floats(rng, 2, 18, 4, 5)
    (y,) = check_op("DepthToSpace", Open(x), blocksize=3, mode=mode)
    check_op("SpaceToDepth", Open(y), blocksize=3, mode=mode, opset=28, expected=[x])


def test_col2im(rng):
    x, window = floats(rng, 2, 3 * 6, 4 * 5), {"strides": [2, 1], "dilations": [1, 2]}
    check_op("Col2Im", Open(x), Const(ints(7, 8)), Const(ints(2, 3)), pads=[1, 0, 1, 1], **window)


@pytest.mark.parametrize("seed", range(12))
def test_col2im_of_any_window(seed):
    rng = np.random.default_rng(seed)
    axes = 2 + seed % 2
    block, strides, dilations = rng.integers(1, 4, (3, axes))
    pads, image = rng.integers(0, 4, 2 * axes), rng.integers(7, 12, axes)
    counts = (image + pads[:axes] + pads[axes:] - (block - 1) * dilations - 1) // strides + 1
    x = floats(rng, 2, 2 * block.prod(), counts.prod())
    x = (x * 9).astype(np.int16) if seed % 5 == 0 else x
    window = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}
    # ONNX Runtime differs from ONNX's own reference on the 3-D cases, so this is the definition.
    padded = np.zeros((2, 2, *(image + pads[:axes] + pads[axes:])), x.dtype)
    for tap in np.ndindex(*block):
        spans = zip(tap * dilations, counts, strides, strict=True)
        places = (slice(at, at + (count - 1) * step + 1, step) for at, count, step in spans)
        padded[:, :, *places] += x.reshape(2, 2, *block, *counts)[:, :, *tap]
    expected = [padded[:, :, *map(slice, pads[:axes], pads[:axes] + image)]]
    sizes = Const(image), Const(block) if seed % 3 else block
    check_op("Col2Im", x, *sizes, expected=expected, **window)


def test_center_crop_pad(rng):
    check_op("CenterCropPad", Open(floats(rng, 9, 4, 6)), Const(ints(11, 4)), axes=[-1, 0])
