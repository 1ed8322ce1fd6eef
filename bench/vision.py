"""Preparing a 1080p frame, and decoding YOLOv8's 8,400 boxes, from Python."""

import functools
from collections.abc import Iterator

import numpy as np

import npu
from npu import vision

from .measure import Work, interleaved, print_table

_TARGET_MS = 3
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
            functools.partial(prepare, _DETECTOR, fit="letterbox"),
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
            yield f"decode yolo {type} 84x8400, {name}", work


def _row(name: str, by_default: Work, alone: Work | None = None) -> list[str]:
    usual = 1000 * interleaved([by_default], threads=1)[0]
    single = usual if alone is None else 1000 * interleaved([alone], threads=1)[0]
    return [name, f"{single:.2f}", f"{usual:.2f}", "met" if usual < _TARGET_MS else "MISSED"]


def report(wanted: str) -> None:
    alone = dict(_preparations(npu.Context(threads=1)))
    cases = [
        case for case in (*_preparations(None), *_decodings()) if wanted in f"vision {case[0]}"
    ]
    if cases:
        print_table(
            "Vision helpers, in median milliseconds. Decoding always takes one thread.",
            ["Case", "One thread", "By default", f"Under {_TARGET_MS} ms by default"],
            (_row(name, work, alone.get(name)) for name, work in cases),
        )
