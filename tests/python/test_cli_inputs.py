"""The files that npu run reads and writes."""

import shutil

import numpy as np
import pytest
from command import (
    ADD,
    DIGITS,
    EXAMPLES,
    as_json,
    identity_model,
    npu_command,
    onnx_model,
    refusal,
    result_of,
    saved,
    succeed,
)
from helpers import BLOCK, BLOCK_INPUT, BLOCK_OUTPUT, DATA, floats, same
from PIL import Image

SIGNATURES = DATA / "signatures.tflite"
SUBTRACT = [SIGNATURES, "--signature", "combine"]


def values_of(*words):
    return result_of(*words)["outputs"][0]["values"]


def write_raw(path, array):
    path.write_bytes(array.tobytes())


def write_npy(path, array):
    saved(path, array, array.dtype)


@pytest.mark.parametrize(
    ("name", "write", "array"),
    [
        ("x.npy", write_npy, BLOCK_INPUT),
        ("no_batch.NPY", write_npy, BLOCK_INPUT[0]),
        ("fortran.npy", write_npy, np.asfortranarray(BLOCK_INPUT)),
        ("real.npy", write_npy, (BLOCK_INPUT - 121.0) * 0.05),
        ("big_endian.npy", write_npy, ((BLOCK_INPUT - 121.0) * 0.05).astype(">f4")),
        ("x.bin", write_raw, BLOCK_INPUT),
        ("x.raw", write_raw, BLOCK_INPUT),
        ("unnamed.npz", np.savez, BLOCK_INPUT),
        ("lone.npz", lambda path, x: np.savez_compressed(path, anything=x), BLOCK_INPUT),
        ("named.npz", lambda path, x: np.savez(path, label=3, input=x), BLOCK_INPUT),
    ],
)
def test_every_form_of_an_array_gives_tensorflows_bytes(name, write, array, tmp_path):
    write(tmp_path / name, array)
    succeed("run", BLOCK, tmp_path / name, "--save", tmp_path / "y.npy")
    same(np.load(tmp_path / "y.npy"), BLOCK_OUTPUT)


def test_saving_and_showing_real_values(tmp_path):
    x = saved(tmp_path / "x.npy", BLOCK_INPUT, np.uint8)
    [output] = result_of(BLOCK, x, "--save", tmp_path / "y.npz", "--dequantize")["outputs"]
    real = (BLOCK_OUTPUT - np.float32(125)) * np.float32(0.08)
    same(np.load(tmp_path / "y.npz")["output"], real)
    assert (output["min"], output["max"]) == (real.min(), real.max())


def test_several_inputs(tmp_path):
    five, two = saved(tmp_path / "5.npy", [[5] * 3]), saved(tmp_path / "2.npy", [[2] * 3])
    np.savez(tmp_path / "named.npz", b=np.load(two), a=np.load(five))
    np.savez(tmp_path / "ordered.npz", np.load(five), np.load(two))
    for words in (
        [five, two],
        [f"b={two}", f"a={five}"],
        [two, f"a={five}"],
        [tmp_path / "named.npz"],
        [tmp_path / "ordered.npz"],
        [f"{tmp_path}/ordered.npz:arr_0", "--threads", 1, f"{tmp_path}/named.npz:b"],
    ):
        assert values_of(*SUBTRACT, *words) == [3, 3, 3]
    assert 'takes 2 inputs ("a" f32[?,3], "b" f32[?,3]), got 1' in refusal("run", *SUBTRACT, five)
    assert 'input 0 "a" is given twice' in refusal("run", *SUBTRACT, f"a={five}", f"a={two}")
    assert 'no input "c"' in refusal("run", *SUBTRACT, five, f"c={two}")
    assert "holds one array" in refusal("run", *SUBTRACT, five, two, "--save", tmp_path / "y.npy")


def test_folders_pair_files_by_name_and_a_lone_file_serves_them_all(tmp_path):
    for number in (10, 9):
        saved(tmp_path / "a" / f"{number}.npy", [number] * 4)
        (tmp_path / "b").mkdir(exist_ok=True)
        write_raw(tmp_path / "b" / f"{number}.bin", floats(100, 0, 0, 0) * number)

    def sums(*words):
        return [each["outputs"][0]["values"][0] for each in as_json("run", ADD, *words)["results"]]

    assert sums(tmp_path / "a", tmp_path / "b") == [909, 1010]
    assert sums(tmp_path / "a" / "9.npy", tmp_path / "b") == [909, 1009]
    (tmp_path / "b" / "9.bin").unlink()
    assert '"9" is not in each' in refusal("run", ADD, tmp_path / "a", tmp_path / "b")


def test_a_folder_goes_on_past_a_bad_file_and_loses_no_result(tmp_path):
    folder = tmp_path / "in"
    (folder / "deep").mkdir(parents=True)
    for digit, name in enumerate(["a.pgm", "a.png", "deep/a.v2.BMP"]):
        Image.open(EXAMPLES / "digits" / f"{digit}.pgm").save(folder / name)
    for name in ("bad.jpg", "notes.txt", "._a.png"):
        (folder / name).write_text("no picture")
    outcome = npu_command("run", DIGITS, folder, "--save", tmp_path / "out", "--json")
    assert outcome.code == 1
    kinds = [result.get("error", {}).get("kind") for result in outcome.json["results"]]
    assert kinds == [None, None, "invalid input", None]
    passed_over, bad, summary = outcome.err.splitlines()
    assert "1 file of other kinds" in passed_over
    assert "bad.jpg" in bad
    assert summary == "npu: 1 of 4 samples failed"
    for digit, name in enumerate(["a", "a-2", "deep/a.v2"]):
        assert np.load(tmp_path / "out" / f"{name}.npz")["Identity"].argmax() == digit


def test_destinations_that_are_refused(tmp_path):
    picture = tmp_path / "3.png"
    Image.open(EXAMPLES / "digits" / "3.pgm").save(picture)
    before = picture.read_bytes()
    assert "would replace" in refusal("run", DIGITS, picture, "--draw", picture)
    assert "would replace" in refusal("run", DIGITS, tmp_path, "--draw", tmp_path)
    assert picture.read_bytes() == before
    many = ["run", DIGITS, EXAMPLES / "digits"]
    assert "takes a folder for 10 samples" in refusal(*many, "--save", tmp_path / "y.npz")
    assert "writes .npz, .npy, got" in refusal(*many, "--save", tmp_path / "y.json")
    assert refusal(*many, "--save", picture / "y").startswith("io: ")


def test_an_output_may_have_any_name(tmp_path):
    nodes = [("Neg", ["x"], "file"), ("Abs", ["x"], "a/b:0")]
    model = onnx_model(tmp_path / "m.onnx", nodes, {"x": [1]}, {"file": [1], "a/b:0": [1]})
    succeed("run", model, saved(tmp_path / "x.npy", [2]), "--save", tmp_path / "y.npz")
    assert dict(np.load(tmp_path / "y.npz")) == {"file": -2, "a/b:0": 2}


def test_raw_bytes_settle_one_open_dimension(tmp_path):
    write_raw(tmp_path / "x.bin", floats(1, 0, 0, 0, 0, 1))
    assert values_of(SIGNATURES, tmp_path / "x.bin") == [1.5, -1.5, 3.5, 0.5]
    write_raw(tmp_path / "x.bin", floats(1, 0))
    assert "8 raw bytes, and not a multiple of 12" in refusal("run", SIGNATURES, tmp_path / "x.bin")
    assert "--shape" in refusal("run", DATA / "slow.tflite", tmp_path / "x.bin")
    assert values_of(DATA / "slow.tflite", tmp_path / "x.bin", "--shape", "x=1,1,2,1") == [1, 1]


def test_integers_are_converted_only_if_nothing_changes(tmp_path):
    model = identity_model(tmp_path / "m.onnx", [1])
    assert values_of(model, saved(tmp_path / "x.npy", [7], np.int64)) == [7]
    assert "do not all fit" in refusal("run", model, saved(tmp_path / "x.npy", [2**24 + 1], int))
    signed = saved(tmp_path / "x.npy", BLOCK_INPUT // 2, np.int8)
    assert "takes u8[1,9,7,8], got s8[1,9,7,8]" in refusal("run", BLOCK, signed)


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        ("empty.npy", lambda path: path.touch(), "NumPy cannot read it"),
        ("text.npz", lambda path: path.write_text("1 2 3"), "NumPy cannot read it"),
        ("objects.npy", lambda path: saved(path, [{}], object), "NumPy cannot read it"),
        ("words.npy", lambda path: saved(path, ["a"], str), "an array of <U1"),
        ("small.npy", lambda path: saved(path, [1], np.uint8), "takes u8[1,9,7,8]"),
        ("other.npz", lambda path: np.savez(path, p=1, q=2), 'no array "input"; it has "p", "q"'),
        ("short.bin", lambda path: path.write_bytes(b"abc"), "3 raw bytes, and not 504"),
        ("folder", lambda path: path.mkdir(), "holds no picture"),
        ("absent.npy", lambda path: None, "No such file"),
        ("3.pgm", lambda path: shutil.copy(EXAMPLES / "digits" / "3.pgm", path), "u8[1,9,7,8]"),
    ],
)
def test_a_bad_input_is_named_once_with_its_cause(name, write, expected, tmp_path):
    write(tmp_path / name)
    message = refusal("run", BLOCK, tmp_path / name)
    assert message.count(name) == 1
    assert expected in message


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_damaged_arrays_never_give_an_internal_error(suffix, tmp_path):
    path = tmp_path / f"x{suffix}"
    (np.save if suffix == ".npy" else np.savez_compressed)(path, floats(1, 2, 3))
    original = path.read_bytes()
    folder = tmp_path / "in"
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(300):
        damaged = bytearray(original)
        damaged[random.integers(len(damaged))] = random.integers(256)
        (folder / f"{number}{suffix}").write_bytes(damaged)
    results = npu_command("run", SIGNATURES, folder, "--json").json["results"]
    kinds = {result["error"]["kind"] for result in results if "error" in result}
    assert (len(results), kinds) == (300, {"invalid input"})
