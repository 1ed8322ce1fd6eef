"""Pictures to tensors, against Pillow's resize and the colour standards' formulas."""

import io
import struct

import numpy as np
import pytest
from helpers import same
from numpy.testing import assert_allclose
from PIL import Image, ImageOps

import npu
from npu import vision

BILINEAR = Image.Resampling.BILINEAR
FORMATS = ("rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420", "yuyv", "nv21", "uyvy")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def described(*shape, type="u8", **fields):
    return npu.Descriptor(name="image", type=type, shape=shape, **fields)


def prepared(image, height, width, **options):
    return vision.prepare(image, described(height, width, 3), **options)[0]


def near(actual, expected, levels):
    assert_allclose(actual.astype(float), np.asarray(expected, float), rtol=0, atol=levels)


def padded(plane, stride):
    rows = plane.reshape(len(plane), -1)
    return np.pad(rows, ((0, 0), (0, stride - rows.shape[1])), constant_values=99).ravel()


def noise_frame(format, width, height, seed):
    half = (width + 1) // 2
    row = {"gray": width, "i420": width, "nv12": 2 * half, "yuyv": 4 * half}
    row |= {"nv21": row["nv12"], "uyvy": row["yuyv"]}
    size = height * row.get(format, width * len(format))
    size += 2 * half * ((height + 1) // 2) * (format in ("nv12", "nv21", "i420"))
    return vision.Frame(noise(size, seed=seed).tobytes(), width, height, format)


@pytest.mark.parametrize("seed", range(30))
def test_stretch_and_crop_are_pillows(seed):
    sizes = np.random.default_rng(seed).uniform(0, 1, 4)
    height, width, rows, columns = (int(400**size) for size in sizes)
    pixels = noise(height, width, 3, seed=seed)
    image = Image.fromarray(pixels)
    # Pillow filters across and then down, and so rounds at another point.
    near(prepared(pixels, rows, columns), image.resize((columns, rows), BILINEAR), 1)
    near(
        prepared(pixels, rows, columns, fit="crop"),
        ImageOps.fit(image, (columns, rows), BILINEAR),
        1,
    )


def test_the_same_size_is_a_copy():
    pixels = noise(131, 77, 3)
    same(prepared(pixels, 131, 77), pixels)
    same(vision.prepare(pixels, described(None, None, None, 3))[0], pixels[None])


def test_shrinking_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (30, 960))
    near(prepared(stripes, 10, 224)[:, 1:-1], np.full((10, 222, 3), 127.5), 1.5)


@pytest.mark.parametrize("size", [(200, 90), (90, 200)])
def test_letterbox(size):
    image = Image.fromarray(noise(size[1], size[0], 3))
    tensor, transform = vision.prepare(image, described(3, 80, 80), fit="letterbox")
    near(tensor.transpose(1, 2, 0), ImageOps.pad(image, (80, 80), BILINEAR, (114,) * 3), 1)
    corner = (0, 22) if size[0] == 200 else (22, 0)
    assert transform.to_picture(*corner) == (0, 0)
    assert transform.to_picture(80 - corner[0], 80 - corner[1]) == pytest.approx(size)


def test_the_transform_of_a_crop():
    _, transform = vision.prepare(noise(100, 300), described(1, 50, 50, 1), fit="crop")
    assert transform == (300, 100, 50, 50, 0.5, 0.5, -50, 0)


@pytest.mark.parametrize("format", ["rgb", "bgr", "rgba", "bgra"])
def test_packed_formats_with_a_stride(format):
    rgba = noise(50, 70, 4)
    data = padded(rgba[..., ["rgba".index(letter) for letter in format]], 300)
    frame = vision.Frame(data[: 49 * 300 + 70 * len(format)], 70, 50, format, 300)
    same(prepared(frame, 33, 21), prepared(rgba[..., :3].copy(), 33, 21))


@pytest.mark.parametrize("color", ["bt601", "bt709", "bt601_full", "bt709_full"])
@pytest.mark.parametrize("format", ["nv12", "nv21", "i420", "yuyv", "uyvy"])
def test_yuv(format, color):
    y = noise(60, 100)
    u, v = noise(2, 60 if format in ("yuyv", "uyvy") else 30, 50, seed=1)
    luma = np.concatenate([padded(y, 128), np.zeros(4 * 128, np.uint8)])
    if format in ("yuyv", "uyvy"):
        samples = (
            [y[:, ::2], u, y[:, 1::2], v] if format == "yuyv" else [u, y[:, ::2], v, y[:, 1::2]]
        )
        data = padded(np.dstack(samples), 256)
        frame = vision.Frame(data, 100, 60, format, 256, color=color)
    else:
        pairs = [padded(np.dstack([u, v] if format == "nv12" else [v, u]), 128)]
        chroma = pairs if format != "i420" else [padded(u, 64), np.zeros(128, "u1"), padded(v, 64)]
        frame = vision.Frame(np.concatenate([luma, *chroma]), 100, 60, format, 128, 64 * 128, color)

    y, u, v = (prepared(plane, 41, 67)[..., 0].astype(float) for plane in (y, u, v))
    u, v = u - 128, v - 128
    if not color.endswith("full"):
        y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    a, b, c, d = (1.5748, 0.18732, 0.46812, 1.8556)
    if "601" in color:
        a, b, c, d = (1.402, 0.34414, 0.71414, 1.772)
    expected = np.dstack([y + a * v, y - b * u - c * v, y + d * u])
    near(prepared(frame, 41, 67), expected.clip(0, 255), 0.55)


def test_grey_is_pillows():
    image = Image.fromarray(noise(40, 90, 3))
    for shape in [(1, 40, 90, 1), (1, 1, 40, 90), (None, 40, 90)]:
        near(vision.prepare(image, described(*shape))[0].reshape(40, 90), image.convert("L"), 1)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_every_instruction_set_gives_the_same_bytes(format, antialias):
    contexts = [npu.Context(threads=1, isa=isa) for isa in npu.isas()]
    for seed in range(9):
        width, height, columns, rows = np.random.default_rng(seed).integers(4, 150, 4).tolist()
        frame = noise_frame(format, width, height, seed)
        input = described(*[(rows, columns, 3), (3, rows, columns)][seed % 2])
        options = {"fit": ("stretch", "crop", "letterbox")[seed % 3], "antialias": antialias}
        first, *rest = (vision.prepare(frame, input, **options, context=c)[0] for c in contexts)
        for tensor in rest:
            same(tensor, first)


@pytest.mark.parametrize("options", [{"fit": "letterbox"}, {"antialias": False}])
@pytest.mark.parametrize("format", ["rgb", "nv12"])
def test_threads_share_a_large_frame_and_give_the_same_bytes(format, options):
    frame, input = noise_frame(format, 1600, 900, 0), described(3, 420, 400)
    one, three = (
        vision.prepare(frame, input, **options, context=npu.Context(threads=threads))[0]
        for threads in (1, 3)
    )
    same(three, one)


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64", "u8", "s8", "s16"])
@pytest.mark.parametrize("planar", [False, True])
def test_mean_std_order_and_layout(type, planar):
    pixels = noise(20, 31, 3)
    mean, std = np.float32([123.7, 116.3, 103.5]), np.float32([58.4, 57.1, 57.4])
    expected = (pixels[None, ..., ::-1] - mean) / std
    expected = expected.transpose(0, 3, 1, 2) if planar else expected
    fields = {} if "f" in type else {"scale": 1 / 64, "zero_point": 100}
    input = described(*expected.shape, type=type, **fields)
    if fields:
        limits = np.iinfo(input.dtype)
        steps = np.trunc(expected * 64.0 + np.copysign(0.5, expected))
        expected = (steps + 100).clip(limits.min, limits.max)
    tensor, _ = vision.prepare(pixels, input, mean=mean, std=std, order="bgr")
    same(tensor, expected.astype(input.dtype))


@pytest.mark.parametrize(
    ("type", "scale", "zero_point", "expected"),
    [
        ("u8", 1 / 128, 128, [0, 51, 255]),
        ("s8", 1 / 255, -128, [-128, -77, 127]),
        ("s8", 2 / 255, -1, [-128, -77, 127]),
        ("s32", 1, 0, [0, 51, 255]),
    ],
)
def test_with_no_mean_or_std(type, scale, zero_point, expected):
    input = described(1, 3, 1, type=type, scale=scale, zero_point=zero_point)
    tensor, _ = vision.prepare(np.uint8([[0, 51, 255]]), input)
    same(tensor.ravel(), np.array(expected, input.dtype))


@pytest.mark.parametrize(("type", "scale"), [("f32", 1), ("f16", 1), ("s16", 0.001)])
def test_a_scaling_that_is_not_known_is_asked_for(type, scale):
    with pytest.raises(npu.InvalidArgumentError, match='give the option "scaling"'):
        vision.prepare(noise(2, 2), described(2, 2, 3, type=type, scale=scale))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scaling": "0..1"}, [1, 0.2, 0]),
        ({"scaling": "-1..1"}, [1, -0.6, -1]),
        ({"scaling": "0..255", "order": "bgr"}, [0, 51, 255]),
        ({"scaling": "imagenet"}, [0.515 / 0.229, -0.256 / 0.224, -0.406 / 0.225]),
        ({"scaling": "imagenet", "order": "bgr"}, [-0.406 / 0.225, -0.256 / 0.224, 0.515 / 0.229]),
        ({"scaling": "caffe"}, [-103.939, 51 - 116.779, 255 - 123.68]),
    ],
)
def test_scalings_by_name(options, expected):
    tensor, _ = vision.prepare(
        np.uint8([[[255, 51, 0]]]), described(1, 1, 3, type="f32"), **options
    )
    assert_allclose(tensor.ravel(), expected, atol=1e-5)


def test_without_antialiasing_only_the_nearest_pixels_count():
    pixels = noise(40, 60, 3)
    blocks = pixels.reshape(10, 4, 15, 4, 3)[:, 1:3, :, 1:3].mean((1, 3))
    same(prepared(pixels, 10, 15, antialias=False), (blocks + 0.5).astype("u1"))


def test_an_open_side_keeps_the_aspect():
    assert vision.prepare(noise(20, 204), described(None, 3, 48, None))[0].shape == (1, 3, 48, 490)
    assert vision.prepare(noise(20, 204), described(1, None, 102, 3))[0].shape == (1, 10, 102, 3)


def test_views_of_arrays():
    pixels = noise(60, 80, 3)
    views = [pixels[5:50, 7:70], pixels[..., ::-1], pixels[::-2], pixels[:, ::-1], pixels[..., 1]]
    for view in [*views, pixels.transpose(1, 0, 2), pixels[:1, 3:9, ::-1]]:
        same(prepared(view, 20, 30), prepared(view.copy(), 20, 30))


def test_size_layout_and_out():
    out = np.zeros((1, 3, 5, 3), np.uint8)
    input = described(1, 3, None, None)
    tensor, _ = vision.prepare(noise(9, 9, 3), input, size=(3, 5), out=out)
    assert tensor is out
    same(vision.prepare(noise(9, 9, 3), described(1, 3, 5, 3), layout="nchw")[0], out)
    same(out[0].transpose(1, 2, 0), prepared(noise(9, 9, 3), 5, 3))


@pytest.mark.parametrize(
    ("image", "shape", "options", "message"),
    [
        (vision.Frame(bytes(11), 2, 2), None, {}, "input: a 2x2 rgb .* 12 bytes, got 11"),
        (vision.Frame(bytes(16), 2, 2), None, {}, "12 bytes, got 16; if it is padded"),
        (vision.Frame(bytes(16), 2, 2, stride=5), None, {}, "rows of 6 bytes, got a stride of 5"),
        (vision.Frame(bytes(5), 2, 2, "nv12"), None, {}, "6 bytes, got 5"),
        (vision.Frame(bytes(6), 2, 2, "nv12", 2, 3), None, {}, "chroma offset of 3"),
        (vision.Frame(b"", 0, 2), None, {}, "a width and a height from 1"),
        (vision.Frame(b"", -1, 2), None, {}, "width takes a whole number"),
        (vision.Frame(b"", 2, 2, "mjpg"), None, {}, 'yuyv, nv21, uyvy, got "mjpg"'),
        (vision.Frame(bytes(12), 2, 2, color="srgb"), None, {}, 'bt709_full, got "srgb"'),
        (np.zeros((4, 4, 3)), None, {}, r"got f64\[4,4,3\]"),
        (noise(3, 8, 8), None, {}, r"got u8\[3,8,8\]"),
        (None, None, {}, "picture takes a path"),
        (noise(2, 2), (1, 10), {}, r'"image" is u8\[1,10\], and a picture is'),
        ([noise(2, 2)] * 5, (4, 8, 8, 3), {}, "holds 4 pictures, got 5"),
        ([], None, {}, "the list is empty"),
        (noise(2, 2), (1, None, None, None), {}, 'give the option "layout"'),
        (noise(2, 2), None, {"scaling": "0..1", "std": 2}, "not both"),
        (noise(2, 2), None, {"scaling": "keras"}, "imagenet, caffe"),
        (noise(2, 2), (1, 8, 8, 1), {"scaling": "imagenet"}, "for 3 channels"),
        (noise(2, 2), None, {"mean": 250}, "clip most levels"),
        (noise(2, 2), None, {"region": (5, 0, 1, 1)}, '"region" takes'),
        ([noise(2, 2)] * 3, None, {"region": [(0, 0, 1, 1)] * 2}, "2 regions for 3 frames"),
        (noise(2, 2), None, {"std": 0.229}, "multiply .* by 255"),
        (noise(2, 2), None, {"std": 127.5}, "fewer than 8 levels"),
        (noise(2, 2), None, {"mean": 0.485}, "multiply .* by 255"),
        (noise(2, 2), None, {"mean": (1, 2)}, "one for each of 3 channels"),
        (noise(2, 2), None, {"mean": float("nan")}, '"mean" takes'),
        (noise(2, 2), None, {"size": (9, 9)}, '"size" takes'),
        (noise(2, 2), None, {"out": np.empty(3)}, "out takes"),
    ],
)
def test_mistakes_are_named(image, shape, options, message):
    with pytest.raises(npu.Error, match=message):
        vision.prepare(image, described(*shape or (1, 8, 8, 3)), **options)


def saved(image, format="png", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", ["png", "jpeg", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_files_are_turned_upright(orientation, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(Image.fromarray(noise(4, 6, 3)), format, exif=exif)
    same(vision.open(file), np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file)))))


def test_malformed_exif_does_not_cost_the_picture():
    pixels = noise(4, 6, 3)
    same(vision.open(saved(Image.fromarray(pixels), exif=b"not a TIFF header")), pixels)
    # The orientation 6, and a resolution that is text.
    tags = struct.pack("<HHIIHHI4s", 0x112, 3, 1, 6, 0x11A, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    same(vision.open(saved(Image.fromarray(pixels), exif=exif)), np.rot90(pixels, -1))


def test_grey_alpha_palette_and_16_bits():
    palette = Image.fromarray(np.uint8([[0, 1]]))
    palette.putpalette([9, 8, 7, 1, 2, 3])
    deep = Image.fromarray(np.uint16([[100 * 257, 65535]]))
    for file, first in [
        (saved(Image.fromarray(np.uint8([[100, 255]]))), [100] * 3),
        (saved(Image.fromarray(np.uint8([[[100, 255], [0, 0]]]))), [100] * 3),
        (saved(Image.fromarray(np.uint8([[[9, 8, 7, 255], [1, 2, 3, 0]]]))), [9, 8, 7]),
        (saved(palette, transparency=1), [9, 8, 7]),
        (saved(deep), [100] * 3),
        (saved(deep, "tiff"), [100] * 3),
        (b"P5 2 1 65535\n\x64\x64\xff\xff", [100] * 3),
    ]:
        same(vision.open(file), np.uint8([[first, [255] * 3]]))


def test_32_bits_are_levels_up_to_255_or_refused():
    levels = Image.fromarray(np.int32([[0, 100, 255]]))
    for picture in (levels, saved(levels, "tiff")):
        same(vision.open(picture), np.uint8([[[0] * 3, [100] * 3, [255] * 3]]))
    for low, high in [(0, 256), (-1, 9), (0, 2**31 - 1)]:
        with pytest.raises(npu.InvalidInputError, match=f"integers from {low} to {high}, whose"):
            vision.open(saved(Image.fromarray(np.int32([[low, high]])), "tiff"))


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"io: cannot read .*absent\.jpg"):
        vision.open(tmp_path / "absent.jpg")
    with pytest.raises(npu.InvalidInputError, match="not an image file"):
        vision.open(b"no picture")
    with pytest.raises(npu.InvalidInputError, match="truncated"):
        vision.open(saved(Image.fromarray(noise(64, 64, 3)), "jpeg")[:1500])
