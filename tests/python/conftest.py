import pytest
from helpers import BLOCK, DATA

import npu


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
