"""A .cix through the stand-in for libnoe."""

import os
import pickle
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import BLOCK, DATA, PATIENCE, eventually, floats, run_script, same
from stand_in import CIX, ONNX, VERSIONS, cix_bytes

import npu

each_version = pytest.mark.parametrize("noe", VERSIONS, indirect=True)
each_mode = pytest.mark.parametrize("isolated", [True, False])

# Whole steps of both tensors, so that quantizing loses nothing.
IMAGE = (np.arange(-3, 9, dtype=np.float32) / 4).reshape(1, 3, 2, 2)
SCORES = np.maximum(2 * IMAGE, 0).reshape(1, 12)
# By libnoe's formula, q = real * scale - zero_point.
Q_IMAGE = (IMAGE.ravel() * 16 - 12).astype(np.int8)
Q_SCORES = (SCORES.ravel() * 8 - 100).astype(np.int8)


def check_run(graph):
    same(graph.run([Q_IMAGE], PATIENCE)[0], Q_SCORES)


@each_version
@each_mode
def test_runs_and_cleans_up(noe, isolated):
    with npu.load(CIX, isolated=isolated) as graph:
        assert (graph.device, graph.fallback_reason, graph.isolated) == ("noe", None, isolated)
        assert [(row.device, row.name) for row in graph.placement()] == [("noe", "output_0")]
        for _ in range(3):
            check_run(graph)
        assert graph.profile([Q_IMAGE])[0].device == "noe"
    assert noe.count("create_job") == noe.count("clean_job") == (4 if noe.version == "0.6" else 1)
    assert noe.calls()[-2:] == ["unload_graph", "deinit_context"]


@each_version
def test_descriptors_keep_their_one_meaning(noe):
    graph = npu.load(CIX)
    [x], [y] = graph.inputs, graph.outputs
    assert graph.isolated
    assert (x.id, x.name, x.type, x.shape, x.size) == (7, "input_0", "s8", (12,), 12)
    assert (x.scale, x.zero_point, x.raw_scale, x.raw_zero_point) == (1 / 16, -12, 16, 12)
    same(x.quantize(IMAGE.ravel()), Q_IMAGE)
    same(y.dequantize(Q_SCORES), SCORES.ravel())
    same(graph.run([IMAGE.ravel()], quantize=True)[0], SCORES.ravel())


def test_a_flat_input_takes_any_shape_of_its_size(noe):
    same(npu.load(CIX).run([IMAGE], quantize=True)[0], SCORES.ravel())
    with pytest.raises(npu.InvalidInputError, match=r"takes s8\[12\].* got s8\[2,5\]"):
        npu.load(CIX).run([np.zeros((2, 5), np.int8)])
    with pytest.raises(npu.InvalidInputError, match=r"takes s8\[3,4\].* got s8\[4,3\]"):
        npu.load(CIX, shapes={"input_0": (3, 4)}).run([np.zeros((4, 3), np.int8)])


def test_a_zero_point_outside_the_type(noe):
    graph = npu.load(noe.cix("input 0 2 2 2 10", "output 1 11 8 1 0"))
    same(graph.inputs[0].quantize([5, 6]), np.array([0, 2], np.uint8))
    same(graph.run([floats(5, 6)], quantize=True)[0], floats(10, 12))


def test_every_named_type(noe):
    names = [
        "pred",
        "u8",
        "s8",
        "u16",
        "s16",
        "u32",
        "s32",
        "u64",
        "s64",
        "f16",
        "f32",
        "f64",
        "bf16",
    ]
    for number, name in enumerate(names, start=1):
        [x] = npu.load(noe.cix(f"input 0 {number} 16 1 0", "output 1 2 1 1 0")).inputs
        assert (x.type, x.size, x.scale, x.zero_point) == (name, 16, 1, 0)


@pytest.mark.parametrize("number", [0, 0x14, 0x20])
def test_a_type_without_a_name_crosses_as_bytes(noe, number):
    graph = npu.load(noe.cix(f"input 0 {number} 3 1 0 x 6", f"output 1 {number} 3 1 0"))
    [x] = graph.inputs
    assert (x.name, x.type, x.vendor_type, x.shape, x.size) == ("x", None, number, (3,), 3)
    for data in [b"\1\2\3", np.array([1, 2, 3], x.dtype)]:
        same(graph.run([data])[0], np.array([2, 4, 6], np.uint8))


@pytest.mark.parametrize("number", [0, 0x21])
def test_a_scaled_type_without_a_name_stays_bytes_with_quantize(noe, number):
    graph = npu.load(noe.cix(f"input 0 {number} 3 2 0", f"output 1 {number} 3 2 0"))
    assert graph.inputs[0].scale == 0.5
    for data in [b"\1\2\3", np.uint8([1, 2, 3])]:
        same(graph.run([data], quantize=True)[0], np.uint8([2, 4, 6]))


@pytest.mark.parametrize("tensor", ["0 11 6 1 0", "0 3 4 -1 0", "0 3 4 nan 0"])
def test_a_descriptor_that_makes_no_sense(noe, tensor):
    with pytest.raises(npu.DeviceError, match="libnoe gives tensor 0"):
        npu.load(noe.cix(f"input {tensor}", "output 1 2 1 1 0"))


def test_several_inputs_and_outputs(noe):
    tensors = [
        "input 0 11 8 1 0 a 2",
        "input 1 5 4 4 0 b 2",
        "output 2 11 8 1 0",
        "output 3 7 8 1 0",
    ]
    outputs = npu.load(noe.cix(*tensors)).run({"b": np.int16([4, 8]), "a": floats(10, 20)})
    same(outputs[0], floats(22, 44))
    same(outputs[1], np.int32([33, 66]))


def test_a_wrong_size_never_reaches_the_library(noe):
    with pytest.raises(npu.InvalidInputError, match=r"12 bytes\), got 11 bytes"):
        npu.load(CIX).run([bytes(11)])
    assert noe.count("load_tensor") == 0


def shapes_of(graph):
    return {tensor.name: tensor.shape for tensor in graph.inputs + graph.outputs}


@each_version
def test_names_and_shapes_from_the_library(noe):
    graph = npu.load(noe.cix("input 0 3 12 16 12 in 1 3 4", "output 1 3 12 8 100 out 2 5"))
    # The output's shape disagrees with its size.
    offered = {"in": (1, 3, 4), "out": (12,)}
    flat = {"input_0": (12,), "output_0": (12,)}
    assert shapes_of(graph) == (offered if noe.version == "3.1" else flat)


def test_the_library_comes_before_the_option_and_the_fallback(noe):
    path = noe.cix("input 0 3 12 16 12 in 3 4", "output 1 3 12 8 100 out 12 1")
    graph = npu.load(path, shapes={"in": (2, 6)}, fallback=noe.folder / "unopened.onnx")
    assert shapes_of(graph) == {"in": (3, 4), "out": (12, 1)}


def test_names_and_shapes_from_the_option(noe):
    graph = npu.load(CIX, shapes={"pixels": (None, 3, 4), "output_0": (2, 6)})
    assert shapes_of(graph) == {"pixels": (1, 3, 4), "output_0": (2, 6)}
    same(graph.run({"pixels": Q_IMAGE.reshape(1, 3, 4)})[0], Q_SCORES.reshape(2, 6))
    with pytest.raises(npu.InvalidArgumentError, match=r"12 elements.*\[5,2\], which has 10"):
        npu.load(CIX, shapes={"input_0": (5, 2)})
    with pytest.raises(npu.InvalidArgumentError, match="no tensor of that name or of 10 elements"):
        npu.load(CIX, shapes={"pixels": (5, 2)})


def test_an_unknown_name_must_fit_one_tensor(noe):
    with pytest.raises(npu.InvalidArgumentError, match=r'ambiguous.*"input_0", "output_0"'):
        npu.load(CIX, shapes={"scores": (1, 12), "image": (1, 3, 2, 2)})
    path = noe.cix("input 0 3 12 16 12", "output 1 3 6 8 100")
    graph = npu.load(path, shapes={"scores": (1, 6), "image": (3, 4)})
    assert (graph.inputs[0].name, graph.outputs[0].name) == ("image", "scores")


def test_a_fallback_that_is_another_model(noe):
    with pytest.raises(npu.InvalidArgumentError, match=r"12 elements.*block.tflite.*has 504"):
        npu.load(CIX, fallback=BLOCK)
    with pytest.raises(npu.InvalidArgumentError, match=r"1 input and 1 output.* has 2 and 1"):
        npu.load(CIX, fallback=DATA / "add.tflite")


@each_version
@pytest.mark.parametrize(
    "shapes",
    [
        None,
        {"image": (1, 3, 2, 2), "scores": (1, 12)},
        {"input_0": (1, 3, 2, 2), "output_0": (1, 12)},
        {"logits": (1, 12), "input_0": (1, 3, 2, 2)},
    ],
)
def test_one_program_on_the_board_and_on_a_laptop(noe, monkeypatch, shapes):
    def program():
        graph = npu.load(CIX, fallback=ONNX, shapes=shapes)
        [scores] = graph.run({"image": IMAGE}, quantize=True)
        same(scores, SCORES)
        assert graph.outputs[0].name == "scores"
        assert shapes is None or graph.inputs[0].shape == IMAGE.shape
        same(pickle.loads(pickle.dumps(graph)).run([IMAGE], quantize=True)[0], SCORES)
        return graph.device

    assert program() == "noe"
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(noe.folder / "absent.so"))
    assert program() == "cpu"


def test_the_fallbacks_names_serve_beside_the_librarys(noe):
    path = noe.cix("input 0 3 12 16 12 in 1 3 2 2", "output 1 3 12 8 100 out 1 12")
    graph = npu.load(path, fallback=ONNX, shapes={"image": IMAGE.shape})
    assert shapes_of(graph) == {"in": IMAGE.shape, "out": SCORES.shape}


def test_a_shape_that_fits_nothing_in_the_fallback(noe, monkeypatch):
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(noe.folder / "absent.so"))
    with pytest.raises(npu.InvalidArgumentError, match=r'"input_1".* no tensor of that name'):
        npu.load(CIX, fallback=ONNX, shapes={"input_1": (5, 2)})


with_and_without_shapes = pytest.mark.parametrize("has_shapes", [False, True])


@with_and_without_shapes
def test_an_unscaled_tensor_takes_floats_if_its_original_does(noe, has_shapes):
    x, y = ("image 1 3 2 2", "scores 1 12") if has_shapes else ("", "")
    graph = npu.load(noe.cix(f"input 0 7 48 1 0 {x}", f"output 1 7 48 1 0 {y}"), fallback=ONNX)
    same(graph.run([IMAGE * 4], quantize=True)[0], SCORES * 4)


def doubling_onnx(noe, kind):
    parser = pytest.importorskip("onnx.parser")
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        twice ({kind}[1, 4] x) => ({kind}[1, 4] y) {{ y = Add(x, x) }}""")
    path = noe.folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


@with_and_without_shapes
def test_an_unscaled_tensor_takes_integers_if_its_original_does(noe, has_shapes):
    x, y = ("x 1 4", "y 1 4") if has_shapes else ("", "")
    original = doubling_onnx(noe, "uint8")
    path = noe.cix(f"input 0 2 4 1 0 {x}", f"output 1 2 4 1 0 {y}")
    for graph in (npu.load(path, fallback=original), npu.load(original)):
        same(graph.run([np.uint8([[1, 2, 3, 4]])], quantize=True)[0], np.uint8([[2, 4, 6, 8]]))


def test_narrowed_integers_cross_in_the_descriptors_type(noe):
    original = doubling_onnx(noe, "int64")
    board = npu.load(noe.cix("input 0 7 16 1 0", "output 1 7 16 1 0"), fallback=original)
    ids = np.int64([[1, 2, 3, 4]])
    with pytest.raises(npu.InvalidInputError, match=r"takes s32\[1,4\].*s64"):
        board.run([ids], quantize=True)
    for graph in (board, npu.load(original)):
        [doubled] = graph.run([ids.astype(graph.inputs[0].dtype)], quantize=True)
        assert doubled.tolist() == [[2, 4, 6, 8]]


@each_mode
def test_without_the_library(noe, monkeypatch, isolated):
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(noe.folder / "absent.so"))
    with pytest.raises(
        npu.DeviceError,
        match=r"libnoe is missing.*absent.so.*loader's path.*/usr/share/cix/lib.*fallback",
    ):
        npu.load(CIX, isolated=isolated)
    # Reading it would be an error.
    os.mkfifo(noe.folder / "model.cix")
    graph = npu.load(noe.folder / "model.cix", fallback=BLOCK, isolated=isolated)
    assert (graph.device, graph.isolated) == ("cpu", isolated)
    assert "libnoe is missing" in graph.fallback_reason
    assert {row.reason for row in graph.placement()} == {graph.fallback_reason}
    with pytest.raises(FileNotFoundError, match=r"absent.onnx.*fallback.*libnoe is missing"):
        npu.load(CIX, fallback="absent.onnx", isolated=isolated)


@each_version
@pytest.mark.skipif(os.path.exists("/dev/aipu"), reason="this machine has the device")
def test_without_the_device(noe):
    noe.set("init_status", 3)
    with pytest.raises(npu.DeviceError, match=r"/dev/aipu is missing; load its kernel module"):
        npu.load(CIX)
    graph = npu.load("unopened.cix", fallback=BLOCK)
    assert (graph.device, graph.isolated) == ("cpu", False)
    assert "/dev/aipu is missing" in graph.fallback_reason


def test_no_other_failure_falls_back(noe, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"absent.cix"):
        npu.load("absent.cix", fallback=ONNX)
    noe.set("load_status", 0xA)
    with pytest.raises(npu.DeviceError, match="compiled for another NPU"):
        npu.load(CIX, fallback=ONNX)
    noe.set("crash_on_load")
    with pytest.raises(npu.DeviceError, match=r"SIGKILL.* while loading"):
        npu.load(CIX, fallback=ONNX)
    noe.set("init_status", 0x42)
    with pytest.raises(npu.DeviceError, match=r"DEVICE_ERROR.*libaipudrv"):
        npu.load(CIX, fallback=ONNX)
    for library, reason in [(BLOCK, "cannot load"), ("libm.so.6", "no function noe_init_context")]:
        monkeypatch.setenv("NPU_NOE_LIBRARY", str(library))
        with pytest.raises(npu.DeviceError, match=reason):
            npu.load(CIX, fallback=ONNX)


@pytest.mark.parametrize("name", ["libnoe.so", "libnoe.so.0", "libnoe.so.3"])
def test_found_on_the_loaders_path(noe, monkeypatch, name):
    shutil.copy(noe.library, noe.folder / name)
    monkeypatch.delenv("NPU_NOE_LIBRARY")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(noe.folder))
    check_run(npu.load(CIX))
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(noe.folder / "absent.so"))
    check_run(npu.load(CIX))


def test_the_driver_beside_the_library_is_named(noe, monkeypatch):
    monkeypatch.setenv("NPU_NOE_LIBRARY", str(shutil.copy(noe.library, noe.folder)))
    (noe.folder / "libaipudrv.so").touch()
    npu.load(CIX)
    assert f"driver {noe.folder}/libaipudrv.so" in noe.calls()


WHOLE = cix_bytes("input 0 2 1 1 0", "output 1 2 1 1 0")


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (BLOCK.read_bytes(), "not a .cix"),
        (WHOLE[12:], "not a .cix"),
        (WHOLE[:-1], "truncated"),
    ],
    ids=["empty", "pointer", "foreign", "bare", "truncated"],
)
def test_a_file_that_would_crash_the_library(noe, contents, reason):
    (noe.folder / "bad.cix").write_bytes(contents)
    with pytest.raises(npu.InvalidModelError, match=f"bad.cix.*{reason}"):
        npu.load(noe.folder / "bad.cix", isolated=False)
    assert noe.calls() == ["init_context", "deinit_context"]


def test_bytes_need_the_device_named(noe):
    check_run(npu.load(CIX.read_bytes(), device="noe"))
    with pytest.raises(npu.UnsupportedError, match='runs only on the device "noe"'):
        npu.load(CIX, device="cpu")
    with pytest.raises(npu.UnsupportedError, match='"outputs"'):
        npu.load(CIX, outputs=["inner"])


def test_every_status_is_a_readable_error(noe):
    graph = npu.load(CIX)
    named = [*range(1, 0x2A), *range(0x30, 0x38), *range(0x40, 0x46)]
    raised = [0x200, 0x300, 0x301, 0x380, 0x383, 0x400, 0x407, 0x480, 0x487]
    for status in [*named, *raised, 0x999]:
        noe.set("infer_status", status)
        kind = npu.TimeoutError if status in (0x12, 0x23, 0x44) else npu.DeviceError
        words = "NOE_STATUS_" if status in named else "NPU" if status in raised else "no known"
        with pytest.raises(kind, match=f"noe_job_infer_sync failed: .*{words}.*0x{status:X}"):
            graph.run([Q_IMAGE])
        noe.clear("infer_status")
        check_run(graph)
    assert noe.count("init_context") == 1


@each_version
@each_mode
def test_a_library_that_cannot_reuse_jobs(noe, isolated):
    noe.set("break_reuse")
    with npu.load(CIX, isolated=isolated) as graph:
        for _ in range(20):
            check_run(graph)
    assert noe.count("create_job") == noe.count("clean_job") == 20


def test_a_refused_reuse_leaves_the_run_its_deadline(noe):
    noe.set("break_reuse")
    with npu.load(CIX) as graph:
        check_run(graph)
        same(graph.run([Q_IMAGE], timeout=20)[0], Q_SCORES)


@each_version
@pytest.mark.parametrize(("reuse_jobs", "jobs"), [(True, 1), (False, 3)])
def test_owners_choose_whether_jobs_are_reused(noe, reuse_jobs, jobs):
    with npu.load(CIX, reuse_jobs=reuse_jobs) as graph:
        for _ in range(3):
            check_run(graph)
    assert noe.count("create_job") == jobs


DYNAMIC = ("dynamic", "input 0 11 96 1 0 x 4 6", "output 1 11 96 1 0 y 4 6")


@pytest.mark.parametrize("noe", ["0.6", "3.1"], indirect=True)
def test_dynamic_shapes_are_fixed_at_load(noe):
    path = noe.cix(*DYNAMIC)
    graph = npu.load(path, shapes={"input_0": (2, 3)})
    assert graph.inputs[0].shape == graph.outputs[0].shape == (2, 3)
    x = floats(1, 2, 3, 4, 5, 6).reshape(2, 3)
    for _ in range(2):
        same(graph.run([x])[0], 2 * x)
    with pytest.raises(npu.UnsupportedError, match='dynamic shapes, so the option "shapes"'):
        npu.load(path)
    with pytest.raises(npu.InvalidArgumentError, match="within the range"):
        npu.load(path, shapes={"input_0": (5, 6)})


@pytest.mark.parametrize("noe", ["0.5"], indirect=True)
def test_dynamic_shapes_are_refused_where_the_library_lacks_them(noe):
    with pytest.raises(npu.UnsupportedError, match=r"need libnoe 0\.6"):
        npu.load(noe.cix(*DYNAMIC), shapes={"input_0": (2, 3)})


def test_separate_weights_are_found_beside_the_model(noe):
    path = noe.cix("weights extra.bin", "input 0 11 4 1 0", "output 1 11 4 1 0")
    with pytest.raises(npu.IOError, match="separate weight files, put them in"):
        npu.load(path)
    path.with_name("extra.bin").touch()
    same(npu.load(path).run([floats(3)])[0], floats(6))


def test_a_job_that_refused_reuse_is_not_cleaned_while_it_is_scheduled(noe):
    noe.set("break_reuse")
    noe.set("hold_refused")
    with npu.load(CIX) as graph:
        check_run(graph)
        check_run(graph)
    assert (noe.count("create_job"), noe.count("clean_job"), noe.count("unload_graph")) == (2, 1, 0)


def test_the_end_of_a_job_that_refused_reuse_fails_no_run(noe):
    noe.set("break_reuse")
    with npu.load(CIX) as graph:
        check_run(graph)
        noe.set("hold")
        following = graph.submit([Q_IMAGE])
        eventually(lambda: noe.count("job_infer_sync") == 2)
        # The stand-in must be in its wait by then.
        time.sleep(0.05)
        noe.clear("hold")
        same(following.result(PATIENCE)[0], Q_SCORES)
        check_run(graph)
    eventually(lambda: noe.count("create_job") == noe.count("clean_job"))


@each_version
def test_a_crash_names_its_signal(noe):
    graph = npu.load(CIX)
    for number, ending in [
        (signal.SIGSEGV, "SIGSEGV"),
        (signal.SIGABRT, "SIGABRT"),
        (0, "status 7"),
    ]:
        noe.set("crash", number)
        with pytest.raises(npu.DeviceError, match=ending):
            graph.run([Q_IMAGE])
        check_run(graph)


def lose_a_job(noe, graph):
    """Has the next job outlast its wait, which takes longer than the caller does to reach it."""
    noe.set("hold")
    before = noe.count("job_infer_sync")
    while noe.count("job_infer_sync") == before:
        with pytest.raises(npu.TimeoutError):
            graph.run([Q_IMAGE], timeout=0.05)


def test_a_job_that_timed_out_is_left_until_it_ends(noe):
    with npu.load(CIX, isolated=False) as graph:
        lose_a_job(noe, graph)
        # Its end wakes the next wait, with an exception that is not that job's.
        following = graph.submit([Q_IMAGE])
        eventually(lambda: noe.count("job_infer_sync") == 2)
        assert noe.count("clean_job") == 0
        noe.clear("hold")
        same(following.result(PATIENCE)[0], Q_SCORES)
    # The thread that reported the submitted run may be the last to let go of the graph.
    eventually(lambda: noe.count("create_job") == noe.count("clean_job"))


def test_lost_jobs_do_not_pile_up_in_a_worker(noe):
    graph = npu.load(CIX, grace_ms=1000)
    for _ in range(5):
        lose_a_job(noe, graph)
    assert noe.count("init_context") >= 2
    noe.clear("hold")
    check_run(graph)


def test_threads_enter_the_library_one_at_a_time(noe):
    graphs = [npu.load(CIX, isolated=False) for _ in range(2)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(check_run, graphs * 200))


def test_signals_and_an_exit_with_the_graph_open(noe):
    output = run_script("""
        import ctypes, signal
        from stand_in import CIX
        graph = npu.load(CIX, isolated=False)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(graph))
        hold = Path(os.environ["NOE_STAND_IN_FOLDER"], "hold")
        hold.touch()
        def pester(target=threading.get_ident()):
            while "job_infer_sync" not in hold.with_name("calls").read_text():
                time.sleep(0.01)
            for _ in range(10):
                signal.pthread_kill(target, signal.SIGUSR1)
                time.sleep(0.01)
            hold.unlink()
        signal.signal(signal.SIGUSR1, lambda *_: None)
        threading.Thread(target=pester).start()
        print(graph.run([bytes(12)])[0][0])
    """)
    assert "-88" in output
    assert noe.calls()[-1] == "deinit_context"


@each_version
def test_devices(noe):
    cpu, cix, teflon, zhouyi = npu.devices()
    assert (cpu.name, cpu.usable, cpu.isa) == ("cpu", True, npu.Context().isa)
    assert 1 <= cpu.cores <= os.cpu_count()
    assert (cix.name, cix.usable, cix.isa, cix.cores) == ("noe", True, None, None)
    assert cix.reason.startswith(f"libnoe {noe.version} ")
    assert cix.reason.endswith(" X2_1204MP3")
    assert teflon.name.startswith("delegate:") and teflon.name.endswith("libteflon.so")
    assert zhouyi.name == "ort:zhouyi"
    assert noe.calls() == ["init_context", "deinit_context"]

    noe.set("init_status", 0x4)
    cix = npu.devices()[1]
    assert not cix.usable and "DEV_ABNORMAL" in cix.reason
