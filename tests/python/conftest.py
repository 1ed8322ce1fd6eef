import pytest
from helpers import BLOCK, DATA, SHARED

import npu


def pytest_runtest_setup(item):
    if SHARED is None and item.get_closest_marker("shared"):
        pytest.skip("NPU_TEST_DATA is not set")


@pytest.fixture
def block():
    with npu.load(BLOCK) as graph:
        yield graph


@pytest.fixture
def add():
    with npu.load(DATA / "add.tflite") as graph:
        yield graph


@pytest.fixture
def endless():
    with npu.load(DATA / "endless.tflite") as graph:
        yield graph
