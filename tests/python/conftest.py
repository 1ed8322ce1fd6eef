import subprocess

import pytest
from helpers import BLOCK, DATA, SHARED
from stand_in import NOE, StandIn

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


@pytest.fixture(scope="session")
def noe_libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noe")
    subprocess.run([NOE / "build.sh", folder], check=True)
    return folder


@pytest.fixture
def noe(request, noe_libraries, tmp_path, monkeypatch):
    """The stand-in for libnoe: version 3.1, or that of an indirect parameter."""
    version = getattr(request, "param", "3.1")
    stand_in = StandIn(version, noe_libraries / f"libnoe-{version}.so", tmp_path)
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(stand_in.library))
    monkeypatch.setenv("NOE_STAND_IN_FOLDER", str(tmp_path))
    yield stand_in
    assert [call for call in stand_in.calls() if call.startswith("misuse")] == []
