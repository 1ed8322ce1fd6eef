"""Pickles hold all that they need, and those of earlier releases open."""

import os
import pickle
import pickletools
import shutil
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import onnx_model
from helpers import (
    BLOCK,
    BLOCK_INPUT,
    BLOCK_OUTPUT,
    DATA,
    SHARED,
    block_tensors,
    floats,
    run_script,
    same,
)
from stand_in import CIX, ONNX

import npu
from npu import nir

X = np.ones([1, 4], np.float32)
IMAGE = np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2) / 4
ABSENT = "delegate:/absent/delegate.so"


@pytest.fixture
def model(tmp_path):
    return Path(shutil.copy(BLOCK, tmp_path))


def test_a_pickle_holds_the_model_and_its_options(model, monkeypatch):
    monkeypatch.chdir(model.parent)
    graph = npu.load(model.name, threads=2, outputs=["expand"])
    monkeypatch.chdir("/")
    pickled = pickle.dumps(graph)
    model.unlink()
    copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert copy.outputs == graph.outputs
    same(copy.run([BLOCK_INPUT])[0], block_tensors()["expand"][0])


def overwrite_keeping_size_and_time(path):
    before = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    os.replace(shutil.copy(DATA / "add.tflite", path.parent), path)


@pytest.mark.parametrize("age", [0, 0.05])
@pytest.mark.parametrize("change", [overwrite_keeping_size_and_time, replace, Path.unlink])
def test_a_file_that_has_changed_is_not_pickled(model, change, age):
    time.sleep(age)
    graph = npu.load(model)
    change(model)
    with pytest.raises(pickle.PicklingError, match=r"block\.tflite' has changed or gone"):
        pickle.dumps(graph)
    same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


def test_a_change_within_one_tick_of_the_clock_is_noticed(model, monkeypatch):
    status = model.stat()
    with monkeypatch.context() as stopped:
        stopped.setattr(time, "time_ns", lambda: status.st_ctime_ns)
        stopped.setattr(os, "stat", lambda path, **_: status)
        graph = npu.load(model)
        assert pickle.dumps(graph)
        overwrite_keeping_size_and_time(model)
        with pytest.raises(pickle.PicklingError, match="has changed"):
            pickle.dumps(graph)


def test_a_fallback_that_has_changed_is_not_pickled(model):
    graph = npu.load(BLOCK, device=f"delegate:{model.parent}/absent.so", fallback=model)
    assert pickle.loads(pickle.dumps(graph)).fallback_reason == graph.fallback_reason
    replace(model)
    with pytest.raises(pickle.PicklingError, match="has changed"):
        pickle.dumps(graph)


def test_contexts_and_errors_pickle(tmp_path):
    context = npu.Context(threads=3, isa="portable", queue=5)
    assert repr(pickle.loads(pickle.dumps(context))) == repr(context)
    with pytest.raises(npu.IOError) as caught:
        npu.load(tmp_path / "absent")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, FileNotFoundError) and str(error) == str(caught.value)


def test_a_graph_goes_to_a_fresh_process(block):
    printed = run_script(f"""
        import pickle
        print(pickle.loads({pickle.dumps(block)!r}).run([BLOCK_INPUT])[0].tobytes().hex())
    """)
    assert printed == BLOCK_OUTPUT.tobytes().hex()


def export(folder, weight):
    """A model that gives 4 * weight + 1, with a file for each of its two constants."""
    folder.mkdir(exist_ok=True)
    for name in ("w", "b"):
        (folder / name).unlink(missing_ok=True)
    constants = {"w": np.full([4, 1], weight, np.float32), "b": floats(1)}
    nodes = [("MatMul", ["x", "w"], "p"), ("Add", ["p", "b"], "y")]
    path = onnx_model(folder / "m.onnx", nodes, {"x": [1, 4]}, {"y": [1, 1]}, constants)
    options = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(onnx.load(path), path, save_as_external_data=True, **options)
    return path


def again(graph):
    return pickle.loads(pickle.dumps(graph))


def result(graph):
    return graph.run([X])[0].item()


LOADS = {
    "by its path": lambda path: npu.load(path),
    "by a relative path": lambda path: npu.load(os.path.relpath(path)),
    "isolated": lambda path: npu.load(path, isolated=True),
    "as a fallback": lambda path: npu.load(BLOCK, device=ABSENT, fallback=os.path.relpath(path)),
    "as the fallback of bytes": lambda path: npu.load(
        BLOCK.read_bytes(), device=ABSENT, fallback=path
    ),
}


@pytest.mark.parametrize("load", LOADS.values(), ids=LOADS)
def test_a_pickle_holds_external_data(load, tmp_path, monkeypatch):
    folder = tmp_path / "model"
    path = export(folder, 1)
    monkeypatch.chdir(folder)
    graph = load(path)
    monkeypatch.chdir("/")
    pickled = pickle.dumps(graph)
    export(folder, 2)
    assert result(pickle.loads(pickled)) == 5
    shutil.rmtree(folder)
    copy = again(pickle.loads(pickled))
    assert (result(copy), copy.isolated) == (5, graph.isolated)


@pytest.mark.parametrize("load", LOADS.values(), ids=LOADS)
def test_external_data_that_has_changed_is_not_pickled(load, tmp_path):
    graph = load(export(tmp_path, 1))
    (tmp_path / "w").write_bytes(np.full(4, 2, np.float32).tobytes())
    with pytest.raises(pickle.PicklingError, match="w' has changed or gone"):
        pickle.dumps(graph)


def test_a_pickle_holds_a_fallback_that_was_not_needed(noe, tmp_path, monkeypatch):
    cix = noe.cix("input 0 f32 16 1 0 x 1 4", "output 1 f32 4 1 0 y 1 1")
    graph = npu.load(cix, fallback=export(tmp_path / "model", 3))
    assert graph.device == "noe"
    pickled = pickle.dumps(graph)
    shutil.rmtree(tmp_path / "model")
    monkeypatch.delenv("NPU_NOE_LIBRARY")
    copy = pickle.loads(pickled)
    assert (copy.device, result(copy)) == ("cpu", 13)


def test_a_pickle_holds_a_cix_that_was_passed_over(noe, tmp_path, monkeypatch):
    files = [Path(shutil.copy(path, tmp_path)) for path in (CIX, ONNX)]
    with monkeypatch.context() as laptop:
        laptop.delenv("NPU_NOE_LIBRARY")
        graph = npu.load(files[0], fallback=files[1])
        pickled = pickle.dumps(graph)
        lacking = pickle.dumps(npu.load(tmp_path / "later.cix", fallback=files[1]))
    files[0].rename(tmp_path / "later.cix")
    files[1].unlink()
    copy = pickle.loads(pickled)
    assert (graph.device, copy.device) == ("cpu", "noe")
    same(copy.run([IMAGE], quantize=True)[0], graph.run([IMAGE])[0])
    with pytest.raises(FileNotFoundError, match=r"later\.cix.*the pickle does not hold this file"):
        pickle.loads(lacking)


def built():
    b = npu.Builder()
    weights = b.constant(np.float32([[1, 1, 1, 2]]))
    return b.build([b.fully_connected(b.input("f32", [None, 4], name="x"), weights)], threads=1)


def spiking():
    nodes = {
        "in": nir.Input([4]),
        "w": nir.Linear(np.float16([[1, 1, 1, 2]])),
        "out": nir.Output([1]),
    }
    return npu.load(nir.Graph(nodes, [("in", "w"), ("w", "out")]))


def names_in(pickled):
    operations = pickletools.genops(pickled)
    return {argument for operation, argument, _ in operations if operation.name == "GLOBAL"}


def test_a_pickle_names_only_its_own_module(tmp_path):
    path = export(tmp_path, 1)
    context = npu.Context(threads=np.int64(2), isa="portable")
    for graph in (built(), spiking(), npu.load(path, context=context)):
        assert "npu.pickles graph" in names_in(pickle.dumps(graph, 3))
        assert names_in(pickle.dumps(graph, 3)) <= {"npu.pickles graph", "npu.pickles context"}
        assert result(again(again(graph))) == 5


def test_a_later_version_is_refused(block):
    restore, (version, form) = block.__reduce__()
    with pytest.raises(pickle.UnpicklingError, match=r"version 3 .* upgrade npu"):
        restore(version + 1, form)


def stored(name, folder=None):
    """A pickle of tests/data/pickles, moved to `folder`. Protocol 0 has paths as lines of text."""
    pickled = (DATA / "pickles" / f"{name}.pickle").read_bytes()
    return pickled.replace(b"/tmp/npu-pickles", os.fsencode(folder or "/absent"))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", ["bytes", "file", "repickled", "built", "nir"])
def test_stored_pickles_open(kind, version):
    graph = pickle.loads(stored(f"{kind}-{version}"))
    assert result(graph) == result(again(graph)) == 5


@pytest.mark.parametrize("kind", ["external", "fallback"])
def test_stored_pickles_of_version_2_need_no_files(kind):
    assert result(pickle.loads(stored(f"{kind}-2"))) == 5


@pytest.mark.parametrize("kind", ["external", "fallback"])
def test_version_1_takes_files_by_their_paths_only_if_it_is_told_to(kind, tmp_path):
    folder = shutil.copytree(DATA / "pickles" / "model", tmp_path / "model")
    pickled = stored(f"{kind}-1", tmp_path)
    with pytest.raises(pickle.UnpicklingError, match=r"only the path of .*migrating"):
        pickle.loads(pickled)
    with npu.pickles.migrating():
        migrated = pickle.dumps(pickle.loads(pickled))
    with pytest.raises(pickle.UnpicklingError):
        pickle.loads(pickled)
    shutil.rmtree(folder)
    assert result(pickle.loads(migrated)) == 5
    with pytest.raises(FileNotFoundError, match="the pickle does not hold this file"):
        pickle.loads(pickled)


def test_version_1_never_takes_the_weights_of_another_model(tmp_path):
    folder = shutil.copytree(DATA / "pickles" / "model", tmp_path / "model")
    shutil.copy(ONNX, folder / "m.onnx")
    with npu.pickles.migrating(), pytest.raises(pickle.UnpicklingError, match="has changed"):
        pickle.loads(stored("external-1", tmp_path))


@pytest.mark.shared
@pytest.mark.parametrize("name", ["built", "nir", "tflite"])
def test_the_pickles_of_the_first_release_open(name):
    graph, inputs, output = pickle.loads((SHARED / "stored" / f"{name}.pickle").read_bytes())
    for each in (graph, again(graph)):
        same(each.run([inputs])[0], output)
