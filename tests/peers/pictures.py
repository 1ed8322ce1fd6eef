"""Photographs, and what it means for two sets of objects to agree."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

SHARED = Path(os.environ.get("NPU_TEST_DATA") or "absent")
PHOTOGRAPHS = ["bus.jpg", "person.jpg", "grace_hopper.bmp", "parrot.jpg", "sunflower.bmp"]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="NPU_TEST_DATA is not set")


class Found(NamedTuple):
    index: int
    score: float
    box: np.ndarray
    mask: np.ndarray | None = None
    keypoints: np.ndarray | None = None
    angle: float | None = None


def ours(prediction):
    return [
        Found(
            each.index,
            each.score,
            np.array(each.box),
            each.mask and np.asarray(each.mask),
            each.keypoints and np.array(each.keypoints),
            each.angle,
        )
        for each in prediction.detections
    ]


def box_iou(a, b):
    shared = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def likeness(a, b):
    """Boxes that are clipped to the picture may be equal."""
    return round(box_iou(a.box, b.box), 3), -abs(a.score - b.score)


def assert_agree(first, second, picture, sure=0.5, record=None):
    """Each object that either is sure of is found by both. Returns how many there are."""
    count = 0
    for these, others in [(first, second), (second, first)]:
        for found in (each for each in these if each.score > sure):
            alike = [each for each in others if each.index == found.index]
            assert alike, f"only one finds {found[:3]}"
            other = max(alike, key=functools.partial(likeness, found))
            figures = {"box": box_iou(other.box, found.box)}
            assert figures["box"] >= 0.9, (found[:3], other[:3])
            assert [each is None for each in found] == [each is None for each in other]
            if found.mask is not None:
                figures["mask"] = (found.mask & other.mask).sum() / (found.mask | other.mask).sum()
                assert figures["mask"] >= 0.85
            if found.keypoints is not None:
                apart = np.abs(found.keypoints - other.keypoints)[:, :2] / picture.shape[1::-1]
                figures["keypoints"] = apart.max()
                assert apart.max() <= 0.01
            if found.angle is not None:
                assert np.sin(found.angle - other.angle) == pytest.approx(0, abs=0.01)
            if record is not None:
                for name, figure in figures.items():
                    record(name, float(figure))
            count += these is first
    return count
