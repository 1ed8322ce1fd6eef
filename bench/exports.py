"""Speech and language models from Hugging Face, exported and quantized as their users do it.

Optimum and onnxruntime-genai need other versions of some packages than the other peers do. So each
has a folder of its own, which ./dev fills, and runs in a child process.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .measure import ROOT
from .published import UnavailableError, fetch, made_once

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"

_EXPORT = """import sys; from optimum.exporters.onnx import main_export
main_export(*sys.argv[1:3], task=sys.argv[3], do_validation=False)"""


def environment_with(packages: str) -> dict[str, str]:
    """Takes "optimum" or "genai"."""
    return {**os.environ, "PYTHONPATH": str(ROOT / "build/downloads" / packages)}


def _run_with(packages: str, *arguments: str | Path) -> None:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment_with(packages), capture_output=True, text=True)
    if done.returncode != 0:
        raise UnavailableError(f"{packages} could not export it:\n{done.stderr[-2000:]}")


def optimum(repository: str, task: str = "text-generation") -> Path:
    """Returns a folder, with the models and the tokenizer."""
    return made_once(
        repository.rpartition("/")[2] + "-f32",
        lambda folder: _run_with("optimum", "-c", _EXPORT, repository, folder, f"{task}-with-past"),
    )


def whisper() -> Path:
    return optimum(WHISPER, "automatic-speech-recognition")


def genai(repository: str, precision: str = "int4") -> Path:
    """Returns the model, which has genai_config.json beside it."""

    def export(folder: Path) -> None:
        cache = folder / "cache"
        _run_with(
            "genai",
            *("-m", "onnxruntime_genai.models.builder", "-m", repository, "-o", folder),
            *("-p", precision, "-e", "cpu", "-c", cache, "--extra_options", "hf_token=false"),
        )
        shutil.rmtree(cache, ignore_errors=True)

    return made_once(f"{repository.rpartition('/')[2]}-genai-{precision}", export) / "model.onnx"


def _quantized(model: Path, kind: str, quantize: Callable[[Path], object]) -> Path:
    return made_once(f"{model.parent.name}-{model.stem}-{kind}.onnx", quantize)


def int8(model: Path) -> Path:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    options = {"EnableSubgraph": True, "MatMulConstBOnly": True}
    return _quantized(
        model,
        "int8",
        lambda to: quantize_dynamic(model, to, weight_type=QuantType.QInt8, extra_options=options),
    )


def four_bit(model: Path) -> Path:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    def quantize(to: Path) -> None:
        quantizer = MatMulNBitsQuantizer(
            str(model), block_size=32, is_symmetric=True, accuracy_level=4
        )
        quantizer.process()
        quantizer.model.save_model_to_file(str(to))

    return _quantized(model, "4bit", quantize)


def piper() -> Path:
    """Returns the voice, which has its settings beside it."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    fetch("rhasspy/piper-voices", voice + ".json")
    return fetch("rhasspy/piper-voices", voice)
