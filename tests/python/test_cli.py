"""What every command of `npu` promises: its errors, its exit codes and harmless output."""

import os
import pty
import shutil
import signal
import subprocess
import tomllib

import numpy as np
import pytest
from command import (
    ADD,
    DIGITS,
    EXAMPLES,
    PROGRAM,
    as_json,
    identity_model,
    in_subprocess,
    npu_command,
    onnx_model,
    refusal,
    result_of,
    saved,
    succeed,
)
from helpers import BLOCK, DATA, PATIENCE

import npu
from npu.cli import text, wording

COMMANDS = ["devices", "check", "inspect", "run", "bench", "compare", "eval", "quantize"]


def test_devices():
    cpu, *others = as_json("devices")["devices"]
    assert (cpu["name"], cpu["usable"], cpu["isa"]) == ("cpu", True, npu.devices()[0].isa)
    assert "noe" in [device["name"] for device in others]
    assert succeed("devices").rows[1][:2] == ["cpu", "yes"]


def test_help_and_version():
    assert all(command in succeed().out for command in COMMANDS)
    assert succeed("--version").out == f"npu {npu.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_every_option(command):
    manual = (EXAMPLES.parent / "docs" / "command.md").read_text()
    rows = succeed(command, "--help").rows
    options = {row[0].rstrip(",") for row in rows if row and row[0][:2] == "--"}
    assert "--json" in options
    assert [option for option in options if f"`{option}" not in manual] == []


def test_the_installed_script_is_this_command():
    project = tomllib.loads((EXAMPLES.parent / "pyproject.toml").read_text())["project"]
    assert project["scripts"] == {"npu": f"{npu.cli.__name__}:{npu.cli.main.__name__}"}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["launch"], "invalid choice: 'launch'"),
        (["inspect"], "MODEL"),
        (["inspect", ADD, "--colour"], "--colour"),
        (["inspect", ADD, "--shape", "a"], "a name and sizes"),
        (["run", ADD, "--top", "0"], "at least 1"),
        (["run", ADD, "--mean", "1,x"], "takes a number, got 'x'"),
        (["bench", ADD, "--seconds", "nan"], "takes a number"),
        (["bench", ADD, "--seconds", "1", "--runs", "1"], "not allowed with"),
        (["compare", ADD, ADD, "--min-top1", "98"], "from 0 to 1"),
    ],
)
def test_a_wrong_command_line_is_one_line_and_code_2(words, expected):
    message = refusal(*words, code=2)
    assert message.startswith("invalid argument: ")
    assert expected in message


@pytest.mark.parametrize("command", ["inspect", "run", "bench"])
def test_a_file_that_is_no_model(command, tmp_path):
    (tmp_path / "empty").touch()
    assert refusal(command, tmp_path / "absent").startswith("io: ")
    assert refusal(command, tmp_path).startswith("io: ")
    assert "it is empty" in refusal(command, tmp_path / "empty")


def test_any_load_option_can_be_given():
    assert "memory_limit" in refusal("bench", BLOCK, "--option", "memory_limit=100")
    assert "colour" in refusal("inspect", BLOCK, "--option", "colour=red")
    twice = ["--option", "outputs=project", "--option", "outputs=expand"]
    outputs = as_json("inspect", BLOCK, *twice)["outputs"]
    assert [output["name"] for output in outputs] == ["project", "expand"]


def test_a_fault_of_ours_is_one_line_too(monkeypatch):
    monkeypatch.setattr("npu.cli.devices.devices", lambda: {}["cpu"])
    outcome = npu_command("devices")
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert outcome.err.startswith("npu: internal: KeyError")
    monkeypatch.setenv("NPU_LOG", "debug")
    with pytest.raises(KeyError):
        npu_command("devices")


def test_a_fault_on_one_file_does_not_end_a_folder(monkeypatch):
    real_open = npu.vision.open
    monkeypatch.setattr(
        "npu.vision.open", lambda path: real_open(path) if path.stem != "4" else 1 / 0
    )
    outcome = npu_command("run", DIGITS, EXAMPLES / "digits", "--json")
    assert outcome.code == 1
    assert ["error" in each for each in outcome.json["results"]] == [n == 4 for n in range(10)]


def test_json_has_null_for_what_is_not_finite(tmp_path):
    model = identity_model(tmp_path / "m.onnx", [4])
    values = saved(tmp_path / "x.npy", [np.nan, np.inf, -np.inf, 2])
    [output] = result_of(model, values)["outputs"]
    assert output["values"] == [None, None, None, 2]
    assert (output["min"], output["max"], output["not_finite"]) == (2, 2, 3)
    assert "nan inf -inf 2" in succeed("run", model, values).out
    assert "holds NaN" in refusal("run", model, values, "--task", "classify")


def test_every_document_is_json_whatever_is_not_finite(tmp_path):
    same_values = identity_model(tmp_path / "a.onnx", [2])
    roots = onnx_model(tmp_path / "b.onnx", [("Sqrt", ["x"], "y")], {"x": [2]}, {"y": [2]})
    values = saved(tmp_path / "x.npy", [-1, np.inf])
    [output] = npu_command("compare", same_values, roots, values, "--json").json["outputs"]
    assert (output["max_error"], output["min_cosine"]) == (None, -1)
    assert as_json("bench", roots, values, "--runs", 1)["runs"] == 1
    node = npu.nir.Flatten(input_type=[np.inf], start_dim=np.nan)
    node.fields["gain"] = np.float32([np.nan, -np.inf])
    npu.nir.write(tmp_path / "net.nir", npu.nir.Graph({"odd": node}), validate=False)
    fields = as_json("inspect", tmp_path / "net.nir")["nir"]["nodes"][0]["fields"]
    assert (fields["input_type"], fields["start_dim"]) == ({"value": [None]}, {"value": None})
    assert fields["gain"]["statistics"] == {"min": None, "max": None, "mean": None, "not_finite": 2}


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("two words=x:1", "two words=x:1"),
        ("новый 写真", "новый 写真"),
        ("line\nbreak", r"line\x0abreak"),
        (os.fsdecode(b"caf\xe9"), r"caf\xe9"),
    ],
)
def test_odd_file_names(name, shown, tmp_path):
    model = shutil.copy(DIGITS, tmp_path / f"{name}.tflite")
    picture = shutil.copy(EXAMPLES / "digits" / "7.pgm", tmp_path / f"{name}.pgm")
    assert f"{shown}.pgm\n" in succeed("run", model, picture, "--save", tmp_path / "out").out
    assert (tmp_path / "out" / f"{name}.npz").exists()
    assert result_of(model, picture)["classes"][0]["index"] == 7
    assert as_json("inspect", model)["can_run"]
    assert f"{shown}.absent" in refusal("run", model, tmp_path / f"{name}.absent")


def test_a_name_that_opens_with_a_dash_follows_two(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "digits" / "7.pgm", "-7.pgm")
    assert succeed("run", DIGITS, "--top", 1, "--", "-7.pgm").rows[-1][-1] == "7"


def test_columns_line_up_under_wide_letters():
    lines = text.table(["name", ">n", "unused"], [("写真", 1, ""), ("e\u0301", 100, "")])
    assert lines == ["name    n", "写真    1", "e\u0301     100"]


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (wording.byte_size(999), "999 B"),
        (wording.byte_size(3 << 20), "3 MiB"),
        (wording.quantity(999_600), "1 M"),
        (wording.duration(0.01234), "12.3 ms"),
        (wording.duration(1500), "1500 s"),
        (wording.number(123456.7), "123457"),
    ],
)
def test_units(shown, expected):
    assert shown == expected


def test_a_terminal_without_unicode(tmp_path):
    model = shutil.copy(ADD, tmp_path / "é.tflite")
    ended = in_subprocess("inspect", model, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert rb"\xe9.tflite" in ended.stdout


@pytest.mark.parametrize("words", [["inspect", BLOCK], ["devices", "--json"]])
def test_a_closed_pipe_ends_it_quietly(words):
    reader, writer = os.pipe()
    os.close(reader)
    ended = in_subprocess(*words, stdout=writer)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_an_error():
    with open("/dev/full", "wb") as full:
        ended = in_subprocess("inspect", BLOCK, stdout=full)
    assert (ended.returncode, ended.stderr) == (1, b"npu: io: No space left on device\n")


def test_ctrl_c_stops_a_run(tmp_path):
    saved(tmp_path / "1.npy", [1, 2])
    saved(tmp_path / "2.npy", [1])
    with subprocess.Popen(
        [*PROGRAM, "run", DATA / "endless.tflite", tmp_path],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert "1.npy" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 130
        finally:
            process.kill()
        assert process.stderr.read() == "npu: cancelled: interrupted\n"


def test_a_progress_bar_shows_on_a_terminal_alone():
    words = ["run", DIGITS, EXAMPLES / "digits", "--json"]
    assert succeed(*words).err == ""
    terminal, device = pty.openpty()
    assert in_subprocess(*words, stderr=device).returncode == 0
    os.close(device)
    shown = os.read(terminal, 1 << 16)
    os.close(terminal)
    assert b" 0/10" in shown
    assert shown.endswith(b" \r")
