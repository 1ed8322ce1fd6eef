"""Preparing a 1080p frame, and decoding each head, from Python."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import npu
from npu import vision

from .measure import Work, interleaved, print_table

_TARGET_MS = 3
_MASKS_TARGET_MS = 10
_BITS_BY_FORMAT = {"rgb": 24, "bgr": 24, "rgba": 32, "nv12": 12, "i420": 12, "yuyv": 16}
_CLASSIFIER = npu.Descriptor(type="u8", shape=(1, 224, 224, 3))
_DETECTOR = npu.Descriptor(type="f32", shape=(1, 3, 640, 640))
_LETTERBOX = vision.Transform(1920, 1080, 640, 640, 1 / 3, 1 / 3, 0, 140)


def _preparations(context: npu.Context | None) -> Iterator[tuple[str, Work]]:
    for format, bits in _BITS_BY_FORMAT.items():
        pixels = np.random.default_rng(0).bytes(1920 * 1080 * bits // 8)
        frame = vision.Frame(pixels, 1920, 1080, format)
        prepare = functools.partial(vision.prepare, frame, context=context)
        yield f"prepare 1080p {format} to u8 224x224", functools.partial(prepare, _CLASSIFIER)
        yield (
            f"prepare 1080p {format} to f32 640x640, letterbox",
            functools.partial(prepare, _DETECTOR, fit="letterbox", scaling="0..1"),
        )
    for width, height in [(1920, 1080), (1280, 720), (810, 1080)]:
        picture = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        yield (
            f"prepare {width}x{height} rgb to f32 640x640, as for YOLO",
            functools.partial(vision.prepare, picture, _DETECTOR, head="yolov8", context=context),
        )
    yield (
        "prepare a turned 400x400 region of it to u8 224x224",
        functools.partial(prepare, _CLASSIFIER, region=(600, 300, 1000, 700, 0.5)),
    )


def _decodings() -> Iterator[tuple[str, Work]]:
    random = np.random.default_rng(0)
    noise = random.random((1, 84, 8400), np.float32)
    # A busy street: 300 anchors pass the threshold. In the noise, they all do.
    scene = noise.copy()
    scene[:, 4:] *= 0.05
    scene[0, random.integers(4, 12, 300), random.integers(0, 8400, 300)] = 0.9
    for name, reals in [
        ("300 candidates", scene),
        ("8400 candidates", noise),
        ("transposed", scene.transpose(0, 2, 1)),
    ]:
        for type, scale, zero_point in [("f32", 1, 0), ("f16", 1, 0), ("s8", 1 / 255, -128)]:
            output = npu.Descriptor(
                type=type, shape=reals.shape, scale=scale, zero_point=zero_point
            )
            work = functools.partial(vision.detect, [output.quantize(reals)], [output], _LETTERBOX)
            yield f"decode yolov8 {type} 84x8400, {name}", work


def _scene(anchors: int, scores: int, extras: int, objects: int = 30) -> NDArray[Any]:
    """A row for each anchor, in pixels of 640. Ten anchors find each object, 100 to 300 wide."""
    random = np.random.default_rng(0)
    rows = random.uniform(0, 0.05, (anchors, 4 + scores + extras))
    rows[:, 4 + scores :] = random.standard_normal((anchors, extras))
    for index, chosen in enumerate(random.choice(anchors, (objects, 10), replace=False)):
        rows[chosen, :4] = random.uniform([150, 150, 100, 100], [490, 490, 300, 300])
        rows[chosen, 4 + index % scores] = random.uniform(0.6, 0.9, 10)
    return rows[None]


def _with_objectness(rows: NDArray[Any]) -> NDArray[Any]:
    return np.insert(rows, 4, rows[..., 4:].max(2), axis=2)


def _parking_lot(objects: int) -> NDArray[Any]:
    """Oriented boxes of one class in 1024 pixels, 15 to 45 long. Ten anchors find each."""
    random = np.random.default_rng(0)
    rows = random.uniform(0, 0.05, (21504, 20))
    cars = random.uniform([0, 0, 15, 10, 0.6, 0], [1024, 1024, 45, 20, 0.6, 1.5], (objects, 6))
    found = cars.repeat(10, 0) + random.uniform(0, [1, 1, 1, 1, 0.3, 0.05], (10 * objects, 6))
    chosen = random.choice(len(rows), len(found), replace=False)
    rows[chosen, :5], rows[chosen, -1] = found[:, :5], found[:, 5]
    return rows.T[None]


def _blobs(channels: int, side: int) -> NDArray[Any]:
    """Maps that are smooth over 8 cells."""
    coarse = np.random.default_rng(0).standard_normal((1, channels, side // 8 + 1, side // 8 + 1))
    return coarse.repeat(8, 2).repeat(8, 3)[..., :side, :side]


def _head_cases() -> Iterator[tuple[str, int, list[NDArray[Any]], dict[str, Any]]]:
    """A name, the side of the input, the outputs, and the options."""
    random = np.random.default_rng(0)
    yield "classes 1000", 224, [random.standard_normal((1, 1000))], {"activation": "softmax"}
    yield "embedding 1024", 224, [random.random((1, 1024))], {"head": "embedding"}
    yield "yolov5 25200x85", 640, [_with_objectness(_scene(25200, 80, 0))], {}
    yield "yolov8 pose 56x8400", 640, [_scene(8400, 1, 51).swapaxes(1, 2)], {"keypoints": 17}
    yield (
        "yolov8 oriented 20x21504",
        1024,
        [_scene(21504, 15, 1).swapaxes(1, 2)],
        {"task": "oriented"},
    )
    yield "yolov8 oriented, a crowd of 300", 1024, [_parking_lot(300)], {"task": "oriented"}
    finished = np.tile([100.0, 100, 300, 300, 0.9, 1], (1, 300, 1)) * (np.arange(300) < 30)[:, None]
    yield "finished 300x6", 640, [finished], {"head": "finished", "boxes": "pixels"}
    offsets = _with_objectness(_scene(8400, 80, 0)) / np.r_[[200] * 4, [1] * 81]
    yield "yolox 8400x85", 640, [offsets], {"head": "yolox", "boxes": "offsets"}
    lists = [finished[..., :4] / 640, finished[..., 5], finished[..., 4], np.array([300])]
    yield "ssd 300", 300, lists, {}
    lists = [finished[0, :, :4], finished[0, :, 4], finished[0, :, 5].astype(np.int64)]
    yield "torchvision 300", 640, lists, {"head": "torchvision"}
    rows = _scene(1917, 91, 0)
    yield "ssd_anchors 1917x91", 300, [rows[..., :4] / 640, rows[..., 4:]], {"head": "ssd_anchors"}
    levels = [_scene(cells, 1, 14, 3) for cells in (6400, 1600, 400)]
    parts = [slice(4, 5), slice(4, 5), slice(5, 9), slice(9, 19)]
    yield "yunet 640", 640, [level[..., part] for part in parts for level in levels], {}
    rows = _scene(2304, 1, 12, 5)
    yield "blazeface 2304", 192, [np.delete(rows, 4, 2) / 10, rows[..., 4:5] * 10 - 5], {}
    yield "movenet", 192, [random.random((1, 1, 17, 3))], {}
    queries = [random.standard_normal((1, 100, 92)) * 5, random.random((1, 100, 4))]
    yield "detr 100x92", 800, queries, {"head": "detr", "activation": "softmax"}
    yield "deeplab 257x257x21", 257, [_blobs(21, 257).transpose(0, 2, 3, 1)], {"head": "deeplab"}
    grid, prototypes = _scene(8400, 80, 32, 10).swapaxes(1, 2), _blobs(32, 160)
    yield "yolov8 with 10 masks, channels first", 640, [grid, prototypes], {}
    yield "yolov8 with 10 masks, channels last", 640, [grid, prototypes.transpose(0, 2, 3, 1)], {}


def _heads() -> Iterator[tuple[str, Work]]:
    """In f32, for a picture of 640x640."""
    for name, side, reals, options in _head_cases():
        outputs = [
            np.ascontiguousarray(each, "f4" if each.dtype.kind == "f" else None) for each in reals
        ]
        described = [
            npu.Descriptor(type=npu.Typespec(each.dtype).type, shape=each.shape) for each in outputs
        ]
        transform = vision.Transform(640, 640, side, side, side / 640, side / 640, 0, 0)
        work = functools.partial(vision.decode, outputs, described, transform, **options)
        found = work()
        assert found.classes or found.detections or found.segments or found.task == "embed", name
        assert "masks" not in name or len(found.detections) == 10
        yield f"decode {name}", work


def _row(name: str, by_default: Work, alone: Work | None = None) -> list[str]:
    usual = 1000 * interleaved([by_default], threads=1)[0]
    single = usual if alone is None else 1000 * interleaved([alone], threads=1)[0]
    target = _MASKS_TARGET_MS if "masks" in name else _TARGET_MS
    verdict = "met" if usual < target else "MISSED"
    return [name, f"{single:.2f}", f"{usual:.2f}", f"{target} ms, {verdict}"]


def report(wanted: str) -> None:
    alone = dict(_preparations(npu.Context(threads=1)))
    cases = [
        case
        for case in (*_preparations(None), *_decodings(), *_heads())
        if wanted in f"vision {case[0]}"
    ]
    if cases:
        print_table(
            "Vision helpers, in median milliseconds. Decoding always takes one thread.",
            ["Case", "One thread", "By default", "Target by default"],
            (_row(name, work, alone.get(name)) for name, work in cases),
        )
