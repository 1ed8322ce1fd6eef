"""Where the libraries are, and the recorded models."""

import os
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
WHEELS = ROOT / "build/downloads/vendors"
SHARED = os.environ.get("NPU_TEST_DATA")


def in_wheel(wheel, pattern):
    [path] = (WHEELS / wheel).glob(pattern)
    return path


def each_model(suffix):
    models = sorted(Path(SHARED).glob(f"models/*/model{suffix}")) if SHARED else []
    return pytest.mark.parametrize("model", models, ids=lambda model: model.parent.name)


def shared_model(name):
    if not SHARED:
        pytest.skip("NPU_TEST_DATA is not set")
    return next(Path(SHARED, "models", name).glob("model.*"))


def recorded(model, role):
    count = len(list(model.parent.glob(f"{role}_*.npy")))
    return [np.load(model.parent / f"{role}_{index}.npy") for index in range(count)]


def assert_recorded(model, outputs):
    tolerances = map(float, (model.parent / "tolerance.txt").read_text().split())
    for got, want, limit in zip(outputs, recorded(model, "output"), tolerances, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert np.abs(got.astype(np.float64) - want).max(initial=0) <= limit
