"""One runtime on one decoder, in a process of its own, so that its memory can be told.

`python -m bench.decoding RUNTIME MODEL THREADS` loads the model and prints what that cost. For each
line "PROMPT NEW" that it then reads, it generates and prints the times. Both are JSON.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from .startup import status_kib

Generate = Callable[[list[int], int], Iterator[int]]

# English, transcribed, without timestamps.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]


def greedy_by_hand(
    run: Callable[[dict[str, Any]], list[Any]],
    inputs: dict[str, Any],
    outputs: list[str],
    prompt: list[int],
    encoded: Any = None,
) -> Iterator[int]:
    """Passes the cache of an Optimum export in and out. `inputs` has their shapes, by name."""
    caches = {
        name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
        for name, shape in inputs.items()
        if name.startswith("past")
    }
    tokens, length = prompt, 0
    while True:
        known = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, length + len(tokens)), np.int64),
            "position_ids": np.arange(length, length + len(tokens))[None],
            "use_cache_branch": np.array([length > 0]),
            "encoder_hidden_states": encoded,
            "encoder_attention_mask": encoded is None or np.ones(encoded.shape[:2], np.int64),
            **caches,
        }
        logits, *presents = run({name: known[name] for name in inputs})
        for name, present in zip(outputs[1:], presents, strict=True):
            if length == 0 or ".encoder." not in name:
                caches[name.replace("present", "past_key_values")] = present
        length += len(tokens)
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def _npu(module: Any, path: str, threads: int, encoded: Any) -> Generate:
    generator = module.Generator(module.load(path, threads=threads))

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        generator.rewind()
        yield from generator.generate(prompt, count, encoder_output=encoded)

    return generate


def _onnx_runtime(module: Any, path: str, threads: int, encoded: Any) -> Generate:
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = module.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {port.name: port.shape for port in session.get_inputs()}
    outputs = [port.name for port in session.get_outputs()]
    return lambda prompt, _count: greedy_by_hand(
        lambda feeds: session.run(None, feeds), inputs, outputs, prompt, encoded
    )


def _genai(module: Any, path: str, threads: int, _encoded: Any) -> Generate:
    config = module.Config(str(Path(path).parent))
    options = {"intra_op_num_threads": threads}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
    model = module.Model(config)

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        parameters = module.GeneratorParams(model)
        # Else it would take the cache for the model's whole context.
        length = len(prompt) + count
        parameters.set_search_options(max_length=length + 1, min_length=length)
        generator = module.Generator(model, parameters)
        generator.append_tokens(np.array(prompt, np.int32))
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate


_RUNTIMES = {"npu": _npu, "onnxruntime": _onnx_runtime, "onnxruntime_genai": _genai}


def _serve(runtime: str, path: str, threads: str) -> None:
    module = importlib.import_module(runtime)
    sound = np.random.default_rng(0).standard_normal((1, 1500, 384), np.float32)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, start = status_kib("VmRSS"), time.perf_counter()
    generate = _RUNTIMES[runtime](module, path, int(threads), sound if "whisper" in path else None)
    loaded = {"load": time.perf_counter() - start, "load_peak": status_kib("VmHWM") - before}
    print(json.dumps(loaded), flush=True)
    for line in sys.stdin:
        length, count = map(int, line.split())
        noise = np.random.default_rng(length).integers(1000, 30000, length).tolist()
        tokens = generate(WHISPER_PROMPT if "whisper" in path else noise, count)
        times = [time.perf_counter()]
        for _ in range(count):
            next(tokens)
            times.append(time.perf_counter())
        first, *later = np.diff(times)
        figures = {"first": first, "token": median(later), "held": status_kib("VmRSS") - before}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
