"""MediaPipe's .task files."""

import io
import pickle
import zipfile

import pytest
from command import refusal, succeed
from helpers import BLOCK, BLOCK_INPUT, BLOCK_OUTPUT, DATA, same

import npu

ADD = (DATA / "add.tflite").read_bytes()


def bundle(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    file.write(bytes(2))
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


HANDS = bundle(
    {
        "detector.tflite": ADD,
        "geometry.binarypb": b"not a model",
        "gestures.task": bundle({"block.tflite": BLOCK.read_bytes()}),
    }
)


@pytest.mark.parametrize("isolated", [False, True])
def test_a_member_is_picked_by_its_name(isolated):
    graph = npu.load(HANDS, member="gestures.task/block.tflite", isolated=isolated)
    same(pickle.loads(pickle.dumps(graph)).run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
    assert len(npu.outline(HANDS, member="detector.tflite").inputs) == 2


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_only_model_needs_no_name(method):
    only = bundle({"block.tflite": BLOCK.read_bytes(), "labels.txt": b"a"}, method)
    same(npu.load(only).run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


@pytest.mark.parametrize("member", [None, "geometry.binarypb"])
def test_the_models_are_listed_if_none_is_picked(member):
    with pytest.raises(npu.InvalidArgumentError, match=r'tflite", "gestures\.task/block'):
        npu.load(HANDS, member=member)


def test_labels_are_read_from_the_only_model():
    labelled = ADD + bundle({"labels.txt": b"cat\ndog"})
    assert npu.vision.labels(bundle({"pets.tflite": labelled})) == ("cat", "dog")
    with pytest.raises(npu.InvalidArgumentError, match="several models"):
        npu.vision.labels(HANDS)


def test_other_files():
    with pytest.raises(npu.InvalidArgumentError, match="this is not one"):
        npu.load(ADD, member="detector.tflite")
    with pytest.raises(npu.InvalidModelError, match="damaged"):
        npu.load(HANDS.replace(ADD, ADD[::-1]), member="detector.tflite")
    for contents in (b"", bytes(100)):
        with pytest.raises(npu.InvalidModelError, match=r'zip archive whose member "a\.tflite"'):
            npu.load(bundle({"a.tflite": contents}))
    with pytest.raises(npu.InvalidModelError, match="zip archive"):
        npu.load(bundle({"data.pkl": b"weights"}))


def test_the_command(tmp_path):
    (tmp_path / "hands.task").write_bytes(HANDS)
    assert '--member one of "detector.tflite"' in refusal("inspect", tmp_path / "hands.task")
    assert "ADD" in succeed("inspect", tmp_path / "hands.task", "--member", "detector.tflite").out
