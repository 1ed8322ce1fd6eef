"""The command replaces only the files that it is told to."""

import os
import shutil

import numpy as np
import pytest
from command import DIGITS, EXAMPLES, as_json, npu_command, refusal, saved, succeed
from helpers import DATA
from PIL import Image

from npu.cli.destinations import Destination

DIGIT = EXAMPLES / "digits" / "3.pgm"
each_option = pytest.mark.parametrize(
    ("option", "name"), [("--draw", "3.png"), ("--save", "3.npz")]
)


@each_option
@pytest.mark.parametrize("ending", ["", "/"])
def test_a_file_in_the_folder_is_replaced_only_on_request(option, name, ending, tmp_path):
    (tmp_path / name).write_text("mine")
    words = ["run", DIGITS, EXAMPLES / "digits", option, f"{tmp_path}{ending}"]
    message = refusal(*words)
    assert f'{name}" exists' in message and "--overwrite" in message
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "mine"
    succeed(*words, "--overwrite")
    assert len(os.listdir(tmp_path)) == 10 and (tmp_path / name).read_bytes() != b"mine"


@each_option
def test_a_named_file_is_replaced(option, name, tmp_path):
    (tmp_path / name).write_text("mine")
    succeed("run", DIGITS, DIGIT, option, tmp_path / name)
    assert (tmp_path / name).read_bytes() != b"mine"


def test_a_refusal_makes_no_folder_for_the_other_option(tmp_path):
    (tmp_path / "3.png").touch()
    refusal("run", DIGITS, DIGIT, "--save", tmp_path / "new", "--draw", tmp_path)
    assert os.listdir(tmp_path) == ["3.png"]


@each_option
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_in_the_folder_is_never_written_through(option, name, link, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "mine").write_text("mine")
    link(tmp_path / "mine", tmp_path / "out" / name)
    words = ["run", DIGITS, DIGIT, option, tmp_path / "out"]
    assert "--overwrite" in refusal(*words)
    succeed(*words, "--overwrite")
    assert (tmp_path / "mine").read_text() == "mine"


def test_a_dangling_link_counts_as_a_file(tmp_path):
    (tmp_path / "3.png").symlink_to(tmp_path / "elsewhere")
    assert "--overwrite" in refusal("run", DIGITS, DIGIT, "--draw", tmp_path)


def test_inputs_with_one_name_get_a_file_each(tmp_path):
    inputs = [tmp_path / name for name in ("a.png", "a.bmp", "A.tif", "a-2.png")]
    for digit, path in enumerate(inputs):
        Image.open(DIGIT.with_stem(str(digit))).save(path)
    results = as_json("run", DIGITS, *inputs, "--save", tmp_path / "out")["results"]
    classes = [np.argmax(*np.load(result["saved"]).values()) for result in results]
    assert classes == [0, 1, 2, 3]


def test_two_names_for_one_file_are_refused(tmp_path):
    for folder in ("in/a", "in/b", "out/a"):
        (tmp_path / folder).mkdir(parents=True)
    for folder in ("in/a", "in/b"):
        shutil.copy(DIGIT, tmp_path / folder)
    (tmp_path / "out/b").symlink_to("a")
    words = ["run", DIGITS, tmp_path / "in", "--save", tmp_path / "out", "--overwrite"]
    assert "are one file" in refusal(*words)


def test_nothing_that_is_read_is_ever_replaced(tmp_path):
    picture = tmp_path / "3.png"
    Image.open(DIGIT).save(picture)
    labels = tmp_path / "3.npz"
    labels.write_text("\n".join("0123456789"))
    folder = shutil.copytree(DATA / "pickles" / "model", tmp_path / "model")
    model, x = folder / "m.onnx", saved(tmp_path / "x.npy", [[1, 1, 1, 1]])
    for words in (
        ["run", DIGITS, picture, "--draw", tmp_path, "--overwrite"],
        ["run", DIGITS, picture, "--labels", labels, "--save", tmp_path, "--overwrite"],
        ["bench", model, "--trace", folder / "w.bin"],
        ["bench", model, f"x={x}", "--trace", x],
        ["bench", "absent.cix", "--fallback", model, "--trace", model],
    ):
        assert "would replace a file that is being read" in npu_command(*words).err


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    destination = Destination(tmp_path / "3.png", is_named=False, may_replace=False)
    destination.path.write_text("mine")
    with pytest.raises(FileExistsError):
        destination.open()
