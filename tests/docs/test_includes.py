"""Shows that the lint's check holds includes to docs/architecture.md."""

import subprocess
import sys

import pytest

from .pages import ROOT

FOLDERS = ["base", "ir", "formats/onnx", "formats/tflite", "passes", "backends/cpu", "runtime"]


def check(root, source, include):
    for folder in [*FOLDERS, "vision", "../capi/include"]:
        (root / "core" / folder).mkdir(parents=True)
    (root / "capi/include/npu.h").touch()
    (root / source).parent.mkdir(parents=True, exist_ok=True)
    (root / source).write_text(f"#include <vector>\n#include {include}\n")
    command = [sys.executable, ROOT / "scripts/check_includes.py", source]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("core/base/a.cc", '"ir/op.h"'),
        ("core/base/a.cc", '"../ir/op.h"'),
        ("core/ir/a.cc", "<passes/passes.h>"),
        ("core/passes/a.cc", '"backends/backend.h"'),
        ("core/backends/cpu/a.cc", '"formats/tflite/schema_generated.h"'),
        ("core/backends/noe/a.cc", '"backends/cpu/isa.h"'),
        ("core/backends/delegate/a.cc", '"formats/tflite/file.h"'),
        ("core/backends/cpu/engine/a.cc", '"backends/cpu/ops/conv/kernels.h"'),
        ("core/backends/cpu/microkernels/a.cc", '"backends/cpu/engine/kernel.h"'),
        ("core/backends/cpu/microkernels/simd/a.h", '"backends/cpu/microkernels/pool.h"'),
        ("core/runtime/load/a.cc", '"runtime/job.h"'),
        ("core/formats/onnx/a.cc", '"formats/tflite/file.h"'),
        ("core/formats/onnx/a.cc", '"formats/formats.h"'),
        ("core/formats/formats.cc", '"passes/passes.h"'),
        ("core/vision/a.cc", '"runtime/port.h"'),
        ("core/vision/a.cc", '"formats/formats.h"'),
        ("core/vision/a.cc", "<npu.h>"),
        ("core/unplaced/a.cc", '"base/error.h"'),
        ("capi/include/npu.h", '"base/error.h"'),
        ("bindings/python/src/a.cc", '"base/error.h"'),
        ("bindings/python/src/a.cc", '"../../../capi/support.h"'),
        ("bindings/python/src/a.cc", '"../../elixir/c_src/term.h"'),
    ],
)
def test_a_wrong_include_is_named(tmp_path, source, include):
    done = check(tmp_path, source, include)
    assert done.returncode == 1
    assert done.stdout.startswith(f"{source}:2: may not include ")


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("core/formats/onnx/ops/a.cc", '"formats/request.h"'),
        ("core/formats/formats.cc", '"formats/onnx/importer.h"'),
        ("core/backends/delegate/a.cc", '"formats/tflite/delegate_view.h"'),
        ("core/backends/cpu/engine/a.cc", '"backends/cpu/ops/registry.inc"'),
        ("core/runtime/load/a.cc", '"runtime/port.h"'),
        ("bindings/python/src/a.cc", "<npu.h>"),
    ],
)
def test_a_right_include_passes(tmp_path, source, include):
    assert check(tmp_path, source, include).returncode == 0
